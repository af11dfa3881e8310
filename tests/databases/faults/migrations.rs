//! Random schema changes of two tables: `followed` gets only those that the manual follows, and `rebuilt` any.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::family::{SHOPS, insert};
use crate::support::numbers;

/// So few, that a new column often gets the name of one that was dropped or renamed.
const NAMES: [&str; 5] = ["a", "b", "c", "d", "e"];
const ROWS: u32 = 400;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Add,
    Drop,
    Rename,
    Widen,
    /// An index, a default or the order of the columns.
    Cosmetic,
    Truncate,
    /// A column whose default differs from row to row.
    AddVolatile,
    Convert,
    Rekey,
    Swap,
}

const FOLLOWED: [Change; 7] =
    [Change::Add, Change::Add, Change::Drop, Change::Rename, Change::Widen, Change::Cosmetic, Change::Truncate];
const COPIED: [Change; 4] = [Change::AddVolatile, Change::Convert, Change::Rekey, Change::Swap];

/// A change that was made.
pub struct Step {
    pub change: Change,
    /// The name that it took from a column, and the one that it gave to a column.
    freed: Option<&'static str>,
    taken: Option<&'static str>,
    /// An earlier column had the name that it gave, and a history keeps that one's values.
    pub reuses_a_name: bool,
}

/// Whether the manual lets these changes to one table cost a copy, where the worker sees them together.
pub fn may_copy(steps: &[Step], is_postgres: bool) -> bool {
    let has = |change| steps.iter().any(|step| step.change == change);
    let passes_a_name = steps.iter().any(|step| step.freed.is_some() && steps.iter().any(|it| it.taken == step.freed));
    let is_ambiguous = passes_a_name
        || has(Change::Drop) && has(Change::Add)
        || has(Change::Truncate) && steps.iter().any(|step| step.change != Change::Truncate);
    COPIED.into_iter().any(has) || is_postgres && is_ambiguous
}

struct Column {
    name: &'static str,
    /// Of a `VARCHAR`. The others are integers.
    length: Option<u32>,
}

#[expect(clippy::struct_excessive_bools, reason = "they are independent")]
pub struct Table {
    pub name: &'static str,
    is_postgres: bool,
    /// Its texts are small numbers, which a history can convert when an integer takes their column's name.
    pub has_numeric_texts: bool,
    /// Those that come and go. The writers use the others.
    columns: Vec<Column>,
    used: BTreeSet<&'static str>,
    has_index: bool,
    has_long_key: bool,
}

impl Table {
    pub fn both(is_postgres: bool) -> [Self; 2] {
        ["followed", "rebuilt"].map(|name| Self {
            name,
            is_postgres,
            has_numeric_texts: false,
            columns: Vec::new(),
            used: BTreeSet::new(),
            has_index: false,
            has_long_key: false,
        })
    }

    pub fn create(&self) -> String {
        let cascade = ", FOREIGN KEY (shop) REFERENCES shops (id) ON DELETE SET NULL ON UPDATE CASCADE";
        format!(
            "CREATE TABLE {} (id INT PRIMARY KEY, part INT NOT NULL DEFAULT 0, n INT, shop INT{}); {}",
            self.name,
            if self.name == "followed" { cascade } else { "" },
            self.fill()
        )
    }

    fn fill(&self) -> String {
        insert(self.is_postgres, &format!("{} (id, n) SELECT n, 0 FROM {}", self.name, numbers(ROWS.into())))
    }

    /// Any change that it may get.
    pub fn choices(&self) -> Vec<Change> {
        if self.name == "rebuilt" { [&FOLLOWED[..], &COPIED].concat() } else { FOLLOWED.into() }
    }

    /// One of the changes that fit the table as it is, and its statements. The last writes rows in the new form.
    pub fn migrate(&mut self, choices: &[Change], random: &mut Rng) -> (Step, Vec<String>) {
        let before = self.names();
        let (change, sql) = loop {
            let change = *random.choice(choices).unwrap();
            if let Some(sql) = self.statement(change, random) {
                break (change, sql);
            }
        };
        // Only PostgreSQL runs several statements as one transaction.
        let mut statements = if self.is_postgres { vec![sql] } else { sql.split("; ").map(String::from).collect() };
        statements.extend((change == Change::Truncate).then(|| self.fill()));
        statements.push(self.write(random));
        let after = self.names();
        let (freed, taken) = (before.difference(&after).next().copied(), after.difference(&before).next().copied());
        let reuses_a_name = taken.is_some_and(|name| !self.used.insert(name));
        (Step { change, freed, taken, reuses_a_name }, statements)
    }

