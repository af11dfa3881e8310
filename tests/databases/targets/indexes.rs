//! The secondary indexes of large targets in MySQL.

use serde_json::json;

use crate::support::{Rig, Server, Version};

const WAITS: &str = "the indexes of target t wait";

/// The indexes outgrow the sink's memory.
async fn rig() -> Rig {
    let server = Server::shared_with(Version::MySql84, &["--innodb-buffer-pool-size=32M"]);
    rig_on(Rig::between(server.clone(), server).await).await
}

async fn rig_on(mut rig: Rig) -> Rig {
    rig.source
        .run(
            "CREATE TABLE t (id INT PRIMARY KEY, a INT, b VARCHAR(190), UNIQUE (a), KEY (b)); \
             SET cte_max_recursion_depth = 400; \
             INSERT t WITH RECURSIVE s (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM s WHERE n < 349) \
             SELECT x.n * 350 + y.n, x.n * 350 + y.n, 'b' FROM s x, s y; ANALYZE TABLE t",
        )
        .await;
    rig
}

async fn indexes(rig: &mut Rig) -> Vec<String> {
    let query = "SELECT CONCAT_WS(' ', INDEX_NAME, COLUMN_NAME, NON_UNIQUE) FROM information_schema.STATISTICS \
        WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME = 't' AND INDEX_NAME <> 'PRIMARY' ORDER BY 1";
    rig.sink.rows(query).await.concat()
}

#[tokio::test]
async fn they_come_after_the_rows_outlast_a_crash_and_keep_nothing_waiting() {
    let mut rig = rig().await;
    rig.call(&["plan"]).await.succeeded().says("ADD KEY `a` (`a`)");
    rig.spec["snapshot"] = json!({"maxRowsPerSecond": 20});
    let mut worker = rig.start();
    rig.await_count("SELECT COUNT(*) FROM t", 1).await;
    worker.kill().await;
    assert!(indexes(&mut rig).await.is_empty());

    let mut analyst = rig.sink_server.client_in(&rig.sink_database).await;
    analyst.run("BEGIN; SELECT * FROM t LIMIT 1").await;
    rig.spec["snapshot"] = json!({});
    let worker = rig.start();
    worker.await_log(WAITS).await;
    rig.source.run("INSERT t VALUES (-1, -1, 'new')").await;
    rig.await_count("SELECT COUNT(*) FROM t WHERE id = -1", 1).await;
    assert_eq!(rig.table_status("t").await["phase"], "Snapshotting");

    rig.source.run("ALTER TABLE t RENAME COLUMN b TO c").await;
    worker.await_log("altering a target").await;
    analyst.run("COMMIT").await;
    rig.await_phase("t", "Streaming").await;
    let log = worker.stop().await.text();
    assert!(!log.contains("copying a table again"), "{log}");
    rig.converge().await;
    assert_eq!(indexes(&mut rig).await, ["a a 1", "b c 1"]);

    rig.sink.run("DROP INDEX a ON t").await;
    rig.catch_up().await;
    assert_eq!(indexes(&mut rig).await, ["b c 1"], "an index that the user dropped came back");
}

#[tokio::test]
async fn they_come_with_the_table_where_the_stream_or_another_source_may_need_them() {
    let mut rig = rig().await;
    let is_deferred = async |rig: &Rig| rig.call(&["plan"]).await.succeeded().text().contains("ADD KEY");
    rig.spec["mode"] = json!("StreamOnly");
    assert!(!is_deferred(&rig).await);
    rig.source
        .run(
            "CREATE TABLE p (id INT PRIMARY KEY); SET foreign_key_checks = 0; \
             ALTER TABLE t ADD FOREIGN KEY (a) REFERENCES p (id) ON DELETE CASCADE",
        )
        .await;
    rig.spec["mode"] = json!("SnapshotAndStream");
    assert!(!is_deferred(&rig).await);
    rig.spec["mode"] = json!("SnapshotOnly");
    assert!(is_deferred(&rig).await);
    rig.spec["sink"]["sourceColumn"] = json!({"name": "origin"});
    assert!(!is_deferred(&rig).await);
}

#[tokio::test]
async fn a_build_that_fails_says_why_and_keeps_no_other_waiting() {
    let mut rig = Rig::new(Version::MySql84).await;
    // The worker takes the tables in no known order, so there are several of each kind.
    let (mut crowded, mut plain) = (Vec::new(), Vec::new());
    for number in 0..6 {
        let (table, columns) = (format!("t{number}"), "id INT PRIMARY KEY, a INT");
        rig.source.run(&format!("CREATE TABLE {table} ({columns}, KEY (a)); INSERT {table} VALUES (1, 1)")).await;
        // As the worker would have created it, but for the indexes that leave no room for another.
        let own =
            (1..64).filter(|_| number % 2 == 0).map(|own| format!(", KEY own{own} (a)")).collect::<Vec<_>>().concat();
        rig.sink
            .run(&format!(
                "CREATE TABLE {table} ({columns}{own}) COMMENT 'TableSync builds its indexes after the copy'"
            ))
            .await;
        if own.is_empty() { &mut plain } else { &mut crowded }.push(table);
    }
    rig.try_catch_up().await.failed().says("cannot be built").says("To build them yourself");
    let worker = rig.start();
    for table in &plain {
        rig.await_phase(table, "Streaming").await;
    }
    for table in &crowded {
        assert_eq!(rig.table_status(table).await["phase"], "Snapshotting");
        rig.sink.run(&format!("DROP INDEX own1 ON {table}")).await;
        rig.await_phase(table, "Streaming").await;
    }
    rig.await_equal(&worker).await;
}

#[tokio::test]
async fn they_come_with_the_table_for_a_user_who_may_not_alter_it() {
    let mut rig = rig().await;
    // The source's user exists on every server.
    let (user, database) = (&rig.user, &rig.sink_database);
    let grant = format!("GRANT SELECT, INSERT, UPDATE, DELETE, CREATE ON {database}.* TO {user}");
    rig.sink.run(&grant).await;
    rig.spec["sink"]["mysql"]["secretRef"]["name"] = json!("reader");
    rig.catch_up().await;
    assert_eq!(indexes(&mut rig).await, ["a a 1", "b b 1"]);
}

#[tokio::test]
async fn they_come_with_the_table_where_they_fit_in_memory() {
    let rig = rig_on(Rig::new(Version::MySql84).await).await;
    let plan = rig.call(&["plan"]).await.succeeded().says("KEY `a` (`a`)").text();
    assert!(!plan.contains("ADD KEY"), "{plan}");
}
