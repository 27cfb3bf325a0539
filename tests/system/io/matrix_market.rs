//! Matrix Market files: against SciPy, as editors leave them, and with mistakes.

use std::convert::identity;
use std::path::Path;

use dash::io::{MatrixMarket, MatrixValue};
use dash::{Array, Complex, Context, ErrorKind, Result, SparseMatrix};

use super::python::{python, scipy};
use super::support::{assert_fails, entries_of, gzipped, in_scratch, names_in, once};
use crate::harness::Case;

pub const CASES: &[Case] = &[
    case!(agrees_with_scipy, units = [3], needs = scipy),
    case!(
        untidy_files_read_alike_and_bad_ones_say_where,
        units = [1, 4]
    ),
    case!(a_complex_matrix_multiplies, units = [2]),
    case!(gzip_files_say_what_is_wrong, units = [3]),
    case!(parts_of_any_length_are_joined_in_order, units = [4]),
];

const SCRIPT: &str = include_str!("with_scipy.py");

/// Reads SciPy's matrices of these `names`, plain and compressed, and writes them again with the
/// `options`.
fn copy<T: MatrixValue>(
    ctx: &Context,
    dir: &Path,
    names: &[&str],
    options: fn(MatrixMarket) -> MatrixMarket,
) -> Result<()> {
    for name in names
        .iter()
        .flat_map(|name| [format!("{name}.mtx"), format!("{name}.mtx.gz")])
    {
        let matrix = MatrixMarket::new(dir.join(&name)).read::<T>(ctx, "copy")?;
        options(MatrixMarket::new(dir.join(format!("ours-{name}"))))
            .durable(false)
            .write(ctx, &matrix)?;
    }
    Ok(())
}

fn agrees_with_scipy(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        let file = |name: &str| MatrixMarket::new(dir.join(format!("{name}.mtx")));
        once(ctx, || python("scipy", SCRIPT, dir, &["write"]))?;
        let theirs = names_in(dir).len();
        ctx.barrier()?;
        copy::<f64>(ctx, dir, &["general", "skew", "empty", "long"], identity)?;
        copy::<f64>(
            ctx,
            dir,
            &[
                "array-general",
                "array-symmetric",
                "array-skew",
                "array-long",
            ],
            identity,
        )?;
        copy::<f64>(ctx, dir, &["symmetric"], MatrixMarket::symmetric)?;
        copy::<u8>(ctx, dir, &["pattern"], |file| {
            file.without_values().symmetric()
        })?;
        copy::<i32>(ctx, dir, &["integer", "array-integer"], identity)?;
        copy::<Complex<f64>>(
            ctx,
            dir,
            &["complex", "hermitian", "complex-skew", "array-hermitian"],
            identity,
        )?;
        copy::<Complex<f64>>(ctx, dir, &["complex-symmetric"], MatrixMarket::symmetric)?;
        let sparse = file("general").read::<f64>(ctx, "sparse")?;
        assert_eq!(
            file("array-general")
                .without_values()
                .read::<u8>(ctx, "dense")?
                .nonzeros(),
            sparse.nonzeros()
        );
        let bzip2 = MatrixMarket::new(dir.join("a.mtx.bz2")).write(ctx, &sparse);
        assert_fails(ctx, bzip2, ErrorKind::InvalidArgument, &[".mtx.gz"])?;
        let refused = file("ours-skew")
            .symmetric()
            .write(ctx, &file("skew").read::<f64>(ctx, "d")?);
        assert_fails(ctx, refused, ErrorKind::InvalidArgument, &["not symmetric"])?;
        file("ours-zero").symmetric().write(
            ctx,
            &SparseMatrix::from_triplets(ctx, "e", [2, 2], [(0, 1, 0.0)])?,
        )?;
        assert_eq!(file("ours-zero").read::<f64>(ctx, "f")?.nonzeros(), 0);
        assert_eq!(names_in(dir).len(), 2 * theirs + 1);
        once(ctx, || python("scipy", SCRIPT, dir, &["check"]))
    })
}

fn saved(ctx: &Context, dir: &Path, text: impl AsRef<[u8]>) -> Result<MatrixMarket> {
    once(ctx, || std::fs::write(dir.join("a.mtx"), text))
        .map(|()| MatrixMarket::new(dir.join("a.mtx")))
}

fn entries(ctx: &Context, matrix: &SparseMatrix<f32>) -> Result<Vec<[f32; 3]>> {
    let mine = Vec::from_iter(
        matrix
            .local_triplets()
            .map(|(row, column, value)| [row as f32, column as f32, value]),
    );
    let mut all = ctx.all_gather_varying(&mine)?.concat();
    all.sort_by(|a, b| a.partial_cmp(b).unwrap());
    Ok(all)
}

