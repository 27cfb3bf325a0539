//! Laplace's equation by finite elements, on a mesh that comes in no useful order.
//!
//! `finite_elements N [--series FILE.h5]`, for N^3 elements. The iterations and the checksum are the
//! same on any number of ranks.

#[path = "../common/mod.rs"]
mod common;
mod mesh;

use common::{Args, verify};
use dash::{Array, Chebyshev, Context, RefillPlan, Renumbering, Result, Solver, SparseMatrix};
use mesh::{Mesh, stiffness};

fn main() -> Result<()> {
    dash::run(|ctx| {
        let mut args = Args::new("finite_elements N [--series FILE.h5]")?;
        #[cfg_attr(not(feature = "hdf5"), expect(unused_variables))]
        let series = args.series()?;
        let is_valid = |&n: &usize| (4..=4096).contains(&n) && n.is_multiple_of(4);
        let n = args.next_or(16, "a multiple of 4, up to 4096", is_valid)?;
        args.finish()?;
        let mut given = Mesh::shuffled_cube(ctx, n)?;

        let nodes = Renumbering::along_curve(ctx, "node order", &given.positions)?;
        nodes.relabel(ctx, &mut given.elements)?;
        let order = Renumbering::of_cells(ctx, "element order", &given.elements, nodes.pattern())?;
        let mesh = Mesh {
            positions: nodes.forward(ctx, "positions", &given.positions)?,
            elements: order.forward(ctx, "elements", &given.elements)?,
        };
        let mut u = Array::<f64>::with_pattern(ctx.team(), "u", nodes.pattern().clone())?;
        let iterations = solve(ctx, &mesh, &mut u)?;

        // The results are wanted in the generator's numbers.
        let u = nodes.backward(ctx, "shuffled u", &u)?;
        nodes.relabel_back(ctx, &mut given.elements)?;
        #[cfg(feature = "hdf5")]
        if let Some(path) = series {
            use dash::io::{CellShape, Frame, Series};
            let frame = Frame::new(0, 0.0).mesh(
                "cube",
                &given.positions,
                CellShape::Hexahedron,
                &given.elements,
            );
            Series::new(path).append(ctx, frame.field("cube/nodes/u", &u))?;
        }
        let value_at = |point: [f64; 3]| {
            let term = |(position, u)| if position == point { u } else { 0.0 };
            dash::zip_reduce(ctx, (&given.positions, &u), 0.0, term, |a, b| a + b)
        };
        let centre = value_at([0.5; 3])?;
        let probe = value_at([0.75, 0.5, 0.5])?;
        let checksum = dash::reproducible_dot(ctx, &u, &u)?;
        if ctx.team().unit() == 0 {
            println!("centre {centre:.16e}\nprobe {probe:.16e}");
            println!("iterations {iterations}\nchecksum {checksum:.16e}");
        }
        // Six such problems, one for each face, add up to u = 1.
        verify((centre - 1.0 / 6.0).abs() < 1e-9, "the centre is 1/6")
    })
}

/// Returns the number of iterations.
fn solve(ctx: &Context, mesh: &Mesh, u: &mut Array<f64>) -> Result<usize> {
    let mut a = assemble(ctx, mesh)?;
    let mut b = vec![0.0; u.local().len()];
    let nodes = mesh.positions.local_indices().zip(mesh.positions.local());
    let fixed = nodes.filter_map(|(node, position)| Some((node, boundary_value(position)?)));
    a.fix_rows_and_columns(ctx, fixed, &mut b)?;

    let operator = |x: &[f64], y: &mut [f64]| a.multiply_slice(ctx, x, y);
    let mut chebyshev = Chebyshev::of(ctx, &a, 2)?;
    let preconditioner = |r: &[f64], z: &mut [f64]| chebyshev.apply(operator, r, z);
    let solver = Solver::new().tolerance(1e-12);
    Ok(solver
        .cg(ctx, operator, preconditioner, &b, u.local_mut())?
        .iterations())
}

/// Assembles the matrix for one material, and refills it for another, as a nonlinear solver would.
fn assemble(ctx: &Context, mesh: &Mesh) -> Result<SparseMatrix<f64>> {
    let elements = mesh.elements.local();
    let corners = mesh
        .positions
        .gather(ctx, elements.as_flattened().iter().copied())?;
    let values = |conductivity| {
        corners
            .chunks(8)
            .flat_map(move |it| stiffness(it, conductivity))
    };
    let places = elements
        .iter()
        .flat_map(|nodes| (0..64).map(|entry| (nodes[entry / 8], nodes[entry % 8])));

    let pattern = mesh.positions.pattern();
    let triplets = places
        .clone()
        .zip(values(0.5))
        .map(|((i, j), value)| (i, j, value));
    let mut a =
        SparseMatrix::with_patterns(ctx, "a", [pattern.clone(), pattern.clone()], triplets)?;
    let doubled = Vec::from_iter(a.local_rows().values.iter().map(|value| 2.0 * value));

    let plan = RefillPlan::new(ctx, &a, places)?;
    a.refill(ctx, &plan, &Vec::from_iter(values(1.0)))?;
    verify(
        a.local_rows().values == doubled,
        "a refill has the bits of an assembly",
    )?;
    Ok(a)
}

/// On the face x = 1, one over the number of faces that meet; on the rest of the surface, zero.
fn boundary_value(position: &[f64; 3]) -> Option<f64> {
    let faces = position.iter().filter(|&&x| x == 0.0 || x == 1.0).count();
    (faces > 0).then(|| f64::from(position[0] == 1.0) / faces as f64)
}
