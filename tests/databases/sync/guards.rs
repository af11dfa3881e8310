//! Set-ups in which a sync could go wrong with no sign.

use std::sync::Arc;

use serde_json::json;

use crate::support::{Rig, Server, Version, eventually, free_port, numbers};

async fn rig(source: &str, sink: &str) -> Rig {
    let mut rig = Rig::new(Version::MySql84).await;
    rig.source.run(source).await;
    rig.sink.run(sink).await;
    rig
}

async fn merged(columns: &str) -> Rig {
    let create =
        |table| format!("CREATE TABLE {table} (id INT PRIMARY KEY, {columns}); INSERT {table} (id) VALUES (1)");
    let mut rig = rig(&format!("{}; {}", create("a"), create("b")), "DO 0").await;
    rig.table()["target"] = json!("t");
    rig.table()["sourceValue"] = json!("$(table)");
    rig.spec["sink"]["sourceColumn"] = json!({"name": "origin"});
    rig.catch_up().await;
    rig
}

#[tokio::test]
async fn equal_rows_that_shift_along_a_configured_key_all_stay() {
    let mut rig = rig("CREATE TABLE t (k INT, v INT); INSERT t VALUES (1, 0), (2, 0), (3, 0)", "DO 0").await;
    rig.table()["key"] = json!(["k"]);
    rig.converge().await;
    rig.source.run("UPDATE t SET k = k + 1; INSERT t VALUES (9, 0); DELETE FROM t WHERE k = 9").await;
    rig.converge().await.says(" 0 rows copied");
}

#[tokio::test]
async fn a_pooled_target_keeps_rows_that_move_and_loses_those_deleted_before_a_resync() {
    let mut rig = rig(
        "CREATE TABLE a (id INT PRIMARY KEY); CREATE TABLE b LIKE a; INSERT a VALUES (1), (3); INSERT b VALUES (2)",
        "DO 0",
    )
    .await;
    rig.table()["target"] = json!("t");
    rig.spec["sink"]["keysAreDisjoint"] = json!(true);
    rig.catch_up().await;
    rig.source.run("BEGIN; INSERT b VALUES (1); DELETE FROM a WHERE id = 1; DELETE FROM b WHERE id = 2; INSERT a VALUES (2); COMMIT").await;
    rig.catch_up().await;
    assert_eq!(rig.sink.rows("SELECT id FROM t ORDER BY id").await.concat(), ["1", "2", "3"]);
    rig.source.run("DELETE FROM a WHERE id = 3").await;
    rig.spec["resync"] = json!([{"revision": 1}]);
    rig.catch_up().await.says("2 rows copied");
    assert_eq!(rig.sink.rows("SELECT id FROM t ORDER BY id").await.concat(), ["1", "2"]);
}

#[tokio::test]
async fn a_sync_never_reads_its_own_targets() {
    let server = Server::shared(Version::MySql84);
    let mut rig = Rig::between(server.clone(), server).await;
    rig.source.run("CREATE TABLE t (v INT); INSERT t VALUES (1)").await;
    rig.spec["sink"]["mysql"]["database"] = json!(rig.database);
    rig.spec["sink"]["existingRows"] = json!("Keep");
    rig.call(&["check"]).await.failed().says("it is its own target");
    rig.try_catch_up().await.failed().says("it is its own target");
    rig.table()["target"] = json!("all_$(table)");
    for _and_again in 0..2 {
        rig.catch_up().await.says("1 table,");
    }
    assert_eq!(rig.source.rows("SELECT v FROM t UNION ALL SELECT v FROM all_t").await.concat(), ["1", "1"]);
}

#[tokio::test]
async fn a_table_with_no_key_is_copied_beside_a_long_query_and_past_a_busy_one() {
    let tables = ["a", "b", "c"].map(|table| format!("CREATE TABLE {table} (v INT); INSERT {table} VALUES (1)"));
    let mut rig = rig(&tables.join("; "), "DO 0").await;
    let (mut writer, mut reporter) = (rig.source_server.client().await, rig.source_server.client().await);
    writer.run(&format!("BEGIN; INSERT {}.a VALUES (2)", rig.database)).await;
    let (id, report) =
        (reporter.value("SELECT CONNECTION_ID()").await, format!("SELECT SLEEP(600) FROM {}.b", rig.database));
    let report = tokio::spawn(async move { reporter.try_rows(&report).await.ok() });
    let worker = rig.start();
    rig.await_count("SELECT COUNT(*) FROM b, c", 1).await;
    rig.source.run(&format!("SET lock_wait_timeout = 30; INSERT b VALUES (2); KILL QUERY {id}")).await;
    report.await.unwrap();
    writer.run("COMMIT").await;
    rig.await_equal(&worker).await;
}

