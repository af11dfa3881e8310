//! `spec.verify`, from a planted difference to its repair.

use serde_json::{Value, json};
use tablesync::api::{Differences, TableSyncStatus};

use crate::databases::{equal, mysql, seeded};
use crate::namespace::{Namespace, manifest};
use crate::programs::{assert_has, attempt};

fn verified(status: &TableSyncStatus) -> (&str, &str) {
    let condition = status.condition("Verified").unwrap();
    (&condition.status, &condition.reason)
}

#[tokio::test]
async fn planted_differences_are_reported_and_then_repaired() {
    let server = mysql();
    let (source, (sink, mut client)) = (seeded(&server, "shop", 500).await, server.database("sink").await);
    let namespace = Namespace::with_operator("verify").await;
    namespace.apply_logins(server.port);
    let with = |verify: Value| {
        let mut sync = manifest("shop", &[("eu", &source)], &sink);
        sync["spec"]["verify"] = verify;
        sync
    };
    let check = async |revision: i64, repair: bool| {
        namespace.apply(&with(json!({"interval": "24h", "revision": revision, "repair": repair})));
        let is_done = |status: &TableSyncStatus| status.verify.as_ref().is_some_and(|it| it.revision == revision);
        namespace.status("shop", &format!("revision {revision} is done"), is_done).await
    };
    let hasty = with(json!({"interval": "999ms"})).to_string();
    assert_has(&attempt("kubectl", &["apply", "-n", &namespace.name, "-f", "-"], &hasty).unwrap_err(), "at least 1s");
    assert_eq!(verified(&check(1, false).await), ("True", "Equal"));

    client.run("DELETE FROM items WHERE id IN (1, 250, 500)").await;
    client.run("INSERT INTO items (id, amount, origin) VALUES (0, 0, 'eu'), (900, 0, 'eu')").await;
    client.run("UPDATE items SET amount = -1 WHERE id BETWEEN 11 AND 14").await;
    let planted = Differences { missing: 3, extra: 2, different: 4, ..Default::default() };
    let counts = "3 missing, 2 extra, 4 different";
    let status = check(2, false).await;
    assert_eq!(verified(&status), ("False", "Different"));
    assert_has(&status.condition("Verified").unwrap().message, counts);
    assert_eq!(status.condition("Ready").unwrap().status, "True");
    assert_eq!(status.tables[0].verification.as_ref().unwrap().sample.len(), 9);
    assert_eq!(status.verify.unwrap().differences, planted);
    let told = format!("source eu: table {source}.items: {counts}");
    assert_eq!(namespace.event("RowsDiffer").await, told);
    let metrics = async || {
        let pod = namespace.running("tablesync.dev/sync", 1).await.remove(0);
        assert_eq!(namespace.metric(&pod, "tablesync_verify_verdict"), 1);
        assert!(namespace.metric(&pod, "tablesync_verify_oldest_check_timestamp_seconds") > 0);
        ["differing", "repaired", "inconclusive"]
            .map(|it| namespace.metric(&pod, &format!("tablesync_verify_{it}_rows")))
    };
    assert_eq!(metrics().await, [9, 0, 0]);

    let status = check(3, true).await;
    assert_eq!(verified(&status), ("True", "Repaired"));
    assert_eq!(status.verify.unwrap().differences, Differences { repaired: 9, ..planted });
    equal(&server, &source, &sink, "eu").await;
    assert_eq!(namespace.event("RowsRepaired").await, format!("{told}, 9 repaired"));
    assert_eq!(metrics().await, [9, 9, 0]);
    // The worker reported the earlier check again before it made the new one.
    assert_eq!(namespace.event("RowsDiffer").await, told);

    namespace.apply(&manifest("shop", &[("eu", &source)], &sink));
    let is_gone = |status: &TableSyncStatus| status.condition("Verified").is_none() && status.verify.is_none();
    namespace.status("shop", "the condition is gone", is_gone).await;
}
