//! Says what a logged statement means for the rows of tables.
//!
//! The text may hold passwords and row values, so nothing of it but names and column definitions leaves this module.

use super::charsets::Charsets;
use super::column::Rules;
use super::event::Statement;
use super::gtids::two_phase_name;
use super::parser::{Parser, redefined};
use super::{alter, create, defaults};
use crate::model::{Reason, TableName};
use crate::mysql::tokens::{Syntax, Token, Tokens};
use crate::source::{Item, Outcome, Scope};

pub enum Meaning {
    /// With its name, if it is a two-phase transaction.
    Begin(Option<String>),
    End(Outcome),
    Rollback,
    Savepoint(String),
    RollbackTo(String),
    Effects(Vec<Item>),
}

#[derive(Default)]
pub struct Classifier {
    pub mariadb: bool,
    /// The server keeps the names of databases and tables in lower case.
    pub folds_names: bool,
    /// What the time zone `SYSTEM` stands for.
    pub system_zone: String,
    pub charsets: Charsets,
}

impl Classifier {
    pub fn classify(&self, statement: &Statement) -> Meaning {
        if statement.text == "BEGIN" {
            return Meaning::Begin(None);
        }
        let text = self.charsets.decode(&statement.text, statement.collation);
        let tokens = Tokens::new(&text, Syntax { sql_mode: statement.sql_mode, mariadb: self.mariadb });
        let zone = if statement.time_zone == "SYSTEM" { &self.system_zone } else { &statement.time_zone };
        let (charsets, utc_offset) = (&self.charsets, defaults::utc_offset(zone));
        let rules = Rules { sql_mode: statement.sql_mode, mariadb: self.mariadb, charsets, utc_offset };
        Parser { tokens, statement, rules, folds_names: self.folds_names }.meaning().unwrap_or_else(|| {
            let problem = Reason::UnsupportedEvent.because(
                "the binlog has a statement that may have changed any table, so the table needs a new copy. Set \
                 binlog_format to ROW in every session",
            );
            Meaning::Effects(vec![Item::Unreadable(Scope::Everything, problem)])
        })
    }
}

/// Things that hold no rows.
const OTHER_OBJECTS: &[&str] = &[
    "USER",
    "ROLE",
    "VIEW",
    "TRIGGER",
    "PROCEDURE",
    "FUNCTION",
    "EVENT",
    "SERVER",
    "TABLESPACE",
    "LOGFILE",
    "INSTANCE",
    "RESOURCE",
    "REFERENCE",
    "SEQUENCE",
    "PACKAGE",
    "LIBRARY",
    "TEMPORARY",
];
const OBJECTS: &[&str] = &["TABLE", "TABLES", "INDEX", "DATABASE", "SCHEMA"];
const WRITE_OPTIONS: &[&str] = &["LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED", "QUICK", "IGNORE", "INTO"];

