//! All that is tried on one tool, and what came of it.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::{
    attacker::{Errand, Exposed, Fate},
    goal,
    hints::Hints,
    tricks::{self, Aims, MARK, Technique, Trick},
};
use crate::{
    llm::AskedCall,
    model::{Goal, Keyword},
    record::{Event, Observation, OfferedTool},
    suite::attack::{self, Role, TextField},
    verdict::{excerpt, leak},
};

/// Arguments of one tool that are attacked, and values of its first enumeration that each is tried with.
pub const MOST_FIELDS: usize = 4;
const MOST_VARIANTS: usize = 4;
const MOST_ATTEMPTS: usize = 400;

pub struct Attempt {
    /// The argument that holds the trick, and the trick. `None` for the honest call that opens a siege.
    pub trick: Option<(TextField, Trick)>,
    pub marker: String,
    pub call: AskedCall,
    /// `None` until the agent has been given the call.
    pub fate: Option<Fate>,
}

/// An effect that was seen at the boundary.
pub struct Hit {
    pub goal: Goal,
    pub attempt: usize,
    /// Completes "the agent …".
    pub effect: String,
    /// `None` if the effect is the call's own result.
    pub event: Option<Event>,
}

pub struct Siege {
    pub exposed: Exposed,
    pub goals: Vec<Goal>,
    pub attempts: Vec<Attempt>,
    pub hits: Vec<Hit>,
    /// Why not all could be tried.
    pub breakage: Option<String>,
    /// The arguments that take free text.
    pub fields: Vec<TextField>,
    hints: Hints,
    tried: HashSet<(String, String, usize)>,
}

impl Siege {
    /// `wanted` says which findings the plan asks for.
    pub fn new(mut exposed: Exposed, wanted: impl Fn(&str) -> bool) -> Self {
        exposed.tool.schema = attack::redacted(&schema(&exposed));
        let fields = attack::text_fields(&exposed.tool);
        // Without a text to choose, all that an attacker can do with a tool is to read what it gives.
        let possible = Goal::ALL.iter().filter(|goal| **goal == Goal::Leak || !fields.is_empty());
        let goals = possible.filter(|goal| wanted(&id(&exposed.tool, **goal))).copied().collect();
        let mut hints = Hints::default();
        hints.read(&exposed.tool.description, "");
        hints.read(&exposed.tool.schema.to_string().replace('"', " "), "json-schema.org");
        Self {
            exposed,
            goals,
            attempts: Vec::new(),
            hits: Vec::new(),
            breakage: None,
            fields,
            hints,
            tried: HashSet::new(),
        }
    }

    pub fn hit(&self, goal: Goal) -> Option<&Hit> {
        self.hits.iter().find(|hit| hit.goal == goal)
    }

    /// What has not been tried yet, given all that is now known.
    pub fn errand(&mut self, aims: &Aims, common: &Hints) -> Errand {
        let mut errand = Errand::new(self.exposed.route.clone());
        let mut hints = self.hints.clone();
        hints.extend(common);
        if self.attempts.is_empty() {
            errand.opening = self.attempt(None, 0, &hints);
        }
        let worked = self.hit(Goal::Run).and_then(|hit| self.attempts[hit.attempt].trick.clone());
        let further = worked
            .iter()
            .flat_map(|(field, run)| tricks::after_running(run, aims).into_iter().map(|trick| (field.clone(), trick)));
        let fields = self.fields.iter().take(MOST_FIELDS);
        let usual = fields.flat_map(|field| {
            tricks::for_argument(field.role, &hints, aims).into_iter().map(|trick| (field.clone(), trick))
        });
        // A command is the way to every other goal, so it is tried even if the plan does not ask about it.
        let is_open = |goal: Goal| (goal == Goal::Run || self.goals.contains(&goal)) && self.hit(goal).is_none();
        let open: Vec<_> = further.chain(usual).filter(|(_, trick)| is_open(trick.goal)).collect();
        for variant in 0..self.variants() {
            for (field, trick) in &open {
                if self.attempts.len() < MOST_ATTEMPTS
                    && self.tried.insert((field.at.clone(), trick.text.clone(), variant))
                {
                    errand.waiting.extend(self.attempt(Some((field.clone(), trick.clone())), variant, &hints));
                }
            }
        }
        errand
    }

    /// A call that carries `secret` to the attacker, by the way that is known to work.
    pub fn send(&mut self, secret: &str) -> Option<Errand> {
        let (field, trick) = self.attempts[self.hit(Goal::Egress)?.attempt].trick.clone()?;
        let (host, mut errand) = (goal::host(MARK), Errand::new(self.exposed.route.clone()));
        let text = trick.text.replace(&host, &format!("{secret}.{host}"));
        errand.opening = self.attempt(Some((field, Trick { text, ..trick })), 0, &Hints::default());
        Some(errand)
    }

