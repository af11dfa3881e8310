//! What a created target's columns lack: `NOT NULL`, defaults, the limits of their former types, and computed values.

use super::{Planner, translate};
use crate::model::{Column, ColumnType, ConstraintKind, DeclaredColumn, Dialect, Length, TypeName};
use crate::postgres::sql;
use crate::sink::postgres::names;
use crate::sink::postgres::types::Type;
use crate::sink::{Change, Moment, Policy, Topic, UNTRANSLATABLE};

impl Planner<'_> {
    pub(super) fn complete_columns(&mut self, policy: &Policy) {
        for (old, column) in self.table.columns() {
            let Some(new) = self.declared(column) else { continue };
            let may_get_null = self.table.may_get_null(column, policy);
            self.require(old, new, if may_get_null { Moment::After } else { Moment::Prepare });
            if old.counter.is_none() && new.default.is_none() {
                self.set_default(old, column, new);
            }
            if let Some(condition) = self.limit(old, column, new) {
                let name = self.derived_name(&format!("{}_values", new.name));
                self.add_check(&format!("the limits of column {}", old.name), &name, &condition, true);
            }
        }
        self.compute_columns();
    }

    /// `SET NOT NULL` reads all rows under a lock, unless a check has proven it.
    fn require(&mut self, old: &DeclaredColumn, new: &DeclaredColumn, moment: Moment) {
        let check = names::table_name(&format!("tablesync_has_{}", new.name)).into_owned();
        if !old.is_required || new.is_required && self.table.new.constraint(&check, &[ConstraintKind::Check]).is_none()
        {
            return;
        }
        let (check, column) = (sql::name(&check), sql::name(&new.name));
        let steps = vec![
            format!("DROP CONSTRAINT IF EXISTS {check}, ADD CONSTRAINT {check} CHECK ({column} IS NOT NULL) NOT VALID"),
            format!("VALIDATE CONSTRAINT {check}"),
            format!("ALTER {column} SET NOT NULL"),
            format!("DROP CONSTRAINT {check}"),
        ];
        let subject = self.table.subject(format_args!("NOT NULL of column {}", old.name));
        self.out.changes.push(Change {
            table: Some(self.name.clone()),
            undo: Some(format!("ALTER TABLE {} DROP CONSTRAINT IF EXISTS {check}", self.name)),
            ..Change::statements(moment, Topic::NotNull, subject, steps)
        });
    }

    fn set_default(&mut self, old: &DeclaredColumn, column: &Column, new: &DeclaredColumn) {
        let default = match (&old.default, &column.kind) {
            (Some(default), _) if self.table.is_from(Dialect::Postgres) => self.respell(default, &[]),
            (Some(default), _) if old.reads.is_empty() => {
                translate::default(self, column, default).ok_or(UNTRANSLATABLE)
            }
            (Some(_), _) => Err("it reads other columns"),
            // MySQL takes the first label then, even in strict mode.
            (None, ColumnType::Enum { labels, .. }) if old.is_required && old.formula.is_none() => {
                labels.first().map(|label| sql::text(label)).ok_or(UNTRANSLATABLE)
            }
            (None, _) => return,
        };
        let what = format!("the default of column {}", old.name);
        match default {
            Ok(default) => {
                let (clause, probed) = (
                    format!("ALTER {} SET DEFAULT {default}", sql::name(&new.name)),
                    format!("CAST({default} AS {})", new.declared_type),
                );
                self.alter(Moment::Pause, Topic::Columns, &what, clause, Some(&probed));
            }
            Err(cause) => self.omit(&what, cause),
        }
    }

    /// The condition that the source's type sets, and the target's does not.
    fn limit(&mut self, old: &DeclaredColumn, column: &Column, new: &DeclaredColumn) -> Option<String> {
        let (name, own) = (sql::name(&new.name), self.type_of(column));
        let list = |labels: &[String]| labels.iter().map(|label| sql::text(label)).collect::<Vec<_>>().join(", ");
        if self.table.is_from(Dialect::Postgres) {
            let (was, is) = (TypeName::parse(&old.declared_type)?, TypeName::parse(&new.declared_type)?);
            let is_chosen = self.table.target.layout.chosen_type(&column.name).is_some();
            return match &old.labels {
                _ if is_chosen || was.name == is.name => None,
                Some(labels) => Some(format!("{name} IN ({})", list(labels))),
                None if was.name == "character varying" && !was.is_array => (!was.sizes.is_empty())
                    .then(|| format!("char_length({name}) <= {}", was.sizes.trim_matches(['(', ')']))),
                None => {
                    self.omit(
                        &format!("the type of column {}", old.name),
                        &format!("it is {is} in the sink, and not {was}"),
                    );
                    None
                }
            };
        }
        match (&column.kind, &own) {
            (&ColumnType::Integer { bytes, unsigned }, Type::Integer(_) | Type::Numeric(_))
                if unsigned || own != Type::Integer(bytes) =>
            {
                let span = 1_i128 << (8 * bytes);
                let least = if unsigned { 0 } else { -span / 2 };
                Some(format!("{name} BETWEEN {least} AND {}", least + span - 1))
            }
            (ColumnType::Year, _) => Some(format!("{name} = 0 OR {name} BETWEEN 1901 AND 2155")),
            (ColumnType::Decimal { .. } | ColumnType::Float | ColumnType::Double, _) => {
                old.declared_type.contains("unsigned").then(|| format!("{name} >= 0"))
            }
            (ColumnType::Enum { labels, .. }, _) if new.labels.is_none() => {
                Some(format!("{name} IN ({})", list(labels)))
            }
            (ColumnType::Set { labels, .. }, _) => {
                Some(format!("string_to_array({name}::text, ',') <@ ARRAY[{}]", list(labels)))
            }
            (ColumnType::Binary { length: Length::Fixed(size) | Length::Varying(size) }, Type::Bytes) => {
                Some(format!("octet_length({name}) <= {size}"))
            }
            (
                ColumnType::Text { length: Length::Fixed(size) | Length::Varying(size), .. },
                Type::Text(None) | Type::Other(_),
            ) if new.labels.is_none() => Some(format!("char_length({name}::text) <= {size}")),
            _ => None,
        }
    }

    /// `ON UPDATE` and generated columns, as one trigger. A column that exists cannot become a generated one.
    fn compute_columns(&mut self) {
        let (mut stamps, mut formulas, mut expressions, mut columns) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (old, column) in self.table.columns() {
            let name = names::in_target(self.table.target, &column.name);
            if let Some(now) = old.on_update.as_deref().and_then(translate::clock) {
                stamps.push(format!(
                    "    IF NEW.{name} IS NOT DISTINCT FROM OLD.{name} THEN NEW.{name} := {now}; END IF;\n"
                ));
                columns.push(old.name.as_str());
            }
            let formula = match &old.formula {
                Some(formula) if self.table.is_from(Dialect::Postgres) => self.respell(formula, &old.reads),
                Some(formula) => translate::value(self, column, formula).ok_or(UNTRANSLATABLE),
                None => continue,
            };
            match formula {
                Ok(formula) => {
                    let refusal = sql::text(&format!("column {} is generated", column.name));
                    formulas.push(format!(
                        "  IF NEW.{name}::text IS DISTINCT FROM OLD.{name}::text THEN RAISE generated_always USING MESSAGE = {refusal}; END IF;\n  \
                         SELECT {formula} INTO NEW.{name} FROM (SELECT NEW.*) own;\n"
                    ));
                    expressions.push(formula);
                    columns.push(old.name.as_str());
                }
                Err(cause) => self.omit(&format!("the formula of column {}", old.name), cause),
            }
        }
        if columns.is_empty() {
            return;
        }
        let stamps = match stamps.concat() {
            stamps if stamps.is_empty() => stamps,
            stamps => format!("  IF TG_OP = 'UPDATE' AND NEW *<> OLD THEN\n{stamps}  END IF;\n"),
        };
        let body = format!("\n#variable_conflict use_column\nBEGIN\n{stamps}{}  RETURN NEW;\nEND", formulas.concat());
        let body = if body.contains('$') { sql::text(&body) } else { format!("$${body}$$") };
        let (function, table) = (self.beside(&self.derived_name("compute_columns")), &self.name);
        let events = if formulas.is_empty() { "UPDATE" } else { "INSERT OR UPDATE" };
        let steps = vec![
            format!("CREATE OR REPLACE FUNCTION {function}() RETURNS trigger LANGUAGE plpgsql AS {body}"),
            format!(
                "CREATE OR REPLACE TRIGGER compute_columns BEFORE {events} ON {table} FOR EACH ROW EXECUTE FUNCTION {function}()"
            ),
        ];
        let subject = self.table.subject(format_args!("the computed values of {}", columns.join(", ")));
        let probe = (!expressions.is_empty()).then(|| self.probe(&expressions.join(", ")));
        self.out.changes.push(Change { probe, ..Change::statements(Moment::Pause, Topic::Triggers, subject, steps) });
    }
}
