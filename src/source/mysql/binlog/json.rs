//! MySQL's binary JSON, printed as the server prints it.

use std::io::Write;

use base64::Engine;

use super::cursor::{Cursor, Malformed, Parsed, size};
use super::dialect::Dialect;
use super::digits::{decimal, integer};
use super::temporal;

/// The server stores nothing nested deeper than 100.
const MAX_DEPTH: u8 = 150;

pub fn write(out: &mut Vec<u8>, stored: &[u8], dialect: Dialect) -> Parsed<()> {
    let Some((kind, value)) = stored.split_first() else {
        // What a NOT NULL column holds when a permissive session gave it no value.
        out.extend(b"null");
        return Ok(());
    };
    let limit = out.len().saturating_add(stored.len().saturating_mul(16)).saturating_add(128);
    Printer { out, dialect, limit }.value(*kind, Cursor(value), 0)
}

struct Printer<'a> {
    out: &'a mut Vec<u8>,
    dialect: Dialect,
    /// Damaged offsets can share one value many times over. No real document prints this long.
    limit: usize,
}

impl Printer<'_> {
    fn value(&mut self, kind: u8, mut input: Cursor<'_>, depth: u8) -> Parsed<()> {
        if depth > MAX_DEPTH || self.out.len() > self.limit {
            return Err(Malformed);
        }
        match kind {
            0..=3 => self.container(input, kind < 2, if kind & 1 == 0 { 2 } else { 4 }, depth)?,
            4 => self.out.extend(["null", "true", "false"].get(input.length(1)?).ok_or(Malformed)?.as_bytes()),
            5 | 7 | 9 => integer(self.out, input.signed(1 << ((kind - 3) / 2))?),
            6 | 8 | 10 => integer(self.out, input.little(1 << ((kind - 4) / 2))?),
            11 => self.double(f64::from_le_bytes(input.array()?))?,
            12 => self.string(counted(&mut input)?),
            15 => self.opaque(input.byte()?, counted(&mut input)?)?,
            _ => return Err(Malformed),
        }
        Ok(())
    }

    /// A count and a size, an entry for each key, and an entry for each value. Entries hold offsets, each `width`
    /// bytes long, but for values that fit in their place.
    fn container(&mut self, whole: Cursor<'_>, is_object: bool, width: usize, depth: u8) -> Parsed<()> {
        let at = |offset: usize| whole.0.get(offset..).map(Cursor).ok_or(Malformed);
        let mut entries = whole;
        let count = entries.length(width)?;
        entries.take(width)?;
        let mut keys = Cursor(entries.take(if is_object { count.saturating_mul(width + 2) } else { 0 })?);
        self.out.push(if is_object { b'{' } else { b'[' });
        for index in 0..count {
            if index > 0 {
                self.out.extend(b", ");
            }
            if is_object {
                self.string(at(keys.length(width)?)?.take(keys.length(2)?)?);
                self.out.extend(b": ");
            }
            let kind = entries.byte()?;
            let is_inline = matches!(kind, 4..=6) || (width == 4 && matches!(kind, 7 | 8));
            let value = if is_inline { Cursor(entries.take(width)?) } else { at(entries.length(width)?)? };
            self.value(kind, value, depth + 1)?;
        }
        self.out.push(if is_object { b'}' } else { b']' });
        Ok(())
    }

    fn double(&mut self, number: f64) -> Parsed<()> {
        let start = self.out.len();
        let is_moderate = number == 0.0 || (1e-15..1e15).contains(&number.abs());
        let written = if is_moderate || number.abs() > 1.0 && number.fract() != 0.0 {
            write!(self.out, "{number}")
        } else {
            write!(self.out, "{number:e}")
        };
        if self.dialect != Dialect::MySql57 && !self.out[start..].iter().any(|byte| b".e".contains(byte)) {
            self.out.extend(b".0");
        }
        written.map_err(|_| Malformed)
    }

    fn string(&mut self, text: &[u8]) {
        self.out.push(b'"');
        for &byte in text {
            match byte {
                b'"' | b'\\' => self.out.extend([b'\\', byte]),
                0x08 => self.out.extend(b"\\b"),
                0x0c => self.out.extend(b"\\f"),
                b'\n' => self.out.extend(b"\\n"),
                b'\r' => self.out.extend(b"\\r"),
                b'\t' => self.out.extend(b"\\t"),
                ..0x20 => {
                    self.out.extend(b"\\u00");
                    self.out.extend([byte >> 4, byte & 15].map(|digit| b"0123456789abcdef"[usize::from(digit)]));
                }
                _ => self.out.push(byte),
            }
        }
        self.out.push(b'"');
    }

    /// A value of a column type that JSON lacks.
    fn opaque(&mut self, column_type: u8, stored: &[u8]) -> Parsed<()> {
        let mut input = Cursor(stored);
        match column_type {
            246 => {
                let [precision, scale] = input.array()?;
                return decimal(self.out, input.0, precision, scale);
            }
            253 if self.dialect != Dialect::MySql57 => {
                self.string(stored);
                return Ok(());
            }
            _ => self.out.push(b'"'),
        }
        match column_type {
            7 | 12 => temporal::packed_date_time(self.out, input.little(8)?, 6),
            10 => temporal::packed_date(self.out, input.little(8)?),
            11 => temporal::packed_time(self.out, input.signed(8)?, 6),
            _ => {
                write!(self.out, "base64:type{column_type}:").map_err(|_| Malformed)?;
                self.base64(stored)?;
            }
        }
        self.out.push(b'"');
        Ok(())
    }

    fn base64(&mut self, bytes: &[u8]) -> Parsed<()> {
        let mut line = [0; 76];
        for (index, chunk) in bytes.chunks(57).enumerate() {
            if index > 0 {
                self.out.extend(b"\\n");
            }
            let length = base64::prelude::BASE64_STANDARD.encode_slice(chunk, &mut line).map_err(|_| Malformed)?;
            self.out.extend(&line[..length]);
        }
        Ok(())
    }
}

/// Bytes after their count, which has seven bits to a byte.
fn counted<'a>(input: &mut Cursor<'a>) -> Parsed<&'a [u8]> {
    let mut length = 0;
    for shift in (0..35).step_by(7) {
        let byte = input.byte()?;
        length |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return input.take(size(length)?);
        }
    }
    Err(Malformed)
}
