//! How much memory there is.

use std::fmt;
use std::fs::read_to_string;
use std::path::Path;

/// The smaller of the node's memory with its swap, and the limits of this process's cgroups.
pub(crate) fn memory_limit() -> u64 {
    let meminfo = read_to_string("/proc/meminfo").unwrap_or_default();
    let kib =
        |name: &str| meminfo.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok());
    let node = kib("MemTotal:").map(|total: u64| (total + kib("SwapTotal:").unwrap_or(0)) << 10);
    let groups = read_to_string("/proc/self/cgroup").unwrap_or_default();
    groups.lines().filter_map(cgroup_limit).chain(node).min().unwrap_or(1 << 46)
}

fn cgroup_limit(line: &str) -> Option<u64> {
    let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
    let (root, file) = match controllers {
        "" => ("/sys/fs/cgroup", "memory.max"),
        "memory" => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes"),
        _ => return None,
    };
    let limit = |group: &Path| read_to_string(format!("{root}{}/{file}", group.display())).ok()?.trim().parse().ok();
    Path::new(path).ancestors().filter_map(limit).min()
}

/// A size for people to read.
pub(crate) struct Bytes(pub u64);

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.max(1).ilog2() / 10 {
            0 => write!(f, "{} bytes", self.0),
            power => {
                let unit = ["KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power as usize - 1];
                write!(f, "{:.1} {unit}", self.0 as f64 / 1024f64.powi(power as i32))
            }
        }
    }
}