    fn names(&self) -> BTreeSet<&'static str> {
        self.columns.iter().map(|column| column.name).collect()
    }

    /// Texts are as long as they may be, so that a target that was not widened refuses them.
    fn write(&self, random: &mut Rng) -> String {
        let some = format!("id % 5 = {}", random.u8(..5));
        let value = |column: &Column| match column.length {
            Some(length) if self.has_numeric_texts => {
                format!(", {} = '{:02$}'", column.name, random.u8(..), length as usize)
            }
            Some(length) => format!(", {} = '{}'", column.name, random.digit(10).to_string().repeat(length as usize)),
            None => format!(", {} = id + {}", column.name, random.u16(..)),
        };
        format!("UPDATE {} SET n = n + 1{} WHERE {some}", self.name, self.columns.iter().map(value).collect::<String>())
    }

    fn statement(&mut self, change: Change, random: &mut Rng) -> Option<String> {
        let (table, is_postgres) = (self.name, self.is_postgres);
        let free: Vec<_> = NAMES.into_iter().filter(|name| !self.names().contains(name)).collect();
        let (free, at) = (random.choice(free), random.choice(0..self.columns.len()));
        let retype = |column: &Column| {
            let (name, kind) = (column.name, column.kind());
            if is_postgres { format!("ALTER {name} TYPE {kind}") } else { format!("MODIFY {name} {kind}") }
        };
        let clause = match change {
            Change::Add => {
                let column = Column { name: free?, length: random.bool().then_some(12) };
                let default = random.choice(["", "DEFAULT '7'", "NOT NULL DEFAULT '42'"])?;
                let clause = format!("ADD {} {} {default}", column.name, column.kind());
                self.columns.push(column);
                clause
            }
            Change::AddVolatile => {
                self.columns.push(Column { name: free?, length: Some(40) });
                if is_postgres {
                    let value = if self.has_numeric_texts { "(random() * 1e6)::int" } else { "gen_random_uuid()" };
                    format!("ADD {} VARCHAR(40) DEFAULT {value}", free?)
                } else {
                    // MySQL logs no default that is random, so the values are computed and then made ordinary.
                    let name = free?;
                    format!("ADD {name} VARCHAR(40) AS (id * 3) STORED; ALTER TABLE {table} MODIFY {name} VARCHAR(40)")
                }
            }
            Change::Drop => format!("DROP COLUMN {}", self.columns.remove(at?).name),
            Change::Rename => {
                let column = &mut self.columns[at?];
                let old = std::mem::replace(&mut column.name, free?);
                if is_postgres {
                    format!("RENAME {old} TO {}", column.name)
                } else {
                    format!("CHANGE {old} {} {}", column.name, column.kind())
                }
            }
            Change::Widen => {
                *self.columns[at?].length.as_mut()? += random.u32(1..20);
                retype(&self.columns[at?])
            }
            Change::Convert => {
                let column = Some(&mut self.columns[at?]).filter(|column| column.length.is_none())?;
                column.length = Some(12);
                retype(column)
            }
            Change::Cosmetic => match random.u8(..3) {
                0 => format!("ALTER {} SET DEFAULT '{}'", self.columns[at?].name, random.u8(..)),
                1 if !is_postgres => format!("{} FIRST", retype(&self.columns[at?])),
                _ if table == "followed" => return Some(self.toggle_index()),
                _ => return None,
            },
            Change::Truncate => return Some(format!("TRUNCATE TABLE {table}")),
            Change::Rekey => {
                self.has_long_key ^= true;
                let old = if is_postgres { format!("CONSTRAINT {table}_pkey") } else { "PRIMARY KEY".into() };
                format!("DROP {old}, ADD PRIMARY KEY ({})", if self.has_long_key { "id, part" } else { "id" })
            }
            Change::Swap => return Some(self.swap()),
        };
        Some(format!("ALTER TABLE {table} {clause}"))
    }

    fn toggle_index(&mut self) -> String {
        self.has_index ^= true;
        match (self.has_index, self.is_postgres) {
            (true, _) => format!("CREATE INDEX by_n ON {} (n)", self.name),
            (false, true) => "DROP INDEX by_n".into(),
            (false, false) => format!("DROP INDEX by_n ON {}", self.name),
        }
    }

    /// As the tools for online changes do it. Some rows do not come along.
    fn swap(&self) -> String {
        let statements = if self.is_postgres {
            "LOCK #; CREATE TABLE next (LIKE # INCLUDING ALL); INSERT INTO next SELECT * FROM # WHERE id % 9 > 0; \
             DROP TABLE #; ALTER TABLE next RENAME TO #; ALTER INDEX next_pkey RENAME TO #_pkey"
        } else {
            "DROP TABLE IF EXISTS _#_new; CREATE TABLE _#_new LIKE #; INSERT _#_new SELECT * FROM # WHERE id % 9 > 0; \
             RENAME TABLE # TO _#_old, _#_new TO #; DROP TABLE _#_old"
        };
        statements.replace('#', self.name)
    }
}

impl Column {
    fn kind(&self) -> String {
        self.length.map_or("INT".into(), |length| format!("VARCHAR({length})"))
    }
}

pub fn transaction(random: &mut Rng, is_postgres: bool) -> String {
    let table = if random.bool() { "followed" } else { "rebuilt" };
    let (id, shop) = (random.u32(1..=ROWS), random.u32(..SHOPS));
    match random.u8(..4) {
        0 => format!("DELETE FROM {table} WHERE id = {id}"),
        1 => insert(is_postgres, &format!("{table} (id, n) VALUES ({id}, 0), ({id} + 1, 0)")),
        _ => format!(
            "UPDATE {table} SET n = n + 1, shop = (SELECT MAX(id) FROM shops WHERE id <= {shop}) \
             WHERE id BETWEEN {id} AND {id} + 3"
        ),
    }
}
