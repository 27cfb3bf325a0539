//! Padded arrays, their exchanges and the transfers between levels, against serial results.

use std::array::from_fn;

use dash::{
    Axis, Border, Context, Distribution, ErrorKind, Matrix, Output, Padded, Pattern, Result,
};
use fastrand::Rng;

use crate::harness::Case;
use crate::support::samples::position_of;
use crate::support::seeded::{block_pattern, for_seeds, indices};
use crate::support::{fails, fails_everywhere};

pub const CASES: &[Case] = &[
    case!(
        no_row_or_view_shows_a_cell_that_is_not_there,
        units = [1],
        on = [InProcess]
    ),
    case!(
        ghosts_mirror_their_owners,
        units = [1, 2, 4, 6],
        hosts = ["2,2,1:round-robin"]
    ),
    case!(
        levels_agree_with_loops,
        units = [1, 3, 4],
        env = [("DASH_THREADS", "2")]
    ),
    case!(fields_share_a_message, units = [2]),
    case!(deposits_have_the_same_bits_in_any_order, units = [3]),
    case!(mistakes_are_errors, units = [2]),
    case!(nothing_crosses_an_open_border, units = [1, 3]),
    case!(odd_levels_lose_nothing, units = [2]),
    case!(a_short_axis_sits_levels_out, units = [2]),
];

fn border<const N: usize>(kind: u8) -> Border<i64, N> {
    match kind {
        0 => Border::Periodic,
        1 => Border::Mirror,
        2 => Border::Fixed(-7),
        3 => Border::computed(|index: [isize; N]| index.iter().sum::<isize>() as i64 - 100),
        _ => Border::None,
    }
}

/// A whole array, and what lies around it.
struct Model<const N: usize> {
    shape: [usize; N],
    kinds: [u8; N],
    values: Vec<i64>,
}

impl<const N: usize> Model<N> {
    fn new(random: &mut Rng, shape: [usize; N], kinds: u8) -> Self {
        Model {
            shape,
            kinds: from_fn(|_| random.u8(..kinds)),
            values: indices(shape).map(|_| random.i64(-99..99)).collect(),
        }
    }

    fn array(
        &self,
        ctx: &Context,
        id: &str,
        pattern: &Pattern<N>,
        widths: [usize; N],
    ) -> Result<Padded<i64, N>> {
        let mut array = Padded::new(
            ctx.team(),
            id,
            pattern.clone(),
            widths,
            self.kinds.map(border),
        )?;
        dash::generate(ctx, &mut array, |index| {
            self.values[position_of(index, self.shape)]
        })
        .map(|()| array)
    }

    /// The position that a cell stands for, or else its value.
    fn fold(&self, index: [isize; N]) -> std::result::Result<usize, i64> {
        let folded: [isize; N] =
            from_fn(
                |axis| match (self.kinds[axis], index[axis], self.shape[axis] as isize) {
                    (0, i, n) => i.rem_euclid(n),
                    (1, i, n) => i.max(-1 - i).min(2 * n - 1 - i),
                    (_, i, _) => i,
                },
            );
        let beyond = Vec::from_iter(
            (0..N)
                .filter(|&axis| folded[axis] as usize >= self.shape[axis])
                .map(|axis| self.kinds[axis]),
        );
        match beyond[..] {
            [] => Ok(position_of(folded.map(|i| i as usize), self.shape)),
            _ if beyond.contains(&4) => Err(0),
            [2, ..] => Err(-7),
            _ => Err(folded.iter().sum::<isize>() as i64 - 100),
        }
    }

    fn is_beyond_none(&self, index: [isize; N]) -> bool {
        (0..N).any(|axis| self.kinds[axis] == 4 && index[axis] as usize >= self.shape[axis])
    }

    fn at(&self, index: [isize; N]) -> i64 {
        self.fold(index)
            .map_or_else(|value| value, |position| self.values[position])
    }
}

