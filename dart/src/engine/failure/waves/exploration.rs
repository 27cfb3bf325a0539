//! Runs the waves beside a random job, in seeded orders. A verdict must be true, and a deadlock
//! must get one.

use std::collections::{BTreeMap, VecDeque};

use fastrand::Rng;

use super::{Actions, Standstill, Waves};
use crate::base::error::Error;
use crate::transport::wire::wave::WaveNote;

enum ModelLetter {
    Work,
    Note(WaveNote),
    Death,
}

struct ModelUnit {
    waves: Waves,
    is_working: bool,
    /// Another unit has written what this one waits for, through shared memory. Only a look finds
    /// it.
    is_signalled: bool,
    has_looked: bool,
    events: u64,
    balances: Vec<u64>,
    known_dead: Vec<usize>,
    has_verdict: bool,
}

struct Job {
    rng: Rng,
    units: Vec<ModelUnit>,
    dead: Option<usize>,
    links: BTreeMap<(usize, usize), VecDeque<ModelLetter>>,
    /// How often a unit may still wake another.
    work_left: u32,
    /// Only one in so many chances to look, or to deliver work, is taken. False verdicts need such
    /// delays.
    sloth: u32,
}

impl Job {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let size = rng.usize(1..6);
        let unit = |me| ModelUnit {
            waves: Waves::new(me, size),
            is_working: me == 0,
            is_signalled: false,
            has_looked: true,
            events: 0,
            balances: vec![0; size],
            known_dead: Vec::new(),
            has_verdict: false,
        };
        let units = (0..size).map(unit).collect();
        Job {
            units,
            dead: None,
            links: BTreeMap::new(),
            work_left: rng.u32(..30),
            sloth: 1 << rng.u32(..6),
            rng,
        }
    }

    fn living(&self) -> impl Iterator<Item = &ModelUnit> {
        self.units
            .iter()
            .enumerate()
            .filter(|(me, _)| Some(*me) != self.dead)
            .map(|(_, unit)| unit)
    }

    fn can_go_on(&self) -> bool {
        let mut letters = self
            .links
            .iter()
            .filter(|((_, to), _)| Some(*to) != self.dead)
            .flat_map(|(_, link)| link);
        self.living()
            .any(|unit| unit.is_working || unit.is_signalled)
            || letters.any(|it| matches!(it, ModelLetter::Work))
    }

    fn step(&mut self) {
        let me = self.rng.usize(..self.units.len());
        let other = self.rng.usize(..self.units.len());
        let is_eager = self.rng.u32(..self.sloth) == 0;
        match self.rng.u32(..400) {
            _ if Some(me) == self.dead => (),
            0 if self.dead.is_none() && self.units.len() > 1 && self.units[me].is_working => {
                self.kill(me)
            }
            0..100 if is_eager => self.work(me, other),
            100..200 => self.look(me),
            200..300 => self.deliver(other, me, is_eager),
            300.. => self.join(me),
            _ => (),
        }
    }

    fn kill(&mut self, me: usize) {
        self.dead = Some(me);
        for other in (0..self.units.len()).filter(|&other| other != me) {
            self.links
                .entry((me, other))
                .or_default()
                .push_back(ModelLetter::Death);
        }
    }

    /// Wakes `other`, by a message or through memory, and waits.
    fn work(&mut self, me: usize, other: usize) {
        if !std::mem::take(&mut self.units[me].is_working) {
            return;
        }
        self.units[me].events += 1;
        let Some(work_left) = self.work_left.checked_sub(1) else {
            return;
        };
        self.work_left = work_left;
        if self.rng.bool() {
            self.units[other].is_signalled = true;
        } else {
            let balance = &mut self.units[me].balances[other];
            *balance = balance.wrapping_add(1);
            self.links
                .entry((me, other))
                .or_default()
                .push_back(ModelLetter::Work);
        }
    }

    fn look(&mut self, me: usize) {
        let unit = &mut self.units[me];
        // A thread that has answered the roll call may be kept from its core for any time.
        if !unit.has_looked || self.rng.u32(..4 * self.sloth) == 0 {
            unit.is_working |= std::mem::take(&mut unit.is_signalled);
            unit.has_looked = true;
        }
    }

    fn deliver(&mut self, from: usize, me: usize, is_eager: bool) {
        let link = self.links.entry((from, me)).or_default();
        if matches!(link.front(), Some(ModelLetter::Work)) && !is_eager {
            return;
        }
        let unit = &mut self.units[me];
        match link.pop_front() {
            Some(ModelLetter::Work) => {
                unit.balances[from] = unit.balances[from].wrapping_sub(1);
                unit.is_working = true;
            }
            Some(ModelLetter::Note(note)) => {
                let actions = unit.waves.hear(from, note);
                self.act(me, actions);
            }
            Some(ModelLetter::Death) => {
                unit.known_dead.push(from);
                unit.events += 1;
            }
            None => (),
        }
    }

    fn join(&mut self, me: usize) {
        let unit = &mut self.units[me];
        unit.waves.leave_out(&unit.known_dead);
        if unit.is_working || !unit.has_looked || !unit.waves.is_due() {
            return;
        }
        let living = (0..unit.balances.len()).filter(|peer| !unit.known_dead.contains(peer));
        let balance = living.fold(0u64, |sum, peer| sum.wrapping_add(unit.balances[peer]));
        let own = Standstill {
            fingerprint: unit.events,
            balance,
            findings: Vec::new(),
        };
        let actions = unit.waves.join(own, |_| Error::other("deadlock"));
        unit.has_looked = false;
        self.act(me, actions);
    }

    fn act(&mut self, me: usize, actions: Actions) {
        for (to, note) in actions.sends {
            self.links
                .entry((me, to))
                .or_default()
                .push_back(ModelLetter::Note(note));
        }
        self.units[me].has_verdict |= actions.verdict.is_some();
    }
}

#[test]
fn every_deadlock_is_found_and_nothing_else() {
    for seed in 0..1500 {
        let mut job = Job::new(seed);
        let mut steps = 0;
        while !job.living().all(|unit| unit.has_verdict) {
            job.step();
            let has_verdict = job.living().any(|unit| unit.has_verdict);
            assert!(
                !has_verdict || !job.can_go_on(),
                "seed {seed}: a false verdict"
            );
            steps += 1;
            assert!(steps < 1_000_000, "seed {seed}: no verdict");
        }
    }
}
