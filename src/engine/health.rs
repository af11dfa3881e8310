//! The retries that decide which failures appear in the worker's report.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::crew::Crew;
use super::reporter::Duty;
use crate::model::{Problem, Reason, Result};

/// One duty's run of failures.
pub struct Health {
    crew: Arc<Crew>,
    duty: Duty,
    has_worked: bool,
    failures: u32,
    failing_since: Instant,
    last: Option<Problem>,
}

impl Health {
    pub fn new(crew: Arc<Crew>, duty: Duty) -> Self {
        Self { crew, duty, has_worked: false, failures: 0, failing_since: Instant::now(), last: None }
    }

    pub fn works(&mut self) {
        self.has_worked = true;
        if self.last.take().is_some() {
            self.failures = 0;
            self.crew.reporter.show_problem(self.duty, None);
        }
    }

    /// Waits before the next attempt. Fails if there must be none.
    pub async fn failed(&mut self, problem: Problem) -> Result<()> {
        if self.failures == 0 {
            self.failing_since = Instant::now();
        }
        self.failures += 1;
        self.crew.reporter.count_error(&problem);
        if self.last.as_ref() != Some(&problem) && problem.reason != Reason::Replaced {
            tracing::warn!(duty = ?self.duty, reason = %problem.reason, "{problem}");
        }
        if self.is_worth_reporting(&problem) {
            self.crew.reporter.show_problem(self.duty, Some(problem.clone()));
        }
        if problem.reason == Reason::Replaced {
            return Err(problem);
        }
        self.last = Some(problem);
        let pause = Duration::from_millis(50 << self.failures.min(8)).min(Duration::from_secs(8));
        tokio::time::sleep(pause.mul_f64(0.75 + fastrand::f64() / 2.0)).await;
        Ok(())
    }

    /// A failure that one more attempt is likely to mend is kept out of the status.
    fn is_worth_reporting(&self, problem: &Problem) -> bool {
        let patience: Duration = self.crew.job.source_spec().connection().connect_timeout.into();
        let has_lease = self.crew.signals.lease.borrow().is_some();
        match problem.reason {
            Reason::Contention | Reason::ServerBusy => self.failures >= 10,
            Reason::SourceBehind => self.failing_since.elapsed() >= patience,
            // Until the stream has started, its checks say more than the monitor's first failure.
            _ if self.duty != Duty::Stream && !has_lease => self.failures >= 5,
            Reason::Unreachable => self.failures >= 2 || !self.has_worked,
            _ => true,
        }
    }
}
