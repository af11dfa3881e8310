//! `sources[].throttle`.

use std::sync::Arc;

use serde_json::json;

use crate::support::{Rig, Server, Version, eventually};

const TABLES: &str = "CREATE TABLE live (id INT PRIMARY KEY); CREATE TABLE t (id INT PRIMARY KEY, v INT); \
    INSERT INTO t VALUES (1, 1)";

/// With `load` in place, a resync of `t` waits and says why, while the stream goes on. It ends after `relief`.
async fn pauses(rig: &mut Rig, load: impl AsyncFnOnce(), words: &str, relief: impl AsyncFnOnce()) {
    rig.call(&["check"]).await.succeeded();
    rig.converge().await;
    rig.sink.run("UPDATE t SET v = 0").await;
    load().await;
    rig.spec["resync"] = json!([{"table": r".*\.t", "revision": 1}]);
    let worker = rig.start();
    worker.await_log(&format!("pausing copies and checks, since {words}")).await;
    rig.source.run("INSERT INTO live VALUES (1)").await;
    rig.await_count("SELECT COUNT(*) FROM live", 1).await;
    assert!(rig.status().await["sources"][0]["throttled"].as_str().unwrap().contains(words));
    assert_eq!(rig.sink.value("SELECT v FROM t").await, "0");

    relief().await;
    rig.await_equal(&worker).await;
    assert_eq!(rig.status().await["sources"][0]["throttled"], json!(null));
}

async fn pauses_for_queries(version: Version) {
    let server = Arc::new(Server::start(version, &[]));
    let mut rig = Rig::between(server.clone(), Server::sink()).await;
    rig.source.run(TABLES).await;
    rig.spec["sources"][0]["throttle"] = json!({"maxActiveQueries": 1});
    let (take, waiting) = match version {
        Version::Postgres => ("SELECT pg_advisory_lock(1)", "pg_stat_activity WHERE wait_event = 'advisory'"),
        _ => ("SELECT GET_LOCK('busy', 600)", "information_schema.PROCESSLIST WHERE STATE = 'User lock'"),
    };
    let mut holder = server.client().await;
    holder.run(take).await;
    let load = async || {
        for _ in 0..2 {
            let mut client = server.client().await;
            tokio::spawn(async move { client.run(take).await });
        }
        let (mut client, query) = (server.client().await, format!("SELECT COUNT(*) FROM {waiting}"));
        eventually("two queries wait", async || (client.count(&query).await == 2).then_some(()).ok_or(String::new()))
            .await;
    };
    pauses(&mut rig, load, "the source is running more than 1 queries", async || drop(holder)).await;
}

#[tokio::test]
async fn for_the_queries_of_mysql() {
    pauses_for_queries(Version::MySql84).await;
}

#[tokio::test]
async fn for_the_queries_of_mysql_5_7() {
    pauses_for_queries(Version::MySql57).await;
}

#[tokio::test]
async fn for_the_queries_of_mariadb() {
    pauses_for_queries(Version::MariaDb).await;
}

#[tokio::test]
async fn for_the_queries_of_postgres() {
    pauses_for_queries(Version::Postgres).await;
}

#[tokio::test]
async fn for_a_standby_of_postgres() {
    let primary = Arc::new(Server::start(Version::Postgres, &[]));
    let standby = primary.start_standby(&["--wal_receiver_status_interval=1s"]);
    let mut rig = Rig::between(primary.clone(), Server::sink()).await;
    rig.source.run(TABLES).await;
    rig.spec["sources"][0]["throttle"] = json!({"maxReplicaLag": "2s"});
    let load = async || {
        standby.client().await.run("SELECT pg_wal_replay_pause()").await;
        let mut client = primary.client().await;
        client.run("CREATE TABLE public.unseen ()").await;
        let query = "SELECT count(*) FROM pg_stat_replication WHERE replay_lag > '3s'";
        eventually("it lags", async || (client.count(query).await > 0).then_some(()).ok_or(String::new())).await;
    };
    let relief = async || standby.client().await.run("SELECT pg_wal_replay_resume()").await;
    pauses(&mut rig, load, "a replica lags by more than 2s", relief).await;
}

async fn pauses_for_its_own_lag(version: Version, attach: &str) {
    let (primary, replica) = (Server::start(version, &[]), Arc::new(Server::start(version, &["--log-slave-updates"])));
    let mut rig = Rig::between(replica.clone(), Server::sink()).await;
    rig.source.run(TABLES).await;
    if version == Version::MariaDb {
        rig.source.run("GRANT SLAVE MONITOR ON *.* TO reader").await;
    }
    rig.spec["sources"][0]["throttle"] = json!({"maxReplicaLag": "30s"});
    rig.call(&["check"]).await.failed().says("a MySQL primary cannot tell the lag");
    rig.source.run(&format!("{attach} = {}; START REPLICA", primary.port)).await;
    let load = async || replica.client().await.run("STOP REPLICA").await;
    let relief = async || replica.client().await.run("START REPLICA").await;
    pauses(&mut rig, load, "the source is a replica that has stopped", relief).await;
}

#[tokio::test]
async fn for_a_mysql_replica() {
    let attach = "CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_USER = 'root', SOURCE_AUTO_POSITION = 1, SOURCE_PORT";
    pauses_for_its_own_lag(Version::MySql84, attach).await;
}

#[tokio::test]
async fn for_a_mariadb_replica() {
    let attach =
        "CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_USER = 'root', MASTER_USE_GTID = slave_pos, MASTER_PORT";
    pauses_for_its_own_lag(Version::MariaDb, attach).await;
}
