//! Whatever a server sends, the client answers with rows or a problem, and never panics or hangs.

use std::time::Duration;

use super::answers::Answers;
use super::{Wire, login};
use crate::api::{Login, TlsMode};
use crate::model::Result;
use crate::network::damage::{damaged, replay};

const PUBLIC_KEY: &[u8] = b"\x01-----BEGIN PUBLIC KEY-----\n\
MFwwDQYJKoZIhvcNAQEBBQADSwAwSAJBAMQ9zS09DZAPecoypOHVIiCVpVHIWdzQ\n\
5ajX0xsWp1qUgzENMRh9vOJgDOugPD4khQfamUezswTawOH+vzEJrH8CAwEAAQ==\n\
-----END PUBLIC KEY-----\n";

fn talk() -> Vec<u8> {
    let (done, end) = (b"\0\0\0\x02\0\0\0", b"\xfe\0\0\x02\0");
    let packets: [&[u8]; 18] = [
        b"\x0a8.4.2\0\x07\0\0\0abcdefgh\0\xff\xf7\x2d\x02\0\xff\xdf\x15\0\0\0\0\0\0\0\0\0\0ijklmnopqrst\0x\0",
        b"\xfecaching_sha2_password\0abcdefghijklmnopqrst\0",
        b"\x01\x04",
        PUBLIC_KEY,
        done,
        b"\x01",
        b"a column",
        end,
        b"\x0242",
        end,
        // An outcome that more follows, and then rows.
        b"\0\x05\0\x0a\0\x01\0",
        b"\x02",
        b"a column",
        b"another",
        end,
        b"\xfb\xfc\x02\0ab",
        b"\x01x\0",
        end,
    ];
    let framed = |packet: &&[u8]| [&u32::try_from(packet.len()).unwrap().to_le_bytes(), *packet].concat();
    packets.iter().flat_map(framed).collect()
}

async fn converse(talk: &[u8], password: &str) -> Result<(String, usize)> {
    let login = Login::of("user", password);
    let wire = Wire::new(replay(talk).await, crate::network::Side::Source, String::new(), Duration::MAX);
    let mut wire = login::log_in(wire, &login, TlsMode::Disabled).await?;
    let value = wire.value("").await?;
    Ok((value, Answers::new(wire).run(b"", b"").await?.len()))
}

#[tokio::test]
async fn a_damaged_talk_ends_in_an_answer_or_a_problem() {
    let (talk, mut random) = (talk(), fastrand::Rng::with_seed(1));
    assert_eq!(converse(&talk, "secret").await, Ok(("42".into(), 2)));
    assert!(converse(&talk, &"long".repeat(100)).await.is_err());
    for end in 0..talk.len() {
        assert!(converse(&talk[..end], "secret").await.is_err(), "cut at {end}");
    }
    for _ in 0..3000 {
        if let Err(problem) = converse(&damaged(&mut random, &talk), "secret").await {
            assert!(!problem.message.contains("secret"));
        }
    }
}
