//! A disk in memory that loses what was not synced, as a power cut does.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};

use bytes::Bytes;
use parking_lot::Mutex;
use rand::RngExt;
use rand::rngs::StdRng;
use rkyv::util::AlignedVec;

use crate::files::{File, FileSystem};

const SECTOR_BYTES: usize = 512;

#[derive(Default)]
struct Faults {
    /// While positive, the changes left before the power fails. It stays at -1 after that.
    fuse: AtomicI64,
    full: AtomicBool,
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

struct SimulatedFile {
    faults: Arc<Faults>,
    written: Mutex<Vec<u8>>,
    synced: Mutex<Vec<u8>>,
}

type Names = BTreeMap<String, Arc<SimulatedFile>>;

#[derive(Default)]
pub struct SimulatedDisk {
    faults: Arc<Faults>,
    names: Mutex<Names>,
    synced_names: Mutex<Names>,
}

fn directory_of(path: &str) -> &str {
    path.rsplit_once('/').map_or(".", |(directory, _)| directory)
}

impl SimulatedDisk {
    /// Makes the change that is this many from now fail, and every later one.
    pub fn fail_after(&self, changes: i64) {
        self.faults.fuse.store(changes, Ordering::SeqCst);
    }

    pub fn set_full(&self, full: bool) {
        self.faults.full.store(full, Ordering::SeqCst);
    }

    pub fn paths(&self) -> Vec<String> {
        self.names.lock().keys().cloned().collect()
    }

    pub fn edit(&self, path: &str, edit: impl FnOnce(&mut Vec<u8>)) {
        edit(&mut self.names.lock()[path].written.lock());
    }

    /// What is left after a power cut: all that was synced, and any of the sectors and names that were not.
    pub fn after_power_cut(&self, random: &mut StdRng) -> Arc<SimulatedDisk> {
        let disk = SimulatedDisk::default();
        let (names, synced) = (self.names.lock(), self.synced_names.lock());
        let kept_directories: Vec<_> = [".", "log", "shards"].into_iter().filter(|_| random.random()).collect();
        let is_kept = |path: &str| kept_directories.contains(&directory_of(path));
        for (path, file) in
            names.iter().filter(|(path, _)| is_kept(path)).chain(synced.iter().filter(|(path, _)| !is_kept(path)))
        {
            let (written, mut bytes) = (file.written.lock(), file.synced.lock().clone());
            if *written != bytes && random.random() {
                bytes.resize(written.len(), 0);
                let sectors = bytes.chunks_mut(SECTOR_BYTES).zip(written.chunks(SECTOR_BYTES));
                sectors
                    .filter(|(old, new)| old != new && random.random())
                    .for_each(|(old, new)| old.copy_from_slice(new));
            }
            let file = SimulatedFile {
                faults: disk.faults.clone(),
                written: Mutex::new(bytes.clone()),
                synced: Mutex::new(bytes),
            };
            disk.names.lock().insert(path.clone(), Arc::new(file));
        }
        *disk.synced_names.lock() = disk.names.lock().clone();
        Arc::new(disk)
    }
}

impl FileSystem for SimulatedDisk {
    fn create_directory(&self, _: &str) -> io::Result<()> {
        self.faults.change()
    }

    fn sync_directory(&self, directory: &str) -> io::Result<()> {
        self.faults.change()?;
        let (names, mut synced) = (self.names.lock(), self.synced_names.lock());
        synced.retain(|path, _| directory_of(path) != directory);
        synced.extend(
            names
                .iter()
                .filter(|(path, _)| directory_of(path) == directory)
                .map(|(path, file)| (path.clone(), file.clone())),
        );
        Ok(())
    }

    fn list(&self, directory: &str) -> io::Result<Vec<String>> {
        let paths = self.paths().into_iter().filter(|path| directory_of(path) == directory);
        Ok(paths.map(|path| path.rsplit('/').next().unwrap().to_owned()).collect())
    }

    fn open(&self, path: &str) -> io::Result<Arc<dyn File>> {
        self.faults.change()?;
        let new = || {
            Arc::new(SimulatedFile { faults: self.faults.clone(), written: Mutex::default(), synced: Mutex::default() })
        };
        Ok(self.names.lock().entry(path.to_owned()).or_insert_with(new).clone())
    }

    fn map(&self, path: &str) -> io::Result<Bytes> {
        let mut bytes = AlignedVec::<64>::new();
        bytes.extend_from_slice(&self.names.lock().get(path).ok_or(io::ErrorKind::NotFound)?.written.lock());
        Ok(Bytes::from_owner(bytes))
    }

    fn read(&self, path: &str, offset: u64, most_bytes: usize) -> io::Result<Vec<u8>> {
        Ok(self.map(path)?.iter().skip(offset as usize).take(most_bytes).copied().collect())
    }

    fn length(&self, path: &str) -> io::Result<u64> {
        Ok(self.map(path)?.len() as u64)
    }

    fn evict(&self, _: &str) -> io::Result<()> {
        Ok(())
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.faults.change()?;
        let mut names = self.names.lock();
        let file = names.remove(from).ok_or(io::ErrorKind::NotFound)?;
        names.insert(to.to_owned(), file);
        Ok(())
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        self.faults.change()?;
        Ok(self.names.lock().remove(path).map(drop).ok_or(io::ErrorKind::NotFound)?)
    }
}

impl File for SimulatedFile {
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.reserve(offset + bytes.len() as u64)?;
        self.written.lock()[offset as usize..][..bytes.len()].copy_from_slice(bytes);
        Ok(())
    }

    fn reserve(&self, length: u64) -> io::Result<()> {
        self.faults.change()?;
        let mut written = self.written.lock();
        if length as usize > written.len() {
            if self.faults.full.load(Ordering::SeqCst) {
                return Err(io::ErrorKind::StorageFull.into());
            }
            let zeros = vec![0; length as usize - written.len()];
            written.extend_from_slice(&zeros);
        }
        Ok(())
    }

    fn truncate(&self, length: u64) -> io::Result<()> {
        self.faults.change()?;
        self.written.lock().truncate(length as usize);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        self.faults.change()?;
        self.synced.lock().clone_from(&self.written.lock());
        Ok(())
    }
}
