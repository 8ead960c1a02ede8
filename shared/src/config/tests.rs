//! Precedence, refusals and the example files.

use std::fs;
use std::path::Path;

use clap::{Args, Command, FromArgMatches};
use tempfile::TempDir;

use super::*;

/// Ignores the real environment, whose variables reach the flags in the end-to-end tests.
fn load(flags: &[&str], secret_variable: Option<&str>) -> Result<Config, String> {
    let command = AgentArgs::augment_args(Command::new("agent").no_binary_name(true)).mut_args(|flag| flag.env(None));
    let matches = command.try_get_matches_from(flags).map_err(|error| error.to_string())?;
    let variable = |name: &str| secret_variable.filter(|_| name == "GRIDIRON_SECRET").map(Into::into);
    Config::load_with(AgentArgs::from_arg_matches(&matches).unwrap(), variable).map_err(|error| error.to_string())
}

fn write(directory: &TempDir, name: &str, contents: impl AsRef<[u8]>) -> String {
    let path = directory.path().join(name);
    fs::write(&path, contents).unwrap();
    path.display().to_string()
}

#[test]
fn the_defaults_are_a_lone_agent_on_loopback() {
    let config = load(&[], None).unwrap();
    let addresses = [config.sql_address(), config.cluster_address(), config.http_address()].map(|at| at.to_string());
    assert_eq!(addresses, ["127.0.0.1:5433", "127.0.0.1:7433", "127.0.0.1:9433"]);
    assert_eq!((config.backups, config.shards, &*config.time_zone, config.spare), (1, 24, "UTC", false));
    assert!(config.is_lone() && config.secret.is_none());
}

#[test]
fn every_flag_is_also_a_variable_and_a_key() {
    let directory = TempDir::new().unwrap();
    let (secret, data) = (write(&directory, "secret", "s"), directory.path().display().to_string());
    let defaults = load(&[], None).unwrap();
    for flag in AgentArgs::augment_args(Command::new("agent")).get_arguments() {
        let key = flag.get_long().unwrap();
        assert_eq!(flag.get_env().unwrap(), &*format!("GRIDIRON_{}", key.to_uppercase().replace('-', "_")));
        let (value, is_quoted) = match key {
            "config" => continue,
            "spare" => ("true", false),
            "sql-port" | "cluster-port" | "http-port" | "backups" | "shards" | "replace-after" => ("5", false),
            "memory-limit" => ("1GiB", true),
            "data-dir" => (&*data, true),
            "secret-file" | "admin-password-file" => (&*secret, true),
            _ => ("192.0.2.1", true),
        };
        let from_flag = load(&[&format!("--{key}={value}")], None).unwrap();
        assert_ne!(from_flag, defaults, "{key}");
        for key in [key, &key.replace('-', "_")] {
            let line = if is_quoted { format!("{key} = {value:?}") } else { format!("{key} = {value}") };
            assert_eq!(load(&["--config", &write(&directory, "file", line)], None).unwrap(), from_flag);
        }
    }
}

#[test]
fn flags_come_before_variables_and_the_file() {
    let directory = TempDir::new().unwrap();
    let flag_secret = write(&directory, "flag", "from the flag");
    write(&directory, "key", "from the key");
    let file = write(&directory, "file", "shards = 3\nbackups = 2\nspare = true\njoin = ['a']\nsecret-file = 'key'");
    let config = load(&["--config", &file, "--shards", "4", "--spare=false", "--join", ""], None).unwrap();
    assert_eq!((config.shards, config.backups, config.spare, config.is_lone()), (4, 2, false, true));

    let secret = |flags: &[&str], variable| load(flags, variable).unwrap().secret.unwrap().expose().to_owned();
    assert_eq!(secret(&["--config", &file], Some("")), "from the key");
    assert_eq!(secret(&["--config", &file], Some("from the variable")), "from the variable");
    assert_eq!(secret(&["--config", &file, "--secret-file", &flag_secret], Some("other")), "from the flag");
}

