//! The indexes that a read can go along.

use crate::model::{IndexKind, RowBatch, Sort, TableDefinition};
use crate::mysql::{Flavor, sql};
use crate::split::{AccessPath, PathPart};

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
