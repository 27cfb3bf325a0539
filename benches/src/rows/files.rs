//! Writing and reading a 1 GiB array in the temporary directory, through the page cache.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use dash::bytemuck::{cast_slice, cast_slice_mut};
use dash::io::Npy;
use dash::{Context, Result};
use mpi::collective::SystemOperation;
use mpi::traits::CommunicatorCollectives;
use rustix::fs::{FallocateFlags, fallocate};

use super::data::{array, block};
use crate::job::Job;
use crate::timing::{Timer, repeat};

const WORDS: usize = 1 << 27;

/// A file name that all ranks share. The file goes on drop.
struct Scratch(PathBuf);

impl Scratch {
    fn new(a_process: u32, extension: &str) -> Self {
        Scratch(std::env::temp_dir().join(format!("dash-bench-{a_process}.{extension}")))
    }

    fn remove(&self) {
        // All ranks try, and one succeeds.
        let _ = fs::remove_file(&self.0);
    }

    /// Times each write into a new file, and removes it before the system starts to write it back.
    fn time_writes(
        &self,
        count: u64,
        barrier: impl Fn() -> Result<()>,
        write: impl Fn() -> Result<()>,
    ) -> Result<Duration> {
        let once = |_| {
            let time = repeat(1, &write)?;
            assert!(fs::metadata(&self.0)?.len() >= 8 * WORDS as u64);
            barrier()?;
            self.remove();
            barrier().map(|()| time)
        };
        (0..count).map(once).sum()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        self.remove();
    }
}

pub fn write(ctx: &Context, timer: Timer<'_>) -> Result<()> {
    let (words, file) =
        (array(ctx, "words", WORDS, |i| i as u64)?, Scratch::new(ctx.broadcast(0, std::process::id())?, "npy"));
    timer(&mut |count| file.time_writes(count, || ctx.barrier(), || Npy::new(&file.0).write(ctx, &words)))
}

pub fn read(ctx: &Context, timer: Timer<'_>) -> Result<()> {
    let mut words = array(ctx, "words", WORDS, |i| i as u64)?;
    let file = Scratch::new(ctx.broadcast(0, std::process::id())?, "npy");
    Npy::new(&file.0).write(ctx, &words)?;
    words.local_mut().fill(0);
    timer(&mut |count| repeat(count, || Npy::new(&file.0).read_into(ctx, &mut words)))?;
    assert!(words.local_indices().zip(words.local()).all(|(i, &word)| word == i as u64));
    Ok(())
}

fn plain_file(job: &Job) -> Scratch {
    Scratch::new(job.all_reduce(std::process::id(), SystemOperation::min()), "raw")
}

fn write_block(job: &Job, path: &Path, words: &[u64]) -> Result<()> {
    let file = File::options().write(true).create(true).truncate(false).open(path)?;
    if job.rank() == 0 {
        // Not every file system can.
        let _ = fallocate(&file, FallocateFlags::empty(), 0, 8 * WORDS as u64);
    }
    job.world.barrier();
    file.write_all_at(cast_slice(words), 8 * job.block(WORDS).start as u64)?;
    job.world.barrier();
    Ok(())
}

pub fn write_by_hand(job: &Job, timer: Timer<'_>) -> Result<()> {
    let (words, file) = (block(job, WORDS, |i| i as u64), plain_file(job));
    let barrier = || {
        job.world.barrier();
        Ok(())
    };
    timer(&mut |count| file.time_writes(count, barrier, || write_block(job, &file.0, &words)))
}

pub fn read_by_hand(job: &Job, timer: Timer<'_>) -> Result<()> {
    let (mut words, file, mine) = (block(job, WORDS, |i| i as u64), plain_file(job), job.block(WORDS));
    write_block(job, &file.0, &words)?;
    words.fill(0);
    let mut read = || Ok(File::open(&file.0)?.read_exact_at(cast_slice_mut(&mut words), 8 * mine.start as u64)?);
    timer(&mut |count| repeat(count, &mut read))?;
    assert!(mine.zip(&*words).all(|(i, &word)| word == i as u64));
    Ok(())
}
