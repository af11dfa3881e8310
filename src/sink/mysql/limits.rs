//! Fits columns and indexes into MySQL's limits on keys, rows and pages, which other kinds of server do not have.

use std::cmp::Reverse;

use super::{sizes, types};
use crate::model::{Column, ColumnType, Encoding, IndexPart, Length, same_name};

pub const MOST_COLUMNS: usize = 1017;
pub const MOST_INDEXES: usize = 64;
pub const MOST_PARTS: usize = 16;
const ROW_BYTES: u32 = 65_535;
/// The header of a record, and the columns that InnoDB adds to it.
const RECORD_HEADER: u32 = 18;
/// The most that a long string leaves in its page: InnoDB moves out no value of up to 40 bytes.
const STUB_BYTES: u32 = 41;
/// What a key keeps free for a part that is no string, so that widening that part cuts no other.
const OTHER_BYTES: u32 = 32;
const INDEXED_CHARACTERS: u32 = 191;

pub struct Limits {
    pub page_bytes: u32,
    pub is_mariadb: bool,
    /// The encoding of text from PostgreSQL.
    pub foreign_text: Encoding,
}

fn resize(column: &mut Column, size: Length) {
    if let ColumnType::Text { length, .. } | ColumnType::Binary { length } = &mut column.kind {
        *length = size;
    }
}

fn position(columns: &[Column], part: &IndexPart) -> Option<usize> {
    columns.iter().position(|column| same_name(&column.name, &part.column))
}

/// With a bit for each column's NULL.
fn total(columns: &[Column], bytes: impl Fn(&ColumnType) -> u32) -> u32 {
    let nulls = u32::try_from(columns.iter().filter(|column| column.nullable).count().div_ceil(8)).unwrap_or(u32::MAX);
    columns.iter().map(|column| bytes(&column.kind)).fold(nulls, u32::saturating_add)
}

impl Limits {
    pub fn key_bytes(&self) -> u32 {
        (self.page_bytes * 3 / 16).min(3072)
    }

    /// Two records must fit a page.
    fn record_bytes(&self) -> u32 {
        (self.page_bytes / 2 - 66).min(16_383) - RECORD_HEADER - 1
    }

    /// MariaDB counts only the pointer.
    fn stub_bytes(&self) -> u32 {
        if self.is_mariadb { 21 } else { STUB_BYTES }
    }

    /// As the server counts when it creates a table. MySQL takes any long enough string to leave the page.
    fn counted_in_page(&self, kind: &ColumnType) -> u32 {
        let bytes = sizes::in_page(kind, self.stub_bytes());
        if !self.is_mariadb && sizes::has_varying_size(kind) { bytes.min(self.stub_bytes()) } else { bytes }
    }

    /// A row of a MySQL source has fitted a page there, whatever its types allow. One from PostgreSQL has not.
    fn needed_in_page(&self, kind: &ColumnType) -> u32 {
        if kind.encoding() == Some(&self.foreign_text) {
            sizes::in_page(kind, STUB_BYTES)
        } else {
            self.counted_in_page(kind)
        }
    }

    pub fn fits_page(&self, columns: &[Column]) -> bool {
        total(columns, |kind| self.counted_in_page(kind)) <= self.record_bytes()
    }

    pub fn fits_index(&self, columns: &[Column], parts: &[IndexPart]) -> bool {
        let bytes = |part: &IndexPart| Some(sizes::in_index(&columns[position(columns, part)?].kind, part.prefix));
        parts.iter().filter_map(bytes).fold(0, u32::saturating_add) <= self.key_bytes()
    }

