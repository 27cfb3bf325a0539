//! The heap, the segment table, and how much of them MPI gets to see.

use std::ops::Range;

use dash::{Array, Context, ErrorKind, Result, SharedArray};
use dash_system_tests::Lane;

use crate::harness::Case;
use crate::support::{fails, fails_everywhere, on_threads};

pub const CASES: &[Case] = &[
    case!(
        ids_are_reused,
        units = [2],
        on = [InProcess, InProcessNodes, OneHost]
    ),
    case!(a_full_table_is_an_error, units = [2], on = [InProcess]),
    case!(three_thousand_arrays, units = [2, 3]),
    case!(allocations_are_disjoint, units = [1, 2]),
    case!(
        pages_are_committed_only_if_asked,
        units = [2],
        env = [("DASH_HUGE_PAGES", "off")],
        on = [OneHost]
    ),
    case!(
        huge_pages_are_zero_and_spare_the_node,
        units = [2],
        env = [("DASH_HUGE_PAGES", "on")],
        on = [OneHost]
    ),
    case!(
        a_core_file_gets_only_the_units_own_arrays,
        units = [4],
        on = [OneHost]
    ),
    job!(
        a_small_dev_shm_is_enough,
        on = [OneHost],
        needs = namespaces
    ),
    program!(use_256_mib),
    job!(long_reductions_reuse_their_buffers, on = [TwoHosts]),
    program!(reduce_80_then_800_mb),
];

/// The addresses of the node's heaps that the kernel would write to this process's core file.
fn heaps_in_core_file() -> Result<Vec<Range<usize>>> {
    let mut dumped = Vec::new();
    let mut heap = None;
    for line in std::fs::read_to_string("/proc/self/smaps")?.lines() {
        if line.contains("memfd:dash-heap") {
            let mut bounds = line
                .split(['-', ' '])
                .map(|bound| usize::from_str_radix(bound, 16).unwrap());
            heap = Some(bounds.next().unwrap()..bounds.next().unwrap());
        } else if let Some(flags) = line.strip_prefix("VmFlags:") {
            dumped.extend(heap.take().filter(|_| !flags.contains(" dd")));
        }
    }
    Ok(dumped)
}

fn a_core_file_gets_only_the_units_own_arrays(ctx: &Context) -> Result<()> {
    const MIB: usize = 1 << 20;
    let team = ctx.team();
    let dumped_mib = || {
        Result::Ok(
            heaps_in_core_file()?
                .iter()
                .map(|range| range.len())
                .sum::<usize>()
                / MIB,
        )
    };
    // Other cases may have run in this job.
    let before = dumped_mib()?;
    // Small and large arrays take each other's place in turn.
    for (round, len) in [100, 66 * MIB, 100, 3 * MIB, MIB, 66 * MIB]
        .into_iter()
        .enumerate()
    {
        let array = Array::<u8>::new(team, round, len * team.size())?;
        array.read(ctx, |h| {
            (0..team.size()).try_for_each(|unit| h.get(unit * len).map(drop))
        })?;
        let own = array.local().as_ptr_range();
        let overlap = |range: Range<usize>| {
            range
                .end
                .min(own.end.addr())
                .saturating_sub(range.start.max(own.start.addr()))
        };
        assert_eq!(
            heaps_in_core_file()?
                .into_iter()
                .map(overlap)
                .sum::<usize>(),
            len
        );
        assert!(
            dumped_mib()? <= before + len / MIB + 8,
            "{} MiB for {len} bytes",
            dumped_mib()?
        );
    }
    assert!(dumped_mib()? <= before + 8);
    Ok(())
}

fn ids_are_reused(ctx: &Context) -> Result<()> {
    let mut anchor = Array::<u64>::new(ctx.team(), "anchor", 10)?;
    dash::fill(ctx, &mut anchor, 3)?;
    let stale = SharedArray::<u64>::new(ctx.team(), "gone", 10)?.ptr(0)?;
    for round in 0..70_000 {
        let mut a = Array::<u64>::new(ctx.team(), round, 10)?;
        a.local_mut().fill(round);
        if round % 1000 == 999 {
            fails(
                SharedArray::open(ctx.team(), stale).and_then(|gone| gone.get(0)),
                ErrorKind::StalePointer,
                &[],
            );
        }
    }
    assert_eq!(anchor.read(ctx, |h| h.get_range(..))?, [3; 10]);
    Ok(())
}

fn a_full_table_is_an_error(ctx: &Context) -> Result<()> {
    let team = ctx.split(0, 0)?;
    let mut arrays = (0..65_536)
        .map(|i| Array::<u8>::new(&team, i, 2))
        .collect::<Result<Vec<_>>>()?;
    fails_everywhere(
        ctx,
        Array::<u8>::new(&team, "extra", 2),
        ErrorKind::Exhausted,
        &["extra", "65"],
    )?;
    // A search needs no segment.
    assert_eq!(
        dash::find_if(&team.context("search")?, &arrays[0], |&x| x == 0)?,
        Some(0)
    );
    arrays.swap_remove(7);
    Array::<u8>::new(&team, "extra", 2).map(drop)
}

