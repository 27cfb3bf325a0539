//! A channel among the threads of one unit.

use std::fmt;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvError, RecvTimeoutError, SendError, TryRecvError};
use std::time::Duration;

use super::birthplace::{Birthplace, WakeOnDrop};
use crate::sync::scheduler::{Scheduler, SchedulingPoint};
use crate::thread::scheduler::baton::Runner;

/// As [`std::sync::mpsc::channel`].
///
/// ```
/// let (sender, receiver) = dart::thread::channel();
/// dart::thread::spawn(move || (1..=3).for_each(|n| sender.send(n).unwrap()));
/// assert_eq!(receiver.iter().sum::<u32>(), 6);
/// ```
pub fn channel<T>() -> (Sender<T>, Receiver<T>) {
    let ((sender, receiver), birthplace) = (mpsc::channel(), Arc::new(Birthplace::here()));
    (
        Sender::new(sender, &birthplace),
        Receiver {
            inner: receiver,
            birthplace,
        },
    )
}

/// As [`mpsc::Sender`].
pub struct Sender<T> {
    inner: mpsc::Sender<T>,
    /// In a simulation, the receiver sleeps on the address of this shared allocation.
    birthplace: Arc<Birthplace>,
    receiver: WakeOnDrop,
}

/// As [`mpsc::Receiver`].
pub struct Receiver<T> {
    inner: mpsc::Receiver<T>,
    birthplace: Arc<Birthplace>,
}

impl<T> Sender<T> {
    fn new(inner: mpsc::Sender<T>, birthplace: &Arc<Birthplace>) -> Self {
        Sender {
            inner,
            birthplace: birthplace.clone(),
            receiver: WakeOnDrop(Arc::as_ptr(birthplace).addr()),
        }
    }

    /// Never waits. It is an error if the receiver has been dropped.
    #[track_caller]
    pub fn send(&self, value: T) -> Result<(), SendError<T>> {
        let call = self.birthplace.call(SchedulingPoint::here("Sender::send"));
        if let Some(me) = &call.0 {
            me.baton.wake(self.receiver.0);
        }
        self.inner.send(value)
    }
}

impl<T> Clone for Sender<T> {
    fn clone(&self) -> Self {
        Sender::new(self.inner.clone(), &self.birthplace)
    }
}

impl<T> Receiver<T> {
    /// Waits for a value. It is an error if none is left and all senders have been dropped.
    #[track_caller]
    pub fn recv(&self) -> Result<T, RecvError> {
        self.receive(SchedulingPoint::here("Receiver::recv"))
    }

    /// As [`recv`](Self::recv), but gives up after `timeout`.
    #[track_caller]
    pub fn recv_timeout(&self, timeout: Duration) -> Result<T, RecvTimeoutError> {
        let call = self
            .birthplace
            .call(SchedulingPoint::here("Receiver::recv_timeout"));
        match &call.0 {
            Some(me) => self.wait(me, me.baton.elapsed().checked_add(timeout)),
            None => self.inner.recv_timeout(timeout),
        }
    }

    /// A value that has been sent already.
    #[track_caller]
    pub fn try_recv(&self) -> Result<T, TryRecvError> {
        let _call = self
            .birthplace
            .call(SchedulingPoint::here("Receiver::try_recv"));
        self.inner.try_recv()
    }

    /// The values, until all senders have been dropped.
    #[track_caller]
    pub fn iter(&self) -> impl Iterator<Item = T> {
        let step = SchedulingPoint::here("Receiver::recv");
        std::iter::from_fn(move || self.receive(step.clone()).ok())
    }

    fn receive(&self, step: SchedulingPoint) -> Result<T, RecvError> {
        let call = self.birthplace.call(step);
        match &call.0 {
            Some(me) => self.wait(me, None).map_err(|_| RecvError),
            None => self.inner.recv(),
        }
    }

    fn wait(&self, me: &Runner, until: Option<Duration>) -> Result<T, RecvTimeoutError> {
        loop {
            match self.inner.try_recv() {
                Ok(value) => return Ok(value),
                Err(TryRecvError::Disconnected) => return Err(RecvTimeoutError::Disconnected),
                Err(_) if until.is_some_and(|until| me.baton.elapsed() >= until) => {
                    return Err(RecvTimeoutError::Timeout);
                }
                Err(_) => me.wait(Arc::as_ptr(&self.birthplace).addr(), until),
            }
        }
    }
}

/// The values of a [`Receiver`], until all senders have been dropped.
pub struct IntoIter<T>(Receiver<T>, SchedulingPoint);

impl<T> IntoIterator for Receiver<T> {
    type Item = T;
    type IntoIter = IntoIter<T>;

    #[track_caller]
    fn into_iter(self) -> IntoIter<T> {
        IntoIter(self, SchedulingPoint::here("Receiver::recv"))
    }
}

impl<T> Iterator for IntoIter<T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        self.0.receive(self.1.clone()).ok()
    }
}

impl<T> fmt::Debug for Sender<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt(f)
    }
}

impl<T> fmt::Debug for Receiver<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt(f)
    }
}

impl<T> fmt::Debug for IntoIter<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("IntoIter").field(&self.0).finish()
    }
}
