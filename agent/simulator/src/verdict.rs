//! What a run comes to: the rule that was broken, if any, and counts that show that it was not vacuous.

use std::collections::BTreeMap;
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    WriteMissing,
    PartialWrite,
    RefusedWriteSeen,
    SnapshotChanged,
    AppliedTwice,
    Garbled,
    CopiesDiffer,
    LeaseOutlived,
    UnexpectedError,
    Disturbed,
    NoProgress,
    Panic,
    Leak,
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Rule::WriteMissing => "a write that was acknowledged or seen is missing (G2, G3, G4)",
            Rule::PartialWrite => "part of a transaction is visible (G3)",
            Rule::RefusedWriteSeen => "a transaction that did not commit is visible (G3)",
            Rule::SnapshotChanged => "a snapshot read differently the second time (G3)",
            Rule::AppliedTwice => "a row or a key is there twice",
            Rule::Garbled => "something that nobody wrote was served (G7)",
            Rule::CopiesDiffer => "an in-sync copy is damaged or differs from its primary (G2, G7)",
            Rule::LeaseOutlived => "a node was deposed while it had a lease (G4)",
            Rule::UnexpectedError => "an error that no fault accounts for",
            Rule::Disturbed => "a single failure gave another node's client more than a short pause",
            Rule::NoProgress => "the cluster is stuck though the faults have ended",
            Rule::Panic => "a panic",
            Rule::Leak => "a node's memory outlived all of its tasks",
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    pub rule: Rule,
    pub detail: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.rule, self.detail)
    }
}

/// Returns early with a [`Violation`].
macro_rules! broken {
    ($rule:expr, $($detail:tt)*) => {
        return Err($crate::verdict::Violation { rule: $rule, detail: format!($($detail)*) }.into())
    };
}
pub(crate) use broken;

/// How often each thing happened, by group and name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Counts(BTreeMap<&'static str, BTreeMap<String, u64>>);

impl Counts {
    pub(crate) fn add(&mut self, group: &'static str, name: &str, count: u64) {
        let group = self.0.entry(group).or_default();
        match group.get_mut(name) {
            Some(total) => *total += count,
            None => _ = group.insert(name.to_owned(), count),
        }
    }

    pub fn merge(&mut self, other: &Counts) {
        for (group, counts) in &other.0 {
            counts.iter().for_each(|(name, count)| self.add(group, name, *count));
        }
    }

    pub fn get(&self, group: &str, name: &str) -> u64 {
        self.0.get(group).and_then(|counts| counts.get(name)).copied().unwrap_or(0)
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (group, counts) in &self.0 {
            let counts: Vec<_> = counts.iter().map(|(name, count)| format!("{name} {count}")).collect();
            writeln!(f, "{group}: {}", counts.join(", "))?;
        }
        Ok(())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verdict {
    pub violation: Option<Violation>,
    pub counts: Counts,
    /// A hash of every step and every message. Two runs of one seed have the same.
    pub fingerprint: u64,
}
