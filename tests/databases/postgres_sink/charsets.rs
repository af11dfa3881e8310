//! Every character set of MySQL, code by code, against the server's own conversion.

use std::fmt::Write;

use tablesync::model::charsets::Charset;

use crate::support::{Client, Server, Version, numbers};

/// Expressions for codes, from a number `n` that runs from 1 to the count beside them.
fn codes(charset: &str, longest: u32) -> Vec<(&'static str, u64)> {
    match (charset, longest) {
        ("ucs2" | "utf16" | "utf16le", _) => vec![("UNHEX(LPAD(HEX(n * 61), 4, '0'))", 1000)],
        ("utf32", _) => vec![("UNHEX(LPAD(HEX(n * 1021), 8, '0'))", 1000)],
        ("utf8mb3" | "utf8mb4", _) => vec![("CHAR(0xe28200 + n)", 255)],
        (_, 1) => vec![("CHAR(n)", 255)],
        (_, 2) => vec![("CHAR(n)", 255), ("CHAR(0x8100 + n)", 0x7eff)],
        (_, 3) => vec![("CHAR(n)", 255), ("CHAR(0x8100 + n)", 0x7eff), ("CHAR(0x8fa100 + n)", 0x5eff)],
        _ => vec![
            ("CHAR(0x8100 + n)", 0x7eff),
            ("CHAR(0x81 + n DIV 12600, 0x30 + n DIV 1260 % 10, 0x81 + n DIV 10 % 126, 0x30 + n % 10)", 39_419),
            ("CHAR(0x90 + n % 80, 0x30 + n % 10, 0x81 + n % 126, 0x30)", 100),
        ],
    }
}

/// In the notation of the product's list.
async fn differences(client: &mut Client, name: &str, longest: u32) -> String {
    let (charset, mut found, mut compared) = (Charset::named(name).unwrap(), String::new(), 0);
    for (code, count) in codes(name, longest) {
        let text = format!("CONVERT(CONVERT(code USING {name}) USING utf8mb4)");
        let query = format!(
            "SELECT HEX(code), HEX({text}), HEX(CONVERT({text} USING {name})) \
             FROM (SELECT n, {code} AS code FROM counted WHERE n <= {count}) codes \
             WHERE CHAR_LENGTH({text}) = 1 AND HEX({text}) <> '3F' AND HEX(CONVERT(code USING {name})) = HEX(code) ORDER BY n"
        );
        for row in client.rows(&query).await {
            let [code, text, back] = [0, 1, 2].map(|at| hex::decode(&row[at]).unwrap());
            // A surrogate is no character, and the replacement character stands for none.
            let Some(text) = String::from_utf8(text).ok().filter(|text| text != "\u{fffd}") else { continue };
            compared += 1;
            // MySQL's sjis has a second backslash, and prefers it to that of ASCII.
            let is_first = back == code && (name, &*text) != ("sjis", "\\");
            if charset.decode(&code).as_deref() != Some(&text)
                || is_first && charset.encode(&text).as_deref() != Some(&code)
            {
                let (sign, character) = (if is_first { '=' } else { '>' }, text.chars().next().unwrap());
                write!(found, " {}{sign}{:x}", hex::encode(code), u32::from(character)).unwrap();
            }
        }
    }
    assert!(compared >= 60, "{name}: {compared}");
    found
}

#[tokio::test]
async fn each_code_means_what_it_does_in_mysql() {
    let (_, mut client) = Server::shared(Version::MySql84).database("charsets").await;
    client.run(&format!("SET sql_mode = ''; CREATE TEMPORARY TABLE counted SELECT n FROM {}", numbers(40_000))).await;
    let all =
        "SELECT CHARACTER_SET_NAME, MAXLEN FROM information_schema.CHARACTER_SETS WHERE CHARACTER_SET_NAME <> 'binary'";
    let mut report = String::new();
    for set in client.rows(all).await {
        let found = differences(&mut client, &set[0], set[1].parse().unwrap()).await;
        if !found.is_empty() {
            writeln!(report, "{}:{found}", set[0]).unwrap();
        }
    }
    assert!(report.is_empty(), "src/model/charsets.txt lacks:\n{report}");
}