#[tokio::test]
async fn kept_rows_are_neither_displaced_nor_converted() {
    let table = "CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(9), UNIQUE u (v))";
    let mut rig =
        rig(&format!("{table}; INSERT t VALUES (1, '7')"), &format!("{table}; INSERT t VALUES (8, '7'), (9, 'old')"))
            .await;
    rig.spec["sink"]["existingRows"] = json!("Keep");
    rig.try_catch_up().await.failed().says("could displace them");
    rig.sink.run("DROP INDEX u ON t").await;
    rig.catch_up().await;
    rig.source.run("ALTER TABLE t MODIFY v INT").await;
    rig.try_catch_up().await.failed().says("could change the rows");
    assert_eq!(rig.sink.rows("SELECT v FROM t ORDER BY id").await.concat(), ["7", "7", "old"]);
}

#[tokio::test]
async fn stream_only_gets_the_rows_that_a_table_is_created_with() {
    let mut rig = rig("DO 0", "DO 0").await;
    rig.spec["mode"] = json!("StreamOnly");
    let worker = rig.start();
    worker.await_log("matches no table yet").await;
    rig.source.run("CREATE TABLE t (id INT PRIMARY KEY) SELECT 1 AS id; INSERT t VALUES (2)").await;
    rig.await_equal(&worker).await;
}

#[tokio::test]
async fn an_error_of_the_sink_shows_no_value() {
    let partitioned = "CREATE TABLE t (salary INT) PARTITION BY RANGE (salary) (PARTITION low VALUES LESS THAN (9))";
    let rig = rig("CREATE TABLE t (salary INT); INSERT t VALUES (987654321)", partitioned).await;
    assert!(!rig.try_catch_up().await.failed().says("error 1526").text().contains("987654321"));
}

#[tokio::test]
async fn a_new_column_leaves_the_users_columns_and_clocks_alone() {
    let table = "CREATE TABLE t (id INT PRIMARY KEY, seen TIMESTAMP NULL ON UPDATE CURRENT_TIMESTAMP, v INT";
    let (source, sink) =
        (format!("{table}); INSERT t VALUES (1, '2020-01-01', 1)"), format!("{table} NOT NULL DEFAULT 7, note TEXT)"));
    let mut rig = rig(&source, &sink).await;
    rig.converge().await;
    rig.sink.run("UPDATE t SET note = 'mine', seen = seen").await;
    rig.source.run("ALTER TABLE t ADD state ENUM('x', 'y') NOT NULL").await;
    rig.converge().await;
    rig.source.run("ALTER TABLE t ADD note TEXT").await;
    rig.try_catch_up().await.failed().says("would overwrite the target's own column");
    assert_eq!(rig.sink.rows("SELECT note, DEFAULT(v) FROM t").await, [["mine", "7"]]);
}

#[tokio::test]
async fn a_busy_target_is_not_emptied_for_a_new_key() {
    let sink = Arc::new(Server::start(Version::MySql57, &[]));
    let mut rig = Rig::between(Server::shared(Version::MySql57), sink).await;
    rig.source.run("CREATE TABLE t (id INT PRIMARY KEY, b INT NOT NULL); INSERT t VALUES (1, 1)").await;
    rig.converge().await;
    rig.sink.run("BEGIN; SELECT * FROM t").await;
    rig.source.run("ALTER TABLE t DROP PRIMARY KEY, ADD PRIMARY KEY (id, b)").await;
    rig.spec["sink"]["mysql"]["connectTimeout"] = json!("5s");
    let worker = rig.start();
    worker.await_log("keeps a lock on target t").await;
    assert_eq!(rig.sink.count("SELECT COUNT(*) FROM t LOCK IN SHARE MODE").await, 1);
    rig.sink.run("COMMIT").await;
    rig.source.run("INSERT t VALUES (1, 2)").await;
    rig.await_equal(&worker).await;
}

