//! Builds the secondary indexes of a created target, once its rows are in.
//!
//! The target is created with a comment that says they are owed, and loses it after the last is built. They are built
//! concurrently, so the stream goes on. None is unique: replay meets passing duplicates, and so does a merged table.

use async_trait::async_trait;

use super::types::{self, Type};
use super::{Session, names};
use crate::model::{ColumnType, Index, IndexPart, Length, Problem, Reason, Result, Severity, TableName, TargetLayout};
use crate::postgres::{self, sql};
use crate::sink::{INDEXES_PENDING, Indexes, Store, Target, index_left_out};

/// A row whose entry has more than 2704 bytes would be refused. The rest is for headers and padding.
const ENTRY_BYTES: u32 = 2400;
pub const MOST_PARTS: usize = 32;

pub struct Wanted<'a> {
    pub name: String,
    pub columns: Vec<&'a str>,
}

/// `None` where a value can be too long for any index.
fn entry_bytes(kind: &ColumnType, part: &IndexPart) -> Option<u32> {
    match kind {
        // Only a PostgreSQL has indexed these whole, so their values fit.
        ColumnType::Native { .. } => Some(0),
        ColumnType::Binary { length: Length::Large(u32::MAX) } if part.prefix.is_none() => Some(0),
        _ if part.prefix.is_none() && *kind == postgres::types::text(Length::Large(u32::MAX)) => Some(0),
        ColumnType::Binary { length: Length::Fixed(size) | Length::Varying(size) } => Some(*size),
        _ => match Type::of(kind) {
            Type::Char(_) | Type::Text(_) => types::longest(kind)?.checked_mul(4),
            Type::Bytes | Type::Jsonb => None,
            _ => Some(40),
        },
    }
}

/// Each of the source's indexes, with as many of its first columns as are sure to fit.
pub fn wanted(layout: &TargetLayout) -> Vec<Wanted<'_>> {
    let all = layout.indexes.iter().map(|index| {
        let fitting = index.parts.iter().take(MOST_PARTS).scan(ENTRY_BYTES, |room, part| {
            *room = room.checked_sub(entry_bytes(&layout.columns[layout.position(&part.column)?].kind, part)?)?;
            Some(part.column.as_str())
        });
        Wanted { name: names::index_name(&layout.share.target.table, &index.name), columns: fitting.collect() }
    });
    all.filter(|index| !index.columns.is_empty()).collect()
}

/// Names the indexes that `wanted` lacks, or has only in part.
pub fn left_out(layout: &TargetLayout) -> Vec<Problem> {
    let wanted = wanted(layout);
    let problem = |index: &Index| {
        let name = names::index_name(&layout.share.target.table, &index.name);
        let kept = wanted.iter().find(|wanted| wanted.name == name).map_or(0, |wanted| wanted.columns.len());
        let cause = format!("a value of column {} can be too long for it", index.parts.get(kept)?.column);
        let what =
            if kept == 0 { index.name.clone() } else { format!("{}, from its part {} on,", index.name, kept + 1) };
        Some(index_left_out(&what, &cause))
    };
    layout.indexes.iter().filter_map(problem).collect()
}

impl Wanted<'_> {
    /// `column` gives a column's name as SQL.
    pub fn statement(&self, table: &str, column: impl Fn(&str) -> String) -> String {
        let columns: Vec<_> = self.columns.iter().map(|name| column(name)).collect();
        format!("CREATE INDEX CONCURRENTLY IF NOT EXISTS {} ON {table} ({})", sql::name(&self.name), columns.join(", "))
    }
}

impl Session {
    /// A build that is cut short leaves an index that is kept up and never used.
    async fn drop_invalid(&mut self, target: &Target, name: &str) -> Result<()> {
        let name = sql::table(&TableName::new(&target.table.name.database, name));
        let query =
            format!("SELECT 1 FROM pg_index WHERE indexrelid = to_regclass({}) AND NOT indisvalid", sql::text(&name));
        if !self.query(&query).await?.is_empty() {
            self.query(&format!("DROP INDEX CONCURRENTLY IF EXISTS {name}")).await?;
        }
        Ok(())
    }

    async fn build_all(&mut self, target: &Target) -> Result<Vec<Problem>> {
        let (table, mut failures) = (sql::table(&target.table.name), Vec::new());
        if !self.unindexed(&[&target.table.name.database]).await?.contains(&target.table.name) {
            return Ok(failures);
        }
        for index in wanted(&target.layout) {
            self.drop_invalid(target, &index.name).await?;
            match self.query(&index.statement(&table, |name| names::in_target(target, name))).await {
                // A column has just been renamed. The next attempt knows its name.
                Err(problem) if problem.reason == Reason::SchemaChanged => return Ok(failures),
                Err(problem) if problem.severity() == Severity::Table => {
                    self.drop_invalid(target, &index.name).await?;
                    failures.push(problem.about(format_args!("index {}", index.name)));
                }
                outcome => drop(outcome?),
            }
        }
        self.query(&format!("COMMENT ON TABLE {table} IS NULL")).await.map(|_| failures)
    }
}

#[async_trait]
impl Indexes for Session {
    async fn unindexed(&mut self, schemas: &[&str]) -> Result<Vec<TableName>> {
        // Lower ids are those of the system's own objects, which have most of the comments.
        let query = format!(
            "SELECT n.nspname, c.relname FROM pg_description d JOIN pg_class c ON c.oid = d.objoid AND c.tableoid = d.classoid \
             JOIN pg_namespace n ON n.oid = c.relnamespace WHERE d.objoid >= 16384 AND d.objsubid = 0 \
             AND d.description = '{INDEXES_PENDING}' AND n.nspname IN ({}) AND pg_has_role(c.relowner, 'USAGE')",
            schemas.iter().map(|schema| sql::text(schema)).collect::<Vec<_>>().join(", ")
        );
        Ok(self.query(&query).await?.rows().map(|row| TableName::new(row.text(0), row.text(1))).collect())
    }

    async fn build_indexes(&mut self, target: &Target) -> Result<Vec<Problem>> {
        // Waiting for the lock would be a transaction, which the holder's build would wait for in turn.
        let name = format!("indexes {}", target.table.name);
        let take = format!("{}; SELECT pg_try_advisory_lock({})", self.arm_idle_timeout(), self.lock_key(&name));
        let is_ours = self.connection.value::<String>(take).await?.is_some_and(|taken| taken == "t");
        let failures = if is_ours { self.build_all(target).await? } else { Vec::new() };
        self.unlock(&name).await.map(|()| failures)
    }
}
