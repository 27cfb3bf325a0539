//! Writing copies of arrays on another thread, while the program goes on.
//!
//! A write is queued only after a collective on the program's context has agreed on it. So every
//! unit's thread gets the same writes in the same order, and can finish them whatever its program
//! does next.

use std::fmt;
use std::panic::Location;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use dart::internal::{EnterExt, ErrorExt, TeamExt};
use dart::thread::{self, Receiver, Sender};
use dart::{Context, Error, ErrorKind, Result};

use super::elements::{Elements, Frozen};
use super::failure::notice;
use super::{Checkpoints, Snapshot};

/// Two, so that the program can start a frame and a checkpoint in one step without waiting.
const MOST_UNDER_WAY: usize = 2;

type Named<'a> = Vec<(String, Elements<'a>)>;
type Write<'env> = Box<dyn FnOnce(&Context, Named<'_>) -> Result<()> + Send + 'env>;
type Copies = Vec<(String, Frozen)>;

/// Runs `body`, whose writes through the [`Background`] go on beside it, and waits for them.
/// Collective.
///
/// The writes happen in the order of the calls. If one fails, those behind it are left out, so no
/// checkpoint gets ahead of a lost frame. Its error is returned by the next call after that on all
/// units, and again by this function. If `body` fails or panics for another reason before it has
/// seen that error, the error is printed on stderr.
///
/// A `save`, `append` or `rewind` that `body` makes directly on `ctx` first waits for the writes
/// under way. That `save` fails if one of them has lost a frame.
///
/// At the single-thread level each call writes before it returns.
///
/// ```
/// use dash::io::{Checkpoints, Snapshot, in_background};
/// # let dir = tempfile::tempdir()?;
/// let store = Checkpoints::new(&dir);
/// dash::run_in_process(2, |ctx| {
///     let mut state = dash::Array::<u64>::new(ctx.team(), "state", 100)?;
///     in_background(ctx, |background| {
///         for step in 1..=3 {
///             dash::fill(ctx, &mut state, step)?;
///             background.save(
///                 &store,
///                 Snapshot::new().array("state", &state).value("step", step),
///             )?;
///         }
///         dash::Result::Ok(()) // names the type of the error
///     })?;
///     assert_eq!(store.latest(ctx)?.expect("saved").value::<u64>("step")?, 3);
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
#[track_caller]
pub fn in_background<'env, R, E: From<Error>>(
    ctx: &'env Context,
    body: impl FnOnce(&mut Background<'env>) -> std::result::Result<R, E>,
) -> std::result::Result<R, E> {
    let own_ctx = ctx.team().context((ctx.id(), "background"))?;
    own_ctx.set_policy(ctx.policy());
    let state = Arc::new(BackgroundState::default());
    state.is_printed.store(ctx.team().unit() == 0, SeqCst);
    let _listed = Listed::new(ctx, &state);
    let worker = Worker {
        ctx: own_ctx,
        state: state.clone(),
    };
    let (outcomes, finished) = thread::channel();
    let caller = Location::caller();
    thread::scope(|scope| {
        let queue = if dart::is_threaded() {
            let (queue, tasks) = thread::channel();
            scope.spawn(move || {
                for task in tasks {
                    // Sending fails, harmlessly, once the body has ended and dropped the receiver.
                    drop(outcomes.send(worker.run(task)));
                }
            });
            WriteQueue::Thread(queue)
        } else {
            WriteQueue::Here(worker, outcomes)
        };
        let mut background = Background {
            ctx,
            queue,
            finished,
            under_way: 0,
            spare: Vec::new(),
            failure: None,
            state,
        };
        let value = body(&mut background)?;
        let _entered = ctx.enter_at("the end of `in_background`", caller);
        Ok(background.wait().map(|()| value)?)
    })
}

/// What the program's thread and the worker share.
#[derive(Default)]
struct BackgroundState {
    /// The first error of a write.
    failure: OnceLock<Error>,
    /// If no call has returned that error, unit 0 prints it on drop, also during a panic.
    is_printed: AtomicBool,
    has_lost_a_frame: AtomicBool,
    /// The number of [`WriteTask`]s that exist.
    tasks: AtomicUsize,
}

