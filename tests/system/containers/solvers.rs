//! Conjugate gradients and GMRES: known solutions, the same bits everywhere, and each way to fail.

use dash::{
    Array, Chebyshev, Context, Distribution, Error, ErrorKind, Jacobi, Pattern, Result,
    SolveErrorKind, Solver, SparseMatrix, unpreconditioned,
};
use dash_system_tests::Lane;

use crate::harness::Case;
use crate::support::{fails_everywhere, on_each_count};

pub const CASES: &[Case] = &[
    case!(solves_match_one_unit_and_failures_are_told, units = [3]),
    job!(
        the_bits_are_the_same_on_any_number_of_units,
        on = [InProcess]
    ),
];

const LEN: usize = 30;

/// The residuals and the solution of each solve.
type Histories = Vec<[Vec<f64>; 2]>;

fn solves_match_one_unit_and_failures_are_told(ctx: &Context) -> Result<()> {
    let together = solve_all(ctx, Distribution::Cyclic)?;
    let alone = ctx.split(ctx.team().unit(), 0)?;
    assert_eq!(
        together,
        alone.with_context("alone", |ctx| solve_all(ctx, Distribution::Blocked))?
    );
    the_polynomial_is_chebyshevs(ctx)?;
    failures_have_histories(ctx)
}

/// With a diagonal operator, what is left of each residual is the closed form at its eigenvalue.
fn the_polynomial_is_chebyshevs(ctx: &Context) -> Result<()> {
    let eigenvalues = [0.5, 1.0, 1.7, 3.0];
    let operator = |x: &[f64], y: &mut [f64]| {
        (0..4).for_each(|i| y[i] = 2.0 * eigenvalues[i] * x[i]);
        Ok(())
    };
    let mut z = [0.0; 4];
    let jacobi = Jacobi::new(ctx, &[2.0; 4])?;
    Chebyshev::new(ctx, jacobi, [1.0, 3.0], 2)?.apply(operator, &[1.0; 4], &mut z)?;
    let third = |x: f64| 4.0 * x.powi(3) - 3.0 * x;
    for (eigenvalue, z) in eigenvalues.into_iter().zip(z) {
        let left = 1.0 - 2.0 * eigenvalue * z;
        assert!((left - third(2.0 - eigenvalue) / third(2.0)).abs() < 1e-14);
    }
    Ok(())
}

fn the_bits_are_the_same_on_any_number_of_units(_: &Lane) {
    let all = on_each_count(&[1, 2, 7], |ctx| solve_all(ctx, Distribution::Blocked));
    assert!(all.iter().all(|histories| *histories == all[0]));
}

/// Diffusion with a varying coefficient, and a `wind` that makes it unsymmetric.
fn matrix(ctx: &Context, pattern: &Pattern<1>, wind: f64) -> Result<SparseMatrix<f64>> {
    let conductance = |face: usize| 1.0 + (face * face % 7) as f64 / 3.0;
    let rows = (0..LEN).filter(|_| ctx.team().unit() == 0);
    let triplets = rows.flat_map(|i| {
        let west = conductance(i) + wind;
        let east = conductance(i + 1);
        [
            (i, i.wrapping_sub(1), -west),
            (i, i, west + east + 0.1),
            (i, i + 1, -east),
        ]
    });
    let patterns = [pattern.clone(), pattern.clone()];
    SparseMatrix::with_patterns(ctx, "a", patterns, triplets.filter(|it| it.1 < LEN))
}

fn solve_all(ctx: &Context, distribution: Distribution) -> Result<Histories> {
    let mut x = Array::<f64>::with_distribution(ctx.team(), "x", LEN, distribution)?;
    let mut histories = Vec::new();
    // The scales would overflow a square, and make one vanish.
    for (wind, degree, scale) in [
        (0.0, None, 1e200),
        (0.0, Some(0), 1.0),
        (0.0, Some(3), 1.0),
        (2.0, Some(0), 1e-200),
    ] {
        let a = matrix(ctx, x.pattern(), wind)?;
        let operator = |x: &[f64], y: &mut [f64]| a.multiply_slice(ctx, x, y);
        let solution = |i: usize| scale * (1.0 + (i % 5) as f64);
        let mut b = vec![0.0; x.local().len()];
        operator(&Vec::from_iter(x.local_indices().map(solution)), &mut b)?;
        let jacobi = Jacobi::of(ctx, &a)?;
        let mut chebyshev = Chebyshev::of(ctx, &a, degree.unwrap_or(0))?;
        let preconditioner = |r: &[f64], z: &mut [f64]| match degree {
            None => unpreconditioned(r, z),
            Some(0) => jacobi.apply(r, z),
            Some(_) => chebyshev.apply(operator, r, z),
        };
        x.local_mut().fill(scale);
        let solver = Solver::new().tolerance(1e-10).restart(12);
        let solved = match wind == 0.0 {
            true => solver.cg(ctx, operator, preconditioner, &b, x.local_mut())?,
            false => solver.gmres(ctx, operator, preconditioner, &b, x.local_mut())?,
        };
        let found = x.to_vec(ctx)?;
        assert!(
            (0..LEN).all(|i| (found[i] / solution(i) - 1.0).abs() < 1e-7),
            "{found:?}"
        );
        histories.push([solved.residuals().to_vec(), found]);
    }
    let iterations = Vec::from_iter(histories.iter().map(|[residuals, _]| residuals.len() - 1));
    assert!(
        iterations[1] <= LEN && 3 * iterations[2] < 2 * iterations[1],
        "{iterations:?}"
    );
    // GMRES has restarted, and its residual never rises.
    assert!(iterations[3] > 12 && histories[3][0].is_sorted_by(|a, b| *b <= 1.001 * a));
    Ok(histories)
}

