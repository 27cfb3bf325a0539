//! How a seed picks who goes next.
//!
//! A uniform random choice at each step almost never holds one thread back for long, and most races
//! need that. So every actor (a thread, or a lane of errands) has a priority, and the highest that
//! is ready goes. Seeds differ in when priorities change:
//!
//! - At a few steps drawn beforehand, whoever is next drops to the bottom. This is PCT (Burckhardt
//!   and others, 2010).
//! - An actor draws anew after each of its steps, as in partial order sampling (Yuan, Yang and Gu,
//!   2018).
//! - All draw anew at each step, which is the fair coin.
//!
//! PCT must know about how many steps a run has. The seed's lowest four bits say that, so that an
//! exploration can learn it from earlier runs, and one number still replays a run.

use fastrand::Rng;

const SCALES: u64 = 16;
const SHORTEST_RUN: u64 = 8;
/// Drawn priorities lie from 0 up to this.
const TOP: i64 = 1 << 40;

/// The `index`th seed for runs of about `steps` steps.
pub(crate) fn seed_for(index: u64, steps: u64) -> u64 {
    let scale = steps.div_ceil(SHORTEST_RUN).next_power_of_two().ilog2();
    index.wrapping_mul(SCALES) + u64::from(scale).min(SCALES - 1)
}

enum Style {
    /// The steps at which a priority drops, the last first.
    FewChanges(Vec<u64>),
    DrawAfterStep,
    Coin,
}

#[derive(Clone, Copy)]
pub(super) struct Rank {
    priority: i64,
    /// For how many turns in a row it was ready, and another went.
    passed_over: u32,
}

pub(crate) struct Strategy {
    pub seed: u64,
    rng: Rng,
    style: Style,
    /// The run's length in steps, as the seed guesses it.
    horizon: u64,
    /// An actor that is passed over more often than this goes next.
    /// Otherwise a polling loop would starve all lower ones.
    patience: u32,
    turns: i64,
}

impl Strategy {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed).fork();
        let horizon = SHORTEST_RUN << (seed % SCALES);
        let style = match rng.u8(..8) {
            0..4 => {
                let mut changes: Vec<_> = (0..rng.u8(1..=3)).map(|_| rng.u64(..horizon)).collect();
                changes.sort_by(|a, b| b.cmp(a));
                Style::FewChanges(changes)
            }
            4..7 => Style::DrawAfterStep,
            _ => Style::Coin,
        };
        Strategy {
            seed,
            patience: 1 << rng.u32(6..=13),
            rng,
            style,
            horizon,
            turns: 0,
        }
    }

    /// Up to `most` of the units, but never all, each with the step at which it dies.
    pub fn deaths(&mut self, most: usize, units: usize) -> Vec<(u64, usize)> {
        let mut victims = Vec::from_iter(0..units);
        let rng = &mut self.rng;
        let mut deaths = Vec::<(u64, usize)>::new();
        while deaths.len() < most.min(units.saturating_sub(1)) && rng.u8(..8) > 0 {
            // Recovery is where second deaths do harm, so most follow soon.
            let step = match deaths.last() {
                Some(&(last, _)) if rng.u8(..4) > 0 => {
                    let reach = self.horizon >> rng.u32(..4);
                    last + rng.u64(..reach)
                }
                _ => rng.u64(..self.horizon),
            };
            deaths.push((step, victims.swap_remove(rng.usize(..victims.len()))));
        }
        deaths
    }

    /// Delays three in four asynchronous calls. The rest take the path of a real run, which packs
    /// small puts together.
    pub(super) fn delays_call(&mut self) -> bool {
        self.rng.u8(..4) > 0
    }

    pub(super) fn new_rank(&mut self) -> Rank {
        Rank {
            priority: self.rng.i64(0..TOP),
            passed_over: 0,
        }
    }

    pub(super) fn demote(&mut self, rank: &mut Rank) {
        self.turns += 1;
        rank.priority = -self.turns;
    }

    /// Picks one of the actors that are ready, when the run has made `steps` steps.
    pub(super) fn pick<A: Copy>(&mut self, steps: u64, ready: &mut [(A, Rank)]) -> Option<A> {
        self.turns += 1;
        for (_, rank) in &mut *ready {
            rank.passed_over += 1;
            if rank.passed_over > self.patience {
                rank.priority = TOP + self.turns;
            } else if matches!(self.style, Style::Coin) {
                rank.priority = self.rng.i64(0..TOP);
            }
        }
        loop {
            let (actor, rank) = ready.iter_mut().max_by_key(|(_, rank)| rank.priority)?;
            if let Style::FewChanges(changes) = &mut self.style {
                if changes.pop_if(|step| *step <= steps).is_some() {
                    self.demote(rank);
                    continue;
                }
                rank.passed_over = 0;
            } else {
                *rank = self.new_rank();
            }
            return Some(*actor);
        }
    }
}
