//! `targetSchema`: targets outside the schema that has the ledger.

use std::sync::Arc;

use serde_json::json;

use crate::support::{Rig, Server, Version, eventually};

/// Two source databases with a table `t` each, and the schemas of their targets.
async fn rig(sink: Arc<Server>) -> (Rig, [String; 2]) {
    let mut rig = Rig::between(Server::shared(Version::MySql84), sink).await;
    let (first, (second, mut other)) = (rig.database.clone(), rig.source_server.database("source").await);
    let create = "CREATE TABLE t (id INT PRIMARY KEY, v INT, KEY (v))";
    rig.source.run(&format!("{create}; INSERT t VALUES (1, 10), (2, 20)")).await;
    other.run(&format!("{create}; INSERT t VALUES (1, 11), (3, 33)")).await;
    *rig.table() = json!({"pattern": format!(r"({first}|{second})\..*"), "targetSchema": "To $(database)"});
    (rig, [first, second])
}

fn target(rig: &Rig, database: &str) -> String {
    format!("{}.t", rig.sink.quoted(&format!("To {database}")))
}

async fn expect_equal(rig: &mut Rig, databases: &[String]) {
    for database in databases {
        rig.compare_with(database, "t", &target(rig, database)).await.unwrap();
    }
}

async fn tables_of_one_name_stay_two(sink: Arc<Server>) {
    let (mut rig, databases) = rig(sink).await;
    let [first, second] = databases.clone();
    if rig.sink.is_postgres() {
        let remedy = format!("CREATE SCHEMA \"To {first}\" AUTHORIZATION writer");
        rig.call(&["check"]).await.failed().says(&remedy);
        rig.try_catch_up().await.failed().says(&remedy);
        rig.sink.run(&format!("{remedy}; GRANT CREATE ON DATABASE {} TO writer", rig.sink_database)).await;
    }
    rig.call(&["check"]).await.succeeded();
    let schema = rig.sink.quoted(&format!("To {second}"));
    rig.call(&["plan"]).await.succeeded().says(&format!("IF NOT EXISTS {schema}")).says(&format!("into To {second}.t"));
    rig.catch_up().await;
    expect_equal(&mut rig, &databases).await;
    assert_eq!(rig.table_status("t").await["target"], format!("To {first}.t"));
    assert!(rig.sink.tables().await.iter().all(|name| name.starts_with("_tablesync_")));
    if rig.sink.is_postgres() {
        let indexes = "SELECT count(*) FROM pg_indexes WHERE schemaname LIKE 'To %' AND indexdef LIKE '%(v)'";
        assert_eq!(rig.sink.count(indexes).await, 2);
    }

    let changes = format!("TRUNCATE t; INSERT t VALUES (3, 30); ALTER TABLE {second}.t ADD w INT DEFAULT 7");
    rig.source.run(&changes).await;
    assert!(!rig.catch_up().await.stderr.contains("again"));
    expect_equal(&mut rig, &databases).await;

    rig.sink.run(&format!("UPDATE {} SET v = 0", target(&rig, &second))).await;
    rig.call(&["verify"]).await.failed();
    rig.call(&["verify", "--repair"]).await.succeeded();
    expect_equal(&mut rig, &databases).await;

    rig.sink.run(&format!("DROP TABLE {}", target(&rig, &first))).await;
    assert_eq!(rig.catch_up().await.stderr.matches("copying a table again").count(), 1);
    expect_equal(&mut rig, &databases).await;

    *rig.table() = json!({"name": format!("{second}.t"), "targetSchema": "To $(database)"});
    rig.catch_up().await;
    rig.call(&["forget", "--source", "one", "--table", &format!("{first}.t"), "--delete-rows"]).await.succeeded();
    assert_eq!(rig.sink.count(&format!("SELECT count(*) FROM {}", target(&rig, &first))).await, 0);
    expect_equal(&mut rig, &[second]).await;
}

#[tokio::test]
async fn tables_of_one_name_stay_two_in_mysql() {
    tables_of_one_name_stay_two(Server::sink()).await;
}

#[tokio::test]
async fn tables_of_one_name_stay_two_in_postgres() {
    tables_of_one_name_stay_two(Server::shared(Version::Postgres)).await;
}

#[tokio::test]
async fn the_sinks_own_schema_is_the_same_share_however_it_is_named() {
    let (mut rig, [first, second]) = rig(Server::sink()).await;
    rig.spec["sources"][0]["tables"] =
        json!([{"name": format!("{first}.t")}, {"name": format!("{second}.t"), "targetSchema": rig.sink_database}]);
    rig.call(&["check"]).await.failed().says("target t belongs to");
    rig.try_catch_up().await.failed().says("target t belongs to");
}

#[tokio::test]
async fn a_new_schema_waits_for_a_resync_and_leaves_the_old_target() {
    let (mut rig, [first, _]) = rig(Server::sink()).await;
    *rig.table() = json!({"name": format!("{first}.t")});
    rig.converge().await;
    rig.table()["targetSchema"] = json!("To $(database)");
    rig.try_catch_up().await.failed().says("give it a revision above 0");
    rig.spec["resync"] = json!([{"revision": 1}]);
    rig.catch_up().await;
    expect_equal(&mut rig, &[first]).await;
    rig.compare("t").await.unwrap();
}

#[tokio::test]
async fn a_target_on_the_sources_server_is_not_synced_in_turn() {
    let (mut rig, [first, _]) = rig(Server::shared(Version::MySql84)).await;
    *rig.table() = json!({"name": format!("{first}.t"), "targetSchema": "$(database)"});
    rig.call(&["check"]).await.failed().says("it is its own target");

    *rig.table() = json!({"pattern": format!(r"(To )*{first}\..*"), "targetSchema": "To $(database)"});
    let (worker, target) = (rig.start(), target(&rig, &first));
    rig.await_phase("t", "Streaming").await;
    rig.source.run("INSERT t VALUES (5, 50)").await;
    eventually("the row arrives", async || rig.compare_with(&first, "t", &target).await).await;
    worker.stop().await;
    assert!(rig.catch_up().await.stdout.contains("1 table,"));
    rig.call(&["verify"]).await.succeeded();
}

#[tokio::test]
async fn a_table_is_its_own_target_in_any_case_where_the_server_folds_names() {
    let server = Arc::new(Server::start(Version::MySql57, &["--lower-case-table-names=1"]));
    let mut rig = Rig::between(server.clone(), server).await;
    rig.source.run("CREATE TABLE t (id INT PRIMARY KEY); INSERT t VALUES (1)").await;
    rig.table()["targetSchema"] = json!(rig.database.to_uppercase());
    rig.spec["sink"]["existingRows"] = json!("Delete");
    rig.call(&["check"]).await.failed().says("it is its own target");
    rig.try_catch_up().await.failed().says("it is its own target");
}
