//! The queries that read keys and rows along an index.

use std::fmt::Write;

use crate::model::{IndexKind, Key, Result, RowBatch, Sort, TableDefinition};
use crate::mysql::predicate::{all, column};
use crate::mysql::{Connection, Flavor, sql};
use crate::split::{AccessPath, PathPart};

#[derive(Clone)]
pub struct Select<'a> {
    pub table: &'a TableDefinition,
    /// Forced, because with stale statistics the optimizer would scan and sort.
    pub path: Option<&'a AccessPath>,
    pub conditions: Vec<String>,
    pub order: Vec<Sort>,
}

impl Select<'_> {
    pub fn sql(&self, list: &str) -> String {
        let mut query = format!("SELECT {list} FROM {}", sql::table(&self.table.name));
        if let Some(path) = self.path {
            write!(query, " FORCE INDEX ({})", sql::name(&path.name)).ok();
        }
        write!(query, " WHERE {}", all(self.conditions.iter().cloned())).ok();
        for (position, sort) in self.order.iter().enumerate() {
            let lead = if position == 0 { " ORDER BY" } else { "," };
            write!(query, "{lead} {}{}", sql::name(&sort.column), if sort.descending { " DESC" } else { "" }).ok();
        }
        query
    }

    /// The expressions that read these columns in canonical form.
    pub fn list(&self, columns: &[Sort]) -> Result<String> {
        let expressions = columns.iter().map(|sort| Ok(sql::select(column(self.table, &sort.column)?)));
        Ok(expressions.collect::<Result<Vec<_>>>()?.join(", "))
    }

    pub async fn keys(&self, connection: &mut Connection, columns: &[Sort], skip: u64, take: u64) -> Result<Vec<Key>> {
        let rows = connection.read(format!("{} LIMIT {skip}, {take}", self.sql(&self.list(columns)?))).await?;
        Ok(rows.rows().map(|row| row.key(0..columns.len())).collect())
    }
}

pub fn show_indexes(table: &TableDefinition) -> String {
    format!("SHOW INDEX FROM {}", sql::table(&table.name))
}

/// Reads the result of [`show_indexes`], which lists the clustered index first.
pub fn access_paths(shown: &RowBatch, flavor: Flavor) -> Vec<AccessPath> {
    // MySQL says whether an index is visible, and MariaDB, in the same place, whether it is ignored.
    let hidden = if flavor.mariadb { "YES" } else { "NO" };
    let mut paths: Vec<AccessPath> = Vec::new();
    for row in shown.rows() {
        if row.text(10) != "BTREE" || row.text(11) == "disabled" || (shown.width() > 13 && row.text(13) == hidden) {
            continue;
        }
        let name = row.text(2);
        let sort = Sort { column: row.text(4), descending: row.text(5) == "D" };
        let part = PathPart { sort, prefix: row.get(7).is_some() };
        if let Some(path) = paths.iter_mut().find(|path| path.name == name) {
            path.parts.push(part);
            continue;
        }
        let kind = match row.text(1).as_str() {
            _ if name == "PRIMARY" => IndexKind::Primary,
            "0" => IndexKind::Unique,
            _ => IndexKind::Plain,
        };
        paths.push(AccessPath { name, kind, parts: vec![part] });
    }
    paths
}
