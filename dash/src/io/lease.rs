//! A lock that needs no support from the file system, and lapses when its holder is killed.
//!
//! `flock` is absent from some shared file systems, and on others silently covers one host only. So
//! a lease is a file that is created exclusively, and that a thread of the holder rewrites every
//! second. Whoever finds one watches it: if it changes, its holder is alive. No clocks are
//! compared. On the holder's own host, `/proc` tells of its death.
//!
//! A holder that is suspended on another host looks dead and loses the lease. So ask
//! [`Lease::is_held`] just before the step that it guards, and see to it that a step which comes
//! late all the same does no harm.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use super::draft::fresh_token;
use super::lookup;
use dart::internal::files;

const BEAT: Duration = Duration::from_secs(1);
/// A lease whose file has not changed for this long has lapsed.
const SILENCE: Duration = Duration::from_secs(10);
/// Records are padded to this length, so that each overwrites the last.
const RECORD_BYTES: usize = 160;

/// This process's leases, each with its owner. They are known to be alive without watching their
/// files, which takes real time and so does not work in a simulation's virtual time.
static HELD: Mutex<Vec<(PathBuf, u64)>> = Mutex::new(Vec::new());

fn held() -> MutexGuard<'static, Vec<(PathBuf, u64)>> {
    HELD.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Dropping it gives it up. No file stays open, since NFS cannot remove a directory that holds an
/// open one.
#[derive(Debug)]
pub(super) struct Lease {
    path: PathBuf,
    owner: u64,
    /// Dropping it ends the thread that renews the lease.
    _renewal: mpsc::Sender<()>,
}

impl Lease {
    /// Takes the lease at `path`, or joins it if `owner` has it already. `None` if another owner
    /// has it and is alive.
    pub fn take(path: &Path, owner: u64) -> io::Result<Option<Self>> {
        let path = std::path::absolute(path)?;
        while !create(&path, owner)? {
            match read(&path)? {
                Some(record) if owner_in(&record) == Some(owner) => break,
                Some(record) if has_lapsed(&path, &record)? => {
                    remove_if(&path, |now| now == record)?
                }
                // The record may have been seen before its maker had written it.
                Some(_) if is_owned(&path, owner)? => break,
                Some(_) => return Ok(None),
                // It was given up a moment ago, unless it is a link that leads nowhere.
                None if path.is_symlink() => fs::remove_file(&path)?,
                None => {}
            }
        }
        let (renewal, stop) = mpsc::channel();
        let lease = Self {
            path: path.clone(),
            owner,
            _renewal: renewal,
        };
        held().push((path.clone(), owner));
        thread::Builder::new()
            .name("dash-lease".into())
            .spawn(move || {
                // Its timed sleeps would otherwise hide a deadlock of the program's.
                let _bystander = dart::internal::Bystander::this_thread();
                while stop.recv_timeout(BEAT) == Err(RecvTimeoutError::Timeout) {
                    // If it keeps failing the lease lapses, which `is_held` shows.
                    let _ = renew(&path, owner);
                }
            })?;
        Ok(Some(lease))
    }

    /// Whether anyone who is alive has the lease at `path`.
    #[cfg(feature = "hdf5")]
    pub fn is_alive(path: &Path) -> io::Result<bool> {
        let path = std::path::absolute(path)?;
        read(&path)?.map_or(Ok(false), |record| {
            has_lapsed(&path, &record).map(|has_lapsed| !has_lapsed)
        })
    }

    /// Whether its file still names this owner.
    pub fn is_held(&self) -> io::Result<bool> {
        is_owned(&self.path, self.owner)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut held = held();
        held.iter()
            .position(|(path, owner)| (path, *owner) == (&self.path, self.owner))
            .map(|it| held.swap_remove(it));
        drop(held);
        // If the file cannot be removed, the lease lapses by itself.
        let _ = remove_if(&self.path, |record| owner_in(record) == Some(self.owner));
    }
}

/// The contents of a lease file: `OWNER BEAT PROCESS-TABLE PID`. `BEAT` is random, so each renewal
/// changes the file.
fn new_record(owner: u64) -> String {
    format!(
        "{:RECORD_BYTES$}\n",
        format!("{owner:016x} {:016x} {}", fresh_token(), this_process())
    )
}

