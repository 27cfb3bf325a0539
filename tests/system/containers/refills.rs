//! Sparse matrices whose values change, against new assemblies and dense references.

use dash::{Context, ErrorKind, Pattern, RefillPlan, Result, SparseMatrix};
use dash_system_tests::Lane;
use fastrand::Rng;

use crate::harness::Case;
use crate::support::seeded::{for_seeds, pattern};
use crate::support::{fails, fails_everywhere, on_each_count};

pub const CASES: &[Case] = &[
    case!(values_change_and_bad_ones_are_refused, units = [3]),
    job!(changes_are_right_on_any_number_of_units, on = [InProcess]),
];

fn values_change_and_bad_ones_are_refused(ctx: &Context) -> Result<()> {
    for_seeds(ctx, 2, |random| a_refill_is_an_assembly(ctx, random))?;
    for_seeds(ctx, 2, |random| {
        fixed_rows_match_a_dense_matrix(ctx, random)
    })?;
    bad_changes_are_refused(ctx)
}

fn changes_are_right_on_any_number_of_units(_: &Lane) {
    on_each_count(&[1, 2, 5], |ctx| {
        for_seeds(ctx, 8, |random| a_refill_is_an_assembly(ctx, random))?;
        for_seeds(ctx, 8, |random| {
            fixed_rows_match_a_dense_matrix(ctx, random)
        })
    });
}

fn own_indices(ctx: &Context, pattern: &Pattern<1>) -> Vec<usize> {
    let me = ctx.team().unit();
    Vec::from_iter(
        (0..pattern.local_len(me)).map(|offset| pattern.global_index(me, offset).unwrap()[0]),
    )
}

/// The rows are bands, bands with gaps, scattered ones and a few long ones, as products store each
/// kind in its own way.
fn a_refill_is_an_assembly(ctx: &Context, random: &mut Rng) -> Result<()> {
    let team = ctx.team();
    let len = [40, 700, 1300][random.usize(..3)];
    let patterns = match random.bool() {
        true => [(); 2].map(|()| Pattern::balanced([len], team.size()).unwrap()),
        false => [(); 2].map(|()| pattern(ctx, random, [len])),
    };
    let mut places = Vec::new();
    for row in 0..len {
        let kind = row / 24 % 3;
        let count = if row % 97 == 96 { 40 } else { 4 };
        for number in 0..count {
            let column = if kind == 2 {
                random.usize(..len)
            } else {
                (row + number) % len
            };
            let repeats = random.usize(usize::from(kind != 1 || number != 2)..4);
            for _ in 0..repeats {
                if random.usize(..team.size()) == team.unit() {
                    places.push((row, column));
                }
            }
        }
    }
    let assemble = |id, places: &[(usize, usize)], values: &[f64]| {
        let triplets = places
            .iter()
            .zip(values)
            .map(|(&(row, column), &value)| (row, column, value));
        SparseMatrix::with_patterns(ctx, id, patterns.clone(), triplets)
    };
    let x = Vec::from_iter(
        own_indices(ctx, &patterns[1])
            .iter()
            .map(|&i| (i as f64).sin()),
    );
    let product = |matrix: &SparseMatrix<f64>| {
        let mut y = vec![0.0; matrix.local_rows().shape[0]];
        let mut back = vec![0.0; x.len()];
        matrix.multiply_slice(ctx, &x, &mut y)?;
        matrix.multiply_transposed_slice(ctx, &y, &mut back)?;
        Result::Ok([y, back])
    };

    let mut a = assemble("a", &places, &vec![1.0; places.len()])?;
    let mut own_random = Rng::with_seed(team.unit() as u64);
    // The last plan leaves entries out.
    for kept in [places.len(), places.len(), places.len() / 2] {
        product(&a)?;
        let mut values = Vec::from_iter((0..kept).map(|_| own_random.f64() - 0.5));
        let plan = RefillPlan::new(ctx, &a, places[..kept].iter().copied())?;
        a.refill(ctx, &plan, &values)?;
        values.resize(places.len(), 0.0);
        let anew = assemble("anew", &places, &values)?;
        assert_eq!(a.local_rows().values, anew.local_rows().values);
        assert_eq!(product(&a)?, product(&anew)?);
    }

    let before = product(&a)?;
    a.local_values_mut()
        .iter_mut()
        .for_each(|value| *value *= 2.0);
    assert_eq!(
        product(&a)?[0],
        Vec::from_iter(before[0].iter().map(|y| 2.0 * y))
    );
    let on_diagonal = |matrix: &SparseMatrix<f64>| {
        Vec::from_iter(
            matrix
                .local_triplets()
                .filter(|it| it.0 == it.1)
                .map(|it| (it.0, it.2)),
        )
    };
    let stored = on_diagonal(&a);
    let value_of = |row| stored.iter().find(|it| it.0 == row).map_or(0.0, |it| it.1);
    let rows = own_indices(ctx, &patterns[0]);
    assert_eq!(
        a.local_diagonal(),
        Vec::from_iter(rows.into_iter().map(value_of))
    );
    a.local_diagonal_mut()
        .for_each(|(row, value)| *value = row as f64);
    assert_eq!(
        on_diagonal(&a),
        Vec::from_iter(stored.iter().map(|&(row, _)| (row, row as f64)))
    );
    Ok(())
}

