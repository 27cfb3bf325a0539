//! The record of a run of calls that units have made without comparing them, and the search for
//! the first call at which two such records differ.
//!
//! A record's *digest* is a sum with one term for each call, a hash of the call's signature and its
//! position. The digest is exact for a run of any length. The calls' texts are kept only for both
//! ends of the run, which is where a mistake nearly always lies.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::sync::Arc;

use super::call_text::CallText;
use crate::transport::wire::codec::{Buffer, WireField};

/// How many calls are kept at each end of a run.
pub(crate) const KEPT_CALLS: usize = 256;

/// Stands for the signature of a call that has failed.
const VOID: u64 = 0;

#[derive(Clone)]
struct PastCall {
    signature: u64,
    text: Arc<CallText>,
}

#[derive(Clone, Default)]
pub(crate) struct History {
    earliest: Vec<PastCall>,
    /// The calls between `earliest` and `latest`: their number, and the sum of their terms.
    forgotten: usize,
    forgotten_digest: u64,
    latest: VecDeque<PastCall>,
    digest: u64,
}

/// Where two histories first differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Divergence {
    /// At this position. One of the histories may have ended there.
    At(usize),
    /// Among calls of which one unit has kept no text.
    Forgotten,
}

impl Divergence {
    /// The earliest position at which it may lie.
    pub fn position(self) -> usize {
        match self {
            Divergence::At(position) => position,
            Divergence::Forgotten => KEPT_CALLS,
        }
    }
}

#[inline]
fn term(position: usize, signature: u64) -> u64 {
    foldhash::quality::FixedState::default().hash_one((position, signature))
}

impl History {
    pub fn len(&self) -> usize {
        self.start_of_latest() + self.latest.len()
    }

    pub fn is_empty(&self) -> bool {
        self.earliest.is_empty()
    }

    /// 0 if there is no call.
    pub fn digest(&self) -> u64 {
        self.digest
    }

    fn start_of_latest(&self) -> usize {
        self.earliest.len() + self.forgotten
    }

    #[inline]
    pub fn push(&mut self, signature: u64, text: Arc<CallText>) {
        self.digest = self.digest.wrapping_add(term(self.len(), signature));
        let call = PastCall { signature, text };
        if self.earliest.len() < KEPT_CALLS {
            self.earliest.push(call);
            return;
        }
        if self.latest.len() == KEPT_CALLS
            && let Some(oldest) = self.latest.pop_front()
        {
            let oldest_term = term(self.start_of_latest(), oldest.signature);
            self.forgotten_digest = self.forgotten_digest.wrapping_add(oldest_term);
            self.forgotten += 1;
        }
        self.latest.push_back(call);
    }

    /// Makes the call at `position`, which had this `signature`, equal to any other failed call.
    pub fn void(&mut self, position: usize, signature: u64) {
        let change = term(position, VOID).wrapping_sub(term(position, signature));
        self.digest = self.digest.wrapping_add(change);
        let call = match position.checked_sub(self.start_of_latest()) {
            Some(place) => self.latest.get_mut(place),
            None => self.earliest.get_mut(position),
        };
        match call {
            Some(call) => call.signature = VOID,
            None => self.forgotten_digest = self.forgotten_digest.wrapping_add(change),
        }
    }

    /// Keeps the buffers.
    pub fn clear(&mut self) {
        self.earliest.clear();
        self.latest.clear();
        self.forgotten = 0;
        self.forgotten_digest = 0;
        self.digest = 0;
    }

    fn call(&self, position: usize) -> Option<&PastCall> {
        match position.checked_sub(self.start_of_latest()) {
            Some(place) => self.latest.get(place),
            None => self.earliest.get(position),
        }
    }

    /// `None` if the history ends before `position`, or has forgotten that call.
    pub fn text(&self, position: usize) -> Option<&CallText> {
        self.call(position).map(|call| &*call.text)
    }

    pub fn last_text(&self) -> Option<&CallText> {
        self.text(self.len().checked_sub(1)?)
    }

    /// The digest of the calls before `position`, which is at least `start_of_latest`.
    fn digest_before(&self, position: usize) -> u64 {
        let later = (position..self.len()).filter_map(|position| {
            let call = self.call(position)?;
            Some(term(position, call.signature))
        });
        later.fold(self.digest, u64::wrapping_sub)
    }