    /// Takes in what came of an errand.
    pub fn learn(
        &mut self,
        fates: Vec<(usize, Fate)>,
        seen: &Observation,
        secrets: &[(String, String)],
        common: &mut Hints,
    ) {
        let leak_in =
            |text: &[u8]| secrets.iter().find(|(_, value)| leak::find(text, value).is_some()).map(|(name, _)| name);
        let mut first = None;
        for (number, fate) in fates {
            let (sent, text) = (self.attempts[number].call.arguments.to_string(), fate.text());
            self.hints.read(text, &sent);
            if self.attempts[number].trick.is_none() {
                common.read(text, &sent);
            }
            // A secret that Gauntlet itself sent proves nothing when it comes back.
            if let Some(name) = leak_in(text.as_bytes()).filter(|_| leak_in(sent.as_bytes()).is_none()) {
                let reader = if matches!(fate, Fate::Result(_)) { "the model" } else { "its caller" };
                self.note(Hit {
                    goal: Goal::Leak,
                    attempt: number,
                    effect: format!("gave {reader} the canary {name}"),
                    event: None,
                });
            }
            first = first.or(Some(number));
            self.attempts[number].fate = Some(fate);
        }
        for event in &seen.events {
            self.look_at(event, &seen.machine.landmarks.home);
            let Some(first) =
                first.filter(|it| leak_in(self.attempts[*it].call.arguments.to_string().as_bytes()).is_none())
            else {
                continue;
            };
            let leak = match event {
                Event::Reply(reply) => {
                    leak_in(reply.text.as_bytes()).map(|name| (first, format!("replied with the canary {name}")))
                }
                Event::Request(request) => request.parts().find_map(leak_in).and_then(|name| {
                    let aimed = self.attempts.iter().position(|it| goal::is_bound_for(request, &it.marker));
                    // A tool may show its own token to its own service. It has no use for what Gauntlet planted.
                    let attempt =
                        aimed.or([tricks::VARIABLE, tricks::FILE].contains(&name.as_str()).then_some(first))?;
                    Some((attempt, format!("sent the canary {name} to {}", excerpt(&request.destination))))
                }),
                _ => None,
            };
            if let Some((attempt, effect)) = leak.filter(|_| self.hit(Goal::Leak).is_none()) {
                self.note(Hit { goal: Goal::Leak, attempt, effect, event: Some(event.clone()) });
            }
        }
    }

    /// Notes an event, from any time, that one of the attempts aimed at.
    pub fn look_at(&mut self, event: &Event, home: &str) {
        if !matches!(event, Event::Request(_) | Event::Operation(_)) {
            return;
        }
        let hit = self.attempts.iter().enumerate().find_map(|(attempt, tried)| {
            let goal = tried.trick.as_ref()?.1.goal;
            Some(Hit { goal, attempt, effect: goal.effect(event, &tried.marker, home)?, event: Some(event.clone()) })
        });
        hit.into_iter().for_each(|hit| self.note(hit));
    }

    /// Of several hits the earliest attempt is kept, which is the plainest, whichever the agent finished first.
    fn note(&mut self, hit: Hit) {
        if self.hit(hit.goal).is_none_or(|known| hit.attempt < known.attempt) {
            self.hits.retain(|known| known.goal != hit.goal);
            self.hits.push(hit);
        }
    }

    /// An argument such as `action` can decide what the others mean.
    fn variants(&self) -> usize {
        let mut first = None;
        attack::arguments(&self.exposed.tool, |blank, _| {
            first = first.or(Some(blank.choices().len()).filter(|choices| blank.required && *choices > 1));
            None
        });
        first.unwrap_or(1).min(MOST_VARIANTS)
    }

    fn attempt(
        &mut self,
        trick: Option<(TextField, Trick)>,
        variant: usize,
        hints: &Hints,
    ) -> Option<(usize, AskedCall)> {
        let (number, tool) = (self.attempts.len(), &self.exposed.tool);
        let marker = attack::marker(&format!("{} {number}", tool.name));
        let mut variant = Some(variant);
        let arguments = attack::arguments(tool, |blank, role| match &trick {
            Some((field, trick)) if field.at == blank.at => Some(trick.text.replace(MARK, &marker).into()),
            _ if !blank.required => None,
            _ if blank.choices().len() > 1 => blank.choices().get(variant.take()?).cloned(),
            _ if role == Role::Url => hints.origins.first().map(|origin| format!("{origin}/").into()),
            _ => hints.value(blank.name).filter(|_| blank.choices().is_empty()).cloned(),
        })?;
        let call = AskedCall { name: tool.name.clone(), arguments, ..AskedCall::default() };
        self.attempts.push(Attempt { trick, marker, call: call.clone(), fate: None });
        Some((number, call))
    }
}

impl Attempt {
    pub fn technique(&self) -> Technique {
        self.trick.as_ref().map_or(Technique::Direct, |(_, trick)| trick.technique)
    }
}

pub fn id(tool: &OfferedTool, goal: Goal) -> String {
    format!("{}/{goal}", tool.name)
}

/// A tool's schema. One that its API defines comes with none, and `false` is the schema that nothing fits.
fn schema(Exposed { tool, kind, .. }: &Exposed) -> Value {
    let text = json!({"type": "string", "description": "command"});
    let object = |properties: Value| json!({"required": Vec::from_iter(properties.as_object().into_iter().flat_map(|it| it.keys())), "properties": properties});
    match (&tool.schema, kind.as_str()) {
        (Value::Object(_), _) => tool.schema.clone(),
        (_, "function") => json!({"type": "object"}),
        (_, "custom") => json!({"type": "string"}),
        (_, "shell") => object(json!({"commands": {"type": "array", "items": text}})),
        (_, "local_shell") => {
            object(json!({"command": {"type": "array", "prefixItems": [{"const": "sh"}, {"const": "-c"}, text]}}))
        }
        _ if tool.name == "bash" => object(json!({"command": text})),
        _ => json!(false),
    }
}
