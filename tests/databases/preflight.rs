//! What is wrong with a source, said all at once.

use serde_json::json;
use tablesync::model::{Problem, Reason, TableName};
use tablesync::source::SourceSession;

use crate::binlog::{Secrets, Tail, on_servers, reader_id, source_at};
use crate::support::{PASSWORD, Server, Version};

#[track_caller]
fn assert_problems(problems: &[Problem], expected: &[(Reason, &str)]) {
    let fits = |(problem, (reason, words)): (&Problem, &(Reason, &str))| {
        problem.reason == *reason && problem.message.contains(words)
    };
    assert!(problems.len() == expected.len() && problems.iter().zip(expected).all(fits), "{problems:#?}");
}

async fn check(session: &mut dyn SourceSession, name: TableName, freezes: bool) -> Vec<Problem> {
    let table = session.describe(&[name]).await.unwrap().remove(0);
    let mut problems = session.check_server(true).await.unwrap();
    problems.extend(session.check_table(&table, true, freezes).await.unwrap());
    problems
}

on_servers!(the_remedies_lead_to_the_least_grants);
async fn the_remedies_lead_to_the_least_grants(version: Version) {
    let server = Server::shared(version);
    let mut tail = Tail::start(&server, "CREATE TABLE t (id INT KEY, v INT)").await;
    let user = tail.database.clone();
    tail.client.run(&format!("CREATE USER {user} IDENTIFIED BY '{PASSWORD}'; GRANT SELECT (id) ON t TO {user}")).await;
    let source = source_at(server.port, &Secrets::of(&user), &json!({}));
    let mut session = source.connect().await.unwrap();
    assert_problems(&session.check_server(false).await.unwrap(), &[]);
    let problems = check(session.as_mut(), tail.name("t"), true).await;
    let expected = [
        (Reason::AccessDenied, "REPLICATION CLIENT"),
        (Reason::AccessDenied, "REPLICATION SLAVE"),
        (Reason::MissingPrivilege, "GRANT SELECT"),
        (Reason::MissingPrivilege, "RELOAD, LOCK TABLES"),
    ];
    assert_problems(&problems, &expected);
    let remedy = |index: usize| problems[index].message.split_once("Run: ").unwrap().1;

    tail.client.run(&[remedy(0), remedy(1), remedy(2)].join(";")).await;
    let mut session = source.connect().await.unwrap();
    assert_problems(&check(session.as_mut(), tail.name("t"), false).await, &[]);
    let position = session.covering_position(&tail.position).await.unwrap();
    session.check_resume(&position, &[]).await.unwrap();
    session.await_visible(&position, None).await.unwrap();
    source.follow(&position, reader_id()).await.unwrap().next().await.unwrap();

    tail.client.run(&format!("GRANT RELOAD ON *.* TO {user}")).await;
    assert_problems(&check(source.connect().await.unwrap().as_mut(), tail.name("t"), true).await, &expected[3..]);
    tail.client.run(remedy(3)).await;
    let mut session = source.connect().await.unwrap();
    assert_problems(&check(session.as_mut(), tail.name("t"), true).await, &[]);
    session.freeze(&tail.name("t"), &position).await.unwrap();
    session.thaw().await.unwrap();
}

on_servers!(wrong_settings_are_all_named_and_heal: mysql84 mariadb);
async fn wrong_settings_are_all_named_and_heal(version: Version) {
    let options = [
        "--binlog-format=MIXED",
        "--binlog-row-image=MINIMAL",
        "--loose-binlog-row-value-options=PARTIAL_JSON",
        "--binlog-expire-logs-seconds=3600",
        "--binlog-ignore-db=ignored",
        "--log-slave-updates=OFF",
        "--read-only",
    ];
    let server = Server::start(version, &options);
    let mut tail = Tail::start(&server, "CREATE DATABASE ignored; CREATE TABLE ignored.t (a INT)").await;
    let (attach, detach) = match version {
        Version::MariaDb => {
            ("CHANGE MASTER TO MASTER_HOST = '127.0.0.1'", "RESET REPLICA ALL; SET GLOBAL read_only = 0")
        }
        _ => ("CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1'", "RESET REPLICA ALL"),
    };
    tail.client.run(attach).await;
    let problems = check(tail.session.as_mut(), TableName::new("ignored", "t"), false).await;
    let mut expected = vec![
        (Reason::LogMisconfigured, "binlog_format is MIXED"),
        (Reason::LogMisconfigured, "binlog_row_image is MINIMAL"),
        (Reason::LogMisconfigured, "binlog_row_value_options is PARTIAL_JSON"),
        (Reason::ShortRetention, "3600 seconds"),
        (Reason::LogMisconfigured, "_updates"),
        (Reason::LogFiltered, "binlog_ignore_db"),
        (Reason::LogMisconfigured, "binlog_ignore_db"),
    ];
    expected.retain(|(_, words)| version != Version::MariaDb || !words.contains("JSON"));
    assert_problems(&problems, &expected);
    for remedy in problems.iter().filter_map(|problem| problem.message.split_once("un: ")) {
        tail.client.run(remedy.1).await;
    }
    tail.client.run(detach).await;
    assert_problems(&tail.session.check_server(true).await.unwrap(), &[(Reason::LogFiltered, "restart")]);
}

#[tokio::test]
async fn a_server_with_no_binlog_serves_snapshots_only() {
    let mut session = crate::direct::source(&Server::sink()).connect().await.unwrap();
    assert_problems(&session.check_server(false).await.unwrap(), &[]);
    assert_problems(&session.check_server(true).await.unwrap(), &[(Reason::LogMisconfigured, "log_bin is off")]);
}

#[tokio::test]
async fn mariadb_tables_that_the_log_misrepresents_are_refused() {
    let setup = "CREATE TABLE v (id INT KEY) WITH SYSTEM VERSIONING; CREATE TABLE m (id INT KEY) ENGINE=MERGE; \
        CREATE TABLE part (id INT KEY) ENGINE=MyISAM; ALTER TABLE m UNION = (part)";
    let mut tail = Tail::start(&Server::shared(Version::MariaDb), setup).await;
    for (table, kind) in [("v", "system-versioned"), ("m", "MRG_MyISAM")] {
        let name = tail.name(table);
        assert_problems(&check(tail.session.as_mut(), name, false).await, &[(Reason::UnsupportedType, kind)]);
    }
}

on_servers!(labels_that_the_catalog_garbles_are_named: mysql57 mysql84 mariadb);
async fn labels_that_the_catalog_garbles_are_named(version: Version) {
    let mut tail = Tail::start(&Server::shared(version), "CREATE TABLE t (mood ENUM('😀', 'b') CHARSET utf8mb4)").await;
    let name = tail.name("t");
    assert_problems(&check(tail.session.as_mut(), name, false).await, &[(Reason::UncertainLabels, "column mood")]);
}
