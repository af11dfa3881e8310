//! Finds a pooler in transaction mode, before any setting is left on a connection that other clients get.

use super::settings::{self, Scope};
use super::wire::Wire;
use crate::model::{Reason, Result, RowBatch};
use crate::network::required_value;

/// Several poolers may stand behind one address, and only a client of the same one shows what it does. In a busy pool,
/// two clients may also by chance look as if each had a process of its own.
pub const OTHER_CLIENTS: usize = 16;

/// Asks on a connection that has no session of ours yet, and leaves no setting behind.
pub async fn probe(wire: &mut Wire, query: &str) -> Result<RowBatch> {
    Ok(wire.run(&format!("{}; {query}", settings::overrides(Scope::Probe, wire.major_version))).await?.0)
}

pub async fn server_process(wire: &mut Wire) -> Result<i32> {
    let rows = probe(wire, "SELECT pg_catalog.pg_backend_pid()").await?;
    required_value(&wire.input.server, &rows, 0)
}

/// Fails unless each of two clients keeps one server process to itself. A pool that hands out its last connection
/// first gives both the same, and one that takes turns gives each several.
pub async fn require_sessions(mut clients: [&mut Wire; 2]) -> Result<()> {
    for client in &mut clients {
        // Some proxies keep a session only once it has set something. Poolers keep this one apart for each client.
        client.run("SET client_encoding = 'UTF8'").await?;
    }
    let mut seen = Vec::new();
    for client in &mut clients {
        seen.push([server_process(client).await?, server_process(client).await?]);
    }
    if seen[0] != seen[1] && seen.iter().all(|[first, second]| first == second) {
        return Ok(());
    }
    Err(Reason::UnsupportedServer.because(format!(
        "{} is a pooler in transaction mode, which keeps neither a session's settings nor its locks. Connect straight \
         to the server, or set the pooler's pool_mode to session",
        clients[0].input.server
    )))
}
