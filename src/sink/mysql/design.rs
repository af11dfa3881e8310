//! Decides what a target is like. Creating it, altering it and the remedies for one made by hand all start from here.

use std::collections::HashMap;

use super::collations::Collations;
use super::limits::{Limits, MOST_COLUMNS, MOST_INDEXES, MOST_PARTS};
use super::{foreign, sizes, types};
use crate::model::{
    Column, ColumnType, Index, IndexKind, IndexPart, Length, Problem, Reason, Result, TableDefinition, TargetLayout,
    same_name,
};
use crate::mysql::{Connection, Flavor};
use crate::sink::keys::{is_source_column, is_written};
use crate::sink::{Design, Policy, TypeRules, index_left_out, is_in_key, primary_key};

/// The characters that the source column of a created target holds.
const SOURCE_VALUE_LENGTH: u32 = 128;
/// The settings under which a table cannot be without a primary key. Overriding them takes a privilege, or cannot be done.
const KEY_SETTINGS: [&str; 3] =
    ["sql_require_primary_key", "sql_generate_invisible_primary_key", "innodb_force_primary_key"];
/// InnoDB has its own uses for these names.
const RESERVED_COLUMNS: [&str; 3] = ["DB_ROW_ID", "DB_TRX_ID", "DB_ROLL_PTR"];
const RESERVED_INDEXES: [&str; 3] = ["PRIMARY", "GEN_CLUST_INDEX", "FTS_DOC_ID_INDEX"];

/// What one server allows.
pub struct Rules {
    pub collations: Collations,
    pub limits: Limits,
    pub flavor: Flavor,
    /// Every table must have a primary key.
    pub needs_key: bool,
    /// It refuses a table whose widest row would not fit a page, even if no row is that wide.
    is_strict: bool,
    policy: Policy,
}

impl Rules {
    pub async fn read(connection: &mut Connection, policy: Policy) -> Result<Self> {
        match connection.execute("SET innodb_strict_mode = OFF").await {
            Err(problem) if problem.reason != Reason::MissingPrivilege => return Err(problem),
            _ => {}
        }
        let names = KEY_SETTINGS.join("', '");
        let query =
            format!("SHOW VARIABLES WHERE Variable_name IN ('innodb_page_size', 'innodb_strict_mode', '{names}')");
        let [settings, collations] = connection.query_all([&query, Collations::QUERY]).await?;
        let settings: HashMap<_, _> = settings.rows().map(|it| (it.text(0), it.text(1))).collect();
        let is_on = |name: &str| settings.get(name).is_some_and(|value| value == "ON");
        let (collations, flavor) = (Collations::from_answer(&collations), connection.flavor());
        let page_bytes = settings.get("innodb_page_size").and_then(|size| size.parse().ok()).unwrap_or(16_384);
        Ok(Self {
            limits: Limits { page_bytes, is_mariadb: flavor.mariadb, foreign_text: collations.exact("utf8mb4") },
            collations,
            flavor,
            needs_key: KEY_SETTINGS.into_iter().any(is_on),
            is_strict: is_on("innodb_strict_mode"),
            policy,
        })
    }

    pub fn source_column(&self, layout: &TargetLayout) -> Option<Column> {
        let kind = ColumnType::Text {
            length: Length::Varying(SOURCE_VALUE_LENGTH),
            encoding: self.collations.exact("utf8mb4"),
        };
        let name = layout.share.source_value.as_ref()?.column.clone();
        Some(Column { name, kind, nullable: false, generated: false, optional: false, type_name: None })
    }

    /// A type that merges no two keys of the source. Every collation of MySQL 5.7 ignores trailing spaces, so there
    /// only bytes will do.
    fn key_type(&self, source: &ColumnType) -> ColumnType {
        let own = self.collations.adapt(source);
        let unicode = self.collations.recode(&own, "utf8mb4");
        let bytes = match sizes::string(&own) {
            Some((length @ Length::Large(_), _)) => ColumnType::Binary { length },
            _ => ColumnType::Binary { length: Length::Varying(sizes::value(&own).unwrap_or(0)) },
        };
        [own, unicode].into_iter().find(|kind| types::keeps_apart(source, kind)).unwrap_or(bytes)
    }

    /// Under names that the server takes, and tells apart.
    pub fn indexes(&self, layout: &TargetLayout, columns: &[Column], problems: &mut Vec<Problem>) -> Vec<Index> {
        let room = MOST_INDEXES - usize::from(!layout.key.is_empty() || self.needs_key);
        let is_json = |part: &&IndexPart| {
            layout.position(&part.column).is_some_and(|at| *layout.columns[at].kind.plain() == ColumnType::Json)
        };
        let mut indexes = Vec::new();
        for index in &layout.indexes {
            let parts = match index.parts.iter().find(is_json) {
                Some(part) => Err(format!("the sink cannot compare the documents of column {}", part.column)),
                None if indexes.len() == room => Err(format!("a table of the sink has at most {MOST_INDEXES} indexes")),
                None => self.limits.fit_index(columns, &index.parts),
            };
            match parts {
                Ok(parts) => {
                    indexes.push(Index { name: free_name(&index.name, &indexes), kind: IndexKind::Plain, parts });
                }
                Err(cause) => problems.push(index_left_out(&index.name, &cause)),
            }
        }
        indexes
    }

