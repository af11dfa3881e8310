//! Seeded random input for the tests of parsers.

use fastrand::Rng;

/// Up to `most` of the pieces in a row.
pub fn soup(random: &mut Rng, pieces: &[&str], most: usize) -> String {
    (0..random.usize(1..=most)).map(|_| pieces[random.usize(..pieces.len())]).collect()
}

/// The text with a few stretches removed, repeated, or replaced by pieces.
pub fn mutated(random: &mut Rng, text: &str, pieces: &[&str]) -> String {
    let mut text = text.to_owned();
    for _ in 0..random.usize(1..=3) {
        let start = text.floor_char_boundary(random.usize(..=text.len()));
        let end = text.floor_char_boundary(start + random.usize(..12));
        let new = match random.u8(..4) {
            0 => String::new(),
            1 => text[start..end].repeat(random.usize(2..200)),
            2 => soup(random, pieces, 3) + &text[start..end],
            _ => soup(random, pieces, 3),
        };
        text.replace_range(start..end, &new);
    }
    text
}

/// Half of what a worker's thread has, which leaves the other half for the callers of `work`.
pub(crate) fn on_small_stack(work: impl FnOnce() + Send) {
    std::thread::scope(|scope| {
        std::thread::Builder::new().stack_size(1 << 20).spawn_scoped(scope, work).unwrap();
    });
}
