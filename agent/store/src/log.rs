//! The node's one log, with group commit.
//!
//! A log file is a header, a salt and its complement, and records. A record is its length, its checksum, its position, the position up to
//! which the log had been synced when it was appended, and its payload. A bad record is a torn end unless a later one
//! says that it had been synced, in which case it is damage. The salt keeps bytes inside a payload from passing for a
//! record. After a failed write or sync nothing is known of the file, so the log refuses all further work.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use gridiron_shared::{Error, Result};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::files::{
    File, FileSystem, HEADER_BYTES, Magic, after_header, could_not, damaged, header, remove_durably, take_u64,
    write_whole,
};

pub const DIRECTORY: &str = "log";
const MAGIC: &Magic = b"GRID LOG";
const FIRST_RECORD: usize = HEADER_BYTES + 16;
const RECORD_HEADER_BYTES: usize = 32;

/// Room kept ahead of the end, so that transactions already prepared can finish on a full disk.
const SLACK_BYTES: u64 = 1 << 20;

/// A number of records, counted from the log's very beginning: the place of the next one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position(u64);

pub struct Log {
    files: Arc<dyn FileSystem>,
    /// Held while writing and syncing. Those who queue for it usually find their records synced by another.
    syncing: Mutex<()>,
    end: Mutex<End>,
}

struct End {
    file: Arc<dyn File>,
    first: Position,
    salt: u64,
    written_bytes: u64,
    reserved_bytes: u64,
    unwritten: Vec<u8>,
    next: Position,
    synced: Position,
    /// Whether the last record has a payload, which no later record yet says was synced.
    unconfirmed: bool,
    failure: Option<Error>,
}

fn path(first: Position) -> String {
    format!("{DIRECTORY}/{:020}.log", first.0)
}

fn list(files: &dyn FileSystem) -> Result<Vec<Position>> {
    let names = files.list(DIRECTORY).map_err(could_not("list", DIRECTORY))?;
    let mut firsts: Vec<_> =
        names.iter().filter_map(|name| name.strip_suffix(".log")?.parse().ok().map(Position)).collect();
    firsts.sort();
    Ok(firsts)
}

/// Whether there is a log that has ever had a record.
pub fn is_used(files: &dyn FileSystem) -> Result<bool> {
    match list(files)?.last() {
        Some(&first @ Position(0)) => {
            let start = files.read(&path(first), FIRST_RECORD as u64, RECORD_HEADER_BYTES);
            Ok(start.map_err(could_not("read", &path(first)))?.iter().any(|&byte| byte != 0))
        }
        newest => Ok(newest.is_some()),
    }
}

struct Record<'a> {
    position: Position,
    synced: Position,
    payload: &'a [u8],
}

/// The whole record at the front of `bytes`, if there is one with a position in `wanted`.
fn parse<'a>(mut bytes: &'a [u8], salt: u64, wanted: &std::ops::Range<u64>) -> Option<Record<'a>> {
    let (length, checksum) = (take_u64(&mut bytes)?, take_u64(&mut bytes)?);
    let body = bytes.get(..usize::try_from(length).ok()?)?;
    let mut payload = body;
    let (position, synced) = (take_u64(&mut payload)?, take_u64(&mut payload)?);
    let whole = wanted.contains(&position) && synced <= position && xxh3_64_with_seed(body, salt) == checksum;
    whole.then_some(Record { position: Position(position), synced: Position(synced), payload })
}

impl End {
    fn create(files: &dyn FileSystem, first: Position) -> Result<End> {
        let salt = RandomState::new().hash_one(first.0);
        let start = [header(MAGIC), salt.to_le_bytes().into(), (!salt).to_le_bytes().into()].concat();
        write_whole(files, &path(first), |file| file.write_at(&start, 0))?;
        End::resume(files, first, salt, FIRST_RECORD, first)
    }

    /// Cuts off a torn end, and syncs what a killed process may have left in the page cache.
    fn resume(files: &dyn FileSystem, first: Position, salt: u64, length: usize, next: Position) -> Result<End> {
        let length = length as u64;
        let opened =
            files.open(&path(first)).and_then(|file| file.truncate(length).and_then(|()| file.sync()).map(|()| file));
        let mut end = End {
            file: opened.map_err(could_not("open", &path(first)))?,
            first,
            salt,
            written_bytes: length,
            reserved_bytes: length,
            unwritten: Vec::new(),
            next,
            synced: next,
            unconfirmed: next > first,
            failure: None,
        };
        // A full disk must not keep the log from opening. Each append asks for its room again.
        let _ = end.reserve(0, 0);
        Ok(end)
    }

