use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use serde_json::json;

use super::parse;
use crate::engine::endpoint::token_hash;
use crate::operator::access::Tokens;
use crate::operator::names;

#[test]
fn a_token_is_for_one_operator_and_one_pod_and_is_never_stored() {
    let mut pod: Pod = parse(json!({"metadata": {"uid": "a"}}));
    let operators = [(); 5].map(|()| Tokens::new().unwrap());
    for tokens in &operators {
        let hashes = tokens.missing_annotation(&pod).unwrap();
        assert!(hashes.contains(&token_hash(tokens.for_pod("a"))) && !hashes.contains(&tokens.for_pod("a")));
        assert_ne!(tokens.for_pod("a"), tokens.for_pod("b"));
        pod.annotations_mut().insert(names::TOKEN_HASHES.into(), hashes);
    }
    let is_let_in = operators.map(|tokens| tokens.missing_annotation(&pod).is_none());
    assert_eq!(is_let_in, [false, false, true, true, true]);
}
