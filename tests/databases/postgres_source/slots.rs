//! The replication slot, and the servers that a sync may find at its address.

use std::sync::Arc;

use serde_json::json;

use super::{converge_by_log, into_mysql};
use crate::connections::certify;
use crate::support::{Rig, Server, Version, eventually};

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)";
const SLOTS: &str = "FROM pg_replication_slots WHERE database = current_database()";

async fn own_server(options: &[&str]) -> Rig {
    let mut rig = Rig::between(Arc::new(Server::start(Version::Postgres, options)), Server::sink()).await;
    rig.source.run(TABLE).await;
    rig
}

async fn await_true(rig: &mut Rig, query: &str) {
    eventually(query, async || if rig.source.rows(query).await == [["t"]] { Ok(()) } else { Err("not yet".into()) })
        .await;
}

#[tokio::test]
async fn an_idle_sync_lets_go_of_the_log_and_of_a_server_that_shuts_down() {
    let mut rig = own_server(&[]).await;
    let worker = rig.start();
    rig.await_equal(&worker).await;
    let (_, mut elsewhere) = rig.source_server.database("busy").await;
    elsewhere.run("CREATE TABLE noise AS SELECT generate_series(1, 50000)").await;
    let end = rig.source.value("SELECT pg_current_wal_lsn()").await;
    // A slot moves on only at a record of the running transactions, which a checkpoint writes.
    await_true(&mut rig, &format!("CHECKPOINT; SELECT restart_lsn >= '{end}' {SLOTS}")).await;

    let state = rig.source_server.folder.join("data/postmaster.pid");
    let process = std::fs::read_to_string(&state).unwrap().lines().next().unwrap().to_owned();
    assert!(std::process::Command::new("sh").args(["-c", &format!("kill -INT {process}")]).status().unwrap().success());
    eventually("the server has stopped", async || if state.exists() { Err(worker.log()) } else { Ok(()) }).await;
    rig.source_server.crash();
    rig.source_server.boot(&[]);
    rig.reconnect().await;
    rig.source.run("INSERT INTO t VALUES (2)").await;
    rig.await_equal(&worker).await;
}

#[tokio::test]
async fn a_lost_slot_is_reported_and_a_resync_makes_a_new_one() {
    // With the sink on the same server, a new slot would wait for the worker's own transaction.
    let server = Arc::new(Server::start(Version::Postgres, &["--max_slot_wal_keep_size=1MB"]));
    let mut rig = Rig::between(server.clone(), server).await;
    rig.source.run(TABLE).await;
    rig.converge().await;
    let mishaps = [
        ("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots", "is gone"),
        (
            "SELECT pg_replication_slot_advance(slot_name, pg_current_wal_lsn()) FROM pg_replication_slots",
            "read by another",
        ),
        ("SELECT pg_switch_wal(); UPDATE t SET id = id; SELECT pg_switch_wal(); CHECKPOINT", "has lost its WAL"),
    ];
    for (revision, (mishap, words)) in (1..).zip(mishaps) {
        await_true(&mut rig, &format!("SELECT NOT active {SLOTS}")).await;
        rig.source.run("UPDATE t SET id = id + 1").await;
        rig.source.run(mishap).await;
        rig.call(&["check"]).await.failed().says(words);
        rig.try_catch_up().await.failed().says("LogPurged").says(words).says("spec.resync");
        rig.spec["resync"] = json!([{"revision": revision}]);
        rig.converge().await;
        rig.source.run("UPDATE t SET id = id + 1").await;
        converge_by_log(&mut rig).await;
    }
}

#[tokio::test]
async fn forget_drops_the_slot_or_says_how_to() {
    let mut rig = into_mysql().await;
    rig.source.run(TABLE).await;
    let left = format!("SELECT count(*) + (SELECT count(*) FROM pg_publication) {SLOTS}");
    rig.converge().await;
    assert_eq!(rig.source.count(&left).await, 2);
    rig.call(&["forget", "--source", "one", "--delete-rows"]).await.succeeded();
    assert_eq!(rig.source.count(&left).await, 0);

    rig.converge().await;
    rig.sink.run(&format!("DROP DATABASE {}", rig.sink_database)).await;
    rig.call(&["forget", "--source", "one"]).await.succeeded().says("slot was dropped");
    assert_eq!(rig.source.count(&left).await, 0);
    rig.call(&["forget", "--source", "one"]).await.failed().says("the ledger has no source one");

    rig.renew_sink().await;
    rig.converge().await;
    rig.spec["sources"][0]["name"] = json!("other");
    let said = rig.call(&["forget", "--source", "one"]).await.succeeded().says("still keeps WAL").stdout;
    await_true(&mut rig, &format!("SELECT NOT active {SLOTS}")).await;
    rig.source.run(said.lines().last().unwrap()).await;
    assert_eq!(rig.source.count(&left).await, 0);
}

