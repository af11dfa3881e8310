//! How the operator, and nobody else, gets a worker's `/status`.
//!
//! Each operator process draws a secret that never leaves its memory, and derives a token for each pod from it. It
//! writes the token's hash into an annotation of the running pod, which the kubelet hands to the worker as a file.
//! So nothing that is stored in the cluster opens the page, a token that reaches another pod is of no use there, and a
//! new operator gets in without a restart. Only who may edit the pod can let themselves in.

use std::io;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use super::names;
use crate::engine::endpoint::token_hash;

/// Two operators that overlap would otherwise replace each other's hash without end.
const HASHES_KEPT: usize = 3;

pub struct Tokens {
    secret: String,
}

impl Tokens {
    pub fn new() -> io::Result<Self> {
        let mut secret = [0; 32];
        #[expect(deprecated, reason = "that concerns its key exchange, not its random numbers")]
        let random = rustls::crypto::ring::default_provider().secure_random;
        random.fill(&mut secret).map_err(|_| io::Error::other("the system gives no random numbers"))?;
        Ok(Self { secret: hex::encode(secret) })
    }

    pub fn for_pod(&self, uid: &str) -> String {
        token_hash(format!("{}/{uid}", self.secret))
    }

    /// The annotation that lets this operator in; `None` if the pod has it.
    pub fn missing_annotation(&self, pod: &Pod) -> Option<String> {
        let own = token_hash(self.for_pod(&pod.uid().unwrap_or_default()));
        let known = || pod.annotations().get(names::TOKEN_HASHES).into_iter().flat_map(|it| it.split_whitespace());
        let hashes = || std::iter::once(&*own).chain(known()).take(HASHES_KEPT).collect::<Vec<_>>().join(" ");
        known().all(|hash| hash != own).then(hashes)
    }
}
