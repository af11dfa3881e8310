//! Columns that get another type than usual: one that the spec asks for, or the source's own enum or extension type.

use serde::Deserialize;

use super::script::conversion;
use super::types::{self, Clock, Fit, Type};
use super::{Session, names};
use crate::model::{Column, ColumnType, Dialect, Encoding, Reason, Result, TargetLayout, TypeName};
use crate::postgres::{catalog, sql};
use crate::sink::{Catalog, Design, is_in_key};

/// An enum, a domain, or a type of an extension.
#[derive(Deserialize)]
struct UserType {
    schema: String,
    name: String,
    /// As the catalog of a target will have it.
    declared: String,
    labels: Option<Vec<String>>,
    /// Of a domain.
    base: Option<String>,
}

/// Those of the sink that a layout may mean, the likeliest first.
#[derive(Default)]
pub struct UserTypes(Vec<UserType>);

/// The source's own type, if the target is to have it too. Other sources of a merged target may have other types.
fn kept_type(layout: &TargetLayout, column: &Column) -> Option<TypeName> {
    own_type(column).filter(|_| !layout.is_merged())
}

fn kept_domain(layout: &TargetLayout, column: &Column) -> Option<TypeName> {
    let is_kept = layout.dialect == Dialect::Postgres && !layout.is_merged() && !column.kind.is_stand_in();
    column
        .type_name
        .as_deref()
        .filter(|_| is_kept && layout.chosen_type(&column.name).is_none())
        .and_then(TypeName::parse)
}

fn built_in(name: &TypeName) -> Option<Type> {
    let declared = format!("{}{}", name.name, name.suffix());
    let kind = Type::parse(&declared).or_else(|| (declared == "json").then_some(Type::Other(declared)));
    kind.filter(|_| name.schema.is_none())
}

/// Whether a target's column has the type, in any size.
fn has_type(own: &ColumnType, name: &TypeName) -> bool {
    let own = Type::of(own);
    match built_in(name) {
        Some(kind) => kind.without_size() == own.without_size(),
        None => TypeName::parse(&own.to_string())
            .is_some_and(|own| (&own.name, own.is_array) == (&name.name, name.is_array)),
    }
}

/// The name of the enum, composite or extension type that a PostgreSQL source's column has.
fn own_type(source: &Column) -> Option<TypeName> {
    source.type_name.as_deref().filter(|_| source.kind.is_stand_in()).and_then(TypeName::parse)
}

/// As [`types::fit`], given the names of types. A narrow type that the user has asked for is worth no warning.
pub fn fit(source: &Column, target: &ColumnType, is_chosen: bool) -> Fit {
    let fit = match source.kind {
        // To ask for `timestamptz` is to say that times with no zone are in UTC.
        ColumnType::DateTime { digits } if is_chosen => types::fit(&ColumnType::Timestamp { digits }, target),
        _ => types::fit(&source.kind, target),
    };
    match (fit, own_type(source)) {
        (Fit::Narrow, Some(own)) if has_type(target, &own) => Fit::Whole,
        // An enum takes a label or refuses it. Any other type may round or respell it.
        (Fit::Narrow, Some(_))
            if matches!(Type::of(target), Type::Other(_)) && !matches!(target.plain(), ColumnType::Enum { .. }) =>
        {
            Fit::No
        }
        (Fit::Narrow, _) if is_chosen => Fit::Whole,
        _ => fit,
    }
}

/// As SQL.
pub fn spell(name: &TypeName) -> String {
    let quoted = || name.schema.iter().chain([&name.name]).map(|it| sql::name(it)).collect::<Vec<_>>().join(".");
    built_in(name).map_or_else(|| quoted() + &name.suffix(), |kind| kind.to_string())
}

/// Fails if the column cannot have the type of this name and kind.
fn confirm(layout: &TargetLayout, source: &Column, name: &TypeName, kind: &ColumnType) -> Result<()> {
    let fault = if fit(source, kind, true) == Fit::No {
        "would change the values of"
    } else if is_in_key(layout, &source.name) && !types::keeps_apart(&source.kind, kind) {
        "could merge keys that differ in"
    } else {
        return Ok(());
    };
    Err(Reason::TargetIncompatible
        .because(format!("types asks for {name}, which {fault} column {}. Correct types", source.name)))
}

