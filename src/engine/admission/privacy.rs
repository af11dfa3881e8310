//! Keeps a private column out of the sink when its name changes. A column is private if the spec excludes or masks it, or a
//! query leaves it out or only computes with it.
//!
//! The spec knows columns by name. So when a table starts again from the catalog, its private values may by now lie
//! under a name that is synced. Three things can tell, in this order:
//!
//! 1. The server's numbers for the columns, where it has them and the table is still the same one.
//! 2. The renames and additions that the log has shown since the ledger's definition, which the stream keeps in the
//!    [`Trail`] whether or not it can follow them.
//! 3. Failing both, the two definitions. They prove nothing, so a column that could have the values is asked about.

use std::cmp::Ordering;
use std::mem::discriminant;

use super::resync_required;
use crate::model::{Column, ColumnType, Problem, Reason, TableDefinition, same_name};
use crate::sink::ledger::{TableSetup, Trail};
use crate::source::ColumnChange;
use crate::transform::{Mapping, Route, TableOptions};

#[derive(Debug, PartialEq, Eq)]
pub enum Exposure {
    /// This synced column has the values of a private one.
    Certain(String),
    /// These may have, and the user has yet to say that they do not.
    Possible(Vec<String>),
}

fn has_name(names: &[String], name: &str) -> bool {
    names.iter().any(|other| same_name(other, name))
}

/// The trail after one statement. It only grows, so a statement that is read twice does no harm.
pub fn extend_trail(setup: &TableSetup, changes: &[ColumnChange]) -> Trail {
    let (private, mut trail) = (setup.options.private_columns(&setup.definition), setup.trail.clone());
    let is_known = |name: &str| setup.definition.column(name).is_some() || has_name(&setup.trail.explained, name);
    for change in changes {
        match change {
            ColumnChange::Added(name) | ColumnChange::Dropped(name) => trail.explained.push(name.clone()),
            ColumnChange::Changed { from, to } => {
                let origins = private.iter().map(|column| &setup.definition.columns[*column].name);
                let origins = origins.filter(|origin| same_name(origin, from) || setup.trail.leads(origin, from));
                trail.renames.extend(origins.map(|origin| (origin.clone(), to.clone())));
                if is_known(from) {
                    trail.explained.extend([from.clone(), to.clone()]);
                }
            }
        }
    }
    trail.renames.sort();
    trail.renames.dedup();
    trail.explained.sort();
    trail.explained.dedup();
    trail
}

/// Whether the server's own numbers say which column of `before` became which of `after`.
pub fn has_column_numbers(before: &TableDefinition, after: &TableDefinition) -> bool {
    before.lineage.as_ref().zip(after.lineage.as_ref()).is_some_and(|(old, new)| old.id == new.id)
}

/// What would get out if the table that the ledger has as `before` were copied as `after`.
pub fn find_exposure(before: &TableSetup, after: &TableDefinition, route: &Route) -> Option<Exposure> {
    let (old, trail) = (&before.definition, &before.trail);
    // What the user has taken into the sync since is private no more.
    let mut private = before.options.private_columns(old);
    let still_private = route.options.private_columns(old);
    private.retain(|column| still_private.contains(column));
    let mapping = Mapping::new(after, &route.options).ok();
    let synced = synced_columns(&before.options, after, &route.options, mapping.as_ref());
    let pairs = synced.iter().flat_map(|new| private.iter().map(move |private| (*private, *new)));
    // A masked column is read under its own name.
    let mut pairs = pairs.filter(|(private, new)| !same_name(&old.columns[*private].name, &after.columns[*new].name));

    let is_numbered = has_column_numbers(old, after);
    let number = |table: &TableDefinition, at: usize| Some(table.lineage.as_ref()?.attributes.get(at)?.number);
    let is_renamed = |(private, new): &(usize, usize)| {
        if is_numbered {
            number(old, *private) == number(after, *new)
        } else {
            trail.leads(&old.columns[*private].name, &after.columns[*new].name)
        }
    };
    if let Some((_, new)) = pairs.clone().find(is_renamed) {
        return Some(Exposure::Certain(after.columns[new].name.clone()));
    }
    // With no mapping the table is held anyway, and for a plainer cause.
    if is_numbered || mapping.is_none() {
        return None;
    }
    let mut suspects = Vec::new();
    while let Some((_, new)) = pairs.find(|(private, new)| may_be_renamed(before, *private, after, *new)) {
        suspects.push(after.columns[new].name.clone());
    }
    suspects.dedup();
    let is_answered = route.revision > trail.questioned_at && are_questioned(trail, &suspects);
    (!suspects.is_empty() && !is_answered).then_some(Exposure::Possible(suspects))
}

