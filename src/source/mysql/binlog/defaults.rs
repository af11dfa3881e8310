//! What the rows that exist have in a column after it is added or changed.

use k8s_openapi::jiff::SignedDuration;
use k8s_openapi::jiff::civil::DateTime;

use super::column::{Declared, Fill, Rules, word};
use crate::model::{ColumnType, Length};
use crate::mysql::tokens::Tokens;
use crate::source::Origin;

/// Reads what follows `DEFAULT`.
pub fn parse(tokens: &mut Tokens<'_>, rules: Rules<'_>) -> Option<Fill> {
    const CLOCK: &[&str] = &["CURRENT_TIMESTAMP", "NOW", "LOCALTIME", "LOCALTIMESTAMP"];
    let mut inner = tokens.clone();
    if tokens.skip_parentheses() {
        inner.next();
        // An expression is checked only when a row gets it, and a lax server then makes it fit.
        let constant = constant(&mut inner).filter(|_| inner.take_symbol(')') && rules.is_strict());
        return Some(constant.unwrap_or(Fill::Computed));
    }
    if tokens.take_any(CLOCK) {
        tokens.skip_parentheses();
        return Some(Fill::Computed);
    }
    constant(tokens)
}

fn constant(tokens: &mut Tokens<'_>) -> Option<Fill> {
    let text =
        |text: String| if text.contains(char::REPLACEMENT_CHARACTER) { Fill::Computed } else { Fill::Text(text) };
    if let Some(value) = tokens.string() {
        return Some(text(value));
    }
    let (sign, first) = (if tokens.take_symbol('-') { "-" } else { "" }, word(tokens)?);
    let bytes = |digits: &str| hex::decode(digits).map_or(Fill::Computed, Fill::Bytes);
    Some(match (first.as_str(), tokens.string()) {
        ("TRUE" | "FALSE", None) => Fill::Number(format!("{sign}{}", u8::from(first == "TRUE"))),
        (digits, None) if digits.bytes().all(|byte| byte.is_ascii_digit()) => {
            let fraction = if tokens.take_symbol('.') { format!(".{}", word(tokens)?) } else { String::new() };
            Fill::Number(format!("{sign}{digits}{fraction}"))
        }
        _ if !sign.is_empty() => return None,
        ("NULL", None) => Fill::Null,
        ("JSON_ARRAY", None) if tokens.take_symbol('(') && tokens.take_symbol(')') => text("[]".into()),
        ("JSON_OBJECT", None) if tokens.take_symbol('(') && tokens.take_symbol(')') => text("{}".into()),
        (number, None) => bytes(number.strip_prefix("0X")?),
        ("X", Some(digits)) => bytes(&digits),
        ("B", Some(digits)) => u64::from_str_radix(&digits, 2).map_or(Fill::Computed, |number| {
            Fill::Bytes(number.to_be_bytes()[8_usize.saturating_sub(digits.len().div_ceil(8))..].into())
        }),
        ("_UTF8MB4" | "_UTF8MB3" | "_UTF8" | "_LATIN1" | "N", Some(value)) if value.is_ascii() => text(value),
        (_, Some(_)) => Fill::Computed,
    })
}

/// A session's time zone in seconds, if it has only one offset.
pub fn utc_offset(zone: &str) -> Option<i32> {
    if ["UTC", "Etc/UTC"].iter().any(|name| name.eq_ignore_ascii_case(zone)) {
        return Some(0);
    }
    let (hours, minutes) = zone.get(1..)?.split_once(':')?;
    let seconds = hours.parse::<i32>().ok()? * 3600 + minutes.parse::<i32>().ok()? * 60;
    Some(if zone.starts_with('-') { -seconds } else { seconds })
}

pub fn in_utc(local: &str, utc_offset: Option<i32>) -> Option<String> {
    let local = date_time(local, 6)?;
    if local.starts_with("0000-00-00") {
        return Some(local);
    }
    let utc = local.parse::<DateTime>().ok()?.checked_sub(SignedDuration::from_secs(utc_offset?.into())).ok()?;
    Some(format!("{} {:.6}", utc.date(), utc.time()))
}

