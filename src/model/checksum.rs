//! Checksums that two servers make of the same rows, so that no row need travel.

use super::{ColumnType, Split};

/// Of a set of rows, in any order: the sum of a hash of 60 bits or more of each.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checksum {
    pub rows: u64,
    pub sum: String,
}

/// Equal rows may get unequal checksums either way, which costs only time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hashing {
    /// The server's own way, for another of its kind.
    Own,
    /// The first 15 hex digits of the SHA-256 of the row's values in UTF-8, with commas between. NULL is `n`, a text
    /// follows its length in bytes and a colon, and bytes give way to their SHA-256. Times have no trailing zeros.
    Common,
}

#[derive(Clone, Copy)]
pub struct ChecksumRequest<'a> {
    pub split: &'a Split,
    pub hashing: Hashing,
    /// The server stops after so many rows.
    pub limit: Option<u64>,
}

impl Hashing {
    /// Whether `Common` takes a value for a text. A `TIME` can be stored as an interval, which is one.
    pub fn is_text(kind: &ColumnType) -> bool {
        use ColumnType as T;
        matches!(kind.plain(), T::Text { .. } | T::Enum { .. } | T::Set { .. } | T::Json | T::Time { .. })
    }
}
