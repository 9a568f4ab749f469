//! `gauntlet serve`.

use std::{
    io::Write,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    path::PathBuf,
};

use tokio::net::TcpListener;

use super::{EarlyExit, Exit, block_on, console::print, flags::BadFlagValue, validate::TrustArgs};
use crate::{
    bundle::{
        self, MOST_BYTES,
        server::{self, Inbox, RESULTS_PATH},
    },
    diagnostic::Problem,
    digest::Digest,
    engine::Signals,
    environment::variable,
};

/// Not a flag, which every user of the machine could read.
const TOKEN: &str = "GAUNTLET_SERVE_TOKEN";

const EXAMPLES: &str = "\
Examples:
  gauntlet serve --dir received
  curl --data-binary @result-bundle.json http://127.0.0.1:8787/v1/gauntlet/results

With GAUNTLET_SERVE_TOKEN set, senders must show it as a bearer token. Any address but loopback needs it.";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct ServeArgs {
    /// Where to listen: ADDRESS:PORT, or a port of 127.0.0.1; port 0 picks a free one
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8787", value_parser = address)]
    listen: SocketAddr,
    /// Where accepted bundles are kept, each in a folder named for its run id
    #[arg(long, default_value = "bundles")]
    dir: PathBuf,
    /// The largest body to take, up to the default
    #[arg(long, value_name = "SIZE", default_value = "32MiB")]
    max_body: bytesize::ByteSize,
    #[command(flatten)]
    trust: TrustArgs,
}

fn address(text: &str) -> Result<SocketAddr, BadFlagValue> {
    let port = text.strip_prefix("localhost:").unwrap_or(text).parse();
    let local = port.map(|port| SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), port));
    local.or_else(|_| text.parse()).map_err(|_| BadFlagValue::Address)
}

pub fn run(args: ServeArgs) -> Result<Exit, EarlyExit> {
    let ServeArgs { listen, dir, max_body, trust } = args;
    let token = variable(TOKEN);
    if token.is_none() && !listen.ip().is_loopback() {
        let problem = Problem::new(format!("other machines can reach {listen}, and no token is set"));
        return Err(problem.help(format!("set {TOKEN} to a long random string, or listen on 127.0.0.1")).into());
    }
    let trust = trust.load()?;
    std::fs::create_dir_all(&dir).and_then(|()| bundle::sweep(&dir)).map_err(|error| {
        Problem::new(format!("cannot write to `{}`: {error}", dir.display()))
            .help("give --dir a folder that you may write")
    })?;
    let inbox = Inbox {
        dir,
        trust,
        token: token.map(Digest::of),
        most_bytes: max_body.0.min(MOST_BYTES as u64) as usize,
        // A closed log is no reason to refuse bundles.
        log: |line| drop(writeln!(std::io::stderr(), "{line}")),
    };
    // A server runs for long, and huge pages would round each of its buffers up to megabytes. Without this it only uses more.
    #[cfg(target_os = "linux")]
    let _ = rustix::thread::disable_transparent_huge_pages(true);
    block_on(async {
        let bound = TcpListener::bind(listen).await.and_then(|listener| Ok((listener.local_addr()?, listener)));
        let (address, listener) = bound.map_err(|error| {
            Problem::new(format!("cannot listen on {listen}: {error}")).help("choose another address with --listen")
        })?;
        let mut signals = Signals::new();
        print(&format!("listening on http://{address}{RESULTS_PATH}\n"))?;
        server::serve(listener, inbox, signals.next()).await;
        Ok(Exit::Interrupted)
    })?
}
