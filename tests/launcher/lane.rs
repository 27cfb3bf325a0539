//! Lanes: the ways in which one test is run.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::hosts::{Hosts, LINK};
use super::job::Job;
use super::mpi::{LOOPBACK, Mpi, keep_traffic_on};
use super::placement::Placement;
use super::slurm::Slurm;

/// Where the units of a job live.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// Threads of one process, on one node.
    InProcess,
    /// Threads of one process that pose as two nodes.
    InProcessNodes,
    /// One MPI rank, started without mpirun.
    Alone,
    /// Under mpirun.
    OneHost,
    /// Under mpirun, with the first half of the ranks (rounded up) on one host and the rest on
    /// another.
    TwoHosts,
    /// Under mpirun, on the hosts that a test asks for with [`Lane::on_hosts`]; until then, on
    /// three.
    ManyHosts,
}

impl Place {
    pub const ALL: [Self; 6] = [
        Self::InProcess,
        Self::InProcessNodes,
        Self::Alone,
        Self::OneHost,
        Self::TwoHosts,
        Self::ManyHosts,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::InProcess => "in-process",
            Self::InProcessNodes => "in-process-nodes",
            Self::Alone => "alone",
            Self::OneHost => "one-host",
            Self::TwoHosts => "two-hosts",
            Self::ManyHosts => "many-hosts",
        }
    }

    pub fn needs_mpi(self) -> bool {
        !matches!(self, Self::InProcess | Self::InProcessNodes)
    }

    /// Whether mpirun or srun starts its jobs.
    pub fn has_launcher(self) -> bool {
        self == Self::OneHost || self.spans_hosts()
    }

    fn spans_hosts(self) -> bool {
        matches!(self, Self::TwoHosts | Self::ManyHosts)
    }

    /// How many hosts to make. A job on one host uses the first of two, whose link is its network.
    fn hosts(self) -> usize {
        if self == Self::ManyHosts { 3 } else { 2 }
    }

    /// Whether a job of this size makes sense here.
    pub fn fits(self, units: usize) -> bool {
        match self {
            Self::InProcess | Self::OneHost => true,
            Self::Alone => units == 1,
            Self::InProcessNodes | Self::TwoHosts => units > 1,
            Self::ManyHosts => units > 2,
        }
    }
}

/// A place, with the MPI and the hosts that it needs.
#[derive(Debug)]
pub struct Lane {
    place: Place,
    mpi: Option<Mpi>,
    /// It ends before its hosts do.
    slurm: Option<Slurm>,
    hosts: Option<Hosts>,
    placement: Option<Placement>,
}

impl Lane {
    /// Sets the lane up, or says why it cannot run here.
    pub fn open(place: Place) -> Result<Self, String> {
        let mpi = place.needs_mpi().then(Mpi::detect).transpose()?;
        let private =
            place == Place::OneHost && mpi.as_ref().is_some_and(Mpi::needs_private_network);
        let lane = Self {
            place,
            mpi,
            slurm: None,
            hosts: None,
            placement: None,
        };
        if private || place.spans_hosts() {
            lane.isolated()
        } else {
            Ok(lane)
        }
    }

    /// The lane with `srun` in the place of mpirun, and a Slurm of its own.
    pub fn open_under_slurm(place: Place) -> Result<Self, String> {
        let hosts = Hosts::new(place.hosts())?;
        let (mpi, slurm) = (Some(Mpi::detect()?), Some(Slurm::start(&hosts, None)?));
        Ok(Self {
            place,
            mpi,
            slurm,
            hosts: Some(hosts),
            placement: None,
        })
    }

    /// This lane's MPI on new hosts, with the ranks of every job where `placement` says: see
    /// [`Placement`].
    pub fn on_hosts(&self, placement: &str) -> Result<Self, String> {
        self.mpi().ok_or("hosts need a lane with MPI")?;
        self.on_new_hosts(Place::ManyHosts, Some(placement.parse()?))
    }

    /// The same lane on hosts of its own, for a test that damages them or looks at their
    /// `/dev/shm`.
    pub fn isolated(&self) -> Result<Self, String> {
        self.on_new_hosts(self.place, self.placement.clone())
    }

    fn on_new_hosts(&self, place: Place, placement: Option<Placement>) -> Result<Self, String> {
        let hosts = Hosts::new(placement.as_ref().map_or(place.hosts(), Placement::hosts))?;
        let slurm = self
            .is_under_slurm()
            .then(|| Slurm::start(&hosts, placement.as_ref()))
            .transpose()?;
        Ok(Self {
            place,
            mpi: self.mpi.clone(),
            slurm,
            hosts: Some(hosts),
            placement,
        })
    }

    pub fn is_under_slurm(&self) -> bool {
        self.slurm.is_some()
    }

