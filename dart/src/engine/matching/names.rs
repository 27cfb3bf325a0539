//! Matching by name.
//!
//! A name can be used again and again, and each use is a stream. Every stream sends one `EndMarker`
//! along each of its edges, and messages between two units keep their order. So the items from a
//! peer, up to the first `EndMarker`, belong to this unit's current or next stream: the n-th meets
//! the n-th, with no counter that would have to be kept for ever.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use foldhash::HashMap;

use super::epilogue::{Epilogue, OwnEpilogue};
use crate::base::error::Error;
use crate::base::id::StreamKey;
use crate::base::schedule::{Edge, Port};
use crate::memory::heap::HeapBlock;
use crate::sync::clock::Moment;
use crate::transport::wire::codec::{Buffer, decode};
use crate::transport::wire::packet::Packet;

/// Bounds the memory of a program that makes the same mistake again and again.
const MOST_MISMATCHES: usize = 1024;

pub(crate) enum StepOrEnd {
    Step { seq: u64, body: Packet },
    End(EndMarker),
}

/// The marker that a peer has ended its stream. The peer's collectives from number `calls` on will
/// not come.
#[derive(Clone)]
pub(crate) struct EndMarker {
    pub calls: u64,
    /// The fewest collectives that any unit had begun when it ended the stream, as far as the peer
    /// knows.
    pub begun: u64,
    pub cause: Option<Error>,
    /// The failure scope in which the peer opened the stream, or 0.
    pub opened_in: u64,
    pub since: Moment,
    /// An encoded [`Epilogue`]. Empty if a failure has made it meaningless.
    pub epilogue: Buffer,
}

/// A stream that has ended here but not yet at a peer.
#[derive(Clone, Default)]
pub(crate) struct Outlived {
    /// The shared-memory flags, which the peer may still read.
    pub flags: Option<Arc<HeapBlock>>,
    /// What the peer's end marker is to be compared with.
    pub epilogue: Option<Arc<OwnEpilogue>>,
}

/// The mismatches that end markers have shown.
#[derive(Default)]
struct Mismatches(Vec<(Arc<OwnEpilogue>, Error)>);

impl Mismatches {
    fn compare(&mut self, ours: &Outlived, peer: usize, end: &EndMarker) {
        if let Some(ours) = &ours.epilogue
            && self.0.len() < MOST_MISMATCHES
            && !end.epilogue.is_empty()
            && let Ok(theirs) = decode::<Epilogue>(&end.epilogue)
            && let Some(error) = ours.compare(peer, &theirs)
        {
            self.0.push((ours.clone(), error));
        }
    }
}

#[derive(Default)]
struct EdgeQueue {
    port: Port,
    items: VecDeque<StepOrEnd>,
    /// How many of the items are ends.
    ends: usize,
    /// While there is one, arrivals belong to an ended stream and are dropped.
    outlived: VecDeque<Outlived>,
}

impl EdgeQueue {
    fn end(&self) -> Option<&EndMarker> {
        self.items
            .iter()
            .take_while(|_| self.ends > 0)
            .find_map(|item| {
                if let StepOrEnd::End(end) = item {
                    Some(end)
                } else {
                    None
                }
            })
    }

    /// Drops the items of the peer's oldest stream, and returns its `EndMarker` if that has come.
    fn drop_stream(&mut self) -> Option<EndMarker> {
        while let Some(item) = self.items.pop_front() {
            if let StepOrEnd::End(end) = item {
                self.ends -= 1;
                return Some(end);
            }
        }
        None
    }

    fn step(&self, seq: u64) -> Option<usize> {
        let stream = self.items.iter().map_while(|item| {
            if let StepOrEnd::Step { seq, .. } = item {
                Some(*seq)
            } else {
                None
            }
        });
        stream.into_iter().position(|found| found == seq)
    }
}

#[derive(Default)]
struct NameState {
    /// A stream is sending and receiving.
    open: bool,
    /// The name is taken. An allocation keeps it long after its exchange.
    held: bool,
    /// Attempts to open the name while it was open. Each counts as a failed stream, whose
    /// `EndMarker` must be sent after that of the open one.
    refused: usize,
    queues: Vec<EdgeQueue>,
}

