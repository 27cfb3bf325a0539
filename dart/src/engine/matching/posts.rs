//! The messages of exchanges among neighbours, kept by context until their exchange takes them.
//!
//! A message that no exchange will take is a *stray*. Its sender is probably waiting for one in
//! return, so each stray is answered with a *refusal*.

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::history::History;
use super::journal::Journal;
use crate::base::error::Error;
use crate::transport::fastbox::FastboxReader;
use crate::transport::wire::message::Message;
use crate::transport::wire::packet::Packet;
use crate::transport::wire::post::{Post, Setback};

pub(crate) struct ArrivedPost {
    /// A unit of the world.
    pub from: usize,
    pub post: Post,
    pub body: Packet,
}

/// The refusals that the caller must send, each with its world unit.
pub(crate) type Refusals = Vec<(usize, Message)>;

/// A neighbour is soon done with a stream that has failed here, so the causes of only so many are
/// kept.
const MOST_FAILED: usize = 256;
/// Likewise for the journals of streams that have ended, which a neighbour may still ask for.
const MOST_JOURNALS: usize = 64;

#[derive(Default)]
pub(crate) struct Posts {
    /// By the hash of the stream's key.
    post_boxes: HashMap<u64, PostBox>,
    /// The tokens of the latest streams that ended after a failure, each with its cause.
    failed: VecDeque<(u64, Setback)>,
    /// The tokens and journals of the latest streams that ended after exchanges among neighbours.
    journals: VecDeque<(u64, Arc<Journal>)>,
}

/// One open context's part.
pub(crate) struct PostBox {
    arrivals: VecDeque<ArrivedPost>,
    /// The stream's token, once `next` is set.
    token: u64,
    /// Exchanges with lower numbers have begun, or never will.
    next: u64,
    under_way: SmallVec<[OpenExchange; 2]>,
    /// Why this unit has left out some messages. Refusals carry it.
    excuse: Option<Setback>,
    /// A header exchange, and a world unit that has begun an exchange among neighbours in its place
    /// although no failure has set the two apart.
    dissenter: Option<(u64, usize)>,
    /// The latest exchange that was taken back.
    withdrawn: Option<u64>,
    journal: Arc<Journal>,
    /// Those that the stream has yet to take, each with its writer's world unit and its token.
    fastboxes: Vec<(usize, u64, FastboxReader)>,
}

/// What an exchange finds when it looks for a neighbour's message.
pub(crate) enum Found {
    Message(Packet),
    /// What a world unit has sent in its place.
    Other(usize, Post),
    /// A collective has failed while the exchange was under way, and all units know.
    Lost(Error),
}

/// The message that an exchange wants.
#[derive(Clone, Copy)]
pub(crate) struct Wanted {
    pub seq: u64,
    /// A unit of the world.
    pub from: usize,
    pub signature: u64,
}

struct OpenExchange {
    seq: u64,
    /// The error of a collective that has failed since the exchange began.
    lost: Option<Error>,
}

impl Posts {
    pub fn open(&mut self, key_hash: u64, journal: Arc<Journal>) {
        self.post_boxes.insert(
            key_hash,
            PostBox {
                arrivals: VecDeque::new(),
                token: 0,
                next: 0,
                under_way: SmallVec::new(),
                excuse: None,
                dissenter: None,
                withdrawn: None,
                journal,
                fastboxes: Vec::new(),
            },
        );
    }

    /// The calls of the stream with this `token` around its exchange `seq`.
    pub fn history_around(&self, key_hash: u64, token: u64, seq: u64) -> Option<History> {
        let open = self
            .post_boxes
            .get(&key_hash)
            .filter(|post_box| post_box.token == token);
        let ended = self.journals.iter().find(|(ended, _)| *ended == token);
        let journal = open
            .map(|post_box| &post_box.journal)
            .or(ended.map(|(_, journal)| journal));
        journal?.history_around(seq)
    }

