//! A created target gets the indexes that its source gains.

use serde_json::json;

use super::Metered;
use crate::support::{Client, Rig, Server, Version, eventually};

/// Those of `t` beside its key, each as what follows its name and table.
async fn indexes(client: &mut Client) -> Vec<String> {
    let query = if client.is_postgres() {
        "SELECT regexp_replace(pg_get_indexdef(indexrelid), '.*USING (btree )?', '') FROM pg_index \
         WHERE indrelid = 't'::regclass AND indisvalid AND NOT indisprimary"
    } else {
        "SELECT CONCAT('(', GROUP_CONCAT(COLUMN_NAME ORDER BY SEQ_IN_INDEX SEPARATOR ', '), ')') \
         FROM information_schema.STATISTICS WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME = 't' \
         AND INDEX_NAME <> 'PRIMARY' GROUP BY INDEX_NAME"
    };
    let mut found = client.rows(query).await.concat();
    found.sort();
    found
}

async fn await_indexes(client: &mut Client, wanted: &[&str]) {
    eventually(&format!("the target has {wanted:?}"), async || {
        Some(indexes(client).await).filter(|found| found != wanted).map_or(Ok(()), |found| Err(format!("{found:?}")))
    })
    .await;
}

async fn later_indexes_are_built(source: Version, sink: Version) {
    let table = "CREATE TABLE t (id INT PRIMARY KEY, pad TEXT, a INT, b INT); CREATE INDEX first ON t (b)";
    let mut metered = Metered::copied(source, sink, table).await;
    metered.follows("CREATE INDEX one ON t (a); ALTER TABLE t ADD c INT; CREATE UNIQUE INDEX two ON t (c, a)").await;
    let rig = &mut metered.rig;
    assert_eq!(indexes(&mut rig.sink).await, ["(a)", "(b)", "(c, a)"]);

    // One that the user drops stays dropped, and a name may come to mean another index.
    let own = "SELECT indexname FROM pg_indexes WHERE schemaname = current_schema() AND indexname LIKE 't_first%'";
    let first = if rig.sink.is_postgres() { rig.sink.value(own).await } else { "first ON t".into() };
    rig.sink.run(&format!("DROP INDEX {first}")).await;
    let worker = rig.start();
    rig.source.run("INSERT INTO t (id) VALUES (0)").await;
    rig.await_equal(&worker).await;
    let (one, add) = match source {
        Version::Postgres => ("one", "ALTER TABLE t ADD UNIQUE (b, c)"),
        _ => ("one ON t", "ALTER TABLE t ADD KEY (b, c)"),
    };
    rig.source.run(&format!("DROP INDEX {one}; CREATE INDEX one ON t (a, b)")).await;
    await_indexes(&mut rig.sink, &["(a)", "(a, b)", "(c, a)"]).await;
    rig.source.run(add).await;
    await_indexes(&mut rig.sink, &["(a)", "(a, b)", "(b, c)", "(c, a)"]).await;
    assert!(!worker.stop().await.stderr.contains("copying a table"));
}

#[tokio::test]
async fn from_mysql_into_mysql() {
    later_indexes_are_built(Version::MySql84, Version::MySql57).await;
}

#[tokio::test]
async fn from_mariadb_into_postgres() {
    later_indexes_are_built(Version::MariaDb, Version::Postgres).await;
}

#[tokio::test]
async fn from_postgres_into_mysql() {
    later_indexes_are_built(Version::Postgres, Version::MySql84).await;
}

#[tokio::test]
async fn one_that_went_with_its_column_comes_back_with_it() {
    let table = "CREATE TABLE t (id INT PRIMARY KEY, pad TEXT, a INT, KEY (a))";
    let mut metered = Metered::copied(Version::MySql84, Version::MySql84, table).await;
    metered.follows("ALTER TABLE t DROP a; ALTER TABLE t ADD a INT, ADD KEY (a)").await;
    assert_eq!(indexes(&mut metered.rig.sink).await, ["(a)"]);
}

#[tokio::test]
async fn a_target_of_the_users_gets_none() {
    let mut rig = Rig::new(Version::MySql84).await;
    for client in [&mut rig.source, &mut rig.sink] {
        client.run("CREATE TABLE t (id INT PRIMARY KEY, a INT)").await;
    }
    rig.converge().await;
    rig.source.run("CREATE INDEX a ON t (a)").await;
    rig.converge().await;
    assert_eq!(indexes(&mut rig.sink).await, [""; 0]);
}

const POSTGRES_TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY, name text, doc jsonb, span int4range, at date, secret text); \
    INSERT INTO t VALUES (1, '5', '{\"n\": 1}', '[1,2)', '2020-01-01', 'x'); CREATE UNIQUE INDEX lowered ON t (lower(name)); \
    CREATE INDEX recent ON t (at) WHERE id > 0; CREATE INDEX docs ON t USING gin (doc jsonb_path_ops); \
    CREATE INDEX spans ON t USING gist (span); CREATE INDEX days ON t USING brin (at)";

