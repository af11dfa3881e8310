//! Finds two rows with the same configured key, where no index of the source rules that out. The second would replace
//! the first in the target, and a delete of either would take both.
//!
//! Once the stream has passed all that the copy saw, the share has exactly the source's rows as of the checkpoint. A
//! row that arrives on a key which the share has is then a twin. Before that it may be the row itself, which the copy
//! has brought ahead, so the table is compared with its source afterwards instead. That looks for twins first.

use std::collections::{HashMap, HashSet};

use super::changes::Run;
use super::fold::Step;
use crate::engine::admission::Live;
use crate::engine::preflight::{check_key, repeated_key};
use crate::model::{Damage, Result, Row};
use crate::sink::ledger::{Ledger, Stage};

type Key<'a> = Vec<Option<&'a [u8]>>;

/// How many rows a key has gained since the checkpoint.
struct Balance<'a> {
    row: Row<'a>,
    now: i64,
    /// At the end of any transaction. Inside one, a statement may move rows past each other.
    most: i64,
    least: i64,
}

fn key_of<'a>(row: Row<'a>, key: &[usize]) -> Key<'a> {
    key.iter().map(|column| row.get(*column)).collect()
}

/// Each step comes with the number of its transaction.
fn balances<'a>(steps: &[(u64, Step<'a>)], key: &[usize]) -> HashMap<Key<'a>, Balance<'a>> {
    let mut balances = HashMap::new();
    for transaction in steps.chunk_by(|a, b| a.0 == b.0) {
        // A key that the log leaves out has not changed.
        let is_known = |step: &Step<'_>| !key.iter().any(|column| step.row().is_gap(*column));
        let steps = || transaction.iter().map(|(_, step)| *step).filter(is_known);
        for step in steps() {
            let row = step.row();
            let balance = balances.entry(key_of(row, key)).or_insert(Balance { row, now: 0, most: 0, least: 0 });
            balance.now += if matches!(step, Step::Put(_)) { 1 } else { -1 };
        }
        for step in steps() {
            if let Some(balance) = balances.get_mut(&key_of(step.row(), key)) {
                (balance.most, balance.least) = (balance.most.max(balance.now), balance.least.min(balance.now));
            }
        }
    }
    balances
}

/// Before the steps are written. Gives the rows that they add, if those are still to be counted by [`confirm_apart`].
pub async fn look_out<'a>(
    table: &Live,
    steps: &[(u64, Step<'a>)],
    ledger: &mut Ledger,
    run: Run<'_>,
) -> Result<Vec<Row<'a>>> {
    let (binding, key) = (&table.binding, table.binding.mapping.layout.key_columns());
    let record = ledger.table(binding.id).await?;
    if !record.is_some_and(|it| it.is_copied() && it.seen.is_none_or(|seen| run.checkpoint.covers(&seen))) {
        let damage = Damage { wrong_rows: true, extra_rows: false };
        ledger.request_mend(binding.id, damage, "it changed during its copy, and no index enforces its key").await?;
        return Ok(Vec::new());
    }
    let balances = balances(steps, &key);
    let arrivals: Vec<_> = balances.values().filter(|balance| balance.most > 0).collect();
    if arrivals.iter().any(|balance| balance.most > 1) {
        return Err(repeated_key());
    }
    if arrivals.is_empty() {
        return Ok(Vec::new());
    }
    let rows: Vec<_> = arrivals.iter().map(|balance| balance.row).collect();
    let found = ledger.sink().read_rows(&binding.target, &rows).await?;
    // The target takes `bob` for `BOB`, which is no twin of a row that it replaces.
    let has_left = |row: Row<'_>| balances.get(&key_of(row, &key)).is_some_and(|it| it.most == 0 && it.least < 0);
    if !found.rows().all(has_left) {
        if binding.owns_share() && table.stage != Stage::Uncopied {
            return Err(repeated_key());
        }
        // The row in the way may be one that the target had before.
        let mut control = run.crew.control().await?;
        check_key(control.session.as_mut(), binding.subject(), &binding.mapping).await?;
        control.give_back();
    }
    let is_text = |column: &usize| binding.mapping.layout.columns[*column].kind.encoding().is_some();
    let added = balances.values().filter(|balance| balance.now > balance.least).map(|balance| balance.row);
    Ok(if key.iter().any(is_text) { added.collect() } else { Vec::new() })
}

/// After they are written: only the target knows which spellings of a key it takes for one.
pub async fn confirm_apart(table: &Live, added: &[Row<'_>], ledger: &mut Ledger) -> Result<()> {
    if added.len() < 2 {
        return Ok(());
    }
    let (found, key) =
        (ledger.sink().read_rows(&table.binding.target, added).await?, table.binding.mapping.layout.key_columns());
    let distinct: HashSet<_> = found.rows().map(|row| key_of(row, &key)).collect();
    if distinct.len() < added.len() { Err(repeated_key()) } else { Ok(()) }
}
