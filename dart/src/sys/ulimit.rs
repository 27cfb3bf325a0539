//! The limits that `ulimit` sets on a process, so that an error can name the one that it met.
#![allow(unsafe_code)]

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{fmt, io};

use crate::base::bytes::Bytes;
use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};
use nix::unistd::{SysconfVar, sysconf};

#[derive(Clone, Copy)]
pub(crate) enum Ulimit {
    AddressSpace,
    Data,
    FileSize,
    OpenFiles,
    Processes,
}

impl Ulimit {
    /// `None` if there is no such limit.
    pub fn get(self) -> Option<u64> {
        let resource = match self {
            Ulimit::AddressSpace => Resource::RLIMIT_AS,
            Ulimit::Data => Resource::RLIMIT_DATA,
            Ulimit::FileSize => Resource::RLIMIT_FSIZE,
            Ulimit::OpenFiles => Resource::RLIMIT_NOFILE,
            Ulimit::Processes => Resource::RLIMIT_NPROC,
        };
        let (limit, _) = getrlimit(resource).ok()?;
        (limit != RLIM_INFINITY).then_some(limit as _)
    }

    fn describe(self) -> Option<String> {
        let now = self.get()?;
        let (flag, now): (_, &dyn fmt::Display) = match self {
            Ulimit::AddressSpace => ('v', &Bytes(now)),
            Ulimit::Data => ('d', &Bytes(now)),
            Ulimit::FileSize => ('f', &Bytes(now)),
            Ulimit::OpenFiles => ('n', &now),
            Ulimit::Processes => ('u', &now),
        };
        Some(format!("`ulimit -{flag}` (now {now})"))
    }
}

/// A sentence that names the limits in force that can cause `error`, if there are any.
pub(crate) fn advice(error: &io::Error) -> Option<String> {
    let suspects: &[Ulimit] = match error.raw_os_error()? {
        libc::ENOMEM => &[Ulimit::AddressSpace, Ulimit::Data],
        libc::EFBIG => &[Ulimit::FileSize],
        libc::EMFILE => &[Ulimit::OpenFiles],
        // A new thread also needs room for its stack.
        libc::EAGAIN => &[Ulimit::Processes, Ulimit::AddressSpace, Ulimit::Data],
        _ => return None,
    };
    let limits: Vec<_> = suspects
        .iter()
        .filter_map(|limit| limit.describe())
        .collect();
    (!limits.is_empty()).then(|| format!("Raise {}.", limits.join(" or ")))
}

/// The error as the end of a sentence, followed by the [`advice`] for it.
pub(crate) fn explain(error: &io::Error) -> String {
    advice(error).map_or_else(
        || format!("{error}."),
        |advice| format!("{error}. {advice}"),
    )
}

/// Fails as `mmap` would if `ulimit -v` leaves fewer bytes than `needed` returns for that limit.
pub(crate) fn check_address_space(needed: impl FnOnce(u64) -> u64) -> io::Result<()> {
    Ulimit::AddressSpace
        .get()
        .map_or(Ok(()), |limit| check_room(limit, 0, needed(limit)))
}

/// Fails as `mmap` would if `ulimit -d`, which counts private memory, leaves fewer than `needed`
/// bytes.
pub(crate) fn check_data(needed: u64) -> io::Result<()> {
    Ulimit::Data
        .get()
        .map_or(Ok(()), |limit| check_room(limit, 5, needed))
}

/// `column` is that of `/proc/self/statm` which counts the pages in use.
fn check_room(limit: u64, column: usize, needed: u64) -> io::Result<()> {
    let sizes = std::fs::read_to_string("/proc/self/statm").unwrap_or_default();
    let pages: u64 = sizes
        .split(' ')
        .nth(column)
        .and_then(|pages| pages.parse().ok())
        .unwrap_or(0);
    let used = pages * sysconf(SysconfVar::PAGE_SIZE)?.unwrap_or(0) as u64;
    if used + needed <= limit {
        Ok(())
    } else {
        Err(io::Error::from_raw_os_error(libc::ENOMEM))
    }
}

/// A write past `ulimit -f` kills the process, unless the signal is handled: then the write fails.
/// A handler of the program's own is left in place.
pub(crate) fn survive_file_size_limit() {
    extern "C" fn say_once(_: libc::c_int) {
        static SAID: AtomicBool = AtomicBool::new(false);
        let text =
            "dash: a file cannot grow past `ulimit -f`, so a write has failed. Raise that limit.\n";
        // Stderr may be that file, and raise the signal again.
        if !SAID.swap(true, Relaxed) {
            super::say_from_handler(text);
        }
    }
    // SAFETY: zeros are a valid `sigaction`, and the handler does only what handlers may.
    unsafe {
        let mut present: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGXFSZ, std::ptr::null(), &mut present);
        if present.sa_sigaction == libc::SIG_DFL && Ulimit::FileSize.get().is_some() {
            libc::signal(libc::SIGXFSZ, say_once as *const () as libc::sighandler_t);
        }
    }
}
