//! Writing and reading a 1 GiB array, and writing a series of frames, in the temporary directory.
//!
//! Reads come from the page cache. Writes wait for the disk, as DASH's do by default, and so do
//! their baselines.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use dash::bytemuck::{cast_slice, cast_slice_mut};
use dash::io::{Frame, Npy, Series};
use dash::{Context, Result};
use mpi::collective::SystemOperation;
use mpi::traits::CommunicatorCollectives;
use rustix::fs::{FallocateFlags, fallocate};

use super::data::{array, block};
use crate::job::Job;
use crate::timing::{Timer, repeat};

const WORDS: usize = 1 << 27;
const FRAMES: usize = 100;
const FRAME_WORDS: usize = 1 << 21;

/// A file name that all ranks share. The file goes on drop.
struct Scratch(PathBuf);

impl Scratch {
    fn new(a_process: u32, extension: &str) -> Self {
        Scratch(std::env::temp_dir().join(format!("dash-bench-{a_process}.{extension}")))
    }

    fn remove(&self) {
        // All ranks try, and one succeeds.
        let _ = fs::remove_file(&self.0);
        let _ = fs::remove_file(self.0.with_extension("xdmf"));
    }

    /// Times each write into a new file, and then removes that.
    fn time_writes(
        &self,
        (count, words): (u64, usize),
        barrier: impl Fn() -> Result<()>,
        write: impl Fn() -> Result<()>,
    ) -> Result<Duration> {
        let once = |_| {
            let time = repeat(1, &write)?;
            assert!(fs::metadata(&self.0)?.len() >= 8 * words as u64);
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
    let (words, file) = (
        array(ctx, "words", WORDS, |i| i as u64)?,
        Scratch::new(ctx.broadcast(0, std::process::id())?, "npy"),
    );
    timer(&mut |count| {
        file.time_writes(
            (count, WORDS),
            || ctx.barrier(),
            || Npy::new(&file.0).write(ctx, &words),
        )
    })
}

pub fn read(ctx: &Context, timer: Timer<'_>) -> Result<()> {
    let mut words = array(ctx, "words", WORDS, |i| i as u64)?;
    let file = Scratch::new(ctx.broadcast(0, std::process::id())?, "npy");
    Npy::new(&file.0).write(ctx, &words)?;
    words.local_mut().fill(0);
    timer(&mut |count| repeat(count, || Npy::new(&file.0).read_into(ctx, &mut words)))?;
    assert!(
        words
            .local_indices()
            .zip(words.local())
            .all(|(i, &word)| word == i as u64)
    );
    Ok(())
}

fn plain_file(job: &Job) -> Scratch {
    Scratch::new(
        job.all_reduce(std::process::id(), SystemOperation::min()),
        "raw",
    )
}

fn create(job: &Job, path: &Path, words: usize) -> Result<File> {
    let file = File::options()
        .write(true)
        .create(true)
        .truncate(false)
        .open(path)?;
    if job.rank() == 0 {
        // Not every file system can.
        let _ = fallocate(&file, FallocateFlags::empty(), 0, 8 * words as u64);
    }
    job.world.barrier();
    Ok(file)
}

/// Puts a new file's name on the disk.
fn sync_name(job: &Job) -> Result<()> {
    if job.rank() == 0 {
        File::open(std::env::temp_dir())?.sync_all()?;
    }
    job.world.barrier();
    Ok(())
}

fn write_block(job: &Job, path: &Path, words: &[u64]) -> Result<()> {
    let file = create(job, path, WORDS)?;
    file.write_all_at(cast_slice(words), 8 * job.block(WORDS).start as u64)?;
    file.sync_all()?;
    sync_name(job)
}

pub fn write_by_hand(job: &Job, timer: Timer<'_>) -> Result<()> {
    let (words, file) = (block(job, WORDS, |i| i as u64), plain_file(job));
    let barrier = || {
        job.world.barrier();
        Ok(())
    };
    timer(&mut |count| {
        file.time_writes((count, WORDS), barrier, || {
            write_block(job, &file.0, &words)
        })
    })
}

pub fn read_by_hand(job: &Job, timer: Timer<'_>) -> Result<()> {
    let (mut words, file, mine) = (
        block(job, WORDS, |i| i as u64),
        plain_file(job),
        job.block(WORDS),
    );
    write_block(job, &file.0, &words)?;
    words.fill(0);
    let mut read =
        || {
            Ok(File::open(&file.0)?
                .read_exact_at(cast_slice_mut(&mut words), 8 * mine.start as u64)?)
        };
    timer(&mut |count| repeat(count, &mut read))?;
    assert!(mine.zip(&*words).all(|(i, &word)| word == i as u64));
    Ok(())
}

pub fn series(ctx: &Context, timer: Timer<'_>) -> Result<()> {
    let (words, file) = (
        array(ctx, "words", FRAME_WORDS, |i| i as u64)?,
        Scratch::new(ctx.broadcast(0, std::process::id())?, "h5"),
    );
    let write = || {
        let series = Series::new(&file.0);
        (0..FRAMES as u64).try_for_each(|step| {
            series.append(ctx, Frame::new(step, step as f64).field("words", &words))
        })
    };
    timer(&mut |count| file.time_writes((count, FRAMES * FRAME_WORDS), || ctx.barrier(), write))
}

/// One open file, allocated ahead. Each rank syncs each frame, and none waits for another between
/// frames.
pub fn series_by_hand(job: &Job, timer: Timer<'_>) -> Result<()> {
    let (words, file) = (block(job, FRAME_WORDS, |i| i as u64), plain_file(job));
    let barrier = || {
        job.world.barrier();
        Ok(())
    };
    let write = || {
        let file = create(job, &file.0, FRAMES * FRAME_WORDS)?;
        for frame in 0..FRAMES {
            file.write_all_at(
                cast_slice(&words),
                8 * (frame * FRAME_WORDS + job.block(FRAME_WORDS).start) as u64,
            )?;
            file.sync_all()?;
        }
        sync_name(job)
    };
    timer(&mut |count| file.time_writes((count, FRAMES * FRAME_WORDS), barrier, write))
}
