//! Running a command-line agent in a container that is already up.

use std::{os::unix::process::ExitStatusExt, process::ExitStatus, time::Duration};

use backon::{ConstantBuilder, Retryable};
use bollard::{
    Docker,
    container::LogOutput,
    exec::{CreateExecOptions, StartExecResults},
};
use futures::StreamExt;
use tokio::io::AsyncWriteExt;

use super::error::DockerError;
use crate::{
    backend::{
        BackendError,
        turn::{MAX_STDOUT, TurnOutput, keep_stdout},
    },
    redact::Tail,
};

pub async fn run(client: &Docker, container: &str, cmd: Vec<String>, stdin: &[u8]) -> Result<TurnOutput, BackendError> {
    let (attach_stdin, attach_stdout, attach_stderr) = (Some(true), Some(true), Some(true));
    let options =
        CreateExecOptions { cmd: Some(cmd), attach_stdin, attach_stdout, attach_stderr, ..Default::default() };
    let id = client.create_exec(container, options).await?.id;
    let StartExecResults::Attached { mut output, mut input } = client.start_exec(&id, None).await? else {
        return Err(DockerError::NoExitCode.into());
    };
    let feed = async {
        // An agent need not read it.
        let _ = input.write_all(stdin).await;
        let _ = input.shutdown().await;
        std::future::pending().await
    };
    let (mut stdout, mut stderr) = (Vec::new(), Tail::default());
    let listen = async {
        while stdout.len() <= MAX_STDOUT
            && let Some(chunk) = output.next().await
        {
            match chunk? {
                LogOutput::StdOut { message } => keep_stdout(&mut stdout, &message),
                other => stderr.push(other.as_ref()),
            }
        }
        Ok::<_, BackendError>(())
    };
    tokio::select! {
        listened = listen => listened?,
        never = feed => return never,
    }
    // The daemon closes the streams a moment before it notes the code.
    let code =
        || async { client.inspect_exec(&id).await.ok().and_then(|it| it.exit_code).ok_or(DockerError::NoExitCode) };
    let patience = ConstantBuilder::new().with_delay(Duration::from_millis(20)).with_max_times(500);
    let code = if stdout.len() > MAX_STDOUT { 0 } else { code.retry(patience).await? };
    Ok(TurnOutput { status: ExitStatus::from_raw(i32::from(code as u8) << 8), stdout, stderr: stderr.text() })
}
