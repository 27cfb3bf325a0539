//! A collective among neighbours only, such as a halo exchange. Each message carries the header itself.

use std::fmt;

use bytemuck::{Pod, cast_slice};

use super::call::{Call, append};
use crate::base::error::{Error, Result, error};
use crate::engine::watch::Watch;
use crate::matching::context::Context;
use crate::matching::stream::Turn;
use crate::matching::tag;
use crate::sync::Relaxed;
use crate::wire::codec::{Field, damaged};
use crate::wire::message::Message;

/// Messages that have been sent, and the means to receive the neighbours'.
pub struct Posted<'a> {
    ctx: &'a Context,
    turn: Turn,
    signature: u64,
    /// This unit's call in words. It travels too, as no second exchange among all could explain a mismatch.
    words: String,
}

impl Call<'_> {
    /// Collective, but waits for nobody: sends each slice to its unit. Every unit calls it, even with nothing to send.
    pub fn post<'c, T: Pod>(&self, ctx: &'c Context, sends: &[(usize, &[T])]) -> Result<Posted<'c>> {
        let (stream, team) = (&ctx.stream, ctx.team());
        // The messages are keyed by the token, on which a context's first exchange agrees.
        if stream.calls.load(Relaxed) == 0 {
            self.check(ctx, Ok(()))?;
        }
        let has_token = || stream.token.load(Relaxed) != 0 || stream.pending.load(crate::sync::Acquire) == 0;
        stream.engine().wait_for(|| if has_token() { ().into() } else { std::task::Poll::Pending });
        let turn = self.begin(ctx, true)?;
        let key = stream.data_key(turn, tag::POST);
        #[cfg(feature = "tracing")]
        tracing::debug!(
            target: "dash", unit = team.unit(), id = %ctx.id(), op = turn.origin.op,
            bytes = sends.iter().map(|(_, values)| size_of_val(*values)).sum::<usize>(), "started"
        );
        let words = self.in_words();
        let head = [self.signature(), words.len() as u64];
        for &(unit, values) in sends {
            team.check_unit("a neighbour", unit).map_err(|error| stream.abandon(turn, error))?;
            let (to, body) =
                (team.members().world_unit(unit), [cast_slice(&head), words.as_bytes(), cast_slice(values)]);
            if unit == team.unit() {
                // Neither the rings nor an idle network lead from a unit to itself.
                stream.engine().mailbox.lock().put(key, to, body.concat().into());
            } else {
                stream.engine().send(to, &Message::Data { key }, &body);
            }
        }
        Ok(Posted { ctx, turn, signature: self.signature(), words })
    }
}

impl Posted<'_> {
    /// Waits for what `unit` posted to this one.
    pub fn receive<T: Pod>(&self, unit: usize) -> Result<Vec<T>> {
        let (stream, turn) = (&self.ctx.stream, self.turn);
        self.ctx.team().check_unit("a neighbour", unit).map_err(|error| stream.abandon(turn, error))?;
        let (key, from) = (stream.data_key(turn, tag::POST), self.ctx.team().members().world_unit(unit));
        let mut watch = Watch::new(stream.engine(), stream.wait(turn), Some(from));
        let packet = stream.engine().wait_for(|| {
            watch.look(|mailbox| {
                let obstacle = stream
                    .data_obstacle(mailbox, turn)
                    .or_else(|| stream.any_step(mailbox, turn.seq, &mut |_| true).then(|| self.stray_step()));
                mailbox.take(key, from).map(Ok).or(obstacle.map(Err))
            })
        });
        packet.and_then(|packet| self.unpack(unit, &packet)).map_err(|error| stream.abandon(turn, error))
    }

    fn unpack<T: Pod>(&self, unit: usize, mut body: &[u8]) -> Result<Vec<T>> {
        let (signature, len) = u64::read(&mut body).zip(u64::read(&mut body)).ok_or_else(damaged)?;
        let words = body.split_off(..len as usize).ok_or_else(damaged)?;
        if signature != self.signature {
            let mut sides =
                [(self.ctx.team().unit(), self.words.as_str().into()), (unit, String::from_utf8_lossy(words))];
            sides.sort();
            let [(a, first), (b, second)] = sides;
            return Err(error!(
                Mismatch,
                "unit {a} called {first}, but unit {b} called {second}. Every unit must make the same calls under one ID."
            ));
        }
        let mut values = Vec::new();
        append(&mut values, body);
        Ok(values)
    }

    fn stray_step(&self) -> Error {
        error!(
            Mismatch,
            "unit {} called {} (at {}), but another unit made another call. Every unit must make the same calls under \
             one ID.",
            self.ctx.team().unit(),
            self.words,
            self.turn.origin.at
        )
    }
}

impl fmt::Debug for Posted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Posted").field("context", self.ctx).finish()
    }
}
