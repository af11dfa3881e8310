//! Decides the type of a column that the target already has.
//!
//! A column never shrinks for a change of size. A change to another kind of type, or to another collation, changes what
//! readers get, so the column follows it even where its old type could hold the new values. A type that the user chose
//! stays for as long as it holds them.

use std::mem::discriminant;

use super::plan::{Feeder, Situation};
use crate::model::{Column, ColumnType, Dialect, Length, Problem, Reason, Result};
use crate::sink::is_in_key;

pub struct Retyped {
    pub kind: ColumnType,
    pub nullable: bool,
    /// Other tables feed the column, and it becomes another kind of type.
    pub recopies_others: bool,
}

impl Situation<'_> {
    /// `own` is the target's column for the layout's at `position`.
    pub(super) fn retype(&self, position: usize, own: &Column) -> Result<Retyped> {
        let (source, designed) = (&self.target.layout.columns[position], &self.designed.columns[position]);
        // PostgreSQL gives the source's own enum or extension type only to a new column.
        let is_usual =
            self.target.table.dialect == Dialect::Postgres && self.target.layout.chosen_type(&source.name).is_none();
        let designed = &Column { kind: if is_usual { source } else { designed }.kind.clone(), ..designed.clone() };
        let in_key = is_in_key(self.designed, &source.name);
        // A change to another column can leave no room for this one's usual type.
        let is_displaced = !self.migration.retyped.is_empty()
            && own.kind == self.rules.own(&source.kind)
            && own.kind != self.rules.own(&designed.kind);
        let is_retyped = is_displaced || self.migration.retyped.contains(&source.name);
        // The user may have reasons for a column that is narrower than it could be.
        if own.generated || self.others.is_empty() && !is_retyped {
            return Ok(Retyped { kind: own.kind.clone(), nullable: own.nullable, recopies_others: false });
        }
        let formers: Vec<_> = self.former_types(source).collect();
        let keeps_type = if is_retyped {
            let is_same = !formers.is_empty() && formers.iter().all(|former| **former == source.kind);
            is_same && self.others.is_empty() && !(in_key || is_displaced || self.migration.rekeys)
        } else {
            self.rules.union(&source.kind, &own.kind, in_key).as_ref() == Some(&own.kind)
        };
        let bound = self.feeders_of(&own.name).find(|other| !is_retyped || !other.awaits_copy);
        let converted = self.converted(position, own, bound.is_some());
        let recopies_others = converted.is_some() && bound.is_some();
        let widened = || self.rules.union(&designed.kind, &self.recoded(position, own, bound.is_some()), in_key);
        let mut kind = match (converted.or_else(widened), bound) {
            _ if keeps_type => own.kind.clone(),
            (Some(kind), _) => kind,
            (None, Some(other)) => return Err(self.type_conflict(source, other)),
            (None, None) if is_retyped && self.migration.keeps_rows => {
                return Err(Reason::ResyncRequired.because(format!(
                    "the new type of column {} could change the rows that the target had before the sync. Change the \
                     target's column yourself, or raise the table's revision in spec.resync, which removes them",
                    source.name
                )));
            }
            (None, None) if is_retyped => self.rules.own(&designed.kind),
            (None, None) => own.kind.clone(),
        };
        let chooser = self.feeders_of(&own.name).find(|other| other.layout.chosen_type(&own.name).is_some());
        if let Some(other) = chooser
            && !self.rules.is_akin(&kind, &own.kind)
            && self.target.layout.chosen_type(&source.name).is_none()
        {
            return Err(
                self.conflict(&format!("column {} has no entry in types here, and has one", source.name), other)
            );
        }
        // An SRID that the source's column never had is the user's.
        let lacks_srid = |kind: &ColumnType| matches!(kind, ColumnType::Geometry { srid: None, .. });
        if let (ColumnType::Geometry { srid, .. }, ColumnType::Geometry { srid: chosen, .. }) = (&mut kind, &own.kind)
            && self.others.is_empty()
            && !formers.is_empty()
            && formers.into_iter().chain([&source.kind]).all(lacks_srid)
        {
            *srid = *chosen;
        }
        let needs_null = designed.nullable && !self.rules.is_akin(&kind, &own.kind);
        Ok(Retyped { kind, nullable: source.nullable || needs_null || own.nullable && !in_key, recopies_others })
    }

    fn former_types(&self, column: &Column) -> impl Iterator<Item = &ColumnType> {
        self.migration.former_types.iter().filter(|(name, _)| *name == column.name).map(|(_, kind)| kind)
    }

    fn feeders_of(&self, column: &str) -> impl Iterator<Item = &Feeder> {
        self.others.iter().filter(move |other| other.layout.position(column).is_some())
    }

    /// The type that a new sync of all the target's tables would give the column, which the others know by `name`.
    pub(super) fn agreed_type(&self, designed: &Column, name: &str) -> Option<ColumnType> {
        let in_key = is_in_key(self.designed, &designed.name);
        let mut others = self.feeders_of(name).filter(|other| !other.awaits_copy);
        others.try_fold(self.rules.own(&designed.kind), |kind, other| {
            let theirs = self.rules.design(&other.layout).layout;
            self.rules.union(&theirs.columns[theirs.position(name)?].kind, &kind, in_key)
        })
    }

    /// Whether a copy brings back whatever a conversion spoils.
    fn may_convert(&self) -> bool {
        !self.migration.keeps_rows && self.others.iter().all(|other| !other.keeps_rows && !other.layout.share.pooled)
    }

    /// The new type, where the source's has become another kind and the target's had followed the old.
    fn converted(&self, position: usize, own: &Column, is_shared: bool) -> Option<ColumnType> {
        let source = &self.target.layout.columns[position];
        let is_left = |former| !is_resized(former, &source.kind) && self.rules.is_akin(former, &own.kind);
        (self.may_convert() && self.former_types(source).any(is_left))
            .then(|| self.agreed_type(&self.designed.columns[position], &own.name))?
            .filter(|agreed| !is_shared || !self.rules.is_akin(agreed, &own.kind))
    }

    /// The target's type, with the source's new encoding unless the user chose another than its old one.
    fn recoded(&self, position: usize, own: &Column, is_shared: bool) -> ColumnType {
        let (source, mut kind) = (&self.target.layout.columns[position], own.kind.clone());
        let is_left = |former: &ColumnType| {
            former.encoding() != source.kind.encoding()
                && (!self.others.is_empty() || self.rules.own(former).encoding() == own.kind.encoding())
        };
        // Other workers, and labels that the source has dropped, need the character set that they know.
        let keeps_charset = is_shared || !matches!(kind, ColumnType::Text { .. });
        if self.may_convert()
            && self.former_types(source).any(is_left)
            && let Some(agreed) = self.agreed_type(&self.designed.columns[position], &own.name)
            && let (Some(old), Some(new)) = (kind.encoding_mut(), agreed.encoding())
            && (!keeps_charset || old.charset == new.charset)
        {
            *old = new.clone();
        }
        kind
    }

    fn type_conflict(&self, column: &Column, other: &Feeder) -> Problem {
        let theirs = other.layout.position(&column.name).map(|at| self.rules.spell(&other.layout.columns[at].kind));
        let (ours, theirs) = (self.rules.spell(&column.kind), theirs.unwrap_or_default());
        self.conflict(&format!("column {} is {ours} here, and {theirs}", column.name), other)
    }
}

