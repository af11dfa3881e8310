//! Reads table definitions from `pg_catalog`.

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::types::Type;
use super::{Connection, sql};
use crate::model::{
    Column, Dialect, Index, IndexKind, IndexPart, Problem, Reason, Result, RowBatch, TableDefinition, TableName,
};

/// The columns of the table `c`. Domains are followed down to their base.
const COLUMNS: &str = "(SELECT json_agg(json_build_object('name', a.attname, 'nullable', NOT a.attnotnull, \
    'domain', (SELECT format_type(oid, NULL) FROM pg_type WHERE oid = a.atttypid AND typtype = 'd'), \
    'generated', a.attgenerated <> '', 'has_default', a.atthasdef OR a.attidentity <> '', 'kind', (\
        WITH RECURSIVE base (id, modifier) AS (SELECT a.atttypid, a.atttypmod UNION ALL \
        SELECT t.typbasetype, t.typtypmod FROM base JOIN pg_type t ON t.oid = base.id AND t.typtype = 'd') \
        SELECT json_build_object('name', t.typname, 'declared', format_type(t.oid, modifier), 'modifier', modifier, \
        'built_in', t.typnamespace = 'pg_catalog'::regnamespace AND t.oid < 10000, 'is_enum', t.typtype = 'e', \
        'is_array', t.typcategory = 'A' AND t.typdelim = ',') FROM base JOIN pg_type t ON t.oid = base.id AND t.typtype <> 'd'\
    )) ORDER BY a.attnum) FROM pg_attribute a WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped)";

/// The indexes of `c` that keep all rows in order. A deferrable key may be broken inside a transaction.
const INDEXES: &str = "(SELECT json_agg(json_build_object('name', x.relname, 'kind', CASE WHEN NOT i.indimmediate THEN 'Plain' \
    WHEN i.indisprimary THEN 'Primary' WHEN i.indisunique THEN 'Unique' ELSE 'Plain' END, 'columns', (\
        SELECT json_agg(COALESCE(a.attname, '') ORDER BY k.place) FROM unnest(i.indkey::int2[]) WITH ORDINALITY k (number, place) \
        LEFT JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum = k.number WHERE k.place <= i.indnkeyatts\
    )) ORDER BY NOT i.indisprimary, NOT i.indisreplident, x.relname) FROM pg_index i JOIN pg_class x ON x.oid = i.indexrelid \
    WHERE i.indrelid = c.oid AND i.indisvalid AND i.indpred IS NULL AND x.relam = 403)";

/// `money` counts the smallest unit of the currency that `lc_monetary` names. The database's setting says what its
/// clients mean, and comes before one that only this user has.
const MONEY_SCALE: &str = "SELECT set_config('lc_monetary', COALESCE((SELECT substr(setting, length('lc_monetary=') + 1) \
        FROM pg_db_role_setting s JOIN pg_database d ON d.oid = s.setdatabase, unnest(s.setconfig) setting \
        WHERE d.datname = current_database() AND s.setrole = 0 AND setting ^@ 'lc_monetary='), reset_val), false) \
    FROM pg_settings WHERE name = 'lc_monetary'; \
    SELECT scale(1::money::numeric), set_config('lc_monetary', 'C', false)";

#[derive(Deserialize)]
struct Described {
    is_foreign: bool,
    columns: Option<Vec<Attribute>>,
    indexes: Option<Vec<Ordered>>,
}

#[derive(Deserialize)]
struct Attribute {
    name: String,
    kind: Type,
    domain: Option<String>,
    nullable: bool,
    generated: bool,
    has_default: bool,
}

#[derive(Deserialize)]
struct Ordered {
    name: String,
    kind: IndexKind,
    columns: Vec<String>,
}

