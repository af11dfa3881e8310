//! Makes text from a database safe to show in a status or an Event.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// The most that one text of a status may hold, and also the most that an Event's note may.
pub const TEXT_BYTES: usize = 1024;

/// Escapes and shortens every string in `value`, so that no field needs to remember to. Doing it twice changes nothing.
pub fn showable<T: Serialize + DeserializeOwned>(value: T) -> T {
    let Ok(mut json) = serde_json::to_value(&value) else { return value };
    tame(&mut json);
    serde_json::from_value(json).unwrap_or(value)
}

fn tame(value: &mut Value) {
    match value {
        Value::String(text) => *text = escaped(text),
        Value::Array(items) => items.iter_mut().for_each(tame),
        Value::Object(fields) => fields.values_mut().for_each(tame),
        // Kubernetes has no unsigned integers, and an estimate can be of any size.
        Value::Number(number) if number.is_u64() && !number.is_i64() => *number = i64::MAX.into(),
        Value::Number(_) | Value::Bool(_) | Value::Null => {}
    }
}

fn escaped(text: &str) -> String {
    let mut shown = String::new();
    for character in text.chars().take(TEXT_BYTES + 1) {
        if is_printable(character) {
            shown.push(character);
        } else {
            shown.extend(character.escape_unicode());
        }
    }
    clip(&mut shown, TEXT_BYTES);
    shown
}

/// The others are refused or rewritten by YAML, which `kubectl` and the GitOps tools pass a status through, or they
/// drive a terminal.
fn is_printable(character: char) -> bool {
    let is_noncharacter = u32::from(character) & 0xFFFE == 0xFFFE || ('\u{FDD0}'..='\u{FDEF}').contains(&character);
    match character {
        '\n' | '\t' => true,
        '\u{2028}' | '\u{2029}' | '\u{FEFF}' => false,
        _ => !character.is_control() && !is_noncharacter,
    }
}

pub fn clip(text: &mut String, bytes: usize) {
    const MARK: &str = "...";
    if text.len() > bytes {
        text.truncate(text.floor_char_boundary(bytes.saturating_sub(MARK.len())));
        text.push_str(MARK);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_character_survives_yaml_once_it_is_showable() {
        let all: Vec<char> = ('\0'..='\u{1FFFF}').chain('\u{10FFF0}'..=char::MAX).collect();
        for text in all.chunks(64).map(String::from_iter) {
            let shown = showable(text);
            assert_eq!(serde_yaml::from_str::<String>(&serde_json::to_string(&shown).unwrap()).unwrap(), shown);
            assert_eq!(showable(shown.clone()), shown);
        }
    }

    #[test]
    fn only_what_is_unsafe_changes() {
        let shown = showable((vec!["z\u{ffff}\0 表🙂".to_owned(), "\u{1}".repeat(1 << 20)], u64::MAX, 7));
        assert_eq!(shown.0[0], r"z\u{ffff}\u{0} 表🙂");
        assert_eq!((shown.0[1].len(), shown.1, shown.2), (TEXT_BYTES, u64::MAX / 2, 7));
    }
}
