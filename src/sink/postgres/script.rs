//! The statements that alter a target.

use serde::Deserialize;

use super::encode::{Encoder, literal};
use super::types::Type;
use super::{ddl, indexes, names, widening};
use crate::model::{Column, Index, IndexKind, IndexPart, TableName};
use crate::postgres::sql;
use crate::sink::{Alteration, Policy, Target, TypeRules, index_left_out, is_in_key};

/// The `Extras` of each column of the table `c`.
pub const EXTRAS: &str = "(SELECT json_agg(json_build_object('name', a.attname, 'counts', a.attidentity <> '', \
    'default', (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE (adrelid, adnum) = (c.oid, a.attnum)), \
    'collation', NULLIF(a.attcollation, t.typcollation)::regcollation::text, \
    'storage', CASE NULLIF(a.attstorage, t.typstorage) WHEN 'p' THEN 'PLAIN' WHEN 'e' THEN 'EXTERNAL' \
        WHEN 'm' THEN 'MAIN' WHEN 'x' THEN 'EXTENDED' END, \
    'compression', CASE a.attcompression WHEN 'p' THEN 'pglz' WHEN 'l' THEN 'lz4' END)) \
    FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid WHERE a.attrelid = c.oid AND a.attnum > 0)";

/// What a change of type would reset, or stumble over.
#[derive(Default, Deserialize)]
pub struct Extras {
    name: String,
    counts: bool,
    default: Option<String>,
    collation: Option<String>,
    storage: Option<String>,
    compression: Option<String>,
}

/// The rows in which a column is emptied, if its new type does not hold the old. The copy that follows fills it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Emptied {
    None,
    Share,
    All,
}

/// The expression that gives a column's values in another type.
pub fn conversion(column: &str, from: &Type, to: &Type) -> String {
    match (from, to) {
        (Type::Bit(from), Type::Bit(to)) if to > from => format!("B'{}' || {column}", "0".repeat((to - from) as usize)),
        (Type::Boolean, Type::Integer(_) | Type::Numeric(_)) => format!("{column}::integer"),
        // With no cast, the server need not rewrite the table for a longer size.
        (Type::Integer(_) | Type::Numeric(_), Type::Integer(_) | Type::Numeric(_))
        | (Type::Char(_) | Type::Text(_), Type::Char(_) | Type::Text(_))
        | (Type::Real, Type::Double) => column.into(),
        (Type::Clock(from, _), Type::Clock(to, _)) if from == to => column.into(),
        _ => format!("{column}::text::{}", to.without_size()),
    }
}

pub struct Script<'a> {
    pub before: &'a Target,
    pub after: Target,
    pub extras: &'a [Extras],
    pub policy: &'a Policy,
    pub emptied: Emptied,
}

#[derive(Default)]
pub struct Statements {
    /// To be run in one transaction.
    pub text: String,
    /// The columns that lose their defaults in it, each with the statement that tries to give it back.
    pub defaults: Vec<(String, String)>,
    /// A sentence for each attribute and index that cannot be kept.
    pub losses: Vec<String>,
}

