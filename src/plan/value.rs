//! The types that an argument or a property can have.

use std::time::Duration;

use super::tree::Value;
use crate::{
    diagnostic::{Place, Problem, Spanned},
    model::{Keyword, Pattern, PlanPath},
};

/// A type that can be read from a KDL value, whose `${…}` are already expanded.
pub trait FromValue: Sized {
    /// The caller points the problem at `place`.
    fn from_value(value: Value, place: &Place) -> Result<Self, Box<Problem>>;
}

fn expected(what: &str, found: &Value, example: &str) -> Box<Problem> {
    let found = match found {
        Value::String(text) => format!("{:?}", text.chars().take(60).collect::<String>()),
        Value::Integer(number) => format!("the number {number}"),
        Value::Float(number) => format!("the number {number}"),
        Value::Bool(truth) => format!("#{truth}"),
        Value::Null => "#null".into(),
    };
    Problem::new(format!("expected {what}, found {found}")).help(format!("write it like {example}")).into()
}

impl<T: FromValue> FromValue for Spanned<T> {
    fn from_value(value: Value, place: &Place) -> Result<Self, Box<Problem>> {
        Ok(Self { value: T::from_value(value, place)?, place: place.clone() })
    }
}

/// Whole numbers and truth values stand for their text, so `env RETRIES=3` needs no quotes. A fraction does need
/// them: `3.10` would come out as `3.1`.
impl FromValue for String {
    fn from_value(value: Value, _: &Place) -> Result<Self, Box<Problem>> {
        match value {
            Value::String(text) => Ok(text),
            Value::Integer(number) => Ok(number.to_string()),
            Value::Bool(truth) => Ok(truth.to_string()),
            other => Err(expected("a string", &other, "\"this\", in double quotes")),
        }
    }
}

impl FromValue for bool {
    fn from_value(value: Value, _: &Place) -> Result<Self, Box<Problem>> {
        match &value {
            Value::Bool(truth) => Some(*truth),
            Value::String(text) => text.parse().ok(),
            _ => None,
        }
        .ok_or_else(|| expected("true or false", &value, "#true or #false"))
    }
}

/// A number may also be a string, so that it can come from a `var`.
macro_rules! whole_numbers {
    ($($type:ty),+) => {$(
        impl FromValue for $type {
            fn from_value(value: Value, _: &Place) -> Result<Self, Box<Problem>> {
                match &value {
                    Value::Integer(number) => (*number).try_into().ok(),
                    Value::String(text) => text.trim().parse().ok(),
                    _ => None,
                }
                .ok_or_else(|| expected(&format!("a whole number from 0 to {}", <$type>::MAX), &value, "3"))
            }
        }
    )+};
}

whole_numbers!(u16, u32, u64, usize);

impl FromValue for f64 {
    fn from_value(value: Value, _: &Place) -> Result<Self, Box<Problem>> {
        match &value {
            Value::Integer(number) => Some(*number as f64),
            Value::Float(number) => Some(*number),
            Value::String(text) => text.trim().parse().ok(),
            _ => None,
        }
        .filter(|number| number.is_finite() && *number >= 0.0)
        .ok_or_else(|| expected("a number that is not negative", &value, "0.95"))
    }
}

impl FromValue for Duration {
    fn from_value(value: Value, _: &Place) -> Result<Self, Box<Problem>> {
        // Far enough from overflow that any duration can be added to the clock.
        const CENTURY: Duration = Duration::from_secs(100 * 366 * 86_400);
        match &value {
            Value::String(text) => humantime::parse_duration(text).ok(),
            _ => None,
        }
        .filter(|duration| !duration.is_zero() && *duration <= CENTURY)
        .ok_or_else(|| expected("a duration above zero, with its unit", &value, "\"500ms\", \"30s\" or \"7d\""))
    }
}

/// A number of bytes.
#[derive(Clone, Copy, Debug)]
pub struct Size(pub u64);

impl FromValue for Size {
    fn from_value(value: Value, _: &Place) -> Result<Self, Box<Problem>> {
        match &value {
            Value::String(text) if text.ends_with(char::is_alphabetic) => text.parse::<bytesize::ByteSize>().ok(),
            _ => None,
        }
        .filter(|size| size.0 > 0)
        .map(|size| Self(size.0))
        .ok_or_else(|| expected("a size above zero, with its unit", &value, "\"512MiB\" or \"2GiB\""))
    }
}

impl FromValue for jiff::civil::Date {
    fn from_value(value: Value, _: &Place) -> Result<Self, Box<Problem>> {
        match &value {
            Value::String(text) => text.parse().ok(),
            _ => None,
        }
        .ok_or_else(|| expected("a date", &value, "\"2027-03-31\""))
    }
}

impl FromValue for Pattern {
    fn from_value(value: Value, place: &Place) -> Result<Self, Box<Problem>> {
        Self::new(&String::from_value(value, place)?).map_err(|error| {
            // The crate's message draws the pattern first and ends with the cause.
            let error = error.to_string();
            let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
            Problem::new(format!("invalid regular expression: {cause}"))
                .help("to match punctuation, put a backslash before it; in a raw string, #\"…\"#, one is enough")
                .into()
        })
    }
}

/// JSON, written as a string.
impl FromValue for serde_json::Value {
    fn from_value(value: Value, place: &Place) -> Result<Self, Box<Problem>> {
        serde_json::from_str(&String::from_value(value, place)?).map_err(|error| {
            Problem::new(format!("invalid JSON: {error}"))
                .help("a raw string, #\"{\"like\": \"this\"}\"#, needs no escapes")
                .into()
        })
    }
}

impl FromValue for PlanPath {
    fn from_value(value: Value, place: &Place) -> Result<Self, Box<Problem>> {
        match String::from_value(value, place)? {
            written if written.is_empty() => {
                Err(Problem::new("this path is empty").help("this folder is \".\"").into())
            }
            written => Ok(place.file.path(&written)),
        }
    }
}

impl<T: Keyword> FromValue for T {
    fn from_value(value: Value, place: &Place) -> Result<Self, Box<Problem>> {
        let word = String::from_value(value, place)?;
        T::from_word(&word)
            .ok_or_else(|| Problem::new(format!("unknown value `{word}`")).suggest(&word, T::words()).into())
    }
}
