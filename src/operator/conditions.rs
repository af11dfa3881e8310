//! The conditions. `Ready`, `Reconciling` and `Stalled` follow kstatus, and exactly one of them is true.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use k8s_openapi::jiff::Timestamp;

use super::observation::{Observation, STARTING, SourceView, Trouble, Verdict, verdict};
use super::{holds, verified};
use crate::api::{CUT_OVER, Phase, TableSyncStatus};
use crate::model::Reason;

const CAUGHT_UP_SECONDS: u64 = 10;

pub fn build(observation: &Observation, phase: Phase, previous: &TableSyncStatus) -> Vec<Condition> {
    let trouble = worst_trouble(observation);
    let (reason, message) = match &trouble {
        Some(trouble) => (trouble.reason.clone(), trouble.message.as_str()),
        None if phase == Phase::Completed && observation.sources.iter().any(SourceView::is_cut_over) => {
            (Reason::CutOver.to_string(), CUT_OVER)
        }
        None => (phase.to_string(), describe(phase)),
    };
    let stalled = trouble.as_ref().map(|trouble| trouble.stalled);
    let abnormal = |holds: bool| verdict(holds, &reason, if holds { message } else { "" });
    let verdicts = [
        ("Ready", verdict(stalled.is_none(), &reason, message)),
        ("Reconciling", abnormal(stalled == Some(false))),
        ("Stalled", abnormal(stalled == Some(true))),
        ("SnapshotComplete", snapshot_complete(observation, &reason)),
        (
            "CaughtUp",
            if trouble.is_some() { verdict(false, &reason, message) } else { caught_up(&observation.sources) },
        ),
    ];
    let verified = observation.verify.map(|spec| ("Verified", verified::condition(observation, spec)));
    // The API server keeps whole seconds.
    let now = Time(Timestamp::from_second(observation.now.as_second()).unwrap_or_default());
    let condition = |(kind, (holds, reason, message)): (&str, Verdict)| {
        let status = holds.map_or("Unknown", |holds| if holds { "True" } else { "False" });
        let unchanged = previous.condition(kind).filter(|earlier| earlier.status == status);
        Condition {
            type_: kind.into(),
            status: status.into(),
            reason,
            message,
            observed_generation: Some(observation.generation),
            last_transition_time: unchanged.map_or(&now, |earlier| &earlier.last_transition_time).clone(),
        }
    };
    verdicts.into_iter().chain(verified).map(condition).collect()
}

fn describe(phase: Phase) -> &'static str {
    match phase {
        Phase::Snapshotting => "tables are being copied",
        Phase::Streaming => "changes are being applied",
        Phase::Completed => "the sync has reached its end",
        Phase::Suspended => "the workers are stopped, since spec.suspend is set",
        Phase::Pending | Phase::Failed => "",
    }
}

/// One that needs a person comes first, then one with a cause, then one that is merely starting.
fn worst_trouble(observation: &Observation) -> Option<Trouble> {
    let of_source = |view: &SourceView| {
        let trouble = view.trouble().or_else(|| holds::trouble(view.report()?, observation.holds_changes))?;
        Some(trouble.about(&view.name))
    };
    let troubles = observation.trouble.clone().into_iter().chain(observation.sources.iter().filter_map(of_source));
    troubles.min_by_key(|trouble| (!trouble.stalled, trouble.reason == STARTING))
}

const NO_TABLES: &str = "no table matches. A pattern must match all of database.table";

fn snapshot_complete(observation: &Observation, reason: &str) -> Verdict {
    let sources = &observation.sources;
    let reports = || sources.iter().filter_map(SourceView::report);
    if reports().any(|report| report.totals.held > 0) {
        verdict(false, "TableHeld", "a held table is not up to date")
    } else if reports().any(|report| report.totals.copying > 0 || report.phase == Phase::Snapshotting) {
        verdict(false, "Snapshotting", "some tables are not copied yet")
    } else if observation.trouble.is_some() || sources.iter().any(|it| it.report().is_none() || it.trouble().is_some())
    {
        verdict(None, reason, "not every source is running")
    } else if reports().all(|report| report.totals.tables == 0) {
        verdict(false, "NoTablesMatch", NO_TABLES)
    } else {
        verdict(true, "Copied", "no table is left to copy")
    }
}

fn caught_up(sources: &[SourceView]) -> Verdict {
    let behind = |view: &SourceView| {
        let no = |reason, what: &str| Some(verdict(false, reason, format!("source {}: {what}", view.name)));
        let Some(report) = view.report() else { return no("Suspended", "its worker is stopped") };
        match report.lag_seconds {
            _ if report.phase == Phase::Completed => None,
            _ if report.totals.copying > 0 => no("Snapshotting", "some tables are not copied yet"),
            _ if !report.settled => no("CatchingUp", "earlier changes are still being applied"),
            None => no("LagUnknown", "the lag is unknown"),
            Some(0..=CAUGHT_UP_SECONDS) => None,
            Some(_) => no("Lagging", &format!("the lag is above {CAUGHT_UP_SECONDS} seconds")),
        }
    };
    let fine =
        || verdict(true, "CaughtUp", format!("every table is copied, and at most {CAUGHT_UP_SECONDS} seconds behind"));
    let is_empty = sources.iter().filter_map(SourceView::report).all(|report| report.totals.tables == 0);
    sources
        .iter()
        .find_map(behind)
        .unwrap_or_else(|| if is_empty { verdict(false, "NoTablesMatch", NO_TABLES) } else { fine() })
}
