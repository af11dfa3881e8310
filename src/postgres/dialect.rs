//! PostgreSQL's words for the queries that read a table. They mean the same in any session.

use super::{sql, values};
use crate::model::{Column, ColumnType, TableDefinition};
use crate::split::{AccessPath, Relation, SqlDialect};

pub const POSTGRES: &Postgres = &Postgres;

pub struct Postgres;

/// The table without those that inherit from it, which are tables of their own.
pub fn rows_of(table: &TableDefinition) -> String {
    let is_partitioned = table.lineage.as_ref().is_some_and(|lineage| lineage.partitioned);
    format!("{}{}", if is_partitioned { "" } else { "ONLY " }, sql::table(&table.name))
}

impl SqlDialect for Postgres {
    fn name(&self, name: &str) -> String {
        sql::name(name)
    }

    fn rows_of(&self, table: &TableDefinition, _: Option<&AccessPath>) -> String {
        rows_of(table)
    }

    fn hash(&self, column: &Column) -> String {
        let is_zoned =
            matches!((&column.kind, column.kind.plain()), (ColumnType::Native { .. }, ColumnType::DateTime { .. }));
        let zone = if is_zoned { " AT TIME ZONE 'UTC'" } else { "" };
        format!("abs(hashtext(({}{zone})::text)::int8)", sql::name(&column.name))
    }

    fn compare(&self, _: &TableDefinition, column: &Column, relation: Relation, value: &[u8]) -> String {
        format!("{} {} {}", sql::name(&column.name), relation.symbol(), values::literal(&column.kind, value))
    }

    fn compare_tuple(&self, parts: &[(&Column, &[u8])], relation: Relation) -> Option<String> {
        let (names, literals): (Vec<_>, Vec<_>) =
            parts.iter().map(|(column, value)| (sql::name(&column.name), values::literal(&column.kind, value))).unzip();
        Some(format!("({}) {} ({})", names.join(", "), relation.symbol(), literals.join(", ")))
    }

    fn place_nulls(&self, descending: bool) -> &'static str {
        if descending { " NULLS LAST" } else { " NULLS FIRST" }
    }
}
