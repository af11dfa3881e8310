//! What is particular to PostgreSQL as a sink. The shared cases and the fault suite cover the rest.

mod application;
mod charsets;
mod chosen_types;
mod indexes;
mod merging;
mod targets;
mod values;
mod writes;

use serde_json::{Value, json};

use crate::support::{Rig, Server, Version};

async fn rig() -> Rig {
    Rig::between(Server::shared(Version::MySql84), Server::shared(Version::Postgres)).await
}

/// The missing, extra and different rows that a check finds, over all tables.
async fn differences(rig: &Rig, arguments: &[&str]) -> Value {
    let ended = rig.call(&[&["verify", "-o", "json"], arguments].concat()).await;
    let report: Value = serde_json::from_str(&ended.stdout).unwrap_or_else(|_| panic!("{}", ended.text()));
    let total =
        |kind: &str| report["tables"].as_array().unwrap().iter().map(|it| it[kind].as_u64().unwrap()).sum::<u64>();
    let totals = ["missing", "extra", "different"].map(total);
    assert_eq!(ended.code == Some(0), totals == [0; 3] || !arguments.is_empty(), "{}", ended.text());
    json!(totals)
}

/// Each column of a target with its type.
async fn columns(rig: &mut Rig, table: &str) -> String {
    let query = format!(
        "SELECT string_agg(attname || ' ' || format_type(atttypid, atttypmod), ', ' ORDER BY attnum) FROM pg_attribute \
         WHERE attrelid = '{table}'::regclass AND attnum > 0 AND NOT attisdropped"
    );
    rig.sink.value(&query).await
}
