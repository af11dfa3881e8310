//! Locks that other sessions keep on one target.

use serde_json::json;

use super::{await_hold, await_table, create_tables, postgres, rig};
use crate::support::{Rig, Server};

/// With the shortest lease.
async fn impatient(mut rig: Rig, tables: &[&str]) -> Rig {
    rig.spec["sink"][rig.sink_server.dialect()]["connectTimeout"] = json!("5s");
    create_tables(&mut rig, tables).await;
    rig
}

async fn a_locked_target_is_held_alone_and_catches_up(rig: Rig) {
    let mut rig = impatient(rig, &["altered", "locked", "edited", "other"]).await;
    let worker = rig.start();
    rig.await_equal(&worker).await;
    let lock = if rig.sink.is_postgres() { "BEGIN; LOCK TABLE locked" } else { "LOCK TABLES locked WRITE" };
    let mut holders = Vec::new();
    for statements in ["BEGIN; SELECT * FROM altered", lock, "BEGIN; SELECT * FROM edited FOR UPDATE"] {
        let mut holder = rig.sink_server.client_in(&rig.sink_database).await;
        holder.run(statements).await;
        holders.push(holder);
    }
    rig.source.run("ALTER TABLE altered ADD c INT DEFAULT 3; UPDATE locked SET v = 2; UPDATE edited SET v = 2").await;
    rig.source.run("UPDATE other SET v = 2").await;
    await_table(&mut rig, &worker, "other").await;
    for table in ["altered", "locked", "edited"] {
        await_hold(&rig, &worker, table, &["TargetLocked", "keeps a lock"]).await;
    }
    // Readers get past the probes, and no table starts again while its lock is there.
    assert_eq!(rig.sink.count("SELECT COUNT(*) FROM altered").await, 1);
    rig.source.run("UPDATE other SET v = 3").await;
    await_table(&mut rig, &worker, "other").await;
    assert!(!worker.log().contains("copying a table again"), "{}", worker.log());

    drop(holders);
    rig.await_equal(&worker).await;
    assert_eq!(worker.log().matches("holding a table").count(), 3, "{}", worker.log());
}

#[tokio::test]
async fn a_locked_mysql_target_is_held_alone_and_catches_up() {
    a_locked_target_is_held_alone_and_catches_up(rig(Server::sink()).await).await;
}

#[tokio::test]
async fn a_locked_postgres_target_is_held_alone_and_catches_up() {
    a_locked_target_is_held_alone_and_catches_up(rig(postgres()).await).await;
}

#[tokio::test]
async fn a_lock_during_the_copy_holds_that_table_alone() {
    let mut rig = impatient(rig(postgres()).await, &["locked", "other"]).await;
    rig.sink.run("CREATE TABLE locked (id int PRIMARY KEY, v int)").await;
    let mut holder = rig.sink_server.client_in(&rig.sink_database).await;
    holder.run("BEGIN; INSERT INTO locked VALUES (1, 0)").await;
    let worker = rig.start();
    await_hold(&rig, &worker, "locked", &["TargetLocked"]).await;
    await_table(&mut rig, &worker, "other").await;
    holder.run("ROLLBACK").await;
    rig.await_equal(&worker).await;
}

#[tokio::test]
async fn stream_only_waits_for_a_lock_as_a_whole_and_says_so() {
    let mut rig = impatient(rig(Server::sink()).await, &["t"]).await;
    rig.converge().await;
    rig.spec["mode"] = json!("StreamOnly");
    let mut holder = rig.sink_server.client_in(&rig.sink_database).await;
    holder.run("BEGIN; SELECT * FROM t").await;
    rig.source.run("ALTER TABLE t ADD c INT; INSERT t VALUES (2, 2, 2)").await;
    let worker = rig.start();
    worker.await_log("keeps a lock on target t").await;
    holder.run("COMMIT").await;
    rig.await_equal(&worker).await;
    assert!(!worker.log().contains("copying"), "{}", worker.log());
}

#[tokio::test]
async fn a_lock_is_also_noticed_by_the_reads_before_a_write() {
    let mut rig = impatient(rig(postgres()).await, &["defaulted", "other"]).await;
    rig.source.run("CREATE TABLE keyless (v TEXT); INSERT keyless VALUES ('a')").await;
    let targets = "CREATE TABLE defaulted (id int PRIMARY KEY, v int, seen timestamptz DEFAULT now()); \
        ALTER TABLE defaulted OWNER TO writer; CREATE TABLE keyless (v text); \
        CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END'; \
        CREATE TRIGGER pass BEFORE INSERT ON keyless FOR EACH ROW EXECUTE FUNCTION pass()";
    rig.sink.run(targets).await;
    let worker = rig.start();
    rig.await_equal(&worker).await;
    let mut holder = rig.sink_server.client_in(&rig.sink_database).await;
    holder.run("BEGIN; LOCK TABLE defaulted, keyless").await;
    rig.source.run("ALTER TABLE defaulted ADD c INT; INSERT keyless VALUES ('b'); UPDATE other SET v = 2").await;
    await_table(&mut rig, &worker, "other").await;
    for table in ["defaulted", "keyless"] {
        await_hold(&rig, &worker, table, &["TargetLocked"]).await;
    }
    drop(holder);
    rig.await_equal(&worker).await;
}
