//! Scratch arrays, planes, and regions that are `Copy`.

use dash::{Array, Context, Distribution, ErrorKind, IndexBox, Matrix, NArray, Result};

use crate::harness::Case;
use crate::support::{fails_everywhere, on_threads};

pub const CASES: &[Case] = &[
    case!(scratch_arrays_never_clash, units = [1, 3]),
    case!(an_index_picks_a_plane, units = [1, 4]),
];

fn sum_of_multiples(ctx: &Context, factor: usize) -> Result<usize> {
    let mut numbers = Array::<usize>::scratch(ctx, 10)?;
    let mut multiples = Array::scratch_like(ctx, &numbers)?;
    dash::generate(ctx, &mut numbers, |i| i)?;
    dash::transform(ctx, &numbers, &mut multiples, |i| factor * i)?;
    dash::sum(ctx, &multiples)
}

fn scratch_arrays_never_clash(ctx: &Context) -> Result<()> {
    let team = ctx.team();
    let from_threads = on_threads(3, |n| team.with_context(n, |ctx| sum_of_multiples(ctx, n)))?;
    assert_eq!(from_threads, [0, 45, 90]);
    for (n, sum) in dash::par_map(ctx, 0..20, sum_of_multiples)?
        .into_iter()
        .enumerate()
    {
        assert_eq!(sum?, 45 * n);
    }

    // The arrays outlive their contexts, which have one name.
    let make = || team.with_context("maker", |ctx| Array::<u8>::scratch(ctx, 1));
    let first = make()?;
    assert_ne!(first.id(), make()?.id());

    let cyclic = Array::<u8>::with_distribution(team, "cyclic", 7, Distribution::Cyclic)?;
    assert_eq!(
        Array::<f32>::scratch_like(ctx, &cyclic)?.pattern(),
        cyclic.pattern()
    );
    if team.size() > 1 {
        let uneven = Array::<u8>::scratch(ctx, team.unit());
        fails_everywhere(ctx, uneven, ErrorKind::Mismatch, &["scratch", "length"])?;
    }
    Ok(())
}

fn an_index_picks_a_plane(ctx: &Context) -> Result<()> {
    let mut cube = NArray::<usize, 3>::new(ctx.team(), "cube", [2, 3, 4])?;
    dash::generate(ctx, &mut cube, |[i, j, k]| 100 * i + 10 * j + k)?;
    let mut plane = Matrix::<usize>::new(ctx.team(), "plane", [2, 2])?;
    dash::copy(ctx, &cube.slice((.., 1, 2..)), &mut plane)?;
    assert_eq!(plane.to_vec(ctx)?, [12, 13, 112, 113]);

    // An open end is that of the view, and an empty range stays empty.
    let region = IndexBox::new((1, ..1, 1..));
    assert_eq!(dash::sum(ctx, &cube.slice(region))?, 101 + 102 + 103);
    assert_eq!(
        dash::sum(ctx, &cube.slice((.., .., ..3)).slice(region))?,
        101 + 102
    );
    assert_eq!(
        cube.slice(IndexBox::new((..0, .., ..=0))).shape(),
        [0, 3, 1]
    );

    for beyond in [3, usize::MAX] {
        let result = dash::sum(ctx, &cube.slice(IndexBox::new((.., beyond, ..))));
        fails_everywhere(ctx, result, ErrorKind::OutOfBounds, &["\"cube\""])?;
    }
    Ok(())
}
