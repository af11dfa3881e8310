//! `onDelete: Release`.

use serde_json::{Value, json};

use crate::databases::{gives, postgres};
use crate::namespace::{INSTALL_FOR_ALL, Namespace, until};
use crate::programs::{assert_has, run};
use crate::support::{Client, Server};

const KEPT: &str = "SELECT (SELECT count(*) FROM pg_replication_slots WHERE database = current_database()) \
    + (SELECT count(*) FROM pg_publication)";

/// A sync of this name that has caught up, and clients of its source and its sink.
async fn synced(namespace: &Namespace, server: &Server, name: &str) -> (Value, Client, Client) {
    let ((from, mut source), (into, sink)) = (server.database("source").await, server.database("sink").await);
    source.run("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)").await;
    let (reader, writer) = (json!({"name": "source-login"}), json!({"name": "sink-login"}));
    let spec = json!({
        "sources": [{"name": "eu", "postgres": {"database": from, "secretRef": reader}, "tables": [{"name": format!("{from}.t")}]}],
        "sink": {"postgres": {"database": into, "schema": into, "secretRef": writer}},
        "onDelete": "Release",
    });
    let sync =
        json!({"apiVersion": "tablesync.dev/v1alpha1", "kind": "TableSync", "metadata": {"name": name}, "spec": spec});
    namespace.apply_logins(server.port);
    namespace.apply(&sync);
    namespace.caught_up(name).await;
    assert_eq!(source.count(KEPT).await, 2);
    (sync, source, sink)
}

async fn no_job_is_left(namespace: &Namespace) {
    until("no Job is left", async || {
        Some(namespace.kubectl("get jobs -o name")).filter(|it| !it.is_empty()).map_or(Ok(()), Err)
    })
    .await;
}

#[tokio::test]
async fn the_slot_goes_with_the_sync_unless_that_is_called_off() {
    let (server, namespace) = (postgres(), Namespace::with_operator("release").await);
    let (mut sync, mut source, mut sink) = synced(&namespace, &server, "shop").await;
    sync["spec"]["onDelete"] = json!("Keep");
    namespace.apply(&sync);
    namespace.kubectl("delete tablesync shop");
    no_job_is_left(&namespace).await;
    assert_eq!(source.count(KEPT).await, 2);

    // Also for a sync that is suspended, and that is deleted while the operator is down.
    sync["spec"]["onDelete"] = json!("Release");
    namespace.apply(&sync);
    namespace.caught_up("shop").await;
    namespace.suspend("shop").await;
    namespace.helm_upgrade("--set replicaCount=0");
    namespace.running("app.kubernetes.io/name=tablesync", 0).await;
    namespace.kubectl("delete tablesync shop --cascade=foreground");
    namespace.helm_upgrade("");
    gives(&mut source, KEPT, "0").await;
    assert_has(&namespace.event("Released").await, "shop: source eu");
    no_job_is_left(&namespace).await;
    assert_eq!(sink.count("SELECT count(*) FROM t").await, 1);
}

#[tokio::test]
async fn it_gives_up_on_a_source_that_is_out_of_reach() {
    let (server, namespace) = (postgres(), Namespace::with_operator("release").await);
    let (_, mut source, _) = synced(&namespace, &server, "shop").await;
    namespace.kubectl("delete secret/source-login tablesync/shop");
    let job = "get jobs -o jsonpath={..spec.suspend}:{..spec.activeDeadlineSeconds}";
    until("the Job runs", async || Some(namespace.kubectl(job)).filter(|it| it != "false:120").map_or(Ok(()), Err))
        .await;
    let job = namespace.kubectl("get jobs -o name");
    namespace.kubectl(&format!(r#"patch {job} --patch {{"spec":{{"activeDeadlineSeconds":5}}}}"#));
    let note = namespace.event("ReleaseFailed").await;
    source.run(note.split_once("Run in its database: ").unwrap().1).await;
    assert_eq!(source.count(KEPT).await, 0);
    no_job_is_left(&namespace).await;
}

#[tokio::test]
async fn a_namespace_goes_with_its_operator_inside() {
    let (server, namespace) = (postgres(), Namespace::with_operator("release").await);
    synced(&namespace, &server, "shop").await;
    run("kubectl", &format!("delete namespace {} --timeout=2m", namespace.name));
}

#[tokio::test]
async fn an_event_outlasts_the_namespace() {
    let (server, namespace) = (postgres(), Namespace::alone("release").await);
    run("helm", &format!("{INSTALL_FOR_ALL} --set replicaCount=1"));
    let (_, mut source, _) = synced(&namespace, &server, "shop").await;
    run("kubectl", &format!("delete namespace {} --timeout=2m", namespace.name));
    let events = format!(
        "get events -n default --field-selector involvedObject.name={} -o jsonpath={{..message}}",
        namespace.name
    );
    let note = until("an Event has the SQL", async || {
        Some(run("kubectl", &events)).filter(|it| !it.is_empty()).ok_or(String::new())
    })
    .await;
    let sql = note.split_once("Run in its database: ").unwrap().1;
    assert_has(
        &run("kubectl", "logs -n tablesync-system --tail=-1 -l app.kubernetes.io/name=tablesync"),
        "pg_drop_replication_slot",
    );
    run("helm", &format!("{INSTALL_FOR_ALL} --set replicaCount=0"));
    source.run(sql).await;
    assert_eq!(source.count(KEPT).await, 0);
}
