//! Answers the planner's questions.

use std::ops::Bound::{Included, Unbounded};

use async_trait::async_trait;

use super::{Session, indexes, statistics};
use crate::model::{Column, ColumnType, Key, KeyValue, Result, TableDefinition};
use crate::mysql::dialect::{MYSQL, collated};
use crate::mysql::sql;
use crate::split::{AccessPath, KeyZone, Keys, Probe, Select, Walk, all_of};

impl Session {
    pub(super) async fn keys(&mut self, query: String) -> Result<Vec<Key>> {
        let rows = self.connection.read(query).await?;
        Ok(rows.rows().map(|row| row.key(0..rows.width())).collect())
    }

    async fn explain_rows(&mut self, query: &str) -> Result<u64> {
        let position = if self.connection.flavor().mariadb { 8 } else { 9 };
        let plan = self.connection.query(format!("EXPLAIN FORMAT=TRADITIONAL {query}")).await?;
        Ok(plan.rows().next().and_then(|row| row.parse(position)).unwrap_or(0))
    }
}

#[async_trait]
impl Probe for Session {
    async fn access_paths(&mut self, table: &TableDefinition) -> Result<Vec<AccessPath>> {
        let shown = self.connection.query(indexes::show_indexes(table)).await?;
        Ok(indexes::access_paths(&shown, self.connection.flavor()))
    }

    /// The optimizer's figure follows inserts and deletes, where `TABLE_ROWS` is cached for a day.
    async fn estimate_rows(&mut self, table: &TableDefinition) -> Result<u64> {
        self.explain_rows(&format!("SELECT 1 FROM {}", sql::table(&table.name))).await
    }

    async fn estimate_row_size(&mut self, table: &TableDefinition) -> Result<u64> {
        let query = format!(
            "SELECT AVG_ROW_LENGTH FROM information_schema.TABLES WHERE TABLE_SCHEMA = {} AND TABLE_NAME = {}",
            sql::text(&table.name.database),
            sql::text(&table.name.table)
        );
        Ok(self.connection.value(query).await?.unwrap_or(0))
    }

    async fn count_rows(&mut self, table: &TableDefinition, at_most: u64) -> Result<u64> {
        Ok(self.connection.value(Select::all(MYSQL, table).count_sql(at_most)).await?.unwrap_or(0))
    }

    async fn ends(&mut self, keys: Keys<'_>) -> Result<Option<(Key, Key)>> {
        let select = keys.between(MYSQL, Unbounded, Unbounded)?;
        let (list, width) = (select.list(&select.columns(&select.order)?), keys.columns.len());
        let query = if keys.is_ordered() {
            let (lowest, highest) = (select.sql(&list), select.backwards().sql(&list));
            format!("SELECT * FROM ({lowest} LIMIT 1) AS low, ({highest} LIMIT 1) AS high")
        } else {
            select.along(None, Vec::new()).sql(&format!("MIN({list}), MAX({list})"))
        };
        let rows = self.connection.query(query).await?;
        let ends = rows.rows().find(|row| row.get(0).is_some());
        Ok(ends.map(|row| (row.key(0..width), row.key(width..2 * width))))
    }

    async fn walk(&mut self, keys: Keys<'_>, walk: Walk<'_>) -> Result<Vec<Key>> {
        let mut select = keys.between(MYSQL, walk.low, walk.high)?;
        let columns = select.columns(&select.order)?;
        if walk.roughly && keys.path.is_some() && !keys.is_ordered() {
            select = select.unordered();
        } else if walk.backwards {
            select = select.backwards();
        }
        if walk.one_in > 1 {
            // Seeded by the query, so that a plan repeats but its rounds differ.
            let seed = crc32fast::hash(select.sql("").as_bytes());
            select.conditions.push(format!("RAND({seed}) * {} < 1", walk.one_in));
        }
        self.keys(select.keys_sql(&columns, walk.skip, walk.take)).await
    }

