//! Changes to tables, of which the log says nothing.

use serde_json::json;

use super::{converge_by_log, into_mysql, into_postgres};
use crate::support::Rig;

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY, a varchar(5), b int, z int NOT NULL DEFAULT 0); INSERT INTO t VALUES (1, 'x', 1), (2, 'y', 2)";

/// Each has rows in the log from before and after its change.
const FOLLOWED: [&str; 7] = [
    "ALTER TABLE t ALTER z DROP NOT NULL; UPDATE t SET z = NULL WHERE id = 2",
    "ALTER TABLE t ADD c text",
    "ALTER TABLE t ADD d int[] DEFAULT '{1,2}'; UPDATE t SET d = NULL WHERE id = 2; ALTER TABLE t ADD e bool NOT NULL DEFAULT true",
    "ALTER TABLE t ADD f timestamptz DEFAULT now(); ALTER TABLE t ALTER f DROP DEFAULT",
    "ALTER TABLE t RENAME a TO name",
    "ALTER TABLE t ALTER name TYPE varchar(50); UPDATE t SET name = repeat('w', 50) WHERE id = 2",
    "ALTER TABLE t DROP c",
];

const COPIED_AGAIN: [&str; 6] = [
    "ALTER TABLE t ADD g float8 DEFAULT random()",
    "ALTER TABLE t ALTER b TYPE int USING b + 100",
    "ALTER TABLE t ALTER id TYPE bigint",
    "ALTER TABLE t DROP g; ALTER TABLE t ADD g float8",
    "ALTER TABLE t RENAME TO away; DELETE FROM away WHERE id = 2; ALTER TABLE away RENAME TO t",
    "CREATE TABLE next (LIKE t INCLUDING ALL); INSERT INTO next SELECT * FROM t WHERE id < 3; DROP TABLE t; ALTER TABLE next RENAME TO t",
];

async fn change(rig: &mut Rig, statements: &str) {
    let traffic = "INSERT INTO t (id) SELECT max(id) + 1 FROM t; UPDATE t SET b = b + 1 WHERE id = 1";
    for statements in [traffic, statements, traffic] {
        rig.source.run(statements).await;
    }
}

async fn while_stopped(mut rig: Rig) {
    rig.source.run(TABLE).await;
    rig.converge().await;
    for statements in FOLLOWED {
        change(&mut rig, statements).await;
        converge_by_log(&mut rig).await;
    }
    change(&mut rig, "VACUUM FULL t").await;
    rig.converge().await;
    for statements in COPIED_AGAIN {
        change(&mut rig, statements).await;
        rig.converge().await.says("copying a table again");
    }
}

#[tokio::test]
async fn changes_made_while_stopped_reach_mysql() {
    while_stopped(into_mysql().await).await;
}

#[tokio::test]
async fn changes_made_while_stopped_reach_postgres() {
    while_stopped(into_postgres().await).await;
}

#[tokio::test]
async fn changes_are_followed_while_running() {
    let mut rig = into_mysql().await;
    rig.source.run(TABLE).await;
    let worker = rig.start();
    rig.await_phase("t", "Streaming").await;
    for statements in FOLLOWED {
        change(&mut rig, statements).await;
        rig.await_equal(&worker).await;
    }
    // No row follows this one.
    rig.source.run("ALTER TABLE t ADD quiet int DEFAULT 3").await;
    rig.await_equal(&worker).await;
    assert!(!worker.log().contains("copying a table again"), "{}", worker.log());
    for statements in COPIED_AGAIN {
        change(&mut rig, statements).await;
        rig.await_equal(&worker).await;
    }
}

