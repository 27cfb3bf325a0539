//! The threads for a unit's local work, and the mark on threads that are inside an algorithm.

use std::cell::Cell;
use std::sync::OnceLock;

use crate::base::notice::notice;
use crate::sys::ulimit;

thread_local! {
    static IN_ALGORITHM: Cell<bool> = const { Cell::new(false) };
}

#[inline]
pub(crate) fn in_algorithm() -> bool {
    IN_ALGORITHM.get()
}

/// Marks this thread as inside an algorithm, where collectives are refused, until dropped.
pub(crate) struct InAlgorithm(bool);

impl InAlgorithm {
    #[inline]
    pub fn enter() -> Self {
        InAlgorithm(IN_ALGORITHM.replace(true))
    }

    /// Clears the mark until dropped. Loom's threads share one real thread, so the others would
    /// otherwise see it.
    #[cfg(loom)]
    pub fn suspend() -> Self {
        InAlgorithm(IN_ALGORITHM.replace(false))
    }
}

impl Drop for InAlgorithm {
    #[inline]
    fn drop(&mut self) {
        IN_ALGORITHM.set(self.0);
    }
}

pub(crate) struct Pool {
    threads: usize,
    pool: OnceLock<Option<rayon::ThreadPool>>,
}

impl Pool {
    pub fn new(threads: usize) -> Self {
        Pool {
            threads,
            pool: OnceLock::new(),
        }
    }

    /// Starts the threads on first use. `None` if the unit works alone.
    pub fn get(&self) -> Option<&rayon::ThreadPool> {
        let start = || {
            let builder = rayon::ThreadPoolBuilder::new().num_threads(self.threads);
            let start = |_| IN_ALGORITHM.set(true);
            let pool = builder
                .thread_name(|n| format!("dash-worker-{n}"))
                .start_handler(start)
                .build();
            pool.inspect_err(|cause| {
                // Rayon wraps the system's error.
                let cause = std::error::Error::source(cause)
                    .and_then(|cause| cause.downcast_ref())
                    .map_or_else(|| format!("{cause}."), ulimit::explain);
                notice(format_args!(
                    "local work stays on one thread: {cause} A lower DASH_THREADS needs fewer."
                ))
            })
            .ok()
        };
        (self.threads > 1)
            .then(|| self.pool.get_or_init(start).as_ref())
            .flatten()
    }
}
