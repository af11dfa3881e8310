//! The statements that gh-ost and pt-online-schema-change send.

use serde_json::json;

use super::Metered;
use crate::support::{Rig, Version};

const TABLE: &str =
    "CREATE TABLE t (id INT NOT NULL, pad VARCHAR(400), n INT NOT NULL DEFAULT 1, PRIMARY KEY (id), KEY (n))";
const GH_OST_SWAP: &str = "CREATE TABLE _t_del (id INT PRIMARY KEY); DROP TABLE IF EXISTS _t_del; \
    RENAME /* gh-ost */ TABLE t TO _t_del, _t_gho TO t; DROP TABLE _t_del";

async fn follows_both_tools(source: Version, sink: Version) {
    let mut sync = Metered::copied(source, sink, TABLE).await;
    // Each step has a worker of its own, so the ledger must remember the shadow.
    sync.follows("CREATE /* gh-ost */ TABLE _t_gho LIKE t").await;
    sync.follows(
        "ALTER /* gh-ost */ TABLE _t_gho CHANGE pad body VARCHAR(500), ADD born DATETIME(6) DEFAULT '2020-01-01'",
    )
    .await;
    // The tool loses one row, changes another and revives a third.
    sync.follows(&format!(
        "INSERT IGNORE _t_gho (id, body, n) SELECT id, IF(id = 8, 'cut', pad), n FROM t WHERE id <> 7; \
         DELETE FROM t WHERE id = 9; {GH_OST_SWAP}; UPDATE t SET born = NULL WHERE id = 1"
    ))
    .await;

    let shown = sync.rig.source.rows("SHOW CREATE TABLE t").await.remove(0).remove(1);
    sync.follows(&format!(
        "{}; ALTER TABLE _t_new DROP n; ALTER TABLE _t_new ADD state ENUM('a', 'b') NOT NULL DEFAULT 'b' FIRST; \
         CREATE TRIGGER pt_osc_t_del AFTER DELETE ON t FOR EACH ROW DELETE IGNORE FROM _t_new WHERE id <=> OLD.id; \
         INSERT LOW_PRIORITY IGNORE _t_new (id, body, born) SELECT id, body, born FROM t; DELETE FROM t WHERE id = 2; \
         RENAME TABLE t TO _t_old, _t_new TO t; DROP TABLE IF EXISTS _t_old; INSERT t (id) VALUES (0)",
        shown.replacen("`t`", "`_t_new`", 1)
    ))
    .await;
}

#[tokio::test]
async fn into_mysql() {
    follows_both_tools(Version::MySql84, Version::MySql84).await;
}

#[tokio::test]
async fn from_mysql_5_7_into_postgres() {
    follows_both_tools(Version::MySql57, Version::Postgres).await;
}

#[tokio::test]
async fn from_mariadb() {
    follows_both_tools(Version::MariaDb, Version::MySql84).await;
}

#[tokio::test]
async fn a_shadow_that_is_not_known_exactly_costs_a_copy() {
    let mut rig = Rig::new(Version::MySql84).await;
    rig.source.run("CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT); INSERT t VALUES (1, 2, 3)").await;
    rig.spec["schemaChanges"] = json!("Mirror");
    rig.converge().await;
    let like = "CREATE TABLE _t_gho LIKE t";
    for making in [
        "CREATE TABLE _t_gho (id INT NOT NULL, b INT, a INT, PRIMARY KEY (id)) CHARSET utf8mb4".into(),
        format!("{like}; ALTER TABLE t ADD c INT FIRST"),
        format!("{like}; DROP TABLE _t_gho; CREATE TABLE _t_gho (a INT, b INT, id INT PRIMARY KEY)"),
        format!("{like}; ALTER TABLE _t_gho DROP PRIMARY KEY, ADD PRIMARY KEY (id, a)"),
    ] {
        let fill = "INSERT _t_gho (id, a, b) SELECT id, a, b FROM t";
        rig.source.run(&format!("{making}; {fill}; {GH_OST_SWAP}; UPDATE t SET a = a + 1")).await;
        rig.converge().await.says("copying a table again, since RENAME TABLE has replaced it");
    }
}

#[tokio::test]
async fn under_the_policy_hold_a_swap_holds_its_table() {
    let mut rig = Rig::new(Version::MySql84).await;
    rig.source.run(&format!("{TABLE}; INSERT t (id) VALUES (1)")).await;
    rig.spec["schemaChanges"] = json!("Hold");
    rig.converge().await;
    rig.source.run(&format!("CREATE TABLE _t_gho LIKE t; {GH_OST_SWAP}")).await;
    rig.try_catch_up().await.failed().says("schemaChanges is Hold");
    assert_eq!(rig.sink.count("SELECT COUNT(*) FROM t").await, 1);
}
