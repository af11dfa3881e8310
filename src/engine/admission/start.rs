//! Gives one table its target and its share: anew, or as the ledger has them.

use std::sync::Arc;

use super::{Admission, Candidate, Ground, Live, Start, check_share, opening, resync_required, schema_hold, shares};
use crate::api::{Mode, SchemaChanges};
use crate::engine::binding::{Binding, no_target, prepare_by, refuse, subject_of};
use crate::engine::evolution;
use crate::engine::verify::position_before_copy;
use crate::model::{Damage, IndexKind, Layout, Position, Problem, Reason, Result, TableDefinition};
use crate::sink::ledger::{Ledger, Migration, Setup, Stage, TableRecord, Trail};
use crate::sink::{Alteration, LockState, Target, altered};
use crate::split;
use crate::transform::Mapping;

/// Where the stream stands, and the position as of which the definition was read.
pub type Positions<'a> = (Option<&'a Position>, Option<&'a Position>);

/// A table on its way in.
struct Entrant<'a> {
    candidate: &'a Candidate,
    start: Start,
    setup: Setup,
    layout: &'a Layout,
    advice: Vec<Problem>,
}

impl Admission {
    /// Gives a `Start` where the table cannot go on, because its target is gone.
    pub(super) async fn resume(
        &mut self,
        ledger: &mut Ledger,
        candidate: &Candidate,
        is_listed: bool,
    ) -> Result<Option<Start>> {
        let Some(record @ TableRecord { setup: Some(stored), .. }) = &candidate.record else { return Ok(None) };
        let mut setup = Setup { shape: candidate.route.shape.clone(), ..stored.clone() };
        let mapping = Mapping::new(&setup.definition, &setup.shape)?;
        self.check_stored_heirs(&setup.definition).await?;
        if is_listed {
            self.check_source(&setup.definition, record.stage == Stage::Keyless).await?;
        }
        let Some(table) = ledger.sink().describe(&setup.shape.share.table).await? else {
            return Ok(Some(Start { new_share: false, asked: false, keeps_rows: false }));
        };
        if !record.active || setup != *stored || stored.has_private_values() {
            ledger.begin_locked().await?;
            ledger.register(&record.name, &setup.shape.share.table).await?;
            ledger.revise(record.id, &setup).await?;
            ledger.commit().await?;
        }
        let (mut target, mut stage) = (Target { layout: mapping.layout.clone(), table }, record.stage);
        if let Some(migration) = setup.migration.take() {
            shares::lock(ledger, &setup.shape.share).await?;
            let outcome = self.finish_migration(ledger, record, &setup, &migration, &target.layout).await;
            (target, stage) = shares::unlock(ledger, &setup.shape.share, outcome).await?;
        }
        refuse(ledger.sink().check_target(&target.layout, &target.table))?;
        let revision = record.revision.max(candidate.route.revision);
        if revision > record.revision {
            (stage, setup.settings) = (Stage::Planning, candidate.route.settings.clone());
            ledger.begin_locked().await?;
            ledger.start_table(record.id, &setup, record.since.as_ref(), revision, stage).await?;
            ledger.commit().await?;
            tracing::info!(table = %record.name, "copying a table again");
        }
        if !self.crew.job.follows_log() && (!record.is_copied() || stage != record.stage) {
            ledger.begin_locked().await?;
            self.request_confirmation(ledger, record.id, &setup).await?;
            ledger.commit().await?;
        }
        let binding = Binding { id: record.id, setup, mapping, target };
        let live = Arc::new(Live { binding, since: record.since.clone(), stage, revision });
        self.roster.live.insert(record.name.clone(), live.clone());
        if self.crew.job.follows_log() {
            self.doubts.add(live);
        }
        Ok(None)
    }

    async fn finish_migration(
        &self,
        ledger: &mut Ledger,
        record: &TableRecord,
        setup: &Setup,
        migration: &Migration,
        layout: &Layout,
    ) -> Result<(Target, Stage)> {
        let mut target = shares::find_target(ledger, layout).await?.ok_or_else(|| no_target(layout))?;
        let plan = evolution::alterations(ledger, &target, record.id, Some(migration), &self.crew.job.spec).await?;
        refuse(ledger.sink().check_target(layout, &altered(&target.table, layout, &plan)))?;
        evolution::alter(ledger, &mut target, record.id, &plan).await?;
        ledger.begin_locked().await?;
        evolution::rewrite_rows(ledger, &target, migration, &plan).await?;
        let mut stage = record.stage;
        if migration.recopies {
            stage = if migration.sweeps { Stage::Sweeping } else { Stage::Planning };
            ledger.restart_copy(record.id, setup, record.since.as_ref(), record.revision, stage).await?;
            tracing::info!(table = %record.name, "copying a table again");
        } else {
            ledger.revise(record.id, setup).await?;
        }
        ledger.commit().await?;
        evolution::drop_vacated(ledger, &mut target, record.id, migration).await?;
        Ok((target, stage))
    }

