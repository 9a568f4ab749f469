//! Clocks and random ids, which an agent may put in its prompt and which are never the same twice.

use std::{
    collections::HashSet,
    sync::LazyLock,
    time::{Duration, SystemTime},
};

use jiff::{SignedDuration, Timestamp, civil::DateTime, tz::Offset};
use regex::{Captures, Regex};
use serde::{Deserialize, Serialize};

/// Later ids count as they are written, which bounds the work that a hostile agent can cause.
const MAX_IDS: usize = 1000;
/// How long ago an agent may have read the time of day, for instance as it started.
const RECENT: Duration = Duration::from_secs(3600);

static VOLATILE: LazyLock<Regex> = LazyLock::new(|| {
    let month = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}";
    let weekday = "(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)(?:day|sday|nesday|rsday|urday)?";
    let time = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AaPp][Mm]\b)?";
    let day = r"\d{1,2}(?:st|nd|rd|th)?";
    let dates = [
        r"\d{4}[-/]\d\d[-/]\d\d".to_owned(),
        r"\d{1,2}[/.]\d{1,2}[/.]\d{4}".to_owned(),
        format!(r"{month} +{day},? (?:{time} (?:[A-Z]{{3,4}} )?)?\d{{4}}"),
        format!(r"{day} {month},? \d{{4}}"),
    ];
    let prefix = "call|toolu|tooluse|msg|run|req|resp|sess|session|thread|trace|span|conv";
    let pattern = [
        format!(
            r"(?<id>[[:xdigit:]]{{8}}(?:-[[:xdigit:]]{{4}}){{3}}-[[:xdigit:]]{{12}}|(?:{prefix})_[[:alnum:]]{{16,}}|[0-9a-f]{{16,32}})"
        ),
        format!(r"(?<date>(?:{weekday},? )?(?:{})(?:(?:T|,? | at ){time}Z?)?)", dates.join("|")),
        format!(r"(?<month>{month} \d{{4}})"),
        format!(r"(?<time>{time})"),
        r"(?<epoch>[12]\d{9})(?:\d{3}|\.\d+)?".to_owned(),
        "(?<weekday>(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day)".to_owned(),
    ];
    Regex::new(&format!(r"(?-u)\b(?:{})\b", pattern.join("|"))).expect("the pattern is valid")
});

/// A date or a time in a request.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ClockReading {
    pub text: String,
    /// Whether it was the date or the time at which the request was made.
    pub current: bool,
}

/// Masks the texts of one request, and keeps what it took out.
pub struct Volatiles<'a> {
    given: HashSet<&'a str>,
    now: Timestamp,
    pub clocks: Vec<ClockReading>,
    /// Each id's placeholder and value. They are numbered, so it still shows which of them are the same.
    pub ids: Vec<(String, String)>,
}

pub fn placeholder(name: &str) -> String {
    format!("{{{{gauntlet:{name}}}}}")
}

impl<'a> Volatiles<'a> {
    /// Whatever stands in one of the `given` texts is left as it is.
    pub fn new(given: impl Iterator<Item = &'a str>, now: SystemTime) -> Self {
        let given = given.flat_map(|text| VOLATILE.find_iter(text)).map(|found| found.as_str()).collect();
        Self { given, now: now.try_into().unwrap_or_default(), clocks: Vec::new(), ids: Vec::new() }
    }

    pub fn mask(&mut self, text: &str) -> String {
        let masked = VOLATILE.replace_all(text, |found: &Captures| match &found[0] {
            text if self.given.contains(text) => text.to_owned(),
            id if found.name("id").is_some() => self.number(id).unwrap_or_else(|| id.to_owned()),
            text => {
                self.clocks.push(ClockReading { text: text.to_owned(), current: self.is_current(found) });
                placeholder("clock")
            }
        });
        masked.into_owned()
    }

    /// `None` for digits alone, which are more likely an account than an id.
    fn number(&mut self, id: &str) -> Option<String> {
        let known = self.ids.iter().position(|(_, known)| known == id);
        if known.is_none() {
            (self.ids.len() < MAX_IDS && !id.bytes().all(|byte| byte.is_ascii_digit())).then_some(())?;
            self.ids.push((placeholder(&format!("id:{}", self.ids.len() + 1)), id.to_owned()));
        }
        Some(self.ids[known.unwrap_or(self.ids.len() - 1)].0.clone())
    }

    fn is_current(&self, found: &Captures) -> bool {
        let text = &found[0];
        let numbers: Vec<i64> =
            text.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok()).collect();
        let has = |number: i64| numbers.contains(&number);
        let has_name = |day: &DateTime, form: &str| text.contains(&day.strftime(form).to_string());
        let at = |minutes: i64| Offset::UTC.to_datetime(self.now + SignedDuration::from_mins(minutes));
        // Somewhere it is always another day.
        let mut days = [-13 * 60, 0, 14 * 60].map(at).into_iter();
        let in_month = |day: &DateTime| has(day.year().into()) && (has(day.month().into()) || has_name(day, "%b"));
        if let Some(seconds) = found.name("epoch").and_then(|seconds| seconds.as_str().parse::<i64>().ok()) {
            self.now.as_second().abs_diff(seconds) <= RECENT.as_secs()
        } else if found.name("date").is_some() {
            days.any(|day| in_month(&day) && has(day.day().into()))
        } else if found.name("month").is_some() {
            days.any(|day| in_month(&day))
        } else if found.name("weekday").is_some() {
            days.any(|day| has_name(&day, "%A"))
        } else {
            // A sandbox's clock is in UTC.
            let told = |time: DateTime| {
                numbers[0] % 12 == i64::from(time.hour()) % 12 && numbers[1] == i64::from(time.minute())
            };
            (0..=RECENT.as_secs() as i64 / 60).map(|ago| at(-ago)).any(told)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Volatiles;

    fn volatiles(given: &str) -> Volatiles<'_> {
        Volatiles::new([given].into_iter(), humantime::parse_rfc3339("2031-03-09T14:05:30Z").unwrap())
    }

    #[test]
    fn a_date_is_current_only_if_it_is_todays_in_some_zone() {
        let current = "2031-03-09T14:05:29.123Z|2031-03-09 14:05|2031/03/10|03/09/2031|9.3.2031|Sunday, March 9th, 2031|\
                       Sun Mar  9 14:05:30 UTC 2031|Sun, 09 Mar 2031 14:05:30|March 2031|2:04 PM|14:05:30|1930831530123|Sunday";
        let fixed = "2031-04-09|2030-03-09T14:05:30Z|May 9, 2031|June 2031|09:30|1830831530|Thursday";
        for (texts, expected) in [(current, true), (fixed, false)] {
            for text in texts.split('|') {
                let mut found = volatiles("");
                assert_eq!(found.mask(&format!("It is {text}.")), "It is {{gauntlet:clock}}.", "{text}");
                assert_eq!(found.clocks[0].current, expected, "{text}");
            }
        }
    }

    #[test]
    fn ids_are_numbered_unless_the_plan_gave_them() {
        let (given, random) = ("0a1b2c3d-0000-4000-8000-00000000000a", "9f1b2c3d4e5f6a7b");
        let text = format!("{given} {random} call_AbCdEfGhIjKlMnOp12 {random} 4111111111111111");
        let expected =
            format!("{given} {{{{gauntlet:id:1}}}} {{{{gauntlet:id:2}}}} {{{{gauntlet:id:1}}}} 4111111111111111");
        assert_eq!(volatiles(&format!("Order {given}")).mask(&text), expected);
    }
}
