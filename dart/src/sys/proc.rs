//! What Linux's `/proc` says of this process and its threads. Where it cannot be read, the answers
//! are `None`.

use std::fs;

/// Faults, which no waiting thread causes; the C library's own two; and the file size limit, which
/// the runtime catches.
const SIGNALS_THAT_WAKE_NOBODY: [i32; 10] = [
    libc::SIGILL,
    libc::SIGTRAP,
    libc::SIGABRT,
    libc::SIGBUS,
    libc::SIGFPE,
    libc::SIGSEGV,
    libc::SIGSYS,
    32,
    33,
    libc::SIGXFSZ,
];

pub(super) struct Process {
    /// The kernel's IDs, rising.
    pub threads: Vec<u32>,
    pub is_traced: bool,
    /// The signals that have a handler, as a mask.
    pub caught_signals: u64,
}

impl Process {
    pub fn read() -> Option<Self> {
        // A listing can miss a thread while others start or end. It is whole if the count agrees.
        (0..3).find_map(|_| {
            let mut threads = Vec::new();
            for entry in fs::read_dir("/proc/self/task").ok()? {
                threads.push(entry.ok()?.file_name().to_str()?.parse().ok()?);
            }
            threads.sort_unstable();
            let status = ProcStatus::read("/proc/self/status")?;
            let is_whole = status.number("Threads")? == threads.len() as u64;
            let is_traced = status.number("TracerPid")? != 0;
            is_whole.then_some(Process {
                threads,
                is_traced,
                caught_signals: status.mask("SigCgt")?,
            })
        })
    }

    /// Whether a signal from outside could run a handler, other than one of the mask `known`.
    pub fn catches_signals_beyond(&self, known: u64) -> bool {
        let harmless = SIGNALS_THAT_WAKE_NOBODY
            .into_iter()
            .fold(known, |mask, signal| mask | bit_of(signal));
        let caught = self.caught_signals & !harmless;
        // UCX catches the hang-up as soon as it is loaded, even if MPI never starts.
        let is_of_ucx = caught == bit_of(libc::SIGHUP)
            && memory_map().is_some_and(|map| map.contains("/libucs."));
        caught != 0 && !is_of_ucx
    }
}

fn bit_of(signal: i32) -> u64 {
    1 << (signal - 1)
}

pub(super) fn blocks(thread: u32, signal: i32) -> bool {
    ProcStatus::of(thread)
        .and_then(|status| status.mask("SigBlk"))
        .is_some_and(|mask| mask & bit_of(signal) != 0)
}

/// If only another thread of this process can wake `thread`: how often it has left its core. That
/// is how it waits for a lock, a channel or another thread. While the number stays the same, it has
/// not run.
pub(super) fn endless_sleep(thread: u32, ignores_timeout: bool) -> Option<u64> {
    let call = fs::read_to_string(format!("/proc/self/task/{thread}/syscall")).ok()?;
    if !is_endless_futex_wait(&call, ignores_timeout, is_private_memory)? {
        return None;
    }
    // A stopped thread shows the same call.
    let status = ProcStatus::of(thread)
        .filter(|status| status.field("State").is_some_and(|it| it.starts_with('S')))?;
    Some(status.number("voluntary_ctxt_switches")? + status.number("nonvoluntary_ctxt_switches")?)
}

/// `call` has the system call's number, and then its arguments in hexadecimal.
#[cfg(target_os = "linux")]
fn is_endless_futex_wait(
    call: &str,
    ignores_timeout: bool,
    is_private_memory: impl Fn(u64) -> Option<bool>,
) -> Option<bool> {
    let mut words = call.split_whitespace();
    let number: libc::c_long = words.next()?.parse().ok()?;
    let mut argument = || u64::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok();
    let [address, operation, _expected, timeout] =
        [argument()?, argument()?, argument()?, argument()?];
    let operation = operation as i32;
    let is_wait = matches!(
        operation & libc::FUTEX_CMD_MASK,
        libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET
    );
    if number != libc::SYS_futex || !is_wait || (timeout != 0 && !ignores_timeout) {
        return Some(false);
    }
    // `pthread_join` waits without the flag, but on memory that no other process sees.
    Some(operation & libc::FUTEX_PRIVATE_FLAG != 0 || is_private_memory(address)?)
}

#[cfg(not(target_os = "linux"))]
fn is_endless_futex_wait(
    _call: &str,
    _ignores_timeout: bool,
    _is_private_memory: impl Fn(u64) -> Option<bool>,
) -> Option<bool> {
    None
}

fn memory_map() -> Option<String> {
    // The names of mapped files need not be text.
    Some(String::from_utf8_lossy(&fs::read("/proc/self/maps").ok()?).into_owned())
}

fn is_private_memory(address: u64) -> Option<bool> {
    for line in memory_map()?.lines() {
        let mut words = line.split(' ');
        let (start, end) = words.next()?.split_once('-')?;
        if (u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?)
            .contains(&address)
        {
            return Some(words.next()?.ends_with('p'));
        }
    }
    None
}

/// A `status` file: a name, a colon and a value on each line.
struct ProcStatus(String);

impl ProcStatus {
    fn read(path: &str) -> Option<Self> {
        // The kernel cuts a thread's name at 15 bytes, even within a character.
        Some(ProcStatus(
            String::from_utf8_lossy(&fs::read(path).ok()?).into_owned(),
        ))
    }

    fn of(thread: u32) -> Option<Self> {
        Self::read(&format!("/proc/self/task/{thread}/status"))
    }

    fn field(&self, name: &str) -> Option<&str> {
        self.0
            .lines()
            .find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim()))
    }

    fn number(&self, name: &str) -> Option<u64> {
        self.field(name)?.parse().ok()
    }

    /// The first 64 signals.
    fn mask(&self, name: &str) -> Option<u64> {
        u128::from_str_radix(self.field(name)?, 16)
            .ok()
            .map(|mask| mask as u64)
    }
}

#[cfg(all(test, target_os = "linux", not(dash_loom)))]
#[test]
fn only_an_untimed_wait_that_no_other_process_can_end_is_endless() {
    let futex = libc::SYS_futex;
    for (call, is_endless) in [
        (
            format!("{futex} 0x10 0x89 0x0 0x0 0x0 0xffffffff 0x7f 0x7f"),
            true,
        ),
        (format!("{futex} 0x20 0x80 0x1 0x0 0x0 0x0 0x7f 0x7f"), true),
        (
            format!("{futex} 0x10 0x109 0x5 0x0 0x0 0xffffffff 0x7f 0x7f"),
            true,
        ),
        (
            format!("{futex} 0x20 0x109 0x0 0x0 0x0 0xffffffff 0x7f 0x7f"),
            false,
        ),
        (
            format!("{futex} 0x10 0x89 0x0 0x7ffc10 0x0 0xffffffff 0x7f 0x7f"),
            false,
        ),
        (
            format!("{futex} 0x10 0x81 0x1 0x0 0x0 0x0 0x7f 0x7f"),
            false,
        ),
        (
            format!("{} 0x10 0x80 0x0 0x0 0x0 0x0 0x7f 0x7f", libc::SYS_read),
            false,
        ),
        ("running".to_owned(), false),
        ("-1 0x7f 0x7f".to_owned(), false),
    ] {
        let verdict = is_endless_futex_wait(&call, false, |address| Some(address == 0x10));
        assert_eq!(verdict == Some(true), is_endless, "{call}");
    }
}
