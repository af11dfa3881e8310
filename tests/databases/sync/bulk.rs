//! The shortcuts that large amounts take, and what must stay true under them.

use serde_json::json;

use crate::support::{Rig, Server, Version, numbers};

const TABLE: &str = "CREATE TABLE t (id INT PRIMARY KEY, v INT)";

#[tokio::test]
async fn many_changes_replace_rows_only_while_that_resets_no_column() {
    let mut rig = Rig::new(Version::MySql84).await;
    rig.source.run(&format!("{TABLE}; INSERT t SELECT n, 0 FROM {}", numbers(2000))).await;
    rig.converge().await;
    rig.sink.run("CREATE TABLE replaced (id INT)").await;
    rig.sink.run("CREATE TRIGGER noted AFTER DELETE ON t FOR EACH ROW INSERT replaced VALUES (OLD.id)").await;
    let _worker = rig.start();
    rig.source.run("UPDATE t SET v = 1").await;
    rig.await_count("SELECT COUNT(*) FROM t WHERE v = 1", 2000).await;
    // The first row goes ahead in a statement, which shows whether an insert runs a trigger.
    assert_eq!(rig.sink.count("SELECT COUNT(*) FROM replaced").await, 1999);

    rig.sink.run("ALTER TABLE t ADD note INT; UPDATE t SET note = 7").await;
    rig.source.run("UPDATE t SET v = 2").await;
    rig.await_count("SELECT COUNT(*) FROM t WHERE v = 2", 2000).await;
    assert_eq!(rig.sink.count("SELECT COUNT(*) FROM t WHERE note = 7").await, 2000);
}

#[tokio::test]
async fn a_claim_that_has_lost_one_of_its_splits_commits_nothing() {
    let mut rig = Rig::new(Version::MySql84).await;
    rig.source.run(&format!("{TABLE}; INSERT t SELECT n, n FROM {}; ANALYZE TABLE t", numbers(2000))).await;
    rig.sink.run(TABLE).await;
    rig.spec["snapshot"] = json!({"splitSize": 50, "readers": 1, "strategy": "Even"});
    // The reader waits at the first row until all is planned, and then at a row that no claim takes alone.
    let mut blockers = Vec::new();
    for id in [1, 2000] {
        let mut blocker = rig.sink_server.client().await;
        blocker.run(&format!("USE {}; BEGIN; INSERT t VALUES ({id}, 0)", rig.sink_database)).await;
        blockers.push(blocker);
    }
    let worker = rig.start();
    worker.await_log("copying a table").await;
    rig.await_count("SELECT COUNT(*) FROM _tablesync_tables WHERE stage = 'Planned'", 1).await;
    blockers[0].run("ROLLBACK").await;
    let last_claim = "SELECT COUNT(*) FROM _tablesync_splits \
        WHERE NOT EXISTS (SELECT 1 FROM _tablesync_splits WHERE claim IS NULL)";
    rig.await_count(last_claim, 2).await;
    rig.sink.run("UPDATE _tablesync_splits SET claim = NULL, watermark = NULL ORDER BY number DESC LIMIT 1").await;
    blockers[1].run("ROLLBACK").await;

    worker.await_log("the claim on a split was revoked").await;
    let status = rig.await_phase("t", "Streaming").await;
    assert_eq!((&status["rowsCopied"], &status["splits"]["done"]), (&json!(2000), &status["splits"]["total"]));
    rig.await_equal(&worker).await;
}

#[tokio::test]
async fn many_changes_arrive_whole_after_the_sink_has_changed() {
    let sink = Server::start(Version::MySql57, &["--local-infile=ON"]);
    let mut rig = Rig::between(Server::shared(Version::MySql84), sink.into()).await;
    let table = "CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(9) CHARACTER SET utf8mb4)";
    rig.source.run(&format!("{table}; INSERT t SELECT n, '' FROM {}", numbers(2000))).await;
    let worker = rig.start();
    rig.await_equal(&worker).await;
    for (change, value) in [
        ("SET GLOBAL local_infile = OFF", "ü"),
        ("SET GLOBAL local_infile = ON; ALTER TABLE t CONVERT TO CHARACTER SET latin1", "é"),
    ] {
        rig.sink.run(change).await;
        rig.source.run(&format!("UPDATE t SET v = '{value}'")).await;
        rig.await_count(&format!("SELECT COUNT(*) FROM t WHERE v = '{value}'"), 2000).await;
    }
    assert!(!worker.log().contains("holding"), "{}", worker.log());
}
