//! The statements that create targets.

use super::design::Rules;
use super::types;
use crate::model::{ColumnType, Dialect, Index, IndexPart, Length, SEQUENCE, TargetLayout, TargetName};
use crate::mysql::{Flavor, sql};
use crate::sink::{INDEXES_PENDING, clock_type, primary_key};

/// Numbers the rows of a table that has no key, on a server that insists on one.
pub const ROW_KEY: &str = "_tablesync_row";

pub fn row_key(flavor: Flavor) -> String {
    let visibility = if flavor.mariadb || flavor.is_mysql_since((8, 0, 23)) { " INVISIBLE" } else { "" };
    format!("{} BIGINT UNSIGNED NOT NULL AUTO_INCREMENT{visibility} PRIMARY KEY", sql::name(ROW_KEY))
}

/// With no default, older servers would make such a column follow the clock.
pub fn needed_default(kind: &ColumnType, nullable: bool) -> Option<&'static str> {
    (matches!(kind, ColumnType::Timestamp { .. }) && !nullable).then_some("'1970-01-02'")
}

pub fn column(name: &str, kind: &ColumnType, nullable: bool) -> String {
    let default = needed_default(kind, nullable).map(|value| format!(" DEFAULT {value}")).unwrap_or_default();
    format!("{} {} {}{default}", sql::name(name), types::spell(kind), if nullable { "NULL" } else { "NOT NULL" })
}

pub fn parts(parts: &[IndexPart]) -> String {
    let part = |IndexPart { column, prefix }: &IndexPart| match prefix {
        Some(prefix) => format!("{}({prefix})", sql::name(column)),
        None => sql::name(column),
    };
    parts.iter().map(part).collect::<Vec<_>>().join(", ")
}

/// Whether a literal of `sql::literal` means the same as a default.
pub fn takes_default(kind: &ColumnType) -> bool {
    use ColumnType as T;
    matches!(
        kind,
        T::Integer { .. }
            | T::Decimal { .. }
            | T::Date
            | T::DateTime { .. }
            | T::Text { length: Length::Fixed(_) | Length::Varying(_), .. }
    )
}

/// Values always come from the source, so there are no defaults and nothing is generated. Secondary indexes are not
/// unique: replay meets passing duplicates, and so does a merged table.
pub fn create_table(designed: &TargetLayout, rules: &Rules, defers_indexes: bool) -> String {
    let source_value = rules.source_column(designed);
    let mut lines: Vec<_> =
        designed.columns.iter().chain(&source_value).map(|it| column(&it.name, &it.kind, it.nullable)).collect();
    lines.extend(designed.system.times().map(|name| column(name, &clock_type(Dialect::MySql), true)));
    if designed.system.is_history {
        lines.push(format!("{SEQUENCE} BIGINT NOT NULL AUTO_INCREMENT PRIMARY KEY"));
        // One share's entries are found by it.
        lines.extend(source_value.iter().map(|column| format!("KEY ({})", sql::name(&column.name))));
    } else if !designed.key.is_empty() {
        lines.push(format!("PRIMARY KEY ({})", parts(&primary_key(designed))));
    } else if rules.needs_key {
        lines.push(row_key(rules.flavor));
    }
    lines.extend(designed.indexes.iter().filter(|_| !defers_indexes).map(index));
    let comment = if defers_indexes { format!(" COMMENT='{INDEXES_PENDING}'") } else { String::new() };
    let (name, lines) = (name(&designed.share.target), lines.join(",\n  "));
    format!("CREATE TABLE {name} (\n  {lines}\n) ENGINE=InnoDB ROW_FORMAT=DYNAMIC{comment}")
}

fn index(index: &Index) -> String {
    format!("KEY {} ({})", sql::name(&index.name), parts(&index.parts))
}

/// Removes the comment which says that the indexes are owed.
pub const ENDS_DEFERRAL: &str = "COMMENT='', ";

/// It lets others read and write meanwhile. Each of the `other_clauses` ends in a comma.
pub fn add_indexes(table: &TargetName, indexes: &[Index], other_clauses: &str) -> String {
    let clauses: Vec<_> = indexes.iter().map(|it| format!("ADD {}, ", index(it))).collect();
    format!("ALTER TABLE {} {}{other_clauses}ALGORITHM=INPLACE, LOCK=NONE", name(table), clauses.concat())
}

pub fn create_database(name: &str) -> String {
    format!("CREATE DATABASE IF NOT EXISTS {} CHARACTER SET utf8mb4", sql::name(name))
}

pub fn name(TargetName { schema, table }: &TargetName) -> String {
    schema.iter().chain([table]).map(|part| sql::name(part)).collect::<Vec<_>>().join(".")
}
