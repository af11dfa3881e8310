//! How long the source waits for a reader that has a view open. A frozen one would otherwise hold up DDL.
//!
//! The source cannot tell a frozen reader from one that waits for a very slow sink. So the time grows whenever it may
//! have been too short, and such a sink still gets its rows.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use crate::model::{Reason, Result};

pub const LONGEST: Duration = Duration::from_hours(1);

/// In seconds.
pub struct ViewTimeout(AtomicU64);

impl ViewTimeout {
    pub fn new(lease_timeout: Duration) -> Self {
        Self(lease_timeout.as_secs().into())
    }

    pub fn get(&self) -> Duration {
        Duration::from_secs(self.0.load(Ordering::Relaxed))
    }

    /// For work that opens and closes views.
    pub async fn watch<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let (timeout, began) = (self.get(), Instant::now());
        let outcome = work.await;
        if outcome.as_ref().is_err_and(|problem| problem.reason == Reason::Unreachable) && began.elapsed() >= timeout {
            self.0.fetch_max(LONGEST.min(began.elapsed().max(timeout * 2)).as_secs(), Ordering::Relaxed);
        }
        outcome
    }
}
