//! The sender's side.

use std::any::type_name;

use bytemuck::{Pod, cast_slice};

use super::Correspondence;
use crate::base::error::Result;
use crate::base::id::AllocId;
use crate::base::wait::{Origin, Reliance};
use crate::base::within::Within;
use crate::collective::stream::team::Team;
use crate::engine::failure::state::WaitStatus;
use crate::engine::pending::{Pending, PendingExt};
use crate::engine::verbs::direct::DIRECT_FROM;
use crate::engine::verbs::letters::key_of_answer;
use crate::engine::waiting::wakers::WakeKey;
use crate::transport::wire::codec::decode;
use crate::transport::wire::letter::Envelope;

impl Team {
    /// Sends `values` to `unit`, which takes them with a [`receive`](Self::receive) under the same
    /// `id`. Two-sided: it involves only those two units, and any thread of each.
    ///
    /// It does not wait for the receive, unless that unit has left over 16 MiB of this one's earlier
    /// sends unreceived. Sends under one ID arrive in order. If one is never received, `run` fails.
    /// A phase or an item that fails drops its own sends, and
    /// [`discard_sends`](crate::Context::discard_sends) drops all.
    ///
    /// ```
    /// dart::run_in_process(3, |ctx| {
    ///     let team = ctx.team();
    ///     team.send((team.unit() + 1) % 3, "ring", &[team.unit()])?;
    ///     let before = (team.unit() + 2) % 3;
    ///     assert_eq!(team.receive::<usize>(before, "ring")?, [before]);
    ///     Ok(())
    /// })
    /// .unwrap();
    /// ```
    #[track_caller]
    pub fn send<T: Pod>(&self, unit: usize, id: impl Into<AllocId>, values: &[T]) -> Result<()> {
        self.send_as(
            type_name::<T>(),
            Origin::here("send"),
            unit,
            id.into(),
            values,
        )
    }

    /// The receiver must expect the type that is called `name`.
    pub(super) fn send_as<T: Pod>(
        &self,
        name: &str,
        origin: Origin,
        unit: usize,
        id: AllocId,
        values: &[T],
    ) -> Result<()> {
        let engine = self.engine();
        let _timed = engine.stopwatch(origin);
        let sending = Correspondence::begin(self, unit, id, origin)?;
        let envelope = sending.envelope(name, values);
        // Without a service thread, a receiver that computes would not answer.
        let is_direct = envelope.bytes >= DIRECT_FROM
            && !engine.site().near.contains_key(&sending.peer())
            && !engine.is_single_threaded();
        engine.block_on(async {
            let due = if is_direct {
                sending.send_long(envelope, cast_slice(values)).await?
            } else {
                engine.send_letter(sending.peer(), envelope, cast_slice(values))
            };
            sending.await_credit(due).await
        })?;
        engine.linger();
        Ok(())
    }

    /// As [`send`](Self::send), but it never waits. It copies `values`, and the handle completes when
    /// `send` would return. Two-sided.
    #[track_caller]
    pub fn send_async<T: Pod>(
        &self,
        unit: usize,
        id: impl Into<AllocId>,
        values: &[T],
    ) -> Pending<()> {
        let sending = match Correspondence::begin(self, unit, id.into(), Origin::here("send_async"))
        {
            Ok(sending) => sending,
            Err(error) => return Pending::ready(Err(error)),
        };
        let engine = self.engine();
        let envelope = sending.envelope(type_name::<T>(), values);
        let due = engine.send_letter(sending.peer(), envelope, cast_slice(values));
        if engine.transport().is_busy() {
            engine.leave_to_service();
        }
        Pending::spawn(engine, async move { sending.await_credit(due).await })
    }
}

impl Correspondence {
    fn envelope<T>(&self, type_name: &str, values: &[T]) -> Envelope {
        const { assert!(size_of::<T>() > 0, "elements must not be zero-sized") };
        Envelope {
            name: self.key.0.clone(),
            sent_in: Within::current().failure_scope,
            type_name: type_name.into(),
            element_size: size_of::<T>(),
            bytes: size_of_val(values),
            follows: None,
        }
    }

    /// Returns the credit that is due.
    async fn send_long(&self, envelope: Envelope, bytes: &[u8]) -> Result<u64> {
        let engine = self.team.engine();
        let token = engine.fresh_token();
        let due = engine.send_letter(
            self.peer(),
            Envelope {
                follows: Some(token),
                ..envelope
            },
            &[],
        );
        let tag: Option<u32> = decode(&self.await_under(key_of_answer(token)).await?)?;
        match tag.and_then(|tag| engine.send_directly(self.peer(), tag, Some(bytes))) {
            Some(transfer) => {
                _ = transfer
                    .finish(self.wait(Reliance::Service), |_| WaitStatus::Clear)
                    .await?
            }
            None => engine.send_following_bytes(self.peer(), token, bytes),
        }
        Ok(due)
    }

    async fn await_credit(&self, due: u64) -> Result<()> {
        let take = || {
            (due == 0 || self.team.engine().letters_credited_by(self.peer()) >= due).then_some(())
        };
        self.await_some(WakeKey::LETTER_CREDIT, Reliance::Team, take)
            .await
    }
}
