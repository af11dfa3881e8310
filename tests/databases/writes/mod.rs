//! Targets that other people change, lock or put triggers on, in both kinds of sink.

mod changed;
mod former_columns;
mod locks;
mod pipelines;
mod triggers;
mod unproven_keys;
mod values;

use std::sync::Arc;

use crate::support::{Process, Rig, Server, Version, eventually};

async fn rig(sink: Arc<Server>) -> Rig {
    Rig::between(Server::shared(Version::MySql84), sink).await
}

fn postgres() -> Arc<Server> {
    Server::shared(Version::Postgres)
}

/// Waits until the table is held, with all of these words in its status.
async fn await_hold(rig: &Rig, worker: &Process, table: &str, words: &[&str]) {
    eventually(&format!("{table} is held with {words:?}"), async || {
        let status = rig.table_status(table).await;
        let is_held = status["phase"] == "Held" && words.iter().all(|word| status.to_string().contains(word));
        if is_held { Ok(()) } else { Err(format!("{status}\n{}", worker.log())) }
    })
    .await;
}

async fn await_table(rig: &mut Rig, worker: &Process, table: &str) {
    let compare = async || rig.compare(table).await.map_err(|difference| format!("{difference}\n{}", worker.log()));
    eventually(&format!("{table} equals its source"), compare).await;
}

/// Creates tables with a key `id`, a number `v` and the row `(1, 1)` in the source.
async fn create_tables(rig: &mut Rig, names: &[&str]) {
    for name in names {
        rig.source.run(&format!("CREATE TABLE {name} (id INT PRIMARY KEY, v INT); INSERT {name} VALUES (1, 1)")).await;
    }
}
