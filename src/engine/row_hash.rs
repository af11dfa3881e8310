//! What tells rows apart. It goes by the values themselves, never by a collation.

use sha2::{Digest, Sha256};

use crate::model::{Row, RowBatch, TargetLayout, Value};
use crate::sink::comparable;

/// A hash of some values. It is never 0, which stands for no row.
pub type RowHash = u128;

/// A row that was not the same on both sides.
#[derive(Clone)]
pub struct Suspect {
    /// Of its key or, where there is none, of all of it.
    pub id: RowHash,
    pub key: Vec<Value>,
}

fn hash<'a>(layout: &TargetLayout, values: impl Iterator<Item = (usize, Option<&'a [u8]>)>) -> RowHash {
    digest(values.map(|(column, value)| value.map(|value| comparable(&layout.columns[column].kind, value))))
}

fn digest(values: impl Iterator<Item = Option<impl AsRef<[u8]>>>) -> RowHash {
    let mut hash = Sha256::new();
    for value in values {
        let value = value.as_ref().map(AsRef::as_ref);
        hash.update(value.map_or(usize::MAX, <[u8]>::len).to_be_bytes());
        hash.update(value.unwrap_or_default());
    }
    hash.finalize()[..16].iter().fold(0, |hash, byte| hash << 8 | RowHash::from(*byte)).max(1)
}

/// Unlike `hash_row`, it tells apart two spellings of a number or a document.
pub fn hash_spelling(_: &TargetLayout, row: Row<'_>) -> RowHash {
    digest(row.values())
}

pub fn hash_row(layout: &TargetLayout, row: Row<'_>) -> RowHash {
    hash(layout, row.values().enumerate())
}

/// For a row that has only the key's columns.
pub fn hash_key(layout: &TargetLayout, key: Row<'_>) -> RowHash {
    hash(layout, layout.key.iter().map(|part| part.column).zip(key.values()))
}

pub fn id(layout: &TargetLayout, row: Row<'_>) -> RowHash {
    if layout.key.is_empty() {
        return hash_row(layout, row);
    }
    hash(layout, layout.key.iter().map(|part| (part.column, row.get(part.column))))
}

impl Suspect {
    pub fn new<'a>(id: RowHash, key: impl Iterator<Item = Option<&'a [u8]>>) -> Self {
        Self { id, key: key.map(|value| value.map(<[u8]>::to_vec)).collect() }
    }

    /// As a person would write it in a condition, cut to a bounded length.
    pub fn spell(&self) -> String {
        let spell = |value: &Value| match value.as_deref().map(|bytes| (bytes, std::str::from_utf8(bytes))) {
            Some((_, Ok(text))) if !text.contains(char::is_control) => text.to_owned(),
            Some((bytes, _)) => format!("0x{}", hex::encode(bytes)),
            None => "NULL".into(),
        };
        format!("{:.80}", self.key.iter().map(spell).collect::<Vec<_>>().join(", "))
    }
}

/// The suspects' keys alone, and the same as rows of the layout whose other columns are NULL.
pub fn keys_and_rows(layout: &TargetLayout, suspects: &[Suspect]) -> (RowBatch, RowBatch) {
    let (mut keys, mut rows) = (RowBatch::new(layout.key.len()), RowBatch::new(layout.columns.len()));
    for Suspect { key, .. } in suspects {
        for value in key {
            keys.push(value.as_deref());
        }
        for column in 0..layout.columns.len() {
            rows.push(layout.key.iter().position(|part| part.column == column).and_then(|part| key[part].as_deref()));
        }
    }
    (keys, rows)
}
