//! Two hosts on one machine: each has its own network, host name and `/dev/shm`, and a veth pair joins them.
//!
//! The namespaces have no names. Each lives as long as a process that reads a pipe from this one, so any number of
//! runs can coexist and even a killed run leaves none behind.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use super::scratch::Scratch;

pub(super) const NAMES: [&str; 2] = ["dash-a", "dash-b"];
pub(super) const LINK: &str = "dash0";
const ADDRESSES: [&str; 2] = ["10.77.0.1", "10.77.0.2"];

/// A pair of hosts, which go away on drop.
#[derive(Debug)]
pub struct Hosts {
    keepers: Vec<Child>,
    files: Scratch,
    /// Without root, the hosts live in a user namespace.
    rootless: bool,
}

impl Hosts {
    /// Makes the hosts and waits until their link is up.
    pub fn new() -> Result<Self, String> {
        let me = std::fs::metadata("/proc/self").map_err(|_| "two hosts need Linux namespaces")?;
        let mut hosts = Self { keepers: Vec::new(), files: Scratch::new(), rootless: me.uid() != 0 };
        let table = format!("127.0.0.1 localhost\n{} {}\n{} {}\n", ADDRESSES[0], NAMES[0], ADDRESSES[1], NAMES[1]);
        std::fs::write(hosts.files.join("hosts"), table).map_err(|error| error.to_string())?;
        hosts.add(0)?;
        hosts.add(1)?;
        let peer = hosts.keepers[1].id();
        hosts.shell(0, &format!("ip link add {LINK} type veth peer name {LINK} netns {peer}"))?;
        for (host, address) in ADDRESSES.iter().enumerate() {
            hosts.shell(host, &format!("ip addr add {address}/24 dev {LINK} && ip link set {LINK} up"))?;
        }
        hosts.await_link()?;
        hosts.write_agent().map_err(|error| error.to_string())?;
        Ok(hosts)
    }

    /// Drops every packet between the hosts, with no notice to either side.
    pub fn cut_link(&self) {
        // A wrong hardware address loses packets like a pulled cable; taking the link down would tell the sender.
        for host in 0..2 {
            let peer = ADDRESSES[1 - host];
            let script = format!("ip neigh replace {peer} lladdr 02:00:00:00:00:01 dev {LINK} nud permanent");
            self.shell(host, &script).expect("cutting the link");
        }
    }

    /// Makes TCP give up on a silent peer at its next retry. By default that takes a quarter of an hour.
    pub fn expire_connections(&self) {
        for host in 0..2 {
            self.shell(host, "echo 1 >/proc/sys/net/ipv4/tcp_retries2").expect("shortening TCP's retries");
        }
    }

    /// Shrinks both hosts' `/dev/shm`.
    pub fn limit_shared_memory(&self, mebibytes: usize) {
        for host in 0..2 {
            let script = format!("mount -t tmpfs -o size={mebibytes}m shm /dev/shm");
            self.shell(host, &script).expect("shrinking /dev/shm");
        }
    }

    /// The files in both hosts' `/dev/shm`.
    pub fn shared_memory_files(&self) -> Vec<String> {
        let listings = [0, 1].map(|host| self.shell(host, "ls -A /dev/shm").expect("listing /dev/shm"));
        listings.iter().flat_map(|listing| listing.lines()).map(String::from).collect()
    }

    /// The stand-in for ssh.
    pub(super) fn agent(&self) -> PathBuf {
        self.files.join("agent")
    }

    /// A command that runs its arguments on `host`.
    pub(super) fn enter(&self, host: usize) -> Command {
        let mut command = Command::new("nsenter");
        if self.rootless {
            command.args(["--user", "--preserve-credentials"]);
        }
        command.args(self.nsenter_flags(host).split(' '));
        command
    }

    fn nsenter_flags(&self, host: usize) -> String {
        format!("--target {} --net --uts --mount --wd", self.keepers[host].id())
    }

    fn add(&mut self, host: usize) -> Result<(), String> {
        let mut command = if host == 0 { Command::new("unshare") } else { self.enter(0) };
        if host > 0 {
            command.arg("unshare");
        } else if self.rootless {
            command.arg("--map-root-user");
        }
        // UCX looks for network devices in /sys, which shows those of whoever mounted it.
        let script = format!(
            "hostname {} && mount --bind \"$0\" /etc/hosts && mount -t tmpfs shm /dev/shm \
             && mount -t sysfs sys /sys && ip link set lo up && echo ready && read -r _",
            NAMES[host]
        );
        command.args(["--net", "--uts", "--mount", "sh", "-c", &script]).arg(self.files.join("hosts"));
        command.env("PATH", system_path()).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut keeper = command.spawn().map_err(|error| format!("cannot run unshare (util-linux): {error}"))?;
        if BufReader::new(keeper.stdout.take().expect("piped")).lines().next().is_some() {
            self.keepers.push(keeper);
            return Ok(());
        }
        let output = keeper.wait_with_output().map_err(|error| error.to_string())?;
        let cause = String::from_utf8_lossy(&output.stderr);
        Err(format!("two hosts need iproute2, and root or user namespaces: {}", cause.trim()))
    }

    fn await_link(&self) -> Result<(), String> {
        let deadline = Instant::now() + Duration::from_secs(10);
        for host in 0..2 {
            while !self.shell(host, &format!("ip link show {LINK}"))?.contains("state UP") {
                if Instant::now() > deadline {
                    return Err("the link between the hosts did not come up".into());
                }
                std::thread::sleep(Duration::from_millis(20));
            }
        }
        Ok(())
    }

    fn write_agent(&self) -> std::io::Result<()> {
        let mut script = String::from("#!/bin/sh\nwhile [ \"${1#-}\" != \"$1\" ]; do shift; done\nhost=$1\nshift\n");
        for (host, name) in NAMES.iter().enumerate() {
            let flags = self.nsenter_flags(host);
            script += &format!("[ \"$host\" = {name} ] && exec nsenter {flags} sh -c \"$*\"\n");
        }
        script += "echo \"unknown host $host\" >&2\nexit 1\n";
        std::fs::write(self.agent(), script)?;
        std::fs::set_permissions(self.agent(), std::fs::Permissions::from_mode(0o755))
    }

    fn shell(&self, host: usize, script: &str) -> Result<String, String> {
        let output = self.enter(host).args(["sh", "-c", script]).env("PATH", system_path()).output();
        let output = output.map_err(|error| format!("cannot run nsenter (util-linux): {error}"))?;
        if !output.status.success() {
            return Err(format!("`{script}` failed: {}", String::from_utf8_lossy(&output.stderr).trim()));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}

impl Drop for Hosts {
    fn drop(&mut self) {
        for keeper in &mut self.keepers {
            let _ = keeper.kill();
            let _ = keeper.wait();
        }
    }
}

/// `ip` is often outside an ordinary user's path.
fn system_path() -> String {
    std::env::var("PATH").unwrap_or_default() + ":/usr/sbin:/sbin"
}
