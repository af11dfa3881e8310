//! Column types: how they are spelled, and whether one holds the values of another.

use crate::model::{ColumnType, Encoding, Length};
use crate::mysql::sql;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    /// The server would change values without a warning.
    No,
    /// Some values do not fit, and writing one fails.
    Narrow,
    Whole,
}

pub fn fit(source: &ColumnType, target: &ColumnType) -> Fit {
    use ColumnType as T;
    let whole_if = |holds: bool| if holds { Fit::Whole } else { Fit::Narrow };
    let source = super::foreign::local(source);
    match (source, target) {
        (T::Integer { bytes: from, unsigned: from_unsigned }, T::Integer { bytes, unsigned }) => {
            whole_if(if unsigned == from_unsigned { bytes >= from } else { *from_unsigned && bytes > from })
        }
        (T::Integer { bytes, .. }, T::Decimal { precision, scale }) => whole_if(precision - scale >= digits(*bytes)),
        (T::Decimal { precision: from, scale: from_scale }, T::Decimal { precision, scale }) if scale >= from_scale => {
            whole_if(precision - scale >= from - from_scale)
        }
        (T::Float, T::Float | T::Double)
        | (T::Double, T::Double)
        | (T::Year, T::Year)
        | (T::Date, T::Date)
        | (T::Json, T::Json) => Fit::Whole,
        (T::Bit { bits: from }, T::Bit { bits }) => whole_if(bits >= from),
        (T::Time { digits: from }, T::Time { digits })
        | (T::DateTime { digits: from } | T::Timestamp { digits: from }, T::DateTime { digits })
        | (T::Timestamp { digits: from }, T::Timestamp { digits })
            if digits >= from =>
        {
            Fit::Whole
        }
        // CHAR drops trailing spaces, and BINARY adds zero bytes.
        (T::Text { length: Length::Varying(_) | Length::Large(_), .. }, T::Text { length: Length::Fixed(_), .. }) => {
            Fit::No
        }
        (T::Binary { length: from }, T::Binary { length: length @ Length::Fixed(_) }) if from != length => Fit::No,
        (T::Text { length: from, encoding: from_encoding }, T::Text { length, encoding }) => {
            let same = from_encoding.charset == encoding.charset;
            let needed = match (*from, *length) {
                (Length::Large(bytes), Length::Large(_)) if same || from_encoding.charset == "utf8mb3" => bytes,
                (_, Length::Large(_)) => size(*from).saturating_mul(4),
                _ => size(*from),
            };
            whole_if(size(*length) >= needed && (same || encoding.charset == "utf8mb4"))
        }
        (T::Binary { length: from }, T::Binary { length }) => whole_if(size(*length) >= size(*from)),
        (T::Enum { labels: from, .. }, T::Enum { labels, .. })
        | (T::Set { labels: from, .. }, T::Set { labels, .. }) => {
            whole_if(from.iter().all(|label| labels.contains(label)))
        }
        (T::Enum { labels, .. } | T::Set { labels, .. }, T::Text { length, encoding }) => {
            let lengths = labels.iter().map(String::len);
            let needed =
                if matches!(source, T::Set { .. }) { lengths.map(|n| n + 1).sum() } else { lengths.max().unwrap_or(0) };
            whole_if(size(*length) as usize >= needed && encoding.charset == "utf8mb4")
        }
        (T::Json, T::Text { length: Length::Large(bytes), encoding }) => {
            whole_if(*bytes == u32::MAX && encoding.charset == "utf8mb4")
        }
        (T::Geometry { shape: from, srid: from_srid }, T::Geometry { shape, srid }) => {
            whole_if((shape == from || shape == "geometry") && (srid.is_none() || srid == from_srid))
        }
        _ => Fit::No,
    }
}

/// MySQL has no key of any length, so no wider column could be one.
pub fn is_cut_for_key(source: &ColumnType, target: &ColumnType) -> bool {
    use ColumnType as T;
    matches!(
        (source.plain(), target),
        (T::Text { length: Length::Large(_), .. }, T::Text { length: Length::Varying(_), .. })
            | (T::Binary { length: Length::Large(_) }, T::Binary { length: Length::Varying(_) })
    )
}

pub fn size(length: Length) -> u32 {
    let (Length::Fixed(size) | Length::Varying(size) | Length::Large(size)) = length;
    size
}

/// The smallest TEXT or BLOB that holds so many bytes.
pub fn large(bytes: u32) -> Length {
    Length::Large([0xff, 0xffff, 0xff_ffff].into_iter().find(|size| *size >= bytes).unwrap_or(u32::MAX))
}

