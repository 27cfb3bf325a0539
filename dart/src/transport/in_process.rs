//! Units as threads of one process, with seeded delay, reordering and death for tests.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Event, Transport};
use crate::sync::{Bell, Mutex};

#[derive(Default)]
struct Queue {
    /// (sender, when it is due, event)
    events: VecDeque<(usize, Option<Instant>, Event)>,
    delays: Option<fastrand::Rng>,
}

pub(crate) struct Fabric {
    queues: Vec<Mutex<Queue>>,
    pub bells: Vec<Arc<Bell>>,
    dead: Vec<std::sync::atomic::AtomicBool>,
}

impl Fabric {
    pub fn new(units: usize, shuffle: Option<u64>) -> Arc<Self> {
        let mut seeds = shuffle.map(fastrand::Rng::with_seed);
        let mut queue = || Queue { delays: seeds.as_mut().map(fastrand::Rng::fork), ..Queue::default() };
        Arc::new(Fabric {
            queues: (0..units).map(|_| Mutex::new(queue())).collect(),
            bells: (0..units).map(|_| Arc::default()).collect(),
            dead: (0..units).map(|_| false.into()).collect(),
        })
    }

    pub fn is_dead(&self, unit: usize) -> bool {
        self.dead[unit].load(crate::sync::SeqCst)
    }

    /// Nothing more leaves `unit`, and the others learn of its death.
    pub fn kill(&self, unit: usize) {
        if !self.dead[unit].swap(true, crate::sync::SeqCst) {
            for other in (0..self.queues.len()).filter(|&other| other != unit) {
                self.push(unit, other, Event::Died(unit));
                // Its thread lives on, and must not wait for anyone either.
                self.push(other, unit, Event::Died(other));
            }
        }
    }

    fn push(&self, from: usize, to: usize, event: Event) {
        let mut queue = self.queues[to].lock();
        let delay = queue.delays.as_mut().map(|rng| if rng.u8(..4) == 0 { rng.u64(..400) } else { 0 });
        queue.events.push_back((from, delay.map(|micros| Instant::now() + Duration::from_micros(micros)), event));
        drop(queue);
        self.bells[to].ring();
    }
}

pub(crate) struct InProcess {
    pub fabric: Arc<Fabric>,
    pub me: usize,
}

impl Transport for InProcess {
    fn send(&self, to: usize, parts: &[&[u8]]) {
        if !self.fabric.is_dead(self.me) && !self.fabric.is_dead(to) {
            self.fabric.push(self.me, to, Event::Message { from: self.me, packet: parts.concat().into() });
        }
    }

    fn poll(&self, events: &mut Vec<Event>) -> bool {
        let mut queue = self.fabric.queues[self.me].lock();
        // A late message holds back the later ones of its sender, and only those.
        let mut held = Vec::new();
        for _ in 0..queue.events.len() {
            let (from, due, event) = queue.events.pop_front().expect("counted");
            if held.contains(&from) || due.is_some_and(|due| due > Instant::now()) {
                held.push(from);
                queue.events.push_back((from, due, event));
            } else {
                events.push(event);
            }
        }
        !events.is_empty() || !held.is_empty()
    }

    fn rings_bell(&self) -> bool {
        true
    }
}
