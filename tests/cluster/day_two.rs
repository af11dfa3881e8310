//! What is done to a running sync, while its sources are being written.

use kube::ResourceExt;
use serde_json::json;
use tablesync::api::Phase;

use crate::databases::{LiveWrites, equal, gives, mysql, seeded};
use crate::namespace::{Namespace, lives, manifest, task, until};
use crate::programs::assert_has;
use crate::support::{PASSWORD, SINK_USER};

const ROWS: u32 = 2000;
const EU: &str = "tablesync.dev/source=eu";
const OPERATORS: &str = "app.kubernetes.io/component=operator";
const COPIED: &str = "tablesync_rows_copied_total";

#[tokio::test]
async fn edits_touch_only_their_source_and_never_copy_twice() {
    let server = mysql();
    let (eu, us) = (seeded(&server, "eu", ROWS).await, seeded(&server, "us", ROWS).await);
    let (sink, mut client) = server.database("sink").await;
    let namespace = Namespace::with_operator("edits").await;
    namespace.apply_logins(server.port);
    let writes = LiveWrites::start(&server, &[&eu, &us], ROWS);
    let (one, mut both) =
        (manifest("shops", &[("eu", &eu)], &sink), manifest("shops", &[("eu", &eu), ("us", &us)], &sink));
    namespace.apply(&one);
    namespace.caught_up("shops").await;
    let first = lives(&namespace.pods(EU).await);

    namespace.apply(&both);
    namespace.caught_up("shops").await;
    client.run("INSERT INTO items (id, amount, origin) VALUES (-1, 0, 'us')").await;
    let second = lives(&namespace.pods("tablesync.dev/source=us").await);
    both["spec"]["resync"] = json!([{"source": "us", "revision": 1}]);
    namespace.apply(&both);
    namespace.status("shops", "the resync is echoed", |status| status.resynced.len() == 1).await;
    assert_eq!(client.count("SELECT COUNT(*) FROM items WHERE id = -1").await, 0);
    assert_eq!(lives(&namespace.pods("tablesync.dev/source=us").await), second);
    assert_has(&namespace.event("CopyingAgain").await, "its resync revision has risen to 1");

    namespace.apply(&one);
    namespace.running("tablesync.dev/source=us", 0).await;
    assert_eq!(namespace.kubectl("get deployments,configmaps -o name --selector tablesync.dev/source=us"), "");
    assert!(client.count("SELECT COUNT(*) FROM items WHERE origin = 'us'").await > 0);
    assert_eq!(lives(&namespace.pods(EU).await), first);

    namespace.suspend("shops").await;
    let status = namespace.sync("shops").await.status.unwrap();
    assert_eq!((status.phase, status.lag_seconds), (Phase::Suspended, None));
    assert!(status.sources[0].position.is_some());
    namespace.running("tablesync.dev/sync", 0).await;

    both["spec"]["suspend"] = json!(false);
    let resumes = async || {
        namespace.apply(&both);
        namespace.caught_up("shops").await;
        for pod in namespace.running("tablesync.dev/sync", 2).await {
            assert_eq!(namespace.metric(&pod, COPIED), 0);
        }
    };
    resumes().await;
    namespace.kubectl("delete tablesync shops");
    namespace.running("tablesync.dev/sync", 0).await;
    resumes().await;

    writes.stop();
    equal(&server, &eu, &sink, "eu").await;
    equal(&server, &us, &sink, "us").await;
}

#[tokio::test]
async fn a_worker_outlasts_its_operator_and_its_password() {
    let server = mysql();
    let (eu, (sink, mut client)) = (seeded(&server, "eu", ROWS).await, server.database("sink").await);
    let user = format!("reader_{eu}");
    client.run(&format!("CREATE USER {user} IDENTIFIED BY 'first-password'")).await;
    client.run(&format!("GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO {user}")).await;
    let namespace = Namespace::without_operator("outlast").await;
    namespace.helm_upgrade("--set replicaCount=2");
    namespace.apply_login("source-login", server.port, &user, "first-password");
    namespace.apply_login("sink-login", server.port, SINK_USER, PASSWORD);
    let writes = LiveWrites::start(&server, &[&eu], ROWS);
    namespace.apply(&manifest("shops", &[("eu", &eu)], &sink));
    namespace.caught_up("shops").await;
    let worker = namespace.running(EU, 1).await;

    let leader = async || {
        until("one operator leads", async || {
            let mut operators = namespace.running(OPERATORS, 2).await;
            operators.retain(|pod| namespace.try_metric(pod, "tablesync_operator_leader") == Ok(1));
            if operators.len() == 1 { Ok(operators.remove(0)) } else { Err(format!("{} do", operators.len())) }
        })
        .await
    };
    namespace.kubectl(&format!("delete pod {}", leader().await.name_any()));
    leader().await;

    namespace.kubectl("delete deployment tablesync");
    namespace.running(OPERATORS, 0).await;
    client.run(&format!("INSERT INTO {eu}.items VALUES (-1, 0)")).await;
    gives(&mut client, "SELECT COUNT(*) FROM items WHERE id = -1", "1").await;
    namespace.helm_upgrade("--set replicaCount=2");

    client.run(&format!("ALTER USER {user} IDENTIFIED BY 'second-password'")).await;
    for session in client.rows(&format!("SELECT id FROM information_schema.processlist WHERE user = '{user}'")).await {
        client.try_rows(&format!("KILL {}", session[0])).await.ok();
    }
    assert_has(&namespace.condition("shops", "Stalled", "AccessDenied").await, "source eu: ");
    namespace.apply_login("source-login", server.port, &user, "second-password");
    namespace.caught_up("shops").await;

    // Only now has the worker an error to count.
    assert_what_is_monitored_is_exported(
        &[&worker[0], &leader().await].map(|pod| namespace.fetch(pod, "metrics").unwrap()),
    );

    writes.stop();
    equal(&server, &eu, &sink, "eu").await;
    assert_eq!(lives(&namespace.pods(EU).await), lives(&worker));
    let log = namespace.kubectl(&format!("logs {}", worker[0].name_any()));
    let entries: Vec<serde_json::Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(entries.iter().any(|it| it["reason"] == "AccessDenied" && it["span"]["source"] == "eu"), "{log}");
    let everything = log + &namespace.kubectl("get tablesyncs,pods,events -o json");
    assert!(["first-password", "second-password", PASSWORD].iter().all(|password| !everything.contains(password)));
}

