//! Verify and repair find what was planted, invent nothing, and mend it.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::faults::bank::{self, Writers};
use crate::support::{Rig, Server, Version, eventually, numbers};

/// The exit status, and per table with a finding its missing, extra, different, repaired and inconclusive rows.
async fn verify(rig: &Rig, flags: &[&str]) -> (i32, Value) {
    let ended = rig.call(&[&["verify", "-o", "json"], flags].concat()).await;
    let output: Value = serde_json::from_str(&ended.stdout).unwrap_or_else(|_| panic!("{}", ended.text()));
    let found = output["tables"].as_array().unwrap().iter().filter(|table| table["verdict"] != "Equal").map(|table| {
        let counts = ["missing", "extra", "different", "repaired", "inconclusive"].map(|count| table[count].clone());
        (table["name"].as_str().unwrap().split_once('.').unwrap().1.to_owned(), json!(counts))
    });
    (ended.code.unwrap(), Value::Object(found.collect()))
}

/// Rows that the writers never touch, in the tables that they do.
const STILL: &str =
    "INSERT moving SELECT n + 1000, n FROM $numbers; INSERT keyless SELECT n % 50 + 1000, 0.1 FROM $numbers";

/// Gives the counts that it must lead to.
async fn plant(rig: &mut Rig, random: &mut Rng) -> Value {
    let mut ids: Vec<_> = (1001..=1400).collect();
    random.shuffle(&mut ids);
    let [missing, extra, different] = [(); 3].map(|()| random.usize(1..40));
    let list = |ids: &[i32]| ids.iter().map(i32::to_string).collect::<Vec<_>>().join(",");
    let damage = format!(
        "DELETE FROM moving WHERE id IN ({}) AND origin = 'one'; \
         UPDATE moving SET place = NULL WHERE id IN ({}) AND origin = 'one'; \
         INSERT moving SELECT -n, 0, 'one' FROM {more}; \
         DELETE FROM keyless WHERE kind >= 1025 AND origin = 'one' LIMIT {missing}; \
         INSERT keyless SELECT 1000 + n % 3, 0.1, 'one' FROM {more}",
        list(&ids[..missing]),
        list(&ids[100..100 + different]),
        more = numbers(extra as u64),
    );
    rig.sink.run(&damage).await;
    json!({"moving": [missing, extra, different, 0, 0], "keyless": [missing, extra, 0, 0, 0]})
}

async fn bank(version: Version) -> Rig {
    let mut rig = Rig::new(version).await;
    rig.source.run(&format!("{}; {}", bank::schema(), STILL.replace("$numbers", &numbers(400)))).await;
    rig.spec["sink"]["sourceColumn"] = json!({"name": "origin"});
    rig.spec["snapshot"] = json!({"splitSize": 300});
    rig.catch_up().await;
    rig.sink.run("INSERT moving VALUES (5000, 1, 'other'); INSERT keyless VALUES (1001, 0.1, 'other')").await;
    rig
}

async fn assert_whole(rig: &mut Rig) {
    for table in ["accounts", "mails", "words", "moving", "keyless"] {
        let (database, share) = (rig.database.clone(), format!("{table} WHERE origin = 'one'"));
        eventually("the share is equal", async || rig.compare_with(&database, table, &share).await).await;
    }
    let others = "SELECT COUNT(*) FROM moving, keyless WHERE moving.origin = 'other' AND keyless.origin = 'other'";
    assert_eq!(rig.sink.count(others).await, 1);
}

#[tokio::test]
async fn under_writes_all_is_found_nothing_is_invented_and_all_is_repaired() {
    for version in [Version::MySql84, Version::MySql57] {
        let (mut rig, mut random) = (bank(version).await, Rng::with_seed(version as u64));
        let mut worker = rig.start();
        worker.await_log("took over").await;
        let writers = Writers::start(&rig.source_server, &rig.database, &mut random);
        writers.await_commits(30).await;
        assert_eq!(verify(&rig, &[]).await, (0, json!({})));
        let mut planted = plant(&mut rig, &mut random).await;
        assert_eq!(verify(&rig, &[]).await, (1, planted.clone()));
        for counts in planted.as_object_mut().unwrap().values_mut() {
            counts[3] = json!((0..3).map(|kind| counts[kind].as_u64().unwrap()).sum::<u64>());
        }
        assert_eq!(verify(&rig, &["--repair"]).await, (0, planted));
        assert_eq!(verify(&rig, &[]).await, (0, json!({})));
        writers.stop().await;
        assert_whole(&mut rig).await;
        assert!(!worker.has_ended() && !worker.log().contains("again"), "{}", worker.log());
    }
}

