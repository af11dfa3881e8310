//! Tables that a sink takes only once they are fitted into its limits, and collations that it lacks.

use serde_json::json;

use super::{assert_as_new, between, follow, printed, run_remedies};
use crate::support::Version;

/// `@` in the pattern stands for each number.
fn each(numbers: std::ops::Range<u32>, pattern: &str, separator: &str) -> String {
    numbers.map(|number| pattern.replace('@', &number.to_string())).collect::<Vec<_>>().join(separator)
}

#[tokio::test]
async fn wide_rows_fit_as_they_are_created_and_as_they_grow() {
    for sink in [Version::MySql84, Version::MariaDb] {
        let mut rig = between(Version::Postgres, sink).await;
        let full = |kind: &str, size: u32| format!("c@ {kind}({size}) DEFAULT repeat('🦀', {size})");
        let tables =
            [("grows", 62, full("varchar", 255)), ("fixed", 70, full("char", 255)), ("short", 60, full("varchar", 60))];
        let create = tables.map(|(name, count, column)| {
            let columns = each(0..count, &column, ", ");
            format!("CREATE TABLE {name} (id int PRIMARY KEY, {columns}); CREATE INDEX ON {name} (c59); INSERT INTO {name} VALUES (1)")
        });
        follow(&mut rig, &create.join("; ")).await;
        let more = each(62..65, &format!("ADD {}", full("varchar", 255)), ", ");
        follow(&mut rig, &format!("ALTER TABLE grows {more}; INSERT INTO grows VALUES (2)")).await;
        assert_as_new(&mut rig).await;
        // The columns that `Additive` keeps take room too.
        let (less, more) = (each(0..5, "DROP c@", ", "), each(70..75, "ADD c@ varchar(700) DEFAULT 'x'", ", "));
        follow(&mut rig, &format!("ALTER TABLE grows {less}, {more}; ALTER TABLE grows ALTER c59 TYPE text")).await;
    }
}

#[tokio::test]
async fn indexes_are_fitted_or_named() {
    let mut rig = between(Version::Postgres, Version::MySql84).await;
    let setup = format!(
        r#"CREATE TABLE many (id int PRIMARY KEY, {}); {};
        CREATE TABLE odd (id int PRIMARY KEY, a int, j jsonb, {}); CREATE INDEX "Lookup" ON odd (a);
        CREATE INDEX lookup ON odd (a, id); CREATE INDEX twice ON odd (a, id, a); CREATE INDEX "primary" ON odd (t0);
        CREATE INDEX "🦀 " ON odd (t1); CREATE INDEX texts ON odd ({}); CREATE INDEX parts ON odd ({});
        CREATE INDEX document ON odd (j); INSERT INTO many VALUES (1); INSERT INTO odd VALUES (1)"#,
        each(10..74, "c@ int", ", "),
        each(10..74, "CREATE INDEX i@ ON many (c@)", "; "),
        each(0..17, "t@ text", ", "),
        each(0..6, "t@", ", "),
        each(0..17, "t@", ", "),
    );
    rig.source.run(&setup).await;
    for ended in [rig.call(&["check"]).await.succeeded(), rig.call(&["plan"]).await.succeeded(), rig.converge().await] {
        assert_eq!(ended.text().matches("is left out").count(), 3, "{}", ended.text());
        ended.says("index i73 is left out").says("index parts is left out").says("index document is left out");
    }
    let count = "SELECT COUNT(DISTINCT INDEX_NAME) FROM information_schema.STATISTICS WHERE TABLE_SCHEMA = DATABASE()";
    assert_eq!(rig.sink.count(&format!("{count} AND TABLE_NAME = 'odd'")).await, 7);
    assert_eq!(rig.sink.count(&format!("{count} AND TABLE_NAME = 'many'")).await, 64);

    let mut rig = between(Version::MySql84, Version::Postgres).await;
    rig.source
        .run("CREATE TABLE t (id INT PRIMARY KEY, a INT, body TEXT, KEY words (body(9)), KEY pair (a, body(9)))")
        .await;
    for ended in [rig.call(&["check"]).await.succeeded(), rig.call(&["plan"]).await.succeeded(), rig.converge().await] {
        ended.says("index words is left out").says("index pair, from its part 2 on, is left out");
    }
}