    fn check(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)
    }

    fn reserve(&mut self, bytes: usize, slack: u64) -> Result<()> {
        let needed = self.written_bytes + (self.unwritten.len() + RECORD_HEADER_BYTES + bytes) as u64 + slack;
        if needed > self.reserved_bytes {
            self.file.reserve(needed + SLACK_BYTES).map_err(could_not("extend", &path(self.first)))?;
            self.reserved_bytes = needed + SLACK_BYTES;
        }
        Ok(())
    }

    fn push(&mut self, payload: &[u8]) -> Position {
        let start = self.unwritten.len();
        for number in [payload.len() as u64 + 16, 0, self.next.0, self.synced.0] {
            self.unwritten.extend_from_slice(&number.to_le_bytes());
        }
        self.unwritten.extend_from_slice(payload);
        let checksum = xxh3_64_with_seed(&self.unwritten[start + 16..], self.salt);
        self.unwritten[start + 8..start + 16].copy_from_slice(&checksum.to_le_bytes());
        self.unconfirmed = !payload.is_empty();
        self.next.0 += 1;
        self.next
    }

    /// Takes what is to be written, and gives the work of writing and syncing it.
    fn flush(&mut self) -> impl FnOnce() -> Result<Position> + use<> {
        let (file, first, next, offset) = (self.file.clone(), self.first, self.next, self.written_bytes);
        let bytes = std::mem::take(&mut self.unwritten);
        self.written_bytes += bytes.len() as u64;
        move || match file.write_at(&bytes, offset).and_then(|()| file.sync()) {
            Ok(()) => Ok(next),
            Err(cause) => Err(could_not("sync", &path(first))(cause)),
        }
    }

    fn flushed(&mut self, result: Result<Position>) -> Result<()> {
        self.synced = result.inspect_err(|error| self.failure = Some(error.clone()))?;
        Ok(())
    }
}

impl Log {
    pub fn create(files: Arc<dyn FileSystem>) -> Result<Log> {
        let end = End::create(&*files, Position::default())?;
        Ok(Log { files, syncing: Mutex::new(()), end: Mutex::new(end) })
    }

    /// Opens the log, first giving each payload to `replay`. It must hold the records in `needed`.
    pub fn recover(
        files: Arc<dyn FileSystem>,
        needed: Option<std::ops::Range<Position>>,
        mut replay: impl FnMut(Position, &[u8]) -> Result<()>,
    ) -> Result<Log> {
        let firsts = list(&*files)?;
        let (Some(&oldest), Some(&newest)) = (firsts.first(), firsts.last()) else {
            return Err(damaged(DIRECTORY, "it has no log file"));
        };
        if needed.as_ref().is_some_and(|needed| needed.start < oldest) {
            return Err(damaged(DIRECTORY, "an earlier log file is missing"));
        }
        let (mut next, mut salt, mut length) = (oldest, 0, 0);
        for first in firsts {
            if first != next {
                return Err(damaged(DIRECTORY, format_args!("records {} to {} are missing", next.0, first.0)));
            }
            let bytes = files.map(&path(first)).map_err(could_not("read", &path(first)))?;
            (salt, length) = read_file(&bytes, &mut next, &mut replay)?;
        }
        if needed.is_some_and(|needed| next < needed.end) {
            return Err(damaged(&path(newest), "it ends before a checkpoint that followed it"));
        }
        let end = End::resume(&*files, newest, salt, length, next)?;
        Ok(Log { files, syncing: Mutex::new(()), end: Mutex::new(end) })
    }

    /// Appends a record that begins something, and so may be refused for a full disk. It is not yet durable.
    pub fn append_new(&self, payload: &[u8]) -> Result<Position> {
        let mut end = self.end.lock();
        end.check()?;
        end.reserve(payload.len(), SLACK_BYTES)?;
        Ok(end.push(payload))
    }

    /// Appends entries that a primary has already logged, into the room kept for endings if there is no other.
    pub fn append_copied(&self, payload: &[u8]) -> Result<Position> {
        let mut end = self.end.lock();
        end.check()?;
        end.reserve(payload.len(), SLACK_BYTES).or_else(|_| end.reserve(payload.len(), SLACK_BYTES / 8))?;
        Ok(end.push(payload))
    }

    /// Fails if the disk has too little room for new transactions.
    pub fn check_room(&self) -> Result<()> {
        self.end.lock().reserve(0, SLACK_BYTES)
    }

