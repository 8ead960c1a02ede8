//! Creating a store, and opening one: each shard's manifest, then the log since.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use gridiron_shared::{Error, Result, ShardId};
use parking_lot::{Mutex, RwLock};

use crate::files::{FileSystem, Magic, after_header, could_not, damaged, header, write_whole};
use crate::log::{self, Log, Position};
use crate::shard::{self, Change, Entry, Kept, Loader, Manifest, Shard};
use crate::store::Store;

/// Written last when a store is created. With it, a missing log or shard is damage rather than a fresh start.
const MARKER: &str = gridiron_shared::STORE_FILE;
const MAGIC: &Magic = b"GRIDSTOR";

impl Store {
    /// Recovers the store, if there is one. Otherwise it writes nothing until [`Store::create`].
    pub fn open(files: Arc<dyn FileSystem>) -> Result<Store> {
        let store = Store {
            files,
            log: OnceLock::new(),
            shards: RwLock::default(),
            upkeep: Mutex::new(()),
            checkpoint_owed: Default::default(),
            failure: OnceLock::new(),
        };
        if store.files.list(".").map_err(could_not("list", "."))?.iter().any(|name| name == MARKER) {
            store.recover()?;
        } else if log::is_used(&*store.files)?
            || shard::list(&*store.files)?.iter().any(|name| name.ends_with(".arena"))
        {
            return Err(damaged(MARKER, "it is missing, though there are rows"));
        }
        Ok(store)
    }

    pub fn is_created(&self) -> bool {
        self.log.get().is_some()
    }

    /// Makes a new store with these shards, all empty.
    pub fn create(&self, shards: &[ShardId]) -> Result<()> {
        let files = &*self.files;
        for directory in [log::DIRECTORY, shard::DIRECTORY] {
            files
                .create_directory(directory)
                .and_then(|()| files.sync_directory("."))
                .map_err(could_not("make", directory))?;
        }
        let log = Log::create(self.files.clone())?;
        let manifest = Manifest::default().encode();
        for &id in shards {
            write_whole(files, &shard::manifest_path(id), |file| file.write_at(&manifest, 0))?;
            self.shards.write().insert(id, Kept::new(Shard::empty(id), shard::last_arena(&[], id)));
        }
        write_whole(files, MARKER, |file| file.write_at(&header(MAGIC), 0))?;
        self.log.set(log).map_err(|_| Error::internal("the store was created twice"))
    }

    fn recover(&self) -> Result<()> {
        let files = &*self.files;
        after_header(MARKER, &files.map(MARKER).map_err(could_not("read", MARKER))?, MAGIC)?;
        // A killed process may have renamed files without making their names durable.
        for directory in [".", log::DIRECTORY, shard::DIRECTORY] {
            files.sync_directory(directory).map_err(could_not("sync", directory))?;
        }
        let names = shard::list(files)?;
        let mut loader = Loader::new(files);
        let mut shards = BTreeMap::<ShardId, (Position, Shard)>::new();
        for id in names.iter().filter(|name| name.ends_with(".manifest")).filter_map(|name| shard::shard_of_file(name))
        {
            let path = shard::manifest_path(id);
            let manifest = Manifest::decode(&path, &files.map(&path).map_err(could_not("read", &path))?)?;
            shards.insert(id, (manifest.position, loader.shard(id, manifest)?));
        }

        let positions: BTreeSet<_> = shards.values().map(|(position, _)| *position).collect();
        let needed = positions.first().zip(positions.last()).map(|(first, last)| *first..*last);
        let log = Log::recover(self.files.clone(), needed, |position, payload| {
            for entry in postcard::from_bytes::<Vec<Entry>>(payload).map_err(|cause| damaged(log::DIRECTORY, cause))? {
                let Some((_, shard)) = shards.get_mut(&entry.shard).filter(|(from, _)| *from <= position) else {
                    continue;
                };
                let committed =
                    if let Change::Commit { transaction, .. } = entry.change { Some(transaction) } else { None };
                shard.apply(entry, &mut loader)?;
                committed.map_or(Ok(()), |transaction| shard.publish(transaction))?;
            }
            Ok(())
        })?;

        for (id, (_, mut shard)) in shards {
            // Files that nothing uses are left by a load that never committed.
            let used: BTreeSet<_> = shard.arenas().map(|arena| arena.id).collect();
            shard.untidy |= names.iter().filter(|name| shard::shard_of_file(name) == Some(id)).count() > used.len() + 1;
            self.shards.write().insert(id, Kept::new(shard, shard::last_arena(&names, id)));
        }
        self.log.get_or_init(|| log);
        Ok(())
    }
}
