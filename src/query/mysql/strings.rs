//! Functions of text, and hashes.

use sha2::Digest;

use super::Needs;
use super::types::{Charset, Kind, Outcome, Term, Text, Value};
use crate::model::Result;
use crate::query::refused;

/// The server gives NULL for a result above `max_allowed_packet`, whose smallest default this is.
const MOST_BYTES: usize = 4 << 20;
const TOO_LONG: &str = "the text would be longer than 4 MB";

pub fn literal(text: &str) -> Term {
    let kind = Text::loose(text.chars().count() as u64, Charset::smallest_for(text));
    Term::literal(Kind::Text(kind), Value::Text(text.into()))
}

/// Numbers and dates are printed.
pub fn as_text(function: &str, term: &Term, needs: &mut Needs) -> Result<(Term, Text)> {
    let printed = |length: u32, print: Box<dyn Fn(Value) -> Outcome<String> + Send + Sync>| {
        let text = Text::loose(length.into(), Charset::Ascii);
        (Term::strict(Kind::Text(text.clone()), [term], move |[value], _| print(value).map(Value::Text)), text)
    };
    Ok(match term.kind {
        Kind::Text(ref text) => (term.clone(), text.clone()),
        Kind::Null => (term.clone(), Text::loose(0, Charset::Ascii)),
        Kind::Exact(exact) if exact.is_uneven => {
            let what = format_args!("{function} on a choice between numbers with different decimals");
            return Err(refused(what, "CAST the choice AS DECIMAL"));
        }
        Kind::Exact(exact) => {
            needs.printed.extend(term.shows.iter().cloned());
            printed(exact.whole + exact.scale + 3, Box::new(move |it| Ok(it.exact()?.shown(exact.scale).to_string())))
        }
        Kind::Date => printed(10, Box::new(|it| Ok(it.moment()?.print(None)))),
        Kind::DateTime { digits } => printed(26, Box::new(move |it| Ok(it.moment()?.print(Some(digits))))),
        _ => return Err(term.misfit(function)),
    })
}

/// The terms as text, and the type that they have in common.
pub fn merged(function: &str, terms: &[Term], needs: &mut Needs) -> Result<(Vec<Term>, Text)> {
    let texts = terms.iter().map(|term| as_text(function, term, needs));
    let (terms, mut texts): (Vec<_>, Vec<_>) = texts.collect::<Result<_>>()?;
    texts.sort_by_key(|text| !text.is_firm);
    let common = texts.iter().try_fold(Text::loose(0, Charset::Ascii), |common, text| common.merge(text))?;
    Ok((terms, common))
}

/// For functions whose result has the first argument's collation on some servers, and the common one on others.
pub fn led_by_first(function: &str, terms: &[Term], needs: &mut Needs) -> Result<(Vec<Term>, Text)> {
    let (_, first) = as_text(function, &terms[0], needs)?;
    let (terms, common) = merged(function, terms, needs)?;
    if (&common.rules, common.is_firm) != (&first.rules, first.is_firm) {
        return Err(refused(format_args!("{function} on a mix of collations"), "CAST each argument AS CHAR"));
    }
    Ok((terms, Text { length: first.length, ..common }))
}

fn length_of(term: &Term) -> u64 {
    if let Kind::Text(text) = &term.kind { text.length } else { 0 }
}

fn bounded(text: String) -> Outcome {
    if text.len() <= MOST_BYTES { Ok(Value::Text(text)) } else { Err(TOO_LONG) }
}

