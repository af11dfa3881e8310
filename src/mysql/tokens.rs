//! Cuts SQL that a server has already accepted into tokens. It never fails, and reads no further than it is asked to.

use std::borrow::Cow;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Token<'a> {
    /// A keyword, a bare name or the digits of a number.
    Word(&'a str),
    /// A name in quotes, without them.
    Name(Cow<'a, str>),
    /// A string, as written between its quotes.
    Text(&'a str),
    Symbol(char),
}

impl Token<'_> {
    /// Whether it is one of these keywords.
    pub fn is(&self, keywords: &[&str]) -> bool {
        matches!(self, Self::Word(word) if keywords.iter().any(|keyword| keyword.eq_ignore_ascii_case(word)))
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Syntax {
    /// As a number, which is how the binlog gives it.
    pub sql_mode: u64,
    pub mariadb: bool,
}

const ANSI_QUOTES: u64 = 1 << 2;
const NO_BACKSLASH_ESCAPES: u64 = 1 << 20;

/// Version comments count as code: before it logs a statement, a server makes plain comments of those it passed over.
#[derive(Clone, Debug)]
pub struct Tokens<'a> {
    rest: &'a str,
    syntax: Syntax,
    in_version_comment: bool,
}

impl<'a> Tokens<'a> {
    pub fn new(sql: &'a str, syntax: Syntax) -> Self {
        Self { rest: sql, syntax, in_version_comment: false }
    }

    pub fn peek(&self) -> Option<Token<'a>> {
        self.clone().next()
    }

    /// Takes the next token if it is one of these keywords.
    pub fn take_any(&mut self, keywords: &[&str]) -> bool {
        self.take_if(|token| token.is(keywords))
    }

    /// Takes all of these keywords in their order, or nothing.
    pub fn take_all(&mut self, keywords: &[&str]) -> bool {
        let mut ahead = self.clone();
        let found = keywords.iter().all(|keyword| ahead.take_any(&[keyword]));
        if found {
            *self = ahead;
        }
        found
    }

    pub fn take_symbol(&mut self, symbol: char) -> bool {
        self.take_if(|token| *token == Token::Symbol(symbol))
    }

    /// Takes the next token, and gives it if it can be a name.
    pub fn name(&mut self) -> Option<Cow<'a, str>> {
        match self.next()? {
            Token::Word(word) => Some(word.into()),
            Token::Name(name) => Some(name),
            Token::Text(_) | Token::Symbol(_) => None,
        }
    }

    /// Takes the next token if it is a string, and gives its value.
    pub fn string(&mut self) -> Option<String> {
        self.skip_space();
        let (quote, Some(Token::Text(written))) = (self.rest.chars().next()?, self.peek()) else { return None };
        self.next();
        let (mut value, mut rest) = (String::new(), written.chars());
        while let Some(c) = rest.next() {
            match c {
                '\\' if self.syntax.sql_mode & NO_BACKSLASH_ESCAPES == 0 => match rest.next()? {
                    kept @ ('%' | '_') => value.extend(['\\', kept]),
                    c => value.push("0bnrtZ".find(c).map_or(c, |at| b"\0\x08\n\r\t\x1a"[at].into())),
                },
                c if c == quote => value.extend(rest.next()),
                c => value.push(c),
            }
        }
        Some(value)
    }

    /// Goes past what stands in parentheses, if that comes next.
    pub fn skip_parentheses(&mut self) -> bool {
        let mut depth = 0;
        self.peek() == Some(Token::Symbol('('))
            && self.any(|token| {
                depth += i32::from(token == Token::Symbol('(')) - i32::from(token == Token::Symbol(')'));
                depth == 0
            })
    }

    /// Goes past the next comma outside parentheses. False if there is none.
    pub fn skip_clause(&mut self) -> bool {
        let mut depth = 0;
        self.any(|token| {
            depth += i32::from(token == Token::Symbol('(')) - i32::from(token == Token::Symbol(')'));
            depth == 0 && token == Token::Symbol(',')
        })
    }

    fn take_if(&mut self, wanted: impl FnOnce(&Token<'a>) -> bool) -> bool {
        let mut ahead = self.clone();
        let found = ahead.next().is_some_and(|token| wanted(&token));
        if found {
            *self = ahead;
        }
        found
    }

    fn skip_space(&mut self) {
        loop {
            let rest = self.rest.trim_start_matches(is_space);
            let past = |text: &'a str, end| text.split_once(end).map_or("", |(_, after)| after);
            let code = rest.strip_prefix("/*!").or(rest.strip_prefix("/*M!").filter(|_| self.syntax.mariadb));
            self.rest = if let Some(code) = code {
                self.in_version_comment = true;
                let digits = code.bytes().take(6).take_while(u8::is_ascii_digit).count();
                &code[if digits >= 5 { digits } else { 0 }..]
            } else if let Some(comment) = rest.strip_prefix("/*") {
                past(comment, "*/")
            } else if let Some(after) = rest.strip_prefix("*/").filter(|_| self.in_version_comment) {
                self.in_version_comment = false;
                after
            } else if rest.starts_with('#')
                || rest.strip_prefix("--").is_some_and(|after| after.chars().next().is_none_or(is_space))
            {
                past(rest, "\n")
            } else {
                self.rest = rest;
                return;
            };
        }
    }

    /// What stands between the quote that comes next and its partner.
    fn quoted(&mut self, quote: u8, has_escapes: bool) -> &'a str {
        let (inner, mut end) = (&self.rest[1..], 0);
        loop {
            end += match inner.as_bytes().get(end..).unwrap_or_default() {
                [b'\\', _, ..] if has_escapes => 2,
                [first, second, ..] if *first == quote && *second == quote => 2,
                [first, ..] if *first != quote => 1,
                _ => break,
            };
        }
        self.rest = inner.get(end + 1..).unwrap_or_default();
        &inner[..end]
    }
}

