//! Databases inside the cluster's network, where pods can reach them.

use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use crate::namespace::until;
use crate::support::{Client, Server, Version};

const EVERY_ADDRESS: &str = "--bind-address=0.0.0.0";

pub fn node_ip() -> String {
    std::env::var("NODE_IP").expect("these tests run inside a throwaway cluster. Run: scripts/test.sh cluster")
}

pub fn mysql() -> Arc<Server> {
    node_ip();
    Server::shared_with(Version::MySql84, &[EVERY_ADDRESS, "--local-infile=ON"])
}

/// For a test that changes or watches the whole server. It starts quickly, and has GTIDs off.
pub fn own_mysql_57(options: &[&str]) -> Server {
    node_ip();
    Server::start(Version::MySql57, &[&[EVERY_ADDRESS, "--binlog-checksum=NONE"], options].concat())
}

pub fn postgres() -> Server {
    node_ip();
    let rules = tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o644)).tempfile().unwrap();
    std::fs::write(&rules, "host all root 127.0.0.1/32 trust\nhost all all all scram-sha-256\n").unwrap();
    Server::start(Version::Postgres, &["--listen_addresses=0.0.0.0", &format!("--hba_file={}", rules.path().display())])
}

/// A new database with a table `items`.
pub async fn seeded(server: &Server, label: &str, rows: u32) -> String {
    let (name, mut client) = server.database(label).await;
    client.run("CREATE TABLE items (id INT PRIMARY KEY, amount INT NOT NULL)").await;
    let values: Vec<_> = (1..=rows).map(|id| format!("({id}, {})", id % 97)).collect();
    client.run(&format!("INSERT INTO items VALUES {}; ANALYZE TABLE items", values.join(","))).await;
    name
}

/// Waits until a query gives one value.
pub async fn gives(client: &mut Client, query: &str, wanted: &str) {
    until(&format!("{query} gives {wanted}"), async || {
        let rows = client.try_rows(query).await.map_err(|error| error.to_string())?;
        if rows == [[wanted]] { Ok(()) } else { Err(format!("{rows:?}")) }
    })
    .await;
}

/// Waits until the share of `source` in `sink` equals the table in `database`.
pub async fn equal(server: &Server, database: &str, sink: &str, source: &str) {
    let mut client = server.client().await;
    until(&format!("the target equals {database}"), async || {
        let wanted = client.rows(&format!("SELECT id, amount FROM {database}.items ORDER BY id")).await;
        let share = format!("SELECT id, amount FROM {sink}.items WHERE origin = '{source}' ORDER BY id");
        let found = client.try_rows(&share).await.map_err(|error| error.to_string())?;
        let first = wanted.iter().zip(&found).find(|(wanted, found)| wanted != found);
        if wanted == found {
            Ok(())
        } else {
            Err(format!("{} rows for {}; first: {first:?}", found.len(), wanted.len()))
        }
    })
    .await;
}

/// Inserts, updates and deletes rows all over some tables, until it is stopped or dropped.
pub struct LiveWrites {
    done: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl LiveWrites {
    pub fn start(server: &Server, databases: &[&str], rows: u32) -> Self {
        let done = Arc::new(AtomicBool::new(false));
        let (port, stop) = (server.port, done.clone());
        let tables: Vec<_> = databases.iter().map(|database| format!("{database}.items")).collect();
        let write = async move {
            let mut client = Client::connect(port).await.unwrap();
            for table in tables.iter().cycle().take_while(|_| !stop.load(Ordering::Relaxed)) {
                let [new, changed, gone] = [(); 3].map(|()| fastrand::u32(1..rows + rows / 10));
                let statements = format!(
                    "BEGIN; REPLACE INTO {table} VALUES ({new}, -1); UPDATE {table} SET amount = amount + 1 \
                     WHERE id = {changed}; DELETE FROM {table} WHERE id = {gone}; COMMIT"
                );
                client.run(&statements).await;
                tokio::time::sleep(Duration::from_millis(40)).await;
            }
        };
        // On a thread of its own, since the test's thread blocks on kubectl and helm.
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        Self { done, thread: Some(std::thread::spawn(move || runtime.block_on(write))) }
    }

    pub fn stop(mut self) {
        self.done.store(true, Ordering::Relaxed);
        self.thread.take().unwrap().join().unwrap();
    }
}

impl Drop for LiveWrites {
    fn drop(&mut self) {
        self.done.store(true, Ordering::Relaxed);
    }
}
