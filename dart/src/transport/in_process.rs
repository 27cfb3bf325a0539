//! Units as threads of one process, with seeded delay, reordering and death for tests.
#![allow(unsafe_code)]

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use super::links::Links;
use super::{Event, Transport};
use crate::memory::span::Span;
use crate::sync::bell::Doorbell;
use crate::sync::clock::{Clock, Moment};
use crate::sync::scheduler::Scheduler;
use crate::sync::{Mutex, Relaxed, SeqCst};

struct QueuedEvent {
    from: usize,
    event: Event,
    /// The delay counts from the first poll that sees the letter, which sets `due`.
    delay: Duration,
    due: Option<Moment>,
}

#[derive(Default)]
struct LetterQueue {
    letters: VecDeque<QueuedEvent>,
    delays: Option<fastrand::Rng>,
}

/// The receiving ends of a unit's direct transfers.
#[derive(Default)]
struct ReadyRooms {
    /// By tag, each with its ID.
    rooms: BTreeMap<u32, (Span, u64)>,
    last_tag: u32,
}

#[derive(Default)]
struct SimulatedUnit {
    ready: Mutex<ReadyRooms>,
    queue: Mutex<LetterQueue>,
    doorbell: Doorbell,
    has_delayed: AtomicBool,
    is_dead: AtomicBool,
    /// The unit's messages that are still in flight are dropped.
    is_cut_off: AtomicBool,
}

pub(crate) struct Fabric {
    units: Vec<SimulatedUnit>,
    /// Chooses when each message arrives.
    scheduler: Option<Arc<dyn Scheduler>>,
    links: Option<Links>,
}
impl Fabric {
    pub fn new(
        units: usize,
        shuffle: Option<u64>,
        scheduler: Option<Arc<dyn Scheduler>>,
        links: Option<Links>,
    ) -> Arc<Self> {
        let mut seeds = shuffle
            .filter(|_| scheduler.is_none())
            .map(fastrand::Rng::with_seed);
        let mut queue = || LetterQueue {
            delays: seeds.as_mut().map(fastrand::Rng::fork),
            ..LetterQueue::default()
        };
        let units = (0..units)
            .map(|_| SimulatedUnit {
                queue: Mutex::new(queue()),
                ..SimulatedUnit::default()
            })
            .collect();
        Arc::new(Fabric {
            units,
            scheduler,
            links,
        })
    }

    pub fn is_dead(&self, unit: usize) -> bool {
        self.units[unit].is_dead.load(SeqCst)
    }

    /// Nothing more leaves `unit`, and the others learn of its death.
    pub fn kill(self: &Arc<Self>, unit: usize) {
        if !self.units[unit].is_dead.swap(true, SeqCst) {
            for other in (0..self.units.len()).filter(|&other| other != unit) {
                self.push(unit, other, Event::Died(unit), 0, true);
                // The killed unit's thread keeps running. Tell it that the others died, so that it
                // waits for none.
                self.push(other, unit, Event::Died(other), 0, true);
            }
        }
    }

    /// As `kill`, and its messages that are still on their way are lost.
    pub fn cut_off(self: &Arc<Self>, unit: usize) {
        self.units[unit].is_cut_off.store(true, SeqCst);
        self.kill(unit);
    }

    /// `bytes` are what the event puts on the network.
    fn push(self: &Arc<Self>, from: usize, to: usize, event: Event, bytes: usize, is_urgent: bool) {
        let Some(scheduler) = &self.scheduler else {
            return self.arrive(from, to, event, is_urgent);
        };
        let fabric = self.clone();
        let arrive = move || {
            if matches!(event, Event::Died(_)) || !fabric.units[from].is_cut_off.load(SeqCst) {
                fabric.arrive(from, to, event, is_urgent);
            }
        };
        let due = self
            .links
            .as_ref()
            .map(|links| links.carry(from, to, bytes, scheduler.elapsed()));
        scheduler.deliver(from, to, due.unwrap_or_default(), Box::new(arrive));
    }

