//! Rows that a user may take for synced, and that no table of the sync has.

use super::Admission;
use crate::model::{Problem, Reason, Result, TableDefinition, TableName};
use crate::source::SourceSession;
use crate::transform::Router;

/// The most heirs that a message names.
const NAMED_HEIRS: usize = 10;

/// A query of a table shows the rows of those that inherit from it, but each is synced by itself. So the spec must
/// say what becomes of them.
pub fn check_heirs(router: &Router, table: &TableDefinition) -> Result<()> {
    let heirs = table.lineage.iter().flat_map(|lineage| &lineage.heirs);
    let missed: Vec<_> = heirs.filter(|heir| !router.mentions(heir)).map(ToString::to_string).collect();
    let more = match missed.len() {
        0 => return Ok(()),
        1..=NAMED_HEIRS => String::new(),
        count => format!(" and {} more", count - NAMED_HEIRS),
    };
    Err(Reason::TableNotFound.because(format!(
        "it also shows the rows of the tables that inherit from it, and the spec lacks {}{more}. Add each to tables, \
         or to exclude",
        missed[..missed.len().min(NAMED_HEIRS)].join(", ")
    )))
}

/// The source's tables, and advice on all that the spec asks for in vain.
pub async fn list_tables(source: &mut dyn SourceSession, router: &Router) -> Result<(Vec<TableName>, Vec<Problem>)> {
    let tables = source.list_tables().await?;
    let mut advice = router.idle_entries(&tables);
    advice.extend(passed_over(router, &source.list_derived().await?));
    for name in source.list_sequences().await? {
        advice.extend(router.left_out(&name, "is a sequence and is not synced. Put it in exclude"));
    }
    Ok((tables, advice))
}

/// Advice on what a pattern matches that is no table of its own. `derived` is as `Catalog::list_derived` gives it.
fn passed_over(router: &Router, derived: &[(TableName, Option<TableName>)]) -> Vec<Problem> {
    let matched = derived.iter().filter(|(name, _)| router.route(name).is_some_and(|route| !route.named));
    let advice = matched.filter_map(|(name, whole)| match whole {
        Some(whole) if router.mentions(whole) => None,
        Some(whole) => Some(format!("{name} is not synced, since it is a partition of {whole}. Add that to tables")),
        None => Some(format!("{name} is not synced, since it is a materialized view. Sync the tables that it reads")),
    });
    advice.map(|advice| Reason::NoTablesMatch.because(format!("{advice}, or put this one in exclude"))).collect()
}

impl Admission {
    /// `check_heirs` for a definition from the ledger, whose heirs may be gone by now.
    pub(super) async fn check_stored_heirs(&self, stored: &TableDefinition) -> Result<()> {
        if check_heirs(&self.router, stored).is_ok() {
            return Ok(());
        }
        let mut control = self.context.control().await?;
        let present = control.session.describe(std::slice::from_ref(&stored.name)).await?;
        control.give_back();
        present.iter().try_for_each(|table| check_heirs(&self.router, table))
    }
}
