//! `onDelete: Release`: frees the sources of a sync that is gone.
//!
//! While the sync lives, each PostgreSQL source has a suspended Job, which no one owns. It is resumed once the sync and
//! its workers are gone. A finalizer would keep the namespace for ever whenever the operator goes first.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::jiff::Timestamp;
use kube::api::{DeleteParams, ListParams, Patch};
use kube::runtime::reflector::ObjectRef;
use kube::{Api, ResourceExt};
use serde_json::json;

use super::caches::{Caches, Existing, StoredSync, sync_of};
use super::events::Notice;
use super::owned::patch_params;
use super::publish::Publisher;
use super::{explain, names, pods, snapshot_job};
use crate::api::{SecretStore, SourceSpec};
use crate::source::postgres::PostgresSource;

/// Kubernetes ends the Job after so long.
pub const DEADLINE_SECONDS: i64 = 120;
const PERIOD: Duration = Duration::from_secs(1);

type SyncRef = ObjectRef<StoredSync>;
/// For each source, the statements that free it.
type Owed = BTreeMap<String, String>;

struct NoSecrets;

impl SecretStore for NoSecrets {
    fn get(&self, _: &str, _: &str) -> crate::model::Result<Option<Vec<u8>>> {
        Ok(None)
    }
}

/// `None` for a source that keeps nothing for a sync.
pub fn statements(namespace: &str, sync: &str, source: &SourceSpec) -> Option<String> {
    let (server, owner) = (source.postgres.clone()?, format!("{namespace}/{sync}"));
    Some(PostgresSource::new(server, &owner, &source.name, Arc::new(NoSecrets)).release_statements())
}

/// What each sync wanted when it was last seen. That may be later than its Jobs were made, and outlasts them.
#[derive(Default)]
pub struct Wishes(Mutex<HashMap<SyncRef, Owed>>);

impl Wishes {
    fn all(&self) -> MutexGuard<'_, HashMap<SyncRef, Owed>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn note(&self, sync: &StoredSync) {
        let (namespace, name) = (sync.namespace().unwrap_or_default(), sync.name_any());
        let owed = |source: &SourceSpec| Some((source.name.clone(), statements(&namespace, &name, source)?));
        let owed = match &sync.spec.parsed {
            _ if !sync.spec.releases => Owed::new(),
            Ok(spec) => spec.sources.iter().filter_map(owed).collect(),
            Err(_) => return,
        };
        self.all().insert(SyncRef::new(&name).within(&namespace), owed);
    }
}

/// The operator marks a Job with its own UID. One that a backup has restored has another, and its sync may yet follow.
pub fn is_armed(job: &Job) -> bool {
    job.annotations().get(names::ARMED_AS) == job.metadata.uid.as_ref()
}

/// Never returns.
pub async fn run(caches: &Caches, publisher: &Publisher) {
    caches.syncs.wait_until_ready().await.ok();
    loop {
        let mut gone: HashSet<_> = caches.wishes.all().keys().cloned().collect();
        gone.extend(caches.release_jobs().iter().filter(|job| is_armed(job)).filter_map(|job| sync_of(&job.metadata)));
        gone.retain(|sync| caches.syncs.get(sync).is_none());
        let mut pause = PERIOD;
        for sync in gone {
            if let Err(error) = tend(caches, publisher, &sync).await {
                tracing::warn!(
                    namespace = sync.namespace,
                    sync = sync.name,
                    error = explain(&error),
                    "a release failed"
                );
                pause = super::owned::RETRY;
            }
        }
        tokio::time::sleep(pause).await;
    }
}

/// Orphans run on, and a stopping worker still holds its slot.
fn has_workers(existing: &Existing) -> bool {
    existing.deployments.iter().any(|it| it.metadata.deletion_timestamp.is_none())
        || existing.pods.iter().any(|pod| pods::may_run(pod, Timestamp::now()) && !names::is_release(&pod.metadata))
}

