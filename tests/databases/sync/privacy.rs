//! A column that is excluded, left out or masked stays out of the sink, whatever becomes of its name.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::support::{Ended, Rig, Version, numbers};

const SECRET: &str = "hunter2";

/// One table for each name. The entry's settings apply to all.
async fn synced(version: Version, tables: &[&str], entry: Value) -> Rig {
    let mut rig = Rig::new(version).await;
    for table in tables {
        let create = format!("CREATE TABLE {table} (id INT PRIMARY KEY, note VARCHAR(20), secret VARCHAR(20))");
        rig.source.run(&format!("{create}; INSERT INTO {table} VALUES (1, 'note', '{SECRET}')")).await;
    }
    rig.table().as_object_mut().unwrap().extend(entry.as_object().unwrap().clone());
    rig.catch_up().await;
    rig
}

fn excluding() -> Value {
    json!({"excludeColumns": ["secret"]})
}

/// Looks at the program's output, and at every table of the sink and the ledger.
async fn assert_kept_out(rig: &mut Rig, output: &str) {
    let mut all = output.to_owned();
    for table in rig.sink.tables().await {
        all += &rig.sink.rows(&format!("SELECT * FROM {table}")).await.concat().join(" ");
    }
    for spelling in [SECRET.into(), hex::encode(SECRET), BASE64_STANDARD.encode(&SECRET[..6])] {
        assert!(!all.contains(&spelling), "{spelling} is in {all}");
    }
}

/// Each table is named with the words that its hold must have.
async fn expect_holds(rig: &mut Rig, holds: &[(&str, &str)]) -> Ended {
    let ended = rig.try_catch_up().await.failed().says(&format!(" {} held", holds.len()));
    for (table, words) in holds {
        let head = format!("table {} is held", rig.full_name(table));
        assert!(ended.stderr.lines().any(|it| it.contains(&head) && it.contains(words)), "{table}: {}", ended.stderr);
    }
    assert_kept_out(rig, &ended.text()).await;
    ended
}

#[tokio::test]
async fn a_mysql_rename_is_found_on_every_way_to_a_new_copy() {
    let names = ["checked", "later", "swapped", "ghost", "unlogged", "rebuilt", "asked", "parked", "harmless", "grown"];
    let mut rig = synced(Version::MySql84, &names, excluding()).await;
    let (rename, check) = ("CHANGE secret old VARCHAR(20), ADD secret VARCHAR(20)", "CHECK (1 = 1)");
    let swap = |table: &str, new: &str, change: &str, columns: &str| {
        format!(
            "CREATE TABLE {new} LIKE {table}; ALTER TABLE {new} {change}; INSERT {new} ({columns}) SELECT * FROM {table}; \
             RENAME TABLE {table} TO _{table}_del, {new} TO {table}; DROP TABLE _{table}_del"
        )
    };
    let migrations = [
        format!("ALTER TABLE checked {rename} {check}"),
        // The catalog is read for the first statement, when the others have left it looking as it did.
        "ALTER TABLE later CONVERT TO CHARACTER SET utf8mb4; ALTER TABLE later DROP note; \
         ALTER TABLE later RENAME COLUMN secret TO note; ALTER TABLE later ADD secret VARCHAR(20)"
            .into(),
        "ALTER TABLE swapped RENAME COLUMN secret TO note, RENAME COLUMN note TO secret".into(),
        swap("ghost", "_ghost_gho", rename, "id, note, old"),
        swap("rebuilt", "_rebuilt_old", rename, "id, note, old"),
        format!(
            "SET sql_log_bin = 0; ALTER TABLE unlogged {rename}; SET sql_log_bin = 1; INSERT unlogged (id) VALUES (2)"
        ),
        format!("ALTER TABLE asked {rename}; ALTER TABLE parked {rename}"),
        format!("ALTER TABLE harmless ADD a VARCHAR(20) {check} AFTER note; ALTER TABLE harmless ADD b TEXT {check}"),
        swap("grown", "_grown_gho", "ADD a VARCHAR(20) AFTER note", "id, note, secret"),
    ];
    rig.source.run(&migrations.join("; ")).await;
    rig.spec["resync"] = json!([{"table": ".*(asked|rebuilt)", "revision": 1}]);
    rig.spec["sources"][0]["exclude"] = json!([".*parked"]);
    let (certain, possible) = ("an excluded column was renamed to old", "may have been renamed to old");
    let mut holds = vec![("later", "was renamed to note"), ("swapped", "was renamed to note")];
    holds.extend([("checked", certain), ("ghost", certain), ("asked", certain)]);
    holds.extend([("unlogged", possible), ("rebuilt", possible)]);
    expect_holds(&mut rig, &holds).await;
    rig.sink.run("SELECT harmless.b, grown.a FROM harmless, grown").await;

    // A resync alone lets out nothing that is known to be private.
    rig.spec["sources"][0]["exclude"] = json!([]);
    rig.spec["resync"] = json!([{"table": ".*(checked|asked)", "revision": 2}, {"table": ".*rebuilt", "revision": 1}]);
    holds.push(("parked", certain));
    expect_holds(&mut rig, &holds).await;
    rig.call(&["check"]).await.failed().says(certain).says(possible);

    let entry =
        |pattern: &str, column: &str| json!({"pattern": rig.full_name(pattern), "excludeColumns": ["secret", column]});
    rig.spec["sources"][0]["tables"] =
        json!([entry("(later|swapped)", "note"), entry("(checked|ghost|unlogged|rebuilt|asked|parked)", "old")]);
    rig.spec["resync"] = json!([{"revision": 3}]);
    let ended = rig.catch_up().await;
    assert_kept_out(&mut rig, &ended.text()).await;
}

