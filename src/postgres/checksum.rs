//! A checksum of many rows, made on the server.

use crate::model::{Checksum, ChecksumRequest, ColumnType, Hashing, Result, RowBatch};
use crate::network::required_value;
use crate::split::checksum_sql;

fn common_part(name: &str, kind: &ColumnType) -> String {
    use ColumnType as T;
    match (kind, kind.plain()) {
        _ if Hashing::is_text(kind) => format!("octet_length({name}::text)::text || ':' || {name}::text"),
        (T::Native { declared, .. }, _) if declared == "boolean" => format!("{name}::int::text"),
        (T::Native { declared, .. }, T::DateTime { .. }) if declared.ends_with(" with time zone") => {
            format!("({name} AT TIME ZONE 'UTC')::text")
        }
        (_, T::Float) => format!("{name}::float8::text"),
        (_, T::Binary { .. }) => format!("encode(sha256({name}), 'hex')"),
        _ => format!("{name}::text"),
    }
}

/// Each column has its name as SQL. `from` is the table and its conditions.
pub fn query<'a>(
    columns: impl Iterator<Item = (String, &'a ColumnType)>,
    from: &str,
    request: ChecksumRequest<'_>,
) -> String {
    let part =
        |(name, kind): (String, _)| if request.hashing == Hashing::Own { name } else { common_part(&name, kind) };
    let parts = columns.map(part).collect::<Vec<_>>().join(", ");
    let hash = match request.hashing {
        Hashing::Own => format!("hashtextextended(ROW({parts})::text COLLATE \"C\", 0)"),
        Hashing::Common => {
            let row = format!("convert_to(array_to_string(ARRAY[{parts}], ',', 'n'), 'UTF8')");
            format!("('x' || encode(sha256({row}), 'hex'))::bit(60)::int8")
        }
    };
    checksum_sql(&hash, from, request.limit)
}

pub fn read(server: &str, answer: &RowBatch) -> Result<Option<Checksum>> {
    Ok(Some(Checksum { rows: required_value(server, answer, 0)?, sum: answer.row(0).text(1) }))
}
