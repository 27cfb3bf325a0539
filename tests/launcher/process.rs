//! Finds the processes of one job by a mark in their environment, and signals them.

/// The variable that carries the mark.
pub(super) const MARK: &str = "TEST_JOB";

/// Where launchers put a process's rank.
const RANK_VARIABLES: [&str; 3] = ["OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK"];

/// For a rank: its number, before MPI has started.
pub fn launcher_rank() -> Option<usize> {
    RANK_VARIABLES
        .into_iter()
        .find_map(|name| std::env::var(name).ok()?.parse().ok())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    Kill,
    Stop,
    Continue,
    Terminate,
}

#[derive(Debug)]
pub(super) struct Process {
    pub pid: u32,
    /// `None` for mpirun and its daemons.
    pub rank: Option<usize>,
}

/// The live processes that carry `mark`. Empty where there is no `/proc`.
pub(super) fn marked(mark: &str) -> Vec<Process> {
    let wanted = format!("{MARK}={mark}");
    let inspect = |entry: std::fs::DirEntry| {
        let pid = entry.file_name().to_str()?.parse().ok()?;
        let environment = std::fs::read(entry.path().join("environ")).ok()?;
        let environment = String::from_utf8_lossy(&environment);
        environment
            .split('\0')
            .find(|&variable| variable == wanted)?;
        let value = |name| {
            environment
                .split('\0')
                .find_map(|variable| variable.strip_prefix(name)?.strip_prefix('='))
        };
        let rank = RANK_VARIABLES
            .into_iter()
            .find_map(|name| value(name)?.parse().ok());
        Some(Process { pid, rank })
    };
    std::fs::read_dir("/proc")
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(inspect)
        .collect()
}

pub(super) fn send(pid: u32, signal: Signal) {
    let number = match signal {
        Signal::Kill => libc::SIGKILL,
        Signal::Stop => libc::SIGSTOP,
        Signal::Continue => libc::SIGCONT,
        Signal::Terminate => libc::SIGTERM,
    };
    // SAFETY: `kill` takes no pointers.
    unsafe { libc::kill(pid as libc::pid_t, number) };
}
