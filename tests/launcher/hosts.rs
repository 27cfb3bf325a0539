//! Several hosts on one machine, each with its own network, host name and `/dev/shm`.
//!
//! A veth pair joins two hosts directly, so that the benchmarks pay for no switch. Any other number
//! share a bridge.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use super::namespace::Namespace;
use super::scratch::Scratch;

/// Every host's network device.
pub(super) const LINK: &str = "dash0";

pub(super) fn name(host: usize) -> String {
    format!("dash-{host}")
}

fn address(host: usize) -> String {
    format!("10.77.0.{}", host + 1)
}

/// Hosts on one network, which go away on drop.
#[derive(Debug)]
pub struct Hosts {
    hosts: Vec<Namespace>,
    /// Holds the bridge, with the device `portN` for host N.
    switch: Option<Namespace>,
    files: Scratch,
}

impl Hosts {
    /// Makes the hosts and waits until their links are up.
    pub fn new(count: usize) -> Result<Self, String> {
        let files = Scratch::new();
        let table = files.join("hosts");
        let lines: String = (0..count)
            .map(|host| format!("{} {}\n", address(host), name(host)))
            .collect();
        std::fs::write(&table, format!("127.0.0.1 localhost\n{lines}"))
            .map_err(|error| error.to_string())?;
        let mut hosts = Vec::new();
        for host in 0..count {
            hosts.push(Namespace::new(&name(host), &table, hosts.first())?);
        }
        let switch = (count != 2)
            .then(|| Namespace::new("switch", &table, hosts.first()))
            .transpose()?;
        let hosts = Self {
            hosts,
            switch,
            files,
        };
        hosts.connect()?;
        hosts.await_links()?;
        hosts.write_agent().map_err(|error| error.to_string())?;
        Ok(hosts)
    }

    pub fn count(&self) -> usize {
        self.hosts.len()
    }

    /// Limits what each host sends, and what it receives, to `megabits` a second. Needs the
    /// kernel's `tbf` queue.
    pub fn slow_links(&self, megabits: u32) -> Result<(), String> {
        // The burst holds the largest packet that TCP hands to a device.
        let limit = |device: &str| {
            format!(
                "tc qdisc replace dev {device} root tbf rate {megabits}mbit burst 80kb limit 1mb"
            )
        };
        let limited = self.hosts.iter().enumerate().try_for_each(|(index, host)| {
            host.shell(&limit(LINK))?;
            self.switch
                .iter()
                .try_for_each(|switch| switch.shell(&limit(&format!("port{index}"))).map(drop))
        });
        limited.map_err(|why| format!("slow links need tc and the kernel's sch_tbf: {why}"))
    }

    /// Replaces the cable between two hosts by one on which each frame takes `delay`, for as long as
    /// the returned process keeps its standard input. Not every kernel has a queue for that.
    pub fn delay_link(&self, delay: Duration) -> Result<Child, String> {
        let [near, far] = &self.hosts[..] else {
            return Err("only the link between two hosts can be delayed".into());
        };
        near.shell(&format!("ip link del {LINK}"))?;
        let mut command = near.enter();
        command.args(["python3", "-c", include_str!("delay_line.py"), LINK, "far"]);
        command.arg(delay.as_secs_f64().to_string());
        let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut line = spawned.map_err(|error| error.to_string())?;
        let mut said = BufReader::new(line.stdout.take().expect("piped")).lines();
        said.next()
            .ok_or("a delayed link needs python3 and /dev/net/tun")?
            .map_err(|error| error.to_string())?;
        near.shell(&format!("ip link set far netns {}", far.pid()))?;
        far.shell(&format!("ip link set far name {LINK}"))?;
        self.assign_addresses()?;
        // Long frames spare the line most of its work.
        self.on_each(&format!("ip link set {LINK} mtu 60000"))?;
        Ok(line)
    }

    /// The bytes that `host` has sent to the others so far, with the headers of TCP and MPI.
    pub fn bytes_sent(&self, host: usize) -> u64 {
        let count =
            self.hosts[host].shell(&format!("cat /sys/class/net/{LINK}/statistics/tx_bytes"));
        count
            .expect("the link's statistics")
            .trim()
            .parse()
            .expect("a number")
    }

