//! Values that a server would change with no warning.

use super::{postgres, rig};
use crate::support::{Rig, Server, Version, numbers};

const DOCUMENTS: [&str; 5] = [
    "JSON_OBJECT('amount', 1234.567890123456789012)",
    r#"JSON_ARRAY(1, JSON_OBJECT('a"\\b', JSON_ARRAY('1.50 ]', -1.50, 123456789012345678901234567890)), 2.5)"#,
    "CAST(0.123456789012345678901234567890 AS JSON)",
    "JSON_ARRAY(0.9999999999999999e0, 911.8030000000001e0, 1.2345678901234567e-200, 8.5e250)",
    "JSON_OBJECT('plain', 1.25e0)",
];

#[tokio::test]
async fn numbers_in_json_keep_every_digit() {
    for sink in [Server::sink(), Server::shared(Version::MySql57)] {
        let mut rig = rig(sink).await;
        rig.source.run("CREATE TABLE t (id INT PRIMARY KEY, j JSON); CREATE TABLE keyless (j JSON)").await;
        for (at, document) in DOCUMENTS.iter().enumerate() {
            rig.source.run(&format!("INSERT t SELECT {at} * 100 + n, {document} FROM {}", numbers(20))).await;
            rig.source.run(&format!("INSERT keyless VALUES ({document})")).await;
        }
        rig.converge().await;
        rig.source.run("INSERT t SELECT id + 1000, j FROM t; DELETE FROM keyless LIMIT 3").await;
        assert!(!rig.converge().await.stderr.contains("again"));
        rig.call(&["verify"]).await.succeeded();
    }
}

#[tokio::test]
async fn verify_sees_a_rounded_number_in_json() {
    for sink in [Server::sink(), postgres()] {
        let mut rig = rig(sink).await;
        rig.source
            .run(&format!("CREATE TABLE t (id INT PRIMARY KEY, j JSON); INSERT t VALUES (1, {})", DOCUMENTS[0]))
            .await;
        rig.catch_up().await;
        rig.sink.run(r#"UPDATE t SET j = '{"amount": 1234.567890123457}'"#).await;
        rig.call(&["verify"]).await.failed();
        rig.call(&["verify", "--repair"]).await.succeeded();
        assert_eq!(rig.sink.value("SELECT CONCAT(j) FROM t").await, r#"{"amount": 1234.567890123456789012}"#);
    }
}

#[tokio::test]
async fn a_column_that_rounds_with_no_warning_takes_only_what_it_keeps() {
    let mut rig = rig(Server::sink()).await;
    rig.source.run("CREATE TABLE t (id INT PRIMARY KEY, v DOUBLE); INSERT t VALUES (1, 1.25)").await;
    rig.sink.run("CREATE TABLE t (id INT PRIMARY KEY, v DOUBLE(9,2))").await;
    rig.converge().await;
    rig.source.run("INSERT t VALUES (2, 1.255)").await;
    rig.try_catch_up().await.failed().says("double(9,2)");
    assert_eq!(rig.sink.count("SELECT COUNT(*) FROM t").await, 1);
}

#[tokio::test]
async fn an_emoji_in_a_label_never_becomes_a_question_mark() {
    for sink in [Server::sink(), postgres()] {
        let mut rig = rig(sink).await;
        let table = "(id INT PRIMARY KEY, mood ENUM('why?', 'ok 😀'), tags SET('a', '😀')) CHARSET utf8mb4";
        rig.source.run(&format!("CREATE TABLE t {table}; INSERT t VALUES (1, 'why?', 'a')")).await;
        rig.converge().await;
        rig.source.run("INSERT t VALUES (2, 'why?', 'a,😀')").await;
        rig.try_catch_up().await.failed().says("column tags of the row with key (2) has a label");
        rig.source.run("UPDATE t SET mood = 'ok 😀', tags = 'a' WHERE id = 2").await;
        rig.try_catch_up().await.failed().says("column mood of the row with key (2) has a label");
        assert_eq!(rig.sink.count("SELECT COUNT(*) FROM t").await, 1);
        if !rig.sink.is_postgres() {
            rig.sink.run(&format!("DROP TABLE t; CREATE TABLE t {table}")).await;
            rig.converge().await;
        }
    }
}

#[tokio::test]
async fn nor_does_it_in_a_table_with_no_key() {
    for sink in [Server::sink(), postgres()] {
        let mut rig = rig(sink).await;
        let table = "CREATE TABLE t (mood ENUM('why?', 'ok 😀')) CHARSET utf8mb4";
        rig.source.run(&format!("{table}; INSERT t VALUES ('why?')")).await;
        rig.converge().await;
        rig.source.run("INSERT t VALUES ('why?'), ('ok 😀')").await;
        // In the stream, and then in the copy.
        for _ in 0..2 {
            rig.try_catch_up().await.failed().says("column mood");
        }
        assert_eq!(rig.sink.count("SELECT COUNT(*) FROM t WHERE mood = 'ok ?'").await, 0);
        if !rig.sink.is_postgres() {
            rig.sink.run(&format!("DROP TABLE t; {table}")).await;
            rig.converge().await;
        }
    }
}

#[tokio::test]
async fn a_key_with_an_emoji_is_patched_like_any_other() {
    for sink in [Version::MySql57, Version::MySql80, Version::MySql84, Version::MySql96] {
        let mut rig = Rig::between(postgres(), Server::shared(sink)).await;
        let setup = "CREATE TABLE t (k varchar(9) PRIMARY KEY, v text, large text); \
            ALTER TABLE t ALTER large SET STORAGE EXTERNAL; INSERT INTO t VALUES ('🦀', '🦀', repeat('x', 9000))";
        rig.source.run(setup).await;
        rig.converge().await;
        rig.source
            .run("UPDATE t SET v = '😀'; INSERT INTO t SELECT '😀' || n, '😀' FROM generate_series(1, 999) n")
            .await;
        rig.converge().await;
    }
}
