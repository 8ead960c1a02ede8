//! A disk in memory that loses what was not synced, as a power cut does. The store's tests and the simulator use it.
//!
//! It promises what POSIX does and no more: a file's bytes are durable once it is synced, a name once its directory
//! is, and a rename happens whole. Each unsynced sector and each unsynced change of name survives or not by itself.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};

use bytes::Bytes;
use parking_lot::Mutex;
use rand::{Rng, RngExt};
use rkyv::util::AlignedVec;

use crate::files::{File, FileSystem};

const SECTOR_BYTES: usize = 512;

/// Reserved room shows as no more zeros than this, so that a log's megabytes of slack cost nothing.
const SHOWN_RESERVE_BYTES: usize = 4 * SECTOR_BYTES;

#[derive(Default)]
struct Faults {
    /// While positive, the changes left before the power fails. It stays at -1 after that.
    fuse: AtomicI64,
    full: AtomicBool,
    skips_syncs: AtomicBool,
}

impl Faults {
    fn change(&self) -> io::Result<()> {
        let burn = |left: i64| Some(if left == 1 { -1 } else { left - i64::from(left > 1) });
        match self.fuse.fetch_update(Ordering::SeqCst, Ordering::SeqCst, burn) {
            Ok(1 | -1) => Err(io::Error::other("the power is off")),
            _ => Ok(()),
        }
    }
}

#[derive(Default)]
struct Contents {
    written: Vec<u8>,
    synced: Vec<u8>,
    /// Covers every byte that has changed since the last sync.
    unsynced: Option<Range<usize>>,
    /// Writes below this need no new room.
    room: usize,
}

impl Contents {
    fn touch(&mut self, range: Range<usize>) {
        let before = self.unsynced.take().unwrap_or(range.clone());
        self.unsynced = Some(before.start.min(range.start)..before.end.max(range.end));
    }

    fn resize(&mut self, length: usize) {
        self.touch(length.min(self.written.len())..length.max(self.written.len()));
        self.written.resize(length, 0);
    }

    fn after_power_cut(&self, random: &mut impl Rng) -> Contents {
        let mut bytes = self.synced.clone();
        if let Some(unsynced) = self.unsynced.as_ref().filter(|_| random.random_ratio(2, 3)) {
            bytes.resize(self.written.len(), 0);
            let share = if random.random() { 0.5 } else { 1.0 };
            let sectors = bytes.chunks_mut(SECTOR_BYTES).zip(self.written.chunks(SECTOR_BYTES));
            let changed = sectors.take(unsynced.end.div_ceil(SECTOR_BYTES)).skip(unsynced.start / SECTOR_BYTES);
            changed.filter(|_| random.random_bool(share)).for_each(|(old, new)| old.copy_from_slice(new));
        }
        Contents { room: bytes.len(), written: bytes.clone(), synced: bytes, unsynced: None }
    }
}

struct SimulatedFile {
    faults: Arc<Faults>,
    contents: Mutex<Contents>,
}

type Names = BTreeMap<String, Arc<SimulatedFile>>;

/// A creation, a removal, or both at once for a rename.
struct NameChange {
    removed: Option<String>,
    added: Option<(String, Arc<SimulatedFile>)>,
}

impl NameChange {
    fn apply(&self, names: &mut Names) {
        self.removed.iter().for_each(|path| _ = names.remove(path));
        names.extend(self.added.clone());
    }

    fn is_in(&self, directory: &str) -> bool {
        let path = self.added.as_ref().map(|(path, _)| path).or(self.removed.as_ref());
        path.is_some_and(|path| split(path).0 == directory)
    }
}

#[derive(Default)]
struct Directories {
    names: Names,
    synced: Names,
    unsynced: Vec<NameChange>,
}

impl Directories {
    fn change(&mut self, change: NameChange) {
        change.apply(&mut self.names);
        self.unsynced.push(change);
    }
}

#[derive(Default)]
pub struct SimulatedDisk {
    faults: Arc<Faults>,
    directories: Mutex<Directories>,
}

/// A path's directory, and its name there.
fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or((".", path))
}

impl SimulatedDisk {
    /// Makes the change that is this many from now fail, and every later one. Zero mends the disk.
    pub fn fail_after(&self, changes: i64) {
        self.faults.fuse.store(changes, Ordering::SeqCst);
    }

    /// Whether [`SimulatedDisk::fail_after`] has taken effect.
    pub fn has_failed(&self) -> bool {
        self.faults.fuse.load(Ordering::SeqCst) < 0
    }

    pub fn set_full(&self, full: bool) {
        self.faults.full.store(full, Ordering::SeqCst);
    }

    /// Makes the syncs of files succeed and do nothing.
    pub fn skip_syncs(&self, skips: bool) {
        self.faults.skips_syncs.store(skips, Ordering::SeqCst);
    }

    pub fn paths(&self) -> Vec<String> {
        self.directories.lock().names.keys().cloned().collect()
    }

    /// Damages a file for good. Those who have it mapped keep what it held before, as if in the page cache.
    pub fn edit(&self, path: &str, edit: impl FnOnce(&mut Vec<u8>)) {
        let directories = self.directories.lock();
        let contents = &mut *directories.names[path].contents.lock();
        edit(&mut contents.written);
        contents.synced.clone_from(&contents.written);
    }

