//! Pauses copies and checks while the source is busy. They ask before each split, and never under a claim.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::context::WorkerContext;
use crate::api::ThrottleSpec;
use crate::model::Result;
use crate::source::SourceSession;

/// An answer is good for so long, and a task that is paused asks again after it.
pub const PERIOD: Duration = Duration::from_millis(500);
/// A pause that no task has met for so long is over, or concerns nobody.
const SHOWN: Duration = Duration::from_secs(3);

/// The source's last answer, which the tasks of a worker share.
#[derive(Default)]
pub struct Throttle(Mutex<Option<(Instant, Option<String>)>>);

impl Throttle {
    fn last(&self) -> MutexGuard<'_, Option<(Instant, Option<String>)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[expect(clippy::option_option, reason = "there may be no answer, or one with no cause")]
    fn answer_within(&self, age: Duration) -> Option<Option<String>> {
        self.last().clone().filter(|(asked, _)| asked.elapsed() < age).map(|(_, cause)| cause)
    }

    /// Why tasks are paused now.
    pub fn cause(&self) -> Option<String> {
        self.answer_within(SHOWN).flatten()
    }
}

/// Why copies and checks must pause. It has no measured figure, so that a status stays the same during a pause.
pub async fn ask(spec: &ThrottleSpec, source: &mut dyn SourceSession) -> Result<Option<String>> {
    let mut cause = None;
    if let Some(most) = spec.max_replica_lag.map(Duration::from) {
        cause = match source.replica_lag().await? {
            Some(lag) => (lag > most).then(|| format!("a replica lags by more than {most:?}")),
            None => Some("the source is a replica that has stopped, so its lag is unknown".into()),
        };
    }
    if let Some(most) = spec.max_active_queries
        && source.active_queries().await? > most.into()
    {
        cause = Some(format!("the source is running more than {most} queries"));
    }
    Ok(cause)
}

pub async fn is_pausing(context: &WorkerContext, source: &mut dyn SourceSession) -> Result<bool> {
    let job = context.tuned().job;
    let Some(spec) = &job.source_spec().throttle else { return Ok(false) };
    if let Some(cause) = context.throttle.answer_within(PERIOD) {
        return Ok(cause.is_some());
    }
    let cause = ask(spec, source).await?;
    let before = context.throttle.last().replace((Instant::now(), cause.clone())).and_then(|(_, cause)| cause);
    match (before, &cause) {
        (None, Some(cause)) => tracing::info!("pausing copies and checks, since {cause}"),
        (Some(_), None) => tracing::info!("going on with copies and checks"),
        _ => {}
    }
    Ok(cause.is_some())
}

/// Gives how long it has waited.
pub async fn wait(context: &WorkerContext, source: &mut dyn SourceSession) -> Result<Duration> {
    let began = Instant::now();
    while is_pausing(context, source).await? {
        tokio::time::sleep(PERIOD).await;
    }
    Ok(began.elapsed())
}
