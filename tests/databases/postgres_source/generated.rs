//! Generated columns, which the log leaves out.

use std::sync::Arc;

use serde_json::json;

use crate::support::{Rig, Server, Version};

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (n * 2) STORED, n int, body text, \
    size int GENERATED ALWAYS AS (length(body)) STORED)";

async fn rig(sink: Arc<Server>) -> Rig {
    let mut rig = Rig::between(Server::shared(Version::Postgres), sink).await;
    let rows = "INSERT INTO t (id, n, body) SELECT n, n, repeat('x', 9000 + n) FROM generate_series(1, 5) n";
    rig.source.run(&format!("{TABLE}; ALTER TABLE t ALTER body SET STORAGE EXTERNAL; {rows}")).await;
    rig
}

async fn expect_followed(rig: &mut Rig) {
    rig.converge().await;
    for changes in [
        "INSERT INTO t (id, n) VALUES (9, 9)",
        "INSERT INTO t (id, n) SELECT n, n FROM generate_series(10, 5000) n; UPDATE t SET n = 70 WHERE id = 1",
        "DELETE FROM t WHERE id = 9; INSERT INTO t (id, n, body) VALUES (8, 8, 'eight')",
        "UPDATE t SET id = 6, n = 60 WHERE id = 2; UPDATE t SET id = 2, n = NULL WHERE id = 3; DELETE FROM t WHERE id > 11",
        "UPDATE t SET n = 1 WHERE id = 4; DELETE FROM t WHERE id = 4; INSERT INTO t (id, n, body) VALUES (4, 44, 'new')",
        "ALTER TABLE t REPLICA IDENTITY DEFAULT, ADD later int DEFAULT 3; UPDATE t SET body = 'short', n = n + 1",
    ] {
        rig.source.run(changes).await;
        let log = rig.converge().await.stderr;
        assert!(!log.contains("again"), "{changes}: {log}");
    }
}

#[tokio::test]
async fn they_are_read_from_the_source_into_mysql() {
    expect_followed(&mut rig(Server::sink()).await).await;
}

#[tokio::test]
async fn they_are_read_from_the_source_into_postgres() {
    expect_followed(&mut rig(Server::shared(Version::Postgres)).await).await;
}

#[tokio::test]
async fn a_target_may_generate_them_itself() {
    let mut rig = rig(Server::shared(Version::Postgres)).await;
    rig.sink.run(&format!("{TABLE}; ALTER TABLE t OWNER TO writer")).await;
    expect_followed(&mut rig).await;
}

#[tokio::test]
async fn they_follow_under_a_filter() {
    let mut rig = rig(Server::sink()).await;
    let identity = match rig.source.postgres_version().await {
        18.. => {
            "CREATE UNIQUE INDEX needed ON t (id, n); ALTER TABLE t ALTER n SET NOT NULL, REPLICA IDENTITY USING INDEX needed"
        }
        _ => "ALTER TABLE t REPLICA IDENTITY FULL",
    };
    rig.source.run(identity).await;
    rig.table()["query"] = json!("SELECT id, twice AS more FROM t WHERE n < 3");
    rig.catch_up().await;
    rig.source.run("UPDATE t SET n = 5 - n").await;
    rig.catch_up().await;
    assert_eq!(rig.sink.rows("SELECT * FROM t ORDER BY id").await, [["3", "4"], ["4", "2"], ["5", "0"]]);
}

#[tokio::test]
async fn a_new_column_or_expression_reaches_the_rows_that_exist() {
    let mut rig = rig(Server::sink()).await;
    rig.converge().await;
    let version = rig.source.postgres_version().await;
    let changes = [
        (14, "ADD more int GENERATED ALWAYS AS (n + 1) STORED"),
        (17, "ALTER twice SET EXPRESSION AS (n * 3)"),
        (14, "ALTER size DROP EXPRESSION"),
        (18, "ADD late int GENERATED ALWAYS AS (n + 2) VIRTUAL"),
    ];
    for (_, change) in changes.into_iter().filter(|(since, _)| version >= *since) {
        rig.source
            .run(&format!(
                "UPDATE t SET n = n + 1 WHERE id = 2; ALTER TABLE t {change}; UPDATE t SET n = 9 WHERE id = 1"
            ))
            .await;
        rig.converge().await;
    }
}

