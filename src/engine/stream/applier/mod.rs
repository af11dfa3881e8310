//! Turns source transactions into sink transactions.
//!
//! Whole source transactions are gathered into a batch, which commits together with the checkpoint. One that outgrows
//! the batch gets a sink transaction of its own, which stays open from piece to piece. What the applier remembers
//! changes only after a commit, so any failure may simply start the stream again from the ledger.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use super::batch::Batch;
use super::cascade::{self, Graph, Mends};
use super::changes::{Pass, Run};
use super::effects::{self, Effect};
use crate::api::Mode;
use crate::engine::admission::{Admission, resync_required};
use crate::engine::binding::prepare_by;
use crate::engine::crew::{Crew, Place};
use crate::engine::evolution;
use crate::engine::retries::Work;
use crate::model::{Mark, Position, Problem, Reason, Result, Severity, TableName};
use crate::sink::ledger::Ledger;
use crate::source::{ChangeKind, Item, Outcome, Piece, Scope};

mod catalog;
mod foreign_keys;
mod two_phase;

const DEADLOCK_RETRIES: u32 = 8;

pub struct Applier<'a> {
    crew: &'a Crew,
    pub ledger: Ledger,
    pub admission: &'a mut Admission,
    graph: Graph,
    batch: Batch,
    /// The position before the batch's first cascade.
    before_cascades: Position,
    /// The tables that had an open claim when the sink transaction began.
    claimed: Vec<i64>,
    checkpoint: Position,
    /// After the last whole transaction that was taken.
    position: Position,
    time: Option<SystemTime>,
    /// The transaction of which only some pieces were taken.
    unfinished: Option<Mark>,
    /// The sink transaction is open, and holds this many changes.
    written: Option<u64>,
    prepared_events: u64,
    /// Something other than a ledger's own transactions lies between the checkpoint and the position.
    pub has_news: bool,
}

/// A failure, with the table whose rows were being written.
pub struct Fault(pub Option<(i64, TableName)>, pub Problem);

impl From<Problem> for Fault {
    fn from(problem: Problem) -> Self {
        Self(None, problem)
    }
}

impl<'a> Applier<'a> {
    pub fn new(crew: &'a Crew, ledger: Ledger, admission: &'a mut Admission, checkpoint: Position) -> Self {
        Self {
            crew,
            ledger,
            admission,
            graph: Graph::default(),
            batch: Batch::default(),
            before_cascades: checkpoint.clone(),
            claimed: Vec::new(),
            position: checkpoint.clone(),
            checkpoint,
            time: None,
            unfinished: None,
            written: None,
            prepared_events: 0,
            has_news: false,
        }
    }

    pub fn position(&self) -> &Position {
        &self.position
    }

    pub fn is_between_transactions(&self) -> bool {
        self.unfinished.is_none()
    }

    /// Call it right after `flush`.
    pub fn place(&self) -> Place {
        Place { checkpoint: self.checkpoint.clone(), applied: self.position.clone(), time: self.time }
    }

    pub fn rotate(&mut self, start: Option<&Position>) {
        if let Some(start) = start {
            self.position.merge(start);
        }
    }

    /// Says whether the batch should be flushed before more is taken.
    pub async fn take(&mut self, piece: Piece) -> Result<bool> {
        let is_ledgers = |item: &Item| matches!(item, Item::Rows(event) if event.table().is_ledger());
        self.has_news |= piece.items.is_empty() || !piece.items.iter().all(is_ledgers);
        let is_first = self.unfinished.is_none();
        if is_first && !piece.finished {
            self.flush(false).await?;
        }
        if is_first && self.crew.job.spec.mode == Mode::StreamOnly {
            self.admit_created(&piece.items).await?;
        }
        self.meet_descriptions(&piece).await?;
        match &piece.outcome {
            Outcome::Commit => self.apply(&piece.mark, &piece.items).await?,
            Outcome::Prepare(name) => self.prepare(name, &piece.mark, &piece.items).await?,
            Outcome::CommitPrepared(name) => self.commit_prepared(name, &piece.mark).await?,
            Outcome::RollbackPrepared(name) => self.batch.keep(name, None),
        }
        if !piece.finished {
            return self.go_on(piece.mark).await.map(|()| false);
        }
        self.unfinished = None;
        self.batch.transaction += 1;
        self.position.advance(&piece.mark);
        self.time = Some(piece.time);
        Ok(self.written.is_some() || self.batch.is_full() || self.batch.upsets_tables())
    }

