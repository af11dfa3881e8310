//! How a table's columns are stored in the row events that follow.

use std::collections::VecDeque;
use std::sync::Arc;

use super::cursor::{Cursor, Malformed, Parsed, text};
use super::packed::Packed;
use crate::model::{ColumnType, Length, TableName};

pub struct TableMap {
    pub id: u64,
    pub name: TableName,
    /// Only a table that is synced needs them, so a type from the future stops no other table.
    columns: Option<Vec<Storage>>,
}

/// The log describes a table anew for each statement, mostly in the same bytes.
#[derive(Default)]
pub struct RecentMaps(VecDeque<(Vec<u8>, Arc<TableMap>)>);

impl RecentMaps {
    const MOST: usize = 32;

    pub fn parse(&mut self, body: &[u8]) -> Parsed<Arc<TableMap>> {
        if let Some((_, map)) = self.0.iter().find(|(known, _)| known == body) {
            return Ok(map.clone());
        }
        let map = Arc::new(TableMap::parse(body)?);
        self.0.truncate(Self::MOST - 1);
        self.0.push_front((body.into(), map.clone()));
        Ok(map)
    }
}

/// The stored form of a column. A `prefix` is the width of the length before each value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    Integer {
        bytes: u8,
    },
    Decimal {
        precision: u8,
        scale: u8,
    },
    Float,
    Double,
    Bit {
        bits: u16,
    },
    Year,
    Date,
    Time {
        digits: u8,
    },
    DateTime {
        digits: u8,
    },
    Timestamp {
        digits: u8,
    },
    /// The forms from before MySQL 5.6.4.
    OldTime,
    OldDateTime,
    OldTimestamp,
    Fixed {
        bytes: u16,
    },
    Varying {
        bytes: u16,
        compressed: bool,
    },
    Large {
        prefix: u8,
        compressed: bool,
    },
    Enum {
        bytes: u8,
    },
    Set {
        bytes: u8,
    },
    Json {
        prefix: u8,
    },
    Geometry {
        prefix: u8,
    },
}

impl TableMap {
    pub fn parse(body: &[u8]) -> Parsed<Self> {
        let mut input = Cursor(body);
        let id = input.little(6)?;
        input.take(2)?;
        let mut name = || input.counted(1).map(text).and_then(|name| input.byte().map(|_| name));
        let name = TableName::new(name()?, name()?);
        let count = input.packed()?;
        let types = input.take(count)?;
        let length = input.packed()?;
        let mut parameters = Cursor(input.take(length)?);
        Ok(Self { id, name, columns: types.iter().map(|code| Storage::parse(*code, &mut parameters).ok()).collect() })
    }

    /// The memory that it takes.
    pub fn size(&self) -> usize {
        size_of::<Self>() + self.name.database.len() + self.name.table.len() + self.columns().map_or(0, size_of_val)
    }

    pub fn columns(&self) -> Parsed<&[Storage]> {
        self.columns.as_deref().ok_or(Malformed)
    }
}

