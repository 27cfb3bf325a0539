//! The messages of a context's exchanges among neighbours. A context is named by the hash of its
//! key. Once it has ended, these methods do nothing.

use std::future::poll_fn;
use std::sync::Arc;

use crate::base::error::{Error, Result};
use crate::base::id::DataKey;
use crate::base::wait::Wait;
use crate::engine::Engine;
use crate::engine::failure::state::WaitStatus;
use crate::engine::matching::history::History;
use crate::engine::matching::journal::Journal;
use crate::engine::matching::posts::{Found, PostBox, Refusals, Wanted};
use crate::engine::waiting::wakers::WakeKey;
use crate::engine::watch::Watch;
use crate::transport::wire::codec::{WireField, decode};
use crate::transport::wire::message::Message;
use crate::transport::wire::post::Setback;

/// Which history a unit is asked for.
#[derive(Clone, Copy)]
pub(crate) struct Inquiry {
    pub key_hash: u64,
    pub token: u64,
    /// An exchange among neighbours; or `None` for the calls since the last header exchange.
    pub seq: Option<u64>,
}

fn key_of_reply(token: u64) -> DataKey {
    DataKey {
        token,
        seq: 0,
        tag: 0,
    }
}

impl Engine {
    #[inline]
    fn with_post_box<R>(&self, key_hash: u64, work: impl FnOnce(&mut PostBox) -> R) -> Option<R> {
        self.posts.lock().post_box(key_hash).map(work)
    }

    #[inline]
    fn send_refusals(&self, refusals: Option<Refusals>) {
        for (unit, refusal) in refusals.into_iter().flatten() {
            self.send(unit, &refusal, &[]);
        }
    }

    pub fn open_post_box(&self, key_hash: u64, journal: Arc<Journal>) {
        self.posts.lock().open(key_hash, journal);
    }

    /// Refuses what has arrived and what may yet, with the `cause` if there is one.
    pub fn close_post_box(&self, key_hash: u64, token: u64, cause: Option<&Error>) {
        let refusals = self.posts.lock().close(key_hash, token, cause);
        self.send_refusals(Some(refusals));
    }

    #[inline]
    pub fn begin_exchange(&self, key_hash: u64, token: u64, seq: u64) {
        self.with_post_box(key_hash, |posts| posts.begin(token, seq));
    }

    /// Refuses the exchange's messages that it has not taken.
    #[inline]
    pub fn end_exchange(&self, key_hash: u64, seq: u64) {
        self.send_refusals(self.with_post_box(key_hash, |posts| posts.end(seq)));
    }

    /// For a unit that joins a header exchange in place of its exchange `seq`. The units that wait
    /// for it in that exchange are then told to join too.
    #[cold]
    pub fn withdraw_exchange(&self, key_hash: u64, seq: u64) {
        self.with_post_box(key_hash, |posts| posts.withdraw(seq));
    }

    #[inline]
    pub fn find_post(&self, key_hash: u64, wanted: Wanted) -> Option<Found> {
        self.with_post_box(key_hash, |posts| posts.find(wanted))?
    }

    /// A message of any unit that has made another call in place of the wanted one.
    pub fn find_dissent(&self, key_hash: u64, wanted: Wanted) -> Option<Found> {
        self.with_post_box(key_hash, |posts| posts.find_dissent(wanted))?
    }

    /// Sets what this unit tells neighbours that wait for a message which it will not send.
    #[cold]
    pub fn set_excuse(&self, key_hash: u64, excuse: Option<Setback>) {
        self.with_post_box(key_hash, |posts| posts.set_excuse(excuse));
    }

    /// For a unit that waits in the header exchange `seq`. A unit that began an exchange among
    /// neighbours instead sends no step, and may have no edge to this one, so only this side can
    /// notice. Returns such a world unit, unless a failure explains it.
    pub fn refuse_exchanges_before(&self, key_hash: u64, token: u64, seq: u64) -> Option<usize> {
        let (refusals, dissenter) = self.with_post_box(key_hash, |posts| {
            let refusals = posts.refuse_before(token, seq);
            (refusals, posts.dissenter_in(seq))
        })?;
        self.send_refusals(Some(refusals));
        dissenter
    }

    /// The header exchange `seq` has failed on all units, which settles all exchanges before it.
    pub fn lose_exchanges_before(&self, key_hash: u64, token: u64, seq: u64, error: &Error) {
        self.with_post_box(key_hash, |posts| {
            posts.lose_exchanges_before(token, seq, error)
        });
    }

    /// Waits for the history of the world unit `peer`, whose engine answers whatever its program is
    /// doing. `None` if it has no such history, or has died.
    #[cold]
    pub fn inquire(
        &self,
        peer: usize,
        inquiry: Inquiry,
        wait: Wait<'_>,
    ) -> Result<Option<History>> {
        let Inquiry {
            key_hash,
            token,
            seq,
        } = inquiry;
        let reply = self.fresh_token();
        self.send(
            peer,
            &Message::Inquiry {
                key_hash,
                token,
                seq,
                reply,
            },
            &[],
        );
        let mut watch = Watch::new(self, wait, WakeKey::token(reply, 0), Some(peer));
        let take = || match self.take_data(key_of_reply(reply), Some(peer)) {
            Some(answer) => Some(decode(&answer)),
            None => self.has_died(peer).then_some(Ok(None)),
        };
        self.block_on(poll_fn(|cx| {
            watch.poll(cx.waker(), take, |_| WaitStatus::Clear)
        }))
    }

    #[cold]
    pub(in crate::engine) fn answer_inquiry(&self, asker: usize, inquiry: Inquiry, reply: u64) {
        let posts = self.posts.lock();
        let history = match inquiry.seq {
            Some(seq) => posts.history_around(inquiry.key_hash, inquiry.token, seq),
            None => posts.open_history(inquiry.key_hash),
        };
        drop(posts);
        let answer = Message::Data {
            key_hash: reply,
            key: key_of_reply(reply),
        };
        self.send(asker, &answer, &[&history.encoded()]);
    }
}
