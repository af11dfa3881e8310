//! The tables that a source picks.

use std::collections::HashMap;

use super::block::Block;
use super::query::Query;
use crate::model::{Pattern, Result};

#[derive(Clone)]
pub enum Pick {
    Name { database: String, table: String },
    Pattern { text: String, whole: Pattern },
}

/// One entry of `tables`, on its way from a source to a sink.
#[derive(Clone)]
pub struct Table {
    pub pick: Pick,
    pub key: Vec<String>,
    pub split_column: Option<String>,
    pub query: Option<Query>,
}

impl Table {
    fn new(pick: Pick) -> Self {
        Self { pick, key: Vec::new(), split_column: None, query: None }
    }

    pub fn name(&self) -> Option<String> {
        match &self.pick {
            Pick::Name { database, table } => Some(format!("{database}.{table}")),
            Pick::Pattern { .. } => None,
        }
    }

    /// Counts a copy of it towards the size of the job.
    pub fn spend(&self, block: &Block<'_>) -> Result<()> {
        let picked = match &self.pick {
            Pick::Name { database, table } => database.len() + table.len(),
            Pick::Pattern { text, .. } => text.len(),
        };
        let columns: usize = self.key.iter().chain(&self.split_column).map(String::len).sum();
        block.spend(1 + self.key.len(), picked + columns)?;
        self.query.iter().try_for_each(|query| query.spend(block))
    }

    /// Unless a pattern leaves it open.
    pub fn database(&self) -> Option<&str> {
        match &self.pick {
            Pick::Name { database, .. } => Some(database),
            Pick::Pattern { text, .. } => halves(text).map(|(database, _)| database).filter(|it| is_literal(it)),
        }
    }
}

fn named(name: &str) -> Option<Pick> {
    let (database, table) =
        name.split_once('.').filter(|(database, table)| !database.is_empty() && !table.is_empty())?;
    Some(Pick::Name { database: database.into(), table: table.into() })
}

/// Finds the entry of one table. If a pattern picks the table, it gets an entry of its own.
pub struct Entries<'a> {
    tables: &'a mut Vec<Table>,
    by_name: HashMap<String, usize>,
    /// A source has at most one.
    pattern: Option<usize>,
}

impl<'a> Entries<'a> {
    pub fn new(tables: &'a mut Vec<Table>) -> Self {
        let by_name = tables.iter().enumerate().filter_map(|(index, table)| Some((table.name()?, index))).collect();
        let pattern = tables.iter().position(|table| matches!(table.pick, Pick::Pattern { .. }));
        Self { tables, by_name, pattern }
    }

    pub fn single_out(&mut self, name: &str) -> Option<&mut Table> {
        if !self.by_name.contains_key(name) {
            let picks = |table: &&Table| matches!(&table.pick, Pick::Pattern { whole, .. } if whole.is_match(name));
            let own = Table { pick: named(name)?, ..self.tables.get(self.pattern?).filter(picks)?.clone() };
            self.by_name.insert(name.into(), self.tables.len());
            self.tables.push(own);
        }
        self.tables.get_mut(self.by_name[name])
    }
}

pub fn read(block: &mut Block<'_>) -> Result<Vec<Table>> {
    let mut names = block.list("table-names")?;
    if let Some(table) = block.text("table-name")? {
        names.push(format!("{}.{table}", block.required("database-name")?));
    }
    let mut seen = std::collections::HashSet::new();
    names.retain(|name| seen.insert(name.clone()));
    let mut tables = match (names.is_empty(), block.text("table-pattern")?) {
        (true, Some(pattern)) => vec![Table::new(by_pattern(block, pattern)?)],
        (false, None) => (names.iter().map(|name| named(name).map(Table::new)).collect::<Option<_>>())
            .ok_or_else(|| block.refuse("table-names", "must name each table as database.table"))?,
        _ => return Err(block.refuse("table-names", "or table-pattern must be set, and not both")),
    };
    let mut entries = Entries::new(&mut tables);
    for mut entry in block.blocks("table-names-config", &["table", "primaryKeys", "snapshotSplitColumn"])? {
        let name = entry.required("table")?;
        if let Some(table) = entries.single_out(&name) {
            table.key = entry.columns("primaryKeys")?;
            table.split_column = entry.text("snapshotSplitColumn")?;
        } else {
            block.note("table-names-config", format!("for {name} is dropped: the source does not read that table"));
        }
    }
    Ok(tables)
}

fn is_literal(pattern: &str) -> bool {
    pattern.chars().all(|letter| letter.is_alphanumeric() || "_-".contains(letter))
}

/// The parts for the database and the table, where a pattern plainly has two.
fn halves(pattern: &str) -> Option<(&str, &str)> {
    let mut depth = 0;
    let chooses = pattern.chars().any(|letter| {
        depth += i32::from(letter == '(') - i32::from(letter == ')');
        letter == '|' && depth == 0
    });
    let pattern = pattern.trim_start_matches('^');
    // People often leave the dot after a plain name unescaped.
    let loose =
        || pattern.split_once('.').filter(|(name, rest)| is_literal(name) && !rest.starts_with(['*', '+', '?']));
    let (database, table) = pattern.split_once(r"\.").or_else(|| pattern.split_once("[.]")).or_else(loose)?;
    (!chooses && Pattern::is_well_formed(database)).then_some((database, table))
}

/// SeaTunnel takes the tables that pass the filters of both databases and tables. Here one expression must do that.
fn by_pattern(block: &mut Block<'_>, mut text: String) -> Result<Pick> {
    block.expression("table-pattern", &text)?;
    let tangled = "cannot be joined with this table-pattern. Make table-pattern alone pick the tables, and remove it";
    if let Some(databases) = block.text("database-pattern")?.filter(|it| it != ".*") {
        let filter = block.expression("database-pattern", &databases)?;
        let databases = databases.trim_start_matches('^').trim_end_matches('$');
        match halves(&text) {
            Some((".*" | ".+", table)) => text = format!(r"(?:{databases})\.{table}"),
            Some((own, _)) if own == databases || (is_literal(own) && filter.is_match(own)) => {}
            _ => return Err(block.refuse("database-pattern", tangled)),
        }
    }
    let names = block.list("database-names")?;
    if !names.is_empty() {
        let parts = if text == ".*" { Some((".*", ".*")) } else { halves(&text) };
        let (own, table) = parts.ok_or_else(|| block.refuse("database-names", tangled))?;
        let own = block.expression("table-pattern", own)?;
        let names: Vec<_> = names.iter().filter(|name| own.is_match(name)).map(|name| regex::escape(name)).collect();
        text = match names.as_slice() {
            [] => return Err(block.refuse("database-names", "has no database that table-pattern matches. Correct one")),
            [name] => format!(r"{name}\.{table}"),
            _ => format!(r"(?:{})\.{table}", names.join("|")),
        };
    }
    Ok(Pick::Pattern { whole: block.expression("table-pattern", &text)?, text })
}
