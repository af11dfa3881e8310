//! What a target table is to be, and the changes that bring it there.

use crate::model::{
    Cause, Column, ColumnType, Index, IndexKind, IndexPart, Problem, Reason, Severity, TableDefinition, TargetLayout,
    Value, same_name,
};

/// Columns are in the sink's own types.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Alteration {
    /// With the value that the rows get, in the form of the layout's column of that name.
    Add(Column, Value),
    /// The column of this name becomes another in name, type or both.
    Change(String, Column),
    Drop(String),
    /// The primary key becomes the layout's.
    Rekey,
    /// Every share is copied again, since its worker still writes the old types. The table itself needs nothing.
    Recopy,
}

/// The target that a new sync creates for a layout. An altered target is brought to the same.
pub struct Design {
    /// Fitted into the sink's limits. The columns are the layout's, in its order.
    pub layout: TargetLayout,
    /// Advice for each index that is left out, and a fault for whatever rules out the table.
    pub problems: Vec<Problem>,
}

/// `cause` follows `because`.
pub fn index_left_out(index: &str, cause: &str) -> Problem {
    Reason::IndexLeftOut.because(format!(
        "index {index} is left out of the target, because {cause}. If readers need one like it, add it by hand"
    ))
}

/// How a sink stores the tables and types of sources.
pub trait TypeRules: Send + Sync {
    fn design(&self, layout: &TargetLayout) -> Design;

    /// The sink's type for a source's, or for one of a design.
    fn own(&self, source: &ColumnType) -> ColumnType;

    /// Whether `target` is the sink's type for `source`, but for its size and encoding. If not, the user chose it.
    fn is_akin(&self, source: &ColumnType, target: &ColumnType) -> bool;

    fn fits_key(&self, _table: &TableDefinition, _key: &[IndexPart]) -> bool {
        true
    }

    /// The columns that need a wider type, which takes less room in a row, for the table to fit.
    fn make_room(&self, _table: &TableDefinition, _layout: &TargetLayout) -> Vec<Column> {
        Vec::new()
    }

    fn spell(&self, source: &ColumnType) -> String;

    /// A type that holds every value of both, which is `target` itself if that does. In a key it also merges no two
    /// values that either keeps apart.
    fn union(&self, source: &ColumnType, target: &ColumnType, in_key: bool) -> Option<ColumnType>;
}

/// The table as it will be.
pub fn altered(table: &TableDefinition, layout: &TargetLayout, alterations: &[Alteration]) -> TableDefinition {
    let mut table = table.clone();
    for alteration in alterations {
        match alteration {
            Alteration::Add(column, _) => table.columns.push(column.clone()),
            Alteration::Change(name, column) => {
                table.columns.iter_mut().filter(|old| same_name(&old.name, name)).for_each(|old| *old = column.clone());
                let parts = table.indexes.iter_mut().flat_map(|index| &mut index.parts);
                parts
                    .filter(|part| same_name(&part.column, name))
                    .for_each(|part| part.column.clone_from(&column.name));
            }
            Alteration::Drop(name) => {
                table.columns.retain(|column| !same_name(&column.name, name));
                table.indexes.iter_mut().for_each(|index| index.parts.retain(|part| !same_name(&part.column, name)));
                table.indexes.retain(|index| !index.parts.is_empty());
            }
            Alteration::Rekey => {
                table.indexes.retain(|index| index.kind != IndexKind::Primary);
                let key = Index { name: "PRIMARY".into(), kind: IndexKind::Primary, parts: primary_key(layout) };
                table.indexes.splice(..0, (!key.parts.is_empty()).then_some(key));
            }
            Alteration::Recopy => {}
        }
    }
    table
}

/// The layout's key with the source column; nothing where no key identifies a row.
pub fn primary_key(layout: &TargetLayout) -> Vec<IndexPart> {
    let own = layout
        .key
        .iter()
        .map(|part| IndexPart { column: layout.columns[part.column].name.clone(), prefix: part.prefix });
    let source_value = layout.share.source_value.iter().filter(|_| !layout.key.is_empty());
    let source = source_value.map(|source_value| IndexPart { column: source_value.column.clone(), prefix: None });
    if layout.system.source_first { source.chain(own).collect() } else { own.chain(source).collect() }
}

/// Whether the changes could keep the target's rows from having distinct keys.
pub fn touches_key(layout: &TargetLayout, alterations: &[Alteration]) -> bool {
    alterations.iter().any(|alteration| match alteration {
        Alteration::Add(column, _) | Alteration::Change(_, column) => is_in_key(layout, &column.name),
        Alteration::Drop(_) | Alteration::Recopy => false,
        Alteration::Rekey => true,
    })
}

pub fn is_in_key(layout: &TargetLayout, column: &str) -> bool {
    layout.key.iter().any(|part| same_name(&layout.columns[part.column].name, column))
}

/// Explains why the `statements` that alter a target have failed.
pub(super) fn refused_alteration(problem: Problem, touches_key: bool, statements: &str) -> Problem {
    let is_duplicate = problem.cause == Cause::Duplicate;
    let (reason, cause) = match problem.severity() {
        _ if touches_key && (is_duplicate || problem.reason == Reason::ValueRejected) => {
            (Reason::InvalidKey, "its rows do not fit the new key. Drop the target, so that it is made anew".into())
        }
        _ if is_duplicate => (Reason::TargetIncompatible, "values would clash on a unique key".into()),
        Severity::Table if problem.reason != Reason::TargetLocked => (Reason::TargetIncompatible, problem.message),
        _ => return problem,
    };
    reason.because(format!("the target could not be altered: {cause}. It needs: {statements:.600}"))
}