/// `Unknown` unless the default is spelled as the server stores it, or nearly so.
pub fn of_added(column: &Declared) -> Origin {
    let kind = &column.kind;
    let value = match &column.default {
        _ if column.counts => None,
        Fill::Null => return Origin::Constant(None),
        Fill::Implicit if column.nullable => return Origin::Constant(None),
        Fill::Implicit => implicit(kind),
        Fill::Number(text) => number(kind, text).map(Vec::from),
        // A text is a BIT's bytes, and not its number.
        Fill::Text(text) if matches!(kind, ColumnType::Bit { .. }) => {
            bytes(kind, text.as_bytes()).filter(|_| text.is_ascii())
        }
        Fill::Text(text) => number(kind, text).map(Vec::from).or_else(|| string(kind, text)),
        Fill::Bytes(value) => bytes(kind, value),
        Fill::Computed => None,
    };
    value.map_or(Origin::Unknown, |value| Origin::Constant(Some(value)))
}

fn implicit(kind: &ColumnType) -> Option<Vec<u8>> {
    match kind {
        ColumnType::Enum { .. } => Some("1".into()),
        ColumnType::Set { .. } => Some("0".into()),
        ColumnType::Year => Some("0000".into()),
        ColumnType::Time { .. } => string(kind, "00:00:00"),
        ColumnType::Date | ColumnType::DateTime { .. } => string(kind, "0000-00-00"),
        _ => number(kind, "0").map(Vec::from).or_else(|| string(kind, "")),
    }
}

fn number(kind: &ColumnType, text: &str) -> Option<String> {
    if *kind == ColumnType::Double {
        return text.parse::<f64>().ok().filter(|it| it.is_normal() || it.to_bits() == 0).map(|it| it.to_string());
    }
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let fraction = fraction.bytes().all(|digit| digit.is_ascii_digit()).then(|| fraction.trim_end_matches('0'))?;
    let value =
        whole.parse::<i128>().ok().filter(|it| it.to_string() == whole || whole == "-0" && !fraction.is_empty())?;
    match *kind {
        ColumnType::Integer { .. } | ColumnType::Decimal { scale: 0, .. } if fraction.is_empty() => Some(whole.into()),
        ColumnType::Bit { .. } if text == whole && value >= 0 => Some(whole.into()),
        ColumnType::Year if text == whole && (1901..=2155).contains(&value) => Some(whole.into()),
        ColumnType::Decimal { scale, .. } if fraction.len() <= scale.into() => {
            Some(format!("{whole}.{fraction:0<0$}", usize::from(scale)))
        }
        ColumnType::Float => Some(f64::from(text.parse::<f32>().ok().filter(|_| text.len() <= 6)?).to_string()),
        _ => None,
    }
}

fn bytes(kind: &ColumnType, value: &[u8]) -> Option<Vec<u8>> {
    match kind {
        ColumnType::Bit { .. } if value.len() <= 8 => {
            Some(value.iter().fold(0_u64, |number, byte| number << 8 | u64::from(*byte)).to_string().into())
        }
        ColumnType::Binary { length: Length::Fixed(size) } => {
            Some([value, &vec![0; (*size as usize).checked_sub(value.len())?]].concat())
        }
        ColumnType::Binary { .. } => Some(value.into()),
        _ => None,
    }
}

fn string(kind: &ColumnType, text: &str) -> Option<Vec<u8>> {
    let position = |labels: &[String], label: &str| labels.iter().position(|own| own == label);
    let spelled = match kind {
        ColumnType::Text { length, encoding } => {
            let text = if matches!(length, Length::Fixed(_)) { text.trim_end_matches(' ') } else { text };
            // Spaces that do not fit are cut with no error.
            let (Length::Fixed(room) | Length::Varying(room) | Length::Large(room)) = length;
            let is_whole = !text.ends_with(' ') || text.len() <= *room as usize;
            return in_charset(text, &encoding.charset).filter(|_| is_whole);
        }
        ColumnType::Binary { .. } if text.is_ascii() => return bytes(kind, text.as_bytes()),
        ColumnType::Json if ["{}", "[]", "null"].contains(&text) => text.into(),
        ColumnType::Enum { labels, .. } => (position(labels, text)? + 1).to_string(),
        ColumnType::Set { labels, .. } => {
            let mut members = text.split(',').filter(|_| !text.is_empty());
            members.try_fold(0_u64, |mask, label| Some(mask | 1 << position(labels, label)?))?.to_string()
        }
        ColumnType::Date if has_shape(text, "0000-00-00") => text.into(),
        ColumnType::DateTime { digits } | ColumnType::Timestamp { digits } => date_time(text, *digits)?,
        ColumnType::Time { digits } => with_fraction(text, "00:00:00", *digits)?,
        _ => return None,
    };
    Some(spelled.into())
}

