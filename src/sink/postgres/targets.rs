//! Looks at the sink's server and tables.

use async_trait::async_trait;

use super::types::Type;
use super::{Session, catalog, compatibility, ddl, indexes, names};
use crate::model::{Instance, Problem, Reason, Result, TableDefinition, TableName, TargetLayout};
use crate::network::Side;
use crate::postgres::settings::{self, Scope};
use crate::postgres::sql;
use crate::sink::{Catalog, Creation, Target};

const OLDEST: u32 = 14;

impl Session {
    pub(super) fn name_of(&self, target: &str) -> TableName {
        TableName::new(&self.schema, names::table_name(target))
    }
}

#[async_trait]
impl Catalog for Session {
    async fn check_server(&mut self) -> Result<Vec<Problem>> {
        let query = format!(
            "SELECT quote_ident(current_user), quote_ident(current_database()), has_database_privilege(current_database(), 'CREATE'), \
             (SELECT has_schema_privilege(oid, 'USAGE') AND has_schema_privilege(oid, 'CREATE') FROM pg_namespace WHERE nspname = {})",
            sql::text(&self.schema)
        );
        let unfit = settings::problems(&mut self.connection, Scope::Only(Side::Sink)).await?;
        let facts = self.connection.query(query).await?;
        let [user, database, may_create, may_use] = std::array::from_fn(|at| facts.row(0).text(at));
        let (server, version, schema) =
            (self.connection.server(), self.connection.major_version(), sql::name(&self.schema));
        let checks = [
            (version < OLDEST, Reason::UnsupportedServer, format!("is PostgreSQL {version}. Use {OLDEST} or later")),
            (
                may_use == "f",
                Reason::MissingPrivilege,
                format!("denies the user its schema. Run there: GRANT USAGE, CREATE ON SCHEMA {schema} TO {user}"),
            ),
            (
                may_use.is_empty() && may_create == "f",
                Reason::MissingPrivilege,
                format!("has no such schema. Run there, in {database}: CREATE SCHEMA {schema} AUTHORIZATION {user}"),
            ),
        ];
        let failed = checks.into_iter().filter(|check| check.0);
        let failed = failed.map(|(_, reason, fault)| reason.because(format!("{server} {fault}")));
        Ok(unfit.into_iter().map(|problem| problem.about(server)).chain(failed).collect())
    }

    async fn is_instance(&mut self, instance: &Instance) -> Result<bool> {
        Ok(crate::postgres::instance(&mut self.connection).await? == *instance)
    }

    fn stored_name(&self, table: &str) -> String {
        names::table_name(table).into()
    }

    async fn describe_all(&mut self, tables: &[&str]) -> Result<Vec<Result<Option<TableDefinition>>>> {
        let names: Vec<_> = tables.iter().map(|table| self.name_of(table)).collect();
        let (found, mut described) = (catalog::describe(&mut self.connection, &names).await?, Vec::new());
        for (table, name) in tables.iter().zip(&names) {
            described.push(if name.is_ledger() || table.is_empty() {
                Err(Reason::TargetIncompatible.because(format!(
                    "a target cannot be named {table:?}. Set a target that does not start with _tablesync_"
                )))
            } else {
                self.sight(table, found.get(name).cloned().transpose()).await
            });
        }
        Ok(described)
    }

    fn check_target(&self, layout: &TargetLayout, table: &TableDefinition) -> Vec<Problem> {
        compatibility::check(layout, table)
    }

    async fn creation(&mut self, layout: &TargetLayout, _: u64) -> Result<Creation> {
        let table = sql::table(&self.name_of(&layout.share.table));
        let indexes = indexes::wanted(layout).iter().map(|index| index.statement(&table, names::column)).collect();
        Ok(Creation { table: ddl::create_table(&table, layout), indexes })
    }

    /// A source column with a looser collation is refused.
    fn has_exact_source_values(&self, _: &Target) -> bool {
        true
    }

    async fn is_same_source_value(&mut self, target: &Target, value: &str) -> Result<bool> {
        let Some(source_value) = &target.layout.share.source_value else { return Ok(true) };
        Ok(match target.table.column(&source_value.column).map(|column| Type::of(&column.kind)) {
            Some(Type::Char(_)) => source_value.value.trim_end_matches(' ') == value.trim_end_matches(' '),
            _ => source_value.value == value,
        })
    }
}
