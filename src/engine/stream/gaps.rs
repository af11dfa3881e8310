//! Writes the updates whose rows have gaps: large values that did not change, and that the log leaves out.
//!
//! Such a value comes from an earlier change in the batch, or stays where it is in the target, or is read from the
//! source. That may give a newer value than the update saw, which a later change then writes once more.
//!
//! The source may no longer have a row under the key that an update has moved it to. The values then come from the
//! target's row under the old key, so that readers never miss the row. They are not taken from there otherwise: an
//! earlier read of the source may have met another row on that key, and the last move has to mend that.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::changes::Run;
use super::fold::Step;
use crate::engine::binding::Binding;
use crate::model::{Result, Row, RowBatch};
use crate::sink::ledger::{Ledger, Stage};

/// Few, since each row has a large value.
const LOOKUPS_AT_ONCE: usize = 32;

type Key<'a> = Vec<Option<&'a [u8]>>;

pub fn is_in(row: Row<'_>) -> bool {
    (0..row.values().len()).any(|column| row.is_gap(column))
}

/// What the batch knows of the row that has a key.
struct Known<'a> {
    /// Per column, the row that has its value.
    holders: Vec<Option<Row<'a>>>,
    /// It has had this key since before the batch.
    has_stayed: bool,
    /// Its row from before the batch, which has the key that the target knows it by.
    origin: Option<Row<'a>>,
    /// Its last change had a gap.
    is_open: bool,
}

impl<'a> Known<'a> {
    fn is_whole(&self) -> bool {
        self.holders.iter().all(Option::is_some)
    }

    /// `other` gives the columns that are not known.
    fn push(&self, other: Option<Row<'a>>, out: &mut RowBatch) {
        for (column, holder) in self.holders.iter().enumerate() {
            out.push(holder.or(other).and_then(|row| row.get(column)));
        }
    }
}

/// A row that the source is asked for, with what the target had under its old key.
struct Sought<'g, 'a> {
    key: &'g Key<'a>,
    known: &'g Known<'a>,
    former: Option<RowBatch>,
}

fn key_of<'a>(row: Row<'a>, key: &[usize]) -> Key<'a> {
    key.iter().map(|column| row.get(*column)).collect()
}

/// The rows whose last change has a gap.
pub struct Gaps<'a>(BTreeMap<Key<'a>, Known<'a>>);

