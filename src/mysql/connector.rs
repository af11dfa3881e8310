//! Opens connections. Credentials are read anew each time, so a rotated Secret needs no restart.

use std::sync::Arc;
use std::time::Duration;

use super::{Connection, Wire, login, settings};
use crate::api::{ConnectionSpec, SecretStore};
use crate::model::Result;
use crate::network::{self, Side};

#[derive(Clone)]
pub struct Connector {
    side: Side,
    spec: Arc<ConnectionSpec>,
    secrets: Arc<dyn SecretStore>,
}

impl Connector {
    pub fn new(side: Side, spec: ConnectionSpec, secrets: Arc<dyn SecretStore>) -> Self {
        Self { side, spec: Arc::new(spec), secrets }
    }

    pub fn timeout(&self) -> Duration {
        self.spec.connect_timeout.into()
    }

    pub fn side(&self) -> Side {
        self.side
    }

    /// Connects, with the configured retries, overrides the server's settings, and runs the `session` statements.
    pub async fn connect(&self, session: &str) -> Result<Connection> {
        let wire = network::with_retries(self.spec.connect_retries, || self.dial()).await?;
        Connection::start(wire, self.clone(), session).await.map_err(network::explain_login_failure)
    }

    /// One attempt at a bare connection, as for the replication protocol.
    pub async fn connect_wire(&self) -> Result<Wire> {
        let mut wire = self.dial().await?;
        wire.execute(&settings::bare_overrides()).await.map_err(network::explain_login_failure)?;
        Ok(wire)
    }

    async fn dial(&self) -> Result<Wire> {
        let login = self.spec.login(self.secrets.as_ref(), 3306)?;
        let server = self.side.name_server(&login);
        let attempt = async {
            let socket = Box::new(network::connect(&login, &server).await?);
            login::log_in(
                Wire::new(socket, self.side, server.clone(), Duration::MAX),
                &login,
                self.spec.tls.mode_in_force(),
            )
            .await
        };
        let mut wire =
            network::in_time(&server, self.timeout(), attempt).await.map_err(network::explain_login_failure)?;
        wire.silence_timeout = self.timeout();
        Ok(wire)
    }
}
