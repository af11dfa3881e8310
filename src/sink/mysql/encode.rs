//! Rows as statements, and as the file of a `LOAD DATA`.

use super::slots::{Slot, slots};
use super::{compatibility, json, types};
use crate::model::{ColumnType, Index, Problem, Reason, Result, Row};
use crate::mysql::{Flavor, sql};
use crate::sink::keys::{own_unique_keys, unproven_keys};
use crate::sink::{Target, name_row};

pub const NOW: &str = "UTC_TIMESTAMP(6)";

pub struct Encoder<'a> {
    pub target: &'a Target,
    pub table: String,
    pub slots: Vec<Slot<'a>>,
    /// The source column's name and value, as SQL.
    source_value: Option<(String, String)>,
    /// The positions in the layout of the target's JSON columns.
    documents: Vec<usize>,
    /// Its inserts remove the rows that they meet on any unique key.
    pub replaces: bool,
}

impl<'a> Encoder<'a> {
    pub fn new(target: &'a Target) -> Result<Self> {
        let source_value = target
            .layout
            .share
            .source_value
            .as_ref()
            .map(|source_value| (sql::name(&source_value.column), sql::text(&source_value.value)));
        let slots = slots(target)?;
        let documents =
            slots.iter().filter(|slot| slot.column.kind == ColumnType::Json).map(|slot| slot.index).collect();
        Ok(Self { target, table: sql::table(&target.table.name), slots, source_value, documents, replaces: false })
    }

    /// The condition that keeps a statement inside the share.
    pub fn in_share(&self) -> String {
        in_share(self.target)
    }

