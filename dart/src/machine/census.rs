//! Whether the program has started threads of its own. If not, a unit's main thread is the only one that acts for it.

use parking_lot::Mutex;

use super::threads::own_id;

/// The runtime's threads, MPI's, and those that run a unit's closure or wait for a simulation.
static KNOWN: Mutex<Vec<u32>> = Mutex::new(Vec::new());

/// The kernel's IDs of this process's threads. `None` if `/proc` cannot be read.
pub(crate) fn all_threads() -> Option<Vec<u32>> {
    std::fs::read_dir("/proc/self/task").ok()?.map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect()
}

/// Whether some thread is not in `KNOWN`. Also `true` if the threads cannot be listed.
pub(crate) fn has_unknown_threads() -> bool {
    all_threads().is_none_or(|threads| threads.iter().any(|thread| !KNOWN.lock().contains(thread)))
}

/// Counts a thread as known until dropped.
pub(crate) struct Known(u32);

impl Known {
    pub fn thread(id: u32) -> Self {
        KNOWN.lock().push(id);
        Known(id)
    }

    pub fn this_thread() -> Self {
        Self::thread(own_id())
    }

    /// The threads that are not among `earlier`.
    #[cfg_attr(not(feature = "mpi"), expect(dead_code))]
    pub fn started_since(earlier: Option<Vec<u32>>) -> Vec<Self> {
        let Some((earlier, now)) = earlier.zip(all_threads()) else { return Vec::new() };
        now.into_iter().filter(|thread| !earlier.contains(thread)).map(Self::thread).collect()
    }
}

impl Drop for Known {
    fn drop(&mut self) {
        let mut known = KNOWN.lock();
        let place = known.iter().position(|&thread| thread == self.0).expect("it was added");
        known.swap_remove(place);
    }
}
