//! What cannot be applied exactly holds one table, says why, and heals once mended.

use std::sync::Arc;

use serde_json::json;

use crate::support::{Rig, Server, Version, numbers};

const TWO: &str = "CREATE TABLE a (id INT PRIMARY KEY, v VARCHAR(20)); INSERT a VALUES (1, 'x'), (2, 'y'); \
    CREATE TABLE b (id INT PRIMARY KEY); INSERT b VALUES (1)";

async fn two_tables() -> Rig {
    let mut rig = Rig::new(Version::MySql84).await;
    rig.source.run(TWO).await;
    rig
}

#[tokio::test]
async fn a_held_table_stops_no_other_and_comes_back_without_the_rows_deleted_meanwhile() {
    let mut rig = two_tables().await;
    rig.sink.run("CREATE TABLE a (id INT PRIMARY KEY, v VARCHAR(20), CONSTRAINT short CHECK (LENGTH(v) < 5))").await;
    let worker = rig.start();
    rig.await_equal(&worker).await;
    rig.source.run("INSERT a VALUES (3, 'private and long')").await;
    let held = rig.await_phase("a", "Held").await;
    assert!(!held.to_string().contains("private") && !worker.log().contains("private"), "{held}");

    rig.source.run("DELETE FROM a WHERE id = 1; INSERT b VALUES (2)").await;
    rig.await_count("SELECT COUNT(*) FROM b", 2).await;
    rig.sink.run("ALTER TABLE a DROP CHECK short, MODIFY v VARCHAR(30)").await;
    rig.await_equal(&worker).await;
    rig.await_phase("a", "Streaming").await;
}

#[tokio::test]
async fn a_missing_table_is_named_and_picked_up_once_it_exists() {
    let mut rig = two_tables().await;
    rig.spec["sources"][0]["tables"] = json!(["a", "b", "late"].map(|table| json!({"name": rig.full_name(table)})));
    rig.try_catch_up().await.failed().says(".late is held: the source has no such table");
    rig.compare_all().await.unwrap();
    let worker = rig.start();
    rig.source.run("CREATE TABLE late (id INT PRIMARY KEY); INSERT late VALUES (1)").await;
    rig.await_equal(&worker).await;
}

#[tokio::test]
async fn a_dropped_target_is_created_and_copied_again() {
    let mut rig = two_tables().await;
    rig.converge().await;
    rig.sink.run("DROP TABLE a").await;
    rig.converge().await;
    let worker = rig.start();
    worker.await_log("took over").await;
    rig.sink.run("DROP TABLE b").await;
    rig.source.run("INSERT b VALUES (2)").await;
    rig.await_equal(&worker).await;
}

#[tokio::test]
async fn rows_from_before_the_sync_go_only_when_the_user_says_so() {
    let mut rig = two_tables().await;
    rig.source.run("CREATE TABLE keyless (v INT); INSERT keyless VALUES (1), (1)").await;
    let old = "CREATE TABLE b (id INT PRIMARY KEY); INSERT b VALUES (9); CREATE TABLE keyless (v INT); INSERT keyless VALUES (9)";
    let both = "SELECT id FROM b UNION ALL SELECT v FROM keyless ORDER BY 1";
    rig.sink.run(old).await;
    rig.call(&["check"]).await.failed().says("target b already has rows");
    rig.try_catch_up().await.failed().says("set sink.existingRows to Keep or Delete");
    assert_eq!(rig.sink.rows(both).await.concat(), ["9", "9"]);

    rig.spec["sink"]["existingRows"] = json!("Keep");
    rig.catch_up().await;
    rig.source.run("TRUNCATE b").await;
    rig.try_catch_up().await.failed().says("spec.resync");
    rig.try_catch_up().await.failed().says("spec.resync");
    assert_eq!(rig.sink.rows(both).await.concat(), ["1", "1", "1", "9", "9"]);
    rig.spec["resync"] = json!([{"revision": 1}]);
    rig.converge().await;

    let mut rig = two_tables().await;
    rig.source.run("CREATE TABLE keyless (v INT); INSERT keyless VALUES (1), (1)").await;
    rig.sink.run(old).await;
    rig.spec["sink"]["existingRows"] = json!("Delete");
    rig.converge().await;
}

#[tokio::test]
async fn a_target_keeps_its_extra_columns() {
    let mut rig = Rig::new(Version::MySql84).await;
    rig.source
        .run(&format!("CREATE TABLE t (id INT PRIMARY KEY, v INT); INSERT t SELECT n, 0 FROM {}", numbers(100)))
        .await;
    rig.sink.run("CREATE TABLE t (mine INT, v BIGINT, id INT PRIMARY KEY)").await;
    rig.converge().await;
    rig.sink.run("UPDATE t SET mine = 7").await;
    rig.source.run("UPDATE t SET v = 1").await;
    rig.converge().await;
    rig.spec["resync"] = json!([{"revision": 1}]);
    rig.converge().await.says("100 rows copied");
    assert_eq!(rig.sink.count("SELECT COUNT(*) FROM t WHERE mine = 7").await, 100);
}

