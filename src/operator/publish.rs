//! Writes a status and its Events. A status that is refused gives way to a bare one, which claims nothing.

use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::jiff::Timestamp;
use kube::api::{Patch, PostParams};
use kube::{Api, Client, Resource, ResourceExt};
use prometheus_client::metrics::counter::Counter;
use serde_json::json;

use super::caches::StoredSync;
use super::events::{self, Notice};
use super::observation::Observation;
use super::owned::patch_params;
use super::status;
use super::{explain, is_refusal};
use crate::api::TableSyncStatus;

pub struct Publisher {
    pub client: Client,
    pub identity: String,
    pub writes: Counter,
}

/// What is known of a run of failed writes.
#[derive(Default)]
pub struct Failures {
    has_begun: bool,
    is_told: bool,
}

impl Publisher {
    pub async fn publish(
        &self,
        sync: &StoredSync,
        observation: &Observation<'_>,
        next: &TableSyncStatus,
        failures: &mut Failures,
    ) -> kube::Result<()> {
        let Err(error) = self.write(sync, next).await else {
            *failures = Failures::default();
            return Ok(());
        };
        // One error that is no refusal may be a passing one, and is not worth the status that stands.
        let is_repeated = std::mem::replace(&mut failures.has_begun, true);
        if !is_repeated && !is_refusal(&error) {
            return Err(error);
        }
        let cause = explain(&error);
        // The refusal may quote the very text that is refused.
        for cause in [&*cause, "the operator's log has the cause"] {
            let bare = status::bare(observation, &sync.status, cause, is_refusal(&error));
            if bare == sync.status || self.write(sync, &bare).await.is_ok() {
                return Err(error);
            }
        }
        if !failures.is_told {
            let note = format!("the status is out of date, since the API server takes no write of it: {cause}");
            failures.is_told =
                self.tell(sync.object_ref(&()), Notice { warning: true, reason: status::REFUSED.into(), note }).await;
        }
        Err(error)
    }

    async fn write(&self, sync: &StoredSync, status: &TableSyncStatus) -> kube::Result<()> {
        // With the version, a write that rests on a stale cache is refused, and so no Event is told twice.
        // It is no server-side apply, since that is parsed as YAML, which refuses some of what a spec may hold.
        let patch = json!([
            {"op": "replace", "path": "/metadata/resourceVersion", "value": sync.resource_version()},
            {"op": "add", "path": "/status", "value": status},
        ]);
        let patch = Patch::<()>::Json(serde_json::from_value(patch).map_err(kube::Error::SerdeError)?);
        let syncs: Api<StoredSync> = Api::namespaced(self.client.clone(), &sync.namespace().unwrap_or_default());
        match syncs.patch_status(&sync.name_any(), &patch_params(), &patch).await {
            Ok(_) => self.writes.inc(),
            // The newer version is on its way through the watch, and starts another pass.
            Err(kube::Error::Api(answer)) if answer.is_conflict() || answer.is_not_found() => return Ok(()),
            Err(error) => return Err(error),
        };
        for notice in events::between(&sync.status, status) {
            self.tell(sync.object_ref(&()), notice).await;
        }
        Ok(())
    }

    /// Whether the Event was recorded.
    pub async fn tell(&self, about: ObjectReference, notice: Notice) -> bool {
        tracing::info!(reason = notice.reason, "{}", notice.note);
        let events: Api<Event> = Api::namespaced(self.client.clone(), about.namespace.as_deref().unwrap_or("default"));
        let event = notice.into_event(about, &self.identity, Timestamp::now());
        let outcome = events.create(&PostParams::default(), &event).await;
        outcome.inspect_err(|error| tracing::warn!(error = explain(error), "could not record an Event")).is_ok()
    }
}
