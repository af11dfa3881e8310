//! How each column of a layout meets its column in the target.

use std::borrow::Cow;

use super::conversions::{Conversion, labels, relabel};
use super::types;
use crate::model::{Column, ColumnType, Dialect, Encoding, Length, Reason, Result};
use crate::mysql::sql;
use crate::sink::Target;

pub struct Slot<'a> {
    /// The position in the layout.
    pub index: usize,
    pub source: &'a Column,
    pub column: &'a Column,
    /// The type that values have after `convert`.
    pub wire: Cow<'a, ColumnType>,
    relabels: bool,
    conversion: Option<Conversion>,
    dialect: Dialect,
}

pub fn is_integer(text: &str) -> bool {
    text.parse::<i128>().is_ok_and(|number| number.to_string() == text)
}

/// One per column of the layout.
pub fn slots(target: &Target) -> Result<Vec<Slot<'_>>> {
    let columns = target.layout.columns.iter().enumerate();
    columns.map(|(index, source)| Slot::new(index, source, target)).collect()
}

impl<'a> Slot<'a> {
    fn new(index: usize, source: &'a Column, target: &'a Target) -> Result<Self> {
        // Targets mostly have the source's order, which spares a search per column.
        let in_place = target.table.columns.get(index).filter(|column| column.name == source.name);
        let column = in_place.or_else(|| target.table.column(&source.name)).ok_or_else(|| {
            Reason::TargetIncompatible.because(format!("the target lacks the column {}. Add it", source.name))
        })?;
        let conversion = Conversion::between(&target.layout, &source.kind, &column.kind);
        let (wire, relabels) = match (labels(&source.kind), labels(&column.kind)) {
            _ if conversion.is_some_and(|it| !matches!(it, Conversion::Unpadded | Conversion::BareUuid)) => {
                (Cow::Borrowed(&column.kind), false)
            }
            (Some(from), Some(to)) => (Cow::Borrowed(&source.kind), !to.starts_with(from)),
            (Some(_), None) => {
                let encoding = Encoding { charset: "utf8mb4".into(), collation: "utf8mb4_bin".into() };
                (Cow::Owned(ColumnType::Text { length: Length::Large(u32::MAX), encoding }), true)
            }
            _ => (Cow::Borrowed(super::foreign::local(&source.kind)), false),
        };
        Ok(Self { index, source, column, wire, relabels, conversion, dialect: target.layout.dialect })
    }

    /// Whether the target takes texts for equal that the source keeps apart. From MySQL, such a key is refused.
    pub fn is_loose(&self) -> bool {
        self.dialect == Dialect::Postgres && !types::keeps_apart(&self.source.kind, &self.column.kind)
    }

    pub fn name(&self) -> String {
        sql::name(&self.column.name)
    }

    /// A source value as the target needs it: labels have other positions there, or are text.
    pub fn convert<'v>(&self, value: &'v [u8]) -> Result<Cow<'v, [u8]>> {
        if let Some(conversion) = self.conversion {
            return conversion.apply(value, &self.source.kind, &self.column.kind).map(Cow::Owned).ok_or_else(|| {
                Reason::ValueRejected.because(format!(
                    "the target's column {} takes only {}. Change its type, or the row in the source",
                    self.column.name,
                    conversion.takes()
                ))
            });
        }
        if !self.relabels {
            return Ok(Cow::Borrowed(value));
        }
        let converted = relabel(value, &self.source.kind, &self.column.kind);
        converted.map(Cow::Owned).ok_or_else(|| {
            Reason::ValueRejected.because(format!(
                "the target's column {} lacks a label of the source's. Add the label",
                self.column.name
            ))
        })
    }

    /// The expression that reads the column for `restore`.
    pub fn select(&self) -> String {
        match (&*self.wire, &self.column.kind) {
            (ColumnType::Text { encoding: from, .. }, ColumnType::Text { encoding, .. })
                if from.charset != encoding.charset =>
            {
                // A character that the source lacks would become a question mark, which it may well have.
                let (name, theirs) = (self.name(), format!("CONVERT({} USING {})", self.name(), from.charset));
                let is_exact =
                    format!("CAST(CONVERT({theirs} USING {}) AS BINARY) <=> CAST({name} AS BINARY)", encoding.charset);
                format!("IF({is_exact}, CAST({theirs} AS BINARY), CONCAT('unlike ', CRC32({name})))")
            }
            _ => sql::select(self.column),
        }
    }

    /// The inverse of `convert`. A value that the source cannot hold comes out as one that equals none of its.
    pub fn restore<'v>(&self, value: &'v [u8]) -> Cow<'v, [u8]> {
        let fraction = |kind: &ColumnType| match kind.plain() {
            ColumnType::Decimal { scale: digits, .. }
            | ColumnType::Time { digits }
            | ColumnType::DateTime { digits }
            | ColumnType::Timestamp { digits } => usize::from(*digits),
            _ => 0,
        };
        if let Some(conversion) = self.conversion {
            return Cow::Owned(conversion.undo(value, &self.source.kind, &self.column.kind));
        }
        if self.relabels {
            return Cow::Owned(relabel(value, &self.column.kind, &self.source.kind).unwrap_or_else(|| b"-1".to_vec()));
        }
        let surplus = fraction(&self.column.kind).saturating_sub(fraction(&self.source.kind));
        let (kept, rest) = value.split_at(value.len().saturating_sub(surplus));
        if surplus > 0 && rest.iter().all(|digit| *digit == b'0') {
            return Cow::Borrowed(kept.strip_suffix(b".").unwrap_or(kept));
        }
        Cow::Borrowed(value)
    }
}