    /// `columns` are those of the design, with the source column.
    fn faults(&self, designed: &TargetLayout, columns: &[Column]) -> Vec<Problem> {
        let (table, key, mut faults) = (&designed.share.target.table, primary_key(designed), Vec::new());
        let mut refuse = |message: String| faults.push(Reason::TargetIncompatible.because(message));
        if !is_valid_name(table) {
            refuse(format!("the sink cannot name a table {table:?}. Set another target"));
        }
        for Column { name, .. } in columns {
            if !is_valid_name(name) || RESERVED_COLUMNS.iter().any(|reserved| same_name(reserved, name)) {
                refuse(format!(
                    "the sink cannot name a column {name:?}. Rename it with query, or name it in excludeColumns"
                ));
            }
        }
        if columns.len() > MOST_COLUMNS {
            refuse(format!("a table of the sink has at most {MOST_COLUMNS} columns. Name some in excludeColumns"));
        } else if self.is_strict && !self.limits.fits_page(columns) {
            refuse(
                "it has so many columns that a row might not fit a page of the sink. Name some in excludeColumns, or \
                 run there, and then restart the worker: SET GLOBAL innodb_strict_mode = OFF"
                    .into(),
            );
        }
        if key.len() > MOST_PARTS || !self.limits.fits_index(columns, &key) {
            faults.push(Reason::InvalidKey.because(format!(
                "a key of the sink has at most {MOST_PARTS} columns and {} bytes, with the source column, and no JSON \
                 or geometry. Name other columns in key",
                self.limits.key_bytes()
            )));
        }
        faults
    }
}

pub fn is_valid_name(name: &str) -> bool {
    name.chars().count() <= 64 && !name.ends_with(' ') && name.chars().all(|c| c.len_utf8() < 4)
}

pub fn free_name(name: &str, taken: &[Index]) -> String {
    let mut base: String = name.chars().map(|c| if c.len_utf8() < 4 { c } else { '_' }).collect();
    if RESERVED_INDEXES.iter().any(|reserved| same_name(reserved, name)) {
        base = format!("source_{}", name.to_lowercase());
    }
    let numbered = (2..=MOST_INDEXES + 1).map(|number| format!("{base:.61}_{number}"));
    let is_free = |name: &String| is_valid_name(name) && !taken.iter().any(|index| same_name(&index.name, name));
    [base.clone()].into_iter().chain(numbered).find(is_free).unwrap_or_default()
}

impl TypeRules for Rules {
    fn design(&self, layout: &TargetLayout) -> Design {
        let mut designed = layout.clone();
        for (at, column) in designed.columns.iter_mut().enumerate() {
            column.nullable |= foreign::may_be_in(&column.kind) && self.policy.writes_null(layout, at);
            column.kind = self.collations.adapt(&column.kind);
        }
        for part in &mut designed.key {
            let (source, column) = (&layout.columns[part.column].kind, &mut designed.columns[part.column]);
            let kind = self.key_type(source);
            if let (ColumnType::Binary { .. }, Some((_, width))) = (&kind, sizes::string(&column.kind)) {
                part.prefix = part.prefix.map(|characters| characters * width);
            }
            column.kind = kind;
        }
        let mut columns: Vec<_> = designed.columns.iter().cloned().chain(self.source_column(layout)).collect();
        self.limits.cut_key(&mut columns, &primary_key(&designed), |name| is_source_column(layout, name));
        let may_widen = |column: &Column| !is_in_key(layout, &column.name) && !is_source_column(layout, &column.name);
        self.limits.shrink_row(&mut columns, |column| may_widen(column).then_some(0));
        let mut problems = self.faults(&designed, &columns);
        designed.indexes = self.indexes(layout, &columns, &mut problems);
        columns.truncate(layout.columns.len());
        Design { layout: TargetLayout { columns, ..designed }, problems }
    }

    fn own(&self, source: &ColumnType) -> ColumnType {
        self.collations.adapt(source)
    }

    /// MariaDB's JSON is text.
    fn is_akin(&self, source: &ColumnType, target: &ColumnType) -> bool {
        types::is_akin(&self.own(source), target)
            || self.flavor.mariadb && matches!((source, target), (ColumnType::Json, ColumnType::Text { .. }))
    }

    fn fits_key(&self, table: &TableDefinition, key: &[IndexPart]) -> bool {
        self.limits.fits_index(&table.columns, key)
    }

    fn make_room(&self, table: &TableDefinition, layout: &TargetLayout) -> Vec<Column> {
        let unique = table.indexes.iter().filter(|index| index.kind != IndexKind::Plain).flat_map(|index| &index.parts);
        let rank = |column: &Column| {
            let is_unique = unique.clone().any(|part| same_name(&part.column, &column.name));
            (!is_unique && !column.generated && !is_source_column(layout, &column.name))
                .then(|| u8::from(!is_written(layout, &column.name)))
        };
        let mut columns = table.columns.clone();
        self.limits.shrink_row(&mut columns, rank);
        columns.into_iter().zip(&table.columns).filter(|(new, old)| new != *old).map(|(new, _)| new).collect()
    }

    fn spell(&self, source: &ColumnType) -> String {
        types::spell(source)
    }

    fn union(&self, source: &ColumnType, target: &ColumnType, in_key: bool) -> Option<ColumnType> {
        self.collations.union(source, target, in_key)
    }
}
