//! What a spec asks for in vain is told, and a table that cannot be read is not left out in silence.

use serde_json::json;

use crate::support::{PASSWORD, Rig, Version};

#[tokio::test]
async fn every_entry_that_matches_nothing_is_told() {
    let mut rig = Rig::new(Version::MariaDb).await;
    rig.source.run("CREATE TABLE t (id INT PRIMARY KEY); CREATE TABLE _t_old LIKE t; CREATE SEQUENCE counter").await;
    let (all, second) = (rig.table().clone(), rig.full_name("t"));
    rig.spec["sources"][0]["tables"] = json!([{"pattern": "typo"}]);
    rig.catch_up().await;
    rig.call(&["verify"]).await.failed().says("no table to compare");

    rig.spec["sources"][0]["tables"] = json!([all, {"pattern": second, "target": "u"}, {"pattern": "typo"}]);
    rig.spec["sources"][0]["exclude"] = json!(["secrets"]);
    rig.spec["resync"] = json!([{"table": "t", "revision": 1}]);
    for command in [&["check"][..], &["plan"], &["run", "--until-caught-up"], &["verify"], &["status"]] {
        let ended = rig.call(command).await.succeeded().says("the pattern typo matches no table");
        let ended = ended.says("that another entry takes").says("the resync entry t matches no table");
        if command != ["status"] {
            ended
                .says("the exclude entry secrets matches no table")
                .says("counter, which is a sequence")
                .says("_t_old");
        }
    }
    assert_eq!(rig.status().await["sources"][0]["unmatched"].as_array().unwrap().len(), 3);

    rig.spec["sources"][0]["tables"] = json!([{"name": rig.full_name("counter")}]);
    rig.try_catch_up().await.failed().says("sequence");
}

#[tokio::test]
async fn a_matched_table_that_cannot_be_read_whole_is_held_with_its_grant() {
    let mut rig = Rig::new(Version::MySql84).await;
    let user = format!("{}_guest", rig.database);
    for table in ["revoked", "partly", "unread", "dropped"] {
        rig.source
            .run(&format!("CREATE TABLE {table} (id INT PRIMARY KEY, v INT); INSERT {table} VALUES (1, 1)"))
            .await;
    }
    let grants = [("REPLICATION SLAVE, REPLICATION CLIENT", "*.*"), ("SELECT", "revoked"), ("SELECT", "dropped")];
    rig.source.run(&format!("CREATE USER {user} IDENTIFIED BY '{PASSWORD}'")).await;
    for (privilege, on) in grants {
        rig.source.run(&format!("GRANT {privilege} ON {on} TO {user}")).await;
    }
    rig.user.clone_from(&user);
    rig.catch_up().await.says("2 tables");
    let changes = format!(
        "GRANT SELECT (id) ON partly TO {user}; GRANT DELETE ON unread TO {user}; REVOKE SELECT ON revoked FROM {user}; \
         ALTER TABLE revoked DROP PRIMARY KEY, ADD PRIMARY KEY (v); DROP TABLE dropped"
    );
    rig.source.run(&changes).await;
    let mut ended = rig.try_catch_up().await.failed().says("3 tables").says("3 held");
    for table in ["revoked", "partly", "unread"] {
        ended = ended.says(&format!("GRANT SELECT ON `{}`.`{table}`", rig.database));
        rig.source.run(&format!("GRANT SELECT ON {table} TO {user}")).await;
    }
    rig.converge().await;
}
