use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr},
    sync::Arc,
};

use async_trait::async_trait;

use super::{egress::Egress, sockets::Sockets, warden::Warden};
use crate::{
    backend::Instance,
    image,
    jail::Want,
    net::Stream,
    record::{Coverage, SandboxReport, Sight},
};

pub struct NativeInstance {
    pub warden: Warden,
    pub sockets: Arc<Sockets>,
    pub egress: Egress,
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

    async fn settle(&self) {
        self.egress.settle().await;
    }

    async fn ended(&self) -> String {
        self.warden.ended().await
    }

    async fn output(&self) -> String {
        self.warden.output()
    }

    async fn stop(self: Box<Self>) {
        self.warden.let_go();
        self.warden.ended().await;
        self.egress.settle().await;
    }
}
