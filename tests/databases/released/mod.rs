//! What has been released keeps working: its ledger, and the JSON that it prints.

mod printed;
mod stored;
mod upgrade;

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::tools;

/// The released program, as `scripts/tools.py` builds it from the history.
fn program() -> PathBuf {
    let program = tools().join("released/bin/tablesync");
    assert!(program.exists(), "run: scripts/tools.py released");
    program
}

fn golden(file: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/golden").join(file)
}

/// The place of the first value that `today` has lost or changed. It may have more fields.
fn first_loss(released: &Value, today: &Value) -> Option<String> {
    match (released, today) {
        (Value::Object(released), Value::Object(today)) => released.iter().find_map(|(name, value)| {
            let loss = today.get(name).map_or(Some(" is gone".into()), |today| first_loss(value, today));
            loss.map(|loss| format!(".{name}{loss}"))
        }),
        (Value::Array(released), Value::Array(today)) if released.len() == today.len() => {
            let mut pairs = released.iter().zip(today).enumerate();
            pairs.find_map(|(at, (released, today))| first_loss(released, today).map(|loss| format!("[{at}]{loss}")))
        }
        _ => (released != today).then(|| format!(" was {released}, and is {today}")),
    }
}

#[test]
fn only_added_fields_are_no_loss() {
    let released = serde_json::json!({"a": [{"b": 1, "c": null}]});
    let loss = |today: &str| first_loss(&released, &serde_json::from_str(today).unwrap());
    assert_eq!(loss(r#"{"a": [{"b": 1, "c": null, "d": 2}], "e": 3}"#), None);
    assert_eq!(loss(r#"{"a": [{"b": 1}]}"#).unwrap(), ".a[0].c is gone");
    assert_eq!(loss(r#"{"a": [{"b": "1", "c": null}]}"#).unwrap(), r#".a[0].b was 1, and is "1""#);
    assert!(loss(r#"{"a": []}"#).is_some());
}
