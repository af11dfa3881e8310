//! A logged statement is in the character set of the client that sent it.

use std::borrow::Cow;
use std::collections::HashMap;

use encoding_rs::Encoding;

use crate::model::Result;
use crate::mysql::Connection;
use crate::mysql::catalog::modern_name;

#[derive(Default)]
pub struct Charsets {
    /// By the id of a collation.
    encodings: HashMap<u16, &'static Encoding>,
    /// By character set.
    default_collations: HashMap<String, String>,
}

impl Charsets {
    pub async fn read(connection: &mut Connection) -> Result<Self> {
        // MariaDB gives the ids of a collation that serves several character sets in one place only.
        let query = "SELECT ID, CHARACTER_SET_NAME, COLLATION_NAME, IS_DEFAULT FROM information_schema.COLLATIONS \
            /*M!101001 UNION SELECT ID, CHARACTER_SET_NAME, FULL_COLLATION_NAME, IS_DEFAULT \
            FROM information_schema.COLLATION_CHARACTER_SET_APPLICABILITY */";
        let collations = connection.query(query).await?;
        let defaults = collations.rows().filter(|row| row.text(3) == "Yes");
        Ok(Self {
            encodings: collations.rows().filter_map(|row| Some((row.parse(0)?, encoding(&row.text(1))?))).collect(),
            default_collations: defaults.map(|row| (modern_name(&row.text(1)), modern_name(&row.text(2)))).collect(),
        })
    }

    pub fn default_collation(&self, charset: &str) -> Option<String> {
        self.default_collations.get(charset).cloned()
    }

    /// What cannot be decoded becomes the replacement character.
    pub fn decode<'a>(&self, text: &'a [u8], collation: Option<u16>) -> Cow<'a, str> {
        match collation.and_then(|id| self.encodings.get(&id)) {
            Some(encoding) => encoding.decode_without_bom_handling(text).0,
            None => text.iter().map(|byte| if byte.is_ascii() { char::from(*byte) } else { '\u{fffd}' }).collect(),
        }
    }
}

fn encoding(charset: &str) -> Option<&'static Encoding> {
    let label = match charset {
        "utf8mb3" | "utf8mb4" | "binary" => "utf8",
        "cp932" => "sjis",
        "ujis" | "eucjpms" => "euc-jp",
        "euckr" => "euc-kr",
        "koi8r" => "koi8-r",
        "koi8u" => "koi8-u",
        "latin7" => "iso-8859-13",
        "tis620" => "tis-620",
        "macroman" => "macintosh",
        same => same,
    };
    Encoding::for_label(label.as_bytes())
}
