//! One test's loopback addresses, files and processes, kept apart from those of every other test on the machine.

use std::ffi::OsStr;
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use super::setting;

/// Whoever listens on this port of a block's last address owns the block.
const CLAIM_PORT: u16 = 7432;

/// Waits for its input to close, which happens however the test ends, then kills its process group. The kernel sends
/// SIGHUP to an orphaned group that has a paused member, and that must not end the watchdog first.
const WATCHDOG_SCRIPT: &str = "trap '' HUP; read -r _; kill -s KILL 0";

pub struct Sandbox {
    watchdog: Child,
    directory: TempDir,
    block: [u8; 2],
    _claim: TcpListener,
}

impl Sandbox {
    pub fn create() -> Sandbox {
        let (block, claim) = claim_address_block();
        let watchdog = Command::new("sh").args(["-c", WATCHDOG_SCRIPT]).stdin(Stdio::piped()).process_group(0).spawn();
        Sandbox {
            watchdog: watchdog.expect("start sh"),
            directory: TempDir::with_prefix("gridiron-test-").expect("create a temporary directory"),
            block,
            _claim: claim,
        }
    }

    /// One of this sandbox's own addresses, for `host` from 1 to 253.
    pub fn address(&self, host: u8) -> Ipv4Addr {
        Ipv4Addr::new(127, self.block[0], self.block[1], host)
    }

    pub fn directory(&self) -> &Path {
        self.directory.path()
    }

    /// Writes a file in the sandbox and returns its path.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        let path = self.directory().join(name);
        std::fs::write(&path, contents).expect("write a file in the sandbox");
        path.display().to_string()
    }

    /// A command that dies with the sandbox, as do its children, and sees none of the developer's own settings.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        for (name, _) in std::env::vars_os() {
            if [&b"GRIDIRON_"[..], b"PG"].iter().any(|prefix| name.as_encoded_bytes().starts_with(prefix)) {
                command.env_remove(name);
            }
        }
        command.env("HOME", self.directory()).current_dir(self.directory());
        command.stdin(Stdio::null()).process_group(self.watchdog.id() as i32);
        command
    }

    /// The binary under test: the one that cargo has just built, unless `TEST_BINARY` names another.
    pub fn gridiron(&self) -> Command {
        let binary = setting("TEST_BINARY").unwrap_or_else(|| PathBuf::from(env!("CARGO_BIN_EXE_gridiron")));
        self.command(std::path::absolute(binary).expect("the path of the binary"))
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // Waiting closes the watchdog's input first.
        let _ = self.watchdog.wait();
    }
}

fn claim_address_block() -> ([u8; 2], TcpListener) {
    let mut blocks = (0..1000).map(|_| [rand::random_range(100..250), rand::random()]);
    blocks
        .find_map(|block| {
            let claim = TcpListener::bind((Ipv4Addr::new(127, block[0], block[1], 254), CLAIM_PORT));
            claim.ok().map(|claim| (block, claim))
        })
        .expect("the tests need all of 127.0.0.0/8 on the loopback interface")
}