    /// A copy with no stream beside it counts only once it has been found equal to its source.
    async fn request_confirmation(&self, ledger: &mut Ledger, id: i64, setup: &Setup) -> Result<()> {
        if self.crew.job.follows_log() {
            return Ok(());
        }
        let damage = Damage { wrong_rows: true, extra_rows: !setup.shape.share.pooled && !setup.keeps_rows };
        ledger.request_mend(id, damage, "it was copied with no stream").await
    }

    /// Gives the advice.
    async fn check_source(&self, definition: &TableDefinition, freezes: bool) -> Result<Vec<Problem>> {
        let follows_log = self.crew.job.follows_log();
        let mut control = self.crew.control().await?;
        let problems = control.session.check_table(definition, follows_log, follows_log && freezes).await?;
        control.give_back();
        refuse(problems)
    }

    pub(super) async fn start(
        &mut self,
        ledger: &mut Ledger,
        candidate: &Candidate,
        start: Start,
        definition: TableDefinition,
        positions: Positions<'_>,
    ) -> Result<()> {
        let Candidate { name, route, .. } = candidate;
        if self.sink_database.as_ref() == Some(&name.database) {
            if !route.named && ledger.is_target(&name.table).await? {
                return Ok(());
            }
            shares::refuse_own_target(name, &route.shape.share)?;
        }
        // Another copy would fare no better until the user has acted, which takes a new worker.
        if candidate.is_held_for(Reason::SourceChanged) && self.roster.has_failed(name) {
            return Ok(());
        }
        if !self.screen(ledger, candidate, start, &definition, positions).await? {
            return Ok(());
        }
        let lock = self.lock_state(candidate);
        if lock == LockState::Locked {
            return Ok(());
        }
        if let Some(target) = self.roster.resting(&definition).filter(|_| lock != LockState::Freed)
            && ledger.sink().describe(&target.name.table).await?.as_ref() == Some(target)
        {
            return Ok(());
        }
        super::check_heirs(&self.router, &definition)?;
        let mapping = Mapping::new(&definition, &route.shape)?;
        if self.crew.job.follows_log() {
            mapping.check_log(&definition)?;
        }
        prepare_by(&mapping, &self.crew).await?;
        split::check(subject_of(&definition, &mapping, &route.settings))?;
        let copies = self.mode() != Mode::StreamOnly || start.asked;
        let advice = self.check_source(&definition, mapping.layout.key.is_empty() && copies).await?;
        let (shape, settings) = (route.shape.clone(), route.settings.clone());
        let setup = Setup {
            shape,
            settings,
            definition,
            keeps_rows: false,
            former: Vec::new(),
            described_at: if self.crew.job.follows_log() { None } else { position_before_copy(&self.crew).await },
            migration: None,
            trail: Trail::default(),
        };
        let mut entrant = Entrant { candidate, start, setup, layout: &mapping.layout, advice };

        shares::lock(ledger, &route.shape.share).await?;
        let outcome = self.take_share(ledger, &mut entrant, positions).await;
        let (target, record) = shares::unlock(ledger, &route.shape.share, outcome).await?;

        let Entrant { setup, advice, .. } = entrant;
        for advice in advice {
            tracing::warn!(table = %name, reason = %advice.reason, "{advice}");
        }
        if record.stage == Stage::Uncopied && setup.definition.lineage.is_some() {
            tracing::warn!(table = %name, "StreamOnly brings no change from before the table was published");
        }
        let deed = match record.stage {
            Stage::Uncopied => "streaming a table",
            _ if start.new_share => "copying a table",
            _ => "copying a table again",
        };
        tracing::info!(table = %name, target_table = route.shape.share.table, "{deed}");
        let Started { id, since, stage, revision } = record;
        let live = Live { binding: Binding { id, setup, mapping, target }, since, stage, revision };
        self.roster.live.insert(name.clone(), Arc::new(live));
        self.sightings.remove(name);
        self.crew.signals.plans_wait.notify_one();
        Ok(())
    }

