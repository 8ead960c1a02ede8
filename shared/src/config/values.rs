//! The kinds of value that settings hold: addresses, labels, secrets and the text files that they come in.

use std::ffi::OsString;
use std::fmt;
use std::fs::File;
use std::io::Read;
use std::net::{IpAddr, SocketAddr};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::limits::MAX_CONFIG_FILE_BYTES;
use crate::limits::MAX_IDENTIFIER_BYTES;
use crate::{Error, Result, SqlState, bail};

/// A host, by name or IP address, and a port.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

impl Address {
    /// Reads `HOST[:PORT]` as the value of the setting `key`.
    pub(super) fn parse(key: &str, text: &str, default_port: u16) -> Result<Address> {
        let unbracketed = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text);
        let address = if let Ok(ip) = unbracketed.parse::<IpAddr>() {
            Some(SocketAddr::new(ip, default_port).into())
        } else if let Ok(socket) = text.parse::<SocketAddr>() {
            Some(socket.into())
        } else {
            let (host, port) =
                text.split_once(':').map_or((text, Ok(default_port)), |(host, port)| (host, port.parse()));
            let is_name = !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
            port.ok().filter(|_| is_name).map(|port| Address { host: host.to_owned(), port })
        };
        match address {
            Some(address) if address.port != 0 => Ok(address),
            _ => bail!(CONFIG_FILE_ERROR, "{key}: {text:?} is not HOST or HOST:PORT"),
        }
    }
}

impl From<SocketAddr> for Address {
    fn from(socket: SocketAddr) -> Address {
        Address { host: socket.ip().to_string(), port: socket.port() }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Address { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

/// Checks a node's name or zone. These appear in lists, logs and terminals, so they hold nothing that needs quoting.
pub fn check_label(key: &str, label: &str) -> Result<()> {
    let is_plain = label.chars().all(|c| c.is_alphanumeric() || "-._:/".contains(c));
    if !is_plain || !(1..=MAX_IDENTIFIER_BYTES).contains(&label.len()) {
        bail!(
            CONFIG_FILE_ERROR,
            "{key}: {label:?} must be 1 to {MAX_IDENTIFIER_BYTES} bytes of letters, digits and -._:/"
        );
    }
    Ok(())
}

/// A credential, which debug output does not show.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    /// Keeps `text` without the marks that editors add: a byte order mark, carriage returns and final line breaks.
    fn clean(source: impl fmt::Display, text: &str) -> Result<Secret> {
        let text = text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).replace("\r\n", "\n");
        if text.trim().is_empty() {
            bail!(CONFIG_FILE_ERROR, "{source} is empty");
        }
        Ok(Secret(text))
    }

    pub fn from_file(path: &Path) -> Result<Secret> {
        Secret::clean(path.display(), &read_text(path)?)
    }

    pub(super) fn from_variable(name: &str, value: OsString) -> Result<Secret> {
        match value.to_str() {
            Some(text) => Secret::clean(name, text),
            None => bail!(CONFIG_FILE_ERROR, "{name} is not UTF-8 text"),
        }
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl From<String> for Secret {
    fn from(text: String) -> Secret {
        Secret(text)
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<secret>")
    }
}

/// Reads a small text file: UTF-8, or UTF-16 where a byte order mark says so.
pub(super) fn read_text(path: &Path) -> Result<String> {
    let invalid = |cause: String| Error::new(SqlState::CONFIG_FILE_ERROR, format!("{} {cause}", path.display()));
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_CONFIG_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|cause| invalid(format!("cannot be read: {cause}")))?;
    if bytes.len() as u64 > MAX_CONFIG_FILE_BYTES {
        return Err(invalid(format!("is longer than {MAX_CONFIG_FILE_BYTES} bytes")));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        (.., true) => Err(invalid("is not UTF-8 text".into())),
    }
}
