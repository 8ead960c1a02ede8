//! The settings as given. One struct is the flags, the variables and the file's keys, so the three cannot drift apart.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use clap::builder::BoolishValueParser;
use serde::{Deserialize, Deserializer};

use super::values::read_text;
use crate::{Error, Result, SqlState};

/// The arguments of `gridiron agent`.
#[derive(Clone, Debug, Default, clap::Args, Deserialize)]
#[command(about = None, long_about = None)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct AgentArgs {
    /// A TOML file of settings, with these flags' names as its keys
    #[arg(long, env = "GRIDIRON_CONFIG", value_name = "FILE")]
    #[serde(skip)]
    pub config: Option<PathBuf>,

    /// Where this node keeps its identity and data [default: gridiron-data]
    #[arg(long, env = "GRIDIRON_DATA_DIR", value_name = "DIR")]
    #[serde(alias = "data_dir")]
    pub data_dir: Option<PathBuf>,

    /// This node's name, unique in the cluster [default: after the host]
    #[arg(long, env = "GRIDIRON_NAME")]
    pub name: Option<String>,

    /// The address that every port binds [default: 127.0.0.1]
    #[arg(long, env = "GRIDIRON_LISTEN", value_name = "IP")]
    pub listen: Option<IpAddr>,

    /// Where other nodes reach this one [default: the listen address]
    #[arg(long, env = "GRIDIRON_ADVERTISE", value_name = "HOST[:PORT]")]
    pub advertise: Option<String>,

    /// The port for PostgreSQL clients [default: 5433]
    #[arg(long, env = "GRIDIRON_SQL_PORT", value_name = "PORT")]
    #[serde(alias = "sql_port")]
    pub sql_port: Option<u16>,

    /// The port for other nodes [default: 7433]
    #[arg(long, env = "GRIDIRON_CLUSTER_PORT", value_name = "PORT")]
    #[serde(alias = "cluster_port")]
    pub cluster_port: Option<u16>,

    /// The port for /health, /ready and /metrics [default: 9433]
    #[arg(long, env = "GRIDIRON_HTTP_PORT", value_name = "PORT")]
    #[serde(alias = "http_port")]
    pub http_port: Option<u16>,

    /// Cluster ports of other nodes; this node's own may be among them
    #[arg(long, env = "GRIDIRON_JOIN", value_name = "HOST[:PORT],...")]
    #[serde(deserialize_with = "one_or_many")]
    pub join: Option<Vec<String>>,

    /// The nodes that found the cluster, once all of them are present and empty
    #[arg(long, env = "GRIDIRON_FOUNDERS", value_name = "NAME,...")]
    #[serde(deserialize_with = "one_or_many")]
    pub founders: Option<Vec<String>>,

    /// Hold no primaries; counts at the first join
    #[arg(long, env = "GRIDIRON_SPARE", value_name = "BOOL", value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, default_missing_value = "true", hide_possible_values = true)]
    pub spare: Option<bool>,

    /// The rack or site whose nodes may fail together
    #[arg(long, env = "GRIDIRON_ZONE", value_name = "LABEL")]
    pub zone: Option<String>,

    /// Copies of each shard besides its primary; counts at founding [default: 1]
    #[arg(long, env = "GRIDIRON_BACKUPS", value_name = "COUNT")]
    pub backups: Option<u8>,

    /// The number of shards; counts at founding [default: 24]
    #[arg(long, env = "GRIDIRON_SHARDS", value_name = "COUNT")]
    pub shards: Option<u16>,

    /// The time zone that connections start in; counts at founding [default: UTC]
    #[arg(long, env = "GRIDIRON_TIME_ZONE", value_name = "ZONE")]
    #[serde(alias = "time_zone")]
    pub time_zone: Option<String>,

    /// How long a node may be down before its shards go to a spare or the survivors [default: 20]
    #[arg(long, env = "GRIDIRON_REPLACE_AFTER", value_name = "SECONDS")]
    #[serde(alias = "replace_after")]
    pub replace_after: Option<u32>,

    /// The memory that this node may use, such as 8GiB [default: 80% of the machine's]
    #[arg(long, env = "GRIDIRON_MEMORY_LIMIT", value_name = "SIZE")]
    #[serde(alias = "memory_limit")]
    pub memory_limit: Option<ByteSize>,

    /// A file holding the secret that all nodes share; or set GRIDIRON_SECRET
    #[arg(long, env = "GRIDIRON_SECRET_FILE", value_name = "FILE")]
    #[serde(alias = "secret_file")]
    pub secret_file: Option<PathBuf>,

    /// A file holding the first password of the user admin; or set GRIDIRON_ADMIN_PASSWORD
    #[arg(long, env = "GRIDIRON_ADMIN_PASSWORD_FILE", value_name = "FILE")]
    #[serde(alias = "admin_password_file")]
    pub admin_password_file: Option<PathBuf>,
}

impl AgentArgs {
    /// Reads a TOML file. Its relative paths start at its own directory, so it means the same wherever it is used.
    pub(super) fn from_file(path: &Path) -> Result<AgentArgs> {
        let text = read_text(path)?;
        let invalid = |cause| Error::new(SqlState::CONFIG_FILE_ERROR, format!("{}: {cause}", path.display()));
        let mut file: AgentArgs = toml::from_str(&text).map_err(invalid)?;
        let paths = [&mut file.data_dir, &mut file.secret_file, &mut file.admin_password_file];
        for given in paths.into_iter().flatten() {
            *given = path.with_file_name("").join(&given);
        }
        Ok(file)
    }
}

/// Takes a list as a TOML array, or as one string with commas like the flag.
fn one_or_many<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<String>>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a string or an array of strings")]
    enum List {
        One(String),
        Many(Vec<String>),
    }
    Ok(Some(match List::deserialize(deserializer)? {
        List::One(item) => vec![item],
        List::Many(items) => items,
    }))
}
