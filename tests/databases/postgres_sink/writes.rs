//! Loads that meet rows, patches, and workers that freeze.

use std::sync::Arc;

use serde_json::json;
use tablesync::api::SecretStore;
use tablesync::model::{KeyPart, Reason, RowBatch, Share, TargetLayout};
use tablesync::sink::{Changeset, Operation, Target};

use super::rig;
use crate::support::{PASSWORD, Rig, SINK_USER, Server, Version, numbers};

struct WriterLogin;

impl SecretStore for WriterLogin {
    fn get(&self, _: &str, key: &str) -> tablesync::model::Result<Option<Vec<u8>>> {
        Ok(Some(if key == "username" { SINK_USER } else { PASSWORD }.into()))
    }
}

#[tokio::test]
async fn a_copy_over_rows_replaces_those_that_differ_and_writes_no_other() {
    let mut rig = rig().await;
    let table = "CREATE TABLE t (id INT PRIMARY KEY, v JSON)";
    rig.source.run(&format!("{table}; INSERT t SELECT n, '1' FROM {}; ANALYZE TABLE t", numbers(500))).await;
    rig.sink.run(&format!("{table}; INSERT INTO t VALUES (7, '1'), (8, '2'), (400, NULL)")).await;
    let version = "SELECT xmin FROM t WHERE id = 7";
    let before = rig.sink.value(version).await;
    rig.spec["sink"]["existingRows"] = json!("Keep");
    rig.spec["snapshot"] = json!({"splitSize": 50});
    rig.converge().await;
    assert_eq!(rig.sink.value(version).await, before);
}

#[tokio::test]
async fn a_worker_that_freezes_inside_a_copy_loses_its_locks() {
    let mut rig = rig().await;
    // More than the sockets between them hold, so that the worker freezes with rows unsent.
    rig.source.run("CREATE TABLE t (id INT PRIMARY KEY, v LONGTEXT); INSERT t VALUES (1, REPEAT('v', 12000000))").await;
    // A COPY works out such a default before it asks for its rows.
    let target = "CREATE FUNCTION gate() RETURNS int IMMUTABLE LANGUAGE plpgsql \
        AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(7); RETURN 0; END'; \
        CREATE TABLE t (id int PRIMARY KEY, v text, own int DEFAULT gate())";
    rig.sink.run(target).await;
    rig.spec["sink"]["postgres"]["connectTimeout"] = json!("5s");
    let mut blocker = rig.sink_server.client_in(&rig.sink_database).await;
    blocker.run("BEGIN; SELECT pg_advisory_xact_lock(7)").await;
    let zombie = rig.start();
    let copies = |wait: &str| {
        format!(
            "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND query LIKE '%FROM STDIN%' AND state = 'active' AND wait_event = '{wait}'"
        )
    };
    rig.await_count(&copies("advisory"), 1).await;
    zombie.signal("STOP");
    blocker.run("COMMIT").await;
    rig.await_count(&copies("ClientRead"), 1).await;
    let successor = rig.start();
    rig.await_equal(&successor).await;
    blocker.run("BEGIN; SET LOCAL lock_timeout = '1min'; LOCK t; COMMIT").await;
    zombie.signal("CONT");
    zombie.wait().await.failed().says("another worker has taken over");
}

#[tokio::test]
async fn a_patch_sets_its_columns_and_never_hides_a_displaced_row() {
    for server in [Server::sink(), Server::shared(Version::Postgres)] {
        let mut rig = Rig::between(Server::shared(Version::MySql84), server).await;
        rig.sink
            .run("CREATE TABLE t (id INT PRIMARY KEY, a INT, b TEXT); INSERT INTO t VALUES (1, 1, 'x'), (2, 2, 'y')")
            .await;
        let mut rows = RowBatch::new(3);
        for value in [Some("1"), Some("7"), None, Some("3"), Some("8"), None] {
            rows.push(value.map(str::as_bytes));
        }
        for refusal in [None, Some(Reason::ResyncRequired)] {
            let mut sink = tablesync::sink::open(
                &serde_json::from_value(rig.spec["sink"].clone()).unwrap(),
                Arc::new(WriterLogin),
            )
            .connect()
            .await
            .unwrap();
            let table = sink.describe(&"t".into()).await.unwrap().unwrap();
            let (share, key) = (
                Share { target: "t".into(), source_value: None, pooled: false },
                vec![KeyPart { column: 0, prefix: None }],
            );
            let target = Target {
                layout: TargetLayout { columns: table.columns.clone(), key, ..TargetLayout::of(share) },
                table,
            };
            let outcome =
                sink.write(&Changeset::of(0, &target, [Operation::Patch(&[0, 1], rows.rows().collect())])).await;
            assert_eq!(outcome.err().map(|failure| failure.problem.reason), refusal);
            assert_eq!(rig.sink.rows("SELECT * FROM t ORDER BY id").await, [["1", "7", "x"], ["2", "2", "y"]]);
            rig.sink.run("ALTER TABLE t ADD UNIQUE (a)").await;
        }
    }
}
