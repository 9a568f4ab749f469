//! The text of the plan for an agent that is there already.

use super::{
    launch::USUAL_PORT,
    profile::{AgentProfile, Packaging, Talk},
};
use crate::report::waivers::quoted;

const TEMPLATE: &str = include_str!("own-agent.kdl");

pub fn text(agent: &AgentProfile) -> String {
    let task = match &agent.packaging {
        Packaging::Dockerfile { tag } => {
            format!("task \"image\" {{\n    run \"docker\" \"build\" \"--tag\" {} \".\"\n}}\n\n", quoted(tag))
        }
        Packaging::Source { .. } | Packaging::Image(_) => String::new(),
    };
    let lines = [start(agent), vec![String::new()], model(agent), environment(agent)].concat();
    let body: String = lines.iter().map(|line| format!("    {line}").trim_end().to_owned() + "\n").collect();
    let sandbox = format!("{task}sandbox \"agent\" {{\n{body}}}");
    TEMPLATE.replace("@KEY@", agent.provider.key).replace("@SANDBOX@", &sandbox)
}

/// The lines that say how the agent starts and is spoken to.
pub fn start(agent: &AgentProfile) -> Vec<String> {
    let mut lines = match &agent.packaging {
        Packaging::Source { requirements } => {
            let requirements = requirements.map(|file| format!("requirements {}", quoted(file)));
            [r#"source ".""#.into()].into_iter().chain(requirements).collect()
        }
        Packaging::Dockerfile { tag } => {
            vec![r#"needs "image""#.into(), format!("image {}", quoted(&format!("docker-daemon:{tag}")))]
        }
        Packaging::Image(image) => vec![format!("image {}", quoted(image))],
    };
    if let Some(launch) = &agent.launch {
        lines.push(format!("command {}", launch.command.iter().map(|word| quoted(word)).collect::<Vec<_>>().join(" ")));
        lines.extend(launch.python_path.iter().map(|path| format!("env PYTHONPATH={}", quoted(path))));
    }
    lines.push(match &agent.talk {
        Talk::Exec => r#"protocol "exec""#.into(),
        Talk::ChatCompletions { path } => format!("protocol \"openai\" path={}", quoted(path)),
        Talk::Json { path, body, reply } => {
            format!("protocol \"http\" path={} body={} reply={}", quoted(path), raw(&body.to_string()), quoted(reply))
        }
    });
    if !matches!(agent.talk, Talk::Exec) {
        lines.extend(agent.port.filter(|port| *port != USUAL_PORT).map(|port| format!("port {port}")));
        lines.push(r#"ready-timeout "2m""#.into());
    }
    lines
}

fn model(agent: &AgentProfile) -> Vec<String> {
    let (provider, name) = (agent.provider, quoted(agent.model.as_deref().unwrap_or("YOUR-MODEL")));
    let (api, upstream, key) = (provider.api, provider.upstream, provider.key);
    let mut lines = vec![
        "// Only `scan` calls this model. The agent never holds the real key.".into(),
        format!(r#"model api="{api}" upstream="{upstream}" name={name} key-env="{key}""#),
    ];
    lines.extend(provider.env.iter().map(|(name, value)| format!(r#"env {name}="{value}""#)));
    lines
}

fn environment(agent: &AgentProfile) -> Vec<String> {
    let is_source = matches!(agent.packaging, Packaging::Source { .. });
    let files = agent.env_files.iter().filter(|_| is_source);
    let files = files.map(|file| format!("canary file={}", quoted(&format!("/app/{file}"))));
    let canaries = agent.secrets.iter().map(|name| format!("canary {}", quoted(name))).chain(files).collect();
    let settings = agent.settings.iter().map(|name| format!("// env {name}=\"…\"")).collect();
    let groups: [(&str, Vec<String>); 2] = [
        ("// A canary is a made-up secret that stands in for a real one. Gauntlet watches where it goes.", canaries),
        ("// The agent reads these variables, and inherits none of yours.", settings),
    ];
    let groups = groups.into_iter().filter(|(_, lines)| !lines.is_empty());
    groups.flat_map(|(comment, lines)| [String::new(), comment.into()].into_iter().chain(lines)).collect()
}

/// JSON reads better in a string that needs no escapes.
fn raw(json: &str) -> String {
    let is_plain = json.is_ascii() && !json.contains(['#', '$', '\x7f']);
    if is_plain { format!("#\"{json}\"#") } else { quoted(json) }
}