const CLEAN: &str =
    "%%MatrixMarket matrix coordinate real symmetric\n% note\n3 3 3\n1 1 2.5\n3 1 -1e2\n3 3 4\n";

fn untidy_files_read_alike_and_bad_ones_say_where(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        let untidy = [
            CLEAN.into(),
            CLEAN.to_uppercase().replace('\n', "\r\n").into_bytes(),
            format!("\u{feff}{}", CLEAN.replace(' ', " \t").trim_end()).into(),
            CLEAN.replace('\n', " \n\n  \n% in between\n  ").into(),
            CLEAN
                .replace("-1e2", "-1.0D+02")
                .replace("2.5", "+.25E1")
                .replace("real", "double")
                .into(),
            CLEAN
                .replace("-1e2", &format!("-1{}.0-100", "0".repeat(102)))
                .into(),
            CLEAN.replace("3 1 -", "1 3 -").into(),
            "%%MatrixMarket matrix array real symmetric\n3 3\n2.5\n0\n% note\n-100\n0.0\n\n0\n4"
                .into(),
            [
                CLEAN.as_bytes(),
                b"% by J\xf6rg\n",
                "%".repeat(300).as_bytes(),
            ]
            .concat(),
            CLEAN
                .replace("3 3 3", "3 3 4")
                .replace("3 3 4\n1", "3 3 4\n1 1 2\n1")
                .replace("2.5", "0.5")
                .into(),
        ];
        for text in untidy {
            let matrix = saved(ctx, dir, text)?.read(ctx, "a")?;
            assert_eq!(
                entries(ctx, &matrix)?,
                [
                    [0.0, 0.0, 2.5],
                    [0.0, 2.0, -100.0],
                    [2.0, 0.0, -100.0],
                    [2.0, 2.0, 4.0]
                ]
            );
        }
        let complex = "%%MatrixMarket matrix coordinate complex hermitian\n2 2 1\n2 1 0 1e99\n";
        assert_eq!(
            entries(
                ctx,
                &saved(ctx, dir, complex)?.without_values().read(ctx, "a")?
            )?,
            [[0.0, 1.0, 1.0], [1.0, 0.0, 1.0]]
        );

        let integers =
            "%%MatrixMarket matrix coordinate real symmetric\n3 3 3\n2 1 1e+16\n1 3 -2.0\n2 1 1\n";
        let sum = 10i64.pow(16) + 1;
        let matrix = saved(ctx, dir, integers)?.read::<i64>(ctx, "a")?;
        assert_eq!(
            entries_of(ctx, &matrix)?,
            [(0, 1, sum), (0, 2, -2), (1, 0, sum), (2, 0, -2)]
        );

        let long = CLEAN.replace("3 3 3", "3 3 1003") + &"2 2 1\n".repeat(1000);
        let bad: [(Vec<u8>, &[&str]); 22] = [
            (
                CLEAN.replace("3 1 -", "4 1 -").into(),
                &["line 5", "\"4 1 -1e2\"", "row must be", "1 to 3"],
            ),
            (
                CLEAN.replace("1 1 2", "1 0 2").into(),
                &["line 4", "column"],
            ),
            (
                CLEAN.replace("2.5", "2,5").replace("3 3 4", "x").into(),
                &["line 4", "no number"],
            ),
            (
                CLEAN.replace("3 3 4", "3 3 4e99").into(),
                &["line 6", "fits `f32`"],
            ),
            (CLEAN.replace(" 4\n", "\n").into(), &["line 6", "a value"]),
            (
                CLEAN
                    .replace("real symmetric", "real skew-symmetric")
                    .into(),
                &["line 4", "diagonal"],
            ),
            (format!("{long}\n2 2 1 1\n").into(), &["line 1008"]),
            (
                format!("{CLEAN}2 2 {}\n", "1".repeat(3 << 20)).into(),
                &["line 7", "1 MiB"],
            ),
            (
                long[..long.len() - 12].into(),
                &["1001 entries", "line 3 declares 1003", "truncated"],
            ),
            (
                CLEAN.replace("3 3 3", "3 4 3").into(),
                &["line 3", "not square"],
            ),
            (
                CLEAN.replace("coordinate", "array").into(),
                &["line 3", "`array`"],
            ),
            (
                CLEAN.replace("3 3 4", "1 3 -1e2").into(),
                &["both (1, 3) and (3, 1)", "`general`"],
            ),
            (
                CLEAN.replace("3 3 3", "3 3 2").into(),
                &["more entries than the 2", "line 3"],
            ),
            (
                "%%MatrixMarket matrix array real general\n2 2\n1\n2\n3\n".into(),
                &["3 entries", "declares 4"],
            ),
            (
                "%%MatrixMarket matrix array real general\n2 2\n1 2\n3 4\n".into(),
                &["line 3", "one value"],
            ),
            (b"BZh91AY&SY".into(), &["bunzip2"]),
            ([&[0; 257][..], b"ustar"].concat(), &["tar archive"]),
            (CLEAN.replace('\n', "\r").into(), &["CR alone"]),
            (
                CLEAN.encode_utf16().flat_map(u16::to_le_bytes).collect(),
                &["UTF-16"],
            ),
            (vec![0x1f, 0x8b, 8], &["damaged gzip"]),
            (vec![], &["empty"]),
            (complex.into(), &["complex", "`without_values`"]),
        ];
        for (text, says) in bad {
            assert_fails(
                ctx,
                saved(ctx, dir, text)?.read::<f32>(ctx, "a"),
                ErrorKind::Format,
                &[&["a.mtx"], says].concat(),
            )?;
        }
        let absurd = saved(
            ctx,
            dir,
            CLEAN.replace("3 3 3", "900000000000 900000000000 3"),
        )?;
        assert_fails(
            ctx,
            absurd.read::<f32>(ctx, "a"),
            ErrorKind::InvalidArgument,
            &["a.mtx", "2^32"],
        )
    })
}