    async fn apply(&mut self, mark: &Mark, mut items: &[Item]) -> Result<()> {
        self.admission.note_column_changes(&mut self.ledger, mark, items).await?;
        let record = match items.last() {
            Some(Item::Altered(name, _)) => self.ledger.table(self.ledger.table_id(name)).await?,
            _ => None,
        };
        let mut refusals = self.follow_foreign_keys(mark, items).await?;
        let changes = |item: &Item| matches!(item, Item::Rows(rows) if rows.kind() != ChangeKind::Insert && !rows.table().is_ledger());
        self.graph.changes += u64::from(items.iter().any(changes));
        loop {
            let known = (&self.admission.roster, &self.graph);
            let (mut effects, rest) = effects::of_items(known, mark, items, record.as_ref(), &self.crew.job.spec);
            effects.append(&mut refusals);
            if rest.is_empty() {
                return self.add(mark, effects).await;
            }
            if self.unfinished.is_none() {
                self.flush(false).await?;
            }
            self.add(mark, effects).await?;
            self.go_on(mark.clone()).await?;
            items = rest;
        }
    }

    /// With no copy to bring them, the rows of a `CREATE TABLE ... SELECT` must find their table in the stream.
    async fn admit_created(&mut self, items: &[Item]) -> Result<()> {
        for (place, item) in items.iter().enumerate() {
            let new = match (item, items.get(place + 1)) {
                (Item::Created(name), _) => Some(name),
                (Item::Described(it), Some(Item::Rows(rows))) => Some(&it.name).filter(|name| *name == rows.table()),
                _ => None,
            };
            if let Some(name) = new
                && !self.admission.roster.live.contains_key(name)
            {
                self.flush(false).await?;
                self.admission.admit_some(&mut self.ledger, vec![name.clone()], Some(&self.position)).await?;
                self.enrol_tables().await?;
            }
        }
        Ok(())
    }

    /// Fails if this worker has been replaced, or the sink restored from a backup.
    pub async fn confirm_checkpoint(&mut self) -> Result<()> {
        self.ledger.open_claims(&self.checkpoint).await.map(drop)
    }

    /// More of this transaction follows.
    async fn go_on(&mut self, mark: Mark) -> Result<()> {
        self.unfinished = Some(mark);
        if self.batch.is_full() {
            self.write().await?;
        }
        Ok(())
    }

    async fn add(&mut self, mark: &Mark, mut effects: Vec<Effect>) -> Result<()> {
        effects.retain(|effect| match effect {
            Effect::Redefined(Scope::Table(name)) => {
                !self.admission.roster.live.contains_key(name) && self.admission.router.route(name).is_some()
            }
            _ => true,
        });
        // A table that stops or changes gets all that came before.
        if self.unfinished.is_none()
            && effects.iter().any(|effect| matches!(effect, Effect::Stale(..) | Effect::Revised(..)))
        {
            self.flush(true).await?;
        }
        for mut effect in effects {
            self.copy_instead_of_holding(&mut effect);
            // Starting again holds the table, and says why.
            if let Effect::Revised(table, setup) = &effect
                && evolution::clash(
                    &mut self.ledger,
                    &table.binding.target,
                    table.binding.id,
                    setup,
                    setup.migration.as_ref(),
                )
                .await?
                .is_some()
            {
                effect = Effect::Stale(table.clone(), None);
            }
            if let Effect::Stale(table, hold) = &effect
                && self.crew.job.spec.mode == Mode::StreamOnly
                && (hold.is_some() || self.ledger.sink().has_rows(&table.binding.target).await?)
            {
                let cause =
                    hold.as_ref().map_or("it was changed in a way that the log does not show", |hold| &hold.message);
                let reason = hold.as_ref().map_or(Reason::SchemaChanged, |hold| hold.reason);
                let message = if cause.contains("spec.resync") {
                    cause.into()
                } else {
                    resync_required(cause, table.revision).message
                };
                return Err(reason.because(message).about(format_args!("table {}", table.name())));
            }
            if matches!(effect, Effect::Cascade(_)) && !self.batch.has_cascades() {
                self.before_cascades.clone_from(&self.position);
            }
            self.batch.add(mark, effect);
        }
        Ok(())
    }

