//! The store's only way to the disk, and the headers by which its files are recognised.

use std::fs::{self, OpenOptions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use gridiron_shared::{Error, Result, SqlState, bail};

use crate::FORMAT_VERSION;

/// Paths are relative to the data directory. A name is durable only once its directory is synced.
pub trait FileSystem: Send + Sync {
    fn create_directory(&self, path: &str) -> io::Result<()>;
    fn sync_directory(&self, path: &str) -> io::Result<()>;
    /// The names in a directory, or none if there is no such directory.
    fn list(&self, directory: &str) -> io::Result<Vec<String>>;
    /// Opens a file for writing, making it if need be.
    fn open(&self, path: &str) -> io::Result<Arc<dyn File>>;
    /// A file's bytes, aligned to 64 or more. The file must not change while they are held.
    fn map(&self, path: &str) -> io::Result<Bytes>;
    /// A copy of some of a file's bytes: fewer than `most_bytes` only at its end.
    fn read(&self, path: &str, offset: u64, most_bytes: usize) -> io::Result<Vec<u8>>;
    fn length(&self, path: &str) -> io::Result<u64>;
    /// Drops a synced file from the page cache.
    fn evict(&self, path: &str) -> io::Result<()>;
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    fn remove(&self, path: &str) -> io::Result<()>;
}

pub trait File: Send + Sync {
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
    /// Grows the file with zeros, so that writes below `length` cannot find the disk full.
    fn reserve(&self, length: u64) -> io::Result<()>;
    fn truncate(&self, length: u64) -> io::Result<()>;
    /// Sends some written bytes on their way to the disk, so that a later sync has less to wait for.
    fn begin_sync(&self, offset: u64, length: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
}

/// A real data directory.
pub struct Disk(pub PathBuf);

impl FileSystem for Disk {
    fn create_directory(&self, path: &str) -> io::Result<()> {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(self.0.join(path))
    }

    fn sync_directory(&self, path: &str) -> io::Result<()> {
        fs::File::open(self.0.join(path))?.sync_all()
    }

    fn list(&self, directory: &str) -> io::Result<Vec<String>> {
        match fs::read_dir(self.0.join(directory)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            entries => entries?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect(),
        }
    }

    fn open(&self, path: &str) -> io::Result<Arc<dyn File>> {
        Ok(Arc::new(OpenOptions::new().write(true).create(true).truncate(false).mode(0o600).open(self.0.join(path))?))
    }

    #[allow(unsafe_code)]
    fn map(&self, path: &str) -> io::Result<Bytes> {
        let file = fs::File::open(self.0.join(path))?;
        // SAFETY: the agent holds the data directory's lock, and the store never changes a file that it has mapped.
        let mapping = unsafe { memmap2::Mmap::map(&file) }?;
        Ok(Bytes::from_owner(mapping))
    }

    fn read(&self, path: &str, offset: u64, most_bytes: usize) -> io::Result<Vec<u8>> {
        let file = fs::File::open(self.0.join(path))?;
        let mut bytes = vec![0; most_bytes.min(file.metadata()?.len().saturating_sub(offset) as usize)];
        file.read_exact_at(&mut bytes, offset).map(|()| bytes)
    }

    fn length(&self, path: &str) -> io::Result<u64> {
        Ok(fs::metadata(self.0.join(path))?.len())
    }

    fn evict(&self, path: &str) -> io::Result<()> {
        Ok(rustix::fs::fadvise(fs::File::open(self.0.join(path))?, 0, None, rustix::fs::Advice::DontNeed)?)
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.0.join(from), self.0.join(to))
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        fs::remove_file(self.0.join(path))
    }
}

impl File for fs::File {
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.write_all_at(bytes, offset)
    }

    fn reserve(&self, length: u64) -> io::Result<()> {
        Ok(rustix::fs::fallocate(self, rustix::fs::FallocateFlags::empty(), 0, length)?)
    }

    fn truncate(&self, length: u64) -> io::Result<()> {
        self.set_len(length)
    }

    fn begin_sync(&self, offset: u64, length: u64) -> io::Result<()> {
        // Linux starts writing the dirty pages, and drops only those that are already clean.
        Ok(rustix::fs::fadvise(self, offset, std::num::NonZero::new(length), rustix::fs::Advice::DontNeed)?)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }
}

/// Turns a failed file operation into an error that names the action and the file.
pub(crate) fn could_not<'a>(action: &'a str, path: &'a str) -> impl FnOnce(io::Error) -> Error + 'a {
    move |cause| Error::io(format_args!("could not {action} \"{path}\" in the data directory"), &cause)
}

pub(crate) fn damaged(path: &str, what: impl std::fmt::Display) -> Error {
    Error::new(SqlState::DATA_CORRUPTED, format!("\"{path}\" in the data directory is damaged: {what}"))
}

/// Ends the name of a file that is still being written.
pub(crate) const UNFINISHED: &str = ".part";

/// Makes a durable file that is whole or absent.
pub(crate) fn write_whole(
    files: &dyn FileSystem,
    path: &str,
    fill: impl FnOnce(&dyn File) -> io::Result<()>,
) -> Result<()> {
    let unfinished = format!("{path}{UNFINISHED}");
    let write = || {
        let file = files.open(&unfinished)?;
        file.truncate(0)?;
        fill(&*file)?;
        file.sync()?;
        files.rename(&unfinished, path)
    };
    if let Err(cause) = write() {
        // The first failure is the one to report, and what is left here goes at the next start.
        let _ = files.remove(&unfinished);
        return Err(could_not("write", path)(cause));
    }
    files.sync_directory(directory_of(path)).map_err(could_not("sync", directory_of(path)))
}

/// Removes a file, so that a crash does not bring it back.
pub(crate) fn remove_durably(files: &dyn FileSystem, path: &str) -> Result<()> {
    files.remove(path).and_then(|()| files.sync_directory(directory_of(path))).map_err(could_not("remove", path))
}

fn directory_of(path: &str) -> &str {
    path.rsplit_once('/').map_or(".", |(directory, _)| directory)
}

pub(crate) type Magic = [u8; 8];
pub(crate) const HEADER_BYTES: usize = 12;

pub(crate) fn header(magic: &Magic) -> Vec<u8> {
    [&magic[..], &FORMAT_VERSION.to_le_bytes()].concat()
}

/// What follows a file's header.
pub(crate) fn after_header<'a>(path: &str, bytes: &'a [u8], magic: &Magic) -> Result<&'a [u8]> {
    let Some((version, rest)) = bytes.strip_prefix(magic).and_then(<[u8]>::split_first_chunk) else {
        return Err(damaged(path, "its header is wrong"));
    };
    let version = u32::from_le_bytes(*version);
    if version != FORMAT_VERSION {
        bail!(DATA_CORRUPTED, "\"{path}\" has format {version}, and this version of Gridiron reads {FORMAT_VERSION}");
    }
    Ok(rest)
}

/// Takes a little-endian number off the front of `bytes`.
pub(crate) fn take_u64(bytes: &mut &[u8]) -> Option<u64> {
    let (number, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(u64::from_le_bytes(*number))
}
