//! Creating a store, and opening one. Every copy starts cold, so a restart and a failover heat a shard the same way.

use std::collections::{BTreeMap, BTreeSet};

use gridiron_shared::{Error, Result, STORE_FILE, ShardId, SqlState};

use crate::files::{Magic, after_header, could_not, damaged, header, remove_durably, write_whole};
use crate::history::{Entry, Manifest, manifest_path};
use crate::kept;
use crate::log::{self, Log};
use crate::store::Store;

/// Begins [`STORE_FILE`], which is written last when a store is created. With that file, a missing log or shard is
/// damage rather than a fresh start.
const MAGIC: &Magic = b"GRIDSTOR";

impl Store {
    fn has_marker(&self) -> Result<bool> {
        Ok(self.files().list(".").map_err(could_not("list", "."))?.iter().any(|name| name == STORE_FILE))
    }

    /// Opens the store, and says whether there is one. After XX001, [`Store::create`] can start it afresh.
    pub fn recover(&self) -> Result<bool> {
        let (files, paths) = (self.files(), kept::list(self.files())?);
        if !self.has_marker()? {
            if log::is_used(files)? || paths.iter().any(|path| path.ends_with(".arena")) {
                return Err(damaged(STORE_FILE, "it is missing, though there are rows"));
            }
            return Ok(false);
        }
        let marker = files.map(STORE_FILE).map_err(could_not("read", STORE_FILE))?;
        after_header(STORE_FILE, &marker, MAGIC).map_err(|mut error| {
            // Another version's files are not damage, and must never be replaced as if they were.
            if marker.starts_with(MAGIC) && marker.len() == header(MAGIC).len() {
                error.state = SqlState::FEATURE_NOT_SUPPORTED;
            }
            error
        })?;
        // A killed process may have renamed files without making their names durable.
        self.make_directories()?;

        let shards: BTreeSet<_> = paths.iter().filter_map(|path| kept::shard_of_file(path)).collect();
        let paths: BTreeSet<_> = paths.into_iter().collect();
        let whole = shards.into_iter().filter(|&shard| paths.contains(&manifest_path(shard)));
        let mut manifests =
            whole.map(|shard| Ok((shard, Manifest::read(files, shard)?))).collect::<Result<BTreeMap<_, _>>>()?;
        let positions: BTreeSet<_> = manifests.values().map(|manifest| manifest.position).collect();
        let needed = positions.first().zip(positions.last()).map(|(first, last)| *first..*last);
        let log = Log::recover(self.shelf.files.clone(), needed, |position, payload| {
            Entry::in_record(payload)?.into_iter().try_for_each(|entry| {
                manifests.get_mut(&entry.shard).map_or(Ok(()), |manifest| manifest.extend(position, entry))
            })
        })?;
        for (&shard, manifest) in &manifests {
            let named = manifest.entries.iter().flat_map(|entry| &entry.arenas);
            let mut arenas = manifest.image.arenas.iter().chain(named).map(|arena| arena.path(shard));
            arenas.find(|path| !paths.contains(path)).map_or(Ok(()), |path| Err(damaged(&path, "it is missing")))?;
        }
        manifests.iter().for_each(|(&shard, manifest)| self.kept(shard).state.lock().begin_at(manifest));
        self.log.get_or_init(|| log);
        Ok(true)
    }

    fn make_directories(&self) -> Result<()> {
        [log::DIRECTORY, kept::DIRECTORY, "."].into_iter().try_for_each(|directory| {
            let made = self.files().create_directory(directory).and_then(|()| self.files().sync_directory(directory));
            made.map_err(could_not("make", directory))
        })
    }

    /// Makes a new store with these shards, all empty. Of an earlier store only the arenas stay, so that they need
    /// not be fetched again.
    pub fn create(&self, shards: &[ShardId]) -> Result<()> {
        let files = self.files();
        if self.has_marker()? {
            remove_durably(files, STORE_FILE)?;
        }
        self.make_directories()?;
        let logs = files.list(log::DIRECTORY).map_err(could_not("list", log::DIRECTORY))?;
        let earlier = logs.iter().map(|name| format!("{}/{name}", log::DIRECTORY)).chain(kept::list(files)?);
        earlier.filter(|path| !path.ends_with(".arena")).try_for_each(|path| remove_durably(files, &path))?;
        let log = Log::create(self.shelf.files.clone())?;
        for &shard in shards {
            Manifest::default().write(files, shard)?;
            self.kept(shard).state.lock().begin_at(&Manifest::default());
        }
        write_whole(files, STORE_FILE, |file| file.write_at(&header(MAGIC), 0))?;
        self.log.set(log).map_err(|_| Error::internal("the store was created twice"))
    }
}
