//! Sending letters, and taking those that have arrived.

use crate::base::error::Result;
use crate::base::id::{DataKey, StreamKey};
use crate::base::wait::Wait;
use crate::engine::Engine;
use crate::engine::matching::letters::Letter;
use crate::engine::verbs::neighbours::Inquiry;
use crate::engine::waiting::wakers::WakeKey;
use crate::transport::wire::codec::WireField;
use crate::transport::wire::letter::Envelope;
use crate::transport::wire::message::Message;
use crate::transport::wire::packet::Packet;

/// The key of the receiver's answer to an envelope whose bytes follow.
pub(crate) fn key_of_answer(token: u64) -> DataKey {
    DataKey {
        token,
        seq: 0,
        tag: 0,
    }
}

/// The key of those bytes, if they come as a message.
pub(crate) fn key_of_bytes(token: u64) -> DataKey {
    DataKey {
        tag: 1,
        ..key_of_answer(token)
    }
}

impl Engine {
    /// Returns what `to` must have credited before the send may return.
    pub fn send_letter(&self, to: usize, envelope: Envelope, body: &[u8]) -> u64 {
        let due = self.letters.lock().note_sent(to, envelope.bytes);
        self.send(to, &Message::Letter { envelope }, &[body]);
        due
    }

    pub fn letters_credited_by(&self, unit: usize) -> u64 {
        self.letters.lock().credited_by(unit)
    }

    /// They travel as a `Credit`, which is kept only while its key is expected. So the bytes of a
    /// letter that has been dropped meanwhile are dropped on arrival.
    pub fn send_following_bytes(&self, to: usize, token: u64, bytes: &[u8]) {
        let message = Message::Credit {
            key_hash: token,
            key: key_of_bytes(token),
        };
        self.send(to, &message, &[bytes]);
    }

    pub(in crate::engine) fn hear_letter(&self, from: usize, envelope: Envelope, body: Packet) {
        let letter = Letter {
            envelope,
            body,
            number: self.fresh_token(),
            is_answered: false,
            was_refused: false,
        };
        self.file_letter(from, letter);
    }

    /// For a failure scope that all units have left with an error, and that is on record as failed.
    pub fn discard_letters_of(&self, failure_scope: u64) {
        self.discard_letters(|letter| letter.scopes().any(|scope| scope == failure_scope));
    }

    /// Drops the waiting letters whose names are `unwanted`, and cancels the receives that wait
    /// under such names.
    pub fn discard_letters_named(&self, unwanted: impl Fn(&StreamKey) -> bool) {
        self.discard_letters(|letter| unwanted(&letter.envelope.name));
        let receives = self.letters.lock().cancel_receives(unwanted);
        for receive in receives {
            self.wake_from_outside(|| self.wake(WakeKey::answer(receive)));
        }
    }

    fn discard_letters(&self, unwanted: impl Fn(&Letter) -> bool) {
        let letters = self.letters.lock().remove(unwanted);
        for (from, letter) in letters {
            self.discard_letter(from, letter);
        }
    }

    fn discard_letter(&self, from: usize, mut letter: Letter) {
        // A thread of the sender may still be waiting for the answer.
        self.answer_letter(from, &mut letter, None);
        self.accept_letter(from, &letter);
        if let Some(token) = letter.envelope.follows {
            self.discard_data(key_of_bytes(token));
        }
    }

    /// Whether it belongs to a failure scope that has ended with an error. Nothing is to receive
    /// it, least of all a second attempt.
    fn is_stranded(&self, letter: &Letter) -> bool {
        letter
            .scopes()
            .any(|scope| self.failures.known().has_failed(scope))
    }

