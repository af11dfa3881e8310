use std::time::Instant;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use serde_json::json;

use crate::databases::{LiveWrites, equal, gives, mysql, seeded};
use crate::namespace::{Namespace, lives, manifest, task, until};
use crate::programs::run;

/// At this rate the copy would take over five minutes, so it outlasts the steps on a slow machine too.
const ROWS: u32 = 60_000;
const ROWS_PER_SECOND: u64 = 200;
const ALL: &str = "tablesync.dev/sync=large";
const HELPERS: &str = "tablesync.dev/role=snapshot";

#[tokio::test]
async fn three_pods_share_a_table_through_a_deletion_an_upgrade_and_a_freeze() {
    let server = mysql();
    let (source, (sink, mut client)) = (seeded(&server, "large", ROWS).await, server.database("sink").await);
    let namespace = Namespace::with_operator("scale-out").await;
    namespace.apply_logins(server.port);
    let writes = LiveWrites::start(&server, &[&source], ROWS);
    let mut sync = manifest("large", &[("main", &source)], &sink);
    sync["spec"]["snapshot"] =
        json!({"workers": 3, "readers": 1, "splitSize": 200, "maxRowsPerSecond": ROWS_PER_SECOND});
    namespace.apply(&sync);
    let pods = all_three_copy(&namespace).await;
    // Copying blocks no deploy.
    namespace.condition("large", "Ready", "Snapshotting").await;
    assert_the_limit_is_shared(&namespace, &pods).await;

    let victim = namespace.running(HELPERS, 2).await.remove(0);
    namespace.kubectl(&format!("delete pod {} --grace-period=1", victim.name_any()));
    let before = all_three_copy(&namespace).await;

    run("ctr", "--namespace k8s.io images tag --force localhost/tablesync:dev localhost/tablesync:next");
    namespace.helm_upgrade("--set image.tag=next");
    replaced(&namespace, &before).await;
    let before = all_three_copy(&namespace).await;

    // Behind this lock a reader waits with its claim, so the copy can end only if the frozen pod loses that.
    client.run(&format!("LOCK TABLES {source}.items WRITE")).await;
    sync["spec"]["snapshot"]["maxRowsPerSecond"].take();
    namespace.apply(&sync);
    for pod in &before {
        let log = async || {
            Some(namespace.kubectl(&format!("logs {}", pod.name_any()))).filter(|it| it.contains("new settings"))
        };
        until("each pod has the new rate", async || log().await.ok_or(pod.name_any())).await;
    }
    assert_eq!(lives(&namespace.pods(ALL).await), lives(&before));
    let frozen = namespace.running(HELPERS, 2).await.remove(0);
    let address = frozen.status.as_ref().unwrap().pod_ip.as_ref().unwrap();
    let waiting = format!(
        "SELECT COUNT(*) FROM information_schema.processlist WHERE host LIKE '{address}:%' AND state LIKE '%lock'"
    );
    gives(&mut client, &waiting, "1").await;
    task("pause", &frozen).unwrap();
    client.run("UNLOCK TABLES").await;
    namespace.condition("large", "SnapshotComplete", "Copied").await;
    // It wakes up with a claim that is no longer its own, unless the kubelet has already killed it.
    task("resume", &frozen).ok();

    namespace.running(HELPERS, 0).await;
    assert_eq!(namespace.kubectl("get jobs -o name"), "");
    writes.stop();
    equal(&server, &source, &sink, "main").await;
}

async fn replaced(namespace: &Namespace, before: &[Pod]) {
    until("every worker is replaced", async || {
        let now = lives(&namespace.pods(ALL).await);
        if now.is_disjoint(&lives(before)) { Ok(()) } else { Err(format!("{now:?}")) }
    })
    .await;
}

async fn all_three_copy(namespace: &Namespace) -> Vec<Pod> {
    let pods = namespace.running(ALL, 3).await;
    for pod in &pods {
        let copies = async || match namespace.try_metric(pod, "tablesync_splits_copied_total")? {
            0 => Err(pod.name_any()),
            _ => Ok(()),
        };
        until("each pod has copied a split", copies).await;
    }
    pods
}

async fn assert_the_limit_is_shared(namespace: &Namespace, pods: &[Pod]) {
    let copied = || pods.iter().map(|pod| namespace.metric(pod, "tablesync_rows_copied_total")).sum::<u64>();
    let (started, before) = (Instant::now(), copied());
    let enough = async || Some(copied() - before).filter(|rows| *rows >= 12 * ROWS_PER_SECOND).ok_or(String::new());
    let rows = until("twelve seconds' worth is copied", enough).await;
    // Each pod may have had a second's worth in flight at the start.
    let allowed = ROWS_PER_SECOND * (started.elapsed().as_secs() + 1 + 3);
    assert!(rows <= allowed, "{rows} rows in {:?}", started.elapsed());
}
