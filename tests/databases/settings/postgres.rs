//! The settings of PostgreSQL, and the poolers in front of it.

use std::os::unix::fs::MetadataExt;
use std::process::Stdio;
use std::sync::Arc;

use serde_json::json;
use sqlx::ConnectOptions;
use sqlx::postgres::PgConnectOptions;
use tablesync::network::Side;
use tablesync::postgres::Connector;
use tempfile::TempDir;
use tokio::process::{Child, Command};

use super::{fill, sync_through};
use crate::binlog::{Secrets, connection};
use crate::support::{Client, PASSWORD, Rig, SINK_USER, SOURCE_USER, Server, Version, eventually, free_port, tools};

async fn rig() -> Rig {
    let mut rig = Rig::between(Server::shared(Version::Postgres), Server::shared(Version::Postgres)).await;
    fill(&mut rig).await;
    rig
}

async fn count_slots(rig: &mut Rig) -> u64 {
    rig.source.count("SELECT count(*) FROM pg_replication_slots WHERE database = current_database()").await
}

#[tokio::test]
async fn a_session_overrides_what_it_may() {
    let mut rig = rig().await;
    let mut settings = vec![
        "statement_timeout = '2s'",
        "idle_session_timeout = '2s'",
        "default_transaction_isolation = 'serializable'",
        "default_transaction_deferrable = on",
        "quote_all_identifiers = on",
        "transform_null_equals = on",
        "exit_on_error = on",
        "array_nulls = off",
        "client_encoding = 'LATIN1'",
        "search_path = ''",
        "track_activities = off",
    ];
    if rig.source.count("SHOW server_version_num").await >= 170_000 {
        settings.push("transaction_timeout = '2s'");
    }
    for database in [&rig.database, &rig.sink_database] {
        for setting in &settings {
            rig.source.run(&format!("ALTER DATABASE {database} SET {setting}")).await;
        }
    }
    let read_only = |database: &str| format!("ALTER DATABASE {database} SET default_transaction_read_only = on");
    rig.source.run(&read_only(&rig.database)).await;
    // Aurora refuses the first unless it logs for logical replication.
    rig.sink.run("REVOKE EXECUTE ON FUNCTION pg_current_wal_lsn, pg_control_system FROM PUBLIC").await;
    sync_through(&mut rig).await;

    let secrets = Secrets::of(SOURCE_USER);
    let spec = connection(rig.source_server.port, &json!({"database": rig.database}));
    let connector = Connector::new(Side::Source, serde_json::from_value(spec).unwrap(), secrets);
    let limits =
        "SELECT sum(setting::int) FROM pg_settings WHERE name ~ '^(transaction|statement|idle_session)_timeout'";
    assert_eq!(connector.connect_wire(&[]).await.unwrap().command(limits).await.unwrap(), "0");

    rig.source.run(&read_only(&rig.sink_database)).await;
    rig.call(&["check"]).await.failed().says("default_transaction_read_only");
}

#[tokio::test]
async fn a_lack_of_senders_and_slots_is_found_before_anything_is_made() {
    let server = Arc::new(Server::start(Version::Postgres, &["--max_wal_senders=0"]));
    let mut rig = Rig::between(server.clone(), Server::sink()).await;
    fill(&mut rig).await;
    rig.call(&["check"]).await.failed().says("max_wal_senders");
    rig.try_catch_up().await.failed().says("max_wal_senders");
    assert_eq!(count_slots(&mut rig).await + rig.source.count("SELECT count(*) FROM pg_publication").await, 0);

    server.crash();
    server.boot(&["--max_wal_senders=1", "--max_replication_slots=1"]);
    rig.reconnect().await;
    let one = rig.spec["sources"][0].clone();
    let mut two = one.clone();
    (two["name"], two["tables"]) = (json!("two"), json!([{"name": rig.full_name("t"), "target": "other"}]));
    rig.spec["sources"] = json!([one, two]);
    rig.call(&["check"]).await.failed().says("max_replication_slots").says("max_wal_senders");
    assert_eq!(count_slots(&mut rig).await, 0);

    // The only sender is the sync's own.
    rig.spec["sources"] = json!([one]);
    let worker = rig.start();
    rig.await_equal(&worker).await;
    rig.call(&["check"]).await.succeeded();
    worker.stop().await;
}

