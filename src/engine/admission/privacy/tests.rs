use serde_json::json;

use super::*;
use crate::api::TableSyncSpec;
use crate::model::TableName;
use crate::transform::Router;

/// A column whose name starts with `n` is a number, and any other is JSON.
fn table(columns: &str) -> TableDefinition {
    let column = |name: &str| {
        let kind = if name.starts_with('n') { "Double" } else { "Json" };
        json!({"name": name, "kind": kind, "nullable": true, "generated": false, "optional": true})
    };
    let (name, columns) = (TableName::new("d", "t"), columns.split(' ').map(column).collect::<Vec<_>>());
    let table = json!({"name": name, "columns": columns, "indexes": [], "collation": "", "transactional": true});
    serde_json::from_value(table).unwrap()
}

fn route(mut entry: serde_json::Value, revision: i64) -> Route {
    entry["name"] = json!("d.t");
    let server = json!({"host": "h", "secretRef": {"name": "s"}});
    let spec = json!({"sources": [{"name": "s", "mysql": server, "tables": [entry]}], "sink": {"mysql": server}});
    let spec: TableSyncSpec = serde_json::from_value(spec).unwrap();
    Route { revision, ..Router::new(spec.into(), 0).unwrap().route(&TableName::new("d", "t")).unwrap() }
}

fn excluding_secret(revision: i64) -> Route {
    route(json!({"excludeColumns": ["secret"]}), revision)
}

fn setup(route: &Route) -> TableSetup {
    let definition = table("n1 public secret");
    let setup =
        json!({"shape": route.options, "settings": route.settings, "definition": definition, "keeps_rows": false});
    serde_json::from_value(setup).unwrap()
}

fn renamed(from: &str, to: &str) -> ColumnChange {
    ColumnChange::Changed { from: from.into(), to: to.into() }
}

#[test]
fn the_trail_follows_a_column_through_any_number_of_names() {
    let route = excluding_secret(0);
    let mut setup = setup(&route);
    let added = |name: &str| ColumnChange::Added(name.into());
    setup.trail = extend_trail(&setup, &[added("extra")]);
    assert_eq!(find_exposure(&setup, &table("n1 public secret extra"), &route), None);
    setup.trail = extend_trail(&setup, &[renamed("SECRET", "old"), added("secret")]);
    setup.trail = extend_trail(&setup, &[ColumnChange::Dropped("public".into()), renamed("old", "public")]);
    let exposure = find_exposure(&setup, &table("n1 public secret"), &excluding_secret(9));
    assert_eq!(exposure, Some(Exposure::Certain("public".into())));
}

#[test]
fn with_no_trail_only_a_column_that_could_have_the_values_is_questioned() {
    let (excluding, selecting) = (excluding_secret(0), route(json!({"query": "SELECT n1, public FROM t"}), 0));
    for (route, columns, suspect) in [
        (&excluding, "n1 public secret", None),
        (&excluding, "n1 public secret n2", None),
        (&excluding, "n1 secret", None),
        (&excluding, "n1 public old secret", Some("old")),
        (&excluding, "n1 public n2 secret", Some("n2")),
        (&excluding, "n1 public secret old", Some("old")),
        (&excluding, "n1 secret public", Some("public")),
        (&selecting, "n1 public old secret", None),
        (&selecting, "n1 public", Some("public")),
    ] {
        let expected = suspect.map(|name| Exposure::Possible(vec![name.into()]));
        assert_eq!(find_exposure(&setup(route), &table(columns), route), expected, "{columns}");
    }
}

#[test]
fn only_a_revision_that_rises_after_the_question_answers_it() {
    let (asked_early, after) = (excluding_secret(1), table("n1 public secret old"));
    let mut setup = setup(&asked_early);
    setup.trail = find_exposure(&setup, &after, &asked_early).unwrap().hold(&setup, &asked_early, 0).1;
    assert!(find_exposure(&setup, &after, &asked_early).is_some());
    assert_eq!(find_exposure(&setup, &after, &excluding_secret(2)), None);
    assert!(find_exposure(&setup, &table("n1 public secret old older"), &excluding_secret(2)).is_some());
}
