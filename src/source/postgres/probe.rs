//! Answers the planner's questions.

use std::ops::Bound::{Excluded, Included, Unbounded};

use async_trait::async_trait;

use super::Session;
use super::lineage::TREE;
use crate::model::{Column, ColumnType, Index, Key, KeyValue, Result, Sort, TableDefinition};
use crate::postgres::dialect::{POSTGRES, rows_of};
use crate::postgres::{catalog, sql, values};
use crate::split::{AccessPath, KeyZone, Keys, PathPart, Probe, Select, Walk};

/// An open cursor over a table's sampled keys. `TABLESAMPLE` reads all of the table, so one serves all rounds of a plan.
#[derive(PartialEq)]
pub struct Sample {
    /// Its query, but for the lower bound.
    of: String,
    last: Key,
}

/// The walk's select, and the columns of its keys.
fn walk_along<'a>(keys: Keys<'a>, walk: Walk<'_>) -> Result<(Select<'a>, Vec<&'a Column>)> {
    let select = keys.between(POSTGRES, walk.low, walk.high)?;
    let columns = select.columns(&select.order)?;
    Ok((if walk.backwards { select.backwards() } else { select }, columns))
}

impl Session {
    async fn sample(&mut self, keys: Keys<'_>, walk: Walk<'_>) -> Result<Vec<Key>> {
        let clause = format!(" TABLESAMPLE BERNOULLI (100.0 / {}) REPEATABLE (1)", walk.one_in);
        let (all, columns) = walk_along(keys, Walk { low: Unbounded, ..walk })?;
        let query = |select: &Select<'_>| select.sampled_sql(&select.list(&columns), &clause);
        let (of, open) = (query(&all), self.sample.take());
        if !open.is_some_and(|open| open.of == of && walk.low == Excluded(&open.last)) {
            self.connection
                .execute(format!(
                    "CLOSE ALL; DECLARE sample CURSOR WITH HOLD FOR {}",
                    query(&walk_along(keys, walk)?.0)
                ))
                .await?;
        }
        let mut found =
            self.keys(format!("MOVE {} IN sample; FETCH {} FROM sample", walk.skip, walk.take), &columns).await?;
        // A value that many rows share may go on from the round before.
        if found.iter().any(|key| walk.low == Excluded(key)) {
            found = Box::pin(self.sample(keys, walk)).await?;
        } else {
            self.sample = found.last().map(|last| Sample { of, last: last.clone() });
        }
        Ok(found)
    }
}

#[async_trait]
impl Probe for Session {
    /// The server picks the index, so these only say which ranges are cheap.
    async fn access_paths(&mut self, table: &TableDefinition) -> Result<Vec<AccessPath>> {
        let path = |Index { name, kind, parts }: &Index| {
            let parts = parts.iter().map(|part| PathPart { sort: Sort::ascending(&part.column), prefix: false });
            AccessPath { name: name.clone(), kind: *kind, parts: parts.collect() }
        };
        Ok(table.indexes.iter().map(path).collect())
    }

    async fn estimate_rows(&mut self, table: &TableDefinition) -> Result<u64> {
        let sum =
            format!("(SELECT COALESCE(sum(greatest(t.reltuples, 0)), 0)::int8 FROM {TREE} WHERE t.relkind = 'r')");
        let mut found = catalog::ask(&mut self.connection, std::slice::from_ref(&table.name), &sum).await?;
        Ok(found.pop().map_or(0, |(_, rows)| rows))
    }

    async fn estimate_row_size(&mut self, table: &TableDefinition) -> Result<u64> {
        // The rows are scaled by how much the table has grown since they were counted.
        let size = format!(
            "(SELECT COALESCE(sum(pg_table_size(t.oid)) / sum(t.reltuples * greatest(1, \
             pg_relation_size(t.oid) / current_setting('block_size')::float8 / t.relpages)), 0)::int8 FROM {TREE} \
             WHERE t.relkind = 'r' AND t.reltuples > 0 AND t.relpages > 0)"
        );
        let mut found = catalog::ask(&mut self.connection, std::slice::from_ref(&table.name), &size).await?;
        Ok(found.pop().map_or(0, |(_, bytes)| bytes))
    }

    async fn count_rows(&mut self, table: &TableDefinition, at_most: u64) -> Result<u64> {
        let count = self.connection.value(Select::all(POSTGRES, table).count_sql(at_most)).await?;
        count.ok_or_else(|| catalog::unknown_catalog(self.connection.server(), "a count is no number"))
    }

