//! Reads the names in a logged statement, as the server that logged it meant them.

use super::column::Rules;
use super::event::Statement;
use crate::model::TableName;
use crate::mysql::tokens::Tokens;
use crate::source::{Item, Scope};

/// Its methods give `None` for a statement that they do not understand.
pub struct Parser<'a> {
    pub tokens: Tokens<'a>,
    pub statement: &'a Statement,
    pub rules: Rules<'a>,
    /// The server keeps the names of databases and tables in lower case.
    pub folds_names: bool,
}

impl Parser<'_> {
    pub fn skip_condition(&mut self) {
        _ = self.tokens.take_all(&["IF", "EXISTS"]) || self.tokens.take_all(&["IF", "NOT", "EXISTS"]);
    }

    pub fn name(&mut self) -> Option<String> {
        self.tokens.name().filter(|name| !name.contains(char::REPLACEMENT_CHARACTER)).map(Into::into)
    }

    pub fn table(&mut self) -> Option<TableName> {
        self.tokens.take_symbol('.');
        let first = self.name()?;
        let is_qualified = self.tokens.take_symbol('.') && !self.tokens.take_symbol('*');
        let (database, table) =
            if is_qualified { (first, self.name()?) } else { (self.statement.database.clone(), first) };
        Some(TableName::new(self.folded(database), self.folded(table)))
    }

    pub fn folded(&self, name: String) -> String {
        if self.folds_names { name.chars().flat_map(char::to_lowercase).collect() } else { name }
    }
}

pub fn redefined(tables: impl IntoIterator<Item = TableName>, cause: &'static str) -> Vec<Item> {
    tables.into_iter().map(|table| Item::Redefined(Scope::Table(table), cause)).collect()
}
