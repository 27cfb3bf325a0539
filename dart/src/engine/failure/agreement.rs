//! Agreeing on who is left, while more units may die. Nothing here sends or waits.
//!
//! The units form a binary tree. A dead unit's children go to its nearest live ancestor, or else to
//! the lowest live unit, which is the root. Each unit reports to its parent once its program has come
//! and its children have reported. The root then decides, and the decision spreads along the tree.
//!
//! Every unit learns of every death, and hears nothing more from a unit that it knows to be dead. A
//! unit that has reported can thus learn a decision only through the parent that got the report. So
//! a root that has all reports knows that no live unit has decided, and all live units end with one
//! decision. A unit that has decided still answers, as a death may give it new neighbours.

use std::collections::{BTreeMap, BTreeSet};

use crate::base::error::Error;
use crate::transport::wire::agreement::{Absences, AgreementNote, Decision};

/// One unit's part. Units are those of the team.
pub(crate) struct Agreement {
    me: usize,
    size: usize,
    dead: BTreeSet<usize>,
    /// Set once this unit's program has come to `shrink`, or has left.
    own: Option<Absences>,
    reports: BTreeMap<usize, Absences>,
    asked: BTreeSet<usize>,
    reported_to: Option<usize>,
    decision: Option<Decision>,
    /// The units that have the decision, or will.
    told: BTreeSet<usize>,
    /// Those that have sent a note, and may have heard of a death that this unit has not.
    inquirers: BTreeSet<usize>,
}

impl Absences {
    fn add(&mut self, other: &Absences) {
        self.units.extend(&other.units);
        self.units.sort_unstable();
        self.units.dedup();
        let failures = self.failure.take().into_iter().chain(other.failure.clone());
        self.failure = failures.min_by_key(Error::unit);
    }
}

impl Agreement {
    pub fn new(me: usize, size: usize) -> Self {
        Agreement {
            me,
            size,
            dead: BTreeSet::new(),
            own: None,
            reports: BTreeMap::new(),
            asked: BTreeSet::new(),
            reported_to: None,
            decision: None,
            told: BTreeSet::new(),
            inquirers: BTreeSet::new(),
        }
    }

    pub fn decision(&self) -> Option<&Decision> {
        self.decision.as_ref()
    }

    /// The program has come to `shrink`.
    pub fn attend(&mut self) {
        self.own.get_or_insert_default();
    }

    /// The program has left `run`, unless it has come before.
    pub fn stay_away(&mut self, failure: Option<Error>) {
        self.own.get_or_insert(Absences {
            units: vec![self.me],
            failure,
        });
    }

    pub fn note_death(&mut self, unit: usize) {
        self.dead.insert(unit);
    }

    pub fn hear(&mut self, from: usize, note: AgreementNote) {
        if self.dead.contains(&from) {
            return;
        }
        self.inquirers.insert(from);
        match note {
            AgreementNote::Ask {} => (),
            AgreementNote::Report { absences } => _ = self.reports.insert(from, absences),
            AgreementNote::Decided { decision } => {
                self.decision.get_or_insert(decision);
                self.told.insert(from);
            }
        }
    }

    /// Returns the notes to send, after any change. A root that decides calls `fresh_token`.
    pub fn advance(&mut self, fresh_token: impl FnOnce() -> u64) -> Vec<(usize, AgreementNote)> {
        let parent = self.parent();
        let children = self.children(parent.is_none());
        let mut notes = Vec::new();
        if self.decision.is_none() {
            for &child in &children {
                if !self.reports.contains_key(&child) && self.asked.insert(child) {
                    notes.push((child, AgreementNote::Ask {}));
                }
            }
            match (self.gathered(&children), parent) {
                (Some(absences), None) => {
                    self.decision = Some(Decision {
                        token: fresh_token(),
                        absences,
                    })
                }
                (Some(absences), Some(parent)) if self.reported_to != Some(parent) => {
                    self.reported_to = Some(parent);
                    notes.push((parent, AgreementNote::Report { absences }));
                }
                _ => (),
            }
        }
        if let Some(decision) = &self.decision {
            let inquirers = std::mem::take(&mut self.inquirers);
            for unit in children.into_iter().chain(parent).chain(inquirers) {
                if !self.dead.contains(&unit) && self.told.insert(unit) {
                    notes.push((
                        unit,
                        AgreementNote::Decided {
                            decision: decision.clone(),
                        },
                    ));
                }
            }
        }
        notes
    }

