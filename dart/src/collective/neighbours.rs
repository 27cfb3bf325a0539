//! A collective among neighbours only, such as a halo exchange. Each message carries the header itself.

use std::fmt;
use std::future::poll_fn;
use std::task::Poll;

use bytemuck::{Pod, cast_slice, pod_collect_to_vec};

use super::call::Call;
use crate::base::error::{Error, Result, error};
use crate::engine::Manner;
use crate::failure::news::Outlook;
use crate::stream::context::Context;
use crate::stream::state::Turn;
use crate::stream::tag;
use crate::sync::{Acquire, Relaxed};
use crate::waiting::wait::will_sleep;
use crate::wire::codec::{Field, damaged};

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
        let has_token = || stream.token.load(Relaxed) != 0 || stream.pending.load(Acquire) == 0;
        stream.engine().wait_for(Manner::Polling, |_| if has_token() { Poll::Ready(()) } else { Poll::Pending });
        let turn = self.begin(ctx, true)?;
        #[cfg(feature = "tracing")]
        tracing::debug!(
            target: "dash", unit = team.unit(), id = %ctx.id(), op = turn.origin.op,
            bytes = sends.iter().map(|(_, values)| size_of_val(*values)).sum::<usize>(), "started"
        );
        let words = self.in_words(ctx);
        let head = [self.signature(ctx), words.len() as u64];
        for &(unit, values) in sends {
            team.check_unit("a neighbour", unit).map_err(|error| stream.abandon(turn, error))?;
            let body = [cast_slice(&head), words.as_bytes(), cast_slice(values)];
            stream.send_data(turn, tag::POST, team.members().world_unit(unit), &body);
        }
        if stream.engine().transport().is_busy() {
            stream.engine().leave_to_service();
        }
        Ok(Posted { ctx, turn, signature: self.signature(ctx), words })
    }
}

impl Posted<'_> {
    /// Waits for what `unit` posted to this one.
    pub fn receive<T: Pod>(&self, unit: usize) -> Result<Vec<T>> {
        let (stream, turn) = (&self.ctx.stream, self.turn);
        self.ctx.team().check_unit("a neighbour", unit).map_err(|error| stream.abandon(turn, error))?;
        stream.engine().step(turn.origin, Some(self.ctx.id())).map_err(|error| stream.abandon(turn, error))?;
        let (key, from) = (stream.data_key(turn, tag::POST), self.ctx.team().members().world_unit(unit));
        let mut watch = stream.watch(turn, from);
        let take = || stream.engine().parcels.lock().take(key, from).map(Ok);
        let packet = stream.engine().block_on(poll_fn(|cx| {
            // A step in the flags wakes nobody who waits for something else.
            let stray_step = || match will_sleep(cx.waker()) && stream.any_step(turn.seq, &mut |_, _| true) {
                true => Outlook::Lost(self.stray_step()),
                false => Outlook::Unsure,
            };
            watch.poll(cx.waker(), take, |now| stream.data_obstacle(turn, now).or(stray_step))
        }));
        stream.engine().linger();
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
        Ok(pod_collect_to_vec(body))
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
