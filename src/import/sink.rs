//! A `Jdbc` block.

use super::block::Block;
use super::server::Server;
use super::tables::{Pick, Table};
use super::variables::fill;
use crate::api::ExistingRows;
use crate::model::limits::TEMPLATE_CHARACTERS;
use crate::model::{Pattern, Result};

/// What all sinks of a job must agree on, since a TableSync has one.
#[derive(Clone, PartialEq)]
pub struct Destination {
    pub server: Server,
    pub database: String,
    pub create_tables: bool,
    pub existing_rows: ExistingRows,
}

impl Destination {
    /// For a job with no sink. The domain is reserved, so the manifest cannot write anywhere by mistake.
    pub fn placeholder() -> Self {
        let fill_in = || "change-me".to_owned();
        let host = "change-me.invalid".into();
        let server = Server { host, username: fill_in(), password: fill_in(), ..Server::default() };
        Self { server, database: fill_in(), create_tables: true, existing_rows: ExistingRows::Fail }
    }
}

pub struct Sink {
    /// Its `database` is still a template.
    destination: Destination,
    pub target: String,
    key: Vec<String>,
    keys_by_table: Vec<(Pattern, Vec<String>)>,
}

impl Sink {
    pub fn read(block: &mut Block<'_>) -> Result<Self> {
        let (server, in_url) = Server::read(block, "url", block.spelling("username", "user"), "connect_timeout_ms")?;
        block.flag("generate_sink_sql")?;
        block.choice("field_ide", &["ORIGINAL"])?;
        let table = block.text("table")?.unwrap_or_else(|| "${table_name}".into());
        let table = template(block, "table", &table)?;
        // What stands before a dot is a schema, which MySQL does not have.
        let (qualifier, table) = table.rsplit_once('.').unwrap_or(("", &table));
        let database = block.text("database")?.or(Some(qualifier.to_owned()).filter(|it| !it.is_empty())).or(in_url);
        let database = template(block, "database", &database.ok_or_else(|| block.missing("database"))?)?;
        if !qualifier.is_empty() && qualifier != database {
            block.note("table", "loses what stands before its dot: targets go into the sink's database");
        }
        let (prefix, suffix) = (block.text("tablePrefix")?, block.text("tableSuffix")?);
        let target = format!("{}{table}{}", prefix.unwrap_or_default(), suffix.unwrap_or_default());
        check_length(block, "table", &target)?;
        check_length(block, "database", &database)?;
        let (create_tables, existing_rows) = save_modes(block)?;
        let mut keys_by_table = Vec::new();
        for option in block.settings.iter().map(|setting| setting.name.clone()).collect::<Vec<_>>() {
            if let Some(pattern) = option.strip_prefix("multi_table_config.primary_keys.") {
                keys_by_table.push((block.expression(&option, pattern)?, key(block, &option)?));
            }
        }
        let destination = Destination { server, database, create_tables, existing_rows };
        Ok(Self { destination, target, key: key(block, "primary_keys")?, keys_by_table })
    }

    pub fn destination(&self, block: &Block<'_>, table: &Table) -> Result<Destination> {
        let mut destination = self.destination.clone();
        if let Some(database) = table.database() {
            destination.database = destination.database.replace("$(database)", database);
        }
        if destination.database.contains("$(") {
            return Err(block.refuse("database", "must come to one database. Name it, or split the job"));
        }
        Ok(destination)
    }

    /// Empty if the job names none. It may hold `OWN_KEY`.
    pub fn key(&self, block: &Block<'_>, table: &Table) -> Result<&[String]> {
        let key = match &table.pick {
            Pick::Name { table, .. } => {
                let own = self.keys_by_table.iter().find(|(pattern, _)| pattern.is_match(table));
                own.map_or(&self.key, |(_, key)| key)
            }
            Pick::Pattern { .. } if self.keys_by_table.is_empty() => &self.key,
            Pick::Pattern { .. } => return Err(block.refuse("multi_table_config", "needs sources with table-names")),
        };
        // Each pattern that was tried counts as a byte.
        block.spend(key.len(), key.iter().map(String::len).sum::<usize>() + self.keys_by_table.len())?;
        Ok(key)
    }
}

/// Stands in a key for the columns of the source table's.
pub const OWN_KEY: &str = "${primary_key}";

fn key(block: &mut Block<'_>, option: &str) -> Result<Vec<String>> {
    let columns = block.columns(option)?;
    if columns.iter().any(|column| column.contains("${") && column != OWN_KEY) {
        return Err(block.refuse(option, format!("can use no placeholder but {OWN_KEY}. Name the columns")));
    }
    Ok(columns)
}

fn check_length(block: &Block<'_>, option: &str, template: &str) -> Result<()> {
    if template.chars().count() > TEMPLATE_CHARACTERS {
        let rest = format!("comes to more than the limit of {TEMPLATE_CHARACTERS} characters. Shorten it");
        return Err(block.refuse(option, rest));
    }
    Ok(())
}

fn template(block: &Block<'_>, option: &str, text: &str) -> Result<String> {
    let (template, missing) = fill(text, |name, default| match name {
        "table_name" => Some("$(table)".into()),
        "database_name" | "schema_full_name" => Some("$(database)".into()),
        "table_full_name" => Some("$(database).$(table)".into()),
        _ => default.map(str::to_owned),
    });
    match missing {
        Some(name) => Err(block.refuse(option, format!("uses ${{{name}}}, which a MySQL table has no value for"))),
        None => Ok(template),
    }
}

fn save_modes(block: &mut Block<'_>) -> Result<(bool, ExistingRows)> {
    let schema_modes = ["CREATE_SCHEMA_WHEN_NOT_EXIST", "RECREATE_SCHEMA", "ERROR_WHEN_SCHEMA_NOT_EXIST", "IGNORE"];
    let schema = block.choice("schema_save_mode", &schema_modes)?;
    let rows = match block.choice("data_save_mode", &["APPEND_DATA", "DROP_DATA", "ERROR_WHEN_DATA_EXISTS"])? {
        Some("DROP_DATA") => ExistingRows::Delete,
        Some("ERROR_WHEN_DATA_EXISTS") => ExistingRows::Fail,
        _ => ExistingRows::Keep,
    };
    if schema == Some("RECREATE_SCHEMA") {
        block.note("schema_save_mode", "becomes existingRows: Delete. A target is never dropped, so its columns stay");
        return Ok((true, ExistingRows::Delete));
    }
    Ok((!matches!(schema, Some("ERROR_WHEN_SCHEMA_NOT_EXIST" | "IGNORE")), rows))
}
