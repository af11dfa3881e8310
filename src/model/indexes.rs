//! A source's indexes as they are now. Those of a `TableDefinition` are as of the checkpoint, and only the ordered ones.

use serde::{Deserialize, Serialize};

use super::IndexPart;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ListedIndex {
    pub name: String,
    /// Changes when it is made anew. Only PostgreSQL has one.
    pub id: u32,
    /// Empty unless it keeps all rows in the order of plain columns.
    pub parts: Vec<IndexPart>,
    /// The columns that it needs, as far as the server tells.
    pub reads: Vec<String>,
}

/// An index that only another server of the same kind can build.
#[derive(Clone, Debug, Deserialize)]
pub struct NativeIndex {
    pub id: u32,
    pub name: String,
    /// All that follows its name and table, in the source's words.
    pub definition: String,
    pub needs: Vec<Dependency>,
}

/// Such as a function, a type or an operator class, by the address that PostgreSQL gives it.
#[derive(Clone, Debug, Deserialize)]
pub struct Dependency {
    pub description: String,
    pub address: [String; 3],
}
