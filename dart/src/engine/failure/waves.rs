//! The proof of a deadlock, by waves over a tree of the living units.
//!
//! A unit joins a wave when all its threads wait and its children have joined. So one unit at work
//! holds the wave up, and the others send nothing more. The root starts the next wave when it has
//! joined itself.
//!
//! A unit brings its ledger's balance, and says whether anything has happened on it since the wave
//! before. Before it joins, each of its waiting threads has looked once more at what it waits for.
//! A wave is *calm* if nothing has happened on any unit, and the balances add up to 0. Two calm
//! waves in a row prove a deadlock:
//!
//! - No unit did anything between its parts in the three waves. So once the first of them was over,
//!   no message was on its way, and nobody wrote to shared memory any more.
//! - The looks between the second wave and the third came later than that, and all were in vain.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use crate::base::error::Error;
use crate::transport::wire::wave::{Finding, WaveId, WaveNote, WaveSurvey};

const CHILDREN: usize = if cfg!(test) { 2 } else { 32 };
const CALM_WAVES_FOR_PROOF: u32 = 2;
/// These two bound the report of a large job.
const MOST_FINDINGS: usize = 24;
const MOST_LINES_ALIKE: usize = 3;

/// A unit's state at a moment when all its threads wait.
pub(crate) struct Standstill {
    /// Two of these are equal only if nothing has happened in between.
    pub fingerprint: u64,
    pub balance: u64,
    pub findings: Vec<Finding>,
}

/// One unit's part in the waves.
pub(crate) struct Waves {
    me: usize,
    units: usize,
    /// In rising order.
    dead: Vec<usize>,
    wave: WaveId,
    has_joined: bool,
    /// Each child's latest word. That may be of a tree that this unit has yet to hear of.
    heard: BTreeMap<usize, (WaveId, WaveSurvey)>,
    last_fingerprint: Option<u64>,
    /// At the root: how many in a row.
    calm_waves: u32,
}

/// What the caller has to do next.
#[derive(Default)]
#[must_use]
pub(crate) struct Actions {
    pub sends: Vec<(usize, WaveNote)>,
    pub verdict: Option<Error>,
}

impl Waves {
    pub fn new(me: usize, units: usize) -> Self {
        Waves {
            me,
            units,
            dead: Vec::new(),
            wave: WaveId::default(),
            has_joined: false,
            heard: BTreeMap::new(),
            last_fingerprint: None,
            calm_waves: 0,
        }
    }

    /// Starts afresh, on another tree, if more units have died.
    pub fn leave_out(&mut self, dead: &[usize]) {
        if dead != self.dead {
            let wave = WaveId {
                deaths: foldhash::quality::FixedState::default().hash_one(dead),
                number: 0,
            };
            let heard = std::mem::take(&mut self.heard);
            *self = Waves {
                dead: dead.to_vec(),
                wave,
                heard,
                ..Waves::new(self.me, self.units)
            };
        }
    }

    /// Whether the wave waits for this unit.
    pub fn is_due(&self) -> bool {
        let has_joined = |child| {
            self.heard
                .get(&child)
                .is_some_and(|(wave, _)| *wave == self.wave)
        };
        !self.has_joined && self.children().all(has_joined)
    }

    /// Joins the wave that is due. If that proves a deadlock, `report` words the verdict.
    pub fn join(&mut self, own: Standstill, report: impl FnOnce(&[Finding]) -> Error) -> Actions {
        let is_unchanged = self.last_fingerprint.replace(own.fingerprint) == Some(own.fingerprint);
        let mut survey = WaveSurvey {
            balance: 0,
            is_unchanged: true,
            findings: Vec::new(),
        };
        add(
            &mut survey,
            WaveSurvey {
                balance: own.balance,
                is_unchanged,
                findings: own.findings,
            },
        );
        for child in self.children().collect::<Vec<_>>() {
            let (_, theirs) = self.heard.remove(&child).expect("the wave is due");
            add(&mut survey, theirs);
        }
        if let Some(parent) = self.parent() {
            self.has_joined = true;
            return Actions {
                sends: vec![(
                    parent,
                    WaveNote::Joined {
                        wave: self.wave,
                        survey,
                    },
                )],
                verdict: None,
            };
        }
        let is_calm = survey.is_unchanged && survey.balance == 0;
        self.calm_waves = if is_calm { self.calm_waves + 1 } else { 0 };
        let verdict = (self.calm_waves >= CALM_WAVES_FOR_PROOF).then(|| report(&survey.findings));
        self.end_wave(verdict)
    }

    pub fn hear(&mut self, from: usize, note: WaveNote) -> Actions {
        match note {
            WaveNote::Joined { wave, survey } => {
                self.heard.insert(from, (wave, survey));
                Actions::default()
            }
            WaveNote::Over { wave, verdict } if wave == self.wave => self.end_wave(verdict),
            WaveNote::Over { .. } => Actions::default(),
        }
    }

    fn end_wave(&mut self, verdict: Option<Error>) -> Actions {
        let note = WaveNote::Over {
            wave: self.wave,
            verdict: verdict.clone(),
        };
        self.wave.number += 1;
        self.has_joined = false;
        if verdict.is_some() {
            self.last_fingerprint = None;
        }
        Actions {
            sends: self.children().map(|child| (child, note.clone())).collect(),
            verdict,
        }
    }

    pub fn is_root(&self) -> bool {
        self.place() == 0
    }

    /// This unit's place among the living.
    fn place(&self) -> usize {
        self.me - self.dead.partition_point(|&dead| dead < self.me)
    }

    fn unit_at(&self, place: usize) -> usize {
        self.dead
            .iter()
            .fold(place, |unit, &dead| unit + usize::from(dead <= unit))
    }

    fn parent(&self) -> Option<usize> {
        self.place()
            .checked_sub(1)
            .map(|before| self.unit_at(before / CHILDREN))
    }

    fn children(&self) -> impl Iterator<Item = usize> {
        let first = CHILDREN * self.place() + 1;
        let places = first..(first + CHILDREN).min(self.units - self.dead.len());
        places.map(|place| self.unit_at(place))
    }
}

fn add(sum: &mut WaveSurvey, other: WaveSurvey) {
    sum.balance = sum.balance.wrapping_add(other.balance);
    sum.is_unchanged &= other.is_unchanged;
    for finding in other.findings {
        if let Some(known) = sum
            .findings
            .iter_mut()
            .find(|known| known.kind == finding.kind)
        {
            let new_lines: Vec<_> = finding
                .lines
                .into_iter()
                .filter(|line| !known.lines.contains(line))
                .collect();
            known.lines.extend(new_lines);
            known.lines_left_out +=
                finding.lines_left_out + known.lines.len().saturating_sub(MOST_LINES_ALIKE);
            known.lines.truncate(MOST_LINES_ALIKE);
        } else if sum.findings.len() < MOST_FINDINGS {
            sum.findings.push(finding);
        }
    }
}

#[cfg(all(test, not(dash_loom)))]
mod exploration;
