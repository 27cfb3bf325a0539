//! Matching by name.
//!
//! A name can be used again and again; call each use a life. Every life sends one `End` along each of its edges, and
//! messages between two units keep their order. So the items from a peer, up to the first `End`, belong to this unit's
//! current or next life: the n-th life meets the n-th life with no counter that would have to be kept for ever.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::time::Instant;

use foldhash::HashMap;

use crate::base::error::Error;
use crate::base::id::StreamKey;
use crate::base::members::Edge;
use crate::memory::heap::Block;
use crate::wire::packet::Packet;

pub(super) enum Item {
    Step { seq: u64, body: Packet },
    End(End),
}

/// A peer ended its life of a name after `calls` collectives.
pub(crate) struct End {
    pub calls: u64,
    pub cause: Option<Error>,
    pub since: Instant,
}

impl Item {
    pub fn end(calls: u64, cause: Option<Error>) -> Self {
        Item::End(End { calls, cause, since: Instant::now() })
    }
}

#[derive(Default)]
struct Queue {
    peer: usize,
    items: VecDeque<Item>,
    /// One entry for each life that has ended here but not yet at the peer, with the flags it may still be reading.
    outlived: VecDeque<Option<Arc<Block>>>,
}

impl Queue {
    fn end(&self) -> Option<&End> {
        self.items.iter().find_map(|item| if let Item::End(end) = item { Some(end) } else { None })
    }

    fn step(&self, seq: u64) -> Option<usize> {
        let life =
            self.items.iter().map_while(|item| if let Item::Step { seq, .. } = item { Some(*seq) } else { None });
        life.into_iter().position(|found| found == seq)
    }
}

#[derive(Default)]
struct Stream {
    /// A life is sending and receiving.
    open: bool,
    /// The name is taken. An allocation keeps it long after its exchange.
    held: bool,
    /// Duplicate uses that wait for the open life to end, to be announced in their turn.
    refused: usize,
    queues: Vec<Queue>,
}

impl Stream {
    fn queue(&mut self, peer: usize) -> &mut Queue {
        let place = self.queues.iter().position(|queue| queue.peer == peer).unwrap_or_else(|| {
            self.queues.push(Queue { peer, ..Queue::default() });
            self.queues.len() - 1
        });
        &mut self.queues[place]
    }

    fn end_life(&mut self, edges: &[Edge], flags: Option<&Arc<Block>>) {
        for edge in edges {
            let queue = self.queue(edge.peer);
            if !std::iter::from_fn(|| queue.items.pop_front()).any(|item| matches!(item, Item::End(_))) {
                queue.outlived.push_back(flags.cloned());
            }
        }
    }

    fn is_idle(&self) -> bool {
        !self.open && !self.held && self.queues.iter().all(|queue| queue.items.is_empty() && queue.outlived.is_empty())
    }
}

#[derive(Default)]
pub(crate) struct Streams(HashMap<StreamKey, Stream>);

impl Streams {
    fn edit<R>(&mut self, key: StreamKey, edit: impl FnOnce(&mut Stream) -> R) -> R {
        let mut entry = match self.0.entry(key) {
            Entry::Occupied(entry) => entry,
            Entry::Vacant(entry) => entry.insert_entry(Stream::default()),
        };
        let outcome = edit(entry.get_mut());
        if entry.get().is_idle() {
            entry.remove();
        }
        outcome
    }

    pub(super) fn arrive(&mut self, key: StreamKey, from: usize, items: impl IntoIterator<Item = Item>) {
        self.edit(key, |stream| {
            let queue = stream.queue(from);
            for item in items {
                if queue.outlived.is_empty() {
                    queue.items.push_back(item);
                } else if matches!(item, Item::End(_)) {
                    queue.outlived.pop_front();
                }
            }
        });
    }

    /// Begins a life. If the name is taken, this use counts as a life that failed at once; the error says whether the
    /// caller must announce that now.
    pub fn open(&mut self, key: &StreamKey, edges: &[Edge]) -> Result<(), bool> {
        self.edit(key.clone(), |stream| {
            if stream.open {
                stream.refused += 1;
                return Err(false);
            }
            if stream.held {
                stream.end_life(edges, None);
                return Err(true);
            }
            (stream.open, stream.held) = (true, true);
            Ok(())
        })
    }

    /// Ends the open life. Returns the number of refused uses that the caller must announce now.
    pub fn close(&mut self, key: &StreamKey, edges: &[Edge], flags: Option<&Arc<Block>>) -> usize {
        self.edit(key.clone(), |stream| {
            stream.open = false;
            stream.end_life(edges, flags);
            (0..stream.refused).for_each(|_| stream.end_life(edges, None));
            std::mem::take(&mut stream.refused)
        })
    }

    pub fn hold_name(&mut self, key: StreamKey) {
        self.edit(key, |stream| stream.held = true);
    }

    pub fn release_name(&mut self, key: &StreamKey) {
        self.edit(key.clone(), |stream| stream.held = false);
    }

    pub fn take(&mut self, key: &StreamKey, from: usize, seq: u64) -> Option<Packet> {
        let queue = self.0.get_mut(key)?.queue(from);
        match queue.items.remove(queue.step(seq)?) {
            Some(Item::Step { body, .. }) => Some(body),
            _ => None,
        }
    }

    /// The steps of collective `seq` that are here.
    pub fn peek(&self, key: &StreamKey, seq: u64) -> impl Iterator<Item = &[u8]> {
        self.0.get(key).into_iter().flat_map(|stream| &stream.queues).filter_map(move |queue| {
            match &queue.items[queue.step(seq)?] {
                Item::Step { body, .. } => Some(&body[..]),
                Item::End(_) => None,
            }
        })
    }

    /// A peer whose life ended without collective `seq`, or without the step awaited from it.
    pub fn ended(&self, key: &StreamKey, seq: u64, awaited: Option<usize>) -> Option<(usize, &End)> {
        let ends = self.0.get(key)?.queues.iter().filter_map(|queue| Some((queue.peer, queue.end()?)));
        ends.filter(|(peer, end)| end.calls <= seq || awaited == Some(*peer)).max_by_key(|(_, end)| end.cause.is_some())
    }

    pub fn held(&self) -> impl Iterator<Item = &StreamKey> {
        self.0.iter().filter(|(_, stream)| stream.held).map(|(key, _)| key)
    }

    /// The names on which a step has arrived that no call has taken, with a sender.
    pub(super) fn unmatched(&self) -> impl Iterator<Item = (&StreamKey, usize)> {
        self.0.iter().filter_map(|(key, stream)| {
            let has_step = |queue: &&Queue| queue.items.iter().any(|item| matches!(item, Item::Step { .. }));
            Some((key, stream.queues.iter().find(has_step)?.peer))
        })
    }
}
