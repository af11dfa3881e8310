//! Measures a table and chooses its strategy.

use num_traits::ToPrimitive;

use super::column::{self, SplitColumn};
use super::cutter::{Even, Stretch, Zoned};
use super::factor::{self, Factor};
use super::plan::{Stage, resized, rows_per_split};
use super::ruler::Span;
use super::scale::Scale;
use super::survey::{MAX_ZONES, Survey, Surveyor, first_value};
use super::zones::real;
use super::{AccessPath, Choice, Keys, Plan, Probe, Profile, Subject};
use crate::api::{FactorBounds, Strategy};
use crate::model::{IndexKind, Key, Result};

/// A table that seems smaller is counted: that is cheap, unless the statistics are far off, and then it is needed.
const SMALL_TABLE: u64 = 20_000;
const COUNT_UP_TO: u64 = 2_000_000;
/// A split of more than this many times `splitSize` rows is too large.
const OVERFULL: u64 = 4;
/// Above it, zones say little of where the rows are.
const MAX_OVERLAP: f64 = 0.95;
const NAMED: &str = "named in the manifest";

impl Plan {
    pub async fn choose(probe: &mut dyn Probe, subject: Subject<'_>) -> Result<Self> {
        Ok(Self::measure(probe, subject, None).await?.0)
    }

    /// The plan, and where the table has a range of keys, the spread of its rows over at most `stretches` of it.
    pub async fn choose_and_profile(
        probe: &mut dyn Probe,
        subject: Subject<'_>,
        stretches: u32,
    ) -> Result<(Self, Option<Profile>)> {
        Self::measure(probe, subject, Some(stretches)).await
    }

    async fn measure(
        probe: &mut dyn Probe,
        subject: Subject<'_>,
        stretches: Option<u32>,
    ) -> Result<(Self, Option<Profile>)> {
        let paths = probe.access_paths(subject.table).await?;
        let split_size = Some(rows_per_split(probe, subject).await?).filter(|rows| *rows < subject.settings.split_size);
        let settings = resized(subject.settings, split_size);
        let mut chooser = Chooser::measure(probe, Subject { settings: &settings, ..subject }, &paths).await?;
        let mut plan = chooser.choose().await?;
        plan.split_size = split_size;
        if let Some(rows) = split_size.filter(|rows| u64::from(*rows) < plan.choice.estimated_rows) {
            plan.choice.reason = format!("{}; rows are large, so a split has {rows}", plan.choice.reason);
        }
        let Some(stretches) = stretches else { return Ok((plan, None)) };
        Ok((plan, chooser.profile(stretches).await?))
    }
}

struct Chooser<'a> {
    probe: &'a mut dyn Probe,
    subject: Subject<'a>,
    paths: &'a [AccessPath],
    on: Option<SplitColumn<'a>>,
    rows: u64,
    /// `rows` is no estimate.
    counted: bool,
    /// The lowest and the highest tuple.
    ends: Option<(Key, Key)>,
    survey: Option<Survey>,
}

impl<'a> Chooser<'a> {
    pub async fn measure(probe: &'a mut dyn Probe, subject: Subject<'a>, paths: &'a [AccessPath]) -> Result<Self> {
        let (table, named) = (subject.table, subject.settings.strategy);
        let on = column::choose(subject, paths)?;
        let mut rows = probe.estimate_rows(table).await?;
        let mut counted = false;
        if rows < SMALL_TABLE {
            rows = probe.count_rows(table, COUNT_UP_TO).await?;
            counted = rows < COUNT_UP_TO;
        }
        let ends = match &on {
            Some(on) if subject.is_private(&on.column.name) => None,
            Some(on) if !matches!(named, Strategy::Hash | Strategy::Single) => {
                probe.ends(Keys { table, columns: &on.tuple, path: on.path }).await?
            }
            _ => None,
        };
        Ok(Self { probe, subject, paths, on, rows, counted, ends, survey: None })
    }

    pub async fn choose(&mut self) -> Result<Plan> {
        let (strategy, reason) = match (self.subject.settings.strategy, self.on.clone()) {
            (Strategy::Single, _) => (Strategy::Single, NAMED.into()),
            (_, None) => (Strategy::Single, "no index to split by, and no splitColumn".into()),
            (_, Some(on)) if self.subject.is_private(&on.column.name) => {
                (Strategy::Hash, format!("{} is kept out of the sink, so no split may name its values", on.column.name))
            }
            (Strategy::Auto, Some(on)) => self.auto(&on).await?,
            (named, Some(_)) => self.follow(named).await?,
        };
        Ok(self.plan(strategy, reason))
    }