/// For each of `names` that is a table, the value of a JSON expression over its `pg_class c` and `pg_namespace n`.
pub async fn ask<T: DeserializeOwned>(
    connection: &mut Connection,
    names: &[TableName],
    expression: &str,
) -> Result<Vec<(TableName, T)>> {
    // The server would cut a longer name, and find another table.
    let can_exist = |part: &String| part.len() < 64 && !part.contains('\0');
    let names = names.iter().filter(|name| can_exist(&name.database) && can_exist(&name.table));
    let names: Vec<_> =
        names.map(|name| format!("({}::name, {}::name)", sql::text(&name.database), sql::text(&name.table))).collect();
    let select = |names: &str| {
        format!(
            "SELECT n.nspname, c.relname, {expression} FROM (VALUES {names}) asked (schema, name) \
             JOIN pg_namespace n ON n.nspname = asked.schema \
             JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = asked.name AND c.relkind IN ('r', 'p', 'f')"
        )
    };
    let query = match &names[..] {
        [] => return Ok(Vec::new()),
        [name] if let Some(prepared) = connection.prepare_if_frequent(&select("($1::name, $2::name)")).await? => {
            format!("EXECUTE {prepared} {name}")
        }
        _ => select(&names.join(", ")),
    };
    let rows = self::query(connection, query).await?;
    let answers = rows.rows().map(|row| {
        let answer = serde_json::from_str(&String::from_utf8_lossy(row.get(2).unwrap_or(b"null")))
            .map_err(|error| unknown_catalog(connection.server(), error))?;
        Ok((TableName::new(row.text(0), row.text(1)), answer))
    });
    answers.collect()
}

/// The decimals that the database's clients see in `money`.
pub async fn money_scale(connection: &mut Connection) -> Result<u8> {
    let scale = connection.value(MONEY_SCALE).await?;
    scale.ok_or_else(|| unknown_catalog(connection.server(), "money has no scale"))
}

/// For a query of the catalog. A database in `SQL_ASCII` can have any bytes there, and the server would refuse the
/// whole answer over one name. They come as they are, and must be read as lossy text.
pub async fn query(connection: &mut Connection, query: String) -> Result<RowBatch> {
    if !connection.stores_any_bytes() {
        return connection.query(query).await;
    }
    let script = format!("SET LOCAL client_encoding = 'SQL_ASCII'; {query}; SET LOCAL client_encoding = 'UTF8'");
    let answer = connection.results(script).await?.into_iter().nth(1);
    answer.map(|(rows, _)| rows).ok_or_else(|| unknown_catalog(connection.server(), "a query has no answer"))
}

pub fn unknown_catalog(server: &str, cause: impl std::fmt::Display) -> Problem {
    Reason::UnsupportedServer.because(format!("{server} has an unknown catalog ({cause}). Use PostgreSQL 14 to 18"))
}

/// The definitions of those of `names` that exist and keep their own rows, with no lineage.
pub async fn describe(connection: &mut Connection, names: &[TableName]) -> Result<Vec<TableDefinition>> {
    let found = read(connection, names).await?.into_iter().filter(|(_, table)| !table.is_foreign);
    Ok(found.map(definition).collect())
}

pub async fn describe_with_foreign(connection: &mut Connection, names: &[TableName]) -> Result<Vec<TableDefinition>> {
    Ok(read(connection, names).await?.into_iter().map(definition).collect())
}

async fn read(connection: &mut Connection, names: &[TableName]) -> Result<Vec<(TableName, Described)>> {
    let expression =
        format!("json_build_object('is_foreign', c.relkind = 'f', 'columns', {COLUMNS}, 'indexes', {INDEXES})");
    ask(connection, names, &expression).await
}

fn definition((name, Described { columns, indexes, .. }): (TableName, Described)) -> TableDefinition {
    let column = |Attribute { name, kind, domain, nullable, generated, has_default }| Column {
        name,
        kind: kind.column_type(),
        nullable,
        generated,
        optional: nullable || has_default,
        type_name: if kind.built_in { domain } else { Some(kind.declared) },
    };
    let index = |Ordered { name, kind, columns }| Index {
        name,
        kind,
        parts: columns.into_iter().map(|column| IndexPart { column, prefix: None }).collect(),
    };
    TableDefinition {
        name,
        columns: columns.into_iter().flatten().map(column).collect(),
        indexes: indexes.into_iter().flatten().map(index).collect(),
        collation: String::new(),
        transactional: true,
        dialect: Dialect::Postgres,
        lineage: None,
    }
}
