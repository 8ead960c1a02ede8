//! `gridiron demo`: it serves its data, and leaves nothing behind however it ends.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::harness::{Client, Sandbox, eventually, finish, in_time};

struct Demo {
    process: tokio::process::Child,
    url: String,
}

/// Every demo of a test has its files here, and so every process of one has this path among its arguments.
fn home(sandbox: &Sandbox) -> PathBuf {
    sandbox.directory().join("demos")
}

fn command(sandbox: &Sandbox, arguments: &[&str]) -> Command {
    fs::create_dir_all(home(sandbox)).unwrap();
    let mut command = sandbox.gridiron();
    command.args(["demo", "--rows", "5000", "--listen", &sandbox.address(1).to_string()]).args(arguments);
    // A setting meant for the user's own agents, which would stop the demo's from starting.
    command.env("TMPDIR", home(sandbox)).env("GRIDIRON_SHARDS", "0");
    command
}

impl Demo {
    async fn start(sandbox: &Sandbox, arguments: &[&str]) -> Demo {
        let mut command = tokio::process::Command::from(command(sandbox, arguments));
        let mut process = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let line = in_time("the demo's URL", lines.next_line()).await.unwrap().expect("a line before the demo ends");
        Demo { process, url: line.strip_prefix("GRIDIRON_URL=").expect("a URL").to_owned() }
    }

    async fn stop(mut self, signal: Signal) -> ExitStatus {
        kill_process(Pid::from_raw(self.process.id().unwrap() as i32).unwrap(), signal).unwrap();
        in_time("the demo's end", self.process.wait()).await.unwrap()
    }
}

fn processes_under(directory: &Path) -> Vec<String> {
    let processes = fs::read_dir("/proc").unwrap().flatten();
    let command_lines = processes.filter_map(|process| fs::read_to_string(process.path().join("cmdline")).ok());
    command_lines.filter(|line| line.contains(directory.to_str().unwrap())).collect()
}

fn check_nothing_left(sandbox: &Sandbox) -> Result<(), String> {
    let (processes, files) = (processes_under(&home(sandbox)), fs::read_dir(home(sandbox)).unwrap().count());
    if processes.is_empty() && files == 0 { Ok(()) } else { Err(format!("{files} files and {processes:?} are left")) }
}

#[tokio::test]
async fn it_serves_a_shop_that_keeps_selling() {
    let sandbox = Sandbox::create();
    let demo = Demo::start(&sandbox, &[]).await;
    let client = Client::connect(&demo.url).await.unwrap();
    let nodes = client.rows("SELECT role, state, count(*) FROM gridiron.nodes GROUP BY 1, 2 ORDER BY 1").await;
    assert_eq!(nodes, ["data up 3", "spare up 1"]);
    let joined = "SELECT count(*) FROM sale s JOIN customer c ON c.id = customer_id JOIN product p ON p.id = product_id
                  WHERE amount = price * quantity";
    assert_eq!(client.row(&format!("{joined} AND s.id <= 5000")).await, "5000");
    eventually("new sales", async || match client.row(joined).await.parse::<u32>().unwrap() {
        5003.. => Ok(()),
        count => Err(format!("there are {count}")),
    })
    .await;
    assert!(processes_under(&home(&sandbox)).len() >= 4);
    assert!(demo.stop(Signal::INT).await.success());
    check_nothing_left(&sandbox).unwrap();
}

#[tokio::test]
async fn no_signal_leaves_anything_behind() {
    let sandbox = Sandbox::create();
    for signal in [Signal::TERM, Signal::HUP] {
        assert!(Demo::start(&sandbox, &["--nodes", "1", "--spares", "0"]).await.stop(signal).await.success());
        check_nothing_left(&sandbox).unwrap();
    }
    Demo::start(&sandbox, &["--nodes", "2", "--spares", "0"]).await.stop(Signal::KILL).await;
    eventually("the watchdogs to clear up", async || check_nothing_left(&sandbox)).await;
}

#[tokio::test]
async fn a_directory_is_taken_up_again_by_one_demo_at_a_time() {
    let sandbox = Sandbox::create();
    let directory = home(&sandbox).join("kept");
    let kept = ["--dir", directory.to_str().unwrap()];
    let demo = Demo::start(&sandbox, &[kept, ["--nodes", "2"]].concat()).await;
    Client::connect(&demo.url).await.unwrap().run("CREATE TABLE mine (n int); INSERT INTO mine VALUES (7)").await;
    assert!(finish(command(&sandbox, &kept)).await.failure().contains("another demo is running"));
    assert!(demo.stop(Signal::INT).await.success());

    assert!(finish(command(&sandbox, &[kept, ["--nodes", "3"]].concat())).await.failure().contains("--nodes 2"));
    let demo = Demo::start(&sandbox, &kept).await;
    let client = Client::connect(&demo.url).await.unwrap();
    assert_eq!(client.row("SELECT n, count(*) FROM mine, sale WHERE id <= 5000 GROUP BY n").await, "7 5000");
    assert!(demo.stop(Signal::TERM).await.success());

    fs::remove_dir_all(directory.join("n2")).unwrap();
    fs::write(directory.join("n2"), "not a directory").unwrap();
    assert!(finish(command(&sandbox, &kept)).await.failure().contains("could not start: agent n2 ended"));
    assert_eq!(processes_under(&directory), [""; 0]);
}
