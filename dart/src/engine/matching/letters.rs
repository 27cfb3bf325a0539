//! The *letters* that `send` has sent to this unit, and the receives that wait for one. Under one
//! name and sender, the n-th receive gets the n-th letter.

use std::collections::VecDeque;

use foldhash::HashMap;

use crate::base::error::{Error, error};
use crate::base::id::StreamKey;
use crate::transport::wire::letter::Envelope;
use crate::transport::wire::packet::Packet;

/// A sender never waits while at most this much of its earlier letters is unreceived at one unit.
const WINDOW_BYTES: u64 = 16 << 20;
/// A receiver gives credit in portions of this size, so the sender must allow for one.
const PORTION_BYTES: u64 = 4 << 20;
/// What a letter costs its receiver beside its bytes.
const OVERHEAD_BYTES: u64 = 256;

pub(crate) struct Letter {
    pub envelope: Envelope,
    pub body: Packet,
    /// It rises with each arrival, so a letter that is put back finds its place.
    pub number: u64,
    /// Whether a sender whose bytes follow has been told how to send them.
    pub is_answered: bool,
    /// A receive has failed on it, so the program knows of it.
    pub was_refused: bool,
}

impl Letter {
    /// The failure scopes that it belongs to: that of its send, and the item that owns its name.
    pub fn scopes(&self) -> impl Iterator<Item = u64> {
        [self.envelope.sent_in, self.envelope.name.scope]
            .into_iter()
            .filter(|&scope| scope != 0)
    }
}

/// One of the two lists is empty.
#[derive(Default)]
struct Pairing {
    letters: VecDeque<Letter>,
    receives: VecDeque<u64>,
}

/// Bytes between this unit and one other.
#[derive(Default)]
struct CreditAccount {
    sent: u64,
    credited: u64,
    /// Received, and not yet credited to the other.
    owed: u64,
}

#[derive(Default)]
pub(crate) struct Letters {
    slots: HashMap<(StreamKey, usize), Pairing>,
    /// By the IDs of the receives that have yet to take them.
    matched: HashMap<u64, Result<Letter, Error>>,
    accounts: HashMap<usize, CreditAccount>,
}

impl Letters {
    /// Returns what the receiver must have credited before the send may return.
    pub fn note_sent(&mut self, to: usize, bytes: usize) -> u64 {
        let account = self.accounts.entry(to).or_default();
        let due = account.sent.saturating_sub(WINDOW_BYTES + PORTION_BYTES);
        account.sent += bytes as u64 + OVERHEAD_BYTES;
        due
    }

    pub fn credited_by(&self, unit: usize) -> u64 {
        self.accounts
            .get(&unit)
            .map_or(0, |account| account.credited)
    }

    pub fn credit(&mut self, from: usize, bytes: u64) {
        self.accounts.entry(from).or_default().credited += bytes;
    }

    /// Returns the credit to send, if it is worth a message.
    pub fn note_received(&mut self, from: usize, letter: &Letter) -> Option<u64> {
        let owed = &mut self.accounts.entry(from).or_default().owed;
        *owed += letter.envelope.bytes as u64 + OVERHEAD_BYTES;
        (*owed >= PORTION_BYTES).then(|| std::mem::take(owed))
    }

    /// Files a letter among the others of its name. Returns the receive that gets it,
    /// or else the letter as it waits.
    pub fn file(&mut self, from: usize, letter: Letter) -> Result<u64, &mut Letter> {
        let key = (letter.envelope.name.clone(), from);
        if let Some(receive) = self
            .slots
            .get_mut(&key)
            .and_then(|slot| slot.receives.pop_front())
        {
            self.matched.insert(receive, Ok(letter));
            self.tidy(&key);
            return Ok(receive);
        }
        let letters = &mut self.slots.entry(key).or_default().letters;
        let place = letters.partition_point(|other| other.number < letter.number);
        letters.insert(place, letter);
        Err(&mut letters[place])
    }

    pub fn begin_receive(&mut self, key: &(StreamKey, usize), id: u64) {
        let slot = self.slots.entry(key.clone()).or_default();
        match slot.letters.pop_front() {
            Some(letter) => _ = self.matched.insert(id, Ok(letter)),
            None => slot.receives.push_back(id),
        }
        self.tidy(key);
    }

    pub fn take(&mut self, receive: u64) -> Option<Result<Letter, Error>> {
        self.matched.remove(&receive)
    }

    /// Returns the letter that has come for it meanwhile.
    pub fn give_up(&mut self, key: &(StreamKey, usize), receive: u64) -> Option<Letter> {
        if let Some(slot) = self.slots.get_mut(key) {
            slot.receives.retain(|&id| id != receive);
            self.tidy(key);
        }
        self.take(receive)?.ok()
    }

    /// Takes out the waiting letters that are `unwanted`, each with its sender.
    pub fn remove(&mut self, unwanted: impl Fn(&Letter) -> bool) -> Vec<(usize, Letter)> {
        let mut removed = Vec::new();
        self.slots.retain(|&(_, from), slot| {
            for letter in std::mem::take(&mut slot.letters) {
                if unwanted(&letter) {
                    removed.push((from, letter));
                } else {
                    slot.letters.push_back(letter);
                }
            }
            !slot.letters.is_empty() || !slot.receives.is_empty()
        });
        removed.sort_by_key(|(_, letter)| letter.number);
        removed
    }

    /// Fails the receives that wait under an `unwanted` name, and returns them in order.
    pub fn cancel_receives(&mut self, unwanted: impl Fn(&StreamKey) -> bool) -> Vec<u64> {
        let mut cancelled = Vec::new();
        self.slots.retain(|(name, _), slot| {
            if unwanted(name) {
                cancelled.extend(slot.receives.drain(..));
            }
            !slot.letters.is_empty() || !slot.receives.is_empty()
        });
        cancelled.sort_unstable();
        for &receive in &cancelled {
            let error = error!(
                Cancelled,
                "`discard_sends` came before its send. Begin the receive after that call."
            );
            self.matched.insert(receive, Err(error));
        }
        cancelled
    }

    fn tidy(&mut self, key: &(StreamKey, usize)) {
        if self
            .slots
            .get(key)
            .is_some_and(|slot| slot.letters.is_empty() && slot.receives.is_empty())
        {
            self.slots.remove(key);
        }
    }

    /// The names and senders of the letters that no receive has asked for.
    pub fn unasked(&self) -> impl Iterator<Item = &(StreamKey, usize)> {
        let has_one =
            |(_, slot): &(_, &Pairing)| slot.letters.iter().any(|letter| !letter.was_refused);
        self.slots.iter().filter(has_one).map(|(key, _)| key)
    }

    pub fn addressees(&self) -> impl Iterator<Item = usize> {
        self.accounts
            .iter()
            .filter(|(_, account)| account.sent > 0)
            .map(|(&unit, _)| unit)
    }
}
