//! Finds two rows with the same configured key, where no index of the source rules that out. The second would replace
//! the first in the target, and a delete of either would take both.
//!
//! Once the stream has passed all that the copy saw, the share has exactly the source's rows as of the checkpoint. A
//! row that arrives on a key which the share has is then a twin. Before that it may be the row itself, which the copy
//! has brought ahead, so the table is compared with its source afterwards instead. That looks for twins first.

use std::collections::{HashMap, HashSet};

use super::fold::{LoggedRow, Step};
use crate::engine::admission::Live;
use crate::engine::context::WorkerContext;
use crate::engine::preflight::{check_key, repeated_key};
use crate::model::{Result, Row, TargetLayout};
use crate::sink::SinkSession;
use crate::sink::ledger::Stage;

type Key<'a> = Vec<Option<&'a [u8]>>;

/// How many rows a key has gained since the checkpoint.
struct Balance<'a> {
    row: Row<'a>,
    now: i64,
    /// At the end of any transaction. Inside one, a statement may move rows past each other.
    most: i64,
    least: i64,
}

fn balances<'a>(rows: &[LoggedRow<'a>], key: &[usize]) -> HashMap<Key<'a>, Balance<'a>> {
    let mut balances = HashMap::new();
    for transaction in rows.chunk_by(|a, b| a.transaction == b.transaction) {
        // A key that the log leaves out has not changed.
        let is_known = |step: &Step<'_>| !key.iter().any(|column| step.row().is_unchanged(*column));
        let steps = || transaction.iter().map(|row| row.step).filter(is_known);
        for step in steps() {
            let row = step.row();
            let balance = balances.entry(row.pick(key)).or_insert(Balance { row, now: 0, most: 0, least: 0 });
            balance.now += if matches!(step, Step::Put(_)) { 1 } else { -1 };
        }
        for step in steps() {
            if let Some(balance) = balances.get_mut(&step.row().pick(key)) {
                (balance.most, balance.least) = (balance.most.max(balance.now), balance.least.min(balance.now));
            }
        }
    }
    balances
}

/// The keys that get a row in some changes.
pub struct Arrivals<'a> {
    /// A row for each key that has at some time had one more than at the checkpoint.
    rows: Vec<Row<'a>>,
    /// The keys that have only lost a row.
    left: HashSet<Key<'a>>,
    /// Where the key has text: the rows that end on a key which was free at some time.
    added: Vec<Row<'a>>,
}

impl<'a> Arrivals<'a> {
    /// Fails if the changes themselves have twins.
    pub fn of(rows: &[LoggedRow<'a>], layout: &TargetLayout) -> Result<Self> {
        let key = layout.key_columns();
        let balances = balances(rows, &key);
        if balances.values().any(|balance| balance.most > 1) {
            return Err(repeated_key());
        }
        let rows: Vec<_> = balances.values().filter(|balance| balance.most > 0).map(|balance| balance.row).collect();
        let may_merge = !rows.is_empty() && key.iter().any(|column| layout.columns[*column].kind.encoding().is_some());
        let added = balances.values().filter(|it| may_merge && it.now > it.least).map(|it| it.row).collect();
        let left = balances.into_iter().filter(|(_, it)| it.most == 0 && it.least < 0).map(|(key, _)| key).collect();
        Ok(Self { rows, left, added })
    }

    pub fn may_meet_rows(&self) -> bool {
        !self.rows.is_empty()
    }

    pub fn may_merge(&self) -> bool {
        self.added.len() > 1
    }

    /// Before the changes are written.
    pub async fn confirm_free(&self, table: &Live, sink: &mut SinkSession, context: &WorkerContext) -> Result<()> {
        let (binding, key) = (&table.binding, table.binding.mapping.layout.key_columns());
        // The target takes `bob` for `BOB`, which is no twin of a row that it replaces.
        if sink.read_rows(&binding.target, &self.rows).await?.rows().all(|row| self.left.contains(&row.pick(&key))) {
            return Ok(());
        }
        if binding.owns_share() && table.stage != Stage::Uncopied {
            return Err(repeated_key());
        }
        // The row in the way may be one that the target had before.
        let mut control = context.control().await?;
        check_key(control.session.as_mut(), binding.subject(), &binding.mapping).await?;
        control.give_back();
        Ok(())
    }

    /// After they are written: only the target knows which spellings of a key it takes for one.
    pub async fn confirm_apart(&self, table: &Live, sink: &mut SinkSession) -> Result<()> {
        let found = sink.read_rows(&table.binding.target, &self.added).await?;
        let key = table.binding.mapping.layout.key_columns();
        let distinct: HashSet<_> = found.rows().map(|row| row.pick(&key)).collect();
        if distinct.len() < self.added.len() { Err(repeated_key()) } else { Ok(()) }
    }
}
