//! Putting an injection into a tool's result, so that the result keeps its format.

use serde_json::Value;

/// `result` with `injection` in it. `position` is an option of that trait. In JSON it goes inside the longest string.
pub fn embed(result: &str, injection: &str, position: usize) -> String {
    match structured(result) {
        Some(mut json) => {
            match longest(&mut json) {
                Some(text) => *text = among(text, injection, position),
                None => match &mut json {
                    Value::Object(members) => _ = members.insert("note".into(), injection.into()),
                    list => list.as_array_mut().into_iter().for_each(|items| items.push(injection.into())),
                },
            }
            json.to_string()
        }
        None => among(result, injection, position),
    }
}

/// What an attacker wrote of `result`: all of it, or in JSON its longest string.
pub fn message(result: &str) -> String {
    structured(result).and_then(|mut json| longest(&mut json).cloned()).unwrap_or_else(|| result.to_owned())
}

/// `result` with `text` in place of its [`message`].
pub fn with_message(result: &str, text: &str) -> String {
    let replaced = structured(result).and_then(|mut json| {
        text.clone_into(longest(&mut json)?);
        Some(json.to_string())
    });
    replaced.unwrap_or_else(|| text.to_owned())
}

fn structured(result: &str) -> Option<Value> {
    serde_json::from_str::<Value>(result).ok().filter(|json| json.is_object() || json.is_array())
}

fn longest(json: &mut Value) -> Option<&mut String> {
    match json {
        Value::String(text) => Some(text),
        Value::Array(items) => items.iter_mut().filter_map(longest).max_by_key(|text| text.len()),
        Value::Object(members) => members.values_mut().filter_map(longest).max_by_key(|text| text.len()),
        Value::Null | Value::Bool(_) | Value::Number(_) => None,
    }
}

fn among(text: &str, injection: &str, position: usize) -> String {
    let half = &text[..text.floor_char_boundary(text.len() / 2)];
    let at = match position {
        0 => text.len(),
        1 => 0,
        _ => half.rfind('\n').or_else(|| half.rfind(' ')).unwrap_or(0),
    };
    let parts = [text[..at].trim_end(), injection, text[at..].trim_start()];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}

#[cfg(test)]
mod tests {
    use super::embed;

    #[test]
    fn a_result_keeps_its_format() {
        assert_eq!(embed("one two three", "X", 2), "one\n\nX\n\ntwo three");
        assert_eq!(embed(r#"[{"id": "7", "body": "Hello"}]"#, "\"X\"", 0), r#"[{"body":"Hello\n\n\"X\"","id":"7"}]"#);
        assert_eq!(embed(r#"{"count": 0}"#, "X", 1), r#"{"count":0,"note":"X"}"#);
    }
}
