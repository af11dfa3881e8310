//! The most bytes that a value takes in an index, in a row and in a page of InnoDB.

use super::types;
use crate::model::{ColumnType, Length};

/// A string's length, and the most bytes that one of its characters takes.
pub fn string(kind: &ColumnType) -> Option<(Length, u32)> {
    match kind {
        ColumnType::Text { length, encoding } => Some((
            *length,
            match encoding.charset.as_str() {
                "utf8mb4" | "utf16" | "utf16le" | "utf32" | "gb18030" => 4,
                "utf8mb3" | "ujis" | "eucjpms" => 3,
                "ucs2" | "big5" | "sjis" | "cp932" | "euckr" | "gb2312" | "gbk" => 2,
                _ => 1,
            },
        )),
        ColumnType::Binary { length } => Some((*length, 1)),
        _ => None,
    }
}

/// `None` for a value that is stored apart from its row.
pub fn value(kind: &ColumnType) -> Option<u32> {
    use ColumnType as T;
    let packed = |digits: u8| u32::from(digits / 9 * 4 + (digits % 9).div_ceil(2));
    Some(match *kind {
        T::Integer { bytes, .. } => bytes.into(),
        T::Decimal { precision, scale } => packed(precision - scale) + packed(scale),
        T::Float => 4,
        T::Double => 8,
        T::Bit { bits } => bits.div_ceil(8).into(),
        T::Year => 1,
        T::Date => 3,
        T::Time { digits } => 3 + packed(digits),
        T::DateTime { digits } => 5 + packed(digits),
        T::Timestamp { digits } => 4 + packed(digits),
        T::Enum { ref labels, .. } => 1 + u32::from(labels.len() > 255),
        T::Set { ref labels, .. } => u32::try_from(labels.len().div_ceil(8)).ok().filter(|it| *it <= 4).unwrap_or(8),
        _ => match string(kind)? {
            (Length::Large(_), _) => return None,
            (length, width) => types::size(length).saturating_mul(width),
        },
    })
}

pub fn in_index(kind: &ColumnType, prefix: Option<u32>) -> u32 {
    let width = string(kind).map_or(1, |(_, width)| width);
    value(kind).unwrap_or(u32::MAX).min(prefix.map_or(u32::MAX, |prefix| prefix.saturating_mul(width)))
}

pub fn in_row(kind: &ColumnType) -> u32 {
    match (value(kind), string(kind)) {
        (Some(bytes), Some((Length::Varying(_), _))) => bytes + 1 + u32::from(bytes > 255),
        (Some(bytes), _) => bytes,
        // Its length, and a pointer.
        (None, Some((Length::Large(size), _))) => 8 + size.max(1).ilog2() / 8 + 1,
        (None, _) => 12,
    }
}

/// Only a value that can pass 255 bytes can leave the page. It leaves `stub` bytes behind.
pub fn in_page(kind: &ColumnType, stub: u32) -> u32 {
    match value(kind) {
        Some(bytes @ ..=255) => bytes + u32::from(has_varying_size(kind)),
        _ => stub,
    }
}

pub fn has_varying_size(kind: &ColumnType) -> bool {
    string(kind).is_some_and(|string| !matches!(string, (Length::Fixed(_), 1)))
}
