//! Where an algorithm's local work runs.

use crate::collective::stream::context::{Context, Policy};
use crate::collective::stream::ending::PanicGuard;
use crate::thread::pool::InAlgorithm;

/// Below this many elements, waking the pool costs more than it saves on a cheap closure.
const PARALLEL_FROM: usize = 1 << 17;

/// The threads for one stretch of local work. Local.
///
/// ```
/// dart::run_in_process(1, |ctx| {
///     let workers = dart::internal::Workers::of(ctx, 3);
///     assert!(!workers.is_parallel());
///     assert_eq!(workers.run(|| [1, 2, 3].iter().sum::<u32>()), 6);
///     Ok(())
/// })
/// .unwrap();
/// ```
#[derive(Debug)]
pub struct Workers<'a> {
    pub(super) ctx: &'a Context,
    pool: Option<&'a rayon::ThreadPool>,
}

impl<'a> Workers<'a> {
    /// Chooses by the context's policy. A rayon worker always works alone: while it waited for the
    /// pool it would run other tasks, and could bury this collective under another.
    #[inline]
    pub fn of(ctx: &'a Context, elements: usize) -> Self {
        let wanted = match ctx.policy() {
            Policy::Auto => elements >= PARALLEL_FROM,
            Policy::Sequential => false,
            Policy::Parallel => elements > 1,
        };
        let pool = (wanted && rayon::current_thread_index().is_none())
            .then(|| ctx.team().engine().pool().get())
            .flatten();
        Workers { ctx, pool }
    }

    /// Whether the work may use rayon.
    #[inline]
    pub fn is_parallel(&self) -> bool {
        self.pool.is_some()
    }

    /// Runs the work. Collectives inside it are errors, and a panic fails the context on all units.
    #[inline]
    pub fn run<R: Send>(&self, work: impl FnOnce() -> R + Send) -> R {
        let guard = PanicGuard(&self.ctx.stream, None);
        let _inside = InAlgorithm::enter();
        let (mut work, mut outcome) = (Some(work), None);
        let mut once = || outcome = work.take().map(|work| work());
        match self.pool {
            Some(pool) => install(pool, &mut once),
            None => once(),
        }
        guard.disarm();
        outcome.expect("the work ran")
    }
}

fn install(pool: &rayon::ThreadPool, work: &mut (dyn FnMut() + Send)) {
    if let Err(panic) =
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| pool.install(work)))
    {
        // The panic hook recorded the message on a pool thread, so record it on this one too.
        crate::base::panics::remember(&*panic);
        std::panic::resume_unwind(panic);
    }
}