#[test]
fn files_read_the_same_from_any_editor() {
    let directory = TempDir::new().unwrap();
    let utf16 = |text: &str| format!("\u{feff}{text}\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let savings: [fn(&str) -> Vec<u8>; 4] = [
        |text| text.into(),
        |text| format!("{text}\n").into(),
        |text| format!("\u{feff}{text}\n\n").replace('\n', "\r\n").into(),
        utf16,
    ];
    for save in savings {
        write(&directory, "secret", save(" sécret "));
        let file = write(&directory, "file", save("name = 'n1' # a comment\nsecret-file = 'secret'"));
        let config = load(&["--config", &file], None).unwrap();
        assert!(!format!("{config:?}").contains("sécret"));
        assert_eq!((config.name.unwrap().as_str(), config.secret.unwrap().expose()), ("n1", " sécret "));
    }
}

#[test]
fn lists_take_names_and_addresses_with_or_without_ports() {
    let flags =
        ["--cluster-port", "70", "--join", "a, b.example:1,::1,[::2],[::3]:3,192.0.2.1,", "--founders", "b,a,b"];
    let config = load(&flags, None).unwrap();
    let join: Vec<_> = config.join.iter().map(Address::to_string).collect();
    assert_eq!(join, ["a:70", "b.example:1", "[::1]:70", "[::2]:70", "[::3]:3", "192.0.2.1:70"]);
    assert_eq!(config.founders, ["a", "b"]);
}

#[test]
fn bad_settings_are_refused_with_the_cause() {
    let directory = TempDir::new().unwrap();
    write(&directory, "blank", " \r\n");
    write(&directory, "binary", [0xc3, 0x28]);
    write(&directory, "long", vec![b'a'; limits::MAX_CONFIG_FILE_BYTES as usize + 1]);
    let cases = [
        ("shard = 3", "unknown field `shard`"),
        ("config = 'other'", "unknown field `config`"),
        ("shards = ", "line 1"),
        ("shards = 'many'", "expected u16"),
        ("shards = 0", "shards must be from 1 to 1024"),
        ("backups = 8", "backups must be from 0 to 7"),
        ("sql-port = 0", "sql-port must be from 1"),
        ("sql-port = 9433", "sql-port and http-port are both 9433"),
        ("listen = 'localhost'", "invalid IP address"),
        ("advertise = '0.0.0.0'", "that other nodes can reach"),
        ("join = 3", "a string or an array"),
        ("join = ['a:b']", "join: \"a:b\" is not HOST"),
        ("join = 'a:70000'", "is not HOST"),
        ("name = \"a\\u001b[0m\"", r#"name: "a\u{1b}[0m" must be"#),
        ("founders = ['a b']", "founders: \"a b\" must be"),
        ("memory-limit = 'much'", "memory-limit"),
        ("memory-limit = 512", "at least 16MiB"),
        ("secret-file = 'absent'", "absent cannot be read"),
        ("secret-file = 'blank'", "blank is empty"),
        ("secret-file = 'binary'", "binary is not UTF-8"),
        ("admin-password-file = 'long'", "long is longer than"),
    ];
    for (line, cause) in cases {
        let error = load(&["--config", &write(&directory, "file", line)], None).unwrap_err();
        assert!(error.contains(cause), "{line}: {error}");
    }
}

#[test]
fn the_examples_load_with_and_without_their_optional_lines() {
    let directory = TempDir::new().unwrap();
    write(&directory, "secret", "s");
    write(&directory, "admin-password", "p");
    for name in ["single-node.toml", "cluster.toml", "spare.toml"] {
        let text = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../configs").join(name)).unwrap();
        let every_line = text.replace("\n#", "\n").replace("\n ", "\n# ");
        assert_ne!(every_line, text);
        for text in [text, every_line] {
            let config = load(&["--config", &write(&directory, name, text)], None).unwrap();
            assert_eq!(config.is_lone(), name == "single-node.toml");
        }
    }
}
