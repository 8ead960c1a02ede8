//! How a connection to the cluster port begins.
//!
//! Each end sends a banner in the clear, then TLS proves the secret, then the caller says who it is and what it wants,
//! and the other end says who it is. Each end checks for itself that they belong together.

use std::net::SocketAddr;
use std::sync::atomic::Ordering;
use std::{fmt, io};

use gridiron_shared::NodeId;
use rustls::pki_types::ServerName;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpSocket, TcpStream};

use super::{PeerStream, Purpose, Transport, tls};
use crate::ClusterId;
use crate::directory::Card;
use crate::encoding::{decode, encode};

const MAGIC: [u8; 8] = *b"GRIDIRON";

/// The version of every message between nodes, whichever crate defines it.
const PEER_FORMAT: u16 = 2;

#[derive(Serialize, Deserialize)]
pub struct Hello {
    pub purpose: Purpose,
    /// The node that the caller wants, unless it will talk to whoever is there.
    pub to: Option<NodeId>,
    pub card: Card,
}

/// Why two ends did not connect.
#[derive(Clone, Debug)]
pub enum Failure {
    /// Nothing listens at the address, or another node than the one wanted.
    Absent,
    /// It may work next time.
    Broken(String),
    /// The other end is a program that can have nothing to do with this one. `running` is its own word, unproven,
    /// that it is a working member of its cluster.
    Stranger { difference: Difference, running: bool },
}

#[derive(Clone, Copy, Debug)]
pub enum Difference {
    Protocol,
    Format(u16),
    Secret,
    Cluster { theirs: ClusterId },
}

impl From<io::Error> for Failure {
    fn from(cause: io::Error) -> Failure {
        match cause.kind() {
            io::ErrorKind::ConnectionRefused => Failure::Absent,
            _ => Failure::Broken(cause.to_string()),
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Failure::Absent => f.write_str("connection refused"),
            Failure::Broken(cause) => f.write_str(cause),
            Failure::Stranger { difference, .. } => match difference {
                Difference::Protocol => f.write_str("it does not speak the protocol of Gridiron's cluster port"),
                Difference::Format(theirs) => write!(f, "it uses peer format {theirs}, and this node {PEER_FORMAT}"),
                Difference::Secret => f.write_str("it has a different cluster secret"),
                Difference::Cluster { theirs } => write!(f, "it belongs to another cluster, {theirs}"),
            },
        }
    }
}

impl Transport {
    pub(super) async fn shake_as_caller(
        &self,
        address: SocketAddr,
        purpose: Purpose,
        to: Option<NodeId>,
    ) -> Result<(Card, PeerStream), Failure> {
        let mut socket = self.connect(address).await?;
        let running = self.swap_banners(&mut socket).await?;
        let name = ServerName::try_from(tls::SERVER_NAME).map_err(io::Error::other)?;
        let secured = self.connector.connect(name, buffered(socket)).await;
        let mut stream = secured.map_err(|cause| tls_failure(cause, running))?.into();
        send(&mut stream, &Hello { purpose, to, card: self.directory.own() }).await?;
        let card = receive(&mut stream).await?;
        self.check_cluster(&card, running)?;
        Ok((card, stream))
    }

    async fn connect(&self, address: SocketAddr) -> io::Result<TcpStream> {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        let (from, to) = (self.own_ip, address.ip());
        if !from.is_unspecified() && from.is_ipv4() == to.is_ipv4() && from.is_loopback() == to.is_loopback() {
            socket.bind((from, 0).into())?;
        }
        socket.connect(address).await
    }

    pub(super) async fn shake_as_listener(&self, mut socket: TcpStream) -> Result<(Hello, PeerStream), Failure> {
        let running = self.swap_banners(&mut socket).await?;
        let mut stream =
            self.acceptor.accept(buffered(socket)).await.map_err(|cause| tls_failure(cause, running))?.into();
        let hello: Hello = receive(&mut stream).await?;
        send(&mut stream, &self.directory.own()).await?;
        self.check_cluster(&hello.card, running)?;
        Ok((hello, stream))
    }

    /// Returns whether the other end says that it is running.
    async fn swap_banners(&self, socket: &mut TcpStream) -> Result<bool, Failure> {
        socket.set_nodelay(true)?;
        let own_running = u8::from(self.running.load(Ordering::Relaxed));
        // A proxy with nothing behind it accepts a connection, and then closes it without a word.
        let own_banner = [&MAGIC[..], &PEER_FORMAT.to_be_bytes(), &[own_running]].concat();
        socket.write_all(&own_banner).await.map_err(|_| Failure::Absent)?;
        let mut banner = [0; MAGIC.len() + 3];
        socket.read_exact(&mut banner).await.map_err(|_| Failure::Absent)?;
        let [magic @ .., high, low, running] = banner;
        let (format, running) = (u16::from_be_bytes([high, low]), running == 1);
        if magic != MAGIC {
            return Err(Failure::Stranger { difference: Difference::Protocol, running: false });
        }
        if format != PEER_FORMAT {
            return Err(Failure::Stranger { difference: Difference::Format(format), running });
        }
        Ok(running)
    }

    fn check_cluster(&self, other: &Card, running: bool) -> Result<(), Failure> {
        match self.directory.own().foreign_cluster(other.cluster) {
            Some(theirs) => Err(Failure::Stranger { difference: Difference::Cluster { theirs }, running }),
            None => Ok(()),
        }
    }
}

fn tls_failure(cause: io::Error, running: bool) -> Failure {
    match cause.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(_) | rustls::Error::AlertReceived(_)) => {
            Failure::Stranger { difference: Difference::Secret, running }
        }
        _ => cause.into(),
    }
}

/// rustls asks its socket for as little as 4 KiB at a time, which would be a system call each.
fn buffered(socket: TcpStream) -> BufReader<TcpStream> {
    BufReader::with_capacity(64 << 10, socket)
}

async fn send(stream: &mut PeerStream, value: &impl Serialize) -> io::Result<()> {
    let bytes = encode(value);
    let length = u16::try_from(bytes.len()).map_err(io::Error::other)?;
    stream.write_all(&[&length.to_be_bytes()[..], &bytes].concat()).await?;
    stream.flush().await
}

async fn receive<T: DeserializeOwned>(stream: &mut PeerStream) -> io::Result<T> {
    let mut bytes = vec![0; stream.read_u16().await?.into()];
    stream.read_exact(&mut bytes).await?;
    decode(&bytes)
}