fn in_charset(text: &str, charset: &str) -> Option<Vec<u8>> {
    match charset {
        "utf8mb4" => Some(text.into()),
        "utf8mb3" => text.chars().all(|c| c.len_utf8() < 4).then(|| text.into()),
        "latin1" => text.chars().map(|c| u8::try_from(c).ok().filter(|byte| !(0x80..0xa0).contains(byte))).collect(),
        _ => (text.is_empty() || charset == "ascii" && text.is_ascii()).then(|| text.into()),
    }
}

fn has_shape(text: &str, shape: &str) -> bool {
    let fits = |(have, want): (u8, u8)| if want == b'0' { have.is_ascii_digit() } else { have == want };
    text.len() == shape.len() && text.bytes().zip(shape.bytes()).all(fits)
}

fn date_time(text: &str, digits: u8) -> Option<String> {
    let midnight = if has_shape(text, "0000-00-00") { " 00:00:00" } else { "" };
    with_fraction(&format!("{text}{midnight}"), "0000-00-00 00:00:00", digits)
}

/// `None` where the server would round it.
fn with_fraction(text: &str, shape: &str, digits: u8) -> Option<String> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let (fraction, digits, point) =
        (fraction.trim_end_matches('0'), usize::from(digits), if digits > 0 { "." } else { "" });
    let is_exact = fraction.len() <= digits && fraction.bytes().all(|digit| digit.is_ascii_digit());
    (is_exact && has_shape(whole, shape)).then(|| format!("{whole}{point}{fraction:0<digits$}"))
}

/// Whether every value stays what it was. A strict server refuses the statement rather than cut an integer.
pub fn keeps_values(from: &ColumnType, to: &ColumnType, is_strict: bool) -> bool {
    use ColumnType as T;
    let holds = |from: &Length, to: &Length| match (from, to) {
        (Length::Varying(from), Length::Varying(to)) | (Length::Large(from), Length::Large(to)) => to >= from,
        (Length::Varying(characters), Length::Large(bytes)) => *bytes >= characters * 4,
        _ => from == to,
    };
    match (from, to) {
        (T::Integer { bytes: from, unsigned: was }, T::Integer { bytes, unsigned }) => {
            is_strict || if was == unsigned { bytes >= from } else { *was && bytes > from }
        }
        (T::Decimal { precision: from, scale: from_scale }, T::Decimal { precision, scale }) => {
            scale >= from_scale && precision - scale >= from - from_scale
        }
        (T::Bit { bits: from }, T::Bit { bits: to })
        | (T::Time { digits: from }, T::Time { digits: to })
        | (T::DateTime { digits: from }, T::DateTime { digits: to })
        | (T::Timestamp { digits: from }, T::Timestamp { digits: to }) => to >= from,
        (T::Text { length: from, encoding: was }, T::Text { length, encoding }) => {
            let grows = matches!((from, length), (Length::Fixed(from), Length::Fixed(to)) if to >= from);
            (grows || holds(from, length))
                && (was.charset == encoding.charset || was.charset == "utf8mb3" && encoding.charset == "utf8mb4")
        }
        (T::Binary { length: from }, T::Binary { length }) => holds(from, length),
        (T::Enum { labels: from, .. }, T::Enum { labels, .. }) => from.iter().all(|label| labels.contains(label)),
        (T::Set { labels: from, .. }, T::Set { labels, .. }) => labels.starts_with(from),
        _ => from == to,
    }
}
