use serde_json::json;

use super::{documented, furnish, resync, rig, shown};
use crate::support::{Rig, Version, numbers};

/// Catches up, and gives the entries that this has added.
async fn added(rig: &mut Rig, change: &str) -> String {
    let last = rig.sink.try_rows("SELECT COALESCE(MAX(_sequence), 0) FROM t_history").await;
    let last = last.map_or("0".into(), |rows| rows.concat().concat());
    rig.source.run(change).await;
    rig.converge().await;
    rig.compare_history("t").await.unwrap();
    let entries =
        "SELECT _op, id, CASE WHEN _op <> 'delete' THEN CONCAT(name, ':', COALESCE(LENGTH(story), 0)) ELSE '-' END";
    shown(rig, &format!("{entries} FROM t_history WHERE _sequence > {last} ORDER BY _sequence")).await
}

async fn each_change_is_there_once_and_in_order(mut rig: Rig) {
    furnish(&mut rig).await;
    rig.table()["history"] = json!({});
    rig.call(&["check"]).await.succeeded();
    assert_eq!(added(&mut rig, "SELECT 1").await, "copy 1 a:9000, copy 2 b:9000, copy 3 c:0");
    let changes = "UPDATE t SET name = 'p' WHERE id = 1; UPDATE t SET name = 'q' WHERE id = 1; \
        UPDATE t SET story = 'short' WHERE id = 1; UPDATE t SET id = 4 WHERE id = 2; DELETE FROM t WHERE id = 4";
    let entries = "update 1 p:9000, update 1 q:9000, update 1 q:5, delete 2 -, insert 4 b:9000, delete 4 -";
    assert_eq!(added(&mut rig, changes).await, entries);
    let versions = documented("Each version").replace("orders", "t").replace("AND n.region = v.region", "");
    rig.sink.run(&versions).await;
    let closed = "SELECT id, name FROM t_versions WHERE valid_to IS NULL ORDER BY id";
    assert_eq!(shown(&mut rig, closed).await, "1 q, 3 c");

    let changes = "UPDATE t SET name = 'r' WHERE id = 3; TRUNCATE t; INSERT INTO t VALUES (1, 'n', ''), (5, 'e', '')";
    let entries = added(&mut rig, changes).await.replace("NULL :0", "NULL NULL");
    assert_eq!(entries, "update 3 r:0, truncate NULL NULL, insert 1 n:0, insert 5 e:0");
    assert_eq!(shown(&mut rig, closed).await, "1 n, 5 e");
    let now = if rig.sink.is_postgres() { "now()" } else { "UTC_TIMESTAMP(6)" };
    let odd = format!(
        "SELECT COUNT(*) FROM t_history WHERE (_position IS NULL) <> (_op = 'copy') \
         OR _committed_at NOT BETWEEN {now} - INTERVAL '10' MINUTE AND {now}"
    );
    assert_eq!(rig.sink.count(&odd).await, 0);

    rig.sink.run("UPDATE t SET name = 'wrong' WHERE id = 5; INSERT INTO t (id) VALUES (9)").await;
    resync(&mut rig);
    assert_eq!(added(&mut rig, "SELECT 1").await, "delete 9 -, copy 5 e:0");

    rig.call(&["forget", "--source", "one", "--delete-rows"]).await.succeeded();
    assert_eq!(rig.sink.count("SELECT COUNT(*) FROM t_history").await, 0);
}
on_all_pairs!(each_change_is_there_once_and_in_order);

async fn it_follows_schema_changes(mut rig: Rig) {
    furnish(&mut rig).await;
    rig.source.run("ALTER TABLE t ADD n SMALLINT, ADD gone INT; UPDATE t SET n = 1, gone = 7").await;
    (rig.table()["history"], rig.spec["schemaChanges"]) = (json!({}), json!("Mirror"));
    added(&mut rig, "SELECT 1").await;
    let widen = if rig.source.is_postgres() { "ALTER m TYPE BIGINT" } else { "MODIFY m BIGINT" };
    for (change, count) in [
        ("ALTER TABLE t ADD tier INT DEFAULT 3", 0),
        ("ALTER TABLE t RENAME COLUMN n TO m", 0),
        (&format!("ALTER TABLE t {widen}; UPDATE t SET m = 5000000000 WHERE id = 3"), 1),
        ("ALTER TABLE t DROP gone", 0),
        ("ALTER TABLE t ADD gone INT DEFAULT 8", 3),
    ] {
        assert_eq!(added(&mut rig, change).await.matches(':').count(), count, "{change}");
    }
    assert_eq!(shown(&mut rig, "SELECT gone FROM t_history WHERE id = 1 ORDER BY _sequence").await, "7, 8");
}
on_all_pairs!(it_follows_schema_changes);

