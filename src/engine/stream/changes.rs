//! One table's changes, waiting for the next sink transaction.

use std::sync::Arc;
use std::time::SystemTime;

use super::effects::Change;
use super::fold::{LoggedRow, Step};
use crate::engine::admission::Live;
use crate::engine::history::Stamp;
use crate::model::{Position, Reason, Result, RowBatch, TransactionId};
use crate::sink::ledger::Deferred;
use crate::source::ChangeKind;
use crate::transform::Mapped;

/// The rows of small events are packed together up to this size, which spares memory and time.
const CHUNK_BYTES: usize = 1 << 16;

pub struct Changes {
    pub table: Arc<Live>,
    /// The last TRUNCATE. All chunks come after it.
    truncated: Option<TransactionId>,
    /// A cascade parts these from earlier changes of the same transaction.
    pub is_continued: bool,
    pub last_transaction: u64,
    chunks: Vec<Chunk>,
    /// Of each transaction, by its number in the batch. Only a table with a history has them.
    stamps: Vec<(u64, Stamp)>,
}

struct Chunk {
    /// Of its first transaction. While a table with no row identity is copied, that is its only one.
    transaction_id: TransactionId,
    rows: RowBatch,
    /// One for each row.
    notes: Vec<Note>,
    changes: u64,
    /// The rows are the layout's already.
    is_mapped: bool,
    has_unchanged_values: bool,
    /// It takes a row off a key that no index enforces.
    frees_keys: bool,
}

#[derive(Clone, Copy)]
struct Note {
    /// Its number in the batch.
    transaction: u64,
    is_put: bool,
    is_update: bool,
}

/// Those changes that the target has yet to get, as rows of the layout.
pub struct DueChanges<'a> {
    pub is_truncated: bool,
    chunks: Vec<(&'a Chunk, Mapped<'a>)>,
}

impl DueChanges<'_> {
    pub fn count(&self) -> u64 {
        self.chunks.iter().map(|(chunk, _)| chunk.changes).sum()
    }

    pub fn has_unchanged_values(&self) -> bool {
        self.chunks.iter().any(|(chunk, _)| chunk.has_unchanged_values)
    }

    /// `None` if there are none. `width` is the layout's.
    pub fn to_deferred(&self, width: usize) -> Option<Deferred> {
        let (mut rows, mut puts) = (RowBatch::new(width), Vec::new());
        for LoggedRow { step, .. } in self.rows() {
            let (Step::Put(row) | Step::Remove(row)) = step;
            rows.push_row(row);
            puts.push(matches!(step, Step::Put(_)));
        }
        let is_truncated = self.is_truncated;
        (is_truncated || !puts.is_empty()).then(|| Deferred { is_truncated, rows, puts, changes: self.count() })
    }

    pub fn rows(&self) -> Vec<LoggedRow<'_>> {
        let mut rows = Vec::with_capacity(self.chunks.iter().map(|(chunk, _)| chunk.notes.len()).sum());
        for (chunk, mapped) in &self.chunks {
            let mut last = None;
            for (at, row) in mapped.rows() {
                let Note { transaction, is_put, is_update } = chunk.notes[at];
                let follows_directly = last.replace(at).is_some_and(|last| last + 1 == at) && is_update;
                let step = if is_put { Step::Put(row) } else { Step::Remove(row) };
                rows.push(LoggedRow { step, transaction, follows_directly });
            }
        }
        rows
    }
}

impl Changes {
    pub fn new(table: Arc<Live>) -> Self {
        Self {
            table,
            truncated: None,
            is_continued: false,
            last_transaction: 0,
            chunks: Vec::new(),
            stamps: Vec::new(),
        }
    }

    pub fn stamp(&self, transaction: u64) -> &Stamp {
        &self.stamps[self.stamps.partition_point(|(number, _)| *number < transaction)].1
    }

    /// That of its TRUNCATE, which comes before all else in its round.
    pub fn first_stamp(&self) -> &Stamp {
        self.stamp(0)
    }

