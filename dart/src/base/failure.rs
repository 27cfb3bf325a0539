//! A panic or an error of the program's own, on its way to becoming a cause that other units hear
//! of.

use std::any::Any;
use std::fmt::Debug;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::downcast::error_in;
use super::error::Error;
use super::panics;

#[derive(Clone)]
pub(crate) struct Failure {
    pub text: String,
    /// The DASH error that the program's error is or wraps, if any.
    pub inner: Option<Error>,
}

impl Failure {
    /// Catches a panic in the error's `Debug`, since the other units must still hear of the
    /// failure.
    pub fn of_error<E: Debug>(error: &E) -> Self {
        let text = catch_unwind(AssertUnwindSafe(|| format!("{error:?}")));
        Failure {
            text: text.unwrap_or_else(|_| "an error that cannot be printed".to_owned()),
            inner: error_in(error),
        }
    }

    pub fn of_panic(payload: &(dyn Any + Send)) -> Self {
        format!("panic: {}", panics::text(payload)).into()
    }

    /// The panic from which this thread is unwinding.
    pub fn of_unwinding() -> Self {
        format!("panic: {}", panics::current()).into()
    }

    /// `None` if the program's closure succeeded.
    pub fn of_outcome<R, E: Debug>(outcome: &std::thread::Result<Result<R, E>>) -> Option<Self> {
        match outcome {
            Ok(Ok(_)) => None,
            Ok(Err(error)) => Some(Self::of_error(error)),
            Err(panic) => Some(Self::of_panic(&**panic)),
        }
    }
}

impl From<String> for Failure {
    fn from(text: String) -> Self {
        Failure { text, inner: None }
    }
}