    async fn estimate_range(&mut self, keys: Keys<'_>, low: &Key, high: &Key) -> Result<u64> {
        let select = keys.between(MYSQL, Included(low), Included(high))?.unordered();
        // Without DISTINCT, MySQL 8 does not dive into an index that is forced, and answers 1.
        self.explain_rows(&select.sql("DISTINCT 1")).await
    }

    async fn run(
        &mut self,
        along: Keys<'_>,
        from: &Key,
        column: &Column,
        rows: u64,
    ) -> Result<Option<(KeyValue, KeyValue)>> {
        let run = along.between(MYSQL, Included(from), Unbounded)?.sql(&sql::name(&column.name));
        let value = sql::select(column);
        let ends = self
            .connection
            .query(format!("SELECT MIN({value}), MAX({value}) FROM ({run} LIMIT {rows}) AS run"))
            .await?;
        Ok(ends.rows().find_map(|row| Some((KeyValue(row.get(0)?.into()), KeyValue(row.get(1)?.into())))))
    }

    async fn stored_zones(&mut self, table: &TableDefinition, column: &Column) -> Result<Vec<KeyZone>> {
        statistics::zones(&mut self.connection, &table.name, column).await
    }

    async fn rank(&mut self, _: &TableDefinition, column: &Column, values: &[KeyValue]) -> Result<Vec<Vec<usize>>> {
        if values.is_empty() {
            return Ok(Vec::new());
        }
        let rows = values
            .iter()
            .enumerate()
            .map(|(position, value)| format!("SELECT {position} AS place, {} AS spelling", collated(column, &value.0)));
        let query = format!(
            "SELECT GROUP_CONCAT(place ORDER BY place) FROM ({}) AS given GROUP BY spelling ORDER BY spelling",
            rows.collect::<Vec<_>>().join(" UNION ALL ")
        );
        let groups = self.connection.query(query).await?;
        let groups: Vec<Vec<usize>> =
            groups.rows().map(|row| row.text(0).split(',').filter_map(|place| place.parse().ok()).collect()).collect();

        // A sort looks only at the start of long values, where a comparison looks at all.
        let firsts = groups.iter().filter_map(|group| values.get(*group.first()?));
        let firsts: Vec<_> = firsts.map(|value| collated(column, &value.0)).collect();
        let rises = all_of(firsts.windows(2).map(|pair| format!("{} < {}", pair[0], pair[1])));
        let sorted = self.connection.value(format!("SELECT {rises}")).await? == Some(1);
        Ok(if sorted { groups } else { vec![(0..values.len()).collect()] })
    }

    fn characters<'a>(&self, column: &Column, mut value: &'a [u8]) -> Vec<&'a [u8]> {
        let charset = match &column.kind {
            ColumnType::Text { encoding, .. } => encoding.charset.as_str(),
            _ => "binary",
        };
        std::iter::from_fn(|| value.split_off(..character_length(charset, value)?)).collect()
    }
}

fn character_length(charset: &str, bytes: &[u8]) -> Option<usize> {
    Some(match (charset, *bytes.first()?, bytes.get(1)) {
        ("utf8mb3" | "utf8mb4", first @ 0xc0.., _) => first.leading_ones() as usize,
        ("utf32", ..)
        | ("utf16", 0xd8..=0xdb, _)
        | ("utf16le", _, Some(0xd8..=0xdb))
        | ("gb18030", 0x81.., Some(b'0'..=b'9')) => 4,
        ("ujis" | "eucjpms", 0x8f, _) => 3,
        ("ucs2" | "utf16" | "utf16le", ..)
        | ("sjis" | "cp932", 0x81..=0x9f | 0xe0.., _)
        | ("big5" | "euckr" | "gb2312" | "gbk" | "gb18030" | "ujis" | "eucjpms", 0x81.., _) => 2,
        _ => 1,
    })
}
