//! Operands whose layouts differ: zips, copies and reductions against a serial reference.

use dash::{
    Array, Axis, Border, Context, Distribution, Error, ErrorKind, Matrix, NArray, Output, Padded,
    Pattern, Result,
};
use fastrand::Rng;

use crate::harness::Case;
use crate::support::{fails, fails_everywhere};

pub const CASES: &[Case] = &[
    case!(boxes_are_copied_between_any_patterns, units = [1, 2, 3, 6]),
    case!(long_axes_are_copied_in_rounds, units = [2, 3]),
    case!(a_zip_brings_inputs_of_any_pattern, units = [1, 3, 4]),
    case!(taps_travel_to_a_plain_matrix, units = [3, 6, 7]),
    case!(a_failing_zip_gives_its_earliest_error, units = [1, 3]),
    case!(cyclic_rows_keep_their_order, units = [2, 3]),
    case!(a_padded_array_has_phases, units = [1, 4]),
    case!(corners_can_be_left_out, units = [4]),
    case!(large_elements_are_written_in_place, units = [2]),
];

fn random_pattern<const N: usize>(
    rng: &mut Rng,
    shape: [usize; N],
    units: usize,
) -> Result<Pattern<N>> {
    let mut grid = Pattern::new([1; N], Distribution::Blocked, units)?.grid();
    rng.shuffle(&mut grid);
    let mut axes = Vec::new();
    for (len, parts) in shape.into_iter().zip(grid) {
        axes.push(match rng.usize(..5) {
            0 => Axis::new(len, Distribution::Blocked, parts)?,
            1 => Axis::new(len, Distribution::Balanced, parts)?,
            2 => Axis::new(len, Distribution::Cyclic, parts)?,
            3 => Axis::new(len, Distribution::BlockCyclic(rng.usize(2..12)), parts)?,
            _ => {
                let mut sizes = vec![0; parts];
                sizes[rng.usize(..parts)] += len / 3;
                sizes[rng.usize(..parts)] += len - len / 3;
                Axis::irregular(&sizes)?
            }
        });
    }
    Pattern::from_axes(axes.try_into().expect("there is one for each axis"))
}

fn random_matrix(
    ctx: &Context,
    rng: &mut Rng,
    id: &str,
    shape: [usize; 2],
) -> Result<Matrix<usize>> {
    let pattern = random_pattern(rng, shape, ctx.team().size())?;
    let mut matrix = Matrix::with_pattern(ctx.team(), id, pattern)?;
    dash::generate(ctx, &mut matrix, label)?;
    Ok(matrix)
}

fn label([i, j]: [usize; 2]) -> usize {
    1 + 1000 * i + j
}

fn boxes_are_copied_between_any_patterns(ctx: &Context) -> Result<()> {
    for seed in 0..120 {
        let rng = &mut Rng::with_seed(seed);
        let [rows, columns] = [rng.usize(1..9), rng.usize(1..90)];
        let [top, left, skipped] = [rng.usize(..5), rng.usize(..20), rng.usize(..20)];
        let source = random_matrix(ctx, rng, "source", [top + rows, left + columns + 3])?;
        // The target has a further axis, of which one plane is chosen.
        let pattern = random_pattern(rng, [rows, 3, skipped + columns], ctx.team().size())?;
        let mut target = NArray::<usize, 3>::with_pattern(ctx.team(), "target", pattern)?;
        dash::copy(
            ctx,
            &source.slice((top.., left..left + columns)),
            &mut target.slice_mut((.., 1..2, skipped..)),
        )?;
        for ([i, plane, j], &found) in target.local_indices().zip(target.local()) {
            let is_copied = plane == 1 && j >= skipped;
            let expected = if is_copied {
                label([top + i, left + j - skipped])
            } else {
                0
            };
            assert_eq!(found, expected, "seed {seed}: {source:?} to {target:?}");
        }
    }
    Ok(())
}

