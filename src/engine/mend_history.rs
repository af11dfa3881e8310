//! When each table was last mended, and when it may be again.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::api::Verdict;
use crate::model::TableName;
use crate::sink::ledger::TableProgress;

/// A table that needs mending all the time is compared for at most a fifth of it.
const REST_PER_EFFORT: u32 = 4;
const SHORTEST_REST: Duration = Duration::from_secs(1);

/// What this worker has done about each table's requests. The monitor reads it.
#[derive(Default)]
pub struct MendHistory(Mutex<HashMap<TableName, Attempts>>);

struct Attempts {
    /// All that was asked before this has been mended.
    mended_as_of: Option<Instant>,
    /// Since when the oldest request that is still open has been known.
    open_since: Instant,
    not_before: Instant,
    failures: u32,
}

impl MendHistory {
    fn attempts(&self) -> MutexGuard<'_, HashMap<TableName, Attempts>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives how long the oldest request has waited.
    pub fn note_requests(&self, tables: &[TableProgress], now: Instant) -> Option<Duration> {
        let (mut all, mut oldest) = (self.attempts(), None);
        for table in tables {
            if table.awaits_mend() {
                let new = || Attempts { mended_as_of: None, open_since: now, not_before: now, failures: 0 };
                oldest = oldest.max(Some(now - all.entry(table.name.clone()).or_insert_with(new).open_since.min(now)));
            } else if let Some(attempts) = all.get_mut(&table.name) {
                attempts.open_since = now;
            }
        }
        oldest
    }

    /// Whether all that was asked for the table before `moment` has been done.
    pub fn has_mended(&self, table: &TableProgress, moment: Instant) -> bool {
        !table.awaits_mend() || self.attempts().get(&table.name).is_some_and(|it| it.mended_as_of >= Some(moment))
    }

    pub fn is_due(&self, table: &TableProgress, now: Instant) -> bool {
        table.awaits_mend()
            && table.is_copied()
            && self.attempts().get(&table.name).is_some_and(|it| it.not_before <= now)
    }

    /// Gives the failures in a row. `asked` is when the request was read, and `effort` how long rows were read.
    pub fn note_attempt(&self, name: &TableName, asked: Instant, effort: Duration, verdict: Verdict) -> u32 {
        let mut all = self.attempts();
        let Some(attempts) = all.get_mut(name) else { return 0 };
        attempts.not_before = Instant::now() + SHORTEST_REST.max(effort * REST_PER_EFFORT);
        match verdict {
            Verdict::Equal | Verdict::Repaired => {
                (attempts.mended_as_of, attempts.open_since, attempts.failures) = (Some(asked), asked, 0);
            }
            Verdict::Different => attempts.failures += 1,
            Verdict::Inconclusive => {}
        }
        attempts.failures
    }
}
