//! Giving each unit a view of the file system of its own, also where units are threads.
#![allow(unsafe_code)]

use std::io;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use dash_system_tests::{Lane, Scratch};

/// Runs `body` with `dir` as the working directory of this thread alone.
pub fn working_in<R>(dir: &Path, body: impl FnOnce() -> R) -> R {
    // SAFETY: the call touches no memory.
    assert_eq!(
        unsafe { libc::unshare(libc::CLONE_FS) },
        0,
        "{}",
        io::Error::last_os_error()
    );
    let before = std::env::current_dir().unwrap();
    std::env::set_current_dir(dir).unwrap();
    let outcome = body();
    std::env::set_current_dir(before).unwrap();
    outcome
}

/// Runs `body` with file permissions binding this thread, even if it is root's.
pub fn unprivileged<R>(body: impl FnOnce() -> R) -> R {
    let exchange = |call: libc::c_long, sets: &mut [u32; 6]| {
        let mut version_and_thread = [0x2008_0522u32, 0];
        // SAFETY: that version of `capget` and `capset` takes a header of two words and sets of
        // six.
        assert_eq!(
            unsafe { libc::syscall(call, version_and_thread.as_mut_ptr(), sets.as_mut_ptr()) },
            0
        );
    };
    let mut before = [0; 6];
    exchange(libc::SYS_capget, &mut before);
    exchange(
        libc::SYS_capset,
        &mut [0, before[1], before[2], 0, before[4], before[5]],
    );
    let outcome = body();
    exchange(libc::SYS_capset, &mut before);
    outcome
}

/// A directory as the client of a network file system sees it: what it has looked up, or failed to,
/// it remembers.
pub struct CachingMount {
    daemon: Child,
    pub point: Scratch,
}

impl CachingMount {
    pub fn of(dir: &Path) -> Result<Self, String> {
        use std::os::unix::fs::MetadataExt;
        let (point, start) = (Scratch::new(), Instant::now());
        let device = |path: &Path| std::fs::metadata(path).unwrap().dev();
        let unmounted = device(&point);
        let mut bindfs = Command::new("bindfs");
        bindfs.args([
            "-f",
            "--no-allow-other",
            "-o",
            "negative_timeout=600,entry_timeout=600,attr_timeout=600",
        ]);
        let daemon = bindfs.arg(dir).arg(&*point).stdin(Stdio::null()).spawn();
        let mut mount = Self {
            daemon: daemon.map_err(|cause| format!("cannot run bindfs: {cause}"))?,
            point,
        };
        while device(&mount.point) == unmounted {
            if mount.daemon.try_wait().unwrap().is_some()
                || start.elapsed() > Duration::from_secs(30)
            {
                return Err("bindfs cannot mount here; it needs /dev/fuse".into());
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        Ok(mount)
    }
}

impl Drop for CachingMount {
    fn drop(&mut self) {
        let _ = Command::new("fusermount")
            .args(["-q", "-u", "-z"])
            .arg(&*self.point)
            .status();
        let _ = self.daemon.kill();
        let _ = self.daemon.wait();
    }
}

pub fn bindfs(_: &Lane) -> Result<(), String> {
    CachingMount::of(&Scratch::new()).map(drop)
}
