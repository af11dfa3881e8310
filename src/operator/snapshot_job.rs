//! When a source has its Job of extra snapshot pods.

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::jiff::Timestamp;

use crate::api::{Phase, SourceReport};

/// A finished Job stays this long if the copy goes on, so that pods which find no work are not made in a loop.
const REST_SECONDS: i64 = 30;

/// `report` is that of the stream worker, if it has answered.
pub fn is_wanted(existing: Option<&Job>, report: Option<&SourceReport>, now: Timestamp) -> bool {
    let Some(job) = existing else { return report.is_some_and(|report| report.splits_waiting) };
    // The last splits may still be with these pods, and they go on while the stream worker restarts.
    let copy_is_over = report.is_some_and(|report| {
        matches!(report.phase, Phase::Streaming | Phase::Completed)
            && report.totals.copying == 0
            && !report.splits_waiting
    });
    !copy_is_over && finished_at(job).is_none_or(|end| now.as_second() - end.as_second() < REST_SECONDS)
}

/// How many pods a Job that is under way has yet to make, if any.
pub fn missing_pods(job: &Job) -> Option<i32> {
    let made = job.status.as_ref().map_or(0, |status| status.active.unwrap_or(0) + status.succeeded.unwrap_or(0));
    Some(job.spec.as_ref()?.parallelism? - made).filter(|missing| *missing > 0 && finished_at(job).is_none())
}

pub fn finished_at(job: &Job) -> Option<Timestamp> {
    let conditions = job.status.as_ref()?.conditions.as_ref()?;
    let end = conditions.iter().find(|it| matches!(&*it.type_, "Complete" | "Failed") && it.status == "True")?;
    Some(end.last_transition_time.as_ref()?.0)
}
