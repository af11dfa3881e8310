use serde_json::json;

use crate::databases::{equal, own_mysql_57, seeded};
use crate::namespace::{Namespace, lives, manifest, until};
use crate::programs::assert_has;
use crate::support::{PASSWORD, SINK_USER, SOURCE_USER, free_port};

#[tokio::test]
async fn each_mistake_is_named_and_heals_without_a_restart() {
    let server = own_mysql_57(&["--skip-log-bin"]);
    let (source, (sink, _)) = (seeded(&server, "shop", 100).await, server.database("sink").await);
    server.client().await.run(&format!("RENAME TABLE {source}.items TO {source}.later")).await;
    let namespace = Namespace::with_operator("bad-input").await;
    namespace.apply_login("sink-login", server.port, SINK_USER, PASSWORD);
    namespace.apply(&manifest("shop", &[("eu", &source)], &sink));
    let says = async |kind, reason, part: &str| assert_has(&namespace.condition("shop", kind, reason).await, part);

    says("Reconciling", "SecretMissing", "Secret source-login is missing").await;
    let worker = lives(&namespace.pods("tablesync.dev/sync").await);

    let closed = free_port();
    namespace.apply_login("source-login", closed, SOURCE_USER, PASSWORD);
    says("Reconciling", "Unreachable", &closed.to_string()).await;

    namespace.apply_login("source-login", server.port, SOURCE_USER, "wrong");
    says("Stalled", "AccessDenied", "refused the login").await;

    namespace.apply_login("source-login", server.port, SOURCE_USER, PASSWORD);
    says("Stalled", "LogMisconfigured", "bin").await;

    server.crash();
    server.boot(&["--log-bin=binlog", "--binlog-row-image=MINIMAL"]);
    let names_the_image = |status: &tablesync::api::TableSyncStatus| {
        status.condition("Stalled").is_some_and(|it| it.message.contains("binlog_row_image is MINIMAL"))
    };
    namespace.status("shop", "the row image is named", names_the_image).await;

    let mut client = server.client().await;
    client.run("SET GLOBAL binlog_row_image = 'FULL'").await;
    says("Reconciling", "TableNotFound", &format!("{source}.items")).await;
    says("Stalled", "TableNotFound", &format!("{source}.items")).await;
    assert_has(&namespace.event("TableHeld").await, &format!("{source}.items"));

    client.run(&format!("RENAME TABLE {source}.later TO {source}.items")).await;
    namespace.caught_up("shop").await;
    equal(&server, &source, &sink, "eu").await;
    assert_eq!(lives(&namespace.pods("tablesync.dev/sync").await), worker);
}

#[tokio::test]
async fn a_resync_is_the_way_out_of_a_purged_binlog() {
    let server = own_mysql_57(&[]);
    let (source, (sink, mut client)) = (seeded(&server, "shop", 100).await, server.database("sink").await);
    let namespace = Namespace::with_operator("purged").await;
    namespace.apply_logins(server.port);
    let mut sync = manifest("shop", &[("eu", &source)], &sink);
    namespace.apply(&sync);
    namespace.caught_up("shop").await;
    namespace.suspend("shop").await;

    client.run(&format!("DELETE FROM {source}.items WHERE id < 50; FLUSH LOGS")).await;
    let newest = client.value("SHOW MASTER STATUS").await;
    // The server keeps a file for as long as it has not noticed that its reader is gone.
    until("the older files are purged", async || {
        client.run(&format!("PURGE BINARY LOGS TO '{newest}'")).await;
        Some(client.value("SHOW BINARY LOGS").await).filter(|oldest| *oldest != newest).map_or(Ok(()), Err)
    })
    .await;
    sync["spec"]["suspend"] = json!(false);
    namespace.apply(&sync);
    assert_has(&namespace.condition("shop", "Stalled", "LogPurged").await, "resync");

    sync["spec"]["resync"] = json!([{"source": "eu", "revision": 1}]);
    namespace.apply(&sync);
    namespace.caught_up("shop").await;
    equal(&server, &source, &sink, "eu").await;
}
