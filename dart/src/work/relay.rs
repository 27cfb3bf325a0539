//! Putting a service's questions in one order. All go to the team's first unit, and from there down
//! a tree.
//!
//! Each unit says goodbye to the first unit once, after its last question. After the last goodbye a
//! stop goes down.

use std::task::Poll;

use crate::base::error::{Error, ErrorExt, Result};
use crate::base::id::{DataKey, StreamKey};
use crate::base::wait::{Origin, Reliance, Wait};
use crate::collective::stream::team::Team;
use crate::engine::Manner;
use crate::engine::failure::state::WaitStatus;
use crate::engine::waiting::wakers::WakeKey;
use crate::engine::watch::Watch;
use crate::transport::wire::codec::{WireField, choice, damaged};
use crate::transport::wire::message::Message;
use crate::transport::wire::packet::Packet;

const CHILDREN: usize = 4;

pub(super) enum Note {
    /// Its bytes follow. No other question in the job has this number.
    Question { number: u64 },
    /// With a cause, the sender's clients have failed.
    Goodbye { cause: Option<Error> },
    /// Some unit's clients have failed, so no more may be asked.
    Closed { cause: Error },
    /// With a cause, questions may have been lost.
    Stop { cause: Option<Error> },
    /// From a unit to itself: the service never began.
    Quit {},
}
choice!(Note { 0 => Question { number }, 1 => Goodbye { cause }, 2 => Closed { cause }, 3 => Stop { cause }, 4 => Quit {} });

/// How one service's notes travel.
pub(super) struct Relay {
    pub team: Team,
    /// Of the context that the service was started on, for reports.
    pub name: StreamKey,
    pub key: DataKey,
}

impl Relay {
    pub fn send(&self, unit: usize, note: &Note, question: &[u8]) {
        let engine = self.team.engine();
        let message = Message::Data {
            key_hash: self.key.token,
            key: self.key,
        };
        engine.send(
            self.team.members().world_unit(unit),
            &message,
            &[&note.encoded(), question],
        );
        if engine.transport().is_busy() {
            engine.leave_to_service();
        }
    }

    pub fn pass_down(&self, note: &Note, question: &[u8]) {
        let first = CHILDREN * self.team.unit() + 1;
        (first..self.team.size().min(first + CHILDREN))
            .for_each(|child| self.send(child, note, question));
    }

    /// Waits for as long as it takes. One thread at a time calls it.
    pub fn receive(&self, origin: Origin) -> Result<(Note, Packet)> {
        let engine = self.team.engine();
        let members = self.team.members();
        let wait = Wait::outside(members, Some(&self.name), origin, Reliance::Idle);
        let parent = members
            .me
            .checked_sub(1)
            .map(|before| members.world_unit(before / CHILDREN));
        let mut watch = Watch::new(
            engine,
            wait,
            WakeKey::token(self.key.token, self.key.seq),
            parent,
        );
        let take = || engine.take_data(self.key, None).map(Ok);
        let poll =
            |waker: &_| -> Poll<Result<Packet>> { watch.poll(waker, take, |_| WaitStatus::Clear) };
        let mut packet = engine
            .wait_for(Manner::Patient, poll)
            .map_err(|error| error.at(wait))?;
        let mut question = &packet[..];
        let note = Note::read(&mut question).ok_or_else(damaged)?;
        packet.keep_last(question.len());
        Ok((note, packet))
    }
}