fn failures_have_histories(ctx: &Context) -> Result<()> {
    use SolveErrorKind::*;
    let me = ctx.team().unit();
    let a = matrix(ctx, &Pattern::balanced([LEN], 3)?, 0.0)?;
    let b = [1.0; LEN / 3];
    for is_cg in [true, false] {
        // `spoil` may change each product, and gets its number.
        let solve = |solver: Solver, b: &[f64], spoil: &dyn Fn(usize, &mut [f64]) -> Result<()>| {
            let mut products = 0;
            let operator = |x: &[f64], y: &mut [f64]| {
                products += 1;
                a.multiply_slice(ctx, x, y)
                    .and_then(|()| spoil(products, y))
            };
            let x = &mut [0.0; LEN / 3];
            match is_cg {
                true => solver.cg(ctx, operator, unpreconditioned, b, x),
                false => solver.gmres(ctx, operator, unpreconditioned, b, x),
            }
        };
        let expect =
            |outcome: std::result::Result<_, dash::SolveError>, kind, residuals, says: &[&str]| {
                let error = outcome.unwrap_err();
                assert_eq!(
                    (error.kind(), error.residuals().len()),
                    (kind, residuals),
                    "{error}"
                );
                let error = Error::from(error);
                let error_kind = match kind {
                    NoConvergence => ErrorKind::NoConvergence,
                    Breakdown => ErrorKind::Breakdown,
                    NotFinite => ErrorKind::NotFinite,
                    _ => error.kind(),
                };
                fails_everywhere::<()>(ctx, Err(error), error_kind, says)
            };
        let usual = Solver::new();
        let keep = |_, _: &mut [f64]| Ok(());
        assert_eq!(solve(usual, &[0.0; LEN / 3], &keep)?.residuals(), [0.0]);
        assert_eq!(
            solve(usual.absolute_tolerance(6.0), &b, &keep)?.iterations(),
            0
        );
        expect(
            solve(usual.max_iterations(7), &b, &keep),
            NoConvergence,
            8,
            &["7 iterations", "5.477e0, ..."],
        )?;
        let poison = |number, y: &mut [f64]| {
            y[0] += if number == 4 && me == 1 {
                f64::NAN
            } else {
                0.0
            };
            Ok(())
        };
        expect(solve(usual, &b, &poison), NotFinite, 3, &["NaN", "5.477e0"])?;
        expect(
            solve(usual, &[f64::INFINITY; LEN / 3], &keep),
            NotFinite,
            0,
            &["right-hand side"],
        )?;
        let erase = |_, y: &mut [f64]| {
            y.fill(0.0);
            Ok(())
        };
        expect(solve(usual, &b, &erase), Breakdown, 1, &["null space"])?;
        let refuse = |number, _: &mut [f64]| match (number, me) {
            (3, 2) => Err(Error::other("the table has run out")),
            _ => Ok(()),
        };
        let error = solve(usual, &b, &refuse).unwrap_err();
        assert!(
            error.kind() == Interrupted && error.to_string().contains("run out"),
            "{error}"
        );
        expect(
            solve(usual, &b[me..], &keep),
            Interrupted,
            0,
            &["unit 1 passed 9"],
        )?;
        expect(
            solve(usual.tolerance(f64::NAN), &b, &keep),
            Interrupted,
            0,
            &["tolerance"],
        )?;
        expect(
            solve(usual.max_iterations(me), &b, &keep),
            Interrupted,
            0,
            &["settings"],
        )?;
    }
    let invalid = ErrorKind::InvalidArgument;
    fails_everywhere(
        ctx,
        Jacobi::new(ctx, &[1.0, me as f64]),
        invalid,
        &["element 1 of unit 0"],
    )?;
    let gap = SparseMatrix::from_triplets(ctx, "gap", [3, 3], [(me, me % 2, 1.0)])?;
    fails_everywhere(
        ctx,
        Jacobi::of(ctx, &gap),
        invalid,
        &["row 2 of matrix \"gap\""],
    )?;
    let jacobi = Jacobi::new(ctx, &[1.0])?;
    fails_everywhere(
        ctx,
        Chebyshev::new(ctx, jacobi, [2.0, 1.0], 1),
        invalid,
        &["lower one first"],
    )
}
