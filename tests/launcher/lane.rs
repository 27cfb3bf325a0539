//! Lanes: the ways in which one test is run.

use std::path::{Path, PathBuf};

use super::hosts::Hosts;
use super::job::Job;
use super::mpi::{Mpi, Network};
use super::placement::Placement;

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
    /// Under mpirun, with the first half of the ranks (rounded up) on one host and the rest on another.
    TwoHosts,
    /// Under mpirun, on the hosts that a test asks for with [`Lane::on_hosts`]; until then, on three.
    ManyHosts,
}

impl Place {
    pub const ALL: [Self; 6] =
        [Self::InProcess, Self::InProcessNodes, Self::Alone, Self::OneHost, Self::TwoHosts, Self::ManyHosts];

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
    hosts: Option<Hosts>,
    placement: Option<Placement>,
}

impl Lane {
    /// Sets the lane up, or says why it cannot run here.
    pub fn open(place: Place) -> Result<Self, String> {
        let mpi = place.needs_mpi().then(Mpi::detect).transpose()?;
        let private = place == Place::OneHost && mpi.as_ref().is_some_and(Mpi::refuses_loopback);
        let hosts = match place {
            Place::ManyHosts => Some(Hosts::new(3)?),
            _ => (private || place == Place::TwoHosts).then(|| Hosts::new(2)).transpose()?,
        };
        Ok(Self { place, mpi, hosts, placement: None })
    }

    /// This lane's MPI on new hosts, with the ranks of every job where `placement` says: see [`Placement`].
    pub fn on_hosts(&self, placement: &str) -> Result<Self, String> {
        let placement: Placement = placement.parse()?;
        let mpi = self.mpi.clone().ok_or("hosts need a lane with MPI")?;
        let hosts = Hosts::new(placement.hosts())?;
        Ok(Self { place: Place::ManyHosts, mpi: Some(mpi), hosts: Some(hosts), placement: Some(placement) })
    }

    pub fn placement(&self) -> Option<&Placement> {
        self.placement.as_ref()
    }

    pub fn place(&self) -> Place {
        self.place
    }

    /// The same lane on hosts of its own, for a test that damages them or looks at their `/dev/shm`.
    pub fn isolated(&self) -> Result<Self, String> {
        let hosts = Hosts::new(self.hosts().map_or(2, Hosts::count))?;
        Ok(Self { place: self.place, mpi: self.mpi.clone(), hosts: Some(hosts), placement: self.placement.clone() })
    }

    pub fn mpi(&self) -> Option<&Mpi> {
        self.mpi.as_ref()
    }

    pub fn hosts(&self) -> Option<&Hosts> {
        self.hosts.as_ref()
    }

    /// Whether the other ranks can outlive a killed one, given [`Job::fault_tolerant`].
    pub fn survives_failures(&self) -> bool {
        self.mpi().is_some_and(Mpi::survives_failures)
    }

    /// A job of any executable, on the MPI's default settings.
    pub fn job(&self, executable: impl AsRef<Path>) -> Job<'_> {
        let launcher = self.mpi().filter(|_| self.place != Place::Alone);
        let network = match (&self.hosts, &self.placement) {
            (Some(hosts), Some(placement)) => Network::Placed(hosts, placement),
            (Some(hosts), _) if matches!(self.place, Place::TwoHosts | Place::ManyHosts) => Network::AllOf(hosts),
            (Some(hosts), _) => Network::FirstOf(hosts),
            (None, _) => Network::Loopback,
        };
        Job::new(executable.as_ref(), launcher, network)
    }

    /// A job of a `program!` of the running test binary, by its `module::function` name.
    pub fn program(&self, name: &str) -> Job<'_> {
        self.quick_job(std::env::current_exe().expect("the test binary's path")).env("TEST_PROGRAM", name)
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

    /// Open MPI spends up to a second of each start on probing libfabric, only to reject it for want of hardware.
    fn quick_job(&self, executable: impl AsRef<Path>) -> Job<'_> {
        self.job(executable).env("OMPI_MCA_btl", "^ofi,openib").env("OMPI_MCA_mtl", "^ofi,psm,psm2")
    }
}

impl std::fmt::Display for Lane {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.mpi {
            Some(mpi) => write!(f, "{mpi}, {}", self.place.name()),
            None => f.write_str(self.place.name()),
        }
    }
}

#[track_caller]
fn built(relative: &str) -> PathBuf {
    let exe = std::env::current_exe().expect("the test binary's path");
    let path = exe.ancestors().nth(2).expect("a test binary lives in PROFILE/deps").join(relative);
    assert!(path.exists(), "{} is not built: use scripts/test, or `cargo build --bins --examples`", path.display());
    path
}
