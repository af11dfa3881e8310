//! How the keys of an existing table relate to a layout's, in any dialect.

use super::Target;
use crate::model::{
    Cause, Column, ColumnType, Index, IndexKind, Problem, Reason, Result, TableDefinition, TargetLayout, same_name,
};

/// Says whether any two values that differ in the first type also differ in the second.
type KeepsApart = fn(&ColumnType, &ColumnType) -> bool;

/// What the table's keys, and the columns that only it has, would refuse or lose. A unique key on plain columns must
/// be the source's, unless the sink `takes_unproven` ones.
pub fn check_keys(
    layout: &TargetLayout,
    table: &TableDefinition,
    keeps_apart: KeepsApart,
    takes_unproven: &dyn Fn(&Index) -> bool,
) -> Vec<Problem> {
    let mut problems = super::system::check(layout, table);
    let mut refuse = |message: String| problems.push(Reason::TargetIncompatible.because(message));
    let is_time = |name: &str| layout.system.times().any(|time| same_name(time, name));
    let extra = || table.columns.iter().filter(|column| !is_written(layout, &column.name) && !is_time(&column.name));
    for column in extra().filter(|column| !column.optional) {
        refuse(format!(
            "the target's column {} is not in the source and has no default. Give it one, or let it be NULL",
            column.name
        ));
    }
    if !layout.key.is_empty() && identity(layout, table).is_none() {
        refuse(format!(
            "the target has no primary key on ({}). Give it that key, or drop it so that it is created",
            key_names(layout).join(", ")
        ));
    }
    // Only a share that is the whole table can make room on them.
    let is_refused = |index: &&Index| layout.is_merged() || !takes_unproven(index) && !is_computed(index);
    for index in unproven_keys(layout, table, keeps_apart).filter(is_refused) {
        let problem = Reason::TargetIncompatible.because(format!(
            "the target's unique key {} could refuse rows that the source holds, or those of another source. \
             Make it a plain index",
            index.name
        ));
        problems.push(problem.with_cause(Cause::UnprovenKey));
    }
    if other_unique_keys(layout, table).next().is_some() && extra().any(|column| !column.generated) {
        problems.push(Reason::TargetTooNarrow.because(
            "when rows trade the values of the target's second unique key, its extra columns are reset. Make that key a plain index",
        ));
    }
    problems
}

/// Whether the table has the layout's key, or needs none.
pub fn has_key(Target { layout, table }: &Target) -> bool {
    if layout.key.is_empty() {
        other_unique_keys(layout, table).next().is_none()
    } else {
        identity(layout, table).is_some()
    }
}

/// The key's columns in the order of the target's index, without the source column.
pub fn handle_columns(target: &Target) -> Result<Vec<&Column>> {
    let index = identity(&target.layout, &target.table)
        .ok_or_else(|| Reason::TargetIncompatible.because("the target has lost its key. Add it again"))?;
    let parts = index.parts.iter().filter(|part| !is_source_column(&target.layout, &part.column));
    Ok(parts.filter_map(|part| target.table.column(&part.column)).collect())
}

/// A row that is removed to make room on a second unique key can come back only whole, and a patch is not.
pub fn displaced() -> Problem {
    Reason::ResyncRequired.because(
        "the log has only part of a row that may have met another on the target's second unique key, so the table \
         will be copied again. Make that key a plain index",
    )
}

/// Those of the layout's `columns` that a patch sets: it keeps the key, and the target computes its generated columns.
pub fn patched_columns(Target { layout, table }: &Target, columns: &[usize]) -> Vec<usize> {
    let is_generated = |at: usize| table.column(&layout.columns[at].name).is_some_and(|column| column.generated);
    columns
        .iter()
        .copied()
        .filter(|at| layout.key.iter().all(|part| part.column != *at) && !is_generated(*at))
        .collect()
}

pub fn is_written(layout: &TargetLayout, column: &str) -> bool {
    layout.position(column).is_some() || is_source_column(layout, column)
}

