//! The queries that read a table's keys and rows, written once over a dialect.
//!
//! NULL counts as the lowest value on every server.

use std::ops::Bound;

use super::AccessPath;
use crate::model::{Column, Key, KeyValue, Part, Reason, Result, Sort, Split, TableDefinition};

/// The words in which those queries differ between servers.
pub trait SqlDialect: Sync {
    fn name(&self, name: &str) -> String;

    /// What follows FROM.
    fn rows_of(&self, table: &TableDefinition, path: Option<&AccessPath>) -> String;

    /// The expression that reads a column.
    fn read(&self, column: &Column) -> String {
        self.name(&column.name)
    }

    /// A number that is not negative, and is the same for a value in every session.
    fn hash(&self, column: &Column) -> String;

    fn compare(&self, table: &TableDefinition, column: &Column, relation: Relation, value: &[u8]) -> String;

    /// `compare` for several columns at once, where an index finds such a range.
    fn compare_tuple(&self, _parts: &[(&Column, &[u8])], _relation: Relation) -> Option<String> {
        None
    }

    /// Follows a sort, and makes NULL the lowest value.
    fn place_nulls(&self, _descending: bool) -> &'static str {
        ""
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Relation {
    Below,
    AtMost,
    Equal,
    AtLeast,
    Above,
}

impl Relation {
    fn of(upwards: bool, inclusive: bool) -> Self {
        match (upwards, inclusive) {
            (true, true) => Self::AtLeast,
            (true, false) => Self::Above,
            (false, true) => Self::AtMost,
            (false, false) => Self::Below,
        }
    }

    pub fn symbol(self) -> &'static str {
        match self {
            Self::Below => "<",
            Self::AtMost => "<=",
            Self::Equal => "=",
            Self::AtLeast => ">=",
            Self::Above => ">",
        }
    }

    pub fn holds(self, ordering: std::cmp::Ordering) -> bool {
        match self {
            Self::Below => ordering.is_lt(),
            Self::AtMost => ordering.is_le(),
            Self::Equal => ordering.is_eq(),
            Self::AtLeast => ordering.is_ge(),
            Self::Above => ordering.is_gt(),
        }
    }

    pub fn admits_lower(self) -> bool {
        matches!(self, Self::Below | Self::AtMost)
    }
}

pub fn all_of(conditions: impl IntoIterator<Item = String>) -> String {
    conditions.into_iter().reduce(|all, next| format!("{all} AND {next}")).unwrap_or_else(|| "TRUE".into())
}

/// Counts rows and sums their `hash`. `from` is the table and its conditions.
pub fn checksum_sql(hash: &str, from: &str, limit: Option<u64>) -> String {
    let limit = limit.map_or(String::new(), |limit| format!(" LIMIT {limit}"));
    format!("SELECT COUNT(*), SUM(h) FROM (SELECT {hash} AS h FROM {from}{limit}) AS hashes")
}

/// A `SELECT` in the making.
#[derive(Clone)]
pub struct Select<'a> {
    dialect: &'a dyn SqlDialect,
    pub table: &'a TableDefinition,
    /// The index to read along, where the server can be told.
    pub path: Option<&'a AccessPath>,
    pub conditions: Vec<String>,
    pub order: Vec<Sort>,
    /// A column that the conditions leave always NULL, or never.
    settled: Option<&'a str>,
}

impl<'a> Select<'a> {
    pub fn all(dialect: &'a dyn SqlDialect, table: &'a TableDefinition) -> Self {
        Self { dialect, table, path: None, conditions: Vec::new(), order: Vec::new(), settled: None }
    }

    pub fn along(self, path: Option<&'a AccessPath>, order: Vec<Sort>) -> Self {
        Self { path, order, ..self }
    }

    pub fn unordered(self) -> Self {
        Self { order: Vec::new(), ..self }
    }

    pub fn backwards(self) -> Self {
        Self { order: self.order.iter().map(Sort::reversed).collect(), ..self }
    }

    pub fn unconditional(self) -> Self {
        Self { conditions: Vec::new(), settled: None, ..self }
    }