    /// The calls of an open stream since its last header exchange.
    pub fn open_history(&self, key_hash: u64) -> Option<History> {
        Some(self.post_boxes.get(&key_hash)?.journal.open_history())
    }

    /// `None` once the stream has ended.
    pub fn post_box(&mut self, key_hash: u64) -> Option<&mut PostBox> {
        self.post_boxes.get_mut(&key_hash)
    }

    pub fn close(&mut self, key_hash: u64, token: u64, cause: Option<&Error>) -> Refusals {
        let Some(post_box) = self.post_boxes.remove(&key_hash) else {
            return Refusals::new();
        };
        if post_box.next != 0 {
            self.journals.truncate(MOST_JOURNALS - 1);
            self.journals.push_front((token, post_box.journal));
        }
        let excuse = cause
            .cloned()
            .map(Setback::beyond_exchanges)
            .or(post_box.excuse);
        if let Some(excuse) = &excuse {
            self.failed.truncate(MOST_FAILED - 1);
            self.failed.push_front((token, excuse.clone()));
        }
        post_box
            .arrivals
            .iter()
            .filter_map(|arrival| refuse(arrival, Post::ENDED, excuse.as_ref()))
            .collect()
    }

    /// Keeps the message, or returns the refusal for a stray.
    pub fn arrive(&mut self, arrival: ArrivedPost) -> Option<(usize, Message)> {
        if let Some((_, excuse)) = self
            .failed
            .iter()
            .find(|(token, _)| *token == arrival.post.token)
        {
            return refuse(&arrival, Post::ENDED, Some(excuse));
        }
        let Some(post_box) = self.post_box(arrival.post.key_hash) else {
            return refuse(&arrival, Post::ENDED, None);
        };
        if post_box.is_past(&arrival.post) {
            let kind = if arrival.post.token == post_box.token {
                Post::REFUSAL
            } else {
                Post::ENDED
            };
            return refuse(&arrival, kind, post_box.excuse.as_ref());
        }
        post_box.arrivals.push_back(arrival);
        None
    }
}

fn refuse(stray: &ArrivedPost, kind: u64, excuse: Option<&Setback>) -> Option<(usize, Message)> {
    let post = Post {
        signature: kind,
        setback: excuse.cloned(),
        is_knock: false,
        ..stray.post
    };
    (!stray.post.is_refusal()).then_some((stray.from, Message::Post { post }))
}

impl PostBox {
    /// Whether the message is for an exchange that is over here, or for an earlier use of the name.
    fn is_past(&self, post: &Post) -> bool {
        let is_under_way = self
            .under_way
            .iter()
            .any(|exchange| exchange.seq == post.seq);
        self.token != 0 && (post.token != self.token || post.seq < self.next && !is_under_way)
    }

    pub fn begin(&mut self, token: u64, seq: u64) {
        self.token = token;
        self.next = seq + 1;
        self.under_way.push(OpenExchange { seq, lost: None });
    }

    pub fn end(&mut self, seq: u64) -> Refusals {
        self.under_way.retain(|exchange| exchange.seq != seq);
        if self
            .arrivals
            .iter()
            .any(|arrival| self.is_past(&arrival.post))
        {
            return self.refuse_if(Post::REFUSAL, Self::is_past);
        }
        Refusals::new()
    }

    /// Takes an exchange back, so that it counts as left out.
    pub fn withdraw(&mut self, seq: u64) {
        self.under_way.retain(|exchange| exchange.seq != seq);
        self.next = self.next.min(seq);
        self.withdrawn = Some(self.next);
    }

    pub fn set_excuse(&mut self, excuse: Option<Setback>) {
        self.excuse = excuse;
    }

    pub fn keep_fastbox(&mut self, from: usize, token: u64, reader: FastboxReader) {
        self.fastboxes.push((from, token, reader));
    }