    pub async fn profile(&mut self, stretches: u32) -> Result<Option<Profile>> {
        if self.survey.is_none() && self.on.as_ref().is_some_and(|on| self.keys(on).is_ordered()) {
            let zones = 2 * stretches as usize;
            self.take_survey(self.rows / zones.max(1) as u64, zones).await?;
        }
        let measured = self.survey.as_ref().zip(self.whole().filter(|whole| whole.low != whole.high));
        Ok(measured.map(|(survey, Span { low, high, .. })| {
            let shares = survey.map.curve.shares(stretches);
            Profile { low, high, shares }
        }))
    }

    async fn follow(&mut self, named: Strategy) -> Result<(Strategy, String)> {
        let has_widths = match (named, self.whole(), &self.on) {
            (Strategy::Even, Some(_), _) => self.even().is_some(),
            (Strategy::ZoneMap, Some(whole), Some(on)) if whole.low != whole.high => {
                let column = on.column;
                self.survey_for_cuts().await?;
                if self.survey.is_none() {
                    self.survey = Surveyor::new(self.probe, self.subject.table, column, whole).by_ends().await?;
                }
                self.survey.is_some()
            }
            _ => true,
        };
        Ok(if has_widths {
            (named, NAMED.into())
        } else {
            (Strategy::Hash, format!("{named} is named, but the keys have no widths to cut by"))
        })
    }

    async fn auto(&mut self, on: &SplitColumn<'_>) -> Result<(Strategy, String)> {
        match &self.ends {
            None if self.rows == 0 => return Ok((Strategy::Single, "the table is empty".into())),
            Some((min, max)) if min != max => {}
            _ => return Ok((Strategy::Single, format!("{} has at most one value", on.column.name))),
        }
        if on.path.is_none() {
            self.survey_for_cuts().await?;
            let (strategy, finding) = self.judge_unindexed();
            return Ok((strategy, format!("no index gives ranges of {}, and {finding}", on.column.name)));
        }
        let (factor, even) = self.even().unzip();
        let (strategy, reason) = factor::decide(factor.as_ref(), self.rows, self.subject.settings);
        match even {
            Some(even) if strategy == Strategy::Even && self.may_cluster(on, &even) => {
                self.survey_for_cuts().await?;
                let refined = self.judge_clusters(on, &even);
                Ok(refined.map_or((strategy, reason.clone()), |(other, why)| (other, format!("{reason}, but {why}"))))
            }
            _ => Ok((strategy, reason)),
        }
    }

    /// Whether to look for what the factor cannot see. Bounds that the user has set are the last word.
    fn may_cluster(&self, on: &SplitColumn<'_>, even: &Even) -> bool {
        let overfull = OVERFULL * self.subject.split_size();
        let unique = on.path.is_some_and(|path| path.kind != IndexKind::Plain && path.parts.len() == 1);
        let has_room = !unique || even.width > overfull.into();
        self.subject.settings.factor == FactorBounds::default() && self.rows > overfull && has_room
    }

    fn judge_clusters(&self, on: &SplitColumn<'_>, even: &Even) -> Option<(Strategy, String)> {
        let survey = self.survey.as_ref()?;
        let splits = real(&self.rows) / real(&self.subject.split_size());
        let fullest = survey.map.curve.fullest(&even.width) * splits;
        if fullest <= real(&OVERFULL) {
            return None;
        }
        // Zones know only the first column, so they cannot divide the rows of one value.
        if on.tuple.len() > 1 && survey.hottest > OVERFULL * self.subject.split_size() {
            let (strategy, _) = factor::walk_or_sample(self.rows, self.subject.settings);
            return Some((strategy, format!("one value of {} has too many rows for a split", on.column.name)));
        }
        Some((Strategy::ZoneMap, format!("an even split would hold about {fullest:.0} times splitSize")))
    }

    fn judge_unindexed(&self) -> (Strategy, String) {
        let Some(survey) = &self.survey else { return (Strategy::Hash, "nothing tells its spread".into()) };
        let overlap = survey.map.figures.overlap;
        let mut zoned = self.zoned(survey);
        if overlap > MAX_OVERLAP {
            (Strategy::Hash, format!("overlap {overlap} is above {MAX_OVERLAP}"))
        } else if (zoned.next(usize::MAX).keys.len() as u64 + 1) * 2 <= zoned.splits {
            (Strategy::Hash, "its zones give too few cuts".into())
        } else {
            (Strategy::ZoneMap, format!("overlap {overlap} is at most {MAX_OVERLAP}"))
        }
    }