#[tokio::test]
async fn it_is_switched_on_and_off_and_survives_the_loss_of_either_table() {
    let mut rig = rig(Version::MySql84, Version::Postgres).await;
    furnish(&mut rig).await;
    rig.converge().await;
    rig.table()["history"] = json!({});
    assert_eq!(added(&mut rig, "SELECT 1").await, "copy 1 a:9000, copy 2 b:9000, copy 3 c:0");
    assert_eq!(rig.table_status("t").await["copyReason"], "its history needs all rows");

    rig.table().as_object_mut().unwrap().remove("history");
    rig.source.run("DELETE FROM t WHERE id = 1").await;
    rig.converge().await;
    assert_eq!(rig.sink.count("SELECT COUNT(*) FROM t_history").await, 3);
    rig.table()["history"] = json!({});
    assert!(added(&mut rig, "SELECT 1").await.ends_with("copy 2 b:9000, copy 3 c:0"));
    for table in ["t", "t_history"] {
        rig.sink.run(&format!("DROP TABLE {table}")).await;
        assert!(added(&mut rig, "DELETE FROM t WHERE id = 2").await.ends_with("copy 3 c:0"));
    }
}

#[tokio::test]
async fn a_cascade_and_a_bulk_of_changes_are_in_it() {
    let mut rig = rig(Version::MySql84, Version::MySql84).await;
    let tables = "CREATE TABLE p (id INT PRIMARY KEY); INSERT INTO p VALUES (1), (2); \
        CREATE TABLE t (id INT PRIMARY KEY, name VARCHAR(9), story TEXT, doc JSON, p INT, \
        FOREIGN KEY (p) REFERENCES p (id) ON DELETE CASCADE ON UPDATE CASCADE); \
        INSERT INTO t VALUES (1, 'a', '', NULL, 1), (2, 'b', '', NULL, 2)";
    rig.source.run(tables).await;
    rig.table()["history"] = json!({});
    added(&mut rig, "SELECT 1").await;
    assert_eq!(
        added(&mut rig, "UPDATE p SET id = 3 WHERE id = 1; DELETE FROM p WHERE id = 2").await,
        "update 1 a:0, delete 2 -"
    );

    // A decimal inside a document cannot be loaded from a file.
    let rows = format!("INSERT INTO t (id, name, doc) SELECT n + 9, 'x', JSON_ARRAY(1.50) FROM {}", numbers(1500));
    let entries = added(&mut rig, &format!("{rows}; UPDATE t SET doc = '[]' WHERE id > 9")).await;
    assert_eq!(entries.matches(':').count(), 3000);
}

#[tokio::test]
async fn a_table_that_is_something_else_is_no_history() {
    let mut rig = rig(Version::MySql84, Version::MySql84).await;
    rig.source.run("CREATE TABLE a (id INT PRIMARY KEY); CREATE TABLE b (id INT PRIMARY KEY)").await;
    rig.table()["history"] = json!({"target": "both"});
    rig.call(&["check"]).await.failed().says("belongs to the history of");
    rig.try_catch_up().await.failed().says("Set another history.target");
    rig.table()["history"] = json!({"target": "mine_$(table)"});
    rig.sink.run("CREATE TABLE mine_a (id INT)").await;
    rig.try_catch_up().await.failed().says("mine_a is no history table");
    assert_eq!(rig.sink.rows("SHOW COLUMNS FROM mine_a").await.len(), 1);
    rig.source.run("CREATE TABLE log (n INT)").await;
    rig.call(&["check"]).await.failed().says("the changes to a key have no order");
}