    /// Shortens the strings of a key that is too long, but for those that `is_fixed` names. The short parts get what
    /// they need, and the long ones share the rest. A longer value than the result takes holds its table.
    pub fn cut_key(&self, columns: &mut [Column], key: &[IndexPart], is_fixed: impl Fn(&str) -> bool) {
        if self.fits_index(columns, key) {
            return;
        }
        let (mut room, mut strings) = (self.key_bytes(), Vec::new());
        for (part, at) in key.iter().filter_map(|part| Some((part, position(columns, part)?))) {
            let bytes = sizes::in_index(&columns[at].kind, part.prefix);
            match sizes::string(&columns[at].kind) {
                Some((_, width)) if part.prefix.is_none() && !is_fixed(&part.column) => {
                    strings.push((bytes, at, width));
                }
                Some(_) => room = room.saturating_sub(bytes),
                None => room = room.saturating_sub(OTHER_BYTES),
            }
        }
        strings.sort_by_key(|(bytes, ..)| *bytes);
        for (&(bytes, at, width), left) in strings.iter().zip((1..=u32::try_from(strings.len()).unwrap_or(1)).rev()) {
            let share = room / left;
            if bytes > share {
                resize(&mut columns[at], Length::Varying((share / width).max(1)));
            }
            room -= bytes.min(share);
        }
    }

    /// Widens strings to types that take less room in a page and in a row. `rank` gives the order in which columns
    /// give way, or `None` for one that may not. Within a rank the longest goes first, and of those the newest.
    pub fn shrink_row(&self, columns: &mut [Column], rank: impl Fn(&Column) -> Option<u8>) {
        let mut strings: Vec<_> = (columns.iter().enumerate())
            .filter_map(|(at, column)| {
                let ((length, width), bytes) = (sizes::string(&column.kind)?, sizes::value(&column.kind)?);
                Some(((rank(column)?, Reverse((bytes, at))), at, types::size(length), width))
            })
            .collect();
        strings.sort_unstable();
        // Added columns allow NULL, so a followed target must not have less room than a new one.
        let spare = u32::try_from(columns.len().div_ceil(8)).unwrap_or(0);
        let excess = |columns: &[Column], bytes: &dyn Fn(&ColumnType) -> u32, room: u32| {
            columns.iter().map(|column| bytes(&column.kind)).fold(spare, u32::saturating_add).saturating_sub(room)
        };
        let mut over = excess(columns, &|kind| self.needed_in_page(kind), self.record_bytes());
        for &(_, at, _, width) in &strings {
            let bytes = self.needed_in_page(&columns[at].kind);
            if over > 0 && bytes > STUB_BYTES {
                resize(&mut columns[at], Length::Varying(256_u32.div_ceil(width)));
                over = over.saturating_sub(bytes - self.needed_in_page(&columns[at].kind));
            }
        }
        let mut over = excess(columns, &sizes::in_row, ROW_BYTES);
        for &(_, at, size, _) in &strings {
            let bytes = sizes::in_row(&columns[at].kind);
            if over > 0 && bytes > 12 {
                let growth = if columns[at].kind.encoding().is_some() { 4 } else { 1 };
                resize(&mut columns[at], types::large(size.saturating_mul(growth).max(0x100)));
                over = over.saturating_sub(bytes - sizes::in_row(&columns[at].kind));
            }
        }
    }

    /// The parts of a plain index, each column once and with only the start of long values. Fails with the cause.
    pub fn fit_index(&self, columns: &[Column], parts: &[IndexPart]) -> Result<Vec<IndexPart>, String> {
        let (mut fitted, mut lengths) = (Vec::<IndexPart>::new(), Vec::new());
        for (part, kind) in parts.iter().filter_map(|part| Some((part, &columns[position(columns, part)?].kind))) {
            if *kind == ColumnType::Json {
                return Err(format!("the sink cannot index the JSON column {}", part.column));
            }
            if !fitted.iter().any(|earlier| same_name(&earlier.column, &part.column)) {
                let length = match (sizes::string(kind), sizes::value(kind)) {
                    (_, None) => Some(u32::MAX),
                    (string, _) => string.map(|(length, _)| types::size(length)),
                };
                fitted.push(IndexPart { prefix: part.prefix.filter(|it| Some(*it) < length), ..part.clone() });
                lengths.push(length);
            }
        }
        if fitted.len() > MOST_PARTS {
            return Err(format!("an index of the sink has at most {MOST_PARTS} columns"));
        }
        let mut most = INDEXED_CHARACTERS;
        while !self.fits_index(columns, &fitted) && most > 0 {
            for (part, length) in fitted.iter_mut().zip(&lengths) {
                if part.prefix.or(*length) > Some(most) {
                    part.prefix = Some(most);
                }
            }
            most /= 2;
        }
        Ok(fitted)
    }
}
