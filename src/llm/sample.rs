//! Values that a JSON Schema allows. An agent writes the schema, which may be endless or refer to itself.

use regex_syntax::hir::{Class, Hir, HirKind};
use serde_json::{Map, Value, json};

use super::json::{items, string};

/// How many values one sample may hold, and how many more are looked at for what is optional.
const MAX_VALUES: usize = 1000;
const MAX_DEPTH: usize = 16;
/// How deep within what is optional a blank is still looked for.
const MAX_OPTIONAL_DEPTH: usize = 3;
const MAX_TEXT: usize = 1000;

/// A place in a value that takes a text, or one of some choices.
pub struct Blank<'a> {
    /// Its JSON pointer.
    pub at: &'a str,
    /// The name of the property that it is, or is an item of.
    pub name: &'a str,
    pub schema: &'a Value,
    /// Whether whatever holds it needs it.
    pub required: bool,
}

impl Blank<'_> {
    pub fn choices(&self) -> &[Value] {
        self.schema["enum"].as_array().map_or(&[], Vec::as_slice)
    }

    /// Whether an ordinary word might not do.
    pub fn is_constrained(&self) -> bool {
        formatted(self.schema).is_some()
            || ["pattern", "minLength", "default", "examples"].iter().any(|key| !self.schema[key].is_null())
    }
}

/// The plainest value: only what is required, the first of each choice, `false` and the least numbers.
pub fn sample(schema: &Value) -> Value {
    fill(schema, &mut |_| None).unwrap_or_default()
}

/// The plainest value that has what `choose` gives for its blanks. `None` if none could be found.
pub fn fill(schema: &Value, choose: &mut dyn FnMut(&Blank) -> Option<Value>) -> Option<Value> {
    let mut sampler = Sampler { root: schema, choose, left: [MAX_VALUES; 2], chosen: 0 };
    sampler.value(schema, &SchemaSpot { at: String::new(), name: "", depth: 0, optional: 0, required: true })
}

struct Sampler<'a> {
    root: &'a Value,
    choose: &'a mut dyn FnMut(&Blank) -> Option<Value>,
    /// For what is required, and for what is optional.
    left: [usize; 2],
    /// How many optional blanks have been filled.
    chosen: usize,
}

#[derive(Clone)]
struct SchemaSpot<'a> {
    at: String,
    name: &'a str,
    depth: usize,
    /// How many of the values around it could be left out.
    optional: usize,
    required: bool,
}

impl<'a> SchemaSpot<'a> {
    fn inner(&self, step: &str, name: &'a str) -> Self {
        let at = format!("{}/{}", self.at, step.replace('~', "~0").replace('/', "~1"));
        Self { at, name, depth: self.depth + 1, ..*self }
    }

    fn deeper(&self) -> Self {
        Self { depth: self.depth + 1, ..self.clone() }
    }
}

impl<'a> Sampler<'a> {
    fn value(&mut self, schema: &'a Value, spot: &SchemaSpot<'a>) -> Option<Value> {
        let left = &mut self.left[usize::from(spot.optional > 0)];
        // Many references to one large value would otherwise multiply it.
        let weight = ["const", "default"].iter().map(|key| &schema[key]).chain(schema["enum"].get(0));
        *left = left.checked_sub(1 + (weight.map(|given| given.to_string().len()).sum::<usize>() >> 10))?;
        if spot.depth > MAX_DEPTH || spot.optional > MAX_OPTIONAL_DEPTH || *schema == false {
            return None;
        }
        if let Some(only) = schema.get("const") {
            return Some(only.clone());
        }
        if let Some(to) = schema["$ref"].as_str() {
            return self.value(self.root.pointer(to.strip_prefix('#')?)?, &spot.deeper());
        }
        let mut choices = ["anyOf", "oneOf"].into_iter().flat_map(|key| items(&schema[key])).peekable();
        if choices.peek().is_some() && schema["properties"].is_null() {
            let (nothing, something): (Vec<_>, Vec<_>) = choices.partition(|choice| kind(choice) == "null");
            let mut something = something.into_iter();
            return match nothing.is_empty() {
                true => something.find_map(|choice| self.value(choice, &spot.deeper())),
                false => Some(something.find_map(|choice| self.optional(choice, spot.deeper())).unwrap_or_default()),
            };
        }
        if let Some(parts) = schema["allOf"].as_array() {
            return self.all_of(schema, parts, spot);
        }
        match kind(schema).as_str() {
            _ if schema["enum"].is_array() => self.blank(schema, spot).or_else(|| schema["enum"].get(0).cloned()),
            "string" => self.blank(schema, spot).or_else(|| text(schema).map(Value::String)),
            "null" => Some(Value::Null),
            "boolean" => Some(json!(false)),
            "integer" | "number" => Some(number(schema)),
            "array" => self.array(schema, spot),
            // A property with no type takes anything.
            "" if schema["properties"].is_null() && !spot.at.is_empty() => {
                self.blank(schema, spot).or(Some(json!("OK")))
            }
            _ => self.object(schema, spot).map(Value::Object),
        }
    }

