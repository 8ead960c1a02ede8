//! This node's files in the data directory: its lock, its identity and the credentials that it made for itself.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::net::SocketAddr;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use gridiron_shared::config::{Config, Secret, host_name};
use gridiron_shared::{Error, NodeId, Result, STORE_FILE, SqlState, bail};
use rand::distr::{Alphanumeric, SampleString};
use serde::{Deserialize, Serialize};

use crate::ClusterId;
use crate::encoding::encode;

/// The version of the identity file, and of the Raft file beside it.
const FORMAT: u32 = 2;
const ADVISED_SECRET_BYTES: usize = 16;
const GENERATED_CREDENTIAL_CHARACTERS: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    format: u32,
    pub id: NodeId,
    pub name: String,
    /// Set once the Raft file exists, and before any other node can rely on what it holds.
    pub cluster: Option<ClusterId>,
    /// Of the three above, since a wrong digit would make this another node.
    checksum: String,
    /// Where the members were last seen, so that a restart needs no `--join`.
    pub addresses: BTreeMap<NodeId, SocketAddr>,
}

impl Identity {
    fn due_checksum(&self) -> String {
        let digest = ring::digest::digest(&ring::digest::SHA256, &encode(&(self.id, &self.name, self.cluster)));
        BASE64_STANDARD.encode(&digest.as_ref()[..9])
    }
}

/// The data directory, which no other agent can open while this lives.
pub struct Home {
    directory: PathBuf,
    _lock: File,
}

impl Home {
    pub fn open(directory: &Path) -> Result<Home> {
        let shown = directory.display();
        let unusable = |cause| Error::io(format!("could not use the data directory {shown}"), &cause);
        DirBuilder::new().recursive(true).mode(0o700).create(directory).map_err(unusable)?;
        let lock = File::open(directory).map_err(unusable)?;
        match lock.try_lock() {
            Ok(()) => Ok(Home { directory: std::path::absolute(directory).map_err(unusable)?, _lock: lock }),
            Err(TryLockError::WouldBlock) => {
                bail!(OBJECT_NOT_IN_PREREQUISITE_STATE, "the data directory {shown} is already in use by another agent")
            }
            Err(TryLockError::Error(cause)) => Err(unusable(cause)),
        }
    }

    pub fn raft_file(&self) -> PathBuf {
        self.directory.join("membership/raft.redb")
    }

    fn identity_file(&self) -> PathBuf {
        self.directory.join("membership/identity.json")
    }

    fn store_witness(&self) -> PathBuf {
        self.directory.join("membership/has-store")
    }

    pub fn had_store(&self) -> bool {
        self.store_witness().exists()
    }

    pub fn witness_store(&self) -> Result<()> {
        write_private(&self.store_witness(), "This member has a store, and does not start without it.")
    }

    /// The stored identity, or a new one. This writes nothing.
    pub fn identity(&self, config: &Config) -> Result<Identity> {
        let (file, raft_file) = (self.identity_file(), self.raft_file());
        let has_past = raft_file.exists() || self.directory.join(STORE_FILE).exists();
        let mut identity = match fs::read(&file) {
            Ok(bytes) => parse_identity(&file, &bytes)?,
            // A new member would put rows that are already here in the wrong shards, or in the wrong cluster.
            Err(cause) if cause.kind() == io::ErrorKind::NotFound && !has_past => new_identity(config),
            Err(cause) => return Err(Error::io(format!("could not read {}", file.display()), &cause)),
        };
        // A voter that came back with its old id and no log would break Raft's promises.
        if identity.cluster.is_some() && !raft_file.exists() {
            let missing = format!("{} is missing", raft_file.display());
            let hint = "Put the file back, or empty the data directory to join as a new member.";
            return Err(Error::new(SqlState::DATA_CORRUPTED, missing).with_hint(hint));
        }
        if let Some(name) = config.name.as_ref().filter(|name| **name != identity.name) {
            if identity.cluster.is_some() {
                let (shown, owner) = (self.directory.display(), &identity.name);
                bail!(CONFIG_FILE_ERROR, "the data directory {shown} belongs to node {owner}, not to {name}");
            }
            identity.name.clone_from(name);
        }
        Ok(identity)
    }

