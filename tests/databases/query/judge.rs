//! Seeded random expressions, computed by the product and by the server.

use std::sync::Arc;

use serde_json::json;
use tablesync::model::{ColumnType, Length, Reason, Result, RowBatch, TableDefinition, TableName};
use tablesync::source::SourceSession;
use tablesync::split::Subject;
use tablesync::transform::{Mapping, TableOptions};

use super::grammar::{Grammar, create_table};
use crate::support::{Client, Server, Version};

const ROWS: usize = 60;

struct Court {
    _server: Arc<Server>,
    client: Client,
    session: Box<dyn SourceSession>,
    table: TableDefinition,
    /// One row each, by id.
    rows: Vec<RowBatch>,
    grammar: Grammar,
}

fn shape(query: &str) -> TableOptions {
    serde_json::from_value(json!({"share": {"table": "t", "pooled": false}, "key": [], "query": query})).unwrap()
}

impl Court {
    async fn new(version: Version, collation: &str) -> Self {
        let server = Server::shared(version);
        let (database, mut client) = server.database("judge").await;
        let seed = std::env::var("TABLESYNC_SEED").map_or(1, |seed| seed.parse().unwrap());
        let mut grammar = Grammar::new(seed + u64::from(crc32fast::hash(collation.as_bytes())), collation);
        let values: Vec<_> = (0..ROWS).map(|id| grammar.row(id)).collect();
        let create = create_table(collation);
        client
            .run(&format!("SET NAMES utf8mb4; SET sql_mode = ''; {create}; INSERT t VALUES {}", values.join(",")))
            .await;

        let mut session = crate::direct::source(&server).connect().await.unwrap();
        let table = session.describe(&[TableName::new(database, "t")]).await.unwrap().remove(0);
        let settings = tablesync::api::SnapshotSpec::default().settings_for(&tablesync::api::TableSpec::default());
        let (mut rows, wanted) = (Vec::new(), vec![true; table.columns.len()]);
        for id in 0..ROWS {
            let mut key = RowBatch::new(1);
            key.push(Some(id.to_string().as_bytes()));
            let subject = Subject { table: &table, key: &[0], private: &[], settings: &settings };
            rows.push(session.look_up(subject, &[key.row(0)], &wanted, None).await.unwrap());
        }
        Self { _server: server, client, session, table, rows, grammar }
    }

    async fn map(&mut self, query: &str) -> Result<Mapping> {
        let mapping = Mapping::new(&self.table, &shape(query))?;
        if let Some(needs) = mapping.needs() {
            mapping.learn(self.session.query_facts(needs).await?);
        }
        Ok(mapping)
    }

    /// Gives the number of rows that were compared.
    async fn hear(&mut self, expression: &str, as_filter: bool) -> Result<usize, String> {
        let (value, filter) = if as_filter { ("1", expression) } else { (expression, "1") };
        let mapping = match self.map(&format!("SELECT id, {value} AS v FROM t WHERE {filter}")).await {
            Ok(mapping) => mapping,
            Err(problem) if problem.reason == Reason::InvalidQuery && problem.message.contains(" uses ") => {
                return Ok(0);
            }
            Err(problem) => return Err(problem.message),
        };
        if mapping.origin_of(1).is_some() {
            return Ok(0);
        }
        let kind = &mapping.layout.columns[1].kind;
        let is_bytes = matches!(kind, ColumnType::Text { .. } | ColumnType::Binary { .. });
        let (mut ids, mut ours) = (Vec::new(), Vec::new());
        for (id, row) in self.rows.iter().enumerate() {
            let Ok(mapped) = mapping.apply(row.clone()) else { continue };
            ids.push(id.to_string());
            for row in mapped.rows() {
                let text = row.get(1).map(|bytes| if is_bytes { hex::encode_upper(bytes) } else { row.text(1) });
                if row.get(1).is_some_and(|bytes| !fits(kind, bytes)) {
                    return Err(format!("{text:?} is no {kind:?}"));
                }
                ours.push((id, comparable(kind, text.as_deref().unwrap_or("NULL"))));
            }
        }
        let shown = if is_bytes { format!("HEX({value})") } else { value.into() };
        let query = format!("SELECT id, {shown} FROM t WHERE id IN (-1{}) AND ({filter}) ORDER BY id", {
            ids.iter().flat_map(|id| [",", id]).collect::<String>()
        });
        let theirs = match self.client.try_rows(&query).await {
            Ok(rows) => rows,
            // The server also computes parts that cannot change the result, and then has none to compare with.
            Err(error) if error.to_string().contains("out of range") => return Ok(0),
            Err(error) if error.to_string().contains("mix of collations") => return Ok(0),
            Err(error) => return Err(error.to_string()),
        };
        let theirs: Vec<_> = theirs.iter().map(|row| (row[0].parse().unwrap(), comparable(kind, &row[1]))).collect();
        let Some((id, _)) =
            (ours.iter().find(|row| !theirs.contains(row))).or(theirs.iter().find(|row| !ours.contains(row)))
        else {
            return Ok(ids.len());
        };
        let [ours, theirs] = [&ours, &theirs].map(|rows| rows.iter().find(|row| row.0 == *id).map(|row| &row.1));
        let read = self.table.columns.iter().enumerate().filter(|(at, _)| mapping.wanted[*at]);
        let row = self.rows[*id].row(0);
        let read: Vec<_> = read.map(|(at, column)| (&column.name, row.get(at).map(String::from_utf8_lossy))).collect();
        Err(format!("gave {ours:?}, the server {theirs:?}, for {read:?}"))
    }

