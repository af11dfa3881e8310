//! The manifest at the top of `docs/analytics.md`.

use serde_json::{Value, json};

use crate::databases::{gives, postgres};
use crate::namespace::Namespace;
use crate::programs::assert_has;

fn apply_key(namespace: &Namespace, key: &str) {
    let metadata = json!({"name": "mask-key"});
    namespace.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"key": key}}));
}

#[tokio::test]
async fn the_manuals_manifest_runs_and_notices_a_new_key() {
    let (server, namespace) = (postgres(), Namespace::with_operator("analytics").await);
    let ((from, mut source), (into, mut sink)) = (server.database("source").await, server.database("sink").await);
    source.run("CREATE TABLE orders (id int PRIMARY KEY, email text, phone text)").await;
    source.run("INSERT INTO orders VALUES (1, '42', '555-0101'), (2, NULL, NULL)").await;

    let manual = include_str!("../../docs/analytics.md").split("```").nth(1).unwrap().trim_start_matches("yaml");
    let manual = (manual.replace("database: shop", &format!("database: {from}")))
        .replace("public.", &format!("{from}."))
        .replace("database: analytics", &format!("database: {into}, schema: {into}"))
        .replace("eu-login", "source-login");
    let head = "apiVersion: tablesync.dev/v1alpha1\nkind: TableSync\nmetadata: {name: shop}";
    let mut sync: Value = serde_yaml::from_str(&format!("{head}{manual}")).unwrap();
    namespace.apply_logins(server.port);
    apply_key(&namespace, "key");
    namespace.apply(&sync);
    namespace.caught_up("shop").await;
    source.run("DELETE FROM orders WHERE id = 2").await;
    gives(&mut sink, "SELECT id FROM orders WHERE deleted_at = synced_at", "2").await;
    gives(&mut sink, "SELECT string_agg(_op, ' ' ORDER BY _sequence) FROM orders_history", "copy copy delete").await;
    // `printf 42 | openssl dgst -sha256 -hmac key`
    let masked = "SELECT concat_ws(' ', region, left(email, 8), phone) FROM orders WHERE id = 1";
    gives(&mut sink, masked, "eu f2991b7c ****0101").await;

    apply_key(&namespace, "another");
    // Any change to a pod makes its node mount the Secret again, which otherwise takes up to a minute.
    namespace.kubectl("annotate pods --all nudge=1");
    assert_has(&namespace.condition("shop", "Stalled", "ResyncRequired").await, "the key for its masks has changed");
    sync["spec"]["resync"] = json!([{"revision": 1}]);
    namespace.apply(&sync);
    gives(&mut sink, "SELECT count(DISTINCT email) FROM orders_history", "2").await;
}
