//! Manifests at and past the limits, and random ones.

use serde_json::{Value, json};

use super::manifest::{Manifest, to_yaml};
use super::{TableSync, TableSyncSpec, validate};
use crate::model::fuzz::{mutated, on_small_stack, soup};
use crate::model::limits::{self, MB};
use crate::model::{Reason, TableName};
use crate::transform::Router;

const EXAMPLE: &str = include_str!("../../examples/consolidate.yaml");

fn read(text: &str) -> Result<Vec<TableSync>, String> {
    let syncs = Manifest::parse(text).and_then(|manifest| manifest.secrets().and_then(|_| manifest.syncs()));
    syncs.inspect_err(|problem| assert_eq!(problem.reason, Reason::InvalidSpec)).map_err(|problem| problem.message)
}

#[track_caller]
fn refused(text: &str, words: &str) {
    let message = read(text).unwrap_err();
    assert!(message.contains(words) && message.len() < 1000, "no {words:?} in: {message:.1000}");
}

fn example() -> Value {
    serde_json::to_value(&read(EXAMPLE).unwrap()[0].spec).unwrap()
}

fn checked(spec: Value) -> Result<TableSyncSpec, String> {
    let spec = serde_json::from_value(spec).map_err(|error| error.to_string())?;
    validate(&spec).map(|()| spec).map_err(|problem| problem.message)
}

fn with_tables(tables: impl Iterator<Item = Value>) -> Result<TableSyncSpec, String> {
    let mut spec = example();
    spec["sources"][0]["tables"] = tables.collect();
    checked(spec)
}

#[test]
fn nesting_is_refused_past_its_limit_in_every_spelling() {
    on_small_stack(|| {
        for opening in ["[", "{", "{a: ", "- ", "? ", "[\"]\", ", "[ # ]\n", "!a [", "- ? "] {
            for start in ["", "kind: A\n---\n", "# a\u{2028}"] {
                refused(&format!("{start}{}", opening.repeat(100_000)), "limit of 100 levels");
            }
        }
        let nested = |depth| format!("kind: A\na: &a {}{}\n", "[".repeat(depth), "]".repeat(depth));
        assert!(read(&nested(limits::NESTING - 1)).is_ok());
        refused(&nested(limits::NESTING), "line 2: nests deeper");
        refused(&(nested(limits::NESTING - 1) + "b: [*a]"), "line 3: nests deeper");
        refused(&format!("kind: A\na: \"b\"# c\n\t\nd: @\ne: {}", "[".repeat(100_000)), "not valid YAML");
    });
}

#[test]
fn aliases_count_as_what_they_name() {
    let doubling =
        |line: fn(usize) -> String| format!("kind: A\na0: &a0 {{k: v}}\n{}", (1..60).map(line).collect::<String>());
    let repeated = |value: String| format!("kind: A\na: &a {value}\nb: [{}]", "*a,".repeat(20_000));
    for text in [
        doubling(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)),
        doubling(|n| format!("a{n}: &a{n} {{<<: [*a{0}, *a{0}]}}\n", n - 1)),
        repeated("x".repeat(100_000)),
        repeated(format!("0.{}1", "0".repeat(100_000))),
        repeated(format!("!{} x", "t".repeat(100_000))),
        format!("---\nkind: A\na: &a {}\nb: [{}]\n", "x".repeat(10_000), "*a,".repeat(1000)).repeat(10),
    ] {
        refused(&text, "limit of 64 MB");
    }
    refused("kind: A\na: &a [*a]", "line 2: an alias stands inside");
    refused("kind: A\na: &a 1\nb: &a 2\nc: *a\nd: &d 3", "line 4: an alias names an anchor that is defined twice");
}

#[test]
fn a_file_that_is_too_large_is_refused_unread() {
    refused(&" ".repeat(limits::MANIFEST_BYTES + 1), "limit of 8 MB");
    let directives: Vec<_> = (0..100_000).map(|n| format!("%TAG !a{n}! x")).collect();
    refused(&directives.join("\n"), "limit of 100 %TAG directives");
}

#[test]
fn a_merged_mapping_may_itself_merge() {
    let logins = "[{name: a, mysql: &a {secretRef: {name: one}, port: 1}, tables: &t [{name: a.b}]},
        {name: b, mysql: &b {<<: *a, port: 2}, tables: *t}, {name: c, mysql: {host: h, <<: *b}, tables: *t}]";
    let (head, rest) = EXAMPLE.split_once("sources:").unwrap();
    let text = format!("{head}sources: {logins}\n  sink:{}", rest.split_once("  sink:").unwrap().1);
    let last = read(&text).unwrap().remove(0).spec.sources.remove(2).mysql.unwrap();
    assert_eq!((last.secret_ref.name.as_str(), last.port, last.host.as_deref()), ("one", Some(2), Some("h")));
}

#[test]
fn patterns_are_limited_together_and_far_above_real_ones() {
    let patterns = |count, rest: &'static str| (0..count).map(move |n| json!({"pattern": format!("shop_{n}{rest}")}));
    let message = with_tables(patterns(1000, r"\.\w{1,64}")).unwrap_err();
    assert!(
        message.contains("].pattern: takes the sync's patterns past the limit") && !message.contains('\n'),
        "{message}"
    );
    with_tables(patterns(5000, r"_\d+\.\w+")).unwrap();
    with_tables(patterns(1000, r"\.[a-z0-9_]{1,64}")).unwrap();
    with_tables((0..1000).map(|_| json!({"pattern": r"\w{1,64}\.\w{1,64}"}))).unwrap();
}

