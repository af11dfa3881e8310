//! Expressions as MySQL computes them.
//!
//! Each function checks the types of its arguments, and gives its own type and a closure. Where servers disagree, or
//! convert a value by a guess, the expression is refused. Where only some values are in doubt, those values fail.

mod casts;
mod choices;
mod collation;
mod columns;
mod comparisons;
mod dates;
mod decimal;
mod facts;
mod moment;
mod numbers;
mod strings;
mod types;

use std::sync::Arc;

pub use self::collation::Collation;
pub use self::facts::{Facts, Needs};
use self::types::{Kind, Scope, Term, Value};
use super::{Expr, SEE_MANUAL, invalid, refused};
use crate::model::{Column, ColumnType, Problem, Reason, Result, Row, RowBatch, TableDefinition};

pub struct Compiler<'a> {
    table: &'a TableDefinition,
    excluded: &'a [usize],
    needs: Needs,
    reads: Vec<usize>,
}

#[derive(Clone)]
pub struct Formula {
    term: Term,
    /// For messages.
    name: Arc<str>,
    /// The source columns that it reads.
    pub reads: Vec<usize>,
}

impl std::fmt::Debug for Formula {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.name)
    }
}

impl<'a> Compiler<'a> {
    pub fn new(table: &'a TableDefinition, excluded: &'a [usize]) -> Self {
        Self { table, excluded, needs: Needs::new(table.name.clone()), reads: Vec::new() }
    }

    /// What the formulas so far must know of the server.
    pub fn into_needs(self) -> Needs {
        self.needs
    }

    pub fn position(&self, name: &str) -> Result<usize> {
        match self.table.position(name) {
            None => Err(Reason::ColumnNotFound
                .because(format!("query names the column {name}, which the table lacks. Correct query"))),
            Some(column) if self.excluded.contains(&column) => {
                Err(invalid(format_args!("reads the column {name}, which is in excludeColumns. Remove it from one")))
            }
            Some(column) => Ok(column),
        }
    }

    pub fn filter(&mut self, expr: &Expr) -> Result<Formula> {
        let term = comparisons::condition(self.term(expr)?)?;
        Ok(Formula { term, name: "WHERE".into(), reads: std::mem::take(&mut self.reads) })
    }

    pub fn output(&mut self, expr: &Expr, name: &str) -> Result<(Formula, Column)> {
        let term = self.term(expr)?;
        let (kind, nullable) = (columns::stored_type(&term.kind)?, term.constant.is_none());
        let column =
            Column { name: name.into(), kind, nullable, generated: false, optional: nullable, type_name: None };
        Ok((Formula { term, name: format!("column {name}").into(), reads: std::mem::take(&mut self.reads) }, column))
    }

    fn argument(&mut self, expr: &Expr) -> Result<Term> {
        let term = self.term(expr)?;
        // The server makes text of it, which other functions then round or misread.
        if matches!(expr, Expr::Call(name, _) if name == "NULLIF")
            && matches!(term.kind, Kind::Date | Kind::DateTime { .. })
        {
            return Err(refused("NULLIF on a date inside an expression", "Write IF(date = ..., NULL, date)"));
        }
        Ok(term)
    }

    fn term(&mut self, expr: &Expr) -> Result<Term> {
        match expr {
            Expr::Null => Ok(Term::null()),
            Expr::Number(digits) => numbers::literal(digits),
            Expr::Text(text) => Ok(strings::literal(text)),
            Expr::Column(name) => {
                let position = self.position(name)?;
                if let ColumnType::Unsupported { declared } = &self.table.columns[position].kind {
                    return Err(refused(format_args!("the column {name} of type {declared}"), "Leave it out"));
                }
                self.reads.push(position);
                Ok(columns::read(&self.table.columns[position], position, &mut self.needs))
            }
            Expr::Call(name, arguments) => {
                let arguments: Vec<_> = arguments.iter().map(|expr| self.argument(expr)).collect::<Result<_>>()?;
                for family in [comparisons::call, choices::call, numbers::call, strings::call, dates::call, casts::call]
                {
                    if let Some(term) = family(name, &arguments, &mut self.needs)? {
                        return Ok(term);
                    }
                }
                let count = arguments.len();
                let plural = if count == 1 { "" } else { "s" };
                Err(refused(format_args!("the function {name} with {count} argument{plural}"), SEE_MANUAL))
            }
        }
    }
}

impl Formula {
    pub fn passes(&self, row: Row<'_>, facts: &Facts) -> Result<bool> {
        Ok(self.term.value(&Scope { row, facts }).map_err(|cause| self.failure(cause))?.truth() == Some(true))
    }

    /// Adds the value in canonical form.
    pub fn push(&self, row: Row<'_>, facts: &Facts, out: &mut RowBatch) -> Result<()> {
        let stored = match self.term.value(&Scope { row, facts }) {
            Ok(Value::Null) => Ok(None),
            value => value.and_then(|value| columns::stored(value, &self.term.kind)).map(Some),
        };
        out.push(stored.map_err(|cause| self.failure(cause))?.as_deref());
        Ok(())
    }

    fn failure(&self, cause: &str) -> Problem {
        Reason::ValueRejected
            .because(format!("the query's {} cannot be computed: {cause}. Correct the row or the query", self.name))
    }
}