    async fn ends(&mut self, keys: Keys<'_>) -> Result<Option<(Key, Key)>> {
        let first = Walk::first(Unbounded, Unbounded);
        let low = self.walk(keys, first).await?.pop();
        Ok(low.zip(self.walk(keys, Walk { backwards: true, ..first }).await?.pop()))
    }

    async fn walk(&mut self, keys: Keys<'_>, walk: Walk<'_>) -> Result<Vec<Key>> {
        if walk.one_in > 1 {
            return self.sample(keys, walk).await;
        }
        let (select, columns) = walk_along(keys, walk)?;
        self.keys(select.keys_sql(&columns, walk.skip, walk.take), &columns).await
    }

    async fn estimate_range(&mut self, keys: Keys<'_>, low: &Key, high: &Key) -> Result<u64> {
        let query = keys.between(POSTGRES, Included(low), Included(high))?.unordered().sql("1");
        let plan = self.connection.value::<serde_json::Value>(format!("EXPLAIN (FORMAT JSON) {query}")).await?;
        Ok(plan.and_then(|plan| plan[0]["Plan"]["Plan Rows"].as_u64()).unwrap_or(0))
    }

    async fn run(
        &mut self,
        along: Keys<'_>,
        from: &Key,
        column: &Column,
        rows: u64,
    ) -> Result<Option<(KeyValue, KeyValue)>> {
        let run = along.between(POSTGRES, Included(from), Unbounded)?.sql(&sql::name(&column.name));
        // Not every type that has an order has min and max.
        let query = format!("SELECT value FROM ({run} LIMIT {rows}) run (value) WHERE value IS NOT NULL ORDER BY 1");
        let values: Vec<_> = self.keys(query, &[column]).await?.into_iter().flatten().flatten().collect();
        Ok(values.first().cloned().zip(values.last().cloned()))
    }

    /// The histogram's buckets hold equal shares of the rows that have none of the common values.
    async fn stored_zones(&mut self, table: &TableDefinition, column: &Column) -> Result<Vec<KeyZone>> {
        let query = format!(
            "WITH s AS (SELECT histogram_bounds::text::text[] bounds, most_common_vals::text::text[] common, \
                 most_common_freqs shares, null_frac FROM pg_stats WHERE (schemaname, tablename, attname) = ({}, {}, {}) \
                 ORDER BY inherited LIMIT 1) \
             SELECT bounds[n], bounds[n + 1], (1e9 * (1 - null_frac - (SELECT COALESCE(sum(f), 0) FROM unnest(shares) f)) \
                 / (cardinality(bounds) - 1))::int8 FROM s, generate_series(1, cardinality(bounds) - 1) n \
             UNION ALL SELECT value, value, (1e9 * share)::int8 FROM s, unnest(common, shares) c (value, share)",
            sql::text(&table.name.database),
            sql::text(&table.name.table),
            sql::text(&column.name)
        );
        let value = |text: &[u8]| {
            let mut value = KeyValue(Vec::new());
            values::canonical(&column.kind, text, &mut value.0);
            value
        };
        let buckets = self.connection.query(query).await?;
        let zones = buckets.rows().map(|row| KeyZone {
            low: row.get(0).map(value),
            high: row.get(1).map(value),
            rows: row.parse(2).unwrap_or(0),
        });
        Ok(zones.collect())
    }

    async fn rank(&mut self, table: &TableDefinition, column: &Column, values: &[KeyValue]) -> Result<Vec<Vec<usize>>> {
        let given = values.iter().map(|value| values::literal(&column.kind, &value.0)).collect::<Vec<_>>().join(", ");
        let kind = if column.kind.encoding().is_some() { "text" } else { "bytea" };
        // The first part has no rows, and lends the column's collation.
        let query = format!(
            "SELECT string_agg((place - 1)::text, ',' ORDER BY place) FROM (SELECT {}, 0 FROM {} WHERE FALSE \
             UNION ALL SELECT * FROM unnest(ARRAY[{given}]::{kind}[]) WITH ORDINALITY) given (value, place) \
             GROUP BY value ORDER BY value",
            sql::name(&column.name),
            rows_of(table)
        );
        let groups = self.connection.query(query).await?;
        let groups = groups.rows().map(|row| row.text(0).split(',').map(str::parse).collect());
        groups.collect::<Result<_, _>>().map_err(|error| catalog::unknown_catalog(self.connection.server(), error))
    }

    fn characters<'a>(&self, column: &Column, value: &'a [u8]) -> Vec<&'a [u8]> {
        let is_text = matches!(column.kind, ColumnType::Text { .. });
        value.chunk_by(|_, next| is_text && next & 0xc0 == 0x80).collect()
    }
}
