//! The release is killed in the middle of its work, and today's code goes on from its ledger with no new copy.

use std::sync::Arc;

use serde_json::json;

use super::program;
use crate::support::{Client, PASSWORD, Rig, Server, Version, numbers};

/// The tables that the release has copied. Today's code may describe them in more detail, which is no change.
const MYSQL_TABLES: &str = "
    CREATE TABLE parent (id INT PRIMARY KEY, n INT, name VARCHAR(9) DEFAULT 'é' COMMENT 'c', KEY (name(3)));
    CREATE TABLE child (id INT AUTO_INCREMENT PRIMARY KEY, parent INT,
        FOREIGN KEY (parent) REFERENCES parent (id) ON DELETE CASCADE);
    CREATE TABLE typed (id INT PRIMARY KEY, n INT, mood ENUM('sad', 'happy') DEFAULT 'sad', j JSON, price DECIMAL(6, 2),
        at TIMESTAMP(3) NULL, latin TEXT CHARSET latin1, twice INT AS (id * 2));
    CREATE TABLE keyless (id INT, n INT);
    CREATE TABLE parted (id INT PRIMARY KEY, n INT) PARTITION BY HASH (id) PARTITIONS 2";

const POSTGRES_TABLES: &str = "
    CREATE TYPE mood AS ENUM ('sad', 'happy'); CREATE TYPE place AS (city text, mood mood);
    CREATE TABLE parent (id int PRIMARY KEY, n int, name varchar(9) DEFAULT 'é'); CREATE INDEX ON parent (name);
    CREATE TABLE child (id serial PRIMARY KEY, parent int REFERENCES parent ON DELETE CASCADE);
    CREATE TABLE typed (id int PRIMARY KEY, n int, mood mood DEFAULT 'sad', place place DEFAULT '(Oslo,happy)',
        j jsonb, price numeric(6, 2), at timestamptz DEFAULT now(), list int[] DEFAULT '{1}', cash money);
    CREATE TABLE keyless (id int, n int); ALTER TABLE keyless REPLICA IDENTITY FULL;
    CREATE TABLE parted (id int PRIMARY KEY, n int) PARTITION BY HASH (id);
    CREATE TABLE parted_0 PARTITION OF parted FOR VALUES WITH (MODULUS 1, REMAINDER 0)";

const COPIED: [&str; 4] = ["parent", "typed", "keyless", "parted"];

/// Each names a table that the release is copying by that strategy.
const STRATEGIES: [&str; 5] = ["Even", "Uneven", "Sampling", "ZoneMap", "Hash"];

const GENERATIONS: &str = "SELECT name, generation FROM _tablesync_tables ORDER BY id";

async fn copy_first_tables(rig: &mut Rig) {
    rig.source.run(if rig.source.is_postgres() { POSTGRES_TABLES } else { MYSQL_TABLES }).await;
    for table in COPIED {
        rig.source.run(&format!("INSERT INTO {table} (id, n) VALUES (1, 0), (2, 0), (3, 0)")).await;
    }
    rig.source.run("INSERT INTO child (parent) VALUES (1), (2), (3)").await;
    rig.converge().await;
    // This leaves the traces of a followed change, and of a check, in the ledger.
    rig.source.run("ALTER TABLE typed ADD added INT DEFAULT 7").await;
    rig.converge().await;
    rig.call(&["verify"]).await.succeeded();
}

/// Gives the connections, each with the statement that ends its transaction.
async fn prepare_transactions(rig: &mut Rig) -> Vec<(Client, String)> {
    let mut prepared = Vec::new();
    for (id, outcome) in [(10, "COMMIT"), (11, "ROLLBACK")] {
        let mut client = rig.source_server.client_in(&rig.database).await;
        let work = format!("INSERT typed (id) VALUES ({id}); INSERT keyless (id) VALUES ({id})");
        client.run(&format!("XA START '{id}'; {work}; XA END '{id}'; XA PREPARE '{id}'")).await;
        prepared.push((client, format!("XA {outcome} '{id}'")));
    }
    rig.converge().await;
    assert_eq!(rig.sink.count("SELECT COUNT(DISTINCT name) FROM _tablesync_prepared").await, 2);
    prepared
}