#[tokio::test]
async fn a_worker_that_is_killed_while_it_repairs_finishes_after_its_restart() {
    let (mut rig, mut random) = (bank(Version::MySql84).await, Rng::with_seed(3));
    plant(&mut rig, &mut random).await;
    let mut blocker = rig.sink_server.client().await;
    blocker
        .run(&format!(
            "USE {}; BEGIN; SELECT 1 FROM moving WHERE id = -1 AND origin = 'one' FOR UPDATE",
            rig.sink_database
        ))
        .await;
    rig.spec["verify"] = json!({"repair": true, "revision": 1});
    let writers = Writers::start(&rig.source_server, &rig.database, &mut random);
    let mut worker = rig.start();
    let waiting =
        "SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE DB = DATABASE() AND INFO LIKE 'DELETE%moving%-1%'";
    rig.await_count(waiting, 1).await;
    worker.kill().await;
    blocker.run("ROLLBACK").await;

    let _worker = rig.start();
    rig.await_count("SELECT COUNT(*) FROM _tablesync_tables WHERE verification IS NOT NULL", 5).await;
    assert_eq!(rig.table_status("moving").await["verification"]["verdict"], "Repaired");
    writers.stop().await;
    assert_whole(&mut rig).await;
}

#[tokio::test]
async fn checks_come_once_per_revision_and_again_on_the_interval() {
    let mut rig = Rig::new(Version::MySql84).await;
    rig.source.run("CREATE TABLE t (id INT PRIMARY KEY); INSERT t VALUES (1), (2)").await;
    rig.spec["mode"] = json!("SnapshotOnly");
    rig.spec["verify"] = json!({"revision": 2});
    let verdict = async |rig: &Rig| rig.table_status("t").await["verification"]["verdict"].clone();
    rig.call(&["run"]).await.succeeded();
    assert_eq!(verdict(&rig).await, "Equal");
    rig.sink.run("DELETE FROM t WHERE id = 2").await;
    for (revision, expected) in [(2, "Equal"), (1, "Equal"), (3, "Different")] {
        rig.spec["verify"]["revision"] = json!(revision);
        rig.call(&["run"]).await;
        assert_eq!(verdict(&rig).await, expected);
    }
    assert_eq!(rig.table_status("t").await["verification"]["sample"], json!(["missing: 2"]));

    rig.spec["mode"] = json!("SnapshotAndStream");
    rig.spec["verify"] = json!({"interval": "1s", "repair": true});
    let worker = rig.start();
    worker.await_log("checked a table").await;
    rig.sink.run("DELETE FROM t").await;
    rig.await_equal(&worker).await;
}

#[tokio::test]
async fn the_smallest_differences_count_with_checksums_and_without() {
    let damages = [
        "f = 0.10000001",
        "d = 0.30000000000000004",
        "a = 'AB'",
        "a = 'ab '",
        "b = ''",
        "a = 'a', c = 'bc'",
        "bytes = X'0100'",
        "doc = '{\"n\": \"1\"}'",
        "t = t + INTERVAL 1 MICROSECOND",
        "e = 'y'",
    ];
    // A shared server's table of statements may be full.
    let sink = std::sync::Arc::new(Server::start(Version::MySql84, &["--performance-schema=ON"]));
    for has_checksums in [true, false] {
        let mut rig = Rig::between(Server::shared(Version::MySql84), sink.clone()).await;
        let columns = "id INT PRIMARY KEY, f FLOAT, d DOUBLE, a VARCHAR(5), b VARCHAR(5), c VARCHAR(5), bytes VARBINARY(5), \
            doc JSON, t TIMESTAMP(6) NULL, e ENUM('x', 'y')";
        let values = "n, 0.1, 0.3, 'ab', NULL, 'c', X'01', JSON_OBJECT('n', 1), '2020-01-01', 'x'";
        rig.source.run(&format!("CREATE TABLE t ({columns}); INSERT t SELECT {values} FROM {}", numbers(20))).await;
        if !has_checksums {
            rig.sink.run(&format!("CREATE TABLE t ({})", columns.replace("'x', 'y'", "'y', 'x'"))).await;
        }
        rig.spec["snapshot"] = json!({"splitSize": 1, "strategy": "Even"});
        rig.catch_up().await;
        let reads = "SELECT SUM(SUM_ROWS_SENT) FROM performance_schema.events_statements_summary_by_digest \
            WHERE SCHEMA_NAME = DATABASE() AND DIGEST_TEXT LIKE 'SELECT `id` , `f`%'";
        assert_eq!(verify(&rig, &[]).await, (0, json!({})));
        assert_eq!(rig.sink.value(reads).await, if has_checksums { "NULL" } else { "20" });
        for (id, damage) in (1..).zip(damages) {
            rig.sink.run(&format!("UPDATE t SET {damage} WHERE id = {id}")).await;
        }
        assert_eq!(verify(&rig, &["--repair"]).await, (0, json!({"t": [0, 0, 10, 10, 0]})));
        rig.compare_all().await.unwrap();
    }
}

