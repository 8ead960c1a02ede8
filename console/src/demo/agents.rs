//! The demo's agent processes.
//!
//! Nothing in a process runs after `kill -9`, so two small shells outlive the demo, each waiting for a pipe to close.
//! The killer leads the agents' process group and kills it when the demo is gone. The sweeper removes a temporary
//! directory when the agents are gone too, since they hold its pipe as well.

use std::fs::{self, File};
use std::io::{self, PipeWriter};
use std::net::{IpAddr, SocketAddr, TcpListener, UdpSocket};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};

use super::directory::Directory;

/// The kernel sends SIGHUP to an orphaned group that has a paused member, which must not end the killer first.
const KILLER_SCRIPT: &str = "trap '' HUP INT TERM; read -r _; kill -s KILL 0";
const SWEEPER_SCRIPT: &str = "trap '' HUP INT TERM; read -r _; rm -rf -- \"$0\"";

/// Below the ports that the kernel gives to outgoing connections, one of which could take ours before an agent does.
const PORTS: std::ops::Range<u16> = 20_000..32_000;
const PORT_ATTEMPTS: usize = 100;

const STOP_LIMIT: Duration = Duration::from_secs(3);
const LOG_LINES_SHOWN: usize = 5;

/// A shell that acts once nobody holds `pipe`. Dropping it lets go of the pipe, and waits for the shell.
struct Watchdog {
    pipe: Option<PipeWriter>,
    shell: Child,
}

impl Watchdog {
    fn start(script: &str, argument: &std::path::Path) -> Result<Watchdog> {
        let (reader, pipe) = io::pipe()?;
        let mut command = Command::new("/bin/sh");
        command.args(["-c", script]).arg(argument).process_group(0);
        let shell = command.stdin(reader).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        Ok(Watchdog { pipe: Some(pipe), shell: shell.context("could not start /bin/sh")? })
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        self.pipe = None;
        _ = self.shell.wait();
    }
}

struct Agent {
    name: String,
    log: PathBuf,
    process: Child,
}

pub struct Agents {
    running: Vec<Agent>,
    sql_addresses: Vec<SocketAddr>,
    killer: Watchdog,
    sweeper: Option<Watchdog>,
}

impl Agents {
    /// The data nodes are `n1`, `n2` and so on, and the spares follow them.
    pub fn start(directory: &Directory, ip: IpAddr) -> Result<Agents> {
        let size = usize::from(directory.nodes) + usize::from(directory.spares);
        let ports = free_ports(ip, size * 3).with_context(|| format!("found no free ports on {ip}"))?;
        let (ports, _) = ports.as_chunks::<3>();
        let mut agents = Agents {
            running: Vec::new(),
            sql_addresses: ports.iter().map(|&[sql, ..]| SocketAddr::new(ip, sql)).collect(),
            killer: Watchdog::start(KILLER_SCRIPT, directory.path())?,
            sweeper: directory.is_temporary().then(|| Watchdog::start(SWEEPER_SCRIPT, directory.path())).transpose()?,
        };
        let names: Vec<String> = (1..=size).map(|number| format!("n{number}")).collect();
        let join: Vec<String> = ports.iter().map(|&[_, cluster, _]| SocketAddr::new(ip, cluster).to_string()).collect();
        for (position, (name, ports)) in names.iter().zip(ports).enumerate() {
            let mut command = Command::new(env::current_exe()?);
            command.args(["agent", "--name", name, "--listen", &ip.to_string()]);
            command.args(["--join", &join.join(","), "--founders", &names.join(",")]);
            for (flag, port) in ["--sql-port", "--cluster-port", "--http-port"].into_iter().zip(ports) {
                command.args([flag, &port.to_string()]);
            }
            command.args((position >= directory.nodes.into()).then_some("--spare"));
            agents.spawn(command, name, directory).with_context(|| format!("could not start agent {name}"))?;
        }
        Ok(agents)
    }

    fn spawn(&mut self, mut command: Command, name: &str, directory: &Directory) -> Result<()> {
        command.arg("--data-dir").arg(directory.path().join(name));
        command.arg("--secret-file").arg(directory.secret_file());
        command.arg("--admin-password-file").arg(directory.password_file());
        // The user's settings are for a real cluster, which these agents must not join or resemble.
        for (variable, _) in env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"GRIDIRON_")) {
            command.env_remove(variable);
        }
        let log = directory.path().join(format!("{name}.log"));
        let output = File::options().create(true).append(true).open(&log)?;
        match self.sweeper.as_ref().and_then(|sweeper| sweeper.pipe.as_ref()) {
            Some(pipe) => command.stdin(pipe.try_clone()?),
            None => command.stdin(Stdio::null()),
        };
        command.stdout(output.try_clone()?).stderr(output).process_group(self.killer.shell.id().try_into()?);
        self.running.push(Agent { name: name.to_owned(), log, process: command.spawn()? });
        Ok(())
    }

    pub fn sql_addresses(&self) -> &[SocketAddr] {
        &self.sql_addresses
    }

    pub fn are_any_running(&self) -> bool {
        !self.running.is_empty()
    }

    /// How an agent that has ended did so, with the end of its log if it failed by itself. Each is reported once.
    pub fn next_ended(&mut self) -> Option<String> {
        let statuses = self.running.iter_mut().map(|agent| agent.process.try_wait().ok().flatten());
        let (position, status) = statuses.enumerate().find_map(|(position, status)| Some((position, status?)))?;
        let Agent { name, log, .. } = self.running.remove(position);
        let log = status.code().filter(|&code| code != 0).and_then(|_| fs::read(log).ok()).unwrap_or_default();
        let log = String::from_utf8_lossy(&log);
        let skipped = log.lines().count().saturating_sub(LOG_LINES_SHOWN);
        Some(log.lines().skip(skipped).fold(format!("agent {name} ended ({status})"), |all, line| all + "\n  " + line))
    }
}

impl Drop for Agents {
    /// Data that is about to be removed needs no orderly shutdown.
    fn drop(&mut self) {
        if self.sweeper.is_none() {
            self.running.iter().for_each(|agent| _ = kill_process(Pid::from_child(&agent.process), Signal::TERM));
            let started = Instant::now();
            while self.are_any_running() && started.elapsed() < STOP_LIMIT {
                if self.next_ended().is_none() {
                    thread::sleep(super::WATCH_INTERVAL);
                }
            }
        }
        self.running.iter_mut().for_each(|agent| _ = agent.process.kill());
        self.running.iter_mut().for_each(|agent| _ = agent.process.wait());
    }
}

/// Ports that are free for both TCP and UDP. Each is held until all are chosen, so that none comes twice.
fn free_ports(ip: IpAddr, count: usize) -> io::Result<Vec<u16>> {
    let claim = || {
        let port = rand::random_range(PORTS);
        io::Result::Ok((port, TcpListener::bind((ip, port))?, UdpSocket::bind((ip, port))?))
    };
    let claims = (0..count).map(|_| (1..PORT_ATTEMPTS).fold(claim(), |found, _| found.or_else(|_| claim())));
    Ok(claims.collect::<io::Result<Vec<_>>>()?.into_iter().map(|(port, ..)| port).collect())
}
