//! A checksum of many rows, made on the server.

use super::{Connection, sql};
use crate::model::{Checksum, Column, ColumnType, Result};
use crate::network::required_value;

/// `from` is the table and its conditions. Two tables compare only if each pair of columns prints the same bytes.
pub async fn checksum(connection: &mut Connection, columns: &[&Column], from: &str) -> Result<Option<Checksum>> {
    // No part has a comma, so no value can pass for two. CRC32 takes a string's own bytes, whatever its collation.
    let part = |column: &&Column| {
        let value = match column.kind {
            ColumnType::Text { .. } | ColumnType::Binary { .. } => format!("CRC32({})", sql::name(&column.name)),
            ColumnType::Json | ColumnType::Geometry { .. } => {
                format!("CRC32(CAST({} AS BINARY))", sql::name(&column.name))
            }
            _ => sql::select(column),
        };
        if column.nullable { format!("IFNULL(CONCAT({value}), 'n')") } else { value }
    };
    let parts = columns.iter().map(part).collect::<Vec<_>>().join(", ");
    // A CRC is linear, so one change in two rows could cancel in the sum. That of its decimal digits is not.
    let query = format!("SELECT COUNT(*), SUM(CRC32(CRC32(CONCAT_WS(',', {parts})))) FROM {from}");
    let found = connection.query(query).await?;
    // A value that is too long is left out, with a warning. The rows are then compared one by one.
    if connection.warnings() > 0 {
        return Ok(None);
    }
    let rows = required_value(connection.server(), &found, 0)?;
    Ok(Some(Checksum { rows, sum: format!("mysql {}", found.row(0).text(1)) }))
}
