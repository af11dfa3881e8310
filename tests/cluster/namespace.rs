//! A test's own namespace and operator.

use std::collections::BTreeSet;
use std::sync::Once;
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};
use tablesync::api::{TableSync, TableSyncStatus};
use tokio::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard};

use crate::databases::node_ip;
use crate::programs::{attempt, feed, run, words};
use crate::support::{PASSWORD, SINK_USER, SOURCE_USER, eventually};

pub const INSTALL_FOR_ALL: &str =
    "upgrade --install tablesync charts/tablesync --namespace tablesync-system --create-namespace --set image.tag=dev";

/// An operator for the whole cluster would also act in the other tests' namespaces.
static CLUSTER: RwLock<()> = RwLock::const_new(());

pub struct Namespace {
    pub name: String,
    pub client: Client,
    _turn: Result<RwLockReadGuard<'static, ()>, RwLockWriteGuard<'static, ()>>,
}

impl Namespace {
    pub async fn without_operator(label: &str) -> Self {
        Self::create(label, Ok(CLUSTER.read().await)).await
    }

    /// With no other test running.
    pub async fn alone(label: &str) -> Self {
        Self::create(label, Err(CLUSTER.write().await)).await
    }

    pub async fn with_operator(label: &str) -> Self {
        let namespace = Self::without_operator(label).await;
        namespace.helm_upgrade("");
        namespace
    }