fn fixed_rows_match_a_dense_matrix(ctx: &Context, random: &mut Rng) -> Result<()> {
    let team = ctx.team();
    let len = random.usize(1..20);
    let rows = pattern(ctx, random, [len]);
    let mut dense = vec![vec![0.0; len]; len];
    let mut triplets = Vec::new();
    for (i, j) in (0..len * len).map(|entry| (entry / len, entry % len)) {
        if i == j || random.bool() {
            dense[i][j] = random.f64();
            triplets.push((i, j, dense[i][j]));
        }
    }
    let own_triplets = triplets.into_iter().skip(team.unit()).step_by(team.size());
    let mut a = SparseMatrix::with_patterns(ctx, "a", [rows.clone(), rows.clone()], own_triplets)?;
    let mut rhs = Vec::from_iter((0..len).map(|_| random.f64()));
    let own = own_indices(ctx, &rows);
    let mut own_rhs = Vec::from_iter(own.iter().map(|&row| rhs[row]));
    let mut fix = || [(); 2].map(|()| (random.usize(..len), random.f64()));
    let fixed = Vec::from_iter((0..team.size()).map(|_| fix()));
    let has_columns = random.bool();
    match has_columns {
        true => a.fix_rows_and_columns(ctx, fixed[team.unit()], &mut own_rhs)?,
        false => a.fix_rows(ctx, fixed[team.unit()], &mut own_rhs)?,
    }

    let known = std::collections::BTreeMap::from_iter(fixed.into_iter().flatten());
    for (i, row) in dense.iter_mut().enumerate() {
        for (&j, value) in known.iter().filter(|_| has_columns) {
            rhs[i] -= std::mem::take(&mut row[j]) * value;
        }
        if let Some(&value) = known.get(&i) {
            row.fill(0.0);
            row[i] = 1.0;
            rhs[i] = value;
        }
    }
    assert!(a.local_triplets().all(|(i, j, value)| value == dense[i][j]));
    assert_eq!(own_rhs, Vec::from_iter(own.iter().map(|&row| rhs[row])));
    Ok(())
}

fn bad_changes_are_refused(ctx: &Context) -> Result<()> {
    let me = ctx.team().unit();
    let invalid = ErrorKind::InvalidArgument;
    let outside = ErrorKind::OutOfBounds;
    let mut bytes =
        SparseMatrix::<u8>::from_triplets(ctx, "bytes", [3, 3], [(0, 0, 1), (me, 1, 7)])?;
    let before = bytes.local_rows().values.to_vec();
    let says = ["\"bytes\"", "place 1 of unit 2, (0, 2)", "not stored"];
    fails_everywhere(
        ctx,
        RefillPlan::new(ctx, &bytes, [(0, 0), (0, me)]),
        invalid,
        &says,
    )?;
    fails_everywhere(
        ctx,
        RefillPlan::new(ctx, &bytes, [(me + 1, 1)]),
        outside,
        &["place 0 of unit 2"],
    )?;
    let plan = RefillPlan::new(ctx, &bytes, [(0, 0)])?;
    let says = ["\"bytes\"", "unit 1 passed 2 values", "1 places"];
    fails_everywhere(
        ctx,
        bytes.refill(ctx, &plan, &[1, 1][..1 + me % 2]),
        invalid,
        &says,
    )?;
    fails_everywhere(
        ctx,
        bytes.refill(ctx, &plan, &[100]),
        ErrorKind::Overflow,
        &["\"bytes\""],
    )?;
    assert_eq!(bytes.local_rows().values, before);
    bytes.refill(ctx, &plan, &[85])?;
    assert_eq!(bytes.local_diagonal(), [if me == 0 { 255 } else { 0 }]);

    let mut a = SparseMatrix::from_triplets(ctx, "a", [3, 3], [(me, 1, 7.0)])?;
    fails_everywhere(
        ctx,
        a.refill(ctx, &plan, &[1.0]),
        invalid,
        &["another matrix"],
    )?;
    let mut rhs = [5.0];
    let says = ["\"a\"", "row 2, on unit 2", "no diagonal"];
    fails_everywhere(
        ctx,
        a.fix_rows_and_columns(ctx, [(1, 0.0), (2, 0.0)], &mut rhs),
        invalid,
        &says,
    )?;
    fails_everywhere(
        ctx,
        a.fix_rows(ctx, [(me + 1, 0.0)], &mut rhs),
        outside,
        &["unit 2 fixes row 3"],
    )?;
    fails_everywhere(ctx, a.fix_rows(ctx, [], &mut []), invalid, &["0 elements"])?;
    assert_eq!((a.local_rows().values, rhs), (&[7.0][..], [5.0]));
    fails(
        a.multiply_slice(ctx, &[1.0; 2], &mut rhs),
        invalid,
        &["\"a\"", "2 elements"],
    );
    Ok(())
}
