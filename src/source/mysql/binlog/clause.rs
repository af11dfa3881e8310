//! Reads the clauses of an `ALTER TABLE` that change columns.

use super::column::{self, Declared, Rules};
use crate::mysql::tokens::{Token, Tokens};
use crate::source::ColumnChange;

#[derive(Clone, Debug)]
pub enum Clause {
    Add(Declared),
    /// With the column's name before the statement.
    Change(String, Declared),
    Rename(String, String),
    Drop(String),
}

/// One clause, which may add several columns. `None` for any other kind.
pub fn parse(mut tokens: Tokens<'_>, rules: Rules<'_>) -> Option<Vec<Clause>> {
    const NO_COLUMNS: &[&str] = &["PRIMARY", "PARTITION", "CONSTRAINT", "SYSTEM", "PERIOD", "IF"];
    let verb = tokens.next()?;
    let says_column = tokens.take_any(&["COLUMN"]);
    let tokens = &mut tokens;
    let clauses = if tokens.peek()?.is(if says_column { &["IF"] } else { NO_COLUMNS }) {
        return None;
    } else if verb.is(&["ADD"]) && tokens.peek()? == Token::Symbol('(') {
        column::list(tokens, |tokens| column::parse(tokens, rules).map(Clause::Add))?
    } else if verb.is(&["ADD"]) {
        vec![Clause::Add(column::parse(tokens, rules)?)]
    } else if verb.is(&["MODIFY"]) {
        let column = column::parse(tokens, rules)?;
        vec![Clause::Change(column.name.clone(), column)]
    } else if verb.is(&["CHANGE"]) {
        vec![Clause::Change(column::name(tokens)?, column::parse(tokens, rules)?)]
    } else if verb.is(&["RENAME"]) && says_column {
        vec![Clause::Rename(column::name(tokens)?, tokens.take_any(&["TO"]).then(|| column::name(tokens))??)]
    } else if verb.is(&["DROP"]) {
        vec![Clause::Drop(column::name(tokens)?)]
    } else {
        return None;
    };
    matches!(tokens.peek(), None | Some(Token::Symbol(',' | ';'))).then_some(clauses)
}

/// The names in a clause, however much of the rest is understood.
pub fn column_changes(mut tokens: Tokens<'_>) -> Option<Vec<ColumnChange>> {
    let verb = tokens.next()?;
    let says_column = tokens.take_any(&["COLUMN"]);
    // Such a clause is logged even where it did nothing.
    if tokens.take_all(&["IF", "NOT", "EXISTS"]) {
        return None;
    }
    tokens.take_all(&["IF", "EXISTS"]);
    if verb.is(&["ADD"]) && tokens.take_symbol('(') {
        let mut added = vec![ColumnChange::Added(column::name(&mut tokens)?)];
        while tokens.skip_clause() {
            added.extend(column::name(&mut tokens).map(ColumnChange::Added));
        }
        return Some(added);
    }
    let name = qualified_name(&mut tokens)?;
    let change = if verb.is(&["ADD"]) {
        ColumnChange::Added(name)
    } else if verb.is(&["DROP"]) {
        ColumnChange::Dropped(name)
    } else if verb.is(&["MODIFY"]) {
        ColumnChange::Changed { from: name.clone(), to: name }
    } else if verb.is(&["CHANGE"]) || verb.is(&["RENAME"]) && says_column && tokens.take_any(&["TO"]) {
        ColumnChange::Changed { from: name, to: qualified_name(&mut tokens)? }
    } else {
        return None;
    };
    Some(vec![change])
}

/// MySQL 5.7 and MariaDB take `table.column` too.
fn qualified_name(tokens: &mut Tokens<'_>) -> Option<String> {
    tokens.take_symbol('.');
    let name = column::name(tokens)?;
    if tokens.peek() == Some(Token::Symbol('.')) { qualified_name(tokens) } else { Some(name) }
}
