use serde_json::json;

use super::{furnish, resync, rig, shown};
use crate::support::{Version, numbers};

#[tokio::test]
async fn they_lead_the_key_and_leave_by_a_pattern() {
    use Version::{MySql84, Postgres};
    for (source, sink) in [(MySql84, MySql84), (MySql84, Postgres), (Postgres, Postgres)] {
        let mut rig = rig(source, sink).await;
        for (tenant, rows) in [("eu_1", 25_000), ("eu_2", 2), ("us_1", 3)] {
            let fill = format!("INSERT INTO {tenant} SELECT n FROM {}", numbers(rows));
            rig.source.run(&format!("CREATE TABLE {tenant} (id INT PRIMARY KEY); {fill}")).await;
        }
        rig.spec["sink"]["sourceColumn"] = json!({"name": "tenant", "first": true});
        rig.spec["sink"]["deletedAtColumn"] = json!({"name": "deleted_at"});
        let entry = rig.table();
        (entry["target"], entry["sourceValue"], entry["history"]) =
            (json!("t"), json!("$(table)"), json!({"target": "h"}));
        rig.catch_up().await;
        let key = format!(
            "SELECT column_name FROM information_schema.key_column_usage WHERE table_schema = '{}' AND table_name = 't' \
             ORDER BY ordinal_position",
            rig.sink_database
        );
        assert_eq!(shown(&mut rig, &key).await, "tenant, id");
        rig.source.run("DELETE FROM eu_1 WHERE id = 1; DELETE FROM us_1 WHERE id = 1").await;
        rig.catch_up().await;
        rig.call(&["verify"]).await.succeeded();

        rig.spec["sources"][0]["exclude"] = json!([rig.full_name("eu_.*")]);
        rig.catch_up().await;
        let (all, eu) = (rig.full_name(".*_1"), rig.full_name("eu_.*"));
        rig.call(&["forget", "--source", "one", "--delete-rows", "--table", &all]).await.failed().says("us_1 has left");
        rig.call(&["forget", "--source", "one", "--delete-rows", "--table", &eu]).await.succeeded().says("2 shares");
        for (table, left) in [("t", "us_1 3"), ("h", "us_1 4")] {
            assert_eq!(shown(&mut rig, &format!("SELECT tenant, COUNT(*) FROM {table} GROUP BY tenant")).await, left);
        }
    }
}

#[tokio::test]
async fn a_target_that_exists_keeps_its_key() {
    for sink in [Version::MySql84, Version::Postgres] {
        let mut rig = rig(Version::MySql84, sink).await;
        furnish(&mut rig).await;
        rig.spec["sink"]["sourceColumn"] = json!({"name": "tenant"});
        rig.converge().await;
        rig.spec["sink"]["sourceColumn"]["first"] = json!(true);
        rig.source.run("DELETE FROM t WHERE id = 1; ALTER TABLE t ADD n INT").await;
        let mut log = rig.converge().await.stderr;
        resync(&mut rig);
        log += &rig.converge().await.stderr;
        assert!(!log.contains("primary key"), "{log}");
    }
}
