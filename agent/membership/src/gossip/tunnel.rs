//! Carries chitchat's messages over the cluster port.
//!
//! chitchat authenticates nothing: whoever reaches its socket can forge heartbeats and fill its memory. So its
//! messages travel inside the mutual TLS of the control connections. It turns them into bytes only inside its own UDP
//! socket, which is therefore kept as a codec, on loopback, and believed only when it repeats what this module fed it.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;

use anyhow::Context;
use async_trait::async_trait;
use bytes::Bytes;
use chitchat::ChitchatEnvelope;
use chitchat::transport::{RecvOutcome, SendOutcome, Socket, Transport};
use parking_lot::Mutex;
use tokio::net::UdpSocket;
use tokio::sync::mpsc;
use tokio::time::timeout;

use crate::control::{Control, Request};
use crate::limits::PROBE_TIMEOUT;

/// Messages that wait for the codec or for chitchat. Gossip repeats itself, so any more are dropped.
const QUEUED_MESSAGES: usize = 1024;

pub enum Job {
    Send(SocketAddr, ChitchatEnvelope),
    Receive(SocketAddr, Bytes),
}

pub fn job_queue() -> (mpsc::Sender<Job>, mpsc::Receiver<Job>) {
    mpsc::channel(QUEUED_MESSAGES)
}

/// chitchat's end of the tunnel, which it opens once.
pub struct Tunnel(Mutex<Option<End>>);

struct End {
    address: SocketAddr,
    jobs: mpsc::Sender<Job>,
    received: mpsc::Receiver<RecvOutcome>,
}

/// Returns the tunnel, and the work that keeps it going.
pub fn new(
    control: Arc<Control>,
    listen: IpAddr,
    (jobs, mut queued): (mpsc::Sender<Job>, mpsc::Receiver<Job>),
) -> (Tunnel, impl Future<Output = anyhow::Result<()>>) {
    let address = control.transport.directory.own().addresses.cluster;
    let (deliver, received) = mpsc::channel(QUEUED_MESSAGES);
    let work = async move {
        let mut codec = Codec::open(listen).await?;
        while let Some(job) = queued.recv().await {
            let done = async {
                match job {
                    Job::Send(to, envelope) => {
                        let (control, message) = (control.clone(), codec.encode(envelope).await?);
                        tokio::spawn(async move { control.send(to, None, Request::Gossip(address, message)).await });
                    }
                    Job::Receive(from_addr, bytes) => {
                        drop(deliver.try_send(RecvOutcome { from_addr, ..codec.decode(&bytes).await? }));
                    }
                }
                anyhow::Ok(())
            };
            if !matches!(timeout(PROBE_TIMEOUT, done).await, Ok(Ok(()))) {
                // A datagram that came late would be taken for the next one.
                codec = Codec::open(listen).await?;
            }
        }
        Ok(())
    };
    (Tunnel(Mutex::new(Some(End { address, jobs, received }))), work)
}

#[async_trait]
impl Transport for Tunnel {
    async fn open(&self, _: SocketAddr) -> anyhow::Result<Box<dyn Socket>> {
        Ok(Box::new(self.0.lock().take().context("the tunnel is already open")?))
    }
}

#[async_trait]
impl Socket for End {
    fn local_addr(&self) -> anyhow::Result<SocketAddr> {
        Ok(self.address)
    }

    async fn send(&mut self, to: SocketAddr, envelope: ChitchatEnvelope) -> anyhow::Result<SendOutcome> {
        let _ = self.jobs.try_send(Job::Send(to, envelope));
        Ok(SendOutcome { num_bytes_sent: 0 })
    }

    async fn recv(&mut self) -> anyhow::Result<RecvOutcome> {
        self.received.recv().await.context("the tunnel closed")
    }
}

struct Codec {
    chitchat: chitchat::transport::UdpSocket,
    /// Connected to `chitchat`, so the kernel lets nothing else through.
    tap: UdpSocket,
    tap_address: SocketAddr,
    buffer: Vec<u8>,
}

impl Codec {
    async fn open(listen: IpAddr) -> anyhow::Result<Codec> {
        let any_port = SocketAddr::new(if listen.is_loopback() { listen } else { Ipv4Addr::LOCALHOST.into() }, 0);
        let chitchat = chitchat::transport::UdpSocket::open(any_port).await?;
        let tap = UdpSocket::bind(any_port).await?;
        tap.connect(chitchat.local_addr()?).await?;
        Ok(Codec { chitchat, tap_address: tap.local_addr()?, tap, buffer: vec![0; u16::MAX.into()] })
    }

    async fn encode(&mut self, envelope: ChitchatEnvelope) -> anyhow::Result<Bytes> {
        self.chitchat.send(self.tap_address, envelope).await?;
        let length = self.tap.recv(&mut self.buffer).await?;
        Ok(Bytes::copy_from_slice(&self.buffer[..length]))
    }

    async fn decode(&mut self, bytes: &[u8]) -> anyhow::Result<RecvOutcome> {
        self.tap.send(bytes).await?;
        loop {
            let outcome = self.chitchat.recv().await?;
            if outcome.from_addr == self.tap_address {
                return Ok(outcome);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use chitchat::{ChitchatMessage, ProtocolVersion};

    use super::*;

    fn syn(cluster_id: &str) -> ChitchatEnvelope {
        let message = ChitchatMessage::Syn { cluster_id: cluster_id.into(), digest: Default::default() };
        ChitchatEnvelope { version: ProtocolVersion::V0, message }
    }

    #[tokio::test]
    async fn the_codec_ignores_datagrams_that_it_was_not_fed() {
        let loopback = IpAddr::from([127, 26, 0, 1]);
        let mut codec = Codec::open(loopback).await.unwrap();
        let mut other = chitchat::transport::UdpSocket::open((loopback, 0).into()).await.unwrap();
        other.send(codec.tap_address, syn("other")).await.unwrap();
        other.send(codec.chitchat.local_addr().unwrap(), syn("other")).await.unwrap();
        let bytes = codec.encode(syn("own")).await.unwrap();
        assert_eq!(codec.decode(&bytes).await.unwrap().envelope, syn("own"));
    }
}