fn three_thousand_arrays(ctx: &Context) -> Result<()> {
    let mut arrays = (0..3000)
        .map(|i| Array::<usize>::new(ctx.team(), i, 1 + i))
        .collect::<Result<Vec<_>>>()?;
    for (i, array) in arrays.iter_mut().enumerate() {
        array.local_mut().fill(i);
    }
    for (i, array) in arrays.iter().enumerate() {
        assert!(array.local().iter().all(|&x| x == i));
        if i % 100 == 99 {
            assert_eq!(array.read(ctx, |h| h.get_range(..))?, vec![i; i + 1]);
        }
    }
    assert!(ctx.team().counters().attachments <= 32);
    Ok(())
}

fn allocations_are_disjoint(ctx: &Context) -> Result<()> {
    let team = ctx.team();
    let before = team.counters().heap_bytes;
    let allocate =
        |id: (usize, usize), bytes: usize| Array::<u8>::new(team, id, bytes * team.size());
    let mut arrays = vec![allocate((8, 0), 12)?, allocate((8, 1), 12)?];
    let threads = on_threads(8, |t| {
        (1..=257)
            .map(|bytes| allocate((t, bytes), bytes))
            .collect::<Result<Vec<_>>>()
    })?;
    arrays.extend(threads.into_iter().flatten());
    arrays.push(allocate((8, 2), 17 << 20)?);
    let mut spans: Vec<_> = arrays
        .iter()
        .map(|array| array.local().as_ptr_range())
        .collect();
    spans.sort_by_key(|span| span.start);
    assert!(spans.windows(2).all(|pair| pair[0].end <= pair[1].start));
    assert!(team.counters().heap_bytes > before + (17 << 20));
    drop(arrays);
    assert!(team.counters().heap_bytes <= before);
    Ok(())
}

pub fn shared_kib() -> usize {
    crate::support::status_bytes("RssShmem") >> 10
}

fn pages_are_committed_only_if_asked(ctx: &Context) -> Result<()> {
    let before = shared_kib();
    let mut a = Array::<u8>::new(ctx.team(), "sparse", 128 << 20)?;
    assert!(shared_kib() < before + (4 << 10));
    a.local_mut()
        .iter_mut()
        .step_by(4096)
        .for_each(|byte| *byte = 1);
    assert!(shared_kib() > before + (60 << 10));
    Ok(())
}

fn huge_pages_are_zero_and_spare_the_node(ctx: &Context) -> Result<()> {
    let team = ctx.team();
    // Each unit's share fits the node, but not both.
    let too_long = team.info().memory_bytes as usize / 2 * 3;
    fails_everywhere(
        ctx,
        Array::<u8>::new(team, "too long", too_long),
        ErrorKind::OutOfMemory,
        &["together"],
    )?;
    let before = shared_kib();
    let sparse = SharedArray::<u8>::new_local(team, team.info().memory_bytes as usize / 5 * 2)?;
    assert!(shared_kib() < before + (4 << 10));
    drop(sparse);
    let (zeros, ones) = (vec![0u8; 9_000_000], vec![1u8; 9_000_000]);
    for _ in 0..2 {
        let mut a = Array::<u8>::new(team, "paged", 2 * zeros.len())?;
        assert!(a.local() == zeros);
        a.local_mut().copy_from_slice(&ones);
        assert!(a.read(ctx, |h| h.get_range(4_500_000..13_500_000))? == ones);
    }
    Ok(())
}

fn namespaces(lane: &Lane) -> std::result::Result<(), String> {
    lane.isolated().map(drop)
}

fn a_small_dev_shm_is_enough(lane: &Lane) {
    let lane = lane.isolated().expect("namespaces");
    lane.hosts().expect("isolated").limit_shared_memory(64);
    lane.program("memory::heap::use_256_mib")
        .ranks(2)
        .run()
        .assert_success();
}

fn use_256_mib() -> Result<()> {
    dash::run(|ctx| {
        let mut a = Array::<u64>::new(ctx.team(), "large", 1 << 25)?;
        dash::fill(ctx, &mut a, 1)?;
        assert_eq!(a.read(ctx, |h| h.gather(&[0, (1 << 25) - 1]))?, [1, 1]);
        assert_eq!(
            ctx.team().counters().far_requests,
            0,
            "the neighbour's memory is not mapped"
        );
        Ok(())
    })
}

fn long_reductions_reuse_their_buffers(lane: &Lane) {
    lane.program("memory::heap::reduce_80_then_800_mb")
        .ranks(2)
        .run()
        .assert_success();
}

fn reduce_80_then_800_mb() -> Result<()> {
    dash::run(|ctx| {
        let buffers_after = |bytes: usize| {
            // Wide elements, as this code is not optimised.
            let mut values = vec![[1 + ctx.team().unit() as u64; 125]; bytes / 1000];
            ctx.all_reduce_slice(&mut values, |a, mut b| {
                b[0] += a[0];
                b
            })?;
            let mut expected = [2; 125];
            expected[0] = 3;
            assert!(values.iter().all(|value| *value == expected));
            Result::Ok(ctx.team().counters().transport_buffers)
        };
        let (short, long) = (buffers_after(80_000_000)?, buffers_after(800_000_000)?);
        assert!(
            short > 0 && long == short,
            "{short} buffers for 80 MB, {long} for 800 MB"
        );
        Ok(())
    })
}
