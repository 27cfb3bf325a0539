//! Non-collective allocation, and global pointers that travel between units.

use dash::bytemuck::{Zeroable, cast};
use dash::{Context, Distribution, ErrorKind, GlobalPtr, Result, SharedArray};

use crate::harness::Case;
use crate::support::{fails, fails_everywhere, on_threads, pause};

pub const CASES: &[Case] = &[
    case!(threads_allocate_alone_and_send_pointers, units = [1, 3, 4]),
    case!(a_list_crosses_the_units, units = [1, 3, 4]),
    case!(a_pointer_reaches_to_the_end_of_its_part, units = [1, 3]),
    case!(a_stale_local_pointer_is_refused, units = [1, 3]),
    case!(a_stale_collective_pointer_is_refused, units = [1, 3]),
    case!(an_opened_array_never_touches_reused_memory, units = [1, 3]),
    case!(a_shared_array_outlives_its_owners_drop, units = [3]),
    case!(made_up_pointers_are_refused, units = [1, 3]),
    case!(bad_allocations_are_refused, units = [1, 3]),
];

fn threads_allocate_alone_and_send_pointers(ctx: &Context) -> Result<()> {
    let team = ctx.team();
    let work = |t| {
        let ctx = team.context(("sender", t))?;
        let len = |unit| 2 + 1000 * t + unit;
        let inbox = SharedArray::<usize>::new_local(team, len(team.unit()))?;
        for (unit, ptr) in ctx.all_gather(inbox.ptr(1)?)?.into_iter().enumerate() {
            let theirs = SharedArray::open(team, ptr)?;
            assert_eq!(
                (theirs.len(), theirs.owner(0), theirs.owner(theirs.len())),
                (len(unit) - 1, Some(unit), None)
            );
            theirs.accumulate(.., dash::Op::Add, &vec![t + 1; theirs.len()])?;
        }
        ctx.barrier()?;
        assert_eq!(inbox.get(0)?, 0);
        assert_eq!(
            inbox.get_range(1..)?,
            vec![(t + 1) * team.size(); inbox.len() - 1]
        );
        Ok(())
    };
    on_threads(4, work).map(drop)
}

/// Each node is a value and the two words of a pointer to the next node.
fn a_list_crosses_the_units(ctx: &Context) -> Result<()> {
    let team = ctx.team();
    let (mut head, mut mine) = (GlobalPtr::<[u64; 3]>::zeroed(), Vec::new());
    for value in 0..10 {
        let owner = value % team.size();
        if owner == team.unit() {
            let (node, [low, high]) = (SharedArray::new_local(team, 1)?, cast(head));
            node.put(0, [value as u64, low, high])?;
            head = node.ptr(0)?;
            mine.push(node);
        }
        head = ctx.broadcast(owner, head)?;
    }
    for expected in (0..10).rev() {
        let [value, low, high] = SharedArray::open(team, head)?.get(0)?;
        assert_eq!(value, expected);
        head = cast([low, high]);
    }
    ctx.barrier()
}

fn a_pointer_reaches_to_the_end_of_its_part(ctx: &Context) -> Result<()> {
    let team = ctx.team();
    let array = SharedArray::<usize>::with_distribution(team, "cyclic", 12, Distribution::Cyclic)?;
    array.put_range(.., &Vec::from_iter(0..12))?;
    for i in 0..12 {
        let rest = SharedArray::open(team, ctx.broadcast(0, array.ptr(i)?)?)?;
        assert_eq!(rest.owner(0), array.owner(i));
        assert!(
            rest.get_range(..)?
                .into_iter()
                .eq((i..12).step_by(team.size()))
        );
        assert_eq!(SharedArray::open(team, rest.ptr(0)?)?.get(0)?, i);
        fails(rest.get(rest.len()), ErrorKind::OutOfBounds, &[]);
    }
    Ok(())
}

fn a_stale_local_pointer_is_refused(ctx: &Context) -> Result<()> {
    let team = ctx.team();
    let stale = SharedArray::<u64>::new_local(team, 8)?.ptr(0)?;
    let successor = SharedArray::<u64>::new_local(team, 8)?;
    for ptr in ctx.all_gather(stale)? {
        fails(
            SharedArray::open(team, ptr).and_then(|gone| gone.put(0, 1)),
            ErrorKind::StalePointer,
            &[],
        );
    }
    ctx.barrier()?;
    assert_eq!(successor.get_range(..)?, [0; 8]);
    Ok(())
}

