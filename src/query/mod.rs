//! A table's `query`: its text, and what it means on each kind of source.

mod lower;
pub mod mysql;
mod parsing;
pub mod postgres;
mod syntax;
#[cfg(test)]
mod tests;

pub use syntax::{Expr, Item, Query};

use crate::model::{Problem, Reason};

fn invalid(message: impl std::fmt::Display) -> Problem {
    Reason::InvalidQuery.because(format!("query {message}"))
}

/// `what` reads like `the function RAND`.
fn refused(what: impl std::fmt::Display, remedy: &str) -> Problem {
    invalid(format_args!("uses {what}, which cannot be computed exactly as the source would. {remedy}"))
}

const SEE_MANUAL: &str = "See docs/queries.md for what can";