async fn kill_inside_a_copy(rig: &mut Rig) {
    for strategy in STRATEGIES {
        let table = strategy.to_lowercase();
        let create = format!("CREATE TABLE {table} (id INT PRIMARY KEY, n INT)");
        rig.source.run(&format!("{create}; INSERT INTO {table} SELECT n, 0 FROM {}", numbers(600))).await;
        let snapshot = json!({"strategy": strategy, "splitSize": 20, "sampling": {"inverseRate": 2}});
        let entry = json!({"name": rig.full_name(&table), "snapshot": snapshot});
        rig.spec["sources"][0]["tables"].as_array_mut().unwrap().push(entry);
    }
    rig.spec["snapshot"] = json!({"maxRowsPerSecond": 20, "readers": 2});
    let mut worker = rig.start();
    rig.await_count("SELECT COUNT(*) FROM _tablesync_tables WHERE stage <> 'Stale'", 10).await;
    rig.await_count("SELECT SUM(rows_copied) FROM _tablesync_tables", 40).await;
    worker.kill().await;
    assert!(rig.sink.count("SELECT COUNT(*) FROM _tablesync_splits").await > 0);
    rig.spec["snapshot"] = json!({"readers": 2});
}

async fn converge_with_no_new_copy(rig: &mut Rig, generations: &[Vec<String>]) {
    let log = rig.converge().await.stderr;
    assert!(!log.contains("copying a table") && !log.contains("holding a table"), "{log}");
    assert_eq!(rig.sink.rows(GENERATIONS).await, generations, "{log}");
}

async fn upgrade(source: Arc<Server>, sink: Arc<Server>) {
    let mut rig = Rig::between(source, sink).await;
    let today = std::mem::replace(&mut rig.program, program());
    // The claims of the killed worker last this long.
    rig.spec["sink"][rig.sink_server.dialect()]["connectTimeout"] = json!("5s");
    copy_first_tables(&mut rig).await;
    let prepared = if rig.source.is_postgres() { Vec::new() } else { prepare_transactions(&mut rig).await };
    kill_inside_a_copy(&mut rig).await;
    let generations = rig.sink.rows(GENERATIONS).await;

    for table in COPIED.map(String::from).into_iter().chain(STRATEGIES.map(str::to_lowercase)) {
        // The prepared rows are locked, and a table with no key cannot be searched past them.
        let update =
            if table == "keyless" { String::new() } else { format!("; UPDATE {table} SET n = 1 WHERE id = 1") };
        rig.source.run(&format!("INSERT INTO {table} (id, n) VALUES (1000, 1){update}")).await;
    }
    rig.source.run("DELETE FROM even WHERE id IN (2, 599); DELETE FROM parent WHERE id = 2").await;

    rig.program = today;
    // These write nothing, so they must read the ledger in the release's format.
    assert_eq!(rig.status().await["totals"]["tables"], 10);
    rig.call(&["check"]).await.succeeded();
    converge_with_no_new_copy(&mut rig, &generations).await;

    for (mut client, outcome) in prepared {
        client.run(&outcome).await;
    }
    converge_with_no_new_copy(&mut rig, &generations).await;
    rig.source.run("ALTER TABLE typed ADD later INT DEFAULT 8; UPDATE typed SET n = 2").await;
    converge_with_no_new_copy(&mut rig, &generations).await;
    rig.call(&["verify"]).await.succeeded();

    // It would pass over what today's code keeps there.
    rig.program = program();
    rig.try_catch_up().await.failed().says("Run a newer TableSync");
}

/// On a shared server, the end of a prepared transaction would make other tests' syncs copy again.
fn own(version: Version) -> Arc<Server> {
    Arc::new(Server::start(version, &[]))
}

#[tokio::test]
async fn with_gtids() {
    upgrade(own(Version::MySql84), Server::sink()).await;
}

#[tokio::test]
async fn with_file_positions_into_postgres() {
    upgrade(own(Version::MySql57), Server::shared(Version::Postgres)).await;
}

