//! The clauses of the `ALTER TABLE` that changes a target.
//!
//! `CHANGE` replaces a column's whole definition, so each attribute that the column has is repeated.

use super::design::Rules;
use super::limits::MOST_INDEXES;
use super::types::{self, Fit};
use super::{ddl, sizes};
use crate::model::{Column, ColumnType, Index, IndexKind, IndexPart, TableDefinition, same_name};
use crate::mysql::shown::{Attributes, Shown, with_renames};
use crate::mysql::sql;
use crate::sink::{Alteration, Target, index_left_out, primary_key};

/// The column that MySQL adds under `sql_generate_invisible_primary_key`.
const GENERATED_KEY: &str = "my_row_id";

pub struct Script<'a> {
    pub rules: &'a Rules,
    pub before: &'a TableDefinition,
    pub shown: &'a Shown,
    /// With the designed layout.
    pub after: &'a Target,
    pub alterations: &'a [Alteration],
    /// The literals that added columns get in the rows that exist.
    pub fills: &'a [(&'a str, String)],
    /// Whether a column keeps its default even where its new type does not hold the old.
    pub keeps_defaults: bool,
}

#[derive(Default, PartialEq, Eq)]
pub struct Clauses {
    pub all: Vec<String>,
    /// A sentence for each attribute and index that cannot be kept.
    pub losses: Vec<String>,
}

/// Each column that is changed, as it is and as it will be.
pub fn changes<'a>(
    table: &'a TableDefinition,
    alterations: &'a [Alteration],
) -> impl Iterator<Item = (&'a Column, &'a Column)> {
    alterations.iter().filter_map(|alteration| match alteration {
        Alteration::Change(name, new) => Some((table.column(name)?, new)),
        _ => None,
    })
}

fn is_primary(index: &Index) -> bool {
    index.kind == IndexKind::Primary
}

