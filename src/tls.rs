//! The TLS modes, for every kind of connection.

use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use tokio_rustls::TlsConnector;

use crate::api::{Login, TlsMode};
use crate::der;

type Cause = Box<dyn std::error::Error + Send + Sync>;

pub fn connector(login: &Login, mode: TlsMode) -> Result<(TlsConnector, ServerName<'static>), Cause> {
    let mut roots = RootCertStore::empty();
    match &login.ca {
        Some(ca) => certificates(ca, "ca.crt")?.into_iter().try_for_each(|ca| roots.add(ca))?,
        None => roots.extend(webpki_roots::TLS_SERVER_ROOTS.iter().cloned()),
    }
    #[expect(deprecated, reason = "it lacks post-quantum key exchange, but is the provider that is compiled in")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let strict = WebPkiServerVerifier::builder_with_provider(Arc::new(roots), provider.clone()).build()?;
    let builder = ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions()?;
    let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(Verifier { mode, strict }));
    let config = match &login.identity {
        Some((chain, key)) => {
            // The parser's own message may quote the key.
            let key = PrivateKeyDer::from_pem_slice(key).map_err(|_| "tls.key holds no key in PEM form")?;
            let chain = certificates(chain, "tls.crt")?;
            if Traits::of(&chain[0]).is_some_and(|traits| traits.is_version_1) {
                // The library cannot read it to compare it with the key, but the server can.
                let identity = CertifiedKey::new(chain, provider.key_provider.load_private_key(key)?);
                builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity)))
            } else {
                builder.with_client_auth_cert(chain, key)?
            }
        }
        None => builder.with_no_client_auth(),
    };
    Ok((Arc::new(config).into(), login.host.clone().try_into()?))
}

fn certificates(pem: &[u8], name: &str) -> Result<Vec<CertificateDer<'static>>, Cause> {
    let certificates = CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>().unwrap_or_default();
    if certificates.is_empty() {
        Err(format!("{name} holds no certificate in PEM form").into())
    } else {
        Ok(certificates)
    }
}

/// What OpenSSL's clients take in a server's certificate, and ours does not.
struct Traits {
    is_version_1: bool,
    is_authority: bool,
    has_names: bool,
}

impl Traits {
    fn of(certificate: &[u8]) -> Option<Self> {
        const VERSION: u8 = 0xa0;
        const EXTENSIONS: u8 = 0xa3;
        const SUBJECT_ALT_NAME: [u8; 3] = [0x55, 0x1d, 17];
        const BASIC_CONSTRAINTS: [u8; 3] = [0x55, 0x1d, 19];
        const BOOLEAN: u8 = 1;
        let fields = der::descend(certificate, &[0, 0])?;
        let field = |wanted| der::elements(fields).find(|(tag, _)| *tag == wanted).map(|(_, content)| content);
        let extension = |id: [u8; 3]| {
            let mut all = der::elements(der::descend(field(EXTENSIONS)?, &[0])?);
            let (_, found) = all.find(|(_, extension)| der::descend(extension, &[0]) == Some(&id))?;
            der::descend(der::elements(found).last()?.1, &[0])
        };
        let first_constraint = extension(BASIC_CONSTRAINTS).and_then(|all| der::elements(all).next());
        Some(Self {
            is_version_1: field(VERSION).is_none(),
            is_authority: matches!(first_constraint, Some((BOOLEAN, [0xff]))),
            has_names: extension(SUBJECT_ALT_NAME).is_some(),
        })
    }

    /// All at once, so that the certificate is issued again only once.
    fn needs(&self, mode: TlsMode, host: &str) -> Vec<String> {
        let needs = [
            self.is_version_1.then(|| "as X.509 v3".into()),
            self.is_authority.then(|| "with basicConstraints CA:FALSE".into()),
            (mode == TlsMode::VerifyIdentity && !self.has_names).then(|| format!("with {host} in subjectAltName")),
        ];
        needs.into_iter().flatten().collect()
    }
}

/// The modes that do not check the server take any certificate. Its signature would then prove nothing either.
#[derive(Debug)]
struct Verifier {
    mode: TlsMode,
    strict: Arc<WebPkiServerVerifier>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        use CertificateError::{NotValidForName, NotValidForNameContext};
        if !self.mode.checks_server() {
            return Ok(ServerCertVerified::assertion());
        }
        match self.strict.verify_server_cert(certificate, chain, name, ocsp, now) {
            // The name is checked last, once the chain has passed.
            Err(Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. }))
                if self.mode == TlsMode::VerifyCa =>
            {
                Ok(ServerCertVerified::assertion())
            }
            Err(error) => match Traits::of(certificate).map(|traits| traits.needs(self.mode, &name.to_str())) {
                Some(needs) if !needs.is_empty() => Err(Error::General(format!(
                    "its certificate cannot be verified ({error}). Issue it again, {}",
                    needs.join(" and ")
                ))),
                _ => Err(error),
            },
            verified => verified,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        if !self.mode.checks_server() {
            return Ok(HandshakeSignatureValid::assertion());
        }
        self.strict.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        if !self.mode.checks_server() {
            return Ok(HandshakeSignatureValid::assertion());
        }
        self.strict.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.strict.supported_verify_schemes()
    }
}