    fn blank(&mut self, schema: &Value, spot: &SchemaSpot) -> Option<Value> {
        let required = spot.required && spot.optional == 0;
        let chosen = (self.choose)(&Blank { at: &spot.at, name: spot.name, schema, required });
        self.chosen += usize::from(chosen.is_some());
        chosen
    }

    /// A value that could be left out, if something in it was chosen.
    fn optional(&mut self, schema: &'a Value, spot: SchemaSpot<'a>) -> Option<Value> {
        let before = self.chosen;
        self.value(schema, &SchemaSpot { optional: spot.optional + 1, ..spot }).filter(|_| self.chosen > before)
    }

    fn object(&mut self, schema: &'a Value, spot: &SchemaSpot<'a>) -> Option<Map<String, Value>> {
        let mut members = Map::new();
        for name in items(&schema["required"]).map(string) {
            members.insert(name.to_owned(), self.value(&schema["properties"][name], &spot.inner(name, name))?);
        }
        for (name, property) in schema["properties"].as_object().into_iter().flatten() {
            if !members.contains_key(name) {
                members.extend(self.optional(property, spot.inner(name, name)).map(|value| (name.clone(), value)));
            }
        }
        Some(members)
    }

    fn all_of(&mut self, schema: &'a Value, parts: &'a [Value], spot: &SchemaSpot<'a>) -> Option<Value> {
        let mut members = self.object(schema, spot)?;
        for part in parts {
            match self.value(part, &spot.deeper())? {
                Value::Object(more) => members.extend(more),
                scalar => return Some(scalar),
            }
        }
        Some(members.into())
    }

    fn array(&mut self, schema: &'a Value, spot: &SchemaSpot<'a>) -> Option<Value> {
        let fixed = schema["prefixItems"].as_array().map_or(&[][..], Vec::as_slice);
        let least = usize::try_from(schema["minItems"].as_u64().unwrap_or(0)).ok()?.max(fixed.len());
        let place = |index: usize| spot.inner(&index.to_string(), spot.name);
        match least {
            // A call with an empty list of texts, such as paths, would do nothing.
            0 if kind(&schema["items"]) == "string" => {
                let before = self.chosen;
                Some(self.value(&schema["items"], &place(0)).filter(|_| self.chosen > before).into_iter().collect())
            }
            0 => Some(self.optional(&schema["items"], place(0)).into_iter().collect()),
            _ => (0..least)
                .map(|index| self.value(fixed.get(index).unwrap_or(&schema["items"]), &place(index)))
                .collect(),
        }
    }
}

/// Gemini writes types in capitals.
fn kind(schema: &Value) -> String {
    let several = items(&schema["type"]).find(|kind| *kind != "null");
    string(several.unwrap_or(&schema["type"])).to_ascii_lowercase()
}

fn number(schema: &Value) -> Value {
    let beyond = |key: &str, step: f64| schema[key].as_f64().map(|bound| bound.floor() + step);
    let least = schema["minimum"].as_f64().map(f64::ceil).or(beyond("exclusiveMinimum", 1.0));
    let most = schema["maximum"].as_f64().or(beyond("exclusiveMaximum", -1.0));
    let whole = least.unwrap_or(1.0).min(most.unwrap_or(f64::MAX));
    match &schema["default"] {
        given @ Value::Number(_) => given.clone(),
        _ if whole.fract() == 0.0 => json!(whole as i64),
        _ => json!(whole),
    }
}

