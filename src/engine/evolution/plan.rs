//! Decides how a target is altered: towards the design that a new sync would create, and so that it takes the union of
//! all the tables that feed it.

use crate::model::{Column, ColumnType, IndexKind, IndexPart, Problem, Reason, Result, TargetLayout, same_name};
use crate::sink::ledger::Migration;
use crate::sink::{Alteration, Target, TypeRules, altered, is_in_key, primary_key, touches_key};

/// Another table that writes to the target.
#[derive(Clone)]
pub struct Feeder {
    pub description: String,
    pub layout: TargetLayout,
    /// It is held for a conflict over this target, and will be copied again. So its present values bind nobody.
    pub awaits_copy: bool,
    /// Its share has rows that no copy would bring back.
    pub keeps_rows: bool,
    /// The renames that it has yet to make. Its values are still under the old names.
    pub renames: Vec<(String, String)>,
    pub former: Vec<String>,
}

impl Feeder {
    pub fn new(description: String, layout: TargetLayout) -> Self {
        Self { description, layout, awaits_copy: false, keeps_rows: false, renames: Vec::new(), former: Vec::new() }
    }

    pub fn feeds(&self, column: &str) -> bool {
        self.layout.position(column).is_some() || self.renames.iter().any(|(from, _)| same_name(from, column))
    }
}

pub struct Situation<'a> {
    pub target: &'a Target,
    /// The target's layout, as the sink would create it.
    pub designed: &'a TargetLayout,
    pub migration: &'a Migration,
    pub others: &'a [Feeder],
    pub rules: &'a dyn TypeRules,
    /// Whether the target's key is the layout's, before any rename.
    pub has_key: bool,
}

