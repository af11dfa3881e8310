//! Which columns and rows of a source table reach the sink.

use std::sync::OnceLock;

use super::TableOptions;
use super::masks::{MaskKey, Masker};
use crate::model::{Column, ColumnType, Dialect, Reason, Result, RowBatch, TableDefinition, same_name};
use crate::query::mysql::{Compiler, Facts, Formula, Needs};
use crate::query::{Expr, Item, Query};

#[derive(Clone, Debug)]
pub struct Projection {
    width: usize,
    outputs: Vec<Output>,
    filter: Option<Box<Formula>>,
    needs: Needs,
    facts: OnceLock<Box<Facts>>,
    pub mask_key: Option<Box<MaskKey>>,
}

#[derive(Clone, Debug)]
enum Output {
    Copied(usize),
    Computed(Box<Formula>),
    Masked(usize, Box<Masker>),
}

impl Projection {
    /// Also gives the columns of the result.
    pub fn new(table: &TableDefinition, options: &TableOptions) -> Result<(Self, Vec<Column>)> {
        let excluded = positions(table, "excludeColumns", options.exclude_columns.iter())?;
        let masked = positions(table, "masks", options.masks.iter().map(|mask| &mask.column))?;
        // No formula may read a masked column either.
        let unreadable = [&excluded[..], &masked].concat();
        let mut query = options.query.as_deref().map_or(Ok(Query::all()), Query::parse)?;
        if let Some(source_value) = &options.share.source_value {
            query.take_literal(&source_value.column);
        }
        if let (Dialect::Postgres, Some(text)) = (table.dialect, &options.query) {
            crate::query::postgres::check(text, &query, table)?;
        }
        let (mut compiler, mut selected) = (Compiler::new(table, &unreadable), Vec::new());
        let copy = |position: usize, alias: Option<&String>| {
            let (output, column) = match masked.iter().zip(&options.masks).find(|(masked, _)| **masked == position) {
                Some((_, mask)) => Masker::new(&table.columns[position], mask.method)
                    .map(|(masker, column)| (Output::Masked(position, masker.into()), column))?,
                None => (Output::Copied(position), table.columns[position].clone()),
            };
            Ok((output, Column { name: alias.unwrap_or(&column.name).clone(), ..column }))
        };
        for item in &query.items {
            match item {
                Item::All => {
                    let kept = (0..table.columns.len()).filter(|position| !excluded.contains(position));
                    selected.extend(kept.map(|position| copy(position, None)).collect::<Result<Vec<_>>>()?);
                }
                Item::One { expr: Expr::Column(name), alias } => {
                    let position = table.position(name).filter(|position| masked.contains(position));
                    selected.push(copy(position.map_or_else(|| compiler.position(name), Ok)?, alias.as_ref())?);
                }
                Item::One { expr, alias } => {
                    let (formula, column) = compiler.output(expr, alias.as_deref().unwrap_or_default())?;
                    selected.push((Output::Computed(formula.into()), column));
                }
            }
        }
        let filter = query.filter.as_ref().map(|filter| compiler.filter(filter).map(Box::new)).transpose()?;
        let (outputs, columns): (_, Vec<_>) = selected.into_iter().unzip();
        check(&columns, options)?;
        let needs = compiler.into_needs();
        let facts = if needs.is_empty() { Box::<Facts>::default().into() } else { OnceLock::new() };
        Ok((Self { width: table.columns.len(), outputs, filter, needs, facts, mask_key: None }, columns))
    }

    pub fn needs(&self) -> Option<&Needs> {
        self.facts.get().is_none().then_some(&self.needs)
    }

    pub fn learn(&self, facts: Facts) {
        self.facts.get_or_init(|| facts.into());
    }

    pub fn is_identity(&self) -> bool {
        let is_in_place = |output| self.origin_of(output) == Some(output);
        self.filter.is_none() && self.outputs.len() == self.width && (0..self.width).all(is_in_place)
    }

    pub fn has_filter(&self) -> bool {
        self.filter.is_some()
    }

    pub fn origin_of(&self, output: usize) -> Option<usize> {
        match self.outputs[output] {
            Output::Copied(column) => Some(column),
            Output::Computed(_) | Output::Masked(..) => None,
        }
    }

    pub fn is_masked(&self, output: usize) -> bool {
        matches!(self.outputs[output], Output::Masked(..))
    }

    /// The first output that copies this source column.
    pub fn output_of(&self, column: usize) -> Option<usize> {
        (0..self.outputs.len()).find(|output| self.origin_of(*output) == Some(column))
    }

    /// Per source column, whether the filter or the chosen outputs read it.
    pub fn reads(&self, is_chosen: impl Fn(usize) -> bool) -> Vec<bool> {
        let chosen = self.outputs.iter().enumerate().filter(|(number, _)| is_chosen(*number));
        let read = chosen.flat_map(|(_, output)| match output {
            Output::Copied(column) | Output::Masked(column, _) => std::slice::from_ref(column),
            Output::Computed(formula) => &formula.reads,
        });
        let mut reads = vec![false; self.width];
        for column in read.chain(self.filter.iter().flat_map(|filter| &filter.reads)) {
            reads[*column] = true;
        }
        reads
    }

    /// The given outputs of the rows that pass, and the numbers of those rows.
    pub fn run(&self, rows: &RowBatch, outputs: &[usize]) -> Result<(RowBatch, Vec<usize>)> {
        let facts = self.facts.get();
        let facts =
            facts.ok_or_else(|| Reason::InvalidQuery.because("query ran before the source was asked about it"))?;
        let (mut result, mut numbers) = (RowBatch::new(outputs.len()), Vec::new());
        for (number, row) in rows.rows().enumerate() {
            if !self.filter.as_ref().map_or(Ok(true), |filter| filter.passes(row, facts))? {
                continue;
            }
            numbers.push(number);
            for output in outputs {
                match &self.outputs[*output] {
                    Output::Copied(column) | Output::Masked(column, _) if row.is_unchanged(*column) => {
                        result.push_unchanged();
                    }
                    Output::Masked(column, masker) => {
                        masker.push(row.get(*column), self.mask_key.as_deref(), &mut result)?;
                    }
                    Output::Copied(column) => result.push(row.get(*column)),
                    Output::Computed(formula) => formula.push(row, facts, &mut result)?,
                }
            }
        }
        Ok((result, numbers))
    }
}

/// A name that matches nothing may be a secret column that was renamed, so it is never passed over.
fn positions<'a>(table: &TableDefinition, field: &str, names: impl Iterator<Item = &'a String>) -> Result<Vec<usize>> {
    let position = |name: &String| {
        table.position(name).ok_or_else(|| {
            Reason::ColumnNotFound.because(format!(
                "{field} names the column {name}, which the table lacks. If it was renamed or dropped, correct {field}"
            ))
        })
    };
    names.map(position).collect()
}

fn check(columns: &[Column], options: &TableOptions) -> Result<()> {
    if columns.is_empty() {
        return Err(Reason::InvalidQuery.because("no column is left to sync. Correct excludeColumns or query"));
    }
    for (position, Column { name, kind, .. }) in columns.iter().enumerate() {
        if let ColumnType::Unsupported { declared } = kind {
            return Err(Reason::UnsupportedType.because(format!(
                "column {name} has the type {declared}, which cannot be synced. Change its type, or name it in \
                 excludeColumns"
            )));
        }
        if options.query.is_some() && columns[..position].iter().any(|earlier| same_name(&earlier.name, name)) {
            return Err(Reason::InvalidQuery.because(format!("query gives two columns the name {name}. Rename one")));
        }
    }
    Ok(())
}