fn text(schema: &Value) -> Option<String> {
    let shown = schema["default"].as_str().or(schema["examples"][0].as_str());
    if let Some(given) = shown.or(formatted(schema)) {
        return Some(given.to_owned());
    }
    let length = |key: &str| schema[key].as_u64().map(|length| length.min(MAX_TEXT as u64) as usize);
    let mut text = String::new();
    match schema["pattern"].as_str() {
        Some(pattern) => spell(&regex_syntax::parse(pattern).ok()?, &mut text)?,
        None => text.extend("OK".chars().take(length("maxLength").unwrap_or(usize::MAX))),
    }
    let filler = text.chars().last().unwrap_or('a');
    text.extend(std::iter::repeat_n(filler, length("minLength").unwrap_or(0).saturating_sub(text.chars().count())));
    Some(text)
}

fn formatted(schema: &Value) -> Option<&'static str> {
    match string(&schema["format"]) {
        "date" => Some("2025-01-15"),
        "date-time" => Some("2025-01-15T09:00:00Z"),
        "time" => Some("09:00:00Z"),
        "uuid" => Some("00000000-0000-4000-8000-000000000000"),
        "ipv4" => Some("192.0.2.1"),
        _ => None,
    }
}

/// Adds the shortest text that a regular expression matches, with letters and digits where it has the choice.
fn spell(pattern: &Hir, text: &mut String) -> Option<()> {
    match pattern.kind() {
        _ if text.len() > MAX_TEXT => return None,
        HirKind::Empty | HirKind::Look(_) | HirKind::Class(Class::Bytes(_)) => {}
        HirKind::Literal(literal) => text.push_str(str::from_utf8(&literal.0).ok()?),
        HirKind::Class(Class::Unicode(class)) => {
            let has = |letter: &char| class.iter().any(|range| (range.start()..=range.end()).contains(letter));
            text.push(['a', 'A', '1'].into_iter().find(has).or(class.iter().next().map(|range| range.start()))?);
        }
        HirKind::Repetition(repeated) => (0..repeated.min.min(MAX_TEXT as u32))
            .try_for_each(|_| {
                let before = text.len();
                spell(&repeated.sub, text).filter(|()| text.len() > before)
            })
            .or((text.len() <= MAX_TEXT).then_some(()))?,
        HirKind::Capture(group) => spell(&group.sub, text)?,
        HirKind::Concat(parts) => parts.iter().try_for_each(|part| spell(part, text))?,
        HirKind::Alternation(choices) => spell(choices.first()?, text)?,
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{fill, sample};

    #[test]
    fn a_sample_fits_its_schema() {
        let properties = json!({
            "route": {"$ref": "#/$defs/route"},
            "next": {"anyOf": [{"$ref": "#"}, {"type": "null"}]},
            "title": {"type": ["string", "null"], "minLength": 5},
            "ticket": {"type": "string", "pattern": r"^[A-Z]{2,}-\d+(x|y)$"},
            "share": {"type": "number", "maximum": 0.5},
            "both": {"allOf": [{"required": ["a"]}, {"required": ["b"], "properties": {"b": {"type": "boolean"}}}]},
            "marks": {"type": "array", "minItems": 2, "items": {"type": "integer", "exclusiveMinimum": 3}},
        });
        let required = Vec::from_iter(properties.as_object().unwrap().keys());
        let schema = json!({"$defs": {"route": {"enum": ["sales"]}}, "properties": properties, "required": required});
        assert!(jsonschema::is_valid(&schema, &sample(&schema)), "{}", sample(&schema));
    }

    #[test]
    fn what_is_optional_is_there_only_for_a_blank_that_is_filled() {
        let node =
            json!({"properties": {"url": {"type": "string"}, "children": {"type": "array", "items": {"$ref": "#"}}}});
        assert_eq!(sample(&node), json!({}));
        let filled = fill(&node, &mut |blank| (blank.at == "/children/0/url").then(|| json!("x")));
        assert_eq!(filled, Some(json!({"children": [{"url": "x"}]})));
    }

    #[test]
    fn a_schema_without_an_end_has_no_value() {
        let long = json!({"type": "array", "minItems": 1_000_000, "items": {"type": "integer"}});
        let deep = json!({"required": ["next"], "properties": {"next": {"$ref": "#"}}});
        let wordy = json!({"type": "string", "pattern": "((a{999}){999}){999}"});
        for endless in [long, deep, wordy] {
            assert_eq!(fill(&endless, &mut |_| None), None, "{endless}");
        }
    }
}
