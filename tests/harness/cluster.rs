//! A group of agents in one sandbox. `cluster.agents[0]` is named `n1`, and so on.

use std::process::Command;
use std::sync::Arc;

use rustix::process::Signal;

use super::{Agent, Client, Finished, Sandbox, describe_error, eventually, finish};

pub struct Cluster {
    pub agents: Vec<Agent>,
    pub sandbox: Arc<Sandbox>,
}

impl Cluster {
    /// A healthy cluster with default settings.
    pub async fn start(size: u8) -> Cluster {
        Cluster::plan(size).run().await
    }

    /// Agents that have not started. Several are given the same `--join` and `--founders` lists; one is given neither.
    pub fn plan(size: u8) -> Cluster {
        let sandbox = Arc::new(Sandbox::create());
        let mut agents: Vec<Agent> = (1..=size).map(|number| Agent::new(sandbox.clone(), number)).collect();
        if size > 1 {
            let addresses = agents.iter().map(|agent| agent.address.to_string()).collect::<Vec<_>>().join(",");
            let names = agents.iter().map(|agent| agent.name.as_str()).collect::<Vec<_>>().join(",");
            for agent in &mut agents {
                agent.argument("--join", &addresses).argument("--founders", &names);
            }
        }
        Cluster { agents, sandbox }
    }

    /// Gives every agent so far a flag.
    pub fn with(mut self, flag: &str, value: &str) -> Cluster {
        self.agents.iter_mut().for_each(|agent| _ = agent.argument(flag, value));
        self
    }

    /// Starts a cluster that has been planned.
    pub async fn run(mut self) -> Cluster {
        self.start_all().await;
        self
    }

    /// Gives every agent, which must be stopped, an address that none has had. They join through the first.
    pub fn move_to_new_addresses(&mut self) {
        let highest = self.agents.iter().map(|agent| agent.address.octets()[3]).max().expect("an agent");
        let first = self.sandbox.address(highest + 1).to_string();
        for (agent, host) in self.agents.iter_mut().zip(highest + 1..) {
            agent.argument("--join", &first).address = self.sandbox.address(host);
        }
    }

    /// Adds an agent that will join through the first one. It has not started.
    pub fn add_agent(&mut self) -> &mut Agent {
        let mut agent = Agent::new(self.sandbox.clone(), self.agents.len() as u8 + 1);
        agent.argument("--join", &self.agents[0].address.to_string());
        self.agents.push_mut(agent)
    }

    /// Starts every agent that is stopped, and waits until the cluster is healthy.
    pub async fn start_all(&mut self) {
        self.agents.iter_mut().filter(|agent| !agent.is_started()).for_each(Agent::start);
        self.wait_until_healthy().await;
    }

    /// `kill -9` of these agents, as nearly at once as can be.
    pub fn kill_together(&mut self, nodes: &[usize]) {
        nodes.iter().for_each(|&node| self.agents[node].signal(Signal::KILL));
        nodes.iter().for_each(|&node| self.agents[node].kill());
    }

    pub fn kill_all(&mut self) {
        self.kill_together(&self.started());
    }

    /// Waits until each started agent says that all started agents are up, and nothing is due to move.
    pub async fn wait_until_healthy(&mut self) {
        let started = self.started();
        for &node in &started {
            let url = self.agents[node].url();
            eventually(&format!("{} to report a healthy cluster", self.agents[node].name), async || {
                started.iter().for_each(|&node| self.agents[node].assert_alive());
                check_health(&url, started.len()).await
            })
            .await;
        }
    }

    /// Fills every started agent's log until it has sealed its tails and dropped the log's oldest file.
    pub async fn force_checkpoint(&self) {
        let started = self.started();
        let logs: Vec<_> = started.iter().map(|&node| self.agents[node].files("log", "log").remove(0)).collect();
        let client = self.connect(started[0]).await;
        client.run("CREATE TABLE ballast (filler text) WITH (template = 'replicated')").await;
        eventually("a checkpoint", async || {
            // Each statement is small enough to go through the log.
            for _ in 0..8 {
                client.run("INSERT INTO ballast VALUES (repeat('x', 200000))").await;
            }
            logs.iter().find(|log| log.exists()).map_or(Ok(()), |log| Err(format!("{} remains", log.display())))
        })
        .await;
        client.run("DROP TABLE ballast").await;
    }

    pub async fn connect(&self, node: usize) -> Client {
        self.agents[node].connect().await
    }

    /// One connection to each started agent.
    pub async fn connect_to_each(&self) -> Vec<Client> {
        futures::future::join_all(self.started().into_iter().map(|node| self.connect(node))).await
    }

    /// The `gridiron` command, with `GRIDIRON_URL` pointing at one agent.
    pub fn console_command(&self, node: usize) -> Command {
        let mut command = self.sandbox.gridiron();
        command.env("GRIDIRON_URL", self.agents[node].url());
        command
    }

    /// Runs a console command to its end.
    pub async fn console(&self, node: usize, arguments: &[&str]) -> Finished {
        let mut command = self.console_command(node);
        command.args(arguments);
        finish(command).await
    }
}

async fn check_health(url: &str, nodes_up: usize) -> Result<(), String> {
    let sql = "SELECT (SELECT count(*) FROM gridiron.nodes WHERE state IN ('up', 'draining')), state, pending
               FROM gridiron.cluster";
    let answer = async { Client::connect(url).await?.answer(sql).await };
    let found = answer.await.map_err(|error| describe_error(&error))?.lines().concat();
    if found == format!("{nodes_up} healthy NULL") { Ok(()) } else { Err(format!("nodes up, state, pending: {found}")) }
}
