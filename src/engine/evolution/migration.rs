//! What a change to a source table asks of its share.

use crate::api::SchemaChanges;
use crate::model::{Column, TargetLayout, same_name};
use crate::sink::ledger::{Migration, TableSetup};
use crate::sink::{is_in_key, primary_key};
use crate::source::{Altered, Origin};
use crate::transform::{Mapping, TableOptions};

pub const ALTERED_DURING_COPY: &str = "it was altered during its copy";

/// For a change that the stream has read. Fails with the cause where the table must start again from the catalog.
pub fn follow(
    setup: &TableSetup,
    before: &Mapping,
    altered: &Altered,
    policy: SchemaChanges,
) -> Result<Migration, &'static str> {
    let after =
        Mapping::new(&altered.definition, &setup.options).or(Err("it was altered, and no longer fits the spec"))?;
    let (old, new) = (&before.layout, &after.layout);
    let mut migration = difference(old, new, policy == SchemaChanges::Mirror);
    for (position, (column, origin)) in altered.definition.columns.iter().zip(&altered.origins).enumerate() {
        let is_written = new.position(&column.name).is_some_and(|at| after.origin_of(at) == Some(position));
        let former = match origin {
            Origin::Kept(former) | Origin::Converted(former) => Some(&setup.definition.columns[*former]),
            Origin::Constant(_) | Origin::Unknown => None,
        };
        // A name that passes from one column to another could not be moved twice without harm.
        let is_reused = setup.definition.column(&column.name).is_some_and(|namesake| Some(namesake) != former);
        let is_same = matches!(origin, Origin::Kept(_)) && former.is_some_and(|former| former.kind == column.kind);
        if is_reused {
            return Err("a name has passed from one column to another");
        }
        if !is_same && former.is_some() && setup.options.query.is_some() && after.wanted[position] {
            return Err("a column that its query reads has another type");
        }
        if !is_same && setup.options.is_masked(&column.name) {
            return Err("a masked column has another type");
        }
        if let Some(former) = former.filter(|former| is_written && !same_name(&former.name, &column.name)) {
            migration.drops.retain(|name| *name != former.name);
            migration.renames.push((former.name.clone(), column.name.clone()));
            migration.former_types.push((column.name.clone(), former.kind.clone()));
        }
        match origin {
            Origin::Constant(value) if is_written => migration.fills.push((column.name.clone(), value.clone())),
            Origin::Converted(_) if is_written => {
                migration.recopy(format!("ALTER TABLE may have changed the values of column {}", column.name));
            }
            Origin::Unknown if is_written => {
                migration.recopy(format!("the log does not tell the values of its new column {}", column.name));
            }
            _ => {}
        }
    }
    let keeps_key = |(from, to): (&usize, &usize)| {
        let (was, is) = (&setup.definition.columns[*from].kind, &altered.definition.columns[*to].kind);
        altered.origins[*to] == Origin::Kept(*from) && was.encoding() == is.encoding()
    };
    let is_same_key = before.source_key.len() == after.source_key.len()
        && before.source_key.iter().zip(&after.source_key).all(keeps_key);
    (migration.rekeys, migration.keeps_rows) = (false, setup.keeps_rows);
    // Nothing tells this table's rows from the others', but a copy reaches exactly them.
    if new.share.pooled && (!migration.renames.is_empty() || !migration.fills.is_empty()) {
        migration.recopy("a column was added or renamed, under keysAreDisjoint".into());
    }
    is_same_key.then_some(migration).ok_or("its key has other columns or values")
}

/// For a table that starts again, with all that it still owed the target. `None` if nothing has changed.
pub fn for_new_copy(
    before: &TableSetup,
    options: &TableOptions,
    new: &TargetLayout,
    policy: SchemaChanges,
) -> Option<Migration> {
    let old = Mapping::new(&before.definition, &before.options).ok()?.layout;
    if before.migration.is_none() && old.columns == new.columns && old.key == new.key {
        return None;
    }
    // A column that the user has taken out is not wanted, whatever the policy.
    let mut migration =
        difference(&old, new, policy == SchemaChanges::Mirror || !before.options.has_same_rows(options));
    let owed = before.migration.clone().unwrap_or_default();
    let is_gone = |name: &String| new.position(name).is_none();
    migration.renames = owed.renames.into_iter().filter(|(from, to)| is_gone(from) && !is_gone(to)).collect();
    migration.leaves.extend(owed.leaves.into_iter().filter(is_gone));
    migration.drops.extend(owed.drops.into_iter().filter(is_gone));
    migration.retyped.extend(owed.retyped);
    migration.former_types.extend(owed.former_types);
    (migration.keeps_rows, migration.recopies_others) = (before.keeps_rows, owed.recopies_others);
    Some(migration)
}

fn difference(old: &TargetLayout, new: &TargetLayout, drops: bool) -> Migration {
    let leaves: Vec<_> =
        old.columns.iter().map(|column| column.name.clone()).filter(|name| new.position(name).is_none()).collect();
    let former = |column: &Column| old.position(&column.name).map(|at| &old.columns[at]);
    let is_changed = |column: &&Column| {
        former(column).is_none_or(|was| (&was.kind, was.nullable) != (&column.kind, column.nullable))
    };
    let changed: Vec<_> = new.columns.iter().filter(is_changed).collect();
    let rekeys = primary_key(old) != primary_key(new);
    // The parts of a key share its room, so a change to one can resize all of them.
    let resizes_key = rekeys || changed.iter().any(|column| is_in_key(new, &column.name));
    let is_resized = |column: &Column| resizes_key && (is_in_key(old, &column.name) || is_in_key(new, &column.name));
    let retyped = new.columns.iter().filter(|column| is_changed(column) || is_resized(column));
    Migration {
        drops: if drops { leaves.clone() } else { Vec::new() },
        leaves,
        gains: new
            .columns
            .iter()
            .map(|column| column.name.clone())
            .filter(|name| old.position(name).is_none())
            .collect(),
        retyped: retyped.map(|column| column.name.clone()).collect(),
        former_types: changed.iter().filter_map(|it| Some((it.name.clone(), former(it)?.kind.clone()))).collect(),
        rekeys,
        ..Migration::default()
    }
}

pub fn former(before: &TableSetup, migration: &Migration) -> Vec<String> {
    let mut names = [before.former.clone(), migration.leaves.clone()].concat();
    names.sort();
    names.dedup();
    names
}
