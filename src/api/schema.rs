//! The resource's definition, and a check of values against the bounds that it states.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSON, JSONSchemaProps, JSONSchemaPropsOrArray, JSONSchemaPropsOrBool,
};
use kube::CustomResourceExt;
use regex::Regex;
use serde_json::{Value, json};

use super::TableSync;

pub const DNS_LABEL: &str = "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$";
pub const DURATION: &str = r"^([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+$";
pub const LSN: &str = "^[0-9A-Fa-f]{1,8}/[0-9A-Fa-f]{1,8}$";
pub const QUANTITY: &str = r"^([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$";
pub const SECRET_KEY: &str = r"^\.?[-_a-zA-Z0-9][-._a-zA-Z0-9]*$";
pub const SECRET_NAME: &str = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$";
pub const SLOT_NAME: &str = "^[a-z0-9_]+$";
pub const TABLE_NAME: &str = r"^[^.]+\..+$";
pub const TEMPLATE: &str = r"^([^$]|\$+[^$({]|\$+\((source|database|table)\))*\$*$";

static PATTERNS: LazyLock<HashMap<&str, (Regex, &str)>> = LazyLock::new(|| {
    let meanings = [
        (DNS_LABEL, "must be a DNS label: lowercase letters, digits and inner hyphens"),
        (DURATION, "must be a duration such as 30s or 1m30s"),
        (LSN, "must be an LSN such as 16/B374D848"),
        (QUANTITY, "must be a quantity such as 500m or 1Gi"),
        (SECRET_KEY, "must be a Secret's key: letters, digits, '-', '_' and '.'"),
        (SECRET_NAME, "must be a Secret's name: lowercase letters, digits, and inner '-' or '.'"),
        (SLOT_NAME, "must be a slot's name: lowercase letters, digits and '_'"),
        (TABLE_NAME, "must have the form database.table"),
        (TEMPLATE, "may use only the variables $(source), $(database) and $(table)"),
    ];
    let compile = |(pattern, meaning)| (pattern, (Regex::new(pattern).expect("a valid constant"), meaning));
    meanings.into_iter().map(compile).collect()
});

static SPEC: LazyLock<JSONSchemaProps> =
    LazyLock::new(|| root_property(&mut definition(), "spec").expect("the resource has a spec").clone());

pub fn definition() -> CustomResourceDefinition {
    let mut definition = TableSync::crd();
    // Flux takes a resource with no status for healthy.
    if let Some(status) = root_property(&mut definition, "status") {
        status.default = Some(JSON(json!({"observedGeneration": -1})));
    }
    definition
}

fn root_property<'a>(definition: &'a mut CustomResourceDefinition, name: &str) -> Option<&'a mut JSONSchemaProps> {
    let version = definition.spec.versions.first_mut()?;
    version.schema.as_mut()?.open_api_v3_schema.as_mut()?.properties.as_mut()?.get_mut(name)
}

/// Where a spec is out of the bounds that the `schemars` attributes of its types state.
pub fn violations(spec: &Value) -> Vec<String> {
    let mut found = Vec::new();
    walk(&SPEC, spec, "spec", &mut found);
    found
}

fn walk(schema: &JSONSchemaProps, value: &Value, path: &str, found: &mut Vec<String>) {
    found.extend(violation(schema, value).map(|message| format!("{path}: {message}")));
    for (name, field) in value.as_object().into_iter().flatten() {
        let property = match &schema.additional_properties {
            Some(JSONSchemaPropsOrBool::Schema(any)) => Some(&**any),
            _ => schema.properties.as_ref().and_then(|properties| properties.get(name)),
        };
        if let Some(property) = property {
            walk(property, field, &format!("{path}.{name}"), found);
        }
    }
    if let (Value::Array(items), Some(JSONSchemaPropsOrArray::Schema(item_schema))) = (value, &schema.items) {
        for (index, item) in items.iter().enumerate() {
            walk(item_schema, item, &format!("{path}[{index}]"), found);
        }
    }
}

fn violation(schema: &JSONSchemaProps, value: &Value) -> Option<String> {
    match value {
        Value::Number(number) => {
            let number = number.as_f64()?;
            let low = schema.minimum.filter(|minimum| number < *minimum).map(|it| format!("must be at least {it}"));
            low.or_else(|| schema.maximum.filter(|maximum| number > *maximum).map(|it| format!("must be at most {it}")))
        }
        Value::String(text) => wrong_size(text.chars().count(), schema.min_length, schema.max_length, "characters")
            .or_else(|| {
                let (pattern, meaning) = PATTERNS.get(schema.pattern.as_deref()?)?;
                (!pattern.is_match(text)).then(|| format!("{text:?} {meaning}"))
            }),
        Value::Array(items) => wrong_size(items.len(), schema.min_items, schema.max_items, "entries")
            .or_else(|| repeated(schema, items).map(|key| format!("{key} is listed twice"))),
        Value::Object(entries) => wrong_size(entries.len(), None, schema.max_properties, "entries"),
        Value::Null | Value::Bool(_) => None,
    }
}

fn wrong_size(size: usize, least: Option<i64>, most: Option<i64>, unit: &str) -> Option<String> {
    let size = i64::try_from(size).unwrap_or(i64::MAX);
    match (least, most) {
        (Some(1), _) if size == 0 => Some("must not be empty".into()),
        (Some(least), _) if size < least => Some(format!("must have at least {least} {unit}")),
        (_, Some(most)) if size > most => Some(format!("must have at most {most} {unit}")),
        _ => None,
    }
}

fn repeated(schema: &JSONSchemaProps, items: &[Value]) -> Option<String> {
    schema.x_kubernetes_list_type.as_ref().filter(|kind| *kind != "atomic")?;
    let key = |item: &Value| match &schema.x_kubernetes_list_map_keys {
        Some(names) => names.iter().map(|name| item[name].to_string()).collect(),
        None => item.to_string(),
    };
    let mut seen = HashSet::new();
    items.iter().map(key).find(|key| !seen.insert(key.clone()))
}

pub fn is_object_name(name: &str) -> bool {
    name.len() <= 253 && PATTERNS[SECRET_NAME].0.is_match(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn patterns(schema: &Value) -> Vec<&str> {
        let inner = schema.as_object().into_iter().flat_map(|fields| fields.values()).flat_map(patterns);
        schema["pattern"].as_str().into_iter().chain(inner).collect()
    }

    #[test]
    fn each_pattern_of_the_definition_is_checked() {
        let spec = json!(*SPEC);
        assert_eq!(HashSet::<_>::from_iter(patterns(&spec)), PATTERNS.keys().copied().collect());
    }
}