/// For a target that was created before the type was asked for, or by hand. Fails unless its column has that type.
pub fn check(layout: &TargetLayout, source: &Column, own: &Column, name: &TypeName, table: &str) -> Result<()> {
    if has_type(&own.kind, name) && fit(source, &own.kind, true) != Fit::No {
        return Ok(());
    }
    let (column, had) = (names::column(&own.name), Type::of(&own.kind));
    let wanted = built_in(name).unwrap_or_else(|| Type::Other(spell(name)));
    let kind = wanted.for_values_of(&source.kind);
    // Of any other name, only the sink can tell whether it is an enum.
    let is_known =
        built_in(name).is_some() || name.name == "citext" || own_type(source).is_some_and(|it| has_type(&kind, &it));
    if is_known || has_type(&own.kind, name) {
        confirm(layout, source, name, if is_known { &kind } else { &own.kind })?;
    }
    // Each of these keeps a value or fails, in any session.
    let values = match (&had, &wanted) {
        (Type::Clock(Clock::Timestamp, from), Type::Clock(Clock::Instant, to))
        | (Type::Clock(Clock::Instant, from), Type::Clock(Clock::Timestamp, to)) => {
            (to >= from).then(|| format!("{column} AT TIME ZONE 'UTC'"))
        }
        (Type::Bytes, Type::Uuid) => Some(format!("encode({column}, 'hex')::uuid")),
        (Type::Char(_) | Type::Text(_), Type::Uuid) => {
            let mut spelled = format!("{column}::uuid::text");
            if types::has_bare_uuids(&source.kind) {
                spelled = format!("replace({spelled}, '-', '')");
            }
            Some(format!("(CASE WHEN {spelled} = {column} THEN {column} ELSE {column} || ' would change' END)::uuid"))
        }
        (Type::Integer(_), Type::Boolean) => Some(format!("{column}::text::boolean")),
        (Type::Char(_) | Type::Text(_), Type::Other(_))
            if is_known || matches!(source.kind, ColumnType::Enum { .. }) =>
        {
            Some(format!("{column}::text::{}", spell(name)))
        }
        _ => (types::fit(&own.kind, &kind) == Fit::Whole).then(|| conversion(&column, &had, &wanted)),
    };
    let remedy = match values {
        Some(values) => format!("or run: ALTER TABLE {table} ALTER {column} TYPE {} USING {values}", spell(name)),
        None => "or change the column and give the table a resync".into(),
    };
    let fault = format!("the target's column {} is {had}, and types asks for {name}", own.name);
    Err(Reason::TargetIncompatible.because(format!("{fault}. Correct types, {remedy}")))
}

impl UserTypes {
    fn find(&self, name: &TypeName, schema: Option<&String>) -> Option<&UserType> {
        self.named(name, schema).find(|it| it.base.is_none())
    }

    fn named(&self, name: &TypeName, schema: Option<&String>) -> impl Iterator<Item = &UserType> {
        self.0.iter().filter(move |it| it.name == name.name && schema.is_none_or(|schema| *schema == it.schema))
    }

    /// For the columns of a new target. Once they exist, a domain is known by its base, which must be the usual type.
    pub fn keep_domains(&self, designed: &mut TargetLayout) {
        let layout = designed.clone();
        for column in &mut designed.columns {
            let Some(name) = kept_domain(&layout, column) else { continue };
            let usual = Some(Type::of(&column.kind).to_string());
            let mut found = self.named(&name, name.schema.as_ref()).chain(self.named(&name, None));
            if let Some(domain) = found.find(|it| it.base == usual) {
                column.kind = Type::Other(domain.declared.clone()).for_values_of(&column.kind);
            }
        }
    }

