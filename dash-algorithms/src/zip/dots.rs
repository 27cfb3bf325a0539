//! Several exact dot products of plain slices in one exchange, as a solver needs them.

use dart::internal::CallExt;
use dart::{Call, Context, Result};

use crate::local::exact::{ExactAdder, ExactSum, Rounding};
use crate::local::split::{LEAF, Split};

/// For each pair of equally long slices, the sum over all units of the products of their elements,
/// each times `scale`. Collective; the bits are as steady as those of `reproducible_dot`.
pub fn exact_dots(
    ctx: &Context,
    call: &Call<'_>,
    pairs: Result<&[[&[f64]; 2]]>,
    scale: f64,
) -> Result<Vec<f64>> {
    let dot = |[a, b]: &[&[f64]; 2]| {
        let leaf = |part: std::ops::Range<usize>| {
            let mut adder = ExactAdder::new();
            adder.add_all(&a[part.clone()], &b[part], |a, b| (a * scale) * (b * scale));
            adder.total()
        };
        Split::fixed(ctx, a.len(), LEAF).fold(&leaf, &ExactSum::join)
    };
    let local = pairs.map(|pairs| pairs.iter().map(dot).collect());
    let join = |a: Vec<ExactSum>, b| a.into_iter().zip(b).map(|(a, b)| a.join(b)).collect();
    let sums = call.reduce_vec(ctx, local, join)?;
    Ok(Vec::from_iter(
        sums.into_iter().map(|sum| sum.round(Rounding::NearestEven)),
    ))
}
