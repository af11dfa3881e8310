//! Writes the updates whose rows lack large values that did not change, and that the log leaves out.
//!
//! Such a value comes from an earlier change in the batch, or stays where it is in the target, or is read from the
//! source. That may give a newer value than the update saw, which a later change then writes once more.
//!
//! A generated column is left out of every change, and may have changed all the same. So it is read from the source,
//! unless the target generates it too.
//!
//! The source may no longer have a row under the key that an update has moved it to. The values then come from the
//! target's row under the old key, so that readers never miss the row. They are not taken from there otherwise: an
//! earlier read of the source may have met another row on that key, and the last move has to mend that.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::fold::Step;
use crate::engine::binding::{Binding, rows_at_once};
use crate::engine::context::WorkerContext;
use crate::model::{Column, IndexKind, Position, Result, Row, RowBatch};
use crate::sink::{Operation, Target, Txn};

/// Few, since each row has a large value.
const LOOKUPS_AT_ONCE: usize = 32;
/// Where only small values are missing.
const MOST_LOOKUPS: usize = 4096;

type Key<'a> = Vec<Option<&'a [u8]>>;

pub fn is_in(row: Row<'_>) -> bool {
    (0..row.values().len()).any(|column| row.is_unchanged(column))
}

/// What the batch knows of the row that has a key.
struct Known<'a> {
    /// Per column, the row that has its value.
    holders: Vec<Option<Row<'a>>>,
    /// It has had this key since before the batch.
    has_stayed: bool,
    /// Its row from before the batch, which has the key that the target knows it by.
    origin: Option<Row<'a>>,
    /// Its last change left a value out.
    is_open: bool,
}

impl<'a> Known<'a> {
    fn is_whole(&self) -> bool {
        self.holders.iter().all(Option::is_some)
    }

    fn missing(&self) -> impl Iterator<Item = usize> {
        (0..self.holders.len()).filter(|column| self.holders[*column].is_none())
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

impl<'g, 'a> Sought<'g, 'a> {
    fn new((key, known): &'g (Key<'a>, Known<'a>)) -> Self {
        Self { key, known, former: None }
    }
}

/// The rows whose last change left values out, by where those are.
pub struct UnchangedValues<'a> {
    key: Vec<usize>,
    /// In the batch.
    completed: RowBatch,
    /// In the target, under the same key. They are grouped by the columns that the batch has.
    patches: BTreeMap<Vec<usize>, RowBatch>,
    /// In the source or, under this old key, in the target.
    moved: BTreeMap<Key<'a>, (Key<'a>, Known<'a>)>,
    /// In the source.
    unmoved: Vec<(Key<'a>, Known<'a>)>,
}

/// Each step comes with whether it directly follows the one before. A row that lacks a value follows its old row.
fn follow_rows<'a>(
    steps: impl Iterator<Item = (Step<'a>, bool)>,
    Target { layout, table }: &Target,
) -> BTreeMap<Key<'a>, Known<'a>> {
    let (mut rows, mut removed, key) = (BTreeMap::new(), None, &layout.key_columns());
    // The target computes the others, and no row can stand in the way of their values.
    let unique = || table.indexes.iter().filter(|it| it.kind != IndexKind::Plain).flat_map(|index| &index.parts);
    let is_needed = |own: &Column| !own.generated || unique().any(|part| part.column == own.name);
    let needed: Vec<_> = layout.columns.iter().map(|it| table.column(&it.name).is_none_or(is_needed)).collect();
    for (step, is_paired) in steps {
        let own = step.row().pick(key);
        let Step::Put(row) = step else {
            removed = Some((rows.remove(&own), step.row()));
            continue;
        };
        let (before, old_row): (Option<Option<Known<'a>>>, _) = removed.take().filter(|_| is_paired).unzip();
        let before = before.flatten();
        let holder = |column| {
            if row.is_unchanged(column) && needed[column] { before.as_ref()?.holders[column] } else { Some(row) }
        };
        let holders = (0..row.values().len()).map(holder).collect();
        let origin = before.as_ref().map_or(old_row, |before| before.origin);
        let has_stayed =
            old_row.is_some_and(|old| old.pick(key) == own) && before.is_none_or(|before| before.has_stayed);
        rows.insert(own, Known { holders, has_stayed, origin, is_open: is_in(row) });
    }
    rows
}

impl<'a> UnchangedValues<'a> {
    /// Unless the share `is_exact`, a row need not be in the target.
    pub fn of(steps: impl Iterator<Item = (Step<'a>, bool)>, target: &Target, is_exact: bool) -> Self {
        let layout = &target.layout;
        let (width, key) = (layout.columns.len(), layout.key_columns());
        let (mut completed, mut patches) = (RowBatch::new(width), BTreeMap::new());
        let (mut moved, mut unmoved) = (BTreeMap::new(), Vec::new());
        for (own, known) in follow_rows(steps, target).into_iter().filter(|(_, known)| known.is_open) {
            // In a pooled share, an old key may be another table's by now.
            let origin = known.origin.filter(|_| !known.has_stayed && !layout.share.pooled);
            if known.is_whole() {
                known.push(None, &mut completed);
            } else if let Some(origin) = origin {
                unmoved.extend(moved.insert(origin.pick(&key), (own, known)));
            } else if is_exact && known.has_stayed && known.missing().all(|at| !layout.columns[at].generated) {
                let columns: Vec<_> = (0..width).filter(|column| known.holders[*column].is_some()).collect();
                known.push(None, patches.entry(columns).or_insert_with(|| RowBatch::new(width)));
            } else {
                unmoved.push((own, known));
            }
        }
        Self { key, completed, patches, moved, unmoved }
    }

    /// Takes out of `deletes` the rows that `write_lookups` still has to read. It deletes them itself.
    pub fn spare_origins(&self, deletes: &mut Vec<Row<'a>>) {
        deletes.retain(|row| !self.moved.contains_key(&row.pick(&self.key)));
    }

    pub fn patches(&self) -> impl Iterator<Item = Operation<'_>> {
        self.patches.iter().map(|(columns, rows)| Operation::Patch(columns, rows.rows().collect()))
    }

    pub fn completed(&self) -> impl Iterator<Item = Row<'_>> {
        self.completed.rows()
    }

    pub fn needs_lookups(&self) -> bool {
        !self.moved.is_empty() || !self.unmoved.is_empty()
    }

    /// A few rows at a time. One that stands on another's new key is lifted out first, and written in the next round.
    pub async fn write_lookups(&self, lookup: Lookup<'_>, txn: &mut Txn<'_>) -> Result<()> {
        let mut waiting: BTreeMap<_, _> = self.moved.iter().map(|(old, row)| (old, Sought::new(row))).collect();
        let mut lifted = Vec::new();
        while !lifted.is_empty() || !waiting.is_empty() {
            let more = std::iter::from_fn(|| waiting.pop_first()).take(LOOKUPS_AT_ONCE - lifted.len());
            let mut more: Vec<_> = more.map(|(_, row)| row).collect();
            let count = lifted.len() + more.len();
            let in_the_way: Vec<_> = lifted.iter().chain(&more).filter_map(|row| waiting.remove(row.key)).collect();
            more.extend(in_the_way);
            lift(&mut more, lookup.binding, txn).await?;
            lifted.append(&mut more);
            let next = lifted.split_off(count);
            lookup.write(&lifted, txn).await?;
            lifted = next;
        }
        let wanted = lookup.wanted(self.unmoved.iter().map(|(_, known)| known));
        let at_once = rows_at_once(&lookup.binding.setup.definition.columns, &wanted);
        for some in self.unmoved.chunks(at_once.clamp(LOOKUPS_AT_ONCE, MOST_LOOKUPS)) {
            lookup.write(&some.iter().map(Sought::new).collect::<Vec<_>>(), txn).await?;
        }
        Ok(())
    }
}

/// Reads the rows from under their old keys, and deletes them there.
async fn lift(rows: &mut [Sought<'_, '_>], binding: &Binding, txn: &mut Txn<'_>) -> Result<()> {
    let origins: Vec<_> = rows.iter().filter_map(|row| row.known.origin).collect();
    let (found, key) = (txn.read_rows(&binding.target, &origins).await?, binding.mapping.layout.key_columns());
    for (row, origin) in rows.iter_mut().zip(&origins) {
        if let Some(own) = found.rows().find(|own| own.pick(&key) == origin.pick(&key)) {
            row.former.insert(RowBatch::new(found.width())).push_row(own);
        }
    }
    txn.write(&binding.changeset([Operation::Delete(origins)])).await?;
    Ok(())
}

/// Reads a table's rows from the source, no older than the checkpoint.
#[derive(Clone, Copy)]
pub struct Lookup<'a> {
    pub context: &'a WorkerContext,
    pub binding: &'a Binding,
    pub checkpoint: &'a Position,
}

