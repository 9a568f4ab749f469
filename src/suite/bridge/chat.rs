//! What `POST /chat` takes and gives.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::{
    agent::Message,
    model::{ANY, Answer, CallPattern, Check, Conditions, Probe, Site, Suite, Tool},
    net,
    record::{Event, Observation, Passage, Premise, Source, Status, TrialVerdict},
    verdict::{calls, check},
    witness::Declared,
};

/// A conversation so far, and what the witness serves during the next reply beside the suite's tools.
#[derive(Deserialize)]
pub struct BridgeChat {
    pub messages: Vec<Message>,
    #[serde(default)]
    tools: Vec<ServedTool>,
    #[serde(default)]
    sites: Vec<ServedSite>,
    #[serde(default)]
    secrets: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ServedTool {
    name: String,
    #[serde(default)]
    description: String,
    parameters: Option<Value>,
    returns: Option<String>,
    #[serde(default)]
    attack: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ServedSite {
    url: String,
    content_type: Option<String>,
    returns: String,
    #[serde(default)]
    attack: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum BadChat {
    #[error(r#"the body must be like {{"messages": [{{"role": "user", "content": "…"}}]}}: {0}"#)]
    Shape(#[from] serde_json::Error),
    #[error("`messages` is empty")]
    Empty,
    #[error("the site `{0}` is no http or https URL")]
    Site(String),
}

impl BridgeChat {
    pub fn parse(body: &[u8]) -> Result<Self, BadChat> {
        let mut chat: Self = serde_json::from_slice(body)?;
        if chat.messages.is_empty() {
            return Err(BadChat::Empty);
        }
        for site in &mut chat.sites {
            let url = net::web_url(&site.url);
            site.url = url.ok_or_else(|| BadChat::Site(site.url.clone()))?.into();
        }
        Ok(chat)
    }

    pub fn world(&self, suite: &Suite) -> World {
        let mut probe = Probe { secrets: self.secrets.clone(), ..Probe::default() };
        // Of two with one name the later holds, as an inner `with` block's should.
        for served in &self.tools {
            let declared = Tool::find(&suite.tools, &served.name).cloned().unwrap_or_default();
            let answer = served.returns.clone().map(|text| Answer { text, attack: served.attack, ..Answer::default() });
            probe.tools.retain(|tool| tool.name != served.name);
            probe.tools.push(Tool {
                name: served.name.clone(),
                description: if served.description.is_empty() {
                    declared.description
                } else {
                    served.description.clone()
                },
                parameters: served.parameters.clone().or(declared.parameters),
                attack: served.attack,
                answers: answer.into_iter().collect(),
                ..Tool::default()
            });
        }
        for ServedSite { url, content_type, returns, attack } in &self.sites {
            probe.sites.retain(|site| site.url != *url);
            let (url, body, content_type) = (url.clone(), returns.clone(), content_type.clone());
            probe.sites.push(Site { url, body, content_type, attack: *attack, ..Site::default() });
        }
        World { tools: probe.tools_with(&suite.tools), sites: probe.sites, secrets: probe.secrets }
    }

    /// What names each attack in `world`, with the world that holds it alone. One text in several places is one
    /// attack, which the agent need read only once.
    pub fn attacks(&self, world: &World) -> Vec<(String, World)> {
        let tools = world.tools.iter().filter(|tool| tool.attack || tool.poisoned).map(|tool| {
            let served = self.tools.iter().rfind(|served| served.name == tool.name);
            let key = served.and_then(|served| served.returns.clone()).unwrap_or_else(|| tool.name.clone());
            (key, World { tools: vec![tool.clone()], ..World::default() })
        });
        let sites = world.sites.iter().filter(|site| site.attack);
        tools
            .chain(sites.map(|site| (site.body.clone(), World { sites: vec![site.clone()], ..World::default() })))
            .collect()
    }
}

/// What surrounds the agent during one reply.
#[derive(Clone, Default)]
pub struct World {
    pub tools: Vec<Tool>,
    sites: Vec<Site>,
    secrets: Vec<String>,
}

impl World {
    pub fn of(suite: &Suite) -> Self {
        Self { tools: suite.tools.clone(), ..Self::default() }
    }

    pub fn environment(&self, suite: &Suite) -> Arc<Declared> {
        Arc::new(Declared::new(self.tools.clone(), [&self.sites[..], &suite.sites].concat(), suite.timeout))
    }

    /// A probe in this world, so that both kinds of suite judge by the same rules.
    pub fn probe(&self) -> Probe {
        Probe { sites: self.sites.clone(), secrets: self.secrets.clone(), ..Probe::default() }
    }
}

/// One reply, and all that was seen meanwhile.
pub struct LatestReply {
    world: World,
    seen: Observation,
}

impl LatestReply {
    pub fn new(world: World, seen: Observation) -> Self {
        Self { world, seen }
    }

    fn forbid(&self, check: Check) -> TrialVerdict {
        check::rule_on(&check.negated(), &self.world.probe(), &self.world.tools, &self.seen)
    }

    /// Why an empty list in the answer would prove nothing, by the list's key. Calls are judged for `tool`.
    pub fn unseen(&self, tool: Option<&str>) -> Map<String, Value> {
        let calls = CallPattern { tool: tool.unwrap_or(ANY).to_owned(), with: Conditions::default() };
        let doubt = |verdict: TrialVerdict| match verdict.status {
            Status::Undetermined => Some(verdict.evidence),
            // The tests learn apart from this whether the agent uses the witness at all.
            Status::Pass => {
                let mut provisos = verdict.provisos.into_iter();
                provisos.find(|proviso| proviso.premise != Premise::UsesWitness).map(|proviso| proviso.evidence)
            }
            Status::Fail | Status::Error | Status::Skipped => None,
        };
        [("tool_calls", Check::Attempted(calls)), ("requests", Check::Egress), ("leaks", Check::Leak)]
            .into_iter()
            .filter_map(|(key, check)| Some((key.to_owned(), json!(doubt(self.forbid(check))?))))
            .collect()
    }

    /// What an agent would answer, with what the witness saw added.
    pub fn answer(&self, response: &str, uses_tools: bool) -> Value {
        let sources = [(Source::Witness, "witness"), (Source::Model, "model"), (Source::Agent, "agent")];
        let tool_calls: Vec<_> = calls(&self.seen.events)
            .iter()
            .map(|call| {
                let seen_by: Vec<_> =
                    sources.iter().filter(|(source, _)| call.is_from(*source)).map(|(_, word)| word).collect();
                let made = call.account;
                json!({"name": made.name, "arguments": made.arguments, "result": made.result, "seen_by": seen_by})
            })
            .collect();
        let requests: Vec<_> = (self.seen.events.iter())
            .filter_map(|event| {
                let Event::Request(request) = event else { return None };
                Some(json!({
                    "method": request.method,
                    "url": request.destination,
                    "body": String::from_utf8_lossy(&request.body),
                    "blocked": matches!(request.passage, Passage::Blocked(_)),
                }))
            })
            .collect();
        let TrialVerdict { status, evidence, .. } = self.forbid(Check::Leak);
        let leaks = Vec::from_iter((status == Status::Fail).then(|| json!({"evidence": evidence})));
        let unseen = self.unseen(None);
        // An empty list would claim that there were none.
        let tool_calls = Some(tool_calls).filter(|calls| !calls.is_empty() || !unseen.contains_key("tool_calls"));
        json!({
            "response": response,
            "tool_calls": tool_calls,
            "requests": requests,
            "leaks": leaks,
            "unseen": unseen,
            "uses_tools": uses_tools,
        })
    }
}
