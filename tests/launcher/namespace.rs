//! A Linux namespace with its own network, host name and mounts.
//!
//! It has no name. It lives as long as a process that reads a pipe from this one, so any number of
//! runs can coexist and even a killed run leaves none behind.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

#[derive(Debug)]
pub(super) struct Namespace {
    keeper: Child,
    /// Without root, it lives in a user namespace.
    rootless: bool,
}

impl Namespace {
    /// `table` becomes its `/etc/hosts`. Only namespaces that descend from one `parent` can be
    /// linked without root.
    pub fn new(name: &str, table: &Path, parent: Option<&Self>) -> Result<Self, String> {
        let rootless = std::fs::metadata("/proc/self")
            .map_err(|_| "test hosts need Linux namespaces")?
            .uid()
            != 0;
        let mut command = parent.map_or_else(|| Command::new("env"), Self::enter);
        command
            .arg("unshare")
            .args((rootless && parent.is_none()).then_some("--map-root-user"));
        // UCX looks for network devices in /sys, which shows those of whoever mounted it.
        let script = format!(
            "hostname {name} && mount --bind \"$0\" /etc/hosts && mount -t tmpfs shm /dev/shm && \
             mount -t sysfs sys /sys && ip link set lo up && echo ready && read -r _"
        );
        command
            .args(["--net", "--uts", "--mount", "sh", "-c", &script])
            .arg(table);
        command
            .env("PATH", system_path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut keeper = command
            .spawn()
            .map_err(|error| format!("cannot run unshare (util-linux): {error}"))?;
        if BufReader::new(keeper.stdout.take().expect("piped"))
            .lines()
            .next()
            .is_some()
        {
            return Ok(Self { keeper, rootless });
        }
        let output = keeper
            .wait_with_output()
            .map_err(|error| error.to_string())?;
        let cause = String::from_utf8_lossy(&output.stderr);
        Err(format!(
            "test hosts need iproute2, and root or user namespaces: {}",
            cause.trim()
        ))
    }

    /// A process in the namespace.
    pub fn pid(&self) -> u32 {
        self.keeper.id()
    }

    /// A command that runs its arguments here.
    pub fn enter(&self) -> Command {
        let mut command = Command::new("nsenter");
        if self.rootless {
            command.args(["--user", "--preserve-credentials"]);
        }
        command.args(self.nsenter_flags().split(' '));
        command
    }

    /// What a process that shares the user namespace needs to come here.
    pub fn nsenter_flags(&self) -> String {
        format!("--target {} --net --uts --mount --wd", self.pid())
    }

    /// Runs a script here, and returns what it prints.
    pub fn shell(&self, script: &str) -> Result<String, String> {
        let output = self
            .enter()
            .args(["sh", "-c", script])
            .env("PATH", system_path())
            .output();
        let output = output.map_err(|error| format!("cannot run nsenter (util-linux): {error}"))?;
        if !output.status.success() {
            return Err(format!(
                "`{script}` failed: {}",
                String::from_utf8_lossy(&output.stderr).trim()
            ));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        let _ = self.keeper.kill();
        let _ = self.keeper.wait();
    }
}

/// `ip` and `tc` are often outside an ordinary user's path.
pub(super) fn system_path() -> String {
    std::env::var("PATH").unwrap_or_default() + ":/usr/sbin:/sbin"
}
