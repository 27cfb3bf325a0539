//! PETSc's algebraic multigrid as the preconditioner of DASH's conjugate gradients. PETSc copies the
//! matrix once, and works on the solver's vectors where they lie.
//!
//! It is no part of the default build. Make it the `main.rs` of a crate that depends on `dash-pgas`,
//! and build that for the MPI of your PETSc, whose numbers must be real `f64` and whose indices 32
//! bits wide. It solves Poisson's equation on 48 x 48 points, with multigrid and with Jacobi.

use std::ffi::{c_char, c_int, c_void};
use std::ptr::{null, null_mut};

use dash::mpi::ffi::MPI_Comm;
use dash::{Array, Builder, Context, Error, Jacobi, Result, Solver, SparseMatrix, mpi};

const SIDE: usize = 48;

/// One of PETSc's objects.
type Handle = *mut c_void;

#[link(name = "petsc")]
unsafe extern "C" {
    fn PetscInitializeNoArguments() -> c_int;
    fn PetscFinalize() -> c_int;
    fn MatCreateMPIAIJWithArrays(
        world: MPI_Comm,
        own_rows: c_int,
        own_columns: c_int,
        rows: c_int,
        columns: c_int,
        starts: *const c_int,
        indices: *const c_int,
        values: *const f64,
        matrix: *mut Handle,
    ) -> c_int;
    fn MatDestroy(matrix: *mut Handle) -> c_int;
    fn VecCreateMPIWithArray(
        world: MPI_Comm,
        block: c_int,
        own_len: c_int,
        len: c_int,
        elements: *const f64,
        vector: *mut Handle,
    ) -> c_int;
    fn VecPlaceArray(vector: Handle, elements: *const f64) -> c_int;
    fn VecResetArray(vector: Handle) -> c_int;
    fn VecDestroy(vector: *mut Handle) -> c_int;
    fn PCCreate(world: MPI_Comm, preconditioner: *mut Handle) -> c_int;
    fn PCSetType(preconditioner: Handle, name: *const c_char) -> c_int;
    fn PCSetOperators(preconditioner: Handle, operator: Handle, matrix: Handle) -> c_int;
    fn PCApply(preconditioner: Handle, r: Handle, z: Handle) -> c_int;
    fn PCDestroy(preconditioner: *mut Handle) -> c_int;
}

fn check(code: c_int) -> Result<()> {
    match code {
        0 => Ok(()),
        _ => Err(Error::other(format!(
            "PETSc has failed with the code {code}"
        ))),
    }
}

struct Multigrid {
    own_len: usize,
    matrix: Handle,
    preconditioner: Handle,
    /// Two vectors without storage of their own.
    vectors: [Handle; 2],
}

impl Multigrid {
    /// PETSc gives each rank one run of rows, in order, as `a`'s patterns must.
    fn new(world: MPI_Comm, a: &SparseMatrix<f64>) -> Result<Self> {
        let narrow = |number: usize| c_int::try_from(number).map_err(Error::other);
        let rows = a.local_rows();
        let own_len = narrow(rows.shape[0])?;
        let len = narrow(a.shape()[0])?;
        let starts = Result::<Vec<_>>::from_iter(rows.starts.iter().map(|&start| narrow(start)))?;
        let mut entries = Vec::from_iter(a.local_triplets());
        entries.sort_by_key(|&(row, column, _)| (row, column));
        let columns = Vec::from_iter(entries.iter().map(|&(_, column, _)| column as c_int));
        let values = Vec::from_iter(entries.iter().map(|&(_, _, value)| value));

        let mut it = Multigrid {
            own_len: rows.shape[0],
            matrix: null_mut(),
            preconditioner: null_mut(),
            vectors: [null_mut(); 2],
        };
        // SAFETY: PETSc is running, the three arrays are compressed rows of this shape, which it
        // copies, and each handle is made before it is used.
        unsafe {
            check(MatCreateMPIAIJWithArrays(
                world,
                own_len,
                own_len,
                len,
                len,
                starts.as_ptr(),
                columns.as_ptr(),
                values.as_ptr(),
                &mut it.matrix,
            ))?;
            for vector in &mut it.vectors {
                check(VecCreateMPIWithArray(
                    world,
                    1,
                    own_len,
                    len,
                    null(),
                    vector,
                ))?;
            }
            check(PCCreate(world, &mut it.preconditioner))?;
            check(PCSetType(it.preconditioner, c"gamg".as_ptr()))?;
            check(PCSetOperators(it.preconditioner, it.matrix, it.matrix))?;
        }
        Ok(it)
    }

