//! A checksum of many rows, made on the server.

use super::{Connection, sql};
use crate::model::{Checksum, ChecksumRequest, Column, ColumnType, Hashing, Result};
use crate::network::required_value;
use crate::split::checksum_sql;

/// Whatever has commas follows its length, so no value can pass for two.
fn part(column: &Column, hashing: Hashing) -> String {
    use ColumnType as T;
    let name = sql::name(&column.name);
    let counted = |value: &str| format!("CONCAT(LENGTH({value}), ':', CAST({value} AS BINARY))");
    let value = match (hashing, &column.kind) {
        (Hashing::Own, T::Text { .. } | T::Binary { .. } | T::Json | T::Geometry { .. }) => counted(&name),
        (Hashing::Own, _) => sql::select(column),
        (Hashing::Common, kind) => {
            let value = match kind {
                T::Text { .. } | T::Enum { .. } | T::Set { .. } | T::Json => format!("CONVERT({name} USING utf8mb4)"),
                T::Binary { .. } => format!("SHA2({name}, 256)"),
                T::Time { digits: 1.. } | T::DateTime { digits: 1.. } | T::Timestamp { digits: 1.. } => {
                    format!("TRIM(TRAILING '.' FROM TRIM(TRAILING '0' FROM {name}))")
                }
                _ => sql::select(column),
            };
            if Hashing::is_text(kind) { counted(&value) } else { value }
        }
    };
    if column.nullable { format!("IFNULL(CONCAT({value}), 'n')") } else { value }
}

/// `from` is the table and its conditions.
pub async fn checksum(
    connection: &mut Connection,
    columns: &[&Column],
    from: &str,
    request: ChecksumRequest<'_>,
) -> Result<Option<Checksum>> {
    let parts = columns.iter().map(|column| part(column, request.hashing)).collect::<Vec<_>>().join(", ");
    let hash = format!("CAST(CONV(LEFT(SHA2(CONCAT_WS(',', {parts}), 256), 15), 16, 10) AS UNSIGNED)");
    let found = connection.query(checksum_sql(&hash, from, request.limit)).await?;
    // A value that is too long is left out, with a warning. The rows are then compared one by one.
    if connection.warnings() > 0 {
        return Ok(None);
    }
    Ok(Some(Checksum { rows: required_value(connection.server(), &found, 0)?, sum: found.row(0).text(1) }))
}
