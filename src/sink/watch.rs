//! What a worker knows of its targets, which other people may change or lock at any time.
//!
//! A statement is built for a definition, and could do harm under another: a new unique key makes an upsert overwrite
//! a stranger's row, and a narrower type rounds. So the first write to a target in each transaction also locks the
//! definition and reads its stamp, in the same round trip. Nothing commits unless that is the stamp of the sighting
//! that the statement was built for.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use super::{Sink, Target};
use crate::model::{Problem, Reason, Result, TableDefinition, TableName, TargetName};

/// A frozen worker loses its locks after a lease, and must get no table held. So a write waits this much longer.
const BEYOND_LEASE: Duration = Duration::from_secs(5);
/// The target's readers queue behind an ALTER that waits, so it gives way after this long, for as long again.
pub const ALTER_WAIT: Duration = Duration::from_secs(2);
/// Between two rounds of probes for locks.
const PROBE_PAUSE: Duration = Duration::from_secs(3);

pub fn lock_wait(lease_seconds: u64) -> u64 {
    lease_seconds + BEYOND_LEASE.as_secs()
}

/// A target as it was last described.
#[derive(Clone)]
pub struct Sighting {
    /// Changes with all that a write depends on. It was read no later than the rest.
    pub stamp: String,
    pub table: TableDefinition,
    pub traits: Traits,
}

/// What no definition shows.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Traits {
    /// Differs for a table that was created again, where the server tells.
    pub id: u64,
    /// What can change a row with no error, as far as the catalog shows it. Each reads like `trigger audit`.
    pub meddlers: Vec<String>,
    /// Some of a write's checks may be put off until the commit.
    pub may_defer: bool,
}

/// A statement that waited in vain for a lock, with the input that it takes.
pub struct Blocked {
    pub statement: Vec<u8>,
    pub input: Vec<u8>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum LockState {
    #[default]
    Unknown,
    Locked,
    /// A probe has just got the lock.
    Freed,
}

#[derive(Default)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent")]
struct Notes {
    sighting: Option<Arc<Sighting>>,
    /// This worker has committed a row, and deleted none since.
    has_rows: bool,
    /// A transaction has begun to write to it, and none has committed since.
    has_open_writes: bool,
    has_fired_triggers: bool,
    has_hidden_warnings: bool,
    /// The last insert that could tell has run no trigger.
    inserts_plainly: bool,
    /// A write has failed in a way that only a step on its own can settle.
    has_refused: bool,
    /// Its deferred triggers and constraints run after each write, where what they do can be laid at its door.
    checks_early: bool,
    blocked: Option<Arc<Blocked>>,
    is_freed: bool,
}

/// A sink's sessions share one.
#[derive(Clone, Default)]
pub struct Watch {
    targets: Arc<Mutex<HashMap<TargetName, Notes>>>,
    /// Held by the one task that probes for locks.
    probing: Arc<tokio::sync::Mutex<()>>,
}

impl Watch {
    fn with<T>(&self, table: &TargetName, work: impl FnOnce(&mut Notes) -> T) -> T {
        work(self.targets.lock().unwrap_or_else(PoisonError::into_inner).entry(table.clone()).or_default())
    }

    pub(super) fn saw(&self, table: &TargetName, sighting: Option<Sighting>) {
        self.with(table, |notes| notes.sighting = sighting.map(Arc::new));
    }

    pub(super) fn sighting(&self, table: &TargetName) -> Option<Arc<Sighting>> {
        self.with(table, |notes| notes.sighting.clone())
    }

    pub(super) fn expect_no_rows(&self, target: &Target) {
        self.with(name(target), |notes| notes.has_rows = false);
    }

    /// In a pooled share, other workers delete the rows that this one wrote.
    pub(super) fn expects_rows(&self, target: &Target) -> bool {
        !target.layout.share.pooled && self.with(name(target), |notes| notes.has_rows)
    }

    pub(super) fn inserts_plainly(&self, target: &Target) -> bool {
        self.with(name(target), |notes| notes.inserts_plainly)
    }

    pub(super) fn note_insert(&self, target: &Target, is_meddled: bool) {
        self.with(name(target), |notes| notes.inserts_plainly = !is_meddled);
    }

    /// Whether its writes have shown that they need checks between statements.
    pub(super) fn is_troublesome(&self, target: &Target) -> bool {
        self.with(name(target), |notes| notes.has_refused) || self.may_change_rows(target)
    }

    pub(super) fn note_trouble(&self, target: &Target) {
        self.with(name(target), |notes| notes.has_refused = true);
    }

    /// Whether its writes have shown that they must be read back.
    pub(super) fn may_change_rows(&self, target: &Target) -> bool {
        self.with(name(target), |notes| notes.has_fired_triggers || notes.has_hidden_warnings)
    }

    pub(super) fn has_hidden_warnings(&self, target: &Target) -> bool {
        self.with(name(target), |notes| notes.has_hidden_warnings)
    }

    pub(super) fn note_hidden_warnings(&self, target: &Target) {
        self.with(name(target), |notes| notes.has_hidden_warnings = true);
    }

    /// Says whether an earlier write may have been undone, or still be open.
    pub(super) fn begin_writes(&self, target: &Target) -> bool {
        self.with(name(target), |notes| std::mem::replace(&mut notes.has_open_writes, true))
    }

