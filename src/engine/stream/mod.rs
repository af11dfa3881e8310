//! The stream: follows the source's log from before the first copy, and applies each change by key.
//!
//! Why it may run beside the copy. A reader claims a split with a watermark, and reads it in a view that holds all
//! up to the watermark. The stream commits no change to that table past the watermark while the claim is open. So a
//! key with no later change was read in its final state, and a key with one gets it after the split's rows.

mod applier;
mod batch;
mod cascade;
mod changes;
mod effects;
mod feed;
mod fold;
mod gaps;
#[cfg(test)]
mod model_tests;
mod plan;
#[cfg(test)]
mod plan_tests;
mod prepared;
mod startup;
mod twins;
mod write;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::Instant;

use self::applier::Applier;
use self::feed::Feed;
pub use self::startup::{is_made_up_for, jumps};
use super::admission::Admission;
use super::crew::{Crew, Place, StreamState};
use super::health::Health;
use super::reporter::Duty;
use crate::model::{Position, Problem, Reason, Result};
use crate::sink::SinkSession;
use crate::sink::ledger::Stage;
use crate::source::LogEntry;

/// How often held tables are tried, and a checkpoint is written for transactions on other tables.
const CHORES: Duration = Duration::from_secs(3);
/// However small its transactions, a backlog is committed at least this often.
const LONGEST_GATHERING: Duration = Duration::from_millis(500);

pub struct Stream {
    crew: Arc<Crew>,
    admission: Admission,
    health: Health,
    /// Getting past it shows that a failure is over.
    furthest: Option<Position>,
}

impl Stream {
    pub fn new(crew: Arc<Crew>) -> Result<Self> {
        let (admission, health) = (Admission::new(crew.clone())?, Health::new(crew.clone(), Duty::Stream));
        Ok(Self { crew, admission, health, furthest: None })
    }

    pub async fn run(mut self) -> Result<()> {
        loop {
            let Err(problem) = self.work().await;
            if let Ok(Some(place)) = self.completed_at(&problem).await {
                self.health.works();
                self.crew.signals.stream.send_replace(Some(StreamState { place, ended: true }));
                return std::future::pending().await;
            }
            self.health.failed(problem).await?;
        }
    }

    /// A sync that has completed needs its source no more, unless its spec has changed since.
    async fn completed_at(&self, problem: &Problem) -> Result<Option<Option<Place>>> {
        let job = &self.crew.job;
        if job.follows_log() && job.source_spec().stop_at.is_none() || problem.reason == Reason::Replaced {
            return Ok(None);
        }
        let mut sink = job.visit_sink().await?;
        if !sink.ledger.exists().await? || !sink.ledger.has_completed(job.fingerprint()).await? {
            return Ok(None);
        }
        let checkpoint = sink.ledger.source().await?.and_then(|source| source.checkpoint).filter(|_| job.follows_log());
        Ok(Some(checkpoint.map(|checkpoint| Place { applied: checkpoint.clone(), checkpoint, time: None })))
    }

    async fn work(&mut self) -> Result<Infallible> {
        let mut sink = startup::take_over(&self.crew).await?;
        if !self.crew.job.follows_log() {
            self.admission.admit_all(&mut sink, None).await?;
            return self.tend_tables(sink, None).await;
        }
        let course = startup::find_course(&self.crew, &mut sink, &self.admission.router).await?;
        self.admission.admit_all(&mut sink, Some(&course.checkpoint)).await?;
        let (sink, place) = self.follow(sink, course).await?;
        tracing::info!(position = %place.applied, "reached stopAt");
        if self.admission.roster.live.values().any(|table| table.stage != Stage::Uncopied) {
            tracing::warn!("a copy reads rows as they are when it runs, which may be later than stopAt");
        }
        self.tend_tables(sink, Some(place)).await
    }

