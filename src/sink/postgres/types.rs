//! PostgreSQL's column types: which one a source's type becomes, and whether another would do.

use std::fmt;

use crate::model::{ColumnType, Length, TypeName};

/// Stands for any collation under which texts can be equal whose bytes are not.
pub const LOOSE: &str = "nondeterministic";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Type {
    Boolean,
    /// Of so many bytes.
    Integer(u8),
    /// With its precision and scale, if it has any.
    Numeric(Option<(u32, u32)>),
    Real,
    Double,
    Bit(u32),
    Date,
    /// With the digits of its fraction.
    Clock(Clock, u32),
    Char(u32),
    /// With its length, if it has one.
    Text(Option<u32>),
    Bytes,
    Jsonb,
    Uuid,
    /// As it is declared.
    Other(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    Time,
    Interval,
    Timestamp,
    Instant,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fit {
    /// The server would change values without a word.
    No,
    /// Some values do not fit, and writing one fails.
    Narrow,
    Whole,
}

impl Type {
    /// The type that a created target has for a source's. A target's own type is itself.
    pub fn of(kind: &ColumnType) -> Self {
        use ColumnType as T;
        match *kind {
            T::Integer { bytes, unsigned } => match bytes + u8::from(unsigned) {
                ..=2 => Self::Integer(2),
                3..=4 => Self::Integer(4),
                5..=8 => Self::Integer(8),
                _ => Self::Numeric(Some((20, 0))),
            },
            T::Year => Self::Integer(2),
            T::Decimal { precision, scale } => Self::Numeric(Some((precision.into(), scale.into()))),
            T::Float => Self::Real,
            T::Double => Self::Double,
            T::Bit { bits } => Self::Bit(bits.into()),
            T::Date => Self::Date,
            T::Time { digits } => Self::Clock(Clock::Interval, digits.into()),
            T::DateTime { digits } => Self::Clock(Clock::Timestamp, digits.into()),
            T::Timestamp { digits } => Self::Clock(Clock::Instant, digits.into()),
            T::Text { length: Length::Fixed(size @ 1..), .. } => Self::Char(size),
            T::Text { length: Length::Fixed(size) | Length::Varying(size), .. } => Self::Text(Some(size.max(1))),
            T::Text { .. } | T::Enum { .. } | T::Set { .. } => Self::Text(None),
            T::Binary { .. } | T::Geometry { .. } => Self::Bytes,
            T::Json => Self::Jsonb,
            T::Native { ref declared, .. } | T::Unsupported { ref declared } => {
                Self::parse(declared).unwrap_or_else(|| Self::Other(declared.clone()))
            }
        }
    }

    /// Reads what `format_type` prints.
    pub fn parse(declared: &str) -> Option<Self> {
        let (head, rest) = declared.split_once('(').unwrap_or((declared, ")"));
        let (sizes, tail) = rest.split_once(')')?;
        let sizes: Vec<u32> = sizes.split_terminator(',').map(|size| size.parse().ok()).collect::<Option<_>>()?;
        let clock = |clock| Self::Clock(clock, sizes.first().copied().unwrap_or(6));
        Some(match (format!("{head}{tail}").as_str(), sizes.as_slice()) {
            ("boolean", []) => Self::Boolean,
            ("smallint", []) => Self::Integer(2),
            ("integer", []) => Self::Integer(4),
            ("bigint", []) => Self::Integer(8),
            ("numeric", []) => Self::Numeric(None),
            ("numeric", &[precision, scale]) if scale <= precision => Self::Numeric(Some((precision, scale))),
            ("real", []) => Self::Real,
            ("double precision", []) => Self::Double,
            ("bit", &[bits]) => Self::Bit(bits),
            ("date", []) => Self::Date,
            ("time without time zone", _) => clock(Clock::Time),
            ("interval", _) => clock(Clock::Interval),
            ("timestamp without time zone", _) => clock(Clock::Timestamp),
            ("timestamp with time zone", _) => clock(Clock::Instant),
            ("character", &[size]) => Self::Char(size),
            ("character varying" | "text", sizes) => Self::Text(sizes.first().copied()),
            ("bytea", []) => Self::Bytes,
            ("jsonb", []) => Self::Jsonb,
            ("uuid", []) => Self::Uuid,
            _ => return None,
        })
    }

    /// For a cast. One to a type with a size would cut or pad a value, where an assignment refuses it.
    pub fn without_size(&self) -> String {
        match self {
            Self::Bit(_) => "\"bit\"".into(),
            Self::Char(_) => "bpchar".into(),
            Self::Text(_) => "text".into(),
            Self::Numeric(_) => "numeric".into(),
            Self::Clock(clock, _) => Self::Clock(*clock, 6).to_string(),
            other => other.to_string(),
        }
    }

    /// As the type of a target's column, whose values came from a column like this.
    pub fn for_values_of(&self, source: &ColumnType) -> ColumnType {
        ColumnType::Native { declared: self.to_string(), like: Box::new(source.plain().clone()) }
    }

    /// The most digits before the point and after it, for an exact number of bounded size.
    pub fn digits(&self) -> Option<(u32, u32)> {
        match *self {
            Self::Boolean => Some((1, 0)),
            Self::Integer(2) => Some((5, 0)),
            Self::Integer(4) => Some((10, 0)),
            Self::Integer(_) => Some((19, 0)),
            Self::Numeric(size) => size.map(|(precision, scale)| (precision - scale, scale)),
            _ => None,
        }
    }

    /// The most characters, for text of bounded length.
    pub fn length(&self) -> Option<u32> {
        match *self {
            Self::Char(length) => Some(length),
            Self::Text(length) => length,
            _ => None,
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Boolean => f.write_str("boolean"),
            Self::Integer(2) => f.write_str("smallint"),
            Self::Integer(4) => f.write_str("integer"),
            Self::Integer(_) => f.write_str("bigint"),
            Self::Numeric(None) => f.write_str("numeric"),
            Self::Numeric(Some((precision, scale))) => write!(f, "numeric({precision},{scale})"),
            Self::Real => f.write_str("real"),
            Self::Double => f.write_str("double precision"),
            Self::Bit(bits) => write!(f, "bit({bits})"),
            Self::Date => f.write_str("date"),
            Self::Clock(clock, digits) => {
                let digits = if *digits == 6 { String::new() } else { format!("({digits})") };
                match clock {
                    Clock::Time => write!(f, "time{digits} without time zone"),
                    Clock::Interval => write!(f, "interval{digits}"),
                    Clock::Timestamp => write!(f, "timestamp{digits} without time zone"),
                    Clock::Instant => write!(f, "timestamp{digits} with time zone"),
                }
            }
            Self::Char(length) => write!(f, "character({length})"),
            Self::Text(Some(length)) => write!(f, "character varying({length})"),
            Self::Text(None) => f.write_str("text"),
            Self::Bytes => f.write_str("bytea"),
            Self::Jsonb => f.write_str("jsonb"),
            Self::Uuid => f.write_str("uuid"),
            Self::Other(declared) => f.write_str(declared),
        }
    }
}

pub fn fit(source: &ColumnType, target: &ColumnType) -> Fit {
    use {ColumnType as T, Type as P};
    let whole_if = |holds: bool| if holds { Fit::Whole } else { Fit::Narrow };
    let (own, to) = (P::of(source), P::of(target));
    let takes = |length: Option<u32>| whole_if(to.length().is_none_or(|most| length.is_some_and(|it| it <= most)));
    match (&own, &to) {
        _ if own == to => Fit::Whole,
        (P::Boolean, P::Integer(_)) | (P::Real, P::Double) | (P::Bit(1), P::Boolean) => Fit::Whole,
        (P::Integer(2), P::Boolean) if matches!(source, T::Integer { bytes: 1, .. }) => Fit::Narrow,
        (P::Integer(from), P::Integer(bytes)) => whole_if(bytes >= from),
        (P::Numeric(Some((whole, 0))), P::Integer(_)) => whole_if(to.digits().is_some_and(|(most, _)| most > *whole)),
        (P::Boolean | P::Integer(_) | P::Numeric(_), P::Numeric(_)) => match (own.digits(), to.digits()) {
            (_, None) => Fit::Whole,
            (Some(from), Some(to)) if to.1 >= from.1 => whole_if(to.0 >= from.0),
            _ => Fit::No,
        },
        (P::Bit(from), P::Bit(bits)) if matches!(source.plain(), T::Bit { .. }) => whole_if(bits >= from),
        (P::Clock(from, had), P::Clock(clock, digits)) if digits >= had => match (from, clock) {
            (Clock::Time, Clock::Interval) | (Clock::Instant, Clock::Timestamp) => Fit::Whole,
            (Clock::Interval, Clock::Time) if matches!(source, T::Time { .. }) => Fit::Narrow,
            _ if from == clock => Fit::Whole,
            _ => Fit::No,
        },
        // In the other direction, trailing spaces would lose their meaning.
        (P::Char(length), P::Char(_) | P::Text(_)) if longest(source).is_some() => takes(Some(*length)),
        (P::Text(length), P::Text(_)) => takes(length.or_else(|| longest(source))),
        (P::Other(_) | P::Uuid, P::Text(_)) if matches!(source.plain(), T::Text { .. }) => takes(longest(source)),
        (P::Char(_) | P::Text(_), P::Uuid)
            if longest(source).is_none_or(|it| it >= 36 || has_bare_uuids(source))
                && matches!(source.plain(), T::Text { .. }) =>
        {
            Fit::Narrow
        }
        (P::Bytes, P::Uuid) if matches!(source, T::Binary { length } if !matches!(length, Length::Fixed(size) if *size != 16)) => {
            whole_if(*source == T::Binary { length: Length::Fixed(16) })
        }
        (P::Char(_) | P::Text(_), P::Other(_)) if is_citext(&to) && !source.is_stand_in() => Fit::Whole,
        (P::Jsonb, P::Text(_)) => takes(None),
        (P::Jsonb, P::Other(name)) if name == "json" => Fit::Whole,
        (P::Char(_) | P::Text(_), P::Other(_)) if let T::Enum { labels, .. } = target.plain() => {
            whole_if(matches!(source, T::Enum { labels: own, .. } if own.iter().all(|label| labels.contains(label))))
        }
        // It stands in for a type of the source's own database, which the sink may have too.
        (_, P::Other(_)) if source.is_stand_in() => Fit::Narrow,
        _ => Fit::No,
    }
}

/// Whether a column of a target takes no two texts for the same.
pub fn is_exact(kind: &ColumnType) -> bool {
    !matches!(kind.plain(), ColumnType::Text { encoding, .. } if encoding.collation == LOOSE)
}

fn is_citext(kind: &Type) -> bool {
    matches!(kind, Type::Other(declared) if TypeName::parse(declared).is_some_and(|it| it.name == "citext" && !it.is_array))
}

/// Whether the target's type takes no two values for equal that are not equal in the source's.
pub fn keeps_apart(source: &ColumnType, target: &ColumnType) -> bool {
    is_exact(target) && (source.is_stand_in() || !is_citext(&Type::of(target)))
}

/// Whether the column has room for a UUID only without its dashes, as Django makes them.
pub fn has_bare_uuids(source: &ColumnType) -> bool {
    matches!(source.plain(), ColumnType::Text { .. }) && longest(source) == Some(32)
}

/// The most characters of a value that is stored as text.
pub fn longest(kind: &ColumnType) -> Option<u32> {
    let length = |label: &String| u32::try_from(label.chars().count()).unwrap_or(u32::MAX);
    match kind {
        ColumnType::Enum { labels, .. } => labels.iter().map(length).max(),
        ColumnType::Set { labels, .. } => Some(labels.iter().map(|label| length(label) + 1).sum()),
        _ => match kind.plain() {
            ColumnType::Text { length: Length::Fixed(size) | Length::Varying(size), .. } => Some(*size),
            _ => None,
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn declared(name: &str) -> ColumnType {
        ColumnType::Native { declared: name.into(), like: Box::new(ColumnType::Json) }
    }

    #[test]
    fn a_type_reads_back_from_its_spelling() {
        for name in
            ["numeric(9,2)", "numeric(2,-3)", "bit(3)", "timestamp(3) with time zone", "character(2)[]", "interval"]
        {
            assert_eq!(Type::of(&declared(name)).to_string(), name);
        }
    }

    #[test]
    fn a_type_that_would_round_or_pad_does_not_fit() {
        let (money, text) =
            (ColumnType::Decimal { precision: 9, scale: 2 }, crate::postgres::types::text(Length::Varying(9)));
        for (source, target, expected) in [
            (&money, "numeric", Fit::Whole),
            (&money, "numeric(5,2)", Fit::Narrow),
            (&money, "numeric(20,1)", Fit::No),
            (&money, "bigint", Fit::No),
            (&ColumnType::Integer { bytes: 8, unsigned: true }, "bigint", Fit::Narrow),
            (&ColumnType::Double, "real", Fit::No),
            (&ColumnType::DateTime { digits: 3 }, "timestamp(0) without time zone", Fit::No),
            (&ColumnType::DateTime { digits: 3 }, "timestamp with time zone", Fit::No),
            (&text, "character(9)", Fit::No),
            (&text, "character varying(8)", Fit::Narrow),
            (&text, "uuid", Fit::No),
        ] {
            assert_eq!(fit(source, &declared(target)), expected, "{target}");
        }
    }
}
