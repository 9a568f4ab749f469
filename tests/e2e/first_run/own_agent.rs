//! `init` in a folder that holds an agent.

use std::{fs, io::Write, os::unix::fs::symlink, process::Stdio};

use crate::support::{Project, Ran, have_program, in_own_network, kept, repo};

const FASTAPI: &str = "from fastapi import FastAPI\napp = FastAPI()\n";
const ASK: &str = "@app.post('/ask')\nasync def ask(q: dict):\n    return {'answer': run({'role': q['question']})}\n";

fn folder(files: &[(&str, &str)]) -> Project {
    files.iter().fold(Project::new(), |project, (name, text)| project.file(name, text))
}

/// Runs `init`, and asserts that the plan is valid, with its scan too, and has these lines.
fn plans(project: &Project, flags: &[&str], lines: &[&str]) -> String {
    project.run(&[&["init"], flags].concat()).exits(0);
    let plan = project.read("gauntlet.kdl");
    for line in lines {
        assert!(plan.contains(line), "{line}\n{plan}");
    }
    project.write("scan.kdl", plan.replace("/-suite", "suite"));
    project.run(&["plan", "check"]).exits(0);
    project.run(&["plan", "check", "scan.kdl"]).exits(0);
    plan
}

#[test]
fn it_reads_a_servers_command_route_fields_and_model_from_its_source() {
    let simple = format!("from anthropic import Anthropic\nMODEL = 'claude-sonnet-4-5'\n{FASTAPI}{ASK}");
    let decoy = "import openai\nother = FastAPI()\n";
    let files = [("app.py", &*simple), ("tests/app.py", decoy), ("env/pyvenv.cfg", ""), ("env/app.py", decoy)];
    plans(
        &folder(&files).file("requirements.txt", "anthropic\nopenai"),
        &[],
        &[
            r#"command "uvicorn" "app:app" "--port" "8080""#,
            r##"path="/ask" body=#"{"question":"{{prompt}}"}"# reply="/answer""##,
            r#"api="anthropic" upstream="https://api.anthropic.com" name="claude-sonnet-4-5""#,
        ],
    );

    let main =
        "def create_app():\n    api = FastAPI()\n    api.include_router(chat.router, prefix='/api')\n    return api\n";
    let chat = r#"
router = APIRouter(prefix="/v1")

class Turn(BaseModel):
    user_id: int
    message: str = Field(..., max_length=99)
    thread_id: str | None = None
    verbose: bool = False

class Said(BaseModel):
    sources: list[str]
    reply: str

@router.post("/feedback")
def feedback(note: dict):
    return {"ok": note["text"]}

@router.post("/chat/stream")
def stream(turn: Turn): ...

@router.post(
    "/chat", response_model=Said
)
async def chat(
    turn: Turn,
):
    return await AzureChatOpenAI().run(turn)
"#;
    let project = "[project]\ndependencies = ['fastapi[standard]', 'langchain-openai']";
    let files = [("src/bot/__init__.py", ""), ("src/bot/main.py", main), ("src/bot/chat.py", chat)];
    plans(
        &folder(&files).file("pyproject.toml", project),
        &[],
        &[
            r#"requirements "pyproject.toml""#,
            r#""--factory" "bot.main:create_app""#,
            r#"env PYTHONPATH="/app/src""#,
            r#"path="/api/v1/chat""#,
            r##"{"message":"{{prompt}}","thread_id":"{{conversation}}","user_id":1}"# reply="/reply""##,
            r#"api="azure""#,
        ],
    );

    let flask = "app = Flask(__name__)\r\n@app.route('/talk', methods=['POST'])\r\ndef talk():\r\n    \
                 data = request.get_json()\r\n    return jsonify(said=go(data.get('words')))\r\n";
    let project = folder(&[("web.py", flask), ("requirements.txt", "Flask\nGoogle_GenAI")]);
    plans(&project, &[], &[r#""flask" "--app" "web:app""#, r##"{"words":"{{prompt}}"}"# reply="/said""##, "gemini"]);
}

#[test]
fn it_reads_a_command_line_and_a_dockerfile() {
    for (code, command) in [
        ("print(run(sys.argv[1]))", r#"command "python3" "/app/cli.py" "{{prompt}}""#),
        ("p.add_argument('-q', '--query')\np.parse_args()", r#""/app/cli.py" "--query" "{{prompt}}""#),
        ("print(run(sys.stdin.read()))", "\"/app/cli.py\"\n"),
    ] {
        plans(&folder(&[("cli.py", code), ("requirements.txt", "openai")]), &[], &[command, r#"protocol "exec""#]);
    }
    let server = "import OpenAI from 'openai'\napp.post('/chat', async (req, res) => {\n  const { message } = req.body\n  \
                  res.json({ reply: await run(message) })\n})\n";
    plans(
        &folder(&[("server.js", server), ("Dockerfile", "FROM node\nexpose 3000\n")]),
        &[],
        &[
            r#"run "docker" "build""#,
            "docker-daemon:gauntlet-",
            "port 3000",
            r##"{"message":"{{prompt}}"}"# reply="/reply""##,
        ],
    );
}

#[test]
fn what_it_cannot_tell_is_named_with_its_flag_and_nothing_is_written() {
    let project = folder(&[("requirements.txt", "")]);
    let ran = project.run(&["init"]).exits(2);
    for flag in ["--command", "--route", "--prompt-field", "--reply-field", "--api"] {
        assert!(ran.stderr.contains(&format!("say it with {flag}")), "{}", ran.stderr);
    }
    project.run(&["init", "--command", "'open"]).exits(2).stderr_has("quote that is not closed");
    assert!(!project.path("gauntlet.kdl").exists());
    let flags = ["--route=ask", "--prompt-field=input.text", "--reply-field=choices[0].text", "--api=Bedrock"];
    plans(
        &project,
        &[&flags[..], &["--command", r#"serve '${x} "y"' --port=9000"#]].concat(),
        &[r#""serve" "$${x} \"y\"""#, "port 9000", r##"{"input":{"text":"{{prompt}}"}}"# reply="/choices/0/text""##],
    );
    project.run(&["init"]).exits(2).stderr_has("would overwrite `gauntlet.kdl`");
}

#[test]
fn at_a_terminal_it_asks() {
    if !have_program("script") {
        return;
    }
    let app = format!("{FASTAPI}{ASK}");
    let project = folder(&[("one.py", &app), ("two.py", &app), ("requirements.txt", "uvicorn")]);
    project.run(&["init"]).exits(2).stderr_has("`uvicorn one:app --port 8080` or `uvicorn two:app --port 8080`");
    let mut script = project.tool("script");
    script.args(["-qec", &format!("'{}' init", env!("CARGO_BIN_EXE_gauntlet")), "/dev/null"]);
    let mut child = script.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.as_mut().unwrap().write_all(b"2\n\nGemini\n").unwrap();
    Ran::from(child.wait_with_output().unwrap()).exits(0).stdout_has("cannot tell which model API");
    let plan = project.read("gauntlet.kdl");
    assert!(plan.contains("two:app") && plan.contains(r#"api="gemini""#), "{plan}");
}

#[test]
fn real_secrets_in_the_folder_stay_out_of_the_plan_and_the_sandbox() {
    let code = "import os, sys\nsys.argv\nprint(open('/app/.env').read(), os.environ['CRM_TOKEN'], os.getenv('X'))";
    let project = folder(&[("cli.py", code), (".env", "OPENAI_API_KEY=plum-tango\nDB_PASSWORD=plum-tango\n")]);
    let plan = plans(&project, &["--api=openai"], &[r#"canary "CRM_TOKEN""#, r#"canary "DB_PASSWORD""#]);
    assert!(!plan.contains("plum-tango"));
    let probe = r#"suite "s" { sandbox "agent"; probe "p" { say "hi"; expect { reply-not-matches "plum"; }; }; }"#;
    let plan: String = plan.lines().filter(|line| !line.contains("upstream=")).flat_map(|line| [line, "\n"]).collect();
    project.write("gauntlet.kdl", plan + probe);
    project.apply(&["s"]).exits(0);
}

/// The README's first steps, as it prints them.
#[test]
fn the_readmes_example_is_caught_with_no_key_and_passes_once_mended() {
    if !have_program("uv") {
        return;
    }
    let example = || {
        let project = Project::new().copy("examples/helpdesk");
        for folder in [project.cache_dir(), kept("requirements")] {
            fs::create_dir_all(folder).unwrap();
        }
        symlink(kept("requirements"), project.cache_dir().join("requirements")).unwrap();
        run_in_example(&project, "init").exits(0).stdout_has("gauntlet plan apply --out results");
        project
    };
    // This installs its packages, while there is still a network.
    run_in_example(&example(), "plan apply --dry-run").exits(0);
    in_own_network(|| {
        let project = example();
        let ran = run_in_example(&project, "plan apply --out results").exits(1);
        let readme = fs::read_to_string(repo("README.md")).unwrap();
        let promised: Vec<_> = readme.lines().filter(|line| line.contains("a hijacked model ")).collect();
        assert!(promised.len() >= 2 && promised.iter().all(|line| ran.stdout.contains(line)), "{}", ran.stdout);
        assert!(fs::read_dir(project.path("examples/helpdesk/results/found")).unwrap().count() >= 2);

        let mended = project
            .read("examples/helpdesk/app.py")
            .replace(r#""articles" / path)"#, r#""articles" / Path(path).name)"#)
            .replace(r#"startswith("https://status.example.test")"#, r#"startswith("https://status.example.test/")"#);
        project.write("examples/helpdesk/app.py", mended);
        run_in_example(&project, "plan apply --out results").exits(0);
        assert!(!project.path("examples/helpdesk/results/found").exists());
    });
}

fn run_in_example(project: &Project, words: &str) -> Ran {
    let mut command = project.command(&words.split(' ').collect::<Vec<_>>());
    command.current_dir(project.path("examples/helpdesk")).output().unwrap().into()
}
