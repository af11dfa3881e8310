//! What the log carries, and what it leaves out.

use serde_json::json;

use super::{converge_by_log, into_mysql, into_postgres, large};
use crate::support::Rig;

async fn unchanged_large_values(mut rig: Rig) {
    let (body, other) = (large(400, "id"), large(400, "-id"));
    let setup = format!(
        "CREATE TABLE t (id int PRIMARY KEY, n int, a text NOT NULL, b text); \
         INSERT INTO t SELECT id, 0, {body}, {other} FROM generate_series(1, 8) id"
    );
    rig.source.run(&setup).await;
    rig.converge().await;
    for statements in [
        "UPDATE t SET n = 1".to_owned(),
        "UPDATE t SET b = 'short' WHERE id = 1; UPDATE t SET n = 2 WHERE id < 3".into(),
        "UPDATE t SET id = 20 WHERE id = 2".into(),
        "UPDATE t SET id = 0 WHERE id = 3; UPDATE t SET id = 3 WHERE id = 4; UPDATE t SET id = 4 WHERE id = 0".into(),
        "UPDATE t SET id = 50 WHERE id = 5; DELETE FROM t WHERE id = 50".into(),
        format!("INSERT INTO t SELECT id, 0, {body} FROM (SELECT 9 id) one; UPDATE t SET id = 10, n = 5 WHERE id = 9"),
    ] {
        rig.source.run(&statements).await;
        converge_by_log(&mut rig).await;
    }

    // The stream meets rows that the copy has not brought yet.
    rig.source.run(&format!("INSERT INTO t SELECT id, 0, {body} FROM generate_series(100, 140) id")).await;
    rig.renew_sink().await;
    (rig.name, rig.spec["snapshot"]) = ("slow".into(), json!({"splitSize": 2, "maxRowsPerSecond": 10}));
    let worker = rig.start();
    rig.await_count("SELECT count(*) FROM t", 1).await;
    rig.source.run("UPDATE t SET n = 7; UPDATE t SET id = -id WHERE id > 130").await;
    rig.await_equal(&worker).await;
    assert!(!worker.log().contains("again"), "{}", worker.log());
}

#[tokio::test]
async fn unchanged_large_values_stay_in_mysql() {
    unchanged_large_values(into_mysql().await).await;
}

#[tokio::test]
async fn unchanged_large_values_stay_in_postgres() {
    unchanged_large_values(into_postgres().await).await;
}

/// A trigger notes what the target has at each commit that changes the row.
#[tokio::test]
async fn a_row_with_a_large_value_is_always_there_while_its_key_moves() {
    let mut rig = into_postgres().await;
    let setup = format!(
        "CREATE TABLE t (id int PRIMARY KEY, body text); CREATE TABLE filler (id int PRIMARY KEY, pad text); \
         INSERT INTO t SELECT id, {} FROM generate_series(1, 40) id",
        large(400, "id")
    );
    rig.source.run(&setup).await;
    rig.converge().await;
    let state = "SELECT concat(count(*), ' ', md5(string_agg(body, '' ORDER BY body)))";
    let witness = format!(
        "CREATE TABLE seen (state text); CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER \
         SET search_path FROM CURRENT AS $$ BEGIN INSERT INTO seen {state} FROM t; RETURN NULL; END $$; \
         CREATE CONSTRAINT TRIGGER note AFTER DELETE ON t INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION note()"
    );
    rig.sink.run(&witness).await;
    // Each row takes the key of the next, and the last that of the first.
    rig.source.run("UPDATE t SET id = -id; UPDATE t SET id = 1 + (-id) % 40").await;
    rig.source.run("INSERT INTO filler SELECT n, repeat('x', 100) FROM generate_series(1, 20000) n").await;
    rig.source.run("UPDATE t SET id = id + 100").await;
    converge_by_log(&mut rig).await;
    assert_eq!(rig.sink.rows("SELECT DISTINCT * FROM seen").await, rig.source.rows(&format!("{state} FROM t")).await);
}

