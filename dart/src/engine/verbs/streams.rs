//! Names, the steps that arrive under them, and the ends of streams.

use std::sync::Arc;

use crate::base::error::Error;
use crate::base::id::StreamKey;
use crate::base::members::Members;
use crate::base::schedule::{Edge, Port};
use crate::engine::Engine;
use crate::engine::failure::state::WaitStatus;
use crate::engine::matching::epilogue::OwnEpilogue;
use crate::engine::matching::names::{NameTaken, Outlived};
use crate::sync::clock::Moment;
use crate::transport::wire::packet::Packet;

impl Engine {
    /// From now on the peers on the team's edges hear when this unit leaves.
    pub fn join_team(&self, team: &Members) {
        let peers = team.schedule.edges.iter().map(|edge| edge.port.peer);
        self.acquaintances.lock().extend(peers);
    }

    /// Takes the name for a new stream. If it is in use, the error is what `refuse` returns. That
    /// gets the number of failed streams whose end markers it must send, and runs under the names'
    /// lock, so that no later use of the name overtakes them.
    pub fn open_stream(
        &self,
        key: &StreamKey,
        edges: &[Edge],
        refuse: impl FnOnce(usize) -> Error,
    ) -> Result<(), Error> {
        let mut names = self.names.lock();
        names.open(key, edges).map_err(|taken| match taken {
            NameTaken::Open => refuse(0),
            NameTaken::Held => refuse(1),
        })
    }

    /// Ends the open stream. `refuse` is as in [`Self::open_stream`], and is called only if some
    /// attempts have failed meanwhile.
    pub fn close_stream(
        &self,
        key: &StreamKey,
        edges: &[Edge],
        remains: &Outlived,
        refuse: impl FnOnce(usize) -> Error,
    ) {
        let mut names = self.names.lock();
        let refused = names.close(key, edges, remains);
        if refused > 0 {
            refuse(refused);
        }
    }

    /// Drops the data and the news of a stream that has ended untidily.
    pub fn forget_stream(&self, token: u64) {
        self.data.lock().forget(token);
        self.failures.known().forget(token);
    }

    /// For a failure scope that ends with an error: its streams' epilogues mean nothing. `decline` must answer the
    /// end marker of each one that this unit never opened, and runs under the names' lock.
    pub fn abandon_streams_of(&self, failure_scope: u64, decline: impl Fn(&StreamKey, Port)) {
        let mut names = self.names.lock();
        names.excuse(|ours| ours.belongs_to(failure_scope));
        for (key, port) in names.decline(failure_scope) {
            decline(&key, port);
        }
    }

    pub fn hold_name(&self, key: StreamKey) {
        self.names.lock().hold_name(key);
    }

    pub fn release_name(&self, key: &StreamKey) {
        self.names.lock().release_name(key);
    }

    /// The names in use that `are_wanted`, in words and sorted.
    pub fn held_names(&self, are_wanted: impl Fn(&StreamKey) -> bool) -> Vec<String> {
        let names = self.names.lock();
        let wanted = names.held().filter(|key| are_wanted(key));
        let mut held: Vec<_> = wanted.map(ToString::to_string).collect();
        held.sort();
        held
    }

    #[cfg(all(test, not(dash_loom)))]
    pub fn known_names(&self) -> usize {
        self.names.lock().count()
    }

    pub fn take_step(&self, key: &StreamKey, from: Port, seq: u64) -> Option<Packet> {
        self.names.lock().take(key, from, seq)
    }

    /// Whether some step of collective `seq` that waits here `is_enough`.
    pub fn peek_at_steps(
        &self,
        key: &StreamKey,
        seq: u64,
        is_enough: impl FnMut(&[u8]) -> bool,
    ) -> bool {
        self.names.lock().peek(key, seq).any(is_enough)
    }

    /// Why collective `seq` cannot finish, as far as the peers' end markers tell.
    pub fn status_of_call(
        &self,
        key: &StreamKey,
        team: &Members,
        seq: u64,
        awaited: Option<Port>,
        now: Moment,
    ) -> WaitStatus {
        let Some((unit, end)) = self.names.lock().ended(key, seq, awaited) else {
            return WaitStatus::Clear;
        };
        match end.cause {
            Some(cause) => WaitStatus::Lost(cause),
            None => self.explain_end(unit, end.since, team, now),
        }
    }

    /// The fewest collectives that a peer is known to have begun on the stream before it ended it.
    pub fn fewest_begun(&self, key: &StreamKey) -> Option<u64> {
        self.names.lock().fewest_begun(key)
    }

    /// The epilogues that still await a peer's end marker, each with that peer.
    pub fn unanswered_epilogues(&self) -> Vec<(usize, Arc<OwnEpilogue>)> {
        self.names.lock().unanswered()
    }

    /// The first mismatch that end markers have shown, and that no death explains.
    pub fn mismatch_of_epilogues(&self) -> Option<Error> {
        let mismatches: Vec<_> = self.names.lock().mismatches().cloned().collect();
        let mut unexplained = mismatches.into_iter();
        let (_, error) = unexplained.find(|(ours, _)| !self.is_disturbed(&ours.team))?;
        Some(error)
    }
}