#[tokio::test]
async fn a_row_that_can_never_fit_is_named() {
    let sink = Arc::new(Server::start(Version::MySql57, &["--max-allowed-packet=1M", "--local-infile=OFF"]));
    let mut rig = Rig::between(Server::shared(Version::MySql57), sink).await;
    rig.source.run("CREATE TABLE t (id INT PRIMARY KEY, v LONGBLOB); INSERT t VALUES (1, REPEAT('x', 900000)), (2, REPEAT('x', 900000))").await;
    rig.converge().await;
    rig.source.run("INSERT t VALUES (77, REPEAT('x', 2000000))").await;
    for _through_the_log_and_then_the_copy in 0..2 {
        rig.try_catch_up().await.failed().says("the row with key (77)").says("max_allowed_packet");
    }
    rig.sink.run("SET GLOBAL max_allowed_packet = 16777216").await;
    rig.converge().await;
}

#[tokio::test]
async fn a_value_that_the_target_would_change_holds_the_table() {
    for rows in [1, 100] {
        let mut rig = Rig::new(Version::MySql84).await;
        let fill = format!("INSERT t SELECT n, IF(n = {rows}, '名', 'a') FROM {}", numbers(rows));
        rig.source.run(&format!("CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(9)); {fill}")).await;
        rig.sink.run("CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(9) CHARACTER SET latin1)").await;
        rig.spec["sink"]["createTables"] = json!(false);
        rig.call(&["check"]).await.succeeded().says("warning: source one: table").says("narrower");
        rig.try_catch_up().await.failed().says("column v would change a value");
        assert_eq!(rig.sink.count("SELECT COUNT(*) FROM t").await, 0);
    }
}

#[tokio::test]
async fn check_gives_all_problems_at_once_and_writes_nothing() {
    let mut rig = two_tables().await;
    rig.source
        .run(
            "CREATE TABLE child (id INT PRIMARY KEY, b INT, FOREIGN KEY (b) REFERENCES b (id) ON DELETE CASCADE); \
             CREATE TABLE keyless (v INT); CREATE TABLE twice (v INT); INSERT twice VALUES (1), (1); \
             CREATE TABLE words (w VARCHAR(9) COLLATE utf8mb4_bin PRIMARY KEY)",
        )
        .await;
    rig.sink.run("CREATE TABLE a (id INT, v VARCHAR(20)); CREATE TABLE words (w VARCHAR(9) COLLATE utf8mb4_general_ci PRIMARY KEY)").await;
    let more = [
        json!({"name": rig.full_name("twice"), "key": ["v"]}),
        json!({"name": rig.full_name("b"), "splitColumn": "nothing"}),
        json!({"name": rig.full_name("gone")}),
        json!({"pattern": "typo"}),
    ];
    rig.spec["sources"][0]["tables"].as_array_mut().unwrap().extend(more);
    let mut ended = rig.call(&["check"]).await.failed();
    for finding in [
        "no primary key on (id)",
        "can merge keys",
        "several rows have the same key",
        "nothing",
        "no such table",
        "the pattern typo matches no table",
        "no key identifies its rows",
        "5 errors, 2 warnings",
    ] {
        ended = ended.says(finding);
    }
    assert_eq!(rig.sink.rows("SHOW TABLES").await.concat(), ["a", "words"]);
}

#[tokio::test]
async fn a_wrong_password_or_host_is_one_sentence_and_heals() {
    let mut rig = two_tables().await;
    let (right, port) = (std::mem::replace(&mut rig.password, "wrong".into()), rig.source_server.port);
    rig.try_catch_up()
        .await
        .failed()
        .says("error: source one: the source at 127.0.0.1")
        .says("Correct the username and password");
    let worker = rig.start();
    worker.await_log("refused the login").await;
    rig.password = right;
    rig.save();
    rig.await_equal(&worker).await;
    worker.stop().await;

    rig.spec["sources"][0]["mysql"]["port"] = json!(crate::support::free_port());
    rig.try_catch_up().await.failed().says("cannot reach the source");
    rig.spec["sources"][0]["mysql"]["port"] = json!(port);
    rig.spec["sink"]["mysql"]["secretRef"]["name"] = json!("absent");
    rig.try_catch_up().await.failed().says("no Secret absent");
}

#[tokio::test]
async fn a_binlog_that_is_not_row_and_full_stops_the_source_until_it_is() {
    let options = ["--binlog-format=MIXED", "--binlog-row-image=MINIMAL"];
    let mut rig = Rig::between(Arc::new(Server::start(Version::MySql57, &options)), Server::sink()).await;
    rig.source.run(TWO).await;
    rig.try_catch_up().await.failed().says("binlog_format").says("binlog_row_image");
    let worker = rig.start();
    worker.await_log("binlog_format").await;
    rig.source.run("SET GLOBAL binlog_format = 'ROW', GLOBAL binlog_row_image = 'FULL'").await;
    rig.await_equal(&worker).await;
}

#[tokio::test]
async fn a_damaged_record_of_the_ledger_is_not_read_as_a_default() {
    let mut rig = two_tables().await;
    rig.converge().await;
    for (damage, repair) in [("stage = 'Plan'", "stage = 'Planned'"), ("active = -1", "active = 1")] {
        rig.sink.run(&format!("UPDATE _tablesync_tables SET {damage}")).await;
        rig.try_catch_up().await.failed().says("a record in the ledger is damaged");
        rig.sink.run(&format!("UPDATE _tablesync_tables SET {repair}")).await;
    }
    rig.converge().await.says(" 0 rows copied");
}

#[tokio::test]
async fn a_newer_ledger_is_refused() {
    let mut rig = two_tables().await;
    rig.converge().await;
    rig.sink.run("UPDATE _tablesync_format SET version = version + 1").await;
    for command in [&["run", "--until-caught-up"][..], &["status"], &["check"], &["forget", "--source", "one"]] {
        rig.call(command).await.failed().says("Run a newer TableSync");
    }
}
