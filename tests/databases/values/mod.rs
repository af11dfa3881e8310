//! Every value has one form, whether a query or the log gives it. The server is the judge.

mod samples;

use fastrand::Rng;
use tablesync::model::{ColumnType, Row, RowBatch, Split, TableDefinition, parse};
use tablesync::mysql::sql;
use tablesync::source::{ChangeKind, Item, SplitRead};
use tablesync::split::Subject;

use self::samples::Sample;
use crate::binlog::{Tail, on_servers};
use crate::support::{Server, Version};

const PERMISSIVE: &str = "SET sql_mode = 'ALLOW_INVALID_DATES'";

/// `SEED=7 cargo test values` tries other values.
fn seeded() -> Rng {
    Rng::with_seed(std::env::var("SEED").map_or(1, |seed| seed.parse().unwrap()))
}

pub fn settings() -> tablesync::api::SplitSettings {
    let table = serde_json::from_value(serde_json::json!({"name": "a.b"})).unwrap();
    tablesync::api::SnapshotSpec::default().settings_for(&table)
}

async fn copied(tail: &mut Tail, table: &TableDefinition) -> RowBatch {
    let (settings, split, wanted) = (settings(), Split::whole(), vec![true; table.columns.len()]);
    let subject = Subject { table, key: &[0], private: &[], settings: &settings };
    let (sender, mut batches) = tokio::sync::mpsc::channel(1000);
    tail.session.read_split(SplitRead { subject, split: &split, wanted: &wanted, limit: None }, sender).await.unwrap();
    let mut rows = RowBatch::new(wanted.len());
    while let Some(batch) = batches.recv().await {
        batch.rows().for_each(|row| rows.push_row(row));
    }
    rows
}

/// The rows of inserts, before updates, after updates, and of deletes.
async fn logged(tail: &mut Tail, table: &TableDefinition) -> [RowBatch; 4] {
    let mut images = [(); 4].map(|()| RowBatch::new(table.columns.len()));
    for item in tail.chunks().await.unwrap().into_iter().flat_map(|chunk| chunk.items) {
        let Item::Rows(event) = item else { continue };
        let mut rows = RowBatch::new(table.columns.len());
        if *event.table() == table.name {
            event.decode(table, &mut rows).unwrap();
        }
        for (index, row) in rows.rows().enumerate() {
            images[match event.kind() {
                ChangeKind::Insert => 0,
                ChangeKind::Update => 1 + index % 2,
                ChangeKind::Delete => 3,
            }]
            .push_row(row);
        }
    }
    images
}

#[track_caller]
fn assert_same(table: &TableDefinition, what: &str, expected: &RowBatch, actual: &RowBatch) {
    fn by_key(rows: &RowBatch) -> Vec<Row<'_>> {
        let mut rows: Vec<_> = rows.rows().collect();
        rows.sort_by_key(|row| row.parse::<i64>(0));
        rows
    }
    assert!(!expected.is_empty() && expected.len() == actual.len(), "{what}: {} rows", actual.len());
    for (expected, actual) in by_key(expected).into_iter().zip(by_key(actual)) {
        for (column, (expected, actual)) in table.columns.iter().zip(expected.values().zip(actual.values())) {
            let number = |value: Option<&[u8]>| value.map(|value| parse::<f64>(value).unwrap());
            let is_float = matches!(column.kind, ColumnType::Float | ColumnType::Double);
            let show = |value: Option<&[u8]>| value.map(|value| format!("{:.3000}", value.escape_ascii().to_string()));
            let is_same = if is_float { number(expected) == number(actual) } else { expected == actual };
            assert!(is_same, "{what}, {:.200}:\n{:?}\n{:?}", format!("{column:?}"), show(expected), show(actual));
        }
    }
}

/// Compares all four row images with what a query gave. The first column must be an integer key.
async fn compare_with_log(tail: &mut Tail, name: &str) -> (TableDefinition, RowBatch) {
    let table = tail.definition(name).await;
    let before = copied(tail, &table).await;
    tail.client.run(&format!("UPDATE {name} SET {0} = {0} + 100000", table.columns[0].name)).await;
    let after = copied(tail, &table).await;
    tail.client.run(&format!("DELETE FROM {name}")).await;
    let images = logged(tail, &table).await;
    for (index, what) in ["inserted", "before an update", "after an update", "deleted"].into_iter().enumerate() {
        assert_same(&table, what, if index < 2 { &before } else { &after }, &images[index]);
    }
    (table, before)
}

async fn round_trip(tail: &mut Tail, random: &mut Rng, samples: &[Sample], count: usize) {
    let columns = samples.iter().enumerate().map(|(index, sample)| format!("c{index} {}", sample.declared));
    let mut row = |id| {
        let values = samples.iter().map(|it| if random.u8(..12) == 0 { "NULL".into() } else { (it.draw)(random) });
        format!("({id}, {})", values.collect::<Vec<_>>().join(", "))
    };
    let (columns, rows) =
        (columns.collect::<Vec<_>>().join(", "), (0..count).map(&mut row).collect::<Vec<_>>().join(","));
    let create = format!("DROP TABLE IF EXISTS t; CREATE TABLE t (id INT PRIMARY KEY, {columns})");
    tail.client.run(&format!("{create}; INSERT IGNORE t VALUES {rows}")).await;
    let (table, rows) = compare_with_log(tail, "t").await;
    for (index, sample) in samples.iter().enumerate() {
        assert!(rows.rows().any(|row| row.get(index + 1).is_some()), "{} got no value", sample.declared);
    }
    if table.columns.iter().any(|column| column.kind == ColumnType::Json) {
        return;
    }
    // Written back as literals, the values must be the same again.
    let mut insert = b"INSERT t VALUES ".to_vec();
    for row in rows.rows() {
        for (index, (column, value)) in table.columns.iter().zip(row.values()).enumerate() {
            insert.push(if index == 0 { b'(' } else { b',' });
            sql::literal(&mut insert, &column.kind, value);
        }
        insert.extend(b"),");
    }
    insert.pop();
    tail.client.run(&String::from_utf8(insert).unwrap()).await;
    assert_same(&table, "written back", &rows, &copied(tail, &table).await);
    tail.chunks().await.unwrap();
}