    /// Between transactions: commits the batch. With `save`, the checkpoint is written even if nothing else is.
    pub async fn flush(&mut self, save: bool) -> Result<()> {
        if self.written.is_some() || self.batch.has_writes() || save && self.position != self.checkpoint {
            self.write().await?;
        }
        if self.batch.upsets_tables() {
            self.readmit().await?;
            self.enrol_tables().await?;
        }
        Ok(())
    }

    async fn readmit(&mut self) -> Result<()> {
        let Batch { stale, revised, redefined, .. } = std::mem::take(&mut self.batch);
        for (_, setup) in revised {
            self.admission.migrate(&mut self.ledger, setup.definition.name, &self.position).await?;
        }
        let mut names = Vec::new();
        for (name, hold) in stale.into_values() {
            if let Some(problem) = hold {
                self.crew.reporter.held(&name, &problem);
                self.admission.roster.fail(&name);
            }
            self.admission.roster.remove(&name);
            names.push(name);
        }
        for scope in redefined {
            match scope {
                Scope::Table(name) => names.push(name),
                // A database that is dropped or altered gains no table.
                Scope::Database(_) => {}
                Scope::Everything => return self.admission.admit_all(&mut self.ledger, Some(&self.position)).await,
            }
        }
        names.sort();
        names.dedup();
        self.admission.admit_some(&mut self.ledger, names, Some(&self.position)).await
    }

    /// Writes the batch, again after a deadlock, and without a table that refuses its rows.
    async fn write(&mut self) -> Result<()> {
        let (mut deadlocks, mut has_waited) = (0, false);
        loop {
            let can_repeat = self.written.is_none();
            let Err(Fault(table, problem)) = self.try_write().await else { return Ok(()) };
            let Some((id, name)) = table else { return Err(problem) };
            if problem.reason == Reason::TargetNotFound {
                self.ledger.rollback().await?;
                self.ledger.lose_target_of(id).await?;
                return Err(Reason::Contention.because(problem.message));
            }
            // The lock may be that of a reader whose source has fallen silent. It gives up within two leases.
            if problem.reason == Reason::TargetLocked && can_repeat && self.claimed.contains(&id) && !has_waited {
                self.ledger.rollback().await?;
                has_waited = true;
                continue;
            }
            let problem = self.crew.retries.judge(Work::Stream(id), problem);
            let holds = problem.severity() == Severity::Table && self.crew.job.spec.mode != Mode::StreamOnly;
            if !holds && (problem.reason != Reason::Contention || !can_repeat || deadlocks == DEADLOCK_RETRIES) {
                return Err(problem.about(format_args!("table {name}")));
            }
            self.ledger.rollback().await?;
            self.written = None;
            if !holds {
                deadlocks += 1;
                tokio::time::sleep(Duration::from_millis(fastrand::u64(..4 << deadlocks))).await;
            } else if can_repeat {
                self.batch.drop_changes(id);
                self.batch.stale.insert(id, (name, Some(problem)));
            } else {
                self.ledger.begin_locked().await?;
                self.ledger.mark_stale(id, Some(&problem)).await?;
                self.ledger.commit().await?;
                self.crew.reporter.held(&name, &problem);
                self.admission.roster.fail(&name);
                return Err(Reason::Contention.because(format!("reading a large transaction again without {name}")));
            }
        }
    }