fn is_space(c: char) -> bool {
    c == ' ' || c.is_ascii_control()
}

fn is_in_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '$') || !c.is_ascii()
}

impl<'a> Iterator for Tokens<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        self.skip_space();
        let name = |name: &'a str, doubled: &str| {
            Token::Name(if name.contains(doubled) { name.replace(doubled, &doubled[..1]).into() } else { name.into() })
        };
        Some(match *self.rest.as_bytes().first()? {
            b'`' => name(self.quoted(b'`', false), "``"),
            b'"' if self.syntax.sql_mode & ANSI_QUOTES != 0 => name(self.quoted(b'"', false), "\"\""),
            quote @ (b'"' | b'\'') => Token::Text(self.quoted(quote, self.syntax.sql_mode & NO_BACKSLASH_ESCAPES == 0)),
            first => {
                let length = self.rest.find(|c| !is_in_word(c)).unwrap_or(self.rest.len());
                let (word, rest) = self.rest.split_at(length.max(1));
                self.rest = rest;
                if length == 0 { Token::Symbol(first.into()) } else { Token::Word(word) }
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Token::{Name, Symbol, Text, Word};
    use super::*;

    fn tokens(sql: &str, sql_mode: u64) -> Vec<Token<'_>> {
        Tokens::new(sql, Syntax { sql_mode, mariadb: false }).collect()
    }

    #[test]
    fn comments_vanish_and_version_comments_count() {
        let sql = "/* a */ b # c\n-- d\n/*!50100e*/ /*M! f */ 1--2 /*/ g";
        assert_eq!(tokens(sql, 0), [Word("b"), Word("e"), Word("1"), Symbol('-'), Symbol('-'), Word("2")]);
    }

    #[test]
    fn quotes_follow_the_sql_mode() {
        assert_eq!(tokens(r#"`a``b`."c" 'd\'é'''"#, 0), [Name("a`b".into()), Symbol('.'), Text("c"), Text(r"d\'é''")]);
        assert_eq!(
            tokens(r#""a""\" 'b\' 名"#, ANSI_QUOTES | NO_BACKSLASH_ESCAPES),
            [Name("a\"\\".into()), Text("b\\"), Word("名")]
        );
    }

    #[test]
    fn any_text_ends() {
        let mut random = fastrand::Rng::with_seed(1);
        let parts = ["'", "\"", "`", "\\", "é", "/*", "/*!", "*/", "--", " ", "#", "\n", "12345", "a"];
        for _ in 0..20_000 {
            let sql: String = (0..random.usize(..8)).map(|_| parts[random.usize(..parts.len())]).collect();
            assert!(tokens(&sql, random.u64(..)).len() <= sql.len());
        }
    }
}
