//! An agent's settings. Each comes from a flag, else a `GRIDIRON_*` variable, else the TOML file, else its default.

mod args;
mod host;
pub mod limits;
#[cfg(test)]
mod tests;
mod values;

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

pub use args::AgentArgs;
pub use host::host_name;
use limits::{MAX_BACKUPS, MIN_MEMORY_LIMIT_BYTES};
pub use values::{Address, Secret, check_label};

use crate::limits::MAX_SHARDS;
use crate::{Result, bail};

pub const DEFAULT_SQL_PORT: u16 = 5433;
pub const DEFAULT_CLUSTER_PORT: u16 = 7433;
pub const DEFAULT_HTTP_PORT: u16 = 9433;
pub const DEFAULT_BACKUPS: u8 = 1;
pub const DEFAULT_SHARDS: u16 = 24;
pub const DEFAULT_TIME_ZONE: &str = "UTC";
pub const DEFAULT_REPLACE_AFTER_SECONDS: u32 = 20;

/// The settings after merging and checking.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Config {
    pub data_dir: PathBuf,
    /// With none, a node keeps the name that its data directory holds, or is named after its host.
    pub name: Option<String>,
    pub listen: IpAddr,
    /// Where other nodes find this one's cluster port.
    pub advertise: Address,
    pub sql_port: u16,
    pub cluster_port: u16,
    pub http_port: u16,
    pub join: Vec<Address>,
    /// Sorted, with no repeats.
    pub founders: Vec<String>,
    pub spare: bool,
    pub zone: Option<String>,
    pub backups: u8,
    pub shards: u16,
    pub time_zone: String,
    /// It counts while this node leads.
    pub replace_after: Duration,
    pub memory_limit_bytes: u64,
    pub secret: Option<Secret>,
    pub admin_password: Option<Secret>,
}

impl Config {
    /// Merges the flags and variables in `args` with the file that they name, and reads the secrets.
    pub fn load(args: AgentArgs) -> Result<Config> {
        Config::load_with(args, |name| std::env::var_os(name))
    }

    fn load_with(args: AgentArgs, variable: impl Fn(&str) -> Option<std::ffi::OsString>) -> Result<Config> {
        let file = args.config.as_deref().map(AgentArgs::from_file).transpose()?.unwrap_or_default();
        let secret = |given: Option<PathBuf>, name: &str, in_file: Option<PathBuf>| match (
            given,
            variable(name).filter(|value| !value.is_empty()),
            in_file,
        ) {
            (Some(path), ..) | (None, None, Some(path)) => Secret::from_file(&path).map(Some),
            (None, Some(value), _) => Secret::from_variable(name, value).map(Some),
            (None, None, None) => Ok(None),
        };
        let listen = args.listen.or(file.listen).unwrap_or(Ipv4Addr::LOCALHOST.into());
        let cluster_port = args.cluster_port.or(file.cluster_port).unwrap_or(DEFAULT_CLUSTER_PORT);
        let own_host = || if listen.is_unspecified() { host_name() } else { listen.to_string() };
        let advertise = filled(args.advertise).or(filled(file.advertise)).unwrap_or_else(own_host);
        let join = items(args.join.or(file.join));
        let mut founders = items(args.founders.or(file.founders));
        founders.sort();
        founders.dedup();
        let replace_after = args.replace_after.or(file.replace_after).unwrap_or(DEFAULT_REPLACE_AFTER_SECONDS);
        let memory_limit = args.memory_limit.or(file.memory_limit);
        let config = Config {
            data_dir: args.data_dir.or(file.data_dir).unwrap_or_else(|| "gridiron-data".into()),
            name: filled(args.name).or(filled(file.name)),
            listen,
            advertise: Address::parse("advertise", &advertise, cluster_port)?,
            sql_port: args.sql_port.or(file.sql_port).unwrap_or(DEFAULT_SQL_PORT),
            cluster_port,
            http_port: args.http_port.or(file.http_port).unwrap_or(DEFAULT_HTTP_PORT),
            join: join.iter().map(|text| Address::parse("join", text, cluster_port)).collect::<Result<_>>()?,
            founders,
            spare: args.spare.or(file.spare).unwrap_or(false),
            zone: filled(args.zone).or(filled(file.zone)),
            backups: args.backups.or(file.backups).unwrap_or(DEFAULT_BACKUPS),
            shards: args.shards.or(file.shards).unwrap_or(DEFAULT_SHARDS),
            time_zone: filled(args.time_zone).or(filled(file.time_zone)).unwrap_or(DEFAULT_TIME_ZONE.into()),
            replace_after: Duration::from_secs(replace_after.into()),
            memory_limit_bytes: memory_limit.map_or_else(host::default_memory_limit_bytes, |size| size.as_u64()),
            secret: secret(args.secret_file, "GRIDIRON_SECRET", file.secret_file)?,
            admin_password: secret(args.admin_password_file, "GRIDIRON_ADMIN_PASSWORD", file.admin_password_file)?,
        };
        config.check()?;
        Ok(config)
    }

    fn check(&self) -> Result<()> {
        self.name.iter().try_for_each(|name| check_label("name", name))?;
        self.zone.iter().try_for_each(|zone| check_label("zone", zone))?;
        self.founders.iter().try_for_each(|name| check_label("founders", name))?;
        if !(1..=MAX_SHARDS).contains(&self.shards) {
            bail!(CONFIG_FILE_ERROR, "shards must be from 1 to {MAX_SHARDS}, not {}", self.shards);
        }
        if self.backups > MAX_BACKUPS {
            bail!(CONFIG_FILE_ERROR, "backups must be from 0 to {MAX_BACKUPS}, not {}", self.backups);
        }
        if self.memory_limit_bytes < MIN_MEMORY_LIMIT_BYTES {
            let (least, given) = (MIN_MEMORY_LIMIT_BYTES >> 20, self.memory_limit_bytes);
            bail!(CONFIG_FILE_ERROR, "memory-limit must be at least {least}MiB, not {given} bytes");
        }
        let ports = [("sql-port", self.sql_port), ("cluster-port", self.cluster_port), ("http-port", self.http_port)];
        for (position, (key, port)) in ports.into_iter().enumerate() {
            if port == 0 {
                bail!(CONFIG_FILE_ERROR, "{key} must be from 1 to 65535, not 0");
            }
            if let Some((other, _)) = ports[..position].iter().find(|(_, taken)| *taken == port) {
                bail!(CONFIG_FILE_ERROR, "{other} and {key} are both {port}");
            }
        }
        if self.advertise.host.parse().is_ok_and(|ip: IpAddr| ip.is_unspecified()) {
            bail!(CONFIG_FILE_ERROR, "advertise must be an address that other nodes can reach, not {}", self.advertise);
        }
        Ok(())
    }

    /// Whether an empty agent founds a cluster of one.
    pub fn is_lone(&self) -> bool {
        self.join.is_empty() && self.founders.is_empty()
    }

    pub fn sql_address(&self) -> SocketAddr {
        SocketAddr::new(self.listen, self.sql_port)
    }

    pub fn cluster_address(&self) -> SocketAddr {
        SocketAddr::new(self.listen, self.cluster_port)
    }

    pub fn http_address(&self) -> SocketAddr {
        SocketAddr::new(self.listen, self.http_port)
    }
}

/// An empty variable, as a template leaves it, counts as not given.
fn filled(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.is_empty())
}

fn items(list: Option<Vec<String>>) -> Vec<String> {
    let items = list.iter().flatten().flat_map(|item| item.split(','));
    items.map(str::trim).filter(|item| !item.is_empty()).map(str::to_owned).collect()
}