    /// `None` if both have the same calls.
    pub fn divergence(&self, other: &History) -> Option<Divergence> {
        if self.digest == other.digest {
            return None;
        }
        let signature = |history: &History, at| history.call(at).map(|call| call.signature);
        let differs = |&position: &usize| signature(self, position) != signature(other, position);
        if let Some(position) = (0..KEPT_CALLS).find(differs) {
            return Some(Divergence::At(position));
        }
        // From here on, both have all the calls that they have made.
        let resume = self.start_of_latest().max(other.start_of_latest());
        let common = self.len().min(other.len());
        if resume > common || self.digest_before(resume) != other.digest_before(resume) {
            return Some(Divergence::Forgotten);
        }
        (resume..=common).find(differs).map(Divergence::At)
    }
}

/// A loop makes the same few calls again and again, so each text travels only once.
impl WireField for History {
    fn write(&self, out: &mut Buffer) {
        self.forgotten.write(out);
        self.forgotten_digest.write(out);
        self.digest.write(out);
        (self.earliest.len() + self.latest.len()).write(out);
        let mut written: Vec<&Arc<CallText>> = Vec::new();
        for call in self.earliest.iter().chain(&self.latest) {
            call.signature.write(out);
            let known = written
                .iter()
                .position(|text| Arc::ptr_eq(text, &call.text));
            (known.unwrap_or(written.len()) as u16).write(out);
            if known.is_none() {
                call.text.write(out);
                written.push(&call.text);
            }
        }
    }

    fn read(input: &mut &[u8]) -> Option<Self> {
        let mut history = History {
            forgotten: WireField::read(input)?,
            forgotten_digest: WireField::read(input)?,
            digest: WireField::read(input)?,
            ..History::default()
        };
        let mut texts: Vec<Arc<CallText>> = Vec::new();
        for place in 0..usize::read(input)? {
            let signature = u64::read(input)?;
            let number = usize::from(u16::read(input)?);
            if number == texts.len() {
                texts.push(Arc::new(CallText::read(input)?));
            }
            let text = texts.get(number)?.clone();
            let call = PastCall { signature, text };
            if place < KEPT_CALLS {
                history.earliest.push(call);
            } else {
                history.latest.push_back(call);
            }
        }
        Some(history)
    }
}

#[cfg(all(test, not(dash_loom)))]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn history_of(signatures: &[u64]) -> History {
        let text = Arc::new(CallText::default());
        let mut history = History::default();
        for &signature in signatures {
            history.push(signature, text.clone());
        }
        History::read(&mut &history.encoded()[..]).unwrap()
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 300,
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn the_first_difference_is_found_unless_it_is_forgotten(
            lens in (0..3 * KEPT_CALLS, 0..3 * KEPT_CALLS),
            is_as_long in any::<bool>(),
            changed in 0..4 * KEPT_CALLS,
        ) {
            let ours = vec![1; lens.0];
            let mut theirs = vec![1; if is_as_long { lens.0 } else { lens.1 }];
            if let Some(signature) = theirs.get_mut(changed) {
                *signature = 2;
            }
            let longest = ours.len().max(theirs.len());
            let first = (0..longest).find(|&at| ours.get(at) != theirs.get(at));
            let expected = first.map(|at| {
                if at < KEPT_CALLS || at + KEPT_CALLS >= longest {
                    Divergence::At(at)
                } else {
                    Divergence::Forgotten
                }
            });
            prop_assert_eq!(history_of(&ours).divergence(&history_of(&theirs)), expected);
        }

        #[test]
        fn voided_calls_are_alike(len in 1..3 * KEPT_CALLS, place in any::<prop::sample::Index>()) {
            let position = place.index(len);
            let mut signatures = vec![1; len];
            let mut ours = history_of(&signatures);
            signatures[position] = 2;
            let mut theirs = history_of(&signatures);
            ours.void(position, 1);
            theirs.void(position, 2);
            prop_assert_eq!(ours.divergence(&theirs), None);

            let text = Arc::new(CallText::default());
            ours.push(3, text.clone());
            theirs.push(4, text);
            prop_assert_eq!(ours.divergence(&theirs), Some(Divergence::At(len)));
        }
    }
}