/// The indices of a unit's block and ghosts.
fn cells_of<const N: usize>(
    pattern: &Pattern<N>,
    unit: usize,
    widths: [usize; N],
) -> Vec<[isize; N]> {
    let (Some(first), shape) = (pattern.global_index(unit, 0), pattern.local_shape(unit)) else {
        return Vec::new();
    };
    let cells = indices::<N>(from_fn(|axis| shape[axis] + 2 * widths[axis]));
    cells
        .map(|at| from_fn(|axis| (first[axis] + at[axis]) as isize - widths[axis] as isize))
        .collect()
}

pub fn exchange_and_add_back<const N: usize>(
    ctx: &Context,
    random: &mut Rng,
    most: usize,
) -> Result<()> {
    let (me, shape): (_, [usize; N]) = (ctx.team().unit(), from_fn(|_| random.usize(1..most)));
    let (pattern, widths) = (
        block_pattern(ctx, random, shape),
        shape.map(|len| random.usize(..=len.min(3))),
    );
    let (mut one, other) = (Model::new(random, shape, 5), Model::new(random, shape, 4));
    let (mut a, mut b) = (
        one.array(ctx, "a", &pattern, widths)?,
        other.array(ctx, "b", &pattern, widths)?,
    );
    let cells = cells_of(&pattern, me, widths);
    for _ in 0..2 {
        let ([fresh_a, fresh_b], sum) =
            dash::exchange_while(ctx, [&mut a, &mut b], |[a, _]| dash::sum(ctx, a))?;
        assert_eq!(sum?, one.values.iter().sum());
        for &cell in &cells {
            assert_eq!(
                fresh_a.get(cell),
                Some(one.at(cell)).filter(|_| !one.is_beyond_none(cell))
            );
            if !one.is_beyond_none(cell) {
                assert_eq!(fresh_a.row(cell)[0], one.at(cell));
            }
            assert_eq!(fresh_b[cell], other.at(cell));
        }
        assert_eq!(
            fresh_a
                .bounds()
                .iter()
                .map(|bounds| bounds.len())
                .product::<usize>(),
            cells.len()
        );

        let taps =
            [(); 3].map(|()| widths.map(|width| random.isize(-(width as isize)..=width as isize)));
        let is_right = |(index, values): ([usize; N], [i64; 3])| {
            usize::from(
                values
                    == taps.map(|tap| other.at(from_fn(|axis| index[axis] as isize + tap[axis]))),
            )
        };
        assert_eq!(
            dash::zip_reduce(
                ctx,
                (dash::indices(&fresh_b), fresh_b.taps(taps)),
                0,
                is_right,
                |a, b| a + b
            )?,
            pattern.len()
        );

        let has_a_place = cells.iter().filter(|&&cell| !one.is_beyond_none(cell));
        a.add_back(ctx, |deposit| {
            has_a_place.for_each(|&cell| deposit[cell] += 1 + me as i64)
        })?;
        for unit in 0..ctx.team().size() {
            let positions = Vec::from_iter(
                cells_of(&pattern, unit, widths)
                    .into_iter()
                    .flat_map(|cell| one.fold(cell)),
            );
            positions
                .into_iter()
                .for_each(|position| one.values[position] += 1 + unit as i64);
        }
        assert_eq!(dash::collect(ctx, &a)?, one.values);
    }
    a.rows_mut().for_each(|(first, row)| {
        row.iter_mut()
            .zip(position_of(first, shape)..)
            .for_each(|(x, n)| *x = -(n as i64))
    });
    dash::sort(ctx, &mut a)?;
    assert!(a.rows().all(|(first, row)| {
        row.iter()
            .zip(position_of(first, shape)..)
            .all(|(&x, n)| x == n as i64 + 1 - pattern.len() as i64)
    }));
    assert_eq!(
        a.rows().map(|(_, row)| row.len()).sum::<usize>(),
        pattern.local_len(me)
    );
    Ok(())
}

fn ghosts_mirror_their_owners(ctx: &Context) -> Result<()> {
    for_seeds(ctx, 6, |random| {
        exchange_and_add_back::<1>(ctx, random, 20)?;
        exchange_and_add_back::<2>(ctx, random, 30)?;
        exchange_and_add_back::<3>(ctx, random, 7)
    })
}

