//! What targets are like: as they are created, and after the changes that they follow.

mod attributes;
mod conversions;
mod generator;
mod indexes;
mod keyless;
mod limits;
mod properties;
mod schemas;

use std::collections::BTreeMap;

use serde_json::json;

use crate::support::{Client, Ended, Rig, Server, Version};

async fn between(source: Version, sink: Version) -> Rig {
    let sink = if sink == Version::MySql84 { Server::sink() } else { Server::shared(sink) };
    Rig::between(Server::shared(source), sink).await
}

/// A table as its server's catalog prints it.
#[derive(Debug, PartialEq, Eq)]
struct Printed {
    /// By name, with the collation.
    types: BTreeMap<String, String>,
    key: Vec<String>,
}

async fn printed(client: &mut Client, table: &str) -> Printed {
    let queries = if client.is_postgres() {
        [
            format!(
                "SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute \
                 WHERE attrelid = '{table}'::regclass AND attnum > 0 AND NOT attisdropped"
            ),
            format!(
                "SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = '{table}'::regclass AND contype = 'p'"
            ),
        ]
    } else {
        let this = format!("TABLE_SCHEMA = DATABASE() AND TABLE_NAME = '{table}'");
        [
            format!(
                "SELECT COLUMN_NAME, CONCAT_WS(' ', COLUMN_TYPE, COLLATION_NAME) FROM information_schema.COLUMNS WHERE {this}"
            ),
            format!(
                "SELECT CONCAT_WS(' ', COLUMN_NAME, SUB_PART) FROM information_schema.STATISTICS \
                 WHERE {this} AND INDEX_NAME = 'PRIMARY' ORDER BY SEQ_IN_INDEX"
            ),
        ]
    };
    let types = client.rows(&queries[0]).await.into_iter().map(|row| (row[0].clone(), row[1].clone())).collect();
    Printed { types, key: client.rows(&queries[1]).await.concat() }
}

/// Does `work` with another sync, which copies the same tables once into an empty database.
async fn with_new_sync<T>(rig: &mut Rig, work: impl AsyncFnOnce(&mut Rig) -> T) -> T {
    let kept = (rig.name.clone(), rig.spec.clone(), rig.sink_database.clone());
    rig.renew_sink().await;
    (rig.name, rig.spec["mode"]) = ("new".into(), json!("SnapshotOnly"));
    let outcome = work(rig).await;
    (rig.name, rig.spec, rig.sink_database) = kept;
    rig.sink = rig.sink_server.client_in(&rig.sink_database).await;
    outcome
}

/// Each target as it is, and as a new sync creates it.
async fn followed_and_new(rig: &mut Rig) -> Vec<(String, Printed, Printed)> {
    let mut followed = Vec::new();
    for table in rig.sink.tables().await.into_iter().filter(|name| !name.starts_with("_tablesync_")) {
        followed.push((printed(&mut rig.sink, &table).await, table));
    }
    assert!(!followed.is_empty());
    with_new_sync(rig, async |rig| {
        rig.call(&["run"]).await.succeeded();
        let mut all = Vec::new();
        for (own, table) in followed {
            let new = printed(&mut rig.sink, &table).await;
            all.push((table, own, new));
        }
        all
    })
    .await
}

async fn assert_as_new(rig: &mut Rig) {
    for (table, followed, new) in followed_and_new(rig).await {
        assert_eq!(followed, new, "{table}");
    }
}

/// Runs the statements in the source. `check` must pass, and the run must bring every table in step.
async fn follow(rig: &mut Rig, statements: &str) -> Ended {
    rig.source.run(statements).await;
    rig.call(&["check"]).await.succeeded();
    rig.converge().await
}

/// Runs each statement that `check` asks for, and says how many there were.
async fn run_remedies(rig: &mut Rig) -> usize {
    let findings = rig.call(&["check"]).await.stdout;
    let mut remedies: Vec<_> = findings.lines().filter_map(|line| Some(line.split_once(". Run: ")?.1)).collect();
    remedies.dedup();
    for remedy in &remedies {
        rig.sink.try_rows(remedy).await.unwrap_or_else(|error| panic!("{error} in {remedy}\n{findings}"));
    }
    remedies.len()
}
