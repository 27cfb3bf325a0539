//! Telling the launcher that this rank has finished, in place of an `MPI_Finalize` that could not.
//!
//! An mpirun takes a rank that exits without telling it for a crash: it kills the others, and fails the job.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_int, c_void};
use std::fs::File;
use std::io::{Read, Write};
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::os::unix::net::UnixStream;
use std::sync::OnceLock;

/// The way to the launcher. It must be found before `MPI_Finalize` starts to close things.
pub(crate) struct SignOff {
    /// Under the mpirun of MPICH and its kin: MPI's descriptor of the socket to it, and our duplicate.
    hydra: Option<(RawFd, File)>,
    /// Under Open MPI's: its directory on this node, whose lock makes the ranks sign off one by one.
    turnstile: Option<File>,
    /// What MPI talks to in the launcher's place, once it is cut off. It stays open for MPI's exit handlers.
    stand_in: OnceLock<ManuallyDrop<UnixStream>>,
}

fn duplicate(fd: RawFd) -> Option<File> {
    // SAFETY: the descriptor is only duplicated, which fails cleanly if it is closed.
    unsafe { BorrowedFd::borrow_raw(fd) }.try_clone_to_owned().ok().map(File::from)
}

fn socket_id(file: &File) -> Option<u64> {
    file.metadata().ok().filter(|metadata| metadata.file_type().is_socket()).map(|metadata| metadata.ino())
}

impl SignOff {
    pub fn prepare() -> Self {
        let number = |name| std::env::var(name).ok()?.parse::<RawFd>().ok().filter(|number| *number >= 0);
        // Slurm sets `PMI_FD` too, but expects no sign-off. `MPI_LOCALNRANKS` tells MPICH's launcher from it.
        let fd = number("MPI_LOCALNRANKS").and(number("PMI_FD"));
        SignOff {
            hydra: fd.and_then(|fd| Some((fd, duplicate(fd).filter(|file| socket_id(file).is_some())?))),
            turnstile: std::env::var_os("PMIX_SERVER_TMPDIR").and_then(|path| File::open(path).ok()),
            stand_in: OnceLock::new(),
        }
    }

    /// Makes whatever MPI still says to the launcher go unanswered. If it came late to the launcher's last barrier,
    /// the launcher would write to ranks that have gone, and fail.
    pub fn cut_off_mpi(&self) {
        if let Some((fd, ours)) = &self.hydra
            && duplicate(*fd).is_some_and(|theirs| socket_id(&theirs) == socket_id(ours))
            && let Ok((dead_end, other_end)) = UnixStream::pair()
        {
            // SAFETY: the descriptor is still MPI's socket, and it stays open for MPI.
            unsafe { libc::dup2(dead_end.as_raw_fd(), *fd) };
            let _ = self.stand_in.set(ManuallyDrop::new(other_end));
        }
    }

    /// MPI must make no call during this one or after it. It may hang.
    pub fn send(&self) {
        match &self.hydra {
            Some((_, socket)) => {
                finalize_pmi(socket);
                // MPICH 5 signs off again in an exit handler, and waits for the answer.
                self.stand_in.get().map(|stand_in| (&**stand_in).write_all(b"cmd=finalize_ack\n"));
            }
            None => {
                // The launcher gives up on MPI's last fence as its ranks leave. That of Open MPI 4 can crash or hang if
                // two leave at once, or if the job ends meanwhile.
                self.lock_turnstile(libc::LOCK_EX);
                let has_left = finalize_pmix().is_some();
                self.lock_turnstile(libc::LOCK_UN);
                if has_left {
                    std::thread::sleep(std::time::Duration::from_millis(300));
                }
            }
        }
    }

    fn lock_turnstile(&self, operation: c_int) {
        // SAFETY: the descriptor is open.
        self.turnstile.as_ref().map(|directory| unsafe { libc::flock(directory.as_raw_fd(), operation) });
    }
}

fn finalize_pmi(mut socket: &File) {
    if socket.write_all(b"cmd=finalize\n").is_ok() {
        // The launcher answers and hangs up. It fails if the rank has gone before it can answer.
        while socket.read(&mut [0; 64]).is_ok_and(|len| len > 0) {}
    }
}

/// Open MPI talks to its launcher through the PMIx library, which version 4 loads privately.
fn finalize_pmix() -> Option<()> {
    type Finalize = unsafe extern "C" fn(*const c_void, usize) -> c_int;
    type Initialized = unsafe extern "C" fn() -> u8;
    // SAFETY: the names are C strings, no library is loaded anew, and PMIx gives its functions these types.
    unsafe {
        let symbol = |name: &CStr| {
            let library = libc::dlopen(c"libpmix.so.2".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
            let address = libc::dlsym(if library.is_null() { libc::RTLD_DEFAULT } else { library }, name.as_ptr());
            (!address.is_null()).then_some(address)
        };
        let finalize = std::mem::transmute::<*mut c_void, Finalize>(symbol(c"PMIx_Finalize")?);
        let is_initialized = std::mem::transmute::<*mut c_void, Initialized>(symbol(c"PMIx_Initialized")?);
        // PMIx counts its initializations, and each needs its own finalize.
        while is_initialized() != 0 && finalize(std::ptr::null(), 0) == 0 {}
    }
    Some(())
}
