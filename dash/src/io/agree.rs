//! Collectives that give all units the same outcome of a step that each unit, or unit 0, takes
//! locally.

use std::fmt::Display;
use std::hash::Hash;

use dart::{AllocId, Arg, Call, Context, Result, fingerprint};

/// A value that all units must pass alike, with its text for the error if they do not.
pub(super) fn arg<'a>(name: &'static str, value: &'a (impl Display + Hash + Sync)) -> Arg<'a> {
    Arg::shown(name, fingerprint(value), value)
}

/// An option that is on or off.
pub(super) fn flag(name: &'static str, on: bool) -> Arg<'static> {
    arg(name, if on { &true } else { &false })
}

/// The arguments that define the array that a `read` allocates. Units that differ in them would not
/// meet there.
pub(super) fn new_array<T, const N: usize>(id: &AllocId) -> [Arg<'_>; 3] {
    [
        Arg::of_type::<T>(),
        Arg::number("rank", N as u64),
        arg("ID of the new array", id),
    ]
}

/// Returns `local` if it is `Ok` on every unit. Otherwise all units get the error of the first unit
/// that has one.
#[track_caller]
pub(super) fn all<T>(ctx: &Context, local: Result<T>) -> Result<T> {
    Call::new("file step", &[]).check(ctx, local.as_ref().map(drop).map_err(Clone::clone))?;
    local
}

/// Runs `step` on unit 0 and gives all units its outcome.
#[track_caller]
pub(super) fn first(ctx: &Context, step: impl FnOnce() -> Result<u64>) -> Result<u64> {
    let local = if ctx.team().unit() == 0 {
        step()
    } else {
        Ok(0)
    };
    Call::new("file step of unit 0", &[]).reduce(ctx, local, |first, _| first)
}

/// Runs the `steps` of a collective if all units make the same `call`, and their local check,
/// `arguments`, is `Ok`.
#[track_caller]
pub(super) fn begin<R>(
    ctx: &Context,
    call: &Call,
    arguments: Result<()>,
    steps: impl FnOnce() -> Result<R>,
) -> Result<R> {
    call.scope(ctx, || call.check(ctx, arguments).and_then(|()| steps()))
}
