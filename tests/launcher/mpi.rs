//! The command lines of Open MPI's and MPICH's launchers.

use std::path::PathBuf;
use std::process::Command;

use super::hosts::{Hosts, LINK, name};
use super::placement::Placement;

/// Where a job's traffic stays.
#[derive(Clone, Copy, Debug)]
pub(super) enum Network<'a> {
    Loopback,
    FirstOf(&'a Hosts),
    /// The ranks fill the hosts in even blocks.
    AllOf(&'a Hosts),
    Placed(&'a Hosts, &'a Placement),
}

/// The MPI whose launcher is `$MPIRUN`, or else `mpirun`. It must be the one that the programs were built with.
#[derive(Clone, Debug)]
pub struct Mpi {
    mpirun: PathBuf,
    open_mpi: bool,
    major: u32,
}

impl Mpi {
    pub fn detect() -> Result<Self, String> {
        let mpirun = PathBuf::from(std::env::var_os("MPIRUN").unwrap_or_else(|| "mpirun".into()));
        let output = Command::new(&mpirun).arg("--version").output();
        let output = output.map_err(|error| format!("cannot run {}: {error}", mpirun.display()))?;
        let text = String::from_utf8_lossy(&output.stdout);
        let open_mpi = text.contains("Open MPI") || text.contains("OpenRTE");
        let major = text.split_whitespace().find_map(|word| word.split_once('.')?.0.parse().ok());
        match major {
            Some(major) if open_mpi || text.contains("HYDRA") => Ok(Self { mpirun, open_mpi, major }),
            _ => Err(format!("{} is neither Open MPI's nor MPICH's: {text}", mpirun.display())),
        }
    }

    pub fn is_open_mpi(&self) -> bool {
        self.open_mpi
    }

    /// Whether the other ranks can outlive a killed one.
    pub fn survives_failures(&self) -> bool {
        self.open_mpi && self.major >= 5
    }

    /// Open MPI 5's launcher will not talk over loopback, so even one host needs a private network.
    pub(super) fn refuses_loopback(&self) -> bool {
        self.open_mpi && self.major >= 5
    }

    /// The launcher with its flags, ready for a program.
    pub(super) fn command(&self, ranks: usize, network: Network<'_>) -> Command {
        let mut command = match network {
            Network::Loopback => self.on_loopback(),
            Network::FirstOf(hosts) => self.on_first_host(hosts),
            Network::AllOf(hosts) => self.across(hosts, &Placement::even(ranks, hosts.count())),
            Network::Placed(hosts, placement) => {
                assert_eq!(ranks, placement.ranks(), "the lane's placement decides the number of ranks");
                self.across(hosts, placement)
            }
        };
        if self.open_mpi {
            command.arg("--oversubscribe");
            command.envs([("OMPI_ALLOW_RUN_AS_ROOT", "1"), ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1")]);
        }
        command.args(["-n", &ranks.to_string()]);
        command
    }

    fn on_loopback(&self) -> Command {
        let mut command = Command::new(&self.mpirun);
        keep_traffic_on(&mut command, LOOPBACK);
        if !self.open_mpi {
            command.args(["-iface", LOOPBACK]);
        }
        command
    }

    fn on_first_host(&self, hosts: &Hosts) -> Command {
        let mut command = hosts.enter(0);
        command.arg(&self.mpirun);
        keep_traffic_on(&mut command, LINK);
        command
    }

    fn across(&self, hosts: &Hosts, placement: &Placement) -> Command {
        let mut command = self.on_first_host(hosts);
        command.env("UCX_TLS", "tcp,self");
        if self.open_mpi {
            let lines: String = placement.host_of_each_rank().into_iter().map(|host| name(host) + "\n").collect();
            command.args(["--map-by", "seq", "--hostfile"]).arg(hosts.file_with(&lines));
            // All hosts would bind their first rank to the same core.
            command.args(["--bind-to", "none", "--mca", "plm_rsh_agent"]);
        } else {
            let turns: Vec<_> = placement.turns().map(|(host, ranks)| format!("{}:{ranks}", name(host))).collect();
            command.args(["-iface", LINK, "-hosts", &turns.join(","), "-launcher", "rsh", "-launcher-exec"]);
        }
        command.arg(hosts.agent());
        command
    }
}

impl std::fmt::Display for Mpi {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", if self.open_mpi { "Open MPI" } else { "MPICH" }, self.major)
    }
}

pub(super) const LOOPBACK: &str = if cfg!(target_os = "linux") { "lo" } else { "lo0" };

pub(super) fn keep_traffic_on(command: &mut Command, interface: &str) {
    let open_mpi = ["OMPI_MCA_oob_tcp_if_include", "OMPI_MCA_btl_tcp_if_include", "PRTE_MCA_prte_if_include"];
    for variable in open_mpi.into_iter().chain(["UCX_NET_DEVICES", "FI_TCP_IFACE", "FI_SOCKETS_IFACE"]) {
        command.env(variable, interface);
    }
}