/// Whether the types differ only in size or encoding, or `target` lacks labels.
pub fn is_akin(own: &ColumnType, target: &ColumnType) -> bool {
    use ColumnType as T;
    match (own, target) {
        (T::Integer { .. } | T::Decimal { .. }, T::Integer { .. } | T::Decimal { .. })
        | (T::Float | T::Double, T::Float | T::Double) => true,
        (T::Enum { labels: all, .. }, T::Enum { labels, .. }) | (T::Set { labels: all, .. }, T::Set { labels, .. }) => {
            labels.iter().all(|label| all.contains(label))
        }
        _ => std::mem::discriminant(own) == std::mem::discriminant(target),
    }
}

/// The decimal digits of the largest integer of this size.
pub fn digits(bytes: u8) -> u8 {
    match bytes {
        1 => 3,
        2 => 5,
        3 => 8,
        4 => 10,
        _ => 20,
    }
}

/// Whether any two values that differ in the source also differ in the target.
pub fn keeps_apart(source: &ColumnType, target: &ColumnType) -> bool {
    let (ColumnType::Text { encoding: to, .. }, Some(from)) = (target, source.plain().encoding()) else { return true };
    let has_no_padding = matches!(source.plain(), ColumnType::Text { length: Length::Fixed(_), .. });
    let rules = |encoding: &Encoding| encoding.collation.replace("utf8mb3", "utf8mb4");
    rules(from) == rules(to)
        || to.collation.ends_with("_bin")
            && (!ignores_padding(&to.collation) || ignores_padding(&from.collation) || has_no_padding)
}

/// Whether the collation takes `a` and `a ` for the same.
pub fn ignores_padding(collation: &str) -> bool {
    !collation.contains("_0900_") && !collation.contains("_nopad_")
}

pub fn spell(kind: &ColumnType) -> String {
    let sized = |length: &Length, fixed: &str, varying: &str, large: &str| match length {
        Length::Fixed(size) => format!("{fixed}({size})"),
        Length::Varying(size) => format!("{varying}({size})"),
        Length::Large(0..=0xff) => format!("TINY{large}"),
        Length::Large(0x100..=0xffff) => large.to_owned(),
        Length::Large(0x1_0000..=0xff_ffff) => format!("MEDIUM{large}"),
        Length::Large(_) => format!("LONG{large}"),
    };
    let list = |labels: &[String]| labels.iter().map(|label| sql::text(label)).collect::<Vec<_>>().join(",");
    let name = match kind {
        ColumnType::Integer { bytes, unsigned } => {
            let name = ["TINYINT", "SMALLINT", "MEDIUMINT", "INT"].get(usize::from(*bytes) - 1).unwrap_or(&"BIGINT");
            format!("{name}{}", if *unsigned { " UNSIGNED" } else { "" })
        }
        ColumnType::Decimal { precision, scale } => format!("DECIMAL({precision},{scale})"),
        ColumnType::Float => "FLOAT".into(),
        ColumnType::Double => "DOUBLE".into(),
        ColumnType::Bit { bits } => format!("BIT({bits})"),
        ColumnType::Year => "YEAR".into(),
        ColumnType::Date => "DATE".into(),
        ColumnType::Time { digits } => format!("TIME({digits})"),
        ColumnType::DateTime { digits } => format!("DATETIME({digits})"),
        ColumnType::Timestamp { digits } => format!("TIMESTAMP({digits})"),
        ColumnType::Text { length, .. } => sized(length, "CHAR", "VARCHAR", "TEXT"),
        ColumnType::Binary { length } => sized(length, "BINARY", "VARBINARY", "BLOB"),
        ColumnType::Enum { labels, .. } => format!("ENUM({})", list(labels)),
        ColumnType::Set { labels, .. } => format!("SET({})", list(labels)),
        ColumnType::Json => "JSON".into(),
        ColumnType::Geometry { shape, srid: Some(srid) } => format!("{} /*!80003 SRID {srid} */", shape.to_uppercase()),
        ColumnType::Geometry { shape, srid: None } => shape.to_uppercase(),
        ColumnType::Native { .. } => spell(super::foreign::local(kind)),
        ColumnType::Unsupported { declared } => declared.clone(),
    };
    match kind.encoding() {
        Some(Encoding { charset, collation }) => format!("{name} CHARACTER SET {charset} COLLATE {collation}"),
        None => name,
    }
}
