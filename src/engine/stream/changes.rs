//! One table's changes, waiting for the next sink transaction, and how they are written.

use std::sync::Arc;

use super::effects::Change;
use super::fold::{Step, fold, net};
use super::gaps::{self, Gaps};
use super::twins;
use crate::engine::admission::Live;
use crate::engine::binding::Binding;
use crate::engine::crew::Crew;
use crate::engine::labels::UncertainValues;
use crate::model::{Damage, Mark, Position, Problem, Reason, Result, Row, RowBatch};
use crate::sink::SinkSession;
use crate::sink::ledger::{Ledger, Stage};
use crate::source::ChangeKind;

/// The rows of small events are packed together up to this size, which spares memory and time.
const CHUNK_BYTES: usize = 1 << 16;

pub struct Changes {
    pub table: Arc<Live>,
    /// The last TRUNCATE. All chunks come after it.
    truncated: Option<Mark>,
    /// A cascade parts these from earlier changes of the same transaction.
    pub is_continued: bool,
    pub last_transaction: u64,
    chunks: Vec<Chunk>,
}

struct Chunk {
    /// Of its first transaction. While a table with no row identity is copied, that is its only one.
    mark: Mark,
    rows: RowBatch,
    /// One for each row.
    notes: Vec<Note>,
    changes: u64,
    /// The rows are the layout's already.
    is_mapped: bool,
    has_gaps: bool,
    /// It takes a row off a key that no index enforces.
    frees_keys: bool,
}

#[derive(Clone, Copy)]
struct Note {
    /// Its number in the batch.
    transaction: u64,
    is_put: bool,
}

impl Note {
    fn step(self, row: Row<'_>) -> Step<'_> {
        if self.is_put { Step::Put(row) } else { Step::Remove(row) }
    }
}

/// In a share that several tables write, a row may move from one to another. So all their deletes go first.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pass {
    PooledDeletes,
    Rest,
}

#[derive(Clone, Copy)]
pub struct Run<'a> {
    pub crew: &'a Crew,
    pub checkpoint: &'a Position,
    pub pass: Pass,
    /// These are not all changes of their transaction.
    pub is_partial: bool,
    /// The batch asks for the table to be mended.
    pub is_damaged: bool,
}

impl Changes {
    pub fn new(table: Arc<Live>) -> Self {
        Self { table, truncated: None, is_continued: false, last_transaction: 0, chunks: Vec::new() }
    }

    /// Gives the bytes of rows that it keeps.
    pub fn push(&mut self, transaction: u64, mark: &Mark, change: Change) -> usize {
        self.last_transaction = transaction;
        match change {
            Change::Rows(kind, rows) => self.push_rows(transaction, mark, kind, rows),
            Change::Steps { rows, puts, changes } => {
                let (mapping, size) = (&self.table.binding.mapping, rows.size());
                let key =
                    |at: usize| mapping.layout.key.iter().map(|part| rows.row(at).get(part.column)).collect::<Vec<_>>();
                let frees = |at: usize| !puts[at] && (puts.get(at + 1) != Some(&true) || key(at) != key(at + 1));
                let frees_keys =
                    !mapping.key_is_enforced && !mapping.layout.key.is_empty() && (0..puts.len()).any(frees);
                let notes = puts.iter().map(|is_put| Note { transaction, is_put: *is_put }).collect();
                let mark = mark.clone();
                self.chunks.push(Chunk { mark, rows, notes, changes, is_mapped: true, has_gaps: false, frees_keys });
                size
            }
            Change::Truncate => {
                self.chunks.clear();
                self.truncated = Some(mark.clone());
                0
            }
        }
    }

    fn push_rows(&mut self, transaction: u64, mark: &Mark, kind: ChangeKind, rows: RowBatch) -> usize {
        let mapping = &self.table.binding.mapping;
        let is_update = kind == ChangeKind::Update;
        let has_gaps = is_update && rows.has_gaps();
        let is_moved = |at| mapping.source_key.iter().any(|key| rows.row(at).get(*key) != rows.row(at + 1).get(*key));
        let frees_keys = !mapping.key_is_enforced
            && !mapping.layout.key.is_empty()
            && (kind == ChangeKind::Delete || is_update && (0..rows.len()).step_by(2).any(is_moved));
        let note = |at: usize| Note { transaction, is_put: kind == ChangeKind::Insert || is_update && at % 2 == 1 };
        let (changes, size) = (rows.len() as u64 >> u8::from(is_update), rows.size());
        let has_room = |chunk: &&mut Chunk| {
            !chunk.is_mapped && chunk.rows.size() + size <= CHUNK_BYTES && chunk.rows.width() == rows.width()
        };
        let Some(chunk) = self.chunks.last_mut().filter(has_room).filter(|_| self.table.stage != Stage::Keyless) else {
            let notes = (0..rows.len()).map(note).collect();
            self.chunks.push(Chunk {
                mark: mark.clone(),
                rows,
                notes,
                changes,
                is_mapped: false,
                has_gaps,
                frees_keys,
            });
            return size;
        };
        // Folding would drop the old row of such an update anyway, unless the key moves.
        let overwrites = is_update && !has_gaps && mapping.key_is_enforced && mapping.is_identity();
        let before = chunk.rows.size();
        for at in (0..rows.len()).filter(|at| !overwrites || at % 2 == 1 || is_moved(*at)) {
            chunk.rows.push_row(rows.row(at));
            chunk.notes.push(note(at));
        }
        chunk.changes += changes;
        chunk.has_gaps |= has_gaps;
        chunk.frees_keys |= frees_keys;
        chunk.rows.size() - before
    }

