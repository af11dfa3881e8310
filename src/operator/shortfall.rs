//! Finds out why a Job lacks pods. Its status has no word of a refused pod: only its Events do.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Event;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};

use super::{explain, snapshot_job};

/// A Job takes ten seconds to replace a pod.
const PATIENCE: Duration = Duration::from_secs(15);
const LOOK_AGAIN: Duration = Duration::from_mins(1);

/// By source: when to read the Job's Events next, and what they last said.
#[derive(Default)]
pub struct Shortfalls(HashMap<String, (Instant, Option<String>)>);

impl Shortfalls {
    /// `None` unless the source's Job has lacked pods for a while.
    pub async fn explain(&mut self, client: &Client, source: &str, job: Option<&Job>) -> Option<String> {
        let Some((job, missing)) = job.and_then(|job| Some((job, snapshot_job::missing_pods(job)?))) else {
            self.0.remove(source);
            return None;
        };
        let (due, cause) = self.0.entry(source.into()).or_insert_with(|| (Instant::now() + PATIENCE, None));
        if *due <= Instant::now() {
            (*due, *cause) = (Instant::now() + LOOK_AGAIN, Some(last_refusal(client, job).await));
        }
        Some(format!("Job {} lacks {missing} of its pods: {}", job.name_any(), cause.as_ref()?))
    }
}

async fn last_refusal(client: &Client, job: &Job) -> String {
    let events: Api<Event> = Api::namespaced(client.clone(), &job.namespace().unwrap_or_default());
    let selector = format!("involvedObject.uid={},reason=FailedCreate", job.uid().unwrap_or_default());
    match events.list(&ListParams::default().fields(&selector)).await {
        Ok(list) => match list.items.into_iter().max_by_key(|it| it.last_timestamp.clone()).and_then(|it| it.message) {
            Some(message) => format!("the cluster refuses them: {message}"),
            None => "it has not made them yet. Run: kubectl describe job".into(),
        },
        Err(error) => format!("its Events cannot be read: {}", explain(&error)),
    }
}