/// Whether two types of a source are one kind in two sizes, or text in two encodings.
fn is_resized(from: &ColumnType, to: &ColumnType) -> bool {
    use ColumnType as T;
    let is_fixed = |length: &Length| matches!(length, Length::Fixed(_));
    let without_size = |declared: &str| declared.split(['(', ')']).step_by(2).collect::<String>();
    match (from, to) {
        (T::Float | T::Double, T::Float | T::Double) => true,
        (T::Text { length: from, .. }, T::Text { length: to, .. }) => is_fixed(from) == is_fixed(to),
        // BINARY pads its values, so another length gives other values.
        (T::Binary { length: from }, T::Binary { length: to }) => from == to || !is_fixed(from) && !is_fixed(to),
        (T::Enum { labels: from, encoding: was }, T::Enum { labels: to, encoding })
        | (T::Set { labels: from, encoding: was }, T::Set { labels: to, encoding }) => {
            let has_all = |labels: &[String], of: &[String]| of.iter().all(|label| labels.contains(label));
            was.charset == encoding.charset && (has_all(from, to) || has_all(to, from))
        }
        (T::Native { declared: from, like: was }, T::Native { declared: to, like }) => {
            without_size(from) == without_size(to) && is_resized(was, like)
        }
        _ => discriminant(from) == discriminant(to),
    }
}
