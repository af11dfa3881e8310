//! Changes to another kind of type, to labels and to keys.

use serde_json::json;

use super::{assert_as_new, between, follow, printed};
use crate::support::{Rig, Version};

/// Merges the tables `eu` and `us` into `t`.
fn merge(rig: &mut Rig) {
    rig.spec["sink"]["sourceColumn"] = json!({"name": "shard"});
    rig.table()["target"] = json!("t");
    rig.table()["sourceValue"] = json!("$(table)");
}

async fn converge_shards(rig: &mut Rig) {
    let log = rig.catch_up().await.stderr;
    for shard in ["eu", "us"] {
        let compared = rig.compare_with(&rig.database.clone(), shard, &format!("t WHERE shard = '{shard}'")).await;
        compared.unwrap_or_else(|difference| panic!("{difference}\n{log}"));
    }
}

#[tokio::test]
async fn labels_that_the_collation_takes_for_equal_are_respelled() {
    for sink in [Version::MySql84, Version::MariaDb] {
        let mut rig = between(Version::MySql84, sink).await;
        let setup = "CREATE TABLE t (id INT PRIMARY KEY, e ENUM('cafe','bar'), s SET('cafe','bar'), c ENUM('new','old'), \
            n ENUM('cafe','bar')); INSERT t VALUES (1, 1, 3, 1, 2), (2, 2, 1, 2, 2)";
        follow(&mut rig, setup).await;
        let change = "ALTER TABLE t MODIFY e ENUM('café','bar'), MODIFY s SET('café','bar'), MODIFY c ENUM('NEW','old '); \
            INSERT t VALUES (3, 1, 1, 1, 2)";
        follow(&mut rig, change).await;
        assert_as_new(&mut rig).await;
        // The target keeps the label that the source drops, so the next one meets it.
        follow(&mut rig, "ALTER TABLE t MODIFY n ENUM('bar')").await;
        follow(&mut rig, "ALTER TABLE t MODIFY n ENUM('bar','café'); UPDATE t SET n = 'café' WHERE id > 1").await;
        rig.call(&["verify"]).await.succeeded();
    }
}

#[tokio::test]
async fn shards_keep_labels_that_the_collation_takes_for_equal() {
    let mut rig = between(Version::MySql84, Version::MySql84).await;
    merge(&mut rig);
    let create = |name: &str, labels: &str| {
        format!(
            "CREATE TABLE {name} (id INT PRIMARY KEY, e ENUM({labels}), s SET({labels})); \
             INSERT {name} VALUES (1, 1, 3), (2, 2, 1)"
        )
    };
    rig.source.run(&format!("{}; {}", create("eu", "'cafe','bar'"), create("us", "'café','BAR'"))).await;
    rig.call(&["check"]).await.succeeded();
    converge_shards(&mut rig).await;
    rig.source.run("ALTER TABLE eu MODIFY e ENUM('Cafe','bar'); UPDATE us SET e = 1, s = 2").await;
    converge_shards(&mut rig).await;
    rig.call(&["verify"]).await.succeeded();
}

#[tokio::test]
async fn a_postgres_column_that_becomes_another_kind_does_so_in_the_target() {
    for sink in [Version::Postgres, Version::MySql84] {
        let mut rig = between(Version::Postgres, sink).await;
        let setup = "CREATE TABLE t (id int PRIMARY KEY, at timestamp, paid int NOT NULL, u text, j text, n numeric(9,2)); \
            INSERT INTO t VALUES (1, '2025-01-01 10:00', 5, md5('a'), 'word', 1.5); CREATE INDEX on_j ON t (j)";
        follow(&mut rig, setup).await;
        let change = "DROP INDEX on_j; ALTER TABLE t ALTER at TYPE timestamptz USING at AT TIME ZONE 'Asia/Tokyo', \
            ALTER paid TYPE boolean USING paid > 0, ALTER u TYPE uuid USING u::uuid, ALTER j TYPE json USING to_json(j), \
            ALTER n TYPE int";
        follow(&mut rig, change).await;
        assert_as_new(&mut rig).await;
    }
}

#[tokio::test]
async fn a_mysql_column_follows_its_kind_and_its_collation() {
    let mut rig = between(Version::MySql84, Version::MySql84).await;
    let setup = "CREATE TABLE t (k VARCHAR(9) COLLATE utf8mb4_bin PRIMARY KEY, at DATETIME, e VARCHAR(9), c VARCHAR(9), \
        l TEXT, b BINARY(2), j TEXT NOT NULL); INSERT t VALUES ('k', '2025-01-01', 'a', 'é', 'é', 'x', '1'), \
        ('gone', NULL, NULL, NULL, NULL, NULL, 'no JSON')";
    follow(&mut rig, setup).await;
    let change = "SET sql_log_bin = 0; DELETE FROM t WHERE k = 'gone'; SET sql_log_bin = 1; \
        ALTER TABLE t MODIFY j JSON NOT NULL, ADD PRIMARY KEY (k, at), DROP PRIMARY KEY";
    rig.source.run(change).await;
    rig.converge().await;
    let change = "ALTER TABLE t MODIFY at TIMESTAMP NOT NULL, MODIFY e ENUM('a','b'), MODIFY l TEXT CHARSET latin1, \
        MODIFY b BINARY(4), MODIFY k VARCHAR(9) COLLATE utf8mb4_general_ci";
    follow(&mut rig, change).await;
    follow(&mut rig, "ALTER TABLE t MODIFY c VARCHAR(9) COLLATE utf8mb4_bin").await.says(" 0 rows copied");
    assert_as_new(&mut rig).await;
}

