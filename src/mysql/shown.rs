//! Reads `SHOW CREATE TABLE`, the one place that has every attribute of a column in a form that the server takes back.

use super::sql;
use crate::model::same_name;

/// Each column, key and constraint, as its words. What is in quotes, parentheses or a comment is part of one word.
#[derive(Default)]
pub struct Shown(pub Vec<Vec<String>>);

/// A column's definition, without its name and its rule on NULL.
#[derive(Default)]
pub struct Attributes {
    /// The type, with its sign, encoding and SRID.
    pub declared: Vec<String>,
    pub default: Option<String>,
    pub on_update: Option<String>,
    pub counts: bool,
    /// The comment, the visibility, a check and whatever else the server has.
    pub rest: Vec<String>,
}

/// The length of the string, quoted name or comment at the start of `text`, or else 1.
fn token_length(text: &[u8]) -> usize {
    let mut end = 1;
    match *text {
        [quote @ (b'\'' | b'`'), ..] => loop {
            match text.get(end..).unwrap_or_default() {
                [b'\\', _, ..] if quote == b'\'' => end += 2,
                [first, second, ..] if *first == quote && *second == quote => end += 2,
                [first, ..] if *first != quote => end += 1,
                _ => return (end + 1).min(text.len()),
            }
        },
        [b'/', b'*', ..] => memchr::memmem::find(text, b"*/").map_or(text.len(), |at| at + 2),
        _ => end,
    }
}

fn tokens(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let token;
        (token, text) = text.split_at_checked(token_length(text))?;
        Some(token)
    })
}

/// Older servers print a binary default as it is, so a string that is not UTF-8 goes back in hex.
fn as_text(token: &[u8]) -> String {
    if let Ok(text) = std::str::from_utf8(token) {
        return text.into();
    }
    format!("X'{}'", hex::encode(unquoted(token)))
}

/// The bytes of a string, given with its quotes.
pub fn unquoted(token: &[u8]) -> Vec<u8> {
    let (mut inner, mut bytes) = (token.iter().take(token.len().saturating_sub(1)).skip(1).copied(), Vec::new());
    while let Some(byte) = inner.next() {
        bytes.push(match (byte, b"\\'".contains(&byte).then(|| inner.next()).flatten()) {
            (b'\\', Some(b'0')) => 0,
            (b'\\', Some(b'n')) => b'\n',
            (b'\\', Some(b'r')) => b'\r',
            (_, escaped) => escaped.unwrap_or(byte),
        });
    }
    bytes
}

impl Shown {
    pub fn parse(statement: &[u8]) -> Self {
        let (mut elements, mut words, mut word, mut depth) = (Vec::new(), Vec::new(), String::new(), 0);
        for token in tokens(statement).skip_while(|token| *token != b"(").skip(1) {
            if depth == 0 && matches!(token, b" " | b"\n" | b"," | b")") {
                words.extend((!word.is_empty()).then(|| std::mem::take(&mut word)));
                elements.extend(matches!(token, b"," | b")").then(|| std::mem::take(&mut words)));
                if token == b")" {
                    break;
                }
            } else {
                depth += i32::from(token == b"(") - i32::from(token == b")");
                word += &as_text(token);
            }
        }
        Self(elements)
    }

    /// The words after the column's name.
    pub fn column(&self, name: &str) -> Option<&[String]> {
        let name = sql::name(name);
        self.0.iter().filter_map(|words| words.split_first()).find(|(own, _)| same_name(own, &name)).map(|it| it.1)
    }

    pub fn attributes(&self, column: &str) -> Attributes {
        let mut found = Attributes::default();
        let mut words = self.column(column).unwrap_or_default().iter().cloned();
        found.declared.extend(words.next());
        while let Some(word) = words.next() {
            match word.as_str() {
                "NOT" | "NULL" => {}
                "unsigned" | "zerofill" => found.declared.push(word),
                "CHARACTER" => found.declared.extend([word].into_iter().chain(words.by_ref().take(2))),
                "COLLATE" => found.declared.extend([word].into_iter().chain(words.next())),
                "DEFAULT" => found.default = words.next().filter(|value| value != "NULL"),
                "ON" => found.on_update = words.nth(1),
                "AUTO_INCREMENT" => found.counts = true,
                _ if word.starts_with("/*!80003 SRID") => found.declared.push(word),
                _ => found.rest.push(word),
            }
        }
        found
    }
}

/// The words, with the new names of the columns that their expressions name.
pub fn with_renames(words: &[String], renames: &[(&str, &str)]) -> Vec<String> {
    let rename = |token: &[u8]| {
        let token = as_text(token);
        renames.iter().find(|(from, _)| same_name(&sql::name(from), &token)).map_or(token, |(_, to)| sql::name(to))
    };
    let is_expression = |word: &str| tokens(word.as_bytes()).any(|token| token == b"(");
    words
        .iter()
        .map(|word| if is_expression(word) { tokens(word.as_bytes()).map(rename).collect() } else { word.clone() })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_and_parentheses_hide_what_they_hold() {
        let shown = Shown::parse(
            b"CREATE TABLE `a(` (\n  `b,``` enum('x'',','y)') COLLATE c NOT NULL DEFAULT 'x'',' \
              /*!80023 INVISIBLE */ COMMENT 'NOT \\\\',\n  `d` binary(3) DEFAULT '\xff\\0''',\n  \
              CONSTRAINT `d` CHECK ((`d` <> '`d`'))\n) ENGINE=InnoDB COMMENT='(,'",
        );
        let first = shown.attributes("B,`");
        assert_eq!(first.declared, ["enum('x'',','y)')", "COLLATE", "c"]);
        assert_eq!(first.default.as_deref(), Some("'x'','"));
        assert_eq!(first.rest, ["/*!80023 INVISIBLE */", "COMMENT", r"'NOT \\'"]);
        assert_eq!(shown.attributes("d").default.as_deref(), Some("X'ff0027'"));
        assert_eq!(with_renames(&shown.0[2], &[("d", "e")]).join(" "), "CONSTRAINT `d` CHECK ((`e` <> '`d`'))");
        assert_eq!(shown.0.len(), 3);
    }
}
