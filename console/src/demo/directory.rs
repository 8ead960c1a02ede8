//! The demo's directory: its credentials, its size, and a data directory and a log for each agent.

use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rand::distr::{Alphanumeric, SampleString};
use tempfile::{NamedTempFile, TempDir};

const SECRET_FILE: &str = "demo-secret";
const PASSWORD_FILE: &str = "demo-password";
const SIZE_FILE: &str = "demo-size";

pub struct Directory {
    path: PathBuf,
    pub nodes: u8,
    pub spares: u8,
    password: String,
    temporary: Option<TempDir>,
    _lock: File,
}

impl Directory {
    /// An earlier demo's directory keeps that demo's size and credentials.
    pub fn open(given: Option<PathBuf>, nodes: Option<u8>, spares: Option<u8>) -> Result<Directory> {
        let (path, temporary) = match given {
            Some(path) => (path, None),
            None => {
                let temporary =
                    TempDir::with_prefix("gridiron-demo-").context("could not make a temporary directory")?;
                (temporary.path().to_owned(), Some(temporary))
            }
        };
        let shown = path.display().to_string();
        let lock = fs::create_dir_all(&path).and_then(|()| File::open(&path));
        let lock = lock.with_context(|| format!("could not use {shown} as a directory"))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => bail!("another demo is running in {shown}"),
            outcome => outcome.with_context(|| format!("could not lock {shown}"))?,
        }
        let size = read_or_write(&path.join(SIZE_FILE), format!("{} {}", nodes.unwrap_or(3), spares.unwrap_or(1)))?;
        let size = size.split_once(' ').and_then(|(nodes, spares)| Some((nodes.parse().ok()?, spares.parse().ok()?)));
        let size: (u8, u8) =
            size.filter(|size| size.0 > 0).with_context(|| format!("{shown}/{SIZE_FILE} is damaged"))?;
        ensure!(
            (nodes.unwrap_or(size.0), spares.unwrap_or(size.1)) == size,
            "the demo in {shown} was made with --nodes {} --spares {}; for another size, use another directory",
            size.0,
            size.1
        );
        let random = |length| Alphanumeric.sample_string(&mut rand::rng(), length);
        read_or_write(&path.join(SECRET_FILE), random(48))?;
        let password = read_or_write(&path.join(PASSWORD_FILE), random(20))?;
        Ok(Directory { path, nodes: size.0, spares: size.1, password, temporary, _lock: lock })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn is_temporary(&self) -> bool {
        self.temporary.is_some()
    }

    pub fn secret_file(&self) -> PathBuf {
        self.path.join(SECRET_FILE)
    }

    pub fn password_file(&self) -> PathBuf {
        self.path.join(PASSWORD_FILE)
    }

    pub fn url(&self, addresses: &[SocketAddr]) -> String {
        let hosts: Vec<String> = addresses.iter().map(ToString::to_string).collect();
        format!("postgresql://admin:{}@{}/gridiron", self.password, hosts.join(","))
    }
}

/// The file's line, which is `fresh` if there was no file. It appears whole, and readable by its owner alone.
fn read_or_write(path: &Path, fresh: String) -> Result<String> {
    let attempt = || -> Result<String> {
        if !path.try_exists()? {
            let mut file = NamedTempFile::new_in(path.parent().context("no directory")?)?;
            writeln!(file, "{fresh}")?;
            file.as_file().sync_all()?;
            file.persist(path)?;
        }
        Ok(fs::read_to_string(path)?.trim().to_owned())
    };
    attempt().with_context(|| format!("could not keep {}", path.display()))
}