    /// Drops those of an earlier use of the name.
    pub fn take_fastboxes(&mut self, token: u64) -> Vec<(usize, FastboxReader)> {
        let current = self.fastboxes.drain(..).filter(|(_, its, _)| *its == token);
        current.map(|(from, _, reader)| (from, reader)).collect()
    }

    /// Takes the wanted message if it is the sender's oldest for the exchange. `None` if nothing
    /// has come.
    pub fn find(&mut self, wanted: Wanted) -> Option<Found> {
        let exchange = self
            .under_way
            .iter()
            .find(|exchange| exchange.seq == wanted.seq);
        if let Some(error) = exchange.and_then(|exchange| exchange.lost.clone()) {
            return Some(Found::Lost(error));
        }
        let place = self
            .arrivals
            .iter()
            .position(|ArrivedPost { from, post, .. }| {
                let is_harmless = post.is_knock && post.signature == wanted.signature;
                (post.token, post.seq, *from) == (self.token, wanted.seq, wanted.from)
                    && !is_harmless
            })?;
        let post = &self.arrivals[place].post;
        if post.signature != wanted.signature {
            return Some(Found::Other(wanted.from, post.clone()));
        }
        self.arrivals
            .remove(place)
            .map(|arrival| Found::Message(arrival.body))
    }

    /// A message of any unit that has made another call in place of the exchange.
    pub fn find_dissent(&self, wanted: Wanted) -> Option<Found> {
        let arrival = self.arrivals.iter().find(|ArrivedPost { post, .. }| {
            let is_for_exchange = (post.token, post.seq) == (self.token, wanted.seq);
            is_for_exchange && post.signature != wanted.signature && !post.is_refusal()
        })?;
        Some(Found::Other(arrival.from, arrival.post.clone()))
    }

    /// Collective `seq` has failed on all units, which settles all exchanges before it. Their
    /// messages are dropped, and those under way fail too, as a unit that failed may not have sent
    /// for them.
    pub fn lose_exchanges_before(&mut self, token: u64, seq: u64, error: &Error) {
        for exchange in self
            .under_way
            .iter_mut()
            .filter(|exchange| exchange.seq < seq)
        {
            exchange.lost.get_or_insert_with(|| error.clone());
        }
        self.token = token;
        self.next = self.next.max(seq);
        self.arrivals
            .retain(|arrival| arrival.post.token != token || arrival.post.seq > seq);
    }

    /// For a unit that waits in the header exchange `seq`: refuses the messages of exchanges that
    /// it has left out.
    pub fn refuse_before(&mut self, token: u64, seq: u64) -> Refusals {
        let is_left_out = |post_box: &PostBox, post: &Post| {
            post.token == token && (post_box.next..seq).contains(&post.seq)
        };
        let mut arrivals = self.arrivals.iter();
        let Some(stray) = arrivals.find(|arrival| is_left_out(self, &arrival.post)) else {
            return Refusals::new();
        };
        let failure = Setback::between(self.excuse.as_ref(), stray.post.setback.as_ref());
        if failure.is_none() && !stray.post.is_refusal() && self.withdrawn != Some(self.next) {
            self.dissenter = Some((seq, stray.from));
        }
        self.refuse_if(Post::IN_HEADER, is_left_out)
    }

    /// A world unit that is known to have made another call in place of the header exchange `seq`.
    pub fn dissenter_in(&self, seq: u64) -> Option<usize> {
        let (header, unit) = self.dissenter?;
        (header == seq).then_some(unit)
    }

    #[cold]
    fn refuse_if(&mut self, kind: u64, is_stray: impl Fn(&PostBox, &Post) -> bool) -> Refusals {
        let mut refusals = Refusals::new();
        for arrival in std::mem::take(&mut self.arrivals) {
            if is_stray(self, &arrival.post) {
                refusals.extend(refuse(&arrival, kind, self.excuse.as_ref()));
            } else {
                self.arrivals.push_back(arrival);
            }
        }
        refusals
    }
}
