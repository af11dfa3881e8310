//! A cut-over of a sync that runs in a cluster, and its way back.

use serde_json::json;
use tablesync::api::Phase;

use crate::databases::{gives, mysql, seeded};
use crate::namespace::{Namespace, manifest};
use crate::programs::{assert_has, feed};
use crate::support::{PASSWORD, SOURCE_USER};

#[tokio::test]
async fn the_resource_completes_for_good_and_the_way_back_can_be_applied() {
    let server = mysql();
    let (source, (sink, mut client)) = (seeded(&server, "shop", 500).await, server.database("sink").await);
    client.run(&format!("GRANT SELECT, INSERT, UPDATE, DELETE, CREATE, ALTER ON {source}.* TO {SOURCE_USER}")).await;
    client.run(&format!("CREATE USER {sink} IDENTIFIED BY '{PASSWORD}'; GRANT ALL ON {sink}.* TO {sink}")).await;
    client.run(&format!("GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO {sink}")).await;
    let namespace = Namespace::with_operator("cutover").await;
    namespace.apply_logins(server.port);
    namespace.apply_login("sink-login", server.port, &sink, PASSWORD);
    let mut sync = manifest("shop", &[("eu", &source)], &sink);
    sync["spec"]["sink"]["sourceColumn"].take();
    namespace.apply(&sync);
    namespace.caught_up("shop").await;

    let folder = tempfile::tempdir().unwrap();
    let back = folder.path().join("back.yaml");
    let objects = namespace.kubectl("get tablesync/shop secret/source-login secret/sink-login -o yaml");
    let command = format!("cutover -f - --reverse {}", back.display());
    assert_has(&feed(env!("CARGO_BIN_EXE_tablesync"), &command, &objects), "Start the application");
    namespace.condition("shop", "Ready", "CutOver").await;

    // Git brings a worker back, with an edit that would otherwise copy the table again.
    client.run("UPDATE items SET amount = -7 WHERE id = 7").await;
    sync["spec"]["resync"] = json!([{"revision": 1}]);
    namespace.apply(&sync);
    namespace.condition("shop", "Ready", "CutOver").await;
    let status = namespace.status("shop", "it has completed", |status| status.phase == Phase::Completed).await;
    assert_eq!(status.sources[0].reason.as_deref(), Some("CutOver"));

    namespace.kubectl(&format!("apply -f {}", back.display()));
    namespace.caught_up("shop-reverse").await;
    gives(&mut client, &format!("SELECT amount FROM {source}.items WHERE id = 7"), "-7").await;
    gives(&mut client, "SELECT amount FROM items WHERE id = 7", "-7").await;
}
