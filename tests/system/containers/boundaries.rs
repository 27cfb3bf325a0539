//! A rule for each face, uneven ghosts, sweeps by colour, staggered fields, any number of fields, and
//! levels at any ratio, against serial references.

use std::array::from_fn;

use dash::{
    Array, Border, Builder, Colour, Context, ErrorKind, Halo, Matrix, NArray, Output, Padded,
    Pattern, Result, Simulation, Stencil,
};
use dash_system_tests::Lane;
use fastrand::Rng;

use crate::harness::Case;
use crate::support::samples::position_of;
use crate::support::seeded::{block_pattern, for_seeds, indices, pattern};
use crate::support::{fails, fails_everywhere, on_each_count};

pub const CASES: &[Case] = &[
    case!(
        faces_colours_and_fields_work,
        units = [4],
        env = [("DASH_THREADS", "2")]
    ),
    job!(
        any_number_of_units_agrees_with_serial_loops,
        on = [InProcess]
    ),
    job!(staggered_fields_line_up, on = [InProcess]),
];

fn match_serial_loops(ctx: &Context, seeds: u64) -> Result<()> {
    for_seeds(ctx, seeds, |random| {
        ghosts_follow_their_faces(ctx, random)?;
        stencils_follow_their_faces(ctx, random)?;
        sweeps_match_a_serial_one::<2>(ctx, random)?;
        sweeps_match_a_serial_one::<1>(ctx, random)?;
        sweeps_match_a_serial_one::<3>(ctx, random)?;
        rules_see_the_cells_inside(ctx, random)?;
        any_number_of_fields(ctx, random)?;
        levels_at_any_ratio(ctx, random)
    })
}

fn faces_colours_and_fields_work(ctx: &Context) -> Result<()> {
    match_serial_loops(ctx, 4)?;
    bad_boundaries_are_refused(ctx)
}

