//! MariaDB can log an `ALTER` twice: when it starts, and when it commits or fails.

use crate::support::{Rig, Version};

#[tokio::test]
async fn only_an_alter_that_commits_is_followed_and_only_once() {
    let mut rig = Rig::new(Version::MariaDb).await;
    rig.spec["schemaChanges"] = "Mirror".into();
    rig.source.run("CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT); INSERT t VALUES (1, 7, 1), (2, 7, 2)").await;
    rig.converge().await;
    rig.source.run("SET binlog_alter_two_phase = ON").await;
    rig.source.try_rows("ALTER TABLE t DROP b, ADD never INT, ADD UNIQUE (a)").await.unwrap_err();
    rig.source.run("INSERT t VALUES (3, 8, 3); ALTER TABLE t ADD c INT DEFAULT 5, CHANGE a d INT").await;
    rig.source.run("INSERT t VALUES (4, 9, 4, 6)").await;
    rig.converge().await.says(" 0 rows copied");
    assert_eq!(rig.sink.rows("SELECT * FROM t WHERE id = 1").await, [["1", "7", "1", "5"]]);
}
