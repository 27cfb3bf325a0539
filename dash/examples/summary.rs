//! Five figures of a two-dimensional `.npy` file of any real number type, as NumPy has them.
//!
//! usage: summary FILE.npy

mod common;

use std::fmt::Display;

use common::{Args, verify};
use dash::io::{Npy, Storable};
use dash::{Array, Context, Matrix, Number, Result};
use num_traits::AsPrimitive;

fn main() -> Result<()> {
    dash::run(|ctx| {
        let path = Args::new("summary FILE.npy")?.required("a .npy file")?;
        let file = Npy::new(path).converted();
        // Every other type fits an `f64` exactly.
        let info = file.info(ctx)?;
        if info.holds::<i64>() {
            summarize::<i64>(ctx, &file)
        } else if info.holds::<u64>() {
            summarize::<u64>(ctx, &file)
        } else {
            summarize::<f64>(ctx, &file)
        }
    })
}

fn summarize<T>(ctx: &Context, file: &Npy) -> Result<()>
where
    T: Storable + Number + PartialEq + AsPrimitive<f64> + Display,
{
    let data: Matrix<T> = file.read(ctx, "data")?;
    verify(data.len() >= 10, "the file has at least ten elements")?;
    let median = dash::median(ctx, &data)?;
    let (distinct, _) = dash::unique(ctx, "unique", &data)?;
    let (_, tenth_largest) = dash::top_k(ctx, &data, 10)?[9];

    let mut floats = Matrix::<f64>::scratch_like(ctx, &data)?;
    dash::transform(ctx, &data, &mut floats, |x| x.as_())?;
    let best_row = best_along(ctx, &floats, 1)?;
    let best_column = best_along(ctx, &floats, 0)?;

    if ctx.team().unit() == 0 {
        println!("median {median}");
        println!("distinct {}", distinct.len());
        println!("tenth_largest {tenth_largest}");
        println!("best_row {best_row}");
        println!("best_column {best_column}");
    }
    Ok(())
}

/// The first lane along `axis` that has the largest sum, and so the largest mean.
fn best_along(ctx: &Context, data: &Matrix<f64>, axis: usize) -> Result<usize> {
    let mut sums = Array::<f64>::scratch(ctx, data.shape()[1 - axis])?;
    dash::sum_axis(ctx, data, axis, &mut sums)?;
    let (best, _) = dash::max_element(ctx, &sums)?.expect("the file has elements");
    Ok(best)
}
