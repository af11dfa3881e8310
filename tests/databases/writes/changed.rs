//! A target that changes under a running worker.

use serde_json::json;

use super::{await_hold, await_table, create_tables, postgres, rig};
use crate::support::{Server, Version, numbers};

#[tokio::test]
async fn a_new_unique_key_lets_no_source_overwrite_anothers_row() {
    for sink in [Server::sink(), postgres()] {
        let mut rig = rig(sink).await;
        let table = "(id INT PRIMARY KEY, email VARCHAR(20))";
        rig.source.run(&format!("CREATE TABLE eu {table}; CREATE TABLE us {table}")).await;
        rig.source.run("INSERT eu VALUES (1, 'a@x'); INSERT us VALUES (1, 'b@x')").await;
        let entry = |name| json!({"name": rig.full_name(name), "target": "users", "sourceValue": name});
        rig.spec["sources"][0]["tables"] = json!(["eu", "us"].map(entry));
        rig.spec["sink"]["sourceColumn"] = json!({"name": "region"});
        let worker = rig.start();
        rig.await_count("SELECT COUNT(*) FROM users", 2).await;
        rig.sink.run("CREATE UNIQUE INDEX one_email ON users (email)").await;
        rig.source.run("INSERT us VALUES (2, 'a@x')").await;
        await_hold(&rig, &worker, "us", &["one_email"]).await;
        let rows = rig.sink.rows("SELECT region, id, email FROM users ORDER BY 1").await;
        assert_eq!(rows, [["eu", "1", "a@x"], ["us", "1", "b@x"]]);
    }
}

#[tokio::test]
async fn a_changed_target_takes_exact_rows_or_none() {
    for sink in [Server::sink(), postgres()] {
        let mut rig = rig(sink).await;
        create_tables(&mut rig, &["wider", "emptied", "remade", "ruled", "hidden"]).await;
        rig.source.run("CREATE TABLE rounds (id INT PRIMARY KEY, at DATETIME(6))").await;
        rig.source
            .run("CREATE TABLE merges (k VARCHAR(9) COLLATE utf8mb4_bin PRIMARY KEY); INSERT merges VALUES ('a')")
            .await;
        let worker = rig.start();
        rig.await_equal(&worker).await;
        let changes = if rig.sink.is_postgres() {
            "ALTER TABLE wider ALTER v TYPE bigint; ALTER TABLE rounds ALTER at TYPE timestamp(0); \
             CREATE COLLATION loose (provider = icu, locale = 'und-u-ks-level2', deterministic = false); \
             ALTER TABLE merges ALTER k TYPE varchar(9) COLLATE loose; \
             CREATE RULE nothing AS ON DELETE TO ruled DO INSTEAD NOTHING; \
             ALTER TABLE hidden ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY"
        } else {
            "ALTER TABLE wider MODIFY v BIGINT; ALTER TABLE rounds MODIFY at DATETIME; \
             ALTER TABLE merges MODIFY k VARCHAR(9) COLLATE utf8mb4_general_ci"
        };
        rig.sink.run(changes).await;
        rig.sink.run("TRUNCATE emptied; DROP TABLE remade; CREATE TABLE remade (id INT PRIMARY KEY, v INT)").await;
        rig.source.run("INSERT wider VALUES (2, 2); INSERT emptied VALUES (2, 2); INSERT remade VALUES (2, 2)").await;
        rig.source.run("INSERT rounds VALUES (1, '2025-01-01 10:00:00.25'); INSERT merges VALUES ('A')").await;
        rig.source.run("DELETE FROM ruled; INSERT hidden VALUES (2, 2)").await;
        for table in ["wider", "emptied", "remade"] {
            await_table(&mut rig, &worker, table).await;
        }
        await_hold(&rig, &worker, "rounds", &["column at has a type"]).await;
        await_hold(&rig, &worker, "merges", &["can merge keys"]).await;
        assert_eq!(rig.sink.count("SELECT COUNT(*) FROM rounds").await, 0);
        assert_eq!(rig.sink.rows("SELECT CONCAT(k) FROM merges").await, [["a"]]);
        if rig.sink.is_postgres() {
            await_hold(&rig, &worker, "ruled", &["rule nothing"]).await;
            await_hold(&rig, &worker, "hidden", &["row security"]).await;
        }
        let log = worker.log();
        assert!(!log.lines().any(|line| line.contains("wider") && line.contains("copying a table again")), "{log}");
    }
}

#[tokio::test]
async fn targets_that_are_emptied_together_are_all_filled_again() {
    for sink in [Server::sink(), postgres()] {
        let (mut rig, tables) = (rig(sink).await, ["a", "b", "c"]);
        create_tables(&mut rig, &tables).await;
        let worker = rig.start();
        for table in tables {
            rig.await_phase(table, "Streaming").await;
        }
        rig.sink.run("TRUNCATE a; TRUNCATE b; TRUNCATE c").await;
        rig.source.run("BEGIN; INSERT a VALUES (2, 2); INSERT b VALUES (2, 2); INSERT c VALUES (2, 2); COMMIT").await;
        rig.await_equal(&worker).await;
    }
}

