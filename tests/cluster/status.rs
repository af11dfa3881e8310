//! The status follows the sync, whatever the databases hold and whatever the API server refuses.

use serde_json::json;
use tablesync::api::TableSyncStatus;

use crate::databases::{equal, mysql, own_mysql_57, seeded};
use crate::namespace::{Namespace, manifest, until};
use crate::programs::assert_has;

fn true_conditions(status: &TableSyncStatus) -> Vec<&str> {
    status.conditions.iter().filter(|it| it.status == "True").map(|it| &*it.type_).collect()
}

#[tokio::test]
async fn no_text_from_a_database_stops_the_status_or_an_event() {
    let server = mysql();
    let ((source, mut writer), (sink, mut client)) = (server.database("odd").await, server.database("sink").await);
    writer.run("CREATE TABLE items (id VARCHAR(700) COLLATE utf8mb4_bin PRIMARY KEY)").await;
    let keys =
        ["X'7AEFBFBF'", "X'7AEFBFBE'", "X'7A00017F'", "X'7AC285C29F'", "X'7AF48FBFBF'", "REPEAT(X'EFBFBF', 600)"];
    let rows = keys.map(|key| format!("(CONVERT({key} USING utf8mb4))"));
    writer.run(&format!("INSERT INTO items VALUES {}", rows.join(","))).await;
    writer
        .run("CREATE TABLE `odd\u{ffff}\u{7f}` (id INT PRIMARY KEY); INSERT INTO `odd\u{ffff}\u{7f}` VALUES (1)")
        .await;
    let namespace = Namespace::with_operator("odd-text").await;
    namespace.apply_logins(server.port);
    let mut sync = manifest("shop", &[("eu", &source)], &sink);
    let tables = sync["spec"]["sources"][0]["tables"].as_array_mut().unwrap();
    tables.push(json!({"pattern": format!(r"{source}\.odd.*"), "target": "odd"}));
    sync["spec"]["verify"] = json!({"interval": "2s"});
    namespace.apply(&sync);
    namespace.condition("shop", "Verified", "Equal").await;

    client.run("DELETE FROM items; DELETE FROM odd").await;
    let all_are_missed = |it: &TableSyncStatus| it.verify.as_ref().is_some_and(|it| it.differences.missing == 7);
    let status = namespace.status("shop", "the missing rows are told", all_are_missed).await;
    assert_eq!(status.condition("Verified").unwrap().reason, "Different");
    assert_eq!(status.tables[0].verification.as_ref().unwrap().sample.len(), keys.len());
    let name = r"odd\u{ffff}\u{7f}";
    assert_has(&namespace.kubectl("get tablesync shop -o yaml"), name);
    until("an Event names the table", async || {
        let notes = namespace.event("RowsDiffer").await;
        if notes.contains(name) { Ok(()) } else { Err(notes) }
    })
    .await;
}

#[tokio::test]
async fn a_passing_hold_stalls_nothing_and_a_refused_status_leaves_no_good_one_standing() {
    let server = own_mysql_57(&[]);
    let (source, (sink, mut client)) = (seeded(&server, "shop", 10).await, server.database("sink").await);
    let namespace = Namespace::with_operator("refused-status").await;
    namespace.apply_logins(server.port);
    let mut sync = manifest("shop", &[("eu", &source)], &sink);
    sync["spec"]["verify"] = json!({"interval": "2s"});
    namespace.apply(&sync);
    namespace.caught_up("shop").await;

    client.run(&format!("RENAME TABLE {source}.items TO {source}.away")).await;
    namespace.reaches_unstalled("shop", "Reconciling", "TableNotFound").await;
    client.run(&format!("RENAME TABLE {source}.away TO {source}.items")).await;
    namespace.reaches_unstalled("shop", "Verified", "Equal").await;
    equal(&server, &source, &sink, "eu").await;

    // Each check changes the status, so a write is soon refused.
    namespace.enforce(("tablesync.dev", "tablesyncs/status"), "!has(object.status.tables)");
    assert_has(&namespace.condition("shop", "Stalled", "StatusRefused").await, "against the house rules");
    assert_eq!(true_conditions(&namespace.sync("shop").await.status.unwrap()), ["Stalled"]);
    namespace.event("StatusRefused").await;
    namespace.kubectl(&format!("delete validatingadmissionpolicybinding {}", namespace.name));
    namespace.condition("shop", "Verified", "Equal").await;
}
