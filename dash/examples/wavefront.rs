//! The Parallel Research Kernels' pipeline: each point needs its neighbours above and to the left.
//!
//! usage: wavefront [M [N [PASSES]]]
//!
//! Each unit holds some columns. It works out a band of rows, sends the band's last column to the
//! next unit, and goes on with the next band while that one follows.

mod common;

use common::{Args, verify};
use dash::ndarray::{ArrayViewMut2, s};
use dash::{Distribution, Matrix, Pattern, Result, Team};

/// The rows between two sends.
const BAND: usize = 32;

fn main() -> Result<()> {
    dash::run(|ctx| {
        let mut args = Args::new("wavefront [M [N [PASSES]]]")?;
        let m: usize = args.next_or(2000, "at least 2 rows", |&m| m >= 2)?;
        let n: usize = args.next_or(2000, "at least 2 columns", |&n| n >= 2)?;
        let passes: usize = args.next_or(10, "at least 1 pass", |&passes| passes >= 1)?;
        args.finish()?;

        // Row 0 and column 0 never change, apart from the point that they share. So the matrix
        // holds only the rest, and each unit keeps the column to the left of its own.
        let units = ctx.team().size();
        let pattern = Pattern::new(
            [m - 1, n - 1],
            [Distribution::Whole, Distribution::Blocked],
            units,
        )?;
        let (last_unit, _) = pattern.locate([m - 2, n - 2]).expect("it is the corner");
        let mut grid = Matrix::<f64>::with_pattern(ctx.team(), "grid", pattern)?;

        let mut origin = 0.0;
        for _ in 0..passes {
            let mut corner = 0.0;
            for ([_, column], block) in grid.local_blocks_mut() {
                corner = sweep(ctx.team(), last_unit, column, origin, block)?;
            }
            origin = -ctx.broadcast(last_unit, corner)?;
        }

        let corner = -origin;
        if ctx.team().unit() == 0 {
            println!("corner {corner}");
        }
        verify(
            corner == (passes * (m + n - 2)) as f64,
            "the corner is PASSES (M + N - 2)",
        )
    })
}

/// One pass over a `block` that has `column` to its left. Returns the block's last value.
fn sweep(
    team: &Team,
    last_unit: usize,
    column: usize,
    origin: f64,
    mut block: ArrayViewMut2<'_, f64>,
) -> Result<f64> {
    let (rows, width) = block.dim();
    // The row above, from `column` on.
    let mut above = Vec::from_iter((column..=column + width).map(|j| j as f64));
    if column == 0 {
        above[0] = origin;
    }

    for top in (0..rows).step_by(BAND) {
        let mut band = block.slice_mut(s![top..rows.min(top + BAND), ..]);
        let left: Vec<f64> = match team.unit() {
            0 => (1..=band.nrows()).map(|i| (top + i) as f64).collect(),
            unit => team.receive(unit - 1, "edge")?,
        };
        for (mut row, mut west) in band.rows_mut().into_iter().zip(left) {
            for (j, point) in row.iter_mut().enumerate() {
                *point = above[j + 1] + west - above[j];
                above[j] = west;
                west = *point;
            }
            above[width] = west;
        }
        if team.unit() < last_unit {
            team.send(team.unit() + 1, "edge", &band.column(width - 1).to_vec())?;
        }
    }
    Ok(above[width])
}
