//! A configured key that no index enforces may come to repeat.

use serde_json::json;

use crate::support::{Rig, Server, Version, numbers};

#[tokio::test]
async fn a_key_that_repeats_after_the_copy_holds_its_table() {
    let changes = [
        ("inserted", "INSERT inserted VALUES ('a', 9)"),
        ("moved", "UPDATE moved SET k = 'a' WHERE k = 'b'"),
        ("equal", "INSERT equal VALUES ('c', 3), ('c', 3)"),
        ("spelled", "INSERT spelled VALUES ('c', 3), ('C', 4)"),
        ("passing", "INSERT passing VALUES ('a', 1); DELETE FROM passing WHERE k = 'a' LIMIT 1"),
        (
            "sound",
            "UPDATE sound SET k = UPPER(k); DELETE FROM sound WHERE v = 1; INSERT sound VALUES ('a', 5), ('c', 6)",
        ),
    ];
    let mut rig = Rig::new(Version::MySql84).await;
    for (table, _) in changes {
        rig.source
            .run(&format!("CREATE TABLE {table} (k CHAR(1), v INT); INSERT {table} VALUES ('a', 1), ('b', 2)"))
            .await;
    }
    rig.table()["key"] = json!(["k"]);
    rig.converge().await;
    rig.source.run(&changes.map(|(_, change)| change).join("; ")).await;
    rig.try_catch_up().await.failed().says("5 held").says("several rows have the same key");
    rig.compare("sound").await.unwrap();
    assert_eq!(rig.sink.rows("SELECT v FROM inserted ORDER BY k").await.concat(), ["1", "2"]);
    assert_eq!(rig.sink.count("SELECT COUNT(*) FROM spelled").await, 2);
    rig.try_catch_up().await.failed().says("4 held");
    rig.compare("passing").await.unwrap();
}

#[tokio::test]
async fn a_key_that_comes_to_repeat_during_the_copy_holds_its_table() {
    let postgres = Server::shared(Version::Postgres);
    let mut rig = Rig::between(Server::shared(Version::MySql84), postgres).await;
    rig.source
        .run(&format!("CREATE TABLE t (k INT, v INT, KEY (k)); INSERT t SELECT n, 0 FROM {}", numbers(200)))
        .await;
    rig.table()["key"] = json!(["k"]);
    rig.spec["snapshot"] = json!({"splitSize": 20, "readers": 1, "maxRowsPerSecond": 100});
    let worker = rig.spawn(&["run", "--until-caught-up"]);
    rig.await_count("SELECT COUNT(*) FROM t", 1).await;
    worker.signal("STOP");
    rig.source.run("INSERT t VALUES (1, 0)").await;
    worker.signal("CONT");
    worker.wait().await.failed().says("several rows have the same key");
}
