//! Partitions that leave, as old data does.

use serde_json::json;

use super::Metered;
use crate::support::{Rig, Server, Version};

const MYSQL: &str = "CREATE TABLE t (id INT PRIMARY KEY, pad TEXT) PARTITION BY RANGE (id) (PARTITION a VALUES LESS THAN (200), \
    PARTITION b VALUES LESS THAN (400), PARTITION rest VALUES LESS THAN MAXVALUE)";
const POSTGRES: &str = "CREATE TABLE t (id int PRIMARY KEY, pad text) PARTITION BY RANGE (id); \
    CREATE TABLE a PARTITION OF t FOR VALUES FROM (0) TO (200); CREATE TABLE b PARTITION OF t FOR VALUES FROM (200) TO (400); \
    CREATE TABLE c PARTITION OF t FOR VALUES FROM (400) TO (600); CREATE TABLE rest PARTITION OF t FOR VALUES FROM (600) TO (MAXVALUE)";

#[tokio::test]
async fn from_mysql() {
    for sink in [Version::MySql84, Version::Postgres] {
        let mut sync = Metered::copied(Version::MySql84, sink, MYSQL).await;
        sync.follows("UPDATE t SET pad = '' WHERE id = 1; ALTER TABLE t DROP PARTITION a; INSERT t VALUES (2, 'back')")
            .await;
        sync.follows("ALTER TABLE t TRUNCATE PARTITION b; INSERT t VALUES (201, 'back')").await;
    }
}

#[tokio::test]
async fn from_postgres() {
    for sink in [Version::MySql84, Version::Postgres] {
        let mut sync = Metered::copied(Version::Postgres, sink, POSTGRES).await;
        sync.follows("DROP TABLE a").await;
        // The catalog shows the partition gone while its rows are still to come.
        sync.follows("UPDATE t SET pad = '' WHERE id = 201; ALTER TABLE t DETACH PARTITION b; DROP TABLE b").await;
        sync.follows("TRUNCATE c; INSERT INTO t VALUES (401, 'back')").await;
    }
}

#[tokio::test]
async fn a_partition_that_becomes_unlogged_holds_its_table() {
    let mut rig = Rig::between(Server::shared(Version::Postgres), Server::sink()).await;
    rig.source.run(POSTGRES).await;
    rig.converge().await;
    rig.source.run("ALTER TABLE a SET UNLOGGED; INSERT INTO t VALUES (1)").await;
    rig.try_catch_up().await.failed().says("unlogged");
}

#[tokio::test]
async fn rows_that_the_target_had_before_are_not_removed_with_a_partition() {
    let mut rig = Rig::new(Version::MySql84).await;
    rig.source.run(&format!("{MYSQL}; INSERT t VALUES (1, '')")).await;
    rig.sink.run("CREATE TABLE t (id INT PRIMARY KEY, pad TEXT); INSERT t VALUES (900, 'own')").await;
    rig.spec["sink"]["existingRows"] = json!("Keep");
    rig.catch_up().await;
    rig.source.run("ALTER TABLE t DROP PARTITION a").await;
    rig.try_catch_up().await.failed().says("spec.resync");
    assert_eq!(rig.sink.count("SELECT COUNT(*) FROM t").await, 2);
}