#[tokio::test]
async fn partitions_come_and_go() {
    let mut rig = into_mysql().await;
    let setup = "CREATE TABLE t (id int PRIMARY KEY, note text) PARTITION BY RANGE (id); \
        CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (100) PARTITION BY HASH (id); \
        CREATE TABLE low0 PARTITION OF low FOR VALUES WITH (MODULUS 1, REMAINDER 0); \
        CREATE TABLE high (note text, id int NOT NULL); ALTER TABLE t ATTACH PARTITION high FOR VALUES FROM (100) TO (200); \
        INSERT INTO t SELECT n, n FROM generate_series(0, 190, 10) n";
    rig.source.run(setup).await;
    rig.catch_up().await;
    for (statements, copies) in [
        (
            "UPDATE t SET id = 101 WHERE id = 10; INSERT INTO high VALUES ('direct', 102); DELETE FROM low0 WHERE id = 20",
            false,
        ),
        ("CREATE TABLE born PARTITION OF t FOR VALUES FROM (200) TO (300); INSERT INTO t VALUES (200, 'new')", false),
        ("UPDATE t SET note = 'old form'; ALTER TABLE t ADD n int DEFAULT 5; INSERT INTO t VALUES (201, '', 6)", false),
        (
            "CREATE TABLE filled (LIKE t); INSERT INTO filled VALUES (300); ALTER TABLE t ATTACH PARTITION filled DEFAULT",
            true,
        ),
        ("TRUNCATE high", false),
        ("DROP TABLE born", false),
        (
            "ALTER TABLE t DETACH PARTITION filled; UPDATE filled SET n = 1; ALTER TABLE t ATTACH PARTITION filled DEFAULT",
            false,
        ),
        (
            "CREATE TABLE brief PARTITION OF t FOR VALUES FROM (400) TO (500); INSERT INTO t VALUES (400); DROP TABLE brief",
            false,
        ),
    ] {
        rig.source.run(statements).await;
        let log = rig.catch_up().await.stderr;
        rig.compare("t").await.unwrap();
        assert_eq!(log.contains("copying a table again"), copies, "{statements}\n{log}");
    }
    rig.source
        .run("CREATE TABLE wiped PARTITION OF t FOR VALUES FROM (400) TO (500); INSERT INTO t VALUES (400)")
        .await;
    rig.source.run("TRUNCATE wiped").await;
    rig.catch_up().await;
    rig.compare("t").await.unwrap();
    assert_eq!(rig.status().await["tables"].as_array().unwrap().len(), 1);
    *rig.table() = json!({"name": rig.full_name("high")});
    rig.call(&["check"]).await.failed().says("it is a partition");
}

#[tokio::test]
async fn a_generated_column_can_be_left_out_and_an_heir_is_a_table_of_its_own() {
    let mut rig = into_mysql().await;
    let setup = "CREATE TABLE t (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (id * 2) STORED, n int); \
        CREATE TABLE heir () INHERITS (t); INSERT INTO t (id) VALUES (1); INSERT INTO heir (id) VALUES (2)";
    rig.source.run(setup).await;
    *rig.table() = json!({"name": rig.full_name("t")});
    rig.table()["excludeColumns"] = json!(["twice"]);
    rig.spec["sources"][0]["exclude"] = json!([r".*\.heir"]);
    rig.catch_up().await;
    // The heir has no key, so this would fail had it been published.
    rig.source.run("UPDATE t SET n = 7").await;
    rig.catch_up().await;
    assert_eq!(rig.sink.rows("SELECT * FROM t").await, [["1", "7"]]);
}

#[tokio::test]
async fn a_key_that_was_gone_for_a_while_is_not_relied_on() {
    let mut rig = into_mysql().await;
    rig.source.run(&format!("{TABLE}; ALTER TABLE t REPLICA IDENTITY FULL")).await;
    rig.converge().await;
    let statements = "ALTER TABLE t DROP CONSTRAINT t_pkey; INSERT INTO t VALUES (1, 'twin'); \
        DELETE FROM t WHERE a = 'twin'; ALTER TABLE t ADD PRIMARY KEY (id)";
    rig.source.run(statements).await;
    rig.converge().await;
}
