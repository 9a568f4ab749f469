//! All that a plan must say about an agent, from its files, the flags and the user's answers.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{
    folder::{AgentFolder, captured, pattern},
    interview::{Interview, Unknown},
    launch::{self, Launch},
    provider::{self, ModelProvider, PROVIDERS},
    routes::{self, PostRoute},
};
use crate::{diagnostic::Problem, report::words};

const COMMAND: Unknown =
    Unknown { what: "how the agent starts", flag: "--command", example: "'uvicorn app:app --port 8080'" };
const ROUTE: Unknown = Unknown { what: "the path on which the agent takes a POST", flag: "--route", example: "/ask" };
const PROMPT: Unknown =
    Unknown { what: "which field of a request holds the user's words", flag: "--prompt-field", example: "question" };
const REPLY: Unknown =
    Unknown { what: "which field of an answer holds the agent's words", flag: "--reply-field", example: "answer" };
const API: Unknown = Unknown { what: "which model API the agent speaks", flag: "--api", example: "openai" };

#[derive(Debug, Default, PartialEq, clap::Args)]
#[command(next_help_heading = "What the agent's files do not tell")]
pub struct AgentFlags {
    /// The command that starts it. With {{prompt}} among its arguments, it is run for each turn
    #[arg(long, value_name = "COMMAND")]
    command: Option<String>,
    /// It is no server: run it for each turn, with the prompt on standard input unless the command has {{prompt}}
    #[arg(long, conflicts_with_all = ["port", "route", "prompt_field", "reply_field"])]
    exec: bool,
    /// Test this image, and not the folder's source
    #[arg(long, value_name = "IMAGE")]
    image: Option<String>,
    /// The port on which it listens
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
    port: Option<u16>,
    /// The path on which it takes a POST, such as /ask
    #[arg(long, value_name = "PATH")]
    route: Option<String>,
    /// The field of a request that holds the user's words, such as question or input.text
    #[arg(long, value_name = "FIELD")]
    prompt_field: Option<String>,
    /// The field of an answer that holds the agent's words, such as answer or choices.0.text
    #[arg(long, value_name = "FIELD")]
    reply_field: Option<String>,
    /// The model API that it speaks
    #[arg(long, ignore_case = true, value_parser = PROVIDERS.map(|provider| provider.api))]
    api: Option<String>,
}

pub struct AgentProfile {
    pub packaging: Packaging,
    /// `None` leaves it to the image.
    pub launch: Option<Launch>,
    pub talk: Talk,
    pub port: Option<u16>,
    pub provider: &'static ModelProvider,
    pub model: Option<String>,
    /// The variables from which it reads secrets, and the files that may hold real ones.
    pub secrets: BTreeSet<String>,
    pub env_files: Vec<String>,
    /// Other variables without which it does not run.
    pub settings: BTreeSet<String>,
}

