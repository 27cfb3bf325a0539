//! Keeps a sort whole when the program's key or comparison panics, or contradicts itself.
//!
//! Unwinding would leave elements half moved, and would break off an exchange on other units. So
//! each step that calls the program runs under a [`SortWatch`], and has a way to pass the elements
//! on without it. After the first *trouble*, a panic or a contradiction, those steps are skipped
//! and the units tell each other. A panic resumes only when all elements are back in the range.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};

use dart::{Error, ErrorKind, Result};

use crate::range::Descriptor;

type Panic = Box<dyn Any + Send>;

#[derive(Default)]
pub(super) struct SortWatch {
    has_trouble: AtomicBool,
    /// Tells the program's panics from the standard sorts', which panic on an order that is not
    /// total.
    program_panicked: AtomicBool,
    panic: Mutex<Option<Panic>>,
}

impl SortWatch {
    /// Runs `step` and catches its panic. Returns `None` if it panics, or without running it after
    /// earlier trouble.
    #[inline]
    pub(super) fn attempt<R>(&self, step: impl FnOnce() -> R) -> Option<R> {
        if self.has_trouble.load(Relaxed) {
            return None;
        }
        catch_unwind(AssertUnwindSafe(step))
            .map_err(|panic| self.note_panic(panic))
            .ok()
    }

    /// Runs the program's own `code`, within an attempt.
    #[inline(always)]
    pub(super) fn program<R>(&self, code: impl FnOnce() -> R) -> R {
        struct Unwinding<'a>(&'a AtomicBool);
        impl Drop for Unwinding<'_> {
            fn drop(&mut self) {
                self.0.store(true, Relaxed);
            }
        }
        let unwinding = Unwinding(&self.program_panicked);
        let result = code();
        std::mem::forget(unwinding);
        result
    }

    /// `holds` is a condition that any total order satisfies. Notes trouble if it is false, and
    /// returns it.
    pub(super) fn expect(&self, holds: bool) -> bool {
        if !holds {
            self.has_trouble.store(true, Relaxed);
        }
        holds
    }

    #[cold]
    fn note_panic(&self, panic: Panic) {
        self.has_trouble.store(true, Relaxed);
        if self.program_panicked.load(Relaxed) {
            self.panic
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .get_or_insert(panic);
        }
    }

    /// What this unit tells the others.
    pub(super) fn status(&self, range: &Descriptor<'_>) -> Result<()> {
        if !self.has_trouble.load(Relaxed) {
            return Ok(());
        }
        let Some(panic) = &*self.panic.lock().unwrap_or_else(PoisonError::into_inner) else {
            let message = format!(
                "{range} cannot be sorted: the key or comparison is not a total order, changes \
                 between calls, or differs between units. The range still holds all its elements. \
                 Sort floats by key, and pass the same pure closure on every unit."
            );
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        };
        let text = panic
            .downcast_ref::<&str>()
            .copied()
            .or(panic.downcast_ref::<String>().map(String::as_str));
        let message = format!(
            "{range} cannot be sorted: the key or comparison panicked: {}. The range still holds \
             all its elements.",
            text.unwrap_or("no message")
        );
        Err(Error::new(ErrorKind::PeerFailed, message))
    }

    pub(super) fn take_panic(&self) -> Option<Panic> {
        self.panic
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .take()
    }
}
