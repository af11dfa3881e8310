//! The Events that tell of a change of status.

use std::cmp::Ordering;

use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use k8s_openapi::jiff::Timestamp;

use super::{holds, names, pods, verified};
use crate::api::{Phase, TablePhase, TableStatus, TableSyncStatus, Verdict, Verification};
use crate::engine::text::showable;

/// One cause can hold thousands of tables at once.
const MOST_PER_CHANGE: usize = 10;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    pub warning: bool,
    pub reason: String,
    pub note: String,
}

pub fn between(previous: &TableSyncStatus, next: &TableSyncStatus) -> Vec<Notice> {
    let mut notices = Vec::new();
    let mut tell = |warning, reason: &str, note: String| notices.push(Notice { warning, reason: reason.into(), note });
    if previous.phase != next.phase {
        tell(false, &next.phase.to_string(), format!("the phase went from {} to {}", previous.phase, next.phase));
    }
    // Trouble with a source or a table is told below.
    let is_told_below = |reason: &str| {
        next.sources.iter().any(|source| source.reason.as_deref() == Some(reason))
            || next.tables.iter().any(|table| table.phase == TablePhase::Held && holds::reason(table) == reason)
    };
    if let Some(stalled) = next.condition("Stalled").filter(|it| it.status == "True" && !is_told_below(&it.reason))
        && previous.condition("Stalled").is_none_or(|earlier| earlier.message != stalled.message)
    {
        tell(true, &stalled.reason, stalled.message.clone());
    }
    for source in &next.sources {
        let earlier = previous.sources.iter().find(|it| it.name == source.name);
        let about = |text: &str| format!("source {}: {text}", source.name);
        if let Some(reason) =
            source.reason.as_deref().filter(|it| ![super::observation::STARTING, pods::STOPPING].contains(it))
            && earlier.is_none_or(|earlier| earlier.reason != source.reason)
        {
            tell(source.phase != Phase::Completed, reason, about(source.message.as_deref().unwrap_or(reason)));
        }
        let known = earlier.and_then(|earlier| earlier.new_copies.as_ref()).map_or(0, |it| it.count);
        if let Some(copies) = source.new_copies.as_ref().filter(|it| it.count > known) {
            let count = copies.count - known;
            let start = if count == 1 { "a new copy of".into() } else { format!("{count} new copies, the last of") };
            tell(false, "CopyingAgain", about(&format!("{start} {}", copies.last)));
        }
        if let Some(failure) = &source.snapshot_pod_failure
            && earlier.is_none_or(|earlier| earlier.snapshot_pod_failure.is_none())
        {
            tell(true, "SnapshotPodFailed", about(failure));
        }
    }
    for table in &next.tables {
        let is_same = |it: &&TableStatus| it.source == table.source && it.name == table.name;
        let was_held = previous.tables.iter().find(is_same).filter(|it| it.phase == TablePhase::Held);
        let about = |text: &str| format!("source {}: table {}: {text}", table.source, table.name);
        match (table.phase == TablePhase::Held, was_held) {
            (true, Some(earlier)) if earlier.reason == table.reason => {}
            (true, _) => tell(true, "TableHeld", about(table.message.as_deref().unwrap_or("held"))),
            (false, Some(_)) => tell(false, "TableResumed", about("no longer held")),
            (false, None) => {}
        }
        if let Some(check) = table.verification.as_ref().filter(|check| is_new(check, table, previous)) {
            let counts = verified::counts(check.differences);
            let note = about(&check.note.as_ref().map_or(counts.clone(), |note| format!("{counts}; {note}")));
            match check.verdict {
                Verdict::Equal => {}
                Verdict::Repaired => tell(true, "RowsRepaired", note),
                Verdict::Inconclusive => tell(true, "CheckInconclusive", note),
                Verdict::Different => tell(true, "RowsDiffer", note),
            }
        }
    }
    notices.truncate(MOST_PER_CHANGE);
    notices
}

/// The previous list of tables cannot decide this alone: it is partial, and an edit empties it.
fn is_new(check: &Verification, table: &TableStatus, previous: &TableSyncStatus) -> bool {
    let source = previous.sources.iter().find(|source| source.name == table.source);
    let listed = || previous.tables.iter().filter(|it| it.source == table.source);
    match check.time.cmp(&source.and_then(|source| source.last_check.clone())) {
        Ordering::Less => false,
        Ordering::Greater => true,
        // Several checks can end in one second.
        Ordering::Equal => {
            listed().next().is_some()
                && !listed().any(|it| it.name == table.name && it.verification == table.verification)
        }
    }
}

impl Notice {
    /// The library's recorder would fold the holds of two tables into one Event, with the first one's note.
    pub fn into_event(self, sync: ObjectReference, operator: &str, now: Timestamp) -> Event {
        let prefix = format!("{}-", names::sync_label(sync.name.as_deref().unwrap_or_default()).replace('.', "-"));
        Event {
            metadata: ObjectMeta { generate_name: Some(prefix), ..Default::default() },
            type_: Some(if self.warning { "Warning" } else { "Normal" }.into()),
            action: Some("Reconcile".into()),
            reason: Some(self.reason),
            note: Some(showable(self.note)),
            event_time: Some(MicroTime(now)),
            regarding: Some(sync),
            reporting_controller: Some("tablesync.dev/operator".into()),
            reporting_instance: Some(operator.into()),
            ..Default::default()
        }
    }
}
