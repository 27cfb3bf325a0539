//! The unit cube in trilinear elements, numbered as a mesh generator might.

use std::array::from_fn;

use dash::{Array, Context, Random, Result};

/// Where each node of an element lies in it, in VTK's order.
const CORNERS: [[usize; 3]; 8] = [
    [0, 0, 0],
    [1, 0, 0],
    [1, 1, 0],
    [0, 1, 0],
    [0, 0, 1],
    [1, 0, 1],
    [1, 1, 1],
    [0, 1, 1],
];

pub struct Mesh {
    pub positions: Array<[f64; 3]>,
    pub elements: Array<[usize; 8]>,
}

/// A random order of `len` numbers, which does not depend on the number of units.
fn shuffled(ctx: &Context, id: &str, seed: u64, len: usize) -> Result<Array<usize>> {
    let mut keys = Array::<u64>::new(ctx.team(), "keys", len)?;
    let mut order = Array::new(ctx.team(), id, len)?;
    dash::generate(ctx, &mut keys, |i| Random::new(seed, i).bits())?;
    dash::argsort(ctx, &keys, &mut order)?;
    Ok(order)
}

impl Mesh {
    /// With `n` elements along each axis.
    pub fn shuffled_cube(ctx: &Context, n: usize) -> Result<Self> {
        let team = ctx.team();
        let nodes = (n + 1).pow(3);
        let indices =
            |point: usize, side: usize| [point / side / side, point / side % side, point % side];
        let point_of_node = shuffled(ctx, "point of node", 1, nodes)?;
        let mut node_of_point = Array::new(team, "node of point", nodes)?;
        dash::argsort(ctx, &point_of_node, &mut node_of_point)?;
        let mut positions = Array::new(team, "shuffled positions", nodes)?;
        dash::transform(ctx, &point_of_node, &mut positions, |&point| {
            indices(point, n + 1).map(|index| index as f64 / n as f64)
        })?;

        let cells = shuffled(ctx, "cell of element", 2, n.pow(3))?;
        let points = cells.local().iter().flat_map(|&cell| {
            let [i, j, k] = indices(cell, n);
            CORNERS.map(|[a, b, c]| ((i + a) * (n + 1) + j + b) * (n + 1) + k + c)
        });
        let corners = node_of_point.gather(ctx, points)?;
        let mut elements = Array::<[usize; 8]>::new(team, "shuffled elements", n.pow(3))?;
        elements
            .local_mut()
            .as_flattened_mut()
            .copy_from_slice(&corners);
        Ok(Mesh {
            positions,
            elements,
        })
    }
}

/// The 8 x 8 stiffness matrix, row by row, of a brick with these corners.
pub fn stiffness(corners: &[[f64; 3]], conductivity: f64) -> [f64; 64] {
    let sides: [f64; 3] = from_fn(|axis| corners[6][axis] - corners[0][axis]);
    from_fn(|entry| {
        let is_level = |axis: usize| CORNERS[entry / 8][axis] == CORNERS[entry % 8][axis];
        // The integrals along one axis, of two shape functions and of their slopes.
        let mass = |axis: usize| sides[axis] / if is_level(axis) { 3.0 } else { 6.0 };
        let slope = |axis: usize| if is_level(axis) { 1.0 } else { -1.0 } / sides[axis];
        let term = |axis: usize| slope(axis) * mass((axis + 1) % 3) * mass((axis + 2) % 3);
        conductivity * (term(0) + term(1) + term(2))
    })
}