#[tokio::test]
async fn a_new_worker_takes_the_slot_from_a_frozen_one_but_not_from_another_sync() {
    let mut rig = into_mysql().await;
    rig.source.run(TABLE).await;
    rig.spec["sources"][0]["postgres"]["slot"] = json!(rig.database);
    let frozen = rig.start();
    rig.await_equal(&frozen).await;
    await_true(&mut rig, &format!("SELECT active {SLOTS}")).await;
    frozen.signal("STOP");
    let worker = rig.start();
    rig.source.run("INSERT INTO t VALUES (2)").await;
    rig.await_equal(&worker).await;
    rig.renew_sink().await;
    rig.start().await_log("reads the slot").await;
}

#[tokio::test]
async fn a_server_that_cannot_be_followed_says_why() {
    let mut rig =
        own_server(&["--wal_level=replica", "--synchronous_standby_names=*", "--synchronous_commit=local"]).await;
    rig.call(&["check"]).await.failed().says("wal_level").says("synchronous_standby_names");
    rig.spec["mode"] = json!("SnapshotOnly");
    rig.converge().await;
}

/// Ends recovery on a new timeline, as a promoted standby does, with the data as it is.
async fn promote(server: &Server) {
    std::fs::write(server.folder.join("data/recovery.signal"), "").unwrap();
    server.boot(&["--restore_command=false", "--hot_standby=off"]);
    eventually("recovery has ended", async || server.try_client_in("postgres").await.map_err(|it| it.to_string()))
        .await;
}

#[tokio::test]
async fn a_new_timeline_is_followed_unless_it_lacks_what_the_sink_has() {
    let mut rig = own_server(&[]).await;
    rig.converge().await;
    let server = rig.source_server.clone();
    let (data, backup) = (server.folder.join("data"), server.folder.join("backup"));
    server.crash();
    promote(&server).await;
    rig.reconnect().await;
    rig.source.run("INSERT INTO t VALUES (2)").await;
    converge_by_log(&mut rig).await;

    server.crash();
    assert!(std::process::Command::new("cp").arg("-a").args([&data, &backup]).status().unwrap().success());
    server.boot(&[]);
    rig.reconnect().await;
    rig.source.run("INSERT INTO t VALUES (3)").await;
    converge_by_log(&mut rig).await;
    server.crash();
    std::fs::remove_dir_all(&data).unwrap();
    std::fs::rename(backup, data).unwrap();
    promote(&server).await;
    rig.reconnect().await;
    rig.source.run("INSERT INTO t SELECT generate_series(10, 5000)").await;
    rig.try_catch_up().await.failed().says("LogDiverged");
    rig.spec["resync"] = json!([{"revision": 1}]);
    rig.converge().await;
}

#[tokio::test]
async fn the_log_is_read_over_tls_and_a_wrong_login_is_named() {
    let mut rig = own_server(&[]).await;
    let (server, tls) = (rig.source_server.clone(), |rig: &mut Rig, mode| {
        rig.spec["sources"][0]["postgres"]["tls"] = json!({"mode": mode});
    });
    tls(&mut rig, "Required");
    rig.call(&["check"]).await.failed().says("TLS with the source");

    server.crash();
    let data = server.folder.join("data");
    certify(&data, "server", None);
    let owner = std::os::unix::fs::MetadataExt::uid(&data.metadata().unwrap());
    std::os::unix::fs::chown(data.join("server.key"), Some(owner), None).unwrap();
    let rules = "host all root 127.0.0.1/32 trust\nhostssl all all 127.0.0.1/32 scram-sha-256\n";
    std::fs::write(data.join("pg_hba.conf"), rules).unwrap();
    server.boot(&["--ssl=on"]);
    rig.reconnect().await;
    rig.converge().await;
    rig.source.run("INSERT INTO t VALUES (2)").await;
    converge_by_log(&mut rig).await;
    tls(&mut rig, "VerifyIdentity");
    rig.call(&["check"]).await.failed().says("TLS with the source");
    tls(&mut rig, "Preferred");
    rig.password = "wrong".into();
    rig.call(&["check"]).await.failed().says("refused the login");
}
