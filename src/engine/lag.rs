//! Lag without comparing clocks: how long ago the source was at a position that the stream has yet to reach.

use std::collections::VecDeque;
use std::time::{Duration, Instant, SystemTime};

use super::context::StreamPosition;
use crate::model::Position;

/// Samples further apart than this say nothing of the time between them.
const GAP: Duration = Duration::from_secs(10);
const MOST_SAMPLES: usize = 1024;

#[derive(Default)]
pub struct Samples {
    ahead: VecDeque<(Instant, Position)>,
    reached: Option<Instant>,
}

impl Samples {
    /// `asked` is a moment before the source gave the position.
    pub fn add(&mut self, asked: Instant, position: Position) {
        if self.ahead.len() == MOST_SAMPLES {
            self.ahead = self.ahead.drain(..).step_by(2).collect();
        }
        self.ahead.push_back((asked, position));
    }

    /// The latest moment at which the source had nothing that is not applied now.
    pub fn reach(&mut self, applied: &Position) -> Option<Instant> {
        if let Some(last) = self.ahead.iter().rposition(|(_, position)| applied.covers(position)) {
            self.reached = self.ahead.drain(..=last).next_back().map(|(asked, _)| asked);
        }
        self.reached
    }

    /// Call `reach` first.
    pub fn lag(&self, position: &StreamPosition, now: Instant) -> Option<Duration> {
        let reached_near = |moment: Instant| self.reached.is_some_and(|reached| moment - reached <= GAP);
        match self.ahead.front() {
            None => reached_near(now).then_some(Duration::ZERO),
            Some((asked, _)) if reached_near(*asked) => Some(now - *asked),
            // The backlog built up unwatched, so only the source's clock knows its age.
            Some((asked, _)) => {
                let age = SystemTime::now().duration_since(position.time?).unwrap_or_default();
                Some(age.max(now - *asked))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::FilePosition;

    fn at(offset: u64) -> Position {
        Position::File(FilePosition::new("server", "binlog.000001", offset))
    }

    fn lag(samples: &mut Samples, applied: u64, time: Option<SystemTime>, now: Instant) -> Option<u64> {
        samples.reach(&at(applied));
        samples.lag(&StreamPosition { checkpoint: at(4), applied: at(applied), time }, now).map(|lag| lag.as_secs())
    }

    #[test]
    fn lag_is_the_age_of_the_oldest_position_not_reached() {
        let (mut samples, start) = (Samples::default(), Instant::now());
        let second = |n| start + Duration::from_secs(n);
        (0..30).for_each(|n| samples.add(second(n), at(100 + n)));
        assert_eq!(lag(&mut samples, 104, Some(SystemTime::UNIX_EPOCH), second(30)), Some(25));
        assert_eq!(lag(&mut samples, 129, Some(SystemTime::UNIX_EPOCH), second(30)), Some(0));
        assert_eq!(lag(&mut samples, 129, None, second(60)), None, "a silent source has no known lag");
    }

    #[test]
    fn a_backlog_from_before_the_start_is_not_taken_for_no_lag() {
        let (mut samples, start) = (Samples::default(), Instant::now());
        samples.add(start, at(900));
        assert_eq!(lag(&mut samples, 100, None, start), None);
        let logged = SystemTime::now() - Duration::from_hours(1);
        assert!(lag(&mut samples, 200, Some(logged), start) >= Some(3600));
    }
}
