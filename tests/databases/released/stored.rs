//! Each type that the ledger stores, in each variant, as the release writes it. Lines are added, and never changed.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tablesync::api::Verification;
use tablesync::model::{Position, Problem, Share, TableName};
use tablesync::sink::ledger::{PreparedEvent, SplitTask, Stage, TableSetup};
use tablesync::split::{Choice, Plan};

use super::{first_loss, golden};

/// A field that is no longer read would take its default, so what was read is written again and compared.
fn losses<T: Serialize + DeserializeOwned>(name: &str) -> Vec<String> {
    let lines = std::fs::read_to_string(golden(&format!("ledger/{name}.jsonl"))).unwrap();
    assert!(!lines.is_empty());
    let loss = |line: &str| match serde_json::from_str::<T>(line) {
        Ok(read) => first_loss(&serde_json::from_str::<Value>(line).unwrap(), &serde_json::to_value(read).unwrap()),
        Err(error) => Some(error.to_string()),
    };
    lines
        .lines()
        .zip(1..)
        .filter_map(|(line, number)| Some(format!("{name}.jsonl:{number}: {}", loss(line)?)))
        .collect()
}

#[test]
fn every_stored_value_reads_as_it_was_written() {
    let losses = [
        losses::<Choice>("choice"),
        losses::<Problem>("hold"),
        losses::<TableName>("name"),
        losses::<Plan>("plan"),
        losses::<Position>("position"),
        losses::<PreparedEvent>("prepared"),
        losses::<TableSetup>("setup"),
        losses::<Share>("share"),
        losses::<Stage>("stage"),
        losses::<SplitTask>("task"),
        losses::<Verification>("verification"),
    ];
    assert_eq!(losses.concat(), [""; 0]);
}
