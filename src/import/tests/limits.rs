//! Jobs at and past the limits, and random ones.

use super::{EXAMPLE, LOGIN, import, job, refused, try_import, with_queries};
use crate::import::context::Context;
use crate::import::resolve::{Content, Node, resolve};
use crate::import::{Variables, seatunnel};
use crate::model::fuzz::{mutated, on_small_stack, soup};

fn lines(count: usize, line: impl Fn(usize) -> String) -> String {
    (1..=count).map(line).collect::<Vec<_>>().join("\n") + "\n"
}

#[test]
fn nesting_is_refused_past_its_limit_in_every_spelling() {
    on_small_stack(|| {
        for text in [
            "a {".repeat(20_000),
            format!("a = {}", "[".repeat(20_000)),
            format!("{}a = 1", "a.".repeat(20_000)),
            format!("a = ${{{}a}}", "a.".repeat(20_000)),
            format!("{}{}", format!("{}a {{", "a.".repeat(20)).repeat(20), "}".repeat(20)),
            lines(20_000, |n| format!("a{n} = ${{a{}}}", n + 1)),
            format!("a0 = 1\n{}", lines(200, |n| format!("a{n} = [${{a{}}}]", n - 1))),
            format!("a = 1\n{}", lines(20_000, |_| "a = ${a}".into())),
        ] {
            refused(text, "limit of 100 levels");
        }
        // Each level is defined three times.
        let deep = lines(3, |n| format!("debezium.{}k{n} = 1", "a.".repeat(90)));
        import(job(&deep, "")).notes("a.k3 is dropped");
    });
}

#[test]
fn what_multiplies_is_refused_at_the_size_of_the_job_written_out() {
    let names = format!("table-names = [{}]", lines(2000, |n| format!("shop.t{n}")));
    let long = "x".repeat(100_000);
    for text in [
        format!("a0 = x\n{}", lines(40, |n| format!("a{n} = ${{a{0}}}${{a{0}}}", n - 1))),
        format!("a0 = []\n{}", lines(40, |n| format!("a{n} = [${{a{0}}}, ${{a{0}}}]", n - 1))),
        format!("a = x\n{}", lines(40, |_| "a = ${a}${a}".into())),
        format!("a = {long}\nb = [{}]", "${a},".repeat(20_000)),
        format!("env.{long} {{ {} }}", lines(4000, |n| format!("k{n} = 1"))),
        with_queries(&names, &[&format!("SELECT * FROM t WHERE a IN ({}1)", "1,".repeat(4000))], ""),
    ] {
        refused(text, "limit of 16 MB");
    }
    let text = job(&format!("username = \"{}\"", "${v}".repeat(20_000)), "");
    let problem = seatunnel(text.as_bytes(), "job", &Variables::from([("v".into(), long)])).err().unwrap();
    assert!(problem.message.contains("limit of 16 MB"), "{problem}");
}

