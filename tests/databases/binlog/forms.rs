//! The forms that a transaction can take in the log.

use std::time::{Duration, SystemTime};

use tablesync::model::{Reason, RowBatch, TransactionId};
use tablesync::source::{Item, Outcome, TransactionChunk};

use super::{Tail, on_servers, reader_id, refused};
use crate::support::{Server, Version};

const TABLE: &str = "CREATE TABLE t (id INT PRIMARY KEY, v LONGTEXT)";
const DIGITS: &str = "CREATE TABLE n (i INT); INSERT n VALUES (0),(1),(2),(3),(4),(5),(6),(7),(8),(9)";
/// Ten megabytes.
const MANY_ROWS: &str = "INSERT t SELECT a.i*1000 + b.i*100 + c.i*10 + d.i, REPEAT('x', 1000) FROM n a, n b, n c, n d";

fn with_rows(chunks: Vec<TransactionChunk>) -> Vec<TransactionChunk> {
    chunks.into_iter().filter(|chunk| !chunk.items.is_empty()).collect()
}

async fn count_rows(tail: &mut Tail, chunks: &[TransactionChunk]) -> usize {
    let (definition, mut rows) = (tail.definition("t").await, RowBatch::new(2));
    for item in chunks.iter().flat_map(|chunk| &chunk.items) {
        let Item::Rows(event) = item else { panic!("an item with no rows") };
        event.decode(&definition, &mut rows).unwrap();
    }
    rows.len()
}

on_servers!(changes_arrive_once_across_rotations_and_restarts);
async fn changes_arrive_once_across_rotations_and_restarts(version: Version) {
    let server = Server::shared(version);
    let mut tail = Tail::start(&server, &format!("{TABLE}; CREATE TABLE m (id INT) ENGINE=MyISAM")).await;
    let sql = "BEGIN; INSERT t VALUES (1,'a'),(2,NULL); UPDATE t SET id = 3 WHERE id = 1; COMMIT; FLUSH BINARY LOGS; \
        INSERT m VALUES (7); FLUSH BINARY LOGS";
    assert_eq!(tail.story(sql).await, ["Insert t 1,a 2,", "Update t 1,a 3,a", "Insert m 7"]);
    tail.resume(&tail.position.clone());
    tail.client.run("DELETE FROM t").await;
    let chunks = with_rows(tail.chunks().await.unwrap());
    assert_eq!((chunks.len(), count_rows(&mut tail, &chunks).await), (1, 2));
    assert!(SystemTime::now().duration_since(chunks[0].time).unwrap() < Duration::from_mins(2));
}

on_servers!(rolled_back_rows_are_dropped: mysql57 mariadb);
async fn rolled_back_rows_are_dropped(version: Version) {
    let server = Server::shared(version);
    let mut tail = Tail::start(&server, &format!("{TABLE}; {DIGITS}; CREATE TABLE m (id INT) ENGINE=MyISAM")).await;
    // The write to MyISAM keeps MariaDB from cutting the undone rows out of its log.
    let sql = "BEGIN; INSERT t VALUES (-1,''); SAVEPOINT `É`; INSERT t VALUES (-2,''); SAVEPOINT b; INSERT m VALUES (1); \
        ROLLBACK TO `é`; INSERT t VALUES (-3,''); COMMIT";
    assert_eq!(tail.story(sql).await, ["Insert m 1", "Insert t -1,", "Insert t -3,"]);
    let sql = "BEGIN; INSERT t VALUES (-4,''); INSERT m VALUES (2); CREATE TEMPORARY TABLE x (a INT); ROLLBACK";
    assert_eq!(tail.story(sql).await, ["Insert m 2"]);

    let sql = format!("BEGIN; DELETE FROM t; SAVEPOINT a; {MANY_ROWS}; INSERT m VALUES (3); ROLLBACK TO a; COMMIT");
    let expected = if version == Version::MariaDb { "Unreadable t: a large transaction" } else { "Delete t" };
    assert!(tail.story(&sql).await.pop().unwrap().starts_with(expected));
}