pub fn call(name: &str, arguments: &[Term], needs: &mut Needs) -> Result<Option<Term>> {
    Ok(Some(match (name, arguments) {
        ("CONCAT", [_, ..]) | ("CONCAT_WS", [_, _, ..]) => concat(name, arguments, needs)?,
        ("UPPER" | "UCASE" | "LOWER" | "LCASE", [text]) => {
            let (text, mut kind) = as_text(name, text, needs)?;
            let (collation, to_upper) = (needs.collation(&kind)?, name.starts_with('U'));
            if kind.repertoire != Charset::Ascii {
                kind.repertoire = kind.charset;
            }
            Term::strict(Kind::Text(kind), [&text], move |[text], facts| {
                facts.collations[collation].change_case(text.text()?, to_upper).map(Value::Text)
            })
        }
        ("CHAR_LENGTH" | "CHARACTER_LENGTH", [text]) => {
            let (text, _) = as_text(name, text, needs)?;
            Term::strict(Kind::integer(10), [&text], |[text], _| {
                Ok(Value::integer(text.text()?.chars().count() as u64))
            })
        }
        ("REVERSE", [text]) => {
            let (text, kind) = as_text(name, text, needs)?;
            Term::strict(Kind::Text(kind), [&text], |[text], _| Ok(Value::Text(text.text()?.chars().rev().collect())))
        }
        ("LEFT" | "RIGHT", [text, count]) => {
            let ((text, kind), from_end) = (as_text(name, text, needs)?, name == "RIGHT");
            Term::strict(at_most(kind, count), [&text, count.integer(name)?], move |[text, count], _| {
                let (text, count) = (text.text()?, size(count.whole()?));
                let skipped = if from_end { text.chars().count().saturating_sub(count) } else { 0 };
                Ok(Value::Text(text.chars().skip(skipped).take(count).collect()))
            })
        }
        ("SUBSTRING" | "MID", [text, start, count]) => substring(text, start, count, needs)?,
        ("SUBSTRING", [text, start]) => {
            substring(text, start, &Term::literal(Kind::integer(10), Value::integer(i32::MAX)), needs)?
        }
        ("SUBSTRING_INDEX", [_, _, count]) => {
            let (terms, kind) = led_by_first(name, &arguments[..2], needs)?;
            Term::strict(Kind::Text(kind), [&terms[0], &terms[1], count.integer(name)?], |[text, mark, count], _| {
                up_to(text.text()?, mark.text()?, count.whole()?).map(|part| Value::Text(part.into()))
            })
        }
        ("LTRIM", [text]) => trim("TRIM LEADING", &[text.clone(), literal(" ")], needs)?,
        ("RTRIM", [text]) => trim("TRIM TRAILING", &[text.clone(), literal(" ")], needs)?,
        ("TRIM" | "TRIM LEADING" | "TRIM TRAILING", [_, _]) => trim(name, arguments, needs)?,
        ("REPLACE", [_, from, to]) => {
            // Servers differ on a replacement that is NULL.
            to.text_literal(name)?;
            let from = filled_literal(name, from)?;
            let (terms, mut kind) = led_by_first(name, arguments, needs)?;
            kind.length = kind.length.saturating_mul(length_of(&terms[2]).div_ceil(from.chars().count() as u64).max(1));
            Term::strict(Kind::Text(kind), [&terms[0], &terms[2]], move |[text, to], _| {
                let (text, to) = (text.text()?, to.text()?);
                if text.matches(&from).count().saturating_mul(to.len()) > MOST_BYTES {
                    return Err(TOO_LONG);
                }
                bounded(text.replace(&from, to))
            })
        }
        ("LPAD" | "RPAD", [text, length, filler]) => {
            let (length, to_left) = (size(length.whole_literal(name, 0..=0xffff)?), name == "LPAD");
            let (terms, kind) = led_by_first(name, &[text.clone(), filler.clone()], needs)?;
            let filler = filled_literal(name, filler)?;
            Term::strict(Kind::Text(Text { length: length as u64, ..kind }), [&terms[0]], move |[text], _| {
                let kept = text.text()?.chars().take(length);
                let filling = filler.chars().cycle().take(length - kept.clone().count());
                Ok(Value::Text(if to_left { filling.chain(kept).collect() } else { kept.chain(filling).collect() }))
            })
        }
        _ => return of_bytes(name, arguments, needs),
    }))
}

fn size(count: i64) -> usize {
    usize::try_from(count).unwrap_or(0)
}

fn at_most(text: Text, count: &Term) -> Kind {
    let count = count.constant.as_ref().and_then(|count| count.whole().ok());
    Kind::Text(Text { length: count.map_or(text.length, |count| text.length.min(size(count) as u64)), ..text })
}

fn filled_literal(function: &str, term: &Term) -> Result<String> {
    match term.text_literal(function)? {
        "" => Err(refused(format_args!("{function} with an empty string"), "Write at least one character")),
        text => Ok(text.into()),
    }
}

fn concat(name: &str, arguments: &[Term], needs: &mut Needs) -> Result<Term> {
    let (mut parts, mut kind) = merged(name, arguments, needs)?;
    let separates = name == "CONCAT_WS";
    let separator = if separates { parts.remove(0) } else { literal("") };
    let separators = length_of(&separator).saturating_mul(parts.len() as u64 - 1);
    kind.length = parts.iter().map(length_of).fold(separators, u64::saturating_add);
    Ok(Term::new(Kind::Text(kind), move |scope| {
        let Value::Text(separator) = separator.value(scope)? else { return Ok(Value::Null) };
        let (mut texts, mut bytes) = (Vec::with_capacity(parts.len()), 0);
        for part in &parts {
            match part.value(scope)? {
                Value::Text(text) => {
                    bytes += text.len() + if texts.is_empty() { 0 } else { separator.len() };
                    // Past the limit nothing is kept, but a later NULL still decides the result.
                    texts.push(if bytes <= MOST_BYTES { text } else { String::new() });
                }
                _ if separates => {}
                _ => return Ok(Value::Null),
            }
        }
        if bytes <= MOST_BYTES { Ok(Value::Text(texts.join(&separator))) } else { Err(TOO_LONG) }
    }))
}