    async fn try_write(&mut self) -> Result<(), Fault> {
        let is_partial = self.written.is_some() || self.unfinished.is_some();
        if self.written.is_none() {
            self.begin().await?;
        }
        let count = self.written.unwrap_or(0) + self.write_rounds(is_partial).await?;
        self.ledger.keep_ancestries(&self.batch.ancestries).await?;
        for (name, event) in &self.batch.prepared {
            match event {
                Some((number, event)) => self.ledger.keep_prepared(name, *number, event).await?,
                None => self.ledger.drop_prepared(Some(name)).await?,
            }
        }
        self.batch.clear_rows();
        if self.unfinished.is_some() {
            self.written = Some(count);
            return Ok(());
        }
        for (id, (_, hold)) in &self.batch.stale {
            self.ledger.mark_stale(*id, hold.as_ref()).await?;
        }
        for (id, setup) in &self.batch.revised {
            self.ledger.revise(*id, setup).await?;
        }
        self.ledger.commit_at(&self.position).await?;
        (self.checkpoint, self.written, self.has_news) = (self.position.clone(), None, false);
        self.crew.retries.clear_stream();
        self.crew.reporter.progressed(|counters| counters.changes_applied += count);
        Ok(())
    }

    /// Gives the number of changes.
    async fn write_rounds(&mut self, is_partial: bool) -> Result<u64, Fault> {
        let mut cascades = cascade::Writer {
            graph: &self.graph,
            batch: &self.batch,
            sink: self.crew.sink.as_ref(),
            claimed: &self.claimed,
            before: &self.before_cascades,
            standings: HashMap::new(),
            mends: Mends::default(),
            doubts: Mends::default(),
        };
        let mut count = 0;
        for round in &self.batch.rounds {
            for pass in [Pass::PooledDeletes, Pass::Rest] {
                for (id, changes) in &round.changes {
                    let fault = |problem| Fault(Some((*id, changes.table.name().clone())), problem);
                    prepare_by(&changes.table.binding.mapping, self.crew).await.map_err(fault)?;
                    let is_damaged =
                        [&cascades.doubts, &cascades.mends, &self.batch.mends].iter().any(|it| it.0.contains_key(id));
                    let run = Run { crew: self.crew, checkpoint: &self.checkpoint, pass, is_partial, is_damaged };
                    count += changes.write(&mut self.ledger, run).await.map_err(fault)?;
                }
            }
            for cascade in &round.cascades {
                cascades.write(&mut self.ledger, cascade).await?;
            }
        }
        for (id, (damage, cause)) in
            [&cascades.doubts, &cascades.mends, &self.batch.mends].into_iter().flat_map(|it| &it.0)
        {
            self.ledger.request_mend(*id, *damage, cause).await?;
        }
        Ok(count)
    }

    /// Begins the sink transaction once no claim stands in the way. It waits outside of it, because a reader may need
    /// the locks that it would hold.
    async fn begin(&mut self) -> Result<()> {
        let must_wait = |claims: &[_]| self.batch.must_wait(claims, &self.position, self.unfinished.as_ref());
        loop {
            let mut claims = self.ledger.begin_stream(&self.checkpoint).await?;
            if !must_wait(&claims) {
                self.claimed = claims.iter().map(|claim| claim.table_id).collect();
                return Ok(());
            }
            self.ledger.rollback().await?;
            tracing::debug!("waiting for readers to commit their splits");
            let mut pause = Duration::from_millis(5);
            while must_wait(&claims) {
                if claims.iter().any(|claim| claim.expired) {
                    self.ledger.revoke_expired().await?;
                }
                tokio::time::sleep(pause).await;
                pause = (pause * 2).min(Duration::from_millis(100));
                claims = self.ledger.open_claims(&self.checkpoint).await?;
            }
        }
    }
}
