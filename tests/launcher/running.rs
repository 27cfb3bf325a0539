//! A job while it runs.

use std::fs::File;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use super::outcome::Outcome;
use super::process::{self, MARK, Signal};
use super::scratch::{Scratch, unique_name};

/// A started job. Dropping it ends all its processes.
#[derive(Debug)]
pub struct Running {
    child: Child,
    under_mpirun: bool,
    mark: String,
    /// Holds the output, and MPI's temporary files, which a killed job would leave behind.
    files: Scratch,
    started: Instant,
    timeout: Duration,
}

impl Running {
    pub(super) fn start(mut command: Command, under_mpirun: bool, timeout: Duration) -> Self {
        let (mark, files) = (unique_name(), Scratch::new());
        let log = |name| File::create(files.join(name)).expect("a log file");
        command.env(MARK, &mark).env("TMPDIR", &*files);
        command
            .stdin(Stdio::null())
            .stdout(log("stdout"))
            .stderr(log("stderr"));
        let child = command
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        Self {
            child,
            under_mpirun,
            mark,
            files,
            started: Instant::now(),
            timeout: timeout * slowdown(),
        }
    }

    /// What the job has printed so far.
    pub fn stdout(&self) -> String {
        self.log("stdout")
    }

    pub fn stderr(&self) -> String {
        self.log("stderr")
    }

    /// Waits until `ready` holds. False if the job ends or the timeout passes first.
    pub fn wait_until(&mut self, mut ready: impl FnMut(&Self) -> bool) -> bool {
        let deadline = Instant::now() + self.timeout;
        loop {
            let over = self.status().is_some() || Instant::now() > deadline;
            if ready(self) {
                return true;
            } else if over {
                return false;
            }
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    /// Waits until `text` is on stdout or stderr, and panics if it never is.
    #[track_caller]
    pub fn wait_for(&mut self, text: &str) {
        let found =
            self.wait_until(|job| job.stdout().contains(text) || job.stderr().contains(text));
        assert!(found, "the job never printed {text:?}\n{}", self.outcome());
    }

    /// The process ID of a live rank, or of the program of a job without mpirun, whatever children
    /// it has.
    pub fn pid_of(&self, rank: usize) -> Option<u32> {
        let found =
            process::marked(&self.mark)
                .into_iter()
                .find(|process| match self.under_mpirun {
                    true => process.rank == Some(rank),
                    false => rank == 0 && process.pid == self.child.id(),
                });
        found.map(|process| process.pid)
    }

    /// Signals one rank. False if it is not running.
    pub fn signal(&self, rank: usize, signal: Signal) -> bool {
        self.pid_of(rank)
            .map(|pid| process::send(pid, signal))
            .is_some()
    }

    /// Waits for the end. Panics if that takes longer than the timeout.
    #[track_caller]
    pub fn finish(mut self) -> Outcome {
        self.wait_until(|_| false);
        let mut outcome = self.outcome();
        assert!(outcome.status.is_some(), "the job hangs\n{outcome}");
        // mpirun may return a moment before its daemons and ranks have gone.
        let deadline = Instant::now() + Duration::from_secs(5);
        loop {
            outcome.left_running = process::marked(&self.mark).len();
            if outcome.left_running == 0 || Instant::now() > deadline {
                return outcome;
            }
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    /// The state of the job now.
    pub fn outcome(&mut self) -> Outcome {
        let (status, elapsed) = (self.status(), self.started.elapsed());
        Outcome {
            status,
            stdout: self.stdout(),
            stderr: self.stderr(),
            elapsed,
            left_running: 0,
        }
    }

    fn status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("the job's status")
    }

    fn log(&self, name: &str) -> String {
        String::from_utf8_lossy(&std::fs::read(self.files.join(name)).expect("a log file"))
            .into_owned()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if self.status().is_none() {
            // Given the chance, mpirun removes its shared-memory files.
            process::send(self.child.id(), Signal::Terminate);
            self.timeout = Duration::from_secs(3);
            self.wait_until(|_| false);
            let _ = self.child.kill();
            let _ = self.child.wait();
        }
        process::marked(&self.mark)
            .iter()
            .for_each(|process| process::send(process.pid, Signal::Kill));
    }
}

/// How many times longer than usual a job may take, as under an emulator or a sanitizer.
fn slowdown() -> u32 {
    std::env::var("TEST_SLOWDOWN").map_or(1, |factor| {
        factor.parse().expect("TEST_SLOWDOWN is a whole number")
    })
}
