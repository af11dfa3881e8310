//! Splits and key ranges as SQL conditions.
//!
//! Tuples are compared column by column, because the server reads no index range for `(a, b) >= (1, 2)`. Values are
//! spelled in ASCII with no backslash, so they mean the same under any character set and `sql_mode`.

use std::ops::Bound;

use super::sql;
use crate::model::{
    Column, ColumnType, IndexPart, Key, KeyValue, Part, Reason, Result, Sort, Split, TableDefinition, parse, same_name,
};
use crate::split::Moment;

pub fn all(conditions: impl IntoIterator<Item = String>) -> String {
    conditions.into_iter().reduce(|all, next| format!("{all} AND {next}")).unwrap_or_else(|| "TRUE".into())
}

pub fn column<'a>(table: &'a TableDefinition, name: &str) -> Result<&'a Column> {
    table.column(name).ok_or_else(|| {
        Reason::SchemaChanged
            .because(format!("the copy is split on the column {name}, which is gone. Resync the table"))
    })
}

pub fn ascending(columns: &[String]) -> Vec<Sort> {
    columns.iter().map(|column| Sort::ascending(column)).collect()
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Relation {
    Below,
    AtMost,
    Equal,
    AtLeast,
    Above,
}

impl Relation {
    fn of(upwards: bool, inclusive: bool) -> Self {
        match (upwards, inclusive) {
            (true, true) => Self::AtLeast,
            (true, false) => Self::Above,
            (false, true) => Self::AtMost,
            (false, false) => Self::Below,
        }
    }

    fn symbol(self) -> &'static str {
        match self {
            Self::Below => "<",
            Self::AtMost => "<=",
            Self::Equal => "=",
            Self::AtLeast => ">=",
            Self::Above => ">",
        }
    }

    fn holds(self, ordering: std::cmp::Ordering) -> bool {
        match self {
            Self::Below => ordering.is_lt(),
            Self::AtMost => ordering.is_le(),
            Self::Equal => ordering.is_eq(),
            Self::AtLeast => ordering.is_ge(),
            Self::Above => ordering.is_gt(),
        }
    }

    fn admits_lower(self) -> bool {
        matches!(self, Self::Below | Self::AtMost)
    }
}

/// Gives lists of conditions that must all hold.
#[derive(Clone, Copy)]
pub struct Conditions<'a> {
    table: &'a TableDefinition,
    /// For another session than ours, which is in UTC and accepts zero dates.
    portable: bool,
}

impl<'a> Conditions<'a> {
    pub fn on(table: &'a TableDefinition) -> Self {
        Self { table, portable: false }
    }

    pub fn portable(table: &'a TableDefinition) -> Self {
        Self { table, portable: true }
    }

    pub fn split(self, split: &Split) -> Result<Vec<String>> {
        let first = || column(self.table, split.columns.first().map_or("", String::as_str));
        let mut conditions = match &split.part {
            Part::All => Vec::new(),
            Part::Null => vec![self.compare(first()?, Relation::Equal, None)],
            Part::Hash { bucket, of } => {
                let name = sql::name(&first()?.name);
                let zoned = matches!(first()?.kind, ColumnType::Timestamp { .. });
                let value = if zoned { format!("UNIX_TIMESTAMP({name})") } else { name };
                vec![format!("CRC32({value}) % {of} = {bucket}")]
            }
            Part::Range { from, to } => {
                let low = from.as_ref().map_or(Bound::Unbounded, Bound::Included);
                self.range(&split.columns, low, to.as_ref().map_or(Bound::Unbounded, Bound::Excluded))?
            }
        };
        if let Some(cursor) = &split.cursor {
            conditions.push(self.after(&cursor.order, &cursor.after)?);
            if let Some(through) = &cursor.through {
                conditions.push(self.through(&cursor.order, through)?);
            }
        }
        Ok(conditions)
    }

