//! JSON documents that keep every digit.
//!
//! The server reads a fraction in a document's text as a double, and not even as the nearest one. Such a number is
//! put in its place as an SQL literal, which is read exactly.

use crate::model::parse;
use crate::mysql::sql;

/// A number of up to so many digits comes back from a double as it was written.
const SAFE_DIGITS: usize = 15;

enum Step<'d> {
    /// With its quotes.
    Member(&'d [u8]),
    Element(usize),
}

pub fn is_read_exactly(document: &[u8]) -> bool {
    let mut is_exact = true;
    each_misread(document, |_, _| is_exact = false);
    is_exact
}

/// Whether [`literal`] keeps each number of a document from PostgreSQL, which has any size and no exponent.
pub fn fits_decimals(document: &[u8]) -> bool {
    let mut fits = true;
    each_misread(document, |_, number| {
        let fraction = number.iter().rev().position(|byte| *byte == b'.').unwrap_or(0);
        fits &= fraction <= 30 && number.iter().filter(|byte| byte.is_ascii_digit()).count() <= 65;
    });
    fits
}

/// An expression for a JSON column.
pub fn literal(out: &mut Vec<u8>, document: &[u8]) {
    let mut replacements = Vec::new();
    each_misread(document, |steps, number| {
        let mut path = b"$".to_vec();
        for step in steps {
            match step {
                Step::Member(name) => path.extend([b".", *name].concat()),
                Step::Element(at) => path.extend(format!("[{at}]").as_bytes()),
            }
        }
        replacements.push(b',');
        sql::quoted(&mut replacements, &path);
        replacements.push(b',');
        replacements.extend(number);
        if prints_as_double(number) {
            replacements.extend(b"e0");
        }
    });
    if replacements.is_empty() {
        return sql::quoted(out, document);
    }
    out.extend(b"JSON_REPLACE(");
    sql::quoted(out, document);
    out.extend(replacements);
    out.push(b')');
}

/// With no exponent, a literal is a DECIMAL. It stays one unless a double prints the same.
fn prints_as_double(number: &[u8]) -> bool {
    let digits = number.strip_suffix(b".0").unwrap_or(number);
    number.contains(&b'.')
        && parse::<f64>(number)
            .is_some_and(|double| double.to_string().as_bytes() == digits && (1e-15..1e15).contains(&double.abs()))
}

fn is_misread(number: &[u8]) -> bool {
    if number.iter().any(|byte| matches!(byte, b'e' | b'E')) {
        return true;
    }
    let digits = number.iter().filter(|byte| byte.is_ascii_digit()).count();
    if number.contains(&b'.') {
        digits > SAFE_DIGITS || number.ends_with(b"0") && !number.ends_with(b".0")
    } else {
        digits > SAFE_DIGITS && parse::<i64>(number).is_none() && parse::<u64>(number).is_none()
    }
}

/// Calls `found` with the path and the text of each number that the server would change.
fn each_misread<'d>(document: &'d [u8], mut found: impl FnMut(&[Step<'d>], &'d [u8])) {
    let (mut steps, mut rest, mut last_string) = (Vec::new(), document, &document[..0]);
    while let Some(first) = rest.first() {
        let mut length = 1;
        match (first, steps.last_mut()) {
            (b'{', _) => steps.push(Step::Member(&[])),
            (b'[', _) => steps.push(Step::Element(0)),
            (b'}' | b']', _) => drop(steps.pop()),
            (b':', Some(Step::Member(name))) => *name = last_string,
            (b',', Some(Step::Element(at))) => *at += 1,
            (b'"', _) => {
                length = string_length(rest);
                last_string = &rest[..length];
            }
            (b'-' | b'0'..=b'9', _) => {
                length = rest
                    .iter()
                    .take_while(|byte| matches!(byte, b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E'))
                    .count();
                if is_misread(&rest[..length]) {
                    found(&steps, &rest[..length]);
                }
            }
            _ => {}
        }
        rest = &rest[length..];
    }
}

/// Of the string that `text` starts with, and its quotes.
fn string_length(text: &[u8]) -> usize {
    let mut at = 1;
    while let Some(next) = text.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        if text[at + next] == b'"' {
            return at + next + 1;
        }
        at += next + 2;
    }
    text.len()
}
