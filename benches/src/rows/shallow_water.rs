//! Steps of shallow water: three fields and a depth, each with four taps, to three fields.

use dash::{Border, Context, Output, Padded, Pattern, Result};
use mpi::collective::SystemOperation;

use super::slab::{exchange_layers, wrap_rows};
use crate::job::Job;
use crate::pages::Pages;
use crate::raw::with_avx2;
use crate::timing::{Timer, repeat};

const SIDE: usize = 2048;
const ROW: usize = SIDE + 2;
const CROSS: [[isize; 2]; 4] = [[-1, 0], [1, 0], [0, -1], [0, 1]];

fn depth_at([i, j]: [usize; 2]) -> f64 {
    1.0 + ((i ^ j) % 7) as f64 / 16.0
}

fn height_at([i, j]: [usize; 2]) -> f64 {
    ((i / 64 + j / 64) % 2) as f64 / 16.0
}

/// The water stays, and has moved.
fn check(water: f64, motion: f64) {
    assert!((water * 32.0 / (SIDE * SIDE) as f64 - 1.0).abs() < 1e-9 && motion > 0.0);
}

#[inline(always)]
fn advance([h, p, q]: [[f64; 4]; 3], depth: [f64; 4]) -> [f64; 3] {
    let mean = |[n, s, w, e]: [f64; 4]| 0.25 * (n + s + w + e);
    let [n, s, w, e] = [
        q[0] / (h[0] + depth[0]),
        q[1] / (h[1] + depth[1]),
        p[2] / (h[2] + depth[2]),
        p[3] / (h[3] + depth[3]),
    ];
    let column = mean(h) + mean(depth);
    [
        mean(h) - 0.15 * (p[3] - p[2] + q[1] - q[0]),
        mean(p) - 0.15 * (p[3] * e - p[2] * w + p[1] * s - p[0] * n + column * (h[3] - h[2])),
        mean(q) - 0.15 * (q[3] * e - q[2] * w + q[1] * s - q[0] * n + column * (h[1] - h[0])),
    ]
}

pub fn steps(ctx: &Context, timer: Timer<'_>) -> Result<()> {
    let pattern = Pattern::balanced([SIDE; 2], ctx.team().size())?;
    let field =
        |id| Padded::<f64, 2>::new(ctx.team(), id, pattern.clone(), [1, 1], Border::Periodic);
    let (mut now, mut next) = (
        [field("h")?, field("p")?, field("q")?],
        [field("h'")?, field("p'")?, field("q'")?],
    );
    let mut depth = field("depth")?;
    dash::generate(ctx, &mut depth, depth_at)?;
    dash::generate(ctx, &mut now[0], height_at)?;
    let depth = depth.exchange(ctx)?;
    timer(&mut |count| {
        repeat(count, || {
            let inputs = dash::exchange(ctx, now.each_mut())?.map(|field| field.taps(CROSS));
            let operands = (inputs, depth.taps(CROSS), next.each_mut().map(Output));
            dash::zip(ctx, operands, |(now, depth, [h, p, q])| {
                [*h, *p, *q] = advance(now, depth)
            })?;
            std::mem::swap(&mut now, &mut next);
            Ok(())
        })
    })?;
    check(dash::sum(ctx, &now[0])?, dash::dot(ctx, &now[1], &now[1])?);
    Ok(())
}

pub fn steps_by_hand(job: &Job, timer: Timer<'_>) -> Result<()> {
    let rows = job.block(SIDE);
    let index = |offset: usize| {
        [
            (rows.start + offset / ROW + SIDE - 1) % SIDE,
            (offset % ROW + SIDE - 1) % SIDE,
        ]
    };
    // Each field starts at another place in its page, so that their streams do not meet in the
    // cache.
    let field = |number: usize, value: fn([usize; 2]) -> f64| {
        Pages::new(72 * number + (rows.len() + 2) * ROW, |offset| {
            value(index(offset.saturating_sub(72 * number)))
        })
    };
    let mut fields = [
        height_at,
        |_| 0.0,
        |_| 0.0,
        |_| 0.0,
        |_| 0.0,
        |_| 0.0,
        depth_at,
    ]
    .into_iter()
    .enumerate()
    .map(|(n, value)| field(n, value))
    .collect::<Vec<_>>();
    let mut slabs = fields
        .iter_mut()
        .enumerate()
        .map(|(number, field)| &mut field[72 * number..]);
    let [mut now, mut next] =
        [(); 2].map(|()| [(); 3].map(|()| slabs.next().expect("there are seven")));
    let depth = &*slabs.next().expect("there are seven");
    timer(&mut |count| {
        repeat(count, || {
            for field in &mut now {
                wrap_rows::<1>(field, ROW);
                exchange_layers(job, field, ROW, true);
            }
            for start in (1..=rows.len()).map(|row| row * ROW + 1) {
                let [h, p, q] = next.each_mut().map(|field| &mut field[start..][..SIDE]);
                advance_row(
                    [now[0], now[1], now[2], depth].map(|field| &field[start - ROW..]),
                    h,
                    p,
                    q,
                );
            }
            std::mem::swap(&mut now, &mut next);
            Ok(())
        })
    })?;
    let total = |field: &[f64], power| {
        let cells = field
            .chunks(ROW)
            .skip(1)
            .take(rows.len())
            .flat_map(|row| &row[1..=SIDE]);
        job.all_reduce(
            cells.map(|cell| cell.powi(power)).sum::<f64>(),
            SystemOperation::sum(),
        )
    };
    check(total(now[0], 1), total(now[1], 2));
    Ok(())
}

/// Each input starts at the cell to the north of the row's first.
fn advance_row(inputs: [&[f64]; 4], h: &mut [f64], p: &mut [f64], q: &mut [f64]) {
    with_avx2(
        #[inline(always)]
        || advance_cells(inputs, h, p, q),
    );
}

#[inline(always)]
fn advance_cells(inputs: [&[f64]; 4], h: &mut [f64], p: &mut [f64], q: &mut [f64]) {
    let inputs = inputs.map(|field| &field[..2 * ROW + SIDE]);
    let [h, p, q] = [h, p, q].map(|row| &mut row[..SIDE]);
    // The results of a stretch go to the stack first, which shows the compiler that they overlap no
    // input.
    for start in (0..SIDE).step_by(64) {
        let mut results = [[0.0; 64]; 3];
        for n in 0..64 {
            let taps = |field: &[f64]| {
                let cells = &field[start..][..2 * ROW + 64];
                [
                    cells[n],
                    cells[2 * ROW + n],
                    cells[ROW - 1 + n],
                    cells[ROW + 1 + n],
                ]
            };
            [results[0][n], results[1][n], results[2][n]] = advance(
                [taps(inputs[0]), taps(inputs[1]), taps(inputs[2])],
                taps(inputs[3]),
            );
        }
        for (row, results) in [&mut *h, &mut *p, &mut *q].into_iter().zip(&results) {
            row[start..][..64].copy_from_slice(results);
        }
    }
}
