//! `gridiron.locate(table, key...)`: the name of the node that holds an affinity key.

use gridiron_cluster::ClusterMap;
use gridiron_functions::{Coercion, Environment, Typed};
use gridiron_shared::{Result, Table, bail};

pub(super) fn locate(table: &Table, key: Vec<Typed>, map: &ClusterMap, environment: &Environment) -> Result<Typed> {
    let name = &table.name;
    // Every node has a replicated table's rows, and the primary is the one that orders their writers.
    let (columns, shards) = match table.is_replicated() {
        true => (table.primary_key.as_slice(), std::slice::from_ref(&map.replicated)),
        false => (table.affinity_key(), map.shards.as_slice()),
    };
    if columns.is_empty() {
        bail!(INVALID_PARAMETER_VALUE, "table \"{name}\" has no key, so a row may be on any node");
    }
    if key.len() != columns.len() {
        let names = crate::names::column_names(table, columns);
        bail!(
            INVALID_PARAMETER_VALUE,
            "gridiron.locate needs a value for each column of the key of \"{name}\": {names}"
        );
    }
    let cast = |(value, &column): (Typed, &usize)| {
        environment.cast(value, &table.columns[column].sql_type, Coercion::Assignment)
    };
    let key = key.into_iter().zip(columns).map(cast).collect::<Result<_>>()?;
    Ok(gridiron_exchange::locate(key, shards.iter().map(|shard| map.name_of(shard.primary)).collect()))
}