fn a_stale_collective_pointer_is_refused(ctx: &Context) -> Result<()> {
    let team = ctx.team();
    let stale = SharedArray::<u64>::new(team, "words", 9)?.ptr(8)?;
    ctx.barrier()?;
    let successor = SharedArray::<u64>::new(team, "words", 9)?;
    fails(
        SharedArray::open(team, stale).and_then(|gone| gone.put(0, 1)),
        ErrorKind::StalePointer,
        &[],
    );
    ctx.barrier()?;
    assert_eq!(successor.get_range(..)?, [0; 9]);
    Ok(())
}

/// The owner drops an array that others have open. Their writes may fail or go to the old memory,
/// but nowhere else.
fn an_opened_array_never_touches_reused_memory(ctx: &Context) -> Result<()> {
    let team = ctx.team();
    let mine = SharedArray::<u64>::new_local(team, 8)?;
    let opened = ctx
        .all_gather(mine.ptr(0)?)?
        .into_iter()
        .map(|ptr| SharedArray::open(team, ptr));
    let opened = opened.collect::<Result<Vec<_>>>()?;
    ctx.barrier()?;
    drop(mine);
    let successors = (0..20)
        .map(|_| SharedArray::<u64>::new_local(team, 8))
        .collect::<Result<Vec<_>>>()?;
    ctx.barrier()?;
    for error in opened
        .iter()
        .filter_map(|array| array.put_range(.., &[1; 8]).err())
    {
        assert_eq!(error.kind(), ErrorKind::StalePointer, "{error}");
    }
    ctx.barrier()?;
    successors
        .iter()
        .try_for_each(|array| array.get_range(..).map(|words| assert_eq!(words, [0; 8])))
}

fn a_shared_array_outlives_its_owners_drop(ctx: &Context) -> Result<()> {
    let team = ctx.team();
    let array = SharedArray::<u64>::new(team, "kept", 3)?;
    array.put(team.unit(), 5)?;
    let kept = (team.unit() == 0).then_some(array);
    ctx.barrier()?;
    pause(20);
    let other = SharedArray::<u64>::new(team, "other", 3)?;
    if let Some(array) = kept {
        assert_eq!([array.fetch_add(1, 1)?, array.fetch_add(2, 1)?], [5, 5]);
    }
    ctx.barrier()?;
    assert_eq!(other.get_range(..)?, [0; 3]);
    Ok(())
}

/// A pointer is plain data, so safe code can damage one. It must then open nothing, or stay inside
/// a live array.
fn made_up_pointers_are_refused(ctx: &Context) -> Result<()> {
    let team = ctx.team();
    let part = ctx.split(0, team.unit())?;
    assert!(SharedArray::open(&part, GlobalPtr::<u64>::zeroed()).is_err());
    let mine = SharedArray::<u64>::new_local(&part, 4)?;
    mine.put_range(.., &[u64::MAX; 4])?;
    for ptr in ctx.all_gather(mine.ptr(1)?)? {
        for bit in 0..128 {
            let damaged: GlobalPtr<u64> = cast(cast::<_, u128>(ptr) ^ 1 << bit);
            if let Ok(words) =
                SharedArray::open(&part, damaged).and_then(|array| array.get_range(..))
            {
                assert!(
                    words.len() <= 4 && words.iter().all(|&word| word == u64::MAX),
                    "bit {bit}: {words:?}"
                );
            }
        }
    }
    ctx.barrier()
}

fn bad_allocations_are_refused(ctx: &Context) -> Result<()> {
    let team = ctx.team();
    assert!(SharedArray::<u64>::new_local(team, 0)?.is_empty());
    assert!(SharedArray::<u64>::new_local(team, usize::MAX).is_err());
    fails(
        SharedArray::<u64>::new_local(team, 1 << 45),
        ErrorKind::OutOfMemory,
        &[],
    );

    let _first = SharedArray::<u64>::new(team, "twice", 4)?;
    fails(
        SharedArray::<u64>::new(team, "twice", 4),
        ErrorKind::DuplicateId,
        &["twice"],
    );
    if team.size() > 1 {
        let uneven = SharedArray::<u64>::new(team, "uneven", 10 + team.unit().min(1));
        fails_everywhere(ctx, uneven, ErrorKind::Mismatch, &["uneven", "10", "11"])?;
    }
    Ok(())
}
