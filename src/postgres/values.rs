//! Between PostgreSQL's text and the canonical form, for a column whose type came from PostgreSQL.
//!
//! What the canonical form has no spelling for stays as the server prints it: `NaN`, `infinity`, `0044-03-15 BC`.

use std::io::Write;

use super::sql;
use crate::model::{ColumnType, Length, parse};

/// Under `lc_monetary = C`, as in every session, `money` prints as its count of the smallest unit over a hundred.
pub const PRINTED_MONEY_SCALE: u8 = 2;

/// Appends the canonical form of what the server printed. Text that the type cannot have stays as it is, for whatever
/// reads it next to refuse.
pub fn canonical(kind: &ColumnType, text: &[u8], out: &mut Vec<u8>) {
    let start = out.len();
    if try_canonical(kind, text, out).is_none() {
        out.truncate(start);
        out.extend(text);
    }
}

/// `None` if the text has to be converted, and cannot be.
pub fn try_canonical(kind: &ColumnType, text: &[u8], out: &mut Vec<u8>) -> Option<()> {
    match kind.plain() {
        ColumnType::Integer { bytes: 1, .. } => match text {
            b"t" => out.push(b'1'),
            b"f" => out.push(b'0'),
            _ => return None,
        },
        ColumnType::Decimal { scale, .. } if is_money(kind) && text.contains(&b'$') => {
            out.extend(move_point(text, *scale)?.as_bytes());
        }
        // The server prints the fewest digits that give the same `real`, which as a double is another number.
        ColumnType::Float => match parse::<f32>(text).filter(|number| number.is_finite()) {
            Some(number) => drop(write!(out, "{:?}", f64::from(number))),
            None => out.extend(text),
        },
        ColumnType::Time { digits } | ColumnType::DateTime { digits } => pad_fraction(text, (*digits).into(), out),
        ColumnType::Text { length: Length::Fixed(_), .. } => {
            out.extend(&text[..text.iter().rposition(|byte| *byte != b' ').map_or(0, |last| last + 1)]);
        }
        ColumnType::Binary { .. } => {
            let (digits, start) = (text.strip_prefix(b"\\x")?, out.len());
            out.resize(start + digits.len() / 2, 0);
            hex::decode_to_slice(digits, &mut out[start..]).ok()?;
        }
        _ => out.extend(text),
    }
    Some(())
}

/// Only `money` of another scale than the printed one is a type of the server's own that is like a decimal.
fn is_money(kind: &ColumnType) -> bool {
    matches!((kind, kind.plain()), (ColumnType::Native { .. }, ColumnType::Decimal { .. }))
}

/// The digits of an amount, with this many of them after the point.
fn move_point(amount: &[u8], scale: u8) -> Option<String> {
    let units: i128 = parse(&amount.iter().copied().filter(|byte| !b"$,.".contains(byte)).collect::<Vec<_>>())?;
    let (sign, scale) = (if units < 0 { "-" } else { "" }, usize::from(scale));
    let digits = format!("{:01$}", units.unsigned_abs(), scale + 1);
    let (whole, fraction) = digits.split_at(digits.len() - scale);
    Some(format!("{sign}{whole}{}{fraction}", if scale > 0 { "." } else { "" }))
}

/// The elements of a printed array that are not NULL.
pub fn elements(array: &[u8]) -> Vec<Vec<u8>> {
    // Bounds may come first.
    let mut bytes = array.iter().copied().skip_while(|byte| *byte != b'{');
    let (mut elements, mut element, mut is_quoted, mut was_quoted) = (Vec::new(), Vec::new(), false, false);
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => element.extend(bytes.next()),
            b'"' => (is_quoted, was_quoted) = (!is_quoted, true),
            b'{' | b',' | b'}' if !is_quoted => {
                let element = std::mem::take(&mut element);
                if std::mem::take(&mut was_quoted) || !element.is_empty() && element != b"NULL" {
                    elements.push(element);
                }
            }
            _ => element.push(byte),
        }
    }
    elements
}

/// Also drops the zone, which is always UTC.
fn pad_fraction(text: &[u8], digits: usize, out: &mut Vec<u8>) {
    let Some(minutes) = text.iter().rposition(|byte| *byte == b':') else { return out.extend(text) };
    let (whole, rest) = text.split_at(text.len().min(minutes + 3));
    let (fraction, rest) = rest.split_at(rest.iter().position(|byte| b"+ ".contains(byte)).unwrap_or(rest.len()));
    out.extend(whole);
    // A target may have more digits than its source.
    if digits > 0 || !fraction.is_empty() {
        out.extend(if fraction.is_empty() { b"." } else { fraction });
        out.extend(std::iter::repeat_n(b'0', (digits + 1).saturating_sub(fraction.len().max(1))));
    }
    out.extend(rest.strip_prefix(b"+00").unwrap_or(rest));
}

/// A canonical value as a literal that takes the type of the column which it meets, in any time zone. All but bytes
/// are read by the server as they are.
pub fn literal(kind: &ColumnType, value: &[u8]) -> String {
    let text = String::from_utf8_lossy(value);
    match (kind, kind.plain()) {
        (ColumnType::Binary { .. }, _) => sql::text(&format!("\\x{}", hex::encode(value))),
        (ColumnType::Native { .. }, ColumnType::DateTime { .. }) if text.contains(':') => {
            sql::text(&format!("{text} UTC"))
        }
        _ if is_money(kind) => sql::text(&move_point(value, PRINTED_MONEY_SCALE).unwrap_or_else(|| text.into())),
        _ => sql::text(&text),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_get_the_digits_of_their_column_and_lose_their_zone() {
        for (digits, printed, expected) in [
            (6, "2025-03-30 02:30:00.5+00", "2025-03-30 02:30:00.500000"),
            (3, "2025-03-30 02:30:00", "2025-03-30 02:30:00.000"),
            (0, "0044-03-15 10:00:00+00 BC", "0044-03-15 10:00:00 BC"),
            (1, "24:00:00", "24:00:00.0"),
            (6, "-infinity", "-infinity"),
        ] {
            let mut out = Vec::new();
            canonical(&ColumnType::DateTime { digits }, printed.as_bytes(), &mut out);
            assert_eq!(String::from_utf8_lossy(&out), expected);
        }
    }
}
