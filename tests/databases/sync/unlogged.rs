//! Changes that the binlog shows only in part, and what the ledger keeps of them.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;

use crate::support::{Rig, Server, Version};

async fn statements_reach_tables_that_they_do_not_name(version: Version) {
    // Such a statement has every sync of its server compare tables.
    let mut rig = Rig::between(Arc::new(Server::start(version, &[])), Server::sink()).await;
    let setup = "CREATE TABLE t (id INT PRIMARY KEY, v INT, owner INT); CREATE TABLE keyless (v INT);
        INSERT t VALUES (1, 1, 1), (2, 2, 2); INSERT keyless VALUES (1), (1);
        CREATE DATABASE jobs; CREATE TABLE jobs.queue (n INT); CREATE VIEW jobs.w AS SELECT id, v FROM $db.t;
        CREATE TABLE jobs.owners (id INT PRIMARY KEY); INSERT jobs.owners VALUES (1), (2);
        ALTER TABLE t ADD FOREIGN KEY (owner) REFERENCES jobs.owners (id) ON DELETE CASCADE;
        CREATE TRIGGER jobs.work AFTER INSERT ON jobs.queue FOR EACH ROW INSERT $db.keyless VALUES (NEW.n)";
    rig.source.run(&setup.replace("$db", &rig.database)).await;
    rig.converge().await;
    rig.source.run("SET binlog_format = STATEMENT").await;
    for statement in ["INSERT jobs.queue VALUES (1)", "UPDATE jobs.w SET v = 7", "DELETE FROM jobs.owners WHERE id = 1"]
    {
        rig.source.run(&format!("USE jobs; {statement}; USE {}", rig.database)).await;
        let ended = rig.converge().await.says("logged as a statement");
        assert!(!ended.stderr.contains("copying a table"), "{}", ended.stderr);
    }
    // As a cloud's heartbeat does it.
    rig.source.run("DELETE FROM mysql.func WHERE name = ''").await;
    assert!(!rig.converge().await.stderr.contains("comparing a table"));
}

#[tokio::test]
async fn statements_reach_tables_that_they_do_not_name_mysql84() {
    statements_reach_tables_that_they_do_not_name(Version::MySql84).await;
}

#[tokio::test]
async fn statements_reach_tables_that_they_do_not_name_mariadb() {
    statements_reach_tables_that_they_do_not_name(Version::MariaDb).await;
}

#[tokio::test]
async fn a_filtered_binlog_needs_checks_that_repair() {
    let server = Arc::new(Server::start(Version::MySql57, &["--binlog-do-db=shop"]));
    Rig::between(server, Server::sink()).await.call(&["check"]).await.failed().says("binlog_do_db keeps a TRUNCATE");

    let server = Arc::new(Server::start(Version::MySql57, &["--binlog-ignore-db=jobs"]));
    let mut rig = Rig::between(server, Server::sink()).await;
    rig.source.run("CREATE DATABASE jobs; CREATE TABLE t (id INT PRIMARY KEY); INSERT t VALUES (1)").await;
    rig.spec["verify"] = json!({"interval": "1m"});
    rig.call(&["check"]).await.failed().says("binlog_ignore_db");
    rig.try_catch_up().await.failed().says("binlog_ignore_db").says("verify.repair");
    rig.spec["verify"]["repair"] = json!(true);
    rig.call(&["check"]).await.succeeded();
    rig.converge().await;
    rig.source.run(&format!("USE jobs; TRUNCATE {0}.t; USE {0}", rig.database)).await;
    rig.spec["verify"]["revision"] = json!(1);
    let worker = rig.start();
    rig.await_equal(&worker).await;
}

#[tokio::test]
async fn the_ledger_keeps_nothing_private_of_a_prepared_transaction() {
    let mut rig = Rig::new(Version::MySql84).await;
    let setup = "CREATE TABLE a (id INT PRIMARY KEY, v TEXT, secret VARCHAR(20), UNIQUE (secret)); CREATE TABLE b LIKE a;
        CREATE TABLE c (id INT PRIMARY KEY, secret VARCHAR(20), FOREIGN KEY (secret) REFERENCES a (secret) ON DELETE CASCADE);
        CREATE TABLE d (name VARCHAR(20) PRIMARY KEY, tenant INT); INSERT d VALUES ('private5', 2);
        CREATE TABLE e (name VARCHAR(20) PRIMARY KEY, tenant INT, FOREIGN KEY (name) REFERENCES d (name) ON DELETE CASCADE);
        INSERT a VALUES (1, 'old', 'private1'); INSERT b VALUES (1, 'old', 'private2'); INSERT c VALUES (1, 'private1')";
    rig.source.run(setup).await;
    rig.spec["sources"][0]["tables"] = json!([
        {"name": rig.full_name("a"), "excludeColumns": ["secret"]},
        {"name": rig.full_name("b"), "query": "SELECT id, v, CHAR_LENGTH(secret) AS n FROM b WHERE id < 3"},
        {"name": rig.full_name("c"), "excludeColumns": ["secret"]},
        {"name": rig.full_name("d"), "query": "SELECT * FROM d WHERE tenant = 1"},
        {"name": rig.full_name("e"), "query": "SELECT * FROM e WHERE tenant = 1"},
    ]);
    rig.catch_up().await;
    let name = rig.database.clone();
    let changes = "INSERT a VALUES (2, 'public', 'private3'); DELETE FROM a WHERE id = 1; \
        UPDATE b SET v = 'new'; INSERT b VALUES (3, 'private4', ''); DELETE FROM d";
    rig.source.run(&format!("XA START '{name}'; {changes}; XA END '{name}'; XA PREPARE '{name}'")).await;
    rig.catch_up().await;
    let kept = rig.sink.rows("SELECT event FROM _tablesync_prepared").await.concat().concat();
    rig.source.run(&format!("XA COMMIT '{name}'")).await;
    assert!(kept.contains(&BASE64_STANDARD.encode("public")), "{kept}");
    assert!(!kept.contains(&BASE64_STANDARD.encode("privat")), "{kept}");
    assert!(!rig.catch_up().await.stderr.contains("copying a table"));
    assert_eq!(rig.sink.rows("SELECT * FROM a").await, [["2", "public"]]);
    assert_eq!(rig.sink.rows("SELECT * FROM b").await, [["1", "new", "8"]]);
    assert_eq!(rig.sink.count("SELECT COUNT(*) FROM c").await, 0);
}
