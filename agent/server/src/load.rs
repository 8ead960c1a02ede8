//! Measures this node's memory and disk, for gossip to spread.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use gridiron_membership::{Load, Membership};

const INTERVAL: Duration = Duration::from_secs(1);

pub async fn publish(membership: Arc<Membership>, data_dir: PathBuf) {
    loop {
        let data_dir = data_dir.clone();
        let measure = move || Load { memory_bytes: resident_bytes().unwrap_or(0), disk_bytes: bytes_under(&data_dir) };
        if let Ok(load) = tokio::task::spawn_blocking(measure).await {
            membership.publish_load(load);
        }
        tokio::time::sleep(INTERVAL).await;
    }
}

fn resident_bytes() -> Option<u64> {
    let pages: u64 = fs::read_to_string("/proc/self/statm").ok()?.split(' ').nth(1)?.parse().ok()?;
    Some(pages * rustix::param::page_size() as u64)
}

/// Files come and go during the walk, and one that has gone counts for nothing.
fn bytes_under(directory: &Path) -> u64 {
    let size = |entry: fs::DirEntry| {
        let metadata = entry.metadata().ok()?;
        Some(if metadata.is_dir() { bytes_under(&entry.path()) } else { metadata.len() })
    };
    fs::read_dir(directory).into_iter().flatten().flatten().filter_map(size).sum()
}
