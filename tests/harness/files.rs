//! An agent's data directory, as an operator or a failing disk would meet it.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::Agent;

/// Every file under a directory, with its bytes.
#[derive(PartialEq, Eq)]
pub struct Image(BTreeMap<PathBuf, Vec<u8>>);

impl Agent {
    /// The files of one kind in a folder of the data directory, in order of name.
    pub fn files(&self, folder: &str, extension: &str) -> Vec<PathBuf> {
        let mut paths = list(&self.data_directory.join(folder));
        paths.retain(|path| path.extension().is_some_and(|found| found == extension));
        paths
    }

    pub fn arenas_of(&self, shard: u16) -> Vec<PathBuf> {
        self.files("shards", "arena").into_iter().filter(|path| shard_of_file(path) == shard).collect()
    }

    pub fn image(&self) -> Image {
        self.image_of("")
    }

    pub fn image_of(&self, folder: &str) -> Image {
        let (mut image, mut paths) = (BTreeMap::new(), vec![self.data_directory.join(folder)]);
        while let Some(path) = paths.pop() {
            if path.is_dir() {
                paths.extend(list(&path));
            } else {
                image.insert(path.clone(), fs::read(path).expect("read a file"));
            }
        }
        Image(image)
    }

    /// Kills the agent, and puts its data directory back as it was.
    pub fn restore(&mut self, image: &Image) {
        self.wipe();
        for (path, bytes) in &image.0 {
            fs::create_dir_all(path.parent().expect("a folder")).expect("make a folder");
            fs::write(path, bytes).expect("write a file");
        }
    }

    /// Kills the agent, and loses its disk.
    pub fn wipe(&mut self) {
        self.kill();
        fs::remove_dir_all(&self.data_directory).expect("remove the data directory");
    }
}

/// The shard that an arena or a manifest belongs to.
pub fn shard_of_file(path: &Path) -> u16 {
    let name = path.file_name().expect("a file").to_string_lossy();
    name.split(['-', '.']).next().and_then(|shard| shard.parse().ok()).expect("the name of a shard's file")
}

/// Flips one bit in place, at the offset that `choose` gives for the file's bytes.
pub fn damage(path: &Path, choose: impl FnOnce(&[u8]) -> usize) {
    let bytes = fs::read(path).expect("read the file to damage");
    let offset = choose(&bytes);
    let file = fs::File::options().write(true).open(path).expect("open the file to damage");
    file.write_all_at(&[bytes[offset] ^ 1], offset as u64).expect("damage the file");
}

fn list(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder).expect("list a folder").flatten().map(|file| file.path()).collect();
    paths.sort();
    paths
}
