use std::{io, sync::Arc};

use async_trait::async_trait;

use super::{egress::Egress, nursery, sightings::Sightings, sockets::Sockets, turns::Turns, warden::Warden};
use crate::{
    backend::{
        BackendError, Instance,
        turn::{TurnInput, TurnOutput},
    },
    image,
    net::Stream,
    record::{Coverage, MachineSight, SandboxReport, Sight},
};

pub struct NativeInstance {
    pub warden: Warden,
    pub sockets: Arc<Sockets>,
    pub egress: Egress,
    pub turns: Option<Turns>,
    pub sightings: Option<Sightings>,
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

    fn machine_sight(&self) -> MachineSight {
        self.sightings
            .as_ref()
            .map_or_else(|| MachineSight::blind("this sandbox was not asked to watch"), Sightings::sight)
    }

    async fn connect(&self) -> io::Result<Box<dyn Stream>> {
        self.sockets.connect_to_port(self.port).await
    }

    async fn run(&self, input: TurnInput) -> Result<TurnOutput, BackendError> {
        let turns = self.turns.as_ref().expect("only a sandbox with `protocol \"exec\"` is asked to run a turn");
        if let Some((sightings, filled)) = self.sightings.as_ref().zip(input.command.as_ref()) {
            sightings.hide_echoes(filled, &turns.default_command);
        }
        match turns.run(input, &self.warden.output).await? {
            Some(output) => Ok(output),
            None => Err(BackendError::Ended { how: self.warden.ended().await }),
        }
    }

    async fn report_operations(&self) {
        if let Some(sightings) = &self.sightings {
            sightings.settle().await;
        }
    }

    async fn settle(&self) {
        self.report_operations().await;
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
        nursery::fork_spare();
        self.warden.ended().await;
        self.egress.settle().await;
    }
}
