//! Random XOR updates of a table, as in HPC Challenge's RandomAccess.

use dash::{Context, Result};
use mpi::collective::SystemOperation;
use mpi::datatype::{Partition, PartitionMut};
use mpi::point_to_point::send_receive_into;
use mpi::traits::{Communicator, CommunicatorCollectives, Equivalence};

use super::data::{LARGE, array, block};
use crate::job::Job;
use crate::timing::{Timer, repeat, time_fastest};

/// The updates that a rank may hold back: one operation of these rows.
const ROUND: usize = 1024;

/// One rank's updates, and the XOR of all so far.
struct Stream {
    random: fastrand::Rng,
    drawn: u64,
}

impl Stream {
    fn new(rank: usize) -> Self {
        Stream {
            random: fastrand::Rng::with_seed(rank as u64),
            drawn: 0,
        }
    }

    fn round(&mut self) -> impl Iterator<Item = (usize, u64)> {
        (0..ROUND).map(|_| {
            let word = self.random.u64(..);
            self.drawn ^= word;
            (word as usize % LARGE, word)
        })
    }

    /// Over all ranks this XORs to zero, unless an update was lost or doubled.
    fn residue(&self, table: &[u64], first: usize) -> u64 {
        // An update's low bits are its index, so one that strayed shows.
        assert!(
            table
                .iter()
                .zip(first..)
                .all(|(&word, i)| [0, i].contains(&(word as usize % LARGE)))
        );
        table.iter().fold(self.drawn, |all, word| all ^ word)
    }
}

pub fn gups(ctx: &Context, timer: Timer<'_>) -> Result<()> {
    let (unit, units) = (ctx.team().unit(), ctx.team().size());
    let mut table = array(ctx, "table", LARGE, |_| 0u64)?;
    let mut stream = Stream::new(unit);
    timer(&mut |count| {
        // The phase's exit counts, as it completes the updates.
        repeat(1, || {
            table.mailbox(
                ctx,
                |element, _, word, _| {
                    *element ^= word;
                    Ok(())
                },
                |mail| {
                    (0..count).try_for_each(|_| {
                        stream
                            .round()
                            .try_for_each(|(index, word)| mail.send(index, &word))?;
                        mail.flush()
                    })
                },
            )
        })
    })?;
    assert_eq!(
        ctx.all_reduce(
            stream.residue(table.local(), unit * LARGE / units),
            |a, b| a ^ b
        )?,
        0
    );
    Ok(())
}

#[derive(Clone, Copy)]
enum Exchange {
    /// The counts, and then the buckets.
    AllToAll,
    /// To the one other rank, which learns the count from the message.
    OneMessage,
}

pub fn gups_by_hand(job: &Job, timer: Timer<'_>) -> Result<()> {
    let (mut table, ranks) = (block(job, LARGE, |_| 0u64), job.size());
    let (table, mut stream) = (&mut *table, Stream::new(job.rank()));
    let (owner_shift, offset_mask) = (table.len().ilog2(), table.len() - 1);
    // Each rank's bucket has room for a whole round.
    let starts: Vec<_> = (0..ranks).map(|rank| (rank * ROUND) as i32).collect();
    let (mut outgoing, mut incoming) = (vec![0u64; ranks * ROUND], vec![0u64; ranks * ROUND]);
    let (mut sent, mut received) = (vec![0i32; ranks], vec![0i32; ranks]);

    let (me, other) = (job.rank(), job.world.process_at_rank(1 - job.rank() as i32));
    let mut apply = |words: &[u64]| {
        words
            .iter()
            .for_each(|&word| table[word as usize & offset_mask] ^= word)
    };
    time_fastest(
        job,
        timer,
        &[Exchange::AllToAll, Exchange::OneMessage],
        |exchange| {
            sent.fill(0);
            for (index, word) in stream.round() {
                let owner = index >> owner_shift;
                outgoing[owner * ROUND + sent[owner] as usize] = word;
                sent[owner] += 1;
            }
            match exchange {
                Exchange::AllToAll => {
                    job.world.all_to_all_into(&sent, &mut received);
                    job.world.all_to_all_varcount_into(
                        &Partition::new(&outgoing, &sent[..], &starts[..]),
                        &mut PartitionMut::new(&mut incoming, &received[..], &starts[..]),
                    );
                    incoming
                        .chunks(ROUND)
                        .zip(&received)
                        .for_each(|(bucket, &len)| apply(&bucket[..len as usize]));
                }
                Exchange::OneMessage => {
                    let bucket = |rank: usize| &outgoing[rank * ROUND..][..sent[rank] as usize];
                    let status =
                        send_receive_into(bucket(1 - me), &other, &mut incoming[..], &other);
                    apply(bucket(me));
                    apply(&incoming[..status.count(u64::equivalent_datatype()) as usize]);
                }
            }
        },
    )?;
    assert_eq!(
        job.all_reduce(
            stream.residue(table, job.block(LARGE).start),
            SystemOperation::bitwise_xor()
        ),
        0
    );
    Ok(())
}
