//! `google.protobuf.Struct`: JSON as protobuf.

use std::collections::BTreeMap;

use serde_json::Value as Json;

messages! {
    Struct {
        1 fields: BTreeMap<String, Value> [btree_map = "string, message"],
    }
    Value {
        1 null_value: Option<i32> [int32, optional],
        2 number_value: Option<f64> [double, optional],
        3 string_value: Option<String> [string, optional],
        4 bool_value: Option<bool> [bool, optional],
        5 struct_value: Option<Struct> [message, optional],
        6 list_value: Option<ListValue> [message, optional],
    }
    ListValue {
        1 values: Vec<Value> [message, repeated],
    }
}

impl Struct {
    /// `None` unless `json` is an object.
    pub fn of(json: &Json) -> Option<Self> {
        Some(Self { fields: json.as_object()?.iter().map(|(key, json)| (key.clone(), Value::of(json))).collect() })
    }
}

impl Value {
    fn of(json: &Json) -> Self {
        Self {
            null_value: json.is_null().then_some(0),
            number_value: json.as_f64(),
            string_value: json.as_str().map(String::from),
            bool_value: json.as_bool(),
            struct_value: Struct::of(json),
            list_value: json.as_array().map(|items| ListValue { values: items.iter().map(Self::of).collect() }),
        }
    }
}
