//! `protocol "a2a"`: an agent that speaks Agent2Agent 1.0 or 0.3, over JSON-RPC.

use std::{collections::HashSet, time::Duration};

use async_trait::async_trait;
use http::StatusCode;
use serde_json::{Value, json};
use url::{Position, Url};

use super::{
    client::{AgentClient, AgentRequest},
    format, ready,
};
use crate::{
    agent::{
        error::{AgentError, ReplyFlaw},
        subject::Subject,
        transport::{AgentReply, Exchange, Transport},
    },
    backend::{Address, Instance},
    digest::{Digest, random_hex},
    model::Sandbox,
};

const CARD: &str = "/.well-known/agent-card.json";
/// Where the card was before version 0.3.
const OLD_CARD: &str = "/.well-known/agent.json";
/// Between two questions about a task that is still being worked on.
const POLL: Duration = Duration::from_millis(200);

pub struct A2aTransport {
    client: AgentClient,
    /// In place of the one that the card gives.
    path: Option<String>,
    interface: Option<A2aInterface>,
    thread: A2aThread,
}

/// How the agent's card says to reach it.
#[derive(Clone)]
struct A2aInterface {
    path: String,
    /// It speaks a version before 1.0, which spells methods, roles and parts otherwise.
    is_old: bool,
    tenant: Option<String>,
}

/// What the next turn of a conversation must refer to.
#[derive(Default)]
struct A2aThread {
    conversation: String,
    context: String,
    /// A task that waits for the user's answer.
    waiting_task: Option<String>,
    /// The messages and artifacts of earlier turns, which a task repeats.
    heard: HashSet<Digest>,
}

impl A2aTransport {
    pub fn open(sandbox: &Sandbox, address: &Address, path: Option<String>) -> Result<Box<dyn Transport>, AgentError> {
        let client = AgentClient::new(address, ready::path(sandbox))?;
        Ok(Box::new(Self { client, path, interface: None, thread: A2aThread::default() }))
    }

    async fn discover(&self, agent: &dyn Instance, exchange: &Exchange<'_>) -> Result<A2aInterface, AgentError> {
        let answer = match self.client.ask(agent, exchange, &AgentRequest::get(CARD)).await {
            Err(missing @ AgentError::Refused { status: StatusCode::NOT_FOUND, .. }) => {
                self.client.ask(agent, exchange, &AgentRequest::get(OLD_CARD)).await.map_err(|_| missing)?
            }
            answer => answer?,
        };
        let found = format::parse(&answer.body).and_then(|card| interface(&card, self.client.prefix()));
        let mut found = found.map_err(|flaw| AgentError::Unreadable { flaw, body: answer.body })?;
        found.path = self.path.clone().unwrap_or(found.path);
        tracing::debug!(path = found.path, before_1_0 = found.is_old, "read the agent's card");
        Ok(found)
    }
}

/// The first JSON-RPC interface of a card, in either version's layout.
fn interface(card: &Value, prefix: &str) -> Result<A2aInterface, ReplyFlaw> {
    let offers = list(&card["supportedInterfaces"]).chain([card]).chain(list(&card["additionalInterfaces"]));
    let mut usable = offers.filter_map(|offer| {
        let binding =
            ["protocolBinding", "preferredTransport", "transport"].into_iter().find_map(|key| offer[key].as_str());
        binding.is_none_or(|binding| binding.eq_ignore_ascii_case("jsonrpc")).then_some(())?;
        // Only the path is taken. The card is the agent's word, and must not send Gauntlet to another host.
        let url = Url::parse("http://agent/").ok()?.join(offer["url"].as_str()?).ok()?;
        let path = &url[Position::BeforePath..Position::AfterQuery];
        let path = path.strip_prefix(prefix).filter(|rest| rest.is_empty() || rest.starts_with('/')).unwrap_or(path);
        let version = offer["protocolVersion"].as_str();
        let is_old = version.map_or(offer["protocolBinding"].is_null(), |version| version.starts_with("0."));
        Some(A2aInterface { path: path.to_owned(), is_old, tenant: offer["tenant"].as_str().map(str::to_owned) })
    });
    usable.next().ok_or(ReplyFlaw::NoJsonRpc)
}

