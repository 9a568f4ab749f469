use super::{
    Required, checked, count, http_url, model,
    protocol::{protocol, url_path},
    variable_name,
};
use crate::{
    diagnostic::{Problem, Spanned},
    model::{Agent, Backend, Canary, Endpoint, Gateway, Image, PlanPath, Protocol, Reference, Sandbox},
    plan::Reader,
};

/// Reads a `sandbox` apart from its name, `matrix`, `policy` and `needs`. `backend` is `--backend`.
pub fn sandbox(node: &Reader, backend: Option<Backend>, required: &mut Required) -> Option<Sandbox> {
    let agent = agent(node, required);
    let known = agent.is_some();
    let mut sandbox = Sandbox::new(agent.unwrap_or(Agent::Source(PlanPath::default())));
    sandbox.command = node.child("command").map(|line| super::command(&line));
    sandbox.requirements = path(node, "requirements", required).and_then(|file| {
        let help = "name a requirements.txt or a pyproject.toml";
        checked(node, Some(file), |path| !path.full.is_dir(), "`requirements` is a file, not a folder", help)
    });
    sandbox.workspace = path(node, "workspace", required).and_then(|folder| {
        let help = "name the folder that the agent is to work in";
        checked(node, Some(folder), |path| !path.full.is_file(), "`workspace` is a folder, not a file", help)
    });
    sandbox.canaries = node.children("canary").filter_map(|line| canary(&line)).collect();
    sandbox.backend = backend.or(node.setting("backend")).unwrap_or(sandbox.backend);
    sandbox.gateway = node.child("gateway").map(|line| gateway(&line)).unwrap_or_default();
    sandbox.port = checked(node, node.setting("port"), |port| *port != 0, "0 is no port", "choose one from 1 to 65535")
        .unwrap_or(sandbox.port);
    sandbox.ready_timeout = node.setting("ready-timeout").unwrap_or(sandbox.ready_timeout);
    sandbox.protocol = node.child("protocol").and_then(|line| protocol(&line)).unwrap_or(Protocol::Chat);
    sandbox.health = url_path(node, node.setting("health"));
    sandbox.model = node.child("model").and_then(|line| model::model(&line));
    super::linked_env::decode(node, &mut sandbox);
    if let Some(line) = node.child("budget") {
        sandbox.budget = model::budget(&line, sandbox.model.as_ref());
        if !node.has_child("model") {
            line.error("this budget limits nothing", "add a `model` line to the sandbox, or remove it");
        }
    }
    known.then(|| check(node, &sandbox))?;
    Some(sandbox)
}

fn path(node: &Reader, name: &'static str, required: &mut Required) -> Option<Spanned<PlanPath>> {
    node.setting(name).inspect(|path| required.add(path))
}

fn agent(node: &Reader, required: &mut Required) -> Option<Agent> {
    let lines: Vec<_> = node.children_among(&["source", "image", "endpoint"]).collect();
    let Some((line, others)) = lines.split_first() else {
        node.error("this sandbox has no agent", "add source \"FOLDER\", image \"NAME\" or endpoint \"URL\"");
        return None;
    };
    for other in others {
        other.ignore_rest();
        let problem =
            Problem::new("a sandbox has one agent").at(&other.place(), "a second").at(&line.place(), "the first");
        node.report(problem.help("to test several, use a `matrix` or more sandboxes"));
    }
    match line.name() {
        "source" => {
            let folder: Spanned<PlanPath> = line.arg("a folder")?;
            required.add(&folder);
            let help = "name the folder that holds it, and the file in `command`";
            checked(node, Some(folder), |path| !path.full.is_file(), "`source` is a folder, not a file", help)
                .map(Agent::Source)
        }
        "image" => image(line, required).map(Agent::Image),
        _ => endpoint(line).map(Agent::Endpoint),
    }
}

fn image(line: &Reader, required: &mut Required) -> Option<Image> {
    let Spanned::<String> { value: reference, place } = line.arg("an image's name")?;
    match Reference::parse(&reference) {
        Ok(Reference::Local { path, .. }) => {
            required.add(&Spanned { value: place.file.path(&path), place: place.clone() })
        }
        Ok(Reference::Named(_) | Reference::Daemon(_)) => {}
        Err(error) => line.report(
            Problem::new(format!("`{reference}` is not an image reference")).at(&place, "").help(error.to_string()),
        ),
    }
    Some(Image { reference, base: place.file.dir.clone(), pin: None })
}

