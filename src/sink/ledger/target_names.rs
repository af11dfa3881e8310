//! A target's name as one text, in the column that the ledger finds a target's tables by.

use super::Ledger;
use crate::model::{TableName, TargetName};

/// No target's own name starts so. The schema's length follows, since both names may have dots.
const IN_SCHEMA: &str = "_tablesync_in ";

impl Ledger {
    /// The same for all spellings that the server takes for one table.
    pub(super) fn target_key(&self, target: &TargetName) -> String {
        let home = self.backend.stored_name(&"".into()).database;
        let TableName { database, table } = self.backend.stored_name(target);
        key_of(&TargetName { schema: (database != home).then_some(database), table })
    }
}

fn key_of(target: &TargetName) -> String {
    match &target.schema {
        Some(schema) => format!("{IN_SCHEMA}{} {target}", schema.len()),
        None => target.table.clone(),
    }
}

pub(super) fn target_of(key: &str) -> TargetName {
    let in_schema = || {
        let (length, names) = key.strip_prefix(IN_SCHEMA)?.split_once(' ')?;
        let (schema, rest) = names.split_at_checked(length.parse().ok()?)?;
        Some(TargetName { schema: Some(schema.into()), table: rest.strip_prefix('.')?.into() })
    };
    in_schema().unwrap_or_else(|| key.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_with_dots_stay_apart() {
        for (schema, table) in [(None, "a.b.c"), (Some("a"), "b.c"), (Some("a.b"), "c"), (Some("1 名"), " ")] {
            let target = TargetName { schema: schema.map(Into::into), table: table.into() };
            assert_eq!(target_of(&key_of(&target)), target);
        }
    }
}
