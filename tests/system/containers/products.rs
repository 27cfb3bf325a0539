//! Sparse products of floats, which must have the bits of a serial loop on any pattern.

use std::collections::BTreeMap;

use dash::bytemuck::cast_slice;
use dash::ndarray::LinalgScalar;
use dash::{Array, Complex, Context, Element, ErrorKind, Pattern, Result, SparseMatrix};
use fastrand::Rng;

use crate::harness::Case;
use crate::support::fails_everywhere;
use crate::support::seeded::{array_of, block_pattern, for_seeds, pattern};

pub const CASES: &[Case] = &[
    case!(products_have_the_bits_of_a_serial_loop, units = [1, 2, 3]),
    case!(columns_around_sixteen_bits_are_told_apart, units = [1]),
    case!(padding_turns_no_infinity_into_a_nan, units = [1, 2]),
    case!(compressed_rows_are_taken, units = [1, 3]),
    case!(bad_rows_are_refused, units = [2]),
];

type Rows<T> = Vec<BTreeMap<usize, T>>;

/// Diagonals with holes, scattered columns, or a few long rows among short ones.
fn random_rows<T>(random: &mut Rng, len: usize, value: impl Fn(&mut Rng) -> T) -> Rows<T> {
    let kind = random.u8(..3);
    let diagonals = Vec::from_iter((0..7).map(|_| random.isize(-40..40)));
    let row = |row: usize| {
        let count = match kind {
            0 => diagonals.len(),
            1 => random.usize(..12),
            _ => [1, 2, 200][random.usize(..41) / 20],
        };
        let mut entries = BTreeMap::new();
        for &diagonal in diagonals.iter().cycle().take(count) {
            let column = match kind {
                0 => row.wrapping_add_signed(diagonal),
                _ => random.usize(..len),
            };
            if column < len && random.u8(..16) > 0 {
                entries.insert(column, value(random));
            }
        }
        entries
    };
    (0..len).map(row).collect()
}

/// Floats of many sizes, so that the order of a sum shows in its bits.
fn rough(random: &mut Rng) -> f64 {
    (random.f64() - 0.5) * 8f64.powi(random.i32(-3..3))
}

fn product<T: Element + LinalgScalar>(
    ctx: &Context,
    patterns: [Pattern<1>; 2],
    rows: &Rows<T>,
    x: &[T],
) -> Result<[Vec<T>; 2]> {
    let team = ctx.team();
    let brought = rows
        .iter()
        .enumerate()
        .skip(team.unit())
        .step_by(team.size());
    let triplets = brought.flat_map(|(i, row)| row.iter().map(move |(&j, &value)| (i, j, value)));
    let matrix = SparseMatrix::with_patterns(ctx, "a", patterns.clone(), triplets)?;
    let [row_pattern, column_pattern] = patterns;
    let factors: Array<T> = array_of(ctx, "x", column_pattern, x)?;
    let mut y: Array<T> = array_of(ctx, "y", row_pattern, x)?;
    matrix.multiply(ctx, &factors, &mut y)?;
    let serial = |row: &BTreeMap<usize, T>| {
        row.iter()
            .fold(T::zero(), |sum, (&j, &value)| sum + value * x[j])
    };
    Ok([y.to_vec(ctx)?, rows.iter().map(serial).collect()])
}

fn check_product<T: Element + LinalgScalar>(
    ctx: &Context,
    random: &mut Rng,
    value: fn(&mut Rng) -> T,
) -> Result<()> {
    let len = 1 + (random.usize(..1300) >> random.u32(..5));
    let rows = random_rows(random, len, value);
    let x = Vec::from_iter((0..len).map(|_| value(random)));
    let patterns = match random.bool() {
        true => [(); 2].map(|()| pattern(ctx, random, [len])),
        false => [(); 2].map(|()| block_pattern(ctx, random, [len])),
    };
    let [ours, serial] = product(ctx, patterns, &rows, &x)?;
    assert!(cast_slice::<T, u8>(&ours) == cast_slice::<T, u8>(&serial));
    Ok(())
}

fn products_have_the_bits_of_a_serial_loop(ctx: &Context) -> Result<()> {
    for_seeds(ctx, 16, |random| {
        check_product(ctx, random, rough)?;
        check_product(ctx, random, |random| rough(random) as f32)?;
        check_product(ctx, random, |random| {
            Complex::new(rough(random), rough(random))
        })
    })
}

