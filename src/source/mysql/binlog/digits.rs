//! Numbers as decimal text.

use super::cursor::{Cursor, Malformed, Parsed};

pub fn integer(out: &mut Vec<u8>, number: impl itoa::Integer) {
    out.extend(itoa::Buffer::new().format(number).as_bytes());
}

pub fn padded(out: &mut Vec<u8>, number: u64, width: usize) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(number);
    out.resize(out.len() + width.saturating_sub(digits.len()), b'0');
    out.extend(digits.as_bytes());
}

/// Nine digits take four bytes; fewer take what they need.
pub fn decimal_size(digits: u8) -> usize {
    usize::from(digits / 9 * 4 + (digits % 9).div_ceil(2))
}

/// Groups of digits, counted outwards from the point. The first bit is set unless the number is negative, and a
/// negative number has every bit inverted.
pub fn decimal(out: &mut Vec<u8>, stored: &[u8], precision: u8, scale: u8) -> Parsed<()> {
    let whole = precision.checked_sub(scale).ok_or(Malformed)?;
    let negative = stored.first().ok_or(Malformed)? & 0x80 == 0;
    let mut input = Cursor(stored);
    let mut sign_bit = 0x80;
    let mut group = |digits: u8| {
        let inversion = if negative { 0xff } else { 0 };
        let bytes = input.take(decimal_size(digits))?.iter();
        Ok(bytes.fold(0, |number, byte| number << 8 | u64::from(byte ^ inversion ^ std::mem::take(&mut sign_bit))))
    };
    let nines = |digits: u8| std::iter::repeat_n(9, (digits / 9).into());
    let sign = out.len();
    if negative {
        out.push(b'-');
    }
    let start = out.len();
    for digits in std::iter::once(whole % 9).chain(nines(whole)) {
        match group(digits)? {
            number if out.len() > start => padded(out, number, 9),
            0 => {}
            number => integer(out, number),
        }
    }
    if out.len() == start {
        out.push(b'0');
    }
    if scale > 0 {
        out.push(b'.');
    }
    for digits in nines(scale).chain([scale % 9]).filter(|digits| *digits > 0) {
        padded(out, group(digits)?, digits.into());
    }
    if negative && out[start..].iter().all(|byte| b"0.".contains(byte)) {
        out.remove(sign);
    }
    Ok(())
}
