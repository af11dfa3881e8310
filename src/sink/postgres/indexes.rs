//! Builds the secondary indexes of a created target, once its rows are in, and those that its source adds later.
//!
//! The target is created with a comment that says they are owed, and loses it after the last is built. They are built
//! concurrently, so the stream goes on. None is unique: replay meets passing duplicates, and so does a merged table.

use async_trait::async_trait;

use super::types::{self, Type};
use super::{Session, names};
use crate::model::{
    ColumnType, Dependency, Dialect, Index, IndexPart, Length, NativeIndex, Problem, Reason, Result, Severity,
    TableName, TargetLayout, TargetName, same_name,
};
use crate::postgres::{self, schema, sql};
use crate::sink::{
    Alteration, Catalog, ChangedIndexes, INDEXES_PENDING, IndexChanges, Indexes, Store, Target, build_lock,
    index_left_out,
};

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
    fn definition(&self, column: impl Fn(&str) -> String) -> String {
        format!("({})", self.columns.iter().map(|name| column(name)).collect::<Vec<_>>().join(", "))
    }

    pub fn statement(&self, table: &str, column: impl Fn(&str) -> String) -> String {
        statement(table, &self.name, &self.definition(column))
    }
}

fn statement(table: &str, name: &str, definition: &str) -> String {
    format!("CREATE INDEX CONCURRENTLY IF NOT EXISTS {} ON {table} {definition}", sql::name(name))
}

fn beside(target: &Target, index: &str) -> String {
    sql::table(&TableName::new(&target.table.name.database, index))
}

impl Session {
    /// A build that is cut short leaves an index that is kept up and never used.
    async fn drop_invalid(&mut self, target: &Target, name: &str) -> Result<()> {
        let name = beside(target, name);
        let query =
            format!("SELECT 1 FROM pg_index WHERE indexrelid = to_regclass({}) AND NOT indisvalid", sql::text(&name));
        if !self.query(&query).await?.is_empty() {
            self.query(&format!("DROP INDEX CONCURRENTLY IF EXISTS {name}")).await?;
        }
        Ok(())
    }

    /// Gives the reason if it cannot be built.
    async fn build(&mut self, target: &Target, name: &str, definition: &str) -> Result<Option<Problem>> {
        self.drop_invalid(target, name).await?;
        match self.query(&statement(&sql::table(&target.table.name), name, definition)).await {
            // A column has just been renamed. The next attempt knows its name.
            Err(problem) if problem.reason == Reason::SchemaChanged => Err(problem.with_reason(Reason::Contention)),
            Err(problem) if problem.severity() == Severity::Table => {
                self.drop_invalid(target, name).await.map(|()| Some(problem))
            }
            outcome => outcome.map(|_| None),
        }
    }

    async fn build_all(&mut self, target: &Target) -> Result<Vec<Problem>> {
        let (table, mut failures) = (sql::table(&target.table.name), Vec::new());
        if !self.unindexed(&[&target.table.name.database]).await?.contains(&target.table.name) {
            return Ok(failures);
        }
        for index in wanted(&target.layout) {
            let failure =
                self.build(target, &index.name, &index.definition(|name| names::in_target(target, name))).await?;
            failures.extend(failure.map(|problem| problem.about(format_args!("index {}", index.name))));
        }
        self.query(&format!("COMMENT ON TABLE {table} IS NULL")).await.map(|_| failures)
    }

    /// Builds the source's index `name` under a name that no valid index has, and gives that, or else the advice.
    async fn add(&mut self, target: &Target, name: &str, definition: &str) -> Result<Result<String>> {
        let table = &target.layout.share.target.table;
        let mut own = names::index_name(table, name);
        for number in 2.. {
            let taken = sql::text(&beside(target, &own));
            if self
                .query(&format!("SELECT 1 FROM pg_index WHERE indexrelid = to_regclass({taken}) AND indisvalid"))
                .await?
                .is_empty()
            {
                break;
            }
            own = names::index_name(table, &format!("{name}_{number}"));
        }
        let failure = self.build(target, &own, definition).await?;
        Ok(failure.map_or(Ok(own), |problem| Err(index_left_out(name, &problem.message))))
    }

