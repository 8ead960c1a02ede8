//! The allocator, and giving back to the system the memory that it holds free.
//!
//! mimalloc gives memory back only in the course of later allocations, and each thread only its own. Left alone, an
//! agent that falls quiet after a load or a move would keep their buffers for good.

use std::sync::Arc;
use std::time::Duration;

use rayon::ThreadPool;
use tokio::runtime::Handle;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

// SAFETY: this is the signature in mimalloc.h, and any thread may call it at any time outside the allocator.
#[allow(unsafe_code)]
unsafe extern "C" {
    safe fn mi_collect(force: bool);
}

/// A thread for disk work cannot be asked to give its memory back, but does when it ends. They take work in turn, so
/// this must be shorter than the node's ticks for those that a burst has left over to end at all.
pub const IDLE_THREAD_LIFE: Duration = Duration::from_millis(100);

/// As long as mimalloc itself waits before it gives memory back.
const INTERVAL: Duration = Duration::from_secs(1);

/// How long a runtime's thread is kept after it has collected, so that the next task goes to another.
const HOLD: Duration = Duration::from_micros(200);

pub async fn give_back(runtimes: [Handle; 2], workers: Arc<ThreadPool>) {
    loop {
        tokio::time::sleep(INTERVAL).await;
        workers.spawn_broadcast(|_| mi_collect(true));
        runtimes.iter().for_each(collect_on_each_thread);
    }
}

/// tokio cannot aim a task at a thread. One that these miss is met in a later round.
fn collect_on_each_thread(runtime: &Handle) {
    for _ in 0..runtime.metrics().num_workers() {
        runtime.spawn(async {
            mi_collect(true);
            std::thread::sleep(HOLD);
        });
    }
}
