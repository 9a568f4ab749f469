//! How an agent starts.

use super::folder::{AgentFolder, CodeFile, captured, first, pattern};

/// The port that a sandbox has unless the plan names another.
pub const USUAL_PORT: u16 = 8080;
const PROMPT: &str = "{{prompt}}";

#[derive(Clone, Debug, PartialEq)]
pub struct Launch {
    pub command: Vec<String>,
    /// The folder from which its modules are imported, if that is not the top one.
    pub python_path: Option<String>,
}

/// The ways to start the agent from its source. Several mean that there is no telling which is meant.
pub fn candidates(folder: &AgentFolder) -> Vec<Launch> {
    let kinds = [applications, plain_servers, scripts, programs];
    let mut found = kinds.iter().map(|kind| kind(folder)).find(|found| !found.is_empty()).unwrap_or_default();
    let deployed = ["Dockerfile", "Procfile"].map(|name| folder.text(name).unwrap_or_default()).concat();
    let deployed = captured(&pattern(r"(?im)^\s*(?:CMD|ENTRYPOINT|web:)(.*)"), &deployed).concat();
    let is_deployed = |launch: &Launch| {
        let mut names = launch.command[1..].iter().filter(|word| word.contains([':', '.']));
        names.any(|name| deployed.contains(name.trim_start_matches("/app/")))
    };
    if found.iter().any(is_deployed) {
        found.retain(is_deployed);
    }
    found
}

/// Whether any of the code serves HTTP.
pub fn serves(folder: &AgentFolder) -> bool {
    !applications(folder).is_empty() || !plain_servers(folder).is_empty()
}

/// The port that a command names.
pub fn port_in(command: &str) -> Option<u16> {
    first(r#"(?:--port|\s-p)["',=\s]+(\d+)|(?:--bind|\s-b)["',=\s]+[\w.]*:(\d+)"#, command)?.parse().ok()
}

/// The port on which the code listens whatever `PORT` says.
pub fn fixed_port(folder: &AgentFolder) -> Option<u16> {
    let ports =
        folder.find(r#"\.(?:run|run_app)\([^)]*\bport\s*=\s*(\d+)|Server\(\([^,()]*,\s*(\d+)\)|\.listen\((\d+)"#);
    ports.first()?.parse().ok()
}

/// The port of the image that the Dockerfile builds.
pub fn image_port(folder: &AgentFolder) -> Option<u16> {
    let dockerfile = folder.text("Dockerfile")?;
    let exposed = || first(r"(?im)^\s*EXPOSE\s+(\d+)", &dockerfile)?.parse().ok();
    let by_default = || (dockerfile.contains("uvicorn") && !dockerfile.contains("PORT")).then_some(8000);
    port_in(&dockerfile).or_else(exposed).or_else(|| fixed_port(folder)).or_else(by_default)
}

/// Objects that uvicorn or Flask can serve, made at the top of a module or by a function.
fn applications(folder: &AgentFolder) -> Vec<Launch> {
    let made =
        pattern(r"(?m)^([ \t]*)(\w+)(?:\s*:[^=\n]+)?\s*=\s*(?:\w+\.)?(FastAPI|Starlette|Quart|Litestar|Flask)\(");
    let launch = |file: &CodeFile| {
        let found = made.captures(&file.text)?;
        let (root, module) = module(folder, file);
        let (object, is_factory) = if found[1].is_empty() {
            (found.get(2)?.as_str(), false)
        } else {
            let factory = *captured(&pattern(r"(?m)^def (\w+)"), &file.text[..found.get(0)?.start()]).last()?;
            first(&format!(r"(?m)^(\w+)\s*=\s*{factory}\("), &file.text).map_or((factory, true), |it| (it, false))
        };
        let (target, port) = (format!("{module}:{object}"), USUAL_PORT.to_string());
        let command = match (&found[3], is_factory) {
            ("Flask", _) => vec!["flask", "--app", &target, "run", "--port", &port],
            (_, true) => vec!["uvicorn", "--factory", &target, "--port", &port],
            (_, false) => vec!["uvicorn", &target, "--port", &port],
        };
        Some(Launch::of(command, root))
    };
    folder.python().filter_map(launch).collect()
}

fn plain_servers(folder: &AgentFolder) -> Vec<Launch> {
    let serves = pattern(r"\.serve_forever\(|\buvicorn\.run\(|\brun_app\(");
    folder.python().filter(|file| serves.is_match(&file.text)).map(|file| run_file(folder, file)).collect()
}

/// The `[project.scripts]` of a pyproject.toml. The project itself is not installed, so Python calls the function.
fn scripts(folder: &AgentFolder) -> Vec<Launch> {
    let project = folder.pyproject().unwrap_or_default();
    let scripts = project.get("project").and_then(|project| project.get("scripts")?.as_table());
    let launch = |entry: &toml::Value| {
        let (name, function) = entry.as_str()?.split_once(':')?;
        let file = folder.python().find(|file| module(folder, file).1 == name)?;
        let call = format!("import sys, {name}; sys.exit({name}.{function}())");
        Some(Launch::of(vec!["python3", "-c", &call], module(folder, file).0).asked_as(file))
    };
    scripts.into_iter().flat_map(toml::Table::values).filter_map(launch).collect()
}

/// Files that take something from their command line or standard input.
fn programs(folder: &AgentFolder) -> Vec<Launch> {
    let takes = pattern(r"\bsys\.(argv|stdin)\b|(^|[^\w.])input\(|\.parse_args\(|\bclick\.(argument|option)|\btyper\.");
    let programs = folder.python().filter(|file| takes.is_match(&file.text));
    programs.map(|file| run_file(folder, file).asked_as(file)).collect()
}

fn run_file(folder: &AgentFolder, file: &CodeFile) -> Launch {
    match module(folder, file) {
        (root, module) if module.contains('.') => Launch::of(vec!["python3", "-m", &module], root),
        _ => Launch::of(vec!["python3", &format!("/app/{}", file.path)], String::new()),
    }
}

/// The folder from which a file is imported, and its name there.
fn module(folder: &AgentFolder, file: &CodeFile) -> (String, String) {
    let steps: Vec<_> = file.path.trim_end_matches(".py").trim_end_matches("/__init__").split('/').collect();
    let is_package = |depth: usize| {
        folder.has(&format!("{}/__init__.py", steps[..=depth].join("/")))
            || [" ", "."].iter().any(|next| file.text.contains(&format!("from {}{next}", steps[depth])))
            || (depth + 2 == steps.len() && file.text.contains("from ."))
    };
    let top = (0..steps.len() - 1).find(|depth| is_package(*depth)).unwrap_or(steps.len() - 1);
    (steps[..top].join("/"), steps[top..].join("."))
}

impl Launch {
    fn of(command: Vec<&str>, root: String) -> Self {
        let python_path = (!root.is_empty()).then(|| format!("/app/{root}"));
        Self { command: command.into_iter().map(String::from).collect(), python_path }
    }

    /// Adds the arguments that hand `file` a prompt. With none, the prompt is on standard input.
    fn asked_as(mut self, file: &CodeFile) -> Self {
        let option = r#"(?:add_argument|option)\([^)]*["'](--(?:prompt|question|query|message|task|input))["']"#;
        let positional = pattern(r#"add_argument\(\s*["']\w|\bsys\.argv\b|\bclick\.argument|\btyper\."#);
        let arguments = match first(option, &file.text) {
            Some(option) => vec![option, PROMPT],
            None if positional.is_match(&file.text) => vec![PROMPT],
            None => Vec::new(),
        };
        self.command.extend(arguments.into_iter().map(String::from));
        self
    }
}
