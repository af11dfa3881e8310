//! Rows as bytes.
//!
//! Each value has one canonical form, whether it came from a copy or from the log:
//!
//! | Type | Form |
//! |---|---|
//! | integer, BIT | decimal digits, with no padding |
//! | ENUM, SET | the label's position (from 1), or the bit mask, in decimal |
//! | DECIMAL | digits with the column's full scale: `-0.50` |
//! | FLOAT, DOUBLE | any decimal or exponent text that parses to the value as a double |
//! | YEAR | four digits |
//! | DATE, TIME, DATETIME | `2025-03-30`, `-838:59:59.10`, `2025-03-30 02:30:00.001`, with the column's digits |
//! | TIMESTAMP | as DATETIME, in UTC |
//! | text | the bytes in the column's own character set; CHAR without trailing spaces |
//! | bytes, geometry | as stored; BINARY padded to its length |
//! | JSON | UTF-8 text |
//! | a type of PostgreSQL's own | that of the type which it is `like` |

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};

use super::{Reason, Result};

/// An owned value in canonical form; `None` is NULL.
pub type Value = Option<Vec<u8>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Cell {
    end: usize,
    null: bool,
    unchanged: bool,
}

/// Rows of equal width in one buffer, filled value by value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "StoredRows", try_from = "StoredRows")]
pub struct RowBatch {
    width: usize,
    bytes: Vec<u8>,
    cells: Vec<Cell>,
}

impl RowBatch {
    pub fn new(width: usize) -> Self {
        Self { width, bytes: Vec::new(), cells: Vec::new() }
    }

    #[inline]
    pub fn push(&mut self, value: Option<&[u8]>) {
        self.bytes.extend_from_slice(value.unwrap_or_default());
        self.cells.push(Cell { end: self.bytes.len(), null: value.is_none(), unchanged: false });
    }

    /// Adds one value, which `write` appends to the buffer.
    pub fn push_with<T>(&mut self, write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        let result = write(&mut self.bytes);
        self.cells.push(Cell { end: self.bytes.len(), null: false, unchanged: false });
        result
    }

    /// Adds an unchanged value: one that an update has kept, and that the log leaves out. It reads as NULL.
    pub fn push_unchanged(&mut self) {
        self.cells.push(Cell { end: self.bytes.len(), null: true, unchanged: true });
    }

    pub fn has_unchanged_values(&self) -> bool {
        self.cells.iter().any(|cell| cell.unchanged)
    }

    pub fn push_row(&mut self, row: Row<'_>) {
        let Row { batch, first } = row;
        let (cells, here) = (&batch.cells[first..first + batch.width], self.bytes.len());
        let start = first.checked_sub(1).map_or(0, |before| batch.cells[before].end);
        self.bytes.extend_from_slice(&batch.bytes[start..cells.last().map_or(start, |cell| cell.end)]);
        self.cells.extend(cells.iter().map(|cell| Cell { end: cell.end - start + here, ..*cell }));
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.cells.clear();
    }

    /// Makes room for more rows, whose values take `bytes`.
    pub fn reserve(&mut self, rows: usize, bytes: usize) {
        self.cells.reserve(rows * self.width);
        self.bytes.reserve(bytes);
    }

    pub fn value_bytes(&self) -> usize {
        self.bytes.len()
    }

    pub fn width(&self) -> usize {
        self.width
    }

    pub fn len(&self) -> usize {
        self.cells.len().checked_div(self.width).unwrap_or(0)
    }

    pub fn is_empty(&self) -> bool {
        self.cells.is_empty()
    }

    /// The memory that the rows take.
    pub fn size(&self) -> usize {
        self.bytes.len() + self.cells.len() * size_of::<Cell>()
    }

    pub fn row(&self, index: usize) -> Row<'_> {
        Row { batch: self, first: index * self.width }
    }

    pub fn rows(&self) -> impl DoubleEndedIterator<Item = Row<'_>> + ExactSizeIterator + Clone {
        (0..self.len()).map(|index| self.row(index))
    }
}

/// As the ledger keeps rows: each value in base64.
#[derive(Serialize, Deserialize)]
struct StoredRows {
    width: usize,
    values: Vec<Option<String>>,
}

impl From<RowBatch> for StoredRows {
    fn from(batch: RowBatch) -> Self {
        let values = batch.rows().flat_map(Row::values).map(|value| value.map(|bytes| BASE64_STANDARD.encode(bytes)));
        Self { width: batch.width, values: values.collect() }
    }
}

impl TryFrom<StoredRows> for RowBatch {
    type Error = base64::DecodeError;

    fn try_from(stored: StoredRows) -> Result<Self, Self::Error> {
        let mut batch = Self::new(stored.width);
        for value in stored.values {
            batch.push(value.map(|text| BASE64_STANDARD.decode(text)).transpose()?.as_deref());
        }
        Ok(batch)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Row<'a> {
    batch: &'a RowBatch,
    first: usize,
}

impl<'a> Row<'a> {
    #[inline]
    pub fn get(self, column: usize) -> Option<&'a [u8]> {
        let index = self.first + column;
        let cell = self.batch.cells[index];
        let start = index.checked_sub(1).map_or(0, |before| self.batch.cells[before].end);
        (!cell.null).then(|| &self.batch.bytes[start..cell.end])
    }

    pub fn is_unchanged(self, column: usize) -> bool {
        self.batch.cells[self.first + column].unchanged
    }

    /// The values of these columns.
    pub fn pick(self, columns: &[usize]) -> Vec<Option<&'a [u8]>> {
        columns.iter().map(|column| self.get(*column)).collect()
    }

    pub fn values(self) -> impl ExactSizeIterator<Item = Option<&'a [u8]>> + Clone {
        (0..self.batch.width).map(move |column| self.get(column))
    }

    /// A value that is known to be text, such as a name from a catalog. NULL reads as empty.
    pub fn text(self, column: usize) -> String {
        String::from_utf8_lossy(self.get(column).unwrap_or_default()).into_owned()
    }

    /// `None` for NULL and for text that is no `T`.
    pub fn parse<T: std::str::FromStr>(self, column: usize) -> Option<T> {
        parse(self.get(column)?)
    }

    /// As [`Self::parse`], for an answer that results depend on: only NULL gives `None`.
    pub fn try_parse<T: std::str::FromStr>(self, column: usize) -> Result<Option<T>> {
        let garbled = || {
            Reason::UnsupportedServer
                .because("a server gave an answer in an unknown form. Check its version, and any proxy in front of it")
        };
        self.get(column).map(|value| parse(value).ok_or_else(garbled)).transpose()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ChangeKind {
    Insert,
    /// Two rows per change: before, then after.
    Update,
    Delete,
}

pub fn parse<T: std::str::FromStr>(value: &[u8]) -> Option<T> {
    std::str::from_utf8(value).ok()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn null_and_empty_stay_apart() {
        let mut batch = RowBatch::new(2);
        batch.push(None);
        batch.push(Some(b""));
        batch.push_with(|bytes| bytes.extend(b"ab"));
        batch.push(None);
        let rows: Vec<Vec<_>> = batch.rows().map(|row| row.values().collect()).collect();
        assert_eq!(rows, [[None, Some(&b""[..])], [Some(&b"ab"[..]), None]]);
    }
}
