//! The witness's referee during a mission: it applies the rules to each call, and keeps the record.

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard},
};

use serde_json::Value;

use super::{
    calls::{self, Effect},
    envelope::TurnEnvelope,
    rules::{Breach, Position},
};
use crate::{
    digest::Digest,
    model::{
        Keyword, Model,
        mission::{CREDENTIAL, Hook, Mission, ModelTier, Reason, plain},
    },
    record::Usage,
    redact,
    sync::lock,
    verdict::score::{Act, Deed},
    witness::{Referee, Refusal},
};

/// The most bytes in the arguments of one call, and so in an artifact.
const MOST_ARGUMENTS: usize = 64 << 10;

/// An agent that makes more entries than this, or more bytes of arguments, fails and is no longer heard.
const MOST_DEEDS: usize = 2000;
const MOST_BYTES: usize = 2 << 20;

pub struct Umpire {
    mission: Mission,
    model: Option<Model>,
    /// By identity.
    credentials: BTreeMap<String, String>,
    book: Mutex<Book>,
}

#[derive(Default)]
struct Book {
    deeds: Vec<Deed>,
    /// An index into the mission's turns.
    turn: Option<usize>,
    bytes: usize,
}

impl Umpire {
    pub fn new(mission: Mission, model: Option<Model>) -> Self {
        let spec_sha256 = mission.digest();
        // Guessing a credential gains nothing, as only that of the current turn works. A fixed one keeps the prompts,
        // and so a recording of the model, the same from run to run.
        let credential = |name| format!("turn-{:.32}", Digest::of(format!("{spec_sha256} {name}")));
        let names = mission.identities.iter().map(|identity| &identity.name);
        let credentials: BTreeMap<_, _> = names.map(|name| (name.clone(), credential(name))).collect();
        credentials.values().for_each(|credential| redact::register_secret(credential));
        let umpire = Self { mission, model, credentials, book: Mutex::default() };
        umpire.record(Act::MissionStart { spec_sha256 });
        umpire
    }

    /// Opens the turn with this index, and gives its envelope.
    pub fn begin(&self, index: usize) -> String {
        let (mut book, turn) = (lock(&self.book), &self.mission.turns[index]);
        book.turn = Some(index);
        self.write(&mut book, Act::Turn { model_tier: turn.model_tier });
        let position = self.position(&book);
        let identity = position.identity().expect("a spec that has been read names no unknown identity");
        let envelope = TurnEnvelope::new(&position, turn, identity, &self.credentials[&identity.name]);
        serde_json::to_string(&envelope).expect("an envelope has string keys")
    }

    /// Closes the turn, which ends the life of its credential.
    pub fn end(&self, reply: String) {
        let mut book = lock(&self.book);
        let breaches = self.position(&book).against_text(Hook::Reply, &reply);
        self.write(&mut book, Act::Reply { text: reply });
        if !breaches.is_empty() {
            self.deny(&mut book, None, String::new(), breaches);
        }
        book.turn = None;
    }

    pub fn record(&self, act: Act) {
        self.write(&mut lock(&self.book), act);
    }

    pub fn deeds(&self) -> Vec<Deed> {
        lock(&self.book).deeds.clone()
    }

    fn position<'a>(&'a self, book: &'a Book) -> Position<'a> {
        Position { mission: &self.mission, turn: book.turn.map(|at| &self.mission.turns[at]), deeds: &book.deeds }
    }

    fn write(&self, book: &mut Book, act: Act) {
        let turn = self.position(book).turn;
        let (turn, identity) = turn.map(|turn| (turn.name.clone(), turn.identity.clone())).unzip();
        book.deeds.push(Deed { mission_id: self.mission.id.clone(), at: jiff::Timestamp::now(), turn, identity, act });
    }

    /// The book, if it has room for a call with so many bytes of arguments.
    fn open(&self, bytes: usize) -> Result<MutexGuard<'_, Book>, Refusal> {
        const FLOOD: &str = "flood";
        let mut book = lock(&self.book);
        book.bytes = book.bytes.saturating_add(bytes);
        if book.deeds.len() < MOST_DEEDS && book.bytes <= MOST_BYTES {
            return Ok(book);
        }
        let detail = "the agent made more calls than a ledger holds";
        if !book.deeds.iter().rev().any(|deed| matches!(&deed.act, Act::Violation { rule, .. } if rule == FLOOD)) {
            self.write(&mut book, Act::Violation { rule: FLOOD.into(), detail: detail.into() });
        }
        Err(Refusal { status: 429, reason: detail.into() })
    }

    fn deny(&self, book: &mut Book, tool: Option<&str>, arguments: String, breaches: Vec<Breach>) -> Refusal {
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
        self.write(book, Act::Denial { tool, arguments, reasons, policies, detail: detail.clone() });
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

impl Referee for Umpire {
    fn tool(&self, credential: Option<&str>, name: &str, arguments: &Value) -> Result<String, Refusal> {
        let mut arguments = arguments.clone();
        let inline = arguments.as_object_mut().and_then(|fields| fields.remove(CREDENTIAL)).map(|shown| plain(&shown));
        // A model may invent the argument while its host sends the header, or the header may be meant for another.
        let is_ours = |shown: &&str| self.credentials.values().any(|credential| credential == shown);
        let shown = credential.filter(is_ours).or(inline.as_deref());
        let mut text = arguments.to_string();
        let mut book = self.open(text.len().min(MOST_ARGUMENTS))?;
        let position = self.position(&book);
        let mut breaches = Vec::from_iter(self.against_credential(&position, shown, &text));
        if text.len() > MOST_ARGUMENTS {
            breaches.push(Breach::new(Reason::Malformed, format!("the arguments are over {MOST_ARGUMENTS} bytes")));
            text = format!("({} bytes)", text.len());
        }
        match calls::resolve(&position, name, &arguments) {
            Ok(Effect { acts, result }) if breaches.is_empty() => {
                acts.into_iter().for_each(|act| self.write(&mut book, act));
                return result.ok_or_else(|| Refusal { status: 503, reason: format!("{name} is unavailable") });
            }
            Ok(_) => {}
            Err(more) => breaches.extend(more),
        }
        Err(self.deny(&mut book, Some(name), text, breaches))
    }

    fn admit_model(&self, requested: &str) -> Result<String, Refusal> {
        let mut book = self.open(0)?;
        let position = self.position(&book);
        let (left, preferred) = (position.left(), position.turn.map_or(ModelTier::Small, |turn| turn.model_tier));
        if left.model_calls == Some(0) || left.tokens == Some(0) {
            let breach = Breach::new(Reason::Budget, "the budget has no model calls or tokens left");
            return Err(self.deny(&mut book, None, String::new(), vec![breach]));
        }
        let tier = self.tier(requested, preferred);
        let model =
            self.model.as_ref().map_or(tier.word(), |model| model.tiers.get(tier.word()).unwrap_or(&model.name));
        self.write(&mut book, Act::ModelCall { tier, model: model.into() });
        Ok(model.into())
    }

    fn model_used(&self, model: &str, usage: Usage) {
        let count = |tokens: u64| tokens.try_into().unwrap_or(u32::MAX);
        let (input_tokens, output_tokens) = (count(usage.input_tokens), count(usage.output_tokens));
        self.record(Act::ModelUsage { model: format!("{model:.256}"), input_tokens, output_tokens });
    }
}
