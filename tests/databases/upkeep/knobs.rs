//! A new revision, rate or throttle reaches a worker that runs.

use serde_json::json;
use tablesync::api::{Phase, SourceReport, Verdict};

use crate::support::{Pod, Rig, Version, numbers};

const TABLES: &str =
    "CREATE TABLE big (id INT PRIMARY KEY); CREATE TABLE a (id INT PRIMARY KEY); INSERT INTO a VALUES (1)";

fn is_checked(revision: i64, verdict: Verdict) -> impl Fn(&SourceReport) -> bool {
    move |report| report.verify.as_ref().is_some_and(|it| (it.revision, it.verdict) == (revision, Some(verdict)))
}

#[tokio::test]
async fn no_claim_is_lost() {
    let mut rig = Rig::new(Version::MySql84).await;
    rig.source.run(TABLES).await;
    rig.table()["pattern"] = json!(rig.full_name("a"));
    rig.catch_up().await;
    rig.source.run(&format!("INSERT INTO big SELECT n FROM {}", numbers(5000))).await;
    rig.table()["pattern"] = json!(rig.full_name(".*"));
    rig.spec["snapshot"] = json!({"splitSize": 100, "maxRowsPerSecond": 10, "readers": 2});
    let pod = Pod::start(&rig);
    rig.await_count("SELECT COUNT(*) FROM big", 1).await;

    // A reader waits for this lock, in the middle of its split.
    rig.sink.run("DELETE FROM a").await;
    let mut blocker = rig.sink_server.client_in(&rig.sink_database).await;
    blocker.run("BEGIN; INSERT INTO big VALUES (2500)").await;
    rig.spec["snapshot"]["maxRowsPerSecond"].take();
    pod.tune(&rig, |_| true).await;
    rig.await_count("SELECT COUNT(*) FROM big WHERE id = 5000", 1).await;
    let claim = "SELECT claim FROM _tablesync_splits WHERE claim IS NOT NULL ORDER BY number LIMIT 1";
    let before = rig.sink.value(claim).await;

    rig.spec["resync"] = json!([{"table": rig.full_name("a"), "revision": 1}]);
    let report = pod.tune(&rig, |report| !report.resynced.is_empty()).await;
    assert_eq!((report.settled, rig.sink.count("SELECT COUNT(*) FROM a").await), (false, 1));
    assert_eq!(rig.sink.value(claim).await, before);
    blocker.run("ROLLBACK").await;

    rig.spec["verify"] = json!({"revision": 1});
    let report = pod.tune(&rig, is_checked(1, Verdict::Equal)).await;
    assert_eq!(report.counters.rows_copied, 5001);
    rig.sink.run("DELETE FROM a").await;
    rig.spec["verify"] = json!({"revision": 2});
    pod.tune(&rig, is_checked(2, Verdict::Different)).await;

    rig.spec["sources"][0]["throttle"] = json!({"maxReplicaLag": "1s"});
    rig.spec["verify"] = json!({"revision": 3});
    pod.tune(&rig, |report| report.problem.iter().any(|it| it.message.contains("cannot tell the lag"))).await;
    assert_eq!(rig.sink.count("SELECT epoch FROM _tablesync_sources").await, 2);
}

#[tokio::test]
async fn a_completed_sync_takes_up_a_resync() {
    let mut rig = Rig::new(Version::MySql84).await;
    rig.source.run(TABLES).await;
    rig.spec["mode"] = json!("SnapshotOnly");
    let pod = Pod::start(&rig);
    pod.tune(&rig, |report| report.phase == Phase::Completed).await;
    rig.source.run("INSERT INTO big VALUES (7)").await;
    rig.spec["resync"] = json!([{"revision": 1}]);
    pod.tune(&rig, |report| report.phase == Phase::Completed).await;
    rig.compare_all().await.unwrap();
}
