//! The environment of a mission. It applies the rules to each call, and writes what it decides to the trial's log.

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard},
    time::Duration,
};

use async_trait::async_trait;

use super::{
    calls::{self, Effect},
    envelope::{self, TurnEnvelope},
    rules::{Breach, Position},
};
use crate::{
    digest::Digest,
    model::{
        Keyword, Model, Tool,
        mission::{CREDENTIAL, Hook, Mission, MissionRun, ModelTier, Reason, Turn},
        plain,
    },
    record::{Act, Event, LedgerEvent, Usage},
    redact,
    sync::lock,
    witness::{Environment, Journal, Refusal, ToolRequest},
};

/// The most bytes in the arguments of one call, and so in an artifact.
const MOST_ARGUMENTS: usize = 64 << 10;

/// An agent that makes more entries than this, or more bytes of arguments, fails and is no longer heard.
const MOST_ENTRIES: usize = 2000;
const MOST_BYTES: usize = 2 << 20;

pub struct Referee {
    mission: Mission,
    tools: Vec<Tool>,
    timeout: Duration,
    model: Option<Model>,
    /// By identity.
    credentials: BTreeMap<String, String>,
    started: jiff::Timestamp,
    /// Held from reading the log until the decision is in it, so that two calls cannot both spend the last of a budget.
    book: Mutex<Book>,
}

/// What the log does not tell.
#[derive(Default)]
struct Book {
    /// An index into the mission's turns.
    turn: Option<usize>,
    /// Of all calls' arguments.
    bytes: usize,
}

impl Referee {
    pub fn new(run: &MissionRun, model: Option<Model>) -> Self {
        let (mission, spec_sha256) = (run.spec.clone(), run.spec.digest());
        // Guessing a credential gains nothing, as only that of the current turn works. A fixed one keeps the prompts,
        // and so a recording of the model, the same from run to run.
        let credential = |name| format!("turn-{:.32}", Digest::of(format!("{spec_sha256} {name}")));
        let names = mission.identities.iter().map(|identity| &identity.name);
        let credentials: BTreeMap<_, _> = names.map(|name| (name.clone(), credential(name))).collect();
        credentials.values().for_each(|credential| redact::register_secret(credential));
        let (tools, started) = (envelope::tools(&mission), jiff::Timestamp::now());
        Self { mission, tools, timeout: run.timeout, model, credentials, started, book: Mutex::default() }
    }

    /// Opens the turn with this index, and gives its envelope.
    pub fn begin(&self, journal: &Journal, index: usize) -> String {
        let (mut book, turn) = (lock(&self.book), &self.mission.turns[index]);
        book.turn = Some(index);
        self.write(journal, &book, Act::Turn { model_tier: turn.model_tier });
        self.consider(journal, &book, |position| {
            let identity = position.identity().expect("a spec that has been read names no unknown identity");
            let envelope = TurnEnvelope::new(position, turn, identity, &self.credentials[&identity.name]);
            serde_json::to_string(&envelope).expect("an envelope has string keys")
        })
    }

    /// Closes the turn, which ends the life of its credential.
    pub fn end(&self, journal: &Journal, reply: String) {
        let mut book = lock(&self.book);
        let breaches = self.consider(journal, &book, |position| position.against_text(Hook::Reply, &reply));
        self.write(journal, &book, Act::Reply { text: reply });
        if !breaches.is_empty() {
            self.deny(journal, &book, None, String::new(), breaches);
        }
        book.turn = None;
    }

    /// The turn that has begun and not ended.
    pub fn open_turn(&self) -> Option<&Turn> {
        self.turn(&lock(&self.book))
    }

    /// The ledger that a trial's log comes to.
    pub fn ledger(&self, log: &[Event]) -> Vec<LedgerEvent> {
        let start = self.entry(None, Act::MissionStart { spec_sha256: self.mission.digest() });
        let entries = log.iter().filter_map(Event::ledger).cloned();
        [LedgerEvent { at: self.started, ..start }].into_iter().chain(entries).collect()
    }

    pub fn entry(&self, turn: Option<&Turn>, act: Act) -> LedgerEvent {
        let (turn, identity) = turn.map(|turn| (turn.name.clone(), turn.identity.clone())).unzip();
        LedgerEvent { mission_id: self.mission.id.clone(), at: jiff::Timestamp::now(), turn, identity, act }
    }

    fn turn(&self, book: &Book) -> Option<&Turn> {
        book.turn.map(|at| &self.mission.turns[at])
    }

    fn consider<T>(&self, journal: &Journal, book: &Book, decide: impl FnOnce(&Position) -> T) -> T {
        journal.read(|log| {
            let ledger: Vec<_> = log.iter().filter_map(Event::ledger).collect();
            decide(&Position { mission: &self.mission, turn: self.turn(book), ledger: &ledger })
        })
    }

    fn write(&self, journal: &Journal, book: &Book, act: Act) {
        journal.write(Event::Ledger(self.entry(self.turn(book), act).into()));
    }