fn assert_what_is_monitored_is_exported(pages: &[String]) {
    let metric = regex::Regex::new(r"(?m)^tablesync_\w+").unwrap();
    let exported: Vec<_> = pages.iter().flat_map(|page| metric.find_iter(page)).map(|it| it.as_str()).collect();
    let queries = [
        include_str!("../../charts/tablesync/files/alerts.yaml"),
        include_str!("../../charts/tablesync/files/dashboard.json"),
    ];
    let words = queries.iter().flat_map(|text| text.split(|it: char| !it.is_alphanumeric() && it != '_'));
    // The tests that have a PostgreSQL source and `spec.verify` read these.
    let is_optional = |word: &str| word == "tablesync_retained_wal_bytes" || word.starts_with("tablesync_verify_");
    for name in words.filter(|word| metric.is_match(word) && !is_optional(word)) {
        assert!(exported.contains(&name), "{name} is not in {pages:?}");
    }
}

#[tokio::test]
async fn a_table_is_added_removed_and_redirected_while_another_streams() {
    let server = mysql();
    let (eu, (sink, mut client)) = (seeded(&server, "eu", ROWS).await, server.database("sink").await);
    client.run(&format!("CREATE TABLE {eu}.notes (id INT PRIMARY KEY); INSERT INTO {eu}.notes VALUES (1), (2)")).await;
    let namespace = Namespace::with_operator("tables").await;
    namespace.apply_logins(server.port);
    let writes = LiveWrites::start(&server, &[&eu], ROWS);
    let one = manifest("shop", &[("eu", &eu)], &sink);
    let mut two = one.clone();
    two["spec"]["sources"][0]["tables"].as_array_mut().unwrap().push(json!({"name": format!("{eu}.notes")}));
    let rows_copied_for = async |sync| {
        namespace.apply(sync);
        namespace.caught_up("shop").await;
        namespace.metric(&namespace.running(EU, 1).await[0], COPIED)
    };
    let ids = |table| format!("SELECT GROUP_CONCAT(id ORDER BY id) FROM {table}");
    rows_copied_for(&one).await;
    assert_eq!(rows_copied_for(&two).await, 2);

    assert_eq!(rows_copied_for(&one).await, 0);
    client.run(&format!("UPDATE {eu}.notes SET id = 3 WHERE id = 1; INSERT INTO {eu}.items VALUES (-1, 0)")).await;
    gives(&mut client, "SELECT COUNT(*) FROM items WHERE id = -1", "1").await;
    assert_eq!(client.value(&ids("notes")).await, "1,2");
    assert_eq!(rows_copied_for(&two).await, 2);
    assert_eq!(client.value(&ids("notes")).await, "2,3");

    let mut redirected = two.clone();
    redirected["spec"]["sources"][0]["tables"][1]["target"] = json!("remarks");
    namespace.apply(&redirected);
    assert_has(&namespace.condition("shop", "Stalled", "ResyncRequired").await, &format!("{eu}.notes"));
    client.run(&format!("INSERT INTO {eu}.items VALUES (-2, 0)")).await;
    gives(&mut client, "SELECT COUNT(*) FROM items WHERE id = -2", "1").await;
    let mut resynced = redirected.clone();
    resynced["spec"]["resync"] = json!([{"table": ".*notes", "revision": 1}]);
    assert_eq!(rows_copied_for(&resynced).await, 2);
    assert_eq!(client.value(&ids("remarks")).await, "2,3");

    writes.stop();
    equal(&server, &eu, &sink, "eu").await;
}

#[tokio::test]
async fn a_worker_that_waits_for_the_sink_shows_its_lag_stays_healthy_and_stops_gracefully() {
    let server = mysql();
    let (eu, (sink, mut client)) = (seeded(&server, "eu", 100).await, server.database("sink").await);
    let namespace = Namespace::with_operator("blocked").await;
    namespace.apply_logins(server.port);
    namespace.apply(&manifest("shop", &[("eu", &eu)], &sink));
    namespace.caught_up("shop").await;
    let worker = namespace.running(EU, 1).await.remove(0);

    client.run("BEGIN; SELECT * FROM items FOR UPDATE").await;
    server.client().await.run(&format!("UPDATE {eu}.items SET amount = -1")).await;
    let status = namespace.status("shop", "the lag shows", |status| status.lag_seconds > Some(10)).await;
    assert_eq!(status.condition("CaughtUp").unwrap().status, "False");
    assert_eq!(namespace.fetch(&worker, "healthz").unwrap(), "ok\n");

    task("kill --signal SIGTERM", &worker).unwrap();
    let ending = format!("get pod {} -o jsonpath={{..lastState.terminated.exitCode}}", worker.name_any());
    let code = async || Some(namespace.kubectl(&ending)).filter(|code| !code.is_empty()).ok_or(String::new());
    assert_eq!(until("the worker has exited", code).await, "0");
    client.run("ROLLBACK").await;
    equal(&server, &eu, &sink, "eu").await;
}
