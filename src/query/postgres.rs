//! A query on a PostgreSQL source is held to the expressions that mean the same there as in MySQL.

use super::{Expr, Item, Query, invalid, refused};
use crate::model::{ColumnType, Length, Result, TableDefinition};

const REMEDY: &str = "See docs/postgres.md for what can";

pub fn check(text: &str, query: &Query, table: &TableDefinition) -> Result<()> {
    if text.contains(['"', '\\']) {
        return Err(invalid("has \" or \\, which servers read in different ways. Put names in `backticks`"));
    }
    let selected = query.items.iter().filter_map(|item| match item {
        Item::One { expr: Expr::Column(_), .. } | Item::All => None,
        Item::One { expr, .. } => Some(expr),
    });
    selected.chain(&query.filter).try_for_each(|expr| is_text(expr, table).map(drop))
}

/// Whether the value is text, in which case only the server's collation could order it.
fn is_text(expr: &Expr, table: &TableDefinition) -> Result<bool> {
    let (name, arguments) = match expr {
        Expr::Call(name, arguments) => (name.as_str(), arguments),
        Expr::Column(name) => {
            return match table.column(name).map(|column| column.kind.plain()) {
                Some(ColumnType::Float | ColumnType::Double | ColumnType::Binary { .. }) => {
                    Err(refused(format_args!("the column {name} in an expression"), REMEDY))
                }
                kind => Ok(kind.is_some_and(|kind| kind.encoding().is_some())),
            };
        }
        Expr::Text(_) => return Ok(true),
        Expr::Null | Expr::Number(_) => return Ok(false),
    };
    let texts = arguments.iter().map(|argument| is_text(argument, table)).collect::<Result<Vec<_>>>()?;
    // A literal may be a date.
    let has_stored_text = arguments.iter().zip(&texts).any(|(it, is_text)| *is_text && !matches!(it, Expr::Text(_)));
    let is_padded = |name: &str| {
        table.column(name).is_some_and(|it| matches!(it.kind, ColumnType::Text { length: Length::Fixed(_), .. }))
    };
    match name {
        "LIKE" if matches!(&arguments[0], Expr::Column(name) if is_padded(name)) => {
            Err(refused("LIKE on padded text", REMEDY))
        }
        "AND" | "OR" | "NOT" | "ISNULL" | "IS TRUE" | "IS FALSE" | "=" | "<>" | "IN" | "LIKE" => Ok(false),
        "COALESCE" | "NULLIF" | "CASE" | "CASE OF" => Ok(texts.contains(&true)),
        "<" | "<=" | ">" | ">=" | "BETWEEN" | "+" | "-" | "*" | "NEGATE" | "ABS" | "CAST AS DATE"
            if !has_stored_text =>
        {
            Ok(false)
        }
        _ => Err(refused(
            format_args!("{name}{} on a PostgreSQL source", if has_stored_text { " of text" } else { "" }),
            REMEDY,
        )),
    }
}
