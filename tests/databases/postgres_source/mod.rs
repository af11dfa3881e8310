//! PostgreSQL as a source.

mod changes;
mod databases;
mod generated;
mod migrations;
mod patches;
mod publications;
mod schema;
mod slots;
mod splits;
mod types;

use serde_json::Value;

use crate::support::{Process, Rig, Server, Version, eventually};

async fn into_mysql() -> Rig {
    Rig::new(Version::Postgres).await
}

async fn into_postgres() -> Rig {
    Rig::between(Server::shared(Version::Postgres), Server::shared(Version::Postgres)).await
}

/// Catches up, and expects that the log alone has done it.
async fn converge_by_log(rig: &mut Rig) {
    let log = rig.converge().await.stderr;
    assert!(!log.contains("copying a table"), "{log}");
}

async fn await_hold(rig: &Rig, worker: &Process, table: &str, reason: &str) -> Value {
    eventually(&format!("{table} is held for {reason}"), async || {
        let status = rig.table_status(table).await;
        if status["reason"] == reason { Ok(status) } else { Err(format!("{status}\n{}", worker.log())) }
    })
    .await
}

/// Text of this many times 32 characters that does not compress, so that it is stored apart from its row.
fn large(pieces: u32, seed: &str) -> String {
    format!("(SELECT string_agg(md5(n || ({seed})::text), '') FROM generate_series(1, {pieces}) n)")
}