    /// The rows between the bounds whose first column is not NULL.
    pub fn range(self, columns: &[String], low: Bound<&Key>, high: Bound<&Key>) -> Result<Vec<String>> {
        let order = ascending(columns);
        let mut conditions = Vec::new();
        for (bound, onwards) in [(low, true), (high, false)] {
            if let Bound::Included(key) | Bound::Excluded(key) = bound {
                conditions.push(self.beyond(&order, key, (onwards, matches!(bound, Bound::Included(_))), false)?);
            }
        }
        if let (true, Some(first)) = (conditions.is_empty(), columns.first()) {
            let first = column(self.table, first)?;
            conditions.extend(first.nullable.then(|| self.compare(first, Relation::Above, None)));
        }
        Ok(conditions)
    }

    pub fn after(self, order: &[Sort], key: &Key) -> Result<String> {
        self.beyond(order, key, (true, false), true)
    }

    pub fn through(self, order: &[Sort], key: &Key) -> Result<String> {
        self.beyond(order, key, (false, true), true)
    }

    /// The rows on one side of `key`. NULL is the lowest value, but in the first column only with `first_null`.
    fn beyond(self, order: &[Sort], key: &Key, (onwards, inclusive): (bool, bool), first_null: bool) -> Result<String> {
        let mut equal = Vec::new();
        let mut cases = Vec::new();
        for (position, (sort, value)) in order.iter().zip(key).enumerate() {
            let column = column(self.table, &sort.column)?;
            let relation =
                Relation::of(onwards != sort.descending, inclusive && position + 1 == order.len().min(key.len()));
            let mut deciding = self.compare(column, relation, value.as_ref());
            if column.nullable && value.is_some() && relation.admits_lower() && (first_null || position > 0) {
                deciding = format!("({deciding} OR {} IS NULL)", sql::name(&column.name));
            }
            cases.push(all(equal.iter().cloned().chain([deciding])));
            equal.push(self.compare(column, Relation::Equal, value.as_ref()));
        }
        Ok(if cases.len() == 1 { cases.remove(0) } else { format!("({})", cases.join(" OR ")) })
    }

    /// Where a better index has the column, reads are forced onto that one.
    fn has_only_prefix_index(self, column: &Column) -> bool {
        let indexes = &self.table.indexes;
        let is = |part: &IndexPart, prefix| same_name(&part.column, &column.name) && part.prefix.is_some() == prefix;
        let leading = indexes.iter().filter_map(|index| index.parts.first());
        let mut better = leading.chain(self.table.identity().into_iter().flat_map(|index| &index.parts));
        indexes.iter().flat_map(|index| &index.parts).any(|part| is(part, true)) && !better.any(|part| is(part, false))
    }

    fn compare(self, column: &Column, relation: Relation, value: Option<&KeyValue>) -> String {
        let (name, symbol) = (sql::name(&column.name), relation.symbol());
        let Some(KeyValue(value)) = value else {
            return match relation {
                Relation::Below => "FALSE".into(),
                // On a date that is NOT NULL, `IS NULL` would find the zero dates.
                Relation::AtMost | Relation::Equal if !column.nullable => "FALSE".into(),
                Relation::AtMost | Relation::Equal => format!("{name} IS NULL"),
                Relation::AtLeast => "TRUE".into(),
                Relation::Above => format!("{name} IS NOT NULL"),
            };
        };
        let moment = std::str::from_utf8(value).ok().and_then(Moment::parse);
        match (&column.kind, moment, parse::<usize>(value)) {
            // An index finds ENUM positions one by one, but not as a range.
            (ColumnType::Enum { labels, .. }, _, Some(bound)) => {
                let positions = (0..=labels.len()).filter(|position| relation.holds(position.cmp(&bound)));
                let positions: Vec<_> = positions.map(|position| position.to_string()).collect();
                if positions.is_empty() { "FALSE".into() } else { format!("{name} IN ({})", positions.join(", ")) }
            }
            // Keeps the server from that index, whose ranges miss rows.
            (ColumnType::Text { .. }, ..) if self.has_only_prefix_index(column) => {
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
    all(conditions)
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