    fn chosen(&self, layout: &TargetLayout, source: &Column, name: &TypeName) -> Result<ColumnType> {
        let found = || Some(self.find(name, name.schema.as_ref())?.for_values_of(source, name));
        let kind = built_in(name).map(|kind| kind.for_values_of(&source.kind)).or_else(found).ok_or_else(|| {
            Reason::TargetIncompatible.because(format!(
                "types asks for {name}, which is no enum or extension type of the sink, nor a type that the sync \
                 converts to. Create it there, name its schema, or correct types"
            ))
        })?;
        confirm(layout, source, name, &kind).map(|()| kind)
    }

    /// An extension's type may take two keys for equal that the source keeps apart.
    fn kept(&self, layout: &TargetLayout, source: &Column) -> Option<ColumnType> {
        let name = kept_type(layout, source)?;
        let found = self.find(&name, name.schema.as_ref()).or_else(|| self.find(&name, None))?;
        let kind = Type::Other(format!("{}{}", found.declared, name.suffix())).for_values_of(&source.kind);
        (found.labels.is_some() || !is_in_key(layout, &source.name)).then_some(kind)
    }

    pub fn apply(&self, design: &mut Design) {
        let layout = design.layout.clone();
        for column in &mut design.layout.columns {
            match layout.chosen_type(&column.name).map(|name| self.chosen(&layout, column, name)) {
                Some(Ok(kind)) => column.kind = kind,
                Some(Err(problem)) => design.problems.push(problem),
                None => column.kind = self.kept(&layout, column).unwrap_or_else(|| column.kind.clone()),
            }
        }
    }
}

impl UserType {
    fn for_values_of(&self, source: &Column, name: &TypeName) -> ColumnType {
        let declared = format!("{}{}", self.declared, name.suffix());
        let like = match self.labels.clone().filter(|_| !name.is_array) {
            Some(labels) => {
                ColumnType::Enum { labels, encoding: Encoding { charset: "utf8mb4".into(), collation: String::new() } }
            }
            None => source.kind.plain().clone(),
        };
        ColumnType::Native { declared, like: Box::new(like) }
    }
}

impl Session {
    /// An enum or a domain counts only in a schema that is named, or that is the target's, the sink's or `public`.
    pub(super) async fn find_user_types(&mut self, layout: &TargetLayout) -> Result<UserTypes> {
        let chosen = layout.types.iter().map(|(_, name)| name.clone()).filter(|name| built_in(name).is_none());
        let kept = layout.columns.iter().filter_map(|it| kept_type(layout, it).or_else(|| kept_domain(layout, it)));
        let wanted: Vec<_> = chosen.chain(kept).collect();
        if wanted.is_empty() {
            return Ok(UserTypes::default());
        }
        let near = [self.stored_name(&layout.share.target).database, self.schema.clone(), "public".into()];
        let list = |texts: Vec<&String>| texts.iter().map(|text| sql::text(text)).collect::<Vec<_>>().join(", ");
        let schemas = list(near.iter().chain(wanted.iter().flat_map(|it| &it.schema)).collect());
        let query = format!(
            "SELECT COALESCE(json_agg(json_build_object('schema', n.nspname, 'name', t.typname, \
             'base', format_type(NULLIF(t.typbasetype, 0), t.typtypmod), \
             'declared', format_type(t.oid, NULL), 'labels', (SELECT json_agg(enumlabel) FROM pg_enum WHERE enumtypid = t.oid)) \
             ORDER BY array_position(ARRAY[{schemas}]::name[], n.nspname)), '[]') \
             FROM pg_type t JOIN pg_namespace n ON n.oid = t.typnamespace WHERE t.typname = ANY (ARRAY[{}]::name[]) \
             AND (t.typtype = 'b' AND t.oid >= 16384 OR t.typtype IN ('e', 'd') AND n.nspname IN ({schemas})) \
             AND has_schema_privilege(n.oid, 'USAGE') AND has_type_privilege(t.oid, 'USAGE')",
            list(wanted.iter().map(|it| &it.name).collect())
        );
        let found: String = self.connection.value(query).await?.unwrap_or_default();
        let found = serde_json::from_str(&found);
        found.map(UserTypes).map_err(|error| catalog::unknown_catalog(self.connection.server(), error))
    }
}
