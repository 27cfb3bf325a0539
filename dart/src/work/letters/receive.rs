//! The receiver's side.

use std::any::type_name;

use bytemuck::{Pod, cast_slice_mut, pod_collect_to_vec, zeroed_vec};

use super::Correspondence;
use crate::base::error::{ErrorExt, Result, error};
use crate::base::id::AllocId;
use crate::base::wait::{Origin, Reliance};
use crate::collective::stream::team::Team;
use crate::engine::failure::state::WaitStatus;
use crate::engine::matching::letters::Letter;
use crate::engine::pending::{Pending, PendingExt};
use crate::engine::verbs::letters::key_of_bytes;
use crate::engine::waiting::wakers::WakeKey;
use crate::transport::wire::codec::damaged;
use crate::transport::wire::packet::Packet;

impl Team {
    /// Waits for the next [`send`](Self::send) of `unit` to this one under `id`, and returns its
    /// values. Two-sided: it involves only those two units, and any thread of each.
    ///
    /// If they have another type, that is a [`Mismatch`](crate::ErrorKind::Mismatch), and they stay
    /// for the next receive. A receive that no send meets ends in a deadlock report.
    #[track_caller]
    pub fn receive<T: Pod>(&self, unit: usize, id: impl Into<AllocId>) -> Result<Vec<T>> {
        self.receive_as(type_name::<T>(), Origin::here("receive"), unit, id.into())
    }

    /// The sender must have called the type `name`.
    pub(super) fn receive_as<T: Pod>(
        &self,
        name: &str,
        origin: Origin,
        unit: usize,
        id: AllocId,
    ) -> Result<Vec<T>> {
        let _timed = self.engine().stopwatch(origin);
        let receive = Receive::begin(self, unit, id, origin)?;
        self.engine().block_on(async {
            let letter = receive.letter::<T>(name, None).await?;
            let mut values = zeroed_vec(letter.envelope.bytes / size_of::<T>());
            receive
                .fill(letter, cast_slice_mut(&mut values))
                .await
                .map(|()| values)
        })
    }

    /// As [`receive`](Self::receive), into a `buffer` that must have just the right length.
    /// Two-sided.
    #[track_caller]
    pub fn receive_into<T: Pod>(
        &self,
        unit: usize,
        id: impl Into<AllocId>,
        buffer: &mut [T],
    ) -> Result<()> {
        let origin = Origin::here("receive_into");
        let _timed = self.engine().stopwatch(origin);
        let receive = Receive::begin(self, unit, id.into(), origin)?;
        self.engine().block_on(async {
            let letter = receive
                .letter::<T>(type_name::<T>(), Some(buffer.len()))
                .await?;
            receive.fill(letter, cast_slice_mut(buffer)).await
        })
    }

    /// Starts a [`receive`](Self::receive), and returns at once. Receives under one ID get their
    /// values in the order in which they began. Two-sided.
    #[track_caller]
    pub fn receive_async<T: Pod + Send>(
        &self,
        unit: usize,
        id: impl Into<AllocId>,
    ) -> Pending<Vec<T>> {
        let receive = match Receive::begin(self, unit, id.into(), Origin::here("receive_async")) {
            Ok(receive) => receive,
            Err(error) => return Pending::ready(Err(error)),
        };
        Pending::spawn(self.engine(), async move {
            let letter = receive.letter::<T>(type_name::<T>(), None).await?;
            Ok(pod_collect_to_vec(&receive.bytes_of(letter).await?))
        })
    }
}

/// A receive that has its place in the queue.
struct Receive {
    with: Correspondence,
    id: u64,
}

impl Receive {
    fn begin(team: &Team, unit: usize, id: AllocId, origin: Origin) -> Result<Self> {
        let with = Correspondence::begin(team, unit, id, origin)?;
        let id = team.engine().begin_receive(&with.key);
        Ok(Receive { with, id })
    }

    /// Waits for the letter, and checks that it holds `T`s, and `len` of them if that is given.
    async fn letter<T>(&self, name: &str, len: Option<usize>) -> Result<Letter> {
        const { assert!(size_of::<T>() > 0, "elements must not be zero-sized") };
        let engine = self.with.team.engine();
        let from = self.with.peer();
        let arrival = self
            .with
            .await_some(WakeKey::answer(self.id), Reliance::Team, || {
                engine.take_letter(self.id)
            });
        let letter = arrival
            .await
            .inspect_err(|_| engine.give_up_receive(&self.with.key, self.id))?
            .map_err(|error| error.at(self.with.wait(Reliance::Team)))?;

        let sent = &letter.envelope;
        let count = sent.bytes / size_of::<T>();
        let sender = || self.with.team.members().call(from);
        let error = if sent.type_name != name || sent.element_size != size_of::<T>() {
            error!(
                Mismatch,
                "{} has sent `{}`, but `{name}` is to be received. Use one type on both sides.",
                sender(),
                sent.type_name
            )
        } else if let Some(len) = len.filter(|&len| len != count) {
            error!(
                Mismatch,
                "{} has sent {count} elements, but the buffer holds {len}. Make the two equal, or call `receive`.",
                sender()
            )
        } else {
            engine.accept_letter(from, &letter);
            return Ok(letter);
        };
        engine.refuse_letter(from, letter);
        Err(error.at(self.with.wait(Reliance::Team)))
    }

    async fn bytes_of(&self, mut letter: Letter) -> Result<Packet> {
        self.with
            .team
            .engine()
            .answer_letter(self.with.peer(), &mut letter, None);
        let bytes = match letter.envelope.follows {
            Some(token) => self.with.await_under(key_of_bytes(token)).await?,
            None => letter.body,
        };
        (bytes.len() == letter.envelope.bytes)
            .then_some(bytes)
            .ok_or_else(damaged)
    }

    /// `room` has the letter's length.
    async fn fill(&self, mut letter: Letter, room: &mut [u8]) -> Result<()> {
        let engine = self.with.team.engine();
        let from = self.with.peer();
        if let Some(token) = letter.envelope.follows.filter(|_| !letter.is_answered)
            && let Some((transfer, tag)) = engine.receive_directly(from, room)
        {
            engine.answer_letter(from, &mut letter, Some(tag));
            let arrived = transfer
                .finish(self.with.wait(Reliance::Team), |_| WaitStatus::Clear)
                .await;
            let comes_as_message = matches!(arrived, Ok(len) if len != letter.envelope.bytes);
            if !comes_as_message {
                engine.discard_data(key_of_bytes(token));
                return arrived.map(drop);
            }
        }
        room.copy_from_slice(&self.bytes_of(letter).await?);
        Ok(())
    }
}