    /// Gives the bytes of rows that it keeps.
    pub fn push(
        &mut self,
        transaction: u64,
        (transaction_id, time): (&TransactionId, SystemTime),
        change: Change,
    ) -> usize {
        self.last_transaction = transaction;
        if self.table.binding.history.is_some() && self.stamps.last().is_none_or(|(last, _)| *last != transaction) {
            self.stamps.push((transaction, Stamp::new(transaction_id, time)));
        }
        match change {
            Change::Rows(kind, rows) => self.push_rows(transaction, transaction_id, kind, rows),
            Change::Steps { rows, puts, changes } => {
                let (mapping, size) = (&self.table.binding.mapping, rows.size());
                let key =
                    |at: usize| mapping.layout.key.iter().map(|part| rows.row(at).get(part.column)).collect::<Vec<_>>();
                let frees = |at: usize| !puts[at] && (puts.get(at + 1) != Some(&true) || key(at) != key(at + 1));
                let frees_keys =
                    !mapping.key_is_enforced && !mapping.layout.key.is_empty() && (0..puts.len()).any(frees);
                // They do not say what was an update, which only a history needs to know.
                let is_update = self.table.binding.history.is_some();
                let notes = puts.iter().map(|is_put| Note { is_update, transaction, is_put: *is_put }).collect();
                let transaction_id = transaction_id.clone();
                self.chunks.push(Chunk {
                    transaction_id,
                    rows,
                    notes,
                    changes,
                    is_mapped: true,
                    has_unchanged_values: false,
                    frees_keys,
                });
                size
            }
            Change::Truncate => {
                self.chunks.clear();
                self.truncated = Some(transaction_id.clone());
                0
            }
        }
    }

    fn push_rows(
        &mut self,
        transaction: u64,
        transaction_id: &TransactionId,
        kind: ChangeKind,
        rows: RowBatch,
    ) -> usize {
        let mapping = &self.table.binding.mapping;
        let is_update = kind == ChangeKind::Update;
        let has_unchanged_values = kind != ChangeKind::Delete && rows.has_unchanged_values();
        let is_moved = |at| mapping.source_key.iter().any(|key| rows.row(at).get(*key) != rows.row(at + 1).get(*key));
        let frees_keys = !mapping.key_is_enforced
            && !mapping.layout.key.is_empty()
            && (kind == ChangeKind::Delete || is_update && (0..rows.len()).step_by(2).any(is_moved));
        let note =
            |at: usize| Note { transaction, is_update, is_put: kind == ChangeKind::Insert || is_update && at % 2 == 1 };
        let (changes, size) = (rows.len() as u64 >> u8::from(is_update), rows.size());
        let has_room = |chunk: &&mut Chunk| {
            !chunk.is_mapped && chunk.rows.size() + size <= CHUNK_BYTES && chunk.rows.width() == rows.width()
        };
        let Some(chunk) = self.chunks.last_mut().filter(has_room).filter(|_| !self.table.is_copied_whole()) else {
            let notes = (0..rows.len()).map(note).collect();
            self.chunks.push(Chunk {
                transaction_id: transaction_id.clone(),
                rows,
                notes,
                changes,
                is_mapped: false,
                has_unchanged_values,
                frees_keys,
            });
            return size;
        };
        // Folding would drop the old row of such an update anyway, unless the key moves.
        let overwrites = is_update && !has_unchanged_values && mapping.key_is_enforced && mapping.is_identity();
        let overwrites = overwrites && self.table.binding.history.is_none();
        let before = chunk.rows.size();
        for at in (0..rows.len()).filter(|at| !overwrites || at % 2 == 1 || is_moved(*at)) {
            chunk.rows.push_row(rows.row(at));
            chunk.notes.push(note(at));
        }
        chunk.changes += changes;
        chunk.has_unchanged_values |= has_unchanged_values;
        chunk.frees_keys |= frees_keys;
        chunk.rows.size() - before
    }

    /// Whether it matters how far the table's copy has come.
    pub fn depends_on_copy(&self) -> bool {
        let binding = &self.table.binding;
        self.table.is_copied_whole()
            || !binding.mapping.key_is_enforced && !binding.is_keyless()
            || self.chunks.iter().any(|chunk| chunk.has_unchanged_values)
    }

    /// `copied` holds the changes that the target has already. `is_partial` says that these are not all changes of
    /// their transaction.
    pub fn due(&self, copied: Option<&Position>, is_partial: bool) -> Result<DueChanges<'_>> {
        let is_due = |transaction_id: &TransactionId| !copied.is_some_and(|copied| copied.contains(transaction_id));
        let (mapping, mut chunks) = (&self.table.binding.mapping, Vec::new());
        for chunk in self.chunks.iter().filter(|chunk| is_due(&chunk.transaction_id)) {
            // An earlier chunk of the transaction may have put another row on such a key.
            if chunk.frees_keys && (is_partial || self.is_continued) {
                return Err(Reason::ResyncRequired.because(
                    "a large transaction deleted or changed keys that no index enforces, so the table will be copied \
                     again. Add a unique index on the key to spare that",
                ));
            }
            // The two rows of an update are filtered apart, so a row that leaves the filter is removed.
            chunks.push((
                chunk,
                if chunk.is_mapped { (&chunk.rows).into() } else { mapping.apply_numbered(&chunk.rows)? },
            ));
        }
        Ok(DueChanges { is_truncated: self.truncated.as_ref().is_some_and(is_due), chunks })
    }
}