    /// Keeps the split's rows.
    pub fn split(mut self, split: &Split) -> Result<Self> {
        match &split.part {
            Part::All => {}
            Part::Null => {
                let first = self.first_of(&split.columns)?;
                self.conditions.push(self.compare(first, Relation::Equal, None));
                self.settled = Some(&first.name);
            }
            Part::Hash { bucket, of } => {
                self.conditions
                    .push(format!("{} % {of} = {bucket}", self.dialect.hash(self.first_of(&split.columns)?)));
            }
            Part::Range { from, to } => {
                let low = from.as_ref().map_or(Bound::Unbounded, Bound::Included);
                self = self.range(&split.columns, low, to.as_ref().map_or(Bound::Unbounded, Bound::Excluded))?;
            }
        }
        let Some(cursor) = &split.cursor else { return Ok(self) };
        let through = cursor.through.as_ref().map_or(Bound::Unbounded, Bound::Included);
        self.between(&cursor.order, Bound::Excluded(&cursor.after), through)
    }

    /// Keeps the rows between the bounds whose first column is not NULL.
    pub fn range(mut self, columns: &[String], low: Bound<&Key>, high: Bound<&Key>) -> Result<Self> {
        let first = self.first_of(columns)?;
        if first.nullable && (low, high) == (Bound::Unbounded, Bound::Unbounded) {
            self.conditions.push(self.compare(first, Relation::Above, None));
        }
        self.settled = Some(&first.name);
        self.between(&Sort::all_ascending(columns), low, high)
    }

    /// Keeps the rows that lie between the keys in this order.
    pub fn between(mut self, order: &[Sort], start: Bound<&Key>, end: Bound<&Key>) -> Result<Self> {
        for (bound, onwards) in [(start, true), (end, false)] {
            if let Bound::Included(key) | Bound::Excluded(key) = bound {
                let conditions = self.beyond(order, key, onwards, matches!(bound, Bound::Included(_)))?;
                self.conditions.extend(conditions);
            }
        }
        Ok(self)
    }

    /// The conditions for the rows on one side of a key.
    fn beyond(&self, order: &[Sort], key: &Key, onwards: bool, inclusive: bool) -> Result<Vec<String>> {
        let parts = self.columns(order)?.into_iter().zip(key).zip(order);
        let parts: Vec<_> =
            parts.map(|((column, value), sort)| (column, value.as_ref(), onwards != sort.descending)).collect();
        let (mut equal, mut cases) = (Vec::new(), Vec::new());
        for (place, &(column, value, upwards)) in parts.iter().enumerate() {
            let mut deciding =
                self.compare(column, Relation::of(upwards, inclusive && place + 1 == parts.len()), value);
            if self.has_nulls(column) && value.is_some() && !upwards {
                deciding = format!("({deciding} OR {} IS NULL)", self.dialect.name(&column.name));
            }
            cases.push(all_of(equal.iter().cloned().chain([deciding])));
            equal.push(self.compare(column, Relation::Equal, value));
        }
        let [(.., upwards), _, ..] = parts[..] else { return Ok(cases) };
        // The leading columns that go one way and have no NULLs narrow the read, if the server can compare them as one.
        let leading = parts.iter().map_while(|&(column, value, own)| {
            value.filter(|_| own == upwards && !self.has_nulls(column)).map(|KeyValue(value)| (column, &value[..]))
        });
        let leading: Vec<_> = leading.collect();
        let (is_whole, by_cases) = (leading.len() == parts.len(), format!("({})", cases.join(" OR ")));
        let relation = Relation::of(upwards, inclusive || !is_whole);
        Ok(match (!leading.is_empty()).then(|| self.dialect.compare_tuple(&leading, relation)).flatten() {
            Some(tuple) if is_whole => vec![tuple],
            tuple => tuple.into_iter().chain([by_cases]).collect(),
        })
    }

    fn compare(&self, column: &Column, relation: Relation, value: Option<&KeyValue>) -> String {
        let name = self.dialect.name(&column.name);
        match (value, relation) {
            (Some(KeyValue(value)), _) => self.dialect.compare(self.table, column, relation, value),
            (None, Relation::Below) => "FALSE".into(),
            // On a date of MySQL's that is NOT NULL, `IS NULL` would find the zero dates.
            (None, Relation::AtMost | Relation::Equal) if !column.nullable => "FALSE".into(),
            (None, Relation::AtMost | Relation::Equal) => format!("{name} IS NULL"),
            (None, Relation::AtLeast) => "TRUE".into(),
            (None, Relation::Above) => format!("{name} IS NOT NULL"),
        }
    }