on_servers!(two_phase_transactions_keep_their_outcome_apart);
async fn two_phase_transactions_keep_their_outcome_apart(version: Version) {
    let server = Server::shared(version);
    let mut tail = Tail::start(&server, &format!("{TABLE}; {DIGITS}")).await;
    let work = |name: &str, sql: &str| format!("XA START {name}; {sql}; XA END {name}");
    let sql = format!("{}; XA PREPARE '$db','b',7", work("'$db','b',7", "INSERT t VALUES (-1,'')"));
    assert_eq!(tail.story(&sql).await, ["Insert t -1,", "prepare .62.7"]);
    tail.resume(&tail.position.clone());
    assert_eq!(tail.story("XA COMMIT '$db','b',7").await, ["commit .62.7"]);
    let sql = format!("{}; XA PREPARE '$db'; XA ROLLBACK '$db'", work("'$db'", "INSERT t VALUES (-2,'')"));
    assert_eq!(tail.story(&sql).await, ["Insert t -2,", "prepare ..1", "rollback ..1"]);
    let sql = format!("{}; XA COMMIT '$db' ONE PHASE", work("'$db'", "INSERT t VALUES (-3,'')"));
    assert_eq!(tail.story(&sql).await, ["Insert t -3,"]);

    // MySQL says only at the end that there is no second phase.
    let name = format!("'{}'", tail.database);
    tail.client.run(&format!("{}; XA COMMIT {name} ONE PHASE", work(&name, MANY_ROWS))).await;
    let mut chunks = tail.chunks().await.unwrap();
    chunks.drain(..chunks.iter().position(|chunk| !chunk.items.is_empty()).unwrap());
    assert_eq!(count_rows(&mut tail, &chunks).await, 10_000);
    if version != Version::MariaDb {
        let last = chunks.iter().position(|chunk| chunk.finished).unwrap();
        let Outcome::Prepare(name) = &chunks[0].outcome else { panic!("not prepared") };
        assert_eq!(
            (&chunks[last].transaction_id, &chunks[last].outcome),
            (&TransactionId::Unnamed, &chunks[0].outcome)
        );
        assert_eq!(chunks[last + 1].outcome, Outcome::CommitPrepared(name.clone()));
    }
}

on_servers!(a_large_transaction_comes_in_small_pieces);
async fn a_large_transaction_comes_in_small_pieces(version: Version) {
    let server = Server::shared(version);
    let mut tail = Tail::start(&server, &format!("{TABLE}; {DIGITS}")).await;
    tail.client.run("/*!80020 SET binlog_transaction_compression = ON */").await;
    tail.client.run(MANY_ROWS).await;
    let chunks = with_rows(tail.chunks().await.unwrap());
    assert!(chunks.len() >= 10 && chunks.iter().all(|chunk| chunk.size < 1_200_000));
    assert!(chunks[..chunks.len() - 1].iter().all(|chunk| !chunk.finished));
    assert_eq!(count_rows(&mut tail, &chunks).await, 10_000);
    assert_eq!(tail.story("INSERT t VALUES (-1, 'next')").await, ["Insert t -1,next"]);
}

on_servers!(an_event_may_span_packets: mysql84);
async fn an_event_may_span_packets(version: Version) {
    let mut tail = Tail::start(&Server::shared(version), TABLE).await;
    let story = tail.story("INSERT t VALUES (1, CONCAT(REPEAT('ab', 9000000), 'z'))").await;
    assert!(story == [format!("Insert t 1,{}z", "ab".repeat(9_000_000))]);
}

on_servers!(tagged_gtids_are_read_and_resumed_from: mysql84 mysql96);
async fn tagged_gtids_are_read_and_resumed_from(version: Version) {
    let mut tail = Tail::start(&Server::shared(version), TABLE).await;
    let sql =
        "SET gtid_next = 'AUTOMATIC:Batch'; INSERT t VALUES (1,''); SET gtid_next = 'AUTOMATIC'; FLUSH BINARY LOGS";
    assert_eq!(tail.story(sql).await, ["Insert t 1,"]);
    assert!(tail.position.to_string().contains(":batch:1"));
    tail.resume(&tail.position.clone());
    assert_eq!(tail.story("INSERT t VALUES (2,'')").await, ["Insert t 2,"]);
}

