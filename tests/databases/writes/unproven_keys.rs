//! A target's unique keys that the source is not known to have: partial, on an expression, or by another collation.

use crate::support::{Rig, Server, Version};

const SOURCE: &str = "CREATE TABLE t (id int PRIMARY KEY, mail varchar(9), is_active boolean NOT NULL); \
    INSERT INTO t VALUES (1, 'ann', true), (2, 'bob', true), (3, 'cat', false)";

/// Rows that trade values pass. Two that the key takes for equal hold the table, and neither is lost unnoticed.
async fn follows_trades_and_holds_twins(sink: std::sync::Arc<Server>, target: &str, twin: &str) {
    let mut rig = Rig::between(Server::shared(Version::Postgres), sink).await;
    rig.source.run(SOURCE).await;
    rig.sink.run(target).await;
    rig.converge().await;
    rig.source.run("UPDATE t SET mail = CASE id WHEN 1 THEN 'bob' ELSE 'ann' END WHERE id < 3").await;
    rig.converge().await;
    rig.source.run("UPDATE t SET mail = 'dan' WHERE id = 2; INSERT INTO t VALUES (0, 'ann', true)").await;
    let log = rig.converge().await.stderr;
    assert!(!log.contains("copying a table again"), "{target}: {log}");

    rig.source.run(&format!("INSERT INTO t VALUES (4, '{twin}', true)")).await;
    rig.try_catch_up().await.failed().says("is held");
    rig.source.run("UPDATE t SET mail = 'eve' WHERE id = 4").await;
    rig.converge().await;
}

#[tokio::test]
async fn in_postgres() {
    let table = |mail| format!("CREATE TABLE t (id int PRIMARY KEY, mail {mail}, is_active boolean)");
    for (target, twin) in [
        (format!("{}; CREATE UNIQUE INDEX ON t (mail) WHERE is_active", table("text")), "bob"),
        (format!("{}; CREATE UNIQUE INDEX ON t (lower(mail))", table("text")), "BOB"),
        (format!("CREATE EXTENSION citext; {}", table("citext UNIQUE")), "BOB"),
    ] {
        follows_trades_and_holds_twins(Server::shared(Version::Postgres), &target, twin).await;
    }
}

#[tokio::test]
async fn in_mysql() {
    for (key, twin) in [
        ("UNIQUE (mail)", "BOB"),
        ("UNIQUE ((LEFT(mail, 2)))", "box"),
        ("active VARCHAR(9) AS (IF(is_active, mail, NULL)) UNIQUE", "bob"),
    ] {
        let target = format!("CREATE TABLE t (id INT PRIMARY KEY, mail VARCHAR(9), is_active BOOL, {key})");
        follows_trades_and_holds_twins(Server::sink(), &target, twin).await;
    }
}

#[tokio::test]
async fn keys_that_mysqls_collation_merges_hold_their_table() {
    let mut rig = Rig::between(Server::shared(Version::Postgres), Server::sink()).await;
    rig.source
        .run("CREATE TABLE t (k varchar(9) PRIMARY KEY, v int); INSERT INTO t VALUES ('bob', 1), ('ann', 2)")
        .await;
    rig.sink.run("CREATE TABLE t (k VARCHAR(9) PRIMARY KEY, v INT)").await;
    rig.converge().await;
    rig.source.run("UPDATE t SET k = 'Bob' WHERE v = 1").await;
    rig.converge().await;
    rig.source.run("INSERT INTO t VALUES ('ANN', 3)").await;
    rig.try_catch_up().await.failed().says("is held");
    rig.source.run("DELETE FROM t WHERE v = 3").await;
    rig.converge().await;
}