#[tokio::test]
async fn one_that_cannot_be_looked_up_is_refused_with_its_remedy() {
    let mut rig = rig(Server::sink()).await;
    rig.table()["query"] = json!("SELECT * FROM t WHERE twice > 2");
    rig.call(&["check"]).await.failed().says("the log lacks the generated column twice");
    rig.table()["query"].take();
    rig.source.run("ALTER TABLE t DROP CONSTRAINT t_pkey, REPLICA IDENTITY FULL").await;
    rig.call(&["check"]).await.failed().says("the log lacks the generated column twice").says("excludeColumns");
    rig.spec["mode"] = json!("SnapshotOnly");
    rig.converge().await;
}

#[tokio::test]
async fn rows_may_trade_the_values_of_a_unique_key_on_one() {
    let mut rig = rig(Server::shared(Version::Postgres)).await;
    let unique = "ALTER TABLE t ADD UNIQUE (twice)";
    rig.source.run(unique).await;
    rig.sink.run(&format!("{TABLE}; {unique}")).await;
    rig.converge().await;
    rig.source.run("UPDATE t SET n = 9 WHERE id = 2; UPDATE t SET n = 2 WHERE id = 1").await;
    assert!(!rig.converge().await.stderr.contains("again"));
}

#[tokio::test]
async fn a_table_that_stays_locked_in_the_source_is_held_alone() {
    let mut rig = rig(Server::sink()).await;
    rig.source.run("CREATE TABLE other (id int PRIMARY KEY)").await;
    rig.spec["sink"]["mysql"]["connectTimeout"] = json!("5s");
    rig.converge().await;
    let worker = rig.start();
    rig.source.run("INSERT INTO t (id, n) VALUES (6, 6); INSERT INTO other VALUES (1)").await;
    rig.await_equal(&worker).await;

    worker.signal("STOP");
    rig.source.run("UPDATE t SET n = 0; INSERT INTO other VALUES (2)").await;
    let mut locker = rig.source_server.client_in(&rig.database).await;
    locker.run("BEGIN; LOCK TABLE t").await;
    worker.signal("CONT");
    rig.await_count("SELECT COUNT(*) FROM other", 2).await;
    worker.await_log("keeps the table locked").await;
    locker.run("COMMIT").await;
    worker.stop().await;
    rig.converge().await;
}

/// The target's values are checked against the source's own, whatever the batches were.
#[tokio::test]
async fn they_end_right_under_random_writes() {
    let (mut rig, mut random) = (rig(Server::sink()).await, fastrand::Rng::with_seed(1));
    let worker = rig.start();
    for _ in 0..600 {
        let (a, b) = (random.u8(..12), random.u8(..12));
        let change = match random.u8(..5) {
            0 => {
                format!("INSERT INTO t (id, n, body) VALUES ({a}, {b}, repeat('y', 9000 + {b})) ON CONFLICT DO NOTHING")
            }
            1 => format!("DELETE FROM t WHERE id = {a}"),
            2 => format!("UPDATE t SET n = {b} WHERE id = {a}"),
            3 => format!("UPDATE t SET body = repeat('z', 3000 * {b}) WHERE id = {a}"),
            _ => {
                format!("UPDATE t SET id = {b}, n = n + 1 WHERE id = {a} AND NOT EXISTS (SELECT FROM t WHERE id = {b})")
            }
        };
        rig.source.run(&change).await;
    }
    rig.await_equal(&worker).await;
    let log = worker.stop().await.stderr;
    assert!(!log.contains("again"), "{log}");
}
