//! PostgreSQL's password file, `~/.pgpass`.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::{env, fs};

use crate::printable::note;

#[derive(Clone, Default)]
pub struct PasswordFile(String);

impl PasswordFile {
    /// As in psql, a missing file is empty, and one that others can read is ignored with a warning.
    pub fn read() -> PasswordFile {
        let path = env::var_os("PGPASSFILE").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".pgpass")));
        let Some((path, metadata)) = path.and_then(|path| fs::metadata(&path).ok().map(|found| (path, found))) else {
            return PasswordFile::default();
        };
        if metadata.is_file() && metadata.permissions().mode() & 0o077 != 0 {
            note(format_args!("warning: {} is ignored, since others can read it; chmod it to 0600", path.display()));
            return PasswordFile::default();
        }
        PasswordFile(String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned())
    }

    /// The password on the first line that matches this host, port, database and user.
    pub fn find(&self, wanted: [&str; 4]) -> Option<String> {
        self.0.lines().filter(|line| !line.starts_with('#')).find_map(|mut line| {
            for wanted in wanted {
                let is_any = line.starts_with("*:");
                let (field, rest) = next_field(line);
                line = rest.filter(|_| is_any || field == wanted)?;
            }
            Some(next_field(line).0)
        })
    }
}

/// The text up to the first colon that has no backslash before it, and what follows that colon.
fn next_field(line: &str) -> (String, Option<&str>) {
    let mut field = String::new();
    let mut characters = line.chars();
    while let Some(character) = characters.next() {
        match character {
            ':' => return (field, Some(characters.as_str())),
            '\\' => field.push(characters.next().unwrap_or('\\')),
            _ => field.push(character),
        }
    }
    (field, None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_matching_line_wins() {
        let file = PasswordFile(
            "#*:*:*:*:no\nshort:1\n\\:\\:1:5433:*:admin:a\\:b\\\\\r\n\\*:*:*:*:star\n*:*:*:admin:any\n".into(),
        );
        assert_eq!(file.find(["::1", "5433", "gridiron", "admin"]).as_deref(), Some("a:b\\"));
        assert_eq!(file.find(["short", "1", "gridiron", "admin"]).as_deref(), Some("any"));
        assert_eq!(file.find(["host", "1", "gridiron", "other"]), None);
    }
}
