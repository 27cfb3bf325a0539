//! The memory that the ranks of one node have committed, from `/proc`.
//!
//! Resident sizes would count a page once for each neighbour that maps it, and miss one that nobody
//! has mapped. So this adds the ranks' anonymous memory to the blocks of their distinct `memfd`
//! files.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use mpi::collective::SystemOperation;
use mpi::traits::CommunicatorCollectives;

use crate::job::Job;

pub const MIB: f64 = (1 << 20) as f64;

/// Runs `work` on all ranks, and returns its result and the most bytes that they held beyond those
/// at the start. Rank 0 looks every millisecond, and once more at the end.
pub fn peak<R>(job: &Job, work: impl FnOnce() -> R) -> (R, f64) {
    let mut processes = vec![0; job.size()];
    job.world
        .all_gather_into(&std::process::id(), &mut processes);
    let (before, is_watching) = (committed(&processes), AtomicBool::new(job.rank() == 0));
    job.world.barrier();

    let (result, most) = std::thread::scope(|scope| {
        let watcher = scope.spawn(|| {
            let mut most = 0;
            while is_watching.load(Ordering::Relaxed) {
                most = most.max(committed(&processes));
                std::thread::sleep(Duration::from_millis(1));
            }
            most
        });
        let result = work();
        job.world.barrier();
        is_watching.store(false, Ordering::Relaxed);
        (
            result,
            watcher
                .join()
                .expect("a panic ends the process")
                .max(committed(&processes)),
        )
    });
    let grown = if job.rank() == 0 {
        most.saturating_sub(before)
    } else {
        0
    };
    (result, job.all_reduce(grown, SystemOperation::max()) as f64)
}

fn committed(processes: &[u32]) -> u64 {
    let files: HashMap<_, _> = processes
        .iter()
        .flat_map(|&process| memory_files(process))
        .collect();
    files.values().sum::<u64>()
        + processes
            .iter()
            .map(|&process| anonymous(process))
            .sum::<u64>()
}

fn anonymous(process: u32) -> u64 {
    let status = fs::read_to_string(format!("/proc/{process}/status")).expect("a rank's status");
    let kib = status.lines().find_map(|line| {
        line.strip_prefix("RssAnon:")?
            .split_whitespace()
            .next()?
            .parse()
            .ok()
    });
    kib.map(|kib: u64| 1024 * kib)
        .expect("RssAnon in a rank's status")
}

/// The inode and the committed bytes of each open `memfd`.
fn memory_files(process: u32) -> impl Iterator<Item = (u64, u64)> {
    fs::read_dir(format!("/proc/{process}/fd"))
        .expect("a rank's descriptors")
        .filter_map(|entry| {
            let path = entry.ok()?.path();
            fs::read_link(&path)
                .ok()
                .filter(|target| target.to_string_lossy().starts_with("/memfd:"))?;
            fs::metadata(path)
                .ok()
                .map(|file| (file.ino(), 512 * file.blocks()))
        })
}
