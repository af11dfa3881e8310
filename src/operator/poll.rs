//! Asks a worker for its report.

use std::error::Error;
use std::net::SocketAddr;
use std::time::Duration;

use axum::http::{Request, StatusCode, header};
use bytes::Bytes;
use http_body_util::{BodyExt, Empty, Limited};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;

use crate::api::{SourceReport, WorkerAnswer};

const TIMEOUT: Duration = Duration::from_secs(3);
const LARGEST_ANSWER: usize = 8 << 20;

pub enum Silence {
    /// The worker has yet to get the hash of this operator's token.
    TokenUnknown,
    Failed(String),
}

pub struct Poller(Client<HttpConnector, Empty<Bytes>>);

impl Poller {
    pub fn new() -> Self {
        // A kept connection costs its buffers for each of hundreds of workers.
        Self(Client::builder(TokioExecutor::new()).pool_max_idle_per_host(0).build_http())
    }

    pub async fn report(&self, worker: SocketAddr, token: &str, spec_hash: &str) -> Result<SourceReport, Silence> {
        let cause = match tokio::time::timeout(TIMEOUT, self.ask(worker, token)).await {
            Ok(Ok(Some(answer))) if answer.spec_hash == spec_hash => return Ok(answer.report),
            Ok(Ok(None)) => return Err(Silence::TokenUnknown),
            Ok(Ok(Some(_))) => "another worker answers at its address".into(),
            Ok(Err(error)) => {
                let causes = std::iter::successors(Some(&*error as &dyn Error), |error| (*error).source());
                causes.last().map(ToString::to_string).unwrap_or_default()
            }
            Err(_) => format!("no answer in {TIMEOUT:?}"),
        };
        Err(Silence::Failed(cause))
    }

    /// `None` if the token is refused.
    async fn ask(&self, worker: SocketAddr, token: &str) -> Result<Option<WorkerAnswer>, Box<dyn Error + Send + Sync>> {
        let request = Request::get(format!("http://{worker}/status"));
        let request = request.header(header::AUTHORIZATION, format!("Bearer {token}")).body(Empty::new())?;
        let response = self.0.request(request).await?;
        if response.status() == StatusCode::UNAUTHORIZED {
            return Ok(None);
        }
        if !response.status().is_success() {
            return Err(format!("HTTP {}", response.status()).into());
        }
        let body = Limited::new(response.into_body(), LARGEST_ANSWER).collect().await?;
        Ok(Some(serde_json::from_slice(&body.to_bytes())?))
    }
}
