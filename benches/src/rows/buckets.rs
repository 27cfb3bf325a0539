//! What the baselines of irregular work share: a bucket for each rank, and `MPI_Alltoallv`.

use dash::Pod;
use mpi::datatype::{Partition, PartitionMut};
use mpi::traits::{CommunicatorCollectives, Equivalence};

use crate::job::Job;
use crate::pages::Pages;

/// The baselines try all at once, and rounds of these lengths, which stay in the cache.
pub const ROUNDS: [usize; 3] = [1 << 14, 1 << 17, usize::MAX];

/// The rows that use it have two ranks.
pub const RANKS: usize = 2;

pub struct Buckets<T> {
    /// Each rank's bucket has room for so many.
    room: usize,
    outgoing: Pages<T>,
    incoming: Pages<T>,
    sent: [i32; RANKS],
    received: [i32; RANKS],
}

impl<T: Pod + Equivalence> Buckets<T> {
    pub fn new(room: usize) -> Self {
        let buffer = || Pages::new(RANKS * room, |_| T::zeroed());
        Buckets {
            room,
            outgoing: buffer(),
            incoming: buffer(),
            sent: [0; RANKS],
            received: [0; RANKS],
        }
    }

    /// Replaces what the buckets hold by (rank, value) pairs.
    #[inline(always)]
    pub fn fill(&mut self, values: impl Iterator<Item = (usize, T)>) {
        let (mut ends, outgoing) = (
            self.starts().map(|start| start as usize),
            &mut *self.outgoing,
        );
        values.for_each(|(rank, value)| {
            outgoing[ends[rank]] = value;
            ends[rank] += 1;
        });
        self.sent = std::array::from_fn(|rank| (ends[rank] - rank * self.room) as i32);
    }

    /// Fills each bucket with the answers to what its rank has sent to `questions`, and exchanges
    /// them.
    #[inline(always)]
    pub fn answer<Q: Pod + Equivalence>(
        &mut self,
        job: &Job,
        questions: &Buckets<Q>,
        answer: impl Fn(Q) -> T,
    ) {
        for (bucket, asked) in self
            .outgoing
            .chunks_mut(self.room)
            .zip(questions.arrivals(job))
        {
            bucket
                .iter_mut()
                .zip(asked)
                .for_each(|(slot, &question)| *slot = answer(question));
        }
        (self.sent, self.received) = (questions.received, questions.sent);
        self.exchange_values(job);
    }

    pub fn exchange(&mut self, job: &Job) {
        job.world
            .all_to_all_into(&self.sent[..], &mut self.received[..]);
        self.exchange_values(job);
    }

    /// A rank's own bucket stays where it is.
    fn exchange_values(&mut self, job: &Job) {
        let (starts, mut sent, mut received) = (self.starts(), self.sent, self.received);
        (sent[job.rank()], received[job.rank()]) = (0, 0);
        job.world.all_to_all_varcount_into(
            &Partition::new(&*self.outgoing, &sent[..], &starts[..]),
            &mut PartitionMut::new(&mut *self.incoming, &received[..], &starts[..]),
        );
    }

    /// What each rank has sent to this one.
    pub fn arrivals(&self, job: &Job) -> [&[T]; RANKS] {
        std::array::from_fn(|rank| {
            let buffer = if rank == job.rank() {
                &self.outgoing
            } else {
                &self.incoming
            };
            &buffer[rank * self.room..][..self.received[rank] as usize]
        })
    }

    fn starts(&self) -> [i32; RANKS] {
        std::array::from_fn(|rank| (rank * self.room) as i32)
    }
}
