//! Gets and puts of whole elements that are *wide*: longer than the atomic word through which they
//! are shared.
//!
//! Each unit's control area has a table of sequence locks, which near units and the owner's server
//! all use. Runs of a block's elements are dealt to the locks by their place. A writer holds the
//! lock while it copies a run. A reader copies without it, and keeps the copy if the lock was free
//! and unchanged meanwhile. Otherwise it takes the lock too, so that busy writers cannot starve it.
//!
//! A holder only copies: it takes no other lock, and neither waits nor runs the program's code.
#![allow(unsafe_code)]

use std::io;
use std::path::Path;
use std::sync::LazyLock;

use crate::memory::arenas::Arenas;
use crate::memory::atomic_span::AtomicSpan;
use crate::memory::control::{ControlWords, SEQLOCKS_BYTES};
use crate::memory::span::{Span, width_for};
use crate::memory::table::SegmentId;
use crate::sync::{Acquire, AtomicU64, Relaxed, Release, fence, yield_now};

/// Each lock has a cache line to itself.
const WORDS_PER_LOCK: usize = 8;
const LOCKS: usize = SEQLOCKS_BYTES / (8 * WORDS_PER_LOCK);
/// A run has at most this many bytes, or one element: enough to pay for the lock in a long copy.
const RUN_BYTES: usize = 1024;
/// A waiter spins this often before it yields its core, which the holder may need.
const SPINS: u32 = if cfg!(dash_loom) { 0 } else { 200 };
/// How often a waiter yields before it asks whether the holder is still alive.
const YIELDS_PER_CHECK: u32 = 4096;

/// Asking the system would cost more than the rest of a put.
static PROCESS_ID: LazyLock<u32> = LazyLock::new(std::process::id);

/// Whether elements of `size` bytes need the locks.
#[inline(always)]
pub(crate) const fn is_wide(size: usize) -> bool {
    size > width_for(size)
}

/// The upper half of the word is the ID of the process that holds the lock, or 0. The lower half
/// counts the releases.
#[derive(Clone, Copy)]
struct Seqlock<'a>(&'a AtomicU64);

impl Seqlock<'_> {
    /// Runs `copy`, which loads, until no write has overlapped it.
    #[inline(always)]
    fn read(self, mut copy: impl FnMut()) {
        let before = self.0.load(Acquire);
        if holder(before) == 0 {
            copy();
            // If `copy` saw a store of a later holder, this pairs with the fence in `hold`, so the
            // word has changed.
            fence(Acquire);
            if self.0.load(Relaxed) == before {
                return;
            }
        }
        self.hold(copy);
    }

    #[inline(always)]
    fn hold(self, copy: impl FnOnce()) {
        let releases = self.take();
        fence(Release);
        copy();
        self.0.store(u64::from(releases.wrapping_add(1)), Release);
    }

    /// Returns the count of releases.
    fn take(self) -> u32 {
        let mut attempts: u32 = 0;
        loop {
            let word = self.0.load(Relaxed);
            attempts = attempts.wrapping_add(1);
            // In a job that survives deaths, a holder that was killed would otherwise stop its node
            // for ever.
            if holder(word) == 0
                || attempts.is_multiple_of(YIELDS_PER_CHECK) && has_died(holder(word))
            {
                let releases = word as u32;
                let held = u64::from(*PROCESS_ID) << 32 | u64::from(releases);
                if self
                    .0
                    .compare_exchange(word, held, Acquire, Relaxed)
                    .is_ok()
                {
                    return releases;
                }
            }
            if attempts > SPINS {
                yield_now()
            } else {
                std::hint::spin_loop()
            }
        }
    }
}

#[inline(always)]
fn holder(word: u64) -> u32 {
    (word >> 32) as u32
}

/// Processes share memory only if they see each other in `/proc`.
#[cold]
fn has_died(process: u32) -> bool {
    process != *PROCESS_ID
        && matches!(
            Path::new(&format!("/proc/{process}")).try_exists(),
            Ok(false)
        )
}

/// The locks of one unit's block of a segment.
#[derive(Clone, Copy)]
pub(crate) struct Seqlocks<'a> {
    table: &'a [AtomicU64],
    /// The lock of the block's first run. It differs by segment, so that their first elements do
    /// not all share one.
    first: usize,
    element_size: usize,
}

