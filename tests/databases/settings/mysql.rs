//! The settings of MySQL and MariaDB, and the proxies in front of them.

use std::sync::Arc;

use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::{fill, sync_through};
use crate::binlog::on_servers;
use crate::support::{Rig, Server, Version, free_port, tools};

on_servers!(a_session_overrides_what_it_may: mysql57 mysql84 mariadb);
async fn a_session_overrides_what_it_may(version: Version) {
    let server = Arc::new(Server::start(version, &[]));
    let mut rig = Rig::between(server.clone(), server).await;
    fill(&mut rig).await;
    let own = match version {
        Version::MariaDb => {
            "sql_mode = 'ORACLE,EMPTY_STRING_IS_NULL', tx_read_only = 1, idle_transaction_timeout = 1, \
             alter_algorithm = 'INSTANT', max_statement_time = 5"
        }
        _ => "sql_mode = 'ANSI,NO_BACKSLASH_ESCAPES', transaction_read_only = 1, max_execution_time = 5000",
    };
    let common = "max_join_size = 100, sql_select_limit = 0, sql_safe_updates = 1, sql_auto_is_null = 1, autocommit = 0, \
        completion_type = 'RELEASE', unique_checks = 0, group_concat_max_len = 4, sql_quote_show_create = 0, \
        init_connect = 'SET NAMES utf8mb4; SET character_set_results = utf16'";
    rig.source.run(&format!("SET GLOBAL {}", format!("{common}, {own}").replace(", ", ", GLOBAL "))).await;
    sync_through(&mut rig).await;
    rig.source.run("DELETE FROM bare WHERE v IS NULL; ALTER TABLE t MODIFY id bigint").await;
    rig.converge().await;
}

#[tokio::test]
async fn a_read_that_warns_is_not_trusted() {
    let server = Arc::new(Server::start(Version::MySql84, &[]));
    let mut rig = Rig::between(server, Server::sink()).await;
    fill(&mut rig).await;
    // In the second, many rows follow before the server warns.
    for (table, rows) in [("few", 2), ("many", 3000)] {
        let numbers = crate::support::numbers(rows);
        let sql = format!(
            "CREATE TABLE {table} (id int PRIMARY KEY, j json); \
             INSERT INTO {table} SELECT n, JSON_ARRAY(REPEAT('x', IF(n = 1, 2000000, 1))) FROM {numbers}"
        );
        rig.source.run(&sql).await;
    }
    rig.sink.run("CREATE TABLE few (id int PRIMARY KEY, j longtext)").await;
    rig.source.run("SET GLOBAL max_allowed_packet = 1048576").await;
    rig.try_catch_up().await.failed();
    for table in ["few", "many"] {
        let status = rig.table_status(table).await;
        assert!(status["message"].as_str().is_some_and(|it| it.contains("max_allowed_packet")), "{status}");
        assert_eq!(rig.sink.count(&format!("SELECT COUNT(*) FROM {table} WHERE id = 1")).await, 0);
    }
    rig.compare("t").await.unwrap();

    rig.source.run("SET GLOBAL max_allowed_packet = 16777216").await;
    rig.converge().await;
    rig.source.run("SET GLOBAL max_allowed_packet = 1048576").await;
    let verified = rig.call(&["verify"]).await.says("max_allowed_packet");
    assert_ne!(verified.code, Some(0));
}

/// Passes all on, but greets with another version and another id, as a proxy does.
async fn greeter(server: u16, version: &'static str) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    let relay = move |mut client: TcpStream| async move {
        let mut server = TcpStream::connect(("127.0.0.1", server)).await?;
        client.set_nodelay(true).and(server.set_nodelay(true))?;
        let mut greeting = vec![0; server.read_u32_le().await? as usize];
        server.read_exact(&mut greeting).await?;
        let end = greeting.iter().position(|byte| *byte == 0).unwrap();
        greeting.splice(1..end + 5, version.bytes().chain([0, 9, 9, 9, 9]));
        client.write_u32_le(greeting.len().try_into().unwrap()).await?;
        client.write_all(&greeting).await?;
        tokio::io::copy_bidirectional(&mut client, &mut server).await
    };
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(relay(client));
        }
    });
    port
}

