//! The ways in which a sync can be deleted. With no Secret, its workers run and need no database.

use kube::ResourceExt;
use serde_json::json;

use crate::namespace::{Namespace, lives, manifest, until};

const WORKERS: &str = "tablesync.dev/sync";
const EU: &str = "tablesync.dev/source=eu";

#[tokio::test]
async fn orphans_are_adopted_or_stopped_and_a_foreground_deletion_waits_for_the_pods() {
    let namespace = Namespace::with_operator("deletion").await;
    let all = [("eu", "a"), ("us", "b"), ("asia", "c")];
    namespace.apply(&manifest("shop", &all, "sink"));
    namespace.running(WORKERS, 3).await;
    let eu = lives(&namespace.pods(EU).await);

    namespace.kubectl("delete tablesync shop --cascade=orphan");
    namespace.apply(&manifest("shop", &all[..2], "sink"));
    namespace.running(WORKERS, 2).await;
    assert_eq!(namespace.kubectl("get deployments,configmaps -o name --selector tablesync.dev/source=asia"), "");
    assert_eq!(lives(&namespace.pods(EU).await), eu);

    namespace.kubectl("delete tablesync shop --cascade=orphan");
    let mut sync = manifest("shop", &all[..1], "sink");
    sync["spec"]["suspend"] = json!(true);
    namespace.apply(&sync);
    namespace.condition("shop", "Ready", "Suspended").await;
    namespace.running(WORKERS, 0).await;

    sync["spec"]["suspend"] = json!(false);
    namespace.apply(&sync);
    let pod = namespace.running(WORKERS, 1).await.remove(0).name_any();
    namespace.kubectl(&format!(r#"patch pod {pod} --patch {{"metadata":{{"finalizers":["example.com/slow"]}}}}"#));
    namespace.kubectl("delete tablesync shop --cascade=foreground --wait=false");
    until("the worker has ended", async || {
        let phase = namespace.kubectl(&format!("get pod {pod} -o jsonpath={{.status.phase}}"));
        if phase == "Running" { Err(phase) } else { Ok(()) }
    })
    .await;
    namespace.condition("shop", "Reconciling", "Deleting").await;
    namespace.kubectl(&format!(r#"patch pod {pod} --type merge --patch {{"metadata":{{"finalizers":null}}}}"#));
    namespace.kubectl("wait tablesync/shop --for=delete --timeout=2m");
    assert_eq!(namespace.kubectl(&format!("get pods,deployments,configmaps -o name --selector {WORKERS}")), "");
}