#[tokio::test]
async fn check_names_a_table_that_cannot_be_fitted() {
    let mut rig = between(Version::Postgres, Version::MySql84).await;
    let setup = format!(
        r#"CREATE TABLE parts ({}, PRIMARY KEY ({})); CREATE TABLE texts (id int PRIMARY KEY, {});
        CREATE TABLE names (id int PRIMARY KEY, "a " int); CREATE TABLE "🦀" (id int PRIMARY KEY);
        CREATE TABLE fits (id int PRIMARY KEY, {}); INSERT INTO fits VALUES (1)"#,
        each(0..17, "c@ int", ", "),
        each(0..17, "c@", ", "),
        each(0..198, "c@ text", ", "),
        each(0..197, "c@ text", ", "),
    );
    rig.source.run(&setup).await;
    for ended in [rig.call(&["check"]).await.failed().says("4 errors"), rig.try_catch_up().await.failed()] {
        ended.says("at most 16 columns").says("innodb_strict_mode").says(r#"a column "a ""#).says("name a table");
    }
    rig.compare("fits").await.unwrap();
}

#[tokio::test]
async fn keys_stay_apart_in_a_sink_whose_collations_all_ignore_trailing_spaces() {
    for source in [Version::Postgres, Version::MySql84] {
        let mut rig = between(source, Version::MySql57).await;
        if source == Version::MySql84 {
            rig.source.run("ALTER DATABASE COLLATE utf8mb4_0900_ai_ci").await;
        }
        let setup = "CREATE TABLE t (k varchar(9) PRIMARY KEY, v varchar(9) NOT NULL); CREATE TABLE own (k varchar(9) PRIMARY KEY); \
            INSERT INTO t VALUES ('é', 'a'), ('é ', 'b'); INSERT INTO own SELECT k FROM t";
        rig.source.run(setup).await;
        rig.sink.run("CREATE TABLE own (k VARCHAR(9) COLLATE utf8mb4_bin PRIMARY KEY)").await;
        assert_eq!(run_remedies(&mut rig).await, 1);
        follow(&mut rig, "SELECT 1").await;
        follow(&mut rig, "INSERT INTO t VALUES ('é  ', 'c'); DELETE FROM t WHERE k = 'é '").await;
        rig.call(&["verify"]).await.succeeded();
        let old = if rig.source.is_postgres() { "CONSTRAINT t_pkey" } else { "PRIMARY KEY" };
        follow(&mut rig, &format!("ALTER TABLE t DROP {old}, ADD PRIMARY KEY (v)")).await;
        assert_as_new(&mut rig).await;
    }
}

#[tokio::test]
async fn mariadb_keeps_its_uca1400_collations() {
    let mut rig = between(Version::MariaDb, Version::MariaDb).await;
    rig.spec["sink"]["sourceColumn"] = json!({"name": "shard"});
    let setup = "CREATE TABLE t (k VARCHAR(700) COLLATE utf8mb4_uca1400_ai_ci PRIMARY KEY); INSERT t VALUES ('é')";
    follow(&mut rig, setup).await;
    let change = "SET NAMES utf8mb4 COLLATE utf8mb4_uca1400_ai_ci; \
        ALTER TABLE t ADD é VARCHAR(9) COLLATE utf8mb4_uca1400_as_cs DEFAULT 'é'; UPDATE t SET k = 'E'";
    follow(&mut rig, change).await.says(" 0 rows copied");
    let types = printed(&mut rig.sink, "t").await.types;
    assert_eq!([&types["k"], &types["é"]], ["varchar(640) utf8mb4_uca1400_ai_ci", "varchar(9) utf8mb4_uca1400_as_cs"]);
}
