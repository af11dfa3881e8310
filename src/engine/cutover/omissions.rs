//! Names what the old database has and the new one will not.

use std::collections::{BTreeSet, HashSet};

use super::tables::Table;
use crate::model::{
    Constraint, ConstraintKind as Kind, Declarations, DeclaredColumn, Dialect, Schema, TableName, same_name,
};
use crate::sink::{self, Completion, MovedTable};

/// What no sink's plan looks at. An object of which the sink has a namesake counts as the user's own work.
pub fn name_omissions(plan: &mut Completion, moved: &sink::Move<'_>, tables: &[Table], listed: &[TableName]) {
    let Schema { objects, .. } = moved.old;
    let namesakes: HashSet<_> = moved.new.objects.iter().map(|(kind, name)| (kind, &name.table)).collect();
    let missing = objects.iter().filter(|(kind, name)| !namesakes.contains(&(kind, &name.table)));
    plan.omissions.extend(missing.map(|(kind, name)| format!("{kind} {name}")));

    let schemas: BTreeSet<_> = tables.iter().map(|table| &table.name().database).collect();
    let known: HashSet<_> = tables.iter().flat_map(|table| [table.name(), &table.binding.target.table.name]).collect();
    for name in
        listed.iter().filter(|name| schemas.contains(&name.database) && !known.contains(name) && !name.is_ledger())
    {
        plan.omit(&format!("table {name}"), "it is not in the sync");
    }
    for table in tables.iter().filter(|table| table.binding.mapping.layout.is_merged()) {
        let cause = format!("target {} is merged, so it has no single schema to restore", table.progress.target);
        plan.omit(&format!("{}: keys, defaults and counters", table.name()), cause);
    }
    let copied = moved.tables.iter().flat_map(MovedTable::columns);
    let carried: HashSet<_> = copied.filter_map(|(old, _)| old.counter.as_ref()?.sequence.as_ref()).collect();
    let has_merged = moved.tables.len() < tables.len();
    for name in moved.old.other_sequences.iter().filter(|name| !has_merged && !carried.contains(name)) {
        plan.omit(&format!("sequence {name}"), "no synced column uses it, so it is not set");
    }
    for table in &moved.tables {
        if !table.is_created {
            for what in lacks(table) {
                plan.omit(&table.subject(what), "the target is your own, and lacks it");
            }
        }
        plan.omissions
            .extend(table.old.features.iter().filter(|_| table.is_created).map(|feature| table.subject(feature)));
        for trigger in table.old.triggers.iter().filter(|old| table.new.triggers.iter().all(|new| new.name != old.name))
        {
            let subject = table.subject(format_args!("trigger {}", trigger.name));
            let is_told =
                plan.omissions.iter().any(|told| told.strip_prefix(&subject).is_some_and(|rest| rest.starts_with(':')));
            if !is_told && plan.changes.iter().all(|change| change.subject != subject) {
                plan.omissions.insert(subject);
            }
        }
    }
    plan.omissions.insert("users and grants".into());
    if tables.iter().any(|table| table.binding.setup.definition.dialect == Dialect::MySql) {
        plan.omissions.insert(
            "any trigger, routine or event that the source's user has no privilege on, and so cannot see".into(),
        );
    }
}

/// The source's rules of which the target has nothing like them. They may be worded in any way, so a rule of the same
/// kind over the same columns counts.
fn lacks(table: &MovedTable<'_>) -> Vec<String> {
    let mut lacks = Vec::new();
    let is_filled = |it: &DeclaredColumn| it.default.is_some() || it.counter.is_some() || it.formula.is_some();
    for (old, new) in table.columns().filter_map(|(old, column)| Some((old, table.new.column(&column.name)?))) {
        lacks.extend((old.is_required && !new.is_required).then(|| format!("NOT NULL of column {}", old.name)));
        let has_default = old.default.is_some() && old.counter.is_none();
        lacks.extend((has_default && !is_filled(new)).then(|| format!("the default of column {}", old.name)));
    }
    let is_alike = |old: &Constraint, new: &Constraint| {
        let (had, has) = (roots(table.old, old), roots(table.new, new));
        let is_read = |name: &&str| table.column(name).is_some_and(|own| has.iter().any(|it| same_name(it, &own.name)));
        (old.kind == new.kind || old.is_unique() && new.is_unique()) && had.iter().all(is_read)
    };
    let rules = table.old.constraints.iter().filter(|old| old.kind != Kind::Index);
    lacks.extend(
        rules.filter(|old| !table.new.constraints.iter().any(|new| is_alike(old, new))).map(Constraint::to_string),
    );
    lacks
}

/// The columns that a constraint reads, with those of its formula in the place of a generated one.
fn roots<'a>(table: &'a Declarations, constraint: &'a Constraint) -> Vec<&'a str> {
    let names = constraint.reads.iter().chain(constraint.parts.iter().map(|part| &part.column));
    let expand = |name: &'a String| match table.column(name).filter(|column| column.formula.is_some()) {
        Some(column) => &column.reads[..],
        None => std::slice::from_ref(name),
    };
    names.flat_map(expand).map(String::as_str).collect()
}