#[test]
fn what_is_copied_for_each_source_or_table_is_limited() {
    let with_tolerations = |count| {
        let mut spec = example();
        let source =
            |n| json!({"name": format!("s{n}"), "mysql": spec["sources"][0]["mysql"], "tables": [{"name": "a.b"}]});
        spec["sources"] = (0..100).map(source).collect();
        spec["worker"]["tolerations"] = json!(vec![json!({"key": "k"}); count]);
        checked(spec)
    };
    with_tolerations(200).unwrap();
    assert!(with_tolerations(5000).unwrap_err().contains("limit of 16 MB"));
    let query = format!("SELECT *, '{}' AS sources FROM t", "$(table)".repeat(1000));
    let message = with_tables([json!({"name": "a.b", "query": query})].into_iter()).unwrap_err();
    assert!(message.contains("limit of 256 characters"), "{message}");
}

#[test]
fn the_reference_states_the_limits() {
    let reference = include_str!("../../docs/reference.md").split_once("## Limits").unwrap().1.replace(',', "");
    let sizes = [limits::MANIFEST_BYTES, limits::EXPANDED_MANIFEST_BYTES, limits::COPIED_BYTES, limits::JOB_BYTES];
    let sizes = sizes.into_iter().chain([limits::EXPANDED_JOB_BYTES]).map(|bytes| format!("| {} MB", bytes / MB));
    let counts = [limits::NESTING, limits::PATTERN_STATES, limits::ALL_PATTERN_STATES, limits::QUERY_OPERATORS];
    let counts = counts.into_iter().chain([limits::QUERY_DEPTH, limits::JOB_PLUGINS, limits::JOB_OPTIONS]);
    for limit in sizes.chain(counts.map(|count| format!(" {count} "))) {
        assert!(reference.contains(&limit), "{limit}");
    }
}

#[test]
fn a_damaged_manifest_is_refused_or_reads_as_it_prints() {
    let pieces = [
        "[",
        "]",
        "{",
        "}",
        ": ",
        "- ",
        "? ",
        ",",
        "\n",
        "\n  ",
        "\t",
        "\r",
        "&a ",
        "*a",
        "<<: ",
        "!t ",
        "!!binary ",
        "|\n",
        ">-",
        "\"",
        "'",
        "\\",
        " #",
        "\n---\n",
        "\n...\n",
        "%TAG ",
        "~",
        "1e999",
        "-1",
        "é",
        "\u{85}",
        "\u{feff}",
        "\0",
    ];
    let body = &EXAMPLE[EXAMPLE.find("apiVersion").unwrap()..];
    let (mut random, mut accepted) = (fastrand::Rng::with_seed(2), 0);
    for round in 0..2000 {
        let text = if round % 4 == 0 { soup(&mut random, &pieces, 12) } else { mutated(&mut random, body, &pieces) };
        for sync in read(&text).unwrap_or_default() {
            assert_eq!(read(&to_yaml(&sync).unwrap()).unwrap()[0].spec, sync.spec, "{text}");
            accepted += 1;
        }
    }
    assert!(accepted > 10, "{accepted}");
}

#[test]
fn a_duration_or_quantity_that_is_accepted_is_in_range_and_reaches_the_worker() {
    let numbers = ["0", "1", "30", "0.5", ".5", "1.", "-1", "+1", "1e3", "9999999999999999999999", "0.0000000001", ""];
    let units = ["ns", "us", "µs", "ms", "s", "s", "m", "m", "h", "d", "Gi", "k", "e9", " ", ""];
    let (mut random, mut accepted, example) = (fastrand::Rng::with_seed(3), [0; 3], example());
    for round in 0..1500 {
        let part = |_| soup(&mut random, &numbers, 2) + &soup(&mut random, &units, 1);
        let text: String = (0..=round % 2).map(part).collect();
        let mut spec = example.clone();
        match round % 3 {
            0 => spec["sink"]["mysql"]["connectTimeout"] = json!(text),
            1 => spec["verify"] = json!({"interval": text}),
            _ => spec["worker"]["resources"] = json!({"limits": {"cpu": text}}),
        }
        let Ok(spec) = checked(spec) else { continue };
        accepted[round % 3] += 1;
        let packed = super::pack(&super::Assignment::new("a", "b", &spec, &spec.sources[0])).unwrap();
        let (super::Assignment { spec: mut arrived, .. }, knobs): (_, super::Knobs) = super::unpack(&packed).unwrap();
        knobs.swap(&mut arrived, 0);
        validate(&arrived).unwrap();
        let timeout = std::time::Duration::from(arrived.sink.connection().connect_timeout);
        assert!(!timeout.is_zero() && timeout.as_secs() <= 3600 && !text.starts_with('-'), "{text}");
    }
    assert!(accepted.iter().all(|count| *count > 10), "{accepted:?}");
}

#[test]
fn a_template_that_is_accepted_has_each_variable_filled_in() {
    let pieces = ["$(table)", "$(source)", "$(database)", "$(tabel)", "$", "(", ")", "{", "}", "table", "_", "店"];
    let (mut random, mut accepted) = (fastrand::Rng::with_seed(4), 0);
    for _ in 0..300 {
        let template = soup(&mut random, &pieces, 5);
        let Ok(spec) = with_tables([json!({"name": "d.t", "target": template})].into_iter()) else { continue };
        let route = Router::new(spec.into(), 0).unwrap().route(&TableName::new("d", "t")).unwrap();
        let expected = template.replace("$(table)", "t").replace("$(source)", "source1").replace("$(database)", "d");
        assert_eq!(route.options.share.target.table, expected);
        assert!(!expected.contains("$(") && !expected.contains("${"), "{template}");
        accepted += 1;
    }
    assert!(accepted > 50, "{accepted}");
}
