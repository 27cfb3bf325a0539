//! Tests that a put is complete on return, so that no later get can pass it.
//!
//! This cannot be a system test. Those are not optimised, and their stores to the stack push a put
//! out of the CPU's store buffer before the next get, with or without a fence.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use super::map::Piece;
use super::share::ShareAccess;
use super::shared::SharedSegment;

const PUTS: usize = 100_000;
/// The threads may not run at the same time in every round.
const ROUNDS: usize = 4;
/// The two counters lie in different cache lines.
const SPACING: usize = 16;

/// Two threads each count up in a word, and get the other's after each put. Returns the number of
/// puts for which the other thread has one such that neither saw the other.
fn puts_unseen_by_both(put: impl Fn(&ShareAccess<'_, usize>, usize, usize) + Sync) -> usize {
    let job = crate::run_in_process(1, |ctx| {
        let segment = SharedSegment::<usize>::new_local(ctx.team(), 2 * SPACING)?;
        let words = segment.access();
        let ready = AtomicUsize::new(0);
        let count_up = |me: usize| {
            let mut seen = vec![usize::MAX; PUTS];
            ready.fetch_add(1, SeqCst);
            while ready.load(SeqCst) < 2 {
                std::thread::yield_now();
            }
            for (earlier, seen) in seen.iter_mut().enumerate() {
                put(&words, me * SPACING, earlier + 1);
                *seen = words.get(0, (1 - me) * SPACING).unwrap();
            }
            seen
        };
        let (ours, theirs) = std::thread::scope(|scope| {
            let other = scope.spawn(|| count_up(1));
            (count_up(0), other.join().unwrap())
        });
        // A get that gives n has missed the other's put at place n, which must then have seen ours.
        let is_unseen = |&place: &usize| theirs.get(ours[place]).is_some_and(|&seen| seen <= place);
        Ok((0..PUTS).filter(is_unseen).count())
    });
    job.unwrap()[0]
}

#[test]
fn one_of_two_puts_is_seen() {
    for _ in 0..ROUNDS {
        let single =
            puts_unseen_by_both(|words, offset, value| words.put(0, offset, value).unwrap());
        assert_eq!(single, 0, "a get has passed a `put`");

        let in_pieces = puts_unseen_by_both(|words, offset, value| {
            let piece = Piece {
                unit: 0,
                offset,
                len: 1,
            };
            words.put_pieces([piece], &[value]).unwrap()
        });
        assert_eq!(in_pieces, 0, "a get has passed a `put_pieces`");
    }
}
