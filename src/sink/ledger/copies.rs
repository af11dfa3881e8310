//! Why tables are copied again. A cause is noted when a table leaves the stream, and becomes the reason of its next copy.

use super::{Ledger, Txn, integer};
use crate::model::{Problem, Result, Row};

/// Why a table misses changes from here on.
#[derive(Clone, Debug)]
pub enum Lapse {
    Held(Problem),
    /// It is copied again at once. The text completes "it is copied again, since".
    Recopied(String),
    /// It is already on its way out of the ledger, or to a copy with a cause of its own.
    Underway,
}

impl Lapse {
    pub fn because(cause: &str) -> Self {
        Self::Recopied(cause.into())
    }

    pub fn hold(&self) -> Option<&Problem> {
        if let Self::Held(problem) = self { Some(problem) } else { None }
    }
}

/// A table's copies after its first.
#[derive(Clone, Debug)]
pub struct Recopies {
    pub count: u64,
    /// Of the last one.
    pub reason: String,
    /// In milliseconds, by the sink's clock.
    pub begun_at: u64,
}

impl Recopies {
    pub(super) const COLUMNS: &str = "r.copies, r.reason, r.begun_at";
    pub(super) const JOIN: &str = "LEFT JOIN _tablesync_copies r ON r.source_id = t.source_id AND r.id = t.id";

    /// From [`Self::COLUMNS`], of which the first is at `at`.
    pub(super) fn read(row: Row<'_>, at: usize) -> Result<Option<Self>> {
        let recopies = Self { count: integer(row, at)?, reason: row.text(at + 1), begun_at: integer(row, at + 2)? };
        Ok((recopies.count > 0).then_some(recopies))
    }
}

impl Ledger {
    pub(super) fn has_copies(&self) -> bool {
        self.format >= 3
    }

    /// The first that was noted since the table last started.
    pub async fn lapse_cause(&mut self, id: i64) -> Result<Option<String>> {
        let query = format!("SELECT cause FROM _tablesync_copies WHERE {} AND cause IS NOT NULL", self.this_table(id));
        Ok(self.query(&query).await?.rows().next().map(|row| row.text(0)))
    }

    /// `tables` is a condition on the columns `source_id` and `id`.
    pub(super) fn note_cause(&self, tables: &str, cause: &str) -> String {
        set_copies(tables, &format!("cause = COALESCE(cause, {})", self.text(cause)))
    }
}

impl Txn<'_> {
    /// Goes with the start of each copy but a table's first.
    pub fn note_recopy(&mut self, id: i64, reason: &str) {
        self.enter(|ledger| {
            let (reason, now) = (ledger.text(reason), ledger.now());
            let assignments = format!("cause = NULL, reason = {reason}, copies = copies + 1, begun_at = {now}");
            set_copies(&ledger.this_table(id), &assignments)
        });
    }

    /// For a table that goes on with no copy, or starts in another share.
    pub fn drop_cause(&mut self, id: i64) {
        self.enter(|ledger| format!("UPDATE _tablesync_copies SET cause = NULL WHERE {}", ledger.this_table(id)));
    }
}

/// Gives the tables their rows where they have none.
fn set_copies(tables: &str, assignments: &str) -> String {
    format!(
        "INSERT INTO _tablesync_copies (source_id, id) SELECT source_id, id FROM _tablesync_tables WHERE {tables} \
         AND id NOT IN (SELECT id FROM _tablesync_copies WHERE {tables}); \
         UPDATE _tablesync_copies SET {assignments} WHERE {tables}"
    )
}