impl Script<'_> {
    fn alter(&self, clause: &str) -> String {
        format!("ALTER TABLE {} {clause}", sql::table(&self.before.table.name))
    }

    pub fn statements(&self, alterations: &[Alteration]) -> Statements {
        let (mut out, table) = (Statements::default(), sql::table(&self.before.table.name));
        let (mut first, mut clauses, mut last) = (Vec::new(), Vec::new(), Vec::new());
        for index in self.outgrown_indexes(alterations) {
            first.push(format!("DROP INDEX {}", sql::table(&TableName::new(&self.before.table.name.database, index))));
            out.losses.push(index_left_out(index, "it could refuse values of a column's new type").message);
        }
        for alteration in alterations {
            match alteration {
                Alteration::Add(column, value) => {
                    // A default fills the rows without writing any.
                    let default = self.default(column, value.as_deref()).unwrap_or_else(|| "NULL".into());
                    let definition = ddl::column(&column.name, &column.kind, column.nullable);
                    clauses.push(format!("ADD {definition} DEFAULT {default}"));
                    last.push(self.alter(&format!("ALTER {} DROP DEFAULT", names::column(&column.name))));
                    last.extend(ddl::note_name(&table, &column.name));
                }
                Alteration::Change(name, column) => {
                    if *name != column.name {
                        first.push(self.alter(&format!(
                            "RENAME {} TO {}",
                            names::column(name),
                            names::column(&column.name)
                        )));
                        last.extend(ddl::note_name(&table, &column.name));
                    }
                    if let Some(old) = self.before.table.column(name) {
                        let [before, during, after] = self.change(old, column, &mut out);
                        first.extend(before.iter().map(|clause| self.alter(clause)));
                        clauses.extend(during);
                        last.extend(after.iter().map(|clause| self.alter(clause)));
                    }
                }
                Alteration::Drop(name) => clauses.push(format!("DROP {}", names::in_target(self.before, name))),
                Alteration::Rekey => {
                    let old = self.before.table.indexes.iter().filter(|index| index.kind == IndexKind::Primary);
                    first.extend(old.map(|index| self.alter(&format!("DROP CONSTRAINT {}", sql::name(&index.name)))));
                    let key = ddl::key(&self.after.layout, |name| Some(&self.after.table.column(name)?.name));
                    last.extend(key.map(|key| self.alter(&format!("ADD {key}"))));
                }
                Alteration::Recopy => {}
            }
        }
        first.extend((!clauses.is_empty()).then(|| self.alter(&clauses.join(", "))));
        Statements { text: [first, last].concat().join("; "), ..out }
    }

    /// Those of our indexes that a new sync would not build over a column's new type.
    fn outgrown_indexes(&self, alterations: &[Alteration]) -> Vec<&str> {
        let Target { layout, table } = &self.after;
        let wanted = indexes::wanted(layout);
        let is_retyped = |part: &IndexPart| {
            alterations.iter().any(|alteration| {
                matches!(alteration, Alteration::Change(name, new) if new.name == part.column
                    && self.before.table.column(name).is_some_and(|old| Type::of(&old.kind) != Type::of(&new.kind)))
            })
        };
        let is_outgrown = |index: &&Index| {
            let fitting = wanted.iter().find(|it| it.name == index.name).map_or(0, |it| it.columns.len());
            index.kind == IndexKind::Plain
                && names::is_own_index(&layout.share.target.table, &index.name)
                && index.parts.len() > fitting
                && index.parts.iter().any(is_retyped)
        };
        table.indexes.iter().filter(is_outgrown).map(|index| index.name.as_str()).collect()
    }

    /// A value that has no literal is left to `fill`.
    fn default(&self, column: &Column, value: Option<&[u8]>) -> Option<String> {
        let (at, encoder) = (self.after.layout.position(&column.name)?, Encoder::new(&self.after, self.policy).ok()?);
        Some(literal(encoder.text(&encoder.slots[at], Some(value?), None, &mut 0).ok()?.as_deref()))
    }

    /// The clauses that come before the change of type, with it, and after it.
    fn change(&self, old: &Column, new: &Column, out: &mut Statements) -> [Vec<String>; 3] {
        let (name, from, to) = (names::column(&new.name), Type::of(&old.kind), Type::of(&new.kind));
        let [mut before, mut during, mut after] = [(); 3].map(|()| Vec::new());
        let is_emptied = self.emptied != Emptied::None
            && !is_in_key(&self.after.layout, &new.name)
            && widening::Rules::default().union(&old.kind, &new.kind, false).as_ref() != Some(&new.kind);
        let allows_null = !old.nullable && (new.nullable || is_emptied);
        let none = Extras::default();
        let extras = self.extras.iter().find(|it| it.name == names::column_name(&old.name)).unwrap_or(&none);
        if extras.counts && (allows_null || !matches!(to, Type::Integer(_))) {
            before.push(format!("ALTER {name} DROP IDENTITY"));
            out.losses
                .push(format!("column {} loses its identity, which needs an integer that is never NULL", new.name));
        }
        during.extend(allows_null.then(|| format!("ALTER {name} DROP NOT NULL")));
        if from == to {
            return [before, during, after];
        }
        // The server converts a default only where it would convert a value unasked.
        let is_implicit = conversion(&name, &from, &to) == name || matches!(to, Type::Char(_) | Type::Text(_));
        if let Some(default) = extras.default.as_ref().filter(|_| !is_implicit) {
            before.push(format!("ALTER {name} DROP DEFAULT"));
            let default = conversion(&format!("({default})"), &from, &to);
            // A default that cannot be converted would otherwise fail only when a row takes it.
            let set = self.alter(&format!("ALTER {name} SET DEFAULT {default}"));
            out.defaults.push((new.name.clone(), format!("SELECT {default}; {set}")));
        }
        let using = match (conversion(&name, &from, &to), self.emptied) {
            (values, Emptied::Share) if is_emptied => format!("CASE WHEN NOT ({}) THEN {values} END", self.in_share()),
            _ if is_emptied => "NULL".into(),
            (values, _) => values,
        };
        let is_text = matches!(to, Type::Char(_) | Type::Text(_));
        let collation = extras.collation.iter().filter(|_| is_text).map(|it| format!(" COLLATE {it}"));
        during.push(format!("ALTER {name} TYPE {to}{} USING {using}", collation.collect::<Vec<_>>().concat()));
        if is_text || matches!(to, Type::Numeric(_) | Type::Bit(_) | Type::Bytes | Type::Jsonb) {
            after.extend(extras.storage.iter().map(|storage| format!("ALTER {name} SET STORAGE {storage}")));
            after.extend(extras.compression.iter().map(|method| format!("ALTER {name} SET COMPRESSION {method}")));
        }
        [before, during, after]
    }

    fn in_share(&self) -> String {
        let source_value = self.before.layout.share.source_value.as_ref();
        source_value.map_or("true".into(), |source_value| {
            format!("{} = {}", names::in_target(self.before, &source_value.column), sql::text(&source_value.value))
        })
    }
}
