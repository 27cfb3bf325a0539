//! The larger operations run from several threads at once, on one team and on shared input.

use dash::io::{Checkpoints, Snapshot};
use dash::{Array, Border, Context, Distribution, HashMap, Matrix, Result, Stencil};

use crate::harness::Case;
use crate::io::support::in_scratch;
use crate::support::on_threads;

pub const CASES: &[Case] = &[case!(threads_run_every_kind_of_operation, units = [3])];

const SIDE: usize = 9;

fn threads_run_every_kind_of_operation(ctx: &Context) -> Result<()> {
    let team = ctx.team();
    let mut input = Matrix::<i64>::new(team, "input", [SIDE; 2])?;
    dash::generate(ctx, &mut input, |[i, j]| cell(i, j))?;
    in_scratch(ctx, |dir| {
        on_threads(4, |t| {
            let (ctx, store) = (team.context(t)?, Checkpoints::new(dir.join(t.to_string())));
            (0..3).try_for_each(|_| {
                matrices(&ctx, t, &input).and_then(|()| sequences(&ctx, t, &store))
            })
        })
        .map(drop)
    })
}

fn cell(i: usize, j: usize) -> i64 {
    (10 * i + j) as i64
}

fn matrices(ctx: &Context, t: usize, input: &Matrix<i64>) -> Result<()> {
    let mut out = Matrix::<i64>::new(ctx.team(), ("out", t), [SIDE; 2])?;
    let expect = |out: &Matrix<i64>, value: &dyn Fn(usize, usize) -> i64| {
        out.to_vec(ctx).map(|all| {
            assert!(
                all.into_iter()
                    .eq((0..SIDE * SIDE).map(|k| value(k / SIDE, k % SIDE)))
            )
        })
    };
    let mut shift = Stencil::new(ctx, input, [[t as isize, 1]], Border::Periodic)?;
    shift.apply(ctx, input, &mut out, |[value], out| *out = value)?;
    expect(&out, &|i, j| cell((i + t) % SIDE, (j + 1) % SIDE))?;
    dash::transpose(ctx, input, &mut out)?;
    expect(&out, &|i, j| cell(j, i))?;
    dash::matmul(ctx, input, input, &mut out)?;
    expect(&out, &|i, j| {
        (0..SIDE).map(|k| cell(i, k) * cell(k, j)).sum()
    })
}

fn sequences(ctx: &Context, t: usize, store: &Checkpoints<'_>) -> Result<()> {
    let (team, len) = (ctx.team(), 50 + t);
    let mut ones = Array::<usize>::with_distribution(team, ("ones", t), len, Distribution::Cyclic)?;
    let mut sums = Array::<usize>::new(team, ("sums", t), len)?;
    dash::fill(ctx, &mut ones, 1)?;
    dash::inclusive_scan(ctx, &ones, &mut sums, |a, b| a + b)?;
    dash::sort_by(ctx, &mut sums, |a, b| b.cmp(a))?;
    store.save(ctx, Snapshot::new().array("sums", &sums))?;
    store
        .latest(ctx)?
        .expect("just saved")
        .read_into(ctx, "sums", &mut ones)?;
    assert!(ones.to_vec(ctx)?.into_iter().eq((1..=len).rev()));
    assert_eq!(
        dash::copy_if(ctx, &sums, &mut ones, |&sum| sum % 2 == 0)?,
        len / 2
    );

    let mut map = HashMap::<usize, usize>::new(team, ("map", t))?;
    map.insert_or_combine(ctx, sums.local().iter().map(|&sum| (sum % 2, 1)), |a, b| {
        a + b
    })?;
    assert_eq!(
        map.get(ctx, [0, 1])?,
        [Some(len / 2), Some(len.div_ceil(2))]
    );
    Ok(())
}
