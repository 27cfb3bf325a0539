//! New values for the matrix of a cube of trilinear elements. `peers/petsc.c` has the baseline.

use dash::{Context, RefillPlan, Result, SparseMatrix};

use super::data::array;
use crate::timing::{Timer, repeat};

/// The nodes along each axis, which make 250,047.
const SIDE: usize = 63;
const ELEMENTS: usize = (SIDE - 1).pow(3);

/// The 64 places of an element, row by row.
fn places_of(element: usize) -> impl Iterator<Item = (usize, usize)> + Clone {
    let cells = SIDE - 1;
    let first = (element / cells / cells * SIDE + element / cells % cells) * SIDE + element % cells;
    let node =
        move |corner: usize| first + (corner / 4 * SIDE + corner / 2 % 2) * SIDE + corner % 2;
    (0..64).map(move |entry| (node(entry / 8), node(entry % 8)))
}

/// Up to the first product, as that brings its own copy of the values up to date.
pub fn refill(ctx: &Context, timer: Timer<'_>) -> Result<()> {
    let len = SIDE.pow(3);
    let each = ELEMENTS / ctx.team().size();
    let first = ctx.team().unit() * each;
    let places = (first..first + each).flat_map(places_of);
    let zeros = places.clone().map(|(row, column)| (row, column, 0.0));
    let mut matrix = SparseMatrix::from_triplets(ctx, "mesh", [len; 2], zeros)?;
    let plan = RefillPlan::new(ctx, &matrix, places.clone())?;
    let values = Vec::from_iter(places.map(|(row, column)| if row == column { 8.0 } else { -1.0 }));
    let x = array(ctx, "x", len, |_| 1.0)?;
    let mut y = array(ctx, "y", len, |_| 0.0)?;
    let mut refill = || {
        matrix.refill(ctx, &plan, &values)?;
        matrix.multiply(ctx, &x, &mut y)
    };
    refill()?;
    timer(&mut |count| repeat(count, &mut refill))?;
    assert_eq!(dash::sum(ctx, &y)?, (8 * ELEMENTS) as f64);
    Ok(())
}
