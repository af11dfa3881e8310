//! A reader that freezes must not keep the source's table from being altered.

use serde_json::json;

use crate::support::{Rig, Server, Version, eventually, numbers};

/// With many rows the source is still sending them, and with few it waits for the next statement.
async fn lets_go(version: Version, rows: u64) {
    let mut rig = Rig::between(Server::shared(version), Server::sink()).await;
    let fill = format!("INSERT INTO t SELECT n, REPEAT(MD5(CONCAT(n)), 120) FROM {}", numbers(rows));
    rig.source.run(&format!("CREATE TABLE t (id INT PRIMARY KEY, pad TEXT); {fill}")).await;
    rig.sink.run("CREATE TABLE t (id INT PRIMARY KEY, pad LONGTEXT)").await;
    rig.spec["snapshot"] = json!({"strategy": "Single"});
    rig.spec["sink"]["mysql"]["connectTimeout"] = json!("5s");
    let mut blocker = rig.sink_server.client_in(&rig.sink_database).await;
    blocker.run("BEGIN; INSERT t VALUES (1, '')").await;
    let worker = rig.start();
    let waiting = format!(
        "SELECT COUNT(*) FROM performance_schema.data_locks WHERE OBJECT_SCHEMA = '{}' AND LOCK_STATUS = 'WAITING'",
        rig.sink_database
    );
    eventually("a reader writes", async || {
        (rig.sink.count(&waiting).await > 0).then_some(()).ok_or_else(|| worker.log())
    })
    .await;
    worker.signal("STOP");
    blocker.run("ROLLBACK").await;

    let wait = if rig.source.is_postgres() { "SET lock_timeout = '60s'" } else { "SET lock_wait_timeout = 60" };
    rig.source.run(&format!("{wait}; ALTER TABLE t ADD n INT")).await;
    worker.signal("CONT");
    rig.await_equal(&worker).await;
}

#[tokio::test]
async fn of_mysql() {
    tokio::join!(lets_go(Version::MySql84, 10), lets_go(Version::MySql84, 5000));
}

#[tokio::test]
async fn of_postgres() {
    tokio::join!(lets_go(Version::Postgres, 10), lets_go(Version::Postgres, 5000));
}
