//! Units as threads of one process, with seeded delay, reordering and death for tests.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use super::{Event, Transport};
use crate::sync::bell::Doorbell;
use crate::sync::clock::{Clock, Moment};
use crate::sync::{Mutex, Relaxed, SeqCst};

struct Letter {
    from: usize,
    event: Event,
    /// It runs from the receiver's first look, which sets `due`.
    delay: Duration,
    due: Option<Moment>,
}

#[derive(Default)]
struct Queue {
    letters: VecDeque<Letter>,
    delays: Option<fastrand::Rng>,
}

#[derive(Default)]
struct Unit {
    queue: Mutex<Queue>,
    doorbell: Doorbell,
    has_delayed: AtomicBool,
    is_dead: AtomicBool,
}

pub(crate) struct Fabric(Vec<Unit>);

impl Fabric {
    pub fn new(units: usize, shuffle: Option<u64>) -> Arc<Self> {
        let mut seeds = shuffle.map(fastrand::Rng::with_seed);
        let mut queue = || Queue { delays: seeds.as_mut().map(fastrand::Rng::fork), ..Queue::default() };
        Arc::new(Fabric((0..units).map(|_| Unit { queue: Mutex::new(queue()), ..Unit::default() }).collect()))
    }

    pub fn is_dead(&self, unit: usize) -> bool {
        self.0[unit].is_dead.load(SeqCst)
    }

    /// Nothing more leaves `unit`, and the others learn of its death.
    pub fn kill(&self, unit: usize) {
        if !self.0[unit].is_dead.swap(true, SeqCst) {
            for other in (0..self.0.len()).filter(|&other| other != unit) {
                self.push(unit, other, Event::Died(unit), true);
                // Its thread lives on, and must not wait for anyone either.
                self.push(other, unit, Event::Died(other), true);
            }
        }
    }

    fn push(&self, from: usize, to: usize, event: Event, is_urgent: bool) {
        let mut queue = self.0[to].queue.lock();
        let micros = queue.delays.as_mut().map_or(0, |rng| if rng.u8(..4) == 0 { rng.u64(..400) } else { 0 });
        queue.letters.push_back(Letter { from, event, delay: Duration::from_micros(micros), due: None });
        drop(queue);
        self.0[to].doorbell.ring(is_urgent);
    }
}

pub(crate) struct InProcess {
    pub fabric: Arc<Fabric>,
    pub me: usize,
}

impl Transport for InProcess {
    fn send(&self, to: usize, parts: &[&[u8]], is_urgent: bool) {
        if !self.fabric.is_dead(self.me) && !self.fabric.is_dead(to) {
            self.fabric.push(self.me, to, Event::Message { from: self.me, packet: parts.concat().into() }, is_urgent);
        }
    }

    fn poll(&self, clock: &Clock, events: &mut Vec<Event>) -> bool {
        let unit = &self.fabric.0[self.me];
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
        &self.fabric.0[self.me].doorbell
    }

    fn is_busy(&self) -> bool {
        self.fabric.0[self.me].has_delayed.load(Relaxed)
    }
}
