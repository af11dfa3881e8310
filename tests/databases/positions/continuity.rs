//! Restarts, failover, and servers whose log does not lead on from a checkpoint.

use tablesync::model::{Position, Reason};

use crate::binlog::{Tail, on_servers, refused};
use crate::support::{Client, Server, Version, eventually};

const TABLE: &str = "CREATE TABLE t (id INT KEY)";

/// MariaDB keeps a file until it no longer needs it for recovery.
pub async fn purge_to(client: &mut Client, file: &str) {
    eventually("the log is purged", async || {
        client.run(&format!("PURGE BINARY LOGS TO '{file}'")).await;
        let oldest = client.value("SHOW BINARY LOGS").await;
        if oldest == file { Ok(()) } else { Err(oldest) }
    })
    .await;
}

async fn await_resumable(tail: &mut Tail, checkpoint: &Position) {
    let check = async || tail.session.check_resume(checkpoint, &[]).await.map_err(|problem| problem.message);
    eventually("the replica has caught up", check).await;
}

on_servers!(failover_goes_on_where_the_primary_stopped: mysql84 mariadb);
async fn failover_goes_on_where_the_primary_stopped(version: Version) {
    let (primary, replica) = (Server::start(version, &[]), Server::start(version, &["--log-slave-updates"]));
    let (mut tail, mut on_primary) = (Tail::start(&primary, TABLE).await, primary.client().await);
    let identity = tail.session.server_identity().await.unwrap();
    assert_eq!(tail.story("INSERT t VALUES (1)").await, ["Insert t 1"]);
    let (checkpoint, insert) = (tail.position.clone(), format!("INSERT {}.t VALUES", tail.database));

    tail.switch_to(&replica).await;
    assert_ne!(tail.session.server_identity().await.unwrap(), identity);
    tail.client.run("CREATE DATABASE own; DROP DATABASE own; CREATE DATABASE own; DROP DATABASE own").await;
    refused(tail.session.check_resume(&checkpoint, &[]).await, Reason::LogDiverged, "unrelated");

    let attach = if version == Version::MariaDb {
        "RESET MASTER; CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_USER = 'root', MASTER_USE_GTID = slave_pos, MASTER_PORT"
    } else {
        "RESET BINARY LOGS AND GTIDS; CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_USER = 'root', \
         SOURCE_AUTO_POSITION = 1, SOURCE_PORT"
    };
    tail.client.run(&format!("{attach} = {}", primary.port)).await;
    refused(tail.session.check_resume(&checkpoint, &[]).await, Reason::SourceBehind, "catch up");
    tail.client.run("START REPLICA").await;
    await_resumable(&mut tail, &checkpoint).await;
    on_primary.run(&format!("{insert} (2)")).await;
    tail.switch_to(&primary).await;
    let replicated = tail.now().await;
    tail.switch_to(&replica).await;
    await_resumable(&mut tail, &replicated).await;

    // The replica misses one transaction, which a split's view has seen.
    tail.client.run("STOP REPLICA").await;
    on_primary.run(&format!("{insert} (3)")).await;
    tail.switch_to(&primary).await;
    let view = [tail.now().await];
    tail.switch_to(&replica).await;
    refused(tail.session.check_resume(&checkpoint, &view).await, Reason::SourceBehind, "catch up");

    primary.crash();
    assert_eq!(tail.story("RESET REPLICA ALL; INSERT t VALUES (4)").await, ["Insert t 2", "Insert t 4"]);
    refused(tail.session.check_resume(&checkpoint, &view).await, Reason::LogDiverged, "has diverged");
    tail.resume(&view[0]);
    refused(tail.chunks().await, Reason::LogDiverged, "has diverged");
}

#[tokio::test]
async fn file_positions_survive_a_crash_but_not_a_reset_or_another_server() {
    let server = Server::start(Version::MySql57, &["--sync-binlog=1", "--innodb-flush-log-at-trx-commit=1"]);
    let mut tail = Tail::start(&server, TABLE).await;
    let identity = tail.session.server_identity().await.unwrap();
    let prepare = "XA START '$db'; INSERT t VALUES (1); XA END '$db'; XA PREPARE '$db'";
    assert_eq!(tail.story(prepare).await, ["Insert t 1", "prepare ..1"]);
    let in_first_file = tail.position.clone();
    // MySQL 5.7 makes a prepared transaction durable only with the next commit.
    server.client().await.run(&format!("INSERT {}.t VALUES (0)", tail.database)).await;
    server.crash();
    server.boot(&[]);
    tail.switch_to(&server).await;
    assert_eq!(tail.session.server_identity().await.unwrap(), identity);
    assert_eq!(tail.story("XA COMMIT '$db'; INSERT t VALUES (2)").await, ["Insert t 0", "commit ..1", "Insert t 2"]);

    let mut elsewhere = Tail::start(&Server::shared(Version::MySql57), TABLE).await;
    refused(elsewhere.session.check_resume(&tail.position, &[]).await, Reason::LogDiverged, "failover needs GTIDs");
    let with_gtids = Tail::start(&Server::shared(Version::MySql84), TABLE).await.position;
    refused(tail.session.check_resume(&with_gtids, &[]).await, Reason::LogMisconfigured, "gtid_mode");

    // Once the new log has outgrown the old, only the file's age tells them apart.
    super::bounds::next_second().await;
    tail.client.run("RESET MASTER").await;
    refused(tail.session.check_resume(&in_first_file, &[]).await, Reason::LogDiverged, "has diverged");
    tail.client.run(&"INSERT t VALUES (9); DELETE FROM t;".repeat(5)).await;
    refused(tail.session.check_resume(&in_first_file, &[]).await, Reason::LogDiverged, "was reset");
}

#[tokio::test]
async fn a_sync_by_file_goes_on_when_gtids_are_switched_on() {
    let server = Server::start(Version::MySql80, &["--gtid-mode=OFF"]);
    let mut tail = Tail::start(&server, TABLE).await;
    let modes =
        ["OFF_PERMISSIVE", "ON_PERMISSIVE", "ON"].map(|mode| format!("SET GLOBAL gtid_mode = {mode}")).join(";");
    let before = tail.position.clone();
    assert_eq!(tail.story("INSERT t VALUES (1)").await, ["Insert t 1"]);
    assert_eq!(tail.story(&modes).await, [""; 0]);
    let start = tail.position.clone();
    assert_eq!(tail.story("INSERT t VALUES (2)").await, ["Insert t 2"]);
    tail.resume(&start);
    assert_eq!(tail.story("INSERT t VALUES (3)").await, ["Insert t 2", "Insert t 3"]);
    tail.session.await_visible(&tail.position, None).await.unwrap();
    // The server no longer sends transactions that have no GTID.
    tail.resume(&before);
    refused(tail.chunks().await, Reason::LogMisconfigured, "gtid_mode");
}