    pub(super) fn note_triggers(&self, target: &Target, have_fired: bool) {
        self.with(name(target), |notes| notes.has_fired_triggers = have_fired);
    }

    /// Keeps the statement to probe with, and gives the hold. `holders` is a query that lists the sessions at fault.
    pub(super) fn block(&self, target: &Target, probe: Blocked, holders: &str) -> Problem {
        self.with(name(target), |notes| notes.blocked = Some(Arc::new(probe)));
        Reason::TargetLocked.because(format!(
            "another session keeps a lock on target {}, with an open transaction or a long statement. The table goes \
             on by itself once that ends. To find the session, run on the sink: {holders}",
            target.layout.share.target
        ))
    }

    fn blocked(&self) -> Vec<(TargetName, Arc<Blocked>)> {
        let targets = self.targets.lock().unwrap_or_else(PoisonError::into_inner);
        targets.iter().filter_map(|(table, notes)| Some((table.clone(), notes.blocked.clone()?))).collect()
    }

    fn free(&self, table: &TargetName) {
        self.with(table, |notes| (notes.blocked, notes.is_freed) = (None, true));
    }

    /// `Freed` is told once.
    pub fn take_lock_state(&self, table: &TargetName) -> LockState {
        self.with(table, |notes| match (&notes.blocked, std::mem::take(&mut notes.is_freed)) {
            (Some(_), _) => LockState::Locked,
            (None, true) => LockState::Freed,
            (None, false) => LockState::Unknown,
        })
    }
}

/// Finds out which of the targets that were locked are free again. It returns at once if another call is at it.
pub async fn probe_locks(sink: &Sink) -> Result<()> {
    let watch = &sink.watch;
    let Ok(_probing) = watch.probing.try_lock() else { return Ok(()) };
    let mut session = sink.connect().await?;
    for (table, blocked) in watch.blocked() {
        if !session.is_still_blocked(&blocked).await? {
            watch.free(&table);
        }
    }
    drop(session);
    tokio::time::sleep(PROBE_PAUSE).await;
    Ok(())
}

/// What a statement does to the number of a target's rows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Adds,
    Keeps,
    Removes,
}

struct Touched {
    sighting: Arc<Sighting>,
    is_proven: bool,
    checks_early: bool,
    last_effect: Effect,
}

/// One session's part: the targets of its open transaction.
pub struct Guard {
    pub watch: Watch,
    touched: HashMap<TargetName, Touched>,
}

impl Guard {
    pub fn new(watch: Watch) -> Self {
        Self { watch, touched: HashMap::new() }
    }

    /// The sighting that this transaction goes by. `None` if the target must be described first.
    pub fn sighting(&mut self, target: &Target) -> Option<Arc<Sighting>> {
        if let Some(touched) = self.touched.get(name(target)) {
            return Some(touched.sighting.clone());
        }
        let sighting = self.watch.sighting(name(target))?;
        let touched = Touched {
            sighting: sighting.clone(),
            is_proven: false,
            checks_early: self.watch.with(name(target), |notes| notes.checks_early),
            last_effect: Effect::Keeps,
        };
        self.touched.insert(name(target).clone(), touched);
        Some(sighting)
    }

    pub fn checks_early(&self, target: &Target) -> bool {
        self.touched.get(name(target)).is_some_and(|touched| touched.checks_early)
    }

    /// The tables of this transaction that may have put something off until the commit.
    pub fn deferring(&self) -> Vec<&TableName> {
        let defers = |it: &&Touched| it.is_proven && it.sighting.traits.may_defer && !it.checks_early;
        self.touched.values().filter(defers).map(|touched| &touched.sighting.table.name).collect()
    }

    /// From now on, for those tables.
    pub fn check_early(&self) {
        for (table, touched) in &self.touched {
            self.watch.with(table, |notes| notes.checks_early |= touched.sighting.traits.may_defer);
        }
    }

    /// Before this session alters the target, or to have it described again.
    pub fn forget(&mut self, target: &Target) {
        self.touched.remove(name(target));
        self.watch.saw(name(target), None);
    }

    pub fn is_proven(&self, target: &Target) -> bool {
        self.touched.get(name(target)).is_some_and(|touched| touched.is_proven)
    }

    pub fn note_effect(&mut self, target: &Target, effect: Effect) {
        if effect == Effect::Removes {
            self.watch.expect_no_rows(target);
        }
        if let Some(touched) = self.touched.get_mut(name(target)).filter(|_| effect != Effect::Keeps) {
            touched.last_effect = effect;
        }
    }

    pub fn prove(&mut self, target: &Target) {
        self.touched.get_mut(name(target)).into_iter().for_each(|touched| touched.is_proven = true);
    }

    pub fn end_transaction(&mut self, has_committed: bool) {
        for (table, Touched { last_effect, .. }) in self.touched.drain() {
            if has_committed && last_effect != Effect::Keeps {
                self.watch.with(&table, |notes| {
                    (notes.has_rows, notes.has_open_writes) = (last_effect == Effect::Adds, false);
                });
            }
        }
    }
}

fn name(target: &Target) -> &TargetName {
    &target.layout.share.target
}