    async fn survey_for_cuts(&mut self) -> Result<()> {
        // An optimizer puts no range above half of the table, which must still count as crowded.
        self.take_survey(self.subject.split_size().min(self.rows / 8), MAX_ZONES).await
    }

    async fn take_survey(&mut self, crowded: u64, zones: usize) -> Result<()> {
        let (Some(on), Some(whole)) = (&self.on, self.whole()) else { return Ok(()) };
        let surveyor = Surveyor::new(self.probe, self.subject.table, on.column, whole);
        self.survey = match on.path {
            Some(path) => surveyor.by_index(path, crowded, zones).await?,
            None => surveyor.without_index(self.paths.first()).await?,
        };
        Ok(())
    }

    fn keys<'k>(&'k self, on: &'k SplitColumn<'_>) -> Keys<'k> {
        Keys { table: self.subject.table, columns: &on.tuple, path: on.path }
    }

    /// The range of the first column.
    fn whole(&self) -> Option<Span> {
        let (low, high) = self.ends.as_ref()?;
        Some(Span { low: first_value(low)?, high: first_value(high)?, rows: self.rows.max(1) })
    }

    fn even(&self) -> Option<(Factor, Even)> {
        let Span { low, high, .. } = self.whole()?;
        let scale = Scale::of(&self.on.as_ref()?.column.kind, [&low, &high])?;
        let (at, max) = (scale.ticks(&low)?, scale.ticks(&high)?);
        let factor = Factor::of(&(&max - &at), &scale.unit(), self.rows)?;
        let width = factor.width(self.subject.split_size()) * scale.unit();
        Some((factor, Even { scale, at, width, max }))
    }

    fn zoned(&self, survey: &Survey) -> Zoned {
        let splits = if self.on.as_ref().is_some_and(|on| on.path.is_some()) {
            // Estimates of ranges run up to twice too high, but that of the table may be far too low.
            let rows = if self.counted { self.rows } else { self.rows.max(survey.map.rows / 3 * 2) };
            rows.div_ceil(self.subject.split_size())
        } else {
            self.subject.settings.readers.into()
        };
        Zoned { axis: survey.axis.clone(), curve: survey.map.curve.clone(), done: 0, splits }
    }

    fn plan(&self, strategy: Strategy, reason: String) -> Plan {
        let (factor, even) = self.even().unzip();
        let split_size = self.subject.split_size();
        let on = self.on.as_ref().filter(|_| strategy != Strategy::Single);
        let mut columns: Vec<String> = on.iter().map(|on| on.column.name.clone()).collect();
        let (stage, splits) = match (strategy, on.zip(self.ends.clone()), even, &self.survey) {
            (Strategy::Hash, ..) => {
                let of = self.subject.settings.readers.max(1);
                (Stage::Hash { next: 0, of }, of.into())
            }
            (Strategy::Even, _, Some(even), _) => {
                let cuts = ((&even.max - &even.at) / &even.width).to_u64().unwrap_or(u64::MAX);
                (Stage::Even(even), cuts.saturating_add(1))
            }
            (Strategy::ZoneMap, _, _, Some(survey)) => {
                let zoned = self.zoned(survey);
                let splits = zoned.splits;
                (Stage::ZoneMap(zoned), splits)
            }
            _ if self.counted && self.rows <= split_size => (Stage::Last, 1),
            (Strategy::Uneven | Strategy::Sampling, Some((on, (at, max))), ..) => {
                // The rest of the tuple costs nothing here, and divides the rows of a crowded first value.
                columns.clone_from(&on.tuple);
                let stage = if strategy == Strategy::Sampling { Stage::Sampling } else { Stage::Uneven };
                (stage(Stretch { at, max }), self.rows.div_ceil(split_size))
            }
            _ => (Stage::Last, 1),
        };
        let choice = Choice {
            strategy,
            columns,
            reason,
            estimated_rows: self.rows,
            distribution_factor: factor.as_ref().map(Factor::approximate),
            zone_map: self.survey.as_ref().map(|survey| survey.map.figures),
        };
        Plan::new(choice, stage, splits, on.is_some_and(|on| on.column.nullable))
    }
}