    /// Returns at `stopAt`.
    async fn follow(&mut self, sink: SinkSession, course: startup::Course) -> Result<(SinkSession, Place)> {
        let crew = self.crew.as_ref();
        let is_over = |applier: &Applier<'_>| course.stop.as_ref().is_some_and(|stop| applier.position().covers(stop));
        let mut applier = Applier::new(crew, sink, &mut self.admission, course.checkpoint.clone());
        if is_over(&applier) {
            let place = applier.place();
            return Ok((applier.sink, place));
        }
        applier.enrol_tables().await?;
        applier.follow_catalog(None).await?;
        let mut log = crew.source.follow(&course.checkpoint, course.reader_id).await?;
        let receipts = watch::Sender::new(course.checkpoint.clone());
        log.take_receipts(receipts.subscribe());
        let mut feed = Feed::new(log);
        let (mut chores, mut last_effort) = (Instant::now() + CHORES, Duration::ZERO);
        loop {
            let place = applier.place();
            receipts.send_modify(|checkpoint| checkpoint.clone_from(&place.checkpoint));
            let furthest = self.furthest.get_or_insert_with(|| place.applied.clone());
            if place.applied.covers(&course.head) || !furthest.covers(&place.applied) {
                furthest.clone_from(&place.applied);
                self.health.works();
            }
            crew.signals.stream.send_replace(Some(StreamState { place: Some(place), ended: false }));

            let entry = tokio::select! {
                biased;
                () = crew.signals.stale_tables_wait.notified() => None,
                () = tokio::time::sleep_until(chores) => None,
                entry = feed.next() => Some(entry?),
            };
            if let Some(entry) = entry {
                gather(&mut applier, &mut feed, entry, crew.sink.patience(), &is_over).await?;
            } else {
                let started = Instant::now();
                applier.flush(applier.has_news).await?;
                applier.confirm_checkpoint().await?;
                applier.follow_catalog(None).await?;
                let at = applier.position().clone();
                applier.admission.recheck(&mut applier.sink, Some(&at), false).await?;
                applier.enrol_tables().await?;
                // Many tables make each round long. One wait for a lock must not put off the next.
                let effort = std::mem::replace(&mut last_effort, started.elapsed()).min(started.elapsed());
                chores = Instant::now() + CHORES.max(effort * 10);
            }
            if is_over(&applier) {
                applier.flush(true).await?;
                let place = applier.place();
                return Ok((applier.sink, place));
            }
        }
    }

    /// With no log to follow, only held tables are left to look after.
    async fn tend_tables(&mut self, mut sink: SinkSession, place: Option<Place>) -> Result<Infallible> {
        let at = place.as_ref().map(|place| place.applied.clone());
        self.health.works();
        self.crew.signals.stream.send_replace(Some(StreamState { place, ended: true }));
        loop {
            tokio::time::timeout(CHORES, self.crew.signals.stale_tables_wait.notified()).await.ok();
            self.admission.recheck(&mut sink, at.as_ref(), true).await?;
        }
    }
}

/// Takes `entry` and the whole transactions that already wait behind it, and commits them.
async fn gather(
    applier: &mut Applier<'_>,
    feed: &mut Feed,
    mut entry: LogEntry,
    patience: Duration,
    is_over: &(impl Fn(&Applier<'_>) -> bool + Sync),
) -> Result<()> {
    let started = Instant::now();
    let mut pinged = started;
    loop {
        let is_due = match entry {
            LogEntry::Piece(piece) => applier.take(piece).await?,
            LogEntry::Reached(place) => {
                applier.rotate(Some(&place));
                false
            }
            // The files before may be purged at any time now.
            LogEntry::Rotated(start) => {
                applier.rotate(start.as_ref());
                return applier.flush(true).await;
            }
        };
        if applier.is_between_transactions()
            && (is_due || feed.is_empty() || is_over(applier) || started.elapsed() > LONGEST_GATHERING)
        {
            return applier.flush(false).await;
        }
        entry = loop {
            // The sink ends a transaction that is silent for long.
            if pinged.elapsed() >= patience / 4 {
                applier.sink.ledger.keep_alive().await?;
                pinged = Instant::now();
            }
            match tokio::time::timeout_at(pinged + patience / 4, feed.next()).await {
                Ok(Ok(entry)) => break entry,
                // What came before a damaged event is still good.
                Ok(Err(problem)) if applier.is_between_transactions() => {
                    return applier.flush(true).await.and(Err(problem));
                }
                Ok(Err(problem)) => return Err(problem),
                Err(_) => {}
            }
        };
    }
}