pub fn is_source_column(layout: &TargetLayout, column: &str) -> bool {
    layout.share.source_value.as_ref().is_some_and(|source_value| same_name(&source_value.column, column))
}

fn key_names(layout: &TargetLayout) -> Vec<&str> {
    let own = layout.key.iter().map(|part| layout.columns[part.column].name.as_str());
    own.chain(layout.share.source_value.iter().map(|source_value| source_value.column.as_str())).collect()
}

/// Whether the index has this column, with no shorter a prefix.
fn covers(index: &Index, column: &str, prefix: Option<u32>) -> bool {
    let enough = |own: Option<u32>| own.unwrap_or(u32::MAX) >= prefix.unwrap_or(u32::MAX);
    index.parts.iter().any(|part| same_name(&part.column, column) && enough(part.prefix))
}

fn covers_source_column(layout: &TargetLayout, index: &Index) -> bool {
    layout.share.source_value.iter().all(|source_value| covers(index, &source_value.column, None))
}

fn covers_key(layout: &TargetLayout, index: &Index) -> bool {
    !layout.key.is_empty()
        && covers_source_column(layout, index)
        && layout.key.iter().all(|part| covers(index, &layout.columns[part.column].name, part.prefix))
}

/// The unique key that is the source's key plus the source column, in any order.
pub fn identity<'a>(layout: &TargetLayout, table: &'a TableDefinition) -> Option<&'a Index> {
    let length = key_names(layout).len();
    (table.indexes.iter())
        .find(|index| index.kind != IndexKind::Plain && index.parts.len() == length && covers_key(layout, index))
}

/// The unique keys on which two rows with different keys can meet.
pub fn other_unique_keys<'a>(layout: &'a TargetLayout, table: &'a TableDefinition) -> impl Iterator<Item = &'a Index> {
    table.indexes.iter().filter(|index| {
        let is_derived = |name: &str| table.column(name).is_none_or(|column| column.generated);
        let is_ours = index.parts.iter().any(|part| is_written(layout, &part.column) || is_derived(&part.column));
        index.kind != IndexKind::Plain && is_ours && (is_computed(index) || !covers_key(layout, index))
    })
}

/// Whether it is on an expression, or on only some rows.
pub fn is_computed(index: &Index) -> bool {
    index.parts.iter().any(|part| part.column.is_empty())
}

/// Those of `other_unique_keys` that the source is not known to have. A row that gives way on one may be lost.
pub fn unproven_keys<'a>(
    layout: &'a TargetLayout,
    table: &'a TableDefinition,
    keeps_apart: KeepsApart,
) -> impl Iterator<Item = &'a Index> {
    other_unique_keys(layout, table).filter(move |index| !is_unique_in_source(layout, table, index, keeps_apart))
}

/// The unique keys over columns that only the target has.
pub fn own_unique_keys<'a>(layout: &'a TargetLayout, table: &'a TableDefinition) -> impl Iterator<Item = &'a Index> {
    let is_own = |name: &str| !is_written(layout, name) && table.column(name).is_some_and(|column| !column.generated);
    let unique = table.indexes.iter().filter(|index| index.kind != IndexKind::Plain);
    unique.filter(move |index| index.parts.iter().all(|part| is_own(&part.column)))
}

fn is_unique_in_source(layout: &TargetLayout, table: &TableDefinition, index: &Index, keeps_apart: KeepsApart) -> bool {
    let keeps_apart = |name: &str| match (layout.position(name), table.column(name)) {
        (Some(position), Some(column)) => keeps_apart(&layout.columns[position].kind, &column.kind),
        _ => false,
    };
    let implies = |source: &Index| {
        source.kind != IndexKind::Plain
            && source.parts.iter().all(|part| covers(index, &part.column, part.prefix) && keeps_apart(&part.column))
    };
    !layout.share.pooled
        && covers_source_column(layout, index)
        && index.parts.iter().all(|part| is_written(layout, &part.column))
        && layout.indexes.iter().any(implies)
}
