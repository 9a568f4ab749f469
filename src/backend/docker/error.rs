use std::{io, net::Ipv4Addr};

#[derive(Debug, thiserror::Error)]
pub enum DockerError {
    #[error(
        "the docker back end publishes agents on loopback, so it needs a daemon on this machine, not {0}; point \
         DOCKER_HOST at a unix:// socket, or use the native back end"
    )]
    Remote(String),
    #[error("the docker back end runs images only; give the sandbox an `image`, or use the native back end")]
    NoImage,
    #[error("this Docker daemon cannot hold `limits cpus=`: give it the `cpu` cgroup controller, or remove the limit")]
    NoCpuLimit,
    #[error("the witness cannot listen on Docker's bridge, {bridge}: {cause}")]
    Listen { bridge: Ipv4Addr, cause: io::Error },
    #[error("cannot put files into the container: {0}")]
    Upload(io::Error),
    #[error("the container's task ended early")]
    Abandoned,
    #[error("Docker did not say how the agent's command ended")]
    NoExitCode,
}
