//! `startAt` and `stopAt`.

use std::time::SystemTime;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use tablesync::model::{Position, Reason, Result};

use crate::binlog::{Tail, on_servers, refused};
use crate::support::{Server, Version, eventually};

async fn start(tail: &mut Tail, at: Value) -> Result<Position> {
    tail.session.start_position(&serde_json::from_value(at).unwrap()).await
}

async fn stop(tail: &mut Tail, at: Value) -> Result<Position> {
    tail.session.stop_position(&serde_json::from_value(at).unwrap(), &tail.position).await
}

async fn inserts_from(tail: &mut Tail, at: Value) -> Vec<String> {
    let position = start(tail, at).await.unwrap();
    assert!(position.is_comparable(&tail.position));
    tail.resume(&position);
    tail.story("DO 0").await.iter().filter_map(|line| line.strip_prefix("Insert t ")).map(Into::into).collect()
}

async fn log_end(tail: &mut Tail) -> (String, u64) {
    let file = tail.client.rows("SHOW BINARY LOGS").await.pop().unwrap();
    (file[0].clone(), file[1].parse().unwrap())
}

fn place(file: &str, offset: u64) -> Value {
    json!({"type": "FilePosition", "file": file, "position": offset})
}

/// Logs tell time in whole seconds.
pub async fn next_second() -> String {
    let second = Timestamp::from_second(Timestamp::now().as_second() + 1).unwrap();
    eventually("the next second", async || (SystemTime::now() > second.into()).then_some(()).ok_or(String::new()))
        .await;
    second.to_string()
}

on_servers!(every_form_of_start_and_stop: mysql57 mysql84 mariadb);
async fn every_form_of_start_and_stop(version: Version) {
    let server = Server::start(version, &[]);
    let tail = &mut Tail::start(&server, "CREATE TABLE t (id INT KEY)").await;
    let tag = if version == Version::MySql84 { "SET gtid_next = 'AUTOMATIC:tag';" } else { "" };
    tail.client.run(&format!("{tag} INSERT t VALUES (1); FLUSH BINARY LOGS; INSERT t VALUES (2)")).await;
    let (after_two, (file, offset), time) = (tail.now().await, log_end(tail).await, next_second().await);
    tail.client.run("INSERT t VALUES (3); FLUSH BINARY LOGS; INSERT t VALUES (4)").await;

    assert_eq!(inserts_from(tail, json!({})).await, [""; 0]);
    assert_eq!(inserts_from(tail, json!({"type": "Earliest"})).await, ["1", "2", "3", "4"]);
    assert_eq!(inserts_from(tail, place(&file, 4)).await, ["2", "3", "4"]);
    assert_eq!(inserts_from(tail, place(&file, offset)).await, ["3", "4"]);
    assert_eq!(inserts_from(tail, json!({"type": "Time", "time": time})).await, ["3", "4"]);
    assert_eq!(inserts_from(tail, json!({"type": "Time", "time": "2001-01-01T00:00:00Z"})).await.len(), 4);
    assert_eq!(stop(tail, place(&file, offset)).await.unwrap(), after_two);
    refused(start(tail, place(&file, offset - 1)).await, Reason::InvalidSpec, "inside a transaction");
    refused(start(tail, place("binlog.000099", 4)).await, Reason::InvalidSpec, "not in the binlog");
    refused(stop(tail, place("other.000001", 4)).await, Reason::InvalidSpec, "Write it like binlog.");
    refused(start(tail, json!({"type": "Time", "time": "2999-01-01T00:00:00Z"})).await, Reason::SourceBehind, "yet");

    let set = json!({"type": "GTIDSet", "gtidSet": after_two.to_string()});
    if version == Version::MySql57 {
        refused(start(tail, set.clone()).await, Reason::InvalidSpec, "gtid_mode");
        refused(stop(tail, set).await, Reason::InvalidSpec, "FilePosition");
        assert!(stop(tail, place("binlog.000099", 4)).await.unwrap().covers(&tail.position));
    } else {
        assert_eq!(inserts_from(tail, set.clone()).await, ["3", "4"]);
        assert_eq!(stop(tail, set).await.unwrap(), after_two);
        refused(stop(tail, place("binlog.000099", 4)).await, Reason::InvalidSpec, "GTIDSet");
        refused(start(tail, json!({"type": "GTIDSet", "gtidSet": "1'"})).await, Reason::InvalidSpec, "Write it like");
    }

    let (newest, _) = log_end(tail).await;
    super::continuity::purge_to(&mut tail.client, &newest).await;
    assert_eq!(inserts_from(tail, json!({"type": "Earliest"})).await, ["4"]);
    let passed = stop(tail, place(&file, offset)).await.unwrap();
    assert!(tail.position.covers(&passed));
    refused(start(tail, place(&file, offset)).await, Reason::LogPurged, "startAt");
    refused(start(tail, json!({"type": "Time", "time": "2001-01-01T00:00:00Z"})).await, Reason::LogPurged, "Earliest");
    refused(tail.session.check_resume(&after_two, &[]).await, Reason::LogPurged, "purged");
    tail.resume(&after_two);
    refused(tail.chunks().await, Reason::LogPurged, "purged");
}
