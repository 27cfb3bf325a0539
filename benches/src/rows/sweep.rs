//! The four common collectives, by size. One loop times and checks both sides.

use super::buckets::RANKS;
use dash::{Context, Result};
use mpi::datatype::{Partition, PartitionMut};
use mpi::traits::CommunicatorCollectives;

use crate::job::Job;
use crate::pages::Pages;
use crate::raw::Direct;
use crate::timing::{Timer, repeat};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    AllReduce,
    Broadcast,
    AllGather,
    AllToAll,
}

pub const KINDS: [(&str, Kind); 4] = [
    ("allreduce", Kind::AllReduce),
    ("broadcast", Kind::Broadcast),
    ("allgather", Kind::AllGather),
    ("alltoall", Kind::AllToAll),
];

/// `len` is MPI's count: in an all-gather or an all-to-all, what one rank gets from one other.
pub fn collective(ctx: &Context, timer: Timer<'_>, kind: Kind, len: usize) -> Result<()> {
    time(
        timer,
        kind,
        len,
        [ctx.team().unit(), ctx.team().size()],
        |root, send, receive| match kind {
            Kind::AllReduce => ctx.all_reduce_slice(receive, |a, b| a + b),
            Kind::Broadcast => ctx.broadcast_slice(root, receive),
            Kind::AllGather => ctx.all_gather_into(send, receive),
            Kind::AllToAll => ctx.all_to_all_into(send, receive),
        },
    )
}

pub fn collective_by_hand(job: &Job, timer: Timer<'_>, kind: Kind, len: usize) -> Result<()> {
    let mpi = Direct::new(&job.world);
    time(
        timer,
        kind,
        len,
        [job.rank(), job.size()],
        |root, send, receive| {
            match kind {
                Kind::AllReduce => mpi.sum_in_place(receive),
                Kind::Broadcast => mpi.broadcast(root, receive),
                Kind::AllGather => mpi.all_gather(send, receive),
                Kind::AllToAll => mpi.all_to_all(send, receive),
            }
            Ok(())
        },
    )
}

/// A collective whose parts may have any lengths. Here all have `len`, which no receiver knows.
pub fn varying(ctx: &Context, timer: Timer<'_>, kind: Kind, len: usize) -> Result<()> {
    let counts = vec![len; ctx.team().size()];
    time_varying(
        timer,
        kind,
        len,
        [ctx.team().unit(), counts.len()],
        |send, receive| match kind {
            Kind::AllGather => ctx.all_gather_varying_into(send, receive).map(drop),
            _ => ctx
                .all_to_all_varying_into(send, &counts, receive)
                .map(drop),
        },
    )
}

pub fn varying_by_hand(job: &Job, timer: Timer<'_>, kind: Kind, len: usize) -> Result<()> {
    let world = &job.world;
    let sent = [len as i32; RANKS];
    let starts_of = |counts: [i32; RANKS]| [0, counts[0]];
    time_varying(timer, kind, len, [job.rank(), RANKS], |send, receive| {
        let mut counts = [0; RANKS];
        match kind {
            Kind::AllGather => world.all_gather_into(&sent[0], &mut counts[..]),
            _ => world.all_to_all_into(&sent[..], &mut counts[..]),
        }
        receive.resize(counts.iter().sum::<i32>() as usize, 0.0);
        let mut room = PartitionMut::new(&mut receive[..], counts, starts_of(counts));
        match kind {
            Kind::AllGather => world.all_gather_varcount_into(send, &mut room),
            _ => world
                .all_to_all_varcount_into(&Partition::new(send, sent, starts_of(sent)), &mut room),
        }
        Ok(())
    })
}

fn time_varying(
    timer: Timer<'_>,
    kind: Kind,
    len: usize,
    [me, ranks]: [usize; 2],
    call: impl Fn(&[f64], &mut Vec<f64>) -> Result<()>,
) -> Result<()> {
    let (parts, own_part) = if kind == Kind::AllGather {
        (1, 0)
    } else {
        (ranks, me)
    };
    let value = |rank: usize, offset: usize| (offset * ranks + rank) as f64;
    let send = Pages::new(parts * len, |offset| value(me, offset));
    let mut receive = Vec::new();
    timer(&mut |count| repeat(count, || call(&send, &mut receive)))?;
    let expected = (0..ranks * len).map(|n| value(n / len, own_part * len + n % len));
    assert!(expected.eq(receive));
    Ok(())
}

/// The root of a broadcast rotates. From one root MPI's calls would run ahead of the receiver, and
/// the loop would time the gap between two broadcasts and not the completion of one.
fn time(
    timer: Timer<'_>,
    kind: Kind,
    len: usize,
    [me, ranks]: [usize; 2],
    call: impl Fn(usize, &[f64], &mut [f64]) -> Result<()>,
) -> Result<()> {
    let (sent, received) = match kind {
        Kind::AllReduce | Kind::Broadcast => (0, 1),
        Kind::AllGather => (1, ranks),
        Kind::AllToAll => (ranks, ranks),
    };
    let (mut send, mut receive) = (
        Pages::new(sent * len, |_| 1.0),
        Pages::new(received * len, |_| 1.0),
    );
    let (send, receive) = (&mut *send, &mut *receive);
    let (mut round, mut root) = (0, 0);

    // Gives the `watched` elements of each part new values, and checks those of the result.
    let mut once = |watched: std::ops::Range<usize>| {
        (round, root) = (round + 1, if root + 1 == ranks { 0 } else { root + 1 });
        let value = |rank: usize, offset: usize| ((round + offset) * ranks + rank) as f64;
        for i in watched.clone() {
            (0..sent).for_each(|part| send[part * len + i] = value(me, part * len + i));
            if sent == 0 {
                receive[i] = value(me, i);
            }
        }
        call(root, send, receive)?;
        for i in watched {
            assert!(match kind {
                Kind::AllReduce => receive[i] == (0..ranks).map(|rank| value(rank, i)).sum(),
                Kind::Broadcast => receive[i] == value(root, i),
                Kind::AllGather => (0..ranks).all(|rank| receive[rank * len + i] == value(rank, i)),
                Kind::AllToAll =>
                    (0..ranks).all(|rank| receive[rank * len + i] == value(rank, me * len + i)),
            });
        }
        Ok(())
    };
    timer(&mut |count| repeat(count, || once(len - 1..len)))?;
    (0..ranks).try_for_each(|_| once(0..len))
}
