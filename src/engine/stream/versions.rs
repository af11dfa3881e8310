//! What a history and deleted rows need of the versions that folding drops.

use std::collections::{HashMap, HashSet};

use super::changes::Changes;
use super::fold::{LoggedRow, Step};
use super::unchanged;
use crate::engine::binding::Binding;
use crate::engine::history::{Entries, Op};
use crate::model::{Row, RowBatch};
use crate::sink::{Failure, Txn};

/// Few, since each has a large value.
const ROWS_AT_ONCE: usize = 64;

/// Whether the step at this place is the old row of an update that keeps its key.
fn is_overwritten(rows: &[LoggedRow<'_>], at: usize, key: &[usize]) -> bool {
    match (rows[at].step, rows.get(at + 1)) {
        (Step::Remove(old), Some(LoggedRow { step: Step::Put(new), follows_directly: true, .. })) => {
            key.iter().all(|column| old.get(*column) == new.get(*column))
        }
        _ => false,
    }
}

/// A version that lacks large values is whole only in the target. So the steps are cut before each one that would
/// replace such a version where it is needed, and are written in parts.
pub fn parts<'r, 'a>(binding: &Binding, rows: &'r [LoggedRow<'a>]) -> Vec<&'r [LoggedRow<'a>]> {
    let (layout, mut parts, mut start) = (&binding.mapping.layout, Vec::new(), 0);
    // The deletes of a pooled share must all go first.
    if binding.history.is_some() || layout.system.marks_deletes && !layout.share.pooled {
        let (key, mut incomplete) = (layout.key_columns(), HashSet::new());
        for (at, LoggedRow { step, .. }) in rows.iter().enumerate() {
            match step {
                Step::Put(row) if unchanged::is_in(*row) => drop(incomplete.insert(row.pick(&key))),
                Step::Remove(row)
                    if incomplete.contains(&row.pick(&key))
                        && (binding.history.is_some() || !is_overwritten(rows, at, &key)) =>
                {
                    parts.push(&rows[std::mem::replace(&mut start, at)..at]);
                    incomplete.clear();
                }
                _ => {}
            }
        }
    }
    parts.push(&rows[start..]);
    parts
}

/// Appends the steps of one part, which have just been written.
pub async fn record(
    txn: &mut Txn<'_>,
    changes: &Changes,
    is_truncated: bool,
    rows: &[LoggedRow<'_>],
) -> Result<(), Failure> {
    let binding = &changes.table.binding;
    let Some(mut entries) = Entries::of(binding) else { return Ok(()) };
    let key = binding.mapping.layout.key_columns();
    if is_truncated {
        entries.push(Op::Truncate, changes.first_stamp(), |_| None);
    }
    let incomplete = |it: &LoggedRow<'_>| matches!(it.step, Step::Put(row) if unchanged::is_in(row));
    let (mut start, mut count) = (0, 0);
    for page in rows.split_inclusive(|row| {
        count = (count + usize::from(incomplete(row))) % ROWS_AT_ONCE;
        count == 0 && incomplete(row)
    }) {
        let sought: Vec<_> = page.iter().filter(|it| incomplete(it)).map(|it| it.step.row()).collect();
        let stored = match sought[..] {
            [] => RowBatch::new(1),
            _ => txn.read_rows(&binding.target, &sought).await.map_err(Failure::of(binding.id))?,
        };
        let stored: HashMap<_, Row<'_>> = stored.rows().map(|row| (row.pick(&key), row)).collect();
        for (at, logged) in (start..).zip(page) {
            let op = match logged.step {
                Step::Remove(_) if is_overwritten(rows, at, &key) => continue,
                Step::Remove(_) => Op::Delete,
                Step::Put(_) if at > 0 && is_overwritten(rows, at - 1, &key) => Op::Update,
                Step::Put(_) => Op::Insert,
            };
            let row = logged.step.row();
            let whole = incomplete(logged).then(|| stored.get(&row.pick(&key))).flatten().unwrap_or(&row);
            let value = |column| if row.is_unchanged(column) { whole.get(column) } else { row.get(column) };
            entries.push(op, changes.stamp(logged.transaction), value);
            if entries.is_full() {
                entries.append(txn).await?;
            }
        }
        start += page.len();
    }
    entries.append(txn).await
}