#[tokio::test]
async fn the_orphans_of_a_cascade_that_was_kept_out_of_the_log_are_repaired() {
    let mut rig = Rig::new(Version::MySql84).await;
    let child = "id INT PRIMARY KEY, parent INT, FOREIGN KEY (parent) REFERENCES parent (id) ON DELETE CASCADE ON UPDATE CASCADE";
    rig.source.run(&format!("CREATE TABLE parent (id INT PRIMARY KEY); CREATE TABLE child ({child})")).await;
    rig.source.run("INSERT parent VALUES (1), (2); INSERT child VALUES (1, 1), (2, 1), (3, 2)").await;
    rig.converge().await;
    rig.source.run("SET sql_log_bin = 0; DELETE FROM parent WHERE id = 1; UPDATE parent SET id = 3").await;
    rig.catch_up().await;
    rig.call(&["verify"]).await.failed().says("Different").says("extra: 1").says("different: 3");
    assert_eq!(verify(&rig, &["--repair"]).await, (0, json!({"child": [0, 2, 1, 3, 0], "parent": [1, 2, 0, 3, 0]})));
    rig.compare_all().await.unwrap();
}

#[tokio::test]
async fn what_the_stream_has_not_passed_is_inconclusive_and_never_passed() {
    let mut rig = Rig::new(Version::MySql84).await;
    rig.source.run("CREATE TABLE t (id INT PRIMARY KEY, v INT); INSERT t VALUES (1, 1), (2, 2)").await;
    rig.call(&["verify"]).await.failed().says("Run the sync first");
    rig.catch_up().await;
    rig.source.run("UPDATE t SET v = 5 WHERE id = 1; INSERT t VALUES (3, 3)").await;
    assert_eq!(verify(&rig, &["--repair"]).await, (1, json!({"t": [0, 0, 0, 0, 2]})));
    assert_eq!(rig.sink.count("SELECT SUM(v) FROM t").await, 3);
    rig.source.run("SET binlog_format = STATEMENT; UPDATE t SET v = 0").await;
    rig.try_catch_up().await.failed();
    rig.call(&["verify"]).await.failed().says("Inconclusive").says("it is held");
}

#[tokio::test]
async fn rows_from_before_the_sync_are_not_extra() {
    let mut rig = Rig::new(Version::MySql84).await;
    rig.source.run("CREATE TABLE t (id INT PRIMARY KEY); INSERT t VALUES (1)").await;
    rig.sink.run("CREATE TABLE t (id INT PRIMARY KEY); INSERT t VALUES (9)").await;
    rig.spec["sink"]["existingRows"] = json!("Keep");
    rig.catch_up().await;
    rig.sink.run("DELETE FROM t WHERE id = 1").await;
    rig.call(&["verify", "--repair"]).await.failed().says("Inconclusive").says("extra rows were not looked for");
    assert_eq!(rig.sink.rows("SELECT id FROM t ORDER BY id").await.concat(), ["1", "9"]);
}

#[tokio::test]
async fn a_query_is_honoured() {
    let mut rig = Rig::new(Version::MySql84).await;
    let table = "CREATE TABLE t (id INT PRIMARY KEY, city VARCHAR(9), secret INT)";
    rig.source
        .run(&format!("{table}; INSERT t VALUES (1, 'Oslo', 0), (2, 'OSLO', 0), (3, 'Rome', 0), (4, 'oslo', 0)"))
        .await;
    rig.table()["query"] = json!("SELECT id AS number, id * 2 AS twice FROM t WHERE city = 'oslo'");
    rig.catch_up().await;
    assert_eq!(verify(&rig, &[]).await, (0, json!({})));
    rig.sink
        .run("DELETE FROM t WHERE number = 1; UPDATE t SET twice = 0 WHERE number = 2; INSERT t VALUES (3, 6)")
        .await;
    assert_eq!(verify(&rig, &["--repair"]).await, (0, json!({"t": [1, 1, 1, 3, 0]})));
    assert_eq!(rig.sink.rows("SELECT twice FROM t ORDER BY number").await.concat(), ["2", "4", "8"]);
}
