//! Every few buffers of a long operation, the units agree on progress and on failure.

use std::fmt;
use std::sync::Arc;

use dart::{Arg, Call, Context, Result};

/// Buffers that a unit moves between two agreements: enough to hide their cost, few enough to stop
/// soon on an error.
const BUFFERS_PER_REPORT: usize = 8;

/// How far a file operation has come, over all units. The last report has `done == total`.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # let path = dir.path().join("a.npy");
/// dash::run_in_process(2, |ctx| {
///     let a = dash::Array::<f64>::new(ctx.team(), "a", 1000)?;
///     dash::io::Npy::new(&path)
///         .on_progress(|p| println!("{} of {} bytes", p.done, p.total))
///         .write(ctx, &a)
/// })?;
/// # dash::Result::Ok(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// Bytes moved so far.
    pub done: u64,
    /// Bytes to move in all.
    pub total: u64,
}

/// The options that all kinds of file share.
#[derive(Clone)]
pub(super) struct Pacing<'a> {
    pub buffer_bytes: usize,
    pub report: Option<Arc<dyn Fn(Progress) + Send + Sync + 'a>>,
}

impl Default for Pacing<'_> {
    fn default() -> Self {
        Self {
            buffer_bytes: 4 << 20,
            report: None,
        }
    }
}

impl fmt::Debug for Pacing<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pacing")
            .field("buffer_bytes", &self.buffer_bytes)
            .finish_non_exhaustive()
    }
}

impl Pacing<'_> {
    /// The buffer's size decides who moves which bytes, so the units must agree on it.
    pub fn arg(&self) -> Arg<'static> {
        Arg::number("buffer size", self.buffer_bytes as u64)
    }

    /// For work that is not part of the total.
    pub fn without_reports(&self) -> Pacing<'static> {
        Pacing {
            buffer_bytes: self.buffer_bytes,
            report: None,
        }
    }

    pub fn meter(&self, total: u64) -> Meter<'_> {
        Meter {
            pacing: self,
            progress: Progress { done: 0, total },
        }
    }
}

/// The builder methods of a type with the field `pacing`.
macro_rules! pacing_options {
    ($life:lifetime) => {
        /// The most that a unit reads or writes at once, unless one chunk of an HDF5 dataset is
        /// larger; 4 MiB by default. All units must choose the same. Local.
        pub fn buffer_bytes(mut self, bytes: usize) -> Self {
            self.pacing.buffer_bytes = bytes;
            self
        }

        /// Calls `report` on this unit as the work goes on. Units need not all ask for reports.
        /// Local.
        pub fn on_progress(
            mut self,
            report: impl Fn($crate::io::Progress) + Send + Sync + $life,
        ) -> Self {
            self.pacing.report = Some(std::sync::Arc::new(report));
            self
        }
    };
}
pub(super) use pacing_options;

/// The progress of one operation.
pub(super) struct Meter<'a> {
    pub pacing: &'a Pacing<'a>,
    progress: Progress,
}

impl Meter<'_> {
    /// How many elements fit the buffer; at least one.
    pub fn buffer_len(&self, element_bytes: usize) -> usize {
        (self.pacing.buffer_bytes / element_bytes).max(1)
    }

    /// Runs every unit's `steps`, each of which moves up to a buffer and yields its bytes.
    /// Collective.
    #[track_caller]
    pub fn drive(
        &mut self,
        ctx: &Context,
        steps: &mut dyn Iterator<Item = Result<usize>>,
    ) -> Result<()> {
        let quota = self
            .pacing
            .buffer_bytes
            .max(1)
            .saturating_mul(BUFFERS_PER_REPORT);
        loop {
            if !self.settle(
                ctx,
                advance(steps, quota).map(|bytes| (bytes, bytes >= quota)),
            )? {
                return Ok(());
            }
        }
    }

    /// Runs `round` on the next of every unit's `tasks`, until none is left. Collective, and so may
    /// `round` be.
    ///
    /// The inner result of `round` is the number of bytes that this unit moved, or a local error.
    /// Units share such errors only every few rounds. Until then `round` gets `false`, and should
    /// only take part in the collectives.
    #[track_caller]
    pub fn in_rounds<Tasks: Iterator>(
        &mut self,
        ctx: &Context,
        tasks: impl FnMut(usize) -> Tasks,
        mut round: impl FnMut(&[Option<Tasks::Item>], bool) -> Result<Result<usize>>,
    ) -> Result<()> {
        let mut tasks = Vec::from_iter((0..ctx.team().size()).map(tasks).map(Iterator::fuse));
        loop {
            let (mut moved, mut is_busy) = (Ok(0), true);
            for _ in 0..BUFFERS_PER_REPORT {
                let next = Vec::from_iter(tasks.iter_mut().map(Iterator::next));
                is_busy = next.iter().any(Option::is_some);
                if !is_busy {
                    break;
                }
                let more = round(&next, moved.is_ok())?;
                moved = moved.and_then(|bytes| Ok(bytes + more?));
            }
            if !self.settle(ctx, moved.map(|bytes| (bytes, is_busy)))? {
                return Ok(());
            }
        }
    }

    /// Sums the bytes moved, reports progress, and tells whether any unit has more to do.
    /// Collective.
    #[track_caller]
    fn settle(&mut self, ctx: &Context, mine: Result<(usize, bool)>) -> Result<bool> {
        let mine = mine.map(|(bytes, is_busy)| [bytes as u64, is_busy.into()]);
        let [bytes, busy] =
            Call::new("file round", &[]).reduce(ctx, mine, |a, b| [a[0] + b[0], a[1] | b[1]])?;
        self.progress.done += bytes;
        if let Some(report) = &self.pacing.report {
            report(self.progress);
        }
        Ok(busy != 0)
    }
}

fn advance(steps: &mut dyn Iterator<Item = Result<usize>>, quota: usize) -> Result<usize> {
    let mut bytes = 0;
    while bytes < quota
        && let Some(step) = steps.next()
    {
        bytes += step?;
    }
    Ok(bytes)
}