impl Situation<'_> {
    pub fn plan(&self) -> Result<Vec<Alteration>> {
        let Target { layout, table } = self.target;
        let (mut plan, mut recopies) = (Vec::new(), false);
        for (position, column) in self.designed.columns.iter().enumerate() {
            let former = self.migration.renames.iter().find(|(from, to)| {
                let follows =
                    |other: &Feeder| !other.feeds(from) || other.renames.contains(&(from.clone(), to.clone()));
                *to == column.name && self.others.iter().all(follows)
            });
            let Some(own) = table.column(&column.name).or_else(|| table.column(&former?.0)) else {
                plan.push(self.add(column));
                continue;
            };
            let retyped = self.retype(position, own)?;
            recopies |= retyped.recopies_others;
            let name = if same_name(&own.name, &column.name) { &own.name } else { &column.name };
            let new = Column { name: name.clone(), kind: retyped.kind, nullable: retyped.nullable, ..own.clone() };
            if (&new.name, &new.kind) != (&own.name, &own.kind) || new.nullable && !own.nullable {
                plan.push(Alteration::Change(own.name.clone(), new));
            }
        }
        let rekeys = self.rekeys(&plan)?;
        plan.extend(rekeys.then_some(Alteration::Rekey));
        let after = altered(table, layout, &plan);
        let is_source_column = |name: &str| {
            layout.share.source_value.as_ref().is_some_and(|source_value| same_name(&source_value.column, name))
        };
        for own in
            after.columns.iter().filter(|own| layout.position(&own.name).is_none() && !is_source_column(&own.name))
        {
            let was_fed = is_among(&self.migration.leaves, &own.name) || self.is_fed(&own.name);
            if is_among(&self.migration.drops, &own.name) && !self.is_fed(&own.name) {
                plan.push(Alteration::Drop(own.name.clone()));
            } else if was_fed && !own.nullable && !own.generated {
                plan.push(Alteration::Change(
                    own.name.clone(),
                    Column { nullable: true, optional: true, ..own.clone() },
                ));
            }
        }
        self.fit_limits(&mut plan)?;
        plan.extend((recopies || self.migration.recopies_others).then_some(Alteration::Recopy));
        Ok(plan)
    }

    fn is_fed(&self, column: &str) -> bool {
        self.others.iter().any(|other| other.feeds(column))
    }

    /// Nullable, for the rows of the shares that lack it.
    fn add(&self, column: &Column) -> Alteration {
        let share = &self.target.layout.share;
        let fill = self
            .migration
            .fills
            .iter()
            .find(|(name, _)| *name == column.name && share.source_value.is_none() && !share.pooled);
        let (kind, nullable) = (self.rules.own(&column.kind), !is_in_key(self.designed, &column.name));
        let added = Column { kind, nullable, generated: false, optional: nullable, ..column.clone() };
        Alteration::Add(added, fill.and_then(|(_, value)| value.clone()))
    }

    fn rekeys(&self, plan: &[Alteration]) -> Result<bool> {
        let Target { layout, table } = self.target;
        let (wanted, after) = (primary_key(self.designed), altered(table, layout, plan));
        let primary = after.indexes.iter().find(|index| index.kind == IndexKind::Primary);
        if primary.is_some_and(|index| index.parts == wanted) {
            return Ok(false);
        }
        if self.has_key {
            // The old key may still serve, in another order or over a column that is no longer written.
            let is_synced = |part: &IndexPart| {
                layout.position(&part.column).is_some() || is_among(&self.migration.leaves, &part.column)
            };
            return Ok(self.migration.rekeys
                && primary.is_some_and(|index| index.parts.iter().any(is_synced))
                && self.others.iter().all(|other| primary_key(&other.layout) == primary_key(layout)));
        }
        let key = |layout: &TargetLayout| {
            primary_key(layout).into_iter().map(|part| part.column).collect::<Vec<_>>().join(", ")
        };
        match self.others.iter().find(|other| !self.migration.rekeys || !other.awaits_copy) {
            Some(other) => {
                Err(self.conflict(&format!("the key is ({}) here, and ({})", key(layout), key(&other.layout)), other))
            }
            None => Ok(self.migration.rekeys),
        }
    }

    /// The design fits the sink's limits, but the target may have more columns than the design, and wider ones.
    fn fit_limits(&self, plan: &mut Vec<Alteration>) -> Result<()> {
        let after = |plan: &[Alteration]| altered(&self.target.table, self.designed, plan);
        let key = primary_key(self.designed);
        if touches_key(self.designed, plan) && !self.rules.fits_key(&after(plan), &key) {
            for column in self.designed.key.iter().map(|part| &self.designed.columns[part.column]) {
                if let Some(kind) = self.agreed_type(column, &column.name) {
                    self.set_type(plan, &column.name, kind);
                }
            }
            if let Some(other) = self.others.first().filter(|_| !self.rules.fits_key(&after(plan), &key)) {
                return Err(self.conflict("a key of the sink has no room for the key's types here and those", other));
            }
        }
        if !plan.is_empty() {
            for column in self.rules.make_room(&after(plan), self.designed) {
                self.set_type(plan, &column.name, column.kind);
            }
        }
        Ok(())
    }

    fn set_type(&self, plan: &mut Vec<Alteration>, name: &str, kind: ColumnType) {
        let planned = plan.iter_mut().find_map(|alteration| match alteration {
            Alteration::Add(column, _) | Alteration::Change(_, column) if same_name(&column.name, name) => Some(column),
            _ => None,
        });
        if let Some(column) = planned {
            column.kind = kind;
        } else if let Some(own) = self.target.table.column(name).filter(|own| own.kind != kind) {
            plan.push(Alteration::Change(own.name.clone(), Column { kind, ..own.clone() }));
        }
    }

    pub(super) fn conflict(&self, difference: &str, other: &Feeder) -> Problem {
        Reason::SchemaConflict.because(format!(
            "{difference} in {}, so target {} cannot take both. Migrate the other tables too, or make them agree \
             with query, excludeColumns or key, or set another target",
            other.description, self.target.layout.share.target
        ))
    }
}

fn is_among(names: &[String], name: &str) -> bool {
    names.iter().any(|other| same_name(other, name))
}