impl NameState {
    fn queue(&mut self, port: Port) -> &mut EdgeQueue {
        let place = self
            .queues
            .iter()
            .position(|queue| queue.port == port)
            .unwrap_or_else(|| {
                self.queues.push(EdgeQueue {
                    port,
                    ..EdgeQueue::default()
                });
                self.queues.len() - 1
            });
        &mut self.queues[place]
    }

    fn end_stream(&mut self, edges: &[Edge], ours: &Outlived, mismatches: &mut Mismatches) {
        for edge in edges {
            let queue = self.queue(edge.port);
            match queue.drop_stream() {
                Some(end) => mismatches.compare(ours, edge.port.peer, &end),
                None => queue.outlived.push_back(ours.clone()),
            }
        }
    }

    fn is_idle(&self) -> bool {
        !self.open
            && !self.held
            && self
                .queues
                .iter()
                .all(|queue| queue.items.is_empty() && queue.outlived.is_empty())
    }
}

#[derive(Default)]
pub(crate) struct Names {
    table: HashMap<StreamKey, NameState>,
    mismatches: Mismatches,
}

/// Why a name cannot be opened. The attempt counts as a stream that has failed at once.
pub(crate) enum NameTaken {
    /// By an open stream. The attempt's end markers are due after that one's.
    Open,
    /// By an allocation whose stream is over. The attempt's end markers are due now.
    Held,
}

/// After a failure a unit can be gone while a peer still reads its last step. Freeing the flags
/// would clear them under that reader.
impl Drop for Names {
    fn drop(&mut self) {
        for queue in self.table.values_mut().flat_map(|name| &mut name.queues) {
            for outlived in queue.outlived.drain(..) {
                if let Some(mut flags) = outlived.flags.and_then(Arc::into_inner) {
                    flags.abandoned = true;
                    drop(flags);
                }
            }
        }
    }
}

impl Names {
    fn edit<R>(
        &mut self,
        key: StreamKey,
        edit: impl FnOnce(&mut NameState, &mut Mismatches) -> R,
    ) -> R {
        let mut entry = match self.table.entry(key) {
            Entry::Occupied(entry) => entry,
            Entry::Vacant(entry) => entry.insert_entry(NameState::default()),
        };
        let outcome = edit(entry.get_mut(), &mut self.mismatches);
        if entry.get().is_idle() {
            entry.remove();
        }
        outcome
    }

    pub(crate) fn arrive(
        &mut self,
        key: StreamKey,
        from: Port,
        items: impl IntoIterator<Item = StepOrEnd>,
    ) {
        self.edit(key, |name, mismatches| {
            let queue = name.queue(from);
            for item in items {
                if queue.outlived.is_empty() {
                    queue.ends += usize::from(matches!(item, StepOrEnd::End(_)));
                    queue.items.push_back(item);
                } else if let StepOrEnd::End(end) = item
                    && let Some(ours) = queue.outlived.pop_front()
                {
                    mismatches.compare(&ours, from.peer, &end);
                }
            }
        });
    }

    /// Begins a stream.
    pub fn open(&mut self, key: &StreamKey, edges: &[Edge]) -> Result<(), NameTaken> {
        self.edit(key.clone(), |name, mismatches| {
            if name.open {
                name.refused += 1;
                return Err(NameTaken::Open);
            }
            if name.held {
                name.end_stream(edges, &Outlived::default(), mismatches);
                return Err(NameTaken::Held);
            }
            name.open = true;
            name.held = true;
            Ok(())
        })
    }

    /// Ends the open stream. Returns the number of refused uses that the caller must announce now.
    pub fn close(&mut self, key: &StreamKey, edges: &[Edge], ours: &Outlived) -> usize {
        self.edit(key.clone(), |name, mismatches| {
            name.open = false;
            name.end_stream(edges, ours, mismatches);
            for _ in 0..name.refused {
                name.end_stream(edges, &Outlived::default(), mismatches);
            }
            std::mem::take(&mut name.refused)
        })
    }

    /// Stops comparing the epilogues that `is_excused`, and drops what they have shown.
    pub fn excuse(&mut self, is_excused: impl Fn(&OwnEpilogue) -> bool) {
        self.mismatches.0.retain(|(ours, _)| !is_excused(ours));
        for name in self.table.values_mut() {
            for outlived in name.queues.iter_mut().flat_map(|queue| &mut queue.outlived) {
                outlived.epilogue.take_if(|ours| is_excused(ours));
            }
        }
    }

