//! Runs a command to its end and keeps what it printed.

use std::process::{Command, ExitStatus, Stdio};

use tokio::io::AsyncWriteExt;

use super::in_time;

#[derive(Debug)]
pub struct Finished {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    /// Standard output, of a command that must have succeeded.
    #[track_caller]
    pub fn success(self) -> String {
        assert!(self.status.success(), "the command failed: {self:#?}");
        self.stdout
    }

    /// Standard error, of a command that must have exited with a code other than 0.
    #[track_caller]
    pub fn failure(self) -> String {
        assert!(self.status.code().is_some_and(|code| code != 0), "the command was to fail: {self:#?}");
        self.stderr
    }
}

pub async fn finish(command: Command) -> Finished {
    finish_with_input(command, b"").await
}

pub async fn finish_with_input(command: Command, input: &[u8]) -> Finished {
    let what = format!("{:?} {:?}", command.get_program(), command.get_args().collect::<Vec<_>>());
    let mut command = tokio::process::Command::from(command);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap_or_else(|error| panic!("cannot start {what}: {error}"));
    let mut stdin = child.stdin.take().expect("a piped input");
    // A command may rightly exit before it has read all its input.
    let feed = async move { stdin.write_all(input).await.ok() };
    let (_, output) = in_time(&what, futures::future::join(feed, child.wait_with_output())).await;
    let output = output.expect("read the command's output");
    Finished {
        status: output.status,
        stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
        stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
    }
}
