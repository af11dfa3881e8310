//! Reads the YAML that `kubectl apply` takes. No other module uses `serde_yaml`.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::Resource;
use regex::Regex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_yaml::Value;

use super::validate::report;
use super::{TableSync, validate};
use crate::model::limits::{MANIFEST_BYTES, MB};
use crate::model::{Problem, Reason, Result};

/// The documents of one file, with `List`s opened.
pub struct Manifest(Vec<Value>);

impl Manifest {
    pub fn parse(file: &(impl AsRef<[u8]> + ?Sized)) -> Result<Self> {
        if file.as_ref().len() > MANIFEST_BYTES {
            return Err(invalid(format!("is larger than the limit of {} MB. Split the file", MANIFEST_BYTES / MB)));
        }
        // Files that were joined keep their byte-order marks.
        let text = decode(file.as_ref())?.replace("\n\u{feff}", "\n");
        super::extent::check_yaml(&text)?;
        let mut objects = Vec::new();
        for document in serde_yaml::Deserializer::from_str(&text) {
            let mut value = Value::deserialize(document).map_err(|error| syntax_problem(&error, &text))?;
            merge_keys(&mut value).map_err(|error| syntax_problem(&error, &text))?;
            drop_nulls(&mut value);
            collect(value, &mut objects)?;
        }
        Ok(Self(objects))
    }

    /// Each is valid, and has a name and a namespace.
    pub fn syncs(&self) -> Result<Vec<TableSync>> {
        let read = |object| read_sync(object).map_err(|problem| problem.about(subject(object)));
        self.of_kind("TableSync").map(read).collect()
    }

    pub fn secrets(&self) -> Result<Vec<Secret>> {
        let read = |object| read_secret(object).map_err(|problem| problem.about(subject(object)));
        self.of_kind("Secret").map(read).collect()
    }

    fn of_kind(&self, kind: &'static str) -> impl Iterator<Item = &Value> {
        self.0.iter().filter(move |object| object["kind"] == kind)
    }
}

/// It has no `Debug`, so that it cannot reach a log.
pub struct Secret {
    pub namespace: String,
    pub name: String,
    pub data: BTreeMap<String, Vec<u8>>,
}

/// The text of a file: UTF-8, or what its byte-order mark says, as for kubectl.
pub fn decode(file: &[u8]) -> Result<Cow<'_, str>> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(file);
    let is_wrong = |letter: char| letter == '\0' || (is_malformed && letter == char::REPLACEMENT_CHARACTER);
    match text.lines().position(|line| line.contains(is_wrong)) {
        Some(index) => Err(invalid(format!("line {}: not UTF-8 text. Save the file as UTF-8", index + 1))),
        None => Ok(text),
    }
}

pub fn to_yaml(value: &impl Serialize) -> Result<String> {
    // kubectl reads YAML 1.1, in which these are booleans and numbers unless they are quoted.
    static AMBIGUOUS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?m)^( *(?:- )?(?:- |\w+: ))((?i:y|n|yes|no|on|off)|[-+.]?[0-9][0-9.]*_[0-9._]*)$")
            .expect("the pattern is valid")
    });
    let text = serde_yaml::to_string(value).map_err(|error| invalid(error.to_string()))?;
    let quoted = AMBIGUOUS.replace_all(&text, "$1'$2'").into_owned();
    // A line inside a longer text can look the same, and must stay as it is.
    let read = |text: &str| serde_yaml::from_str::<Value>(text).ok();
    Ok(if quoted == text || read(&quoted) == read(&text) { quoted } else { text })
}

fn invalid(message: impl Into<String>) -> Problem {
    Reason::InvalidSpec.because(message)
}

fn subject(object: &Value) -> String {
    let words = [&object["kind"], &object["metadata"]["name"]];
    words.into_iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" ")
}

fn syntax_problem(error: &serde_yaml::Error, text: &str) -> Problem {
    let message = error.to_string();
    // These two quote the value, which may be a password.
    if message.contains("invalid type") || message.contains("invalid value") {
        let place = error.location().map(|at| format!(" on line {}", at.line())).unwrap_or_default();
        return invalid(format!("not valid YAML: a value{place} needs quotes"));
    }
    let Some(number) = error.location().map(|at| at.line()) else {
        return invalid(format!("not valid YAML: {message}"));
    };
    // The library leaves out a place at the very start.
    let place = if message.contains(" at line ") { String::new() } else { format!(" at line {number}") };
    // What cannot be seen in an editor. It often trips the parser only on the next line.
    let mut lines = text.lines().zip(1..).take(number).skip(number.saturating_sub(2));
    let hint = lines.find_map(|(line, number)| {
        if line.trim_start_matches(' ').starts_with('\t') {
            return Some(format!(". Line {number} is indented with a tab: use spaces"));
        }
        line.contains('\u{a0}').then(|| format!(". Line {number} has a no-break space: use a plain one"))
    });
    let joined =
        message.contains("duplicate entry with key \"apiVersion\"").then(|| ". Put --- between objects".into());
    invalid(format!("not valid YAML: {message}{place}{}", hint.or(joined).unwrap_or_default()))
}

