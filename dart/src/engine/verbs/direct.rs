//! *Direct transfers*: long data that the transport moves between two nodes in one message, from
//! where it lies to where it belongs.
//!
//! The receiver starts, and tells the sender its tag by other means. The sender then sends exactly
//! one message with that tag. An empty one says that the data will come in blocks instead.
#![allow(unsafe_code)]

use std::future::poll_fn;
use std::marker::PhantomData;
use std::task::Poll;

use crate::base::error::{Result, error};
use crate::base::wait::Wait;
use crate::engine::failure::state::WaitStatus;
use crate::engine::waiting::wakers::WakeKey;
use crate::engine::watch::Watch;
use crate::engine::{Engine, Manner};
use crate::memory::span::Span;
use crate::sync::clock::Moment;
use crate::transport::wire::codec::decode;

/// Below this, the receiver's message costs more than the two copies that it saves.
pub(crate) const DIRECT_FROM: usize = 256 << 10;

/// One end of a direct transfer. The transport may touch its bytes until it is over, so it must not
/// be forgotten. If it is dropped sooner, it waits until the transport has let go.
#[must_use]
pub(crate) struct DirectTransfer<'a> {
    engine: &'a Engine,
    /// A unit of the world.
    peer: usize,
    /// `None` once it is over.
    id: Option<u64>,
    bytes: PhantomData<&'a mut [u8]>,
}

impl Engine {
    fn direct_transfer(&self, peer: usize) -> (DirectTransfer<'_>, u64) {
        let id = self.fresh_token();
        self.requests.lock().expect(id);
        let transfer = DirectTransfer {
            engine: self,
            peer,
            id: Some(id),
            bytes: PhantomData,
        };
        (transfer, id)
    }

    /// Readies `room` for the world unit `from`, and returns the tag for that. `None` if the data
    /// must come in blocks.
    pub fn receive_directly<'a>(
        &'a self,
        from: usize,
        room: &'a mut [u8],
    ) -> Option<(DirectTransfer<'a>, u32)> {
        let (transfer, id) = self.direct_transfer(from);
        let room = Span::new(room.as_mut_ptr(), room.len());
        // SAFETY: the transfer borrows the room until the transport has let go of it.
        let tag = unsafe { self.transport().start_receive(from, room, id) }?;
        Some((transfer, tag))
    }

    /// Answers a receiver's `tag`. Returns `None` if the data must go in blocks, which the receiver
    /// then knows.
    pub fn send_directly<'a>(
        &'a self,
        to: usize,
        tag: u32,
        bytes: Option<&'a [u8]>,
    ) -> Option<DirectTransfer<'a>> {
        let (transfer, id) = self.direct_transfer(to);
        let bytes = bytes.map(|bytes| Span::new(bytes.as_ptr().cast_mut(), bytes.len()));
        // SAFETY: the transfer borrows the bytes until the transport has let go of them.
        unsafe { self.outbox.send_directly(to, tag, bytes, id) }.then_some(transfer)
    }
}

impl DirectTransfer<'_> {
    /// Returns the number of bytes that a receiver has got. `obstacle` is as for a [`Watch`].
    pub async fn finish(
        mut self,
        wait: Wait<'_>,
        obstacle: impl Fn(Moment) -> WaitStatus,
    ) -> Result<usize> {
        let engine = self.engine;
        let id = self.id.expect("it is finished once");
        let mut watch = Watch::new(engine, wait, WakeKey::answer(id), Some(self.peer));
        let take = || engine.take_answer(id).map(Ok);
        let outcome = poll_fn(|cx| watch.poll(cx.waker(), take, &obstacle)).await;
        drop(watch);
        // A peer that has done its part may leave, and that news can overtake the transfer.
        let len = outcome.or_else(|error| {
            self.wait_until_let_go(id);
            engine.progress_surely();
            engine.take_answer(id).ok_or(error)
        })?;
        self.id = None;
        decode(&len)
    }

    /// The peer's engine ends the transfer whatever its program does. So only a peer that is out of
    /// reach can keep this waiting, and then the memory is safe only if the job ends.
    #[cold]
    fn wait_until_let_go(&self, id: u64) {
        let engine = self.engine;
        let settings = &engine.site.settings;
        let began_at = engine.clock.now();
        engine.wait_for(Manner::Polling, |_| {
            if engine.transport().recall(id) {
                return Poll::Ready(());
            }
            let has_failed = engine.admit(None).is_err();
            let limit = has_failed.then(|| settings.grace()).or(settings.timeout);
            if limit.is_some_and(|limit| engine.clock.now() - began_at > limit) {
                engine.transport().abort(&error!(
                    Timeout,
                    "unit {} must give up a long transfer with unit {}, which does not answer.",
                    engine.site.me,
                    self.peer
                ));
            }
            Poll::Pending
        });
    }
}

impl Drop for DirectTransfer<'_> {
    fn drop(&mut self) {
        let Some(id) = self.id else {
            return;
        };
        if !self.engine.transport().recall(id) {
            self.wait_until_let_go(id);
        }
        self.engine.give_up_request(id);
    }
}
