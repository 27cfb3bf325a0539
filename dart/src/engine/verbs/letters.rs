//! Sending letters, and taking those that have arrived.

use crate::base::id::{DataKey, StreamKey};
use crate::engine::Engine;
use crate::engine::matching::letters::Letter;
use crate::engine::waiting::wakers::WakeKey;
use crate::transport::wire::codec::WireField;
use crate::transport::wire::letter::Envelope;
use crate::transport::wire::message::Message;
use crate::transport::wire::packet::Packet;

/// The key of both messages about bytes that follow: the receiver's answer, and the bytes themselves
/// if they come as a message.
pub(crate) fn key_of_following(token: u64) -> DataKey {
    DataKey {
        token,
        seq: 0,
        tag: 0,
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

    pub fn send_under_token(&self, to: usize, token: u64, body: &[u8]) {
        let message = Message::Data {
            key_hash: token,
            key: key_of_following(token),
        };
        self.send(to, &message, &[body]);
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

    /// For a failure scope that all units have left with an error.
    pub fn discard_letters_of(&self, failure_scope: u64) {
        let stranded = self.letters.lock().strand(failure_scope);
        for (from, letter) in stranded {
            self.discard_letter(from, letter);
        }
    }

    fn discard_letter(&self, from: usize, mut letter: Letter) {
        // A thread of the sender may still be waiting for the answer.
        self.ask_for_message(from, &mut letter);
        self.accept_letter(from, &letter);
        if let Some(token) = letter.envelope.follows {
            self.discard_data(key_of_following(token));
        }
    }

    fn file_letter(&self, from: usize, letter: Letter) {
        let mut letters = self.letters.lock();
        if letters.is_stranded(&letter) {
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
                self.ask_for_message(from, letter);
                self.wakers.note_event();
            }
        }
    }

    /// Tells a sender whose bytes follow to send them as a message, unless it has its answer.
    pub fn ask_for_message(&self, from: usize, letter: &mut Letter) {
        if let Some(token) = letter.envelope.follows
            && !std::mem::replace(&mut letter.is_answered, true)
        {
            self.send_under_token(from, token, &None::<u32>.encoded());
        }
    }

    /// Takes a place in the queue for `key`'s name and sender. Its letter wakes `WakeKey::answer`.
    pub fn begin_receive(&self, key: &(StreamKey, usize)) -> u64 {
        let id = self.fresh_token();
        self.letters.lock().begin_receive(key, id);
        id
    }

    pub fn take_letter(&self, receive: u64) -> Option<Letter> {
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

    /// The units that this one has sent a letter to, in order.
    pub fn addressees(&self) -> Vec<usize> {
        let mut all = Vec::from_iter(self.letters.lock().addressees());
        all.sort_unstable();
        all
    }
}
