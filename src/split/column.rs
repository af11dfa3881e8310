//! Picks the split column, and the index to read it by.

use super::{AccessPath, PathPart, Subject};
use crate::model::{Column, ColumnType, IndexKind, Reason, Result, TableDefinition, same_name};

/// Refuses a configured split column that is missing or cannot be split on.
pub fn check(subject: Subject<'_>) -> Result<()> {
    configured(subject).map(drop)
}

fn configured(subject: Subject<'_>) -> Result<Option<&Column>> {
    let Some(name) = &subject.settings.column else { return Ok(None) };
    let fault = match subject.table.column(name) {
        Some(column) if has_order(&column.kind) => return Ok(Some(column)),
        Some(_) => "has a type with no order to split by",
        None => "does not exist",
    };
    Err(Reason::InvalidSplitColumn
        .because(format!("the split column {name} {fault}. Name another column in splitColumn, or leave it out")))
}

pub fn has_order(kind: &ColumnType) -> bool {
    !matches!(kind.plain(), ColumnType::Json | ColumnType::Geometry { .. } | ColumnType::Unsupported { .. })
}

/// A SET sorts by its bit mask, but an index finds no range of masks.
pub fn has_ranges(kind: &ColumnType) -> bool {
    has_order(kind) && !matches!(kind, ColumnType::Set { .. })
}

pub fn is_string(kind: &ColumnType) -> bool {
    matches!(kind, ColumnType::Text { .. } | ColumnType::Binary { .. })
}

#[derive(Clone)]
pub struct SplitColumn<'a> {
    pub column: &'a Column,
    pub path: Option<&'a AccessPath>,
    /// The column, and those after it in the index that cuts may also use.
    pub tuple: Vec<String>,
}

pub fn choose<'a>(subject: Subject<'a>, paths: &'a [AccessPath]) -> Result<Option<SplitColumn<'a>>> {
    let table = subject.table;
    if let Some(column) = configured(subject)? {
        let tuple = vec![column.name.clone()];
        return Ok(Some(SplitColumn { column, path: path_for(table, paths, &tuple), tuple }));
    }
    let candidates = paths.iter().filter_map(|path| Some((path, path.leading(table)?)));
    let candidates = candidates.filter(|(_, column)| !subject.is_private(&column.name));
    let best = candidates.min_by_key(|(path, column)| (path.class(table), type_rank(&column.kind)));
    let Some((path, column)) = best else {
        // A key that serves no range still has a column to hash.
        let key = paths.iter().find(|path| path.identifies_rows(table));
        let column = key.and_then(|path| table.column(&path.parts.first()?.sort.column));
        let column = column.filter(|column| has_order(&column.kind));
        return Ok(column.map(|column| SplitColumn { column, path: None, tuple: vec![column.name.clone()] }));
    };
    let mut tuple: Vec<_> = path.tuple(table).into_iter().take_while(|name| !subject.is_private(name)).collect();
    if tuple.is_empty() {
        tuple.push(column.name.clone());
    }
    Ok(Some(SplitColumn { column, path: Some(path), tuple }))
}

/// The best index for ranges of `columns`.
pub fn path_for<'a>(table: &TableDefinition, paths: &'a [AccessPath], columns: &[String]) -> Option<&'a AccessPath> {
    let serves = |path: &&AccessPath| {
        path.leading(table).is_some()
            && (1..=path.parts.len()).contains(&columns.len())
            && path.parts.iter().zip(columns).all(|(part, column)| same_name(&part.sort.column, column))
    };
    let prefixes = |path: &AccessPath| path.parts.iter().any(|part| part.prefix);
    paths.iter().filter(serves).min_by_key(|path| (prefixes(path), path.class(table), path.parts.len()))
}

fn type_rank(kind: &ColumnType) -> u8 {
    match kind {
        ColumnType::Integer { bytes, .. } => *bytes,
        ColumnType::Decimal { .. } => 9,
        ColumnType::Text { .. } => 10,
        _ => 11,
    }
}

impl PathPart {
    /// A prefix of text may sort otherwise than the whole, so its ranges miss rows: `chs` is below `chß`, but `chssa`
    /// is above it.
    pub(super) fn misleads(&self, table: &TableDefinition) -> bool {
        self.prefix && table.column(&self.sort.column).is_some_and(|column| column.kind.encoding().is_some())
    }
}

impl AccessPath {
    /// The first column, if the index narrows a range of it. A prefix that is not unique may be one for all rows.
    fn leading<'a>(&self, table: &'a TableDefinition) -> Option<&'a Column> {
        let part = self.parts.first().filter(|part| !part.misleads(table))?;
        let narrows = !part.prefix || (self.kind != IndexKind::Plain && !part.sort.descending);
        table.column(&part.sort.column).filter(|column| narrows && has_ranges(&column.kind))
    }

    /// The leading columns that one pass over the index gives in rising order.
    pub(super) fn tuple(&self, table: &TableDefinition) -> Vec<String> {
        let columns = self.parts.iter().enumerate().map_while(|(position, part)| {
            // A pass backwards is sure to keep the order of the first column only.
            let in_order = !part.prefix && (position == 0 || !(part.sort.descending || self.parts[0].sort.descending));
            table.column(&part.sort.column).filter(|column| in_order && has_ranges(&column.kind))
        });
        columns.map(|column| column.name.clone()).collect()
    }

    pub(super) fn identifies_rows(&self, table: &TableDefinition) -> bool {
        let never_null = |name| table.column(name).is_some_and(|column| !column.nullable);
        self.kind != IndexKind::Plain && self.parts.iter().all(|part| never_null(&part.sort.column))
    }

    fn class(&self, table: &TableDefinition) -> (IndexKind, bool) {
        (self.kind, !self.identifies_rows(table))
    }
}
