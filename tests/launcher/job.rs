//! Describes a job before it starts.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use super::lane::Lane;
use super::mpi::Mpi;
use super::outcome::Outcome;
use super::placement::Placement;
use super::running::Running;

/// A program with its ranks, arguments and environment.
#[derive(Clone, Debug)]
#[must_use]
pub struct Job<'a> {
    lane: &'a Lane,
    ranks: usize,
    /// Takes the place of the lane's launcher and its flags.
    own_launcher: Vec<OsString>,
    launcher_args: Vec<OsString>,
    line: Vec<OsString>,
    env: Vec<(OsString, OsString)>,
    timeout: Duration,
}

impl<'a> Job<'a> {
    pub(super) fn new(executable: &Path, lane: &'a Lane) -> Self {
        let (line, timeout) = (vec![executable.into()], Duration::from_secs(90));
        let ranks = lane.placement().map_or(1, Placement::ranks);
        Self {
            lane,
            ranks,
            own_launcher: Vec::new(),
            launcher_args: Vec::new(),
            line,
            env: Vec::new(),
            timeout,
        }
    }

    /// The number of ranks, by default 1 or those of the lane's placement. A lane without mpirun
    /// always starts one process.
    pub fn ranks(mut self, ranks: usize) -> Self {
        self.ranks = ranks;
        self
    }

    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.line
            .extend(args.into_iter().map(|arg| arg.as_ref().into()));
        self
    }

    /// Sets a variable on every rank.
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name.into(), value.as_ref().into()));
        self
    }

    /// Further flags for mpirun, or under Slurm for srun.
    pub fn launcher_args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.launcher_args
            .extend(args.into_iter().map(|arg| arg.as_ref().into()));
        self
    }

    /// Binds each rank to one hardware thread, or leaves it all of them, in the words of the lane's
    /// launcher.
    pub fn bound(self, is_bound: bool) -> Self {
        let is_intel = self.lane.mpi().is_some_and(Mpi::is_intel);
        match (self.lane.is_under_slurm(), is_bound) {
            (true, true) => self.launcher_args(["--cpus-per-task=1", "--cpu-bind=threads"]),
            (_, true) if is_intel => self.env("I_MPI_PIN", "on").env("I_MPI_PIN_DOMAIN", "1"),
            (_, false) if is_intel => self.env("I_MPI_PIN", "off"),
            (true, false) => self.launcher_args(["--cpu-bind=none"]),
            (false, _) => {
                self.launcher_args(["--bind-to", if is_bound { "hwthread" } else { "none" }])
            }
        }
    }

    /// Starts the program with this command line, such as a user's own `srun` or `sbatch`, on the
    /// lane's first host.
    pub fn through(mut self, launcher: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.own_launcher = launcher
            .into_iter()
            .map(|arg| arg.as_ref().into())
            .collect();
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
        if self.own_launcher.is_empty() && self.lane.place().has_launcher() {
            command = self.lane.launcher(self.ranks);
            command.args(&self.launcher_args).args(&self.line);
        } else {
            let line = [&self.own_launcher[..], &self.line].concat();
            command = self.lane.command(&line[0]);
            command.args(&line[1..]);
        }
        command.envs(self.env.iter().cloned());
        command
    }

    /// Starts the job, to watch it or to disturb it.
    pub fn spawn(&self) -> Running {
        Running::start(
            self.command(),
            self.lane.place().has_launcher(),
            self.timeout,
        )
    }

    /// Runs the job to its end. Panics if that takes longer than the timeout.
    #[track_caller]
    pub fn run(&self) -> Outcome {
        self.spawn().finish()
    }
}
