//! The copy: the planner queues splits in the ledger, and readers in any pod claim them.

mod keyless;
mod planner;
mod reader;
mod sweep;
mod transfer;

use std::time::{Duration, Instant};

pub use self::planner::Planner;
pub use self::reader::Reader;
use super::crew::Crew;
use super::retries::Work;
use crate::model::{Position, Problem, Reason, Result, Severity};
use crate::sink::ledger::{ClaimRequest, Ledger};
use crate::source::SourceSession;

/// How long connections are kept when no work is in sight.
const LINGER: Duration = Duration::from_millis(300);

/// A connection to each server.
pub struct Link {
    pub source: Box<dyn SourceSession>,
    pub ledger: Ledger,
    /// Where a log is followed: the server's identity, and a position of the kind in use.
    pub log: Option<(String, Position)>,
}

impl Link {
    pub async fn connect(crew: &Crew) -> Result<Self> {
        let (mut source, mut ledger) = tokio::try_join!(crew.source.connect(), crew.ledger())?;
        let mut log = None;
        if crew.job.follows_log() {
            let checkpoint = ledger.source().await?.and_then(|record| record.checkpoint);
            let like = checkpoint.ok_or_else(|| Reason::Contention.because("the stream has not started yet"))?;
            log = Some((source.server_identity().await?, like));
        }
        Ok(Self { source, ledger, log })
    }

    pub async fn claim_request(&mut self, crew: &Crew) -> Result<ClaimRequest> {
        let source = match &self.log {
            Some((server, like)) => Some((self.source.current_position(like).await?, server.clone())),
            None => None,
        };
        Ok(ClaimRequest { holder: crew.owner, lifetime: crew.sink.patience(), source })
    }

    /// Holds all that the reads so far have seen.
    pub async fn seen(&mut self) -> Result<Option<Position>> {
        match &self.log {
            Some((_, like)) => self.source.covering_position(like).await.map(Some),
            None => Ok(None),
        }
    }
}

/// Holds a table for a problem of its own, and passes on any other. The connections that met it must be closed.
pub async fn give_up(crew: &Crew, id: i64, generation: i64, problem: Problem) -> Result<()> {
    let problem = crew.retries.judge(Work::Copy(id), problem);
    if problem.severity() != Severity::Table {
        return Err(problem);
    }
    let mut ledger = crew.ledger().await?;
    if ledger.table(id).await?.is_some_and(|record| record.is_migrating()) {
        return Err(Reason::Contention.because("a target is being altered; trying again"));
    }
    if problem.reason == Reason::TargetNotFound {
        tracing::warn!(reason = %problem.reason, "{problem}");
        ledger.lose_target_of(id).await?;
    }
    if problem.reason == Reason::TargetLocked && is_stream_busy(&mut ledger).await? {
        return Err(Reason::Contention.because("a copy has waited for a long transaction of the stream; trying again"));
    }
    // The stream deals with a table that was altered.
    let hold = Some(&problem).filter(|problem| problem.reason != Reason::SchemaChanged);
    if let Some(name) = ledger.give_up_on(id, generation, hold).await? {
        if hold.is_some() {
            crew.reporter.held(&name, &problem);
        } else {
            tracing::info!(table = %name, "a table was altered during its copy: {problem}");
        }
    }
    crew.signals.stale_tables_wait.notify_one();
    Ok(())
}

/// Waits for the stream's transaction, and says whether that was a long one. Its locks are no reason for a hold.
async fn is_stream_busy(ledger: &mut Ledger) -> Result<bool> {
    let started = Instant::now();
    ledger.begin_locked().await?;
    ledger.rollback().await.map(|()| started.elapsed() > Duration::from_secs(2))
}

/// The time that the rate limit charges for so many rows.
pub fn cost(crew: &Crew, rows: u64) -> Duration {
    let rate = crew.job.spec.snapshot.max_rows_per_second;
    rate.map_or(Duration::ZERO, |rate| Duration::from_secs(rows) / rate)
}