    fn written(&self) -> impl Iterator<Item = &Slot<'a>> {
        self.slots.iter().filter(|slot| !slot.column.generated)
    }

    /// `LOAD DATA` can only replace rows, which resets the columns that we do not write.
    pub fn may_replace(&self) -> bool {
        let layout = &self.target.layout;
        // A row that is replaced is live again, as it should be.
        let columns = self.slots.len()
            + usize::from(self.source_value.is_some())
            + usize::from(self.target.synced_at().is_some())
            + usize::from(self.target.deleted_at().is_some());
        layout.key.is_empty()
            || self.target.table.columns.len() == columns
                && compatibility::other_unique_keys(layout, &self.target.table).next().is_none()
                && !self.has_unproven_keys()
    }

    /// Whether a row that is replaced by an equal one would get a new time.
    pub fn replacing_moves_time(&self) -> bool {
        self.target.synced_at().is_some() && !self.target.layout.key.is_empty()
    }

    /// Whether a row can meet one that the source keeps apart from it.
    pub fn has_unproven_keys(&self) -> bool {
        let Target { layout, table } = self.target;
        unproven_keys(layout, table, types::keeps_apart).next().is_some() || self.key().iter().any(|it| it.is_loose())
    }

    /// A file has only the text of a document.
    pub fn may_load(&self, row: Row<'_>) -> bool {
        self.documents.iter().all(|column| row.get(*column).is_none_or(json::is_read_exactly))
    }

    pub fn own_unique_keys(&self) -> Vec<&str> {
        own_unique_keys(&self.target.layout, &self.target.table).map(|index| index.name.as_str()).collect()
    }

    /// An upsert updates the row that it meets on any unique key. This assignment changes nothing, and overflows if
    /// that row has another key. `new` gives the value that a column is to get.
    fn check_of_key(&self, new: fn(&str) -> String) -> Option<String> {
        let key = self.target.layout.key.iter().map(|part| (&self.slots[part.column], part.prefix));
        let key = key.map(|(slot, prefix)| (slot.name(), prefix, slot.is_loose()));
        let key: Vec<_> = key.chain(self.source_value.iter().map(|(name, _)| (name.clone(), None, false))).collect();
        let is_same = |(name, prefix, is_loose): &(String, Option<u32>, bool)| match (
            format!("{}.{name}", self.table),
            new(name),
        ) {
            (old, new) if *is_loose => format!("CAST({old} AS BINARY) <=> CAST({new} AS BINARY)"),
            (old, new) if let Some(prefix) = prefix => format!("LEFT({old}, {prefix}) <=> LEFT({new}, {prefix})"),
            (old, new) => format!("{old} <=> {new}"),
        };
        let (same, name) = (key.iter().map(is_same).collect::<Vec<_>>().join(" AND "), self.written().next()?.name());
        Some(format!("{name} = IF(EXP(IF({same}, 0, 1000)), {0}.{name}, NULL)", self.table))
    }

    /// What stands before and after the rows of an upsert.
    pub fn insert_frame(&self, flavor: Flavor) -> (String, String) {
        let names: Vec<_> = self
            .written()
            .map(Slot::name)
            .chain(self.source_value.iter().map(|source_value| source_value.0.clone()))
            .collect();
        let synced_at = self.target.synced_at().map(|column| sql::name(&column.name));
        let into = format!("INTO {} ({}) VALUES ", self.table, [&names[..], synced_at.as_slice()].concat().join(","));
        if self.target.layout.key.is_empty() {
            return (format!("INSERT {into}"), String::new());
        }
        if self.replaces {
            return (format!("REPLACE {into}"), String::new());
        }
        // The key is set too: its spelling may have changed under a case-insensitive collation.
        let (alias, new): (_, fn(&str) -> String) = if flavor.is_mysql_since((8, 0, 19)) {
            (" AS _tablesync_new", |name| format!("_tablesync_new.{name}"))
        } else {
            ("", |name| format!("VALUES({name})"))
        };
        let may_meet_others = !self.own_unique_keys().is_empty() || self.has_unproven_keys();
        let check = if may_meet_others { self.check_of_key(new) } else { None };
        // Assignments take effect one after the other, so this one still sees the old row.
        let stamp = synced_at.map(|name| {
            let same = self
                .written()
                .map(|slot| is_same(slot, &format!("{}.{}", self.table, slot.name()), &new(&slot.name())));
            let is_live = self.target.deleted_at().map(|it| format!("{}.{} IS NULL", self.table, sql::name(&it.name)));
            format!(
                "{name} = IF({}, {}.{name}, {NOW})",
                same.chain(is_live).collect::<Vec<_>>().join(" AND "),
                self.table
            )
        });
        let revival = self.target.deleted_at().map(|column| format!("{} = NULL", sql::name(&column.name)));
        let own = names.iter().map(|name| format!("{name} = {}", new(name)));
        let updates: Vec<_> = check.into_iter().chain(stamp).chain(own).chain(revival).collect();
        (format!("INSERT {into}"), format!("{alias} ON DUPLICATE KEY UPDATE {}", updates.join(", ")))
    }

    pub fn insert_row(&self, out: &mut Vec<u8>, row: Row<'_>) -> Result<()> {
        let mut separator = b'(';
        for slot in self.written() {
            out.push(std::mem::replace(&mut separator, b','));
            self.check_null(slot, row)?;
            literal(out, slot, row)?;
        }
        if let Some((_, value)) = &self.source_value {
            out.push(b',');
            out.extend(value.as_bytes());
        }
        if self.target.layout.system.synced_at.is_some() {
            out.push(b',');
            out.extend(NOW.as_bytes());
        }
        out.push(b')');
        Ok(())
    }

    /// The file's bytes reach each column unconverted. What a column would misread goes through a variable.
    pub fn load_statement(&self) -> String {
        let (mut fields, mut assignments) = (Vec::new(), Vec::new());
        for slot in self.written() {
            let variable = format!("@v{}", slot.index);
            let expression = match (&*slot.wire, slot.column.kind.encoding()) {
                (ColumnType::Bit { .. } | ColumnType::Enum { .. } | ColumnType::Set { .. }, _) => {
                    format!("CAST({variable} AS UNSIGNED)")
                }
                (ColumnType::Json, _) => format!("CONVERT({variable} USING utf8mb4)"),
                // Another worker may widen the column to utf8mb4 at any time.
                (ColumnType::Text { encoding, .. }, Some(own))
                    if own.charset != encoding.charset || !own.charset.starts_with("utf8") =>
                {
                    format!("CONVERT({variable} USING {})", encoding.charset)
                }
                _ => {
                    fields.push(slot.name());
                    continue;
                }
            };
            assignments.push(format!("{} = {expression}", slot.name()));
            fields.push(variable);
        }
        assignments.extend(self.source_value.is_some().then(|| self.in_share()));
        assignments.extend(self.target.synced_at().map(|column| format!("{} = {NOW}", sql::name(&column.name))));
        format!(
            "LOAD DATA LOCAL INFILE 'rows' {} INTO TABLE {} CHARACTER SET binary ({}){}{}",
            if self.target.layout.key.is_empty() { "" } else { "REPLACE" },
            self.table,
            fields.join(","),
            if assignments.is_empty() { "" } else { " SET " },
            assignments.join(", ")
        )
    }

    pub fn load_row(&self, out: &mut Vec<u8>, row: Row<'_>) -> Result<()> {
        for slot in self.written() {
            if let Some(value) = row.get(slot.index) {
                escape_field(out, &slot.convert(value)?);
            } else {
                self.check_null(slot, row)?;
                out.extend(b"\\N");
            }
            out.push(b'\t');
        }
        out.pop();
        out.push(b'\n');
        Ok(())
    }

    /// The server would put a new id or the current time in place of such a NULL, with no warning.
    fn check_null(&self, slot: &Slot<'_>, row: Row<'_>) -> Result<()> {
        if slot.column.nullable || row.get(slot.index).is_some() {
            return Ok(());
        }
        Err(self.rejected(Some(row), &format!("column {} is NOT NULL in the target", slot.column.name)))
    }

    pub fn rejected(&self, row: Option<Row<'_>>, cause: &str) -> Problem {
        let row = name_row(&self.target.layout, row);
        Reason::ValueRejected.because(format!(
            "{row} does not fit target {}: {cause}. Change the target, or the row in the source",
            self.target.layout.share.target
        ))
    }

    pub fn key(&self) -> Vec<&Slot<'a>> {
        self.target.layout.key.iter().map(|part| &self.slots[part.column]).collect()
    }

    /// Matches the rows that have the key of one of `rows`.
    pub fn has_key(&self, out: &mut Vec<u8>, rows: &[Row<'_>]) -> Result<()> {
        self.matches(out, &self.target.layout.key_columns(), rows)
    }

    /// Matches the rows whose `columns` equal those of one of `rows`.
    pub fn matches(&self, out: &mut Vec<u8>, columns: &[usize], rows: &[Row<'_>]) -> Result<()> {
        let names: Vec<_> = columns.iter().map(|column| self.slots[*column].name()).collect();
        let write = |out: &mut Vec<u8>, row: &Row<'_>, part: usize| literal(out, &self.slots[columns[part]], *row);
        sql::any_of(out, &names, rows, write)?;
        // The first condition finds the rows by an index, and this one keeps those that the source would.
        let exact = |slot: &Slot<'_>| match slot.name() {
            name if slot.is_loose() => format!("CAST(CONVERT({name} USING utf8mb4) AS BINARY)"),
            name => name,
        };
        let exact: Vec<_> = columns.iter().map(|column| exact(&self.slots[*column])).collect();
        if exact == names {
            return Ok(());
        }
        out.extend(b" AND ");
        sql::any_of(out, &exact, rows, write)
    }

    /// Matches the rows that hold this row's value of a unique key under another key.
    pub fn displaced_by(&self, out: &mut Vec<u8>, index: &Index, row: Row<'_>) -> Result<()> {
        out.push(b'(');
        for part in &index.parts {
            let Some(position) = self.target.layout.position(&part.column) else { continue };
            let slot = &self.slots[position];
            let (before, after) = part.prefix.map_or(("", String::new()), |prefix| ("LEFT(", format!(", {prefix})")));
            out.extend(format!("{before}{}{after} = {before}", slot.name()).as_bytes());
            literal(out, slot, row)?;
            out.extend(format!("{after} AND ").as_bytes());
        }
        out.extend(b"NOT (");
        self.has_key(out, &[row])?;
        out.extend(b"))");
        Ok(())
    }

    /// Matches the rows that are bytewise equal to `row`. The plain comparisons let the server use an index.
    pub fn equals(&self, out: &mut Vec<u8>, row: Row<'_>) -> Result<()> {
        out.extend(self.in_share().as_bytes());
        for slot in &self.slots {
            let mut value = Vec::new();
            literal(&mut value, slot, row)?;
            and_equals(out, slot, &value);
        }
        Ok(())
    }
}

