//! A library on DASH, which the programs beside it call.
#![cfg(any(feature = "mpi", feature = "any-mpi"))]

use dash::{Array, Builder, Context, ErrorKind, Result};

/// Returns -1 for an invalid argument, and -2 for any other error.
unsafe fn run(handle: i32, main: impl FnOnce(&Context) -> Result<i32>) -> i32 {
    // SAFETY: the caller vouches for the handle.
    let outcome = unsafe { Builder::new().run_on_handle(handle, main) };
    outcome.unwrap_or_else(|error| {
        eprintln!("{error}");
        match error.kind() {
            ErrorKind::InvalidArgument => -1,
            _ => -2,
        }
    })
}

/// Returns the number whose decimal digits the ranks have passed, in their order.
///
/// # Safety
/// As for `Builder::run_on_handle`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn join_digits(handle: i32, digit: i32) -> i32 {
    let main = |ctx: &Context| {
        let mut digits = Array::<i32>::new(ctx.team(), "digits", ctx.team().size())?;
        digits.local_mut()[0] = digit;
        let all = digits.read(ctx, |reader| reader.get_range(..))?;
        Ok(all.iter().fold(0, |number, digit| 10 * number + digit))
    };
    // SAFETY: the contract is this function's own.
    unsafe { run(handle, main) }
}

/// Calls `work` with the communicator of a team of all units in reverse order.
///
/// # Safety
/// As for `Builder::run_on_handle`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lend_reversed(handle: i32, work: extern "C" fn(i32) -> i32) -> i32 {
    let main = |ctx: &Context| {
        let reversed = ctx.split(0, ctx.team().size() - ctx.team().unit())?;
        let ctx = reversed.context("lender")?;
        ctx.with_communicator(|communicator| Ok(work(communicator.handle())))
    };
    // SAFETY: the contract is this function's own.
    unsafe { run(handle, main) }
}
