//! Regular expressions over the names of tables.
//!
//! A spec may have thousands, and they only ever meet short names. So they are built without the tables that make a
//! search of long texts fast, which take megabytes for each. Their size is judged from their syntax, before anything
//! is built.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, LazyLock, Mutex, OnceLock, PoisonError, Weak};

use regex_automata::nfa::thompson::pikevm::{Cache, PikeVM};
use regex_automata::nfa::thompson::{NFA, WhichCaptures};
use regex_syntax::ast::{self, Ast, ClassPerlKind, ClassSet, ClassSetItem, RepetitionKind, RepetitionRange};
use regex_syntax::hir::translate::Translator;
use regex_syntax::hir::{Hir, Look};

use super::limits::{ALL_PATTERN_STATES, PATTERN_CHARACTERS, PATTERN_STATES, on_deep_stack};

/// Each text goes on with a sentence that the name of the field starts.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum PatternFault {
    #[error("not a regular expression: {0}")]
    Malformed(String),
    #[error("must have at most {PATTERN_CHARACTERS} characters")]
    TooLong,
    #[error("has more than the limit of {PATTERN_STATES} states. {SMALLER}")]
    TooLarge,
    #[error("takes the sync's patterns past the limit of {ALL_PATTERN_STATES} states. {SMALLER}")]
    TooMany,
}

const SMALLER: &str = r"Write + for a counted repetition such as {1,64}, or [a-z0-9_] for \w";

/// Matches the whole of a name.
#[derive(Clone)]
pub struct Pattern(Arc<Matcher>);

struct Matcher {
    text: String,
    /// Built for the first name, with its scratch space.
    machine: OnceLock<(PikeVM, Mutex<Cache>)>,
}

/// The sources of a sync often have the same patterns, and each of a worker's tasks has its own router.
static IN_USE: LazyLock<Mutex<HashMap<String, Weak<Matcher>>>> = LazyLock::new(Mutex::default);

impl Pattern {
    pub fn new(text: &str) -> Result<Self, PatternFault> {
        let in_use = || IN_USE.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(matcher) = in_use().get(text).and_then(Weak::upgrade) {
            return Ok(Self(matcher));
        }
        translate(text, &parse(text)?.0)?;
        let matcher = Arc::new(Matcher { text: text.into(), machine: OnceLock::new() });
        in_use().insert(text.into(), Arc::downgrade(&matcher));
        Ok(Self(matcher))
    }

    /// Whether its brackets and escapes are in order.
    pub fn is_well_formed(text: &str) -> bool {
        parse(text).is_ok()
    }

    #[expect(clippy::missing_panics_doc, reason = "`new` refuses what cannot be built")]
    pub fn is_match(&self, name: &str) -> bool {
        let (machine, scratch) = self.0.machine.get_or_init(|| {
            let machine = on_deep_stack(|| build(&self.0.text)).expect("it was translated, and its size checked");
            let scratch = Mutex::new(machine.create_cache());
            (machine, scratch)
        });
        machine.is_match(&mut scratch.lock().unwrap_or_else(PoisonError::into_inner), name)
    }
}

/// Checks the patterns of one sync, each alone and all together, without building them.
#[derive(Default)]
pub struct PatternBudget {
    admitted: HashSet<String>,
    states: usize,
}

impl PatternBudget {
    /// Only the pattern that passes the limit on all of them is refused for that. Later ones are not looked at.
    pub fn admit(&mut self, text: &str) -> Result<(), PatternFault> {
        if self.states > ALL_PATTERN_STATES || self.admitted.contains(text) {
            return Ok(());
        }
        let (syntax, states) = parse(text)?;
        self.states += states;
        if self.states > ALL_PATTERN_STATES {
            return Err(PatternFault::TooMany);
        }
        translate(text, &syntax)?;
        self.admitted.insert(text.into());
        Ok(())
    }
}

