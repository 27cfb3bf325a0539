//! A mutex among the threads of one unit.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::{LockResult, PoisonError, TryLockError, TryLockResult};

use super::birthplace::{Birthplace, WakeOnDrop};
use crate::sync::scheduler::SchedulingPoint;

/// As [`std::sync::Mutex`]. For a lock across units, see [`GlobalMutex`](crate::GlobalMutex).
pub struct Mutex<T> {
    inner: std::sync::Mutex<T>,
    birthplace: Birthplace,
}

/// As [`std::sync::MutexGuard`].
#[must_use = "the mutex is unlocked at once if this is dropped"]
pub struct MutexGuard<'a, T> {
    inner: std::sync::MutexGuard<'a, T>,
    _waiters: WakeOnDrop,
}

impl<T> Mutex<T> {
    /// An unlocked mutex.
    pub fn new(value: T) -> Self {
        Mutex {
            inner: value.into(),
            birthplace: Birthplace::here(),
        }
    }

    /// Waits for the lock. It is an error if a thread panicked while it held it.
    #[track_caller]
    pub fn lock(&self) -> LockResult<MutexGuard<'_, T>> {
        let call = self.birthplace.call(SchedulingPoint::here("Mutex::lock"));
        let Some(me) = &call.0 else {
            return self.guard(self.inner.lock());
        };
        loop {
            match self.inner.try_lock() {
                Ok(guard) => return self.guard(Ok(guard)),
                Err(TryLockError::Poisoned(error)) => return self.guard(Err(error)),
                Err(TryLockError::WouldBlock) => me.wait(self.address(), None),
            }
        }
    }

    /// Takes the lock if it is free.
    #[track_caller]
    pub fn try_lock(&self) -> TryLockResult<MutexGuard<'_, T>> {
        let _call = self
            .birthplace
            .call(SchedulingPoint::here("Mutex::try_lock"));
        match self.inner.try_lock() {
            Ok(guard) => Ok(self.guard(Ok(guard))?),
            Err(TryLockError::Poisoned(error)) => Ok(self.guard(Err(error))?),
            Err(TryLockError::WouldBlock) => Err(TryLockError::WouldBlock),
        }
    }

    /// The value, which needs no lock.
    pub fn get_mut(&mut self) -> LockResult<&mut T> {
        self.inner.get_mut()
    }

    /// The value.
    pub fn into_inner(self) -> LockResult<T> {
        self.inner.into_inner()
    }

    fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    fn guard<'a>(
        &self,
        locked: LockResult<std::sync::MutexGuard<'a, T>>,
    ) -> LockResult<MutexGuard<'a, T>> {
        let wrap = |inner| MutexGuard {
            inner,
            _waiters: WakeOnDrop(self.address()),
        };
        locked
            .map(wrap)
            .map_err(|error| PoisonError::new(wrap(error.into_inner())))
    }
}

impl<T: Default> Default for Mutex<T> {
    fn default() -> Self {
        Mutex::new(T::default())
    }
}

impl<T: fmt::Debug> fmt::Debug for Mutex<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt(f)
    }
}

impl<T> Deref for MutexGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.inner
    }
}

impl<T> DerefMut for MutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.inner
    }
}

impl<T: fmt::Debug> fmt::Debug for MutexGuard<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt(f)
    }
}
