//! Values that a target of the user's has in another form: labels in another order, and PostgreSQL's types in the
//! columns that they once came from.

use std::sync::LazyLock;

use regex::Regex;

use super::json;
use crate::model::{ColumnType, Dialect, Length, TargetLayout, parse};

/// The server would change some values of these pairs with no warning, so each value is checked here.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conversion {
    /// A number that needs no change, as into `BIGINT UNSIGNED` or `BIT(1)`.
    Whole,
    Year,
    /// From a `bit` of this width.
    Bits(usize),
    /// From a time or a decimal with so many digits after its point.
    Fraction {
        from: usize,
        to: usize,
    },
    Interval {
        digits: usize,
    },
    Label,
    Document,
    /// Text into `CHAR`.
    Unpadded,
    /// Bytes into `BINARY`, or into a geometry.
    Bytes,
    Uuid,
    /// A UUID's 32 digits with no dashes.
    BareUuid,
}

impl Conversion {
    pub fn between(layout: &TargetLayout, source: &ColumnType, target: &ColumnType) -> Option<Self> {
        use ColumnType as T;
        if layout.dialect != Dialect::Postgres {
            return None;
        }
        let declared = if let T::Native { declared, .. } = source { declared.as_str() } else { "" };
        let width = declared.strip_prefix("bit(").and_then(|it| it.strip_suffix(')')?.parse().ok());
        let fraction = |from: &u8, to: &u8| Self::Fraction { from: (*from).into(), to: (*to).into() };
        Some(match (source.plain(), target) {
            (T::Decimal { scale: 0, .. }, T::Integer { .. }) | (T::Integer { bytes: 1, .. }, T::Bit { .. }) => {
                Self::Whole
            }
            (T::Integer { .. }, T::Year) => Self::Year,
            (_, T::Bit { .. }) => Self::Bits(width?),
            (T::DateTime { digits: from }, T::Timestamp { digits: to }) => fraction(from, to),
            (T::DateTime { digits: from }, T::DateTime { digits: to })
            | (T::Time { digits: from }, T::Time { digits: to })
            | (T::Decimal { scale: from, .. }, T::Decimal { scale: to, .. })
                if to < from =>
            {
                fraction(from, to)
            }
            (T::Text { .. }, T::Time { digits }) if declared.starts_with("interval") && !declared.ends_with(']') => {
                Self::Interval { digits: (*digits).into() }
            }
            (_, T::Binary { length: Length::Fixed(16) | Length::Varying(16..) }) if declared == "uuid" => Self::Uuid,
            (_, T::Text { length: Length::Fixed(32) | Length::Varying(32), .. }) if declared == "uuid" => {
                Self::BareUuid
            }
            (T::Text { .. }, T::Enum { .. } | T::Set { .. }) => Self::Label,
            (T::Json, T::Json) => Self::Document,
            (
                T::Text { length: Length::Varying(_) | Length::Large(_), .. },
                T::Text { length: Length::Fixed(_), .. },
            ) => Self::Unpadded,
            (T::Binary { .. }, T::Binary { length: Length::Fixed(_) } | T::Geometry { .. }) => Self::Bytes,
            _ => return None,
        })
    }

    /// For a message.
    pub fn takes(self) -> String {
        match self {
            Self::Whole | Self::Bits(_) => "whole numbers".into(),
            Self::Year => "the years 1901 to 2155".into(),
            Self::Fraction { to, .. } => format!("{to} digits after the point"),
            Self::Interval { digits } => format!("intervals in hours, with {digits} digits after the point"),
            Self::Label => "its own labels, in their order".into(),
            Self::Document => "documents whose numbers fit DECIMAL(65,30)".into(),
            Self::Unpadded => "text with no space at its end".into(),
            Self::Bytes | Self::Uuid | Self::BareUuid => "values of its exact length".into(),
        }
    }

