//! The home of a mutex: a ticket lock in its memory, and the queue of those who cannot watch that
//! memory.
//!
//! Neighbours draw and serve tickets with their own atomics. A far or sleeping waiter sends one
//! request, which is answered when its turn comes. The home posts the first queued ticket and then
//! looks at the ticket being served; a neighbour serves the next ticket and then looks at what is
//! posted. Each has a full fence between its two steps, so one of them sees that the queue must
//! move.
#![allow(unsafe_code)]

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::base::error::Result;
use crate::memory::span::Span;
use crate::memory::table::SegmentId;
use crate::sync::{AtomicU64, Relaxed, SeqCst, fence};
use crate::transport::wire::request::{LockStep, Target};

pub(crate) const NEXT_TICKET: usize = 0;
pub(crate) const NOW_SERVING: usize = 1;
/// The first queued ticket plus one, or 0.
const FIRST_QUEUED: usize = 2;
pub(crate) const WORDS: usize = 3;
/// In `NOW_SERVING`: no ticket will be served any more.
pub(crate) const POISONED: u64 = 1 << 63;

#[derive(Clone, Copy)]
pub(crate) struct Words<'a>(&'a [AtomicU64]);

impl Words<'_> {
    /// # Safety
    /// The memory is a segment of atomic 64-bit words, which outlives the result.
    pub unsafe fn new(memory: Span) -> Option<Self> {
        // SAFETY: the caller guarantees that the memory holds only atomic 64-bit words, and
        // outlives the result.
        Some(Words(unsafe { memory.part(0, WORDS * 8)?.as_words() }))
    }

    pub fn draw(self) -> u64 {
        self.0[NEXT_TICKET].fetch_add(1, SeqCst)
    }

    /// The word `NOW_SERVING`, once the ticket need wait no longer.
    pub fn admits(self, ticket: u64) -> Option<u64> {
        Some(self.0[NOW_SERVING].load(SeqCst)).filter(|&serving| serving >= ticket)
    }

    /// Unlocks. Returns whether the next ticket is queued at the home, which must then be told.
    pub fn serve_next(self) -> bool {
        let serving = self.0[NOW_SERVING].fetch_add(1, SeqCst) + 1;
        fence(SeqCst);
        self.0[FIRST_QUEUED]
            .load(Relaxed)
            .checked_sub(1)
            .is_some_and(|first| first <= serving)
    }
}

/// A unit and its request's ID.
type Asker = (usize, u64);

#[derive(Default)]
pub(super) struct Locks(HashMap<(Option<u64>, SegmentId), BTreeMap<u64, Asker>>);

impl Locks {
    /// `words` is an error if the mutex is gone.
    pub fn serve(
        &mut self,
        words: Result<Words<'_>>,
        target: Target,
        step: LockStep,
        asker: Asker,
        mut answer: impl FnMut(Asker, Result<u64>),
    ) {
        let mut queue = self
            .0
            .remove(&(target.team, target.segment))
            .unwrap_or_default();
        let words = match words {
            Ok(words) => words,
            Err(error) => {
                return queue
                    .into_values()
                    .chain([asker])
                    .for_each(|asker| answer(asker, Err(error.clone())));
            }
        };
        match step {
            LockStep::Take => _ = queue.insert(words.draw(), asker),
            LockStep::Await(ticket) => _ = queue.insert(ticket, asker),
            LockStep::End => _ = words.serve_next(),
            LockStep::Check => (),
        }
        loop {
            words.0[FIRST_QUEUED].store(queue.keys().next().map_or(0, |first| first + 1), Relaxed);
            fence(SeqCst);
            let Some(first) = queue.first_entry() else {
                break;
            };
            let Some(serving) = words.admits(*first.key()) else {
                break;
            };
            answer(first.remove(), Ok(serving));
        }
        if matches!(step, LockStep::End | LockStep::Check) {
            answer(asker, Ok(0));
        }
        if !queue.is_empty() {
            self.0.insert((target.team, target.segment), queue);
        }
    }
}

#[cfg(all(test, dash_loom))]
#[test]
fn loom_a_queued_ticket_is_served_when_a_neighbour_unlocks() {
    crate::sync::model(3, || {
        let words = std::sync::Arc::new([0; WORDS].map(AtomicU64::new));
        assert_eq!(Words(&*words).draw(), 0);
        let neighbour = loom::thread::spawn({
            let words = words.clone();
            move || Words(&*words).serve_next()
        });
        let mut locks = Locks::default();
        let mut granted = Vec::new();
        let target = Target {
            team: Some(1),
            segment: SegmentId {
                index: 0,
                generation: 1,
            },
        };
        let mut serve = |step, id| {
            locks.serve(Ok(Words(&*words)), target, step, (1, id), |(_, id), _| {
                granted.push(id)
            })
        };
        serve(LockStep::Take, 7);
        if neighbour.join().unwrap() {
            serve(LockStep::Check, 0);
        }
        assert_eq!(granted.iter().filter(|&&id| id == 7).count(), 1);
    });
}