/// Adds the condition that the slot's column is bytewise equal to a value, which is given as SQL.
pub fn and_equals(out: &mut Vec<u8>, slot: &Slot<'_>, value: &[u8]) {
    let name = slot.name();
    let mut compare =
        |before: String, after: &str| out.extend([b" AND ", before.as_bytes(), value, after.as_bytes()].concat());
    match &slot.column.kind {
        ColumnType::Json => compare(format!("CAST({name} AS BINARY) <=> CAST(CAST("), " AS JSON) AS BINARY)"),
        ColumnType::Geometry { .. } => compare(format!("CAST({name} AS BINARY) <=> "), ""),
        ColumnType::Text { encoding, .. } => {
            compare(format!("{name} <=> "), "");
            let after = format!(" USING {}) AS BINARY)", encoding.charset);
            compare(format!("CAST({name} AS BINARY) <=> CAST(CONVERT("), &after);
        }
        _ => compare(format!("{name} <=> "), ""),
    }
}

pub fn in_share(target: &Target) -> String {
    let source_value = target.layout.share.source_value.as_ref();
    source_value.map_or("TRUE".into(), |source_value| {
        format!("{} = {}", sql::name(&source_value.column), sql::text(&source_value.value))
    })
}

/// `in_share`, for the rows that are not marked as deleted.
pub fn is_live(target: &Target) -> String {
    let unmarked = target.deleted_at().map(|column| format!(" AND {} IS NULL", sql::name(&column.name)));
    in_share(target) + &unmarked.unwrap_or_default()
}

