//! Stored values in canonical form.

use std::io::Write;

use super::cursor::{Cursor, Malformed, Parsed};
use super::dialect::Dialect;
use super::digits::{decimal, decimal_size, integer, padded};
use super::packed::Packed;
use super::table_map::Storage;
use super::{compression, json, temporal};
use crate::model::{ColumnType, Length};

/// The bytes of the next value, without their length.
pub fn take<'a>(input: &mut Cursor<'a>, storage: Storage) -> Parsed<&'a [u8]> {
    let fraction = |digits: u8| usize::from(digits.div_ceil(2));
    let length = match storage {
        Storage::Integer { bytes } | Storage::Enum { bytes } | Storage::Set { bytes } => bytes.into(),
        Storage::Decimal { precision, scale } => {
            decimal_size(precision.checked_sub(scale).ok_or(Malformed)?) + decimal_size(scale)
        }
        Storage::Year => 1,
        Storage::Date | Storage::OldTime => 3,
        Storage::Float | Storage::OldTimestamp => 4,
        Storage::Double | Storage::OldDateTime => 8,
        Storage::Bit { bits } => bits.div_ceil(8).into(),
        Storage::Time { digits } => 3 + fraction(digits),
        Storage::Timestamp { digits } => 4 + fraction(digits),
        Storage::DateTime { digits } => 5 + fraction(digits),
        Storage::Fixed { bytes } | Storage::Varying { bytes, .. } => input.length(if bytes < 256 { 1 } else { 2 })?,
        Storage::Large { prefix, .. } | Storage::Json { prefix } | Storage::Geometry { prefix } => {
            input.length(prefix.into())?
        }
    };
    input.take(length)
}

pub fn write(out: &mut Vec<u8>, stored: &[u8], storage: Storage, kind: &ColumnType, dialect: Dialect) -> Parsed<()> {
    let (mut input, width) = (Cursor(stored), stored.len());
    match storage {
        Storage::Integer { .. } if matches!(kind, ColumnType::Integer { unsigned: false, .. }) => {
            integer(out, input.signed(width)?);
        }
        Storage::Integer { .. } | Storage::Enum { .. } | Storage::Set { .. } => integer(out, input.little(width)?),
        Storage::Bit { .. } => integer(out, input.big(width)?),
        Storage::Decimal { precision, scale } => decimal(out, stored, precision, scale)?,
        Storage::Float => double(out, f32::from_le_bytes(input.array()?).into())?,
        Storage::Double => double(out, f64::from_le_bytes(input.array()?))?,
        Storage::Year => padded(out, input.little(1).map(|year| if year == 0 { 0 } else { 1900 + year })?, 4),
        Storage::Date => temporal::date(out, input.little(3)?),
        Storage::Time { digits } => temporal::time(out, input, digits)?,
        Storage::DateTime { digits } => temporal::date_time(out, input, digits)?,
        Storage::Timestamp { digits } => temporal::timestamp(out, input, digits)?,
        Storage::OldTime => temporal::old_time(out, input.signed(3)?),
        Storage::OldDateTime => temporal::old_date_time(out, input.little(8)?),
        Storage::OldTimestamp => temporal::instant(out, input.little(4)?, 0, 0),
        Storage::Fixed { bytes } => match Packed::of(bytes, kind) {
            Some(packed) => packed.write(out, stored)?,
            None => fixed(out, stored, kind),
        },
        Storage::Varying { compressed: true, .. } | Storage::Large { compressed: true, .. } => {
            compression::inflate_value(stored, out)?;
        }
        Storage::Varying { .. } | Storage::Large { .. } | Storage::Geometry { .. } => out.extend(stored),
        Storage::Json { .. } => json::write(out, stored, dialect)?,
    }
    Ok(())
}

/// The log drops the padding of CHAR, as a query does, and that of BINARY, which a query keeps.
fn fixed(out: &mut Vec<u8>, stored: &[u8], kind: &ColumnType) {
    out.extend(stored);
    if let ColumnType::Binary { length: Length::Fixed(length) } = kind {
        out.resize(out.len() + (*length as usize).saturating_sub(stored.len()), 0);
    }
}

fn double(out: &mut Vec<u8>, number: f64) -> Parsed<()> {
    write!(out, "{number:e}").map_err(|_| Malformed)
}
