//! Changes that a log does not show: the foreign keys that make them, and the damage that a comparison must mend.
//! The ledger stores these as JSON, so a new field needs a default.

use serde::{Deserialize, Serialize};

use crate::model::{Position, TableDefinition, TableName};

/// A foreign key that changes its child's rows.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ForeignKey {
    pub name: String,
    pub child: TableName,
    pub columns: Vec<String>,
    pub parent: TableName,
    pub parent_columns: Vec<String>,
    pub on_delete: Option<Action>,
    pub on_update: Option<Action>,
    /// A value has the same form in the child as in the parent.
    pub has_like_types: bool,
    /// The parent keeps its history in its own rows. Its log has a delete as an update, and a purge as a delete.
    pub parent_is_versioned: bool,
    /// The server can fail to change a row, and leave it an orphan.
    pub may_skip_rows: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Action {
    Cascade,
    SetNull,
}

/// Every way in which a change to another table can reach a table's rows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ancestry {
    /// Its own keys, those of their parents, and so on.
    pub keys: Vec<ForeignKey>,
    /// The parents that exist, since they need not be synced themselves.
    pub parents: Vec<TableDefinition>,
    /// Holds every statement that the catalog may have shown when this was read.
    pub read_at: Option<Position>,
}

/// What may be wrong with a share.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Damage {
    /// It may lack rows, or have old values in them.
    pub wrong_rows: bool,
    /// It may have rows that the source has lost.
    pub extra_rows: bool,
}

impl Damage {
    pub const ANY: Self = Self { wrong_rows: true, extra_rows: true };
    pub const EXTRA_ROWS: Self = Self { wrong_rows: false, extra_rows: true };
}

impl std::ops::BitOrAssign for Damage {
    fn bitor_assign(&mut self, other: Self) {
        self.wrong_rows |= other.wrong_rows;
        self.extra_rows |= other.extra_rows;
    }
}