fn build(text: &str) -> Result<PikeVM, PatternFault> {
    let (syntax, _) = parse(text)?;
    let whole = Hir::concat(vec![Hir::look(Look::Start), translate(text, &syntax)?, Hir::look(Look::End)]);
    let states = NFA::compiler().configure(NFA::config().which_captures(WhichCaptures::None)).build_from_hir(&whole);
    PikeVM::new_from_nfa(states.map_err(malformed)?).map_err(malformed)
}

fn malformed(cause: impl std::fmt::Display) -> PatternFault {
    PatternFault::Malformed(cause.to_string())
}

/// Also gives about how many states the pattern has.
fn parse(text: &str) -> Result<(Ast, usize), PatternFault> {
    if text.chars().nth(PATTERN_CHARACTERS).is_some() {
        return Err(PatternFault::TooLong);
    }
    let syntax = ast::parse::Parser::new().parse(text).map_err(|error| malformed(error.kind()))?;
    let mut survey = Survey::default();
    let states = survey.states(&syntax);
    let states = states.saturating_add(if survey.ignores_case { survey.wide_classes * FOLDING } else { 0 });
    if states > PATTERN_STATES { Err(PatternFault::TooLarge) } else { Ok((syntax, states)) }
}

fn translate(text: &str, syntax: &Ast) -> Result<Hir, PatternFault> {
    Translator::new().translate(text, syntax).map_err(|error| malformed(error.kind()))
}

/// The states of a class of all letters, of one of all digits, and of any other.
const LETTERS: usize = 800;
const DIGITS: usize = 80;
const CLASS: usize = 10;
/// To ignore case, the library visits each character of a class. That takes as long as building this many states.
const FOLDING: usize = 10_000;

#[derive(Default)]
struct Survey {
    ignores_case: bool,
    /// Those that may hold much of Unicode.
    wide_classes: usize,
}

impl Survey {
    /// The parser has bounded the depth.
    fn states(&mut self, syntax: &Ast) -> usize {
        match syntax {
            Ast::Empty(_) | Ast::Assertion(_) => 1,
            Ast::Flags(set) => self.flags(Some(&set.flags)),
            Ast::Literal(literal) => literal.c.len_utf8(),
            Ast::Dot(_) => CLASS,
            Ast::ClassPerl(class) => named_class(&class.kind),
            Ast::ClassUnicode(_) => self.wide(LETTERS),
            Ast::ClassBracketed(class) => CLASS + self.set(&class.kind),
            Ast::Group(group) => self.flags(group.flags()).saturating_add(self.states(&group.ast)),
            Ast::Alternation(choice) => self.sum(&choice.asts),
            Ast::Concat(sequence) => self.sum(&sequence.asts),
            Ast::Repetition(repetition) => {
                use RepetitionRange::{AtLeast, Bounded, Exactly};
                let times = match repetition.op.kind {
                    RepetitionKind::Range(Exactly(times) | AtLeast(times) | Bounded(_, times)) => times.max(1),
                    _ => 1,
                };
                self.states(&repetition.ast).saturating_add(1).saturating_mul(times as usize)
            }
        }
    }

    fn sum(&mut self, parts: &[Ast]) -> usize {
        parts.iter().map(|part| self.states(part)).fold(0, usize::saturating_add)
    }

    fn flags(&mut self, flags: Option<&ast::Flags>) -> usize {
        self.ignores_case |= flags.is_some_and(|flags| flags.flag_state(ast::Flag::CaseInsensitive) == Some(true));
        1
    }

    fn wide(&mut self, states: usize) -> usize {
        self.wide_classes += 1;
        states
    }

    fn set(&mut self, set: &ClassSet) -> usize {
        match set {
            ClassSet::Item(item) => self.item(item),
            ClassSet::BinaryOp(operation) => self.wide(1) + self.set(&operation.lhs) + self.set(&operation.rhs),
        }
    }

