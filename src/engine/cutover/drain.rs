//! Waits until the sync has applied all that the source has, and makes sure that no more comes.

use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use super::changes::{Changes, LogWatch};
use super::tables::{self, listed};
use super::{Move, not_ready};
use crate::engine::{Job, Role, Worker};
use crate::model::{Position, Problem, Result};

/// How many leases a running worker gets for what is not the stream's.
const LEASES_FOR_MENDS: u32 = 10;

enum Backlog {
    /// With its checkpoint.
    Stream(Position),
    /// Reads like `table x waits to be mended`.
    Other(String),
}

pub fn still_written(changes: &Changes) -> Problem {
    not_ready(format!(
        "tables are still being changed: {}. Stop all that writes to them, and try again",
        listed(changes.tables.keys())
    ))
}

impl Move {
    pub(super) async fn checkpoint(&mut self) -> Result<Position> {
        let checkpoint = self.link.sink.ledger.source().await?.and_then(|record| record.checkpoint);
        checkpoint.ok_or_else(|| not_ready("the sync was taken out of the ledger meanwhile. Run it first"))
    }

    /// With no worker, or one that is stuck, it runs the stream itself.
    pub(super) async fn drain(&mut self, changes: &Changes) -> Result<()> {
        tracing::info!(source = self.report.name, "waiting for the sync to apply all that the source has");
        let (began, lease) = (Instant::now(), self.context.sink.lease_timeout);
        let (mut moved, mut has_run) = (None::<(Position, Instant)>, false);
        while let Some(backlog) = self.backlog(changes.last.as_ref()).await? {
            let is_stuck = match backlog {
                Backlog::Stream(_) if has_run => return Err(not_ready("the stream has not caught up. Try again")),
                Backlog::Other(what) if has_run || began.elapsed() > lease * LEASES_FOR_MENDS => {
                    return Err(not_ready(format!("{what}. Let the sync catch up, and try again")));
                }
                Backlog::Stream(checkpoint) => {
                    moved.take_if(|(known, _)| *known != checkpoint);
                    moved.get_or_insert((checkpoint, Instant::now())).1.elapsed() > lease
                }
                Backlog::Other(_) => false,
            };
            if is_stuck || !self.link.sink.ledger.is_attended().await? {
                run_stream(&self.context.job).await?;
                has_run = true;
            } else {
                tokio::time::sleep(Duration::from_millis(20).max(began.elapsed() / 20)).await;
            }
        }
        self.tables = tables::load_ready(&self.context, &mut self.link).await?;
        match self.link.sink.ledger.undecided_transaction().await? {
            Some(name) => Err(not_ready(format!(
                "the prepared transaction {name} has changed synced tables. Commit it or roll it back; XA RECOVER lists it"
            ))),
            None => Ok(()),
        }
    }

    async fn backlog(&mut self, last_change: Option<&Position>) -> Result<Option<Backlog>> {
        let checkpoint = self.checkpoint().await?;
        if last_change.is_some_and(|last| !checkpoint.covers(last)) {
            return Ok(Some(Backlog::Stream(checkpoint)));
        }
        if let Some(table) = self.link.sink.ledger.progress().await?.iter().find(|table| table.awaits_mend()) {
            return Ok(Some(Backlog::Other(format!("table {} waits to be mended", table.name))));
        }
        let mut records = self.link.sink.ledger.tables().await?;
        records.retain(|record| record.active && record.is_copied());
        let definitions: Vec<_> =
            records.iter().filter_map(|record| Some(&record.setup.as_ref()?.definition)).collect();
        // Some logs have no DDL.
        let altered = self.link.source.changes(&definitions, &checkpoint).await?;
        let altered = altered.iter().filter(|(_, items)| !items.is_empty()).map(|(name, _)| name);
        let name =
            altered.chain(records.iter().filter(|record| record.is_migrating()).map(|record| &record.name)).next();
        Ok(name.map(|name| Backlog::Other(format!("the sync has yet to follow a change to table {name}"))))
    }

    /// Fails if the log has a change since it was last read, or if one is about to come.
    pub(super) async fn require_rest(&mut self, log: &mut LogWatch) -> Result<()> {
        let mut in_use = self.link.source.tables_in_use().await?;
        let changes = log.read_to_end(self.link.source.as_mut(), &self.tables).await?;
        if !changes.tables.is_empty() {
            return Err(still_written(&changes));
        }
        in_use.retain(|name| self.tables.iter().any(|table| table.name() == name));
        if in_use.is_empty() {
            return Ok(());
        }
        Err(not_ready(format!("an open transaction has written to {}. Let it end, and try again", listed(in_use))))
    }
}

/// Until it has caught up.
pub async fn run_stream(job: &Job) -> Result<()> {
    let (worker, stop) = (Worker::new(job.clone(), Role::Stream), CancellationToken::new());
    let mut reports = worker.reports();
    let watch = async {
        let report = reports.wait_for(|report| report.settled || report.problem.is_some()).await;
        stop.cancel();
        report.ok().and_then(|report| report.problem.clone())
    };
    let (outcome, problem) = tokio::join!(worker.run(stop.clone()), watch);
    outcome.and(problem.map_or(Ok(()), Err))
}