fn transfer<const K: usize>(ctx: &Context, random: &mut Rng) -> Result<()> {
    // Most odd extents are refused, so half of the grids have none.
    let even = if random.bool() { !1 } else { !0 };
    let shape = [random.usize(2..8), random.usize(2..6), random.usize(2..40)].map(|len| len & even);
    let (pattern, weights) = (
        block_pattern(ctx, random, shape),
        [(); K].map(|()| random.i64(1..5)),
    );
    let is_halved = [(); 3].map(|()| random.u8(..4) > 0);
    let halve = |axis: usize, it: &Axis| {
        if is_halved[axis] {
            it.coarsened()
        } else {
            Ok(it.clone())
        }
    };
    let halved = Pattern::from_axes(from_fn(|axis| halve(axis, &pattern.axes()[axis]).unwrap()))?;
    let (fine, coarse) = (
        Model::new(random, shape, 5),
        Model::new(random, halved.shape(), 5),
    );
    let (mut on_fine, mut on_coarse) = (
        fine.array(ctx, "fine", &pattern, [K / 2; 3])?,
        coarse.array(ctx, "coarse", &halved, [(K + 2) / 4; 3])?,
    );

    // The fine cells that a coarse one stands for, with their weights.
    let taps = |centre: [isize; 3]| {
        indices(is_halved.map(|it| if it { K } else { 1 })).map(move |k| {
            let cell = from_fn(|axis| {
                if is_halved[axis] {
                    2 * centre[axis] + 1 - K as isize / 2 + k[axis] as isize
                } else {
                    centre[axis]
                }
            });
            (
                cell,
                (0..3)
                    .filter(|&axis| is_halved[axis])
                    .map(|axis| weights[k[axis]])
                    .product::<i64>(),
            )
        })
    };
    let is_odd = |axis: usize| is_halved[axis] && shape[axis] % 2 == 1;
    let has_odd_period =
        (0..3).any(|axis| is_odd(axis) && (fine.kinds[axis] == 0 || coarse.kinds[axis] == 0));
    let mut is_prolong_refused = has_odd_period;
    let mut spread = fine.values.clone();
    for centre in indices(halved.shape().map(|len| len + 2)).map(|at| at.map(|i| i as isize - 1)) {
        for (cell, weight) in taps(centre).filter(|(cell, _): &([isize; 3], _)| {
            (0..3).all(|axis| (cell[axis] as usize) < shape[axis])
        }) {
            spread[position_of(cell.map(|i| i as usize), shape)] += weight * coarse.at(centre);
            is_prolong_refused |= coarse.is_beyond_none(centre);
        }
    }
    let gathered = indices(halved.shape()).map(|at| {
        taps(at.map(|i| i as isize))
            .map(|(cell, weight)| weight * fine.at(cell))
            .sum::<i64>()
    });
    let mut target = coarse.array(ctx, "target", &halved, [0; 3])?;
    let mut read = indices(halved.shape()).flat_map(|at| taps(at.map(|i| i as isize)));
    let is_restrict_refused = has_odd_period
        || K.is_multiple_of(2) && (0..3).any(is_odd)
        || read.any(|(cell, _)| fine.is_beyond_none(cell));

    let restricted = dash::restrict(ctx, &mut on_fine, &mut target, weights);
    assert_eq!(
        restricted.err().map(|error| error.kind()),
        is_restrict_refused.then_some(ErrorKind::InvalidArgument)
    );
    assert_eq!(
        dash::collect(ctx, &target)?,
        if is_restrict_refused {
            coarse.values.clone()
        } else {
            gathered.collect()
        }
    );

    let prolonged = dash::prolong(ctx, &mut on_coarse, &mut on_fine, weights);
    assert_eq!(
        prolonged.err().map(|error| error.kind()),
        is_prolong_refused.then_some(ErrorKind::InvalidArgument)
    );
    assert_eq!(
        dash::collect(ctx, &on_fine)?,
        if is_prolong_refused {
            fine.values
        } else {
            spread
        }
    );
    Ok(())
}

fn levels_agree_with_loops(ctx: &Context) -> Result<()> {
    for_seeds(ctx, 12, |random| {
        [transfer::<1>, transfer::<2>, transfer::<3>, transfer::<4>]
            .iter()
            .try_for_each(|it| it(ctx, random))
    })
}

