//! Keeps a table that was held for a lock from stalling the others again.

use super::{Admission, Candidate};
use crate::model::Reason;
use crate::sink::LockState;

impl Admission {
    /// While the lock is there, it is probed on a connection of its own, so that the stream never waits for that.
    pub(super) fn lock_state(&self, Candidate { route, record, .. }: &Candidate) -> LockState {
        let hold = record.as_ref().and_then(|record| record.hold.as_ref());
        if hold.is_none_or(|hold| hold.reason != Reason::TargetLocked) {
            return LockState::Unknown;
        }
        let state = self.context.sink.watch.take_lock_state(&route.options.share.target);
        if state == LockState::Locked {
            let sink = self.context.sink.clone();
            tokio::spawn(async move {
                if let Err(problem) = crate::sink::probe_locks(sink.as_ref()).await {
                    tracing::debug!("a probe for locks has failed: {problem}");
                }
            });
        }
        state
    }
}
