//! Turns a round of a batch into changesets. Nothing here does I/O.
//!
//! Most rounds are one changeset. A table that needs an answer from a server in between parts it into stages.

use super::fold::{LoggedRow, Step, fold, net};
use super::twins::Arrivals;
use super::unchanged::{self, UnchangedValues};
use crate::model::{Result, Row};
use crate::sink::{Changeset, Operation, Target};

/// What a share has of its table.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Contents {
    /// It may lack rows, or have newer ones than the stream.
    Copying,
    /// Only the rows that the stream has brought, as of the checkpoint.
    Streamed,
    /// All rows, as of the checkpoint.
    Exact,
}

/// What the plan must know of a table.
#[derive(Clone, Copy)]
pub struct TableFacts<'a> {
    pub id: i64,
    pub target: &'a Target,
    pub key_is_enforced: bool,
    pub has_uncertain_labels: bool,
    pub contents: Contents,
}

/// The net effect of one table's changes.
pub struct TableEffect<'a> {
    facts: TableFacts<'a>,
    is_truncated: bool,
    /// Put before the deletes, where those only mark rows.
    last_values: Vec<Row<'a>>,
    deletes: Vec<Row<'a>>,
    upserts: Vec<Row<'a>>,
    /// With no key nothing can be folded, and the order counts.
    in_order: Vec<Step<'a>>,
    unchanged: Option<UnchangedValues<'a>>,
    arrivals: Option<Arrivals<'a>>,
}

/// What must be asked of a server between two changesets.
pub enum Question<'a> {
    /// Whether the share already has a row on a key that is about to get one.
    Twins(&'a Arrivals<'a>),
    /// The values that updates have kept, and that neither the log nor the batch has.
    Lookups(&'a UnchangedValues<'a>),
    /// Whether the rows that were just put have their real labels.
    Labels(Vec<Row<'a>>),
    /// Whether the target has taken two new keys for one.
    Spellings(&'a Arrivals<'a>),
}

#[derive(Default)]
pub struct Stage<'a> {
    pub changeset: Changeset<'a>,
    /// It follows the changeset, and comes with the id of its table.
    pub question: Option<(i64, Question<'a>)>,
}

impl<'a> TableEffect<'a> {
    /// `rows` come after the truncation, if there was one.
    pub fn new(
        facts: TableFacts<'a>,
        is_truncated: bool,
        rows: &[LoggedRow<'a>],
        has_unchanged_values: bool,
    ) -> Result<Self> {
        let (layout, key) = (&facts.target.layout, facts.target.layout.key_columns());
        let (last_values, deletes, upserts, in_order, unchanged, arrivals) = Default::default();
        let mut effect = Self { facts, is_truncated, last_values, deletes, upserts, in_order, unchanged, arrivals };
        let steps: Vec<_> = if facts.key_is_enforced || key.is_empty() {
            rows.iter().map(|row| row.step).collect()
        } else {
            effect.arrivals = (facts.contents != Contents::Copying).then(|| Arrivals::of(rows, layout)).transpose()?;
            let transactions = rows.chunk_by(|a, b| a.transaction == b.transaction);
            transactions.flat_map(|own| net(own.iter().map(|row| row.step))).collect()
        };
        if key.is_empty() {
            return Ok(Self { in_order: steps, ..effect });
        }
        let mut folded = fold(&steps, &key);
        if has_unchanged_values {
            let paired = steps.iter().copied().zip(rows.iter().map(|row| row.follows_directly));
            let unchanged =
                effect.unchanged.insert(UnchangedValues::of(paired, facts.target, facts.contents == Contents::Exact));
            unchanged.spare_origins(&mut folded.deletes);
            folded.upserts.retain(|row| !unchanged::is_in(*row));
        }
        folded.last_values.retain(|row| layout.system.marks_deletes && !unchanged::is_in(*row));
        Ok(Self { last_values: folded.last_values, deletes: folded.deletes, upserts: folded.upserts, ..effect })
    }
}

#[derive(Default)]
struct Stages<'a> {
    done: Vec<Stage<'a>>,
    open: Changeset<'a>,
}

impl<'a> Stages<'a> {
    fn write(&mut self, table: TableFacts<'a>, operations: impl IntoIterator<Item = Operation<'a>>) {
        self.open.add(table.id, table.target, operations);
    }

    fn ask(&mut self, table: TableFacts<'a>, question: Option<Question<'a>>) {
        if let Some(question) = question {
            self.done.push(Stage { changeset: std::mem::take(&mut self.open), question: Some((table.id, question)) });
        }
    }

    fn put(&mut self, table: TableFacts<'a>, rows: Vec<Row<'a>>) {
        let labels = (table.has_uncertain_labels && !rows.is_empty()).then(|| Question::Labels(rows.clone()));
        self.write(table, [Operation::Put(rows)]);
        self.ask(table, labels);
    }
}

pub fn plan<'a>(tables: &'a [TableEffect<'a>]) -> Vec<Stage<'a>> {
    let mut stages = Stages::default();
    // In a share that several tables write, a row may move from one to another. So all their deletes go first.
    for table in tables.iter().filter(|table| table.facts.target.layout.share.pooled) {
        stages.put(table.facts, table.last_values.clone());
        stages.write(table.facts, [Operation::Delete(table.deletes.clone())]);
    }
    for TableEffect { facts, is_truncated, last_values, deletes, upserts, in_order, unchanged, arrivals } in tables {
        let (table, mut upserts) = (*facts, upserts.clone());
        stages.write(table, is_truncated.then_some(Operation::Clear));
        for steps in in_order.chunk_by(|a, b| matches!((a, b), (Step::Put(_), Step::Put(_)))) {
            match steps {
                [Step::Remove(row)] => stages.write(table, [Operation::DeleteOne(*row)]),
                puts => stages.put(table, puts.iter().map(|step| step.row()).collect()),
            }
        }
        stages.ask(table, arrivals.as_ref().filter(|it| it.may_meet_rows()).map(Question::Twins));
        if !table.target.layout.share.pooled {
            stages.put(table, last_values.clone());
            stages.write(table, [Operation::Delete(deletes.clone())]);
        }
        if let Some(unchanged) = unchanged {
            stages.write(table, unchanged.patches());
            // Before any other row is put on a key that a moved row has left.
            stages.ask(table, unchanged.needs_lookups().then_some(Question::Lookups(unchanged)));
            upserts.extend(unchanged.completed());
        }
        stages.put(table, upserts);
        stages.ask(table, arrivals.as_ref().filter(|it| it.may_merge()).map(Question::Spellings));
    }
    stages.done.push(Stage { changeset: stages.open, question: None });
    stages.done
}
