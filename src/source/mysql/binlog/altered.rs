//! Works out a table's definition after an `ALTER TABLE`. Today's catalog may already be further on.

use super::clause::Clause;
use super::column::{Declared, Fill, Place};
use super::defaults;
use crate::model::{Column, ColumnType, Encoding, FLAG_TYPE, Index, IndexKind, TableDefinition, same_name};
use crate::source::{AlterEvent, Altered, Origin};

pub struct AlterTable {
    pub clauses: Vec<Clause>,
    pub is_strict: bool,
}

impl AlterEvent for AlterTable {
    /// As the server does it: first each column changes in place, and then the new and the moved go where they belong.
    fn apply(&self, before: &TableDefinition) -> Option<Altered> {
        let mut columns = Vec::new();
        let mut matched = self.clauses.iter().filter(|clause| matches!(clause, Clause::Add(_))).count();
        for (position, old) in before.columns.iter().enumerate() {
            let clause = self.clauses.iter().find(|clause| match clause {
                Clause::Change(name, _) | Clause::Rename(name, _) | Clause::Drop(name) => same_name(name, &old.name),
                Clause::Add(_) => false,
            });
            matched += usize::from(clause.is_some());
            match clause {
                Some(Clause::Drop(_)) => {}
                Some(Clause::Change(_, new)) => columns.push(self.change(before, position, new)?),
                Some(Clause::Rename(_, name)) => {
                    columns.push((Column { name: name.clone(), ..old.clone() }, Origin::Kept(position)));
                }
                Some(Clause::Add(_)) | None => columns.push((old.clone(), Origin::Kept(position))),
            }
        }
        for clause in &self.clauses {
            let (column, place) = match clause {
                Clause::Add(new) => {
                    let new = resolved(new, before)?;
                    ((column(&new), defaults::of_added(&new)), new.place)
                }
                Clause::Change(_, new) if new.place.is_some() => {
                    (columns.remove(find(&columns, &new.name)?), new.place.clone())
                }
                _ => continue,
            };
            let at = match place {
                None => columns.len(),
                Some(Place::First) => 0,
                Some(Place::After(name)) => find(&columns, &name)? + 1,
            };
            columns.insert(at, column);
        }
        let (columns, origins): (Vec<_>, Vec<_>) = columns.into_iter().unzip();
        let is_retyped = |(column, origin): (&Column, &Origin)| match origin {
            Origin::Kept(old) => column.kind != before.columns[*old].kind,
            Origin::Converted(_) => true,
            Origin::Constant(_) | Origin::Unknown => false,
        };
        // A generated column may depend on any other.
        if matched != self.clauses.len()
            || columns.iter().any(|it| it.generated) && columns.iter().zip(&origins).any(is_retyped)
        {
            return None;
        }
        let indexes = indexes(before, &columns, &origins)?;
        Some(Altered { definition: TableDefinition { columns, indexes, ..before.clone() }, origins })
    }
}

impl AlterTable {
    fn change(&self, table: &TableDefinition, position: usize, new: &Declared) -> Option<(Column, Origin)> {
        let (old, mut column) = (&table.columns[position], column(&resolved(new, table)?));
        let primary = table.indexes.iter().filter(|index| index.kind == IndexKind::Primary);
        let is_primary = primary.flat_map(|index| &index.parts).any(|part| same_name(&part.column, &old.name));
        column.nullable &= !is_primary;
        // A column that starts to count gives a number to each 0. Only a counting primary key has a default.
        let renumbers = new.counts && !(is_primary && old.optional);
        let is_timestamp = matches!(column.kind, ColumnType::Timestamp { .. });
        let may_refuse_null = !column.nullable || new.may_be_required;
        let replaces_nulls = old.nullable && may_refuse_null && (!self.is_strict || is_timestamp);
        let keeps = !renumbers && !replaces_nulls && defaults::keeps_values(&old.kind, &column.kind, self.is_strict);
        Some((column, if keeps { Origin::Kept(position) } else { Origin::Converted(position) }))
    }
}

fn find(columns: &[(Column, Origin)], name: &str) -> Option<usize> {
    columns.iter().position(|(column, _)| same_name(&column.name, name))
}

/// With the table's character set where it names none.
pub fn resolved(column: &Declared, table: &TableDefinition) -> Option<Declared> {
    let mut column = column.clone();
    if let ColumnType::Text { encoding, .. } | ColumnType::Enum { encoding, .. } | ColumnType::Set { encoding, .. } =
        &mut column.kind
        && encoding.charset.is_empty()
    {
        let charset = table.collation.split_once('_')?.0.to_owned();
        let collation = if encoding.collation.is_empty() { table.collation.clone() } else { format!("{charset}_bin") };
        *encoding = Encoding { charset, collation };
    }
    Some(column)
}

fn column(new: &Declared) -> Column {
    let optional = new.nullable || new.counts || new.default != Fill::Implicit;
    let type_name = new.is_flag.then(|| FLAG_TYPE.into());
    Column {
        name: new.name.clone(),
        kind: new.kind.clone(),
        nullable: new.nullable,
        generated: false,
        optional,
        type_name,
    }
}

/// `None` where a unique key loses a column, and with it its meaning.
fn indexes(before: &TableDefinition, columns: &[Column], origins: &[Origin]) -> Option<Vec<Index>> {
    let new_name = |name: &str| {
        let old = before.position(name)?;
        let at = origins.iter().position(|origin| [Origin::Kept(old), Origin::Converted(old)].contains(origin))?;
        Some(columns[at].name.clone())
    };
    let mut indexes = before.indexes.clone();
    for index in &mut indexes {
        let length = index.parts.len();
        index.parts.retain_mut(|part| {
            part.column.is_empty() || new_name(&part.column).map(|name| part.column = name).is_some()
        });
        if index.kind != IndexKind::Plain && (1..length).contains(&index.parts.len()) {
            return None;
        }
    }
    indexes.retain(|index| !index.parts.is_empty());
    Some(indexes)
}