/// From the inside out, since the library leaves the `<<` of a mapping that is itself merged.
fn merge_keys(value: &mut Value) -> Result<(), serde_yaml::Error> {
    match value {
        Value::Mapping(fields) => {
            fields.values_mut().try_for_each(merge_keys)?;
            let Some(merged) = fields.shift_remove("<<") else { return Ok(()) };
            let mut base = Value::Mapping([("<<".into(), merged)].into_iter().collect());
            base.apply_merge()?;
            for (name, field) in base.as_mapping_mut().map(std::mem::take).unwrap_or_default() {
                fields.entry(name).or_insert(field);
            }
            Ok(())
        }
        Value::Sequence(items) => items.iter_mut().try_for_each(merge_keys),
        _ => Ok(()),
    }
}

/// The API server takes a field with no value for absent.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Mapping(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Sequence(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

fn collect(mut value: Value, objects: &mut Vec<Value>) -> Result<()> {
    match (value["kind"].as_str(), value["items"].as_sequence()) {
        (Some(kind), Some(_)) if kind.ends_with("List") => {
            let items = value["items"].as_sequence_mut().map(std::mem::take).unwrap_or_default();
            return items.into_iter().try_for_each(|item| collect(item, objects));
        }
        // Other kinds are passed over, but a misspelt sync must not be.
        (Some(kind), _) if kind != "TableSync" && value["apiVersion"] == *TableSync::api_version(&()) => {
            return Err(invalid("kind: must be TableSync").about(subject(&value)));
        }
        (Some(_), _) => objects.push(value),
        (None, _) if value.is_null() => {}
        (None, _) => return Err(invalid("a document has no kind. Each must be a Kubernetes object")),
    }
    Ok(())
}

/// `explain` words a value of the wrong type. The library's own words quote the value.
fn read_strictly<T: DeserializeOwned>(object: &Value, explain: fn(&serde_yaml::Error) -> String) -> Result<T> {
    let mut unknown = Vec::new();
    let mut note = |path: serde_ignored::Path| unknown.push(format!("{}: unknown field", field_path(&path)));
    let read = serde_path_to_error::deserialize(serde_ignored::Deserializer::new(object, &mut note));
    // A misspelt field is often also a missing one, so say both.
    let read = read.map_err(|error| match error.path().to_string().as_str() {
        "." => explain(error.inner()),
        path => format!("{path}: {}", explain(error.inner())),
    });
    match read {
        Ok(value) if unknown.is_empty() => Ok(value),
        other => Err(report(unknown.into_iter().chain(other.err()).collect())),
    }
}

fn field_path(path: &serde_ignored::Path) -> String {
    use serde_ignored::Path;
    match path {
        Path::Root => String::new(),
        Path::Map { parent: Path::Root, key } => key.clone(),
        Path::Map { parent, key } => format!("{}.{key}", field_path(parent)),
        Path::Seq { parent, index } => format!("{}[{index}]", field_path(parent)),
        Path::Some { parent } | Path::NewtypeStruct { parent } | Path::NewtypeVariant { parent } => field_path(parent),
    }
}

fn identity(metadata: &ObjectMeta) -> Result<(String, String)> {
    let given = |text: &Option<String>| text.clone().filter(|text| !text.is_empty());
    let name = given(&metadata.name).ok_or_else(|| invalid("metadata.name: must be set"))?;
    Ok((given(&metadata.namespace).unwrap_or_else(|| "default".into()), name))
}