    /// Gives the differences.
    async fn sit(&mut self, forms: &'static str, count: usize) -> Vec<String> {
        let (mut differences, mut compared) = (Vec::new(), 0);
        for _ in 0..count {
            let (expression, is_condition) = self.grammar.expression(forms);
            match self.hear(&expression, false).await {
                Ok(rows) => compared += rows,
                Err(difference) => differences.push(format!("SELECT {expression}: {difference}")),
            }
            if is_condition && let Err(difference) = self.hear(&expression, true).await {
                differences.push(format!("WHERE {expression}: {difference}"));
            }
        }
        println!("{compared} of {} values were compared", count * ROWS);
        assert!(compared * 2 > count * ROWS, "most values were refused: {differences:#?}");
        differences
    }
}

/// The server prints a choice with the decimals of its branch, and a double in its own style.
fn comparable(kind: &ColumnType, text: &str) -> String {
    match kind {
        ColumnType::Double if text != "NULL" => (text.parse::<f64>().unwrap() + 0.0).to_string(),
        ColumnType::Decimal { .. } | ColumnType::Integer { .. } => {
            let text = if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { text };
            if text == "-0" { "0" } else { text }.into()
        }
        _ => text.into(),
    }
}

fn fits(kind: &ColumnType, value: &[u8]) -> bool {
    let text = String::from_utf8_lossy(value);
    match kind {
        ColumnType::Text { length: Length::Varying(length), encoding } => {
            (if encoding.charset == "latin1" { value.len() } else { text.chars().count() }) <= *length as usize
        }
        ColumnType::Decimal { precision, .. } => {
            text.trim_start_matches(['-', '0']).replace('.', "").len() <= usize::from(*precision)
        }
        ColumnType::Integer { bytes: 4, .. } => text.parse::<i32>().is_ok(),
        _ => true,
    }
}

async fn agrees(version: Version, collations: &[&str]) {
    let scale = std::env::var("TABLESYNC_EXPRESSIONS").map_or(600, |count| count.parse().unwrap());
    let mut differences = Vec::new();
    for (number, collation) in collations.iter().enumerate() {
        let mut court = Court::new(version, collation).await;
        let mut found = court.sit("#c ; #c ; #c ; #t", scale / 8).await;
        if number == 0 {
            found.extend(court.sit("#n ; #n ; #i ; #t ; #t ; #d ; #b ; #b ; #f", scale).await);
        }
        differences.extend(found.into_iter().map(|difference| format!("{collation}: {difference}")));
    }
    differences.sort_by_key(String::len);
    assert!(
        differences.is_empty(),
        "{} differ:\n{}",
        differences.len(),
        differences[..differences.len().min(25)].join("\n")
    );
}

#[tokio::test]
async fn expressions_give_what_mysql_8_4_gives() {
    let collations =
        ["utf8mb4_0900_ai_ci", "utf8mb4_0900_as_cs", "utf8mb4_unicode_ci", "utf8mb3_bin", "latin1_general_cs"];
    agrees(Version::MySql84, &collations).await;
}