    /// Under the target's lock. Nothing is altered until it is certain that the table may start.
    async fn take_share(
        &self,
        ledger: &mut Ledger,
        entrant: &mut Entrant<'_>,
        (at, since): Positions<'_>,
    ) -> Result<(Target, Started)> {
        let (Candidate { name, route, record }, start, layout) = (entrant.candidate, entrant.start, entrant.layout);
        let (spec, id) = (&self.crew.job.spec, ledger.table_id(name));
        let revision = record.as_ref().map_or(0, |record| record.revision);
        let before = record.as_ref().and_then(|record| record.setup.as_ref()).filter(|_| !start.new_share);
        let mut migration =
            before.and_then(|before| evolution::for_new_copy(before, &route.shape, layout, spec.schema_changes));
        if let Some((before, migration)) = before.zip(migration.as_mut()) {
            migration.keeps_rows &= !start.asked;
            entrant.setup.former = evolution::former(before, migration);
        } else {
            entrant.setup.former = before.map(|before| before.former.clone()).unwrap_or_default();
        }
        if migration.is_some() && !start.asked && spec.schema_changes == SchemaChanges::Hold {
            return Err(schema_hold(revision));
        }
        let mut target = match shares::find_target(ledger, layout).await? {
            Some(target) => {
                if let Some(draft) = shares::unused_draft(ledger, &target, id).await? {
                    migration = evolution::for_new_copy(&draft, &route.shape, layout, SchemaChanges::Mirror);
                }
                target
            }
            None if spec.sink.create_tables => shares::create(ledger, &entrant.setup, layout).await?,
            None => return Err(no_target(layout)),
        };
        let has_company = check_share(ledger, &target, id).await?;
        if !start.asked
            && let Some(column) = evolution::clash(ledger, &target, id, &entrant.setup, migration.as_ref()).await?
        {
            let cause = format!(
                "its new column {column} would overwrite the target's own column of that name. Rename the target's, and it goes on"
            );
            return Err(Reason::TargetIncompatible.because(resync_required(&cause, revision).message));
        }
        let plan = evolution::alterations(ledger, &target, id, migration.as_ref(), spec).await?;
        entrant.advice.extend(refuse(ledger.sink().check_target(layout, &altered(&target.table, layout, &plan)))?);
        // No reader of an earlier copy may add a row once the share has been found empty.
        if let Some(record) = record.as_ref().filter(|record| record.stage != Stage::Stale) {
            ledger.give_up_on(id, record.generation, None).await?;
        }
        let has_rows = ledger.sink().has_rows(&target).await?;
        let ground =
            Ground { share: &layout.share, has_rows, has_company, is_keyless: layout.key.is_empty(), revision };
        let (stage, keeps_rows) = opening(start, &ground, spec)?;
        let unique_keys = target.table.indexes.iter().filter(|index| index.kind != IndexKind::Plain).count();
        if keeps_rows && stage == Stage::Planning && unique_keys > 1 {
            return Err(Reason::ExistingRows.because(
                "the target has rows to keep, and a second unique key on which the source's rows could displace them. \
                 Make that key a plain index",
            ));
        }
        alter_for_copy(ledger, &mut target, id, &plan, stage == Stage::Sweeping).await?;

        entrant.setup.keeps_rows = keeps_rows;
        if stage == Stage::Uncopied {
            entrant.setup.described_at = since.cloned();
        }
        let since = if stage == Stage::Uncopied { at } else { since };
        let (revision, migration) = (revision.max(route.revision), migration.unwrap_or_default());
        ledger.begin_locked().await?;
        evolution::rewrite_rows(ledger, &target, &migration, &plan).await?;
        ledger.register(name, &layout.share.table).await?;
        ledger.start_table(id, &entrant.setup, since, revision, stage).await?;
        self.request_confirmation(ledger, id, &entrant.setup).await?;
        // The other tables of the snapshot that failed are to be of the same moment as this one.
        if entrant.candidate.is_held_for(Reason::SourceChanged) {
            for Live { binding, .. } in self.roster.live.values().map(Arc::as_ref) {
                self.request_confirmation(ledger, binding.id, &binding.setup).await?;
            }
        }
        ledger.commit().await?;
        evolution::drop_vacated(ledger, &mut target, id, &migration).await?;
        Ok((target, Started { id, since: since.cloned(), stage, revision }))
    }
}

impl Candidate {
    fn is_held_for(&self, reason: Reason) -> bool {
        self.record.iter().filter_map(|record| record.hold.as_ref()).any(|hold| hold.reason == reason)
    }
}

struct Started {
    id: i64,
    since: Option<Position>,
    stage: Stage,
    revision: i64,
}

/// Rows that a new key cannot tell apart must go before it is set. The copy brings them back.
async fn alter_for_copy(
    ledger: &mut Ledger,
    target: &mut Target,
    id: i64,
    plan: &[Alteration],
    may_delete: bool,
) -> Result<()> {
    match evolution::alter(ledger, target, id, plan).await {
        Err(problem) if problem.reason == Reason::InvalidKey && may_delete => {
            if !evolution::feeders(ledger, target, id).await?.is_empty() {
                return Err(problem);
            }
            ledger.begin_locked().await?;
            ledger.sink().delete_all(target).await?;
            ledger.commit().await?;
            evolution::alter(ledger, target, id, plan).await
        }
        outcome => outcome,
    }
}
