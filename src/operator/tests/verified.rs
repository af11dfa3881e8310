use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::at;
use super::status::{holding, observe, report, silent, streaming, table};
use crate::api::Verdict::{Different, Equal, Inconclusive, Repaired};
use crate::api::{
    Differences, Phase, SourceReport, TablePhase, TableStatus, TableSyncStatus, Verdict, Verification, VerifySpec,
    VerifySummary,
};
use crate::model::Reason;
use crate::operator::events;
use crate::operator::observation::{Observation, Seen, Trouble};
use crate::operator::status;

const SPEC: VerifySpec = VerifySpec { interval: None, repair: false, revision: Some(2) };

/// A source whose tables were each checked with a verdict, at a second.
fn checked(checks: &[(Verdict, i64)]) -> SourceReport {
    let table = |(index, &(verdict, second))| TableStatus {
        verification: Some(Verification { verdict, time: Some(Time(at(second))), ..Default::default() }),
        ..table(&format!("shop.t{index}"), TablePhase::Streaming)
    };
    let verdict = checks.iter().map(|check| check.0).max();
    let differences = Differences { missing: (verdict == Some(Different)).into(), ..Default::default() };
    let revision = verdict.map_or(0, |_| 2);
    let verify = Some(VerifySummary { verdict, revision, differences, ..Default::default() });
    SourceReport { verify, ..report(Phase::Streaming, checks.iter().enumerate().map(table).collect()) }
}

fn found(verdict: Verdict) -> SourceReport {
    checked(&[(verdict, 0)])
}

fn behind() -> SourceReport {
    let verify = VerifySummary { verdict: Some(Equal), unchecked: 1, revision: 1, ..Default::default() };
    SourceReport { verify: Some(verify), ..found(Equal) }
}

fn verifying(sources: impl IntoIterator<Item = impl Into<Seen>>) -> Observation<'static> {
    Observation { verify: Some(&SPEC), ..observe(sources) }
}

fn first(observation: &Observation) -> TableSyncStatus {
    status::build(observation, &TableSyncStatus::default())
}

#[test]
fn verified_is_true_only_when_every_table_is_known_to_be_right() {
    let cut_off = SourceReport { problem: Some(Reason::Unreachable.because("a cause")), ..found(Equal) };
    let cases: [(_, Seen, _); 13] = [
        (Equal, found(Equal).into(), "True Equal"),
        (Equal, found(Repaired).into(), "True Repaired"),
        (Equal, checked(&[]).into(), "True Equal"),
        (Equal, found(Different).into(), "False Different"),
        (Different, silent(), "False Different"),
        (Different, behind().into(), "False Different"),
        (Repaired, found(Inconclusive).into(), "Unknown Inconclusive"),
        (Equal, behind().into(), "Unknown Unchecked"),
        (Equal, SourceReport { verify: found(Equal).verify, ..holding() }.into(), "Unknown TableHeld"),
        (Equal, SourceReport { phase: Phase::Pending, ..found(Equal) }.into(), "Unknown NotReporting"),
        (Equal, cut_off.into(), "Unknown NotReporting"),
        (Equal, silent(), "Unknown NotReporting"),
        (Equal, Seen::Suspended, "Unknown NotReporting"),
    ];
    let verified =
        |observation| first(&observation).condition("Verified").map(|it| [&*it.status, &it.reason].join(" "));
    for (one, other, expected) in cases {
        assert_eq!(verified(verifying([found(one).into(), other])).unwrap(), expected);
    }
    let trouble = Some(Trouble::stalled("InvalidSpec", ""));
    assert_eq!(verified(Observation { trouble, ..verifying([found(Equal)]) }).unwrap(), "Unknown InvalidSpec");
    assert_eq!(verified(verifying([checked(&[])])).unwrap(), "Unknown Unchecked");
    assert_eq!(verified(observe([streaming()])), None);
}

#[test]
fn differences_are_summed_and_leave_the_sync_ready() {
    let status = first(&verifying([found(Different), found(Different)]));
    assert_eq!(status.condition("Ready").unwrap().status, "True");
    assert_eq!(
        status.condition("Verified").unwrap().message,
        "rows differ: 2 missing, 0 extra, 0 different. Set verify.repair to true and raise verify.revision"
    );
}

#[test]
fn a_revision_is_echoed_once_every_source_has_answered_it() {
    let echoed = |other: Seen, previous: &TableSyncStatus| {
        status::build(&verifying([found(Equal).into(), other]), previous).verify.map(|summary| summary.revision)
    };
    let (new, done) = (TableSyncStatus::default(), first(&verifying([found(Equal), found(Equal)])));
    assert_eq!(echoed(behind().into(), &new), Some(1));
    assert_eq!(echoed(checked(&[]).into(), &new), Some(2));
    assert_eq!((echoed(silent(), &new), echoed(silent(), &done)), (None, Some(2)));
}

#[test]
fn each_check_is_told_once() {
    let mut status = first(&verifying([checked(&[(Equal, 1), (Equal, 1)])]));
    let steps: [(_, Seen, _); 8] = [
        ("a", checked(&[(Different, 5), (Equal, 1)]).into(), "RowsDiffer"),
        ("a", checked(&[(Different, 5), (Inconclusive, 5)]).into(), "CheckInconclusive"),
        ("a", silent(), ""),
        ("a", checked(&[(Different, 5), (Inconclusive, 5)]).into(), ""),
        ("b", silent(), ""),
        ("b", checked(&[(Different, 5), (Inconclusive, 5)]).into(), ""),
        ("b", checked(&[(Different, 8), (Equal, 8)]).into(), "RowsDiffer"),
        ("b", checked(&[(Repaired, 9), (Equal, 9)]).into(), "RowsRepaired"),
    ];
    for (spec_hash, seen, expected) in steps {
        let mut observation = verifying([seen]);
        observation.sources[0].spec_hash = spec_hash.into();
        let next = status::build(&observation, &status);
        let told = events::between(&status, &next).into_iter().filter(|notice| notice.note.contains("table shop."));
        assert_eq!(told.map(|notice| notice.reason).collect::<Vec<_>>().join(" "), expected);
        status = next;
    }
}
