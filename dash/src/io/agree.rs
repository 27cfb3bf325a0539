//! Collectives that give all units the same outcome of a step that each unit, or unit 0, takes locally.

use std::fmt::Display;
use std::fs::File;
use std::hash::Hash;
use std::path::Path;

use dart::{AllocId, Arg, Call, Context, Result, fingerprint};

use super::failure::{cannot, in_use, malformed};
use super::original::Version;
use super::raw;

/// How many times to try opening a file that writers keep replacing.
pub(super) const MAX_REOPENINGS: usize = 100;

/// A value that all units must pass alike, with its text for the error if they do not.
pub(super) fn arg<'a>(name: &'static str, value: &'a (impl Display + Hash + Sync)) -> Arg<'a> {
    Arg::shown(name, fingerprint(value), value)
}

/// An option that is on or off.
pub(super) fn flag(name: &'static str, on: bool) -> Arg<'static> {
    arg(name, if on { &true } else { &false })
}

/// The arguments that define the array that a `read` allocates. Units that differ in them would not meet there.
pub(super) fn new_array<T, const N: usize>(id: &AllocId) -> [Arg<'_>; 3] {
    [Arg::of_type::<T>(), Arg::number("rank", N as u64), arg("ID of the new array", id)]
}

/// Returns `local` if it is `Ok` on every unit. Otherwise all units get the error of the first unit that has one.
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

/// Runs `open` until all units have the same version of the file at `path`, which a writer may replace at any time.
#[track_caller]
pub(super) fn open<R>(ctx: &Context, path: &Path, open: impl Fn() -> Result<(File, R)>) -> Result<(File, R)> {
    for _ in 0..MAX_REOPENINGS {
        let opened = open();
        let about =
            opened.as_ref().map_err(Clone::clone).and_then(|(file, _)| file.metadata().map_err(cannot("open", path)));
        let is_one_file = is_alike(ctx, about.map(|about| Version::of(&about)))?;
        let (file, contents) = opened?;
        // Versions also differ if each host has its own copy. Accept that, unless a copy was
        // replaced after it was opened.
        if is_one_file || ctx.all_reduce(u8::from(raw::is_current(&file, path)), u8::min)? == 1 {
            return Ok((file, contents));
        }
    }
    Err(in_use(path))
}

/// Checks that all units found the same `description` in the file at `path`.
#[track_caller]
pub(super) fn same_file(ctx: &Context, path: &Path, description: &impl Hash) -> Result<()> {
    match is_alike(ctx, Ok(description))? {
        true => Ok(()),
        false => {
            Err(malformed(path, "differs between units. All must see the same file, and nobody may be writing it"))
        }
    }
}

#[track_caller]
fn is_alike(ctx: &Context, local: Result<impl Hash>) -> Result<bool> {
    let hashes = local.map(|value| [fingerprint(&value); 2]);
    let [least, greatest] =
        Call::new("file comparison", &[]).reduce(ctx, hashes, |a, b| [a[0].min(b[0]), a[1].max(b[1])])?;
    Ok(least == greatest)
}

/// Runs the `steps` of a collective if all units make the same `call`, and their local check, `arguments`, is `Ok`.
#[track_caller]
pub(super) fn begin<R>(
    ctx: &Context,
    call: &Call,
    arguments: Result<()>,
    steps: impl FnOnce() -> Result<R>,
) -> Result<R> {
    call.scope(ctx, || call.check(ctx, arguments).and_then(|()| steps()))
}
