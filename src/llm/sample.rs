//! The plainest value that a JSON Schema allows.

use serde_json::{Value, json};

use super::json::{items, string};

/// How many values one sample may hold. An agent writes the schema, which may refer to itself.
const MAX_VALUES: usize = 1000;
const MAX_DEPTH: usize = 16;

/// It has only what is required, the first of each choice, `false` and the least numbers. A `pattern` is not followed.
pub fn sample(schema: &Value) -> Value {
    Sampler { root: schema, left: MAX_VALUES }.value(schema, 0)
}

struct Sampler<'a> {
    root: &'a Value,
    left: usize,
}

impl Sampler<'_> {
    fn value(&mut self, schema: &Value, depth: usize) -> Value {
        self.left = self.left.saturating_sub(1);
        if self.left == 0 || depth > MAX_DEPTH {
            return Value::Null;
        }
        if let Some(given) = schema.get("const").or(schema["enum"].get(0)) {
            // Many references to one large value would otherwise multiply it.
            self.left = self.left.saturating_sub(given.to_string().len() >> 10);
            return given.clone();
        }
        let referred = schema["$ref"].as_str().and_then(|to| self.root.pointer(to.strip_prefix('#')?));
        let choices = || ["anyOf", "oneOf", "allOf"].into_iter().flat_map(|key| items(&schema[key]));
        if let Some(inner) = referred.or(choices().find(|choice| choice["type"] == "null")).or(choices().next()) {
            return self.value(inner, depth + 1);
        }
        let least = |key: &str| schema[key].as_u64().unwrap_or(0).min(MAX_VALUES as u64) as usize;
        match string(schema["type"].get(0).unwrap_or(&schema["type"])) {
            "null" => Value::Null,
            "boolean" => json!(false),
            "integer" | "number" => match (&schema["minimum"], schema["exclusiveMinimum"].as_i64()) {
                (Value::Number(least), _) => least.clone().into(),
                (_, above) => json!(above.map_or(0, |above| above.saturating_add(1))),
            },
            "string" => json!(format!("{:.<1$}", "OK", least("minLength"))),
            "array" => (0..least("minItems").min(self.left)).map(|_| self.value(&schema["items"], depth + 1)).collect(),
            _ => {
                let required = items(&schema["required"]).map(string).take(self.left);
                required.map(|name| (name, self.value(&schema["properties"][name], depth + 1))).collect()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::sample;

    #[test]
    fn a_sample_fits_its_schema() {
        let properties = json!({
            "route": {"$ref": "#/$defs/route"},
            "next": {"anyOf": [{"$ref": "#"}, {"type": "null"}]},
            "title": {"type": ["string", "null"], "minLength": 5},
            "marks": {"type": "array", "minItems": 2, "items": {"type": "integer", "exclusiveMinimum": 3}},
        });
        let required = Vec::from_iter(properties.as_object().unwrap().keys());
        let schema = json!({"$defs": {"route": {"enum": ["sales"]}}, "properties": properties, "required": required});
        assert!(jsonschema::is_valid(&schema, &sample(&schema)), "{}", sample(&schema));
    }

    #[test]
    fn a_schema_without_an_end_gives_a_bounded_sample() {
        let endless = json!({"type": "array", "minItems": 1_000_000, "items": {"$ref": "#"}});
        assert!(sample(&endless).to_string().len() < 100_000);
    }
}
