//! One `gridiron agent` process, which can be stopped, killed, paused and started again.

use std::collections::BTreeMap;
use std::fs::File;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::process::{Child, ExitStatus};
use std::sync::Arc;

use rustix::process::{Pid, Signal, kill_process};

use super::{Client, Sandbox, describe_error, eventually, setting};

pub const SQL_PORT: u16 = 5433;
pub const CLUSTER_PORT: u16 = 7433;
pub const HTTP_PORT: u16 = 9433;
pub const SECRET: &str = "a-secret-for-test-clusters-only-0123456789";
pub const ADMIN_PASSWORD: &str = "a-password-for-tests";

const LOG_LINES_SHOWN: usize = 40;

/// The public fields may be changed between starts.
pub struct Agent {
    pub name: String,
    pub address: Ipv4Addr,
    pub data_directory: PathBuf,
    /// Arguments after `--name`, `--listen` and `--data-dir`.
    pub arguments: Vec<String>,
    pub environment: BTreeMap<String, String>,
    log_path: PathBuf,
    process: Option<Child>,
    sandbox: Arc<Sandbox>,
}

impl Agent {
    /// An agent named `n{number}` that has not started, and has no peers.
    pub fn new(sandbox: Arc<Sandbox>, number: u8) -> Agent {
        let name = format!("n{number}");
        let credentials = [("GRIDIRON_SECRET", SECRET), ("GRIDIRON_ADMIN_PASSWORD", ADMIN_PASSWORD)];
        Agent {
            address: sandbox.address(number),
            data_directory: sandbox.directory().join(&name),
            arguments: Vec::new(),
            environment: credentials.map(|(name, value)| (name.to_owned(), value.to_owned())).into(),
            log_path: sandbox.directory().join(format!("{name}.log")),
            process: None,
            sandbox,
            name,
        }
    }

    /// Gives a flag this value, in place of any that it had.
    pub fn argument(&mut self, flag: &str, value: &str) -> &mut Agent {
        if let Some(place) = self.arguments.iter().position(|argument| argument == flag) {
            self.arguments.drain(place..place + 2);
        }
        self.arguments.extend([flag.to_owned(), value.to_owned()]);
        self
    }

    pub fn as_spare(&mut self) -> &mut Agent {
        self.arguments.push("--spare".to_owned());
        self
    }

    pub fn variable(&mut self, name: &str, value: &str) -> &mut Agent {
        self.environment.insert(name.to_owned(), value.to_owned());
        self
    }

    /// Starts the process, and does not wait for it to answer.
    pub fn start(&mut self) {
        assert!(self.process.is_none(), "{} is already running", self.name);
        let log = File::options().create(true).append(true).open(&self.log_path).expect("open the agent's log");
        let mut command = self.sandbox.gridiron();
        command.args(["agent", "--name", &self.name, "--listen", &self.address.to_string()]);
        command.arg("--data-dir").arg(&self.data_directory).args(&self.arguments).envs(&self.environment);
        command.stdout(log.try_clone().expect("share the log")).stderr(log);
        self.process = Some(command.spawn().expect("start the agent"));
    }

    /// Whether it was started, and has not been stopped by the test since.
    pub fn is_started(&self) -> bool {
        self.process.is_some()
    }

    pub fn process_id(&self) -> u32 {
        self.process.as_ref().expect("a running agent").id()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(self.process.as_ref().expect("a running agent")), signal).expect("send a signal");
    }

    /// `kill -9`. Returns once the process is gone.
    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().and_then(|()| process.wait()).expect("kill the agent");
        }
    }

    pub fn pause(&self) {
        self.signal(Signal::STOP);
    }

    pub fn resume(&self) {
        self.signal(Signal::CONT);
    }

    /// Sends SIGTERM and waits for the exit.
    pub async fn terminate(&mut self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.exited().await
    }

    /// Waits for the process to end by itself.
    pub async fn exited(&mut self) -> ExitStatus {
        let what = format!("{} to exit", self.name);
        let status = eventually(&what, async || self.exit_status().ok_or_else(|| "it still runs".to_owned())).await;
        self.process = None;
        status
    }

    /// Starts the agent, which must stop by itself and say why.
    pub async fn assert_stops(&mut self, cause: &str) {
        let logged_before = self.log().len();
        self.start();
        assert_eq!(self.exited().await.code(), Some(1));
        assert!(self.log()[logged_before..].contains(cause), "expected {cause:?}");
    }

    pub fn assert_alive(&mut self) {
        if let Some(status) = self.exit_status() {
            panic!("{} ended unasked, with {status}", self.name);
        }
    }

    fn exit_status(&mut self) -> Option<ExitStatus> {
        self.process.as_mut().expect("a started agent").try_wait().expect("ask after the agent")
    }

    /// All that it has written to standard output and standard error, over all its starts.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.log_path).unwrap_or_default()).into_owned()
    }

    pub fn url(&self) -> String {
        format!("postgresql://admin:{ADMIN_PASSWORD}@{}:{SQL_PORT}/gridiron", self.address)
    }

    /// Connects as `admin`, waiting for the agent to accept the login.
    pub async fn connect(&self) -> Client {
        let what = format!("{} to accept a login", self.name);
        eventually(&what, async || Client::connect(&self.url()).await.map_err(|error| describe_error(&error))).await
    }
}

/// A panic in an agent fails the test, even if every answer was right.
impl Drop for Agent {
    fn drop(&mut self) {
        self.kill();
        let log = self.log();
        let lines: Vec<&str> = log.lines().collect();
        let first_panic = lines.iter().position(|line| line.contains("panicked at"));
        if std::thread::panicking() || first_panic.is_some() {
            let first = first_panic.unwrap_or(lines.len().saturating_sub(LOG_LINES_SHOWN));
            let shown = &lines[first..lines.len().min(first + LOG_LINES_SHOWN)];
            eprintln!("---- log of {} ----\n{}", self.name, shown.join("\n"));
        }
        if let Some(folder) = setting::<PathBuf>("KEEP_LOGS").filter(|_| std::thread::panicking()) {
            let test = std::thread::current().name().unwrap_or_default().replace("::", ".");
            let _ = std::fs::write(folder.join(format!("{test}.{}.log", self.name)), &log);
        }
        assert!(std::thread::panicking() || first_panic.is_none(), "{} panicked", self.name);
    }
}
