//! Whether an existing table can take a layout's rows without losing or merging any.

use super::conversions::Conversion;
use super::design::Rules;
use super::types::{self, Fit};
use super::{ddl, slots};
use crate::model::{
    Column, ColumnType, Dialect, Index, IndexKind, IndexPart, Problem, Reason, TableDefinition, TargetLayout,
};
use crate::mysql::sql;
use crate::sink::TypeRules;
use crate::sink::keys::check_keys;
pub use crate::sink::keys::other_unique_keys;

/// With the sink's `rules`, the remedies lead to columns and indexes that it is known to take.
pub fn check(layout: &TargetLayout, rules: Option<&Rules>, table: &TableDefinition) -> Vec<Problem> {
    let name = super::ddl::name(&layout.share.target);
    let designed = rules.map(|rules| rules.design(layout).layout);
    let designed = designed.as_ref().unwrap_or(layout);
    let mut problems: Vec<_> = (layout.columns.iter().enumerate())
        .filter_map(|(at, column)| {
            check_column(
                (layout, column),
                (&designed.columns[at], rules),
                (table, &name),
                layout.key_columns().contains(&at),
            )
        })
        .collect();
    let mut refuse = |message: String| problems.push(Reason::TargetIncompatible.because(message));
    if !table.transactional {
        refuse(format!("the target has no transactions. Run: ALTER TABLE {name} ENGINE=InnoDB"));
    }
    if let Some(source_value) = &layout.share.source_value {
        match table.column(&source_value.column).map(|column| &column.kind) {
            Some(kind) if takes_tag(kind, &source_value.value) => {}
            Some(_) => refuse(format!(
                "the target's column {} cannot hold the source value '{}'. Make it a long enough VARCHAR",
                source_value.column, source_value.value
            )),
            None => {
                refuse(format!("the target lacks the source column {}. Add it, also to the key", source_value.column));
            }
        }
    }
    // The tables that an application has left for PostgreSQL get their rows back under the keys that they have.
    let takes_unproven = layout.dialect == Dialect::Postgres && !layout.is_merged();
    let reason = if takes_unproven { Reason::TargetTooNarrow } else { Reason::TargetIncompatible };
    for part in &layout.key {
        let (source, wanted) = (&layout.columns[part.column], &designed.columns[part.column]);
        if table.column(&source.name).is_some_and(|column| !types::keeps_apart(&source.kind, &column.kind)) {
            problems.push(reason.because(format!(
                "the collation of the target's key column {} can merge keys that differ in the source. \
                 Run: ALTER TABLE {name} MODIFY {}",
                source.name,
                ddl::column(&source.name, &wanted.kind, false)
            )));
        }
    }
    // A key on a generated column is how MySQL has a partial one.
    let is_generated = |part: &IndexPart| table.column(&part.column).is_some_and(|column| column.generated);
    let takes = |index: &Index| takes_unproven || index.parts.iter().any(is_generated);
    problems.extend(check_keys(layout, table, types::keeps_apart, &takes));
    problems
}

/// Further clauses for an ALTER that gives a column this type, for the plain indexes that could not keep all of it.
fn refit_indexes(rules: &Rules, table: &TableDefinition, column: &str, kind: &ColumnType) -> String {
    let mut columns = table.columns.clone();
    columns.iter_mut().filter(|own| own.name == column).for_each(|own| own.kind = kind.clone());
    let has_column = |index: &&Index| {
        index.kind == IndexKind::Plain
            && index.parts.iter().any(|part| part.column == column)
            && index.parts.iter().all(|part| !part.column.is_empty())
    };
    let clause = |index: &Index| match (sql::name(&index.name), rules.limits.fit_index(&columns, &index.parts)) {
        (_, Ok(parts)) if parts == index.parts => String::new(),
        (name, Ok(parts)) => format!(", DROP INDEX {name}, ADD KEY {name} ({})", ddl::parts(&parts)),
        (name, Err(_)) => format!(", DROP INDEX {name}"),
    };
    table.indexes.iter().filter(has_column).map(clause).collect()
}

fn check_column(
    (layout, source): (&TargetLayout, &Column),
    (designed, rules): (&Column, Option<&Rules>),
    (table, name): (&TableDefinition, &str),
    in_key: bool,
) -> Option<Problem> {
    let column = table.column(&source.name);
    // The rows that the target has may lack a value.
    let nullable = !in_key && (designed.nullable || column.is_none_or(|column| column.nullable));
    let wanted = ddl::column(&source.name, &designed.kind, nullable);
    let Some(column) = column else {
        return Some(
            Reason::TargetIncompatible
                .because(format!("the target lacks the column {}. Run: ALTER TABLE {name} ADD {wanted}", source.name)),
        );
    };
    let conversion = Conversion::between(layout, &source.kind, &column.kind);
    let fit = match conversion {
        Some(Conversion::Uuid | Conversion::BareUuid) => Fit::Whole,
        _ => types::fit(&source.kind, &column.kind).max(types::fit(&designed.kind, &column.kind)),
    };
    let (reason, fault) = match fit {
        _ if column.generated && source.generated => return None,
        _ if column.generated => (Reason::TargetIncompatible, "is generated, and the source's is not"),
        Fit::No if conversion.is_some() => {
            (Reason::TargetTooNarrow, "takes only some of the source's values, so another may hold the table")
        }
        Fit::No => (Reason::TargetIncompatible, "has a type that would change the source's values"),
        Fit::Narrow if in_key && types::is_cut_for_key(&source.kind, &column.kind) => return None,
        Fit::Narrow => (Reason::TargetTooNarrow, "is narrower than the source's, so a value may hold the table"),
        Fit::Whole if source.nullable && !column.nullable => {
            (Reason::TargetTooNarrow, "is NOT NULL, so a NULL from the source would hold the table")
        }
        Fit::Whole => return None,
    };
    let change = if column.generated { format!("DROP {}, ADD", sql::name(&column.name)) } else { "MODIFY".into() };
    let indexes = rules.map(|rules| refit_indexes(rules, table, &column.name, &designed.kind)).unwrap_or_default();
    Some(reason.because(format!(
        "the target's column {} {fault}. Run: ALTER TABLE {name} {change} {wanted}{indexes}",
        source.name
    )))
}

fn takes_tag(kind: &ColumnType, value: &str) -> bool {
    match kind {
        ColumnType::Text { length, .. } => value.chars().count() <= types::size(*length) as usize,
        ColumnType::Enum { labels, .. } => labels.iter().any(|label| label == value),
        ColumnType::Integer { .. } => slots::is_integer(value),
        _ => false,
    }
}