on_servers!(every_type);
async fn every_type(version: Version) {
    let (mut tail, mut random) = (Tail::start(&Server::shared(version), PERMISSIVE).await, seeded());
    for samples in [samples::numbers(&mut random), samples::times(), samples::others(version)] {
        round_trip(&mut tail, &mut random, &samples, 300).await;
    }
}

on_servers!(every_character_set);
async fn every_character_set(version: Version) {
    let (mut tail, mut random) = (Tail::start(&Server::shared(version), PERMISSIVE).await, seeded());
    for charsets in tail.client.rows("SHOW CHARACTER SET").await.chunks(6) {
        let samples: Vec<_> = charsets.iter().flat_map(|charset| samples::texts(&charset[0])).collect();
        round_trip(&mut tail, &mut random, &samples, 40).await;
    }
}

on_servers!(json_documents: mysql57 mysql80 mysql84 mysql96);
async fn json_documents(version: Version) {
    let mut tail = Tail::start(&Server::shared(version), PERMISSIVE).await;
    round_trip(&mut tail, &mut seeded(), &samples::documents(), 1000).await;
    // An update in place leaves holes in the stored document, and a missing value is stored as no bytes at all.
    let sql = r#"CREATE TABLE u (id INT KEY, j JSON NOT NULL); INSERT u VALUES (1, '{"a": "long text", "b": 1}');
        UPDATE u SET j = JSON_REMOVE(JSON_SET(j, '$.a', 'x'), '$.b'); INSERT IGNORE u (id) VALUES (2)"#;
    let story = tail.story(sql).await;
    assert!(story[2].ends_with(r#" 1,{"a": "x"}"#) && story[3] == "Insert u 2,null", "{story:?}");
}

on_servers!(generated_and_hidden_columns);
async fn generated_and_hidden_columns(version: Version) {
    let mut tail = Tail::start(&Server::shared(version), PERMISSIVE).await;
    let hidden = match version {
        Version::MySql57 => "",
        Version::MariaDb => ", h INT INVISIBLE DEFAULT 7, UNIQUE (b)",
        _ => ", h INT INVISIBLE DEFAULT 7, KEY ((q + 1)), KEY ((CAST(JSON_ARRAY(q) AS UNSIGNED ARRAY)))",
    };
    let sql = format!(
        "CREATE TABLE t (id INT KEY, q INT, b TEXT, v INT AS (q * 2) VIRTUAL, w TEXT AS (CONCAT(b, 'x')) VIRTUAL, \
         s INT AS (q + 1) STORED {hidden}); ALTER TABLE t ADD z INT DEFAULT 3; INSERT t (id, q, b) VALUES (1, 5, 'a'), (2, 6, 'b')"
    );
    tail.client.run(&sql).await;
    compare_with_log(&mut tail, "t").await;
    if !matches!(version, Version::MySql57 | Version::MariaDb) {
        let sql = "SET sql_generate_invisible_primary_key = ON; CREATE TABLE u (a INT); INSERT u VALUES (1), (1)";
        tail.client.run(sql).await;
        compare_with_log(&mut tail, "u").await;
    }
}

#[tokio::test]
async fn mariadb_times_in_the_old_format() {
    let server = Server::start(Version::MariaDb, &["--mysql56-temporal-format=OFF"]);
    let mut tail = Tail::start(&server, PERMISSIVE).await;
    round_trip(&mut tail, &mut seeded(), &samples::times()[..4], 100).await;
    let story = tail.story("CREATE TABLE u (a TIME(3)); INSERT u VALUES ('1:2:3.4')").await;
    assert!(story[1].starts_with("UnsupportedType u") && story[1].contains("ALTER TABLE FORCE"), "{story:?}");
}

on_servers!(labels_are_read_as_declared);
async fn labels_are_read_as_declared(version: Version) {
    let setup = r"CREATE TABLE t (e ENUM('it''s', 'a\\b', 'x,y)', '', 'é汉', 'n\nl'), l SET('é', 'b') CHARSET latin1, u ENUM('é') CHARSET utf16)";
    let table = Tail::start(&Server::shared(version), setup).await.definition("t").await;
    let labels = table.columns.iter().flat_map(|column| match &column.kind {
        ColumnType::Enum { labels, .. } | ColumnType::Set { labels, .. } => labels.clone(),
        _ => Vec::new(),
    });
    assert_eq!(labels.collect::<Vec<_>>(), ["it's", "a\\b", "x,y)", "", "é汉", "n\nl", "é", "b", "é"]);
}