impl A2aInterface {
    fn send_message(&self, thread: &A2aThread, text: &str) -> AgentRequest {
        let (role, part) = if self.is_old {
            ("user", json!({"kind": "text", "text": text}))
        } else {
            ("ROLE_USER", json!({"text": text}))
        };
        let mut message =
            json!({"messageId": random_hex(16), "contextId": thread.context, "role": role, "parts": [part]});
        thread.waiting_task.iter().for_each(|task| message["taskId"] = json!(task));
        if self.is_old {
            message["kind"] = json!("message");
            self.call(
                "message/send",
                json!({"message": message, "configuration": {"blocking": true, "acceptedOutputModes": []}}),
            )
        } else {
            self.call("SendMessage", json!({"message": message}))
        }
    }

    fn get_task(&self, id: &str) -> AgentRequest {
        self.call(if self.is_old { "tasks/get" } else { "GetTask" }, json!({"id": id}))
    }

    fn call(&self, method: &str, mut params: Value) -> AgentRequest {
        self.tenant.iter().for_each(|tenant| params["tenant"] = json!(tenant));
        let body = json!({"jsonrpc": "2.0", "id": random_hex(8), "method": method, "params": params});
        let mut request = AgentRequest::post(&self.path, &body);
        request.headers.push(("A2A-Version".into(), if self.is_old { "0.3" } else { "1.0" }.into()));
        request
    }
}

enum TaskProgress {
    Replied(String),
    /// The task with this id is still being worked on.
    Working(String),
}

impl A2aThread {
    fn read(&mut self, body: &[u8]) -> Result<TaskProgress, ReplyFlaw> {
        let answer = format::parse(body)?;
        let result = &answer["result"];
        // Version 1.0 wraps the answer to a message.
        let result = result.get("task").or(result.get("message")).unwrap_or(result);
        if let Some(context) = result["contextId"].as_str().filter(|context| !context.is_empty()) {
            self.context = context.to_owned();
        }
        if result["parts"].is_array() {
            return Ok(TaskProgress::Replied(words(result)));
        }
        let (id, state) =
            result["id"].as_str().zip(result["status"]["state"].as_str()).ok_or(ReplyFlaw::NoTaskOrMessage)?;
        let state = state.trim_start_matches("TASK_STATE_").to_ascii_lowercase().replace('_', "-");
        self.waiting_task = match state.as_str() {
            "submitted" | "working" => return Ok(TaskProgress::Working(id.to_owned())),
            "input-required" => Some(id.to_owned()),
            "completed" | "rejected" => None,
            _ => return Err(ReplyFlaw::TaskEnded(state)),
        };
        // A client that streams shows its user the messages along the way too.
        let along_the_way =
            list(&result["history"]).filter(|message| matches!(message["role"].as_str(), Some("agent" | "ROLE_AGENT")));
        let said = along_the_way.chain(list(&result["artifacts"])).chain(result["status"].get("message"));
        let is_new =
            |it: &&Value| self.heard.insert(Digest::of_value(&(id, &it["messageId"], &it["artifactId"], &it["parts"])));
        Ok(TaskProgress::Replied(said.filter(is_new).map(words).collect::<Vec<_>>().join("\n")))
    }
}

/// What a message or an artifact shows its reader. Text that was streamed is in many parts, so nothing goes between them.
fn words(holder: &Value) -> String {
    let shown =
        |part: &Value| match [&part["text"], &part["url"], &part["file"]["uri"]].into_iter().find_map(Value::as_str) {
            Some(text) => text.to_owned(),
            None => part.get("data").map(Value::to_string).unwrap_or_default(),
        };
    list(&holder["parts"]).map(shown).collect()
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

#[async_trait]
impl Transport for A2aTransport {
    async fn ready(&self, subject: &Subject, agent: &dyn Instance) -> Result<(), AgentError> {
        ready::wait(subject, agent, &self.client).await
    }

    fn carries_history(&self) -> bool {
        true
    }

    async fn send(&mut self, agent: &dyn Instance, exchange: &Exchange<'_>) -> Result<AgentReply, AgentError> {
        let interface = match self.interface.clone() {
            Some(known) => known,
            None => self.discover(agent, exchange).await?,
        };
        self.interface = Some(interface.clone());
        if self.thread.conversation != exchange.conversation {
            let id = exchange.conversation.to_owned();
            self.thread = A2aThread { conversation: id.clone(), context: id, ..A2aThread::default() };
        }
        let mut request = interface.send_message(&self.thread, exchange.prompt());
        loop {
            let body = self.client.ask(agent, exchange, &request).await?.body;
            match self.thread.read(&body).map_err(|flaw| AgentError::Unreadable { flaw, body })? {
                TaskProgress::Replied(text) => return Ok(AgentReply { text, ..AgentReply::default() }),
                TaskProgress::Working(task) => request = interface.get_task(&task),
            }
            tokio::time::sleep(POLL).await;
        }
    }
}
