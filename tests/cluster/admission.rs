//! The API server and the command line refuse the same specs.

use serde_json::{Value, json};
use tablesync::api::manifest::Manifest;

use crate::namespace::{Namespace, manifest};
use crate::programs::{assert_has, attempt, run};

/// Each sets one field under `spec`, and names a part of both answers.
fn refused() -> Vec<(&'static str, Value, &'static str)> {
    let source = valid()["spec"]["sources"][0].clone();
    let many: Vec<_> = (0..5001).map(|index| json!({"name": format!("shop.t{index}")})).collect();
    let crossed = json!({"distributionFactor": {"lower": 2, "upper": 1}});
    vec![
        ("/sources", json!([]), "spec.sources"),
        ("/sources", json!([source, source]), "\"eu\""),
        ("/sources/0/name", json!("EU_1"), "spec.sources[0].name"),
        ("/sources/0/tabels", json!([]), "spec.sources[0].tabels"),
        ("/sources/0/tables", json!([]), "spec.sources[0].tables"),
        ("/sources/0/tables", json!(many), "at most 5000"),
        ("/sources/0/tables", json!([{}]), "set either name or pattern"),
        ("/sources/0/tables/0/pattern", json!("shop.*"), "set either name or pattern"),
        ("/sources/0/tables/0/name", json!("items"), "spec.sources[0].tables[0].name"),
        ("/sources/0/tables/0/target", json!("$(schema)_copy"), "spec.sources[0].tables[0].target"),
        ("/sources/0/tables/0/sourceValue", json!("${source}"), "spec.sources[0].tables[0].sourceValue"),
        ("/sources/0/tables/0/key", json!(["id", "id"]), "\"id\""),
        ("/sources/0/tables/0/snapshot", json!({"fetchSize": 0}), "snapshot.fetchSize"),
        ("/sources/0/tables/0/snapshot", crossed.clone(), "lower must not be above upper"),
        ("/sources/0/mysql/database", json!("shop"), "a MySQL source takes no database"),
        ("/sources/0/mysql/maxConnections", json!(3), "mysql.maxConnections"),
        ("/sources/0/mysql/port", json!(70000), "mysql.port"),
        ("/sources/0/mysql/connectTimeout", json!("30"), "mysql.connectTimeout"),
        ("/sources/0/mysql/connectTimeout", json!("0s"), "connectTimeout must be above 0s"),
        ("/sources/0/mysql/secretRef/name", json!("My Secret"), "secretRef.name"),
        ("/sources/0/mysql/tls", json!({"mode": "Disabled", "caSecretRef": {"name": "ca"}}), "uses no certificates"),
        ("/sources/0/startAt", json!({"type": "Earliest"}), "needs mode: StreamOnly"),
        ("/sources/0/startAt", json!({"type": "Time"}), "time and type: Time go together"),
        ("/sources/0/startAt", json!({"gtidSet": "a:1"}), "gtidSet and type: GTIDSet go together"),
        ("/sources/0/startAt", json!({"type": "LSN"}), "lsn and type: LSN go together"),
        ("/sources/0/startAt", json!({"type": "LSN", "lsn": "16"}), "startAt.lsn"),
        ("/sources/0/startAt", json!({"type": "LSN", "lsn": "0/16B3748"}), "another type for mysql"),
        ("/sources/0/throttle", json!({"maxActiveQueries": 0}), "throttle.maxActiveQueries"),
        ("/sources/0/throttle", json!({"maxReplicaLag": "10ms"}), "maxReplicaLag must be at least 1s"),
        ("/sink/existingRows", json!("Adopt"), "Adopt needs mode: StreamOnly"),
        ("/sources/0/stopAt", json!({"type": "FilePosition", "file": "binlog.1"}), "type: FilePosition go together"),
        ("/sink/mysql/database", Value::Null, "must name the database to write"),
        ("/sink/mysql/serverId", json!(7), "is for sources only"),
        ("/snapshot", json!({"splitSize": 0}), "spec.snapshot.splitSize"),
        ("/snapshot", json!({"workers": 0}), "spec.snapshot.workers"),
        ("/snapshot", json!({"distributionFactor": {"lower": 101}}), "lower must not be above upper"),
        ("/snapshot", crossed, "lower must not be above upper"),
        ("/mode", json!("Sometimes"), "spec.mode"),
        ("/worker", json!({"resources": {"limits": {"memory": "1GB"}}}), "spec.worker.resources.limits.memory"),
        ("/resync", json!([{"revision": 0}]), "spec.resync[0].revision"),
        ("/verify", json!({"interval": "999ms"}), "interval must be at least 1s"),
        ("/verify", json!({"interval": "8761h"}), "at most 8760h"),
        ("/verify", json!({"revision": 0}), "spec.verify.revision"),
    ]
}

fn accepted() -> Vec<(&'static str, Value)> {
    vec![
        ("/resync", json!([{"source": "removed", "revision": 1}])),
        ("/snapshot", json!({"distributionFactor": {"lower": 100, "upper": 100.0}})),
        ("/sources/0/tables/0/target", json!("$(source)_$(database)_$(table)$archive$")),
        ("/sources/0/throttle", json!({"maxActiveQueries": 20, "maxReplicaLag": "30s"})),
        ("/verify", json!({})),
        ("/verify", json!({"interval": "1s", "repair": true})),
        ("/sources/0/tables/0/name", json!("商店.order items")),
        ("/sources/0/mysql/connectTimeout", json!("1m30s")),
        ("/sources/0/stopAt", json!({"type": "FilePosition", "file": "binlog.000001", "position": 4})),
        (
            "/worker",
            json!({"resources": {"limits": {"cpu": 2, "memory": "1Gi"}}, "tolerations": [{"operator": "Exists"}]}),
        ),
    ]
}

fn valid() -> Value {
    manifest("shop", &[("eu", "shop")], "sink")
}

fn with(path: &str, value: Value) -> String {
    let mut sync = valid();
    let (parent, field) = path.rsplit_once('/').unwrap();
    sync["spec"].pointer_mut(parent).unwrap()[field] = value;
    sync.to_string()
}

#[tokio::test]
async fn the_api_server_and_the_command_line_agree() {
    let namespace = Namespace::without_operator("admission").await;
    let kubectl =
        |verb, text: &str| attempt("kubectl", &[verb, "-n", &namespace.name, "--dry-run=server", "-f", "-"], text);
    let file = |text: &str| Manifest::parse(text).and_then(|it| it.syncs()).map_err(|problem| problem.message);
    for (path, value, part) in refused() {
        let text = with(path, value);
        assert_has(&kubectl("create", &text).expect_err(path), part);
        assert_has(&file(&text).expect_err(path), part);
    }
    for (path, value) in accepted() {
        let text = with(path, value);
        kubectl("create", &text).unwrap();
        file(&text).unwrap();
    }

    namespace.apply(&valid());
    assert_eq!(namespace.kubectl("get tablesync shop -o jsonpath={.status.observedGeneration}"), "-1");
    for column in [json!({"name": "other"}), Value::Null] {
        assert_has(&kubectl("replace", &with("/sink/sourceColumn", column)).unwrap_err(), "sourceColumn cannot change");
    }
    assert_has(&run("kubectl", "explain tablesync.spec.snapshot.splitSize"), "Rows per split");
}
