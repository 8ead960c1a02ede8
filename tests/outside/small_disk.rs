//! A small file system for one agent, which a test can fill without touching the machine's own disk.
//!
//! It is a tmpfs in a user and mount namespace of its own, which needs no privilege. A sleeping process keeps the
//! namespace, and the test and its agent reach the mount through that process's root directory.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind};
use std::path::PathBuf;
use std::process::{Child, Stdio};

use crate::harness::Sandbox;

const SCRIPT: &str = r#"mount -t tmpfs -o "size=$1" tmpfs "$2" && echo mounted && exec cat"#;

pub struct SmallDisk {
    keeper: Child,
    root: PathBuf,
}

impl SmallDisk {
    pub fn mount(sandbox: &Sandbox, bytes: u64) -> SmallDisk {
        let mount_point = tempfile::tempdir_in(sandbox.directory()).expect("make a mount point").keep();
        let mut command = sandbox.command("unshare");
        command.args(["--map-root-user", "--mount", "sh", "-c", SCRIPT, "sh", &bytes.to_string()]).arg(&mount_point);
        let mut keeper = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("start unshare");
        let answer = BufReader::new(keeper.stdout.take().expect("a piped output")).lines().next();
        assert!(answer.is_some(), "this test needs a kernel that lets it make a user namespace, and mount in it");
        let root = format!("/proc/{}/root{}", keeper.id(), mount_point.display()).into();
        SmallDisk { keeper, root }
    }

    pub fn data_directory(&self) -> PathBuf {
        self.root.join("data")
    }

    /// Takes every free byte.
    pub fn fill(&self) {
        let mut filler = File::options().create(true).append(true).open(self.filler()).expect("open the filler");
        let end = io::copy(&mut io::repeat(1), &mut filler).expect_err("the input has no end");
        assert_eq!(end.kind(), ErrorKind::StorageFull);
    }

    /// Gives back what [`SmallDisk::fill`] took.
    pub fn make_room(&self) {
        fs::remove_file(self.filler()).expect("remove the filler");
    }

    fn filler(&self) -> PathBuf {
        self.root.join("filler")
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        // Waiting closes the keeper's input first.
        let _ = self.keeper.wait();
    }
}
