//! A table with no key is copied beside the stream.

use serde_json::json;

use super::Writes;
use crate::support::{Pod, Rig, Server, Version, numbers};

const IS_PINNED: &str = "SELECT COUNT(*) FROM _tablesync_tables WHERE stage = 'Keyless' AND seen IS NOT NULL";

/// The copy of `log` would take an hour, until its rate is lifted.
async fn slow_copy(source: Version, sink: Version, tables: &str) -> (Rig, Pod) {
    let mut rig = Rig::between(Server::shared(source), Server::shared(sink)).await;
    rig.source.run(&format!("CREATE TABLE orders (id INT PRIMARY KEY); INSERT INTO orders VALUES (0); {tables}")).await;
    rig.source.run(&format!("INSERT INTO log (n, note) SELECT n % 2000, 'old' FROM {}", numbers(30_000))).await;
    rig.spec["snapshot"] = json!({"maxRowsPerSecond": 10, "fetchSize": 5, "readers": 2});
    let pod = Pod::start(&rig);
    rig.await_count(IS_PINNED, 1).await;
    (rig, pod)
}

async fn finish(rig: &mut Rig, pod: &Pod) {
    assert_eq!(rig.sink.count(IS_PINNED).await, 1);
    rig.spec["snapshot"]["maxRowsPerSecond"].take();
    pod.tune(rig, |report| report.settled).await;
}

async fn streams_on(source: Version, sink: Version, tables: &str) {
    let (mut rig, mut pod) = slow_copy(source, sink, tables).await;
    let change = |n| {
        format!(
            "BEGIN; INSERT INTO orders VALUES ({n}); INSERT INTO log (n, note) VALUES ({n}, 'new'), (-1, 'twin'); \
             UPDATE log SET note = 'changed' WHERE n = {n}; DELETE FROM log WHERE n = {n} - 2; COMMIT"
        )
    };
    let writes = Writes::start(rig.source_server.client_in(&rig.database).await, change);
    rig.await_count("SELECT COUNT(*) FROM orders", 10).await;

    // The copy starts again from a later position, and what was deferred is not applied twice.
    pod.process.kill().await;
    pod = Pod::start(&rig);
    rig.await_count("SELECT epoch FROM _tablesync_sources", 2).await;
    pod.process.await_log("took over the source").await;
    let orders = rig.source.count("SELECT COUNT(*) FROM orders").await;
    rig.await_count("SELECT COUNT(*) FROM orders", orders + 50).await;
    rig.source.run("INSERT INTO log (n, note) VALUES (-2, REPEAT('é', 600000)); INSERT INTO orders VALUES (-1)").await;
    rig.await_count("SELECT COUNT(*) FROM orders WHERE id = -1", 1).await;

    finish(&mut rig, &pod).await;
    writes.stop().await;
    rig.await_equal(&pod.process).await;
    assert_eq!(rig.sink.count("SELECT COUNT(*) FROM _tablesync_deferred").await, 0);
    let log = pod.process.log();
    assert!(!log.contains("again, since") && !log.contains("comparing") && !log.contains("holding"), "{log}");
}

#[tokio::test]
async fn from_mysql() {
    streams_on(Version::MySql84, Version::Postgres, "CREATE TABLE log (n INT, note MEDIUMTEXT, KEY (n))").await;
}

#[tokio::test]
async fn from_postgres() {
    let table = "CREATE TABLE log (n int, note text); CREATE INDEX ON log (n); ALTER TABLE log REPLICA IDENTITY FULL";
    streams_on(Version::Postgres, Version::MySql84, table).await;
}

#[tokio::test]
async fn a_cascade_during_the_copy_is_made_up_for() {
    let table = "INSERT INTO orders VALUES (1); \
        CREATE TABLE log (n INT, note TEXT, o INT DEFAULT 1, FOREIGN KEY (o) REFERENCES orders (id) ON DELETE CASCADE)";
    let (mut rig, pod) = slow_copy(Version::MySql84, Version::MySql84, table).await;
    let changes = "INSERT INTO orders VALUES (2); UPDATE log SET o = 2 WHERE n = 7; DELETE FROM orders WHERE id = 2; \
        INSERT INTO orders VALUES (3); INSERT INTO log VALUES (1, 'new', 3)";
    rig.source.run(changes).await;
    rig.await_count("SELECT COUNT(*) FROM orders WHERE id = 3", 1).await;
    finish(&mut rig, &pod).await;
    rig.compare_all().await.unwrap();
}