fn fields_share_a_message(ctx: &Context) -> Result<()> {
    let field = |id, columns| {
        Padded::<f64, 2>::new(
            ctx.team(),
            id,
            Pattern::with_grid([4, columns], Distribution::Blocked, [2, 1])?,
            [1, 1],
            Border::Periodic,
        )
    };
    let mut fields = [field("a", 50)?, field("b", 50)?, field("c", 50)?];
    ctx.barrier()?;
    let before = ctx.team().counters().messages_sent;
    dash::exchange(ctx, fields.each_mut())?;
    assert_eq!(ctx.team().counters().messages_sent - before, 1);

    // Its faces take several blocks.
    let mut wide = field("wide", 40_000)?;
    dash::generate(ctx, &mut wide, |[i, j]| (i * 40_000 + j) as f64)?;
    let wide = wide.exchange(ctx)?;
    let above = wide.bounds()[0].start;
    assert!(
        wide.row([above, 0])[..40_000]
            .iter()
            .zip(above.rem_euclid(4) * 40_000..)
            .all(|(&x, n)| x == n as f64)
    );
    assert_eq!(
        (wide.view().shape(), wide.local_view().shape()),
        (&[4, 40_002][..], &[2, 40_000][..])
    );
    Ok(())
}

fn deposits_have_the_same_bits_in_any_order(ctx: &Context) -> Result<()> {
    let mut random = Rng::with_seed(1);
    let mut terms = Vec::from_iter((0..3000).map(|_| {
        (
            random.usize(..6),
            random.isize(-1..=1),
            (random.f64() - 0.3).powi(7),
        )
    }));
    let mut sums = |sizes: &[usize], bound: f64| {
        let pattern = Pattern::from_axes([Axis::irregular(sizes)?])?;
        let mut a = Padded::new(ctx.team(), "a", pattern, [1], Border::Periodic)?;
        let [block] = a.block();
        dash::fill(ctx, &mut a, 0.1)?;
        random.shuffle(&mut terms);
        let mine = terms.iter().filter(|(cell, ..)| block.contains(cell));
        a.reproducible_add_back(ctx, bound, |cells| {
            mine.for_each(|&(cell, step, term)| cells.add([cell as isize + step], term))
        })?;
        dash::collect(ctx, &a)
    };
    let alone = sums(&[6], 100.0)?;
    assert_eq!(
        (sums(&[2, 2, 2], 100.0)?, sums(&[1, 0, 5], 100.0)?),
        (alone.clone(), alone.clone())
    );
    fails_everywhere(
        ctx,
        sums(&[2, 2, 2], 1.0),
        ErrorKind::InvalidArgument,
        &["array \"a\"", "Raise the bound"],
    )?;
    assert!(
        (alone.iter().sum::<f64>() - 0.6 - terms.iter().map(|term| term.2).sum::<f64>()).abs()
            < 1e-10
    );

    // Rounded, these sixths add up to a little more than their bound.
    let mut a = Padded::new(
        ctx.team(),
        "a",
        Pattern::balanced([3], 3)?,
        [1],
        Border::Periodic,
    )?;
    let own = [ctx.team().unit() as isize];
    a.reproducible_add_back(ctx, 1.0, |cells| {
        (0..6).for_each(|_| cells.add(own, 1.0 / 6.0))
    })?;
    assert!(
        dash::collect(ctx, &a)?
            .iter()
            .all(|sum| (1.0..1.0 + 1e-14).contains(sum))
    );
    Ok(())
}

