//! What the workers' checks add up to: the summary in the status, and the `Verified` condition.

use super::observation::{self, Observation, SourceView, verdict};
use crate::api::{Differences, SourceReport, Verdict, VerifySpec, VerifySummary};

/// A worker that is starting may not know all of its tables yet, and one that is cut off repeats what it last knew.
fn current(view: &SourceView) -> Option<(&SourceReport, &VerifySummary)> {
    let report = view.report().filter(|_| view.trouble().is_none())?;
    Some((report, report.verify.as_ref()?))
}

/// Over the sources that are running.
fn sum(sources: &[SourceView]) -> VerifySummary {
    // A source with no tables has answered no revision, and must not hold back the others'.
    let parts = || sources.iter().filter_map(current).filter(|(report, _)| report.totals.tables > 0).map(|it| it.1);
    let mut differences = Differences::default();
    parts().for_each(|part| differences += part.differences);
    VerifySummary {
        verdict: parts().filter_map(|part| part.verdict).max(),
        unchecked: parts().map(|part| part.unchecked).sum(),
        revision: parts().map(|part| part.revision).min().unwrap_or(0),
        time: parts().filter_map(|part| part.time.clone()).min(),
        differences,
    }
}

/// `None` unless every source is running.
pub fn summary(sources: &[SourceView]) -> Option<VerifySummary> {
    sources.iter().all(|view| current(view).is_some()).then(|| sum(sources))
}

/// A difference stands until its table is checked again, whatever is unknown of the other tables.
pub fn condition(observation: &Observation, spec: &VerifySpec) -> observation::Verdict {
    let sources = &observation.sources;
    let summary = sum(sources);
    let counts = counts(summary.differences);
    if summary.verdict == Some(Verdict::Different) {
        let remedy = match (spec.repair, summary.unchecked) {
            (false, _) => "Set verify.repair to true and raise verify.revision",
            (true, 0) => "Raise verify.revision to repair them, and resync the tables where they remain",
            (true, _) => "Wait for the checks that are due, which repair them",
        };
        return verdict(false, "Different", format!("rows differ: {counts}. {remedy}"));
    }
    if let Some(trouble) = &observation.trouble {
        return verdict(None, &trouble.reason, "the current spec is not known to be in effect");
    }
    if let Some(view) = sources.iter().find(|view| current(view).is_none()) {
        return verdict(None, "NotReporting", format!("source {}: it is not running", view.name));
    }
    match summary.verdict {
        _ if sources.iter().filter_map(SourceView::report).any(|report| report.totals.held > 0) => {
            verdict(None, "TableHeld", "a held table is not up to date")
        }
        _ if summary.unchecked > 0 => {
            verdict(None, "Unchecked", format!("tables that wait for a check: {}", summary.unchecked))
        }
        None => verdict(None, "Unchecked", "there is no table to check"),
        Some(Verdict::Equal) => verdict(true, "Equal", "every table was equal to its source at its last check"),
        Some(Verdict::Repaired) => verdict(true, "Repaired", format!("every difference was repaired: {counts}")),
        Some(_) => verdict(None, "Inconclusive", "a check could not be settled; see verification in status.tables"),
    }
}

pub fn counts(differences: Differences) -> String {
    let Differences { missing, extra, different, repaired, inconclusive } = differences;
    let outcomes = [(repaired, "repaired"), (inconclusive, "inconclusive")].into_iter().filter(|(rows, _)| *rows > 0);
    let parts = [(missing, "missing"), (extra, "extra"), (different, "different")].into_iter().chain(outcomes);
    parts.map(|(rows, kind)| format!("{rows} {kind}")).collect::<Vec<_>>().join(", ")
}
