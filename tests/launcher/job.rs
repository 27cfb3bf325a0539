//! Describes a job before it starts.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use super::mpi::{LOOPBACK, Mpi, Network, keep_traffic_on};
use super::outcome::Outcome;
use super::running::Running;

/// A program with its ranks, arguments and environment.
#[derive(Clone, Debug)]
#[must_use]
pub struct Job<'a> {
    launcher: Option<&'a Mpi>,
    network: Network<'a>,
    ranks: usize,
    launcher_args: Vec<OsString>,
    line: Vec<OsString>,
    env: Vec<(OsString, OsString)>,
    timeout: Duration,
}

impl<'a> Job<'a> {
    pub(super) fn new(executable: &Path, launcher: Option<&'a Mpi>, network: Network<'a>) -> Self {
        let (line, timeout) = (vec![executable.into()], Duration::from_secs(90));
        let ranks = if let Network::Placed(_, placement) = network { placement.ranks() } else { 1 };
        Self { launcher, network, ranks, launcher_args: Vec::new(), line, env: Vec::new(), timeout }
    }

    /// The number of ranks, by default 1 or those of the lane's placement. A lane without mpirun always starts one process.
    pub fn ranks(mut self, ranks: usize) -> Self {
        self.ranks = ranks;
        self
    }

    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.line.extend(args.into_iter().map(|arg| arg.as_ref().into()));
        self
    }

    /// Sets a variable on every rank.
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name.into(), value.as_ref().into()));
        self
    }

    /// Further flags for mpirun.
    pub fn launcher_args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.launcher_args.extend(args.into_iter().map(|arg| arg.as_ref().into()));
        self
    }

    /// Lets the other ranks outlive a killed one. Only for a lane that `survives_failures`.
    pub fn fault_tolerant(self) -> Self {
        self.launcher_args(["--with-ft", "ulfm"])
    }

    /// How long any one wait for this job may take; 90 s by default.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// The bare command, for a caller that wants the output on its own terminal.
    pub fn command(&self) -> Command {
        let mut command;
        if let Some(mpi) = self.launcher {
            command = mpi.command(self.ranks, self.network);
            command.args(&self.launcher_args).args(&self.line);
        } else {
            command = Command::new(&self.line[0]);
            command.args(&self.line[1..]);
            keep_traffic_on(&mut command, LOOPBACK);
        }
        command.envs(self.env.iter().cloned());
        command
    }

    /// Starts the job, to watch it or to disturb it.
    pub fn spawn(&self) -> Running {
        Running::start(self.command(), self.launcher.is_some(), self.timeout)
    }

    /// Runs the job to its end. Panics if that takes longer than the timeout.
    #[track_caller]
    pub fn run(&self) -> Outcome {
        self.spawn().finish()
    }
}