    fn has_nulls(&self, column: &Column) -> bool {
        column.nullable && self.settled != Some(&column.name)
    }

    fn column(&self, name: &str) -> Result<&'a Column> {
        let gone = || format!("the copy is split on the column {name}, which is gone. Resync the table");
        self.table.column(name).ok_or_else(|| Reason::SchemaChanged.because(gone()))
    }

    fn first_of(&self, columns: &[String]) -> Result<&'a Column> {
        self.column(columns.first().map_or("", String::as_str))
    }

    pub fn columns(&self, order: &[Sort]) -> Result<Vec<&'a Column>> {
        order.iter().map(|sort| self.column(&sort.column)).collect()
    }

    /// The places in the table of the columns that it is sorted by.
    pub fn sorted_positions(&self) -> Vec<usize> {
        self.order.iter().filter_map(|sort| self.table.position(&sort.column)).collect()
    }

    pub fn condition(&self) -> String {
        all_of(self.conditions.iter().cloned())
    }

    /// The expressions that read these columns.
    pub fn list(&self, columns: &[&Column]) -> String {
        columns.iter().map(|column| self.dialect.read(column)).collect::<Vec<_>>().join(", ")
    }

    /// The same for all columns, with NULL for those that are neither wanted nor sorted by.
    pub fn wanted_list(&self, wanted: &[bool]) -> String {
        let sorted = self.sorted_positions();
        let item = |(at, column)| {
            if wanted.get(at) != Some(&false) || sorted.contains(&at) {
                self.dialect.read(column)
            } else {
                "NULL".into()
            }
        };
        self.table.columns.iter().enumerate().map(item).collect::<Vec<_>>().join(", ")
    }

    pub fn sql(&self, list: &str) -> String {
        self.sampled_sql(list, "")
    }

    /// `sample` follows the table's name.
    pub fn sampled_sql(&self, list: &str, sample: &str) -> String {
        let sorts = self.order.iter().enumerate().map(|(place, Sort { column, descending })| {
            // Only where it matters, since an index may have its NULLs at the other end.
            let has_nulls = self.table.column(column).is_some_and(|column| self.has_nulls(column));
            let nulls = if has_nulls { self.dialect.place_nulls(*descending) } else { "" };
            let (lead, direction) =
                (if place == 0 { " ORDER BY" } else { "," }, if *descending { " DESC" } else { "" });
            format!("{lead} {}{direction}{nulls}", self.dialect.name(column))
        });
        let (from, sorts) = (self.dialect.rows_of(self.table, self.path), sorts.collect::<Vec<_>>().concat());
        format!("SELECT {list} FROM {from}{sample} WHERE {}{sorts}", self.condition())
    }

    pub fn keys_sql(&self, columns: &[&Column], skip: u64, take: u64) -> String {
        format!("{} LIMIT {take} OFFSET {skip}", self.sql(&self.list(columns)))
    }

    /// Gives one row more than `limit` if the limit cuts the rows short.
    pub fn page_sql(&self, wanted: &[bool], limit: Option<u64>) -> String {
        let limit = limit.map(|limit| format!(" LIMIT {}", limit.saturating_add(1)));
        self.sql(&self.wanted_list(wanted)) + &limit.unwrap_or_default()
    }

    pub fn count_sql(&self, at_most: u64) -> String {
        format!("SELECT COUNT(*) FROM ({} LIMIT {at_most}) AS head", self.sql("1"))
    }

    /// Gives a row if two have the same values in the columns at these positions.
    pub fn duplicates_sql(&self, key: &[usize]) -> String {
        let names: Vec<_> = key.iter().map(|at| self.dialect.name(&self.table.columns[*at].name)).collect();
        format!("{} GROUP BY {} HAVING COUNT(*) > 1 LIMIT 1", self.sql("1"), names.join(", "))
    }
}
