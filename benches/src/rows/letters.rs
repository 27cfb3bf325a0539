//! A message there and back.

use dash::{Context, Result};
use mpi::traits::{Communicator, Destination, Source};

use crate::job::Job;
use crate::pages::Pages;
use crate::timing::{Timer, repeat};

/// The second rank counts the trips in the last word, and the first checks that.
fn play(
    timer: Timer<'_>,
    rank: usize,
    len: usize,
    send: impl Fn(&[u64]) -> Result<()>,
    receive: impl Fn(&mut [u64]) -> Result<()>,
) -> Result<()> {
    let mut ball = Pages::new(len, |_| 0);
    timer(&mut |count| {
        repeat(count, || {
            let before = ball[len - 1];
            if rank == 0 {
                send(&ball)?;
                receive(&mut ball)?;
                assert_eq!(ball[len - 1], before + 1);
                return Ok(());
            }
            receive(&mut ball)?;
            ball[len - 1] += 1;
            send(&ball)
        })
    })
}

pub fn ping_pong(ctx: &Context, timer: Timer<'_>, len: usize) -> Result<()> {
    let team = ctx.team();
    let other = 1 - team.unit();
    let send = |ball: &[u64]| team.send(other, "ball", ball);
    let receive = |ball: &mut [u64]| team.receive_into(other, "ball", ball);
    play(timer, team.unit(), len, send, receive)
}

pub fn ping_pong_by_hand(job: &Job, timer: Timer<'_>, len: usize) -> Result<()> {
    let other = job.world.process_at_rank(1 - job.rank() as i32);
    let send = |ball: &[u64]| {
        other.send(ball);
        Ok(())
    };
    let receive = |ball: &mut [u64]| {
        other.receive_into(ball);
        Ok(())
    };
    play(timer, job.rank(), len, send, receive)
}