    /// Gives `replay` each payload from `from` on, which must not be trimmed meanwhile.
    pub fn read(&self, from: Position, mut replay: impl FnMut(Position, &[u8]) -> Result<()>) -> Result<()> {
        self.sync(self.next())?;
        let (newest, length, end) = {
            let _syncing = self.syncing.lock();
            let end = self.end.lock();
            (end.first, end.written_bytes as usize, end.synced)
        };
        let firsts = list(&*self.files)?;
        let mut next = firsts.iter().copied().rfind(|&first| first <= from).unwrap_or(from);
        while next < end {
            let (first, path) = (next, path(next));
            let bytes = self.files.read(&path, 0, if first == newest { length } else { usize::MAX });
            let bytes = bytes.map_err(|cause| damaged(&path, cause))?;
            let mut wanted =
                |position, payload: &[u8]| if position < from { Ok(()) } else { replay(position, payload) };
            read_file(&bytes, &mut next, &mut wanted)?;
            if next == first || (next < end && !firsts.contains(&next)) {
                return Err(damaged(&path, format_args!("record {} fails its checksum", next.0)));
            }
        }
        Ok(())
    }

    /// Appends a small record that ends something, into the room kept for it.
    pub fn append_ending(&self, payload: &[u8]) -> Result<Position> {
        let mut end = self.end.lock();
        end.check()?;
        end.reserve(payload.len(), 0)?;
        Ok(end.push(payload))
    }

    /// Returns once the records before `position` are durable.
    pub fn sync(&self, position: Position) -> Result<()> {
        let _syncing = self.syncing.lock();
        let flush = {
            let mut end = self.end.lock();
            if end.synced >= position {
                return Ok(());
            }
            end.check()?;
            end.flush()
        };
        let result = flush();
        self.end.lock().flushed(result)
    }

    /// Records that all so far is synced, so that damage to the last commit is not later taken for a torn end.
    pub fn confirm(&self) -> Result<()> {
        let position = self.next();
        self.sync(position)?;
        let mut end = self.end.lock();
        if end.unconfirmed && end.reserve(0, 0).is_ok() {
            let quiet = end.next == position;
            let position = end.push(&[]);
            end.unconfirmed = !quiet;
            drop(end);
            self.sync(position)?;
        }
        Ok(())
    }

    pub fn next(&self) -> Position {
        self.end.lock().next
    }

    pub fn size_bytes(&self) -> u64 {
        self.end.lock().written_bytes
    }

    pub fn failure(&self) -> Option<Error> {
        self.end.lock().failure.clone()
    }

    /// Starts a new file, so that the earlier ones can go after a checkpoint. Gives its first position.
    pub fn roll(&self) -> Result<Position> {
        let _syncing = self.syncing.lock();
        let mut end = self.end.lock();
        end.check()?;
        if end.next > end.first {
            let result = end.flush()();
            end.flushed(result)?;
            match End::create(&*self.files, end.next) {
                Ok(new) => *end = new,
                Err(error) => {
                    // If the new file may exist, a later record in the old one would overlap it.
                    if !list(&*self.files).is_ok_and(|firsts| firsts.last() == Some(&end.first)) {
                        end.failure = Some(error.clone());
                    }
                    return Err(error);
                }
            }
        }
        Ok(end.first)
    }

    /// Removes the files before the one that starts at `first`, oldest first so that a crash leaves no gap.
    pub fn trim(&self, first: Position) -> Result<()> {
        let earlier = list(&*self.files)?.into_iter().filter(|&other| other < first);
        earlier.map(path).try_for_each(|path| remove_durably(&*self.files, &path))
    }
}

/// Replays the `bytes` of the file that starts at `next`, advancing it. Gives the file's salt and the length of its whole records.
fn read_file(
    bytes: &[u8],
    next: &mut Position,
    replay: &mut impl FnMut(Position, &[u8]) -> Result<()>,
) -> Result<(u64, usize)> {
    let path = path(*next);
    let mut rest = after_header(&path, bytes, MAGIC)?;
    let salt = take_u64(&mut rest).filter(|salt| take_u64(&mut rest) == Some(!salt));
    let salt = salt.ok_or_else(|| damaged(&path, "its header is wrong"))?;
    while let Some(record) = parse(rest, salt, &(next.0..next.0 + 1)) {
        if !record.payload.is_empty() {
            replay(record.position, record.payload)?;
        }
        rest = &rest[RECORD_HEADER_BYTES + record.payload.len()..];
        next.0 += 1;
    }
    let later = next.0 + 1..next.0 + 1 + (rest.len() / RECORD_HEADER_BYTES) as u64;
    let used = rest.iter().rposition(|&byte| byte != 0).unwrap_or(0);
    if (0..used).filter_map(|start| parse(&rest[start..], salt, &later)).any(|record| record.synced > *next) {
        return Err(damaged(&path, format_args!("record {} was synced, and fails its checksum", next.0)));
    }
    Ok((salt, bytes.len() - rest.len()))
}