impl Script<'_> {
    pub fn clauses(&self) -> Clauses {
        let (mut out, row_key) = (Clauses::default(), self.spent_row_key());
        self.refit_indexes(&mut out);
        for (old, new) in changes(self.before, self.alterations).filter(|(old, _)| Some(&*old.name) != row_key) {
            let clause = self.change(old, new, &mut out.losses);
            out.all.push(clause);
        }
        for alteration in self.alterations {
            match alteration {
                Alteration::Add(column, _) => {
                    let fill = self.fills.iter().find(|(name, _)| *name == column.name);
                    let default = fill.map(|(_, value)| format!(" DEFAULT {value}")).unwrap_or_default();
                    out.all.push(format!("ADD {}{default}", ddl::column(&column.name, &column.kind, column.nullable)));
                }
                Alteration::Drop(name) if Some(&**name) != row_key => out.all.push(format!("DROP {}", sql::name(name))),
                Alteration::Rekey => self.rekey(&mut out.all),
                Alteration::Drop(_) | Alteration::Change(..) | Alteration::Recopy => {}
            }
        }
        if !self.rules.flavor.mariadb {
            out.all.extend(self.shown.0.iter().filter_map(|words| self.follow_renames(words)));
        }
        out
    }

    fn renames(&self) -> Vec<(&str, &str)> {
        let names = changes(self.before, self.alterations).map(|(old, new)| (old.name.as_str(), new.name.as_str()));
        names.filter(|(old, new)| old != new).collect()
    }

    fn change(&self, old: &Column, new: &Column, losses: &mut Vec<String>) -> String {
        let (from, to, flavor) = (sql::name(&old.name), sql::name(&new.name), self.rules.flavor);
        let words = self.shown.column(&old.name).unwrap_or_default();
        let renamed = with_renames(words, &self.renames());
        if (&old.kind, old.nullable) == (&new.kind, new.nullable) {
            return if flavor.mariadb || flavor.is_mysql_since((8, 0, 3)) && renamed == words {
                format!("RENAME COLUMN {from} TO {to}")
            } else {
                format!("CHANGE {from} {to} {}", renamed.join(" "))
            };
        }
        let mut own = self.shown.attributes(&old.name);
        if old.kind != new.kind {
            let lost = self.retype(&mut own, old, new).into_iter();
            losses.extend(
                lost.map(|what| format!("column {} loses its {what}, which its new type cannot have", new.name)),
            );
        }
        let default = own.default.or_else(|| ddl::needed_default(&new.kind, new.nullable).map(Into::into));
        let mut words = own.declared;
        words.push(if new.nullable { "NULL" } else { "NOT NULL" }.into());
        words.extend(default.map(|value| format!("DEFAULT {value}")));
        words.extend(own.on_update.map(|value| format!("ON UPDATE {value}")));
        words.extend(own.counts.then(|| "AUTO_INCREMENT".into()));
        words.extend(own.rest);
        format!("CHANGE {from} {to} {}", with_renames(&words, &self.renames()).join(" "))
    }

    /// Gives the attributes that the new type cannot have.
    fn retype(&self, own: &mut Attributes, old: &Column, new: &Column) -> Vec<&'static str> {
        use ColumnType as T;
        let is_padded = own.declared.iter().any(|word| word == "zerofill");
        own.declared = vec![types::spell(&new.kind)];
        own.declared
            .extend((is_padded && matches!(new.kind, T::Integer { unsigned: true, .. })).then(|| "ZEROFILL".into()));
        // This check is what makes a column of MariaDB's JSON, so it is part of the type.
        let json = format!("(json_valid({}))", sql::name(&old.name));
        if let Some(at) = own.rest.windows(2).position(|pair| pair[0] == "CHECK" && pair[1] == json) {
            own.rest.drain(at..at + 2);
        }
        if let Some(stand_in) = ddl::needed_default(&old.kind, false) {
            own.default
                .take_if(|value| value.trim_end_matches(['\'', '0', '.', ':', ' ']) == stand_in.trim_end_matches('\''));
        }
        let clock = match new.kind {
            T::DateTime { digits } | T::Timestamp { digits } => Some(format!("CURRENT_TIMESTAMP({digits})")),
            _ => None,
        };
        let (flavor, holds) = (self.rules.flavor, types::fit(&old.kind, &new.kind) == Fit::Whole);
        let had = [own.default.is_some(), own.on_update.is_some(), own.counts];
        own.default = own.default.take().and_then(|value| match value {
            _ if value.to_uppercase().starts_with("CURRENT_TIMESTAMP") => clock.clone(),
            _ if !holds && !self.keeps_defaults => None,
            // The default of a large value must be an expression, which MySQL 5.7 lacks.
            _ if sizes::value(&new.kind).is_none() && !flavor.mariadb && !value.starts_with('(') => {
                flavor.is_mysql_since((8, 0, 13)).then(|| format!("({value})"))
            }
            _ => Some(value),
        });
        own.on_update = own.on_update.take().and(clock);
        own.counts &= matches!(new.kind, T::Integer { .. });
        let has = [own.default.is_some(), own.on_update.is_some(), own.counts];
        let names = ["default", "ON UPDATE", "AUTO_INCREMENT"].into_iter().enumerate();
        names.filter(|(at, _)| had[*at] && !has[*at]).map(|(_, name)| name).collect()
    }

    /// MySQL renames no column that an expression names, unless the same statement defines the expression anew.
    fn follow_renames(&self, words: &[String]) -> Option<String> {
        let renamed = with_renames(words, &self.renames());
        let is_altered = |quoted: &str| {
            self.alterations.iter().any(
                |it| matches!(it, Alteration::Change(name, _) | Alteration::Drop(name) if sql::name(name) == quoted),
            )
        };
        let is_functional = |name: &str| {
            let index = self.before.indexes.iter().find(|index| sql::name(&index.name) == name);
            index.is_some_and(|index| index.parts.iter().any(|part| part.column.is_empty()))
        };
        let definition = (renamed != words).then(|| renamed.join(" "))?;
        match *words.iter().map(String::as_str).collect::<Vec<_>>() {
            ["CONSTRAINT", name, "CHECK", ..] => Some(format!("DROP CHECK {name}, ADD {definition}")),
            ["KEY", name, ..] | ["UNIQUE", "KEY", name, ..] if is_functional(name) => {
                Some(format!("DROP INDEX {name}, ADD {definition}"))
            }
            [name, ..] if name.starts_with('`') && !is_altered(name) => Some(format!("MODIFY {definition}")),
            _ => None,
        }
    }

    /// A plain index follows the new types of its columns, and gives way to a new primary key if the table is full.
    fn refit_indexes(&self, out: &mut Clauses) {
        let Target { layout, table } = self.after;
        let is_retyped = |part: &IndexPart| {
            changes(self.before, self.alterations).any(|(old, new)| new.name == part.column && old.kind != new.kind)
        };
        let mut room =
            MOST_INDEXES - table.indexes.iter().filter(|it| it.kind != IndexKind::Plain).count().min(MOST_INDEXES);
        room -=
            usize::from(self.alterations.contains(&Alteration::Rekey) && layout.key.is_empty() && self.rules.needs_key);
        for (number, index) in table.indexes.iter().filter(|index| index.kind == IndexKind::Plain).enumerate() {
            let fitted = if number >= room {
                Err(format!("a table of the sink has at most {MOST_INDEXES} indexes"))
            } else if index.parts.iter().any(is_retyped) && index.parts.iter().all(|part| !part.column.is_empty()) {
                self.rules.limits.fit_index(&table.columns, &index.parts)
            } else {
                continue;
            };
            let name = sql::name(&index.name);
            match fitted {
                Ok(parts) if parts == index.parts => {}
                Ok(parts) => out.all.push(format!("DROP INDEX {name}, ADD KEY {name} ({})", ddl::parts(&parts))),
                Err(cause) => {
                    out.all.push(format!("DROP INDEX {name}"));
                    out.losses.push(index_left_out(&index.name, &cause).message);
                }
            }
        }
    }

    /// The column that only numbered the rows, where another key takes its place.
    fn spent_row_key(&self) -> Option<&str> {
        let [IndexPart { column, .. }] = self.before.indexes.iter().find(|index| is_primary(index))?.parts.as_slice()
        else {
            return None;
        };
        let own = self.shown.attributes(column);
        let is_generated = column == GENERATED_KEY && own.counts && own.rest.iter().any(|it| it.contains("INVISIBLE"));
        let is_spent = self.alterations.contains(&Alteration::Rekey) && self.after.layout.position(column).is_none();
        (is_spent && (column == ddl::ROW_KEY || is_generated)).then_some(column)
    }

    fn rekey(&self, out: &mut Vec<String>) {
        let (key, row_key) = (primary_key(&self.after.layout), self.spent_row_key());
        out.extend(self.before.indexes.iter().find(|index| is_primary(index)).map(|_| "DROP PRIMARY KEY".into()));
        out.extend(row_key.map(|name| format!("DROP {}", sql::name(name))));
        if !key.is_empty() {
            out.push(format!("ADD PRIMARY KEY ({})", ddl::parts(&key)));
        } else if self.rules.needs_key {
            out.push(format!("ADD {}", ddl::row_key(self.rules.flavor)));
        }
        // A column that counts must come first in some index.
        let renames = self.renames();
        let counting = self.before.columns.iter().map(|column| column.name.as_str());
        let counting = counting.filter(|name| Some(*name) != row_key && self.shown.attributes(name).counts);
        for name in counting.map(|name| renames.iter().find(|(from, _)| *from == name).map_or(name, |it| it.1)) {
            let mut firsts = self.after.table.indexes.iter().filter_map(|index| index.parts.first());
            if self.after.table.column(name).is_some() && !firsts.any(|part| same_name(&part.column, name)) {
                out.push(format!("ADD KEY ({})", sql::name(name)));
            }
        }
    }
}
