//! The WITH options of CREATE TABLE, which say where its rows live.

use std::collections::HashSet;

use gridiron_shared::{Error, Placement, Result, SqlState, Table, bail};

/// Options that tune Java's caches or PostgreSQL's heap. They change no answer and weaken no guarantee here.
#[rustfmt::skip]
const WITHOUT_EFFECT: &[&str] = &[
    "atomicity", "cache_group", "cache_name", "data_region", "fillfactor", "key_type", "parallelism", "value_type",
    "wrap_key", "wrap_value", "write_synchronization_mode",
];

/// Sets the table's placement, and returns the options that have no effect.
pub(super) fn apply_options<'a>(
    table: &mut Table,
    options: &'a [(String, Option<String>)],
    cluster_backups: u8,
) -> Result<Vec<&'a str>> {
    let (mut replicated, mut affinity_key, mut backups) = (false, None, 0);
    let (mut seen, mut without_effect) = (HashSet::new(), Vec::new());
    for (name, value) in options {
        let name = if name == "affinitykey" { "affinity_key" } else { name };
        if !seen.insert(name) {
            bail!(INVALID_PARAMETER_VALUE, "parameter \"{name}\" specified more than once");
        }
        let value = value.as_deref().unwrap_or_default();
        let invalid = |hint: &str| {
            let message = format!("invalid value for parameter \"{name}\": \"{value}\"");
            Error::new(SqlState::INVALID_PARAMETER_VALUE, message).with_hint(hint)
        };
        match name {
            "template" if value.eq_ignore_ascii_case("replicated") => replicated = true,
            "template" if value.eq_ignore_ascii_case("partitioned") => {}
            "template" => return Err(invalid("The templates are partitioned and replicated.")),
            "affinity_key" if value.trim().is_empty() => return Err(invalid("Name columns of the primary key.")),
            "affinity_key" => affinity_key = Some(key_columns(table, value)?),
            "backups" => backups = value.parse::<u32>().map_err(|_| invalid("Give a number of copies."))?,
            "encrypted" => return Err(Error::unsupported("an ENCRYPTED table")),
            _ if WITHOUT_EFFECT.contains(&name) => without_effect.push(name),
            _ => bail!(INVALID_PARAMETER_VALUE, "unrecognized parameter \"{name}\""),
        }
    }
    if backups > u32::from(cluster_backups) {
        bail!(
            INVALID_PARAMETER_VALUE,
            "the table asks for {backups} backups, but the cluster keeps {cluster_backups}: \
             that is set for all tables, by --backups at founding or ALTER CLUSTER SET backups"
        );
    }
    table.placement = match (replicated, affinity_key) {
        (true, Some(_)) => bail!(INVALID_TABLE_DEFINITION, "a replicated table cannot have an affinity key"),
        (true, None) => Placement::Replicated,
        (false, key) => Placement::Partitioned { affinity_key: key.unwrap_or_else(|| table.primary_key.clone()) },
    };
    Ok(without_effect)
}

/// The positions of the columns in a list such as `region, day`. Letter case counts only where it tells two apart.
fn key_columns(table: &Table, list: &str) -> Result<Vec<usize>> {
    let mut positions = Vec::new();
    for name in list.split(',').map(|name| name.trim().trim_matches('"')) {
        let exact = table.columns.iter().position(|column| column.name == name);
        let Some(position) = exact.or(table.columns.iter().position(|column| column.name.eq_ignore_ascii_case(name)))
        else {
            bail!(UNDEFINED_COLUMN, "column \"{name}\" named in affinity_key does not exist");
        };
        if !table.primary_key.contains(&position) {
            bail!(INVALID_TABLE_DEFINITION, "affinity_key column \"{name}\" must be part of the primary key");
        }
        if positions.contains(&position) {
            bail!(DUPLICATE_COLUMN, "column \"{name}\" appears twice in affinity_key");
        }
        positions.push(position);
    }
    Ok(positions)
}
