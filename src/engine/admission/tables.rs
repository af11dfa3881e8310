//! The tables that the stream watches.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::engine::binding::Binding;
use crate::model::{Position, TableDefinition, TableName, TransactionId};
use crate::sink::ledger::Stage;

const FIRST_RETRY: Duration = Duration::from_secs(15);
const LAST_RETRY: Duration = Duration::from_hours(1);

/// A table whose changes are applied.
pub struct Live {
    pub binding: Binding,
    pub since: Option<Position>,
    /// As of its admission.
    pub stage: Stage,
    pub revision: i64,
}

impl Live {
    pub fn name(&self) -> &TableName {
        &self.binding.setup.definition.name
    }

    /// Whether it has no row identity, and was admitted before its copy was complete.
    pub fn is_copied_whole(&self) -> bool {
        matches!(self.stage, Stage::Keyless | Stage::Replaying)
    }

    /// False where the copy has this transaction.
    pub fn needs(&self, transaction: &TransactionId) -> bool {
        !self.since.as_ref().is_some_and(|since| since.contains(transaction))
    }

    /// Whether its definition is from before this transaction.
    pub fn is_older_than(&self, transaction: &TransactionId) -> bool {
        self.needs(transaction) && !self.binding.setup.described_at.as_ref().is_some_and(|it| it.contains(transaction))
    }
}

#[derive(Default)]
pub struct Tables {
    pub live: HashMap<TableName, Arc<Live>>,
    /// Out of the spec, but still whole. The first change that passes makes one stale.
    pub parked: HashMap<TableName, i64>,
    /// Those whose indexes in the source are to be looked at.
    pub reindexed: HashSet<TableName>,
    /// Of what the source last listed, where it must be asked again and again.
    pub index_digests: HashMap<TableName, u32>,
    failures: HashMap<TableName, Failure>,
}

/// A hold that only a new copy can test. That is costly, so it is tried ever more rarely.
struct Failure {
    table: Arc<Live>,
    at: Instant,
    pause: Duration,
}

impl Tables {
    pub fn add(&mut self, table: Arc<Live>) {
        self.reindexed.insert(table.name().clone());
        self.live.insert(table.name().clone(), table);
    }

    pub fn remove(&mut self, name: &TableName) {
        self.index_digests.remove(name);
        self.live.remove(name);
        self.parked.remove(name);
    }

    /// Removes a table that was held while it ran.
    pub fn fail(&mut self, name: &TableName) {
        let Some(table) = self.live.remove(name) else { return };
        let recent = self.failures.get(name).filter(|failure| failure.at.elapsed() < failure.pause + LAST_RETRY);
        let pause = recent.map_or(FIRST_RETRY, |failure| (failure.pause * 2).min(LAST_RETRY));
        self.failures.insert(name.clone(), Failure { table, at: Instant::now(), pause });
    }

    pub fn has_failed(&self, name: &TableName) -> bool {
        self.failures.contains_key(name)
    }

    /// The target that a table failed on, unless its pause is over or the table has been altered since.
    pub fn resting(&self, definition: &TableDefinition) -> Option<&TableDefinition> {
        let failure = self.failures.get(&definition.name).filter(|failure| failure.at.elapsed() < failure.pause)?;
        (failure.table.binding.setup.definition == *definition).then_some(&failure.table.binding.target.table)
    }
}