fn long_axes_are_copied_in_rounds(ctx: &Context) -> Result<()> {
    use Distribution::{BlockCyclic, Blocked, Cyclic};
    let len = 200_003;
    let array =
        |id, distribution| Array::<u32>::with_distribution(ctx.team(), id, len, distribution);
    let pairs = [
        (Blocked, Cyclic),
        (BlockCyclic(7), Blocked),
        (Cyclic, BlockCyclic(1000)),
        (BlockCyclic(30_000), BlockCyclic(2)),
        (BlockCyclic(11), BlockCyclic(13)),
    ];
    for (from, to) in pairs {
        let mut source = array("source", from)?;
        let mut target = array("target", to)?;
        dash::generate(ctx, &mut source, |i| i as u32)?;
        dash::copy(ctx, &source.slice(5..), &mut target.slice_mut(..len - 5))?;
        let expected = |i| if i < len - 5 { i as u32 + 5 } else { 0 };
        assert!(
            target
                .local_indices()
                .map(expected)
                .eq(target.local().iter().copied()),
            "{from:?} to {to:?}"
        );

        // A zip's inputs come in batches too.
        let differing =
            |(i, source, target)| usize::from(source != i as u32 || target != expected(i));
        let operands = (dash::indices(&target), &source, &target);
        assert_eq!(
            dash::zip_reduce(ctx, operands, 0, differing, |a, b| a + b)?,
            0
        );
    }
    Ok(())
}

fn a_zip_brings_inputs_of_any_pattern(ctx: &Context) -> Result<()> {
    for seed in 0..60 {
        let rng = &mut Rng::with_seed(seed);
        let shape @ [rows, columns] = [rng.usize(1..20), rng.usize(1..40)];
        let a = random_matrix(ctx, rng, "a", shape)?;
        let b = random_matrix(ctx, rng, "b", [rows + 2, columns + 3])?;
        let mut out = random_matrix(ctx, rng, "out", shape)?;
        let shifted = b.slice([2.., 3..]);
        let operands = (dash::indices(&shifted), &a, &mut out, &shifted);
        dash::zip(ctx, operands, |(index, a, out, b)| {
            assert_eq!((label(index), a), (b, *out), "seed {seed}");
            *out = b - a;
        })?;
        assert!(
            out.local().iter().all(|&found| found == 2003),
            "seed {seed}"
        );

        let total = dash::zip_reduce(ctx, (&shifted, &a), 0, |(b, a)| b - a, |x, y| x + y)?;
        assert_eq!(total, 2003 * rows * columns, "seed {seed}");
    }
    Ok(())
}

fn taps_travel_to_a_plain_matrix(ctx: &Context) -> Result<()> {
    let team = ctx.team();
    let pattern = Pattern::balanced([64, 64], team.size())?;
    let mut u = Padded::new(team, "u", pattern, [1, 1], Border::Periodic)?;
    let mut out = Matrix::<[usize; 2]>::new(team, "out", [64, 64])?;
    dash::generate(ctx, &mut u, label)?;
    let taps = u.exchange(ctx)?.taps([[-1, -1], [1, 0]]);
    dash::zip(ctx, (taps, Output(&mut out)), |(taps, out)| *out = taps)?;
    for ([i, j], &found) in out.local_indices().zip(out.local()) {
        assert_eq!(
            found,
            [
                label([(i + 63) % 64, (j + 63) % 64]),
                label([(i + 1) % 64, j])
            ]
        );
    }
    Ok(())
}

fn a_failing_zip_gives_its_earliest_error(ctx: &Context) -> Result<()> {
    let len = 300_000;
    let mut source = Array::<u32>::new(ctx.team(), "source", len)?;
    let mut out = Array::<u32>::with_distribution(ctx.team(), "out", len, Distribution::Cyclic)?;
    dash::generate(ctx, &mut source, |i| i as u32)?;
    // Both are unit 0's, and the later one is in an earlier batch.
    let outcome = dash::try_zip(ctx, (&source, &mut out), |(value, out)| {
        if value == 99_999 || value == 200_001 {
            return Err(Error::other(format!("bad {value}")));
        }
        *out = value;
        Ok(())
    });
    let kind = if ctx.team().unit() == 0 {
        ErrorKind::Other
    } else {
        ErrorKind::PeerFailed
    };
    fails(outcome, kind, &["bad 99999"]);
    assert_eq!(dash::mismatch(ctx, &out, &source)?, Some(99_999));
    Ok(())
}

