//! What the planner may ask of a source.

use std::ops::Bound;

use async_trait::async_trait;

use super::{Select, SqlDialect};
use crate::model::{Column, IndexKind, Key, KeyValue, Result, Sort, TableDefinition};

#[async_trait]
pub trait Probe: Send {
    /// The indexes that can serve a range right now. The one that rows are stored in, if any, comes first.
    async fn access_paths(&mut self, table: &TableDefinition) -> Result<Vec<AccessPath>>;

    /// From statistics, so it may be far off.
    async fn estimate_rows(&mut self, table: &TableDefinition) -> Result<u64>;

    /// The bytes that a row takes on average, from statistics. 0 where they are unknown.
    async fn estimate_row_size(&mut self, table: &TableDefinition) -> Result<u64>;

    async fn count_rows(&mut self, table: &TableDefinition, at_most: u64) -> Result<u64>;

    /// The lowest and the highest key. With no index in key order, there is one column and this scans the table.
    async fn ends(&mut self, keys: Keys<'_>) -> Result<Option<(Key, Key)>>;

    async fn walk(&mut self, keys: Keys<'_>, walk: Walk<'_>) -> Result<Vec<Key>>;

    /// The optimizer's guess at the rows from `low` to `high`, both included. It reads no rows.
    async fn estimate_range(&mut self, keys: Keys<'_>, low: &Key, high: &Key) -> Result<u64>;

    /// The lowest and the highest value of `column` in up to `rows` rows from the key `from` on.
    async fn run(
        &mut self,
        along: Keys<'_>,
        from: &Key,
        column: &Column,
        rows: u64,
    ) -> Result<Option<(KeyValue, KeyValue)>>;

    /// What the server already knows of a column's spread, from a histogram or from partitions. Often nothing.
    async fn stored_zones(&mut self, table: &TableDefinition, column: &Column) -> Result<Vec<KeyZone>>;

    /// Sorts strings as `column` would. Gives groups of their positions in `values`, each group above the one before.
    /// Values that the server cannot tell apart share a group, in which the positions rise.
    async fn rank(&mut self, table: &TableDefinition, column: &Column, values: &[KeyValue]) -> Result<Vec<Vec<usize>>>;

    /// Splits the bytes of one of the column's strings into characters.
    fn characters<'a>(&self, column: &Column, value: &'a [u8]) -> Vec<&'a [u8]>;
}

/// An index, as the server can use it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AccessPath {
    pub name: String,
    pub kind: IndexKind,
    pub parts: Vec<PathPart>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PathPart {
    /// The column is empty where the part is an expression.
    pub sort: Sort,
    /// Only the start of the value is indexed.
    pub prefix: bool,
}

/// Some columns of a table, over the rows in which the first is not NULL.
#[derive(Clone, Copy)]
pub struct Keys<'a> {
    pub table: &'a TableDefinition,
    pub columns: &'a [String],
    /// An index that starts with the columns.
    pub path: Option<&'a AccessPath>,
}

impl<'a> Keys<'a> {
    /// The keys between the bounds, in rising order.
    pub fn between(self, dialect: &'a dyn SqlDialect, low: Bound<&Key>, high: Bound<&Key>) -> Result<Select<'a>> {
        let select = Select::all(dialect, self.table).range(self.columns, low, high)?;
        Ok(select.along(self.path, Sort::all_ascending(self.columns)))
    }

    /// Whether an index gives the keys in their exact order.
    pub fn is_ordered(self) -> bool {
        self.path.is_some_and(|path| path.parts.iter().take(self.columns.len()).all(|part| !part.prefix))
    }
}

/// A read of keys in order.
#[derive(Clone, Copy)]
pub struct Walk<'a> {
    pub low: Bound<&'a Key>,
    pub high: Bound<&'a Key>,
    pub backwards: bool,
    /// The server keeps one row in this many, by chance and whatever its key.
    pub one_in: u64,
    pub skip: u64,
    pub take: u64,
    /// The order of a prefix index will do, which spares a sort.
    pub roughly: bool,
}

impl<'a> Walk<'a> {
    /// The first key between the bounds.
    pub fn first(low: Bound<&'a Key>, high: Bound<&'a Key>) -> Self {
        Self { low, high, backwards: false, one_in: 1, skip: 0, take: 1, roughly: false }
    }
}

/// About `rows` rows have values from `low` to `high`, both included. `None` is the column's own end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyZone {
    pub low: Option<KeyValue>,
    pub high: Option<KeyValue>,
    pub rows: u64,
}
