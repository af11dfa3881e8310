//! Changes to one source table, under each policy.

use serde_json::json;

use crate::support::{Rig, Server, Version, numbers};

const COLUMNS: &str = "SELECT COLUMN_NAME FROM information_schema.COLUMNS \
    WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME = 't' ORDER BY ORDINAL_POSITION";

async fn synced(policy: &str) -> Rig {
    let mut rig = Rig::new(Version::MySql84).await;
    rig.source
        .run("CREATE TABLE t (id INT PRIMARY KEY, a INT NOT NULL, b VARCHAR(5)); INSERT t VALUES (1, 10, 'x')")
        .await;
    rig.spec["schemaChanges"] = json!(policy);
    rig.converge().await;
    rig
}

#[tokio::test]
async fn additive_keeps_a_dropped_column_and_mirror_does_not() {
    for (policy, columns) in [("Additive", &["id", "a", "title"][..]), ("Mirror", &["id", "title"])] {
        let mut rig = synced(policy).await;
        rig.source
            .run("ALTER TABLE t DROP a, RENAME COLUMN b TO title; INSERT t VALUES (2, 'y'); UPDATE t SET title = 'z'")
            .await;
        rig.converge().await.says(" 0 rows copied");
        assert_eq!(rig.sink.rows(COLUMNS).await.concat(), columns);
        if policy == "Additive" {
            assert_eq!(rig.sink.rows("SELECT a FROM t ORDER BY id").await.concat(), ["10", "NULL"]);
            rig.source.run("ALTER TABLE t ADD a INT").await;
            rig.converge().await;
        }
    }
}

#[tokio::test]
async fn hold_stops_the_table_at_a_change_until_it_is_let_through() {
    let mut rig = synced("Hold").await;
    rig.source.run("ALTER TABLE t ADD INDEX (a), MODIFY a INT NOT NULL COMMENT 'same'; TRUNCATE t; INSERT t VALUES (2, 20, 'y')").await;
    rig.converge().await;
    rig.source.run("INSERT t VALUES (3, 30, 'z'); ALTER TABLE t ADD c INT DEFAULT 5; DELETE FROM t WHERE id = 2").await;
    for _and_after_a_restart in 0..2 {
        rig.try_catch_up().await.failed().says("schemaChanges is Hold");
        assert_eq!(rig.sink.rows("SELECT * FROM t ORDER BY id").await, [["2", "20", "y"], ["3", "30", "z"]]);
    }
    rig.spec["resync"] = json!([{"revision": 1}]);
    rig.converge().await;

    rig.source.run("RENAME TABLE t TO _t_old; CREATE TABLE t LIKE _t_old; DROP TABLE _t_old").await;
    rig.try_catch_up().await.failed().says("schemaChanges is Hold");
    rig.spec["schemaChanges"] = json!("Additive");
    rig.converge().await;
}

#[tokio::test]
async fn a_change_during_the_copy_loses_nothing() {
    let mut rig = Rig::new(Version::MySql84).await;
    rig.source
        .run(&format!("CREATE TABLE t (id INT PRIMARY KEY, a INT); INSERT t SELECT n, n FROM {}", numbers(3000)))
        .await;
    rig.spec["snapshot"] = json!({"splitSize": 50, "maxRowsPerSecond": 1000});
    let worker = rig.start();
    rig.await_count("SELECT COUNT(*) FROM t", 200).await;
    rig.source
        .run("ALTER TABLE t CHANGE id number BIGINT, ADD b INT DEFAULT 4 FIRST; DELETE FROM t WHERE number % 7 = 0")
        .await;
    rig.await_equal(&worker).await;
    assert_eq!(rig.sink.rows(COLUMNS).await.concat(), ["number", "a", "b"]);
    assert!(!worker.log().contains("holding"), "{}", worker.log());
}