impl Lookup<'_> {
    fn wanted<'k>(self, rows: impl Iterator<Item = &'k Known<'k>>) -> Vec<bool> {
        let missing: BTreeSet<_> = rows.flat_map(Known::missing).collect();
        self.binding.mapping.wanted_for(&Vec::from_iter(missing))
    }

    /// A row that neither side has is left out: a later change takes it off this key.
    async fn write(self, sought: &[Sought<'_, '_>], txn: &mut Txn<'_>) -> Result<()> {
        let Self { context, binding, checkpoint } = self;
        let (mapping, key) = (&binding.mapping, binding.mapping.layout.key_columns());
        let mut keys = RowBatch::new(key.len());
        sought.iter().flat_map(|row| row.key).for_each(|value| keys.push(*value));
        let keys = mapping.source_keys(&keys.rows().collect::<Vec<_>>());
        let keys: Vec<_> = keys.rows().collect();
        let wanted = self.wanted(sought.iter().map(|row| row.known));
        // A table is held at its fourth such failure, so the others wait for about a lease.
        let lock_wait = context.sink.lease_timeout / 4;
        let mut control = context.control().await?;
        let found = control.session.look_up_briefly(binding.subject(), &keys, &wanted, checkpoint, lock_wait).await?;
        control.give_back();
        let found = mapping.apply(found)?;
        let found: HashMap<_, _> = found.rows().map(|row| (row.pick(&key), row)).collect();
        let mut rows = RowBatch::new(mapping.layout.columns.len());
        for Sought { key, known, former } in sought {
            if let Some(other) = found.get(*key).copied().or(former.as_ref().map(|former| former.row(0))) {
                known.push(Some(other), &mut rows);
            }
        }
        txn.ledger.keep_alive().await?;
        txn.write(&binding.changeset([Operation::Put(rows.rows().collect())])).await?;
        Ok(())
    }
}
