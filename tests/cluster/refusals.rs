//! Edits that cannot take effect, and objects that the cluster refuses.

use serde_json::{Value, json};
use tablesync::api::TableSyncStatus;

use crate::databases::{mysql, seeded};
use crate::namespace::{Namespace, lives, manifest, until};
use crate::programs::{assert_has, attempt, words};

const WORKERS: &str = "tablesync.dev/sync";

/// Through kubectl, since the typed client cannot read every spec that the API server takes.
async fn stalls(namespace: &Namespace, reason: &str) {
    let fields =
        r#"{.metadata.generation},{.status.observedGeneration},{.status.conditions[?(@.status=="True")].reason}"#;
    until(&format!("it stalls with {reason}"), async || {
        let found = namespace.kubectl(&format!("get tablesync shop -o jsonpath={fields}"));
        let parts: Vec<_> = found.split(',').collect();
        if parts[0] == parts[1] && parts[2] == reason { Ok(()) } else { Err(found) }
    })
    .await;
}

// With no Secret, a worker runs and needs no database.
#[tokio::test]
async fn suspend_stops_the_workers_and_changes_nothing_else() {
    let namespace = Namespace::with_operator("suspend").await;
    let valid = manifest("shop", &[("eu", "shop")], "sink");
    namespace.apply(&valid);
    namespace.running(WORKERS, 1).await;
    let deployment = namespace.kubectl(&format!("get deployments --selector {WORKERS} -o name"));
    let shape = || namespace.kubectl(&format!("get {deployment} -o jsonpath={{.metadata.uid}}{{.spec.template}}"));
    let before = shape();

    let edits: [(fn(&mut Value), _); 4] = [
        (|spec| spec["worker"] = json!({"labels": {"team": "data eng"}}), "ApplyFailed"),
        (|spec| spec["worker"] = json!({"resources": {"requests": {"cpu": 2}, "limits": {"cpu": 1}}}), "ApplyFailed"),
        (|spec| spec["sources"][0]["exclude"] = json!(["(open"]), "InvalidSpec"),
        (
            |spec| {
                spec["mode"] = json!("StreamOnly");
                spec["sources"][0]["startAt"] = json!({"type": "Time", "time": "9999-12-31T23:59:59Z"});
            },
            "InvalidSpec",
        ),
    ];
    for (edit, reason) in edits {
        let mut sync = valid.clone();
        edit(&mut sync["spec"]);
        for (suspend, pods) in [(true, 0), (false, 1)] {
            sync["spec"]["suspend"] = json!(suspend);
            namespace.apply(&sync);
            stalls(&namespace, reason).await;
            namespace.running(WORKERS, pods).await;
            assert_eq!(shape(), before);
        }
    }

    namespace.apply(&valid);
    namespace.reaches_unstalled("shop", "Reconciling", "SecretMissing").await;
    namespace.enforce(("apps", "deployments"), "false");
    let edit = format!("--namespace {} label {deployment} tried=yes --dry-run=server", namespace.name);
    until("the policy holds", async || attempt("kubectl", &words(&edit), "").map_or(Ok(()), Err)).await;
    namespace.suspend("shop").await;
    namespace.running(WORKERS, 0).await;
}

#[tokio::test]
async fn a_refused_source_holds_up_no_other() {
    let namespace = Namespace::with_operator("one-refused").await;
    namespace.apply(&manifest("shop", &[("eu", "a"), ("us", "b"), ("old", "c")], "sink"));
    namespace.running(WORKERS, 3).await;
    let of = async |source: &str| lives(&namespace.running(&format!("tablesync.dev/source={source}"), 1).await);
    let (eu, us) = (of("eu").await, of("us").await);

    namespace.enforce(("apps", "deployments"), "object.metadata.labels['tablesync.dev/source'] != 'eu'");
    let edit =
        format!("--namespace {} label deployments -l tablesync.dev/source=eu a=b --dry-run=server", namespace.name);
    until("the policy holds", async || attempt("kubectl", &words(&edit), "").map_or(Ok(()), Err)).await;
    namespace.apply(&manifest("shop", &[("eu", "x"), ("us", "y"), ("new", "z")], "sink"));
    assert_has(&namespace.condition("shop", "Stalled", "ApplyFailed").await, "source eu: ");
    let others_run = |status: &TableSyncStatus| {
        let reasons = status.sources.iter().filter_map(|source| source.reason.as_deref());
        reasons.eq(["ApplyFailed", "SecretMissing", "SecretMissing"])
    };
    namespace.status("shop", "the other sources run the new spec", others_run).await;
    namespace.running("tablesync.dev/source=old", 0).await;
    assert_eq!(of("eu").await, eu);
    assert_ne!(of("us").await, us);
    // The worker that goes on keeps the ConfigMap that it mounts.
    let mounted = namespace.kubectl("get pods -l tablesync.dev/source=eu -o jsonpath={..volumes[0].configMap.name}");
    namespace.kubectl(&format!("get configmap {mounted}"));
}

#[tokio::test]
async fn a_corrected_spec_is_not_stalled_and_refused_snapshot_pods_are_told() {
    let server = mysql();
    let (source, (sink, _)) = (seeded(&server, "large", 20_000).await, server.database("sink").await);
    let namespace = Namespace::with_operator("quota").await;
    namespace.apply_logins(server.port);
    namespace.running("app.kubernetes.io/component=operator", 1).await;
    let limits = json!({"limits": [{"type": "Container", "max": {"memory": "512Mi"}}]});
    namespace.apply(&json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "small"}, "spec": limits}));
    // One is the operator's.
    namespace.kubectl("create quota few --hard pods=2");
    let mut sync = manifest("large", &[("eu", &source)], &sink);
    sync["spec"]["snapshot"] = json!({"workers": 3, "readers": 1, "splitSize": 100, "maxRowsPerSecond": 50});
    sync["spec"]["worker"] = json!({"resources": {"limits": {"memory": "1Gi"}}});
    namespace.apply(&sync);
    assert_has(&namespace.condition("large", "Stalled", "PodRefused").await, "512Mi");

    sync["spec"]["worker"] = json!({"resources": {"limits": {"memory": "256Mi"}}});
    namespace.apply(&sync);
    namespace.reaches_unstalled("large", "Ready", "Snapshotting").await;
    let failure = |status: &TableSyncStatus| status.sources[0].snapshot_pod_failure.clone();
    let status = namespace.status("large", "the Job's pods are missed", |it| failure(it).is_some()).await;
    assert_has(&failure(&status).unwrap(), "exceeded quota: few");
    assert_has(&namespace.event("SnapshotPodFailed").await, "lacks 2 of its pods");

    // The quota counts the old pod against the new one for a moment.
    sync["spec"]["snapshot"] = json!({});
    namespace.apply(&sync);
    namespace.reaches_unstalled("large", "CaughtUp", "CaughtUp").await;
    assert_eq!(failure(&namespace.sync("large").await.status.unwrap()), None);
}