#[tokio::test]
async fn within_mariadb() {
    upgrade(own(Version::MariaDb), Server::shared(Version::MariaDb)).await;
}

#[tokio::test]
async fn from_postgres() {
    upgrade(Server::shared(Version::Postgres), Server::sink()).await;
}

#[tokio::test]
async fn within_postgres() {
    upgrade(Server::shared(Version::Postgres), Server::shared(Version::Postgres)).await;
}

#[tokio::test]
async fn orphans_that_the_release_left_are_removed() {
    let mut rig = Rig::new(Version::MySql84).await;
    let today = std::mem::replace(&mut rig.program, program());
    copy_first_tables(&mut rig).await;
    rig.source.run("DELETE FROM parent WHERE id = 2").await;
    rig.catch_up().await;
    assert_eq!(rig.sink.count("SELECT COUNT(*) FROM child WHERE parent = 2").await, 1);
    let generations = rig.sink.rows(GENERATIONS).await;
    rig.program = today;
    converge_with_no_new_copy(&mut rig, &generations).await;
}

#[tokio::test]
async fn a_table_that_has_lost_its_grant_holds_up_no_other() {
    let mut rig = Rig::new(Version::MySql84).await;
    let today = std::mem::replace(&mut rig.program, program());
    let user = format!("{}_narrow", rig.database);
    let setup = format!(
        "CREATE TABLE a (id INT PRIMARY KEY); CREATE TABLE b LIKE a; CREATE USER {user} IDENTIFIED BY '{PASSWORD}';
         GRANT SELECT ON a TO {user}; GRANT SELECT ON b TO {user}; GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO {user}"
    );
    rig.source.run(&setup).await;
    rig.user.clone_from(&user);
    rig.converge().await;
    rig.source.run(&format!("REVOKE SELECT ON b FROM {user}; INSERT a VALUES (1)")).await;
    rig.program = today;
    rig.try_catch_up().await.failed().says("GRANT SELECT");
    rig.compare("a").await.unwrap();
}

#[tokio::test]
async fn an_excluded_generated_column_is_no_change_now_that_it_has_a_type() {
    let mut rig = Rig::between(Server::shared(Version::Postgres), Server::sink()).await;
    let today = std::mem::replace(&mut rig.program, program());
    let table = "CREATE TABLE t (id int PRIMARY KEY, n int, twice int GENERATED ALWAYS AS (n * 2) STORED)";
    rig.source.run(&format!("{table}; INSERT INTO t VALUES (1, 1)")).await;
    *rig.table() = json!({"name": rig.full_name("t"), "excludeColumns": ["twice"]});
    rig.spec["schemaChanges"] = json!("Hold");
    rig.catch_up().await;
    let generations = rig.sink.rows(GENERATIONS).await;

    rig.program = today;
    let worker = rig.start();
    for change in ["UPDATE t SET n = 2", "CREATE INDEX ON t (n); UPDATE t SET n = 3"] {
        rig.source.run(change).await;
        let n = rig.source.value("SELECT n FROM t").await;
        rig.await_count(&format!("SELECT COUNT(*) FROM t WHERE n = {n}"), 1).await;
    }
    worker.stop().await;
    rig.catch_up().await;
    assert_eq!(rig.sink.rows(GENERATIONS).await, generations);
}

#[tokio::test]
async fn a_flag_that_the_release_has_copied_is_known_as_one() {
    let mut rig = Rig::between(Server::shared(Version::MySql84), Server::shared(Version::Postgres)).await;
    let today = std::mem::replace(&mut rig.program, program());
    rig.source.run("CREATE TABLE t (id INT PRIMARY KEY, paid BOOL); INSERT t VALUES (1, 1)").await;
    rig.catch_up().await;
    rig.program = today;
    rig.sink.run("ALTER TABLE t ALTER paid TYPE boolean USING paid = 1").await;
    rig.spec["sink"]["types"] = json!({"tinyint(1)": "boolean", "tinyint": "smallint"});
    for _ in 0..2 {
        assert!(!rig.catch_up().await.stderr.contains("again"));
    }
}