#[test]
fn each_other_limit_is_named() {
    let patterns = lines(1000, |n| format!(r#"multi_table_config.primary_keys."t{n}\\w{{1,64}}" = [id]"#));
    let chain = format!("SELECT a{} AS x FROM t", "+a".repeat(5000));
    let brackets = format!("SELECT {}a{} AS x FROM t", "(".repeat(5000), ")".repeat(5000));
    on_small_stack(|| {
        for (text, words) in [
            (" ".repeat(1 << 20) + EXAMPLE, "limit of 1 MB"),
            (with_queries("", &["SELECT * FROM t"; 1001], ""), "limit of 1000 plugins"),
            (job(&lines(5000, |n| format!("debezium.k{n} = 1")), ""), "limit of 5000 options"),
            (job(&format!("username = {}", "x".repeat(70_000)), ""), "username is longer than the limit of 64 KB"),
            (job("", &format!("table = \"{}\"", "${table_name}".repeat(99))), "limit of 256 characters"),
            (job(r#"table-pattern = "\\w{9999}""#, ""), "table-pattern has more than the limit of 250000 states"),
            (job("", &patterns), "past the limit of 5000000 states"),
            (with_queries("", &[&chain], ""), "limit of 1000 operators"),
            (with_queries("", &[&brackets], ""), "limit of 1000 operators"),
        ] {
            refused(text, words);
        }
    });
}

#[test]
fn a_job_far_larger_than_real_ones_is_imported() {
    let names = lines(5000, |n| format!("table-names += shop.t{n}"));
    let keys = lines(5000, |n| format!("{{table = shop.t{n}, primaryKeys = [k{n}]}}"));
    let read = import(format!("source {{ MySQL-CDC {{ {LOGIN}\n{names}table-names-config = [{keys}] }} }}"));
    assert_eq!(read.source()["tables"][4999], serde_json::json!({"name": "shop.t5000", "key": ["k5000"]}));
}

#[test]
fn earlier_definitions_show_through_blocks_and_substitutions_with_no_value() {
    let read = import(format!("n = 1, n = ${{?none}}, n = ${{n}}2\n{}", job("snapshot.split.size = ${n}", "")));
    assert_eq!(read.spec["snapshot"]["splitSize"], 12);
    let thrice = "e {}, env.job.name = first, env = ${e} { parallelism = 2 }, env = ${e} { parallelism = 3 }\n";
    let read = import(thrice.to_owned() + &job("", ""));
    assert_eq!((read.name.as_str(), read.spec["snapshot"]["readers"].as_u64()), ("first", Some(3)));
    refused("a = ${b}, b = ${a}", "needs its own");
}

#[test]
fn a_damaged_job_is_refused_or_makes_a_valid_manifest() {
    let pieces = [
        "{",
        "}",
        "[",
        "]",
        " = ",
        " += ",
        ":",
        ",",
        ".",
        "\n",
        "\"",
        "\"\"\"",
        "\\",
        "#",
        "${",
        "${?a}",
        "${env}",
        "${size}",
        "${source}",
        "null",
        "-1",
        "1e99",
        "include ",
        "é",
        "'",
        "(",
    ];
    let (mut random, mut imported) = (fastrand::Rng::with_seed(6), 0);
    for _ in 0..600 {
        imported += usize::from(try_import(mutated(&mut random, EXAMPLE, &pieces)).is_ok());
    }
    assert!(imported > 10, "{imported}");
}

#[test]
fn random_definitions_resolve_as_in_the_library() {
    use hocon::HoconValue;
    use serde_json::{Value, json};

    fn ours(node: &Node) -> Value {
        match &node.content {
            Content::Null => json!("null"),
            Content::Text(text) => json!(text),
            Content::List(items) => items.iter().map(ours).collect(),
            Content::Fields(fields) => fields.iter().map(|(name, field)| (name.clone(), ours(field))).collect(),
        }
    }
    fn theirs(value: &HoconValue) -> Value {
        match value {
            HoconValue::Scalar(scalar) => json!(scalar.raw),
            HoconValue::Array(items) => items.iter().map(theirs).collect(),
            other => other.as_object().unwrap().iter().map(|(name, field)| (name.clone(), theirs(field))).collect(),
        }
    }
    // Each name keeps one type, and no path leads through a substitution, which the library does not follow.
    let pieces: Vec<_> = "t = 1\n;t = x y\n;t = null\n;t = ${t}z\n;t = ${?t} ${b.x}\n;\
        l += 1\n;l += ${b.x}\n;l = [2] [3]\n;l = ${l} [${t}]\n;l = [${?none}, {x = 1, x = 2}]\n;\
        b.x = 2\n;b { y = 3 }\n;b.z.k = 4\n;b { z { j = ${b.x} } }\n;\
        c = ${b}\n;c = ${b} { x = 5, z.i = 6 }\n;c.y = 7\n;c = { w = 8 } ${b.z}\n"
        .split(';')
        .collect();
    let (mut random, mut compared, variables) = (fastrand::Rng::with_seed(7), 0, Variables::new());
    for _ in 0..1000 {
        let text = format!("t = 0, l = [], b {{ x = 0, z {{}} }}\n{}", soup(&mut random, &pieces, 4));
        // The library forgets all but the last two definitions of such a block.
        if text.matches("\nc").count() > 2 {
            continue;
        }
        let tree = hocon::parser::parse_tokens(&hocon::tokenize(&text).unwrap()).unwrap();
        let hocon::parser::AstNode::Object { fields, .. } = &tree else { unreachable!() };
        let content = Content::Fields(resolve(fields, &Context::new(&variables)).unwrap());
        let options = hocon::resolver::InternalResolveOptions::new(variables.clone());
        let Ok(expected) = hocon::resolver::resolve(tree, &options) else { continue };
        assert_eq!(ours(&Node { line: 1, content }), theirs(&expected), "{text}");
        compared += 1;
    }
    assert!(compared > 900, "{compared}");
}
