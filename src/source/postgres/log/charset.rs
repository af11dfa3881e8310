//! Turns the log's text into UTF-8.
//!
//! Where the server does that, one byte that has no such form ends the stream of all tables. So a database whose
//! encoding lets in such bytes is read as it is stored, and only the row's table is affected.

use std::borrow::Cow;

use crate::model::Result;
use crate::postgres::wire::Wire;

/// Empty unless the database has one byte to a character. Every byte of `LATIN1` is a character.
const ENCODING: &str = "SELECT name FROM current_setting('server_encoding') name \
    WHERE pg_encoding_max_length(pg_char_to_encoding(name)) = 1 AND name <> 'LATIN1'";

/// The bytes from 128 on, each as its UTF-8 in hex if it has any, and a comma.
const UPPER_HALF: &str = "DO $$ DECLARE list text := ''; BEGIN FOR byte IN 128..255 LOOP BEGIN \
    list := list || encode(convert(decode(to_hex(byte), 'hex'), getdatabaseencoding(), 'UTF8'), 'hex') || ','; \
    EXCEPTION WHEN data_exception THEN list := list || ','; END; END LOOP; \
    PERFORM set_config('tablesync.characters', list, false); END $$; SELECT current_setting('tablesync.characters')";

pub enum Charset {
    /// The server sends UTF-8.
    Converted,
    /// `SQL_ASCII`, which stores any bytes. They are taken for UTF-8.
    Unchecked,
    /// The UTF-8 of each byte from 128 on. Empty where it has none.
    SingleByte(Vec<Vec<u8>>),
}

impl Charset {
    /// Agrees with the server on what it sends. It will read `names` in that same encoding.
    pub async fn negotiate(wire: &mut Wire, names: &str) -> Result<Self> {
        let charset = match &wire.command(ENCODING).await?[..] {
            b"SQL_ASCII" => Self::Unchecked,
            name if name.is_empty() || !names.is_ascii() => return Ok(Self::Converted),
            _ => {
                let list = wire.command(UPPER_HALF).await?;
                let characters = list.split(|byte| *byte == b',').take(128).map(hex::decode);
                Self::SingleByte(characters.collect::<Result<_, _>>().map_err(|_| super::garbled())?)
            }
        };
        wire.command("SET client_encoding = 'SQL_ASCII'").await.map(|_| charset)
    }

    pub fn decode<'a>(&self, text: &'a [u8]) -> Option<Cow<'a, [u8]>> {
        match self {
            Self::Unchecked => std::str::from_utf8(text).is_ok().then_some(text.into()),
            Self::SingleByte(characters) if !text.is_ascii() => {
                let mut out = Vec::with_capacity(text.len() * 2);
                for byte in text {
                    match byte.checked_sub(128) {
                        None => out.push(*byte),
                        Some(at) => out.extend(characters.get(usize::from(at)).filter(|it| !it.is_empty())?),
                    }
                }
                Some(out.into())
            }
            Self::Converted | Self::SingleByte(_) => Some(text.into()),
        }
    }

    /// A name that is no text cannot be that of a synced table, whose catalog was read as UTF-8.
    pub fn name(&self, name: &[u8]) -> String {
        String::from_utf8_lossy(&self.decode(name).unwrap_or(name.into())).into_owned()
    }
}