    pub fn save(&self, identity: &Identity) -> Result<()> {
        let identity = Identity { checksum: identity.due_checksum(), ..identity.clone() };
        let text = serde_json::to_string_pretty(&identity).map_err(Error::internal)?;
        write_private(&self.identity_file(), &text)
    }

    /// The secret that was given, or else the one in the data directory, which a new lone agent makes.
    pub fn secret(&self, config: &Config, identity: &Identity) -> Result<Secret> {
        let file = self.directory.join("secret");
        match &config.secret {
            Some(secret) => {
                if secret.expose().len() < ADVISED_SECRET_BYTES {
                    tracing::warn!(
                        "the cluster secret is short enough to be guessed: use {ADVISED_SECRET_BYTES} or more random characters"
                    );
                }
                Ok(secret.clone())
            }
            None if file.exists() || (config.is_lone() && identity.cluster.is_none()) => {
                stored_credential("the cluster secret", &file)
            }
            None => bail!(CONFIG_FILE_ERROR, "the cluster secret is needed: give --secret-file or GRIDIRON_SECRET"),
        }
    }

    /// The password for a cluster that is founded with none given.
    pub fn admin_password(&self) -> Result<Secret> {
        stored_credential("the password of the user admin", &self.directory.join("admin-password"))
    }
}

fn new_identity(config: &Config) -> Identity {
    let id = NodeId(rand::random());
    let host = host_name();
    // Several agents may share a host, so its bare name is taken only where the founders ask for it.
    let name = if config.founders.contains(&host) { host } else { format!("{host:.58}-{:04x}", id.0 as u16) };
    Identity { format: FORMAT, id, name, cluster: None, checksum: String::new(), addresses: BTreeMap::new() }
}

fn parse_identity(file: &Path, bytes: &[u8]) -> Result<Identity> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }
    let damaged =
        |cause: &dyn Display| Error::new(SqlState::DATA_CORRUPTED, format!("{} is damaged: {cause}", file.display()));
    let Versioned { format } = serde_json::from_slice(bytes).map_err(|cause| damaged(&cause))?;
    if format != FORMAT {
        bail!(FEATURE_NOT_SUPPORTED, "{} has format {format}, and this version reads {FORMAT}", file.display());
    }
    let identity: Identity = serde_json::from_slice(bytes).map_err(|cause| damaged(&cause))?;
    if identity.checksum == identity.due_checksum() { Ok(identity) } else { Err(damaged(&"its checksum is wrong")) }
}

fn stored_credential(what: &str, file: &Path) -> Result<Secret> {
    if !file.exists() {
        write_private(file, &Alphanumeric.sample_string(&mut rand::rng(), GENERATED_CREDENTIAL_CHARACTERS))?;
    }
    tracing::info!("{what} is in {}", file.display());
    Secret::from_file(file)
}

/// Replaces a file, whole and durably, with one that only its owner can read.
fn write_private(file: &Path, text: &str) -> Result<()> {
    let write = || {
        let (directory, unfinished) = (file.with_file_name(""), file.with_extension("new"));
        DirBuilder::new().recursive(true).mode(0o700).create(&directory)?;
        let mut output = OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&unfinished)?;
        writeln!(output, "{text}")?;
        output.sync_all()?;
        fs::rename(&unfinished, file)?;
        // The directory may be new too, so its own name needs a sync.
        [directory.join(".."), directory].iter().try_for_each(|directory| File::open(directory)?.sync_all())
    };
    write().map_err(|cause| Error::io(format!("could not write {}", file.display()), &cause))
}
