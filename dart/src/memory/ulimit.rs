//! The limits that `ulimit` sets on a process, so that an error can name the one that it met.
#![allow(unsafe_code)]

use std::{fmt, io};

use super::limit::Bytes;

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
            Ulimit::AddressSpace => libc::RLIMIT_AS,
            Ulimit::Data => libc::RLIMIT_DATA,
            Ulimit::FileSize => libc::RLIMIT_FSIZE,
            Ulimit::OpenFiles => libc::RLIMIT_NOFILE,
            Ulimit::Processes => libc::RLIMIT_NPROC,
        };
        let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
        // SAFETY: the pointer is to an `rlimit`.
        unsafe { libc::getrlimit(resource, &mut limit) };
        (limit.rlim_cur != libc::RLIM_INFINITY).then_some(limit.rlim_cur as _)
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
    let limits: Vec<_> = suspects.iter().filter_map(|limit| limit.describe()).collect();
    (!limits.is_empty()).then(|| format!("Raise {}.", limits.join(" or ")))
}

/// The error as the end of a sentence, followed by the [`advice`] for it.
pub(crate) fn explain(error: &io::Error) -> String {
    advice(error).map_or_else(|| format!("{error}."), |advice| format!("{error}. {advice}"))
}
