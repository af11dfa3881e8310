//! What a table was when it was described, for a source whose log does not say how tables change.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::TableName;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lineage {
    /// The server's number for the table.
    pub id: u32,
    pub partitioned: bool,
    /// Changes whenever the log may have left out some of its changes. Absent while the log has none of them.
    pub subscription: Option<String>,
    /// The file of the table and of each of its partitions, by their ids. Rewriting or attaching one changes it.
    pub files: BTreeMap<u32, String>,
    /// The numbers of the columns whose old values are logged.
    pub old_values: Vec<i16>,
    /// The ids of its unique indexes, by their names.
    pub keys: BTreeMap<String, u32>,
    /// In the order of the definition's columns.
    pub attributes: Vec<Attribute>,
    /// The number of the column that was added last, if it has been dropped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dropped_last: Option<i16>,
    /// Set where the table is published with its schema or database, and not by name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub membership: Option<Membership>,
    /// The tables that inherit from it. A query of it shows their rows too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub heirs: Vec<TableName>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub former: Option<Former>,
}

/// The traces that a table leaves when it goes out of a publication of many tables, and comes back.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Membership {
    /// Changes when it moves to another schema. Absent where that makes no difference.
    pub schema_version: Option<u32>,
    /// The id of the table of its large values, if it has one. `SET UNLOGGED` replaces it, and `VACUUM FULL` does not.
    pub toast: Option<u32>,
    pub tablespace: u32,
    /// Its present file is known to come from a `TRUNCATE`.
    pub is_truncated: bool,
}

/// What is known of the changes that the stream has made ahead of their place in the log.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Former {
    /// The columns that were changed or dropped, as they were before.
    pub attributes: Vec<Attribute>,
    /// A row that commits from this offset on has the present columns.
    pub until: u64,
    /// The highest number that a column had been given before the changes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub highest: Option<i16>,
    /// The numbers that were given since, also to columns that are gone again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub added: Vec<i16>,
    /// The transactions whose changes the catalog showed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seen: Option<Snapshot>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshot {
    /// No transaction from this id on had ended.
    pub next: u32,
    pub open: Vec<u32>,
}

#[derive(Clone, Debug, Default, Eq, Serialize, Deserialize)]
pub struct Attribute {
    /// It stays through a rename, and is never used again.
    pub number: i16,
    pub name: String,
    pub type_id: u32,
    pub modifier: i32,
    pub generated: bool,
    /// It is generated when it is read, so its values can change with no rewrite.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_virtual: bool,
    /// Changes whenever the column is altered.
    pub version: u32,
    /// As the server prints it: the value of the rows that are older than the column.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub filler: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub printing: Option<Printing>,
}

/// What decides how a column's stored values print, beside its type.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Printing {
    /// Of an enum, or of an array of one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub labels: Option<BTreeMap<String, Label>>,
    /// A digest of the composite types in it, and of the enums that lie deeper.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub structure: Option<i64>,
    /// The digits that its `money` has after the point, unless they are two.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub money_scale: Option<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Label {
    /// Changes when it is renamed.
    pub version: u32,
    /// It is known to have had this name since its type was created.
    pub is_original: bool,
}

/// A table as the log shows it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Description {
    pub id: u32,
    pub name: TableName,
    pub columns: Vec<LoggedColumn>,
    /// The id of the partition that the next row is in, where the log tells it. The columns then have its identity.
    pub partition: Option<u32>,
    pub commit: Commit,
}

/// Of the transaction in which the log has something.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Commit {
    pub offset: u64,
    pub transaction: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoggedColumn {
    pub name: String,
    pub type_id: u32,
    pub modifier: i32,
    pub has_old_value: bool,
}

/// The filler and `is_virtual` are left out: they change only with the version, and the ledger has no filler for
/// a private column.
impl PartialEq for Attribute {
    fn eq(&self, other: &Self) -> bool {
        let Self { number, name, type_id, modifier, generated, is_virtual: _, version, filler: _, printing } = self;
        (*number, *type_id, *modifier, *generated, *version)
            == (other.number, other.type_id, other.modifier, other.generated, other.version)
            && (name, printing) == (&other.name, &other.printing)
    }
}

impl Attribute {
    pub fn is(&self, column: &LoggedColumn) -> bool {
        (&self.name, self.type_id, self.modifier) == (&column.name, column.type_id, column.modifier)
    }

    pub fn labels(&self) -> Option<&BTreeMap<String, Label>> {
        self.printing.as_ref()?.labels.as_ref()
    }
}

impl Lineage {
    /// Follows the advice of `REPLICA IDENTITY FULL`.
    pub const GENERATED_IDENTITY: &str = ". From PostgreSQL 18 on, that makes the source refuse updates to a table with \
        a generated column. There, use REPLICA IDENTITY USING INDEX with a unique index on the key and the columns \
        that are needed, or name a publication of your own with publish_generated_columns = stored";

    /// The highest number that a column has been given.
    pub fn highest(&self) -> i16 {
        self.dropped_last.or(self.attributes.last().map(|attribute| attribute.number)).unwrap_or(0)
    }

    /// Whether it is known to have been read after this transaction, so that the catalog can add nothing about it.
    pub fn has_seen(&self, commit: Commit) -> bool {
        let seen = self.former.iter().filter(|former| commit.offset < former.until).flat_map(|former| &former.seen);
        // Ids wrap around.
        let is_older = |seen: &Snapshot| commit.transaction.wrapping_sub(seen.next).cast_signed() < 0;
        seen.into_iter().any(|seen| is_older(seen) && !seen.open.contains(&commit.transaction))
    }

    /// Whether logged rows mean the same under both.
    pub fn reads_like(&self, other: &Self) -> bool {
        (&self.attributes, self.dropped_last) == (&other.attributes, other.dropped_last)
            && self.files.keys().eq(other.files.keys())
    }
}
