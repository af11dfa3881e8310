//! Each new copy says why.

use serde_json::json;

use crate::support::{Rig, Server, Version};

const TABLE: &str = "CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(9)); INSERT INTO t VALUES (1, '1')";

async fn expect_reason(rig: &mut Rig, words: &str) {
    let log = rig.converge().await.stderr;
    let reason = rig.table_status("t").await["copyReason"].as_str().unwrap_or_default().to_owned();
    assert!(reason.contains(words), "{words:?} is not in {reason:?}");
    assert!(log.contains(&format!("copying a table again, since {reason}")), "{log}");
}

async fn tells_each_cause(source: Version, sink: Version, changes: &[(&str, &str)]) {
    let mut rig = Rig::between(Server::shared(source), Server::shared(sink)).await;
    rig.source.run(TABLE).await;
    rig.converge().await;
    assert_eq!(rig.table_status("t").await["copyReason"], json!(null));

    rig.spec["resync"] = json!([{"revision": 4}]);
    expect_reason(&mut rig, "its resync revision has risen to 4").await;
    rig.sink.run("DROP TABLE t").await;
    expect_reason(&mut rig, "its target was dropped").await;
    rig.sink.run("ALTER TABLE t ADD CONSTRAINT small CHECK (id < 2)").await;
    rig.source.run("INSERT INTO t VALUES (2, '2')").await;
    rig.try_catch_up().await.failed();
    rig.sink.run("ALTER TABLE t DROP CONSTRAINT small").await;
    expect_reason(&mut rig, "it was held as").await;
    for (statements, words) in changes {
        rig.source.run(statements).await;
        expect_reason(&mut rig, words).await;
    }
}

#[tokio::test]
async fn from_mysql() {
    let changes = [
        ("ALTER TABLE t MODIFY v INT", "may have changed the values of column v"),
        ("ALTER TABLE t ADD made DATETIME DEFAULT NOW()", "the values of its new column made"),
        ("ALTER TABLE t DROP PRIMARY KEY, ADD PRIMARY KEY (v)", "ALTER TABLE has a part that cannot be followed"),
        ("DROP TABLE t; CREATE TABLE t (v INT PRIMARY KEY, id INT, made DATETIME)", "DROP TABLE"),
    ];
    tells_each_cause(Version::MySql84, Version::Postgres, &changes).await;
}

#[tokio::test]
async fn from_postgres() {
    let changes = [("ALTER TABLE t ALTER id TYPE bigint", "a column has another type")];
    tells_each_cause(Version::Postgres, Version::MySql84, &changes).await;
}
