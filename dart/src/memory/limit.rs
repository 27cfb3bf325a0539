//! How much memory this process may use.

use std::fs::{metadata, read_to_string};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use bytemuck::{Pod, Zeroable};

/// The memory of a node or of a cgroup. The processes of a node that report equal limits share that
/// memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Limit {
    pub bytes: u64,
    /// The inode of the cgroup's directory, or 0 for the node.
    pub cgroup: u64,
}

/// A process's limits, the tightest first. The last is repeated to fill the list.
pub(crate) type Limits = [Limit; 3];

/// The node's memory with its swap, and the limits of this process's cgroup and of those above it.
pub(crate) fn own_limits() -> Limits {
    let meminfo = read_to_string("/proc/meminfo").unwrap_or_default();
    let kib = |name: &str| {
        meminfo.lines().find_map(|line| {
            line.strip_prefix(name)?
                .split_whitespace()
                .next()?
                .parse()
                .ok()
        })
    };
    let node = kib("MemTotal:").map_or(1 << 46, |total: u64| {
        (total + kib("SwapTotal:").unwrap_or(0)) << 10
    });
    let mut limits = vec![Limit {
        bytes: node,
        cgroup: 0,
    }];
    let groups = read_to_string("/proc/self/cgroup").unwrap_or_default();
    for limit in groups
        .lines()
        .filter_map(cgroup_limits)
        .flat_map(|limits| limits.into_iter().rev())
    {
        // An inner cgroup holds fewer processes, so it matters only if its limit is lower.
        if limit.bytes < limits[0].bytes {
            limits.insert(0, limit);
        }
    }
    std::array::from_fn(|place| limits[place.min(limits.len() - 1)])
}

/// For a line of `/proc/self/cgroup`, from the process's own cgroup outwards.
fn cgroup_limits(line: &str) -> Option<Vec<Limit>> {
    let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
    let (root, file) = match controllers {
        "" => ("/sys/fs/cgroup", "memory.max"),
        "memory" => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes"),
        _ => return None,
    };
    let limit = |group: &Path| {
        let directory = format!("{root}{}", group.display());
        let bytes = read_to_string(format!("{directory}/{file}"))
            .ok()?
            .trim()
            .parse()
            .ok()?;
        Some(Limit {
            bytes,
            cgroup: metadata(directory).ok()?.ino(),
        })
    };
    Some(Path::new(path).ancestors().filter_map(limit).collect())
}

/// The tightest of [`own_limits`].
pub(crate) fn memory_limit() -> u64 {
    own_limits()[0].bytes
}