async fn tend(caches: &Caches, publisher: &Publisher, sync: &SyncRef) -> kube::Result<()> {
    let namespace = sync.namespace.as_deref().unwrap_or_default();
    let (existing, wish) = (caches.existing_for(namespace, &sync.name), caches.wishes.all().get(sync).cloned());
    let (api, mut jobless) =
        (Api::<Job>::namespaced(publisher.client.clone(), namespace), wish.clone().unwrap_or_default());
    let settle = |source: &str| caches.wishes.all().get_mut(sync).map(|owed| owed.remove(source));
    let jobs: Vec<_> = existing.jobs.iter().filter(|job| names::is_release(&job.metadata)).collect();
    for job in jobs.iter().filter(|job| job.metadata.deletion_timestamp.is_none()) {
        let (name, source) = (job.name_any(), job.labels().get(names::SOURCE).cloned().unwrap_or_default());
        let is_wanted = jobless.remove(&source).is_some() || wish.is_none();
        let is_suspended = job.spec.as_ref().is_some_and(|spec| spec.suspend == Some(true));
        if !is_wanted || snapshot_job::finished_at(job).is_some() {
            match api.delete(&name, &DeleteParams::background()).await {
                Err(kube::Error::Api(answer)) if answer.is_not_found() => continue,
                outcome => drop(outcome?),
            }
            settle(&source);
        } else if is_suspended && !has_workers(&existing) && !exists(publisher, sync).await? {
            api.patch(&name, &patch_params(), &Patch::Merge(json!({"spec": {"suspend": false}}))).await?;
        }
        if is_wanted && snapshot_job::finished_at(job).is_some() {
            let sql = job.annotations().get(names::RELEASE_SQL).map_or("", String::as_str);
            let has_succeeded = job.status.as_ref().is_some_and(|status| status.succeeded > Some(0));
            let cause = format!("its server or its Secret was out of reach for {DEADLINE_SECONDS} seconds");
            tell(publisher, sync, if has_succeeded { released(&source) } else { given_up(&source, &cause, sql) }).await;
        }
    }
    for (source, sql) in jobless {
        settle(&source);
        tell(publisher, sync, given_up(&source, "its Job is gone, as when the namespace is being deleted", &sql)).await;
    }
    if jobs.is_empty() && caches.syncs.get(sync).is_none() {
        caches.wishes.all().remove(sync);
    }
    Ok(())
}

/// The cache may be behind a sync that was applied again.
async fn exists(publisher: &Publisher, sync: &SyncRef) -> kube::Result<bool> {
    let api = Api::<StoredSync>::namespaced(publisher.client.clone(), sync.namespace.as_deref().unwrap_or_default());
    let named = ListParams::default().fields(&format!("metadata.name={}", sync.name));
    Ok(!api.list_metadata(&named).await?.items.is_empty())
}

fn released(source: &str) -> Notice {
    let note = format!("source {source}: its replication slot and own publication were dropped");
    Notice { warning: false, reason: "Released".into(), note }
}

fn given_up(source: &str, cause: &str, sql: &str) -> Notice {
    let note = format!("source {source}: its slot may still keep WAL, since {cause}. Run in its database: {sql}");
    Notice { warning: true, reason: "ReleaseFailed".into(), note }
}

/// A namespace that is being deleted takes no Event, so that one is about the namespace itself.
async fn tell(publisher: &Publisher, sync: &SyncRef, notice: Notice) {
    let namespace = sync.namespace.clone().unwrap_or_default();
    let note = format!("TableSync {namespace}/{}: {}", sync.name, notice.note);
    let notice = Notice { note, ..notice };
    if !publisher.tell(sync.clone().into(), notice.clone()).await {
        let (api_version, kind) = (Some("v1".into()), Some("Namespace".into()));
        publisher
            .tell(ObjectReference { api_version, kind, name: Some(namespace), ..Default::default() }, notice)
            .await;
    }
}
