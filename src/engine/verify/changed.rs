//! A check of only the rows that have changed since an earlier one.

use std::collections::BTreeMap;

use super::keyed::{BYTES_AT_ONCE, SUSPECTS_AT_ONCE};
use super::{Check, Purpose, run};
use crate::api::{Verdict, Verification};
use crate::engine::binding::rows_at_once;
use crate::engine::context::WorkerContext;
use crate::engine::copy::Link;
use crate::engine::row_hash::{self, RowHash, Suspect};
use crate::model::{Result, RowBatch, TargetLayout};
use crate::sink::ledger::TableProgress;

#[derive(Default)]
pub struct ChangedKeys(BTreeMap<RowHash, Suspect>);

impl ChangedKeys {
    /// A key that the log leaves out of a row is in the row before.
    pub fn add(&mut self, layout: &TargetLayout, keys: &RowBatch) {
        for key in keys.rows().filter(|key| key.values().all(|value| value.is_some())) {
            let id = row_hash::hash_key(layout, key);
            self.0.entry(id).or_insert_with(|| Suspect::new(id, key.values()));
        }
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }
}

/// Compares the rows with these keys, or else all, and keeps no result. Extra rows that cannot be looked for do not
/// make it inconclusive.
pub async fn compare(
    context: &WorkerContext,
    link: &mut Link,
    table: &TableProgress,
    keys: Option<&ChangedKeys>,
) -> Result<Verification> {
    let (mut result, purpose) = (Verification::default(), keys.map_or(Purpose::Compare, Purpose::CompareOnly));
    let outcome = run(context, link, table, purpose, &|_, _, _| (), &mut result).await;
    result.verdict = result.differences.verdict();
    match outcome {
        Err(problem) if !result.partial && result.verdict != Verdict::Different => Err(problem),
        _ => Ok(result),
    }
}

impl Check<'_> {
    pub(super) async fn only(&mut self, keys: &ChangedKeys) -> Result<()> {
        self.widest =
            BYTES_AT_ONCE / rows_at_once(&self.binding.setup.definition.columns, &self.binding.mapping.wanted);
        let mut suspects: Vec<_> = keys.0.values().collect();
        // Neighbours in the table share their pages.
        suspects.sort_by_key(|suspect| (suspect.key.first().and_then(|it| it.as_ref().map(Vec::len)), &suspect.key));
        for suspects in suspects.chunks(SUSPECTS_AT_ONCE) {
            self.suspects = suspects.iter().copied().cloned().collect();
            self.settle().await?;
            self.result.rows += suspects.len() as u64;
        }
        Ok(())
    }
}
