//! A created target's unique keys, indexes, checks and foreign keys.

use super::{Planner, translate};
use crate::model::{Constraint, ConstraintKind as Kind, Dialect, IndexPart};
use crate::postgres::sql;
use crate::sink::postgres::{indexes, names};
use crate::sink::{Change, LACKS_COLUMN, Moment, Topic, UNTRANSLATABLE};

const INDEXES: &[Kind] = &[Kind::Primary, Kind::Unique, Kind::Index, Kind::Exclusion];

impl Planner<'_> {
    pub(super) fn complete_constraints(&mut self) {
        let is_native = self.table.is_from(Dialect::Postgres);
        for old in &self.table.old.constraints {
            let planned = match old.kind {
                Kind::Check => self.carry_check(old),
                Kind::ForeignKey => self.carry_foreign_key(old),
                // Its build has failed in the source.
                _ if old.is_unproven => Err("it is not valid in the source"),
                Kind::Exclusion => self.carry_exclusion(old),
                _ if is_native => self.carry_index(old),
                Kind::Index => self.carry_mysql_index(old),
                Kind::Primary | Kind::Unique => self.carry_mysql_key(old),
            };
            if let Err(cause) = planned {
                self.omit(&old.to_string(), cause);
            }
        }
    }

    fn column_list<'c>(&self, columns: impl Iterator<Item = &'c str>) -> String {
        columns.map(|name| names::in_target(self.table.target, name)).collect::<Vec<_>>().join(", ")
    }

    fn part_list(&self, old: &Constraint) -> Result<String, &'static str> {
        Ok(self.column_list(self.table.parts(old).ok_or(LACKS_COLUMN)?.iter().map(|part| part.column.as_str())))
    }

    fn carry_check(&mut self, old: &Constraint) -> Result<(), &'static str> {
        let condition = if self.table.is_from(Dialect::Postgres) {
            self.respell(&old.definition, &old.reads)?
        } else {
            translate::condition(self, &old.definition).ok_or(UNTRANSLATABLE)?
        };
        self.add_check(&old.to_string(), &names::table_name(&old.name), &condition, !old.is_unproven);
        Ok(())
    }

    pub(super) fn add_check(&mut self, what: &str, name: &str, condition: &str, validates: bool) {
        self.add_constraint((Topic::Checks, what), name, &format!("CHECK ({condition})"), Some(condition), validates);
    }

    fn carry_foreign_key(&mut self, old: &Constraint) -> Result<(), &'static str> {
        let (parent, columns) = self.moved.parent_of(old)?;
        let columns: Vec<_> = columns.iter().map(|name| names::in_target(parent, name)).collect();
        let definition = format!(
            "FOREIGN KEY ({}) REFERENCES {} ({}) {}",
            self.part_list(old)?,
            sql::table(&parent.table.name),
            columns.join(", "),
            old.definition
        );
        let (definition, name) = (definition.trim_end().to_owned() + &old.deferral, names::table_name(&old.name));
        self.add_constraint((Topic::ForeignKeys, &old.to_string()), &name, &definition, None, !old.is_unproven);
        Ok(())
    }

    /// It binds new rows at once. The old ones are read later, beside the application.
    fn add_constraint(
        &mut self,
        (topic, what): (Topic, &str),
        name: &str,
        definition: &str,
        probed: Option<&str>,
        validates: bool,
    ) {
        let (new, name) = (self.table.new.constraint(name, &[Kind::Check, Kind::ForeignKey]), sql::name(name));
        if new.is_none() {
            self.alter(Moment::Pause, topic, what, format!("ADD CONSTRAINT {name} {definition} NOT VALID"), probed);
        }
        if validates && new.is_none_or(|new| new.is_unproven) {
            self.alter(Moment::After, topic, what, format!("VALIDATE CONSTRAINT {name}"), probed);
        }
    }

    fn carry_exclusion(&mut self, old: &Constraint) -> Result<(), &'static str> {
        if self.table.new.constraint(&old.name, INDEXES).is_none() {
            let clause =
                format!("ADD CONSTRAINT {} {}", sql::name(&old.name), self.respell(&old.definition, &old.reads)?);
            self.alter(Moment::Pause, Topic::Keys, &old.to_string(), clause, None);
        }
        // The constraint brings an index of its own.
        if let Some(stand_in) = self.stand_in(old) {
            let steps = vec![format!("DROP INDEX CONCURRENTLY IF EXISTS {}", self.beside(&stand_in.name))];
            self.out.changes.push(Change::statements(Moment::After, Topic::Keys, self.table.subject(old), steps));
        }
        Ok(())
    }

    /// The plain index that the sync has built in its place.
    fn stand_in(&self, old: &Constraint) -> Option<&Constraint> {
        self.table.new.constraint(&names::index_name(&self.table.target.layout.share.target.table, &old.name), INDEXES)
    }

    /// It gets the source's name, by which the application's later migrations will ask for it.
    fn carry_index(&mut self, old: &Constraint) -> Result<(), &'static str> {
        if old.is_unique() && self.table.is_key(old) && old.deferral.is_empty() {
            return Ok(());
        }
        if old.is_unique() && self.table.is_key(old) {
            self.omit(&format!("the deferral of {old}"), "the target's primary key is checked at once");
        }
        let definition = self
            .respell(&old.definition, &old.reads)
            .or_else(|cause| self.part_list(old).map(|it| format!("({it})")).or(Err(cause)))?;
        let is_taken = self.table.new.constraint(&old.name, &[Kind::Primary]).is_some()
            && !self.table.target.layout.key.is_empty();
        let name = if is_taken { self.derived_name("former_key") } else { old.name.clone() };
        match self.stand_in(old).filter(|it| !old.is_unique() && !it.is_unproven && it.definition == definition) {
            Some(stand_in) if self.table.new.constraint(&name, INDEXES).is_none() => {
                let steps = vec![format!("ALTER INDEX {} RENAME TO {}", self.beside(&stand_in.name), sql::name(&name))];
                self.out.changes.push(Change::statements(Moment::Prepare, Topic::Keys, self.table.subject(old), steps));
            }
            _ => self.build(old, &old.to_string(), &name, &definition, !old.is_bare_index),
        }
        Ok(())
    }

    /// One that the source has got since the copy.
    fn carry_mysql_index(&mut self, old: &Constraint) -> Result<(), &'static str> {
        if self.table.is_key(old) || self.stand_in(old).is_some_and(|it| !it.is_unproven) {
            return Ok(());
        }
        let (mut layout, parts) = (self.table.target.layout.clone(), self.table.parts(old).ok_or(UNTRANSLATABLE)?);
        layout.indexes =
            vec![crate::model::Index { name: old.name.clone(), kind: crate::model::IndexKind::Plain, parts }];
        let wanted = indexes::wanted(&layout).pop().ok_or("its values can be too long for an index")?;
        let definition = format!("({})", self.column_list(wanted.columns.into_iter()));
        self.build(old, &old.to_string(), &wanted.name, &definition, false);
        Ok(())
    }

    /// Foreign keys and `ON CONFLICT` need a key on plain columns. Where the source's takes `Bob` for `bob`, or has
    /// only the start of a value, a second one refuses what that refused.
    fn carry_mysql_key(&mut self, old: &Constraint) -> Result<(), &'static str> {
        let (name, what) = (old.name.to_lowercase(), old.to_string());
        let has_prefix = old.parts.iter().any(|part: &IndexPart| part.prefix.is_some());
        if !old.parts.is_empty() && !has_prefix && !self.table.is_key(old) {
            self.build(
                old,
                &what,
                &self.derived_name(&format!("{name}_key")),
                &format!("({})", self.part_list(old)?),
                true,
            );
        }
        if let Some(terms) = translate::key(self, old)? {
            let what =
                if old.parts.is_empty() || has_prefix { what } else { format!("{what}, as its collation compares") };
            self.build(old, &what, &self.derived_name(&format!("{name}_folded")), &format!("({terms})"), false);
        }
        Ok(())
    }

    /// Builds an index beside the stream, in the place of its stand-in.
    fn build(&mut self, old: &Constraint, what: &str, name: &str, definition: &str, is_constraint: bool) {
        let (new, table, own) = (self.table.new.constraint(name, INDEXES), &self.name, sql::name(name));
        let drop = |name: &str| format!("DROP INDEX CONCURRENTLY IF EXISTS {}", self.beside(name));
        let (mut steps, mut undo) = (Vec::from_iter(new.filter(|it| it.is_unproven).map(|_| drop(name))), None);
        if new.is_none_or(|it| it.is_unproven) {
            let unique = if old.is_unique() { "UNIQUE " } else { "" };
            steps.push(format!("CREATE {unique}INDEX CONCURRENTLY {own} ON {table} {definition}"));
            // The name may be another table's.
            let condition = format!("indrelid = {}::regclass AND NOT indisvalid", sql::text(table));
            let index = sql::text(&self.beside(name));
            let block = format!(
                "BEGIN IF EXISTS (SELECT FROM pg_index WHERE indexrelid = to_regclass({index}) AND {condition}) THEN DROP INDEX {}; END IF; END",
                self.beside(name)
            );
            undo = Some(format!("DO {}", sql::text(&block)));
        }
        if is_constraint && new.is_none_or(|it| it.is_bare_index) {
            let kind =
                if old.kind == Kind::Primary && !self.table.has_primary_key() { "PRIMARY KEY" } else { "UNIQUE" };
            steps.push(format!("ALTER TABLE {table} ADD CONSTRAINT {own} {kind} USING INDEX {own}{}", old.deferral));
        }
        let replaces = is_constraint || self.table.is_from(Dialect::Postgres);
        steps.extend(self.stand_in(old).filter(|it| replaces && it.name != name).map(|it| drop(&it.name)));
        if !steps.is_empty() {
            let change =
                Change::statements(self.table.moment_for_key(old), Topic::Keys, self.table.subject(what), steps);
            self.out.changes.push(Change { undo, ..change });
        }
    }
}
