//! The character sets that a source's text can be in, for whoever needs it as Unicode.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::{LazyLock, OnceLock};

use encoding_rs::Encoding;

/// A paragraph for each set: its name, the nearest encoding of the web, and the codes in which the two differ.
/// `a4=20ac` gives a code its character, `>` does so where the character has another code too, and `+3` says that
/// three more follow in step.
const DIFFERENCES: &str = include_str!("charsets.txt");

#[derive(Clone, Copy)]
pub enum Charset {
    Utf8,
    Utf16 { little_endian: bool },
    Utf32,
    Legacy(&'static Legacy),
}

/// A code is its bytes as one number.
pub struct Legacy {
    base: Option<&'static Encoding>,
    characters: HashMap<u32, char>,
    codes: HashMap<char, u32>,
    extends_ascii: bool,
}

impl Charset {
    pub fn named(name: &str) -> Option<Self> {
        type Paragraphs = HashMap<&'static str, (&'static str, OnceLock<Legacy>)>;
        static SETS: LazyLock<Paragraphs> = LazyLock::new(|| {
            let paragraphs = DIFFERENCES.split("\n\n").filter_map(|paragraph| paragraph.split_once(' '));
            paragraphs.map(|(name, rest)| (name, (rest, OnceLock::new()))).collect()
        });
        Some(match name {
            "utf8mb4" | "utf8mb3" => Self::Utf8,
            "ucs2" | "utf16" | "utf16le" => Self::Utf16 { little_endian: name == "utf16le" },
            "utf32" => Self::Utf32,
            _ => SETS.get(name).map(|(paragraph, set)| Self::Legacy(set.get_or_init(|| Legacy::read(paragraph))))?,
        })
    }

    /// `None` if some bytes stand for no character.
    pub fn decode(self, bytes: &[u8]) -> Option<Cow<'_, str>> {
        let text: Option<String> = match self {
            Self::Utf8 => return std::str::from_utf8(bytes).ok().map(Cow::Borrowed),
            Self::Legacy(set) if set.extends_ascii && bytes.is_ascii() => return Self::Utf8.decode(bytes),
            Self::Legacy(set) => set.decode(bytes),
            Self::Utf16 { little_endian } => {
                let encoding = if little_endian { encoding_rs::UTF_16LE } else { encoding_rs::UTF_16BE };
                return encoding.decode_without_bom_handling_and_without_replacement(bytes);
            }
            Self::Utf32 => bytes.chunks(4).map(|code| char::from_u32(number(code))).collect(),
        };
        text.map(Cow::Owned)
    }

    /// `None` if the set lacks a character.
    pub fn encode(self, text: &str) -> Option<Cow<'_, [u8]>> {
        Some(Cow::Owned(match self {
            Self::Utf8 => return Some(Cow::Borrowed(text.as_bytes())),
            Self::Legacy(set) if set.extends_ascii && text.is_ascii() => return Self::Utf8.encode(text),
            Self::Legacy(set) => {
                let codes = text.chars().map(|character| set.code(character));
                codes.collect::<Option<Vec<_>>>()?.into_iter().flat_map(bytes).collect()
            }
            Self::Utf16 { little_endian: true } => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            Self::Utf16 { little_endian: false } => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            Self::Utf32 => text.chars().flat_map(|character| u32::from(character).to_be_bytes()).collect(),
        }))
    }
}

fn number(bytes: &[u8]) -> u32 {
    bytes.iter().fold(0, |code, byte| code << 8 | u32::from(*byte))
}

fn bytes(code: u32) -> impl Iterator<Item = u8> {
    code.to_be_bytes().into_iter().skip(((code | 1).leading_zeros() / 8) as usize)
}

fn character_in(base: &'static Encoding, code: &[u8]) -> Option<char> {
    base.decode_without_bom_handling_and_without_replacement(code)?.parse().ok()
}

fn code_in(base: &'static Encoding, character: char) -> Option<u32> {
    let text = character.to_string();
    let (code, _, is_lacking) = base.encode(&text);
    (!is_lacking).then(|| number(&code))
}

/// Each code with its character, and whether the character leads back to it.
fn run(entry: &str) -> Option<impl Iterator<Item = (u32, char, bool)>> {
    let (pair, more) = entry.split_once('+').unwrap_or((entry, "0"));
    let (code, character) = pair.split_once(['=', '>'])?;
    let (code, character) = (u32::from_str_radix(code, 16).ok()?, u32::from_str_radix(character, 16).ok()?);
    let steps = 0..=more.parse::<u32>().ok()?;
    Some(steps.filter_map(move |step| Some((code + step, char::from_u32(character + step)?, entry.contains('=')))))
}

impl Legacy {
    fn read(paragraph: &str) -> Self {
        let mut words = paragraph.split_whitespace();
        let base = words.next().and_then(|label| Encoding::for_label(label.as_bytes()));
        let mut characters: HashMap<_, _> = (0..0x80).map(|byte: u8| (byte.into(), byte.into())).collect();
        if let Some(base) = base {
            let longer = (0x8100..=0xffff).chain(0x8f_a1a1..=0x8f_fefe).filter(|_| !base.is_single_byte());
            let codes = (0x80..=0xff).chain(longer);
            characters
                .extend(codes.filter_map(|code| Some((code, character_in(base, &bytes(code).collect::<Vec<_>>())?))));
        }
        let differences: Vec<_> = words.filter_map(run).flatten().collect();
        characters.extend(differences.iter().map(|(code, character, _)| (*code, *character)));
        let mut all = Vec::from_iter(&characters);
        // The last code of a character wins: the one that the web's encoder gives, or else the lowest.
        all.sort_by_cached_key(|(code, character)| {
            (base.and_then(|base| code_in(base, **character)) == Some(**code), std::cmp::Reverse(**code))
        });
        let mut codes: HashMap<_, _> = all.into_iter().map(|(code, character)| (*character, *code)).collect();
        codes.extend(differences.iter().filter(|entry| entry.2).map(|(code, character, _)| (*character, *code)));
        let extends_ascii =
            differences.iter().all(|(code, character, _)| *code >= 0x80 || *code == u32::from(*character));
        Self { base, characters, codes, extends_ascii }
    }

    /// The only set with codes of four bytes. They are too many to list.
    fn long_codes(&self) -> Option<&'static Encoding> {
        self.base.filter(|base| *base == encoding_rs::GB18030)
    }

    fn decode(&self, mut rest: &[u8]) -> Option<String> {
        let mut text = String::with_capacity(rest.len() * 2);
        while !rest.is_empty() {
            let listed = |length| Some((length, *self.characters.get(&number(rest.get(..length)?))?));
            let computed = || Some((4, character_in(self.long_codes()?, rest.get(..4)?)?));
            let (length, character) = (1..=4).find_map(listed).or_else(computed)?;
            text.push(character);
            rest = &rest[length..];
        }
        Some(text)
    }

    fn code(&self, character: char) -> Option<u32> {
        self.codes.get(&character).copied().or_else(|| code_in(self.long_codes()?, character))
    }
}