/// Whether two values of the slot's column are the same to the byte.
fn is_same(slot: &Slot<'_>, old: &str, new: &str) -> String {
    match slot.column.kind {
        ColumnType::Text { .. } | ColumnType::Json | ColumnType::Geometry { .. } => {
            format!("CAST({old} AS BINARY) <=> CAST({new} AS BINARY)")
        }
        _ => format!("{old} <=> {new}"),
    }
}

pub fn literal(out: &mut Vec<u8>, slot: &Slot<'_>, row: Row<'_>) -> Result<()> {
    let value = row.get(slot.index).map(|value| slot.convert(value)).transpose()?;
    match (&*slot.wire, value.as_deref()) {
        // Half the size of hex, which matters against max_allowed_packet.
        (ColumnType::Binary { .. }, Some(bytes)) => {
            out.extend(b"_binary");
            sql::quoted(out, bytes);
        }
        (ColumnType::Json, Some(document)) if slot.column.kind == ColumnType::Json => json::literal(out, document),
        (kind, value) => sql::literal(out, kind, value),
    }
    Ok(())
}

fn escape_field(out: &mut Vec<u8>, mut value: &[u8]) {
    while let Some(at) = memchr::memchr3(b'\\', b'\t', b'\n', value) {
        out.extend_from_slice(&value[..at]);
        out.extend([b'\\', value[at]]);
        value = &value[at + 1..];
    }
    out.extend_from_slice(value);
}