#[tokio::test]
async fn every_replica_identity_and_truncate() {
    let mut rig = into_mysql().await;
    let setup = format!(
        "CREATE TABLE by_index (code text NOT NULL, n int); CREATE UNIQUE INDEX code ON by_index (code) INCLUDE (n); \
         ALTER TABLE by_index REPLICA IDENTITY USING INDEX code; \
         CREATE TABLE whole (code text, n int, body text); ALTER TABLE whole REPLICA IDENTITY FULL; \
         CREATE TABLE deferred (code text, n int PRIMARY KEY DEFERRABLE); ALTER TABLE deferred REPLICA IDENTITY FULL; \
         INSERT INTO by_index VALUES ('a', 1), ('b', 2); INSERT INTO deferred SELECT * FROM by_index; \
         INSERT INTO whole SELECT code, n, {} FROM by_index, generate_series(1, 2)",
        large(400, "1")
    );
    rig.source.run(&setup).await;
    rig.converge().await;
    for change in ["UPDATE # SET n = 3 - n", "UPDATE # SET code = 'c' WHERE code = 'a'", "DELETE FROM # WHERE n = 1"] {
        for table in ["by_index", "whole", "deferred"] {
            rig.source.run(&change.replace('#', table)).await;
        }
    }
    converge_by_log(&mut rig).await;
    rig.source
        .run("INSERT INTO whole VALUES ('x'); TRUNCATE by_index, whole; INSERT INTO by_index VALUES ('y', 9)")
        .await;
    converge_by_log(&mut rig).await;
}

#[tokio::test]
async fn a_large_transaction_that_alters_a_table_halfway() {
    let mut rig = into_mysql().await;
    rig.source.run("CREATE TABLE t (id int PRIMARY KEY, pad text); CREATE TABLE u (id int PRIMARY KEY)").await;
    let worker = rig.start();
    rig.await_phase("u", "Streaming").await;
    let transaction = "INSERT INTO t SELECT n, repeat('x', 300) FROM generate_series(1, 20000) n; INSERT INTO u VALUES (1); \
        ALTER TABLE u ADD v int DEFAULT 4; INSERT INTO u VALUES (2, 5)";
    rig.source.run(transaction).await;
    rig.await_equal(&worker).await;
    assert!(!worker.log().contains("copying a table again"), "{}", worker.log());
}

#[tokio::test]
async fn a_copy_waits_for_a_commit_that_is_logged_but_not_visible() {
    let server = crate::support::Server::start(
        crate::support::Version::Postgres,
        &["--synchronous_standby_names=absent", "--synchronous_commit=local"],
    );
    let mut rig = Rig::between(server.into(), crate::support::Server::sink()).await;
    rig.source
        .run("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t SELECT n, 0 FROM generate_series(1, 40) n")
        .await;
    rig.spec["snapshot"] = json!({"splitSize": 2, "maxRowsPerSecond": 4, "readers": 1});
    let worker = rig.start();
    rig.await_count("SELECT count(*) FROM t", 1).await;
    let mut writer = rig.source_server.client_in(&rig.database).await;
    let commit = tokio::spawn(async move { writer.run("SET synchronous_commit = on; UPDATE t SET n = 1").await });
    worker.await_log("waiting for process").await;
    worker.stop().await;
    rig.spec["snapshot"]["maxRowsPerSecond"] = json!(1000);
    rig.source.run("SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'").await;
    commit.await.unwrap();
    rig.converge().await;
}

