//! The asynchronous calls made through one access, so that a flush or a phase's exit can complete
//! them.

use std::collections::BTreeSet;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Poll, Waker};

use super::far::Traffic;
use super::map::SegmentMap;
use crate::base::error::{Error, Result};
use crate::base::wait::will_sleep;
use crate::engine::matching::requests::CoalescedPut;
use crate::engine::pending::{Pending, PendingExt};
use crate::engine::waiting::promise::Promise;
use crate::engine::{Engine, Manner};
use crate::sync::Mutex;

#[derive(Default)]
pub(super) struct Tracker {
    calls: Mutex<Calls>,
    /// The failure scope ID of the phase that gave the access, or 0 for a shared segment.
    pub phase: u64,
}

#[derive(Default)]
struct Calls {
    started: u64,
    under_way: BTreeSet<u64>,
    /// The first error since the last flush.
    error: Option<Error>,
    /// The flushes that have stopped polling.
    flushes: Vec<Waker>,
}

/// Who learns that a call failed.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tell {
    Handle,
    /// For calls whose handle the program may drop.
    HandleAndFlush,
}

/// A call whose near part is done: its planned traffic, and the output of a get.
pub(super) type Started<T> = (Traffic<Arc<SegmentMap>>, Vec<T>);

impl Tracker {
    pub fn of_phase(phase: u64) -> Self {
        Tracker {
            phase,
            ..Tracker::default()
        }
    }

    /// Lets the scheduler choose when `start` runs.
    #[cold]
    pub fn delay<T: bytemuck::Pod + Send>(
        self: &Arc<Self>,
        segment_map: &SegmentMap,
        tell: Tell,
        start: impl FnOnce() -> Result<Started<T>> + Send + 'static,
    ) -> Pending<Vec<T>> {
        let engine = segment_map.team.engine();
        let started = Promise::new();
        let tracker = self.clone();
        let number = self.begin();
        let unit = engine.clone();
        let promise = started.clone();
        engine
            .scheduler()
            .expect("only a scheduler delays a call")
            .complete(Box::new(move || {
                // A unit that has died writes nothing more.
                let outcome = unit.refusal().map_or_else(start, Err);
                unit.note_write();
                unit.wake_from_outside(|| promise.keep(outcome));
            }));
        Pending::spawn(engine, async move {
            let started = poll_fn(|cx| started.poll(cx.waker(), false, Option::take)).await;
            let (traffic, values) = started.inspect_err(|_| tracker.end(number, None))?;
            tracker.finish(number, traffic, values, tell).await
        })
    }

    /// Finishes planned traffic in the background. `values` is the output of a get.
    pub fn spawn<T: bytemuck::Pod + Send>(
        self: &Arc<Self>,
        traffic: Traffic<Arc<SegmentMap>>,
        values: Vec<T>,
        tell: Tell,
    ) -> Pending<Vec<T>> {
        if traffic.is_empty() {
            return Pending::ready(Ok(values));
        }
        Pending::spawn(
            &traffic.segment_map.team.engine().clone(),
            self.track(traffic, values, tell),
        )
    }

    /// Small puts that must wait for credit travel as one request, so that a long run of them takes
    /// little memory.
    pub fn spawn_put(self: &Arc<Self>, mut traffic: Traffic<Arc<SegmentMap>>) -> Pending<()> {
        if !traffic.is_small_put() {
            return self
                .spawn::<u8>(traffic, Vec::new(), Tell::HandleAndFlush)
                .map(drop);
        }
        let engine = traffic.segment_map.team.engine().clone();
        let tracker = Arc::as_ptr(self).addr();
        let outcome = engine
            .admit(None)
            .ok()
            .and_then(|()| traffic.coalesce(tracker))
            .unwrap_or_else(|| {
                let outcome = Promise::new();
                traffic.coalesced = Some(CoalescedPut {
                    tracker,
                    outcome: outcome.clone(),
                });
                let put = self.track::<u8>(traffic, Vec::new(), Tell::HandleAndFlush);
                engine.spawn_for(outcome.clone(), async { put.await.map(drop) });
                outcome
            });
        Pending::sharing(&engine, outcome)
    }

    fn track<T: bytemuck::Pod + Send>(
        self: &Arc<Self>,
        traffic: Traffic<Arc<SegmentMap>>,
        values: Vec<T>,
        tell: Tell,
    ) -> impl Future<Output = Result<Vec<T>>> + use<T> {
        self.clone().finish(self.begin(), traffic, values, tell)
    }

    fn begin(&self) -> u64 {
        let mut calls = self.calls.lock();
        let number = calls.started;
        calls.started += 1;
        calls.under_way.insert(number);
        number
    }

    async fn finish<T: bytemuck::Pod>(
        self: Arc<Self>,
        number: u64,
        mut traffic: Traffic<Arc<SegmentMap>>,
        mut values: Vec<T>,
        tell: Tell,
    ) -> Result<Vec<T>> {
        let outcome = traffic.finish(bytemuck::cast_slice_mut(&mut values)).await;
        self.end(
            number,
            outcome
                .clone()
                .err()
                .filter(|_| tell == Tell::HandleAndFlush),
        );
        outcome.map(|()| values)
    }

    fn end(&self, number: u64, error: Option<Error>) {
        let mut calls = self.calls.lock();
        calls.under_way.remove(&number);
        calls.error = calls.error.take().or(error);
        let flushes = std::mem::take(&mut calls.flushes);
        drop(calls);
        flushes.into_iter().for_each(Waker::wake);
    }

    /// Waits for the calls started so far. Later ones do not count: another thread may never stop
    /// making them.
    pub fn flush(&self, engine: &Engine) -> Result<()> {
        let started = self.calls.lock().started;
        engine.wait_for(Manner::Eager, |waker| {
            let mut calls = self.calls.lock();
            if calls
                .under_way
                .first()
                .is_none_or(|&oldest| oldest >= started)
            {
                return Poll::Ready(calls.error.take().map_or(Ok(()), Err));
            }
            if will_sleep(waker) && !calls.flushes.iter().any(|known| known.will_wake(waker)) {
                calls.flushes.push(waker.clone());
            }
            engine
                .check_thread()
                .err()
                .map_or(Poll::Pending, |error| Poll::Ready(Err(error)))
        })
    }
}
