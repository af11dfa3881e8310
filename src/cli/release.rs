use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::worker::MountedSecrets;
use super::{Failure, Outcome, stop_on_signal};
use crate::source::Source;
use crate::source::postgres::PostgresSource;

const RETRY: Duration = Duration::from_secs(3);

/// Drop a deleted sync's slot and publication, in a pod that the operator has made. It tries until it is stopped
#[derive(clap::Args)]
pub struct Args {
    #[arg(long)]
    namespace: String,
    #[arg(long)]
    sync: String,
    #[arg(long)]
    source: String,
    /// The source's `postgres` field, as JSON in hex. It names Secrets, and has none of their values
    #[arg(long, value_name = "HEX")]
    server: String,
    /// Holds a folder for each Secret, with a file for each key
    #[arg(long, value_name = "DIR")]
    secrets: PathBuf,
}

impl Args {
    pub async fn run(self) -> Outcome {
        let server = hex::decode(&self.server).ok().and_then(|json| serde_json::from_slice(&json).ok());
        let server = server.ok_or(Failure::Usage("--server is not what the operator writes".into()))?;
        let owner = format!("{}/{}", self.namespace, self.sync);
        let secrets = Arc::new(MountedSecrets { folder: self.secrets, namespace: self.namespace });
        let source = PostgresSource::new(server, &owner, &self.source, secrets);
        let attempts = async {
            while let Err(problem) = async { source.connect().await?.release_log().await }.await {
                tracing::warn!(reason = %problem.reason, "{problem}");
                tokio::time::sleep(RETRY).await;
            }
        };
        stop_on_signal()?.run_until_cancelled(attempts).await.ok_or(Failure::Findings)
    }
}
