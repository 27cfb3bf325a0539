//! A mailbox phase from its entry to its end.
//!
//! The end is found by *waves*. A unit joins one when its body has returned and it has nothing left
//! to do, and brings the batches that it has sent less those that it has handled. It does not count
//! a batch whose sender had joined already. If the sum is 0, all that was sent before the wave was
//! handled before it, so nothing could wake a unit after.

use std::future::poll_fn;
use std::pin::pin;

use bytemuck::{bytes_of, pod_read_unaligned};

use super::send_buffers::SendBuffers;
use super::state::{Handle, MailboxState};
use crate::base::error::{Error, Result, error};
use crate::base::flood::is_flooded;
use crate::base::panics;
use crate::base::wait::will_sleep;
use crate::collective::call::{Call, CallExt, in_unit_order};
use crate::collective::stream::context::Context;
use crate::collective::stream::header::Args;
use crate::collective::stream::header::Header;
use crate::collective::stream::reduction::StepReduction;
use crate::collective::stream::tag;
use crate::sync::Mutex;
use crate::transport::wire::codec::Buffer;
use crate::transport::wire::codec::{WireField, decode};

/// Runs a mailbox phase on bytes.
pub trait MailboxExt {
    /// Collective: the untyped form of [`mailbox`](crate::mailbox). `handler` gets a batch of
    /// [`records`](super::records) at a time. The call's arguments must settle `record_size`, which
    /// is not 0.
    fn mailbox<R>(
        &self,
        ctx: &Context,
        valid: Result<()>,
        record_size: Option<usize>,
        handler: impl FnMut(&[u8], SendBuffers<'_>) -> Result<()> + Send,
        body: impl FnOnce(SendBuffers<'_>) -> Result<R>,
    ) -> Result<R>;
}

impl MailboxExt for Call<'_> {
    fn mailbox<R>(
        &self,
        ctx: &Context,
        valid: Result<()>,
        record_size: Option<usize>,
        handler: impl FnMut(&[u8], SendBuffers<'_>) -> Result<()> + Send,
        body: impl FnOnce(SendBuffers<'_>) -> Result<R>,
    ) -> Result<R> {
        let turn = self.carry(ctx, valid, &mut ())?;
        // One arrival is given out at a time, so nobody ever waits for this lock.
        let handler = Mutex::new(handler);
        let handle: Handle<'_> = &|records, outgoing| handler.lock()(records, outgoing);
        let state = MailboxState::open(&ctx.stream, turn, record_size);
        let value = state.with_stand_in(handle, || {
            state.run(|| body(SendBuffers::new(&state, 0, Some(handle))))
        });
        state
            .end(ctx, handle)
            .map(|()| value.expect("the body has not failed"))
    }
}

impl MailboxState<'_> {
    fn end(&self, ctx: &Context, handle: Handle<'_>) -> Result<()> {
        let drained = self.drain(handle).and_then(|()| self.agree_on_cause(ctx));
        self.stream.engine().linger();
        let failure = self.failure.lock().take();
        match failure {
            Some(Err(panic)) => {
                // The panic hook may have recorded the message on another thread, so record it on
                // this one too.
                panics::remember(&*panic);
                ctx.has_told_of_panic.set(true);
                std::panic::resume_unwind(panic)
            }
            Some(Ok(error)) => Err(error),
            None => drained.and_then(|()| self.check()),
        }
    }

    /// All units must end with the lowest unit's failure, but a flood passes on only the first that
    /// each has heard of. By now all have heard of one, or none has.
    fn agree_on_cause(&self, ctx: &Context) -> Result<()> {
        let heard = self.traffic.lock().cause.clone();
        let Some(heard) = heard.filter(|_| is_flooded(ctx.team().size())) else {
            return Ok(());
        };
        let unit_of = |bytes: &Vec<u8>| decode::<Error>(bytes).ok()?.unit();
        let lower = |a, b| std::cmp::min_by_key(a, b, unit_of);
        let lowest =
            Call::new("mailbox", &[]).reduce_vec(ctx, Ok(heard.encoded().to_vec()), lower)?;
        self.traffic.lock().stop(decode(&lowest)?);
        Ok(())
    }

    fn drain(&self, handle: Handle<'_>) -> Result<()> {
        self.stream
            .check_not_ended()
            .map_err(|error| self.place(error))?;
        loop {
            self.work(handle);
            let creditor = self.traffic.lock().creditor();
            if let Some(peer) = creditor {
                self.wait(peer, || {
                    self.work(handle);
                    self.traffic.lock().creditor() != creditor
                })?;
            } else if self.wave(handle)? == 0 {
                return Ok(());
            }
        }
    }

    /// Handles arrivals and posts leftover batches. Afterwards the unit is idle, unless batches
    /// wait for credit.
    fn work(&self, handle: Handle<'_>) {
        self.handle_arrivals(handle, usize::MAX);
        while self.post_returned(0) {
            self.handle_arrivals(handle, usize::MAX);
        }
        if self.has_lent_buffers() {
            let text = "a mailer was leaked with its messages. Drop each before the closure that \
                        got it returns.";
            self.run(|| Err::<(), _>(self.place(error!(InvalidArgument, "{text}"))));
        }
    }

    /// Joins the next wave, and returns its sum: the batches of the whole team that were sent but
    /// not yet handled.
    fn wave(&self, handle: Handle<'_>) -> Result<u64> {
        let (engine, balance) = (self.stream.engine(), self.traffic.lock().join_wave());
        let mut sum = StepReduction::in_any_order(
            Buffer::from_slice(bytes_of(&balance)),
            in_unit_order(u64::wrapping_add),
        );
        let header = Header {
            signature: 1,
            args: Args::Borrowed(&[]),
            work_tag: None,
            tag: Some(tag::WAVE),
        };
        {
            let mut exchange = pin!(self.stream.exchange(self.turn, header, Ok(()), &mut sum));
            let mut seen = None;
            engine.block_on(poll_fn(|cx| {
                // Poll the exchange first. It registers the waker under the key that arriving
                // batches wake too.
                let outcome = exchange.as_mut().poll(cx);
                let changes = Some(engine.changes());
                if outcome.is_pending()
                    && (std::mem::replace(&mut seen, changes) != changes || will_sleep(cx.waker()))
                {
                    self.work(handle);
                }
                outcome
            }))?;
        }
        Ok(pod_read_unaligned(sum.result()))
    }
}