impl<'a> Seqlocks<'a> {
    /// # Safety
    /// `table` is the table of locks in the control area of the block's owner, and stays mapped.
    #[inline(always)]
    pub unsafe fn new(table: Span, segment: SegmentId, element_size: usize) -> Self {
        // SAFETY: the caller guarantees that the table is mapped, and it is only used as these
        // words.
        let table = unsafe { table.as_words() };
        Self::in_table(table, segment, element_size)
    }

    /// For a block of the heap that `arenas` maps.
    pub fn in_heap(
        arenas: &'a Arenas,
        segment: SegmentId,
        element_size: usize,
    ) -> io::Result<Self> {
        let table = ControlWords::Seqlocks.of(arenas)?;
        Ok(Self::in_table(table, segment, element_size))
    }

    #[inline(always)]
    fn in_table(table: &'a [AtomicU64], segment: SegmentId, element_size: usize) -> Self {
        // The stride is odd, and near the golden section of the table.
        Self {
            table,
            first: usize::from(segment.index) * 633,
            element_size,
        }
    }

    /// Copies whole elements to `out`, each as one put has left it. `elements` starts at element
    /// `place` of the block.
    #[inline(always)]
    pub fn load(self, place: usize, elements: AtomicSpan<'_>, out: &mut [u8]) {
        self.for_each_run(
            place,
            elements,
            #[inline(always)]
            |lock, start, run| {
                let room = &mut out[start..][..run.len()];
                lock.read(
                    #[inline(always)]
                    || run.load(room),
                );
            },
        );
    }

    /// Copies `data` to whole elements, which start at element `place` of the block.
    #[inline(always)]
    pub fn store(self, place: usize, elements: AtomicSpan<'_>, data: &[u8]) {
        self.for_each_run(
            place,
            elements,
            #[inline(always)]
            |lock, start, run| {
                let data = &data[start..][..run.len()];
                lock.hold(
                    #[inline(always)]
                    || run.store(data),
                );
            },
        );
    }

    /// Shows `visit` the share of each run in `elements`, with its lock and with the number of
    /// bytes before it.
    #[inline(always)]
    fn for_each_run(
        self,
        mut place: usize,
        elements: AtomicSpan<'_>,
        mut visit: impl FnMut(Seqlock<'_>, usize, AtomicSpan<'_>),
    ) {
        let shift = (RUN_BYTES / self.element_size).max(1).ilog2();
        let mut start = 0;
        while start < elements.len() {
            let number = place >> shift;
            let next_place = (number + 1) << shift;
            let len = ((next_place - place) * self.element_size).min(elements.len() - start);
            let lock = Seqlock(&self.table[(self.first + number) % LOCKS * WORDS_PER_LOCK]);
            visit(
                lock,
                start,
                elements
                    .part(start, len)
                    .expect("the run ends within the elements"),
            );
            place = next_place;
            start += len;
        }
    }
}

#[cfg(all(test, target_os = "linux", not(dash_loom)))]
#[test]
fn a_dead_holder_gives_up_its_lock() {
    let mut child = std::process::Command::new("true").spawn().unwrap();
    child.wait().unwrap();
    let word = AtomicU64::new(u64::from(child.id()) << 32 | 7);
    Seqlock(&word).read(|| assert_eq!(holder(word.load(Relaxed)), std::process::id()));
    assert_eq!(word.into_inner(), 8);
}

#[cfg(all(test, dash_loom))]
#[test]
fn loom_an_element_is_read_as_one_writer_left_it() {
    crate::sync::model(2, || {
        let words = std::sync::Arc::new([0; 3].map(AtomicU64::new));
        let writers = [1, 2].map(|value| {
            let words = words.clone();
            loom::thread::spawn(move || {
                let [lock, element @ ..] = &*words;
                Seqlock(lock).hold(|| element.iter().for_each(|word| word.store(value, Relaxed)));
            })
        });
        let check = || {
            let [lock, element @ ..] = &*words;
            let mut copy = [0; 2];
            Seqlock(lock).read(|| copy = element.each_ref().map(|word| word.load(Relaxed)));
            assert_eq!(copy[0], copy[1]);
        };
        check();
        for writer in writers {
            writer.join().unwrap();
        }
        check();
    });
}