impl<'a> Gaps<'a> {
    /// `numbers` are the rows' chunks, and their places there before the filter. A row with a gap follows its old row.
    pub fn of(steps: &[Step<'a>], numbers: impl Iterator<Item = (usize, usize)>, key: &[usize]) -> Self {
        let (mut rows, mut removed, mut last) = (BTreeMap::new(), None, None);
        for (step, number) in steps.iter().copied().zip(numbers) {
            let is_paired = last.replace(number).is_some_and(|(chunk, at)| (chunk, at + 1) == number);
            let own = key_of(step.row(), key);
            let Step::Put(row) = step else {
                removed = Some((rows.remove(&own), step.row()));
                continue;
            };
            let (before, old_row): (Option<Option<Known<'a>>>, _) = removed.take().filter(|_| is_paired).unzip();
            let before = before.flatten();
            let holder = |column| if row.is_gap(column) { before.as_ref()?.holders[column] } else { Some(row) };
            let holders = (0..row.values().len()).map(holder).collect();
            let origin = before.as_ref().map_or(old_row, |before| before.origin);
            let has_stayed =
                old_row.is_some_and(|old| key_of(old, key) == own) && before.is_none_or(|before| before.has_stayed);
            rows.insert(own, Known { holders, has_stayed, origin, is_open: is_in(row) });
        }
        rows.retain(|_, row| row.is_open);
        Self(rows)
    }

    /// The rows that have moved and need values, by their old keys. In a pooled share, such a key may be another
    /// table's by now.
    fn moves(&self, binding: &Binding) -> BTreeMap<Key<'a>, Sought<'_, 'a>> {
        let layout = &binding.mapping.layout;
        let moved = self.0.iter().filter(|(_, known)| !known.has_stayed && !known.is_whole() && !layout.share.pooled);
        let columns = layout.key_columns();
        moved
            .filter_map(|(key, known)| Some((key_of(known.origin?, &columns), Sought { key, known, former: None })))
            .collect()
    }

    /// Takes out of `deletes` the rows that `write` still has to read. It deletes them itself.
    pub fn spare_origins(&self, binding: &Binding, deletes: &mut Vec<Row<'a>>) {
        let (moves, columns) = (self.moves(binding), binding.mapping.layout.key_columns());
        deletes.retain(|row| !moves.contains_key(&key_of(*row, &columns)));
    }

    /// A few at a time. A row that stands on another's new key is lifted out first, and written in the next round.
    async fn write_moves(
        mut waiting: BTreeMap<Key<'a>, Sought<'_, 'a>>,
        binding: &Binding,
        ledger: &mut Ledger,
        run: Run<'_>,
    ) -> Result<()> {
        let mut lifted = Vec::new();
        while !lifted.is_empty() || !waiting.is_empty() {
            let more = std::iter::from_fn(|| waiting.pop_first()).take(LOOKUPS_AT_ONCE - lifted.len());
            let mut more: Vec<_> = more.map(|(_, row)| row).collect();
            let count = lifted.len() + more.len();
            let in_the_way: Vec<_> = lifted.iter().chain(&more).filter_map(|row| waiting.remove(row.key)).collect();
            more.extend(in_the_way);
            lift(&mut more, binding, ledger).await?;
            lifted.append(&mut more);
            let next = lifted.split_off(count);
            write_sought(&lifted, binding, ledger, run).await?;
            lifted = next;
        }
        Ok(())
    }

    pub async fn write(&self, binding: &Binding, ledger: &mut Ledger, run: Run<'_>) -> Result<()> {
        // Until the stream has passed the copy's last view, a row need not be in the target.
        let is_exact = ledger.table(binding.id).await?.is_some_and(|table| {
            table.stage == Stage::Planned
                && table.is_copied()
                && table.seen.iter().all(|seen| run.checkpoint.covers(seen))
        });
        let width = binding.mapping.layout.columns.len();
        let moves = self.moves(binding);
        let new_keys: HashSet<_> = moves.values().map(|row| row.key).collect();
        let (mut whole, mut by_columns, mut sought) = (RowBatch::new(width), BTreeMap::new(), Vec::new());
        for (key, known) in self.0.iter().filter(|(key, _)| !new_keys.contains(key)) {
            if known.is_whole() {
                known.push(None, &mut whole);
            } else if is_exact && known.has_stayed {
                let columns: Vec<_> = (0..width).filter(|column| known.holders[*column].is_some()).collect();
                known.push(None, by_columns.entry(columns).or_insert_with(|| RowBatch::new(width)));
            } else {
                sought.push(Sought { key, known, former: None });
            }
        }
        for (columns, rows) in &by_columns {
            ledger.sink().patch(&binding.target, columns, &rows.rows().collect::<Vec<_>>()).await?;
        }
        // Before any other row is put on a key that these have left.
        Self::write_moves(moves, binding, ledger, run).await?;
        ledger.sink().upsert(&binding.target, &whole.rows().collect::<Vec<_>>()).await?;
        for some in sought.chunks(LOOKUPS_AT_ONCE) {
            write_sought(some, binding, ledger, run).await?;
        }
        Ok(())
    }
}

/// Reads the rows from under their old keys, and deletes them there.
async fn lift(rows: &mut [Sought<'_, '_>], binding: &Binding, ledger: &mut Ledger) -> Result<()> {
    let origins: Vec<_> = rows.iter().filter_map(|row| row.known.origin).collect();
    if origins.is_empty() {
        return Ok(());
    }
    let (found, key) =
        (ledger.sink().read_rows(&binding.target, &origins).await?, binding.mapping.layout.key_columns());
    for (row, origin) in rows.iter_mut().zip(&origins) {
        if let Some(own) = found.rows().find(|own| key_of(*own, &key) == key_of(*origin, &key)) {
            row.former.insert(RowBatch::new(found.width())).push_row(own);
        }
    }
    ledger.sink().delete(&binding.target, &origins).await
}

async fn write_sought(sought: &[Sought<'_, '_>], binding: &Binding, ledger: &mut Ledger, run: Run<'_>) -> Result<()> {
    let rows = look_up(binding, sought, run).await?;
    ledger.keep_alive().await?;
    ledger.sink().upsert(&binding.target, &rows.rows().collect::<Vec<_>>()).await
}

/// A row that neither side has is left out: a later change takes it off this key.
async fn look_up(binding: &Binding, sought: &[Sought<'_, '_>], run: Run<'_>) -> Result<RowBatch> {
    let (mapping, key) = (&binding.mapping, binding.mapping.layout.key_columns());
    let mut keys = RowBatch::new(key.len());
    sought.iter().flat_map(|row| row.key).for_each(|value| keys.push(*value));
    let keys = mapping.source_keys(&keys.rows().collect::<Vec<_>>());
    let keys: Vec<_> = keys.rows().collect();
    let mut control = run.crew.control().await?;
    let found = control.session.look_up(binding.subject(), &keys, &mapping.wanted, Some(run.checkpoint)).await?;
    control.give_back();
    let found = mapping.apply(found)?;
    let found: HashMap<_, _> = found.rows().map(|row| (key_of(row, &key), row)).collect();
    let mut rows = RowBatch::new(mapping.layout.columns.len());
    for Sought { key, known, former } in sought {
        if let Some(other) = found.get(*key).copied().or(former.as_ref().map(|former| former.row(0))) {
            known.push(Some(other), &mut rows);
        }
    }
    Ok(rows)
}
