//! The JSON that commands, logs and a worker's port print. `TABLESYNC_RECORD=1` takes the golden files from the release.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{first_loss, golden, program};
use crate::support::{Ended, Pod, Rig, Server, Version, eventually, numbers};

/// Of these, only the type is kept: they are prose, or differ from run to run.
const UNPINNED: [&str; 10] = [
    "message",
    "note",
    "strategyReason",
    "position",
    "time",
    "timestamp",
    "specHash",
    "lagSeconds",
    "lastProgress",
    "retainedWalBytes",
];

struct Outputs {
    rig: Rig,
    is_recording: bool,
    printed: serde_json::Map<String, Value>,
}

impl Outputs {
    /// Keeps a text, with the databases' names made constant.
    fn keep(&mut self, name: &str, text: &str) {
        let text = text.replace(&self.rig.database, "shop").replace(&self.rig.sink_database, "reports");
        let mut value = serde_json::from_str(&text).unwrap();
        mask(&mut value);
        self.printed.insert(name.into(), value);
    }

    async fn keep_result(&mut self, name: &str, command: &[&str], code: i32) {
        let ended = self.rig.call(&[command, &["-o", "json"]].concat()).await;
        assert_eq!(ended.code, Some(code), "{name}: {}", ended.text());
        self.keep(name, &ended.stdout);
    }

    /// Every line is JSON. The first that has this text is kept.
    fn keep_log(&mut self, name: &str, ended: &Ended, text: &str) {
        assert!(ended.stderr.lines().all(|line| serde_json::from_str::<Value>(line).is_ok()), "{}", ended.stderr);
        let line = ended.stderr.lines().find(|line| line.contains(text));
        self.keep(name, line.unwrap_or_else(|| panic!("no {text} in:\n{}", ended.stderr)));
    }

    async fn keep_answers(&mut self) {
        self.rig.spec["verify"] = json!({"revision": 1});
        self.rig.spec["resync"] = json!([{"table": "nothing", "revision": 1}]);
        let pod = Pod::start(&self.rig);
        let status = eventually("the worker has checked its tables", async || {
            let text = pod.get("/status").await?;
            let report = &serde_json::from_str::<Value>(&text).map_err(|_| text.clone())?["report"];
            let is_checked = report["verify"]["unchecked"] == report["totals"]["held"];
            if is_checked && report["settled"] == true && report["lagSeconds"].is_u64() { Ok(text) } else { Err(text) }
        });
        let status = status.await;
        self.keep("/status", &status);
        let metrics = pod.get("/metrics").await.unwrap();
        let series = metrics.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.rsplit_once(' '));
        let series: BTreeSet<_> = series.map(|(series, _)| series.replace('"', "'")).collect();
        self.printed.insert("/metrics".into(), series.into_iter().map(|series| (series, json!("<number>"))).collect());
        pod.process.stop().await;
    }

    fn compare(self, file: &str) {
        let (path, today) = (golden(&format!("printed/{file}.json")), Value::Object(self.printed));
        if self.is_recording {
            std::fs::write(&path, format!("{today:#}\n")).unwrap();
        }
        let released: Value = serde_json::from_str(&std::fs::read_to_string(path).unwrap()).unwrap();
        assert_eq!(first_loss(&released, &today), None);
    }
}

fn mask(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(mask),
        Value::Object(fields) => {
            for (name, value) in fields {
                match value {
                    Value::String(_) if UNPINNED.contains(&name.as_str()) => *value = json!("<text>"),
                    Value::Number(_) if UNPINNED.contains(&name.as_str()) => *value = json!("<number>"),
                    Value::Array(keys) if name == "sample" => keys.sort_by_key(ToString::to_string),
                    _ => mask(value),
                }
            }
        }
        _ => {}
    }
}

/// One sync's life: planned, copied, damaged, repaired, held and cut off.
async fn print_all(mut rig: Rig, file: &str) {
    let is_recording = std::env::var_os("TABLESYNC_RECORD").is_some();
    if is_recording {
        rig.program = program();
    }
    let analyze = if rig.source.is_postgres() { "ANALYZE" } else { "ANALYZE TABLE" };
    let setup = format!(
        "CREATE TABLE orders (id INT PRIMARY KEY, total INT); INSERT INTO orders SELECT n, n FROM {}; \
         CREATE TABLE zoned (id INT PRIMARY KEY); INSERT INTO zoned SELECT id FROM orders; {analyze} orders, zoned",
        numbers(20)
    );
    rig.source.run(&setup).await;
    rig.spec["snapshot"] = json!({"splitSize": 10});
    let zoned = json!({"name": rig.full_name("zoned"), "snapshot": {"strategy": "ZoneMap"}});
    rig.spec["sources"][0]["tables"].as_array_mut().unwrap().push(zoned);
    let mut outputs = Outputs { rig, is_recording, printed: serde_json::Map::new() };
    let run = ["run", "--until-caught-up", "--log-format=json"];

    outputs.keep_result("plan", &["plan"], 0).await;
    outputs.keep_result("status before the first run", &["status"], 0).await;
    let ended = outputs.rig.call(&run).await.succeeded();
    outputs.keep_log("log of a start", &ended, "\"epoch\"");
    outputs.keep_log("log of a table", &ended, ".orders\",\"target_table\"");

    let damage = "DELETE FROM orders WHERE id = 1; UPDATE orders SET total = 0 WHERE id = 2; \
        INSERT INTO orders VALUES (0, 0)";
    outputs.rig.sink.run(damage).await;
    outputs.keep_result("verify", &["verify"], 1).await;
    outputs.keep_result("status with differences", &["status"], 0).await;
    outputs.keep_result("verify --repair", &["verify", "--repair"], 0).await;

    let missing = json!({"name": outputs.rig.full_name("missing")});
    outputs.rig.spec["sources"][0]["tables"].as_array_mut().unwrap().push(missing);
    let ended = outputs.rig.call(&run).await.failed();
    outputs.keep_log("log of a hold", &ended, "TableNotFound");
    outputs.keep_log("log of a failure", &ended, "\"ERROR\"");
    outputs.keep_result("verify with a held table", &["verify"], 1).await;
    outputs.keep_answers().await;

    outputs.rig.password = "wrong".into();
    let pod = Pod::start(&outputs.rig);
    let problem = eventually("the worker tells its problem", async || {
        let text = pod.get("/status").await?;
        let answer = serde_json::from_str::<Value>(&text).map_err(|_| text.clone())?;
        Some(answer["report"]["problem"].clone()).filter(Value::is_object).ok_or(text)
    });
    let problem = problem.await;
    outputs.keep("problem in /status", &problem.to_string());
    outputs.compare(file);
}

#[tokio::test]
async fn nothing_is_lost_with_mysql() {
    print_all(Rig::new(Version::MySql84).await, "mysql").await;
}

#[tokio::test]
async fn nothing_is_lost_with_postgres() {
    print_all(Rig::between(Server::shared(Version::Postgres), Server::shared(Version::Postgres)).await, "postgres")
        .await;
}