#[tokio::test]
async fn a_postgres_rename_is_found_on_every_way_to_a_new_copy() {
    let mut rig = synced(Version::Postgres, &["rewritten", "swapped", "replaced", "harmless"], excluding()).await;
    let migrations = format!(
        "ALTER TABLE rewritten RENAME secret TO old; ALTER TABLE rewritten ADD secret uuid DEFAULT gen_random_uuid(); \
         ALTER TABLE swapped RENAME secret TO x; ALTER TABLE swapped RENAME note TO secret; ALTER TABLE swapped RENAME x TO note; \
         CREATE TABLE new AS SELECT id, note, secret AS old, secret FROM replaced; ALTER TABLE new ADD PRIMARY KEY (id); \
         DROP TABLE replaced; ALTER TABLE new RENAME TO replaced; \
         ALTER TABLE harmless DROP secret, ADD a text DEFAULT random()::text; ALTER TABLE harmless ADD secret text DEFAULT '{SECRET}'"
    );
    rig.source.run(&migrations).await;
    let holds =
        [("rewritten", "was renamed to old"), ("swapped", "was renamed to note"), ("replaced", "renamed to old")];
    for _and_after_a_restart in 0..2 {
        expect_holds(&mut rig, &holds).await;
    }
    rig.sink.run("SELECT a FROM harmless").await;
}

#[tokio::test]
async fn a_column_that_a_query_masks_does_not_come_through_under_another_name() {
    let query = json!({"query": "SELECT id, note, SHA2(secret, 256) AS mask FROM t"});
    let mut rig = synced(Version::MariaDb, &["t"], query).await;
    rig.source.run("ALTER TABLE t CHANGE secret note VARCHAR(20), CHANGE note secret VARCHAR(20)").await;
    expect_holds(&mut rig, &[("t", "was renamed to note")]).await;
    rig.table()["query"] = json!("SELECT id, secret AS note, SHA2(note, 256) AS mask FROM t");
    rig.spec["resync"] = json!([{"revision": 1}]);
    let ended = rig.catch_up().await;
    assert_kept_out(&mut rig, &ended.text()).await;
}

#[tokio::test]
async fn with_no_log_the_user_says_whether_a_new_column_is_private() {
    let mut rig = synced(Version::MySql84, &["t"], excluding()).await;
    rig.source.run("ALTER TABLE t ADD extra VARCHAR(20) AFTER note").await;
    (rig.spec["mode"], rig.spec["resync"]) = (json!("SnapshotOnly"), json!([{"revision": 1}]));
    expect_holds(&mut rig, &[("t", "a revision above 1")]).await;
    rig.spec["resync"] = json!([{"revision": 2}]);
    rig.catch_up().await;
    rig.sink.run("SELECT extra FROM t").await;
}

#[tokio::test]
async fn a_hold_that_the_first_release_stored_outlasts_a_resync() {
    let mut rig = synced(Version::MySql84, &["t"], excluding()).await;
    rig.source
        .run("SET sql_log_bin = 0; ALTER TABLE t DROP note, CHANGE secret note VARCHAR(20), ADD secret VARCHAR(20)")
        .await;
    let message = "an excluded column was renamed to note. Put that name in excludeColumns. To copy it again, give it a \
        revision above 0 in spec.resync";
    let hold = json!({"reason": "ColumnNotFound", "message": message});
    rig.sink.run(&format!("UPDATE _tablesync_tables SET stage = 'Stale', hold = '{hold}'")).await;
    for revision in 1..=2 {
        rig.spec["resync"] = json!([{"revision": revision}]);
        expect_holds(&mut rig, &[("t", "was renamed to note")]).await;
    }
}

#[tokio::test]
async fn no_split_names_a_private_value() {
    for version in [Version::MySql84, Version::Postgres] {
        let mut rig = Rig::new(version).await;
        rig.catch_up().await;
        // The private column is the primary key, follows in the key, or is the split column.
        for (table, key) in [("a", "secret"), ("b", "kind, secret"), ("c", "id")] {
            let create = format!("CREATE TABLE {table} (id INT, kind INT, secret VARCHAR(20), PRIMARY KEY ({key}))");
            let fill = format!("INSERT INTO {table} SELECT n, n % 2, CONCAT('{SECRET}', n) FROM {}", numbers(300));
            rig.source.run(&format!("{create}; {fill}")).await;
            if version == Version::Postgres {
                rig.source.run(&format!("ALTER TABLE {table} REPLICA IDENTITY FULL")).await;
            }
        }
        let entry = |table| json!({"name": rig.full_name(table), "key": ["id"], "excludeColumns": ["secret"]});
        rig.spec["sources"][0]["tables"] = json!(["a", "b", "c"].map(entry));
        rig.spec["sources"][0]["tables"][2]["splitColumn"] = json!("secret");
        rig.spec["snapshot"] = json!({"splitSize": 10, "strategy": "Uneven"});
        // A finished split's row is deleted, so the sink keeps a copy of each that it is given.
        rig.sink.run("CREATE TABLE seen (task LONGTEXT)").await;
        for event in ["INSERT", "UPDATE"] {
            let trigger = format!("CREATE TRIGGER on_{event} AFTER {event} ON _tablesync_splits FOR EACH ROW");
            rig.sink.run(&format!("{trigger} INSERT seen VALUES (NEW.task)")).await;
        }
        let output = rig.call(&["plan", "-o", "json"]).await.succeeded().text() + &rig.catch_up().await.text();
        assert_kept_out(&mut rig, &output).await;
        assert!(rig.sink.count("SELECT COUNT(*) FROM seen WHERE task LIKE '%through%'").await > 0);
        for table in ["a", "b", "c"] {
            assert_eq!(rig.sink.count(&format!("SELECT COUNT(*) FROM {table}")).await, 300);
        }
    }
}
