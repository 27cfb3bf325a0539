//! Matrix Market files: against SciPy, as editors leave them, and with mistakes.

use std::path::Path;

use dash::io::MatrixMarket;
use dash::{Context, ErrorKind, Result, SparseMatrix};

use super::python::{python, scipy};
use super::support::{assert_fails, in_scratch, names_in, once};
use crate::harness::Case;

pub const CASES: &[Case] = &[
    case!(agrees_with_scipy, units = [3], needs = scipy),
    case!(untidy_files_read_alike_and_bad_ones_say_where, units = [1, 4]),
    case!(parts_of_any_length_are_joined_in_order, units = [4]),
];

const SCRIPT: &str = include_str!("with_scipy.py");

fn agrees_with_scipy(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        let file = |name: &str| MatrixMarket::new(dir.join(format!("{name}.mtx")));
        once(ctx, || python("scipy", SCRIPT, dir, &["write"]))?;
        for name in ["general", "skew", "empty"] {
            file(&format!("ours-{name}")).write(ctx, &file(name).read::<f64>(ctx, name)?)?;
        }
        file("ours-symmetric").symmetric().write(ctx, &file("symmetric").read::<f64>(ctx, "a")?)?;
        file("ours-pattern").without_values().symmetric().write(ctx, &file("pattern").read::<u8>(ctx, "b")?)?;
        file("ours-integer").write(ctx, &file("integer").read::<i32>(ctx, "c")?)?;
        let refused = file("ours-skew").symmetric().write(ctx, &file("skew").read::<f64>(ctx, "d")?);
        assert_fails(ctx, refused, ErrorKind::InvalidArgument, &["not symmetric"])?;
        file("ours-zero").symmetric().write(ctx, &SparseMatrix::from_triplets(ctx, "e", [2, 2], [(0, 1, 0.0)])?)?;
        assert_eq!(file("ours-zero").read::<f64>(ctx, "f")?.nonzeros(), 0);
        assert_eq!(names_in(dir).len(), 13);
        once(ctx, || python("scipy", SCRIPT, dir, &["check"]))
    })
}

fn saved(ctx: &Context, dir: &Path, text: impl AsRef<[u8]>) -> Result<MatrixMarket> {
    once(ctx, || std::fs::write(dir.join("a.mtx"), text)).map(|()| MatrixMarket::new(dir.join("a.mtx")))
}

fn entries(ctx: &Context, matrix: &SparseMatrix<f32>) -> Result<Vec<[f32; 3]>> {
    let mine = Vec::from_iter(matrix.local_triplets().map(|(row, column, value)| [row as f32, column as f32, value]));
    let mut all = ctx.all_gather_varying(&mine)?.concat();
    all.sort_by(|a, b| a.partial_cmp(b).unwrap());
    Ok(all)
}

const CLEAN: &str = "%%MatrixMarket matrix coordinate real symmetric\n% note\n3 3 3\n1 1 2.5\n3 1 -1e2\n3 3 4\n";

fn untidy_files_read_alike_and_bad_ones_say_where(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        let untidy = [
            CLEAN.into(),
            CLEAN.to_uppercase().replace('\n', "\r\n").into_bytes(),
            format!("\u{feff}{}", CLEAN.replace(' ', " \t").trim_end()).into(),
            CLEAN.replace('\n', " \n\n  \n% in between\n  ").into(),
            CLEAN.replace("-1e2", "-1.0D+02").replace("2.5", "+.25E1").replace("real", "double").into(),
            [CLEAN.as_bytes(), b"% by J\xf6rg\n", "%".repeat(300).as_bytes()].concat(),
            CLEAN.replace("3 3 3", "3 3 4").replace("3 3 4\n1", "3 3 4\n1 1 2\n1").replace("2.5", "0.5").into(),
        ];
        for text in untidy {
            let matrix = saved(ctx, dir, text)?.read(ctx, "a")?;
            assert_eq!(
                entries(ctx, &matrix)?,
                [[0.0, 0.0, 2.5], [0.0, 2.0, -100.0], [2.0, 0.0, -100.0], [2.0, 2.0, 4.0]]
            );
        }
        let complex = "%%MatrixMarket matrix coordinate complex hermitian\n2 2 1\n2 1 0 1e99\n";
        assert_eq!(
            entries(ctx, &saved(ctx, dir, complex)?.without_values().read(ctx, "a")?)?,
            [[0.0, 1.0, 1.0], [1.0, 0.0, 1.0]]
        );

        let long = CLEAN.replace("3 3 3", "3 3 1003") + &"2 2 1\n".repeat(1000);
        let bad: [(Vec<u8>, &[&str]); 16] = [
            (CLEAN.replace("3 1 -", "4 1 -").into(), &["line 5", "\"4 1 -1e2\"", "row must be", "1 to 3"]),
            (CLEAN.replace("1 1 2", "1 0 2").into(), &["line 4", "column"]),
            (CLEAN.replace("2.5", "2,5").replace("3 3 4", "x").into(), &["line 4", "no number"]),
            (CLEAN.replace("3 3 4", "3 3 4e99").into(), &["line 6", "fits `f32`"]),
            (CLEAN.replace(" 4\n", "\n").into(), &["line 6", "a value"]),
            (CLEAN.replace("real symmetric", "real skew-symmetric").into(), &["line 4", "diagonal"]),
            (format!("{long}\n2 2 1 1\n").into(), &["line 1008"]),
            (format!("{CLEAN}2 2 {}\n", "1".repeat(3 << 20)).into(), &["line 7", "1 MiB"]),
            (long[..long.len() - 12].into(), &["1001 entries", "line 3 declares 1003", "truncated"]),
            (CLEAN.replace("3 3 3", "3 4 3").into(), &["line 3", "not square"]),
            (CLEAN.replace("coordinate", "array").into(), &["line 1", "`array`"]),
            (CLEAN.replace('\n', "\r").into(), &["CR alone"]),
            (CLEAN.encode_utf16().flat_map(u16::to_le_bytes).collect(), &["UTF-16"]),
            (vec![0x1f, 0x8b, 8], &["compressed"]),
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
        let absurd = saved(ctx, dir, CLEAN.replace("3 3 3", "900000000000 900000000000 3"))?;
        assert_fails(ctx, absurd.read::<f32>(ctx, "a"), ErrorKind::InvalidArgument, &["a.mtx", "2^32"])
    })
}

/// Units hand the bytes on a shared page to an earlier one, so some here have none, some a few and some many pages.
fn parts_of_any_length_are_joined_in_order(ctx: &Context) -> Result<()> {
    in_scratch(ctx, |dir| {
        for lens in [[0, 9000, 3, 20_000], [150_000, 0, 1, 2], [1, 1, 0, 9000]] {
            let places = (0..4).flat_map(|row| (0..lens[row]).map(move |column| (row, column)));
            let mine =
                places.clone().filter(|&(row, _)| row == ctx.team().unit()).map(|(row, column)| (row, column, 7));
            let (matrix, path) = (SparseMatrix::<i32>::from_triplets(ctx, "a", [4, 150_000], mine)?, dir.join("a.mtx"));
            MatrixMarket::new(&path).write(ctx, &matrix)?;
            let header =
                format!("%%MatrixMarket matrix coordinate integer general\n4 150000 {}\n", places.clone().count());
            let lines = places.map(|(row, column)| format!("{} {} 7\n", row + 1, column + 1));
            let expected = header + &String::from_iter(lines);
            once(ctx, || std::fs::read_to_string(&path).map(|text| assert!(text == expected)))?;
        }
        Ok(())
    })
}
