//! The one way into the SQL parser. The parser, and all that walks or drops its tree, recurse: call them on a deep stack.

use sqlparser::ast::Statement;
use sqlparser::dialect::MySqlDialect;
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use crate::model::limits::{QUERY_CHARACTERS, QUERY_DEPTH, QUERY_OPERATORS};

/// Well above the limit, since the parser often reports its own limit as a mistake in the syntax.
const PARSER_DEPTH: usize = 4 * QUERY_DEPTH;

/// Each text goes on with a sentence that starts with "query".
#[derive(Debug, thiserror::Error)]
pub enum SqlFault {
    #[error("cannot be read: {0}. Correct it")]
    Malformed(String),
    #[error("has more than the limit of {QUERY_CHARACTERS} characters. Shorten it")]
    TooLong,
    #[error("has more than the limit of {QUERY_OPERATORS} operators, brackets and keywords. Shorten it")]
    TooManyOperators,
    #[error("nests or chains more than the limit of {QUERY_DEPTH} operators. Shorten it, or use IN")]
    TooDeep,
}

/// With `unescape` false, strings stay as they were written.
pub fn parse_sql(text: &str, unescape: bool) -> Result<Vec<Statement>, SqlFault> {
    if text.chars().nth(QUERY_CHARACTERS).is_some() {
        return Err(SqlFault::TooLong);
    }
    let tokens = Tokenizer::new(&MySqlDialect {}, text).with_unescape(unescape).tokenize_with_location();
    let tokens = tokens.map_err(|error| SqlFault::Malformed(error.to_string()))?;
    // The parser's own limit does not see a chain such as a + a + a, whose tree is as deep as the chain is long.
    if tokens.iter().filter(|token| may_nest(&token.token)).count() > QUERY_OPERATORS {
        return Err(SqlFault::TooManyOperators);
    }
    if nesting(&tokens) > QUERY_DEPTH {
        return Err(SqlFault::TooDeep);
    }
    let parser = Parser::new(&MySqlDialect {}).with_recursion_limit(PARSER_DEPTH);
    parser.with_tokens_with_locations(tokens).parse_statements().map_err(|error| match error {
        ParserError::RecursionLimitExceeded => SqlFault::TooDeep,
        ParserError::ParserError(cause) | ParserError::TokenizerError(cause) => SqlFault::Malformed(cause),
    })
}

/// How deep brackets, CASE and a run of NOT go.
fn nesting(tokens: &[TokenWithSpan]) -> usize {
    let (mut open, mut negations, mut deepest) = (0_usize, 0, 0);
    for token in tokens.iter().map(|it| &it.token).filter(|token| !matches!(token, Token::Whitespace(_))) {
        let keyword = if let Token::Word(word) = token { word.keyword } else { Keyword::NoKeyword };
        match (token, keyword) {
            (Token::LParen | Token::LBracket, _) | (_, Keyword::CASE) => open += 1,
            (Token::RParen | Token::RBracket, _) | (_, Keyword::END) => open = open.saturating_sub(1),
            _ => {}
        }
        negations = if keyword == Keyword::NOT { negations + 1 } else { 0 };
        deepest = deepest.max(open + negations);
    }
    deepest
}

fn may_nest(token: &Token) -> bool {
    match token {
        Token::Word(word) => !matches!(word.keyword, Keyword::NoKeyword | Keyword::AS),
        Token::Whitespace(_)
        | Token::Comma
        | Token::Period
        | Token::Number(..)
        | Token::SingleQuotedString(_)
        | Token::DoubleQuotedString(_) => false,
        _ => true,
    }
}