#[tokio::test]
async fn mariadb_compresses_events_and_numbers_by_domain() {
    let server = Server::start(Version::MariaDb, &["--log-bin-compress", "--log-bin-compress-min-len=10"]);
    let mut tail = Tail::start(&server, TABLE).await;
    let sql = "SET gtid_domain_id = 5; INSERT t VALUES (1, REPEAT('a', 12)); UPDATE t SET id = 2; \
        SET gtid_domain_id = 0; DELETE FROM t; TRUNCATE TABLE t";
    let text = "a".repeat(12);
    let changes = [format!("Insert t 1,{text}"), format!("Update t 1,{text} 2,{text}"), format!("Delete t 2,{text}")];
    assert_eq!(tail.story(sql).await, [&changes[..], &["Truncated t".into()]].concat());
    tail.resume(&tail.position.clone());
    assert_eq!(tail.story("SET gtid_domain_id = 5; INSERT t VALUES (3,'')").await, ["Insert t 3,"]);

    tail.client.run("SET gtid_seq_no = 1; INSERT t VALUES (4,''); SET gtid_seq_no = 9; INSERT t VALUES (5,'')").await;
    refused(tail.chunks().await, Reason::LogDiverged, "gtid_strict_mode");
}

on_servers!(a_change_without_its_values_names_the_setting);
async fn a_change_without_its_values_names_the_setting(version: Version) {
    let setup = r#"CREATE TABLE t (id INT PRIMARY KEY, v INT, j JSON); INSERT t VALUES (1, 1, '{"n": 1, "pad": "xxxxxxxxxxxxxxxxxxxxxxxx"}')"#;
    let mut tail = Tail::start(&Server::shared(version), setup).await;
    let mut cases = vec![
        ("binlog_row_image", "MINIMAL", "UPDATE t SET v = 2"),
        ("binlog_format", "STATEMENT", "UPDATE t SET v = 31337"),
    ];
    if !matches!(version, Version::MySql57 | Version::MariaDb) {
        cases.push(("binlog_row_value_options", "PARTIAL_JSON", "UPDATE t SET j = JSON_SET(j, '$.n', 2)"));
    }
    for (setting, value, sql) in cases {
        let story = tail.story(&format!("SET {setting} = {value}; {sql}; SET {setting} = DEFAULT")).await;
        assert!(story.len() == 1 && story[0].contains(" t: ") && story[0].contains(setting), "{story:?}");
        assert!(!story[0].contains("31337"));
    }
    // Whole values are exact under any setting.
    tail.client.run("/*!80003 SET binlog_row_value_options = PARTIAL_JSON */").await;
    let sql = "UPDATE t SET j = '[]'; SET binlog_row_image = MINIMAL; INSERT t VALUES (2, 2, '2')";
    let story = tail.story(sql).await;
    assert!(story[0].ends_with(" 1,31337,[]") && story[1] == "Insert t 2,2,2", "{story:?}");
}

on_servers!(rows_of_another_definition_are_refused: mysql57 mysql84 mariadb);
async fn rows_of_another_definition_are_refused(version: Version) {
    let mut tail = Tail::start(&Server::shared(version), "CREATE TABLE t (a INT, b VARCHAR(5))").await;
    for change in ["MODIFY a BIGINT", "MODIFY b VARCHAR(9)", "ADD c INT", "DROP c"] {
        let story = tail.story(&format!("INSERT t (a) VALUES (1); ALTER TABLE t {change}")).await;
        assert!(story[0].starts_with("SchemaChanged t") && story[1] == "Redefined t", "{story:?}");
    }
}

on_servers!(a_second_reader_with_the_same_id_is_named: mysql84 mariadb);
async fn a_second_reader_with_the_same_id_is_named(version: Version) {
    let (tail, id) = (Tail::start(&Server::shared(version), TABLE).await, reader_id());
    let mut first = tail.source.follow(&tail.position, id).await.unwrap();
    first.next().await.unwrap();
    let _second = tail.source.follow(&tail.position, id).await.unwrap();
    let problem = loop {
        if let Err(problem) = first.next().await {
            break problem;
        }
    };
    refused::<()>(Err(problem), Reason::Contention, "serverId");
}