#[tokio::test]
async fn a_merged_column_becomes_another_kind_with_its_last_shard() {
    let mut rig = between(Version::Postgres, Version::Postgres).await;
    merge(&mut rig);
    let setup = "CREATE TABLE eu (id int PRIMARY KEY, at timestamp, paid int); CREATE TABLE us (LIKE eu INCLUDING ALL); \
        INSERT INTO eu VALUES (1, '2025-01-01 10:00', 5); INSERT INTO us VALUES (1, '2025-02-02 10:00', 7)";
    rig.source.run(setup).await;
    converge_shards(&mut rig).await;
    let change = "ALTER at TYPE timestamptz, ALTER paid TYPE boolean USING paid > 0";
    rig.source.run(&format!("ALTER TABLE eu {change}")).await;
    rig.catch_up().await;
    assert_eq!(printed(&mut rig.sink, "t").await.types["paid"], "integer");
    rig.source.run(&format!("ALTER TABLE us {change}; INSERT INTO eu VALUES (2, now(), false)")).await;
    converge_shards(&mut rig).await;
    assert_as_new(&mut rig).await;
}

#[tokio::test]
async fn a_key_of_text_gets_the_room_that_a_new_one_would() {
    let mut rig = between(Version::Postgres, Version::MySql84).await;
    let setup = "CREATE TABLE t (id int PRIMARY KEY, a text NOT NULL, b varchar(9) NOT NULL); \
        INSERT INTO t VALUES (1, 'a', 'b'), (2, 'c', 'd')";
    follow(&mut rig, setup).await;
    let rekey = |key: &str| format!("ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY ({key})");
    for change in [
        "ALTER TABLE t ALTER id TYPE text".into(),
        rekey("a, b") + "; UPDATE t SET id = repeat(id, 2000)",
        "ALTER TABLE t ALTER b TYPE text; UPDATE t SET b = repeat(b, 300)".into(),
        rekey("b, a"),
        rekey("b") + "; UPDATE t SET a = repeat(a, 2000), b = b || b",
    ] {
        follow(&mut rig, &change).await;
        assert_as_new(&mut rig).await;
    }
    // The target's old keys are no values of the new type.
    follow(&mut rig, "ALTER TABLE t ALTER b TYPE uuid USING md5(b)::uuid").await;
    follow(&mut rig, "ALTER TABLE t ALTER b TYPE text USING repeat(left(id, 1), 600)").await;
    // A key that shares its room must not cut the values that it has.
    rig.source.run(&format!("UPDATE t SET a = 'a'; {}", rekey("b, a"))).await;
    rig.try_catch_up().await.failed().says("column b");
    assert_eq!(rig.sink.count("SELECT COUNT(*) FROM t WHERE CHAR_LENGTH(b) < 600").await, 0);
}

#[tokio::test]
async fn a_default_that_the_sink_cannot_store_holds_only_a_table_with_rows() {
    for (source, sink, unstorable, row) in [
        (Version::Postgres, Version::MySql84, "ADD d date DEFAULT 'infinity', ADD n numeric(5,1) DEFAULT 'NaN'", "1.5"),
        (Version::MySql84, Version::Postgres, "ADD d DATE DEFAULT '0000-00-00', ADD n INT", "1"),
    ] {
        let mut rig = between(source, sink).await;
        let setup = "CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE filled (id int PRIMARY KEY); INSERT INTO filled VALUES (1)";
        follow(&mut rig, setup).await;
        if !rig.source.is_postgres() {
            rig.source.run("SET sql_mode = ''").await;
        }
        follow(&mut rig, &format!("ALTER TABLE t {unstorable}; INSERT INTO t VALUES (1, '2025-01-01', {row})")).await;
        rig.source.run(&format!("ALTER TABLE filled {unstorable}")).await;
        rig.try_catch_up().await.failed().says("which the sink cannot store");
    }
}

#[tokio::test]
async fn a_conversion_that_is_refused_costs_the_other_shards_no_copy() {
    let mut rig = between(Version::Postgres, Version::Postgres).await;
    merge(&mut rig);
    let setup = "CREATE TABLE eu (id int PRIMARY KEY, paid int); CREATE TABLE us (LIKE eu INCLUDING ALL); \
        INSERT INTO eu VALUES (1, 5); INSERT INTO us VALUES (1, 7)";
    rig.source.run(setup).await;
    converge_shards(&mut rig).await;
    rig.sink.run("CREATE VIEW report AS SELECT paid FROM t").await;
    let change = "ALTER paid TYPE boolean USING paid > 0";
    rig.source.run(&format!("ALTER TABLE eu {change}")).await;
    rig.catch_up().await;
    rig.source.run(&format!("ALTER TABLE us {change}")).await;
    for _ in 0..2 {
        let log = rig.try_catch_up().await.failed().says("view").stderr;
        assert!(!log.contains("copying a table"), "{log}");
    }
    rig.sink.run("DROP VIEW report").await;
    converge_shards(&mut rig).await;
    assert_as_new(&mut rig).await;
}