    fn arrive(&self, from: usize, to: usize, event: Event, is_urgent: bool) {
        let mut queue = self.units[to].queue.lock();
        let micros = queue
            .delays
            .as_mut()
            .map_or(0, |rng| if rng.u8(..4) == 0 { rng.u64(..400) } else { 0 });
        queue.letters.push_back(QueuedEvent {
            from,
            event,
            delay: Duration::from_micros(micros),
            due: None,
        });
        drop(queue);
        self.units[to].doorbell.ring(is_urgent);
    }
}

pub(crate) struct InProcess {
    pub fabric: Arc<Fabric>,
    pub me: usize,
}

impl Transport for InProcess {
    fn send(&self, to: usize, parts: &[&[u8]], is_urgent: bool) {
        if !self.fabric.is_dead(self.me) && !self.fabric.is_dead(to) {
            self.fabric.push(
                self.me,
                to,
                Event::Message {
                    from: self.me,
                    packet: parts.concat().into(),
                },
                parts.iter().map(|part| part.len()).sum(),
                is_urgent,
            );
        }
    }

    unsafe fn start_receive(&self, _: usize, room: Span, id: u64) -> Option<u32> {
        let ReadyRooms { rooms, last_tag } = &mut *self.fabric.units[self.me].ready.lock();
        *last_tag = last_tag.checked_add(1)?;
        rooms.insert(*last_tag, (room, id));
        Some(*last_tag)
    }

    /// Copies at once. Only the receiver's news of it takes time.
    unsafe fn start_send(&self, to: usize, tag: u32, bytes: Option<Span>, id: u64) -> bool {
        if self.fabric.is_dead(self.me) {
            return false;
        }
        let mut ready = self.fabric.units[to].ready.lock();
        let Some((room, their_id)) = ready.rooms.remove(&tag) else {
            return false;
        };
        let bytes = bytes.filter(|bytes| bytes.len() == room.len());
        if let Some(bytes) = bytes {
            // SAFETY: the caller lends the bytes. The room was lent until its recall, which takes
            // the lock that is held here.
            unsafe { room.as_mut_slice::<u8>().copy_from_slice(bytes.as_slice()) };
        }
        drop(ready);
        let len = bytes.map_or(0, Span::len);
        let arrival = Event::moved(self.me, their_id, len);
        self.fabric.push(self.me, to, arrival, len, false);
        if bytes.is_some() && id != 0 {
            self.fabric.units[self.me]
                .queue
                .lock()
                .letters
                .push_front(QueuedEvent {
                    from: self.me,
                    event: Event::moved(to, id, 0),
                    delay: Duration::ZERO,
                    due: None,
                });
        }
        bytes.is_some()
    }

    fn recall(&self, id: u64) -> bool {
        let mut ready = self.fabric.units[self.me].ready.lock();
        ready.rooms.retain(|_, (_, its)| *its != id);
        true
    }

    fn poll(&self, clock: &Clock, events: &mut Vec<Event>) -> bool {
        let unit = &self.fabric.units[self.me];
        let mut queue = unit.queue.lock();
        // A late message holds back the later ones of its sender, and only those.
        let (mut held, mut now) = (Vec::new(), None);
        for _ in 0..queue.letters.len() {
            let mut letter = queue.letters.pop_front().expect("counted");
            let is_late = !letter.delay.is_zero() && {
                let now = *now.get_or_insert_with(|| clock.now());
                *letter.due.get_or_insert(now + letter.delay) > now
            };
            if is_late || held.contains(&letter.from) {
                held.extend(Some(letter.from).filter(|from| !held.contains(from)));
                queue.letters.push_back(letter);
            } else {
                events.push(letter.event);
            }
        }
        // Nothing rings when a delay ends, so the sleepers must change to naps.
        let has_delayed = !held.is_empty();
        if !unit.has_delayed.swap(has_delayed, Relaxed) && has_delayed {
            unit.doorbell.ring(true);
        }
        !events.is_empty()
    }

    fn doorbell(&self) -> &Doorbell {
        &self.fabric.units[self.me].doorbell
    }

    fn is_busy(&self) -> bool {
        self.fabric.units[self.me].has_delayed.load(Relaxed)
    }
}