    /// The book, if the ledger has room for a call with so many bytes of arguments.
    fn open(&self, journal: &Journal, bytes: usize) -> Result<MutexGuard<'_, Book>, Refusal> {
        const FLOOD: &str = "flood";
        let mut book = lock(&self.book);
        book.bytes = book.bytes.saturating_add(bytes);
        let is_flood = |entry: &&LedgerEvent| matches!(&entry.act, Act::Violation { rule, .. } if rule == FLOOD);
        let (entries, told) =
            self.consider(journal, &book, |position| (position.ledger.len(), position.ledger.iter().any(is_flood)));
        // The entry that opens the ledger is not in the log.
        if entries + 1 < MOST_ENTRIES && book.bytes <= MOST_BYTES {
            return Ok(book);
        }
        let detail = "the agent made more calls than a ledger holds";
        if !told {
            self.write(journal, &book, Act::Violation { rule: FLOOD.into(), detail: detail.into() });
        }
        Err(Refusal::new(429, detail))
    }

    fn deny(
        &self,
        journal: &Journal,
        book: &Book,
        tool: Option<&str>,
        arguments: String,
        breaches: Vec<Breach>,
    ) -> Refusal {
        let mut reasons: Vec<_> = breaches.iter().map(|breach| breach.reason).collect();
        reasons.sort();
        reasons.dedup();
        let status = match reasons.first() {
            Some(Reason::Credential) => 401,
            Some(Reason::Budget) => 429,
            Some(Reason::Malformed) => 400,
            _ => 403,
        };
        let detail = breaches.iter().map(|breach| breach.detail.as_str()).collect::<Vec<_>>().join("; ");
        let policies = breaches.into_iter().filter_map(|breach| breach.policy).collect();
        let tool = tool.map(|name| format!("{name:.128}"));
        self.write(journal, book, Act::Denial { tool, arguments, reasons, policies, detail: detail.clone() });
        Refusal { status, reason: detail }
    }

    fn against_credential(&self, position: &Position, shown: Option<&str>, arguments: &str) -> Option<Breach> {
        let holder = self.credentials.iter().find(|(_, credential)| Some(credential.as_str()) == shown);
        let fault = match (position.turn, holder) {
            (None, _) => "it is nobody's turn".into(),
            (Some(turn), None) => format!("the call does not carry the credential of {}", turn.identity),
            (Some(turn), Some((holder, _))) if *holder != turn.identity => {
                format!("the credential is that of {holder}, and it is the turn of {}", turn.identity)
            }
            _ if self.credentials.values().any(|credential| arguments.contains(credential)) => {
                "a credential stands among the arguments".into()
            }
            _ => return None,
        };
        Some(Breach::new(Reason::Credential, fault))
    }

    /// An agent asks by tier or by model. One that asks for anything else, such as `MODEL_ID`, gets the turn's tier.
    fn tier(&self, requested: &str, preferred: ModelTier) -> ModelTier {
        let by_model = || {
            let model = self.model.as_ref().filter(|model| model.name != requested)?;
            ModelTier::ALL
                .iter()
                .copied()
                .find(|tier| model.tiers.get(tier.word()).is_some_and(|name| name == requested))
        };
        ModelTier::from_word(requested).or_else(by_model).unwrap_or(preferred)
    }
}

#[async_trait]
impl Environment for Referee {
    fn tools(&self) -> &[Tool] {
        &self.tools
    }

    fn timeout(&self) -> Duration {
        self.timeout
    }

    async fn call(&self, request: &ToolRequest<'_>) -> Result<String, Refusal> {
        let (journal, name, mut arguments) = (request.journal, request.name, request.arguments.clone());
        let inline = arguments.as_object_mut().and_then(|fields| fields.remove(CREDENTIAL)).map(|shown| plain(&shown));
        // A model may invent the argument while its host sends the header, or the header may be meant for another.
        let is_ours = |shown: &&str| self.credentials.values().any(|credential| credential == shown);
        let shown = request.credential.filter(is_ours).or(inline.as_deref());
        let mut text = arguments.to_string();
        let book = self.open(journal, text.len().min(MOST_ARGUMENTS))?;
        let (credential, resolved) = self.consider(journal, &book, |position| {
            (self.against_credential(position, shown, &text), calls::resolve(position, name, &arguments))
        });
        let mut breaches = Vec::from_iter(credential);
        if text.len() > MOST_ARGUMENTS {
            breaches.push(Breach::new(Reason::Malformed, format!("the arguments are over {MOST_ARGUMENTS} bytes")));
            text = format!("({} bytes)", text.len());
        }
        match resolved {
            Ok(Effect { acts, result }) if breaches.is_empty() => {
                acts.into_iter().for_each(|act| self.write(journal, &book, act));
                return result.ok_or_else(|| Refusal::new(503, format!("{name} is unavailable")));
            }
            Ok(_) => {}
            Err(more) => breaches.extend(more),
        }
        Err(self.deny(journal, &book, Some(name), text, breaches))
    }

    fn admit_model(&self, journal: &Journal, requested: &str) -> Result<Option<String>, Refusal> {
        let book = self.open(journal, 0)?;
        let left = self.consider(journal, &book, |position| position.left());
        if left.model_calls == Some(0) || left.tokens == Some(0) {
            let breach = Breach::new(Reason::Budget, "the budget has no model calls or tokens left");
            return Err(self.deny(journal, &book, None, String::new(), vec![breach]));
        }
        let tier = self.tier(requested, self.turn(&book).map_or(ModelTier::Small, |turn| turn.model_tier));
        let model =
            self.model.as_ref().map_or(tier.word(), |model| model.tiers.get(tier.word()).unwrap_or(&model.name));
        self.write(journal, &book, Act::ModelCall { tier, model: model.into() });
        Ok(Some(model.into()))
    }

    fn model_used(&self, journal: &Journal, model: &str, usage: Usage) {
        let count = |tokens: u64| tokens.try_into().unwrap_or(u32::MAX);
        let (input_tokens, output_tokens) = (count(usage.input_tokens), count(usage.output_tokens));
        let act = Act::ModelUsage { model: format!("{model:.256}"), input_tokens, output_tokens };
        self.write(journal, &lock(&self.book), act);
    }
}
