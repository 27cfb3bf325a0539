//! The *letters* that `send` has sent to this unit, and the receives that wait for one. Under one
//! name and sender, the n-th receive gets the n-th letter.

use std::collections::VecDeque;

use foldhash::HashMap;

use crate::base::id::StreamKey;
use crate::transport::wire::letter::Envelope;
use crate::transport::wire::packet::Packet;

/// A sender never waits while at most this much of its earlier letters is unreceived at one unit.
const WINDOW_BYTES: u64 = 16 << 20;
/// A receiver gives credit in portions of this size, so the sender must allow for one.
const PORTION_BYTES: u64 = 4 << 20;
/// What a letter costs its receiver beside its bytes.
const OVERHEAD_BYTES: u64 = 256;
/// A letter can be late for the end of its failure scope, but not for so many more.
const MOST_FAILED_SCOPES: usize = 256;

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
    fn belongs_to(&self, failure_scope: u64) -> bool {
        [self.envelope.sent_in, self.envelope.name.scope].contains(&failure_scope)
    }
}

/// One of the two lists is empty.
#[derive(Default)]
struct Slot {
    letters: VecDeque<Letter>,
    receives: VecDeque<u64>,
}

/// Bytes between this unit and one other.
#[derive(Default)]
struct Account {
    sent: u64,
    credited: u64,
    /// Received, and not yet credited to the other.
    owed: u64,
}

#[derive(Default)]
pub(crate) struct Letters {
    slots: HashMap<(StreamKey, usize), Slot>,
    /// By the IDs of the receives that have yet to take them.
    matched: HashMap<u64, Letter>,
    accounts: HashMap<usize, Account>,
    /// The latest first.
    failed_scopes: VecDeque<u64>,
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
            self.matched.insert(receive, letter);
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
            Some(letter) => _ = self.matched.insert(id, letter),
            None => slot.receives.push_back(id),
        }
        self.tidy(key);
    }

    pub fn take(&mut self, receive: u64) -> Option<Letter> {
        self.matched.remove(&receive)
    }

    /// Returns the letter that has come for it meanwhile.
    pub fn give_up(&mut self, key: &(StreamKey, usize), receive: u64) -> Option<Letter> {
        if let Some(slot) = self.slots.get_mut(key) {
            slot.receives.retain(|&id| id != receive);
            self.tidy(key);
        }
        self.take(receive)
    }

    /// Whether it was sent in a failure scope that has ended with an error, or under such an item's
    /// names. Nothing is to receive it, least of all a second attempt.
    pub fn is_stranded(&self, letter: &Letter) -> bool {
        let belongs_to = |&scope: &u64| letter.belongs_to(scope);
        self.failed_scopes.iter().any(belongs_to)
    }

    /// Takes out the letters of a failure scope that has ended with an error, each with its sender.
    pub fn strand(&mut self, scope: u64) -> Vec<(usize, Letter)> {
        self.failed_scopes.truncate(MOST_FAILED_SCOPES - 1);
        self.failed_scopes.push_front(scope);
        let mut stranded = Vec::new();
        self.slots.retain(|&(_, from), slot| {
            for letter in std::mem::take(&mut slot.letters) {
                if letter.belongs_to(scope) {
                    stranded.push((from, letter));
                } else {
                    slot.letters.push_back(letter);
                }
            }
            !slot.letters.is_empty() || !slot.receives.is_empty()
        });
        stranded.sort_by_key(|(_, letter)| letter.number);
        stranded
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
            |(_, slot): &(_, &Slot)| slot.letters.iter().any(|letter| !letter.was_refused);
        self.slots.iter().filter(has_one).map(|(key, _)| key)
    }

    pub fn addressees(&self) -> impl Iterator<Item = usize> {
        self.accounts
            .iter()
            .filter(|(_, account)| account.sent > 0)
            .map(|(&unit, _)| unit)
    }
}
