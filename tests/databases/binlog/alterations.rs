//! What is made of an `ALTER TABLE`, with the server as the judge.

use fastrand::Rng;
use tablesync::model::{Column, ColumnType, TableDefinition, Value};
use tablesync::source::{Altered, Item, Origin};

use super::{Tail, on_servers};
use crate::support::{Server, Version};

const TYPES: &[&str] = &[
    "INT",
    "integer(11) unsigned NOT NULL",
    "TINYINT(1) NOT NULL DEFAULT TRUE",
    "BIGINT DEFAULT -5 COMMENT 'a, b'",
    "SMALLINT ZEROFILL DEFAULT '7'",
    "INT DEFAULT 1.5",
    "INT DEFAULT 1e2",
    "DECIMAL",
    "NUMERIC(8,3) NOT NULL DEFAULT 1.50",
    "DECIMAL(8,1) DEFAULT 1.25",
    "DECIMAL(5,2) DEFAULT -0.5",
    "FLOAT DEFAULT 0.1",
    "FLOAT(30)",
    "FLOAT(7,2) DEFAULT 1",
    "DOUBLE PRECISION NOT NULL",
    "BIT(3) DEFAULT b'101'",
    "YEAR",
    "DATE DEFAULT '2020-02-29'",
    "DATE DEFAULT '20-2-29'",
    "TIME(2)",
    "DATETIME DEFAULT '2020-01-01 10:00:00'",
    "DATETIME(3) DEFAULT CURRENT_TIMESTAMP(3) ON UPDATE CURRENT_TIMESTAMP(3)",
    "TIMESTAMP NULL",
    "TIMESTAMP NULL DEFAULT '2020-01-01 10:00:00'",
    "CHAR DEFAULT '7'",
    "CHAR(4) DEFAULT '7 '",
    "VARCHAR(9) NOT NULL DEFAULT 'Ab'",
    "VARCHAR(30) CHARSET utf8 DEFAULT '12'",
    "VARCHAR(9) CHARACTER SET latin1 DEFAULT 'é'",
    "VARCHAR(9) COLLATE 'utf8mb4_bin' DEFAULT 'it''s'",
    "VARCHAR(9) CHARACTER SET utf8mb4 DEFAULT '名'",
    "VARCHAR(9) CHARACTER SET utf16 DEFAULT 'a'",
    "VARCHAR(9) BINARY",
    "VARCHAR(9) CHARACTER SET binary",
    "TEXT NOT NULL",
    "TEXT(100)",
    "LONGTEXT",
    "BINARY(3) DEFAULT '1'",
    "VARBINARY(9) NOT NULL DEFAULT '1'",
    "MEDIUMBLOB",
    "ENUM('1','b ') NOT NULL",
    "ENUM('c','b','1') DEFAULT 'b'",
    "SET('1','b') NOT NULL",
    "JSON",
    "INT AS (id + 1)",
];

/// Each must be followed with the value that the rows get.
const CONSTANTS: &[&str] = &[
    "DATETIME(6) DEFAULT '2024-01-02 03:04:05.123456' NOT NULL",
    "DATETIME(3) NOT NULL DEFAULT '2024-01-02'",
    "DATETIME(1) DEFAULT '2024-01-02 03:04:05.500'",
    "DATETIME(2) NOT NULL",
    "TIMESTAMP NOT NULL DEFAULT '2020-01-01 01:00:00'",
    "TIMESTAMP(3) NULL DEFAULT '2020-06-30 23:30:00.25'",
    "TIME(1) DEFAULT '09:00:00'",
    "YEAR DEFAULT 2001",
    "integer UNSIGNED DEFAULT 3 NOT NULL CHECK (# >= 0)",
    "INT UNIQUE",
    "DECIMAL(5,2) DEFAULT -0.5",
    "DOUBLE DEFAULT 1.5e0 NOT NULL",
    "BIT(3) DEFAULT b'101'",
    "BIT DEFAULT 1",
    "BIT(8) DEFAULT '1'",
    "BINARY(3) DEFAULT 0x61",
    "VARBINARY(3) DEFAULT X'00ff'",
    "CHAR(4) DEFAULT '7 '",
    "VARCHAR(4) DEFAULT '7 '",
    r#"VARCHAR(20) CHARSET utf8mb4 DEFAULT 'it''s \\ \'x\' "y"\n\%'"#,
    r#"VARCHAR(20) CHARSET utf8mb4 DEFAULT "a''b""c""#,
    "VARCHAR(9) CHARSET latin1 DEFAULT 'é'",
    "SET('a','b','c') DEFAULT 'c,a'",
];