#[tokio::test]
async fn expressions_give_what_mysql_5_7_gives() {
    let collations =
        ["utf8mb4_general_ci", "utf8mb3_unicode_520_ci", "latin1_swedish_ci", "latin1_bin", "ascii_general_ci"];
    agrees(Version::MySql57, &collations).await;
}

#[tokio::test]
async fn expressions_give_what_mysql_8_0_gives() {
    agrees(Version::MySql80, &["utf8mb4_0900_as_ci", "utf8mb4_0900_bin", "utf8mb4_bin"]).await;
}

#[tokio::test]
async fn expressions_give_what_mariadb_gives() {
    agrees(Version::MariaDb, &["utf8mb4_general_ci", "utf8mb3_unicode_ci"]).await;
}

#[tokio::test]
async fn what_cannot_be_matched_is_refused_by_name() {
    let mut court = Court::new(Version::MySql84, "utf8mb4_cs_0900_ai_ci").await;
    court.client.run("ALTER TABLE t ADD z INT(5) ZEROFILL, ADD r FLOAT(5,2), ADD doc JSON").await;
    court.table = court.session.describe(&[court.table.name.clone()]).await.unwrap().remove(0);
    let chain = format!("SELECT id, {}1 AS v FROM t", "1 + ".repeat(400));
    let nest = format!("SELECT id, {}1{} AS v FROM t", "(".repeat(200), ")".repeat(200));
    for (query, named) in [
        ("SELECT id, RAND() AS v FROM t", "function RAND"),
        ("SELECT id FROM t WHERE d < NOW()", "function NOW"),
        ("SELECT id, COUNT(*) AS v FROM t", "function COUNT"),
        ("SELECT id FROM t WHERE a = 'ch'", "collation utf8mb4_cs_0900_ai_ci"),
        ("SELECT id FROM t WHERE i = '1'", "an integer and text"),
        ("SELECT id FROM t WHERE d > '1.1.2024'", "'1.1.2024' as a date"),
        ("SELECT id FROM t WHERE l = '金'", "latin1 lacks"),
        ("SELECT id FROM t WHERE doc = '1'", "JSON"),
        ("SELECT id FROM t WHERE r > 1", "float(5,2)"),
        ("SELECT id FROM t WHERE i = j IN (1)", "parentheses"),
        ("SELECT id FROM t WHERE i IN (SELECT 1)", "SELECT 1"),
        ("SELECT id FROM t WHERE i = @x", "@x"),
        ("SELECT id, CONCAT(z) AS v FROM t", "ZEROFILL column z"),
        ("SELECT id, CONCAT(f) AS v FROM t", "DOUBLE"),
        ("SELECT id, COALESCE(g, j) AS v FROM t", "COALESCE on a FLOAT"),
        ("SELECT id, GREATEST(q, 6.25) / i AS v FROM t", "different decimals"),
        ("SELECT id, REPLACE(a, 'a', b) AS v FROM t", "REPLACE with a computed argument"),
        ("SELECT id FROM t WHERE d BETWEEN '1999-12-31' AND ts", "computed bound"),
        ("SELECT id, SECOND(NULLIF(ts, '2024-01-31')) AS v FROM t", "NULLIF on a date"),
        ("SELECT id FROM t WHERE 18446744073709551614 IN (j, -2)", "integer 18446744073709551614"),
        ("SELECT id FROM t WHERE NULLIF(i, j) IS NULL", "computed second argument"),
        ("SELECT id, a || b AS v FROM t", "operator ||"),
        ("SELECT id, DATE_FORMAT(d, '%M') AS v FROM t", "%M"),
        ("SELECT id, i + 1 FROM t", "i + 1 no name"),
        ("SELECT *, 1 AS I FROM t", "two columns the name I"),
        ("SELECT id, nope FROM t", "column nope"),
        ("SELECT id + 1 AS id FROM t", "key column id"),
        ("SELECT DISTINCT id FROM t", "DISTINCT"),
        ("SELECT id FROM t JOIN s", "JOIN"),
        ("SELECT id FROM t LIMIT 1", "LIMIT"),
        ("SELECT id FROM t; SELECT 1", "one SELECT"),
        (&chain, "chains more than"),
        (&nest, "limit of 64"),
    ] {
        let message = court.map(query).await.unwrap_err().message;
        assert!(message.contains(named), "{query}: {message}");
    }
}
