//! Who may read a worker's pages.

use std::io::{Read, Write};
use std::net::TcpStream;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use crate::databases::{mysql, seeded};
use crate::namespace::{Namespace, lives, manifest, until};
use crate::programs::assert_has;

const WORKERS: &str = "tablesync.dev/sync";
const HASHES: &str = "tablesync.dev/token-hashes";

/// The whole answer, over the pods' own network.
fn get(pod: &Pod, page: &str, header: &str) -> String {
    let mut stream = TcpStream::connect((pod.status.as_ref().unwrap().pod_ip.as_deref().unwrap(), 8080)).unwrap();
    write!(stream, "GET /{page} HTTP/1.1\r\nHost: worker\r\nConnection: close\r\n{header}\r\n").unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    answer
}

#[tokio::test]
async fn only_the_operator_reads_a_workers_status_and_a_new_one_restarts_nothing() {
    let server = mysql();
    let (source, (sink, mut client)) = (seeded(&server, "shop", 10).await, server.database("sink").await);
    client.run(&format!("RENAME TABLE {source}.items TO {source}.later")).await;
    let namespace = Namespace::with_operator("access").await;
    namespace.apply_logins(server.port);
    namespace.apply(&manifest("shop", &[("eu", &source)], &sink));
    namespace.status("shop", "the hold is told", |it| it.tables.iter().any(|table| table.message.is_some())).await;

    let worker = namespace.running(WORKERS, 1).await;
    let pod = &worker[0];
    let stored = [&pod.annotations()[HASHES], pod.metadata.uid.as_ref().unwrap(), ""];
    let headers = stored.map(|token| format!("Authorization: Bearer {token}\r\n"));
    for header in headers.iter().map(String::as_str).chain([""]) {
        let answer = get(pod, "status", header);
        assert!(answer.starts_with("HTTP/1.1 401") && !answer.contains(&source), "{answer}");
    }
    for page in ["metrics", "healthz"] {
        let answer = get(pod, page, "");
        assert!(answer.starts_with("HTTP/1.1 200") && !answer.contains(&source), "{answer}");
    }

    namespace.kubectl("delete pod --selector app.kubernetes.io/component=operator");
    until("the next operator has let itself in", async || {
        let hashes = namespace.pods(WORKERS).await[0].annotations()[HASHES].clone();
        if hashes.split(' ').count() == 2 { Ok(()) } else { Err(hashes) }
    })
    .await;
    client.run(&format!("RENAME TABLE {source}.later TO {source}.items")).await;
    namespace.caught_up("shop").await;
    assert_eq!(lives(&namespace.pods(WORKERS).await), lives(&worker));
    let events = namespace.kubectl("get events --field-selector involvedObject.kind=TableSync");
    assert_has(&events, "TableHeld");
    assert!(!events.contains("WorkerUnreachable"), "{events}");
}