#[tokio::test]
async fn postgres_passes_on_its_own_kinds() {
    let mut rig = Rig::between(Server::shared(Version::Postgres), Server::shared(Version::Postgres)).await;
    rig.source.run(POSTGRES_TABLE).await;
    let carried = indexes(&mut rig.source).await;
    let others = "CREATE INDEX hidden ON t (id) WHERE secret = 'hush'; CREATE INDEX plain ON t (at, secret); \
        CREATE FUNCTION twice(int) RETURNS int IMMUTABLE RETURN $1 * 2; CREATE INDEX doubled ON t (twice(id))";
    rig.source.run(others).await;
    rig.table()["excludeColumns"] = json!(["secret"]);
    for command in [&["check"][..], &["plan", "-o", "json"], &["run", "--until-caught-up"]] {
        let ended =
            rig.call(command).await.succeeded().says("index hidden is left out").says("index plain is left out");
        let text = ended.says("index doubled is left out of the target, because the sink lacks the function").text();
        assert!(!text.contains("hush") && text.matches("is left out of").count() == 3, "{text}");
        assert_eq!(text.contains("USING gin (doc jsonb_path_ops)"), command[0] == "plan");
    }
    assert_eq!(indexes(&mut rig.sink).await, carried);

    let ids = "SELECT array_agg(indexrelid ORDER BY indexrelid) FROM pg_index WHERE indrelid = 't'::regclass";
    let before = rig.sink.value(ids).await;
    rig.source.run("REINDEX INDEX CONCURRENTLY docs").await;
    assert!(!rig.catch_up().await.stderr.contains("index hidden"));
    assert_eq!(rig.sink.value(ids).await, before);

    let (schema, twice) = (&rig.database, "twice(int) RETURNS int IMMUTABLE RETURN $1 * 2");
    rig.sink.run(&format!("CREATE SCHEMA {schema} AUTHORIZATION writer; CREATE FUNCTION {schema}.{twice}")).await;
    rig.catch_up().await;
    assert_eq!(indexes(&mut rig.sink).await.len(), carried.len() + 1);
}

#[tokio::test]
async fn an_expression_that_the_source_has_dropped_is_in_nobodys_way() {
    let mut rig = Rig::between(Server::shared(Version::Postgres), Server::shared(Version::Postgres)).await;
    let table = "CREATE TABLE t (id int PRIMARY KEY, a text, b text); INSERT INTO t VALUES (1, '5', '6'); \
        CREATE INDEX number ON t ((a::int)); CREATE INDEX lowered ON t (lower(b))";
    rig.source.run(table).await;
    rig.converge().await;
    let worker = rig.start();
    rig.source.run("DROP INDEX number; INSERT INTO t VALUES (2, 'no number', '7')").await;
    rig.await_equal(&worker).await;
    assert_eq!(indexes(&mut rig.sink).await, ["(lower(b))"]);
    worker.stop().await;

    rig.source.run("DROP INDEX lowered; ALTER TABLE t ALTER b TYPE int USING b::int").await;
    rig.converge().await;
    assert_eq!(indexes(&mut rig.sink).await, [""; 0]);
}

#[tokio::test]
async fn shards_share_an_index_until_the_last_one_drops_it() {
    let mut rig = Rig::between(Server::shared(Version::Postgres), Server::shared(Version::Postgres)).await;
    for shard in ["a", "b"] {
        let table = format!("CREATE TABLE {shard} (id int PRIMARY KEY, name text)");
        rig.source.run(&format!("{table}; CREATE INDEX of_{shard} ON {shard} (lower(name))")).await;
    }
    rig.spec["sink"]["sourceColumn"] = json!({"name": "shard"});
    (rig.table()["target"], rig.table()["sourceValue"]) = (json!("t"), json!("$(table)"));
    for (change, count) in [("SELECT", 1), ("DROP INDEX of_a", 1), ("DROP INDEX of_b", 0)] {
        rig.source.run(change).await;
        rig.catch_up().await;
        assert_eq!(indexes(&mut rig.sink).await.len(), count, "{change}");
    }
}

#[tokio::test]
async fn check_names_what_another_kind_of_server_cannot_get() {
    let mut rig = Rig::between(Server::shared(Version::Postgres), Server::sink()).await;
    rig.source.run(POSTGRES_TABLE).await;
    let text = rig.call(&["check"]).await.succeeded().text();
    for index in ["lowered", "recent", "docs", "spans", "days"] {
        assert!(text.contains(&format!("index {index} is left out")), "{text}");
    }
    let mut rig = Rig::new(Version::MySql84).await;
    rig.source.run("CREATE TABLE t (id INT PRIMARY KEY, a TEXT, FULLTEXT words (a), KEY twice ((id * 2)))").await;
    rig.call(&["check"]).await.succeeded().says("index words is left out").says("index twice is left out");
}
