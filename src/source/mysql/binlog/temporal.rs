//! Dates and times. Zero and partly zero dates are values like any other, so no calendar type is involved.

use super::cursor::{Cursor, Malformed, Parsed};
use super::digits::padded;
use crate::model::calendar::{UNIX_EPOCH_DAY, date_of_day};

/// In a packed value, the microseconds take this many bits below the rest.
const FRACTION_BITS: u32 = 24;

fn calendar(out: &mut Vec<u8>, year: u64, month: u64, day: u64) {
    padded(out, year, 4);
    for part in [month, day] {
        out.push(b'-');
        padded(out, part, 2);
    }
}

fn clock(out: &mut Vec<u8>, hour: u64, minute: u64, second: u64) {
    padded(out, hour, 2);
    for part in [minute, second] {
        out.push(b':');
        padded(out, part, 2);
    }
}

fn fraction(out: &mut Vec<u8>, microseconds: u64, digits: u8) {
    if digits > 0 {
        out.push(b'.');
        padded(out, microseconds / 10_u64.pow(6_u8.saturating_sub(digits).into()), digits.into());
    }
}

/// The bytes of a fraction, and the microseconds in its unit: each byte holds two digits.
fn fraction_form(digits: u8) -> Parsed<(usize, u64)> {
    [(0, 0), (1, 10_000), (2, 100), (3, 1)].get(usize::from(digits.div_ceil(2))).copied().ok_or(Malformed)
}

pub fn date(out: &mut Vec<u8>, stored: u64) {
    calendar(out, stored >> 9, stored >> 5 & 15, stored & 31);
}

/// With its fraction it is one number, stored with an offset so that it sorts as bytes.
pub fn time(out: &mut Vec<u8>, mut input: Cursor<'_>, digits: u8) -> Parsed<()> {
    let (width, unit) = fraction_form(digits)?;
    let bits = 8 * width;
    let value = input.big(3 + width)?.cast_signed() - (0x80_0000 << bits);
    let magnitude = value.unsigned_abs();
    let packed = (magnitude >> bits << FRACTION_BITS) + (magnitude & ((1 << bits) - 1)) * unit;
    packed_time(out, packed.cast_signed() * value.signum(), digits);
    Ok(())
}

pub fn packed_time(out: &mut Vec<u8>, packed: i64, digits: u8) {
    if packed < 0 {
        out.push(b'-');
    }
    let whole = packed.unsigned_abs() >> FRACTION_BITS;
    clock(out, whole >> 12 & 0x3ff, whole >> 6 & 63, whole & 63);
    fraction(out, packed.unsigned_abs() & ((1 << FRACTION_BITS) - 1), digits);
}

pub fn date_time(out: &mut Vec<u8>, mut input: Cursor<'_>, digits: u8) -> Parsed<()> {
    let (width, unit) = fraction_form(digits)?;
    let whole = input.big(5)?.checked_sub(1 << 39).ok_or(Malformed)?;
    packed_date_time(out, (whole << FRACTION_BITS) + input.big(width)? * unit, digits);
    Ok(())
}

pub fn packed_date(out: &mut Vec<u8>, packed: u64) {
    let day = packed >> FRACTION_BITS >> 17;
    calendar(out, (day >> 5) / 13, (day >> 5) % 13, day & 31);
}

pub fn packed_date_time(out: &mut Vec<u8>, packed: u64, digits: u8) {
    packed_date(out, packed);
    out.push(b' ');
    packed_time(out, (packed & ((1 << (FRACTION_BITS + 17)) - 1)).cast_signed(), digits);
}

pub fn timestamp(out: &mut Vec<u8>, mut input: Cursor<'_>, digits: u8) -> Parsed<()> {
    let (width, unit) = fraction_form(digits)?;
    instant(out, input.big(4)?, input.big(width)? * unit, digits);
    Ok(())
}

/// Unix time in UTC. Zero stands for the zero date.
pub fn instant(out: &mut Vec<u8>, seconds: u64, microseconds: u64, digits: u8) {
    let (year, month, day) = if seconds == 0 && microseconds == 0 { (0, 0, 0) } else { civil(seconds / 86_400) };
    calendar(out, year, month, day);
    out.push(b' ');
    clock(out, seconds / 3600 % 24, seconds / 60 % 60, seconds % 60);
    fraction(out, microseconds, digits);
}

/// The date of a day since 1970.
fn civil(days: u64) -> (u64, u64, u64) {
    let (year, month, day) = date_of_day(UNIX_EPOCH_DAY + days.cast_signed());
    (year.cast_unsigned(), month.cast_unsigned(), day.cast_unsigned())
}

/// The decimal number `hhmmss`.
pub fn old_time(out: &mut Vec<u8>, stored: i64) {
    if stored < 0 {
        out.push(b'-');
    }
    let number = stored.unsigned_abs();
    clock(out, number / 10_000, number / 100 % 100, number % 100);
}

/// The decimal number `YYYYMMDDhhmmss`.
pub fn old_date_time(out: &mut Vec<u8>, stored: u64) {
    let day = stored / 1_000_000;
    calendar(out, day / 10_000, day / 100 % 100, day % 100);
    out.push(b' ');
    old_time(out, (stored % 1_000_000).cast_signed());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_day_follows_the_one_before() {
        let mut expected = (1970, 1, 1);
        for days in 0..=u64::from(u32::MAX) / 86_400 {
            assert_eq!(civil(days), expected);
            let (year, month, day) = expected;
            let length = match month {
                2 => 28 + u64::from(year % 4 == 0 && year != 2100),
                4 | 6 | 9 | 11 => 30,
                _ => 31,
            };
            expected = if day < length { (year, month, day + 1) } else { (year + month / 12, month % 12 + 1, 1) };
        }
    }
}