fn clause(random: &mut Rng, table: &TableDefinition, new: &str) -> String {
    let others: Vec<_> = table.columns.iter().map(|column| &column.name).filter(|name| *name != "id").collect();
    let (kind, old) = (random.choice(TYPES).unwrap(), random.choice(&others).map_or("none", |name| name));
    let place = random.choice(["", "", " FIRST", " AFTER id", &format!(" AFTER `{old}`")]).unwrap().to_owned();
    match random.u8(..if others.len() > 6 { 9 } else { 12 }) {
        0..=2 => format!("DROP {old}"),
        3 | 4 => format!("MODIFY COLUMN {} {kind}{place}", old.to_uppercase()),
        5 => format!("CHANGE `{old}` {new} {kind}{place}"),
        6 => format!("RENAME COLUMN {old} TO {new}"),
        7 => format!("ADD INDEX ({old})"),
        8 => format!("ADD ({new} {kind}, {new}b INT)"),
        _ => format!("ADD COLUMN `{new}` {kind}{place}"),
    }
}

/// As labels and characters, which stay the same when their type grows.
async fn values(tail: &mut Tail, column: &Column) -> Vec<String> {
    let name = &column.name;
    let value = match column.kind {
        ColumnType::Integer { .. } | ColumnType::Decimal { .. } | ColumnType::Float | ColumnType::Double => {
            format!("{name} + 0e0")
        }
        ColumnType::Time { .. } => format!("TIME_FORMAT({name}, '%T.%f')"),
        ColumnType::DateTime { .. } | ColumnType::Timestamp { .. } => format!("DATE_FORMAT({name}, '%Y-%m-%d %T.%f')"),
        ColumnType::Binary { .. } | ColumnType::Bit { .. } => format!("HEX({name})"),
        _ => format!("HEX(CONVERT({name} USING utf8mb4))"),
    };
    tail.client.rows(&format!("SELECT {value} FROM t ORDER BY id")).await.concat()
}

async fn holds_constant(tail: &mut Tail, column: &Column, value: &Value) -> bool {
    let mut literal = Vec::new();
    tablesync::mysql::sql::literal(&mut literal, &column.kind, value.as_deref());
    let (name, literal) = (&column.name, String::from_utf8(literal).unwrap());
    let same_bytes = if matches!(column.kind, ColumnType::Text { .. }) {
        format!("HEX({name}) <=> HEX({literal})")
    } else {
        "1".into()
    };
    tail.client.count(&format!("SELECT COUNT(*) FROM t WHERE {name} <=> {literal} AND {same_bytes}")).await == 2
}