    /// The epilogues that still await a peer's end marker, each with that peer.
    pub fn unanswered(&self) -> Vec<(usize, Arc<OwnEpilogue>)> {
        let mut unanswered = Vec::new();
        for queue in self.table.values().flat_map(|name| &name.queues) {
            let mut epilogues = queue
                .outlived
                .iter()
                .filter_map(|ours| ours.epilogue.clone());
            unanswered.extend(epilogues.next().map(|ours| (queue.port.peer, ours)));
        }
        unanswered
    }

    pub fn mismatches(&self) -> impl Iterator<Item = &(Arc<OwnEpilogue>, Error)> {
        self.mismatches.0.iter()
    }

    pub fn hold_name(&mut self, key: StreamKey) {
        self.edit(key, |name, _| name.held = true);
    }

    pub fn release_name(&mut self, key: &StreamKey) {
        self.edit(key.clone(), |name, _| name.held = false);
    }

    pub fn take(&mut self, key: &StreamKey, from: Port, seq: u64) -> Option<Packet> {
        let queue = self.table.get_mut(key)?.queue(from);
        match queue.items.remove(queue.step(seq)?) {
            Some(StepOrEnd::Step { body, .. }) => Some(body),
            _ => None,
        }
    }

    /// The steps of collective `seq` that are here.
    pub fn peek(&self, key: &StreamKey, seq: u64) -> impl Iterator<Item = &[u8]> {
        self.table
            .get(key)
            .into_iter()
            .flat_map(|name| &name.queues)
            .filter_map(move |queue| match &queue.items[queue.step(seq)?] {
                StepOrEnd::Step { body, .. } => Some(&body[..]),
                StepOrEnd::End(_) => None,
            })
    }

    /// A peer whose stream ended without collective `seq`, or without the step awaited from it.
    pub fn ended(
        &self,
        key: &StreamKey,
        seq: u64,
        awaited: Option<Port>,
    ) -> Option<(usize, EndMarker)> {
        let ends = self
            .table
            .get(key)?
            .queues
            .iter()
            .filter_map(|queue| Some((queue.port, queue.end()?)));
        let early = ends.filter(|(port, end)| end.calls <= seq || awaited == Some(*port));
        early
            .max_by_key(|(_, end)| end.cause.is_some())
            .map(|(port, end)| (port.peer, end.clone()))
    }

    /// The fewest collectives that a unit is known to have begun on the open stream before it ended
    /// it.
    pub fn fewest_begun(&self, key: &StreamKey) -> Option<u64> {
        self.table
            .get(key)?
            .queues
            .iter()
            .filter_map(|queue| Some(queue.end()?.begun))
            .min()
    }

    /// Forgets the peers' ended streams that belong to a failure scope which this unit has left
    /// without opening them. Returns the edges along which the caller must send an `EndMarker` in
    /// return.
    pub fn decline(&mut self, failure_scope: u64) -> Vec<(StreamKey, Port)> {
        let mut owed = Vec::new();
        self.table.retain(|key, name| {
            for queue in name.queues.iter_mut().filter(|_| !name.open) {
                while queue
                    .end()
                    .is_some_and(|end| key.scope == failure_scope || end.opened_in == failure_scope)
                {
                    queue.drop_stream();
                    owed.push((key.clone(), queue.port));
                }
            }
            !name.is_idle()
        });
        owed
    }

    #[cfg(all(test, not(dash_loom)))]
    pub fn count(&self) -> usize {
        self.table.len()
    }

    pub fn held(&self) -> impl Iterator<Item = &StreamKey> {
        self.table
            .iter()
            .filter(|(_, name)| name.held)
            .map(|(key, _)| key)
    }

    /// The names on which a step has arrived that no call has taken, with a sender.
    pub(crate) fn unmatched(&self) -> impl Iterator<Item = (&StreamKey, usize)> {
        self.table.iter().filter_map(|(key, name)| {
            let has_step = |queue: &&EdgeQueue| {
                queue
                    .items
                    .iter()
                    .any(|item| matches!(item, StepOrEnd::Step { .. }))
            };
            Some((key, name.queues.iter().find(has_step)?.port.peer))
        })
    }
}