fn substring(text: &Term, start: &Term, count: &Term, needs: &mut Needs) -> Result<Term> {
    let name = "SUBSTRING";
    let (text, kind) = as_text(name, text, needs)?;
    let arguments = [&text, start.integer(name)?, count.integer(name)?];
    Ok(Term::strict(at_most(kind, count), arguments, |[text, start, count], _| {
        let (text, start) = (text.text()?, start.whole()?);
        let skipped =
            if start < 0 { text.chars().count().checked_sub(size(-start)) } else { size(start).checked_sub(1) };
        Ok(Value::Text(text.chars().skip(skipped.unwrap_or(usize::MAX)).take(size(count.whole()?)).collect()))
    }))
}

fn up_to<'a>(text: &'a str, mark: &str, count: i64) -> Outcome<&'a str> {
    if mark.is_empty() || count == 0 {
        return Ok("");
    }
    if count > 0 {
        return Ok(text.match_indices(mark).nth(size(count - 1)).map_or(text, |(at, _)| &text[..at]));
    }
    let found: Vec<_> = text.rmatch_indices(mark).map(|(at, _)| at).collect();
    // Which of them count depends on the character set.
    if !text.match_indices(mark).map(|(at, _)| at).eq(found.iter().rev().copied()) {
        return Err("the delimiters of SUBSTRING_INDEX overlap");
    }
    Ok(found.get(size(-count - 1)).map_or(text, |at| &text[at + mark.len()..]))
}

fn trim(name: &str, arguments: &[Term], needs: &mut Needs) -> Result<Term> {
    let (terms, kind) = led_by_first("TRIM", arguments, needs)?;
    let removed = filled_literal("TRIM", &arguments[1])?;
    let (leading, trailing) = (name != "TRIM TRAILING", name != "TRIM LEADING");
    Ok(Term::strict(Kind::Text(kind), [&terms[0]], move |[text], _| {
        let text = if leading { text.text()?.trim_start_matches(&removed) } else { text.text()? };
        Ok(Value::Text(if trailing { text.trim_end_matches(&removed) } else { text }.into()))
    }))
}

/// Functions of the bytes that a text has in its own character set.
fn of_bytes(name: &str, arguments: &[Term], needs: &mut Needs) -> Result<Option<Term>> {
    fn hashed<Hash: Digest>() -> (Kind, fn(&[u8]) -> Outcome) {
        (digits(2 * <Hash as Digest>::output_size() as u64), |bytes| Ok(Value::Text(hex::encode(Hash::digest(bytes)))))
    }
    fn digits(length: u64) -> Kind {
        Kind::Text(Text::loose(length, Charset::Ascii))
    }
    let (kind, compute): (_, fn(&[u8]) -> Outcome) = match (name, arguments) {
        ("LENGTH" | "OCTET_LENGTH", [_]) => (Kind::integer(10), |bytes| Ok(Value::integer(bytes.len() as u64))),
        ("CRC32", [_]) => (Kind::integer(10), |bytes| Ok(Value::integer(crc32fast::hash(bytes)))),
        ("HEX", [term]) => {
            let length = match &term.kind {
                Kind::Text(text) => text.length.saturating_mul(4),
                Kind::Bytes { length } => *length,
                _ => return Err(term.misfit(name)),
            };
            (digits(length.saturating_mul(2)), |bytes| bounded(hex::encode_upper(bytes)))
        }
        ("MD5", [_]) => hashed::<md5::Md5>(),
        ("SHA1" | "SHA", [_]) => hashed::<sha1::Sha1>(),
        ("SHA2", [_, bits]) => match bits.whole_literal(name, 0..=512)? {
            224 => hashed::<sha2::Sha224>(),
            0 | 256 => hashed::<sha2::Sha256>(),
            384 => hashed::<sha2::Sha384>(),
            512 => hashed::<sha2::Sha512>(),
            bits => return Err(refused(format_args!("SHA2 of {bits} bits"), "Choose 224, 256, 384 or 512")),
        },
        _ => return Ok(None),
    };
    let (term, text) = match &arguments[0] {
        term @ Term { kind: Kind::Bytes { .. }, .. } => (term.clone(), Text::loose(0, Charset::Ascii)),
        term => as_text(name, term, needs)?,
    };
    Ok(Some(Term::strict(kind, [&term], move |[value], _| match value {
        Value::Bytes(bytes) => compute(&bytes),
        _ => compute(&text.charset.encode(value.text()?)?),
    })))
}