fn any_number_of_units_agrees_with_serial_loops(_: &Lane) {
    on_each_count(&[1, 3, 6], |ctx| match_serial_loops(ctx, 32));
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Face {
    Open,
    Periodic,
    Mirror,
    Fixed,
    Reflected,
}

/// A grid's faces, and what a serial program finds beyond them.
#[derive(Debug)]
struct Model<const N: usize> {
    shape: [usize; N],
    faces: [[Face; 2]; N],
}

fn fixed_value(axis: usize, side: usize) -> i64 {
    -100 - (2 * axis + side) as i64
}

/// Two such rules do not commute.
fn rule<const N: usize>(axis: usize, index: [isize; N], inside: i64) -> i64 {
    index
        .iter()
        .fold(axis as i64 - 2 * inside, |sum, &i| 3 * sum + i as i64)
        % 1009
}

impl<const N: usize> Model<N> {
    fn new(random: &mut Rng, longest: usize) -> Self {
        let faces = from_fn(|_| match random.u8(..4) {
            0 => [Face::Periodic; 2],
            _ => from_fn(|_| {
                [
                    Face::Open,
                    Face::Mirror,
                    Face::Fixed,
                    Face::Reflected,
                    Face::Reflected,
                ][random.usize(..5)]
            }),
        });
        let shape = from_fn(|_| random.usize(1..=longest));
        Model { shape, faces }
    }

    fn borders(&self) -> [Border<i64, N>; N] {
        from_fn(|axis| {
            let border = |side: usize| match self.faces[axis][side] {
                Face::Open => Border::None,
                Face::Periodic => Border::Periodic,
                Face::Mirror => Border::Mirror,
                Face::Fixed => Border::Fixed(fixed_value(axis, side)),
                Face::Reflected => {
                    Border::reflected(move |index, inside| rule(axis, index, inside))
                }
            };
            Border::sides(border(0), border(1))
        })
    }

    /// The widest ghosts that a test gives an axis.
    fn widest(&self, axis: usize) -> usize {
        if self.faces[axis][0] == Face::Periodic {
            4
        } else {
            self.shape[axis].min(3)
        }
    }

    fn values(&self) -> Vec<i64> {
        Vec::from_iter(indices(self.shape).map(|index| self.value_at(index)))
    }

    fn value_at(&self, index: [usize; N]) -> i64 {
        1 + position_of(index, self.shape) as i64
    }

    fn get(&self, values: &[i64], index: [isize; N]) -> Option<i64> {
        let side = |axis: usize| usize::from(index[axis] >= 0);
        let face = |axis: usize| {
            (index[axis] as usize >= self.shape[axis]).then(|| self.faces[axis][side(axis)])
        };
        if (0..N).any(|axis| face(axis) == Some(Face::Open)) {
            return None;
        }
        if let Some(axis) = (0..N).find(|&axis| face(axis) == Some(Face::Fixed)) {
            return Some(fixed_value(axis, side(axis)));
        }
        let inside: [isize; N] = from_fn(|axis| match face(axis) {
            None | Some(Face::Periodic) => index[axis].rem_euclid(self.shape[axis] as isize),
            _ => 2 * (side(axis) * self.shape[axis]) as isize - 1 - index[axis],
        });
        let mut value = values[position_of(inside.map(|i| i as usize), self.shape)];
        for axis in (0..N)
            .rev()
            .filter(|&axis| face(axis) == Some(Face::Reflected))
        {
            value = rule::<N>(
                axis,
                from_fn(|n| if n == axis { index[n] } else { inside[n] }),
                value,
            );
        }
        Some(value)
    }

    fn tapped<const K: usize>(
        &self,
        values: &[i64],
        index: [usize; N],
        taps: [[isize; N]; K],
    ) -> Option<[i64; K]> {
        let found =
            taps.map(|tap| self.get(values, from_fn(|axis| index[axis] as isize + tap[axis])));
        found
            .iter()
            .all(Option::is_some)
            .then(|| found.map(Option::unwrap))
    }
}

fn mix<const K: usize>(values: [i64; K]) -> i64 {
    values.iter().fold(0, |sum, value| (7 * sum + value) % 1009)
}

fn ghosts_follow_their_faces(ctx: &Context, random: &mut Rng) -> Result<()> {
    let model = Model::<2>::new(random, 6);
    let sides = from_fn(|axis| from_fn(|_| random.usize(..=model.widest(axis))));
    let pattern = block_pattern(ctx, random, model.shape);
    let mut grid = Padded::with_sides(ctx.team(), "grid", pattern, sides, model.borders())?;
    let block = grid.block();
    // A rule must not be applied to what it has made before.
    grid.exchange(ctx)?;
    dash::generate(ctx, &mut grid, |index| model.value_at(index))?;
    let ghosted = grid.exchange(ctx)?;
    let values = model.values();
    for index in indices([16; 2]).map(|index| index.map(|i| i as isize - 5)) {
        let is_held = (0..2).all(|n| {
            let held = block[n].start as isize - sides[n][0] as isize
                ..(block[n].end + sides[n][1]) as isize;
            !block[n].is_empty() && held.contains(&index[n])
        });
        let expected = is_held.then(|| model.get(&values, index)).flatten();
        assert_eq!(
            ghosted.get(index),
            expected,
            "{index:?} of {model:?} with {sides:?}"
        );
    }
    if !model.faces.as_flattened().contains(&Face::Open) {
        let bounds = ghosted.bounds();
        assert_eq!(ghosted.view().shape(), [bounds[0].len(), bounds[1].len()]);
        for ((i, j), &value) in ghosted.view().indexed_iter() {
            assert_eq!(
                value,
                ghosted[[bounds[0].start + i as isize, bounds[1].start + j as isize]]
            );
        }
    }

    // Every deposit arrives, however often the ghosts wrap round.
    let mut ring = Padded::with_sides(
        ctx.team(),
        "ring",
        grid.pattern().clone(),
        sides,
        Border::Periodic,
    )?;
    let cells = ring.add_back(ctx, |cells| {
        cells.view_mut().map_inplace(|cell: &mut i64| *cell += 1);
        cells
            .bounds()
            .iter()
            .map(|range| range.len() as i64)
            .product::<i64>()
    })?;
    assert_eq!(dash::sum(ctx, &ring)?, ctx.all_reduce(cells, |a, b| a + b)?);
    Ok(())
}

/// On any pattern, cyclic ones too.
fn stencils_follow_their_faces(ctx: &Context, random: &mut Rng) -> Result<()> {
    let model = Model::<2>::new(random, 9);
    let pattern = pattern(ctx, random, model.shape);
    let mut grid = Matrix::<i64>::with_pattern(ctx.team(), "grid", pattern.clone())?;
    let mut spare = Matrix::<i64>::with_pattern(ctx.team(), "spare", pattern)?;
    dash::generate(ctx, &mut grid, |index| model.value_at(index))?;
    let mut values = model.values();
    let widths = from_fn(|axis| model.widest(axis));
    let mut halo = Halo::new(ctx, &grid, widths, model.borders())?;
    let cells = halo.exchange(ctx, &grid)?;
    for index in grid.local_indices() {
        for way in [-1, 1] {
            let corner = from_fn(|axis| index[axis] as isize + way * widths[axis] as isize);
            assert_eq!(
                cells.get(corner),
                model.get(&values, corner),
                "{corner:?} of {model:?}"
            );
        }
    }

    let mut tap = || widths.map(|width| random.isize(-(width as isize)..=width as isize));
    let taps = [[0, 0], tap(), tap()];
    Stencil::new(ctx, &grid, taps, model.borders())?.advance(ctx, &mut grid, &mut spare, 3, mix)?;
    for _ in 0..3 {
        let next = |(index, &old)| model.tapped(&values, index, taps).map_or(old, mix);
        values = Vec::from_iter(indices(model.shape).zip(&values).map(next));
    }
    assert_eq!(grid.to_vec(ctx)?, values, "{taps:?} on {model:?}");
    Ok(())
}

fn sweeps_match_a_serial_one<const N: usize>(ctx: &Context, random: &mut Rng) -> Result<()> {
    let model = Model::<N>::new(random, [40, 14, 5][N - 1]);
    let pattern = block_pattern(ctx, random, model.shape);
    let mut grid = Padded::new(ctx.team(), "grid", pattern.clone(), [1; N], model.borders())?;
    let mut plain = NArray::<i64, N>::with_pattern(ctx.team(), "plain", pattern.clone())?;
    let mut padded = Padded::<u8, N>::new(ctx.team(), "padded", pattern, [2; N], Border::Periodic)?;
    dash::generate(ctx, &mut grid, |index| model.value_at(index))?;
    dash::generate(ctx, &mut plain, |index| 5 * model.value_at(index))?;
    dash::generate(ctx, &mut padded, |index| index[0] as u8)?;
    let along = |axis: usize, step: isize| from_fn(|n| if n == axis { step } else { 0 });
    let (colours, last_tap) = match random.bool() {
        true => (vec![Colour::RED, Colour::BLACK], along(N - 1, -1)),
        false => (Colour::lattice(from_fn(|_| random.usize(2..4))), [-1; N]),
    };
    let taps = [[0; N], along(0, 1), along(0, -1), last_tap];

    let mut values = model.values();
    assert!(
        indices(model.shape)
            .all(|index| colours.iter().filter(|it| it.contains(index)).count() == 1)
    );
    for &colour in colours.iter().take(5) {
        grid.sweep(
            ctx,
            colour,
            taps,
            (&plain, &padded),
            |around, (a, b), point| {
                *point += mix(around) + a + i64::from(b);
            },
        )?;
        let next = |(index, &old): ([usize; N], &i64)| match model.tapped(&values, index, taps) {
            Some(around) if colour.contains(index) => {
                old + mix(around) + 5 * model.value_at(index) + index[0] as i64
            }
            _ => old,
        };
        values = Vec::from_iter(indices(model.shape).zip(&values).map(next));
    }
    assert_eq!(grid.to_vec(ctx)?, values, "{model:?}");
    Ok(())
}

/// Nine populations stream in a box with walls, and a ramp goes on beyond its ends.
fn rules_see_the_cells_inside(ctx: &Context, random: &mut Rng) -> Result<()> {
    let velocity = |q: usize| [q as isize / 3 - 1, q as isize % 3 - 1];
    let wall = Border::<[usize; 9], 2>::from_inside(move |_, inside| {
        from_fn(|q| inside.get(velocity(q)).map_or(0, |cell| cell[8 - q]))
    });
    let shape = [random.usize(2..12), random.usize(1..6)];
    let is_periodic = random.bool();
    let borders = [
        wall.clone(),
        if is_periodic { Border::Periodic } else { wall },
    ];
    let blocks = block_pattern(ctx, random, shape);
    let mut cells = Padded::new(ctx.team(), "cells", blocks, [1, 1], borders)?;
    let initial = |index: [usize; 2], q: usize| 1 + 9 * position_of(index, shape) + q;
    dash::generate(ctx, &mut cells, |index| from_fn(|q| initial(index, q)))?;
    let cells = cells.exchange(ctx)?;
    for index in cells.local_indices() {
        for q in 0..9 {
            let from: [isize; 2] = from_fn(|axis| index[axis] as isize - velocity(q)[axis]);
            let column = if is_periodic {
                from[1].rem_euclid(shape[1] as isize)
            } else {
                from[1]
            };
            let source = [from[0] as usize, column as usize];
            let is_inside = source[0] < shape[0] && source[1] < shape[1];
            let expected = if is_inside {
                initial(source, q)
            } else {
                initial(index, 8 - q)
            };
            assert_eq!(cells[from][q], expected);
        }
    }

    let straight_on = Border::<isize, 2>::from_inside(|[i, _], inside| {
        let inwards = if i < 0 { 1 } else { -1 };
        assert_eq!(
            [inside.get([-inwards, 0]), inside.get([3 * inwards, 0])],
            [None; 2]
        );
        2 * inside.mirror() - inside.get([2 * inwards, 0]).unwrap()
    });
    let mut ramp = Matrix::<isize>::with_pattern(ctx.team(), "ramp", pattern(ctx, random, shape))?;
    dash::generate(ctx, &mut ramp, |[i, j]| (3 * i + j) as isize)?;
    let mut halo = Halo::new(ctx, &ramp, [1, 0], [straight_on, Border::None])?;
    let around = halo.exchange(ctx, &ramp)?;
    for [i, j] in ramp.local_indices().map(|index| index.map(|i| i as isize)) {
        for i in [i - 1, i + 1] {
            assert_eq!(around.get([i, j]), Some(3 * i + j));
        }
    }
    Ok(())
}

/// The outputs have a pattern of their own, so the inputs may travel.
fn any_number_of_fields(ctx: &Context, random: &mut Rng) -> Result<()> {
    let team = ctx.team();
    let count = random.usize(..6);
    let shape = [random.usize(1..5), [1, 7, 300][random.usize(..3)]];
    let blocks = block_pattern(ctx, random, shape);
    let other = if random.bool() {
        blocks.clone()
    } else {
        pattern(ctx, random, shape)
    };
    let value = |field: usize, index: [usize; 2]| (1000 * field + position_of(index, shape)) as i64;
    let mut fields = Vec::new();
    let mut outputs = Vec::new();
    for field in 0..count {
        fields.push(Padded::new(
            team,
            format!("field {field}"),
            blocks.clone(),
            [0, 1],
            Border::Periodic,
        )?);
        outputs.push(Matrix::<i64>::with_pattern(
            team,
            format!("output {field}"),
            other.clone(),
        )?);
        dash::generate(ctx, &mut fields[field], |index| value(field, index))?;
    }
    let ghosted = dash::exchange_all(ctx, &mut fields)?;
    let east = Vec::from_iter(ghosted.iter().map(|field| field.taps([[0, 1]])));
    dash::zip(
        ctx,
        (east, Vec::from_iter(outputs.iter_mut().map(Output))),
        |(east, mut outputs)| {
            for (output, [east]) in outputs.iter_mut().zip(east.iter().rev()) {
                **output += east;
            }
        },
    )?;
    let mut expected_total = 0;
    for (field, output) in outputs.iter().rev().enumerate() {
        let expected =
            Vec::from_iter(indices(shape).map(|[i, j]| value(field, [i, (j + 1) % shape[1]])));
        assert_eq!(output.to_vec(ctx)?, expected);
        expected_total += expected.iter().sum::<i64>();
    }

    // On a thread of the program's own, the closure also runs on other units' witnesses.
    let total = || {
        team.with_context("total", |ctx| {
            let sum = |values: dash::Fields<'_, i64>| values.iter().sum::<i64>();
            dash::zip_reduce(ctx, Vec::from_iter(&outputs), 0, sum, |a, b| a + b)
        })
    };
    assert_eq!(
        crate::support::on_threads(1, |_| total())?,
        [expected_total]
    );
    Ok(())
}

fn levels_at_any_ratio(ctx: &Context, random: &mut Rng) -> Result<()> {
    const WEIGHTS: [i64; 5] = [1, 2, 3, 5, 7];
    let ratios: [usize; 2] = from_fn(|_| random.usize(1..6));
    let small = ratios.map(|ratio| random.usize(1 + usize::from(ratio == 3)..5));
    let shape = from_fn(|axis| small[axis] * ratios[axis]);
    let grid =
        |id, pattern| Padded::<i64, 2>::new(ctx.team(), id, pattern, [2, 2], Border::Periodic);
    let mut fine = grid("fine", block_pattern(ctx, random, shape))?;
    let mut coarse = grid("coarse", fine.pattern().coarsened_by(ratios)?)?;
    dash::generate(ctx, &mut fine, |index| position_of(index, shape) as i64)?;
    dash::restrict_scaled(ctx, &mut fine, &mut coarse, WEIGHTS, -3)?;
    dash::prolong(ctx, &mut coarse, &mut fine, WEIGHTS)?;

    let along = |axis: usize, j: usize| match ratios[axis] {
        1 => vec![(j, 1)],
        r => Vec::from_iter((0..5).map(|k| {
            (
                (r * j + r / 2 + k + shape[axis] - 2) % shape[axis],
                WEIGHTS[k],
            )
        })),
    };
    let mut restricted = Vec::new();
    let mut prolonged = Vec::from_iter(0..fine.len() as i64);
    for [i, j] in indices(small) {
        let mut terms = Vec::new();
        for (a, first) in along(0, i) {
            terms.extend(
                along(1, j)
                    .into_iter()
                    .map(|(b, second)| (position_of([a, b], shape), first * second)),
            );
        }
        let value = -3
            * terms
                .iter()
                .map(|&(position, weight)| position as i64 * weight)
                .sum::<i64>();
        restricted.push(value);
        for (position, weight) in terms {
            prolonged[position] += weight * value;
        }
    }
    assert_eq!(coarse.to_vec(ctx)?, restricted, "{ratios:?}");
    assert_eq!(fine.to_vec(ctx)?, prolonged, "{ratios:?}");
    Ok(())
}

fn bad_boundaries_are_refused(ctx: &Context) -> Result<()> {
    let team = ctx.team();
    let invalid = ErrorKind::InvalidArgument;
    let line = Pattern::balanced([8], team.size())?;
    let new =
        |id, sides, border| Padded::<f64, 1>::with_sides(team, id, line.clone(), [sides], border);
    let half_periodic = Border::sides(Border::Periodic, Border::Mirror);
    fails_everywhere(
        ctx,
        new("u", [1, 1], half_periodic),
        invalid,
        &["\"u\"", "one side only"],
    )?;
    let differing = Border::sides(Border::Mirror, Border::Fixed(team.unit() as f64));
    fails_everywhere(
        ctx,
        new("u", [1, 1], differing),
        ErrorKind::Mismatch,
        &["fixed at"],
    )?;
    fails(line.staggered(1), invalid, &["no axis 1"]);
    fails(line.coarsened_by([3]), invalid, &["divides"]);
    fails(
        Pattern::balanced([3], 1)?.coarsened_by([3]),
        invalid,
        &["Stop coarsening"],
    );

    let mut u = new(
        "u",
        [2, 0],
        Border::sides(Border::None, Border::reflected(|_, it| it)),
    )?;
    let set = |_: [f64; 1], (), point: &mut f64| *point = 1.0;
    fails_everywhere(
        ctx,
        u.sweep(ctx, Colour::RED, [[1]], (), set),
        invalid,
        &["[[2, 0]]"],
    )?;
    fails_everywhere(
        ctx,
        u.sweep(ctx, Colour::RED, [[-2]], (), set),
        invalid,
        &["one colour"],
    )?;
    let longer = Array::<f64>::new(team, "longer", 9)?;
    let outcome = u.sweep(ctx, Colour::RED, [[-1]], &longer, |_, _, point| {
        *point = 1.0
    });
    fails_everywhere(ctx, outcome, invalid, &["\"longer\"", "one pattern"])?;
    let taps = u.exchange(ctx)?.taps([[-1]]);
    fails_everywhere(
        ctx,
        dash::zip(ctx, taps, |_| ()),
        invalid,
        &["Border::None"],
    )?;
    assert_eq!(u.to_vec(ctx)?, [0.0; 8]);
    dash::zip(ctx, vec![&longer; 1 + team.unit() % 2], |_| ())?;
    fails_everywhere(
        ctx,
        ctx.barrier(),
        ErrorKind::Mismatch,
        &["number of fields"],
    )?;
    fails(u.add_back(ctx, |_| ()), invalid, &["\"u\"", "reflected"]);
    Ok(())
}

/// A zip over cells and their faces sends nothing, and one exchange serves all three fields.
fn staggered_fields_line_up(_: &Lane) {
    for units in 1..=7 {
        let job = Simulation::new(units)
            .nodes(units)
            .settings(Builder::new().threads(1));
        let outcome = job.deterministic(1).run(|ctx| {
            let team = ctx.team();
            let cells = Pattern::balanced([5, 6], units)?;
            let field =
                |id, pattern| Padded::<usize, 2>::new(team, id, pattern, [1, 1], Border::Mirror);
            let mut p = field("p", cells.clone())?;
            let mut v = field("v", cells.staggered(0)?)?;
            let mut u = field("u", cells.staggered(1)?)?;
            dash::generate(ctx, &mut v, |[i, _]| i * i)?;
            dash::generate(ctx, &mut u, |[_, j]| 50 * j * j)?;
            let sent = || team.counters().messages_sent;
            ctx.barrier()?;
            let start = sent();
            p.exchange(ctx)?;
            let for_one = sent() - start;
            let [v, u, _] = dash::exchange(ctx, [&mut v, &mut u, &mut p])?;
            assert_eq!(sent() - start, 2 * for_one);
            let across = v.taps([[0, 0], [1, 0]]).slice((..5, ..));
            let along = u.taps([[0, 0], [0, 1]]).slice((.., ..6));
            let mut divergence = Matrix::<usize>::with_pattern(team, "divergence", cells.clone())?;
            let before = sent();
            dash::zip(
                ctx,
                (across, along, Output(&mut divergence)),
                |(v, u, out)| *out = v[1] - v[0] + u[1] - u[0],
            )?;
            assert_eq!(sent(), before);
            let expected = indices([5, 6]).map(|[i, j]| 2 * i + 1 + 50 * (2 * j + 1));
            assert_eq!(divergence.to_vec(ctx)?, Vec::from_iter(expected));
            Result::Ok(())
        });
        outcome.unwrap();
    }
}
