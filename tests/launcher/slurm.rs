//! A real Slurm whose nodes are the test hosts. It asks for no credentials, so it must stay in
//! their private network.

use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use super::hosts::{Hosts, name};
use super::namespace::system_path;
use super::placement::Placement;
use super::process::{self, MARK, Signal};
use super::scratch::{Scratch, unique_name};

/// The controller and one daemon a host, which end on drop.
#[derive(Debug)]
pub(super) struct Slurm {
    keepers: Vec<Child>,
    /// Marks the daemons, and the step daemons that they detach.
    mark: String,
    files: Scratch,
    /// Whether jobs have more ranks than the nodes have room for.
    overcommits: bool,
}

impl Slurm {
    /// Starts it and waits until every node takes jobs. A `placement` sizes the nodes so that its
    /// ranks fill them.
    pub fn start(hosts: &Hosts, placement: Option<&Placement>) -> Result<Self, String> {
        let mut slurm = Self {
            keepers: Vec::new(),
            mark: unique_name(),
            files: Scratch::new(),
            overcommits: placement.is_none(),
        };
        let room = placement.map_or(vec![1; hosts.count()], |placement| {
            placement.counts().into()
        });
        slurm
            .configure(&room)
            .map_err(|error| format!("cannot configure Slurm: {error}"))?;
        slurm.start_daemon(hosts, 0, "slurmctld")?;
        (0..hosts.count()).try_for_each(|host| slurm.start_daemon(hosts, host, "slurmd"))?;
        slurm.await_nodes(hosts)?;
        Ok(slurm)
    }

    /// Points Slurm's commands at this cluster.
    pub fn direct(&self, command: &mut Command) {
        // Inside a job of another Slurm, they would take themselves for its steps.
        for (variable, _) in
            std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"SLURM_"))
        {
            command.env_remove(variable);
        }
        command.env("SLURM_CONF", self.configuration());
    }

    /// The flags for a job of the tests. Every rank may use all cores, and may share them with
    /// others.
    pub fn add_srun_flags(&self, command: &mut Command, plugin: &str, placement: &Placement) {
        command.args(["--mpi", plugin, "--kill-on-bad-exit", "--cpu-bind=none"]);
        command.args(self.overcommits.then_some("--overcommit"));
        // With `arbitrary`, MPICH 4 would take each rank for a node.
        command.args([
            "--distribution",
            if placement.is_round_robin() {
                "cyclic"
            } else {
                "block"
            },
        ]);
        command.args([
            "--nodelist",
            &Vec::from_iter((0..placement.hosts()).map(name)).join(","),
        ]);
        let counts = [
            ("nodes", placement.hosts()),
            ("ntasks", placement.ranks()),
            ("cpus-per-task", cores()),
        ];
        command.args(counts.map(|(flag, count)| format!("--{flag}={count}")));
    }

    fn configuration(&self) -> PathBuf {
        self.files.join("slurm.conf")
    }

    /// Each node has `room` for so many ranks that each take all of this machine's cores.
    fn configure(&self, room: &[usize]) -> std::io::Result<()> {
        let (files, controller) = (self.files.display(), name(0));
        let mut text = format!(
            "ClusterName=dash\n\
             SlurmctldHost={controller}\n\
             AuthType=auth/none\n\
             CredType=cred/none\n\
             MailProg=/bin/true\n\
             ProctrackType=proctrack/pgid\n\
             TaskPlugin=task/affinity\n\
             SelectType=select/cons_tres\n\
             SelectTypeParameters=CR_CPU\n\
             SlurmdParameters=config_overrides\n\
             StateSaveLocation={files}\n\
             SlurmctldPidFile={files}/slurmctld.pid\n\
             SlurmdSpoolDir={files}/%n\n\
             SlurmdPidFile={files}/%n/slurmd.pid\n\
             TmpFS={files}/%n\n\
             PartitionName=all Nodes=ALL Default=YES OverSubscribe=FORCE:16\n"
        );
        for (host, ranks) in room.iter().enumerate() {
            let (node, cpus) = (name(host), ranks * cores());
            std::fs::create_dir(self.files.join(&node))?;
            text += &format!("NodeName={node} CPUs={cpus}\n");
        }
        // No cgroup is used, but for version 2 slurmd would ask the machine's systemd for one.
        std::fs::write(self.files.join("cgroup.conf"), "CgroupPlugin=cgroup/v1\n")?;
        std::fs::write(self.configuration(), text)
    }

    /// The daemon ends when its keeper's pipe closes, so even a killed run leaves none behind.
    fn start_daemon(&mut self, hosts: &Hosts, host: usize, daemon: &str) -> Result<(), String> {
        let mut command = hosts.enter(host);
        let script = format!("{daemon} -D >>\"$0\" 2>&1 & read -r _; kill $!");
        command
            .args(["sh", "-c", &script])
            .arg(self.files.join("log"));
        self.direct(&mut command);
        command
            .env(MARK, &self.mark)
            .env("PATH", system_path())
            .stdin(Stdio::piped());
        self.keepers.push(
            command
                .spawn()
                .map_err(|error| format!("cannot start {daemon}: {error}"))?,
        );
        Ok(())
    }

    fn await_nodes(&self, hosts: &Hosts) -> Result<(), String> {
        let deadline = Instant::now() + Duration::from_secs(60);
        let mut sinfo = hosts.enter(0);
        self.direct(sinfo.args(["sinfo", "--noheader", "--Node", "--format=%T"]));
        loop {
            let output = sinfo.output().map_err(|error| error.to_string())?;
            if output.stdout == "idle\n".repeat(hosts.count()).as_bytes() {
                return Ok(());
            } else if output.status.code() == Some(127) || Instant::now() > deadline {
                let log = std::fs::read_to_string(self.files.join("log")).unwrap_or_default();
                let cause = String::from_utf8_lossy(&output.stderr);
                return Err(format!(
                    "Slurm needs slurmctld, slurmd, its clients and root: {cause}{log}"
                ));
            }
            std::thread::sleep(Duration::from_millis(100));
        }
    }
}

fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

impl Drop for Slurm {
    fn drop(&mut self) {
        process::marked(&self.mark)
            .iter()
            .for_each(|process| process::send(process.pid, Signal::Kill));
        for keeper in &mut self.keepers {
            let _ = keeper.wait();
        }
    }
}
