//! Turning the outcomes of single units into the team's.

use std::fmt::Display;
use std::hash::Hash;
use std::path::Path;

use dart::{Arg, Call, Context, Result, fingerprint};

use super::failure::malformed;

/// A value that all units must pass alike, with its text for the error if they do not.
pub(super) fn arg<'a>(name: &'static str, value: &'a (impl Display + Hash + Sync)) -> Arg<'a> {
    Arg::shown(name, fingerprint(value), value)
}

/// Each unit's own value, or on all units the first one's error.
#[track_caller]
pub(super) fn all<T>(ctx: &Context, local: Result<T>) -> Result<T> {
    Call::new("file step", &[]).check(ctx, local.as_ref().map(drop).map_err(Clone::clone))?;
    local
}

/// Runs `step` on unit 0 and gives all units its outcome.
#[track_caller]
pub(super) fn first(ctx: &Context, step: impl FnOnce() -> Result<u64>) -> Result<u64> {
    let local = if ctx.team().unit() == 0 { step() } else { Ok(0) };
    Call::new("file step of unit 0", &[]).reduce(ctx, local, |first, _| first)
}

/// Checks that all units found the same `description` in the file at `path`.
#[track_caller]
pub(super) fn same_file(ctx: &Context, path: &Path, description: &impl Hash) -> Result<()> {
    let hash = fingerprint(description);
    match ctx.all_reduce([hash, hash], |a, b| [a[0].min(b[0]), a[1].max(b[1])])? {
        [least, greatest] if least == greatest => Ok(()),
        _ => Err(malformed(path, "differs between units. All must see the same file, and nobody may be writing it")),
    }
}

/// Runs the `steps` of a collective, once the units have agreed on the `call` and on their `arguments` being usable.
#[track_caller]
pub(super) fn begin<R>(
    ctx: &Context,
    call: &Call,
    arguments: Result<()>,
    steps: impl FnOnce() -> Result<R>,
) -> Result<R> {
    call.check(ctx, arguments)?;
    call.scope(ctx, steps)
}
