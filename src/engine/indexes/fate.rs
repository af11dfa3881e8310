//! What becomes of each of a source's indexes. Nothing here does I/O.

use crate::model::{Index, IndexKind, IndexPart, ListedIndex, Problem, TableDefinition, TargetLayout};
use crate::sink::index_left_out;
use crate::sink::ledger::KnownIndexes;
use crate::transform::Mapping;

pub enum Fate {
    /// On the layout's columns.
    Plain(Index),
    /// By its id in the source.
    Native(u32),
    /// Its name, and the advice.
    LeftOut(String, Problem),
}

impl Fate {
    /// By this the ledger knows it.
    pub fn key(&self) -> String {
        match self {
            Self::Plain(index) => plain_key(index),
            Self::Native(id) => native_key(*id),
            Self::LeftOut(name, _) => format!("left out {name}"),
        }
    }
}

pub fn plain_key(index: &Index) -> String {
    let part = |part: &IndexPart| format!("({}) {}", part.prefix.unwrap_or(0), part.column);
    index.parts.iter().map(part).collect::<Vec<_>>().join(", ")
}

pub fn native_key(id: u32) -> String {
    format!("native {id}")
}

/// Those that a new target is created with.
pub fn known_at_creation(layout: &TargetLayout) -> KnownIndexes {
    layout.indexes.iter().map(|index| (plain_key(index), None)).collect()
}

/// The keys of the native indexes that were built, and that the source no longer has. They could refuse rows.
pub fn obsolete(known: &KnownIndexes, listed: &[ListedIndex]) -> Vec<String> {
    let is_gone = |key: &String| listed.iter().all(|index| native_key(index.id) != *key);
    known.iter().filter(|(key, name)| name.is_some() && is_gone(key)).map(|(key, _)| key.clone()).collect()
}

/// The key has none, and neither has an index on a column that the stream has yet to learn of.
pub fn fates(listed: &[ListedIndex], table: &TableDefinition, mapping: &Mapping, takes_native: bool) -> Vec<Fate> {
    let fate = |index: &ListedIndex| {
        let left_out = |cause: &str| Some(Fate::LeftOut(index.name.clone(), index_left_out(&index.name, cause)));
        let is_plain = !index.parts.is_empty();
        let names: Vec<_> =
            if is_plain { index.parts.iter().map(|part| &part.column).collect() } else { index.reads.iter().collect() };
        let columns: Vec<_> = names.iter().map(|name| table.position(name)).collect::<Option<_>>()?;
        if !is_plain && !takes_native {
            return left_out("it is more than an order of plain columns, which only PostgreSQL can pass to PostgreSQL");
        }
        let mut outputs = Vec::new();
        for (column, name) in columns.into_iter().zip(names) {
            match mapping.output_of(column) {
                Some(at) if is_plain || mapping.layout.columns[at].name == *name => outputs.push(at),
                _ => return left_out("one of its columns does not reach the target as it is"),
            }
        }
        if !is_plain {
            return Some(Fate::Native(index.id));
        }
        let parts = index.parts.iter().zip(&outputs);
        let parts = parts.map(|(part, at)| IndexPart { column: mapping.layout.columns[*at].name.clone(), ..*part });
        let carried = Index { name: index.name.clone(), kind: IndexKind::Plain, parts: parts.collect() };
        (outputs != mapping.layout.key_columns()).then_some(Fate::Plain(carried))
    };
    listed.iter().filter_map(fate).collect()
}
