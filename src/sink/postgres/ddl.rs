//! The targets that are created, and their statements.

use super::types::Type;
use super::{indexes, names};
use crate::model::{Column, ColumnType, Dialect, Reason, SEQUENCE, TargetLayout};
use crate::postgres::sql;
use crate::sink::{Design, INDEXES_PENDING, clock_type, is_in_key, primary_key};

const MOST_COLUMNS: usize = 1600;

pub fn design(layout: &TargetLayout) -> Design {
    let (mut designed, mut problems) = (layout.clone(), indexes::left_out(layout));
    for column in designed.columns.iter_mut().filter(|column| !is_in_key(layout, &column.name)) {
        column.nullable |= may_need_null(&column.kind);
    }
    if layout.columns.len() + usize::from(layout.share.source_value.is_some()) > MOST_COLUMNS {
        problems.push(Reason::TargetIncompatible.because(format!(
            "a table of the sink has at most {MOST_COLUMNS} columns, with the source column. Name some in excludeColumns"
        )));
    }
    if primary_key(layout).len() > indexes::MOST_PARTS {
        problems.push(Reason::InvalidKey.because(format!(
            "a key of the sink has at most {} columns, with the source column. Name fewer in key",
            indexes::MOST_PARTS
        )));
    }
    Design { layout: designed, problems }
}

/// Whether some value of the type cannot be stored. Such a column allows NULL, so that `WriteNull` can be set later.
fn may_need_null(kind: &ColumnType) -> bool {
    use ColumnType as T;
    kind.encoding().is_some() || matches!(kind, T::Date | T::DateTime { .. } | T::Timestamp { .. } | T::Json)
}

pub fn column(name: &str, kind: &ColumnType, nullable: bool) -> String {
    format!("{} {}{}", names::column(name), Type::of(kind), if nullable { "" } else { " NOT NULL" })
}

/// The statement that keeps a column's name, if the server knows it by another.
pub fn note_name(table: &str, column: &str) -> Option<String> {
    let statement = || format!("COMMENT ON COLUMN {table}.{} IS {}", names::column(column), sql::text(column));
    (names::column_name(column) != column).then(statement)
}

/// `name` gives a column's name in the target.
pub fn key<'a>(layout: &TargetLayout, name: impl Fn(&str) -> Option<&'a str>) -> Option<String> {
    let parts = primary_key(layout);
    let names: Vec<_> = parts.iter().map(|part| names::column(name(&part.column).unwrap_or(&part.column))).collect();
    (!names.is_empty()).then(|| format!("PRIMARY KEY ({})", names.join(", ")))
}

/// `layout` is the designed one. Values always come from the source, so there are no defaults and nothing is generated.
pub fn create_table(table: &str, layout: &TargetLayout, has_indexes: bool) -> String {
    let own = |Column { name, kind, nullable, .. }: &Column| column(name, kind, *nullable);
    let source_value = layout.share.source_value.iter().map(|source_value| &source_value.column);
    let lines =
        layout.columns.iter().map(own).chain(source_value.clone().map(|name| names::column(name) + " text NOT NULL"));
    let times = layout.system.times().map(|name| column(name, &clock_type(Dialect::Postgres), true));
    let sequence =
        layout.system.is_history.then(|| format!("{SEQUENCE} bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY"));
    let lines: Vec<_> = lines.chain(times).chain(sequence).chain(key(layout, |_| None)).collect();
    let mut statements = vec![format!("CREATE TABLE {table} (\n  {}\n)", lines.join(",\n  "))];
    if layout.system.is_history {
        // One share's entries are found by it.
        statements
            .extend(source_value.clone().map(|name| format!("CREATE INDEX ON {table} ({})", names::column(name))));
    }
    statements
        .extend(layout.columns.iter().map(|it| &it.name).chain(source_value).filter_map(|name| note_name(table, name)));
    if has_indexes {
        statements.push(format!("COMMENT ON TABLE {table} IS '{INDEXES_PENDING}'"));
    }
    statements.join(";\n")
}