    async fn create(label: &str, turn: Result<RwLockReadGuard<'static, ()>, RwLockWriteGuard<'static, ()>>) -> Self {
        static DEFINITION: Once = Once::new();
        // This also keeps the tests away from whatever cluster a developer's own KUBECONFIG names.
        node_ip();
        DEFINITION.call_once(|| {
            run("helm", &format!("{INSTALL_FOR_ALL} --set replicaCount=0"));
            run("kubectl", "wait --for=condition=Established crd/tablesyncs.tablesync.dev");
        });
        let name = format!("{label}-{:04x}", fastrand::u16(..));
        let metadata = json!({"name": name, "labels": {"pod-security.kubernetes.io/enforce": "restricted"}});
        feed(
            "kubectl",
            "create -f -",
            &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}).to_string(),
        );
        Self { name, client: Client::try_default().await.unwrap(), _turn: turn }
    }

    pub fn helm_upgrade(&self, options: &str) {
        let name = &self.name;
        let values = format!("image.tag=dev,crds.install=false,watchNamespace={name}");
        run(
            "helm",
            &format!("upgrade --install tablesync charts/tablesync --namespace {name} --set {values} {options}"),
        );
    }

    pub fn kubectl(&self, line: &str) -> String {
        run("kubectl", &format!("--namespace {} {line}", self.name))
    }

    pub fn apply(&self, object: &Value) {
        feed("kubectl", &format!("--namespace {} apply -f -", self.name), &object.to_string());
    }

    pub fn apply_login(&self, secret: &str, port: u16, username: &str, password: &str) {
        let data = json!({"host": node_ip(), "port": port.to_string(), "username": username, "password": password});
        self.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": secret}, "stringData": data}));
    }

    pub fn apply_logins(&self, port: u16) {
        self.apply_login("source-login", port, SOURCE_USER, PASSWORD);
        self.apply_login("sink-login", port, SINK_USER, PASSWORD);
    }

    pub async fn sync(&self, name: &str) -> TableSync {
        Api::namespaced(self.client.clone(), &self.name).get(name).await.unwrap()
    }

    /// Waits for a status of the current spec that passes `check`.
    pub async fn status(&self, sync: &str, what: &str, check: impl Fn(&TableSyncStatus) -> bool) -> TableSyncStatus {
        until(what, async || {
            let sync = self.sync(sync).await;
            let status = sync.status.unwrap();
            let passes = Some(status.observed_generation) == sync.metadata.generation && check(&status);
            if passes { Ok(status) } else { Err(serde_json::to_string_pretty(&status).unwrap()) }
        })
        .await
    }

    /// Waits until a condition is true for a reason, and gives its message.
    pub async fn condition(&self, sync: &str, kind: &str, reason: &str) -> String {
        let holds = |status: &TableSyncStatus| {
            status.condition(kind).is_some_and(|it| it.status == "True" && it.reason == reason)
        };
        let status = self.status(sync, &format!("{kind} for {reason}"), holds).await;
        status.condition(kind).unwrap().message.clone()
    }

    pub async fn caught_up(&self, sync: &str) {
        self.condition(sync, "CaughtUp", "CaughtUp").await;
    }

    pub async fn suspend(&self, sync: &str) {
        self.kubectl(&format!(r#"patch tablesync {sync} --type merge --patch {{"spec":{{"suspend":true}}}}"#));
        self.condition(sync, "Ready", "Suspended").await;
    }

    /// Has the API server refuse, in this namespace, the updates of `resource` that fail the CEL expression `rule`.
    pub fn enforce(&self, (group, resource): (&str, &str), rule: &str) {
        let object = |kind: &str, spec: Value| {
            let metadata = json!({"name": self.name});
            json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": metadata, "spec": spec})
        };
        let updates =
            json!({"apiGroups": [group], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": [resource]});
        let here = json!({"matchLabels": {"kubernetes.io/metadata.name": self.name}});
        let policy = json!({
            "matchConstraints": {"resourceRules": [updates], "namespaceSelector": here},
            "validations": [{"expression": rule, "message": "against the house rules"}],
        });
        self.apply(&object("ValidatingAdmissionPolicy", policy));
        let binding = json!({"policyName": self.name, "validationActions": ["Deny"]});
        self.apply(&object("ValidatingAdmissionPolicyBinding", binding));
    }

    /// Like `condition`, but fails if the current spec is called `Stalled` on the way.
    pub async fn reaches_unstalled(&self, sync: &str, kind: &str, reason: &str) {
        let holds = |status: &TableSyncStatus| {
            assert_eq!(status.condition("Stalled").unwrap().status, "False", "{status:#?}");
            status.condition(kind).is_some_and(|it| it.status == "True" && it.reason == reason)
        };
        self.status(sync, &format!("{kind} for {reason}"), holds).await;
    }

    pub async fn pods(&self, selector: &str) -> Vec<Pod> {
        let pods: Api<Pod> = Api::namespaced(self.client.clone(), &self.name);
        pods.list(&ListParams::default().labels(selector)).await.unwrap().items
    }

    /// Waits until exactly `count` pods match, and all of them run.
    pub async fn running(&self, selector: &str, count: usize) -> Vec<Pod> {
        until(&format!("{count} pods run with {selector}"), async || {
            let pods = self.pods(selector).await;
            let runs = |pod: &Pod| {
                pod.metadata.deletion_timestamp.is_none()
                    && pod.status.as_ref().unwrap().phase.as_deref() == Some("Running")
            };
            if pods.len() == count && pods.iter().all(runs) { Ok(pods) } else { Err(format!("{:?}", lives(&pods))) }
        })
        .await
    }

    pub async fn event(&self, reason: &str) -> String {
        until(&format!("an Event tells of {reason}"), async || {
            let notes = self.kubectl(&format!("get events --field-selector reason={reason} -o jsonpath={{..message}}"));
            if notes.is_empty() { Err("there is none".into()) } else { Ok(notes) }
        })
        .await
    }

    pub fn metric(&self, pod: &Pod, name: &str) -> u64 {
        self.try_metric(pod, name).unwrap()
    }

    /// The sum of a metric's series in one pod.
    pub fn try_metric(&self, pod: &Pod, name: &str) -> Result<u64, String> {
        let text = self.fetch(pod, "metrics")?;
        let series = text.lines().filter(|line| line.split(['{', ' ']).next() == Some(name));
        let values = series.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap());
        values.reduce(|a, b| a + b).ok_or(format!("no {name} in {text}"))
    }

    pub fn fetch(&self, pod: &Pod, page: &str) -> Result<String, String> {
        let path = format!("/api/v1/namespaces/{}/pods/{}:8080/proxy/{page}", self.name, pod.name_any());
        attempt("kubectl", &["get", "--raw", &path], "")
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        let kubectl = |line| attempt("kubectl", &words(&format!("--namespace {} {line}", self.name)), "");
        if std::thread::panicking() {
            for line in
                ["get tablesyncs,all -o wide", "logs --prefix --tail 20 --selector app.kubernetes.io/name=tablesync"]
            {
                eprintln!("{}", kubectl(line).unwrap_or_else(|error| error));
            }
        }
        kubectl("delete tablesyncs,deployments --all --wait=false").ok();
    }
}

/// Like `eventually`, at a pace that spares the API server.
pub async fn until<T>(what: &str, mut check: impl AsyncFnMut() -> Result<T, String>) -> T {
    eventually(what, async || {
        let outcome = check().await;
        if outcome.is_err() {
            tokio::time::sleep(Duration::from_millis(300)).await;
        }
        outcome
    })
    .await
}

/// Each pod's name and restarts: equal only if the same processes still run.
pub fn lives(pods: &[Pod]) -> BTreeSet<(String, i32)> {
    let restarts = |pod: &Pod| Some(pod.status.as_ref()?.container_statuses.as_ref()?.first()?.restart_count);
    pods.iter().map(|pod| (pod.name_any(), restarts(pod).unwrap_or_default())).collect()
}

/// Runs `ctr tasks ACTION` on a pod's container, behind the kubelet's back.
pub fn task(action: &str, pod: &Pod) -> Result<String, String> {
    let statuses = pod.status.as_ref().unwrap().container_statuses.as_ref().unwrap();
    let id = statuses[0].container_id.as_ref().unwrap().trim_start_matches("containerd://");
    attempt("ctr", &words(&format!("--namespace k8s.io tasks {action} {id}")), "")
}

/// A sync of the table `items` of each source's database.
pub fn manifest(name: &str, sources: &[(&str, &str)], sink: &str) -> Value {
    let source = |(name, database): &(&str, &str)| {
        let tables = json!([{"name": format!("{database}.items")}]);
        json!({"name": name, "mysql": {"secretRef": {"name": "source-login"}}, "tables": tables})
    };
    let sink =
        json!({"mysql": {"database": sink, "secretRef": {"name": "sink-login"}}, "sourceColumn": {"name": "origin"}});
    let spec = json!({"sources": sources.iter().map(source).collect::<Value>(), "sink": sink});
    json!({"apiVersion": "tablesync.dev/v1alpha1", "kind": "TableSync", "metadata": {"name": name}, "spec": spec})
}
