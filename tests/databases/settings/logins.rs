//! Passwords, and certificates as the servers' manuals make them.

use std::path::Path;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::{Value, json};
use tablesync::model::{Reason, Result};
use tablesync::network::Side;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpListener;

use super::{fill, sync_through};
use crate::binlog::{Secrets, connection, refused};
use crate::connections::certify;
use crate::support::{PASSWORD, Rig, SOURCE_USER, Server, Version};

#[tokio::test]
async fn a_password_may_have_any_character() {
    let mut rig = Rig::new(Version::Postgres).await;
    fill(&mut rig).await;
    (rig.user, rig.password) = (rig.database.clone(), "pass😀word".into());
    let role = format!("CREATE ROLE {} LOGIN REPLICATION PASSWORD '{}' IN ROLE {SOURCE_USER}", rig.user, rig.password);
    rig.source.run(&role).await;
    sync_through(&mut rig).await;
    rig.password = "wrong😀".into();
    assert!(!rig.call(&["check"]).await.failed().says("refused the login").text().contains('😀'));
}

/// Logs in with both kinds of connection, which must fare alike.
async fn log_in(server: &Server, secrets: &Arc<Secrets>, tls: Value) -> Result<()> {
    let spec = serde_json::from_value(connection(server.port, &json!({"database": "postgres", "tls": tls}))).unwrap();
    let connector = tablesync::postgres::Connector::new(Side::Source, spec, secrets.clone());
    let outcome = connector.connect("").await.map(drop);
    assert_eq!(connector.connect_wire(&[]).await.map(drop), outcome);
    outcome
}

fn openssl(folder: &Path, arguments: &str) {
    let output = std::process::Command::new("openssl").args(arguments.split(' ')).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[tokio::test]
async fn postgres_is_verified_by_the_authority_that_is_named() {
    let (server, secrets) = (Server::start(Version::Postgres, &[]), Secrets::of(SOURCE_USER));
    let data = server.folder.join("data");
    certify(&data, "ca", None);
    certify(&data, "stranger", None);
    certify(&data, "good", Some("ca"));
    let trust = |name: &str| secrets.set("ca.crt", std::fs::read(data.join(format!("{name}.crt"))).unwrap());
    let serve = |name: &str| {
        server.crash();
        let owner = std::os::unix::fs::MetadataExt::uid(&data.metadata().unwrap());
        std::os::unix::fs::chown(data.join(format!("{name}.key")), Some(owner), None).unwrap();
        server.boot(&["--ssl=on", &format!("--ssl_cert_file={name}.crt"), &format!("--ssl_key_file={name}.key")]);
    };
    let named = |mode: &str| json!({"mode": mode, "caSecretRef": {"name": "ca"}});
    let no_mode = || json!({"caSecretRef": {"name": "ca"}});
    let refuses = async |tls, words| refused(log_in(&server, &secrets, tls).await, Reason::TlsFailed, words);

    trust("stranger");
    refuses(no_mode(), "TLS off").await;
    serve("good");
    for tls in [no_mode(), named("Preferred"), named("Required")] {
        refuses(tls, "UnknownIssuer").await;
    }
    trust("ca");
    for tls in [no_mode(), named("VerifyIdentity")] {
        log_in(&server, &secrets, tls).await.unwrap();
    }

    serve("ca");
    refuses(named("VerifyCA"), "CA:FALSE").await;

    // With no extensions, OpenSSL before 3.2 makes version 1.
    openssl(&data, "req -new -nodes -out plain.csr -keyout plain.key -subj /CN=127.0.0.1");
    openssl(&data, "x509 -req -in plain.csr -days 2 -CA ca.crt -CAkey ca.key -out plain.crt");
    serve("plain");
    for mode in ["Preferred", "Required"] {
        log_in(&server, &secrets, json!({"mode": mode})).await.unwrap();
    }
    refuses(named("VerifyIdentity"), "127.0.0.1 in subjectAltName").await;
    if let Err(problem) = log_in(&server, &secrets, named("VerifyCA")).await {
        assert!(problem.message.contains("X.509 v3"), "{problem}");
    }
    for part in ["crt", "key"] {
        secrets.set(&format!("tls.{part}"), std::fs::read(data.join(format!("plain.{part}"))).unwrap());
    }
    log_in(&server, &secrets, json!({"clientCertSecretRef": {"name": "client"}})).await.unwrap();
}

async fn send(socket: &mut (impl AsyncWrite + Unpin), sequence: u8, packet: &[u8]) -> std::io::Result<()> {
    socket.write_all(&[&[packet.len().try_into().unwrap(), 0, 0, sequence], packet].concat()).await
}

async fn receive(socket: &mut (impl AsyncRead + Unpin)) -> std::io::Result<Vec<u8>> {
    let mut packet = vec![0; (socket.read_u32_le().await? & 0xff_ffff) as usize];
    socket.read_exact(&mut packet).await.map(|_| packet)
}

/// Plays a cloud's MySQL, which asks for the token itself. Gives the answer.
async fn ask_for_password(listener: &TcpListener, folder: &Path) -> std::io::Result<Vec<u8>> {
    const GREETING: &[u8] =
        b"\x0a8.4.2\0\x07\0\0\0abcdefgh\0\xff\xff\x2d\x02\0\xff\xdf\x15\0\0\0\0\0\0\0\0\0\0ijklmnopqrst\0mysql_native_password\0";
    const ASK: &[u8] = b"\xfemysql_clear_password\0";
    let (mut socket, _) = listener.accept().await?;
    send(&mut socket, 0, GREETING).await?;
    let wants_tls = receive(&mut socket).await?.len() == 32;
    if !wants_tls {
        send(&mut socket, 2, ASK).await?;
        return receive(&mut socket).await;
    }
    let chain = vec![CertificateDer::from_pem_file(folder.join("server.crt")).unwrap()];
    let key = PrivateKeyDer::from_pem_file(folder.join("server.key")).unwrap();
    #[expect(deprecated, reason = "it takes the only provider that is compiled in")]
    let config = rustls::ServerConfig::builder().with_no_client_auth().with_single_cert(chain, key).unwrap();
    let mut socket = tokio_rustls::TlsAcceptor::from(Arc::new(config)).accept(socket).await?;
    receive(&mut socket).await?;
    send(&mut socket, 3, ASK).await?;
    receive(&mut socket).await
}

#[tokio::test]
async fn mysql_gets_the_password_itself_only_once_it_is_verified() {
    let (folder, secrets) = (tempfile::tempdir().unwrap(), Secrets::of(SOURCE_USER));
    certify(folder.path(), "ca", None);
    certify(folder.path(), "server", Some("ca"));
    secrets.set("ca.crt", std::fs::read(folder.path().join("ca.crt")).unwrap());
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let attempt = async |tls: Value| {
        let spec = connection(listener.local_addr().unwrap().port(), &json!({"tls": tls}));
        let connector =
            tablesync::mysql::Connector::new(Side::Source, serde_json::from_value(spec).unwrap(), secrets.clone());
        tokio::join!(ask_for_password(&listener, folder.path()), connector.connect_wire())
    };
    for mode in ["Disabled", "Required"] {
        let (answer, outcome) = attempt(json!({"mode": mode})).await;
        assert!(answer.is_err());
        refused(outcome, Reason::AccessDenied, "tls.caSecretRef");
    }
    let (answer, _) = attempt(json!({"caSecretRef": {"name": "ca"}})).await;
    assert_eq!(answer.unwrap(), format!("{PASSWORD}\0").into_bytes());
}
