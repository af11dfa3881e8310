//! Whether an existing table can take a layout's rows without losing or merging any.

use super::types::{self, Fit};
use super::{ddl, slots};
use crate::model::{Column, ColumnType, Layout, Problem, Reason, TableDefinition};
use crate::mysql::sql;
use crate::sink::keys::check_keys;
pub use crate::sink::keys::{is_tag, other_unique_keys};

/// The remedies lead to the columns of `designed`, which the sink is known to take.
pub fn check(layout: &Layout, designed: &Layout, table: &TableDefinition) -> Vec<Problem> {
    let mut problems: Vec<_> = (layout.columns.iter().enumerate())
        .filter_map(|(at, column)| {
            check_column(column, &designed.columns[at], table, layout.key_columns().contains(&at))
        })
        .collect();
    let mut refuse = |message: String| problems.push(Reason::TargetIncompatible.because(message));
    let name = sql::name(&table.name.table);
    if !table.transactional {
        refuse(format!("the target has no transactions. Run: ALTER TABLE {name} ENGINE=InnoDB"));
    }
    if let Some(tag) = &layout.share.tag {
        match table.column(&tag.column).map(|column| &column.kind) {
            Some(kind) if takes_tag(kind, &tag.value) => {}
            Some(_) => refuse(format!(
                "the target's column {} cannot hold the source value '{}'. Make it a long enough VARCHAR",
                tag.column, tag.value
            )),
            None => refuse(format!("the target lacks the source column {}. Add it, also to the key", tag.column)),
        }
    }
    for part in &layout.key {
        let (source, wanted) = (&layout.columns[part.column], &designed.columns[part.column]);
        if table.column(&source.name).is_some_and(|column| !types::keeps_apart(&source.kind, &column.kind)) {
            refuse(format!(
                "the collation of the target's key column {} can merge keys that differ in the source. \
                 Run: ALTER TABLE {name} MODIFY {}",
                source.name,
                ddl::column(&source.name, &wanted.kind, false)
            ));
        }
    }
    problems.extend(check_keys(layout, table, types::keeps_apart));
    problems
}

fn check_column(source: &Column, designed: &Column, table: &TableDefinition, in_key: bool) -> Option<Problem> {
    let (name, column) = (sql::name(&table.name.table), table.column(&source.name));
    // The rows that the target has may lack a value.
    let nullable = !in_key && (designed.nullable || column.is_none_or(|column| column.nullable));
    let wanted = ddl::column(&source.name, &designed.kind, nullable);
    let Some(column) = column else {
        return Some(
            Reason::TargetIncompatible
                .because(format!("the target lacks the column {}. Run: ALTER TABLE {name} ADD {wanted}", source.name)),
        );
    };
    let fit = types::fit(&source.kind, &column.kind).max(types::fit(&designed.kind, &column.kind));
    let (reason, fault) = match fit {
        _ if column.generated && source.generated => return None,
        _ if column.generated => (Reason::TargetIncompatible, "is generated, and the source's is not"),
        Fit::No => (Reason::TargetIncompatible, "has a type that would change the source's values"),
        Fit::Narrow if in_key && types::is_cut_for_key(&source.kind, &column.kind) => return None,
        Fit::Narrow => (Reason::TargetTooNarrow, "is narrower than the source's, so a value may hold the table"),
        Fit::Whole if source.nullable && !column.nullable => {
            (Reason::TargetTooNarrow, "is NOT NULL, so a NULL from the source would hold the table")
        }
        Fit::Whole => return None,
    };
    let change = if column.generated { format!("DROP {}, ADD", sql::name(&column.name)) } else { "MODIFY".into() };
    Some(
        reason
            .because(format!("the target's column {} {fault}. Run: ALTER TABLE {name} {change} {wanted}", source.name)),
    )
}

fn takes_tag(kind: &ColumnType, value: &str) -> bool {
    match kind {
        ColumnType::Text { length, .. } => value.chars().count() <= types::size(*length) as usize,
        ColumnType::Enum { labels, .. } => labels.iter().any(|label| label == value),
        ColumnType::Integer { .. } => slots::is_integer(value),
        _ => false,
    }
}
