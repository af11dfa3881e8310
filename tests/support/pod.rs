//! `tablesync worker`, started with the files that its pod would have.

use std::path::Path;

use tablesync::api::{Assignment, KNOBS_VARIABLE, SourceReport, TableSyncSpec, WorkerAnswer, pack, short_hash};
use tablesync::engine::endpoint::{TOKEN_HASHES_VARIABLE, token_hash};
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::{PASSWORD, Process, Rig, SINK_USER, eventually, free_port};

const TOKEN: &str = "token-for-tests";

pub struct Pod {
    pub process: Process,
    port: u16,
    files: TempDir,
}

fn write_knobs(rig: &Rig, folder: &Path) -> String {
    let spec: TableSyncSpec = serde_json::from_value(rig.spec.clone()).unwrap();
    let packed = pack(&Assignment::new("default", &rig.name, &spec, &spec.sources[0]).1).unwrap();
    std::fs::write(folder.join("draft"), &packed).unwrap();
    std::fs::rename(folder.join("draft"), folder.join("knobs")).unwrap();
    short_hash(packed)
}

impl Pod {
    pub fn start(rig: &Rig) -> Self {
        let (files, port) = (tempfile::tempdir().unwrap(), free_port());
        for (secret, user, password) in [("reader", &*rig.user, &*rig.password), ("writer", SINK_USER, PASSWORD)] {
            let folder = files.path().join(secret);
            std::fs::create_dir(&folder).unwrap();
            std::fs::write(folder.join("username"), user).unwrap();
            std::fs::write(folder.join("password"), password).unwrap();
        }
        let spec = serde_json::from_value(rig.spec.clone()).unwrap();
        let packed = pack(&Assignment { namespace: "default".into(), name: rig.name.clone(), spec }).unwrap();
        std::fs::write(files.path().join("assignment"), &packed).unwrap();
        write_knobs(rig, files.path());
        let folder = files.path().display();
        let hashes = format!("{folder}/token-hashes");
        std::fs::write(&hashes, token_hash(TOKEN)).unwrap();
        let process = rig.launch_with(
            &[(TOKEN_HASHES_VARIABLE, &hashes), (KNOBS_VARIABLE, &format!("{folder}/knobs"))],
            &[
                "worker",
                &format!("--assignment={folder}/assignment"),
                &format!("--spec-hash={}", short_hash(&packed)),
                &format!("--secrets={folder}"),
                &format!("--port={port}"),
            ],
        );
        Self { process, port, files }
    }

    /// Passes on the spec's knobs, and gives the first report under them that passes `check`.
    pub async fn tune(&self, rig: &Rig, check: impl Fn(&SourceReport) -> bool) -> SourceReport {
        let hash = write_knobs(rig, self.files.path());
        eventually("the worker reports under the new knobs", async || {
            let answer = self.get("/status").await?;
            let report = serde_json::from_str::<WorkerAnswer>(&answer).unwrap().report;
            if report.knobs == hash && check(&report) { Ok(report) } else { Err(answer + &self.process.log()) }
        })
        .await
    }

    /// The body of the answer.
    pub async fn get(&self, path: &str) -> Result<String, String> {
        let ask = async {
            let (mut stream, mut answer) = (TcpStream::connect(("127.0.0.1", self.port)).await?, String::new());
            stream
                .write_all(format!("GET {path} HTTP/1.0\r\nAuthorization: Bearer {TOKEN}\r\n\r\n").as_bytes())
                .await?;
            stream.read_to_string(&mut answer).await.map(|_| answer)
        };
        let answer = ask.await.map_err(|error| format!("{error}\n{}", self.process.log()))?;
        match answer.split_once("\r\n\r\n") {
            Some((head, body)) if head.starts_with("HTTP/1.0 200") => Ok(body.into()),
            _ => Err(answer),
        }
    }
}