fn a_complex_matrix_multiplies(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        let text = "%%MatrixMarket matrix coordinate complex hermitian\n2 2 2\n1 1 2 0\n2 1 3 -4\n";
        let matrix = saved(ctx, dir, text)?.read::<Complex<f32>>(ctx, "a")?;
        let mut x = Array::new(ctx.team(), "x", 2)?;
        let mut y = Array::new(ctx.team(), "y", 2)?;
        dash::fill(ctx, &mut x, Complex::new(0.0, 1.0))?;
        matrix.multiply(ctx, &x, &mut y)?;
        assert_eq!(
            y.to_vec(ctx)?,
            [Complex::new(-4.0, 5.0), Complex::new(4.0, 3.0)]
        );
        let real = saved(ctx, dir, CLEAN)?.read::<Complex<f64>>(ctx, "real")?;
        assert_eq!(
            entries_of(ctx, &real)?[1],
            (0, 2, Complex::new(-100.0, 0.0))
        );
        Ok(())
    })
}

fn gzip_files_say_what_is_wrong(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        // Enough blocks for several rounds.
        let comments = format!("%{}\n", "-".repeat(98)).repeat(20_000);
        let path = dir.join("a.mtx.gz");
        let file = MatrixMarket::new(&path);
        let save =
            |text: String| once(ctx, || std::fs::write(&path, gzipped(dir, text.as_bytes())));
        save(CLEAN.replace("3 3 4", &format!("{comments}3 3 x")))?;
        assert_fails(
            ctx,
            file.read::<f32>(ctx, "a"),
            ErrorKind::Format,
            &["line 20006", "3 3 x"],
        )?;
        save(CLEAN.replace("3 3 4", &format!("3 3 {}", "1".repeat(3 << 20))))?;
        assert_fails(
            ctx,
            file.read::<f32>(ctx, "a"),
            ErrorKind::Format,
            &["line 6", "1 MiB"],
        )?;

        save(format!("{CLEAN}{comments}"))?;
        assert_eq!(file.read::<f32>(ctx, "a")?.nonzeros(), 4);
        let mut bytes = std::fs::read(&path)?;
        // The checksum lies before the last four bytes.
        let at = bytes.len() - 5;
        bytes[at] ^= 1;
        for damaged in [&bytes[..], &bytes[..at / 2]] {
            once(ctx, || std::fs::write(&path, damaged))?;
            assert_fails(
                ctx,
                file.read::<f32>(ctx, "a"),
                ErrorKind::Format,
                &["damaged gzip"],
            )?;
        }
        Ok(())
    })
}

/// Units hand the bytes on a shared page to an earlier one, so some here have none, some a few and
/// some many pages.
fn parts_of_any_length_are_joined_in_order(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        for lens in [[0, 9000, 3, 20_000], [150_000, 0, 1, 2], [1, 1, 0, 9000]] {
            let places = (0..4).flat_map(|row| (0..lens[row]).map(move |column| (row, column)));
            let mine = places
                .clone()
                .filter(|&(row, _)| row == ctx.team().unit())
                .map(|(row, column)| (row, column, 7));
            let (matrix, path) = (
                SparseMatrix::<i32>::from_triplets(ctx, "a", [4, 150_000], mine)?,
                dir.join("a.mtx"),
            );
            MatrixMarket::new(&path).write(ctx, &matrix)?;
            let header = format!(
                "%%MatrixMarket matrix coordinate integer general\n4 150000 {}\n",
                places.clone().count()
            );
            let lines = places.map(|(row, column)| format!("{} {} 7\n", row + 1, column + 1));
            let expected = header + &String::from_iter(lines);
            once(ctx, || {
                std::fs::read_to_string(&path).map(|text| assert!(text == expected))
            })?;
        }
        Ok(())
    })
}
