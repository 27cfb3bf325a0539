//! Small tools for test bodies.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use dash::{Context, Error, ErrorKind, Result};

/// Runs `body(0)` to `body(count - 1)` on a thread each.
pub fn on_threads<R: Send>(count: usize, body: impl Fn(usize) -> Result<R> + Sync) -> Result<Vec<R>> {
    let body = &body;
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..count).map(|t| scope.spawn(move || body(t))).collect();
        threads.into_iter().map(|thread| thread.join().expect("a test thread panicked")).collect()
    })
}

pub fn pause(milliseconds: u64) {
    std::thread::sleep(Duration::from_millis(milliseconds));
}

/// The error of a call that must fail with this kind, and say all these things.
#[track_caller]
pub fn fails<T>(result: Result<T>, kind: ErrorKind, says: &[&str]) -> Error {
    let Err(error) = result else { panic!("expected an error of kind {kind:?}, but the call succeeded") };
    assert_eq!(error.kind(), kind, "{error}");
    for text in says {
        assert!(error.to_string().contains(text), "{text:?} is not in: {error}");
    }
    error
}

/// Like `fails`, and every unit has the same message, and `ctx` still works.
#[track_caller]
pub fn fails_everywhere<T>(ctx: &Context, result: Result<T>, kind: ErrorKind, says: &[&str]) -> Result<()> {
    let message = fails(result, kind, says).to_string();
    let mut hasher = DefaultHasher::new();
    message.hash(&mut hasher);
    let hashes = ctx.all_gather(hasher.finish())?;
    assert!(hashes.iter().all(|&hash| hash == hashes[0]), "another unit has another error than: {message}");
    Ok(())
}

/// The number in a program's `index`th argument.
pub fn argument(index: usize) -> usize {
    std::env::args().nth(index + 1).and_then(|text| text.parse().ok()).expect("a number as argument")
}

/// A size from `/proc/self/status`.
pub fn status_bytes(name: &str) -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let kib = status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')?.trim().strip_suffix(" kB"));
    kib.unwrap().parse::<usize>().unwrap() << 10
}

/// What `work` returns, and by how many bytes the process's memory rose at most meanwhile.
pub fn peak_growth<R>(work: impl FnOnce() -> R) -> (R, usize) {
    // Sets the peak to what is in use now.
    std::fs::write("/proc/self/clear_refs", "5").unwrap();
    let before = status_bytes("VmHWM");
    let outcome = work();
    (outcome, status_bytes("VmHWM").saturating_sub(before))
}
