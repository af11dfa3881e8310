//! Numbers and times as exact integers, called ticks. More ticks always mean a key that is not lower.

use num_bigint::BigInt;
use num_traits::{Signed, ToPrimitive};
use serde::{Deserialize, Serialize};

use super::moment::{Moment, spell_clock};
use crate::model::{ColumnType, KeyValue, parse};

/// Each variant's number is the decimal places that one tick stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Scale {
    Number(u8),
    Float(u8),
    Double(u8),
    Year,
    Date,
    Time(u8),
    DateTime(u8),
    Timestamp(u8),
}

/// YEAR has 0000 and then 1901. The server reads the numbers in between as other years.
const YEAR_ZERO: u16 = 1900;

impl Scale {
    /// `None` for strings, and for floating-point keys too large or small to count in ticks.
    pub fn of(kind: &ColumnType, ends: [&KeyValue; 2]) -> Option<Self> {
        let places = || {
            let largest = parse::<f64>(&ends[0].0)?.abs().max(parse::<f64>(&ends[1].0)?.abs());
            (largest < 1e40).then(|| (0..=60).find(|places| largest * 10f64.powi((*places).into()) >= 1e17))?
        };
        Some(match *kind.plain() {
            ColumnType::Integer { .. } | ColumnType::Bit { .. } | ColumnType::Enum { .. } | ColumnType::Set { .. } => {
                Self::Number(0)
            }
            ColumnType::Decimal { scale, .. } => Self::Number(scale),
            ColumnType::Float => Self::Float(places()?),
            ColumnType::Double => Self::Double(places()?),
            ColumnType::Year => Self::Year,
            ColumnType::Date => Self::Date,
            ColumnType::Time { digits } => Self::Time(digits),
            ColumnType::DateTime { digits } => Self::DateTime(digits),
            ColumnType::Timestamp { digits } => Self::Timestamp(digits),
            _ => return None,
        })
    }

    fn places(self) -> u8 {
        match self {
            Self::Year | Self::Date => 0,
            Self::Number(places)
            | Self::Float(places)
            | Self::Double(places)
            | Self::Time(places)
            | Self::DateTime(places)
            | Self::Timestamp(places) => places,
        }
    }

    /// The ticks in the number one, a day of a DATE, or a second.
    pub fn unit(self) -> BigInt {
        BigInt::from(10).pow(self.places().into())
    }

    pub fn ticks(self, value: &KeyValue) -> Option<BigInt> {
        let text = std::str::from_utf8(&value.0).ok()?;
        let fraction = |digits: &str| decimal(&format!("0.{digits}"), self.places());
        match self {
            Self::Number(places) => decimal(text, places),
            Self::Float(places) | Self::Double(places) => decimal(&text.parse::<f64>().ok()?.to_string(), places),
            Self::Year => Some(text.parse::<u16>().ok()?.max(YEAR_ZERO).into()),
            Self::Date => Some(Moment::parse(text)?.seconds().div_euclid(86_400).into()),
            Self::DateTime(_) | Self::Timestamp(_) => {
                let moment = Moment::parse(text)?;
                let earliest = if matches!(self, Self::Timestamp(_)) { 1 } else { i64::MIN };
                Some(moment.seconds().max(earliest) * self.unit() + fraction(moment.fraction)?)
            }
            Self::Time(_) => {
                let (clock, digits) = text.split_once('.').unwrap_or((text, ""));
                let mut fields = clock.trim_start_matches('-').split(':');
                let seconds =
                    fields.try_fold(0, |sum, field| Some(sum * 60 + i64::from(field.parse::<u16>().ok()?)))?;
                let ticks = seconds * self.unit() + fraction(digits)?;
                Some(if text.starts_with('-') { -ticks } else { ticks })
            }
        }
    }

    /// For ticks between those of two real keys, a value that the column could hold.
    pub fn value(self, ticks: &BigInt) -> KeyValue {
        let unit = self.unit();
        let sign = if ticks.is_negative() { "-" } else { "" };
        let small = |number: BigInt| number.to_i64().unwrap_or_default();
        let fraction = |rest: BigInt| match usize::from(self.places()) {
            0 => String::new(),
            places => format!(".{rest:0>places$}"),
        };
        let number = || format!("{sign}{}{}", ticks.abs() / &unit, fraction(ticks.abs() % &unit));
        let text = match self {
            Self::Number(_) => number(),
            Self::Float(_) => f64::from(number().parse::<f32>().unwrap_or_default()).to_string(),
            Self::Double(_) => number().parse::<f64>().unwrap_or_default().to_string(),
            Self::Year if *ticks <= YEAR_ZERO.into() => "0000".into(),
            Self::Year => ticks.to_string(),
            Self::Date => Moment::spell(small(ticks * 86_400)).chars().take(10).collect(),
            Self::Time(_) => {
                format!("{sign}{}{}", spell_clock(small(ticks.abs() / &unit)), fraction(ticks.abs() % &unit))
            }
            Self::DateTime(_) | Self::Timestamp(_) => {
                let rest = (ticks % &unit + &unit) % &unit;
                Moment::spell(small((ticks - &rest) / &unit)) + &fraction(rest)
            }
        };
        KeyValue(text.into_bytes())
    }
}

/// Reads `-1.25` with `places` digits after the point, dropping any further ones.
pub fn decimal(text: &str, places: u8) -> Option<BigInt> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let places = usize::from(places);
    format!("{whole}{fraction:0<places$.places$}").parse().ok()
}

/// Stores ticks as decimal text, since JSON numbers are too short.
pub mod stored {
    use num_bigint::BigInt;
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub fn serialize<S: Serializer>(ticks: &BigInt, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(ticks)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BigInt, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(D::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_and_ticks_convert_both_ways() {
        for (scale, text, ticks) in [
            (Scale::Number(0), "18446744073709551615", i128::from(u64::MAX)),
            (Scale::Number(2), "-0.05", -5),
            (Scale::Double(3), "-1.5", -1500),
            (Scale::Year, "0000", 1900),
            (Scale::Date, "1969-12-31", -1),
            (Scale::Time(2), "-838:59:59.10", -302_039_910),
            (Scale::Time(1), "-00:00:00.5", -5),
            (Scale::DateTime(3), "1969-12-31 23:59:59.001", -999),
            (Scale::Timestamp(0), "1970-01-01 00:01:00", 60),
        ] {
            let value = KeyValue(text.into());
            assert_eq!(scale.ticks(&value), Some(ticks.into()), "{text}");
            assert_eq!(scale.value(&ticks.into()), value, "{text}");
        }
    }
}