#[tokio::test]
async fn the_version_is_the_servers_and_not_its_proxys() {
    for version in ["5.5.30", "8.0.11"] {
        let mut rig = Rig::new(Version::MySql84).await;
        fill(&mut rig).await;
        rig.spec["sources"][0]["mysql"]["port"] = json!(greeter(rig.source_server.port, version).await);
        rig.spec["sink"]["mysql"]["port"] = json!(greeter(rig.sink_server.port, version).await);
        sync_through(&mut rig).await;
    }
}

#[tokio::test]
async fn two_mariadb_servers_with_one_id_are_told_apart() {
    let [source, sink] = [(); 2].map(|()| Arc::new(Server::start(Version::MariaDb, &["--server-id=1"])));
    let mut rig = Rig::between(source, sink).await;
    fill(&mut rig).await;
    rig.sink.run(&format!("CREATE DATABASE {0}; USE {0}", rig.database)).await;
    rig.spec["sink"]["mysql"]["database"] = json!(rig.database);
    sync_through(&mut rig).await;

    rig.spec["sink"]["mysql"]["port"] = json!(rig.source_server.port);
    rig.call(&["check"]).await.failed().says("it is its own target");
}

#[tokio::test]
async fn a_mariadb_galera_node_must_log_what_it_applies() {
    let library = tools().join("galera/lib/galera/libgalera_smm.so");
    assert!(library.exists(), "run: scripts/tools.py galera");
    for logs in ["OFF", "ON"] {
        let options = [
            &format!("--wsrep-provider={}", library.display()),
            &format!("--wsrep-provider-options=gmcast.listen_addr=tcp://127.0.0.1:{};gcache.size=8M", free_port()),
            &format!("--log-slave-updates={logs}"),
            "--wsrep-on=ON",
            "--wsrep-cluster-address=gcomm://",
            "--wsrep-node-address=127.0.0.1",
            "--wsrep-sst-method=mysqldump",
        ];
        let mut rig = Rig::between(Arc::new(Server::start(Version::MariaDb, &options)), Server::sink()).await;
        fill(&mut rig).await;
        if logs == "ON" {
            sync_through(&mut rig).await;
        } else {
            rig.call(&["check"]).await.failed().says("Galera").says("log_slave_updates");
            rig.try_catch_up().await.failed().says("log_slave_updates");
        }
    }
}

#[tokio::test]
async fn mariadb_settings_that_no_session_may_change_are_named() {
    let server = Arc::new(Server::start(Version::MariaDb, &["--log-slave-updates"]));
    let mut rig = Rig::between(server.clone(), server).await;
    fill(&mut rig).await;
    let setup = "CREATE TABLE mysql.rds_configuration (name text, value text); \
        INSERT INTO mysql.rds_configuration VALUES ('binlog retention hours', NULL); \
        CHANGE MASTER TO MASTER_HOST = '127.0.0.1'; \
        SET GLOBAL slave_run_triggers_for_rbr = 'YES', GLOBAL read_only = 1, GLOBAL enforce_storage_engine = Aria";
    rig.source.run(setup).await;
    let checked = rig.call(&["check"]).await.failed().says("rds_set_configuration").says("read-only");
    checked.says("slave_run_triggers_for_rbr = 'LOGGING'").says("enforce_storage_engine");

    let remedies = "SET GLOBAL slave_run_triggers_for_rbr = 'LOGGING', GLOBAL read_only = 0, \
        GLOBAL enforce_storage_engine = NULL; UPDATE mysql.rds_configuration SET value = 168";
    rig.source.run(remedies).await;
    assert!(!rig.call(&["check"]).await.succeeded().text().contains("rds_set_configuration"));
    rig.sink.run("ALTER USER writer WITH MAX_USER_CONNECTIONS 2").await;
    rig.call(&["check"]).await.failed().says("max_user_connections");
}