    /// Drops every packet between the hosts, with no notice to any of them.
    pub fn cut_link(&self) {
        // A wrong hardware address loses packets like a pulled cable; taking the link down would
        // tell the sender.
        for (index, host) in self.hosts.iter().enumerate() {
            for peer in (0..self.count()).filter(|&peer| peer != index).map(address) {
                let script = format!(
                    "ip neigh replace {peer} lladdr 02:00:00:00:00:01 dev {LINK} nud permanent"
                );
                host.shell(&script).expect("cutting the link");
            }
        }
    }

    /// Makes TCP give up on a silent peer at its next retry. By default that takes a quarter of an
    /// hour.
    pub fn expire_connections(&self) {
        self.on_each("echo 1 >/proc/sys/net/ipv4/tcp_retries2")
            .expect("shortening TCP's retries");
    }

    /// Shrinks every host's `/dev/shm`.
    pub fn limit_shared_memory(&self, mebibytes: usize) {
        self.on_each(&format!("mount -t tmpfs -o size={mebibytes}m shm /dev/shm"))
            .expect("shrinking /dev/shm");
    }

    /// The files in all hosts' `/dev/shm`.
    pub fn shared_memory_files(&self) -> Vec<String> {
        self.on_each("ls -A /dev/shm")
            .expect("listing /dev/shm")
            .lines()
            .map(String::from)
            .collect()
    }

    /// The stand-in for ssh.
    pub(super) fn agent(&self) -> PathBuf {
        self.files.join("agent")
    }

    /// A file of lines that lives as long as the hosts, and that all of them see.
    pub(super) fn file_with(&self, lines: impl Iterator<Item = String>) -> PathBuf {
        let text: String = lines.map(|line| line + "\n").collect();
        let path = self.files.join(super::scratch::unique_name());
        std::fs::write(&path, text)
            .unwrap_or_else(|error| panic!("cannot write {}: {error}", path.display()));
        path
    }

    /// A command that runs its arguments on `host`.
    pub(super) fn enter(&self, host: usize) -> Command {
        self.hosts[host].enter()
    }

    fn on_each(&self, script: &str) -> Result<String, String> {
        self.hosts.iter().map(|host| host.shell(script)).collect()
    }

    fn connect(&self) -> Result<(), String> {
        let cable = |device: &str, host: &Namespace| {
            format!(
                "ip link add name {device} type veth peer name {LINK} netns {}",
                host.pid()
            )
        };
        if let Some(switch) = &self.switch {
            switch.shell("ip link add name bridge0 up type bridge")?;
            for (index, host) in self.hosts.iter().enumerate() {
                let port = format!("port{index}");
                switch.shell(&format!(
                    "{} && ip link set {port} master bridge0 up",
                    cable(&port, host)
                ))?;
            }
        } else {
            self.hosts[0].shell(&cable(LINK, &self.hosts[1]))?;
        }
        self.assign_addresses()
    }

    fn assign_addresses(&self) -> Result<(), String> {
        for (index, host) in self.hosts.iter().enumerate() {
            host.shell(&format!(
                "ip addr add {}/24 dev {LINK} && ip link set {LINK} up",
                address(index)
            ))?;
        }
        Ok(())
    }

    fn await_links(&self) -> Result<(), String> {
        let deadline = Instant::now() + Duration::from_secs(30);
        for namespace in self.hosts.iter().chain(&self.switch) {
            let is_ready =
                |device: &str| device.contains("LOOPBACK") || device.contains("state UP");
            while !namespace
                .shell("ip -oneline link show up")?
                .lines()
                .all(is_ready)
            {
                if Instant::now() > deadline {
                    return Err("the links between the hosts did not come up".into());
                }
                std::thread::sleep(Duration::from_millis(20));
            }
        }
        Ok(())
    }

    fn write_agent(&self) -> std::io::Result<()> {
        let mut script = String::from(
            "#!/bin/sh\nwhile [ \"${1#-}\" != \"$1\" ]; do shift; done\nhost=$1\nshift\n",
        );
        for (index, host) in self.hosts.iter().enumerate() {
            script += &format!(
                "[ \"$host\" = {} ] && exec nsenter {} sh -c \"$*\"\n",
                name(index),
                host.nsenter_flags()
            );
        }
        script += "echo \"unknown host $host\" >&2\nexit 1\n";
        std::fs::write(self.agent(), script)?;
        std::fs::set_permissions(self.agent(), std::fs::Permissions::from_mode(0o755))
    }
}
