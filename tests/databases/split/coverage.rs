//! Over key types, indexes, skews and strategies: planning ends, and each row is in exactly one split.
//!
//! `TABLESYNC_SEED` picks other tables than the usual ones.

use fastrand::Rng;
use tablesync::api::{SplitSettings, Strategy};

use super::reading::read;
use super::table::{Table, settings};
use crate::support::{Server, Version};

const STRATEGIES: [Strategy; 7] = [
    Strategy::Auto,
    Strategy::Even,
    Strategy::Uneven,
    Strategy::Sampling,
    Strategy::ZoneMap,
    Strategy::Hash,
    Strategy::Single,
];

/// A type, how to make a key of a number `x` from 0 to 1, and awkward keys with `|` between them.
const SCALARS: [(&str, &str, &str); 18] = [
    ("TINYINT", "x * 200 - 100", "-128|127"),
    ("INT(8) ZEROFILL", "x * 500", "0|4294967295"),
    ("BIGINT", "4611686018427387904 + CAST(x * 900 AS SIGNED)", "-9223372036854775808|9223372036854775807"),
    ("BIGINT UNSIGNED", "x * 1e19", "0|18446744073709551615"),
    ("DECIMAL(65, 30)", "x * 90 - 9", "1e-30|-99999999999999999999999999999999999.5"),
    ("DECIMAL(5, 2)", "x * 60 - 30", "-0.01|999.99"),
    ("FLOAT", "x * 99 - 9", "-0e0|1e-38|3e38"),
    ("FLOAT(7, 3)", "x * 70", "0.001|-0.1"),
    ("DOUBLE", "x * 300 - 0.1", "-1.7e308|5e-324|0"),
    ("BIT(64)", "CAST(x * 300 AS UNSIGNED)", "0|18446744073709551615"),
    ("YEAR", "1950 + x * 99", "0|1901|2155"),
    ("DATE", "'1999-01-01' + INTERVAL x * 900 DAY", "'0000-00-00'|'1999-02-31'|'1999-00-00'|'9999-12-31'"),
    ("TIME(2)", "SEC_TO_TIME(x * 500 - 250)", "'-838:59:59'|'838:59:59'|'-00:00:00.01'"),
    ("DATETIME(6)", "'2020-02-29' - INTERVAL x * 3e8 MICROSECOND", "'0000-00-00'|'0001-01-01'|'2020-02-30 01:00:00'"),
    ("TIMESTAMP(3)", "FROM_UNIXTIME(1e9 + x * 400)", "'0000-00-00'|'1970-01-01 00:00:01'|'2038-01-19 03:14:07'"),
    ("ENUM('z', 'b', '3', 'a', '1')", "1 + FLOOR(x * 4.9)", "'none'|'1'"),
    ("SET('z', 'b', 'y', 'a')", "FLOOR(x * 15)", "''|'z,a'"),
    ("BINARY(3)", "UNHEX(HEX(FLOOR(x * 1e6)))", "X''|X'FFFFFF'|X'5C27'"),
];

const STRINGS: [&str; 13] = [
    "VARCHAR(20)",
    "VARCHAR(20) COLLATE utf8mb4_bin",
    "CHAR(20) COLLATE utf8mb4_unicode_ci",
    "VARCHAR(20) COLLATE utf8mb4_czech_ci",
    "VARCHAR(20) COLLATE utf8_general_ci",
    "VARCHAR(20) COLLATE latin1_german2_ci",
    "CHAR(20) COLLATE latin1_swedish_ci",
    "VARCHAR(20) COLLATE gbk_chinese_ci",
    "VARCHAR(20) COLLATE sjis_japanese_ci",
    "VARCHAR(20) COLLATE utf16_unicode_ci",
    "VARBINARY(40)",
    "TEXT",
    "BLOB",
];

/// Collations of MySQL 8 that pad no spaces.
const NEWER_STRINGS: [&str; 3] = [
    "VARCHAR(20) COLLATE utf8mb4_0900_ai_ci",
    "CHAR(20) COLLATE utf8mb4_0900_as_cs",
    "TEXT COLLATE utf8mb4_0900_ai_ci",
];

const LETTERS: [&str; 21] =
    ["a", "A", "b", "c", "h", "ch", "ss", "ß", "ä", "ae", "é", "Z", "0", "9", " ", "\t", "_", "'", "\\", "表", "😀"];

/// `K` is the column `k`, or as much of it as can be indexed.
const LAYOUTS: [&str; 9] = [
    "PRIMARY KEY (K)",
    "PRIMARY KEY (K, id)",
    "PRIMARY KEY (tenant, K)",
    "PRIMARY KEY (id), KEY (K)",
    "PRIMARY KEY (id DESC), KEY (K DESC, tenant)",
    "PRIMARY KEY (id)",
    "UNIQUE (K)",
    "KEY (tenant, K)",
    "KEY (K)",
];

fn skewed(random: &mut Rng, skew: u8) -> f64 {
    let x = random.f64();
    match skew {
        0 => x,
        1 => x.powi(6),
        2 => f64::from(random.u8(..3)) * 0.45 + x / 50.0,
        _ if random.bool() => 0.5,
        _ => x,
    }
}