/// The positions of the columns whose values reach the sink, but for those that a new query is the first to name.
fn synced_columns(
    old_options: &TableOptions,
    table: &TableDefinition,
    options: &TableOptions,
    mapping: Option<&Mapping>,
) -> Vec<usize> {
    let (was_private, private) = (old_options.private_columns(table), options.private_columns(table));
    let is_synced = |column: &usize| match mapping {
        Some(mapping) if old_options.query == options.query => mapping.wanted[*column],
        _ if old_options.query == options.query => !private.contains(column),
        _ => !private.contains(column) && !was_private.contains(column),
    };
    // A new mask is the user's answer for its column.
    let is_newly_masked = |name: &str| options.is_masked(name) && !old_options.is_masked(name);
    (0..table.columns.len()).filter(is_synced).filter(|column| !is_newly_masked(&table.columns[*column].name)).collect()
}

/// Whether two definitions that nothing links leave it open that the column at `private` became the one at `new`.
fn may_be_renamed(before: &TableSetup, private: usize, after: &TableDefinition, new: usize) -> bool {
    let (old, explained) = (&before.definition, &before.trail.explained);
    let (Column { name: private_name, kind: private_kind, .. }, column) = (&old.columns[private], &after.columns[new]);
    if has_name(explained, &column.name) {
        return false;
    }
    let is_alike = are_alike(private_kind, &column.kind);
    let namesake = after.position(private_name);
    let Some(former) = old.position(&column.name) else {
        return is_alike || namesake != Some(private) || after.columns[private].kind != *private_kind;
    };
    let has_its_type = column.kind == *private_kind;
    let order: Option<Ordering> = namesake.map(|namesake| namesake.cmp(&new));
    let has_taken_its_place = order.map_or(has_its_type, |order| is_alike && order != private.cmp(&former));
    has_its_type && old.columns[former].kind != column.kind || has_taken_its_place && !has_name(explained, private_name)
}

/// Whether a migration would plausibly turn one type into the other.
fn are_alike(a: &ColumnType, b: &ColumnType) -> bool {
    use ColumnType as T;
    let family = |kind: &ColumnType| match kind.plain() {
        T::Integer { .. } | T::Decimal { .. } | T::Float | T::Double | T::Bit { .. } | T::Year => {
            discriminant(&T::Double)
        }
        T::Date | T::Time { .. } | T::DateTime { .. } | T::Timestamp { .. } => discriminant(&T::Date),
        _ => discriminant(&T::Json),
    };
    family(a) == family(b)
}

fn are_questioned(trail: &Trail, columns: &[String]) -> bool {
    columns.iter().all(|column| has_name(&trail.questioned, column))
}

impl Exposure {
    /// The hold, and the trail to keep with it. Only a revision that rises after the question answers it.
    pub fn hold(&self, before: &TableSetup, route: &Route, revision: i64) -> (Problem, Trail) {
        let mut trail = before.trail.clone();
        let problem = match self {
            Self::Certain(column) => exclusion_hold(&route.options, column, revision),
            Self::Possible(columns) => {
                if !are_questioned(&trail, columns) {
                    (trail.questioned, trail.questioned_at) = (columns.clone(), revision.max(route.revision));
                }
                let cause = format!(
                    "it was changed in a way that the log does not show, and a column that is kept out of the sink may \
                     have been renamed to {}. If so, {}",
                    columns.join(" or "),
                    remedy(&route.options)
                );
                resync_required(&cause, trail.questioned_at).with_reason(Reason::ColumnNotFound)
            }
        };
        (problem, trail)
    }
}

fn remedy(options: &TableOptions) -> &'static str {
    if options.query.is_some() {
        "keep that name out with query or excludeColumns"
    } else if !options.masks.is_empty() {
        "put that name in masks or excludeColumns"
    } else {
        "put that name in excludeColumns"
    }
}

pub fn exclusion_hold(options: &TableOptions, column: &str, revision: i64) -> Problem {
    let what = if options.masks.is_empty() { "an excluded" } else { "a masked or excluded" };
    let cause = format!("{what} column was renamed to {column}, so {}", remedy(options));
    resync_required(&cause, revision).with_reason(Reason::ColumnNotFound)
}

#[cfg(test)]
mod tests;
