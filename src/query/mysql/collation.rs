//! Compares text by the weights that the source gave for each character.
//!
//! That is exact only where a character's weight does not depend on its neighbours, so collations with contractions,
//! such as the `ch` of Czech, are refused.

use std::cmp::Ordering;
use std::collections::HashMap;

use super::types::Outcome;
use crate::model::Result;
use crate::query::refused;

const UNKNOWN: &str = "the text has a character that its collation lacks";

#[derive(Debug)]
pub struct Collation {
    pub name: String,
    /// Accents and case are weighed after the letters, in one level each.
    levels: usize,
    pads: bool,
    /// By code point, where its length and then its weight are in `weights`; 0 for none.
    starts: Vec<u32>,
    weights: Vec<u8>,
    cases: HashMap<char, [Option<char>; 2]>,
}

pub fn check_name(name: &str) -> Result<()> {
    let is_known = match name.split_once('_').unwrap_or_default() {
        ("utf8mb4", "0900_ai_ci" | "0900_as_ci" | "0900_as_cs" | "0900_bin")
        | ("utf8mb4" | "utf8mb3", "unicode_ci" | "unicode_520_ci")
        | ("latin1", "swedish_ci" | "general_cs") => true,
        (_, rules) => matches!(rules, "general_ci" | "bin"),
    };
    if is_known { Ok(()) } else { Err(refused(format_args!("the collation {name}"), "CAST the column AS CHAR")) }
}

impl Collation {
    /// With no characters yet.
    pub fn new(name: &str) -> Result<Self> {
        check_name(name)?;
        let levels = 1 + usize::from(name.contains("_as_")) + usize::from(name.ends_with("_as_cs"));
        let (pads, cases) = (!name.contains("_0900_"), HashMap::new());
        Ok(Self { name: name.into(), levels, pads, starts: Vec::new(), weights: vec![0], cases })
    }

    /// Two texts are equal only where their bytes are. It needs no weights.
    pub fn bytewise() -> Self {
        let name = "utf8mb4_0900_bin".into();
        Self { name, levels: 0, pads: false, starts: Vec::new(), weights: Vec::new(), cases: HashMap::new() }
    }

    /// `sized` is one byte of length, then the character's `WEIGHT_STRING`.
    pub fn set_weight(&mut self, character: char, sized: &[u8]) {
        if self.starts.len() <= character as usize {
            self.starts.resize((character as usize + 1).next_multiple_of(0x100), 0);
        }
        self.starts[character as usize] = u32::try_from(self.weights.len()).unwrap_or(0);
        self.weights.extend_from_slice(sized);
    }

    /// `None` where the server gave no single character.
    pub fn set_cases(&mut self, character: char, upper: Option<char>, lower: Option<char>) {
        self.cases.insert(character, [lower, upper]);
    }

    fn weight(&self, character: char) -> Outcome<&[u8]> {
        let start = *self.starts.get(character as usize).filter(|start| **start > 0).ok_or(UNKNOWN)? as usize;
        Ok(&self.weights[start + 1..=start + usize::from(self.weights[start])])
    }

    /// The characters that weigh the same as this one.
    pub fn equals(&self, character: char) -> Vec<char> {
        let weight = self.weight(character).ok();
        let all = ('\0'..=char::MAX).take(self.starts.len());
        all.filter(|other| weight.is_some() && self.weight(*other).ok() == weight).collect()
    }

    fn key(&self, text: &str, level: usize) -> Outcome<Vec<u8>> {
        let mut key = Vec::with_capacity(2 * text.len());
        for character in text.chars() {
            let weight = self.weight(character)?;
            if self.levels == 1 {
                key.extend_from_slice(weight);
            } else {
                let mut levels = weight.as_chunks::<2>().0.split(|unit| *unit == [0, 0]);
                key.extend_from_slice(levels.nth(level).unwrap_or_default().as_flattened());
            }
        }
        Ok(key)
    }

    pub(super) fn compare(&self, a: &str, b: &str) -> Outcome<Ordering> {
        for level in 0..self.levels {
            let (mut a, mut b) = (self.key(a, level)?, self.key(b, level)?);
            if self.pads {
                let (space, length) = (self.weight(' ')?, a.len().max(b.len()));
                for key in [&mut a, &mut b] {
                    key.extend(space.iter().cycle().take(length - key.len()));
                }
            }
            if a != b {
                return Ok(a.cmp(&b));
            }
        }
        Ok(if self.levels == 0 { a.cmp(b) } else { Ordering::Equal })
    }

    pub(super) fn change_case(&self, text: &str, to_upper: bool) -> Outcome<String> {
        let change = |character: char| {
            let changed = self.cases.get(&character).map_or(Some(character), |cases| cases[usize::from(to_upper)]);
            // The server converts in place, and cuts or garbles what follows a letter that grows.
            let fits = |changed: &char| !self.name.starts_with("utf8") || changed.len_utf8() <= character.len_utf8();
            changed.filter(fits).ok_or("the text has a letter whose other case takes more bytes")
        };
        text.chars().map(change).collect()
    }
}