fn read_sync(object: &Value) -> Result<TableSync> {
    let version = TableSync::api_version(&());
    if object["apiVersion"] != *version {
        return Err(invalid(format!("apiVersion: must be {version}")));
    }
    let mut object = object.clone();
    if let Some(fields) = object.as_mapping_mut() {
        fields.retain(|name, _| !matches!(name.as_str(), Some("apiVersion" | "kind" | "status")));
    }
    let mut sync: TableSync = read_strictly(&object, ToString::to_string)?;
    let (namespace, name) = identity(&sync.metadata)?;
    // The name is the sync's identity in the ledger, so it must also be one that a cluster would take.
    if !super::schema::is_object_name(&name) {
        return Err(invalid("metadata.name: must be at most 253 lowercase letters, digits, and inner '-' or '.'"));
    }
    sync.metadata.namespace = Some(namespace);
    validate(&sync.spec)?;
    Ok(sync)
}

fn read_secret(object: &Value) -> Result<Secret> {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Fields {
        metadata: ObjectMeta,
        data: BTreeMap<String, Value>,
        string_data: BTreeMap<String, Value>,
    }

    let mut object = object.clone();
    if let Some(fields) = object.as_mapping_mut() {
        fields.retain(|name, _| !matches!(name.as_str(), Some("apiVersion" | "kind" | "type" | "immutable")));
    }
    let fields: Fields = read_strictly(&object, |_| "has the wrong type".into())?;
    let text = |section: &str, key: &str, value: Value| match value {
        Value::String(text) => Ok(text),
        _ => Err(invalid(format!("{section}.{key}: must be a string. Put the value in quotes"))),
    };
    let mut data = BTreeMap::new();
    for (key, value) in fields.data {
        let encoded = text("data", &key, value)?.replace(['\r', '\n'], "");
        let advice = |_| invalid(format!("data.{key}: not base64. Encode the value, or move it to stringData"));
        let decoded = STANDARD.decode(encoded).map_err(advice)?;
        data.insert(key, decoded);
    }
    for (key, value) in fields.string_data {
        let value = text("stringData", &key, value)?;
        data.insert(key, value.into_bytes());
    }
    let (namespace, name) = identity(&fields.metadata)?;
    Ok(Secret { namespace, name, data })
}

#[cfg(test)]
mod tests {
    use super::*;

    const SYNC: &str = include_str!("../../examples/consolidate.yaml");
    const SECRET: &str = "kind: Secret\nmetadata:\n  name: login\nstringData:\n  password: |-\n    pä\n    密\n";

    fn read(file: &[u8]) -> Result<String, String> {
        let objects = Manifest::parse(file).and_then(|manifest| Ok((manifest.syncs()?, manifest.secrets()?)));
        let (syncs, secrets) = objects.map_err(|problem| problem.message)?;
        Ok(format!("{:?} {:?}", syncs[0].spec, secrets[0].data))
    }

    #[test]
    fn ways_of_saving_a_manifest_read_the_same() {
        let clean = format!("{SYNC}---\n{SECRET}").replace("source1.orders", "店.订单");
        let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
        let files = [
            windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            windows.into_bytes(),
            clean.replace("---\n", "---\n\u{feff}").into_bytes(),
            format!("---\n# 注释\n---\nkind: Namespace\n--- # next\n{clean}...\n---\n").into_bytes(),
        ];
        let expected = read(clean.as_bytes()).unwrap();
        assert!(expected.contains("店.订单"));
        for file in files {
            assert_eq!(read(&file).unwrap(), expected);
        }
    }

    #[test]
    fn a_broken_manifest_fails_with_its_line_and_cause() {
        let cases: [(&[u8], _); 6] = [
            (b"kind: A\n# caf\xe9\n", "line 2: not UTF-8"),
            (b"k\0i\0n\0d\0", "line 1: not UTF-8"),
            (b"```yaml\nkind: A\n```", "at line 1"),
            (b"kind: A\nspec:\n\tx: 1\n", "Line 3 is indented with a tab"),
            ("apiVersion:\u{a0}v1\nkind: A\n".as_bytes(), "Line 1 has a no-break space"),
            (b"apiVersion: v1\nkind: A\napiVersion: v1\n", "Put --- between objects"),
        ];
        for (file, words) in cases {
            let message = read(file).unwrap_err();
            assert!(message.contains(words), "{message}");
        }
    }

    #[test]
    fn text_that_kubectl_would_take_for_something_else_is_quoted() {
        let value = serde_json::json!({"a": "no", "b": ["Y", "1_000", "note", 10]});
        assert_eq!(to_yaml(&value).unwrap(), "a: 'no'\nb:\n- 'Y'\n- '1_000'\n- note\n- 10\n");
        assert_eq!(to_yaml(&serde_json::json!({"a": "x\n- no"})).unwrap(), "a: |-\n  x\n  - no\n");
    }
}
