//! Where to connect, and as whom: the URL's hosts in turn, then any other nodes that are known.

use std::io::{self, IsTerminal};
use std::net::SocketAddr;
use std::time::Duration;
use std::{env, fmt};

use anyhow::{Context, Result, anyhow, bail, ensure};
use rand::seq::SliceRandom;
use tokio_postgres::config::{Host, LoadBalanceHosts};
use tokio_postgres::{Config, NoTls};

use super::Connection;
use super::password_file::PasswordFile;
use crate::limits::LOGIN_TIMEOUT_SECONDS;
use crate::printable;

const DEFAULT_URL: &str = "postgresql://admin@127.0.0.1:5433/gridiron";

/// A login that neither another host nor another try would accept.
#[derive(Debug)]
pub struct LoginRefused(String);

impl fmt::Display for LoginRefused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for LoginRefused {}

#[derive(Clone, PartialEq, Eq)]
struct Endpoint {
    host: String,
    port: u16,
    /// The cluster that named this node, for one that is not in the URL. Seen through a tunnel or a translated
    /// address, the same host and port may be a node of another.
    learned_from: Option<String>,
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host.contains(':') {
            true => write!(f, "[{}]:{}", self.host, self.port),
            false => write!(f, "{}:{}", self.host, self.port),
        }
    }
}

#[derive(Clone)]
pub struct Target {
    config: Config,
    /// The next connection tries these in order, and the last one reached is the first.
    endpoints: Vec<Endpoint>,
    password_file: PasswordFile,
    /// The password last accepted, for hosts that have none of their own.
    known_password: Option<Vec<u8>>,
    may_prompt: bool,
}

impl Target {
    /// With no URL, takes `GRIDIRON_URL` or else the default.
    pub fn new(url: Option<String>) -> Result<Target> {
        let url = url.or_else(|| env::var("GRIDIRON_URL").ok()).filter(|url| !url.is_empty());
        let mut config: Config = url.as_deref().unwrap_or(DEFAULT_URL).trim().parse().map_err(|error| {
            // The URL is not repeated, since it may hold a password.
            anyhow!("the URL is not valid ({}); it should look like {DEFAULT_URL}", root_cause(&error))
        })?;
        let endpoints = endpoints_of(&config)?;
        if config.get_user().is_none_or(str::is_empty) {
            config.user("admin");
        }
        if config.get_dbname().is_none() {
            config.dbname("gridiron");
        }
        if config.get_application_name().is_none() {
            config.application_name("gridiron");
        }
        if let (None, Some(password)) = (config.get_password(), env::var_os("PGPASSWORD").filter(|p| !p.is_empty())) {
            config.password(password.as_encoded_bytes());
        }
        let password_file = if config.get_password().is_none() { PasswordFile::read() } else { Default::default() };
        Ok(Target { config, endpoints, password_file, known_password: None, may_prompt: io::stderr().is_terminal() })
    }

    /// Adds the nodes of the cluster `cluster_id` as places to try when the URL's hosts do not answer.
    pub fn learn(&mut self, cluster_id: &str, addresses: impl Iterator<Item = SocketAddr>) {
        for address in addresses.filter(|address| !cluster_id.is_empty() && !address.ip().is_unspecified()) {
            let (host, port) = (address.ip().to_string(), address.port());
            if !self.endpoints.iter().any(|known| known.host == host && known.port == port) {
                self.endpoints.push(Endpoint { host, port, learned_from: Some(cluster_id.to_owned()) });
            }
        }
    }

    pub fn host_count(&self) -> usize {
        self.endpoints.len()
    }

    /// Makes the host last reached the last to be tried.
    pub fn prefer_another_host(&mut self) {
        self.endpoints.rotate_left(1);
    }

    pub fn connect(&mut self) -> Result<Connection> {
        self.connect_within(Duration::MAX)
    }

    /// Gives each host at most `patience`.
    pub fn connect_within(&mut self, patience: Duration) -> Result<Connection> {
        self.connect_preferring(patience, |_| Ok(true))
    }

    /// Takes the first host that `is_good`, or else the first that answers.
    pub fn connect_preferring(
        &mut self,
        patience: Duration,
        is_good: impl Fn(&mut Connection) -> Result<bool>,
    ) -> Result<Connection> {
        let usual = self.config.get_connect_timeout().copied().unwrap_or(Duration::from_secs(LOGIN_TIMEOUT_SECONDS));
        let (mut chosen, mut failures) = (None, Vec::new());
        for (position, endpoint) in self.endpoints.clone().iter().enumerate() {
            let connected = self.connect_to(endpoint, usual.min(patience));
            self.may_prompt &= connected.is_err();
            match connected.and_then(|mut connection| Ok((is_good(&mut connection)?, connection))) {
                Ok((true, connection)) => {
                    chosen = Some((position, connection));
                    break;
                }
                Ok((false, connection)) => _ = chosen.get_or_insert((position, connection)),
                Err(error) if error.is::<LoginRefused>() && endpoint.learned_from.is_none() && chosen.is_none() => {
                    return Err(error);
                }
                Err(error) => failures.push(format!("{endpoint}: {}", error.root_cause())),
            }
        }
        let (position, connection) =
            chosen.with_context(|| format!("could not connect to {}", failures.join("; or to ")))?;
        self.endpoints.rotate_left(position);
        Ok(connection)
    }