impl Storage {
    fn parse(code: u8, input: &mut Cursor<'_>) -> Parsed<Self> {
        Ok(match code {
            1 => Self::Integer { bytes: 1 },
            2 => Self::Integer { bytes: 2 },
            9 => Self::Integer { bytes: 3 },
            3 => Self::Integer { bytes: 4 },
            8 => Self::Integer { bytes: 8 },
            4 => input.byte().map(|_| Self::Float)?,
            5 => input.byte().map(|_| Self::Double)?,
            7 => Self::OldTimestamp,
            10 | 14 => Self::Date,
            11 => Self::OldTime,
            12 => Self::OldDateTime,
            13 => Self::Year,
            15 => Self::Varying { bytes: input.u16()?, compressed: false },
            16 => Self::Bit { bits: u16::from(input.byte()?) + 8 * u16::from(input.byte()?) },
            17 => Self::Timestamp { digits: input.byte()? },
            18 => Self::DateTime { digits: input.byte()? },
            19 => Self::Time { digits: input.byte()? },
            140 => Self::Large { prefix: input.byte()?, compressed: true },
            141 => Self::Varying { bytes: input.u16()?, compressed: true },
            // 242 is VECTOR.
            242 | 252 => Self::Large { prefix: input.byte()?, compressed: false },
            245 => Self::Json { prefix: input.byte()? },
            246 => Self::Decimal { precision: input.byte()?, scale: input.byte()? },
            254 => match input.array()? {
                [247, bytes] => Self::Enum { bytes },
                [248, bytes] => Self::Set { bytes },
                // Two more bits of the length are hidden, inverted, in the type.
                [code, low] => Self::Fixed { bytes: u16::from(!code & 0x30) << 4 | u16::from(low) },
            },
            255 => Self::Geometry { prefix: input.byte()? },
            _ => return Err(Malformed),
        })
    }

    /// Whether a column of this type is stored so.
    pub fn fits(self, kind: &ColumnType) -> bool {
        match (self, kind) {
            (Self::Integer { bytes: stored }, ColumnType::Integer { bytes, .. }) => stored == *bytes,
            (_, &ColumnType::Decimal { precision, scale }) => self == Self::Decimal { precision, scale },
            (Self::Bit { bits: stored }, ColumnType::Bit { bits }) => stored == u16::from(*bits),
            (Self::Time { digits: stored }, ColumnType::Time { digits })
            | (Self::DateTime { digits: stored }, ColumnType::DateTime { digits })
            | (Self::Timestamp { digits: stored }, ColumnType::Timestamp { digits }) => stored == *digits,
            _ if matches!(self, Self::Fixed { bytes } if Packed::of(bytes, kind).is_some()) => true,
            (_, ColumnType::Text { length, encoding }) => self.holds(*length, widest_character(&encoding.charset)),
            (_, ColumnType::Binary { length }) => self.holds(*length, 1),
            (Self::Enum { bytes }, ColumnType::Enum { labels, .. }) => bytes == if labels.len() < 256 { 1 } else { 2 },
            (Self::Set { bytes }, ColumnType::Set { labels, .. }) => {
                usize::from(bytes) == if labels.len() > 32 { 8 } else { labels.len().div_ceil(8) }
            }
            (Self::Float, ColumnType::Float)
            | (Self::Double, ColumnType::Double)
            | (Self::Year, ColumnType::Year)
            | (Self::Date, ColumnType::Date)
            | (Self::OldTime, ColumnType::Time { digits: 0 })
            | (Self::OldDateTime, ColumnType::DateTime { digits: 0 })
            | (Self::OldTimestamp, ColumnType::Timestamp { digits: 0 })
            | (Self::Json { .. }, ColumnType::Json)
            | (Self::Geometry { .. }, ColumnType::Geometry { .. })
            | (_, ColumnType::Unsupported { .. }) => true,
            _ => false,
        }
    }

    fn holds(self, length: Length, character: u64) -> bool {
        match (self, length) {
            (Self::Fixed { bytes }, Length::Fixed(count)) => u64::from(bytes) == u64::from(count) * character,
            (Self::Varying { bytes, compressed }, Length::Varying(count)) => {
                u64::from(bytes) == u64::from(count) * character + u64::from(compressed)
            }
            (Self::Large { prefix, .. }, Length::Large(bytes)) => u32::from(prefix) * 8 == bytes.count_ones(),
            _ => false,
        }
    }
}

fn widest_character(charset: &str) -> u64 {
    match charset {
        "utf8mb4" | "utf16" | "utf16le" | "utf32" | "gb18030" => 4,
        "utf8mb3" | "ujis" | "eucjpms" => 3,
        "ucs2" | "big5" | "sjis" | "cp932" | "gbk" | "gb2312" | "euckr" => 2,
        _ => 1,
    }
}
