//! The actors that could go next. Only so many contend at a time, so that a choice costs the same
//! however many units there are.

use std::collections::VecDeque;

use super::stage::DeliveryLane;
use super::strategy::{Rank, Strategy};

const MOST_CONTENDERS: usize = 64;
/// While others queue, one turn in so many ends with a change of places. Contenders that poll for a
/// queued actor would otherwise keep it out for ever.
const TURNS_TO_CHANGE: u64 = 8;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Actor {
    Thread(usize),
    Lane(DeliveryLane),
}

#[derive(Default)]
pub(super) struct ReadyActors {
    /// In the actors' order.
    contenders: Vec<(Actor, Rank)>,
    queue: VecDeque<(Actor, Rank)>,
    turns: u64,
}

impl ReadyActors {
    pub fn add(&mut self, actor: Actor, rank: Rank) {
        self.queue.push_back((actor, rank));
        self.admit();
    }

    fn admit(&mut self) {
        while self.contenders.len() < MOST_CONTENDERS
            && let Some(next) = self.queue.pop_front()
        {
            let place = self
                .contenders
                .partition_point(|(actor, _)| *actor < next.0);
            self.contenders.insert(place, next);
        }
    }

    /// Returns the actor's rank, if it was ready.
    pub fn remove(&mut self, actor: Actor) -> Option<Rank> {
        let (_, rank) = match self
            .contenders
            .binary_search_by_key(&actor, |entry| entry.0)
        {
            Ok(place) => self.contenders.remove(place),
            // One that has just had its turn is near the end.
            Err(_) => self
                .queue
                .remove(self.queue.iter().rposition(|entry| entry.0 == actor)?)?,
        };
        self.admit();
        Some(rank)
    }

    /// The actor stays ready.
    pub fn pick(&mut self, strategy: &mut Strategy, steps: u64) -> Option<Actor> {
        let actor = strategy.pick(steps, &mut self.contenders)?;
        self.turns += 1;
        if !self.queue.is_empty() && self.turns.is_multiple_of(TURNS_TO_CHANGE) {
            let rank = self.remove(actor)?;
            self.add(actor, rank);
        }
        Some(actor)
    }
}
