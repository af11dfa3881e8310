//! How well a foreign key can be followed in its child's share. Nothing here does I/O.

use super::Edge;
use crate::engine::admission::Live;
use crate::engine::binding::Binding;
use crate::model::{ColumnType, Dialect, Length, Row, RowBatch};

pub struct Join<'a> {
    binding: &'a Binding,
    /// The key's columns in the source table.
    origins: Vec<usize>,
    /// And in the layout.
    pub columns: Vec<usize>,
    /// The sink compares text by other rules than the source, so only rows with the very same bytes are taken.
    pub is_bytewise: bool,
    /// No row that the source would match is missed.
    pub is_complete: bool,
}

/// Where the layout has these columns of the source table as they are.
pub fn in_layout(binding: &Binding, names: &[String]) -> Option<Vec<usize>> {
    let Binding { setup, mapping, .. } = binding;
    let find = |name: &String| {
        let origin = setup.definition.position(name)?;
        (0..mapping.layout.columns.len()).find(|column| mapping.origin_of(*column) == Some(origin))
    };
    names.iter().map(find).collect()
}

/// Whether only the same bytes are equal. Most binary collations still pass over trailing spaces, which CHAR lacks.
fn equals_bytewise(length: Length, collation: &str) -> bool {
    collation.ends_with("_0900_bin")
        || collation.ends_with("_nopad_bin")
        || collation.ends_with("_bin") && matches!(length, Length::Fixed(_))
}

impl<'a> Join<'a> {
    /// `None` if the share has nothing to find the rows by.
    pub fn new(child: &'a Live, edge: &Edge) -> Option<Self> {
        let binding = &child.binding;
        let columns = in_layout(binding, &edge.key.columns).filter(|_| edge.key.has_like_types)?;
        let (mut is_bytewise, mut bytes_decide) = (false, true);
        for column in columns.iter().map(|column| &binding.mapping.layout.columns[*column]) {
            let ColumnType::Text { length, encoding } = &column.kind else { continue };
            let theirs = binding.target.table.column(&column.name).map(|column| &column.kind);
            let is_same = binding.target.table.dialect == Dialect::MySql
                && matches!(theirs, Some(ColumnType::Text { length: own, encoding: same })
                    if same == encoding && matches!(own, Length::Fixed(_)) == matches!(length, Length::Fixed(_)));
            is_bytewise |= !is_same;
            bytes_decide &= equals_bytewise(*length, &encoding.collation);
        }
        let is_complete = !is_bytewise || bytes_decide;
        let origins = columns.iter().filter_map(|column| binding.mapping.origin_of(*column)).collect();
        Some(Self { binding, origins, columns, is_bytewise, is_complete })
    }

    /// Whether the filter or a computed column depends on the key's columns.
    pub fn feeds_formulas(&self) -> bool {
        let read = self.binding.mapping.read_by_formulas();
        self.origins.iter().any(|origin| read[*origin])
    }

    /// The layout's columns that copy one of the key's, each with that one's place in the key.
    pub fn copies(&self) -> impl Iterator<Item = (usize, usize)> {
        let mapping = &self.binding.mapping;
        let part = |column| self.origins.iter().position(|origin| mapping.origin_of(column) == Some(*origin));
        (0..mapping.layout.columns.len()).filter_map(move |column| Some((column, part(column)?)))
    }

    /// Whether a row with new values is another row to the sink.
    pub fn moves_rows(&self) -> bool {
        let key = self.binding.mapping.layout.key_columns();
        key.is_empty() || self.copies().any(|(column, _)| key.contains(&column))
    }

    /// Rows of the layout that have these values in the key's columns, and NULL in all others.
    pub fn widen(&self, values: &[Row<'_>]) -> RowBatch {
        let width = self.binding.mapping.layout.columns.len();
        let parts: Vec<_> = (0..width).map(|column| self.columns.iter().position(|own| *own == column)).collect();
        let mut rows = RowBatch::new(width);
        for row in values {
            for part in &parts {
                rows.push(part.and_then(|part| row.get(part)));
            }
        }
        rows
    }

    /// Each row and then what it becomes, for those that change. The server sets only the columns that changed in the
    /// parent, from `old` to `new`. With no such pair it sets all of them to NULL.
    pub fn update(&self, rows: &[Row<'_>], parent: Option<(Row<'_>, Row<'_>)>) -> RowBatch {
        let width = self.binding.mapping.layout.columns.len();
        let mut set = vec![None; width];
        for (column, part) in self.copies() {
            set[column] = match parent {
                Some((old, new)) => (old.get(part) != new.get(part)).then(|| new.get(part)),
                None => Some(None),
            };
        }
        let mut pairs = RowBatch::new(width);
        for row in rows {
            let new = || row.values().zip(&set).map(|(old, set)| set.unwrap_or(old));
            if !new().eq(row.values()) {
                pairs.push_row(*row);
                new().for_each(|value| pairs.push(value));
            }
        }
        pairs
    }
}
