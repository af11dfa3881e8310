//! Finds the foreign keys whose cascades reach a table.
//!
//! They come from `SHOW CREATE TABLE`: some servers hide them in `information_schema` from a user who may only read.

use std::collections::{HashMap, HashSet};
use std::mem::discriminant;

use crate::model::{Action, Ancestry, ColumnType, ForeignKey, Length, Reason, Result, TableDefinition, TableName};
use crate::mysql::tokens::{Syntax, Token, Tokens};
use crate::mysql::{Connection, Flavor, catalog, sql};

/// An ancestry, and the tables in it that the user may not read. What reaches those is not known.
pub struct Found {
    pub ancestry: Ancestry,
    pub hidden: Vec<TableName>,
}

/// Remembers each table that it has read, since many tables have the same ancestors.
pub struct Search<'a> {
    connection: &'a mut Connection,
    /// `None` for a table that is hidden.
    keys: HashMap<TableName, Option<Vec<ForeignKey>>>,
    definitions: HashMap<TableName, Option<TableDefinition>>,
    versioned: HashSet<TableName>,
}

impl<'a> Search<'a> {
    pub fn new(connection: &'a mut Connection) -> Self {
        Self { connection, keys: HashMap::new(), definitions: HashMap::new(), versioned: HashSet::new() }
    }

    pub async fn ancestry(&mut self, table: &TableName) -> Result<Found> {
        let (mut ancestry, mut hidden) = (Ancestry::default(), Vec::new());
        let (mut waiting, mut met) = (vec![table.clone()], HashSet::from([table.clone()]));
        while let Some(name) = waiting.pop() {
            let Some(keys) = self.keys_of(&name).await? else {
                hidden.push(name);
                continue;
            };
            for mut key in keys {
                let (child, parent) = (self.definition(&key.child).await?, self.definition(&key.parent).await?);
                key.has_like_types = child.zip(parent.as_ref()).is_some_and(|(child, parent)| {
                    key.columns.iter().zip(&key.parent_columns).all(|(own, theirs)| {
                        child.column(own).zip(parent.column(theirs)).is_some_and(|(a, b)| are_alike(&a.kind, &b.kind))
                    })
                });
                ancestry.parents.extend(parent.filter(|it| ancestry.parents.iter().all(|known| known.name != it.name)));
                if met.insert(key.parent.clone()) {
                    waiting.push(key.parent.clone());
                }
                ancestry.keys.push(key);
            }
        }
        // Early releases of 5.7 do so after a wait for a lock, and where two keys reach one row (MySQL bug 85605).
        let Flavor { mariadb, version } = self.connection.flavor();
        for key in &mut ancestry.keys {
            key.may_skip_rows = !mariadb && version < (5, 7, 21);
            key.parent_is_versioned = self.versioned.contains(&key.parent);
        }
        if !hidden.is_empty() && self.logs_cascades().await? {
            hidden.clear();
        }
        Ok(Found { ancestry, hidden })
    }

    async fn logs_cascades(&mut self) -> Result<bool> {
        let setting = self.connection.query("SHOW VARIABLES LIKE 'innodb_native_foreign_keys'").await?;
        Ok(setting.rows().any(|row| row.text(1) == "OFF"))
    }

    async fn keys_of(&mut self, name: &TableName) -> Result<Option<Vec<ForeignKey>>> {
        if let Some(known) = self.keys.get(name) {
            return Ok(known.clone());
        }
        let mut keys = match self.connection.query(format!("SHOW CREATE TABLE {}", sql::table(name))).await {
            Ok(created) => {
                let created = created.rows().next().map(|row| row.text(1)).unwrap_or_default();
                self.versioned.extend(is_versioned(&created).then(|| name.clone()));
                Some(cascading_keys(name, &created))
            }
            // With `foreign_key_checks` off, a parent can be dropped.
            Err(problem) if problem.reason == Reason::TableNotFound => Some(Vec::new()),
            Err(problem) if problem.reason == Reason::MissingPrivilege => None,
            Err(problem) => return Err(problem),
        };
        // The log names a parent as the server files it.
        for ForeignKey { parent: TableName { database, table }, .. } in keys.iter_mut().flatten() {
            if database.chars().chain(table.chars()).any(char::is_uppercase)
                && self.connection.value("SELECT @@lower_case_table_names").await? != Some(0)
            {
                (*database, *table) = (database.to_lowercase(), table.to_lowercase());
            }
        }
        self.keys.insert(name.clone(), keys.clone());
        Ok(keys)
    }

