//! The modelled network of a simulation: when a message arrives, in virtual time.

use std::time::Duration;

use crate::base::node_map::NodeMap;

/// The two numbers that describe a network.
#[derive(Clone, Copy, Debug)]
pub(crate) struct NetworkModel {
    pub latency: Duration,
    pub bytes_per_second: f64,
}

/// Each node has one link, on which what its units send to other nodes takes turns.
pub(crate) struct Links {
    model: NetworkModel,
    nodes: NodeMap,
    /// For each node, when its link has sent all that it has been given.
    free_at: parking_lot::Mutex<Vec<Duration>>,
}

impl Links {
    pub fn new(model: NetworkModel, nodes: NodeMap) -> Self {
        let free_at = vec![Duration::ZERO; nodes.node_count()].into();
        Links {
            model,
            nodes,
            free_at,
        }
    }

    /// Takes on a message that is sent `now`, and returns when it arrives.
    pub fn carry(&self, from: usize, to: usize, bytes: usize, now: Duration) -> Duration {
        let node = self.nodes.node_of(from);
        if node == self.nodes.node_of(to) {
            return now;
        }
        let sending = Duration::from_secs_f64(bytes as f64 / self.model.bytes_per_second);
        let free_at = &mut self.free_at.lock()[node];
        *free_at = now.max(*free_at) + sending;
        *free_at + self.model.latency
    }
}
