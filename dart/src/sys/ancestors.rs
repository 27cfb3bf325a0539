//! The processes that this one descends from, as far as `/proc` shows them.

pub(super) struct Ancestor {
    pid: u32,
    environment: String,
}

/// The parent, its parent, and so on.
pub(super) fn all() -> impl Iterator<Item = Ancestor> {
    std::iter::successors(
        Ancestor::find(std::os::unix::process::parent_id()),
        Ancestor::parent,
    )
}

fn read(pid: u32, file: &str) -> Option<String> {
    let bytes = std::fs::read(format!("/proc/{pid}/{file}")).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

impl Ancestor {
    fn find(pid: u32) -> Option<Self> {
        Some(Ancestor {
            pid,
            environment: read(pid, "environ")?,
        })
    }

    fn parent(&self) -> Option<Self> {
        let status = read(self.pid, "status")?;
        let pid = status.lines().find_map(|line| line.strip_prefix("PPid:"))?;
        Self::find(pid.trim().parse().ok()?)
    }

    /// The value that it had when the process started.
    pub fn variable(&self, name: &str) -> Option<&str> {
        self.environment
            .split('\0')
            .find_map(|entry| entry.strip_prefix(name)?.strip_prefix('='))
    }

    #[cfg(all(feature = "any-mpi", not(feature = "mpi")))]
    pub fn executable(&self) -> Option<std::path::PathBuf> {
        std::fs::read_link(format!("/proc/{}/exe", self.pid)).ok()
    }

    /// Whether it runs DASH, or is some other MPI program.
    pub fn is_rank(&self) -> bool {
        let mapped = read(self.pid, "maps").unwrap_or_default();
        // A preloaded profiler brings MPI into every process, a shell included.
        let may_be_preloaded = self
            .variable("LD_PRELOAD")
            .is_some_and(|libraries| !libraries.is_empty());
        mapped.contains("/memfd:dash-heap") || mapped.contains("/libmpi") && !may_be_preloaded
    }

    /// Slurm runs its own copy of a batch script, under this name.
    pub fn is_batch_script(&self) -> bool {
        read(self.pid, "cmdline").is_some_and(|words| words.contains("/slurm_script\0"))
    }
}
