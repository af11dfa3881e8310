//! The fields for tables that analysts build on.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::schema::TEMPLATE;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct TimeColumn {
    /// The column's name in each target table.
    #[schemars(length(min = 1, max = 64))]
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct HistorySpec {
    /// The history table, in the target's schema; by default `$(table)_history`. A template, like the table's `target`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 256), pattern(TEMPLATE))]
    pub target: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Mask {
    /// A column of the source. If it is missing or renamed, its table is held.
    #[schemars(length(min = 1, max = 64))]
    pub column: String,
    /// `Hash` is HMAC-SHA-256 of the value's UTF-8 text, in lower-case hex. `Last4` turns all but the last four
    /// characters into `*`, and all of a value of four or fewer. NULL stays NULL.
    pub method: MaskMethod,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum MaskMethod {
    Hash,
    Last4,
}