    async fn definition(&mut self, name: &TableName) -> Result<Option<TableDefinition>> {
        if !self.definitions.contains_key(name) {
            self.definitions
                .insert(name.clone(), catalog::describe(self.connection, std::slice::from_ref(name)).await?.pop());
        }
        Ok(self.definitions[name].clone())
    }
}

/// The server pads a value on its way from a column of fixed length to another.
fn are_alike(child: &ColumnType, parent: &ColumnType) -> bool {
    use ColumnType as T;
    match (child, parent) {
        (T::Text { length: a, encoding }, T::Text { length: b, encoding: theirs }) => {
            encoding == theirs && discriminant(a) == discriminant(b)
        }
        (T::Binary { length: Length::Varying(_) }, T::Binary { length: Length::Varying(_) }) => true,
        (T::Float | T::Double | T::Unsupported { .. }, _) => false,
        _ => child == parent,
    }
}

pub fn is_versioned(create_table: &str) -> bool {
    let mut tokens = Tokens::new(create_table, Syntax::default());
    while tokens.any(|token| token.is(&["WITH"])) {
        if tokens.take_all(&["SYSTEM", "VERSIONING"]) {
            return true;
        }
    }
    false
}

pub fn cascading_keys(table: &TableName, create_table: &str) -> Vec<ForeignKey> {
    let (mut tokens, mut keys) = (Tokens::new(create_table, Syntax::default()), Vec::new());
    while tokens.any(|token| token.is(&["CONSTRAINT"])) {
        keys.extend(key(table, &mut tokens).filter(|key| key.on_delete.or(key.on_update).is_some()));
    }
    keys
}

/// After `CONSTRAINT`. `None` for a constraint of another kind.
fn key(table: &TableName, tokens: &mut Tokens<'_>) -> Option<ForeignKey> {
    let name = tokens.name()?.into();
    tokens.take_all(&["FOREIGN", "KEY"]).then_some(())?;
    let columns = names(tokens)?;
    tokens.take_any(&["REFERENCES"]);
    let first = tokens.name()?;
    let parent = if tokens.take_symbol('.') {
        TableName::new(first, tokens.name()?)
    } else {
        TableName::new(&table.database, first)
    };
    let (parent_columns, mut actions) = (names(tokens)?, [None; 2]);
    while let Some(token) = tokens.next().filter(|token| !matches!(token, Token::Symbol(',' | ')'))) {
        if token.is(&["DELETE", "UPDATE"]) {
            let sets_null = tokens.take_all(&["SET", "NULL"]).then_some(Action::SetNull);
            actions[usize::from(token.is(&["UPDATE"]))] =
                sets_null.or(tokens.take_any(&["CASCADE"]).then_some(Action::Cascade));
        }
    }
    let ([on_delete, on_update], child) = (actions, table.clone());
    Some(ForeignKey {
        name,
        child,
        columns,
        parent,
        parent_columns,
        on_delete,
        on_update,
        has_like_types: false,
        parent_is_versioned: false,
        may_skip_rows: false,
    })
}

fn names(tokens: &mut Tokens<'_>) -> Option<Vec<String>> {
    let mut names = Vec::new();
    while tokens.next()? != Token::Symbol(')') {
        names.push(tokens.name()?.into());
    }
    Some(names)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_keys_that_change_rows_are_read() {
        let created = "CREATE TABLE `c` (`a` int COMMENT 'CONSTRAINT x FOREIGN KEY', `constraint` int, \
            `at` timestamp NULL ON UPDATE CURRENT_TIMESTAMP, \
            CONSTRAINT `strict` FOREIGN KEY (`a`) REFERENCES `p` (`id`) ON DELETE RESTRICT ON UPDATE NO ACTION, \
            CONSTRAINT `two` FOREIGN KEY (`a`, `b``)`) REFERENCES `o`.`p q` (`x`, `y`) ON DELETE SET NULL ON UPDATE CASCADE, \
            CONSTRAINT `positive` CHECK ((`a` > 0)), \
            CONSTRAINT `last` FOREIGN KEY (`a`) REFERENCES `c` (`id`) ON DELETE CASCADE) ENGINE=InnoDB";
        let told = |key: &ForeignKey| {
            let ForeignKey { name, columns, parent, parent_columns, on_delete, on_update, .. } = key;
            format!("{name} {columns:?} {parent} {parent_columns:?} {on_delete:?} {on_update:?}")
        };
        assert_eq!(
            cascading_keys(&TableName::new("d", "c"), created).iter().map(told).collect::<Vec<_>>(),
            [
                r#"two ["a", "b`)"] o.p q ["x", "y"] Some(SetNull) Some(Cascade)"#,
                r#"last ["a"] d.c ["id"] Some(Cascade) None"#
            ]
        );
    }
}
