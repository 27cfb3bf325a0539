//! The MPIs, and the flags of their launchers.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::hosts::{Hosts, LINK, name};
use super::placement::Placement;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Family {
    OpenMpi,
    Mpich,
    Intel,
}

/// The MPI whose launcher is `$MPIRUN`, or else `mpirun`. Programs with the feature `mpi` must
/// have been built for it.
#[derive(Clone, Debug)]
pub struct Mpi {
    mpirun: PathBuf,
    family: Family,
    major: u32,
}

impl Mpi {
    pub fn detect() -> Result<Self, String> {
        use Family::*;
        let mpirun = PathBuf::from(std::env::var_os("MPIRUN").unwrap_or_else(|| "mpirun".into()));
        let output = Command::new(&mpirun).arg("--version").output();
        let output = output.map_err(|error| format!("cannot run {}: {error}", mpirun.display()))?;
        let text = String::from_utf8_lossy(&output.stdout);
        let signs = [
            ("Open MPI", OpenMpi),
            ("OpenRTE", OpenMpi),
            ("Intel(R) MPI", Intel),
            ("HYDRA", Mpich),
        ];
        let family = signs.into_iter().find(|(sign, _)| text.contains(sign));
        let major = text
            .split_whitespace()
            .find_map(|word| word.split_once('.')?.0.parse().ok());
        match (family, major) {
            (Some((_, family)), Some(major)) => Ok(Self {
                mpirun,
                family,
                major,
            }),
            _ => Err(format!(
                "{} is not Open MPI's, MPICH's or Intel MPI's: {text}",
                mpirun.display()
            )),
        }
    }

    pub fn is_open_mpi(&self) -> bool {
        self.family == Family::OpenMpi
    }

    pub fn is_intel(&self) -> bool {
        self.family == Family::Intel
    }

    /// Whether the other ranks can outlive a killed one.
    pub fn survives_failures(&self) -> bool {
        self.is_open_mpi() && self.major >= 5
    }

    /// Whether its `MPI_Finalize` can hang even after a good run.
    pub fn is_known_to_hang(&self) -> bool {
        self.family == Family::Mpich && self.major == 4
    }

    /// The value of `srun --mpi` that it speaks.
    pub fn slurm_plugin(&self) -> &'static str {
        if self.is_open_mpi() { "pmix" } else { "pmi2" }
    }

    /// Open MPI 5's launcher will not talk over loopback, and Intel's listens on every device.
    pub(super) fn needs_private_network(&self) -> bool {
        self.survives_failures() || self.is_intel()
    }

    /// Its library: `$DASH_MPI_LIBRARY`, or else the name that `scripts/test` makes sure of.
    pub fn library(&self) -> OsString {
        let usual = match self.family {
            Family::OpenMpi => "libmpi.so.40",
            Family::Mpich | Family::Intel => "libmpich.so.12",
        };
        std::env::var_os("DASH_MPI_LIBRARY").unwrap_or(usual.into())
    }

    pub fn mpirun(&self) -> &Path {
        &self.mpirun
    }

    /// Adds mpirun's flags for ranks on the host where it runs, whose network device is
    /// `interface`.
    pub(super) fn add_flags(&self, command: &mut Command, ranks: usize, interface: &str) {
        command.args(["-n", &ranks.to_string()]);
        if self.is_open_mpi() {
            command.arg("--oversubscribe");
            command.envs([
                ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
                ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
            ]);
        } else {
            command.args(["-iface", interface]);
        }
    }

    /// The same for ranks on several hosts. They go unbound, as all hosts would bind their first
    /// rank to one core.
    pub(super) fn add_flags_for_hosts(
        &self,
        command: &mut Command,
        hosts: &Hosts,
        placement: &Placement,
    ) {
        self.add_flags(command, placement.ranks(), LINK);
        let turns = placement
            .turns()
            .map(|(host, ranks)| format!("{}:{ranks}", name(host)));
        match self.family {
            Family::OpenMpi => {
                let file = hosts.file_with(placement.host_of_each_rank().into_iter().map(name));
                command.args(["--map-by", "seq", "--hostfile"]).arg(file);
                // Not as a flag, which a test could not override.
                command.env("OMPI_MCA_hwloc_base_binding_policy", "none");
                command.env("PRTE_MCA_hwloc_default_binding_policy", "none");
                command.args(["--mca", "plm_rsh_agent"])
            }
            Family::Mpich => command.args([
                "-hosts",
                &Vec::from_iter(turns).join(","),
                "-launcher",
                "rsh",
                "-launcher-exec",
            ]),
            Family::Intel => {
                command
                    .env("I_MPI_PIN", "off")
                    .arg("-machinefile")
                    .arg(hosts.file_with(turns));
                command.args(["-bootstrap", "rsh", "-bootstrap-exec"])
            }
        };
        command.arg(hosts.agent());
    }
}

impl std::fmt::Display for Mpi {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let family = match self.family {
            Family::OpenMpi => "Open MPI",
            Family::Mpich => "MPICH",
            Family::Intel => "Intel MPI",
        };
        write!(f, "{family} {}", self.major)
    }
}

pub(super) const LOOPBACK: &str = if cfg!(target_os = "linux") {
    "lo"
} else {
    "lo0"
};

pub(super) fn keep_traffic_on(command: &mut Command, interface: &str) {
    let open_mpi = [
        "OMPI_MCA_oob_tcp_if_include",
        "OMPI_MCA_btl_tcp_if_include",
        "PRTE_MCA_prte_if_include",
    ];
    for variable in
        open_mpi
            .into_iter()
            .chain(["UCX_NET_DEVICES", "FI_TCP_IFACE", "FI_SOCKETS_IFACE"])
    {
        command.env(variable, interface);
    }
}
