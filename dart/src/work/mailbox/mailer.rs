//! The mailbox phase as programs see it.

use std::fmt;
use std::marker::PhantomData;

use super::records;
use super::send_buffers::SendBuffers;
use crate::base::error::Result;
use crate::collective::call::Call;
use crate::collective::entry::EnterExt;
use crate::collective::stream::context::Context;
use crate::collective::stream::header::{Arg, fingerprint};
use crate::transport::wire::payload::Payload;
use crate::work::mailbox::phase::MailboxExt;

/// Runs `body`, which sends messages, and calls `handler` for each message that comes to this unit.
/// Collective.
///
/// It returns when every unit's body has, and every message has been handled, those that handlers
/// sent included.
///
/// ```
/// dart::run_in_process(3, |ctx| {
///     // Each unit starts a token that goes round until its count is used up.
///     let (next, mut visits) = ((ctx.team().unit() + 1) % 3, 0);
///     let pass_on = |&count: &u32, mail: &mut dart::Mailer<u32>| {
///         visits += 1;
///         if count > 1 {
///             mail.send(next, &(count - 1))
///         } else {
///             Ok(())
///         }
///     };
///     dart::mailbox(ctx, pass_on, |mail| mail.send(next, &10))?;
///     assert_eq!(visits, 10);
///     Ok(())
/// })
/// .unwrap();
/// ```
///
/// - **Handlers** run one at a time, on threads that are inside [`Mailer::send`] or at the end of
///   the phase. If the body stays away for some 0.2 s, a thread of the runtime stands in, so the
///   body may wait for anything. But it must not hold a lock that the handler takes while it sends.
///   Neither closure may call a collective.
/// - **Order.** The messages from one of the body's mailers to one unit are handled in the order in
///   which they were sent.
/// - **Memory** is bounded: a body waits while its receivers are behind, and what handlers send is
///   held back likewise. Messages that each cause several more are handled depth first, with a few
///   batches for each level.
/// - **Failure.** After an error or a panic in either closure, on any unit, sends start to fail and
///   the rest of the messages are dropped. That unit gets its own error or panic, and the others
///   [`PeerFailed`](crate::ErrorKind::PeerFailed). The context stays usable.
#[track_caller]
pub fn mailbox<M: Payload + ?Sized, R>(
    ctx: &Context,
    mut handler: impl FnMut(&M, &mut Mailer<'_, M>) -> Result<()> + Send,
    body: impl FnOnce(&mut Mailer<'_, M>) -> Result<R>,
) -> Result<R> {
    const {
        assert!(
            !matches!(M::SIZE, Some(0)),
            "messages must not be zero-sized"
        )
    };
    let _entered = ctx.enter("mailbox");
    let name = std::any::type_name::<M>();
    let handle_batch = |batch: &[u8], outgoing: SendBuffers<'_>| {
        let mut mailer = Mailer::new(outgoing);
        records::split(batch, M::SIZE)
            .try_for_each(|bytes| M::with_payload(bytes, |it| handler(it, &mut mailer)))
    };
    let args = [Arg::shown(
        "message type",
        fingerprint(&(name, M::SIZE)),
        &name,
    )];
    Call::new("mailbox", &args).mailbox(ctx, Ok(()), M::SIZE, handle_batch, |outgoing| {
        body(&mut Mailer::new(outgoing))
    })
}

/// Sends messages during a [`mailbox`] phase. Give each further thread a clone.
///
/// ```
/// dart::run_in_process(2, |ctx| {
///     let mut letters = 0;
///     dart::mailbox::<str, _>(
///         ctx,
///         |word, _| Ok(letters += word.len()),
///         |mail| {
///             std::thread::scope(|s| {
///                 let threads = ["from", "threads"].map(|word| {
///                     let mut mail = mail.clone();
///                     s.spawn(move || (0..2).try_for_each(|unit| mail.send(unit, word)))
///                 });
///                 threads
///                     .into_iter()
///                     .try_for_each(|thread| thread.join().unwrap())
///             })
///         },
///     )?;
///     assert_eq!(letters, 22);
///     Ok(())
/// })
/// .unwrap();
/// ```
pub struct Mailer<'a, M: ?Sized> {
    outgoing: SendBuffers<'a>,
    message: PhantomData<fn(&M)>,
}

impl<'a, M: Payload + ?Sized> Mailer<'a, M> {
    fn new(outgoing: SendBuffers<'a>) -> Self {
        Mailer {
            outgoing,
            message: PhantomData,
        }
    }

    /// Adds a message of at most 1 MiB to the batch for `unit`, which may be this one. One-sided.
    #[inline(always)]
    pub fn send(&mut self, unit: usize, message: &M) -> Result<()> {
        let is_done = self.outgoing.direct_lanes().try_push(
            unit,
            M::SIZE.is_some(),
            [message.payload_bytes()],
        );
        if is_done {
            Ok(())
        } else {
            self.send_slowly(unit, message)
        }
    }

    #[inline(never)]
    fn send_slowly(&mut self, unit: usize, message: &M) -> Result<()> {
        self.outgoing
            .push(unit, M::SIZE.is_some(), [message.payload_bytes()])
    }

    /// Sends this mailer's batches although they are not full. In the body it also handles what has
    /// arrived. One-sided. The end of the phase needs no flush.
    pub fn flush(&mut self) -> Result<()> {
        self.outgoing.flush()
    }
}

impl<M: ?Sized> Clone for Mailer<'_, M> {
    fn clone(&self) -> Self {
        Mailer {
            outgoing: self.outgoing.clone(),
            message: PhantomData,
        }
    }
}

impl<M: ?Sized> fmt::Debug for Mailer<'_, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Mailer").field(&self.outgoing).finish()
    }
}
