//! Checks that targets equal their sources.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::rules::add_rules;
use super::schema::DURATION;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(transform = add_rules::<Self>)]
pub struct VerifySpec {
    /// Check each table again when its last check is this old.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32), pattern(DURATION))]
    pub interval: Option<kube::core::Duration>,
    /// Rewrite the rows that differ.
    pub repair: bool,
    /// Check each table once when this exceeds the revision of its last check.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub revision: Option<i64>,
}

/// From best to worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum Verdict {
    #[default]
    Equal,
    Repaired,
    Inconclusive,
    Different,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Differences {
    /// Rows of the source that the target lacks.
    pub missing: u64,
    /// Rows of the target that the source lacks.
    pub extra: u64,
    /// Rows that both have, with other values.
    pub different: u64,
    /// Of those three kinds, the rows that were rewritten and then found equal.
    pub repaired: u64,
    /// Rows that were still in flight when the check gave up on them.
    pub inconclusive: u64,
}

/// The last check of one table. The ledger stores it as JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Verification {
    /// What the check found.
    pub verdict: Verdict,
    /// When it ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<Time>,
    /// The highest `verify.revision` that a check has answered.
    pub revision: i64,
    /// The rows compared.
    pub rows: u64,
    #[serde(flatten)]
    pub differences: Differences,
    /// The keys of the first few rows that differ.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sample: Vec<String>,
    /// Extra rows cannot be looked for, since the share also has rows that are not this table's.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub partial: bool,
    /// What was not checked, and why.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

/// The last checks of all tables of a source.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct VerifySummary {
    /// The worst verdict of the tables that have one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verdict: Option<Verdict>,
    /// Tables with no check since their copy, or none for the spec's revision.
    pub unchecked: u64,
    /// The highest revision that every table has been checked for.
    pub revision: i64,
    /// When the oldest of the checks ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<Time>,
    #[serde(flatten)]
    pub differences: Differences,
}

impl Differences {
    pub fn found(&self) -> u64 {
        self.missing + self.extra + self.different
    }

    pub fn verdict(&self) -> Verdict {
        match (self.found(), self.inconclusive) {
            (found, _) if found > self.repaired => Verdict::Different,
            (_, 1..) => Verdict::Inconclusive,
            (1.., _) => Verdict::Repaired,
            _ => Verdict::Equal,
        }
    }
}

impl std::ops::AddAssign for Differences {
    fn add_assign(&mut self, more: Self) {
        self.missing += more.missing;
        self.extra += more.extra;
        self.different += more.different;
        self.repaired += more.repaired;
        self.inconclusive += more.inconclusive;
    }
}
