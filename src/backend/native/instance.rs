use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr},
    sync::Arc,
};

use async_trait::async_trait;

use super::{egress::Egress, sightings::Sightings, sockets::Sockets, turns::Turns, warden::Warden};
use crate::{
    backend::{
        BackendError, Instance,
        turn::{TurnInput, TurnOutput},
    },
    image,
    jail::Want,
    model::Landmarks,
    net::Stream,
    record::{Coverage, SandboxReport, Sight},
};

pub struct NativeInstance {
    pub warden: Warden,
    pub sockets: Arc<Sockets>,
    pub egress: Egress,
    pub turns: Option<Turns>,
    pub sightings: Option<Sightings>,
    pub landmarks: Landmarks,
    pub report: SandboxReport,
    pub blind: Option<String>,
    pub port: u16,
    /// Keeps the image from being collected.
    pub _root: Option<Arc<image::Root>>,
}

#[async_trait]
impl Instance for NativeInstance {
    fn report(&self) -> SandboxReport {
        self.report.clone()
    }

    fn sight(&self) -> Sight {
        // What cannot be seen cannot leave either, so content is always covered.
        Sight { egress: self.blind.clone().map_or(Coverage::Full, Coverage::Blind), ..Sight::default() }
    }

    async fn connect(&self) -> io::Result<Box<dyn Stream>> {
        let stream =
            match self.sockets.connect(Want::Tcp { ipv6: false }, (Ipv4Addr::LOCALHOST, self.port).into()).await {
                Err(refused) if refused.kind() == io::ErrorKind::ConnectionRefused => {
                    let over_ipv6 =
                        self.sockets.connect(Want::Tcp { ipv6: true }, (Ipv6Addr::LOCALHOST, self.port).into());
                    over_ipv6.await.map_err(|_| refused)
                }
                other => other,
            };
        Ok(Box::new(stream?))
    }

    async fn run(&self, input: TurnInput) -> Result<TurnOutput, BackendError> {
        let turns = self.turns.as_ref().expect("only a sandbox with `protocol \"exec\"` is asked to run a turn");
        match turns.run(input, &self.warden.output).await? {
            Some(output) => Ok(output),
            None => Err(BackendError::Ended { how: self.warden.ended().await }),
        }
    }

    async fn settle(&self) {
        if let Some(sightings) = &self.sightings {
            sightings.settle().await;
        }
        self.egress.settle().await;
    }

    async fn ended(&self) -> String {
        self.warden.ended().await
    }

    async fn output(&self) -> String {
        if !self.warden.has_ended() {
            self.warden.output.pause().await;
        }
        self.warden.output()
    }

    async fn stop(self: Box<Self>) {
        if let Some(sightings) = &self.sightings {
            sightings.finish().await;
        }
        self.warden.let_go();
        self.warden.ended().await;
        self.egress.settle().await;
    }
}
