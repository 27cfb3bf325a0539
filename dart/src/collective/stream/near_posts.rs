//! A stream's posts to and from the units of its node, through
//! [fastboxes](crate::transport::fastbox).
//!
//! The receiver's engine does not see such a post, and so cannot refuse it. A sender that waits for
//! long therefore knocks (`collective/neighbours.rs`).
#![allow(unsafe_code)]

use std::ops::Deref;
use std::sync::Arc;

use super::state::Stream;
use crate::base::counters::add_bytes_of_this_thread;
use crate::engine::spins;
use crate::sync::Relaxed;
use crate::transport::fastbox::{self, FastboxReader, FastboxWriter, SlotPost};
use crate::transport::wire::message::Message;

/// A context that posts no more often than this to a unit saves nothing by a fastbox.
const POSTS_BEFORE_FASTBOX: u32 = 2;

/// Only the stream's owner uses it.
#[derive(Default)]
pub(super) struct NearPosts {
    /// In the order of their units.
    peers: Vec<NearPeer>,
}

struct NearPeer {
    /// A unit of the world.
    unit: usize,
    is_near: bool,
    /// Posts that no fastbox was large enough for.
    misfits: u32,
    /// The smallest come first.
    writers: Vec<FastboxWriter>,
    readers: Vec<Arc<FastboxReader>>,
}

/// A post in a fastbox. Dropping it frees the slot.
pub(crate) struct NearPost {
    reader: Arc<FastboxReader>,
    post: SlotPost,
    /// The next exchange, unless an earlier one is still under way.
    releases_before: Option<u64>,
}

impl NearPost {
    #[inline]
    pub fn signature(&self) -> u64 {
        self.post.signature
    }
}

impl Deref for NearPost {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: the post was found in this reader. While its exchange is open, only its own drop
        // releases that, and an exchange holds one post of a unit at a time.
        unsafe { self.reader.bytes(self.post) }
    }
}

impl Drop for NearPost {
    #[inline]
    fn drop(&mut self) {
        if let Some(seq) = self.releases_before {
            self.reader.release_before(seq);
        }
    }
}

impl NearPosts {
    #[inline]
    fn peer(&mut self, stream: &Stream, unit: usize) -> &mut NearPeer {
        let place = self.peers.partition_point(|peer| peer.unit < unit);
        if self.peers.get(place).is_none_or(|peer| peer.unit != unit) {
            let peer = NearPeer {
                unit,
                // Loom cannot see mapped memory.
                is_near: stream.engine().site().near.contains_key(&unit) && !cfg!(dash_loom),
                misfits: 0,
                writers: Vec::new(),
                readers: Vec::new(),
            };
            self.peers.insert(place, peer);
        }
        &mut self.peers[place]
    }

    /// `polls` is how often to look again if the post has not come.
    #[inline]
    fn find(&mut self, stream: &Stream, from: usize, seq: u64, polls: u32) -> Option<NearPost> {
        let is_alone = stream.open_exchanges.load(Relaxed) == 1;
        let readers = &self.peer(stream, from).readers;
        if readers.is_empty() {
            return None;
        }
        for _ in 0..=polls {
            for reader in readers {
                if let Some(post) = reader.find(seq) {
                    return Some(NearPost {
                        reader: reader.clone(),
                        post,
                        releases_before: is_alone.then_some(seq + 1),
                    });
                }
            }
            if readers.iter().any(|reader| reader.may_be_mailed(seq)) {
                break;
            }
            std::hint::spin_loop();
        }
        // Posts that were left out or not read would otherwise hold their slots for ever.
        for reader in readers.iter().filter(|_| is_alone && polls > 0) {
            reader.release_before(seq);
        }
        None
    }
}

impl Stream {
    #[inline]
    pub fn note_exchange_begun(&self) {
        let open = self.open_exchanges.load(Relaxed);
        self.open_exchanges.store(open + 1, Relaxed);
    }

    #[inline]
    pub fn note_exchange_ended(&self) {
        let open = self.open_exchanges.load(Relaxed);
        self.open_exchanges.store(open - 1, Relaxed);
    }

    /// Lets `pack` fill the only post of exchange `seq` to the world unit `to`. Returns false,
    /// having done nothing, if that must go as a message.
    #[inline]
    pub fn post_near(
        &self,
        to: usize,
        (seq, signature): (u64, u64),
        len: usize,
        pack: impl FnOnce(&mut [u8]),
    ) -> bool {
        let mut near_posts = self.near_posts.lock();
        let peer = near_posts.peer(self, to);
        if !peer.is_near {
            return false;
        }
        let Some(writer) = peer.writers.iter_mut().find(|writer| writer.fits(len)) else {
            self.note_misfit(peer, seq, len);
            return false;
        };
        if !writer.post(seq, signature, len, pack) {
            writer.note_mailed(seq);
            return false;
        }
        let must_wake = writer.has_sleeper(seq);
        writer.prepare_next(len);
        drop(near_posts);

        let tally = self.engine().tally(self.proposal);
        tally.bytes.add(len as u64);
        add_bytes_of_this_thread(len as u64);
        // A post counts as one message, whether or not its reader needs the nudge.
        if must_wake {
            let key_hash = self.key_hash;
            self.engine().send(to, &Message::Nudge { key_hash }, &[]);
        } else {
            tally.stored_messages.add(1);
        }
        true
    }

    /// Makes a fastbox for later posts of this length, if they have come often enough.
    #[cold]
    fn note_misfit(&self, peer: &mut NearPeer, seq: u64, len: usize) {
        if let Some(writer) = peer.writers.first() {
            writer.note_mailed(seq);
        }
        peer.misfits += 1;
        if peer.misfits < POSTS_BEFORE_FASTBOX {
            return;
        }
        peer.misfits = 0;
        let token = self.token.load(Relaxed);
        let open = |bytes| {
            self.engine()
                .open_fastbox(peer.unit, self.key_hash, token, bytes)
        };
        peer.writers.extend(fastbox::size_for(len).and_then(open));
    }

    /// Polls briefly for the post of exchange `seq` from the world unit `from`.
    #[inline]
    pub fn spin_for_near_post(&self, from: usize, seq: u64) -> Option<NearPost> {
        self.near_posts.lock().find(self, from, seq, spins())
    }

    /// Looks once, in the fastboxes that this stream has opened.
    #[inline]
    pub fn peek_at_near_post(&self, from: usize, seq: u64) -> Option<NearPost> {
        self.near_posts.lock().find(self, from, seq, 0)
    }

    /// Looks once, in new fastboxes too. If the caller `will_sleep`, a later post wakes it.
    pub fn look_for_near_post(&self, from: usize, seq: u64, will_sleep: bool) -> Option<NearPost> {
        let mut near_posts = self.near_posts.lock();
        if !near_posts.peer(self, from).is_near {
            return None;
        }
        let token = self.token.load(Relaxed);
        for (unit, reader) in self.engine().take_fastboxes(self.key_hash, token) {
            near_posts.peer(self, unit).readers.push(Arc::new(reader));
        }
        if will_sleep {
            for reader in &near_posts.peer(self, from).readers {
                reader.mark_asleep(seq);
            }
        }
        near_posts.find(self, from, seq, 0)
    }

    /// For a stream that has closed.
    pub(super) fn give_up_fastboxes(&self) {
        let peers = std::mem::take(&mut self.near_posts.lock().peers);
        if !peers.is_empty() {
            let writers = peers.into_iter().flat_map(|peer| peer.writers);
            self.engine().retire_fastboxes(writers);
        }
    }
}
