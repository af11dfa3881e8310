//! Masks a value by its UTF-8 text, so that the result is the same from every kind of source.

use std::borrow::Cow;

use ring::hmac;

use crate::api::MaskMethod;
use crate::model::charsets::Charset;
use crate::model::{Column, ColumnType, Length, Reason, Result, RowBatch, parse};

const HASH_LENGTH: u32 = 64;
const SHOWN: usize = 4;

/// Its `Debug` shows nothing of it.
#[derive(Clone, Debug)]
pub struct MaskKey(hmac::Key);

impl MaskKey {
    pub fn new(secret: &[u8]) -> Self {
        Self(hmac::Key::new(hmac::HMAC_SHA256, secret))
    }

    fn hash(&self, text: &[u8]) -> String {
        hex::encode(hmac::sign(&self.0, text))
    }

    /// Tells it from another key. It is the start of the hash of bytes that are no text.
    pub fn fingerprint(&self) -> String {
        format!("{:.16}", self.hash(b"\xfftablesync"))
    }
}

#[derive(Clone, Debug)]
pub struct Masker {
    method: MaskMethod,
    source: Column,
}

impl Masker {
    /// Also gives the column of its results.
    pub fn new(source: &Column, method: MaskMethod) -> Result<(Self, Column)> {
        use ColumnType as T;
        let length = match (&source.kind, source.kind.plain()) {
            (T::Native { declared, .. }, _) if declared == "boolean" => None,
            (_, T::Text { length: Length::Fixed(size) | Length::Varying(size), .. }) => Some(Length::Varying(*size)),
            (_, T::Text { .. }) => Some(Length::Large(u32::MAX)),
            (_, T::Enum { .. }) => Some(Length::Varying(255)),
            (_, T::Integer { .. } | T::Decimal { .. } | T::Date) => Some(Length::Varying(70)),
            _ => None,
        };
        let length = length.ok_or_else(|| {
            Reason::UnsupportedType.because(format!(
                "column {} cannot be masked, since servers print its type in different ways. Name it in excludeColumns",
                source.name
            ))
        })?;
        let kind = ColumnType::unicode(if method == MaskMethod::Hash { Length::Varying(HASH_LENGTH) } else { length });
        Ok((Self { method, source: source.clone() }, Column { kind, type_name: None, ..source.clone() }))
    }

    /// `None` if the bytes stand for no text.
    fn text<'v>(&'v self, value: &'v [u8]) -> Option<Cow<'v, str>> {
        match self.source.kind.plain() {
            ColumnType::Text { encoding, .. } => Charset::named(&encoding.charset)?.decode(value),
            // 0 is MySQL's value for what was no label.
            ColumnType::Enum { labels, .. } => match parse::<usize>(value)?.checked_sub(1) {
                Some(at) => labels.get(at).map(Cow::from),
                None => Some("".into()),
            },
            _ => Charset::Utf8.decode(value),
        }
    }

    pub fn push(&self, value: Option<&[u8]>, key: Option<&MaskKey>, out: &mut RowBatch) -> Result<()> {
        let Some(value) = value else {
            out.push(None);
            return Ok(());
        };
        let name = &self.source.name;
        let text = self.text(value).ok_or_else(|| {
            Reason::ValueRejected
                .because(format!("a value of the masked column {name} is no text. Correct it in the source"))
        })?;
        let masked = match self.method {
            MaskMethod::Hash => key
                .ok_or_else(|| Reason::InvalidSpec.because(format!("column {name} has no key for its mask")))?
                .hash(text.as_bytes()),
            MaskMethod::Last4 => last4(&text),
        };
        out.push(Some(masked.as_bytes()));
        Ok(())
    }
}

fn last4(text: &str) -> String {
    let length = text.chars().count();
    let hidden = if length > SHOWN { length - SHOWN } else { length };
    text.chars().enumerate().map(|(at, character)| if at < hidden { '*' } else { character }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_value_is_hidden_whole() {
        assert_eq!(["", "1234", "12345", "née 青山书店"].map(last4), ["", "****", "*2345", "****青山书店"]);
    }
}
