//! Does in the sink what a foreign key's `CASCADE` or `SET NULL` did in the source, where the log does not show it.
//!
//! The log has the parent's change. If a child's share equals the child as it was just before that change, the same
//! condition finds the same rows in both, and those rows in turn tell what happened to their own children. So a
//! cascade is written in the parent's transaction, after all earlier changes to the tables that it reaches, and before
//! all later ones.
//!
//! That premise can fail: a copy or a repair has put newer rows there, a table on the way is not synced, or the sink
//! compares text in another way. Then the same transaction asks for every table that may be wrong to be compared with
//! the source and mended. The sync has not caught up until that is done.
//!
//! The keys come from the catalog, which may be ahead of the stream. They are kept in the ledger, and read again at
//! each statement that can change them. If the catalog had already shown that statement when they were last read,
//! the stream may have gone by keys that did not yet hold, and the tables are mended.

mod graph;
mod join;
mod write;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use self::graph::{Edge, Graph, Member};
pub use self::join::in_layout;
pub use self::write::{Writer, lacks_row};
use crate::model::{Damage, Row, RowBatch, TransactionId};

/// What happened to a parent's rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fate {
    Deleted,
    Updated,
}

/// Rows of a parent changed, so one foreign key acted.
pub struct Cascade {
    pub edge: Arc<Edge>,
    pub fate: Fate,
    /// The parent's referenced columns: the old values and, for an update, the new ones after each. `None` if they
    /// could not be read.
    pub values: Option<RowBatch>,
    pub transaction_id: TransactionId,
    /// Of that transaction. The batch sets it.
    pub time: std::time::SystemTime,
    /// Every table that it reaches takes this transaction and all later ones, so its id can stand for theirs.
    pub is_mergeable: bool,
}

impl Cascade {
    pub fn is_delete(&self) -> bool {
        self.fate == Fate::Deleted
    }

    /// Deletes can be made in any order, so many take one statement.
    pub fn absorb(&mut self, next: &Self) -> bool {
        let is_alike = self.is_mergeable && Arc::ptr_eq(&self.edge, &next.edge);
        match (&mut self.values, &next.values) {
            (Some(own), Some(more)) if is_alike && (self.fate, next.fate) == (Fate::Deleted, Fate::Deleted) => {
                more.rows().for_each(|row| own.push_row(row));
                true
            }
            _ => false,
        }
    }
}

/// The referenced columns of those rows that can have children and, for updates, that changed in these columns.
fn referenced(rows: &RowBatch, columns: &[usize], fate: Fate) -> RowBatch {
    let mut values = RowBatch::new(columns.len());
    let step = if fate == Fate::Updated { 2 } else { 1 };
    for at in (0..rows.len()).step_by(step) {
        let (old, new): (Row<'_>, _) = (rows.row(at), (fate == Fate::Updated).then(|| rows.row(at + 1)));
        let has_changed = new.is_none_or(|new| columns.iter().any(|column| old.get(*column) != new.get(*column)));
        if has_changed && columns.iter().all(|column| old.get(*column).is_some()) {
            for row in [old].into_iter().chain(new) {
                for column in columns {
                    values.push(row.get(*column));
                }
            }
        }
    }
    values
}

/// The tables to be mended, by id, each with its first cause.
#[derive(Default)]
pub struct Mends(pub BTreeMap<i64, (Damage, String)>);

impl Mends {
    pub fn request(&mut self, id: i64, damage: Damage, cause: impl FnOnce() -> String) {
        self.0.entry(id).or_insert_with(|| (damage, cause())).0 |= damage;
    }
}
