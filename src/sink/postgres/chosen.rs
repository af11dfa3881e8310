//! Columns that get another type than usual: one that the spec asks for, or the source's own enum or extension type.

use serde::Deserialize;

use super::types::{self, Fit, Type};
use super::{Session, names};
use crate::model::{Column, ColumnType, Encoding, Problem, Reason, Result, TargetLayout, TypeName};
use crate::postgres::{catalog, sql};
use crate::sink::{Catalog, Design, is_in_key};

/// An enum, or a type of an extension.
#[derive(Deserialize)]
struct UserType {
    schema: String,
    name: String,
    /// As the catalog of a target will have it.
    declared: String,
    labels: Option<Vec<String>>,
}

/// Those of the sink that a layout may mean, the likeliest first.
#[derive(Default)]
pub struct UserTypes(Vec<UserType>);

/// The source's own type, if the target is to have it too. Other sources of a merged target may have other types.
fn kept_type(layout: &TargetLayout, column: &Column) -> Option<TypeName> {
    let name = column.type_name.as_ref().filter(|_| types::is_stand_in(&column.kind) && !layout.is_merged())?;
    TypeName::parse(name)
}

fn built_in(name: &TypeName) -> Option<Type> {
    let declared = ColumnType::Unsupported { declared: format!("{}{}", name.name, name.suffix()) };
    let kind = Type::of(&declared);
    let is_known = !matches!(kind, Type::Other(_)) || kind.to_string() == "json";
    (is_known && name.schema.is_none()).then_some(kind)
}

/// Whether a target's column has the type, in any size.
pub fn has_type(own: &Column, name: &TypeName) -> bool {
    let own = Type::of(&own.kind);
    match built_in(name) {
        Some(kind) => kind.without_size() == own.without_size(),
        None => TypeName::parse(&own.to_string())
            .is_some_and(|own| (&own.name, own.is_array) == (&name.name, name.is_array)),
    }
}

/// Whether the target has the source's own type, which then takes whatever the source's does.
pub fn is_kept(source: &Column, own: &Column) -> bool {
    let name = source.type_name.as_deref().filter(|_| types::is_stand_in(&source.kind)).and_then(TypeName::parse);
    name.is_some_and(|name| has_type(own, &name))
}

/// As [`types::fit`]. To ask for `timestamptz` is to say that times with no zone are in UTC.
pub fn fit(source: &ColumnType, target: &ColumnType) -> Fit {
    match *source {
        ColumnType::DateTime { digits } => types::fit(&ColumnType::Timestamp { digits }, target),
        _ => types::fit(source, target),
    }
}

/// For a target that was created before the type was asked for, or by hand.
pub fn mismatch(own: &Column, name: &TypeName, table: &str) -> Problem {
    let (column, had) = (names::column(&own.name), Type::of(&own.kind));
    let quoted = || name.schema.iter().chain([&name.name]).map(|it| sql::name(it)).collect::<Vec<_>>().join(".");
    let wanted = built_in(name).map_or_else(|| quoted() + &name.suffix(), |kind| kind.to_string());
    let text = match (&had, built_in(name)) {
        (Type::Bytes, _) => format!("encode({column}, 'hex')"),
        (Type::Clock(..), Some(Type::Clock(types::Clock::Instant, _))) => format!("({column} AT TIME ZONE 'UTC')"),
        _ => column.clone(),
    };
    Reason::TargetIncompatible.because(format!(
        "the target's column {} is {had}, and types asks for {name}. Correct types, or run: \
         ALTER TABLE {table} ALTER {column} TYPE {wanted} USING {text}::text::{wanted}",
        own.name
    ))
}

impl UserTypes {
    fn find(&self, name: &TypeName, schema: Option<&String>) -> Option<&UserType> {
        self.0.iter().find(|it| it.name == name.name && schema.is_none_or(|schema| *schema == it.schema))
    }

    fn chosen(&self, source: &Column, name: &TypeName) -> Result<ColumnType, String> {
        let kind = if let Some(kind) = built_in(name) {
            kind.for_values_of(&source.kind)
        } else {
            let found = self.find(name, name.schema.as_ref()).ok_or_else(|| {
                format!("types asks for {name}, which is no enum or extension type of the sink, nor a type that the sync converts to. Create it there, name its schema, or correct types")
            })?;
            found.for_values_of(source, name)
        };
        if fit(&source.kind, &kind) == Fit::No {
            return Err(format!(
                "types asks for {name}, which would change the values of column {}. Correct types",
                source.name
            ));
        }
        Ok(kind)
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
            match layout.chosen_type(&column.name).map(|name| self.chosen(column, name)) {
                Some(Ok(kind)) if is_in_key(&layout, &column.name) && !types::keeps_apart(&column.kind, &kind) => {
                    let fault = format!("types could merge keys that differ in column {}. Correct types", column.name);
                    design.problems.push(Reason::TargetIncompatible.because(fault));
                }
                Some(Ok(kind)) => column.kind = kind,
                Some(Err(fault)) => design.problems.push(Reason::TargetIncompatible.because(fault)),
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
    /// An enum counts only in a schema that is named, or that is the target's, the sink's or `public`.
    pub(super) async fn find_user_types(&mut self, layout: &TargetLayout) -> Result<UserTypes> {
        let chosen = layout.types.iter().map(|(_, name)| name.clone()).filter(|name| built_in(name).is_none());
        let wanted: Vec<_> = chosen.chain(layout.columns.iter().filter_map(|it| kept_type(layout, it))).collect();
        if wanted.is_empty() {
            return Ok(UserTypes::default());
        }
        let near = [self.stored_name(&layout.share.target).database, self.schema.clone(), "public".into()];
        let list = |texts: Vec<&String>| texts.iter().map(|text| sql::text(text)).collect::<Vec<_>>().join(", ");
        let schemas = list(near.iter().chain(wanted.iter().flat_map(|it| &it.schema)).collect());
        let query = format!(
            "SELECT COALESCE(json_agg(json_build_object('schema', n.nspname, 'name', t.typname, \
             'declared', format_type(t.oid, NULL), 'labels', (SELECT json_agg(enumlabel) FROM pg_enum WHERE enumtypid = t.oid)) \
             ORDER BY array_position(ARRAY[{schemas}]::name[], n.nspname)), '[]') \
             FROM pg_type t JOIN pg_namespace n ON n.oid = t.typnamespace WHERE t.typname = ANY (ARRAY[{}]::name[]) \
             AND (t.typtype = 'b' AND t.oid >= 16384 OR t.typtype = 'e' AND n.nspname IN ({schemas})) \
             AND has_schema_privilege(n.oid, 'USAGE') AND has_type_privilege(t.oid, 'USAGE')",
            list(wanted.iter().map(|it| &it.name).collect())
        );
        let found: String = self.connection.value(query).await?.unwrap_or_default();
        let found = serde_json::from_str(&found);
        found.map(UserTypes).map_err(|error| catalog::unknown_catalog(self.connection.server(), error))
    }
}
