//! Calls that must cost about as much as another way to do the same job.

use dash::{Array, Context, Matrix, Result};

use crate::timing::{Timer, repeat};

const SIDE: usize = 2048;
const LEN: usize = SIDE * SIDE;

/// Copies one column of an [n, 3] matrix to an array, by `copy` or by a loop over local slices.
pub fn column(ctx: &Context, timer: Timer<'_>, by_hand: bool) -> Result<()> {
    let mut points = Matrix::<f64>::new(ctx.team(), "points", [LEN, 3])?;
    let mut column = Array::<f64>::new(ctx.team(), "column", LEN)?;
    dash::generate(ctx, &mut points, |[_, axis]| axis as f64)?;
    timer(&mut |count| {
        repeat(count, || {
            if !by_hand {
                return dash::copy(ctx, &points.column(1), &mut column);
            }
            for (to, point) in column
                .local_mut()
                .iter_mut()
                .zip(points.local().chunks_exact(3))
            {
                *to = point[1];
            }
            Ok(())
        })
    })?;
    assert_eq!(dash::sum(ctx, &column)?, LEN as f64);
    Ok(())
}

/// Each unit gets a whole matrix with rows of this length.
pub fn get_range(ctx: &Context, timer: Timer<'_>, row: usize) -> Result<()> {
    let mut a = Matrix::<f64>::new(ctx.team(), "a", [LEN / row, row])?;
    dash::fill(ctx, &mut a, 1.0)?;
    let mut values = Vec::new();
    timer(&mut |count| {
        repeat(count, || {
            values = a.read(ctx, |all| all.get_range((.., ..)))?;
            Ok(())
        })
    })?;
    assert_eq!(values.iter().sum::<f64>(), LEN as f64);
    Ok(())
}

/// Changes one word in each element of 256 bytes, by `zip` or by `for_each`.
pub fn wide_elements(ctx: &Context, timer: Timer<'_>, by_zip: bool) -> Result<()> {
    const COUNT: usize = 1 << 18;
    let mut a = Array::<[f64; 32]>::new(ctx.team(), "a", COUNT)?;
    timer(&mut |count| {
        repeat(count, || match by_zip {
            true => dash::zip(ctx, &mut a, |words| words[0] = words[1] + 1.0),
            false => dash::for_each(ctx, &mut a, |words| words[0] = words[1] + 1.0),
        })
    })?;
    assert_eq!(dash::count_if(ctx, &a, |words| words[0] == 1.0)?, COUNT);
    Ok(())
}