impl Drop for BackgroundState {
    fn drop(&mut self) {
        // A peer's death is not printed, as every other call on the team reports it too.
        let failure = self
            .failure
            .get()
            .filter(|error| error.kind() != ErrorKind::PeerDied);
        if let Some(error) = failure.filter(|_| *self.is_printed.get_mut()) {
            notice(format_args!(
                "a write in the background failed too: {error}"
            ));
        }
    }
}

/// The calls of [`in_background`] that a unit is in, each with the address of its context.
#[derive(Default)]
struct RunningWrite(Mutex<Vec<(usize, Arc<BackgroundState>)>>);

impl RunningWrite {
    fn lock(&self) -> MutexGuard<'_, Vec<(usize, Arc<BackgroundState>)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Keeps a call among the [`RunningWrite`] ones.
struct Listed(Arc<RunningWrite>, Arc<BackgroundState>);

impl Listed {
    fn new(ctx: &Context, state: &Arc<BackgroundState>) -> Self {
        let running = ctx.team().unit_state::<RunningWrite>();
        running
            .lock()
            .push((std::ptr::from_ref(ctx).addr(), state.clone()));
        Self(running, state.clone())
    }
}

impl Drop for Listed {
    fn drop(&mut self) {
        self.0
            .lock()
            .retain(|(_, state)| !Arc::ptr_eq(state, &self.1));
    }
}

/// Waits for the writes that this unit has started on `ctx`, so that a direct one keeps its place
/// in their order. Returns the error by which they have lost a frame, if they have.
pub(super) fn catch_up(ctx: &Context) -> Option<Error> {
    let mut running = ctx.team().unit_state::<RunningWrite>().lock().clone();
    running.retain(|&(address, _)| address == std::ptr::from_ref(ctx).addr());
    while running
        .iter()
        .any(|(_, state)| state.tasks.load(SeqCst) > 0)
    {
        thread::sleep(Duration::from_millis(1));
    }
    let (_, state) = running
        .iter()
        .find(|(_, state)| state.has_lost_a_frame.load(SeqCst))?;
    state.failure.get().cloned()
}

/// A write that is queued or under way.
struct WriteTask<'env> {
    write: Write<'env>,
    copies: Copies,
    is_frame: bool,
    counted: Counted,
}

/// Counts in [`BackgroundState::tasks`] until it is dropped, as it also is if the worker panics.
struct Counted(Arc<BackgroundState>);

impl Counted {
    fn new(state: &Arc<BackgroundState>) -> Self {
        state.tasks.fetch_add(1, SeqCst);
        Self(state.clone())
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.tasks.fetch_sub(1, SeqCst);
    }
}

struct Worker {
    ctx: Context,
    state: Arc<BackgroundState>,
}

impl Worker {
    fn run(&self, task: WriteTask<'_>) -> (Option<Error>, Copies) {
        let WriteTask {
            write,
            copies,
            is_frame,
            counted,
        } = task;
        let failure = &self.state.failure;
        let named = copies
            .iter()
            .map(|(name, copy)| (name.clone(), copy.elements()))
            .collect();
        if let Some(Err(error)) = failure.get().is_none().then(|| write(&self.ctx, named)) {
            failure.get_or_init(|| error.at("a write in the background"));
        }
        self.state
            .has_lost_a_frame
            .fetch_or(is_frame && failure.get().is_some(), SeqCst);
        drop(counted);
        (failure.get().cloned(), copies)
    }
}

enum WriteQueue<'env> {
    Thread(Sender<WriteTask<'env>>),
    Here(Worker, Sender<(Option<Error>, Copies)>),
}

/// Takes writes, inside [`in_background`]. Its methods are collective on that function's context.
///
/// Each copies this unit's elements and returns, so the arrays may change at once. Up to two writes
/// are under way, each with its copy; a third waits for the first.
pub struct Background<'env> {
    ctx: &'env Context,
    queue: WriteQueue<'env>,
    finished: Receiver<(Option<Error>, Copies)>,
    under_way: usize,
    /// The buffers of finished writes. New ones would cost a page fault for each page.
    spare: Vec<Vec<u8>>,
    failure: Option<Error>,
    state: Arc<BackgroundState>,
}