async fn an_alteration_is_followed_exactly_or_not_at_all(version: Version) {
    let mut tail =
        Tail::start(&Server::shared(version), "CREATE TABLE t (id INT PRIMARY KEY); INSERT t VALUES (1), (2)").await;
    let (mut random, mut followed) = (Rng::with_seed(version as u64), 0);
    for round in 0..120 {
        let before = tail.definition("t").await;
        let mut former = Vec::new();
        for column in &before.columns {
            former.push(values(&mut tail, column).await);
        }
        let clauses: Vec<_> =
            (0..random.u8(1..3)).map(|n| clause(&mut random, &before, &format!("c{round}_{n}"))).collect();
        let mode = random.choice(["''", "'STRICT_ALL_TABLES'"]).unwrap();
        let sql = format!("SET sql_mode = {mode}, time_zone = '+00:00'; ALTER TABLE t {}", clauses.join(", "));
        if tail.client.try_rows(&sql).await.is_err() {
            continue;
        }
        let mut items = tail.chunks().await.unwrap().into_iter().flat_map(|chunk| chunk.items);
        let altered =
            items.find_map(|item| if let Item::Altered(_, event) = item { event.apply(&before) } else { None });
        let is_plain = clauses.iter().all(|clause| clause.starts_with("RENAME") || clause.starts_with("DROP"));
        assert!(altered.is_some() || !is_plain, "{sql}");
        let Some(Altered { definition, origins }) = altered else { continue };
        followed += 1;
        let actual = tail.definition("t").await;
        let essence = |table: &TableDefinition| -> Vec<_> {
            table
                .columns
                .iter()
                .map(|it| (it.name.to_lowercase(), it.kind.clone(), it.nullable, it.generated))
                .collect()
        };
        assert_eq!(essence(&definition), essence(&actual), "{sql}");
        for (column, origin) in actual.columns.iter().zip(origins) {
            match origin {
                Origin::Kept(old) => assert_eq!(values(&mut tail, column).await, former[old], "{}: {sql}", column.name),
                Origin::Constant(value) => assert!(holds_constant(&mut tail, column, &value).await, "{value:?}: {sql}"),
                Origin::Converted(_) | Origin::Unknown => {}
            }
        }
    }
    assert!(followed > 30, "only {followed} statements were followed");
}

async fn a_constant_default_is_known(version: Version) {
    let mut tail =
        Tail::start(&Server::shared(version), "CREATE TABLE t (id INT PRIMARY KEY); INSERT t VALUES (1), (2)").await;
    let expressions = ["LONGTEXT DEFAULT ('a''b') NOT NULL", "TEXT DEFAULT (_utf8mb4'')", "JSON DEFAULT ('{}')"];
    let all = CONSTANTS.iter().map(|kind| ("", kind));
    let strict = expressions.iter().filter(|_| version != Version::MySql57).map(|kind| ("STRICT_ALL_TABLES", kind));
    for (at, (mode, kind)) in all.chain(strict).enumerate() {
        let (before, name) = (tail.definition("t").await, format!("c{at}"));
        let session = format!("SET sql_mode = '{mode}', time_zone = '{}'", ["+05:30", "-08:00"][at % 2]);
        tail.client.run(&format!("{session}; ALTER TABLE t ADD {name} {}", kind.replace('#', &name))).await;
        let mut items = tail.chunks().await.unwrap().into_iter().flat_map(|chunk| chunk.items);
        let altered =
            items.find_map(|item| if let Item::Altered(_, event) = item { event.apply(&before) } else { None });
        let Some(Origin::Constant(value)) = altered.and_then(|mut it| it.origins.pop()) else { panic!("{kind}") };
        let column = tail.definition("t").await.columns.pop().unwrap();
        tail.client.run("SET time_zone = '+00:00'").await;
        if column.kind == ColumnType::Json {
            assert_eq!(tail.client.value(&format!("SELECT {name} FROM t")).await.into_bytes(), value.unwrap());
        } else {
            assert!(holds_constant(&mut tail, &column, &value).await, "{value:?}: {kind}");
        }
        tail.client.run("SET sql_mode = ''").await;
        tail.client.run("DROP TABLE t; CREATE TABLE t (id INT PRIMARY KEY); INSERT t VALUES (1), (2)").await;
        tail.chunks().await.unwrap();
    }
}

on_servers!(an_alteration_is_followed_exactly_or_not_at_all);
on_servers!(a_constant_default_is_known);
