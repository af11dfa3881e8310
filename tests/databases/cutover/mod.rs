//! `tablesync cutover`, and the way back.

mod completion;
mod kills;
mod omissions;
mod refusals;
mod shop;
mod story;

use std::sync::Arc;

use serde_json::Value;

use crate::support::{Ended, Rig, Server, Version};

/// A server on which both logins have the grants that the manual lists for a cut-over and its way back.
async fn server(version: Version) -> Arc<Server> {
    static GRANTING: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
    let options: &[&str] = match version {
        Version::Postgres => &["--cluster_name=moves"],
        _ => &["--log-bin-trust-function-creators=ON", "--default-time-zone=+05:00"],
    };
    let (server, _turn) = (Server::shared_with(version, options), GRANTING.lock().await);
    let mut client = server.client().await;
    let grants = match version {
        Version::Postgres if client.postgres_version().await < 15 => {
            "ALTER ROLE reader SUPERUSER; ALTER ROLE writer SUPERUSER"
        }
        Version::Postgres => {
            "GRANT SET ON PARAMETER session_replication_role TO reader, writer; ALTER ROLE writer REPLICATION; \
             GRANT pg_read_all_stats TO writer"
        }
        _ => {
            "GRANT INSERT, UPDATE, DELETE, CREATE, ALTER, INDEX, TRIGGER ON *.* TO reader; \
             GRANT REFERENCES, TRIGGER, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO writer"
        }
    };
    client.run(grants).await;
    server
}

async fn rig(old: Version, new: Version) -> Rig {
    let mut rig = Rig::between(server(old).await, server(new).await).await;
    if rig.sink.is_postgres() {
        rig.sink.run(&format!("GRANT CREATE ON DATABASE {} TO writer", rig.sink_database)).await;
    }
    rig
}

/// The file that `--reverse` is given.
fn way_back(rig: &Rig) -> String {
    rig.save().with_file_name("back.yaml").to_str().unwrap().into()
}

async fn call_way_back(rig: &Rig, arguments: &[&str]) -> Ended {
    rig.launch(&[arguments, &["-f", &way_back(rig)]].concat()).wait().await
}

/// The first source's part of the result.
async fn cut_over(rig: &Rig, arguments: &[&str]) -> Value {
    let ended = rig.call(&[&["cutover", "-o", "json"], arguments].concat()).await.succeeded();
    serde_json::from_str::<Value>(&ended.stdout).unwrap()["sources"][0].take()
}

/// What was not carried over, but for what never is.
fn omissions(report: &Value) -> Vec<String> {
    let all = report["notCarriedOver"].as_array().unwrap().iter().map(|it| it.as_str().unwrap());
    let own = all.filter(|it| !it.starts_with("users and") && !it.starts_with("any trigger"));
    let without_database = regex::Regex::new(r"(source|sink)_\d+\.").unwrap();
    own.map(|it| without_database.replace_all(it, "").into_owned()).collect()
}

async fn slots(rig: &mut Rig) -> u64 {
    rig.source
        .count("SELECT count(*) FROM pg_replication_slots WHERE database = current_database() AND NOT temporary")
        .await
}