impl<'env> Background<'env> {
    /// Starts [`Checkpoints::save`]. Collective.
    #[track_caller]
    pub fn save(&mut self, store: &'env Checkpoints<'_>, snapshot: Snapshot<'_>) -> Result<()> {
        let _entered = self.ctx.enter("Background::save");
        let copies = self.copy(&snapshot.arrays);
        store.begin_save(
            self.ctx,
            &snapshot,
            copies.as_ref().map(drop).map_err(Clone::clone),
            || Ok(()),
        )?;
        let values = snapshot.values;
        self.start(
            "save, in the background",
            false,
            copies?,
            move |ctx, arrays| store.save(ctx, Snapshot { arrays, values }).map(drop),
        );
        Ok(())
    }

    /// Starts [`Series::append`](super::Series::append). Needs the feature `hdf5`. Collective.
    #[cfg(feature = "hdf5")]
    #[track_caller]
    pub fn append(
        &mut self,
        series: &'env super::Series<'_>,
        frame: super::Frame<'_>,
    ) -> Result<()> {
        let _entered = self.ctx.enter("Background::append");
        let copies = self.copy(&frame.fields);
        series.begin_append(
            self.ctx,
            &frame,
            copies.as_ref().map(drop).map_err(Clone::clone),
            || Ok(()),
        )?;
        let labels = frame.labels;
        self.start(
            "append, in the background",
            true,
            copies?,
            move |ctx, fields| series.append(ctx, super::Frame { labels, fields }),
        );
        Ok(())
    }

    /// Waits until all writes so far are done, and returns the error of one that failed.
    /// Collective.
    #[track_caller]
    pub fn wait(&mut self) -> Result<()> {
        let _entered = self.ctx.enter("Background::wait");
        self.collect(0)
    }

    /// Collects the outcomes and buffers of finished writes, and waits until at most `most` writes
    /// are under way.
    fn collect(&mut self, most: usize) -> Result<()> {
        while self.under_way > 0 {
            let (failure, copies) = match self.under_way > most {
                true => self
                    .finished
                    .recv()
                    .map_err(|_| Error::other("a write in the background panicked."))?,
                false => match self.finished.try_recv() {
                    Ok(outcome) => outcome,
                    Err(_) => break,
                },
            };
            (self.under_way, self.failure) = (self.under_way - 1, failure);
            self.spare
                .extend(copies.into_iter().map(|(_, copy)| copy.buffer));
        }
        self.state
            .is_printed
            .fetch_and(self.failure.is_none(), SeqCst);
        self.failure.clone().map_or(Ok(()), Err)
    }

    fn copy(&mut self, arrays: &Named<'_>) -> Result<Copies> {
        self.collect(MOST_UNDER_WAY - 1)?;
        let copy = |(name, elements): &(String, Elements<'_>)| {
            let bytes = elements.local_bytes();
            let closest =
                (0..self.spare.len()).min_by_key(|&n| self.spare[n].capacity().abs_diff(bytes));
            elements.check(self.ctx)?;
            Ok((
                name.clone(),
                elements.freeze(
                    closest
                        .map(|n| self.spare.swap_remove(n))
                        .unwrap_or_default(),
                )?,
            ))
        };
        arrays.iter().map(copy).collect()
    }

    #[track_caller]
    fn start(
        &mut self,
        op: &'static str,
        is_frame: bool,
        copies: Copies,
        write: impl FnOnce(&Context, Named<'_>) -> Result<()> + Send + 'env,
    ) {
        let caller = Location::caller();
        let write: Write<'env> = Box::new(move |ctx, named| {
            let _entered = ctx.enter_at(op, caller);
            write(ctx, named)
        });
        let task = WriteTask {
            write,
            copies,
            is_frame,
            counted: Counted::new(&self.state),
        };
        // A send fails only if the thread has panicked, which the next wait shows.
        match &mut self.queue {
            WriteQueue::Thread(queue) => drop(queue.send(task)),
            WriteQueue::Here(worker, outcomes) => drop(outcomes.send(worker.run(task))),
        }
        self.under_way += 1;
    }
}

impl fmt::Debug for Background<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Background")
            .field("under_way", &self.under_way)
            .finish_non_exhaustive()
    }
}
