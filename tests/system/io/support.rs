//! What the tests of files share.

use std::ffi::OsString;
use std::fmt::Debug;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use dash::{
    Context, Coordinates, Distribution, Element, ErrorKind, NArray, Pattern, Result, SparseMatrix,
};
use dash_system_tests::Scratch;

/// Runs `body` with a fresh directory that all units share.
pub fn in_scratch(ctx: &Context, body: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let owned = (ctx.team().unit() == 0).then(Scratch::new);
    let name = owned
        .as_ref()
        .map_or(&[][..], |dir| dir.as_os_str().as_bytes());
    body(&PathBuf::from(OsString::from_vec(
        ctx.all_gather_varying(name)?.swap_remove(0),
    )))?;
    ctx.barrier()
}

/// Runs `step` on unit 0 while the others wait.
pub fn once(ctx: &Context, step: impl FnOnce() -> std::io::Result<()>) -> Result<()> {
    ctx.barrier()?;
    if ctx.team().unit() == 0 {
        step()?;
    }
    ctx.barrier()
}

pub fn names_in(dir: &Path) -> Vec<String> {
    let entries = std::fs::read_dir(dir).unwrap();
    let mut names: Vec<_> = entries
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

/// The bytes that this thread has read and written through system calls.
#[cfg(feature = "hdf5")]
pub fn bytes_moved() -> (u64, u64) {
    let counters = std::fs::read_to_string("/proc/thread-self/io").unwrap();
    let mut numbers = counters
        .split_whitespace()
        .filter_map(|word| word.parse().ok());
    numbers.next().zip(numbers.next()).unwrap()
}

/// Asserts that all units have the same error, of this kind and with these words.
#[track_caller]
pub fn assert_fails<T: Debug>(
    ctx: &Context,
    outcome: Result<T>,
    kind: ErrorKind,
    words: &[&str],
) -> Result<()> {
    let error = outcome.expect_err("the call should fail");
    let message = error.to_string();
    assert_eq!(error.kind(), kind, "{message}");
    assert!(
        words.iter().all(|word| message.contains(word)),
        "{message:?} lacks one of {words:?}"
    );
    for other in ctx.all_gather_varying(message.as_bytes())? {
        assert_eq!(String::from_utf8_lossy(&other), message);
    }
    Ok(())
}

/// Asserts that all units have the same `Io` error, with this `cause` and these words.
#[track_caller]
pub fn assert_refused<T: Debug>(
    ctx: &Context,
    outcome: Result<T>,
    cause: std::io::ErrorKind,
    words: &[&str],
) -> Result<()> {
    assert_eq!(
        outcome.as_ref().err().and_then(dash::Error::io_kind),
        Some(cause),
        "{outcome:?}"
    );
    assert_fails(ctx, outcome, ErrorKind::Io, words)
}

pub const DISTRIBUTIONS: [Distribution; 3] = [
    Distribution::Blocked,
    Distribution::Cyclic,
    Distribution::BlockCyclic(3),
];

pub fn zeroed<T: Element, const N: usize>(
    ctx: &Context,
    id: &str,
    shape: [usize; N],
    distribution: Distribution,
) -> Result<NArray<T, N>> {
    NArray::with_pattern(
        ctx.team(),
        id,
        Pattern::new(shape, [distribution; N], ctx.team().size())?,
    )
}

/// The row-major position of each local element.
fn positions<T: Element, const N: usize>(array: &NArray<T, N, impl Coordinates<N>>) -> Vec<usize> {
    let (pattern, unit) = (array.pattern(), array.team().unit());
    let position = |index: [usize; N]| {
        index
            .iter()
            .zip(pattern.shape())
            .fold(0, |sum, (i, extent)| sum * extent + i)
    };
    (0..array.local().len())
        .map(|offset| position(pattern.global_index(unit, offset).unwrap()))
        .collect()
}

/// Sets each element from its row-major position.
pub fn number<T: Element, const N: usize>(
    array: &mut NArray<T, N, impl Coordinates<N>>,
    value: fn(usize) -> T,
) {
    for (position, element) in positions(array).into_iter().zip(array.local_mut()) {
        *element = value(position);
    }
}

#[track_caller]
pub fn assert_numbered<T: Element + Debug, const N: usize>(
    array: &NArray<T, N, impl Coordinates<N>>,
    value: fn(usize) -> T,
) {
    for (position, element) in positions(array).into_iter().zip(array.local()) {
        let same = dash::bytemuck::bytes_of(element) == dash::bytemuck::bytes_of(&value(position));
        assert!(
            same,
            "{element:?} at {position} of {} should be {:?}",
            array.pattern(),
            value(position)
        );
    }
}

/// Every unit's entries of `matrix`, by row and column.
pub fn entries_of<T: Element>(
    ctx: &Context,
    matrix: &SparseMatrix<T>,
) -> Result<Vec<(usize, usize, T)>> {
    let (places, values): (Vec<_>, Vec<_>) = matrix
        .local_triplets()
        .map(|(row, column, value)| ([row, column], value))
        .unzip();
    let places = ctx.all_gather_varying(&places)?.concat();
    let values = ctx.all_gather_varying(&values)?.concat();
    let mut all = Vec::from_iter(
        places
            .into_iter()
            .zip(values)
            .map(|([row, column], value)| (row, column, value)),
    );
    all.sort_by_key(|&(row, column, _)| (row, column));
    Ok(all)
}

/// `bytes` as the program `gzip` compresses them. It needs a scratch `dir`.
pub fn gzipped(dir: &Path, bytes: &[u8]) -> Vec<u8> {
    std::fs::write(dir.join("plain"), bytes).unwrap();
    let output = std::process::Command::new("gzip")
        .arg("-c")
        .arg(dir.join("plain"))
        .output()
        .unwrap();
    assert!(output.status.success());
    output.stdout
}