fn mistakes_are_errors(ctx: &Context) -> Result<()> {
    let (me, team, invalid) = (ctx.team().unit(), ctx.team(), ErrorKind::InvalidArgument);
    let new =
        |id, pattern, width, border| Padded::<f64, 2>::new(team, id, pattern, [width, 1], border);
    let square = |side| Pattern::balanced([side; 2], 2);
    let cyclic = Pattern::new([8, 8], Distribution::Cyclic, 2)?;
    fails_everywhere(
        ctx,
        new("a", cyclic, 1, Border::None),
        invalid,
        &["\"a\"", "several blocks"],
    )?;
    fails_everywhere(
        ctx,
        new("a", square(8)?, 9, Border::None),
        invalid,
        &["at most 8"],
    )?;
    fails_everywhere(
        ctx,
        new("a", square(8)?, 1, Border::Fixed(me as f64)),
        ErrorKind::Mismatch,
        &["padding"],
    )?;

    let (mut a, mut b) = (
        new("a", square(8)?, 1, Border::None)?,
        new("b", square(5)?, 1, Border::Periodic)?,
    );
    let mut out = Matrix::<f64>::with_pattern(team, "out", square(8)?)?;
    dash::fill(ctx, &mut out, 5.0)?;
    let fresh = a.exchange(ctx)?;
    let mut apply = |tap| {
        dash::zip(ctx, (fresh.taps([tap]), Output(&mut out)), |([x], out)| {
            *out = x
        })
    };
    fails_everywhere(
        ctx,
        apply([2, 0]),
        invalid,
        &["[2, 0]", "beyond the ghosts"],
    )?;
    fails_everywhere(ctx, apply([0, -1]), invalid, &["Border::None"])?;
    dash::zip(ctx, b.exchange(ctx)?.taps([[me as isize, 0]]), |_| ())?;
    fails_everywhere(ctx, ctx.barrier(), ErrorKind::Mismatch, &["zip", "taps"])?;
    fails_everywhere(
        ctx,
        dash::restrict(ctx, &mut a, &mut b, [1.0]),
        invalid,
        &["\"b\"", "coarsened"],
    )?;
    let mut coarse = new("coarse", a.pattern().coarsened()?, 0, Border::None)?;
    fails_everywhere(
        ctx,
        dash::prolong(ctx, &mut coarse, &mut a, [1.0; 3]),
        invalid,
        &["need 1 ghosts"],
    )?;
    assert!(dash::all_of(ctx, &out, |&x| x == 5.0)?);

    fails(
        dash::exchange(ctx, [&mut a, &mut b]),
        invalid,
        &["\"a\"", "\"b\"", "one by one"],
    );
    fails(
        [&mut a, &mut b][me].exchange(ctx),
        ErrorKind::Mismatch,
        &["\"a\"", "\"b\""],
    );
    a.exchange(ctx)?;
    ctx.barrier()
}

/// A line of `len` points and its coarser level.
fn two_levels(ctx: &Context, len: usize, border: Border<f64, 1>) -> Result<[Padded<f64, 1>; 2]> {
    let pattern = Pattern::balanced([len], ctx.team().size())?;
    let coarse = Padded::new(
        ctx.team(),
        "coarse",
        pattern.coarsened()?,
        [1],
        border.clone(),
    )?;
    Ok([
        Padded::new(ctx.team(), "fine", pattern, [1], border)?,
        coarse,
    ])
}

fn nothing_crosses_an_open_border(ctx: &Context) -> Result<()> {
    let invalid = ErrorKind::InvalidArgument;
    let [mut fine, mut coarse] = two_levels(ctx, 8, Border::None)?;
    dash::fill(ctx, &mut coarse, 1.0)?;
    let prolonged = dash::prolong(ctx, &mut coarse, &mut fine, [0.25, 0.75, 0.75, 0.25]);
    fails_everywhere(ctx, prolonged, invalid, &["\"coarse\"", "Border::None"])?;
    let restricted = dash::restrict(ctx, &mut fine, &mut coarse, [0.25, 0.5, 0.25]);
    fails_everywhere(ctx, restricted, invalid, &["\"fine\"", "Border::None"])?;
    dash::prolong(ctx, &mut coarse, &mut fine, [0.0, 1.0, 1.0, 0.0])?;
    assert_eq!(dash::collect(ctx, &fine)?, [1.0; 8]);

    let edge = if ctx.team().unit() == 0 {
        -1
    } else {
        fine.block()[0].start as isize
    };
    let fresh = fine.exchange(ctx)?;
    let read = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| fresh[[edge]]));
    assert_eq!(read.ok(), (edge >= 0).then_some(1.0));
    fine.add_back(ctx, |cells| cells[[edge]] += -0.0)?;
    let added = fine.add_back(ctx, |cells| cells[[edge]] += 1.0);
    fails_everywhere(
        ctx,
        added,
        invalid,
        &["\"fine\"", "cell [-1]", "Border::None"],
    )?;
    let added = fine.reproducible_add_back(ctx, 10.0, |cells| cells.add([edge], 1.0));
    fails_everywhere(
        ctx,
        added,
        invalid,
        &["\"fine\"", "cell [-1]", "Border::None"],
    )
}