    /// What is left after a power cut: all that was synced, and any of the sectors and names that were not.
    pub fn after_power_cut(&self, random: &mut impl Rng) -> Arc<SimulatedDisk> {
        let (directories, faults) = (self.directories.lock(), Arc::<Faults>::default());
        let mut names = directories.synced.clone();
        let share = [0.0, 0.5, 1.0][random.random_range(0..3)];
        directories.unsynced.iter().filter(|_| random.random_bool(share)).for_each(|change| change.apply(&mut names));
        for file in names.values_mut() {
            let contents = Mutex::new(file.contents.lock().after_power_cut(random));
            *file = Arc::new(SimulatedFile { faults: faults.clone(), contents });
        }
        let directories = Mutex::new(Directories { synced: names.clone(), names, unsynced: Vec::new() });
        Arc::new(SimulatedDisk { faults, directories })
    }

    fn file(&self, path: &str) -> io::Result<Arc<SimulatedFile>> {
        Ok(self.directories.lock().names.get(path).ok_or(io::ErrorKind::NotFound)?.clone())
    }
}

impl FileSystem for SimulatedDisk {
    fn create_directory(&self, _: &str) -> io::Result<()> {
        self.faults.change()
    }

    fn sync_directory(&self, directory: &str) -> io::Result<()> {
        self.faults.change()?;
        let Directories { synced, unsynced, .. } = &mut *self.directories.lock();
        unsynced.extract_if(.., |change| change.is_in(directory)).for_each(|change| change.apply(synced));
        Ok(())
    }

    fn list(&self, directory: &str) -> io::Result<Vec<String>> {
        let directories = self.directories.lock();
        let paths = directories.names.keys().map(|path| split(path)).filter(|(parent, _)| *parent == directory);
        Ok(paths.map(|(_, name)| name.to_owned()).collect())
    }

    fn open(&self, path: &str) -> io::Result<Arc<dyn File>> {
        self.faults.change()?;
        Ok(self.file(path).unwrap_or_else(|_| {
            let file = Arc::new(SimulatedFile { faults: self.faults.clone(), contents: Mutex::default() });
            self.directories.lock().change(NameChange { removed: None, added: Some((path.to_owned(), file.clone())) });
            file
        }))
    }

    fn map(&self, path: &str) -> io::Result<Bytes> {
        let mut bytes = AlignedVec::<64>::new();
        bytes.extend_from_slice(&self.file(path)?.contents.lock().written);
        Ok(Bytes::from_owner(bytes))
    }

    fn read(&self, path: &str, offset: u64, most_bytes: usize) -> io::Result<Vec<u8>> {
        let file = self.file(path)?;
        let contents = file.contents.lock();
        let rest = contents.written.get(offset as usize..).unwrap_or_default();
        Ok(rest[..most_bytes.min(rest.len())].to_vec())
    }

    fn length(&self, path: &str) -> io::Result<u64> {
        Ok(self.file(path)?.contents.lock().written.len() as u64)
    }

    fn evict(&self, path: &str) -> io::Result<()> {
        self.file(path).map(drop)
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.faults.change()?;
        let added = Some((to.to_owned(), self.file(from)?));
        self.directories.lock().change(NameChange { removed: Some(from.to_owned()), added });
        Ok(())
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        self.faults.change()?;
        self.file(path)?;
        self.directories.lock().change(NameChange { removed: Some(path.to_owned()), added: None });
        Ok(())
    }
}

impl SimulatedFile {
    fn make_room(&self, contents: &mut Contents, length: usize) -> io::Result<()> {
        self.faults.change()?;
        if length > contents.room && self.faults.full.load(Ordering::SeqCst) {
            return Err(io::ErrorKind::StorageFull.into());
        }
        contents.room = contents.room.max(length);
        Ok(())
    }
}

impl File for SimulatedFile {
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let (contents, range) = (&mut *self.contents.lock(), offset as usize..offset as usize + bytes.len());
        self.make_room(contents, range.end)?;
        if range.end > contents.written.len() {
            contents.resize(range.end);
        }
        contents.written[range.clone()].copy_from_slice(bytes);
        contents.touch(range);
        Ok(())
    }

    fn reserve(&self, length: u64) -> io::Result<()> {
        let contents = &mut *self.contents.lock();
        self.make_room(contents, length as usize)?;
        let shown = contents.written.len();
        contents.resize((length as usize).clamp(shown, shown + SHOWN_RESERVE_BYTES));
        Ok(())
    }

    fn truncate(&self, length: u64) -> io::Result<()> {
        self.faults.change()?;
        let contents = &mut *self.contents.lock();
        contents.resize(length as usize);
        contents.room = contents.room.min(length as usize);
        Ok(())
    }

    /// A power cut may keep any of the unsynced bytes as it is.
    fn begin_sync(&self, _: u64, _: u64) -> io::Result<()> {
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        self.faults.change()?;
        let Contents { written, synced, unsynced, .. } = &mut *self.contents.lock();
        if let Some(Range { start, end }) = unsynced.take_if(|_| !self.faults.skips_syncs.load(Ordering::SeqCst)) {
            let changed = start.min(written.len())..end.min(written.len());
            synced.resize(written.len(), 0);
            synced[changed.clone()].copy_from_slice(&written[changed]);
        }
        Ok(())
    }
}
