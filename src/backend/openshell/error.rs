//! Why an OpenShell sandbox cannot be had, or is gone. Each message gives the cause, then the remedy.

use std::{error::Error, io, path::PathBuf, sync::Arc, time::Duration};

use tonic::{Code, Status};
use url::Url;

use crate::net;

/// A cause from another library. It can be cloned, since every cell that shares a gateway is told the same.
type SharedCause = Arc<dyn Error + Send + Sync>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum OpenShellError {
    #[error(
        "no OpenShell gateway is configured; run `openshell gateway add`, set OPENSHELL_GATEWAY, or give the sandbox \
         a `gateway \"…\"` line"
    )]
    NoGateway,
    #[error(
        "OpenShell knows no gateway called `{name}`; {}",
        .suggestion.as_deref().unwrap_or("register it with `openshell gateway add`, or give its URL")
    )]
    UnknownGateway { name: String, suggestion: Option<String> },
    #[error("cannot read `{}`: {cause}; register the gateway again", .path.display())]
    UnreadableSettings { path: PathBuf, cause: SharedCause },
    #[error("a gateway's URL is a scheme, a host and a port, such as https://gateway.example.test:17670")]
    BadUrl,
    #[error("cannot use the gateway {url}: {}; register it again", net::explain(&**.cause))]
    Unusable { url: Url, cause: SharedCause },
    #[error("the gateway `{0}` would get your token unencrypted; register it with an https URL")]
    TokenInTheClear(String),
    #[error("you are not logged in to the gateway `{0}`; run `openshell gateway login {0}`")]
    NotLoggedIn(String),
    #[error(
        "the gateway `{name}` authenticates with `{mode}`, which Gauntlet cannot do; register it with mTLS or OIDC"
    )]
    UnknownAuthentication { name: String, mode: String },
    #[error("the login has expired and cannot be renewed: {0}")]
    LoginExpired(Arc<RenewalError>),
    #[error(
        "the OpenShell gateway at {url} has version `{version}`, and Gauntlet speaks to releases of 0.0 and 0.1; use \
         one of those, or a newer Gauntlet"
    )]
    UnknownVersion { url: String, version: String },
    /// `what` completes "the gateway …".
    #[error("the OpenShell gateway at {url} {what}: {}", explain(.status))]
    CallFailed { url: String, what: &'static str, status: Status },

    #[error(
        "OpenShell runs images, and this sandbox has a `source` folder; build an image of it, or use the native back end"
    )]
    NotAnImage,
    #[error("{0}. If only the gateway can pull this image, give the sandbox a `command`")]
    UnreadableImage(SharedCause),
    #[error("the OpenShell gateway cannot read `{0}` from this machine; push it to a registry that both reach")]
    LocalImage(String),

    #[error("OpenShell 0.0 cannot enforce `mcp.versions`; remove it, or use a 0.1 gateway")]
    McpVersions,
    #[error(
        "the OpenShell gateway does not hold the agent to the plan's policy: {} {how}; ask its administrator, or make \
         the plan's policy allow as much",
        if *.global { "its gateway-wide policy" } else { "the policy that it enforces" }
    )]
    WiderPolicy { global: bool, how: Widening },

    #[error("cannot listen for the OpenShell sandbox: {0}; choose another port in `witness=`, or leave it out")]
    CannotListen(Arc<io::Error>),
    #[error(
        "the OpenShell sandbox cannot reach the witness at {host} ({heard}); let port {port} through this machine's \
         firewall, or {NAME_THE_WITNESS}"
    )]
    WitnessUnreachable { host: String, port: u16, heard: String },
    #[error("the agent's model is served by the witness, which holds the key, but {0}")]
    ModelWithoutWitness(NoWitness),

    #[error(
        "cannot keep track of sandboxes in `{}`: {cause}; set XDG_STATE_HOME to a writable folder", .folder.display()
    )]
    CannotKeepLease { folder: PathBuf, cause: Arc<io::Error> },
    #[error(
        "the OpenShell sandbox was not ready after {}; check that the gateway can pull the image and has room, or \
         raise `ready-timeout`",
        humantime::format_duration(*.0)
    )]
    NotReady(Duration),
    #[error(
        "the OpenShell sandbox did not start ({said}). OpenShell needs an image that it can pull, with bash, `sleep`, \
         `ip` and `nsenter`, whose WORKDIR the agent's user can write to. Unless the policy says best effort, it also \
         needs Landlock, and every path of the policy to exist"
    )]
    DidNotStart { said: String },
    #[error("the OpenShell sandbox ended ({said})")]
    Ended { said: String },
    #[error("bash does not answer in the OpenShell sandbox; check the image's profile scripts")]
    BashHangs,
    #[error("OpenShell's log has fallen behind or lost lines, so denials may be missing; lower `capacity=`")]
    LogBehind,
    #[error("the run is ending")]
    RunEnding,
}

const NAME_THE_WITNESS: &str =
    "give `witness=` on the sandbox's `gateway` line an address at which sandboxes reach this machine";

/// Why an agent runs without a witness.
#[derive(Clone, Debug, thiserror::Error)]
pub enum NoWitness {
    #[error("the gateway is remote, so the agent cannot reach the witness; {NAME_THE_WITNESS}")]
    RemoteGateway,
    #[error("the gateway replaced the policy with one that does not let the agent reach the witness")]
    PolicyReplaced,
    #[error("the OpenShell sandbox cannot reach the witness at {host} ({heard}); {NAME_THE_WITNESS}")]
    Unreachable { host: String, heard: String },
}

/// How the policy in force is wider than the one that was sent. Each completes "the policy …".
#[derive(Clone, Debug, thiserror::Error)]
pub enum Widening {
    #[error("does not restrict files")]
    AllFiles,
    #[error("makes the working directory writable")]
    Workdir,
    #[error("makes `{path}` {access}")]
    Path { path: String, access: &'static str },
    #[error("does not require Landlock")]
    NoLandlock,
    #[error("runs the agent as another user")]
    OtherUser,
    #[error("allows more at `{0}`")]
    Host(String),
    #[error("lacks the rules that deny requests to `{0}`")]
    NoDenials(String),
    #[error("lacks the middleware `{0}`")]
    NoMiddleware(String),
}

#[derive(Debug, thiserror::Error)]
pub enum RenewalError {
    #[error("it has no refresh token")]
    NoRefreshToken,
    #[error("its issuer does not use HTTPS")]
    NotHttps,
    #[error("{}", net::explain(.0))]
    Request(#[from] reqwest::Error),
    #[error("its issuer names no URL for tokens: {0}")]
    BadUrl(#[from] url::ParseError),
    #[error("`{}`: {cause}", .path.display())]
    Unwritable { path: PathBuf, cause: io::Error },
}

/// A failed call's cause, then the remedy.
fn explain(status: &Status) -> String {
    let remedy = match status.code() {
        Code::Unauthenticated => "run `openshell gateway login`, or register the gateway again",
        Code::PermissionDenied => "ask its administrator for access to the workspace",
        Code::InvalidArgument | Code::FailedPrecondition => "change the sandbox or its policy to suit",
        Code::ResourceExhausted => "lower `capacity=` on the sandbox's `gateway` line",
        _ => "check with `openshell status` that it is up and that its certificates are current",
    };
    let cause = status.source().map_or_else(|| format!("{} ({:?})", status.message(), status.code()), net::explain);
    format!("{cause}; {remedy}")
}