    /// One V-cycle, which reads `r` and writes `z` in place.
    fn apply(&mut self, r: &[f64], z: &mut [f64]) -> Result<()> {
        assert_eq!([r.len(), z.len()], [self.own_len; 2]);
        let [input, output] = self.vectors;
        // SAFETY: both slices have the vectors' length, PETSc only reads the first, and it lets go
        // of both before they are returned.
        unsafe {
            check(VecPlaceArray(input, r.as_ptr()))?;
            check(VecPlaceArray(output, z.as_mut_ptr()))?;
            let code = PCApply(self.preconditioner, input, output);
            check(VecResetArray(input))?;
            check(VecResetArray(output))?;
            check(code)
        }
    }
}

impl Drop for Multigrid {
    fn drop(&mut self) {
        // SAFETY: each handle is live or null, and PETSc is still running.
        unsafe {
            PCDestroy(&mut self.preconditioner);
            MatDestroy(&mut self.matrix);
            for vector in &mut self.vectors {
                VecDestroy(vector);
            }
        }
    }
}

fn main() -> Result<()> {
    let started = mpi::initialize_with_threading(mpi::Threading::Multiple);
    let (universe, _) = started.ok_or_else(|| Error::other("MPI was running already"))?;
    let world = universe.world();
    // SAFETY: MPI is running, and outlives PETSc.
    check(unsafe { PetscInitializeNoArguments() })?;
    Builder::new().run_on(&world, |ctx| {
        ctx.with_communicator(|communicator| solve(ctx, communicator.as_raw()))
    })?;
    // SAFETY: all of PETSc's objects are gone.
    check(unsafe { PetscFinalize() })
}

fn solve(ctx: &Context, world: MPI_Comm) -> Result<()> {
    let len = SIDE * SIDE;
    let mut x = Array::<f64>::new(ctx.team(), "x", len)?;
    let row = |i: usize| {
        let is_beside = move |&j: &usize| j < len && (j / SIDE == i / SIDE || j % SIDE == i % SIDE);
        let around = [i.wrapping_sub(SIDE), i.wrapping_sub(1), i + 1, i + SIDE];
        let around = around.into_iter().filter(is_beside);
        around.map(move |j| (i, j, -1.0)).chain([(i, i, 4.0)])
    };
    let a = SparseMatrix::from_triplets(ctx, "a", [len; 2], x.local_indices().flat_map(row))?;
    let operator = |x: &[f64], y: &mut [f64]| a.multiply_slice(ctx, x, y);
    // The solution is all ones.
    let mut b = vec![0.0; x.local().len()];
    operator(&vec![1.0; b.len()], &mut b)?;

    let solver = Solver::new().tolerance(1e-10);
    let jacobi = Jacobi::of(ctx, &a)?;
    let slow = solver.cg(
        ctx,
        operator,
        |r, z| jacobi.apply(r, z),
        &b,
        &mut vec![0.0; b.len()],
    )?;
    let mut multigrid = Multigrid::new(world, &a)?;
    let fast = solver.cg(
        ctx,
        operator,
        |r, z| multigrid.apply(r, z),
        &b,
        x.local_mut(),
    )?;

    let max_error = dash::transform_reduce(ctx, &x, 0.0, |x| (x - 1.0).abs(), f64::max)?;
    if ctx.team().unit() == 0 {
        println!("jacobi_iterations {}", slow.iterations());
        println!(
            "iterations {}\nmax_error {max_error:.3e}",
            fast.iterations()
        );
    }
    if max_error < 1e-8 {
        Ok(())
    } else {
        Err(Error::other("the solution is not all ones"))
    }
}