fn is_large(kind: &str) -> bool {
    kind.starts_with("TEXT") || kind == "BLOB"
}

fn word(random: &mut Rng, kind: &str) -> String {
    // The server sorts by the first 1,024 bytes alone.
    let start = if is_large(kind) && random.bool() { "a".repeat(1100) } else { String::new() };
    let letters: String = (0..random.u8(..5)).map(|_| LETTERS[random.usize(..LETTERS.len())]).collect();
    format!("CONVERT(X'{}' USING utf8mb4)", hex::encode(start + &letters))
}

async fn check(server: &Server, random: &mut Rng, kind: &str, mut key: impl FnMut(&mut Rng) -> String) {
    let layout = LAYOUTS[random.usize(..LAYOUTS.len())];
    let nullable = !layout.starts_with("PRIMARY KEY") || layout.starts_with("PRIMARY KEY (id");
    let row = |id| {
        let key = if nullable && random.u8(..10) == 0 { "NULL".into() } else { key(random) };
        format!("({id}, {}, {key})", random.u8(..3))
    };
    let rows: Vec<_> = (0..120).map(row).collect();
    let declared = format!(
        "(id INT NOT NULL, tenant INT NOT NULL, k {kind} {}, {})",
        if nullable { "NULL" } else { "NOT NULL" },
        layout.replace("KEY", "key").replace('K', if is_large(kind) { "k(3)" } else { "k" })
    );
    let setup = format!("CREATE TABLE t {declared}; INSERT IGNORE t VALUES {}", rows.join(", "));
    let mut table = Table::create(server, &setup).await;
    // Predicates are for any client.
    table.client.run("SET sql_mode = DEFAULT, time_zone = '-09:30'").await;
    let all = ids(&mut table, &["TRUE".into()]).await;

    for strategy in STRATEGIES {
        let column = (layout.starts_with("PRIMARY KEY (id") || random.u8(..4) == 0).then(|| "k".into());
        let mut settings = SplitSettings { column, ..settings(strategy, random.u32(4..30)) };
        settings.sampling.inverse_rate = random.u32(1..9);
        let (choice, mut queue) = table.plan(&settings, random.usize(1..9)).await;
        let predicates: Vec<_> = queue.iter().map(|split| table.predicate(split)).collect();
        let case = format!("{:?} {declared} {choice:?}\n{:.3000}", server.version, predicates.join("\n"));
        assert_eq!(ids(&mut table, &predicates).await, all, "by predicate: {case}");

        let limit = (!table.key.is_empty()).then(|| random.u64(3..30));
        let (mut copied, mut reads) = (Vec::new(), 0);
        table.session.open_view(std::time::Duration::from_mins(1)).await.unwrap();
        table.session.pin_table(&table.definition).await.unwrap();
        while let Some(split) = queue.pop() {
            let (ids, rest) = read(&mut table, &settings, &split, limit).await;
            copied.extend(ids);
            queue.extend(rest);
            reads += 1;
            assert!(reads < 1000, "reading does not end at {split:?}: {case}");
        }
        table.session.close_view().await.unwrap();
        copied.sort_unstable();
        assert_eq!(copied, all, "read with a limit of {limit:?}: {case}");
    }
    table.client.run(&format!("DROP DATABASE {}", table.definition.name.database)).await;
}

async fn ids(table: &mut Table, predicates: &[String]) -> Vec<u32> {
    let queries: Vec<_> = predicates.iter().map(|predicate| format!("SELECT id FROM t WHERE {predicate}")).collect();
    let mut ids: Vec<u32> =
        table.client.rows(&queries.join(";")).await.iter().map(|row| row[0].parse().unwrap()).collect();
    ids.sort_unstable();
    ids
}

async fn check_all_types(version: Version) {
    let seed = std::env::var("TABLESYNC_SEED").map_or(0, |seed| seed.parse::<u64>().unwrap());
    let (server, mut random) = (Server::shared(version), Rng::with_seed(seed * 8 + version as u64));
    for (kind, formula, awkward) in SCALARS {
        let (skew, awkward) = (random.u8(..4), awkward.split('|').filter(|_| random.bool()).collect::<Vec<_>>());
        let key = |random: &mut Rng| match awkward.get(random.usize(..20)) {
            Some(key) => (*key).to_owned(),
            None => formula.replace('x', &format!("{:.9}", skewed(random, skew))),
        };
        check(&server, &mut random, kind, key).await;
    }
    let has_newer = !matches!(version, Version::MySql57 | Version::MariaDb);
    for kind in STRINGS.into_iter().chain(NEWER_STRINGS.into_iter().filter(|_| has_newer)) {
        check(&server, &mut random, kind, |random| word(random, kind)).await;
    }
}

#[tokio::test]
async fn on_mysql_5_7() {
    check_all_types(Version::MySql57).await;
}

#[tokio::test]
async fn on_mysql_8_0() {
    check_all_types(Version::MySql80).await;
}

#[tokio::test]
async fn on_mysql_8_4() {
    check_all_types(Version::MySql84).await;
}

#[tokio::test]
async fn on_mysql_9_6() {
    check_all_types(Version::MySql96).await;
}

#[tokio::test]
async fn on_mariadb() {
    check_all_types(Version::MariaDb).await;
}