/// `PROCESS-TABLE PID`, or nothing if there is no `/proc`.
pub(super) fn this_process() -> String {
    let process = process_table().zip(fs::read_link("/proc/self").ok());
    process.map_or(String::new(), |(table, pid)| {
        format!("{table} {}", pid.display())
    })
}

/// Whether the `process` that [`this_process`] has described is known to be dead.
pub(super) fn has_ended(process: &str) -> bool {
    matches!(process_state(process), Some('X' | 'Z'))
}

fn owner_in(record: &str) -> Option<u64> {
    u64::from_str_radix(record.split_once(' ')?.0, 16).ok()
}

fn is_owned(path: &Path, owner: u64) -> io::Result<bool> {
    Ok(read(path)?.is_some_and(|record| owner_in(&record) == Some(owner)))
}

/// Equal in processes that see each other in `/proc`: those of one user, under one mount of it, on
/// one running kernel.
fn process_table() -> Option<String> {
    let boot = dart::internal::files::boot_id().ok()?;
    let me = fs::metadata("/proc/self").ok()?;
    Some(format!("{}/{}/{}", boot.trim(), me.dev(), me.uid()))
}

/// The state letter of a process, as `ps` shows it. `X` if the process is gone, and `None` if this
/// process's `/proc` cannot tell, as for another host.
fn process_state(process: &str) -> Option<char> {
    let mut words = process.split_whitespace();
    let table = words.next()?;
    let pid = words.next()?.parse::<u32>().ok()?;
    if table != process_table()? {
        return None;
    }
    match fs::read_to_string(format!("/proc/{pid}/stat")) {
        Ok(status) => status.rsplit_once(") ")?.1.chars().next(),
        Err(cause) => (cause.kind() == io::ErrorKind::NotFound).then_some('X'),
    }
}

/// Watches the lease until its holder shows a sign of life, or has shown none for too long.
fn has_lapsed(path: &Path, record: &str) -> io::Result<bool> {
    if held()
        .iter()
        .any(|(held, owner)| held == path && owner_in(record) == Some(*owner))
    {
        return Ok(false);
    }
    let start = Instant::now();
    let mut pause = Duration::from_millis(1);
    let process = record.splitn(3, ' ').nth(2).unwrap_or_default();
    loop {
        if matches!(process_state(process), Some('T' | 't'))
            || read(path)?.as_deref() != Some(record)
        {
            return Ok(false);
        }
        // A running process proves nothing: its ID may be reused, or this file a copy.
        if has_ended(process) || start.elapsed() > SILENCE {
            return Ok(true);
        }
        thread::sleep(pause);
        pause = (2 * pause).min(BEAT / 4);
    }
}

/// False if the file exists.
fn create(path: &Path, owner: u64) -> io::Result<bool> {
    let file = match File::create_new(path) {
        Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => return Ok(false),
        created => created?,
    };
    write(file, owner)
        .map(|()| true)
        .inspect_err(|_| drop(fs::remove_file(path)))
}

fn renew(path: &Path, owner: u64) -> io::Result<()> {
    // Whoever takes a lease over makes a new file, so this cannot overwrite another's record.
    let file = File::options().read(true).write(true).open(path)?;
    if owner_in(&record_in(&file)?) == Some(owner) {
        write(file, owner)
    } else {
        Ok(())
    }
}

/// Closing the file is what shows the record to other hosts.
fn write(file: File, owner: u64) -> io::Result<()> {
    file.write_all_at(new_record(owner).as_bytes(), 0)?;
    files::close(file)
}

fn read(path: &Path) -> io::Result<Option<String>> {
    lookup::refresh(path);
    match File::open(path).and_then(|file| record_in(&file)) {
        Err(cause) if is_gone(&cause) => Ok(None),
        record => record.map(Some),
    }
}

fn record_in(file: &File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.take(RECORD_BYTES as u64).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn remove_if(path: &Path, test: impl FnOnce(&str) -> bool) -> io::Result<()> {
    if !read(path)?.is_some_and(|record| test(&record)) {
        return Ok(());
    }
    fs::remove_file(path).or_else(|cause| if is_gone(&cause) { Ok(()) } else { Err(cause) })
}

fn is_gone(cause: &io::Error) -> bool {
    matches!(
        cause.kind(),
        io::ErrorKind::NotFound | io::ErrorKind::StaleNetworkFileHandle
    )
}
