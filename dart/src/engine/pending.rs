//! The handle of an asynchronous call.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{self, Poll, Waker};

use super::{Engine, Manner};
use crate::base::error::Result;
use crate::base::failure::Failure;
use crate::base::wait::{Origin, note_wait};
use crate::engine::waiting::promise::Promise;

/// Polls for the outcome, and yields it once. The flag is true if the caller blocks until it is
/// ready.
type Take<T> = Box<dyn FnMut(&Waker, bool) -> Poll<Result<T>> + Send>;

/// A call under way: [`test`](Self::test) it, [`wait`](Self::wait) for it, or `.await` it, on any
/// thread and in any order.
///
/// The call owns its buffers and goes on if the handle is dropped.
///
/// ```
/// dart::run_in_process(3, |ctx| {
///     let first = ctx.all_reduce_async(1u32, |a, b| a + b);
///     let second = ctx.all_reduce_async(2u32, |a, b| a * b);
///     assert_eq!((second.wait()?, first.wait()?), (8, 3));
///     Ok(())
/// })
/// .unwrap();
/// ```
#[must_use = "only the handle tells whether the call failed"]
pub struct Pending<T> {
    outcome: Option<Result<T>>,
    rest: Option<(Arc<Engine>, Take<T>)>,
}

impl Engine {
    /// Runs `protocol` as a task, and stores its outcome in `promise`.
    pub(crate) fn spawn_for<T: Send + 'static>(
        self: &Arc<Self>,
        promise: Promise<T>,
        protocol: impl Future<Output = Result<T>> + Send + 'static,
    ) {
        let engine = self.clone();
        self.spawn(Box::pin(async move {
            let mut protocol = pin!(protocol);
            // A reduction's operation runs on whichever thread drives the engine. Catch its panic,
            // so that it fails this call and not the one that the thread is in.
            let outcome = std::future::poll_fn(|cx| {
                promise
                    .while_running(|| catch_unwind(AssertUnwindSafe(|| protocol.as_mut().poll(cx))))
                    .unwrap_or_else(|panic| {
                        Poll::Ready(Err(engine.own_failure(Failure::of_panic(&*panic))))
                    })
            });
            let outcome = outcome.await;
            promise.keep(outcome);
        }));
    }
}

impl Pending<()> {
    /// One of any number of handles for one outcome.
    pub(crate) fn sharing(engine: &Arc<Engine>, promise: Promise<()>) -> Self {
        let take =
            move |waker: &Waker, blocks| promise.poll(waker, blocks, |outcome| outcome.clone());
        Pending {
            outcome: None,
            rest: Some((engine.clone(), Box::new(take))),
        }
    }
}

impl<T: Send + 'static> Pending<T> {
    pub(crate) fn spawn(
        engine: &Arc<Engine>,
        protocol: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Self {
        let promise = Promise::new();
        engine.spawn_for(promise.clone(), protocol);
        Self::of(engine, promise)
    }

    pub(crate) fn of(engine: &Arc<Engine>, promise: Promise<T>) -> Self {
        let take = move |waker: &Waker, blocks| promise.poll(waker, blocks, Option::take);
        Pending {
            outcome: None,
            rest: Some((engine.clone(), Box::new(take))),
        }
    }

    /// Calls `veto` when the outcome is taken. If that returns an error, the error replaces the
    /// outcome.
    pub(crate) fn unless(mut self, veto: impl Fn() -> Result<()> + Send + 'static) -> Self {
        self.rest = self.rest.map(|(engine, mut take)| {
            let take =
                move |waker: &Waker, blocks| take(waker, blocks).map(|outcome| veto().and(outcome));
            (engine, Box::new(take) as Take<T>)
        });
        self
    }

    /// A handle whose outcome is `change` of this one's. Local.
    pub fn map<U>(self, change: impl FnOnce(T) -> U + Send + 'static) -> Pending<U> {
        let Some((engine, mut take)) = self.rest else {
            return Pending {
                outcome: self.outcome.map(|outcome| outcome.map(change)),
                rest: None,
            };
        };
        let mut change = Some(change);
        let take = move |waker: &Waker, blocks| {
            take(waker, blocks)
                .map_ok(|value| change.take().expect("an outcome is taken once")(value))
        };
        Pending {
            outcome: None,
            rest: Some((engine, Box::new(take))),
        }
    }
}

impl<T> Pending<T> {
    fn advance(&mut self, origin: Origin, waker: &Waker) -> bool {
        if let Some((engine, take)) = &mut self.rest {
            note_wait();
            let admitted = engine.step(origin, None);
            // There is no service thread to run the timers, and a program that only tests never
            // enters the wait loop.
            if engine.is_single_threaded() {
                engine.tick(engine.clock.now());
            }
            engine.progress();
            self.outcome = match take(waker, false) {
                Poll::Ready(outcome) => Some(outcome),
                Poll::Pending => {
                    engine
                        .scheduler()
                        .iter()
                        .for_each(|scheduler| scheduler.give_way());
                    admitted.and_then(|()| engine.check_thread()).err().map(Err)
                }
            };
            engine.after_call();
            self.rest.take_if(|_| self.outcome.is_some());
        }
        self.rest.is_none()
    }

    /// Whether [`wait`](Self::wait) would return at once.
    #[track_caller]
    pub fn test(&mut self) -> bool {
        self.advance(Origin::here("Pending::test"), Waker::noop())
    }

    /// Waits for the outcome.
    #[track_caller]
    pub fn wait(self) -> Result<T> {
        let Some((engine, mut take)) = self.rest else {
            return self.outcome.expect("the handle was awaited before");
        };
        let origin = Origin::here("Pending::wait");
        engine.step(origin, None)?;
        let _timed = engine.stopwatch(origin);
        engine.check_thread()?;
        engine.wait_for(Manner::Eager, |waker| take(waker, true))
    }
}

/// Makes a [`Pending`] without starting a call.
pub trait PendingExt<T> {
    /// A handle that is already complete.
    fn ready(outcome: Result<T>) -> Self;
}

impl<T> PendingExt<T> for Pending<T> {
    fn ready(outcome: Result<T>) -> Self {
        Pending {
            outcome: Some(outcome),
            rest: None,
        }
    }
}

impl<T> Unpin for Pending<T> {}

impl<T> Future for Pending<T> {
    type Output = Result<T>;

    #[track_caller]
    fn poll(mut self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<Result<T>> {
        if self.advance(Origin::here("await"), cx.waker()) {
            return Poll::Ready(self.outcome.take().expect("polled after completion"));
        }
        // Without a service thread only polling makes progress.
        if self
            .rest
            .as_ref()
            .is_some_and(|(engine, _)| engine.is_single_threaded())
        {
            std::thread::yield_now();
            cx.waker().wake_by_ref();
        }
        Poll::Pending
    }
}

impl<T> fmt::Debug for Pending<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pending")
            .field("complete", &self.rest.is_none())
            .finish()
    }
}
