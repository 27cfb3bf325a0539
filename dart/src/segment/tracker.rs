//! The asynchronous calls made through one access, so that a flush or a phase's exit can complete them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::task::Poll;

use super::far::Traffic;
use super::reach::Reach;
use crate::base::error::{Error, Result};
use crate::engine::Engine;
use crate::engine::pending::Pending;
use crate::sync::Mutex;

#[derive(Default)]
pub(super) struct Tracker(Mutex<Calls>);

#[derive(Default)]
struct Calls {
    started: u64,
    under_way: BTreeSet<u64>,
    /// The first since the last flush.
    error: Option<Error>,
}

/// Who learns that a call failed.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tell {
    Handle,
    /// For calls whose handle the program may drop.
    HandleAndFlush,
}

impl Tracker {
    /// Finishes planned traffic in the background. `values` is the output of a get.
    pub fn spawn<T: bytemuck::Pod + Send>(
        self: &Arc<Self>,
        mut traffic: Traffic<Arc<Reach>>,
        mut values: Vec<T>,
        tell: Tell,
    ) -> Pending<Vec<T>> {
        if traffic.is_empty() {
            return Pending::ready(Ok(values));
        }
        let mut calls = self.0.lock();
        let number = calls.started;
        calls.started += 1;
        calls.under_way.insert(number);
        drop(calls);
        let (tracker, engine) = (self.clone(), traffic.reach.team.engine().clone());
        Pending::spawn(&engine, async move {
            let outcome = traffic.finish(bytemuck::cast_slice_mut(&mut values)).await;
            let mut calls = tracker.0.lock();
            calls.under_way.remove(&number);
            if tell == Tell::HandleAndFlush && calls.error.is_none() {
                calls.error = outcome.clone().err();
            }
            outcome.map(|()| values)
        })
    }

    /// Waits for the calls started so far. Later ones do not count: another thread may never stop making them.
    pub fn flush(&self, engine: &Engine) -> Result<()> {
        let started = self.0.lock().started;
        engine.wait_for(|| {
            let mut calls = self.0.lock();
            if calls.under_way.first().is_none_or(|&oldest| oldest >= started) {
                return Poll::Ready(calls.error.take().map_or(Ok(()), Err));
            }
            engine.check_thread().err().map_or(Poll::Pending, |error| Poll::Ready(Err(error)))
        })
    }
}