    fn item(&mut self, item: &ClassSetItem) -> usize {
        match item {
            ClassSetItem::Literal(literal) => literal.c.len_utf8(),
            ClassSetItem::Range(range) if !range.end.c.is_ascii() => self.wide(CLASS),
            ClassSetItem::Ascii(class) if class.negated => self.wide(CLASS),
            ClassSetItem::Empty(_) | ClassSetItem::Range(_) | ClassSetItem::Ascii(_) => 1,
            ClassSetItem::Perl(class) => self.wide(named_class(&class.kind)),
            ClassSetItem::Unicode(_) => self.wide(LETTERS),
            ClassSetItem::Bracketed(class) => self.wide(CLASS) + self.set(&class.kind),
            ClassSetItem::Union(union) => union.items.iter().map(|item| self.item(item)).sum(),
        }
    }
}

fn named_class(kind: &ClassPerlKind) -> usize {
    match kind {
        ClassPerlKind::Word => LETTERS,
        ClassPerlKind::Digit => DIGITS,
        ClassPerlKind::Space => CLASS,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::fuzz::{on_small_stack, soup};

    #[test]
    fn a_pattern_matches_the_names_that_the_regex_crate_matches_whole() {
        let pieces: Vec<_> = r"a b É 店 \. . \w \d [a-c] [^.] [\w-] \pL * + ? {2} {0,3} | ( ( ) ) (?: (?i) ^ $ \b [ \"
            .split(' ')
            .collect();
        let (mut random, mut matched) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..400 {
            let text = soup(&mut random, &pieces, 6);
            let pattern = Pattern::new(&text);
            assert_eq!(pattern.is_ok(), regex_syntax::parse(&text).is_ok(), "{text}");
            assert_eq!(pattern.is_ok(), PatternBudget::default().admit(&text).is_ok(), "{text}");
            let Ok(pattern) = pattern else { continue };
            let expected = regex::Regex::new(&format!("^(?:{text})$")).unwrap();
            for _ in 0..30 {
                let name = soup(&mut random, &["a", "A", "b", "é", "É", "店", ".", "7", "\n"], 3);
                assert_eq!(pattern.is_match(&name), expected.is_match(&name), "{text} on {name}");
                matched += usize::from(expected.is_match(&name));
            }
        }
        assert!(matched > 100, "{matched}");
    }

    #[test]
    fn a_state_takes_a_few_bytes_in_the_matcher_and_in_its_scratch_space() {
        for text in [r"\w{1,64}\.\w{1,8}", r"\d{500}", ".{1,500}", r"(?i)[\pL]{9}", "(a|bc?){1000}", "(?i)k{900}"] {
            let (pattern, states) = (Pattern::new(text).unwrap(), parse(text).unwrap().1);
            pattern.is_match("shop.orders");
            let (machine, scratch) = pattern.0.machine.get().unwrap();
            let bytes = machine.get_nfa().memory_usage() + scratch.lock().unwrap().memory_usage();
            assert!(bytes < 80 * states, "{text}: {bytes} bytes for {states} states");
        }
    }

    #[test]
    fn a_pattern_that_is_costly_to_build_is_refused_unbuilt() {
        let folded = format!("(?i){}", r"[\s\S]".repeat(500));
        for text in [r"\w{1000}", "((((a{99}){99}){99}){99}){99}", "(?:){4000000000}", &folded, &r"\w".repeat(2000)] {
            assert_eq!(Pattern::new(text).err(), Some(PatternFault::TooLarge), "{text}");
        }
        assert_eq!(Pattern::new(&"(".repeat(100_000)).err(), Some(PatternFault::TooLong));
        on_small_stack(|| {
            let nested = |depth| Pattern::new(&format!("{}a{}", "(b|".repeat(depth), ")*".repeat(depth)));
            assert!(nested(80).unwrap().is_match("ab"));
            assert!(nested(800).is_err());
        });
    }
}
