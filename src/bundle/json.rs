//! JSON that means the same to every reader.

use std::{cell::Cell, fmt};

use serde::{
    Deserializer,
    de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor},
};
use serde_json::{Map, Value, value::RawValue};

/// The most values inside one that is parsed. A parsed object takes a hundred times the room of `{"a":0}`.
const MOST_VALUES: usize = 30_000;
/// The most members of a payload.
const MOST_MEMBERS: usize = 1000;

/// Parses JSON, but refuses a repeated key: parsers differ on which one counts, so an auditor could be shown one value
/// while the other was hashed. `1.0` is read as `1`, as JSON Schema and RFC 8785 read it.
pub fn parse(text: &str) -> serde_json::Result<Value> {
    read_whole(text, StrictVisitor { values: &Cell::new(0) })
}

/// The members of an object, left as text.
pub fn members(text: &str) -> serde_json::Result<Vec<(String, &str)>> {
    read_whole(text, RawMembers)
}

/// The first `most` elements of an array, left as text.
pub fn elements(text: &str, most: usize) -> serde_json::Result<Vec<&str>> {
    read_whole(text, RawElements { most })
}

fn read_whole<'de, V: Visitor<'de>>(text: &'de str, visitor: V) -> serde_json::Result<V::Value> {
    let mut reader = serde_json::Deserializer::from_str(text);
    let value = reader.deserialize_any(visitor)?;
    reader.end().map(|()| value)
}

fn twice<E: de::Error>(key: &str) -> E {
    E::custom(format!("the key `{key:.200}` is given twice"))
}

/// The usual error would quote the string, which can be the whole body.
fn unexpected_string<E: de::Error>(expected: &dyn de::Expected) -> E {
    E::invalid_type(de::Unexpected::Other("string"), expected)
}

struct RawMembers;

impl<'de> Visitor<'de> for RawMembers {
    type Value = Vec<(String, &'de str)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_str<E: de::Error>(self, _: &str) -> Result<Self::Value, E> {
        Err(unexpected_string(&self))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Self::Value, A::Error> {
        let mut members = Self::Value::new();
        while let Some(key) = object.next_key::<String>()? {
            if members.iter().any(|(earlier, _)| *earlier == key) {
                return Err(twice(&key));
            } else if members.len() == MOST_MEMBERS || key.len() > MOST_MEMBERS {
                return Err(de::Error::custom(format!("more than {MOST_MEMBERS} members, or bytes in one's name")));
            }
            members.push((key, object.next_value::<&RawValue>()?.get()));
        }
        Ok(members)
    }
}

struct RawElements {
    most: usize,
}

impl<'de> Visitor<'de> for RawElements {
    type Value = Vec<&'de str>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a sequence")
    }

    fn visit_str<E: de::Error>(self, _: &str) -> Result<Self::Value, E> {
        Err(unexpected_string(&self))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
        let elements = std::iter::from_fn(|| list.next_element::<&RawValue>().transpose());
        let elements = elements.take(self.most).map(|raw| raw.map(RawValue::get)).collect::<Result<_, _>>()?;
        while list.next_element::<IgnoredAny>()?.is_some() {}
        Ok(elements)
    }
}

#[derive(Clone, Copy)]
struct StrictVisitor<'a> {
    /// How many have been read.
    values: &'a Cell<usize>,
}

impl<'de> DeserializeSeed<'de> for StrictVisitor<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        if self.values.replace(self.values.get() + 1) == MOST_VALUES {
            return Err(de::Error::custom(format!("one entry holds more than {MOST_VALUES} values; split it")));
        }
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for StrictVisitor<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, truth: bool) -> Result<Value, E> {
        Ok(truth.into())
    }

    fn visit_i64<E>(self, number: i64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_u64<E>(self, number: u64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_f64<E>(self, number: f64) -> Result<Value, E> {
        let exact = number.fract() == 0.0 && number.abs() < 2_f64.powi(53);
        Ok(if exact { (number as i64).into() } else { number.into() })
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(text.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| list.next_element_seed(self).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Value, A::Error> {
        let mut members = Map::new();
        while let Some(key) = object.next_key::<String>()? {
            if members.contains_key(&key) {
                return Err(twice(&key));
            }
            members.insert(key, object.next_value_seed(self)?);
        }
        Ok(members.into())
    }
}
