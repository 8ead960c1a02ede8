//! A proxy in front of each agent's cluster port, through which a test cuts the links between agents.
//!
//! Agents advertise the proxy, and dial from their own addresses, so it knows both ends of every connection. Clients
//! reach the SQL ports directly, and so can talk to both sides of a partition.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, SocketAddr};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::watch;

use super::{CLUSTER_PORT, Cluster};

const PROXY_PORT: u16 = 7434;

/// What becomes of the traffic from one agent to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cut {
    /// Its bytes go nowhere, whoever dialled, and neither end is told. On a connection that is still open when the
    /// link heals they arrive late, as TCP's retransmissions would.
    Silent,
    /// The connections that it dials are reset, as by a firewall. A port that refuses every other agent is closed.
    Refusing,
}

/// By sender and receiver.
type Cuts = BTreeMap<(IpAddr, IpAddr), Cut>;

pub struct Network {
    addresses: Vec<IpAddr>,
    cuts: watch::Sender<Cuts>,
    /// A thread of its own, so that a test which is busy cuts nothing by accident.
    runtime: Option<Runtime>,
}

impl Network {
    /// Sends all traffic between the cluster's agents through proxies. None of them may have started.
    pub fn between(cluster: &mut Cluster) -> Network {
        let addresses: Vec<IpAddr> = cluster.agents.iter().map(|agent| agent.address.into()).collect();
        let proxies: Vec<String> = addresses.iter().map(|address| format!("{address}:{PROXY_PORT}")).collect();
        for (agent, proxy) in cluster.agents.iter_mut().zip(&proxies) {
            agent.argument("--advertise", proxy).argument("--join", &proxies.join(","));
        }
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_io().build().expect("start a runtime");
        let cuts = watch::Sender::default();
        for &address in &addresses {
            runtime.spawn(listen(address, addresses.len() - 1, cuts.subscribe()));
        }
        Network { addresses, cuts, runtime: Some(runtime) }
    }

    /// Cuts what each agent of `senders` sends to each of `receivers`, and not what comes back.
    pub fn cut_one_way(&self, senders: &[usize], receivers: &[usize], cut: Cut) {
        self.cuts.send_modify(|cuts| {
            for &sender in senders {
                let link = |&receiver: &usize| ((self.addresses[sender], self.addresses[receiver]), cut);
                cuts.extend(receivers.iter().map(link));
            }
        });
    }

    pub fn split(&self, side: &[usize], other_side: &[usize], cut: Cut) {
        self.cut_one_way(side, other_side, cut);
        self.cut_one_way(other_side, side, cut);
    }

    pub fn heal(&self) {
        self.cuts.send_modify(Cuts::clear);
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        // A plain drop blocks, which the test's own runtime forbids.
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

async fn listen(agent: IpAddr, peers: usize, mut cuts: watch::Receiver<Cuts>) {
    let is_closed =
        |cuts: &Cuts| cuts.iter().filter(|((_, to), cut)| *to == agent && **cut == Cut::Refusing).count() == peers;
    let for_connections = cuts.clone();
    while cuts.wait_for(|cuts| !is_closed(cuts)).await.is_ok() {
        let listener = TcpListener::bind((agent, PROXY_PORT)).await.expect("bind a proxy's port");
        let accept = async {
            loop {
                if let Ok((dialled, dialler)) = listener.accept().await {
                    tokio::spawn(carry(dialled, dialler.ip(), agent, for_connections.clone()));
                }
            }
        };
        tokio::select! {
            _ = accept => {}
            _ = cuts.wait_for(is_closed) => {}
        }
    }
}

async fn carry(mut near: TcpStream, dialler: IpAddr, agent: IpAddr, cuts: watch::Receiver<Cuts>) -> io::Result<()> {
    let (outward, back) = ((dialler, agent), (agent, dialler));
    let relay = async {
        until_audible(&mut cuts.clone(), outward).await;
        let mut far = TcpStream::connect(SocketAddr::new(agent, CLUSTER_PORT)).await?;
        near.set_nodelay(true).and(far.set_nodelay(true))?;
        let ((from_near, to_near), (from_far, to_far)) = (near.split(), far.split());
        tokio::try_join!(pump(from_near, to_far, outward, cuts.clone()), pump(from_far, to_near, back, cuts.clone()))
    };
    let mut refusals = cuts.clone();
    let has_ended_cleanly = tokio::select! {
        biased;
        _ = refusals.wait_for(|cuts| cuts.get(&outward) == Some(&Cut::Refusing)) => false,
        end = relay => end.is_ok(),
    };
    if has_ended_cleanly { Ok(()) } else { near.set_zero_linger() }
}

/// Copies one direction of a connection. The news of its end is held up by a cut, as its bytes are.
async fn pump(
    mut input: ReadHalf<'_>,
    mut output: WriteHalf<'_>,
    link: (IpAddr, IpAddr),
    mut cuts: watch::Receiver<Cuts>,
) -> io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    loop {
        let length = input.read(&mut buffer).await;
        until_audible(&mut cuts, link).await;
        match length? {
            0 => return output.shutdown().await,
            length => output.write_all(&buffer[..length]).await?,
        }
    }
}

async fn until_audible(cuts: &mut watch::Receiver<Cuts>, link: (IpAddr, IpAddr)) {
    let _ = cuts.wait_for(|cuts| cuts.get(&link) != Some(&Cut::Silent)).await;
}