#[tokio::test]
async fn a_key_is_renamed_shard_by_shard() {
    let mut rig = merged("v INT").await;
    rig.source.run("ALTER TABLE a RENAME COLUMN id TO number").await;
    rig.try_catch_up().await.failed().says("1 held");
    rig.source.run("ALTER TABLE b RENAME COLUMN id TO number; INSERT a VALUES (2, 2)").await;
    let _worker = rig.start();
    rig.await_count("SELECT COUNT(number) FROM t", 3).await;
}

#[tokio::test]
async fn a_shard_that_is_gone_binds_the_target_until_it_is_forgotten() {
    let mut rig = merged("v INT, KEY i (v)").await;
    rig.source.run("DROP TABLE b; ALTER TABLE a DROP INDEX i, MODIFY v TEXT; UPDATE a SET v = 'text'").await;
    rig.try_catch_up().await.failed().says("forget --table");
    let forget =
        async |table| rig.call(&["forget", "--source", "one", "--delete-rows", "--table", &rig.full_name(table)]).await;
    forget("a").await.failed().says("take it out of the running sync");
    forget("b").await.succeeded();
    rig.catch_up().await;
    assert_eq!(rig.sink.rows("SELECT v, origin FROM t").await, [["text", "a"]]);
}

#[tokio::test]
async fn a_completed_sync_needs_its_source_no_more() {
    let mut rig = rig("CREATE TABLE t (id INT PRIMARY KEY); INSERT t VALUES (1)", "DO 0").await;
    rig.spec["mode"] = json!("SnapshotOnly");
    rig.call(&["run"]).await.succeeded();
    rig.password = "revoked".into();
    rig.call(&["run"]).await.succeeded().says("1 table,");
    rig.spec["sources"][0]["mysql"]["port"] = json!(free_port());
    rig.call(&["run"]).await.failed().says("cannot reach");
}

#[tokio::test]
async fn verify_passes_nothing_that_it_has_not_compared() {
    let mut rig = rig(
        &format!("CREATE TABLE t (id INT PRIMARY KEY, v INT); INSERT t SELECT n + 999, 100 FROM {}", numbers(8000)),
        "DO 0",
    )
    .await;
    rig.converge().await;
    // These two changes cancel in a sum of plain CRCs.
    rig.sink.run("UPDATE t SET v = 999 WHERE id IN (3191, 4000)").await;
    rig.call(&["verify", "--repair"]).await.succeeded().says("different: 3191").says("different: 4000");
    rig.source
        .run("SET sql_log_bin = 0; ALTER TABLE t ADD z INT DEFAULT 9; CREATE TABLE new (id INT PRIMARY KEY)")
        .await;
    rig.call(&["verify"]).await.failed().says("other columns than the sync knows").says("has not taken it up");
}

#[tokio::test]
async fn a_table_that_is_granted_later_is_picked_up() {
    let mut rig = Rig::between(Arc::new(Server::start(Version::MySql57, &[])), Server::sink()).await;
    rig.source.run("CREATE TABLE t (id INT PRIMARY KEY); INSERT t VALUES (1); REVOKE SELECT ON *.* FROM reader").await;
    let worker = rig.start();
    worker.await_log("matches no table yet").await;
    rig.source.run("GRANT SELECT ON t TO reader").await;
    rig.await_equal(&worker).await;
}

#[tokio::test]
async fn forget_is_refused_while_a_worker_waits_for_its_source() {
    for sink in [Server::sink(), Server::shared(Version::Postgres)] {
        let mut rig = Rig::between(Server::shared(Version::MySql84), sink).await;
        rig.source.run("CREATE TABLE t (id INT PRIMARY KEY); INSERT t VALUES (1)").await;
        let working = rig.start();
        rig.await_equal(&working).await;
        rig.spec["sources"][0]["mysql"]["port"] = json!(free_port());
        let waiting = rig.start();
        waiting.await_log("cannot reach").await;
        rig.source.run("INSERT t VALUES (2)").await;
        rig.await_equal(&working).await;
        working.stop().await;
        let is_running = async || rig.status().await["sources"][0]["running"] == true;
        eventually("the waiting worker shows", async || is_running().await.then_some(()).ok_or_else(|| waiting.log()))
            .await;

        let forget = ["forget", "--source", "one", "--delete-rows"];
        rig.call(&forget).await.failed().says("a worker is running");
        assert_eq!(rig.sink.count("SELECT COUNT(*) FROM t").await, 2);
        waiting.stop().await;
        rig.call(&forget).await.succeeded();
    }
}