#[tokio::test]
async fn a_worker_killed_before_or_after_the_sinks_ddl_finishes_the_change() {
    const WAITING: &str = "SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE DB = DATABASE() AND INFO LIKE";
    for sink_alters in [false, true] {
        let mut rig = synced("Mirror").await;
        let mut blocker = rig.sink_server.client().await;
        blocker.run(&format!("USE {}; BEGIN; SELECT * FROM t", rig.sink_database)).await;
        rig.source
            .run("ALTER TABLE t DROP a, RENAME COLUMN b TO c, ADD d TEXT NOT NULL; INSERT t VALUES (2, 'y', 'd')")
            .await;
        let mut worker = rig.start();
        rig.await_count(&format!("{WAITING} 'ALTER TABLE%'"), 1).await;
        if sink_alters {
            worker.signal("STOP");
            blocker.run("ROLLBACK").await;
            rig.await_count("SELECT COUNT(c) FROM t", 1).await;
        }
        worker.kill().await;
        let successor = rig.start();
        successor.await_log("took over").await;
        blocker.run("ROLLBACK").await;
        rig.await_equal(&successor).await;
        successor.stop().await.says(" 0 rows copied");
        assert_eq!(rig.sink.rows(COLUMNS).await.concat(), ["id", "c", "d"]);
    }
}

#[tokio::test]
async fn a_change_that_was_kept_out_of_the_log_is_found() {
    let mut rig = synced("Additive").await;
    rig.source.run("SET sql_log_bin = 0; ALTER TABLE t ADD c INT DEFAULT 5; SET sql_log_bin = 1").await;
    let worker = rig.start();
    rig.await_equal(&worker).await;
    rig.source
        .run("SET sql_log_bin = 0; ALTER TABLE t ADD d INT DEFAULT 6; SET sql_log_bin = 1; UPDATE t SET a = 11")
        .await;
    rig.await_equal(&worker).await;
}

#[tokio::test]
async fn stream_only_follows_a_change_that_needs_no_copy() {
    let mut rig = synced("Additive").await;
    rig.spec["mode"] = json!("StreamOnly");
    rig.source.run("ALTER TABLE t ADD c INT DEFAULT 5; INSERT t VALUES (2, 20, 'y', 6)").await;
    rig.converge().await;
    rig.source.run("ALTER TABLE t ADD d DATETIME DEFAULT NOW()").await;
    rig.try_catch_up().await.failed().says("spec.resync");
}

#[tokio::test]
async fn an_excluded_column_that_is_renamed_holds_the_table_and_is_never_written() {
    let mut rig = Rig::new(Version::MySql84).await;
    rig.source.run("CREATE TABLE t (id INT PRIMARY KEY, secret INT); INSERT t VALUES (1, 1)").await;
    rig.table()["excludeColumns"] = json!(["secret"]);
    rig.catch_up().await;
    rig.source.run("ALTER TABLE t ADD a INT DEFAULT 2, MODIFY secret BIGINT").await;
    rig.catch_up().await.says(" 0 rows copied");
    rig.source.run("ALTER TABLE t RENAME COLUMN secret TO hidden, ADD secret INT").await;
    for _and_after_a_restart in 0..2 {
        rig.try_catch_up().await.failed().says("an excluded column was renamed to hidden");
    }
    assert_eq!(rig.sink.rows("SELECT * FROM t").await, [["1", "2"]]);
}

#[tokio::test]
async fn a_target_that_a_dead_worker_had_just_created_follows_later_changes() {
    let mut rig = Rig::between(Server::shared(Version::MySql84), Server::shared(Version::Postgres)).await;
    rig.source.run("CREATE TABLE first (id INT PRIMARY KEY)").await;
    rig.converge().await;
    let refusal = "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE lock_not_available; END'; \
        CREATE TRIGGER refuse BEFORE UPDATE OF setup ON _tablesync_tables FOR EACH ROW EXECUTE FUNCTION refuse()";
    rig.sink.run(refusal).await;
    rig.source.run("CREATE TABLE t (id INT PRIMARY KEY, a INT NOT NULL); INSERT t VALUES (1, 1)").await;
    let mut worker = rig.start();
    worker.await_log("created a target").await;
    worker.kill().await;
    rig.sink.run("DROP TRIGGER refuse ON _tablesync_tables").await;
    rig.source.run("ALTER TABLE t DROP a, ADD b INT NOT NULL DEFAULT 2").await;
    rig.converge().await;
    assert_eq!(rig.sink.rows("SELECT * FROM t").await, [["1", "2"]]);
}
