//! What the ledger keeps of a source table. These types are stored as JSON, so a new field needs a default.

use serde::{Deserialize, Serialize};

use crate::api::SplitSettings;
use crate::model::{Cause, ColumnType, Origin, Position, Problem, TableDefinition, TableName, Value, same_name};
use crate::transform::TableOptions;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    /// Its changes are passed over. It comes back by a resync.
    Stale,
    /// The share may have rows that the source lacks. They are removed before the copy, unless its splits can do that.
    Sweeping,
    Planning,
    /// Every split is queued or done.
    Planned,
    /// It has no row identity, and is to be copied as of one exact position. Once that is known, it is the table's
    /// `seen`, and the stream defers the changes after it.
    Keyless,
    /// That copy is done, and the deferred changes are being applied.
    Replaying,
    /// It is streamed without a copy.
    Uncopied,
}

/// A table as the sync knows it at the checkpoint: its definition, and what the spec wanted of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent")]
pub struct TableSetup {
    #[serde(rename = "shape")]
    pub options: TableOptions,
    /// As they were when the copy began.
    pub settings: SplitSettings,
    pub definition: TableDefinition,
    /// The share had rows before the sync, which only a resync that the user asks for may remove.
    pub keeps_rows: bool,
    /// The share had rows when its last copy began, so that copy compares before it writes.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub had_rows: bool,
    /// Its last copy was to give every row to its history, equal or not.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub seeds_history: bool,
    /// The share was not copied, and had all of the table's rows by the user's word.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_adopted: bool,
    /// Whether the sync created the target. Format 1 does not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub is_created: Option<bool>,
    /// Columns of the target that it fed before. Unlike the user's own, they may be overwritten.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub former: Vec<String>,
    /// Set where the stream starts before the position at which the definition was read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub described_at: Option<Position>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub migration: Option<Migration>,
    #[serde(default, skip_serializing_if = "Trail::is_empty")]
    pub trail: Trail,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shadow: Option<Shadow>,
}

/// A table that was made like this one, and is to take its place.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shadow {
    pub name: TableName,
    /// Under the name that it will take.
    pub definition: TableDefinition,
    /// Per column, what this table's rows get in it.
    pub origins: Vec<Origin>,
}

impl TableSetup {
    /// Whether its copy may pass over the rows that the share has already.
    pub fn compares(&self) -> bool {
        self.had_rows && !self.seeds_history
    }

    /// Whether the share has only the rows that changed since the stream began.
    pub fn may_lack_rows(&self, stage: Stage) -> bool {
        stage == Stage::Uncopied && !self.is_adopted
    }

    /// The first release stored them.
    pub fn has_private_values(&self) -> bool {
        let fillers = |setup: &Self| {
            let attributes = setup.definition.lineage.iter().flat_map(|lineage| &lineage.attributes);
            attributes.filter(|attribute| attribute.filler.is_some()).count()
        };
        fillers(self) > 0 && fillers(self) > fillers(&self.without_private_values())
    }

    /// As the ledger may have it: a column's default is the value of every row that is older than the column.
    pub fn without_private_values(&self) -> Self {
        let mut setup = self.clone();
        if let Some(lineage) = &mut setup.definition.lineage {
            let private = self.options.private_columns(&self.definition);
            let synced = lineage.attributes.iter().enumerate().filter(|(column, _)| !private.contains(column));
            let synced: Vec<_> = synced.map(|(_, attribute)| attribute.number).collect();
            let former = lineage.former.iter_mut().flat_map(|former| &mut former.attributes);
            for attribute in lineage.attributes.iter_mut().chain(former).filter(|it| !synced.contains(&it.number)) {
                attribute.filler = None;
            }
        }
        setup
    }
}

/// What is known of the names of a table's columns since its definition. It is kept only where some are private.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Trail {
    /// A private column of the definition, and a name that it has had since.
    pub renames: Vec<(String, String)>,
    /// The columns that a logged statement has added, changed or dropped.
    pub explained: Vec<String>,
    /// The columns that the user was asked about, and the table's `resync` revision at that time.
    pub questioned: Vec<String>,
    pub questioned_at: i64,
}