#[tokio::test]
async fn a_query_needs_the_old_values_that_it_filters_by() {
    let mut rig = into_mysql().await;
    let setup = "CREATE TABLE t (id int PRIMARY KEY, state text, open bool, n int, made date); \
        INSERT INTO t VALUES (1, 'paid', true, 2, '2025-01-01'), (2, 'PAID', true, 3, '2025-01-01'), (3, 'paid', false, NULL, '2025-01-01')";
    rig.source.run(setup).await;
    rig.table()["query"] = json!("SELECT id, n / 2 AS half FROM t");
    rig.call(&["check"]).await.failed().says("/ on a PostgreSQL source");
    rig.table()["query"] = json!("SELECT id FROM t WHERE state > 'a'");
    rig.call(&["check"]).await.failed().says("> of text");
    let query = "SELECT id, COALESCE(n, 0) * 2 AS twice FROM t WHERE state = 'paid' AND open AND made >= '2025-01-01' OR state LIKE 'd_e%'";
    rig.table()["query"] = json!(query);
    rig.call(&["check"]).await.failed().says("REPLICA IDENTITY FULL");
    rig.source.run("ALTER TABLE t REPLICA IDENTITY FULL").await;
    for change in ["SELECT", "UPDATE t SET open = NOT open", "UPDATE t SET state = 'due' WHERE id = 2"] {
        rig.source.run(change).await;
        rig.catch_up().await;
        assert_eq!(
            rig.sink.rows("SELECT * FROM t ORDER BY id").await,
            rig.source.rows(&format!("{query} ORDER BY id")).await
        );
    }
}

#[tokio::test]
async fn verify_finds_and_repairs_damage_beside_the_stream() {
    let mut rig = into_mysql().await;
    rig.source
        .run("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t SELECT n, 0 FROM generate_series(1, 500) n")
        .await;
    let worker = rig.start();
    rig.await_equal(&worker).await;
    rig.sink
        .run("DELETE FROM t WHERE id = 400; UPDATE t SET n = 9 WHERE id = 401; INSERT INTO t VALUES (900, 0)")
        .await;
    let mut writer = rig.source_server.client_in(&rig.database).await;
    let load = async {
        loop {
            writer.run("UPDATE t SET n = n + 1 WHERE id < 4").await;
        }
    };
    let ended = tokio::select! { ended = rig.call(&["verify", "--repair", "-o", "json"]) => ended, () = load => unreachable!() };
    let report: serde_json::Value = serde_json::from_str(&ended.stdout).unwrap();
    for (kind, count) in [("missing", 1), ("extra", 1), ("different", 1), ("repaired", 3)] {
        assert_eq!(report["tables"][0][kind], count, "{}", ended.text());
    }
    rig.await_equal(&worker).await;
}

#[tokio::test]
async fn a_row_that_enters_a_filter_brings_its_own_large_value() {
    let mut rig = into_mysql().await;
    let setup = format!(
        "CREATE TABLE t (tenant text, id int, big text, PRIMARY KEY (tenant, id)); \
         INSERT INTO t SELECT tenant, 1, {} FROM unnest('{{eu,us}}'::text[]) tenant",
        large(400, "tenant")
    );
    rig.source.run(&setup).await;
    rig.table()["query"] = json!("SELECT * FROM t WHERE tenant = 'eu'");
    rig.catch_up().await;
    rig.source.run("DELETE FROM t WHERE tenant = 'eu'; UPDATE t SET tenant = 'eu'").await;
    converge_by_log(&mut rig).await;
}

#[tokio::test]
async fn stream_only_takes_a_new_table_from_its_first_published_row() {
    let mut rig = into_mysql().await;
    rig.source.run("CREATE PUBLICATION everything FOR ALL TABLES; CREATE TABLE t (id int PRIMARY KEY)").await;
    rig.spec["sources"][0]["postgres"]["publication"] = json!("everything");
    rig.spec["mode"] = json!("StreamOnly");
    let worker = rig.start();
    rig.await_phase("t", "Streaming").await;
    rig.source.run("CREATE TABLE n (id int PRIMARY KEY); INSERT INTO n VALUES (1), (2)").await;
    rig.await_equal(&worker).await;
}
