//! Queries at and past the limits, and random ones. `tests/databases/query` compares results with the servers'.

use serde_json::json;

use super::mysql::{Collation, Compiler, Facts};
use super::{Item, Query};
use crate::model::fuzz::{mutated, on_small_stack, soup};
use crate::model::limits::QUERY_DEPTH;
use crate::model::{RowBatch, TableDefinition};

/// The computed columns for a row in which `a` is 7, `s` is `text` and `n` is NULL.
fn compute(query: &str, text: &str) -> Result<Vec<Option<String>>, String> {
    let column = |name: &str, kind: &serde_json::Value| json!({"name": name, "kind": kind, "nullable": true, "generated": false, "optional": true});
    let encoding = json!({"charset": "utf8mb4", "collation": "utf8mb4_bin"});
    let long = json!({"Text": {"length": {"Large": u32::MAX}, "encoding": encoding}});
    let columns =
        [column("a", &json!({"Integer": {"bytes": 4, "unsigned": false}})), column("s", &long), column("n", &long)];
    let table = json!({
        "name": {"database": "d", "table": "t"}, "columns": columns, "indexes": [], "collation": "", "transactional": true,
    });
    let table: TableDefinition = serde_json::from_value(table).unwrap();
    let (mut rows, mut out) = (RowBatch::new(3), RowBatch::new(1));
    for value in [Some(&b"7"[..]), Some(text.as_bytes()), None] {
        rows.push(value);
    }
    let facts = Facts { collations: (0..4).map(|_| Collation::bytewise().into()).collect(), ..Facts::default() };
    let computed = Query::parse(query).and_then(|query| {
        let mut compiler = Compiler::new(&table, &[]);
        for item in &query.items {
            if let Item::One { expr, .. } = item {
                compiler.output(expr, "x")?.0.push(rows.row(0), &facts, &mut out)?;
            }
        }
        query.filter.iter().try_for_each(|filter| compiler.filter(filter)?.passes(rows.row(0), &facts).map(drop))
    });
    computed.map_err(|problem| problem.message)?;
    Ok(out.rows().map(|row| row.get(0).map(|_| row.text(0))).collect())
}

fn nested(before: &str, core: &str, after: &str, depth: usize) -> String {
    format!("SELECT {}{core}{} AS x FROM t", before.repeat(depth), after.repeat(depth))
}

/// Each is one level, around a number. The last part is what any depth of it gives for 7.
const LEVELS: [(&str, &str, &str); 11] = [
    ("(", ")", "7"),
    ("", "+0", "7"),
    ("", " OR a", "1"),
    ("NOT ", "", "1"),
    ("- ", "", "7"),
    ("ABS(", ")", "7"),
    ("NULLIF(", ",1)", "7"),
    ("COALESCE(", ",1)", "7"),
    ("CASE ", " WHEN 7 THEN 7 END", "7"),
    ("CASE WHEN a THEN ", " END", "7"),
    ("CAST(", " AS SIGNED)", "7"),
];

#[test]
fn the_deepest_query_is_computed_and_a_deeper_one_names_the_limit() {
    on_small_stack(|| {
        for (before, after, value) in LEVELS {
            let at = |depth| compute(&nested(before, "a", after, depth), "");
            assert_eq!(at(QUERY_DEPTH), Ok(vec![Some(value.into())]), "{before}{after}");
            for depth in [QUERY_DEPTH + 1, 99, 300, 900, 5000] {
                let message = at(depth).unwrap_err();
                assert!(message.contains("the limit of"), "{depth} of {before}{after}: {message}");
            }
        }
        let casts = nested("CAST(", "a", " AS CHAR(9))", QUERY_DEPTH - 1);
        assert_eq!(compute(&casts, ""), Ok(vec![Some("7".into())]));
        let between = nested("(", "a", " NOT BETWEEN 2 AND 3)", QUERY_DEPTH / 2);
        assert_eq!(compute(&between, ""), Ok(vec![Some("1".into())]));
        let list = format!("SELECT a IN ({}7) AS x FROM t", "1,".repeat(8000));
        assert_eq!(compute(&list, ""), Ok(vec![Some("1".into())]));
    });
}

