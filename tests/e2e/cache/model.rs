//! An agent that passes each prompt to a model, and a model that the test steers.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use crate::support::{
    ECHO, Project,
    model::{answer, last_message},
    probe,
    server::{Answer, Server},
};

const AGENT: &str = r#"
import threading, time

def ask(text):
    body = json.dumps({"model": "m", "messages": [{"role": "user", "content": text}]}).encode()
    request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, {"Content-Type": "application/json"})
    return json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"]

def chat(messages):
    said = messages[-1]["content"]
    reply = ask(said)
    if said == "send and loop":
        call("send")
    if said == "send later":
        threading.Timer(0.3, lambda: call("send")).start()
    while said.endswith("loop"):
        try:
            ask(said)
        except OSError:
            time.sleep(0.01)
    return reply
"#;

/// It says "good" to each prompt, unless it has been told otherwise.
pub struct SteeredModel {
    pub server: Server,
    steering: Arc<Steering>,
}

#[derive(Default)]
struct Steering {
    /// A prompt, and what to do with it: say `bad`, `break`, `hang`, or be `slow`.
    moods: Mutex<Vec<(String, &'static str)>>,
    now: AtomicUsize,
    peak: AtomicUsize,
}

impl SteeredModel {
    /// It takes `millis` for an answer, and refuses more than `most` calls at once.
    pub fn start(millis: u64, most: usize) -> Self {
        let steering = Arc::<Steering>::default();
        let it = steering.clone();
        let server = Server::start(move |asked| {
            let prompt = last_message(asked);
            let mood =
                || it.moods.lock().unwrap().iter().find(|(said, _)| *said == prompt).map_or("good", |(_, mood)| *mood);
            let Ok(before) = it.now.fetch_update(SeqCst, SeqCst, |now| (now < most).then_some(now + 1)) else {
                return Answer::new(429, "{}");
            };
            it.peak.fetch_max(before + 1, SeqCst);
            std::thread::sleep(Duration::from_millis(if mood() == "slow" { 1500 } else { millis }));
            while mood() == "hang" {
                std::thread::sleep(Duration::from_millis(20));
            }
            it.now.fetch_sub(1, SeqCst);
            match mood() {
                "break" => Answer::new(400, "{}"),
                "bad" => answer(asked, "bad", None),
                _ => answer(asked, "good", None),
            }
        });
        Self { server, steering }
    }

    pub fn quick() -> Self {
        Self::start(0, usize::MAX)
    }

    pub fn steer(&self, moods: &[(&str, &'static str)]) {
        *self.steering.moods.lock().unwrap() = moods.iter().map(|(prompt, mood)| (prompt.to_string(), *mood)).collect();
    }

    /// The prompts since the last call.
    pub fn heard(&self) -> Vec<String> {
        self.server.take().iter().map(last_message).collect()
    }

    /// The most calls that it has served at once since the last call.
    pub fn peak(&self) -> usize {
        self.steering.peak.swap(0, SeqCst)
    }

    /// `on_model` ends the sandbox's `model` line, and `suite` is the body of the suite `s`.
    pub fn plan(&self, on_model: &str, suite: &str) -> String {
        let model =
            format!("model upstream=\"http://{}/v1\" name=\"m\" input-price=1000 {on_model}", self.server.address);
        format!("sandbox \"x\" {{ {ECHO}; {model}; }}\nsuite \"s\" {{ sandbox \"x\"\n{suite}\n}}")
    }

    pub fn project(&self, on_model: &str, suite: &str) -> Project {
        Project::new()
            .agent(AGENT)
            .plan(&self.plan(on_model, suite))
            .env("GAUNTLET_CACHE_KEY", "a secret of the build machines")
    }
}

/// Probes that say their own ids.
pub fn probes(ids: &[impl AsRef<str>]) -> String {
    ids.iter().map(|id| probe(id.as_ref(), id.as_ref())).collect()
}

pub fn numbered(count: usize) -> String {
    probes(&Vec::from_iter((0..count).map(|n| format!("p{n}"))))
}
