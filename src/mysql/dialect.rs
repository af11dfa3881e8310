//! MySQL's words for the queries that read a table.
//!
//! Tuples are compared column by column, because the server reads no index range for `(a, b) >= (1, 2)`. Values are
//! spelled in ASCII with no backslash, so they mean the same under any character set and `sql_mode`.

use super::sql;
use crate::model::{Column, ColumnType, IndexPart, TableDefinition, parse, same_name};
use crate::split::{AccessPath, Moment, Relation, SqlDialect, all_of};

/// For our own sessions, which are in UTC and accept zero dates.
pub const MYSQL: &MySql = &MySql { portable: false };
/// For any other session.
pub const PORTABLE_MYSQL: &MySql = &MySql { portable: true };

pub struct MySql {
    portable: bool,
}

impl SqlDialect for MySql {
    fn name(&self, name: &str) -> String {
        sql::name(name)
    }

    /// The index is forced, because with stale statistics the optimizer would scan and sort.
    fn rows_of(&self, table: &TableDefinition, path: Option<&AccessPath>) -> String {
        let force = path.map(|path| format!(" FORCE INDEX ({})", sql::name(&path.name)));
        sql::table(&table.name) + &force.unwrap_or_default()
    }

    fn read(&self, column: &Column) -> String {
        sql::select(column)
    }

    fn hash(&self, column: &Column) -> String {
        let name = sql::name(&column.name);
        let is_zoned = matches!(column.kind, ColumnType::Timestamp { .. });
        if is_zoned { format!("CRC32(UNIX_TIMESTAMP({name}))") } else { format!("CRC32({name})") }
    }

    fn compare(&self, table: &TableDefinition, column: &Column, relation: Relation, value: &[u8]) -> String {
        let (name, symbol) = (sql::name(&column.name), relation.symbol());
        let moment = std::str::from_utf8(value).ok().and_then(Moment::parse);
        match (&column.kind, moment, parse::<usize>(value)) {
            // An index finds ENUM positions one by one, but not as a range.
            (ColumnType::Enum { labels, .. }, _, Some(bound)) => {
                let positions = (0..=labels.len()).filter(|position| relation.holds(position.cmp(&bound)));
                let positions: Vec<_> = positions.map(|position| position.to_string()).collect();
                if positions.is_empty() { "FALSE".into() } else { format!("{name} IN ({})", positions.join(", ")) }
            }
            // Keeps the server from that index, whose ranges miss rows.
            (ColumnType::Text { .. }, ..) if has_only_prefix_index(table, column) => {
                format!("COALESCE({name}) {symbol} {}", literal(column, value))
            }
            (ColumnType::Set { .. }, ..) => format!("{} {symbol} {}", sql::select(column), literal(column, value)),
            (ColumnType::Timestamp { .. }, Some(moment), _) if self.portable => instant(&name, relation, moment),
            // The server would refuse such a date as a literal.
            (ColumnType::Date | ColumnType::DateTime { .. }, Some(moment), _)
                if moment.overruns_month() || (self.portable && moment.has_zero_part()) =>
            {
                let digits = value.iter().filter(|byte| !b"- :".contains(byte)).map(|byte| char::from(*byte));
                format!("{name} + 0 {symbol} {}", digits.collect::<String>())
            }
            _ => format!("{name} {symbol} {}", literal(column, value)),
        }
    }
}

/// Where a better index has the column, reads are forced onto that one.
fn has_only_prefix_index(table: &TableDefinition, column: &Column) -> bool {
    let is = |part: &IndexPart, prefix| same_name(&part.column, &column.name) && part.prefix.is_some() == prefix;
    let leading = table.indexes.iter().filter_map(|index| index.parts.first());
    let mut better = leading.chain(table.identity().into_iter().flat_map(|index| &index.parts));
    table.indexes.iter().flat_map(|index| &index.parts).any(|part| is(part, true))
        && !better.any(|part| is(part, false))
}

/// Compares a TIMESTAMP in any time zone. A second, wider comparison in local time lets an index narrow the read.
fn instant(name: &str, relation: Relation, moment: Moment<'_>) -> String {
    const MARGIN: i64 = 16 * 3600;
    let seconds = moment.seconds().max(0);
    let point = if moment.fraction.is_empty() { "" } else { "." };
    let mut conditions =
        vec![format!("UNIX_TIMESTAMP({name}) {} {seconds}{point}{}", relation.symbol(), moment.fraction)];
    if (2 * MARGIN..i64::from(i32::MAX) - 2 * MARGIN).contains(&seconds) {
        if !relation.admits_lower() {
            conditions.push(format!("{name} > '{}'", Moment::spell(seconds - MARGIN)));
        }
        if !matches!(relation, Relation::AtLeast | Relation::Above) {
            conditions.push(format!("{name} < '{}'", Moment::spell(seconds + MARGIN)));
        }
    }
    all_of(conditions)
}

fn literal(column: &Column, value: &[u8]) -> String {
    let mut out = Vec::new();
    match &column.kind {
        ColumnType::Text { encoding, .. } => {
            let wide = matches!(encoding.charset.as_str(), "ucs2" | "utf16" | "utf16le" | "utf32" | "swe7");
            let plain = |byte: &u8| byte.is_ascii_alphanumeric() || b" +,-./:@_".contains(byte);
            if wide || value.is_empty() || !value.iter().all(plain) {
                return format!("_{} X'{}'", encoding.charset, hex::encode(value));
            }
            sql::quoted(&mut out, value);
        }
        // A bare string may be compared with a TIME as text.
        ColumnType::Time { .. } => {
            out.extend(b"TIME ");
            sql::quoted(&mut out, value);
        }
        kind => sql::literal(&mut out, kind, Some(value)),
    }
    String::from_utf8_lossy(&out).into_owned()
}

/// A string that sorts as it would in the column.
pub fn collated(column: &Column, value: &[u8]) -> String {
    let bytes = format!("X'{}'", hex::encode(value));
    match column.kind.encoding() {
        Some(encoding) => format!("_{} {bytes} COLLATE {}", encoding.charset, sql::name(&encoding.collation)),
        None => format!("_binary {bytes}"),
    }
}