    fn file_letter(&self, from: usize, letter: Letter) {
        // Held from before the test, so that a scope that fails just now still finds the letter.
        let mut letters = self.letters.lock();
        if self.is_stranded(&letter) {
            drop(letters);
            return self.discard_letter(from, letter);
        }
        match letters.file(from, letter) {
            Ok(receive) => {
                drop(letters);
                self.wakers.wake(|| WakeKey::answer(receive));
            }
            // No send waits for its receive, so the bytes must come and wait here.
            Err(letter) => {
                self.answer_letter(from, letter, None);
                self.wakers.note_event();
            }
        }
    }

    /// Gives a sender whose bytes follow the `tag` of a direct transfer, or asks for them as a
    /// message. Only the first answer counts.
    pub fn answer_letter(&self, from: usize, letter: &mut Letter, tag: Option<u32>) {
        if let Some(token) = letter.envelope.follows
            && !std::mem::replace(&mut letter.is_answered, true)
        {
            // Even a sender that has a tag may have to send a message.
            self.expect_data(key_of_bytes(token));
            let answer = Message::Data {
                key_hash: token,
                key: key_of_answer(token),
            };
            self.send(from, &answer, &[&tag.encoded()]);
        }
    }

    /// Takes a place in the queue for `key`'s name and sender. Its letter wakes `WakeKey::answer`.
    pub fn begin_receive(&self, key: &(StreamKey, usize)) -> u64 {
        let id = self.fresh_token();
        self.letters.lock().begin_receive(key, id);
        id
    }

    pub fn take_letter(&self, receive: u64) -> Option<Result<Letter>> {
        self.letters.lock().take(receive)
    }

    pub fn give_up_receive(&self, key: &(StreamKey, usize), receive: u64) {
        let letter = self.letters.lock().give_up(key, receive);
        if let Some(letter) = letter {
            self.file_letter(key.1, letter);
        }
    }

    /// Leaves a letter for the next receive.
    pub fn refuse_letter(&self, from: usize, mut letter: Letter) {
        letter.was_refused = true;
        self.wake_from_outside(|| self.file_letter(from, letter));
    }

    pub fn accept_letter(&self, from: usize, letter: &Letter) {
        let credit = self.letters.lock().note_received(from, letter);
        if let Some(bytes) = credit {
            self.send(from, &Message::LetterCredit { bytes }, &[]);
        }
    }

    /// The names and senders of the letters that no receive has asked for, in a fixed order.
    pub fn unasked_letters(&self) -> Vec<(StreamKey, usize)> {
        let mut all = Vec::from_iter(self.letters.lock().unasked().cloned());
        all.sort_by_key(|(name, from)| (*from, name.key_hash()));
        all
    }

    /// Waits until `unit` has all that this one has sent it. Messages between two units keep their
    /// order, so any answer proves that.
    pub fn await_arrivals_at(&self, unit: usize, wait: Wait<'_>) -> Result<()> {
        let inquiry = Inquiry {
            key_hash: 0,
            token: 0,
            seq: None,
        };
        self.inquire(unit, inquiry, wait).map(drop)
    }

    /// The units that this one has sent a letter to, in order.
    pub fn addressees(&self) -> Vec<usize> {
        let mut all = Vec::from_iter(self.letters.lock().addressees());
        all.sort_unstable();
        all
    }
}

#[cfg(all(test, not(dash_loom)))]
#[test]
fn the_bytes_of_a_dropped_letter_are_not_kept() {
    use crate::base::within::Within;

    const SCOPE: u64 = 7;
    let job = crate::Simulation::new(2).nodes(2).run(|ctx| {
        let team = ctx.team();
        let engine = team.engine();
        engine.forget_desertions(SCOPE);
        ctx.barrier()?;
        if team.unit() == 0 {
            let within = Within {
                failure_scope: SCOPE,
                stream: 0,
            };
            let entered = within.enter();
            team.send(1, "late", &vec![0u8; super::direct::DIRECT_FROM])?;
            drop(entered);
            team.send(1, "behind it", &[0u8])?;
        } else {
            team.receive::<u8>(0, "behind it")?;
            assert!(engine.data.lock().is_empty());
        }
        ctx.barrier()
    });
    job.unwrap();
}