    fn connect_to(&mut self, endpoint: &Endpoint, timeout: Duration) -> Result<Connection> {
        let mut config = self.config.clone();
        let user = self.config.get_user().unwrap_or_default();
        let key = [&endpoint.host, &endpoint.port.to_string(), self.config.get_dbname().unwrap_or_default(), user];
        let fallback = self.password_file.find(key).map(String::into_bytes).or(self.known_password.clone());
        if let (None, Some(password)) = (config.get_password(), fallback) {
            config.password(password);
        }
        let mut outcome = log_in(&config, endpoint, timeout);
        if self.may_prompt && outcome.as_ref().is_err_and(wants_password) {
            let prompt = format!("Password for {}: ", printable::line(user));
            let unread = |error| LoginRefused(format!("could not read a password from the terminal: {error}"));
            config.password(rpassword::prompt_password(prompt).map_err(unread)?);
            outcome = log_in(&config, endpoint, timeout);
        }
        let mut connection = outcome.map_err(|error| explain(error, endpoint, user))?;
        if let Some(cluster_id) = &endpoint.learned_from {
            connection.set_timeout(Some(timeout))?;
            let cluster = connection.query("SELECT id FROM gridiron.cluster")?;
            ensure!(!cluster.is_empty() && cluster.text(0, "id") == cluster_id, "it is a node of another cluster");
            connection.set_timeout(None)?;
        }
        self.known_password = config.get_password().map(Vec::from);
        Ok(connection)
    }
}

fn endpoints_of(config: &Config) -> Result<Vec<Endpoint>> {
    let name = |host: &Host| match host {
        Host::Tcp(name) => Ok(name.clone()),
        Host::Unix(_) => bail!("the URL names a Unix socket, and Gridiron listens only on TCP"),
    };
    let hosts: Vec<String> = match config.get_hostaddrs() {
        [] => config.get_hosts().iter().map(name).collect::<Result<_>>()?,
        addresses => addresses.iter().map(ToString::to_string).collect(),
    };
    ensure!(!hosts.is_empty(), "the URL names no host; it should look like {DEFAULT_URL}");
    let ports = config.get_ports();
    let port = |position| ports.get(position).or(ports.first()).copied().unwrap_or(5432);
    let endpoint = |(position, host)| Endpoint { host, port: port(position), learned_from: None };
    let mut endpoints: Vec<Endpoint> = hosts.into_iter().enumerate().map(endpoint).collect();
    if config.get_load_balance_hosts() == LoadBalanceHosts::Random {
        endpoints.shuffle(&mut rand::rng());
    }
    Ok(endpoints)
}

fn log_in(config: &Config, endpoint: &Endpoint, timeout: Duration) -> Result<Connection> {
    block_on(timeout, async {
        let mut socket = tokio::net::TcpStream::connect((endpoint.host.as_str(), endpoint.port)).await?;
        socket.set_nodelay(true)?;
        let token = config.connect_raw(&mut socket, NoTls).await?.0.cancel_token();
        Connection::new(socket.into_std()?, token)
    })
}

pub(super) fn block_on<T>(timeout: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(async { tokio::time::timeout(timeout, work).await.ok() });
    // A name lookup that hangs must not outlast the timeout.
    runtime.shutdown_background();
    outcome.with_context(|| format!("no answer within {:.0} s", timeout.as_secs_f64()))?
}

fn root_cause(error: &tokio_postgres::Error) -> String {
    std::error::Error::source(error).map_or_else(|| error.to_string(), ToString::to_string)
}

/// The driver tells this case from others only by its words.
fn wants_password(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(|error| root_cause(error) == "password missing")
}

fn explain(error: anyhow::Error, endpoint: &Endpoint, user: &str) -> anyhow::Error {
    if wants_password(&error) {
        let sources = "put it in the URL, PGPASSWORD or ~/.pgpass";
        return LoginRefused(format!("{endpoint} wants a password for user {user}: {sources}")).into();
    }
    let Some(failure) = error.downcast_ref::<tokio_postgres::Error>() else { return error };
    if failure.is_closed() || error.root_cause().is::<io::Error>() {
        return anyhow!("it took the connection but did not answer the login; is this a node's SQL port?");
    }
    let Some(refusal) = failure.as_db_error() else { return error };
    let sqlstate = refusal.code().code();
    let parts = [Some(refusal.message()), refusal.detail(), refusal.hint()];
    let reason = format!("{} ({sqlstate})", parts.into_iter().flatten().collect::<Vec<_>>().join(". "));
    // A server that is starting (57) or full (53) may accept the same login later.
    match sqlstate.starts_with("57") || sqlstate.starts_with("53") {
        true => anyhow!(reason),
        false => LoginRefused(format!("{endpoint} refused the login: {reason}")).into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hosts(target: &Target) -> Vec<String> {
        target.endpoints.iter().map(Endpoint::to_string).collect()
    }

    #[test]
    fn learned_nodes_follow_the_urls_hosts() {
        let mut target = Target::new(Some("postgresql://u:p@a:1,[::1]:2/d".into())).unwrap();
        target.learn("id", ["[::1]:2", "0.0.0.0:3", "127.0.0.9:4"].into_iter().map(|text| text.parse().unwrap()));
        assert_eq!(hosts(&target), ["a:1", "[::1]:2", "127.0.0.9:4"]);
        target.prefer_another_host();
        assert_eq!(hosts(&target), ["[::1]:2", "127.0.0.9:4", "a:1"]);
    }

    #[test]
    fn a_bad_url_is_not_repeated() {
        for url in ["postgresql://u:hunter2@a:port/d", "http://u:hunter2@a", "postgresql://u:hunter2@/d"] {
            let message = Target::new(Some(url.into())).err().unwrap().to_string();
            assert!(message.starts_with("the URL") && !message.contains("hunter2"), "{message}");
        }
    }
}
