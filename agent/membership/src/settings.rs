//! The settings that belong to the whole cluster, fixed when it is founded.

use std::fmt;
use std::num::NonZeroU32;

use gridiron_shared::config::{Config, DEFAULT_BACKUPS, DEFAULT_SHARDS, DEFAULT_TIME_ZONE, Secret};
use ring::pbkdf2;
use serde::{Deserialize, Serialize};

/// PostgreSQL's default.
const SCRAM_ITERATIONS: NonZeroU32 = NonZeroU32::new(4096).unwrap();

/// Tells one cluster from another, even where they share a secret. It is drawn at random at founding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClusterId(pub u64);

impl fmt::Display for ClusterId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    /// None until this node knows its cluster.
    pub cluster: Option<ClusterId>,
    pub shards: u16,
    pub time_zone: String,
    /// None while a node that was given no password waits to join. Nobody can log in then.
    pub admin: Option<ScramCredential>,
}

impl Settings {
    /// What this node would found a cluster with.
    pub(crate) fn proposed(config: &Config) -> Settings {
        Settings {
            cluster: None,
            shards: config.shards,
            time_zone: config.time_zone.clone(),
            admin: config.admin_password.as_ref().map(ScramCredential::new),
        }
    }

    /// The settings that this node was given in vain, because the cluster was founded with others.
    pub(crate) fn overruled(&self, backups: u8, config: &Config) -> Vec<&'static str> {
        let is_other_password =
            |(admin, password): (&ScramCredential, &Secret)| *admin != ScramCredential::salted(password, admin.salt);
        let differences = [
            ("shards", ![self.shards, DEFAULT_SHARDS].contains(&config.shards)),
            ("backups", ![backups, DEFAULT_BACKUPS].contains(&config.backups)),
            ("time-zone", ![&*self.time_zone, DEFAULT_TIME_ZONE].contains(&&*config.time_zone)),
            (
                "the admin password",
                self.admin.as_ref().zip(config.admin_password.as_ref()).is_some_and(is_other_password),
            ),
        ];
        differences.into_iter().filter_map(|(setting, differs)| differs.then_some(setting)).collect()
    }
}

/// What a SCRAM-SHA-256 login is checked against (RFC 5802).
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ScramCredential {
    pub salt: [u8; 16],
    pub iterations: u32,
    pub salted_password: [u8; 32],
}

impl ScramCredential {
    pub(crate) fn new(password: &Secret) -> ScramCredential {
        ScramCredential::salted(password, rand::random())
    }

    fn salted(password: &Secret, salt: [u8; 16]) -> ScramCredential {
        // As in PostgreSQL, a password that SASLprep refuses is used as it is.
        let prepared = stringprep::saslprep(password.expose()).unwrap_or(password.expose().into());
        let mut salted_password = [0; 32];
        pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, SCRAM_ITERATIONS, &salt, prepared.as_bytes(), &mut salted_password);
        ScramCredential { salt, iterations: SCRAM_ITERATIONS.get(), salted_password }
    }
}

impl fmt::Debug for ScramCredential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<credential>")
    }
}
