//! The handle of an asynchronous call.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{self, Poll, Waker};

use crate::base::error::Result;
use crate::base::mishap::Mishap;
use crate::base::settings::ThreadLevel;
use crate::engine::Engine;
use crate::sync::Mutex;

/// Returns the outcome once, when there is one; until then it keeps the waker.
type Take<T> = Box<dyn FnMut(Option<&Waker>) -> Option<Result<T>> + Send>;

/// A call under way: [`test`](Self::test) it, [`wait`](Self::wait) for it, or `.await` it, on any thread and in any order.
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

impl<T: Send + 'static> Pending<T> {
    pub(crate) fn spawn(engine: &Arc<Engine>, protocol: impl Future<Output = Result<T>> + Send + 'static) -> Self {
        let shared = Arc::new(Mutex::new((None, None::<Waker>)));
        let (slot, owner) = (shared.clone(), engine.clone());
        engine.spawn(Box::pin(async move {
            let mut protocol = pin!(protocol);
            // The program's operation runs on whichever thread drives the engine; its panic belongs to this handle.
            let outcome = std::future::poll_fn(|cx| {
                catch_unwind(AssertUnwindSafe(|| protocol.as_mut().poll(cx)))
                    .unwrap_or_else(|panic| Poll::Ready(Err(owner.own_failure(Mishap::of_panic(&*panic)))))
            });
            let done = (Some(outcome.await), None);
            let (_, waker) = std::mem::replace(&mut *slot.lock(), done);
            // A waker's panic must not unwind through another call, which may be a phase's exit.
            let _ = catch_unwind(AssertUnwindSafe(|| waker.into_iter().for_each(Waker::wake)));
        }));
        let take = move |waker: Option<&Waker>| {
            let mut slot = shared.lock();
            slot.1 = waker.cloned().or(slot.1.take());
            slot.0.take()
        };
        Pending { outcome: None, rest: Some((engine.clone(), Box::new(take))) }
    }

    /// A handle whose outcome is `change` of this one's. Local.
    pub fn map<U>(self, change: impl FnOnce(T) -> U + Send + 'static) -> Pending<U> {
        let Some((engine, mut take)) = self.rest else {
            return Pending { outcome: self.outcome.map(|outcome| outcome.map(change)), rest: None };
        };
        let mut change = Some(change);
        let take = move |waker: Option<&Waker>| Some(take(waker)?.map(change.take()?));
        Pending { outcome: None, rest: Some((engine, Box::new(take))) }
    }
}

impl<T> Pending<T> {
    /// For the crates above: a handle that is already complete.
    #[doc(hidden)]
    pub fn ready(outcome: Result<T>) -> Self {
        Pending { outcome: Some(outcome), rest: None }
    }

    fn advance(&mut self, waker: Option<&Waker>) -> bool {
        if let Some((engine, take)) = &mut self.rest {
            // Without a service thread nobody else keeps time for a program that never waits.
            if engine.site.thread_level == ThreadLevel::Single {
                engine.tick(std::time::Instant::now());
            }
            engine.progress();
            self.outcome = take(waker).or_else(|| engine.check_thread().err().map(Err));
            self.rest.take_if(|_| self.outcome.is_some());
        }
        self.rest.is_none()
    }

    /// Whether [`wait`](Self::wait) would return at once.
    pub fn test(&mut self) -> bool {
        self.advance(None)
    }

    /// Waits for the outcome.
    pub fn wait(self) -> Result<T> {
        let Some((engine, mut take)) = self.rest else { return self.outcome.expect("the handle was awaited before") };
        engine.check_thread()?;
        engine.wait_for(|| take(None).map_or(Poll::Pending, Poll::Ready))
    }
}

impl<T> Unpin for Pending<T> {}

impl<T> Future for Pending<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<Result<T>> {
        if self.advance(Some(cx.waker())) {
            return Poll::Ready(self.outcome.take().expect("polled after completion"));
        }
        // Without a service thread only polling makes progress.
        if self.rest.as_ref().is_some_and(|(engine, _)| engine.site.thread_level == ThreadLevel::Single) {
            std::thread::yield_now();
            cx.waker().wake_by_ref();
        }
        Poll::Pending
    }
}

impl<T> fmt::Debug for Pending<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pending").field("complete", &self.rest.is_none()).finish()
    }
}