fn cyclic_rows_keep_their_order(ctx: &Context) -> Result<()> {
    // Associative, but right only for neighbouring stretches in order.
    let join = |a: [u32; 2], b: [u32; 2]| if a[1] == b[0] { [a[0], b[1]] } else { [1, 0] };
    for shape @ [_, columns] in [[5, 7], [300, 701], [9, 2]] {
        let distribution = [Distribution::Whole, Distribution::Cyclic];
        let mut a = Matrix::with_distribution(ctx.team(), "a", shape, distribution)?;
        let mut sums = Matrix::with_distribution(ctx.team(), "sums", shape, distribution)?;
        let position = |[i, j]: [usize; 2]| (i * columns + j) as u32;
        dash::generate(ctx, &mut a, |index| [position(index), position(index) + 1])?;
        assert_eq!(dash::reduce(ctx, &a, [0, 0], join)?, [0, a.len() as u32]);
        dash::inclusive_scan(ctx, &a, &mut sums, join)?;
        let expected = sums.local_indices().map(|index| [0, position(index) + 1]);
        assert!(expected.eq(sums.local().iter().copied()));
    }
    Ok(())
}

fn a_padded_array_has_phases(ctx: &Context) -> Result<()> {
    let team = ctx.team();
    let pattern = Pattern::balanced([5, 7], team.size())?;
    let mut u = Padded::<u64, 2>::new(team, "u", pattern, [2, 1], Border::Fixed(9))?;
    dash::generate(ctx, &mut u, |index| label(index) as u64)?;
    u.exchange(ctx)?;
    let all = u.to_vec(ctx)?;
    u.read(ctx, |h| {
        assert_eq!(h.get_range(..)?, all);
        assert_eq!(h.iter().collect::<Result<Vec<_>>>()?, all);
        assert_eq!(h.gather(&[[4, 6], [0, 0]])?, [4007, 1]);
        Result::Ok(())
    })?;
    u.share(ctx, |h| {
        h.aggregate(dash::Op::Add, |adds| adds.push([0, 6], 10))?;
        h.put_range((4.., ..), &[0; 7])
    })?;
    assert_eq!(dash::sum(ctx, &u.row(4))?, 0);
    assert_eq!(
        dash::collect(ctx, &u.column(6))?[..2],
        [7 + 10 * team.size() as u64, 1007]
    );
    let u = u.exchange(ctx)?;
    assert!(
        u.bounds()[0].start >= 0
            || u.row([-1, u.bounds()[1].start])
                .iter()
                .all(|&cell| cell == 9)
    );

    let line = Pattern::balanced([16], team.size())?;
    let mut line = Padded::<usize, 1>::new(team, "line", line, [3], Border::Mirror)?;
    dash::generate(ctx, &mut line, |[i]| i)?;
    assert_eq!(line.read(ctx, |h| h.gather(&[[15], [0], [6]]))?, [15, 0, 6]);
    Ok(())
}

fn corners_can_be_left_out(ctx: &Context) -> Result<()> {
    let pattern = Pattern::with_grid([4, 4], Distribution::Blocked, [2, 2])?;
    let mut u = Padded::without_corners(ctx.team(), "u", pattern, [1, 1], Border::Periodic)?;
    dash::generate(ctx, &mut u, label)?;
    let invalid = ErrorKind::InvalidArgument;
    fails_everywhere(
        ctx,
        u.add_back(ctx, |_| ()),
        invalid,
        &["\"u\" has no corners"],
    )?;
    let u = u.exchange(ctx)?;
    if ctx.team().unit() == 0 {
        assert_eq!(
            [[-1, 0], [1, 2], [2, 2]].map(|index| u.get(index)),
            [Some(3001), Some(1003), None]
        );
    }
    let diagonal = dash::zip(ctx, u.taps([[1, 1]]), |_| ());
    fails_everywhere(ctx, diagonal, invalid, &["a diagonal tap", "Padded::new"])
}

fn large_elements_are_written_in_place(ctx: &Context) -> Result<()> {
    let mut a = Array::<[u64; 32]>::new(ctx.team(), "a", 1000)?;
    let storage = a.local().as_ptr_range();
    let addresses = storage.start.addr()..storage.end.addr();
    dash::zip(ctx, (dash::indices(&a), &mut a), |(i, element)| {
        assert!(addresses.contains(&element.as_ptr().addr()));
        element[31] = i as u64;
    })?;
    assert!(
        a.local_indices()
            .zip(a.local())
            .all(|(i, element)| element[31] == i as u64)
    );
    Ok(())
}
