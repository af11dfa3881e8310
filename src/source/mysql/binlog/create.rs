//! Reads enough of a `CREATE TABLE` to tell whether the new table has the columns and the key of another.

use super::altered::resolved;
use super::column::{self, Declared};
use super::parser::Parser;
use crate::model::{IndexKind, TableDefinition, TableName, same_name};
use crate::mysql::tokens::{Token, Tokens};
use crate::source::CreateEvent;

pub enum Template {
    Like(TableName),
    /// As `SHOW CREATE TABLE` prints one.
    Listed {
        columns: Vec<Declared>,
        key: Vec<String>,
        collation: String,
    },
}

/// Reads on from the new table's name. `None` unless it understands all that matters.
pub fn template(parser: &mut Parser<'_>) -> Option<Template> {
    const OTHER_PARTS: &[&str] = &["UNIQUE", "KEY", "INDEX", "CONSTRAINT", "FULLTEXT", "SPATIAL", "FOREIGN", "CHECK"];
    let mut options = parser.tokens.clone();
    parser.tokens.take_symbol('(');
    if parser.tokens.take_any(&["LIKE"]) {
        return parser.table().map(Template::Like);
    }
    options.skip_parentheses();
    let (tokens, mut columns, mut key) = (&mut parser.tokens, Vec::new(), Vec::new());
    loop {
        if tokens.take_all(&["PRIMARY", "KEY"]) {
            key = column::list(tokens, column::name)?;
        } else if !tokens.take_any(OTHER_PARTS) {
            columns.push(column::parse(tokens, parser.rules)?);
        }
        if !tokens.skip_clause() {
            break;
        }
    }
    let collation = option(options.clone(), "COLLATE")
        .or_else(|| parser.rules.charsets.default_collation(&option(options, "CHARSET")?))?;
    Some(Template::Listed { columns, key, collation })
}

fn option(mut options: Tokens<'_>, name: &str) -> Option<String> {
    options.find(|token: &Token<'_>| token.is(&[name]))?;
    options.take_symbol('=');
    column::label(&mut options)
}

impl CreateEvent for Template {
    fn is_like(&self, table: &TableDefinition) -> bool {
        let (columns, key, collation) = match self {
            Self::Like(name) => return *name == table.name,
            Self::Listed { columns, key, collation } => (columns, key, collation),
        };
        let primary = table.indexes.iter().filter(|index| index.kind == IndexKind::Primary);
        let is_same = |(new, old): (&Declared, &crate::model::Column)| {
            same_name(&new.name, &old.name)
                && resolved(new, table).is_some_and(|new| new.kind == old.kind)
                && (new.nullable == old.nullable || new.may_be_required)
        };
        *collation == table.collation
            && primary.flat_map(|index| &index.parts).map(|part| &part.column).eq(key)
            && columns.len() == table.columns.len()
            && columns.iter().zip(&table.columns).all(is_same)
    }
}