fn odd_levels_lose_nothing(ctx: &Context) -> Result<()> {
    let invalid = ErrorKind::InvalidArgument;
    {
        let [mut fine, mut coarse] = two_levels(ctx, 5, Border::Periodic)?;
        let says = ["\"fine\"", "periodic with 5 points"];
        fails_everywhere(
            ctx,
            dash::restrict(ctx, &mut fine, &mut coarse, [0.5, 0.5]),
            invalid,
            &says,
        )?;
        fails_everywhere(
            ctx,
            dash::restrict(ctx, &mut fine, &mut coarse, [0.25, 0.5, 0.25]),
            invalid,
            &says,
        )?;
        fails_everywhere(
            ctx,
            dash::prolong(ctx, &mut coarse, &mut fine, [0.5, 1.0, 0.5]),
            invalid,
            &says,
        )?;
    }
    let [mut fine, mut coarse] = two_levels(ctx, 5, Border::Mirror)?;
    fails_everywhere(
        ctx,
        dash::restrict(ctx, &mut fine, &mut coarse, [0.5, 0.5]),
        invalid,
        &["the last would be lost"],
    )
}

fn a_short_axis_sits_levels_out(ctx: &Context) -> Result<()> {
    let grid =
        |id, pattern| Padded::<f64, 2>::new(ctx.team(), id, pattern, [1, 1], Border::Periodic);
    let pattern = Pattern::balanced([8, 1], 2)?;
    let mut fine = grid("fine", pattern.clone())?;
    let mut coarse = grid("coarse", pattern.coarsened()?)?;
    assert_eq!(coarse.shape(), [4, 1]);
    assert_eq!(coarse.pattern().refined([8, 1])?.local_shape(1), [4, 1]);
    dash::generate(ctx, &mut fine, |[i, _]| i as f64)?;
    dash::restrict(ctx, &mut fine, &mut coarse, [1.0, 1.0])?;
    assert_eq!(dash::collect(ctx, &coarse)?, [1.0, 5.0, 9.0, 13.0]);

    let [long, short] = pattern.axes();
    let mut empty = grid(
        "empty",
        Pattern::from_axes([long.coarsened()?, short.coarsened()?])?,
    )?;
    let restricted = dash::restrict(ctx, &mut fine, &mut empty, [1.0]);
    fails_everywhere(
        ctx,
        restricted,
        ErrorKind::InvalidArgument,
        &["axis 1 has one point"],
    )
}

fn no_row_or_view_shows_a_cell_that_is_not_there(ctx: &Context) -> Result<()> {
    let panics =
        |read: &dyn Fn()| std::panic::catch_unwind(std::panic::AssertUnwindSafe(read)).is_err();
    let pattern = Pattern::balanced([2, 3], 1)?;
    let mut open = Padded::<u8, 2>::new(ctx.team(), "open", pattern.clone(), [1, 1], Border::None)?;
    let mut cross =
        Padded::<u8, 2>::without_corners(ctx.team(), "cross", pattern, [1, 1], Border::Fixed(7))?;
    let open = open.exchange(ctx)?;
    let cross = cross.exchange(ctx)?;
    assert_eq!(open.row([1, 1]), [0, 0]);
    assert_eq!(cross.row([-1, 0]), [7, 7, 7]);
    assert_eq!(cross.row([0, -1]), [7, 0, 0, 0, 7]);
    assert!(panics(&|| _ = open.row([-1, 0])) && panics(&|| _ = open.row([0, -1])));
    assert!(panics(&|| _ = cross.row([-1, -1])));
    assert!(panics(&|| _ = open.view()) && panics(&|| _ = cross.view()));
    Ok(())
}