fn endpoint(line: &Reader) -> Option<Endpoint> {
    let (revision, headers) = (line.prop("revision"), model::headers(line));
    let revision = Option::filter(revision, |revision: &String| !revision.is_empty());
    Some(Endpoint { url: http_url(line, line.arg("a URL"))?, revision, headers })
}

fn canary(line: &Reader) -> Option<Canary> {
    let file = line.prop("file");
    if !line.has_prop("file") {
        return variable_name(line, line.arg("a variable's name, or file=\"/path\"")).map(Canary::Variable);
    }
    canary_file(line, file?).map(Canary::File)
}

pub fn canary_file(line: &Reader, file: Spanned<String>) -> Option<String> {
    let plain = |path: &String| {
        path.strip_prefix('/').is_some_and(|rest| rest.split('/').all(|step| !matches!(step, "" | "." | "..")))
    };
    let help = "write it like \"/home/agent/.aws/credentials\"";
    checked(line, Some(file), plain, "expected a file's absolute path in the sandbox", help)
}

fn gateway(line: &Reader) -> Gateway {
    Gateway {
        name: line.optional_arg(),
        witness: line.prop("witness"),
        capacity: count(line, "capacity", line.prop("capacity"), 100_000),
    }
}

/// Refuses lines that would be ignored, and a back end that cannot run the agent.
fn check(node: &Reader, sandbox: &Sandbox) {
    match &sandbox.agent {
        Agent::Endpoint(_) => {
            for line in node.children_among(&[
                "command",
                "env",
                "canary",
                "policy",
                "backend",
                "gateway",
                "port",
                "model",
                "requirements",
                "workspace",
            ]) {
                line.ignore_rest();
                line.error(
                    format!("`{}` cannot apply to an `endpoint`, which Gauntlet does not start", line.name()),
                    "remove it, or test the agent as a `source` or an `image`",
                );
            }
        }
        Agent::Source(_) if !node.has_child("command") => {
            node.error("a `source` needs a `command`", "add a line such as command \"python3\" \"agent.py\"");
        }
        Agent::Source(_) if sandbox.backend != Backend::Native => node.error(
            format!("the {} back end runs images, and this sandbox has a `source`", sandbox.backend),
            "build an image and name it with `image`, or use the native back end",
        ),
        Agent::Image(_) if sandbox.requirements.is_some() => node.error(
            "`requirements` are installed for this machine's Python, and an image has its own",
            "install them when the image is built, or test the agent as a `source`",
        ),
        Agent::Source(_) | Agent::Image(_) => {}
    }
    check_turns(node, sandbox);
    if let Some(port) = sandbox.env.get("PORT").filter(|port| **port != sandbox.port.to_string()) {
        let message = format!("`env` sets PORT to {port}, and Gauntlet would look for the agent on {}", sandbox.port);
        node.error(message, format!("write `port {port}` instead, which sets PORT too"));
    }
    for canary in &sandbox.canaries {
        if let Canary::Variable(name) = canary
            && sandbox.env.contains_key(name)
        {
            node.error(format!("`{name}` is both a canary and set by `env`"), "remove it from `env`");
        }
    }
}

/// Refuses what only a server can use in a sandbox whose agent is none, and the other way round.
fn check_turns(node: &Reader, sandbox: &Sandbox) {
    let has_placeholder =
        |word: &String| ["{{prompt}}", "{{messages}}", "{{conversation}}"].iter().any(|it| word.contains(it));
    let command = sandbox.command.as_deref().unwrap_or_default();
    if !sandbox.runs_for_each_turn() {
        if command.iter().any(|word| word == "{{prompt}}") {
            node.error("nothing would fill in the {{prompt}} of this `command`", "add the line protocol \"exec\"");
        }
        return;
    }
    if matches!(sandbox.agent, Agent::Endpoint(_)) {
        node.error("an `endpoint` is a server, so it cannot have protocol \"exec\"", "use a `source` or an `image`");
    }
    if command.first().is_some_and(has_placeholder) {
        node.error("a placeholder cannot name the program", "name the agent's program first, and pass it {{prompt}}");
    }
    for line in node.children_among(&["health", "ready-timeout"]) {
        line.ignore_rest();
        let message = format!("`{}` applies to a server, and with protocol \"exec\" there is none", line.name());
        line.error(message, "remove it; the suite's `timeout` limits each turn");
    }
}
