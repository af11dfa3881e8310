//! `SnapshotOnly` ends well only with a target that the source has been.

use serde_json::json;

use crate::support::{Rig, Server, Version, numbers};

/// Its copy takes two seconds.
async fn slow(mut rig: Rig) -> Rig {
    let fill = format!("INSERT INTO t SELECT n, 0 FROM {}", numbers(200));
    rig.source.run(&format!("CREATE TABLE t (id INT PRIMARY KEY, v INT); {fill}")).await;
    rig.spec["mode"] = json!("SnapshotOnly");
    rig.spec["snapshot"] = json!({"splitSize": 20, "readers": 1, "maxRowsPerSecond": 100});
    rig
}

#[tokio::test]
async fn a_change_during_the_copy_is_made_up_for() {
    let with_no_log = Rig::between(Server::sink(), Server::sink()).await;
    for rig in [with_no_log, Rig::new(Version::MySql84).await, Rig::new(Version::Postgres).await] {
        let mut rig = slow(rig).await;
        let worker = rig.start();
        rig.await_count("SELECT COUNT(*) FROM t", 2).await;
        worker.signal("STOP");
        rig.source.run("UPDATE t SET v = v + 1 WHERE id IN (1, 200); DELETE FROM t WHERE id = 2").await;
        worker.signal("CONT");
        worker.wait().await.succeeded().says("the source has changed since the copy");
        rig.compare_all().await.unwrap();
    }
}

#[tokio::test]
async fn a_source_that_never_rests_holds_the_table_until_it_does() {
    let mut rig = slow(Rig::new(Version::MySql84).await).await;
    rig.source.run("CREATE TABLE calm (id INT PRIMARY KEY); INSERT calm VALUES (1)").await;
    let mut worker = rig.start();
    while !worker.has_ended() {
        rig.source.run("UPDATE t SET v = v + 1 WHERE id IN (1, 200); DO SLEEP(0.05)").await;
    }
    worker.wait().await.failed().says("1 held").says("mode: SnapshotAndStream");
    assert_eq!(rig.table_status("t").await["reason"], "SourceChanged");
    rig.source.run("INSERT calm VALUES (2)").await;
    rig.spec["snapshot"] = json!({});
    rig.converge().await;
}