    /// `None` until the program has come and all `children` have reported.
    fn gathered(&self, children: &[usize]) -> Option<Absences> {
        let mut all = Absences {
            units: self.dead.iter().copied().collect(),
            failure: None,
        };
        all.add(self.own.as_ref()?);
        for child in children {
            all.add(self.reports.get(child)?);
        }
        Some(all)
    }

    fn parent(&self) -> Option<usize> {
        let above = |unit: &usize| Some(unit.checked_sub(1)? / 2);
        let ancestors = std::iter::successors(above(&self.me), above);
        ancestors
            .chain(0..self.me)
            .find(|unit| !self.dead.contains(unit))
    }

    fn children(&self, is_root: bool) -> Vec<usize> {
        let mut unseen = vec![self.me];
        // The root also takes the units whose ancestors are all dead.
        unseen.extend((is_root && self.me > 0).then_some(0));
        let mut children = Vec::new();
        while let Some(unit) = unseen.pop() {
            for child in
                (2 * unit + 1..self.size.min(2 * unit + 3)).filter(|&child| child != self.me)
            {
                if self.dead.contains(&child) {
                    unseen.push(child);
                } else {
                    children.push(child);
                }
            }
        }
        children
    }
}

#[cfg(all(test, not(dash_loom)))]
mod exploration {
    use std::collections::VecDeque;

    use super::*;

    /// What is on its way from one unit to another. `None` is the news of the sender's death.
    type Lanes = BTreeMap<(usize, usize), VecDeque<Option<AgreementNote>>>;

    /// Programs come, notes arrive and units die, in the order that the seed draws.
    fn run(seed: u64) {
        let mut random = fastrand::Rng::with_seed(seed);
        let size = random.usize(2..10);
        let mut units = Vec::from_iter((0..size).map(|me| Agreement::new(me, size)));
        let mut lanes = Lanes::new();
        let mut to_come = Vec::from_iter(0..size);
        let mut alive = Vec::from_iter(0..size);
        let mut tokens = 0..;
        while !to_come.is_empty() || !lanes.is_empty() {
            if alive.len() > 1 && random.u8(..10) == 0 {
                // Roots die most often, as that is where decisions can part.
                let place = if random.bool() {
                    0
                } else {
                    random.usize(..alive.len())
                };
                let victim = alive.remove(place);
                for &other in &alive {
                    let lane = lanes.entry((victim, other)).or_default();
                    lane.truncate(random.usize(..=lane.len()));
                    lane.push_back(None);
                }
            }
            let choice = random.usize(..to_come.len() + lanes.len());
            let me = if let Some(number) = choice.checked_sub(to_come.len()) {
                let (&(from, to), lane) = lanes.iter_mut().nth(number).unwrap();
                match lane.pop_front().unwrap() {
                    Some(note) => units[to].hear(from, note),
                    None => units[to].note_death(from),
                }
                lanes.retain(|_, lane| !lane.is_empty());
                to
            } else {
                let me = to_come.swap_remove(choice);
                units[me].attend();
                me
            };
            if !alive.contains(&me) {
                continue;
            }
            for (to, note) in units[me].advance(|| tokens.next().unwrap()) {
                lanes.entry((me, to)).or_default().push_back(Some(note));
            }
            if let Some(decision) = units[me].decision() {
                let is_absent = |unit: &usize| decision.absences.units.contains(unit);
                assert!(to_come.iter().all(is_absent), "seed {seed}");
                assert!(!alive.iter().any(is_absent), "seed {seed}");
            }
        }
        let token_of = |&unit: &usize| units[unit].decision().map(|decision| decision.token);
        let tokens = BTreeSet::from_iter(alive.iter().map(token_of));
        assert!(
            tokens.len() == 1 && !tokens.contains(&None),
            "seed {seed}: {tokens:?}"
        );
    }

    #[test]
    fn all_survivors_decide_alike() {
        (0..20_000).for_each(run);
    }
}
