//! Starts a worker's duties, and ends them.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::copy::{Planner, Reader};
use super::crew::Crew;
use super::monitor::Monitor;
use super::stream::Stream;
use super::verify::{Mender, Verifier};
use super::{Job, Role};
use crate::api::SourceReport;
use crate::model::Result;

/// Well within a pod's grace period.
const FAREWELL: Duration = Duration::from_secs(5);

pub struct Worker {
    crew: Arc<Crew>,
    role: Role,
}

impl Worker {
    pub fn new(job: Job, role: Role) -> Self {
        Self { crew: Arc::new(Crew::new(job)), role }
    }

    pub fn reports(&self) -> watch::Receiver<SourceReport> {
        self.crew.reporter.subscribe()
    }

    /// Retries every failure with backoff, and reports it meanwhile. Ends when `stop` is cancelled, when the sync has
    /// completed or, for `Role::Snapshot`, when no splits are left. Fails only if another worker replaced this one.
    ///
    /// # Panics
    /// If a duty does.
    pub async fn run(&self, stop: CancellationToken) -> Result<()> {
        let crew = &self.crew;
        let span = tracing::info_span!("worker", source = crew.job.source_spec().name);
        let mut duties = JoinSet::new();
        duties.spawn(Monitor::new(crew.clone(), self.role)?.run().instrument(span.clone()));
        for number in 0..crew.readers() {
            duties.spawn(Reader::new(crew.clone(), number).run().instrument(span.clone()));
        }
        if self.role == Role::Stream {
            duties.spawn(Stream::new(crew.clone())?.run().instrument(span.clone()));
            duties.spawn(super::steward::run(crew.clone()).instrument(span.clone()));
            duties.spawn(Verifier::new(crew.clone()).run().instrument(span.clone()));
            duties.spawn(Mender::new(crew.clone()).run().instrument(span.clone()));
            duties.spawn(Planner::new(crew.clone()).run().instrument(span.clone()));
        }
        let first_to_end = stop.run_until_cancelled(duties.join_next()).await.flatten();
        let has_claims = self.role == Role::Snapshot || !crew.kept().is_empty();
        duties.shutdown().await;
        if let Some(outcome) = first_to_end {
            outcome.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))?;
        }
        // Nothing is lost without it; it only spares the successor some waiting and reading.
        if let Ok(Err(problem)) = tokio::time::timeout(FAREWELL, self.leave(has_claims)).await {
            span.in_scope(|| tracing::debug!("left without a last checkpoint: {problem}"));
        }
        Ok(())
    }

    async fn leave(&self, has_claims: bool) -> Result<()> {
        let place = match (self.role, self.crew.signals.stream.borrow().clone()) {
            (Role::Stream, None) => return Ok(()),
            (_, state) => state.and_then(|state| state.place).filter(|place| place.applied != place.checkpoint),
        };
        if !has_claims && place.is_none() {
            return Ok(());
        }
        let mut sink = self.crew.connect_sink().await?;
        sink.ledger.release_all(self.crew.owner).await?;
        if let Some(place) = place {
            sink.begin_stream(&place.checkpoint).await?.0.commit_at(&place.applied).await?;
        }
        Ok(())
    }
}