    /// Whether its jobs take mpirun's flags.
    pub fn has_mpirun(&self) -> bool {
        self.place.has_launcher() && !self.is_under_slurm()
    }

    pub fn placement(&self) -> Option<&Placement> {
        self.placement.as_ref()
    }

    pub fn place(&self) -> Place {
        self.place
    }

    pub fn mpi(&self) -> Option<&Mpi> {
        self.mpi.as_ref()
    }

    pub fn hosts(&self) -> Option<&Hosts> {
        self.hosts.as_ref()
    }

    /// Whether the other ranks can outlive a killed one, given [`Job::fault_tolerant`].
    pub fn survives_failures(&self) -> bool {
        self.mpi().is_some_and(Mpi::survives_failures) && !self.is_under_slurm()
    }

    /// A job of any executable, on the MPI's default settings.
    pub fn job(&self, executable: impl AsRef<Path>) -> Job<'_> {
        Job::new(executable.as_ref(), self)
    }

    /// A job of a `program!` of the running test binary, by its `module::function` name.
    pub fn program(&self, name: &str) -> Job<'_> {
        self.quick_job(std::env::current_exe().expect("the test binary's path"))
            .env("TEST_PROGRAM", name)
    }

    /// A job of one of `dash`'s examples.
    #[track_caller]
    pub fn example(&self, name: &str) -> Job<'_> {
        self.quick_job(built(&format!("examples/{name}")))
    }

    /// A job of one of the workspace's binaries.
    #[track_caller]
    pub fn binary(&self, name: &str) -> Job<'_> {
        self.quick_job(built(name))
    }

    /// A command that runs `program` where the lane's jobs start, and keeps their traffic on its
    /// network.
    pub(super) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self
            .hosts()
            .map_or_else(|| Command::new(&program), |hosts| hosts.enter(0));
        command.args(self.hosts().map(|_| program));
        keep_traffic_on(&mut command, self.interface());
        if self.place.spans_hosts() {
            // UCX would find that the hosts can share memory.
            command.env("UCX_TLS", "tcp,self");
        }
        // Only an mpirun tells a program with `any-mpi` which MPI to load.
        if let Some(mpi) = self.mpi().filter(|_| !self.has_mpirun()) {
            command.env("DASH_MPI_LIBRARY", mpi.library());
        }
        self.slurm
            .iter()
            .for_each(|slurm| slurm.direct(&mut command));
        command
    }

    /// mpirun or srun with its flags, ready for a program.
    pub(super) fn launcher(&self, ranks: usize) -> Command {
        let mpi = self.mpi().expect("a lane with MPI");
        let hosts = self.hosts().filter(|_| self.place.spans_hosts());
        let placement = self
            .placement
            .clone()
            .unwrap_or(Placement::even(ranks, hosts.map_or(1, Hosts::count)));
        assert_eq!(
            ranks,
            placement.ranks(),
            "the lane's placement decides the number of ranks"
        );
        let mut command = self.command(if self.is_under_slurm() {
            Path::new("srun")
        } else {
            mpi.mpirun()
        });
        match (&self.slurm, hosts) {
            (Some(slurm), _) => slurm.add_srun_flags(&mut command, mpi.slurm_plugin(), &placement),
            (None, Some(hosts)) => mpi.add_flags_for_hosts(&mut command, hosts, &placement),
            (None, None) => mpi.add_flags(&mut command, ranks, self.interface()),
        }
        command
    }

    fn interface(&self) -> &'static str {
        if self.hosts.is_some() { LINK } else { LOOPBACK }
    }

    /// As [`Lane::job`], but Open MPI does not spend up to a second of each start on probing
    /// libfabric, only to reject it for want of hardware.
    pub fn quick_job(&self, executable: impl AsRef<Path>) -> Job<'_> {
        self.job(executable)
            .env("OMPI_MCA_btl", "^ofi,openib")
            .env("OMPI_MCA_mtl", "^ofi,psm,psm2")
    }
}

impl std::fmt::Display for Lane {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.mpi {
            Some(mpi) if self.is_under_slurm() => write!(f, "{mpi}, Slurm, {}", self.place.name()),
            Some(mpi) => write!(f, "{mpi}, {}", self.place.name()),
            None => f.write_str(self.place.name()),
        }
    }
}

/// A file that Cargo has built beside the running test binary.
#[track_caller]
pub fn built(relative: &str) -> PathBuf {
    let exe = std::env::current_exe().expect("the test binary's path");
    let path = exe
        .ancestors()
        .nth(2)
        .expect("a test binary lives in PROFILE/deps")
        .join(relative);
    assert!(
        path.exists(),
        "{} is not built: use scripts/test, or `cargo build --bins --examples`",
        path.display()
    );
    path
}
