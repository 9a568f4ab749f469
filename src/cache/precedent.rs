//! Which of the records under one key holds. It does not depend on the order in which they are read.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::digest::Digest;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Precedent {
    pub key: Digest,
    /// Later than all that its writer knew under this key, whatever its clock said. It also names the record.
    pub at: Timestamp,
    pub says: Assertion,
    /// A damaged line may have overruled it.
    #[serde(skip)]
    pub doubtful: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Assertion {
    /// It holds until a later verdict replaces it.
    Verdict(Box<RawValue>),
    /// It outranks every verdict, earlier or later.
    Failure(Box<RawValue>),
    /// Earlier verdicts no longer hold.
    Withdrawal,
    /// These records count for nothing.
    Annulment(Vec<Timestamp>),
    /// The trial broke. That holds for the other machines of its run, and is stored as a withdrawal.
    Error(Box<RawValue>),
}

/// The records of one key that are young enough.
#[derive(Debug, Default)]
pub struct Precedents(pub Vec<Precedent>);

impl Precedents {
    fn in_force(&self) -> impl Iterator<Item = &Precedent> {
        let annuls = |other: &Precedent, at| matches!(&other.says, Assertion::Annulment(those) if those.contains(at));
        self.0.iter().filter(move |record| !self.0.iter().any(|other| annuls(other, &record.at)))
    }

    pub fn failures(&self) -> impl Iterator<Item = (Timestamp, &RawValue)> {
        self.in_force().filter_map(|record| match &record.says {
            Assertion::Failure(value) => Some((record.at, &**value)),
            Assertion::Verdict(_) | Assertion::Withdrawal | Assertion::Annulment(_) | Assertion::Error(_) => None,
        })
    }

    pub fn failure(&self) -> Option<(Timestamp, &RawValue)> {
        self.failures().max_by_key(|(at, _)| *at)
    }

    /// The latest verdict, unless something has come after it.
    pub fn verdict(&self) -> Option<(Timestamp, &RawValue)> {
        let said = self.in_force().filter(|record| !matches!(record.says, Assertion::Annulment(_)));
        let latest = said.max_by_key(|record| (record.at, !matches!(record.says, Assertion::Verdict(_))))?;
        match &latest.says {
            Assertion::Verdict(value) | Assertion::Error(value) => (!latest.doubtful).then_some((latest.at, value)),
            Assertion::Failure(_) | Assertion::Withdrawal | Assertion::Annulment(_) => None,
        }
    }

    /// Whether a later verdict has taken this record's place for good.
    pub fn replaces(&self, at: Timestamp) -> bool {
        let verdicts = || self.0.iter().filter(|record| matches!(record.says, Assertion::Verdict(_)));
        verdicts().any(|record| record.at == at) && verdicts().any(|record| record.at > at)
    }
}

#[cfg(test)]
mod tests {
    use super::{Assertion::*, *};

    /// What holds after records made in this order, which must not change when they are read backwards.
    fn holds(said: impl Fn() -> Vec<Assertion>) -> Option<i64> {
        let answer = |backwards: bool| {
            let record = |(second, says)| Precedent { key: Digest::default(), at: at(second), says, doubtful: false };
            let mut records = Precedents((0..).zip(said()).map(record).collect());
            backwards.then(|| records.0.reverse());
            records.failure().or(records.verdict()).map(|(at, _)| at.as_second())
        };
        assert_eq!(answer(false), answer(true));
        answer(false)
    }

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn it() -> Box<RawValue> {
        RawValue::NULL.to_owned()
    }

    #[test]
    fn a_failure_outranks_every_verdict_until_it_is_annulled() {
        assert_eq!(holds(|| vec![Verdict(it()), Failure(it()), Verdict(it()), Withdrawal]), Some(1));
        assert_eq!(holds(|| vec![Verdict(it()), Failure(it()), Annulment(vec![at(1)]), Withdrawal]), None);
        assert_eq!(holds(|| vec![Failure(it()), Annulment(vec![at(0)]), Withdrawal, Verdict(it())]), Some(3));
        assert_eq!(holds(|| vec![Failure(it()), Failure(it()), Annulment(vec![at(1)]), Verdict(it())]), Some(0));
    }

    #[test]
    fn a_withdrawal_holds_until_it_is_annulled_or_a_verdict_follows() {
        assert_eq!(holds(|| vec![Verdict(it()), Withdrawal]), None);
        assert_eq!(holds(|| vec![Verdict(it()), Withdrawal, Annulment(vec![at(1)])]), Some(0));
        assert_eq!(holds(|| vec![Verdict(it()), Withdrawal, Verdict(it())]), Some(2));
    }
}
