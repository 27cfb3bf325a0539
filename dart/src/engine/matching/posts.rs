//! The messages of exchanges among neighbours, kept by context until their exchange takes them.
//!
//! A message that no exchange will take is a *stray*. Its sender is probably waiting for one in
//! return, so each stray is answered with a *refusal*.

use std::collections::VecDeque;

use foldhash::HashMap;
use smallvec::SmallVec;

use crate::base::error::Error;
use crate::transport::wire::message::Message;
use crate::transport::wire::packet::Packet;
use crate::transport::wire::post::{Post, Setback};

pub(crate) struct Arrival {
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

#[derive(Default)]
pub(crate) struct Posts {
    /// By the digest of the stream's key.
    inboxes: HashMap<u64, Inbox>,
    /// The tokens of the latest streams that ended after a failure, each with its cause.
    failed: VecDeque<(u64, Setback)>,
}

/// One open context's part.
#[derive(Default)]
pub(crate) struct Inbox {
    arrivals: VecDeque<Arrival>,
    /// The stream's token, once `next` is set.
    token: u64,
    /// Exchanges with lower numbers have begun, or never will.
    next: u64,
    under_way: SmallVec<[UnderWay; 2]>,
    /// Why this unit has left out some messages. Refusals carry it.
    excuse: Option<Setback>,
}

struct UnderWay {
    seq: u64,
    /// The error of a collective that has failed since the exchange began.
    lost: Option<Error>,
}

impl Posts {
    pub fn open(&mut self, digest: u64) {
        self.inboxes.insert(digest, Inbox::default());
    }

    /// `None` once the stream has ended.
    pub fn inbox(&mut self, digest: u64) -> Option<&mut Inbox> {
        self.inboxes.get_mut(&digest)
    }

    pub fn close(&mut self, digest: u64, token: u64, cause: Option<&Error>) -> Refusals {
        let Some(inbox) = self.inboxes.remove(&digest) else {
            return Refusals::new();
        };
        let excuse = cause
            .cloned()
            .map(Setback::beyond_exchanges)
            .or(inbox.excuse);
        if let Some(excuse) = &excuse {
            self.failed.truncate(MOST_FAILED - 1);
            self.failed.push_front((token, excuse.clone()));
        }
        inbox
            .arrivals
            .iter()
            .filter_map(|arrival| refuse(arrival, Post::ENDED, excuse.as_ref()))
            .collect()
    }

    /// Keeps the message, or returns the refusal for a stray.
    pub fn arrive(&mut self, arrival: Arrival) -> Option<(usize, Message)> {
        if let Some((_, excuse)) = self
            .failed
            .iter()
            .find(|(token, _)| *token == arrival.post.token)
        {
            return refuse(&arrival, Post::ENDED, Some(excuse));
        }
        let Some(inbox) = self.inbox(arrival.post.digest) else {
            return refuse(&arrival, Post::ENDED, None);
        };
        if inbox.is_past(&arrival.post) {
            let kind = if arrival.post.token == inbox.token {
                Post::REFUSAL
            } else {
                Post::ENDED
            };
            return refuse(&arrival, kind, inbox.excuse.as_ref());
        }
        inbox.arrivals.push_back(arrival);
        None
    }
}

fn refuse(stray: &Arrival, kind: u64, excuse: Option<&Setback>) -> Option<(usize, Message)> {
    let post = Post {
        signature: kind,
        setback: excuse.cloned(),
        ..stray.post
    };
    (!stray.post.is_refusal()).then_some((stray.from, Message::Post { post }))
}

impl Inbox {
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
        self.under_way.push(UnderWay { seq, lost: None });
    }

    pub fn end(&mut self, seq: u64) -> Refusals {
        self.under_way.retain(|exchange| exchange.seq != seq);
        if self
            .arrivals
            .iter()
            .any(|arrival| self.is_past(&arrival.post))
        {
            return self.refuse_if(Self::is_past);
        }
        Refusals::new()
    }

    pub fn set_excuse(&mut self, excuse: Option<Setback>) {
        self.excuse = excuse;
    }

    fn place_of_next(&self, seq: u64, from: usize) -> Option<usize> {
        let wanted = (self.token, seq, from);
        self.arrivals
            .iter()
            .position(|arrival| (arrival.post.token, arrival.post.seq, arrival.from) == wanted)
    }

    /// The oldest message of exchange `seq` from the world unit `from`, if it has the `signature`.
    pub fn take(&mut self, seq: u64, from: usize, signature: u64) -> Option<Packet> {
        let place = self.place_of_next(seq, from)?;
        if self.arrivals[place].post.signature != signature {
            return None;
        }
        self.arrivals.remove(place).map(|arrival| arrival.body)
    }

    /// The message of exchange `seq` that `from` has sent in place of the one that is awaited.
    pub fn wrong_message(&self, seq: u64, from: usize) -> Option<&Arrival> {
        self.arrivals.get(self.place_of_next(seq, from)?)
    }

    pub fn lost(&self, seq: u64) -> Option<&Error> {
        self.under_way
            .iter()
            .find(|exchange| exchange.seq == seq)?
            .lost
            .as_ref()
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

    /// For a unit that waits in collective `seq`: deals with the messages of exchanges that it has
    /// left out. If a failure explains that, it refuses them. Otherwise the units make different
    /// calls, and the error is one of the senders.
    pub fn refuse_before(&mut self, token: u64, seq: u64) -> Result<Refusals, usize> {
        let is_left_out = |inbox: &Inbox, post: &Post| {
            post.token == token && (inbox.next..seq).contains(&post.seq)
        };
        let mut strays = self
            .arrivals
            .iter()
            .filter(|arrival| is_left_out(self, &arrival.post));
        match strays.next() {
            None => Ok(Refusals::new()),
            Some(stray)
                if Setback::between(self.excuse.as_ref(), stray.post.setback.as_ref())
                    .is_none() =>
            {
                Err(stray.from)
            }
            Some(_) => Ok(self.refuse_if(is_left_out)),
        }
    }

    #[cold]
    fn refuse_if(&mut self, is_stray: impl Fn(&Inbox, &Post) -> bool) -> Refusals {
        let mut refusals = Refusals::new();
        for arrival in std::mem::take(&mut self.arrivals) {
            if is_stray(self, &arrival.post) {
                refusals.extend(refuse(&arrival, Post::REFUSAL, self.excuse.as_ref()));
            } else {
                self.arrivals.push_back(arrival);
            }
        }
        refusals
    }
}
