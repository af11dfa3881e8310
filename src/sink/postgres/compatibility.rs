//! Whether an existing table can take a layout's rows without losing or merging any.

use super::types::{self, Fit, Type, is_exact};
use super::{chosen, ddl, names};
use crate::model::{Column, ColumnType, Problem, Reason, TableDefinition, TargetLayout};
use crate::postgres::sql;
use crate::sink::keys::{check_keys, is_source_column};

pub fn check(layout: &TargetLayout, table: &TableDefinition) -> Vec<Problem> {
    let name = sql::table(&table.name);
    let mut faults = Vec::new();
    if !table.transactional {
        faults.push(format!("a crash would empty the target and not the ledger. Run: ALTER TABLE {name} SET LOGGED"));
    }
    if let Some(source_value) = &layout.share.source_value {
        let (column, value) = (&source_value.column, &source_value.value);
        faults.extend(match table.column(column) {
            None => Some(format!("the target lacks the source column {column}. Add it as text, and also to the key")),
            Some(own) if takes_tag(&own.kind, value) => None,
            Some(_) => {
                Some(format!("the target's column {column} cannot hold the source value {value:?}. Make it text"))
            }
        });
    }
    let is_key = |name: &str| layout.position(name).is_some_and(|at| layout.key_columns().contains(&at));
    for column in table
        .columns
        .iter()
        .filter(|it| !is_exact(&it.kind) && (is_key(&it.name) || is_source_column(layout, &it.name)))
    {
        faults.push(format!(
            "the collation of the target's key column {} can merge keys that differ in the source. \
             Run: ALTER TABLE {name} ALTER {} TYPE {} COLLATE \"default\"",
            column.name,
            names::column(&column.name),
            Type::of(&column.kind)
        ));
    }
    for source in layout.key.iter().map(|part| &layout.columns[part.column]) {
        if table
            .column(&source.name)
            .is_some_and(|own| is_exact(&own.kind) && !types::keeps_apart(&source.kind, &own.kind))
        {
            faults.push(format!(
                "the type of the target's key column {} can merge keys that differ in the source. \
                 Run: ALTER TABLE {name} ALTER {} TYPE text",
                source.name,
                names::column(&source.name)
            ));
        }
    }
    let columns = layout.columns.iter().filter_map(|it| check_column(layout, it, table, &name));
    let faults = faults.into_iter().map(|fault| Reason::TargetIncompatible.because(fault));
    columns.chain(faults).chain(check_keys(layout, table, types::keeps_apart, &|_| false)).collect()
}

fn check_column(layout: &TargetLayout, source: &Column, table: &TableDefinition, name: &str) -> Option<Problem> {
    let chosen = layout.chosen_type(&source.name);
    let wanted = chosen.map_or_else(|| Type::of(&source.kind).to_string(), chosen::spell);
    let Some(own) = table.column(&source.name) else {
        let add = format!("ALTER TABLE {name} ADD {} {wanted}", names::column(&source.name));
        let add = [add].into_iter().chain(ddl::note_name(name, &source.name)).collect::<Vec<_>>().join("; ");
        return Some(
            Reason::TargetIncompatible.because(format!("the target lacks the column {}. Run: {add}", source.name)),
        );
    };
    if let Some(Err(problem)) = chosen.map(|chosen| chosen::check(layout, source, own, chosen, name)) {
        return Some(problem);
    }
    let column = names::column(&own.name);
    let allow_null =
        if source.nullable && !own.nullable { format!(", ALTER {column} DROP NOT NULL") } else { String::new() };
    let retype = format!("TYPE {wanted} USING {column}::text::{wanted}{allow_null}");
    let (reason, fault, remedy) = match chosen::fit(source, &own.kind, chosen.is_some()) {
        _ if own.generated && source.generated => return None,
        _ if own.generated => (Reason::TargetIncompatible, "is generated, and the source's is not", "DROP EXPRESSION"),
        Fit::No => (Reason::TargetIncompatible, "has a type that would change the source's values", retype.as_str()),
        Fit::Narrow => {
            (Reason::TargetTooNarrow, "may not take every value, which would hold the table", retype.as_str())
        }
        Fit::Whole if source.nullable && !own.nullable => {
            (Reason::TargetTooNarrow, "is NOT NULL, so a NULL from the source would hold the table", "DROP NOT NULL")
        }
        Fit::Whole => return None,
    };
    Some(reason.because(format!(
        "the target's column {} {fault}. Run: ALTER TABLE {name} ALTER {column} {remedy}",
        source.name
    )))
}

fn takes_tag(kind: &ColumnType, value: &str) -> bool {
    match (Type::of(kind), kind.plain()) {
        _ if value.contains('\0') => false,
        (_, ColumnType::Enum { labels, .. }) => labels.iter().any(|label| label == value),
        (Type::Integer(_), _) => value.parse::<i64>().is_ok_and(|number| number.to_string() == value),
        (Type::Char(length) | Type::Text(Some(length)), _) => value.chars().count() <= length as usize,
        (other, _) => other == Type::Text(None),
    }
}