struct PgBouncer {
    port: u16,
    _process: Child,
    _folder: TempDir,
}

impl PgBouncer {
    async fn start(rig: &Rig, settings: &str) -> Self {
        Self::start_on(free_port(), rig, settings).await
    }

    async fn start_on(port: u16, rig: &Rig, settings: &str) -> Self {
        let program = tools().join("pgbouncer/bin/pgbouncer");
        assert!(program.exists(), "run: scripts/tools.py pgbouncer");
        let folder = tempfile::tempdir().unwrap();
        let config = format!(
            "[databases]\n* = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n\
             unix_socket_dir =\nauth_type = md5\nauth_file = users\nignore_startup_parameters = extra_float_digits\n\
             {settings}\n",
            rig.sink_server.port
        );
        std::fs::write(folder.path().join("config"), config).unwrap();
        std::fs::write(folder.path().join("users"), format!("\"{SINK_USER}\" \"{PASSWORD}\"\n")).unwrap();
        let mut command = Command::new(program);
        // It refuses root.
        if folder.path().metadata().unwrap().uid() == 0 {
            command.arg("--user=nobody");
        }
        let command = command.arg("config").current_dir(&folder).stderr(Stdio::null()).kill_on_drop(true);
        let pooler = Self { port, _process: command.spawn().unwrap(), _folder: folder };
        eventually("PgBouncer answers", async || pooler.client(rig).await.map_err(|error| error.to_string())).await;
        pooler
    }

    async fn client(&self, rig: &Rig) -> sqlx::Result<Client> {
        let options = PgConnectOptions::new_without_pgpass().host("127.0.0.1").port(self.port);
        let options = options.username(SINK_USER).password(PASSWORD).database(&rig.sink_database);
        options.connect().await.map(Client::Postgres)
    }
}

#[tokio::test]
async fn pgbouncer_is_refused_untouched_unless_it_keeps_sessions() {
    let mut rig = rig().await;
    for order in ["server_round_robin = 0", "server_round_robin = 1"] {
        let pooler = PgBouncer::start(&rig, &format!("pool_mode = transaction\ndefault_pool_size = 2\n{order}")).await;
        let mut clients = [pooler.client(&rig).await.unwrap(), pooler.client(&rig).await.unwrap()];
        let mut settings_of_pool = async || {
            let mut found = Vec::new();
            for client in &mut clients {
                found.push(client.rows("BEGIN; SELECT name, setting FROM pg_settings ORDER BY 1").await);
            }
            for client in &mut clients {
                client.run("COMMIT").await;
            }
            found
        };
        let before = settings_of_pool().await;
        rig.spec["sink"]["postgres"]["port"] = json!(pooler.port);
        rig.call(&["check"]).await.failed().says("a pooler in transaction mode");
        rig.try_catch_up().await.failed().says("a pooler in transaction mode");
        assert_eq!(settings_of_pool().await, before);
    }
    let pooler = PgBouncer::start(&rig, "pool_mode = session").await;
    rig.spec["sink"]["postgres"]["port"] = json!(pooler.port);
    sync_through(&mut rig).await;
}

#[tokio::test]
async fn two_pgbouncers_behind_one_address_are_refused_too() {
    let mut rig = rig().await;
    let settings = "pool_mode = transaction\nso_reuseport = 1";
    let first = PgBouncer::start(&rig, settings).await;
    let _second = PgBouncer::start_on(first.port, &rig, settings).await;
    rig.spec["sink"]["postgres"]["port"] = json!(first.port);
    for _ in 0..4 {
        rig.call(&["check"]).await.failed().says("a pooler in transaction mode");
    }
}