    async fn change_all(&mut self, target: &Target, changes: &IndexChanges) -> Result<ChangedIndexes> {
        let existing = schema::native_indexes(&mut self.connection, &target.table.name).await?;
        for name in &changes.obsolete {
            let is_unwanted = |it: &NativeIndex| changes.native.iter().all(|wanted| wanted.definition != it.definition);
            if existing.iter().any(|it| it.name == *name && is_unwanted(it)) {
                self.query(&format!("DROP INDEX CONCURRENTLY IF EXISTS {}", beside(target, name))).await?;
            }
        }
        let mut done = ChangedIndexes::default();
        for index in &changes.plain {
            let layout = TargetLayout { indexes: vec![index.clone()], ..target.layout.clone() };
            done.left_out.extend(left_out(&layout));
            let Some(wanted) = wanted(&layout).pop() else { continue };
            let is_same = |own: &Index| {
                own.parts.len() == wanted.columns.len()
                    && own.parts.iter().zip(&wanted.columns).all(|(part, name)| same_name(&part.column, name))
            };
            if !target.table.indexes.iter().any(is_same) {
                let definition = wanted.definition(|name| names::in_target(target, name));
                if let Err(advice) = self.add(target, &index.name, &definition).await? {
                    done.fail(&index.name, advice);
                }
            }
        }
        for index in &changes.native {
            let built = match existing.iter().find(|it| it.definition == index.definition) {
                Some(same) => Ok(same.name.clone()),
                None if let Some(advice) = self.find_missing(index).await? => Err(advice),
                None => self.add(target, &index.name, &index.definition).await?,
            };
            let is_own = |name: &String| names::is_own_index(&target.layout.share.target.table, name);
            let name = built.map_err(|advice| done.fail(&index.name, advice)).ok().filter(is_own);
            done.names.push(name);
        }
        Ok(done)
    }

    async fn find_missing(&mut self, index: &NativeIndex) -> Result<Option<Problem>> {
        for Dependency { description, address } in &index.needs {
            let address = address.each_ref().map(|part| sql::text(part)).join(", ");
            if Problem::keep_to_table(self.query(&format!("SELECT pg_get_object_address({address})")).await)?.is_err() {
                return Ok(Some(index_left_out(&index.name, &format!("the sink lacks the {description}"))));
            }
        }
        Ok(None)
    }

    /// The statements that drop those of our native indexes which read a column that is changed.
    pub(super) async fn drops_before(&mut self, target: &Target, alterations: &[Alteration]) -> Result<Vec<String>> {
        let is_changed = |column: &String| {
            alterations.iter().any(|it| matches!(it, Alteration::Change(name, _) if same_name(name, column)))
        };
        let listed = schema::list_indexes(&mut self.connection, std::slice::from_ref(&target.table.name)).await?;
        let own = listed.into_iter().flat_map(|(_, indexes)| indexes).filter(|index| {
            index.parts.is_empty()
                && names::is_own_index(&target.layout.share.target.table, &index.name)
                && index.reads.iter().any(is_changed)
        });
        Ok(own.map(|index| format!("DROP INDEX {}", beside(target, &index.name))).collect())
    }

    /// Waiting for the lock would be a transaction, which the holder's build would wait for in turn.
    async fn try_build_lock(&mut self, name: &str) -> Result<bool> {
        let take = format!("{}; SELECT pg_try_advisory_lock({})", self.arm_idle_timeout(), self.lock_key(name));
        Ok(self.connection.value::<String>(take).await?.is_some_and(|taken| taken == "t"))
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
        let name = build_lock(target);
        let failures = if self.try_build_lock(&name).await? { self.build_all(target).await? } else { Vec::new() };
        self.unlock(&name).await.map(|()| failures)
    }

    async fn change_indexes(&mut self, target: &Target, changes: &IndexChanges) -> Result<Option<ChangedIndexes>> {
        let name = build_lock(target);
        let done = if self.try_build_lock(&name).await? { Some(self.change_all(target, changes).await?) } else { None };
        self.unlock(&name).await.map(|()| done)
    }

    fn takes_indexes_of(&self, dialect: Dialect) -> bool {
        dialect == Dialect::Postgres
    }

    async fn native_statement(&mut self, target: &TargetName, index: &NativeIndex) -> Result<Result<String>> {
        let (table, name) = (sql::table(&self.stored_name(target)), names::index_name(&target.table, &index.name));
        Ok(self.find_missing(index).await?.map_or_else(|| Ok(statement(&table, &name, &index.definition)), Err))
    }
}
