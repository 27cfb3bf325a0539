//! Starting threads, and waiting for their ends.
#![allow(unsafe_code)]

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::thread::{self, Builder, Thread};
use std::{fmt, io};

use super::birthplace::CallGuard;
use crate::base::within::Within;
use crate::sync::scheduler::{Scheduler, SchedulingPoint};
use crate::thread::scheduler::baton::Runner;

const NO_THREAD: &str = "cannot start a thread";

/// As [`std::thread::scope`]. Inside a phase or a work item its threads count as inside too, so
/// their calls fail if another unit fails there.
#[track_caller]
pub fn scope<'env, F, T>(work: F) -> T
where
    F: for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> T,
{
    let end = SchedulingPoint::here("the end of `scope`");
    thread::scope(|inner| {
        // SAFETY: `Scope` is `repr(transparent)` over std's `Scope`, so the two have the same
        // layout.
        let scope = unsafe { &*std::ptr::from_ref(inner).cast::<Scope<'_, 'env>>() };
        let Some(me) = Runner::current() else {
            return work(scope);
        };
        // Join through the scheduler, even after a panic. Std's join would block with the baton, so
        // no child could run.
        let outcome = catch_unwind(AssertUnwindSafe(|| me.watch_for_panic(|| work(scope))));
        me.join_scope(scope.address(), end);
        outcome.unwrap_or_else(|panic| resume_unwind(panic))
    })
}

/// As [`std::thread::Scope`].
#[derive(Debug)]
#[repr(transparent)]
pub struct Scope<'scope, 'env: 'scope>(thread::Scope<'scope, 'env>);

impl<'scope> Scope<'scope, '_> {
    /// Starts a thread that may borrow from outside the scope.
    pub fn spawn<F, T>(&'scope self, work: F) -> ScopedJoinHandle<'scope, T>
    where
        F: FnOnce() -> T + Send + 'scope,
        T: Send + 'scope,
    {
        let _call = CallGuard(Runner::current());
        self.try_spawn(Builder::new(), work).expect(NO_THREAD)
    }

    pub(crate) fn try_spawn<F, T>(
        &'scope self,
        builder: Builder,
        work: F,
    ) -> io::Result<ScopedJoinHandle<'scope, T>>
    where
        F: FnOnce() -> T + Send + 'scope,
        T: Send + 'scope,
    {
        let child = Child::of_this_thread(self.address());
        let within = Within::current();
        let work = move || {
            let _entered = within.enter();
            work()
        };
        let inner = child.started(builder.spawn_scoped(&self.0, child.wrap(work)))?;
        Ok(ScopedJoinHandle { inner, child })
    }

    fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }
}

/// As [`std::thread::spawn`]. A simulation ends only when the thread has.
pub fn spawn<F, T>(work: F) -> JoinHandle<T>
where
    F: FnOnce() -> T + Send + 'static,
    T: Send + 'static,
{
    let _call = CallGuard(Runner::current());
    try_spawn(Builder::new(), work).expect(NO_THREAD)
}

pub(crate) fn try_spawn<F, T>(builder: Builder, work: F) -> io::Result<JoinHandle<T>>
where
    F: FnOnce() -> T + Send + 'static,
    T: Send + 'static,
{
    let child = Child::of_this_thread(0);
    Ok(JoinHandle {
        inner: child.started(builder.spawn(child.wrap(work)))?,
        child,
    })
}

/// A new thread's part in its parent's simulation, if there is one.
struct Child(Option<Runner>);

impl Child {
    fn of_this_thread(scope: usize) -> Self {
        Child(Runner::current().map(|me| me.child(scope)))
    }

    fn wrap<F: FnOnce() -> T, T>(&self, work: F) -> impl FnOnce() -> T + use<F, T> {
        let runner = self.0.clone();
        move || match runner {
            Some(runner) => runner.run(work),
            None => work(),
        }
    }

    fn started<H>(&self, handle: io::Result<H>) -> io::Result<H> {
        handle.inspect_err(|_| self.0.iter().for_each(Runner::withdraw))
    }

    fn await_end(&self, step: SchedulingPoint) {
        if let Some(child) = &self.0
            && let Ok(Some(me)) = child.baton.runner(&step)
        {
            child.baton.note(step);
            me.join(child);
        }
    }

    fn is_finished(&self, step: SchedulingPoint) -> Option<bool> {
        self.0.as_ref().map(|child| {
            let _ = child.baton.step(step);
            child.is_finished()
        })
    }
}

macro_rules! join_handle {
    ($(#[$doc:meta])* $name:ident<$($scope:lifetime,)? T>) => {
        $(#[$doc])*
        pub struct $name<$($scope,)? T> {
            inner: thread::$name<$($scope,)? T>,
            child: Child,
        }

        impl<$($scope,)? T> $name<$($scope,)? T> {
            /// Waits for the thread's end, and returns its result or its panic.
            #[track_caller]
            pub fn join(self) -> thread::Result<T> {
                self.child.await_end(SchedulingPoint::here("join"));
                self.inner.join()
            }

            /// Whether [`join`](Self::join) would return at once.
            #[track_caller]
            pub fn is_finished(&self) -> bool {
                self.child.is_finished(SchedulingPoint::here("is_finished")).unwrap_or_else(|| self.inner.is_finished())
            }

            /// The thread.
            pub fn thread(&self) -> &Thread {
                self.inner.thread()
            }
        }

        impl<$($scope,)? T> fmt::Debug for $name<$($scope,)? T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.inner.fmt(f)
            }
        }
    };
}

join_handle! {
    /// As [`std::thread::ScopedJoinHandle`].
    ScopedJoinHandle<'scope, T>
}

join_handle! {
    /// As [`std::thread::JoinHandle`].
    JoinHandle<T>
}
