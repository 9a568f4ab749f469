//! `gauntlet doctor`.

use std::{path::Path, sync::Arc, time::Duration};

use serde::Serialize;

use super::{
    EarlyExit, Exit, block_on, console,
    flags::{CacheDir, OutputFormat, keyword},
};
use crate::{
    backend::{BackendError, Host, docker, native, openshell},
    model::{Keyword, keywords},
    redact::Text,
    report::{
        self,
        page::{BOLD, DIM, GREEN, PLAIN, RED, TextPage},
    },
    suite::rampart,
};

const EXAMPLES: &str = "\
Examples:
  gauntlet doctor                  try everything; the first time, this installs RAMPART
  gauntlet doctor native docker    try only these, and fail unless both work

Exit codes: 0 all that is needed works, 1 something does not.";

/// How long a back end has to answer.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct DoctorArgs {
    /// What to try, and to insist on [default: everything, with Docker and OpenShell optional]
    #[arg(value_name = "PART", value_parser = keyword::<DoctorPart>())]
    parts: Vec<DoctorPart>,
    /// The format of standard output
    #[arg(short, long, value_enum, default_value_t)]
    output: OutputFormat,
    #[command(flatten)]
    cache: CacheDir,
}

keywords! {
    enum DoctorPart {
        Cache = "cache",
        Native = "native",
        Docker = "docker",
        OpenShell = "openshell",
        Rampart = "rampart",
    }
}

keywords! {
    enum Health {
        Ok = "ok",
        /// Optional, and not there.
        Absent = "absent",
        Failed = "failed",
    }
}

#[derive(Debug, thiserror::Error)]
enum Ailment {
    #[error("its folder cannot be written: {0}. Name another with --cache-dir or GAUNTLET_CACHE_DIR")]
    Unwritable(std::io::Error),
    #[error("no answer in {} s: restart it, or lighten this machine's load", PATIENCE.as_secs())]
    Silent,
    #[error(transparent)]
    Backend(#[from] BackendError),
    #[error(transparent)]
    Rampart(Box<dyn std::error::Error>),
}

#[derive(Serialize)]
struct DoctorCheck {
    name: DoctorPart,
    status: Health,
    /// What works, or else the cause and the remedy.
    message: Text,
}

pub fn run(args: DoctorArgs) -> Result<Exit, EarlyExit> {
    let parts = DoctorPart::ALL.iter().filter(|part| args.parts.is_empty() || args.parts.contains(part));
    let checks = block_on(async {
        let host = Host::new(args.cache.path(), false, Arc::default(), report::progress());
        let checks = futures::future::join_all(parts.map(|part| part.check(&host, args.parts.contains(part)))).await;
        host.cleanup.close();
        host.cleanup.wait().await;
        checks
    })?;
    let ok = checks.iter().all(|check| check.status != Health::Failed);
    console::print(&match args.output {
        OutputFormat::Text => text(&checks, ok),
        OutputFormat::Json => {
            format!("{:#}\n", serde_json::json!({"schema": "gauntlet.doctor/1", "ok": ok, "checks": checks}))
        }
    })?;
    Ok(if ok { Exit::Pass } else { Exit::Fail })
}

impl DoctorPart {
    async fn check(self, host: &Arc<Host>, named: bool) -> DoctorCheck {
        let optional = !named && (self == Self::Docker || (self == Self::OpenShell && !openshell::is_configured()));
        let (status, message) = match self.attempt(host).await {
            Ok(what) => (Health::Ok, what),
            Err(why) => (if optional { Health::Absent } else { Health::Failed }, why.to_string()),
        };
        DoctorCheck { name: self, status, message: Text::new(message) }
    }

    async fn attempt(self, host: &Arc<Host>) -> Result<String, Ailment> {
        let answer = match self {
            Self::Cache => return writable(&host.cache_dir),
            // An installation takes as long as the network makes it.
            Self::Rampart => return rampart::check(host).await.map_err(|why| Ailment::Rampart(why.into())),
            Self::Native => tokio::time::timeout(PATIENCE, native::check(host)).await,
            Self::Docker => tokio::time::timeout(PATIENCE, docker::check(host)).await,
            Self::OpenShell => tokio::time::timeout(PATIENCE, openshell::check(host)).await,
        };
        Ok(answer.map_err(|_| Ailment::Silent)??)
    }
}

fn writable(dir: &Path) -> Result<String, Ailment> {
    let written =
        std::fs::create_dir_all(dir).and_then(|()| std::io::Write::write_all(&mut tempfile::tempfile_in(dir)?, b"?"));
    written.map(|()| "its folder can be written".into()).map_err(Ailment::Unwritable)
}

fn text(checks: &[DoctorCheck], ok: bool) -> String {
    let mut page = TextPage::for_stdout();
    for DoctorCheck { name, status, message } in checks {
        let (style, mark, note) = match status {
            Health::Ok => (GREEN, "✓", ""),
            Health::Absent => (DIM, "-", "optional, and not available"),
            Health::Failed => (RED, "✗", "does not work"),
        };
        page.line(0, &[(style, mark), (BOLD, name.word()), (style, note)]);
        message.lines().for_each(|line| page.line(2, &[(if *status == Health::Absent { DIM } else { PLAIN }, line)]));
    }
    page.heading(if ok {
        "All that is needed works."
    } else {
        "Mend what is marked ✗, and run `gauntlet doctor` again."
    });
    page.finish()
}
