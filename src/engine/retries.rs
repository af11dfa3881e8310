//! An error of a server that we do not know may pass or last. A hold costs a new copy, so it is tried again first.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::model::{Problem, Reason};

/// It lasts once it has been met in so many rounds, with no success in between.
const ROUNDS: u32 = 4;
/// Failures that come closer together count as one, as when several readers meet the same fault.
const ROUND: Duration = Duration::from_millis(500);
const FORGOTTEN_AFTER: Duration = Duration::from_hours(6);

/// What has failed, with the id of its table.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Work {
    Admission(i64),
    Copy(i64),
    Stream(i64),
}

/// For each work that is failing, the rounds so far and the start of the last.
#[derive(Default)]
pub struct Retries(Mutex<HashMap<Work, (u32, Instant)>>);

impl Retries {
    /// Makes an unknown error transient, until it has lasted. Any other problem stays as it is.
    pub fn judge(&self, work: Work, problem: Problem) -> Problem {
        if problem.reason != Reason::QueryFailed || self.has_lasted(work, Instant::now()) {
            return problem;
        }
        Reason::ServerBusy.because(problem.message)
    }

    /// After it has succeeded.
    pub fn clear(&self, work: Work) {
        self.failing().remove(&work);
    }

    /// After the stream has committed.
    pub fn clear_stream(&self) {
        self.failing().retain(|work, _| !matches!(work, Work::Stream(_)));
    }

    fn has_lasted(&self, work: Work, now: Instant) -> bool {
        let mut failing = self.failing();
        let (rounds, last) = match failing.remove(&work) {
            Some((rounds, last)) if now - last < ROUND => (rounds, last),
            Some((rounds, last)) if now - last < FORGOTTEN_AFTER => (rounds + 1, now),
            _ => (1, now),
        };
        if rounds < ROUNDS {
            failing.insert(work, (rounds, last));
        }
        rounds >= ROUNDS
    }

    fn failing(&self) -> MutexGuard<'_, HashMap<Work, (u32, Instant)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_lasts_by_time_and_only_without_success() {
        let (retries, start) = (Retries::default(), Instant::now());
        let fails = |work, seconds| retries.has_lasted(work, start + Duration::from_secs(seconds));
        assert!((0..20).all(|_| !fails(Work::Copy(1), 0)));
        assert!(!fails(Work::Copy(1), 1) && !fails(Work::Copy(1), 2) && !fails(Work::Copy(2), 3));
        retries.clear(Work::Copy(1));
        assert_eq!([4, 5, 6, 7, 8].map(|at| fails(Work::Copy(1), at)), [false, false, false, true, false]);
    }
}
