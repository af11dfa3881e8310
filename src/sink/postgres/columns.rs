//! Alters a target, and sets one column of a share.

use std::sync::Arc;

use async_trait::async_trait;

use super::encode::{Encoder, in_share, literal, prints_as};
use super::script::{EXTRAS, Emptied, Extras, Script, conversion};
use super::types::Type;
use super::{Session, names, widening};
use crate::model::{Reason, Result, Severity, TargetLayout};
use crate::postgres::{catalog, sql};
use crate::sink::{Alteration, Columns, Policy, Target, TypeRules, altered, refused_alteration, touches_key};

impl Session {
    /// In one transaction. An index build would keep the stream waiting to its end, so it starts again afterwards.
    async fn run_script(&mut self, target: &Target, statements: &str) -> Result<()> {
        let cancel_builds = format!(
            "SELECT pg_cancel_backend(pid) FROM pg_stat_progress_create_index JOIN pg_stat_activity USING (pid) \
             WHERE relid = to_regclass({}) AND application_name = 'tablesync' AND usename = session_user \
             AND pg_stat_activity.datname = current_database()",
            sql::text(&sql::table(&target.table.name))
        );
        self.alter_table(target, &cancel_builds, statements).await
    }
}

pub fn fill(policy: &Policy, target: &Target, column: &str, value: Option<&[u8]>) -> Result<String> {
    let (name, mut replaced) = (names::in_target(target, column), 0);
    let (value, is_done) = match target.layout.position(column).filter(|_| value.is_some()) {
        Some(at) => {
            let encoder = Encoder::new(target, policy)?;
            let text = encoder.text(&encoder.slots[at], value, None, &mut replaced)?;
            (literal(text.as_deref()), prints_as(target, &encoder.slots[at], text.as_deref()))
        }
        None => ("NULL".into(), format!("num_nulls(t.{name}) = 1")),
    };
    policy.count(replaced);
    let (table, share) = (sql::table(&target.table.name), in_share(target));
    Ok(format!("UPDATE {table} t SET {name} = {value} WHERE {share} AND ({is_done}) IS NOT TRUE"))
}

pub fn move_values(target: &Target, from: &str, to: &str) -> String {
    let kind = |name: &str| target.table.column(name).map_or(Type::Text(None), |column| Type::of(&column.kind));
    let (old, new) = (names::in_target(target, from), names::in_target(target, to));
    let value = if kind(from) == kind(to) { old.clone() } else { conversion(&old, &kind(from), &kind(to)) };
    format!("UPDATE {} t SET {new} = {value}, {old} = NULL WHERE {}", sql::table(&target.table.name), in_share(target))
}

#[async_trait]
impl Columns for Session {
    async fn type_rules(&mut self, layout: &TargetLayout) -> Result<Arc<dyn TypeRules>> {
        let user_types = self.find_user_types(layout).await?;
        Ok(Arc::new(widening::Rules { rescales_money: self.rescales_money().await?, user_types }))
    }

    async fn alter(&mut self, target: &Target, alterations: &[Alteration]) -> Result<()> {
        let (layout, policy) = (&target.layout, self.policy.clone());
        let after = Target { layout: layout.clone(), table: altered(&target.table, layout, alterations) };
        // Printing a default waits for the table's lock.
        let table = sql::text(&sql::table(&target.table.name));
        let found =
            self.read(target, format!("SELECT {EXTRAS} FROM pg_class c WHERE c.oid = {table}::regclass")).await?;
        let extras: Vec<Extras> = serde_json::from_slice(found.row(0).get(0).unwrap_or_default())
            .map_err(|error| catalog::unknown_catalog(self.connection.server(), error))?;
        let mut script = Script { before: target, after, extras: &extras, policy: &policy, emptied: Emptied::None };
        let mut statements = script.statements(alterations);
        let (needed, mut outcome) = (statements.text.clone(), self.run_script(target, &statements.text).await);
        // An expression may not take the new type. The source has dropped its own index then, or made it anew.
        let mut drops = String::new();
        if outcome.as_ref().is_err_and(|it| it.severity() == Severity::Table && it.reason != Reason::TargetLocked) {
            drops = self.drops_before(target, alterations).await?.into_iter().map(|drop| drop + "; ").collect();
        }
        if !drops.is_empty() {
            tracing::warn!(target_table = %layout.share.target, "indexes are in the way of a column's new type: {drops}");
            outcome = self.run_script(target, &(drops.clone() + &statements.text)).await;
        }
        // A copy brings back the values that are emptied.
        for emptied in [Emptied::Share, Emptied::All].into_iter().filter(|_| !target.keeps_old_rows()) {
            if outcome.as_ref().is_err_and(|problem| problem.reason == Reason::ValueRejected) {
                script.emptied = emptied;
                statements = script.statements(alterations);
                outcome = self.run_script(target, &(drops.clone() + &statements.text)).await;
            }
        }
        outcome.map_err(|problem| refused_alteration(problem, touches_key(layout, alterations), &needed))?;
        for (column, statement) in statements.defaults {
            match self.run_script(target, &statement).await {
                Err(problem) if problem.severity() == Severity::Table && problem.reason != Reason::TargetLocked => {
                    statements
                        .losses
                        .push(format!("column {column} loses its default, which its new type cannot have"));
                }
                outcome => outcome?,
            }
        }
        for loss in statements.losses {
            tracing::warn!(target_table = %layout.share.target, "{loss}");
        }
        Ok(())
    }
}