    /// Gives the number of rows changed.
    pub async fn write(&self, ledger: &mut Ledger, run: Run<'_>) -> Result<u64> {
        let Run { pass, is_partial, .. } = run;
        let Binding { id, mapping, target, .. } = &self.table.binding;
        let is_pooled = mapping.layout.share.pooled;
        if pass == Pass::PooledDeletes && !is_pooled {
            return Ok(0);
        }
        let mut copied = None;
        // A table with no row identity gets its `since` only when its copy ends, and takes no change twice.
        if self.table.stage == Stage::Keyless {
            match ledger.table(*id).await? {
                Some(record) if record.stage == Stage::Planned => copied = record.since,
                _ => return Ok(0),
            }
        }
        let is_due = |mark: &Mark| !copied.as_ref().is_some_and(|copied| copied.contains(mark));
        if self.truncated.as_ref().is_some_and(is_due) {
            ledger.sink().delete_all(target).await?;
        }
        let chunks: Vec<_> = self.chunks.iter().filter(|chunk| is_due(&chunk.mark)).collect();
        // An earlier piece of the transaction may have put another row on such a key.
        if (is_partial || self.is_continued) && chunks.iter().any(|chunk| chunk.frees_keys) {
            return Err(Reason::ResyncRequired.because(
                "a large transaction deleted or changed keys that no index enforces, so the table will be copied \
                 again. Add a unique index on the key to spare that",
            ));
        }
        let count = chunks.iter().map(|chunk| chunk.changes).sum();
        let has_gaps = chunks.iter().any(|chunk| chunk.has_gaps);
        // The two rows of an update are filtered apart, so a row that leaves the filter is removed.
        let mapped = (chunks.iter())
            .map(|chunk| if chunk.is_mapped { Ok((&chunk.rows).into()) } else { mapping.apply_numbered(&chunk.rows) })
            .collect::<Result<Vec<_>>>()?;
        let noted =
            || mapped.iter().zip(&chunks).flat_map(|(rows, chunk)| rows.rows().map(|(at, row)| (chunk.notes[at], row)));
        let is_keyless = mapping.layout.key.is_empty();
        let mut added = Vec::new();
        if !mapping.key_is_enforced && !is_keyless && pass == Pass::Rest {
            let steps: Vec<_> = noted().map(|(note, row)| (note.transaction, note.step(row))).collect();
            added = twins::look_out(&self.table, &steps, ledger, run).await?;
        }
        let steps = steps(noted(), mapping.key_is_enforced || is_keyless);
        if is_keyless {
            return self.write_in_order(ledger, &steps, run).await.map(|()| count);
        }
        let key = mapping.layout.key_columns();
        let numbers = mapped.iter().enumerate().flat_map(|(chunk, rows)| rows.rows().map(move |(at, _)| (chunk, at)));
        let gaps = (has_gaps && pass == Pass::Rest).then(|| Gaps::of(&steps, numbers, &key));
        let mut folded = fold(&steps, &key);
        if let Some(gaps) = &gaps {
            gaps.spare_origins(&self.table.binding, &mut folded.deletes);
        }
        if is_pooled == (pass == Pass::PooledDeletes) {
            ledger.sink().delete(target, &folded.deletes).await?;
        }
        if pass == Pass::PooledDeletes {
            return Ok(0);
        }
        if let Some(gaps) = gaps {
            folded.upserts.retain(|row| !gaps::is_in(*row));
            gaps.write(&self.table.binding, ledger, run).await?;
        }
        ledger.sink().upsert(target, &folded.upserts).await?;
        self.confirm_labels(ledger.sink(), &folded.upserts, run.crew).await?;
        twins::confirm_apart(&self.table, &added, ledger).await.map(|()| count)
    }

    async fn write_in_order(&self, ledger: &mut Ledger, steps: &[Step<'_>], run: Run<'_>) -> Result<()> {
        let Binding { id, target, .. } = &self.table.binding;
        for steps in steps.chunk_by(|a, b| matches!((a, b), (Step::Put(_), Step::Put(_)))) {
            if let [Step::Remove(row)] = steps {
                if ledger.sink().delete_one(target, *row).await? || self.table.stage == Stage::Uncopied {
                    continue;
                }
                // A share that waits for a mend may have the row with other values.
                if !run.is_damaged && ledger.standing(*id).await?.is_none_or(|it| it.damage == Damage::default()) {
                    return Err(lacks_row());
                }
                ledger.request_mend(*id, Damage::ANY, "a row changed again before it was mended").await?;
            } else {
                let rows: Vec<Row<'_>> = steps.iter().map(|step| step.row()).collect();
                ledger.sink().upsert(target, &rows).await?;
                self.confirm_labels(ledger.sink(), &rows, run.crew).await?;
            }
        }
        Ok(())
    }

    async fn confirm_labels(&self, sink: &mut dyn SinkSession, written: &[Row<'_>], crew: &Crew) -> Result<()> {
        let mut uncertain = UncertainValues::new(&self.table.binding);
        uncertain.add(written, false);
        if !uncertain.is_empty() {
            let mut control = crew.control().await?;
            uncertain.confirm(control.session.as_mut(), sink).await?;
            control.give_back();
        }
        Ok(())
    }
}

pub fn lacks_row() -> Problem {
    Reason::ResyncRequired.because("the target lacks a row that the source changed. The table will be copied again")
}

/// Unless their order counts, each transaction gives only its net effect.
fn steps<'a>(rows: impl Iterator<Item = (Note, Row<'a>)>, is_ordered: bool) -> Vec<Step<'a>> {
    let step = |(note, row): (Note, Row<'a>)| note.step(row);
    if is_ordered {
        return rows.map(step).collect();
    }
    let rows: Vec<_> = rows.collect();
    let transactions = rows.chunk_by(|a, b| a.0.transaction == b.0.transaction);
    transactions.flat_map(|own| net(own.iter().copied().map(step))).collect()
}