fn columns_around_sixteen_bits_are_told_apart(ctx: &Context) -> Result<()> {
    let random = &mut Rng::with_seed(1);
    for len in [1 << 16, (1 << 16) + 1] {
        let row = |_| BTreeMap::from([(random.usize(..len), 0.5), (len - 1, 3.0)]);
        let rows = Vec::from_iter((0..len).map(row));
        let x = Vec::from_iter((0..len).map(|_| rough(random)));
        let whole = Pattern::balanced([len], 1)?;
        let [ours, serial] = product(ctx, [whole.clone(), whole], &rows, &x)?;
        assert!(ours == serial);
    }
    Ok(())
}

fn padding_turns_no_infinity_into_a_nan(ctx: &Context) -> Result<()> {
    for_seeds(ctx, 9, |random| {
        const LEN: usize = 600;
        let rows = random_rows(random, LEN, rough);
        let mut x = Vec::from_iter((0..LEN).map(|_| rough(random)));
        // The padding of scattered rows reads the first element of a unit's vector.
        for place in [0, LEN / 2, 77, 78, LEN - 1] {
            x[place] = [f64::INFINITY, f64::NAN][place % 2];
        }
        let halves = Pattern::balanced([LEN], ctx.team().size())?;
        let [ours, serial] = product(ctx, [halves.clone(), halves], &rows, &x)?;
        assert!(serial.iter().any(|sum| sum.is_infinite()));
        for (ours, serial) in ours.into_iter().zip(serial) {
            assert!(
                ours == serial || ours.is_nan() && serial.is_nan(),
                "{ours} for {serial}"
            );
        }
        Ok(())
    })
}

fn compressed_rows_are_taken(ctx: &Context) -> Result<()> {
    for_seeds(ctx, 8, |random| {
        let len = random.usize(1..60);
        let rows = random_rows(random, len, |random| random.i64(-9..9));
        let patterns = [(); 2].map(|()| pattern(ctx, random, [len]));
        let me = ctx.team().unit();
        let mut expected = Vec::new();
        let mut starts = vec![0];
        let mut entries = Vec::new();
        for offset in 0..patterns[0].local_len(me) {
            let [i] = patterns[0].global_index(me, offset).unwrap();
            // Falling columns, each of them twice.
            for (&j, &value) in rows[i].iter().rev() {
                entries.extend([(j, value - 1), (j, 1)]);
                expected.push((i, j, value));
            }
            starts.push(entries.len());
        }
        let (columns, values): (Vec<_>, Vec<_>) = entries.into_iter().unzip();
        let matrix = SparseMatrix::from_rows(ctx, "a", patterns, &starts, &columns, &values)?;
        let mut triplets = Vec::from_iter(matrix.local_triplets());
        triplets.sort();
        expected.sort();
        assert_eq!(triplets, expected);
        Ok(())
    })
}

fn bad_rows_are_refused(ctx: &Context) -> Result<()> {
    let halves = Pattern::balanced([4], 2)?;
    let flaws: [(&[usize], &[usize], _, _); 5] = [
        (&[0, 2], &[0, 1], ErrorKind::InvalidArgument, "holds 2 rows"),
        (
            &[0, 1, 2],
            &[0],
            ErrorKind::InvalidArgument,
            "1 columns, but 2 values",
        ),
        (&[0, 3, 2], &[0, 1], ErrorKind::InvalidArgument, "must rise"),
        (&[0, 1, 1], &[0, 1], ErrorKind::InvalidArgument, "must rise"),
        (&[0, 1, 2], &[0, 4], ErrorKind::OutOfBounds, "(3, 4)"),
    ];
    for (starts, columns, kind, says) in flaws {
        let [starts, columns] = match ctx.team().unit() {
            0 => [&[0, 1, 2][..], &[0, 1]],
            _ => [starts, columns],
        };
        let patterns = [halves.clone(), halves.clone()];
        let outcome = SparseMatrix::from_rows(ctx, "a", patterns, starts, columns, &[1.0, 2.0]);
        fails_everywhere(ctx, outcome, kind, &["matrix \"a\"", "unit 1", says])?;
    }
    Ok(())
}
