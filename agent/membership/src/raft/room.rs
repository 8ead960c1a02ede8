//! The bytes under the Raft file's database, with room set aside so that a full disk stops no election or failover.
//!
//! redb grows and shrinks its file, and blocks that it gave back could be taken by others. So the file here only ever
//! grows, well ahead of need, and its first page holds the length that redb believes in.

use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::Duration;

use parking_lot::Mutex;
use redb::{BackendError, StorageBackend};
use rustix::fs::{FallocateFlags, fallocate};
use rustix::io::Errno;
use tokio_util::sync::CancellationToken;

use crate::limits::RAFT_FILE_ROOM_BYTES;

const HEADER_BYTES: u64 = 4096;
const WAIT_FOR_ROOM: Duration = Duration::from_millis(100);

#[derive(Debug)]
pub struct Room {
    file: File,
    length: Mutex<u64>,
    stop: CancellationToken,
}

impl Room {
    /// Takes the place of any file that is there.
    pub fn create(path: &Path, stop: CancellationToken) -> io::Result<Room> {
        let file = OpenOptions::new().read(true).write(true).create(true).truncate(true).open(path)?;
        let room = Room { file, length: Mutex::new(0), stop };
        room.reserve(RAFT_FILE_ROOM_BYTES)?;
        Ok(room)
    }

    pub fn open(path: &Path, stop: CancellationToken) -> io::Result<Room> {
        let file = OpenOptions::new().read(true).write(true).open(path)?;
        let mut header = [[0; 8]; 2];
        file.read_exact_at(header.as_flattened_mut(), 0)?;
        let [length, inverse] = header.map(u64::from_le_bytes);
        if length != !inverse || length == 0 || length.saturating_add(HEADER_BYTES) > file.metadata()?.len() {
            return Err(io::Error::new(ErrorKind::InvalidData, "its length is wrong"));
        }
        Ok(Room { file, length: Mutex::new(length), stop })
    }

    fn reserve(&self, bytes: u64) -> io::Result<()> {
        match fallocate(&self.file, FallocateFlags::empty(), 0, bytes) {
            Err(Errno::OPNOTSUPP) => self.file.set_len(bytes.max(self.file.metadata()?.len())),
            reserved => Ok(reserved?),
        }
    }

    /// A file system that copies on write honours no reservation. redb would take the failure to be final.
    fn when_there_is_room(&self, write: impl Fn() -> io::Result<()>) -> io::Result<()> {
        let mut has_warned = false;
        loop {
            match write() {
                Err(cause) if matches!(cause.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) => {
                    if self.stop.is_cancelled() {
                        return Err(cause);
                    }
                    if !std::mem::replace(&mut has_warned, true) {
                        tracing::warn!("the disk is full, and changes to the cluster's map wait here for room");
                    }
                    std::thread::sleep(WAIT_FOR_ROOM);
                }
                written => return written,
            }
        }
    }
}

impl StorageBackend for Room {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(*self.length.lock())
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        if offset.saturating_add(out.len() as u64) > self.len()? {
            return Err(io::Error::from(ErrorKind::UnexpectedEof).into());
        }
        Ok(self.file.read_exact_at(out, HEADER_BYTES + offset)?)
    }

    fn set_len(&self, length: u64) -> Result<(), BackendError> {
        let (former, end) = (self.len()?, HEADER_BYTES + length);
        let reserved = self.file.metadata()?.len();
        if end + RAFT_FILE_ROOM_BYTES / 2 > reserved {
            let is_ahead = self.reserve(end + RAFT_FILE_ROOM_BYTES).is_ok();
            if !is_ahead && end > reserved {
                self.when_there_is_room(|| self.reserve(end))?;
            }
            // The header must never tell of more than the file has.
            self.file.sync_data()?;
        }
        self.write(former, &vec![0; length.saturating_sub(former) as usize])?;
        let header = [length, !length].map(u64::to_le_bytes);
        self.when_there_is_room(|| self.file.write_all_at(header.as_flattened(), 0))?;
        *self.length.lock() = length;
        Ok(())
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        Ok(self.file.sync_data()?)
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        Ok(self.when_there_is_room(|| self.file.write_all_at(data, HEADER_BYTES + offset))?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn room_is_taken_ahead_and_never_given_back_and_comes_back_as_zeros() {
        let directory = tempfile::TempDir::new().unwrap();
        let path = directory.path().join("file");
        let room = Room::create(&path, CancellationToken::new()).unwrap();
        room.set_len(RAFT_FILE_ROOM_BYTES * 3 / 4).unwrap();
        room.write(0, &[7; 12]).unwrap();
        room.set_len(4).unwrap();
        assert!(room.read(0, &mut [0; 5]).is_err());
        room.set_len(8).unwrap();

        let (room, mut bytes) = (Room::open(&path, CancellationToken::new()).unwrap(), [9; 8]);
        room.read(0, &mut bytes).unwrap();
        assert_eq!((room.len().unwrap(), bytes), (8, [7, 7, 7, 7, 0, 0, 0, 0]));
        assert!(room.file.metadata().unwrap().len() > RAFT_FILE_ROOM_BYTES * 3 / 2);
    }
}
