//! Whether a source's held tables need a person, or may yet come back by themselves.

use super::observation::Trouble;
use crate::api::{SourceReport, TablePhase, TableStatus};
use crate::model::Reason;

/// Long enough for two new copies of a small table, and for a migration that is deployed with the spec.
const HEALING_SECONDS: u64 = 60;

/// `holds_changes` is whether `spec.schemaChanges` is `Hold`.
pub fn trouble(report: &SourceReport, holds_changes: bool) -> Option<Trouble> {
    let mut held = report.tables.iter().filter(|table| table.phase == TablePhase::Held);
    let awaits_choice = held.clone().find(|table| is_users_choice(table, holds_changes));
    let has_lasted = report.longest_hold.as_ref().filter(|hold| hold.seconds >= HEALING_SECONDS);
    let stalled = awaits_choice.or(has_lasted.map(|hold| &hold.table));
    let table = stalled.or_else(|| held.next())?;
    let others = match report.totals.held {
        0 | 1 => String::new(),
        held => format!(" ({held} tables are held)"),
    };
    let message = format!("table {}: {}{others}", table.name, table.message.as_deref().unwrap_or("held"));
    Some(Trouble { stalled: stalled.is_some(), ..Trouble::passing(reason(table), message) })
}

pub fn reason(table: &TableStatus) -> &str {
    table.reason.as_deref().unwrap_or("TableHeld")
}

/// No retry ends these holds.
fn is_users_choice(table: &TableStatus, holds_changes: bool) -> bool {
    let always = [Reason::ResyncRequired, Reason::ExistingRows, Reason::ShareConflict];
    always.into_iter().chain(holds_changes.then_some(Reason::SchemaChanged)).any(|it| it.to_string() == reason(table))
}
