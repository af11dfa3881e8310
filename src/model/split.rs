//! A part of a table that is copied in one go. The ledger stores splits as JSON, so the format only ever grows.

use serde::{Deserialize, Serialize};

use super::Row;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Split {
    /// The split columns.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<String>,
    #[serde(skip_serializing_if = "Part::is_all")]
    pub part: Part,
    /// Set on what is left of a split that was cut short.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cursor: Option<Cursor>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Part {
    #[default]
    All,
    /// The rows whose first split column is NULL. No range or hash bucket holds them.
    Null,
    /// `from <= columns < to`. In the columns after the first, NULL is the lowest value.
    Range {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        from: Option<Key>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        to: Option<Key>,
    },
    Hash {
        bucket: u32,
        of: u32,
    },
}

/// The rows that come after one key and not after another. It names its order, because indexes come and go.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cursor {
    pub order: Vec<Sort>,
    pub after: Key,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub through: Option<Key>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sort {
    pub column: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub descending: bool,
}

/// One value per column; `None` is NULL.
pub type Key = Vec<Option<KeyValue>>;

/// A value in canonical form. It has no `Ord`, because only the server orders keys.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "Spelling", try_from = "Spelling")]
pub struct KeyValue(pub Vec<u8>);

/// Always ASCII, so that no character set on the way to the ledger can change it.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Spelling {
    Plain(String),
    Hex { hex: String },
}

impl From<KeyValue> for Spelling {
    fn from(KeyValue(bytes): KeyValue) -> Self {
        if bytes.iter().all(|byte| (b' '..=b'~').contains(byte)) {
            Self::Plain(bytes.into_iter().map(char::from).collect())
        } else {
            Self::Hex { hex: hex::encode(bytes) }
        }
    }
}

impl TryFrom<Spelling> for KeyValue {
    type Error = hex::FromHexError;

    fn try_from(spelling: Spelling) -> Result<Self, Self::Error> {
        match spelling {
            Spelling::Plain(text) => Ok(Self(text.into_bytes())),
            Spelling::Hex { hex } => hex::decode(hex).map(Self),
        }
    }
}

impl Split {
    /// All rows of a table.
    pub fn whole() -> Self {
        Self::default()
    }

    /// One split for the rows of both, if `next` begins where this one ends.
    pub fn joined(&self, next: &Self) -> Option<Self> {
        let (Part::Range { from, to: Some(end) }, Part::Range { from: Some(start), to }) = (&self.part, &next.part)
        else {
            return None;
        };
        let fits = end == start && self.columns == next.columns && self.cursor.is_none() && next.cursor.is_none();
        fits.then(|| Self { part: Part::Range { from: from.clone(), to: to.clone() }, ..self.clone() })
    }
}

impl Part {
    fn is_all(&self) -> bool {
        *self == Self::All
    }
}

impl Sort {
    pub fn ascending(column: &str) -> Self {
        Self { column: column.into(), descending: false }
    }

    pub fn all_ascending(columns: &[String]) -> Vec<Self> {
        columns.iter().map(|column| Self::ascending(column)).collect()
    }

    pub fn reversed(&self) -> Self {
        Self { column: self.column.clone(), descending: !self.descending }
    }
}

impl Row<'_> {
    pub fn key(self, columns: impl IntoIterator<Item = usize>) -> Key {
        columns.into_iter().map(|column| self.get(column).map(|value| KeyValue(value.to_vec()))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_neighbours_join() {
        let key = |text: &str| (!text.is_empty()).then(|| vec![Some(KeyValue(text.into()))]);
        let range = |from, to| Split { part: Part::Range { from: key(from), to: key(to) }, ..Split::default() };
        assert_eq!(range("", "5").joined(&range("5", "9")), Some(range("", "9")));
        assert_eq!(range("1", "5").joined(&range("6", "9")), None);
        assert_eq!(range("9", "").joined(&range("", "1")), None);
        let cursor = Some(Cursor { order: Vec::new(), after: Vec::new(), through: None });
        assert_eq!(Split { cursor: cursor.clone(), ..range("1", "5") }.joined(&range("5", "9")), None);
        assert_eq!(range("1", "5").joined(&Split { cursor, ..range("5", "9") }), None);
    }

    #[test]
    fn stored_splits_keep_their_form() {
        for stored in [
            "{}",
            r#"{"columns":["a"],"part":"null"}"#,
            r#"{"columns":["a"],"part":{"hash":{"bucket":1,"of":4}}}"#,
            r#"{"columns":["a","b"],"part":{"range":{"from":["1",null],"to":["2",{"hex":"00e9"}]}}}"#,
            r#"{"cursor":{"order":[{"column":"a","descending":true}],"after":["9"],"through":[""]}}"#,
        ] {
            let split: Split = serde_json::from_str(stored).unwrap();
            assert_eq!(serde_json::to_string(&split).unwrap(), stored);
        }
    }
}