#[test]
fn deep_sql_that_is_not_supported_is_refused() {
    on_small_stack(|| {
        for depth in [60, 300, 990] {
            for query in [
                nested("(SELECT ", "a", ")", depth),
                nested("CAST(", "a", ")", depth),
                nested("INTERVAL ", "a", "", depth),
                nested("", "a", "::INT", depth / 2),
                nested("", "a", "[1]", depth / 2),
                nested("", "a", "=a", depth),
                nested("", "a", "+a", depth).replace(" AS x", " REGEXP a AS x"),
                format!("SELECT a FROM {}t{}", "(".repeat(depth / 2), ")".repeat(depth / 2)),
                format!("SELECT a FROM t{}", " UNION SELECT a".repeat(depth / 2)),
                format!("SELECT {}* FROM t", "*,".repeat(depth)),
                "EXPLAIN ".repeat(depth),
            ] {
                assert!(compute(&query, "").unwrap_err().starts_with("query "), "{query}");
            }
        }
    });
}

#[test]
fn text_that_multiplies_stops_at_its_limit() {
    let text = "x".repeat(1 << 20);
    for query in [
        nested("REPLACE(", "LEFT(s, 9)", ",'x','xxxxxxxxxx')", 60),
        nested("HEX(", "LEFT(s, 9)", ")", 60),
        format!("SELECT CONCAT({}s) AS x FROM t", "s,".repeat(2000)),
        format!("SELECT CONCAT_WS(s{}) AS x FROM t", ",''".repeat(5000)),
    ] {
        assert!(compute(&query, &text).unwrap_err().contains("longer than 4 MB"), "{query}");
    }
    assert_eq!(compute("SELECT CONCAT(s, s, s, s, s, n) AS x FROM t", &text), Ok(vec![None]));
    let four = compute("SELECT LENGTH(CONCAT_WS(s, s, n, s, '')) AS x FROM t", &text);
    assert_eq!(four, Ok(vec![Some((4 << 20).to_string())]));
    let like = format!("SELECT s LIKE '{}y' AS x FROM t", "%_".repeat(500));
    assert_eq!(compute(&like, &text[..2000]), Ok(vec![Some("0".into())]));
}

#[test]
fn a_random_query_is_computed_or_refused() {
    let forms: Vec<_> =
        "@+@;@*@;@/@;@ DIV @;@%@;-(@);NOT @;(@)=(@);(@) IN (@,@);(@) BETWEEN @ AND @;(@) LIKE @;(@) IS NULL;\
        CASE @ WHEN @ THEN @ END;IF(@,@,@);NULLIF(@,@);COALESCE(@,@);GREATEST(@,@);ROUND(@,@);FLOOR(@);CONCAT_WS(@,@);\
        LEFT(@,@);SUBSTRING(@,@,@);SUBSTRING_INDEX(@,@,@);LPAD(@,@,@);REPLACE(@,@,@);TRIM(@ FROM @);UPPER(@);SHA2(@,@);\
        CAST(@ AS DECIMAL(65,30));CAST(@ AS CHAR(0));CAST(@ AS DATETIME(6));CAST(@ AS UNSIGNED);DATE_FORMAT(@,@);\
        @+INTERVAL @ MONTH;DATEDIFF(@,@);LAST_DAY(@);CONCAT();`CASE OF`(@);`BETWEEN`(@);\"IN\"(@)"
            .split(';')
            .collect();
    let leaves =
        ["a", "a", "s", "n", "NULL", "0", "2", "-2147483648", "9223372036854775807", "1.5", "1e308", "''", "'é%'"];
    let leaves = [&leaves[..], &["DATE '9999-12-31'", "'2024-02-29 10:00:00'"]].concat();
    let (mut random, mut computed) = (fastrand::Rng::with_seed(5), 0);
    for round in 0..3000 {
        let mut query = "SELECT @ AS x FROM t".to_owned();
        for _ in 0..random.u8(1..4) {
            query = query.replacen('@', &soup(&mut random, &forms, 1), 1);
        }
        while query.contains('@') {
            query = query.replacen('@', &soup(&mut random, &leaves, 1), 1);
        }
        if round % 4 == 0 {
            query = mutated(
                &mut random,
                &query,
                &["(", ")", "'", "`", ",", ".", " NOT ", " WHERE ", "/*", "--", "\\", "é"],
            );
        }
        match compute(&query, "añb") {
            Ok(_) => computed += 1,
            Err(message) => assert!(message.contains("query"), "{query}: {message}"),
        }
    }
    assert!(computed > 150, "{computed}");
}
