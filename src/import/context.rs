//! What all parts of one import share: the caller's variables, and how much of each limit is used up.

use std::cell::{Cell, RefCell};

use super::on_line;
use super::variables::Variables;
use crate::model::limits::{EXPANDED_JOB_BYTES, MB, VALUE_BYTES};
use crate::model::{Pattern, PatternBudget, PatternFault, Result};

pub struct Context<'a> {
    pub variables: &'a Variables,
    spent: Cell<usize>,
    patterns: RefCell<PatternBudget>,
}

impl<'a> Context<'a> {
    pub fn new(variables: &'a Variables) -> Self {
        Self { variables, spent: Cell::new(0), patterns: RefCell::default() }
    }

    /// Call it before making that many values, with that many bytes of text in all.
    pub fn spend(&self, line: usize, values: usize, bytes: usize) -> Result<()> {
        self.spent.set(self.spent.get().saturating_add(values * VALUE_BYTES).saturating_add(bytes));
        if self.spent.get() <= EXPANDED_JOB_BYTES {
            return Ok(());
        }
        let cause = format!(
            "with each ${{...}} filled in and each table's options written out, the job passes the limit of {} MB. \
             Repeat less, or split the job",
            EXPANDED_JOB_BYTES / MB
        );
        Err(on_line(line, cause))
    }

    pub fn pattern(&self, text: &str) -> Result<Pattern, PatternFault> {
        self.patterns.borrow_mut().admit(text).and_then(|()| Pattern::new(text))
    }
}