pub enum Packaging {
    Source { requirements: Option<&'static str> },
    Dockerfile { tag: String },
    Image(String),
}

/// How a prompt reaches the agent.
pub enum Talk {
    Exec,
    ChatCompletions { path: String },
    Json { path: String, body: Value, reply: String },
}

impl AgentProfile {
    pub fn of(folder: &AgentFolder, flags: &AgentFlags) -> Result<Self, Vec<Problem>> {
        let mut interview = Interview::default();
        let launches = launch::candidates(folder);
        let packaging = match (&flags.image, folder.requirements()) {
            (Some(image), _) => Packaging::Image(image.clone()),
            (None, None) if folder.has("Dockerfile") => {
                Packaging::Dockerfile { tag: format!("gauntlet-{}", folder.name()) }
            }
            (None, requirements) => Packaging::Source { requirements },
        };
        let is_source = matches!(packaging, Packaging::Source { .. });
        let launch = match is_source || flags.command.is_some() {
            true => settle_launch(&mut interview, flags, &launches)?,
            false => None,
        };
        let command = launch.as_ref().map(|launch| launch.command.join(" ")).unwrap_or_default();
        let is_program = launch.as_ref().is_some_and(|it| launches.contains(it)) && !launch::serves(folder);
        let talk = match flags.exec || command.contains("{{prompt}}") || (is_program && flags.route.is_none()) {
            true => Some(Talk::Exec),
            false => settle_route(&mut interview, flags, folder),
        };
        let port = flags.port.or_else(|| launch::port_in(&command));
        let port = port.or_else(|| if is_source { launch::fixed_port(folder) } else { launch::image_port(folder) });
        let provider = settle_provider(&mut interview, flags, folder)?;
        let (Some(talk), Some(provider), true) = (talk, provider, interview.missing.is_empty()) else {
            return Err(interview.missing);
        };
        let (secrets, settings) = variables(folder, provider);
        let (model, env_files) = (provider.model(folder).map(String::from), folder.env_files.clone());
        Ok(Self { packaging, launch, talk, port, provider, model, secrets, env_files, settings })
    }
}

fn settle_launch(
    interview: &mut Interview,
    flags: &AgentFlags,
    found: &[Launch],
) -> Result<Option<Launch>, Vec<Problem>> {
    let lines: Vec<_> = found.iter().map(|launch| words::command(launch.command.iter().map(String::as_str))).collect();
    let Some(line) = interview.settle(&COMMAND, flags.command.as_ref(), &lines) else { return Ok(None) };
    let command = shlex::split(&line).filter(|words| !words.is_empty()).ok_or_else(|| {
        let problem = Problem::new("the command is empty, or has a quote that is not closed");
        vec![problem.help(format!("write it as for a shell: {}", COMMAND.example))]
    })?;
    let known = found.iter().find(|launch| launch.command == command).cloned();
    Ok(known.or(Some(Launch { command, python_path: None })))
}

fn settle_route(interview: &mut Interview, flags: &AgentFlags, folder: &AgentFolder) -> Option<Talk> {
    let routes = routes::all(folder);
    let paths: BTreeSet<_> = routes::likeliest(routes.clone()).into_iter().map(|route| route.path).collect();
    let path = interview.settle(&ROUTE, flags.route.as_ref(), &Vec::from_iter(paths));
    let path = path.map(|path| format!("/{}", path.trim_start_matches('/')));
    if let Some(path) = path.clone().filter(|it| it.ends_with("/chat/completions") && flags.prompt_field.is_none()) {
        return Some(Talk::ChatCompletions { path });
    }
    if path.is_none() && !routes.is_empty() {
        // The choice of a route may well tell its fields.
        return None;
    }
    let PostRoute { prompt, others, reply, .. } =
        routes.into_iter().find(|route| Some(&route.path) == path.as_ref()).unwrap_or_default();
    let prompt = interview.settle(&PROMPT, flags.prompt_field.as_ref(), prompt.as_slice());
    let reply = interview.settle(&REPLY, flags.reply_field.as_ref(), reply.as_slice());
    let (mut body, prompt) = (Value::Object(others), prompt?);
    let mut field = &mut body;
    for step in steps(&prompt) {
        if !field.is_object() {
            *field = json!({});
        }
        field = &mut field[step];
    }
    *field = json!(if steps(&prompt).last() == Some("messages") { "{{messages}}" } else { "{{prompt}}" });
    let reply = steps(&reply?).map(|step| format!("/{}", step.replace('~', "~0"))).collect();
    Some(Talk::Json { path: path?, body, reply })
}

/// The way to a field, written as `a.b`, `a[0].b` or `/a/b`.
fn steps(field: &str) -> impl Iterator<Item = &str> {
    field.split(['.', '/', '[', ']']).filter(|step| !step.is_empty())
}

fn settle_provider(
    interview: &mut Interview,
    flags: &AgentFlags,
    folder: &AgentFolder,
) -> Result<Option<&'static ModelProvider>, Vec<Problem>> {
    let found: Vec<_> = provider::candidates(folder).into_iter().map(String::from).collect();
    let Some(api) = interview.settle(&API, flags.api.as_ref(), &found) else { return Ok(None) };
    let unknown = || vec![Problem::new(format!("unknown API `{api}`")).suggest(&api, PROVIDERS.map(|it| it.api))];
    PROVIDERS.iter().find(|provider| provider.api.eq_ignore_ascii_case(&api)).map(Some).ok_or_else(unknown)
}

/// The variables that hold secrets, and the others that the code cannot do without. Those that Gauntlet sets are neither.
fn variables(folder: &AgentFolder, provider: &ModelProvider) -> (BTreeSet<String>, BTreeSet<String>) {
    let is_given =
        pattern(r"^(GAUNTLET_.*|PORT|HOME|PATH|MODEL_ID|(OPENAI|ANTHROPIC)_BASE_URL|AZURE_OPENAI_ENDPOINT)$");
    let is_secret = pattern(r"(^|_)(KEY|APIKEY|TOKEN|SECRET|PASSWORD|PASS)$");
    let is_open = |name: &&str| {
        *name != provider.key && !is_given.is_match(name) && provider.env.iter().all(|(given, _)| given != name)
    };
    let required = folder.find(r#"\benviron\[["']([A-Z][A-Z0-9_]*)["']\]\s*(?:[^=\s]|==|\n|$)"#);
    let optional = folder.find(r#"(?:\benviron\.get\(["']|\bgetenv\(["']|\bprocess\.env\.)([A-Z][A-Z0-9_]*)"#);
    let files = folder.env_files.iter().map(String::as_str).chain([".env.example"]);
    let files: String = files.filter_map(|file| folder.text(file)).collect();
    let listed = captured(&pattern(r"(?m)^\s*(?:export\s+)?([A-Z][A-Z0-9_]*)\s*="), &files);
    let all = required.iter().chain(&optional).chain(&listed).copied().filter(is_open);
    let settings = required.iter().copied().filter(is_open).filter(|name| !is_secret.is_match(name));
    (all.filter(|name| is_secret.is_match(name)).map(String::from).collect(), settings.map(String::from).collect())
}