impl Parser<'_> {
    fn meaning(&mut self) -> Option<Meaning> {
        while self.tokens.take_all(&["SET", "STATEMENT"]) {
            self.skip_to(&["FOR"])?;
        }
        let Some(first) = self.tokens.next() else { return Some(Meaning::Effects(Vec::new())) };
        let Token::Word(verb) = first else { return None };
        let verb = verb.to_ascii_uppercase();
        Some(match verb.as_str() {
            "BEGIN" => Meaning::Begin(None),
            "COMMIT" => Meaning::End(Outcome::Commit),
            "ROLLBACK" if self.tokens.take_any(&["TO"]) => Meaning::RollbackTo(self.savepoint()?),
            "ROLLBACK" => Meaning::Rollback,
            "SAVEPOINT" => Meaning::Savepoint(self.savepoint()?),
            "XA" => self.two_phase()?,
            _ if self.statement.has_failed => {
                Meaning::Effects(self.effects(&verb)?.into_iter().filter_map(half_done).collect())
            }
            _ => Meaning::Effects(self.effects(&verb)?),
        })
    }

    /// The server writes these statements itself, in UTF-8 whatever the client's character set.
    fn savepoint(&mut self) -> Option<String> {
        let text = String::from_utf8_lossy(&self.statement.text);
        let mut tokens = Tokens::new(&text, Syntax { sql_mode: self.statement.sql_mode, mariadb: false });
        tokens.find(|token| token.is(&["SAVEPOINT", "TO"]))?;
        tokens.name().map(Into::into)
    }

    /// The server writes the name as `X'global',X'branch',format`.
    fn two_phase(&mut self) -> Option<Meaning> {
        let verb = self.tokens.name()?.to_ascii_uppercase();
        let mut part = || match (self.tokens.next()?, self.tokens.next()?, self.tokens.next()?) {
            (Token::Word("X"), Token::Text(digits), Token::Symbol(',')) => hex::decode(digits).ok(),
            _ => None,
        };
        let (global, branch) = (part()?, part()?);
        let name = two_phase_name(&global, &branch, self.tokens.name()?.parse().ok()?);
        Some(match verb.as_str() {
            "START" => Meaning::Begin(Some(name)),
            "END" => Meaning::Effects(Vec::new()),
            "COMMIT" if self.tokens.take_any(&["ONE"]) => Meaning::End(Outcome::Commit),
            "COMMIT" => Meaning::End(Outcome::CommitPrepared(name)),
            "ROLLBACK" => Meaning::End(Outcome::RollbackPrepared(name)),
            _ => return None,
        })
    }

    fn effects(&mut self, verb: &str) -> Option<Vec<Item>> {
        match verb {
            "GRANT" | "REVOKE" | "FLUSH" | "OPTIMIZE" | "INSTALL" | "UNINSTALL" | "RELEASE" => Some(Vec::new()),
            // MariaDB's ANALYZE also runs any write that follows it.
            "ANALYZE" => self.tokens.take_any(&["TABLE", "TABLES"]).then(Vec::new).or_else(|| self.inner_write()),
            "SET" => self.tokens.take_any(&["PASSWORD", "DEFAULT"]).then(Vec::new),
            "CREATE" | "ALTER" | "DROP" | "RENAME" | "REPAIR" => self.definition(verb),
            "TRUNCATE" => {
                self.tokens.take_any(&["TABLE"]);
                let table = self.table()?;
                // A temporary table hides the real one of its name.
                Some(if self.statement.uses_temporary_table { unlogged([table]) } else { vec![Item::Truncated(table)] })
            }
            "INSERT" | "REPLACE" => {
                while self.tokens.take_any(WRITE_OPTIONS) {}
                Some(unlogged([self.table()?]))
            }
            "LOAD" => self.skip_to(&["TABLE"]).and_then(|_| self.table()).map(|table| unlogged([table])),
            "UPDATE" => self.joined_tables(&["SET"]).map(unlogged),
            "DELETE" => self.joined_tables(&["WHERE", "ORDER", "LIMIT", "RETURNING"]).map(unlogged),
            "WITH" => self.inner_write(),
            _ => None,
        }
    }

    fn inner_write(&mut self) -> Option<Vec<Item>> {
        let verb = self.skip_to(&["UPDATE", "DELETE"])?;
        self.effects(&verb)
    }

    fn definition(&mut self, verb: &str) -> Option<Vec<Item>> {
        let replaces = self.tokens.take_all(&["OR", "REPLACE"]);
        self.tokens.take_any(&["ONLINE"]);
        let ignores_errors = self.tokens.take_any(&["IGNORE"]);
        let object = self.skip_to(&[OBJECTS, OTHER_OBJECTS].concat())?;
        self.skip_condition();
        Some(match (verb, object.as_str()) {
            ("CREATE", "TABLE") => {
                let table = self.table()?;
                // In row format, the rows of a `CREATE ... SELECT` follow as events, and the SELECT is left out.
                if replaces || self.tokens.clone().any(|token| token.is(&["SELECT"])) {
                    redefined([table], "CREATE TABLE has replaced it")
                } else {
                    let template = create::template(self).map(|it| Item::Modelled(table.clone(), Box::new(it)));
                    template.into_iter().chain([Item::Created(table)]).collect()
                }
            }
            ("ALTER", "TABLE") => alter::effects(self, ignores_errors)?,
            ("RENAME", "TABLE" | "TABLES") => {
                let tables = self.listed_tables()?;
                let swap = match &tables[..] {
                    [old, _, by, new] if old == new => Some(Item::Swapped { table: old.clone(), by: by.clone() }),
                    _ => None,
                };
                swap.into_iter().chain(redefined(tables, "RENAME TABLE has replaced it")).collect()
            }
            ("DROP", "TABLE" | "TABLES") => redefined(self.listed_tables()?, "DROP TABLE has removed it"),
            (_, "TABLE" | "TABLES") => redefined(self.listed_tables()?, "REPAIR TABLE may have removed rows"),
            (_, "INDEX") if verb == "DROP" || replaces => {
                let index = self.name()?;
                self.skip_to(&["ON"])?;
                let table = self.table()?;
                [Item::IndexDropped(table.clone(), index)]
                    .into_iter()
                    .chain(replaces.then_some(Item::Indexed(table)))
                    .collect()
            }
            (_, "DATABASE" | "SCHEMA") if verb == "DROP" || replaces => {
                let database = self.name().map(|name| self.folded(name))?;
                vec![Item::Redefined(Scope::Database(database), "DROP DATABASE has removed it")]
            }
            ("CREATE", "SEQUENCE") if replaces => redefined([self.table()?], "CREATE SEQUENCE has replaced it"),
            ("CREATE", "INDEX") => Vec::from_iter(self.skip_to(&["ON"]).and_then(|_| self.table()).map(Item::Indexed)),
            ("CREATE" | "ALTER", "DATABASE" | "SCHEMA") => Vec::new(),
            (_, other) => OTHER_OBJECTS.contains(&other).then(Vec::new)?,
        })
    }

    /// `a, b` or `a TO b, c TO d`.
    fn listed_tables(&mut self) -> Option<Vec<TableName>> {
        let mut tables = vec![self.table()?];
        while let Some(token) = self.tokens.next() {
            if token == Token::Symbol(',') || token.is(&["TO"]) {
                tables.push(self.table()?);
            }
        }
        Some(tables)
    }

    /// Every name in a table's place before one of `ends`. That takes in tables that are only read, and aliases.
    fn joined_tables(&mut self, ends: &[&str]) -> Option<Vec<TableName>> {
        const LEADS: &[&str] = &["FROM", "USING", "JOIN", "STRAIGHT_JOIN"];
        while self.tokens.take_any(WRITE_OPTIONS) {}
        let (mut tables, mut depth, mut is_expected) = (Vec::new(), 0, true);
        while let Some(token) = self.tokens.peek().filter(|token| depth > 0 || !token.is(ends)) {
            if is_expected && matches!(token, Token::Word(_) | Token::Name(_)) && !token.is(LEADS) {
                tables.push(self.table()?);
                is_expected = false;
            } else {
                self.tokens.next();
                depth += i32::from(token == Token::Symbol('(')) - i32::from(token == Token::Symbol(')'));
                is_expected = matches!(token, Token::Symbol(',' | '(')) || token.is(LEADS);
            }
        }
        Some(tables)
    }

    /// Goes past the first of these keywords, and gives it in capitals.
    fn skip_to(&mut self, keywords: &[&str]) -> Option<String> {
        let Token::Word(word) = self.tokens.find(|token| token.is(keywords))? else { return None };
        Some(word.to_ascii_uppercase())
    }
}

/// A statement that failed is logged if it may have changed something, but not all that it says.
fn half_done(item: Item) -> Option<Item> {
    match item {
        Item::Truncated(table) | Item::Altered(table, _) => {
            Some(Item::Redefined(Scope::Table(table), "a statement about it has failed halfway"))
        }
        Item::Modelled(..) | Item::Swapped { .. } => None,
        other => Some(other),
    }
}

fn unlogged(tables: impl IntoIterator<Item = TableName>) -> Vec<Item> {
    let problem = Reason::UnsupportedEvent.because(
        "a change was logged as a statement, without its rows. Set binlog_format to ROW, on the source and in every \
         session that writes the table",
    );
    tables.into_iter().map(|table| Item::Unreadable(Scope::Table(table), problem.clone())).collect()
}