    /// `None` unless the target would give the same value back.
    pub fn apply(self, value: &[u8], source: &ColumnType, target: &ColumnType) -> Option<Vec<u8>> {
        static HOURS: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"^-?[0-9]{2,3}:[0-9]{2}:[0-9]{2}(\.[0-9]+)?$").expect("the pattern is valid"));
        let text = || std::str::from_utf8(value).ok();
        let converted = match (self, target) {
            (Self::Year, _) => parse::<u16>(value).filter(|year| matches!(year, 0 | 1901..=2155)).map(|_| value.into()),
            (Self::Bits(_), _) => Some(u64::from_str_radix(text()?, 2).ok()?.to_string().into()),
            (Self::Fraction { to, .. }, _) => Some(with_fraction(text()?, to).into()),
            (Self::Interval { digits }, _) => {
                text().filter(|it| HOURS.is_match(it)).map(|it| with_fraction(it, digits).into())
            }
            (Self::Label, _) => relabel(value, source.plain(), target).filter(|at| at != b"0" || !is_enum(target)),
            (Self::Document, _) => json::fits_decimals(value).then(|| value.into()),
            (Self::Unpadded, _) => (!value.ends_with(b" ")).then(|| value.into()),
            (Self::Bytes, ColumnType::Binary { length: Length::Fixed(size) }) => {
                (value.len() == *size as usize).then(|| value.into())
            }
            (Self::Whole | Self::Bytes, _) => Some(value.into()),
            (Self::Uuid, _) => hex::decode(text()?.replace('-', "")).ok(),
            (Self::BareUuid, _) => Some(text()?.replace('-', "").into()),
        };
        converted.filter(|converted| self.undo(converted, source, target) == value)
    }

    /// What the source would have for a value of the target.
    pub fn undo(self, value: &[u8], source: &ColumnType, target: &ColumnType) -> Vec<u8> {
        let text = || String::from_utf8_lossy(value);
        let restored = match self {
            Self::Year => parse::<u16>(value).map(|year| year.to_string().into()),
            Self::Bits(width) => parse::<u64>(value).map(|number| format!("{number:0width$b}").into()),
            Self::Fraction { from, to } if from >= to || text().ends_with(&"0".repeat(to - from)) => {
                Some(with_fraction(&text(), from).into())
            }
            Self::Interval { .. } if text().contains('.') => {
                Some(text().trim_end_matches('0').trim_end_matches('.').into())
            }
            Self::Label => relabel(value, target, source.plain()),
            Self::Uuid if value.len() == 16 => {
                Some([0..4, 4..6, 6..8, 8..10, 10..16].map(|part| hex::encode(&value[part])).join("-").into())
            }
            Self::BareUuid if value.len() == 32 => {
                Some([0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &value[part]).join(&b'-'))
            }
            _ => None,
        };
        restored.unwrap_or_else(|| value.into())
    }
}

/// Cuts or pads what follows the point.
fn with_fraction(text: &str, digits: usize) -> String {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    if digits == 0 { whole.into() } else { format!("{whole}.{fraction:0<digits$.digits$}") }
}

pub fn is_enum(kind: &ColumnType) -> bool {
    matches!(kind, ColumnType::Enum { .. })
}

pub fn labels(kind: &ColumnType) -> Option<&[String]> {
    match kind {
        ColumnType::Enum { labels, .. } | ColumnType::Set { labels, .. } => Some(labels),
        _ => None,
    }
}

/// Carries an ENUM or SET value, or its text, from one type to another by its labels.
pub fn relabel(value: &[u8], from: &ColumnType, to: &ColumnType) -> Option<Vec<u8>> {
    let chosen: Vec<&str> = match from {
        ColumnType::Enum { labels, .. } => match parse::<usize>(value)? {
            0 => Vec::new(),
            position => vec![labels.get(position - 1)?],
        },
        ColumnType::Set { labels, .. } => {
            let mask: u64 = parse(value)?;
            labels.iter().enumerate().filter(|(bit, _)| mask >> bit & 1 == 1).map(|(_, label)| label.as_str()).collect()
        }
        _ => match (std::str::from_utf8(value).ok()?, to) {
            ("", ColumnType::Enum { labels, .. }) if labels.iter().any(String::is_empty) => vec![""],
            ("", _) => Vec::new(),
            (text, ColumnType::Set { .. }) => text.split(',').collect(),
            (text, _) => vec![text],
        },
    };
    let Some(labels) = labels(to) else { return Some(chosen.join(",").into_bytes()) };
    let mut number = 0_u64;
    for label in chosen {
        let position = labels.iter().position(|own| own == label)?;
        number |= if matches!(to, ColumnType::Set { .. }) { 1 << position } else { position as u64 + 1 };
    }
    Some(number.to_string().into_bytes())
}
