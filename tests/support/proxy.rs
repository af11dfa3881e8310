//! A loopback relay that can fail as a network does.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU16, AtomicU64, Ordering::SeqCst};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::{JoinHandle, JoinSet};

pub struct Proxy {
    pub port: u16,
    state: Arc<State>,
    listener: JoinHandle<()>,
}

#[derive(Default)]
struct State {
    upstream: AtomicU16,
    /// A change ends every open connection.
    cuts: watch::Sender<()>,
    /// Connections from before the latest rise pass nothing more, and stay open.
    silences: AtomicU64,
    armed: AtomicBool,
    fuse: AtomicI64,
    sent: AtomicU64,
    open: AtomicI64,
    most_open: AtomicI64,
    /// Empty unless it is awaited.
    last_words: watch::Sender<String>,
}

impl Proxy {
    pub async fn to(upstream: u16) -> Self {
        let socket = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (port, state) = (socket.local_addr().unwrap().port(), Arc::new(State::default()));
        state.upstream.store(upstream, SeqCst);
        let shared = state.clone();
        let listener = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = socket.accept().await {
                connections.spawn(relay(client, shared.clone()));
                while connections.try_join_next().is_some() {}
            }
        });
        Self { port, state, listener }
    }

    /// Sends new connections to another server, and ends the open ones.
    pub fn switch(&self, upstream: u16) {
        self.state.upstream.store(upstream, SeqCst);
        self.state.cuts.send_replace(());
    }

    /// Ends all connections once so many more bytes have passed, which is mostly in the middle of a message.
    pub async fn cut_after(&self, bytes: i64) {
        let mut cuts = self.state.cuts.subscribe();
        self.state.fuse.store(bytes, SeqCst);
        self.state.armed.store(true, SeqCst);
        cuts.changed().await.unwrap();
    }

    /// Falls silent right after a client has sent this text.
    pub fn silence_after(&self, text: &str) -> impl Future<Output = ()> {
        self.state.last_words.send_replace(text.into());
        let mut words = self.state.last_words.subscribe();
        async move { drop(words.wait_for(String::is_empty).await) }
    }

    pub fn silence(&self) {
        self.state.silences.fetch_add(1, SeqCst);
    }

    /// The bytes that clients have sent since this was last asked.
    pub fn take_sent(&self) -> u64 {
        self.state.sent.swap(0, SeqCst)
    }

    /// The most connections that were open at once.
    pub fn most_open(&self) -> i64 {
        self.state.most_open.load(SeqCst)
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.listener.abort();
    }
}

async fn relay(mut client: TcpStream, state: Arc<State>) {
    let (mut cuts, age) = (state.cuts.subscribe(), state.silences.load(SeqCst));
    let Ok(mut server) = TcpStream::connect(("127.0.0.1", state.upstream.load(SeqCst))).await else { return };
    client.set_nodelay(true).and(server.set_nodelay(true)).ok();
    state.most_open.fetch_max(state.open.fetch_add(1, SeqCst) + 1, SeqCst);
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    tokio::select! {
        () = pass(from_client, to_server, &state, age, true) => {}
        () = pass(from_server, to_client, &state, age, false) => {}
        _ = cuts.changed() => {}
    }
    state.open.fetch_sub(1, SeqCst);
}

async fn pass(mut from: ReadHalf<'_>, mut to: WriteHalf<'_>, state: &State, age: u64, is_clients: bool) {
    let mut buffer = vec![0; 1 << 16];
    loop {
        let count = from.read(&mut buffer).await.unwrap_or(0);
        if state.silences.load(SeqCst) != age {
            return std::future::pending().await;
        }
        state.sent.fetch_add(if is_clients { count as u64 } else { 0 }, SeqCst);
        let left = state.fuse.fetch_sub(count.try_into().unwrap(), SeqCst);
        let left = usize::try_from(left).unwrap_or(0);
        if left < count && state.armed.swap(false, SeqCst) {
            to.write_all(&buffer[..left]).await.ok();
            return state.cuts.send_replace(());
        }
        let is_last = |words: &str| !words.is_empty() && String::from_utf8_lossy(&buffer[..count]).contains(words);
        let is_last = is_clients && is_last(&state.last_words.borrow());
        state.silences.fetch_add(is_last.into(), SeqCst);
        if count == 0 || to.write_all(&buffer[..count]).await.is_err() {
            return;
        }
        if is_last {
            state.last_words.send_replace(String::new());
        }
    }
}