impl Trail {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn leads(&self, origin: &str, name: &str) -> bool {
        self.renames.iter().any(|(from, to)| same_name(from, origin) && same_name(to, name))
    }
}

/// What the target still needs in order to match the definition. The names are those of the layout.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[allow(clippy::struct_excessive_bools, reason = "they are independent")]
pub struct Migration {
    pub renames: Vec<(String, String)>,
    /// New columns, with the value of the rows that exist.
    pub fills: Vec<(String, Value)>,
    /// Columns that were not written before.
    pub gains: Vec<String>,
    /// Columns that are no longer written.
    pub leaves: Vec<String>,
    /// Those of them whose values go too.
    pub drops: Vec<String>,
    /// Columns that are new, or have a new type or a new rule on NULL.
    pub retyped: Vec<String>,
    /// The types that such columns had in the source. A name repeats where one change has overtaken another.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub former_types: Vec<(String, ColumnType)>,
    pub rekeys: bool,
    /// The share has rows that no copy would bring back.
    pub keeps_rows: bool,
    /// The rows must be copied again. No delete was missed, so a sweep is needed only if one was cut short.
    pub recopies: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    pub sweeps: bool,
    /// A column that other tables feed may have been converted, and they have yet to be copied again.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub recopies_others: bool,
    /// The entries in the history no longer lead to the share's rows.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub restarts_history: bool,
}

impl Migration {
    pub fn recopy(&mut self, cause: String) {
        self.recopies = true;
        self.cause.get_or_insert(cause);
    }

    /// Of the new copy. Format 1 has none.
    pub fn cause(&self) -> &str {
        self.cause.as_deref().unwrap_or("it was altered")
    }
}

#[derive(Clone, Debug)]
pub struct TableRecord {
    pub id: i64,
    pub name: TableName,
    /// False while the spec does not select it.
    pub active: bool,
    /// Rises whenever the copy ends early or starts again.
    pub generation: i64,
    pub revision: i64,
    pub stage: Stage,
    pub hold: Option<Problem>,
    /// Absent until it first owns a share.
    pub setup: Option<TableSetup>,
    /// The stream skips its changes up to here: the copy has them.
    pub since: Option<Position>,
    /// Covers the views of its finished splits.
    pub seen: Option<Position>,
    pub has_open_splits: bool,
    /// Its last copy came to its end, whatever has become of the table since.
    pub has_ended_copy: bool,
}

impl TableRecord {
    /// The stream has stored a new definition, which its target may not fit yet.
    pub fn is_migrating(&self) -> bool {
        self.stage != Stage::Stale && self.setup.as_ref().is_some_and(|setup| setup.migration.is_some())
    }

    /// Format 1 kept the cause of a hold, and a renamed exclusion, in the hold's text alone.
    pub(super) fn upgraded(mut self) -> Self {
        let is_by_policy = |hold: &&mut Problem| hold.message.starts_with("it was changed, and schemaChanges is Hold.");
        if let Some(hold) = self.hold.as_mut().filter(is_by_policy) {
            hold.cause = Cause::HeldByPolicy;
        }
        let text = self.hold.as_ref().and_then(|hold| hold.message.strip_prefix("an excluded column was renamed to "));
        let column = text.and_then(|text| text.rsplit_once(". Put that name in excludeColumns"));
        if let Some(((column, _), setup)) = column.zip(self.setup.as_mut()).filter(|(_, setup)| setup.trail.is_empty())
        {
            setup.trail.renames = setup.options.exclude_columns.iter().map(|it| (it.clone(), column.into())).collect();
        }
        self
    }

    pub fn is_copied(&self) -> bool {
        matches!(self.stage, Stage::Planned | Stage::Uncopied) && !self.has_open_splits
    }
}