#[tokio::test]
async fn a_value_that_is_cut_holds_its_table_where_the_server_lists_no_warning() {
    let mut rig = rig(Server::unusual(Version::MySql84).await).await;
    for (table, key) in [("keyed", "PRIMARY KEY"), ("keyless", "")] {
        rig.source.run(&format!("CREATE TABLE {table} (id INT {key}, e ENUM('a'), v VARCHAR(9))")).await;
        rig.sink.run(&format!("CREATE TABLE {table} (id INT {key}, e ENUM('a'), v VARCHAR(3))")).await;
        rig.source.run(&format!("INSERT IGNORE {table} VALUES (1, 'none', 'abc'), (2, 'a', 'abc')")).await;
    }
    rig.converge().await;
    rig.source
        .run("INSERT IGNORE keyed VALUES (3, 'none', 'abcd'); INSERT IGNORE keyless VALUES (3, 'none', 'abcd')")
        .await;
    rig.try_catch_up().await.failed().says("keyed is held").says("keyless is held").says("max_error_count");
    assert_eq!(
        rig.sink.count("SELECT COUNT(*) FROM (SELECT id FROM keyed UNION ALL SELECT id FROM keyless) t").await,
        4
    );
}

#[tokio::test]
async fn a_unique_key_on_the_targets_own_column_overwrites_no_row() {
    let mut rig = rig(Server::sink()).await;
    create_tables(&mut rig, &["t", "counted"]).await;
    rig.sink.run("CREATE TABLE t (id INT PRIMARY KEY, v INT, slot INT DEFAULT 7, UNIQUE one_slot (slot))").await;
    rig.sink.run("CREATE TABLE counted (own INT AUTO_INCREMENT PRIMARY KEY, id INT NOT NULL UNIQUE, v INT)").await;
    rig.converge().await;
    rig.source.run("UPDATE t SET v = 5; UPDATE counted SET v = 5; INSERT counted VALUES (2, 2)").await;
    rig.converge().await;
    rig.source.run("INSERT t VALUES (2, 2)").await;
    rig.try_catch_up().await.failed().says("one_slot");
    assert_eq!(rig.sink.rows("SELECT id, v FROM t").await, [["1", "5"]]);
}

#[tokio::test]
async fn a_lasting_duplicate_holds_its_table_alone() {
    let mut rig = rig(postgres()).await;
    create_tables(&mut rig, &["parted", "filling", "deferring", "other"]).await;
    rig.sink
        .run(
            "CREATE TABLE parted (id int PRIMARY KEY, v int) PARTITION BY RANGE (id); \
             CREATE TABLE part PARTITION OF parted DEFAULT; CREATE UNIQUE INDEX one_v ON part (v); \
             CREATE TABLE filling (id int PRIMARY KEY, v int); CREATE TABLE deferring (id int PRIMARY KEY, v int); \
             CREATE TABLE seen (v int CONSTRAINT seen_once UNIQUE); \
             CREATE TABLE later (v int CONSTRAINT later_once UNIQUE DEFERRABLE INITIALLY DEFERRED); \
             CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS \
             $$ BEGIN EXECUTE format('INSERT INTO %I VALUES (%s)', TG_ARGV[0], NEW.v); RETURN NULL; END $$; \
             CREATE TRIGGER note AFTER INSERT ON filling FOR EACH ROW EXECUTE FUNCTION note('seen'); \
             CREATE TRIGGER note AFTER INSERT ON deferring FOR EACH ROW EXECUTE FUNCTION note('later')",
        )
        .await;
    rig.converge().await;
    for table in ["parted", "filling", "deferring", "other"] {
        rig.source.run(&format!("INSERT {table} VALUES (2, 1)")).await;
    }
    for _through_the_log_and_then_the_copy in 0..2 {
        rig.try_catch_up().await.failed().says("one_v").says("seen_once").says("later_once");
        rig.compare("other").await.unwrap();
    }
}

#[tokio::test]
async fn a_duplicate_from_a_mysql_trigger_holds_its_table_alone() {
    let mut rig = rig(Server::sink()).await;
    create_tables(&mut rig, &["t", "other"]).await;
    rig.converge().await;
    rig.sink.run("CREATE TABLE seen (v INT UNIQUE); INSERT seen VALUES (2)").await;
    rig.sink.run("CREATE TRIGGER note AFTER INSERT ON t FOR EACH ROW INSERT seen VALUES (NEW.v)").await;
    rig.source.run(&format!("INSERT t SELECT n + 1, n FROM {}; INSERT other VALUES (2, 2)", numbers(3))).await;
    rig.try_catch_up().await.failed().says("a table that a trigger fills");
    rig.compare("other").await.unwrap();
}

#[tokio::test]
async fn a_foreign_key_on_a_partition_and_a_rule_are_named_by_check() {
    let mut rig = rig(postgres()).await;
    create_tables(&mut rig, &["parted", "ruled"]).await;
    rig.sink
        .run(
            "CREATE TABLE known (v int PRIMARY KEY); CREATE TABLE parted (id int PRIMARY KEY, v int) PARTITION BY RANGE (id); \
             CREATE TABLE part PARTITION OF parted DEFAULT; ALTER TABLE part ADD CONSTRAINT is_known FOREIGN KEY (v) REFERENCES known; \
             CREATE TABLE ruled (id int PRIMARY KEY, v int); CREATE RULE quiet AS ON INSERT TO ruled DO INSTEAD NOTHING",
        )
        .await;
    rig.call(&["check"]).await.failed().says("is_known could refuse").says(r#"DROP RULE "quiet""#);
}
