//! PostgreSQL's types in the MySQL columns that they once came from.

use crate::support::{Rig, Server, Version};

/// Each has a value that fits, how MySQL prints that, and one that MySQL would change.
const PAIRS: [[&str; 5]; 14] = [
    ["numeric(20,0)", "BIGINT UNSIGNED", "18446744073709551615", "18446744073709551615", "-1"],
    ["smallint", "YEAR", "1999", "1999", "99"],
    ["bit(3)", "BIT(2)", "B'011'", "\u{3}", "B'100'"],
    [
        "timestamptz",
        "TIMESTAMP(1) NULL",
        "'2020-01-01 10:00:00.5+00'",
        "2020-01-01 10:00:00.5",
        "'2020-01-01 10:00:00.55+00'",
    ],
    ["timestamptz", "DATETIME", "'2020-01-01 10:00:00+01'", "2020-01-01 09:00:00", "'2020-01-01 10:00:00.5+00'"],
    ["interval", "TIME(2)", "'-30:00:00.5'", "-30:00:00.50", "'1 day'"],
    ["numeric(6,3)", "DECIMAL(5,2)", "1.25", "1.25", "1.255"],
    ["text", "ENUM('a', 'b')", "'b'", "b", "'B'"],
    ["text", "SET('a', 'b')", "'a,b'", "a,b", "'b,a'"],
    ["jsonb", "JSON", r#"'{"a": 0.1}'"#, r#"{"a": 0.1}"#, "'1e70'"],
    ["text", "CHAR(3)", "'ab'", "ab", "'ab '"],
    ["bytea", "BINARY(2)", "'ab'", "ab", "'a'"],
    ["uuid", "BINARY(16)", "'61616161-6262-6363-6464-656565656565'", "aaaabbccddeeeeee", "NULL"],
    [
        "uuid",
        "CHAR(32) CHARSET utf16",
        "'0a1b2c3d-0000-4000-8000-00000000000f'",
        "0a1b2c3d00004000800000000000000f",
        "NULL",
    ],
];

#[tokio::test]
async fn a_value_goes_in_as_it_is_or_holds_its_table() {
    let mut rig = Rig::between(Server::shared(Version::Postgres), Server::sink()).await;
    for (at, [from, to, fitting, ..]) in PAIRS.iter().enumerate() {
        rig.source
            .run(&format!("CREATE TABLE t{at} (id int PRIMARY KEY, v {from}); INSERT INTO t{at} VALUES (1, {fitting})"))
            .await;
        rig.sink.run(&format!("CREATE TABLE t{at} (id INT PRIMARY KEY, v {to})")).await;
    }
    rig.catch_up().await;
    for (at, [_, _, fitting, ..]) in PAIRS.iter().enumerate() {
        rig.source.run(&format!("INSERT INTO t{at} VALUES (2, {fitting})")).await;
    }
    rig.catch_up().await;
    rig.call(&["verify"]).await.succeeded();
    for (at, [_, to, _, printed, changing]) in PAIRS.iter().enumerate() {
        assert_eq!(rig.sink.rows(&format!("SELECT v FROM t{at}")).await.concat(), [*printed; 2], "{to}");
        rig.source.run(&format!("INSERT INTO t{at} VALUES (3, {changing})")).await;
    }
    rig.try_catch_up().await.failed();
    for (at, [_, to, .., changing]) in PAIRS.iter().enumerate().filter(|(_, pair)| pair[4] != "NULL") {
        assert_eq!(rig.sink.count(&format!("SELECT COUNT(*) FROM t{at}")).await, 2, "{changing} went into {to}");
        assert_ne!(rig.table_status(&format!("t{at}")).await["phase"], "Streaming", "{to}");
    }
}
