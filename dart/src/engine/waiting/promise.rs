//! The outcome of a task, and those who wait for it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::thread::ThreadId;

use smallvec::SmallVec;

use crate::base::error::{Result, error};
use crate::base::wait::will_sleep;
use crate::sync::Mutex;
use crate::thread::pool;

pub(crate) struct Promise<T>(Arc<Mutex<PromiseState<T>>>);

struct PromiseState<T> {
    outcome: Option<Result<T>>,
    wakers: SmallVec<[Waker; 1]>,
    /// The thread on which the task is being polled.
    runner: Option<ThreadId>,
}

impl<T> Promise<T> {
    pub fn new() -> Self {
        Promise(Arc::new(Mutex::new(PromiseState {
            outcome: None,
            wakers: SmallVec::new(),
            runner: None,
        })))
    }

    /// Runs one poll of the task and records the thread, so that a wait for the task from inside it
    /// can be refused.
    pub fn while_running<R>(&self, poll: impl FnOnce() -> R) -> R {
        self.0.lock().runner = Some(std::thread::current().id());
        let outcome = poll();
        self.0.lock().runner = None;
        outcome
    }

    pub fn keep(&self, outcome: Result<T>) {
        let mut state = self.0.lock();
        state.outcome = Some(outcome);
        let wakers = std::mem::take(&mut state.wakers);
        drop(state);
        // The panic of a program's waker must not unwind through another call, which may be a
        // phase's exit.
        wakers
            .into_iter()
            .for_each(|waker| drop(catch_unwind(AssertUnwindSafe(|| waker.wake()))));
    }

    /// `get` takes or copies the outcome. `blocks` says that the caller will not return without it.
    pub fn poll(
        &self,
        waker: &Waker,
        blocks: bool,
        get: impl FnOnce(&mut Option<Result<T>>) -> Option<Result<T>>,
    ) -> Poll<Result<T>> {
        let mut state = self.0.lock();
        if let Some(outcome) = get(&mut state.outcome) {
            return Poll::Ready(outcome);
        }
        // The task lies further down this thread's stack, and cannot go on until this wait ends.
        if blocks && pool::in_algorithm() && state.runner == Some(std::thread::current().id()) {
            return Poll::Ready(Err(error!(
                WrongThread,
                "a reduction's operation waits for a call whose own operation is waiting on this \
                 thread. Wait for it before or after."
            )));
        }
        if (!blocks || will_sleep(waker))
            && !state.wakers.iter().any(|known| known.will_wake(waker))
        {
            state.wakers.push(waker.clone());
        }
        Poll::Pending
    }
}

impl<T> Clone for Promise<T> {
    fn clone(&self) -> Self {
        Promise(self.0.clone())
    }
}
