//! Sparse matrices in Matrix Market files.

mod entry;
mod header;
mod lines;
mod read;
mod value;
mod write;

use std::path::PathBuf;

use dart::internal::EnterExt;
use dart::internal::{ContextExt, ErrorExt};
use dart::{AllocId, Arg, Call, Context, Result};

pub use self::value::MatrixValue;
use super::agree;
use crate::SparseMatrix;
use crate::sparse::assembly_bytes;

/// A Matrix Market (`.mtx`) file with a sparse matrix, as the SuiteSparse collection and SciPy have
/// them.
///
/// It reads the formats `coordinate` and `array`, with any field and symmetry, and plain or
/// compressed with gzip. Each unit parses and writes only its share of the lines. A bad line is an
/// error on every unit, with its number.
///
/// ```
/// use dash::io::MatrixMarket;
///
/// # let directory = tempfile::tempdir()?;
/// let path = directory.path().join("a.mtx");
/// std::fs::write(
///     &path,
///     "%%MatrixMarket matrix coordinate real symmetric\n2 2 2\n1 1 4.0\n2 1 -1.5\n",
/// )?;
/// dash::run_in_process(2, |ctx| {
///     let a = MatrixMarket::new(&path).read::<f64>(ctx, "a")?;
///     assert_eq!(a.nonzeros(), 3);
///     MatrixMarket::new(&path).without_values().write(ctx, &a)
/// })?;
/// assert!(std::fs::read_to_string(&path)?.ends_with("pattern general\n2 2 3\n1 1\n1 2\n2 1\n"));
/// # dash::Result::Ok(())
/// ```
#[derive(Clone, Debug)]
pub struct MatrixMarket {
    path: PathBuf,
    is_pattern: bool,
    is_symmetric: bool,
    durable: bool,
}

/// One unit's share of a file's entries, from [`MatrixMarket::triplets`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Triplets<T> {
    /// The numbers of rows and of columns.
    pub shape: [usize; 2],
    /// Row, column and value, counted from 0. Where the file has one triangle, the mirror images
    /// are among them. The zeros of the format `array` are not.
    pub local: Vec<(usize, usize, T)>,
}

impl MatrixMarket {
    /// Names the file. Local.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self {
            path: path.into(),
            is_pattern: false,
            is_symmetric: false,
            durable: true,
        }
    }

    /// Leaves the values out: each entry is read as 1, whatever the file says, and is written
    /// without one. Local.
    pub fn without_values(self) -> Self {
        Self {
            is_pattern: true,
            ..self
        }
    }

    /// Writes only the lower triangle, and refuses a matrix that is not symmetric. Reading follows
    /// the file. Local.
    pub fn symmetric(self) -> Self {
        Self {
            is_symmetric: true,
            ..self
        }
    }

    /// Whether a write waits until the new file is on the disk before it replaces the old one. On
    /// by default. Turn it off only for scratch files: the crash of a host can then lose both. All
    /// units must choose the same. Local.
    pub fn durable(self, durable: bool) -> Self {
        Self { durable, ..self }
    }

    /// Reads the file into a new matrix, as [`SparseMatrix::from_triplets`] makes it. Collective.
    #[track_caller]
    pub fn read<T: MatrixValue>(
        &self,
        ctx: &Context,
        id: impl Into<AllocId>,
    ) -> Result<SparseMatrix<T>> {
        let _entered = ctx.enter("MatrixMarket::read");
        let Triplets { shape, local } = self.read_triplets(ctx, assembly_bytes::<T>())?;
        SparseMatrix::from_triplets(ctx, id, shape, local).map_err(|error| error.at(self.name()))
    }

    /// Reads this unit's share of the lines, for a program that changes the entries or chooses the
    /// patterns. Collective.
    #[track_caller]
    pub fn triplets<T: MatrixValue>(&self, ctx: &Context) -> Result<Triplets<T>> {
        self.read_triplets(ctx, 0)
    }

    #[track_caller]
    fn read_triplets<T: MatrixValue>(
        &self,
        ctx: &Context,
        later_bytes: usize,
    ) -> Result<Triplets<T>> {
        let name = self.name();
        let args = [
            agree::arg("file", &name),
            Arg::of_type::<T>(),
            agree::flag("option `without_values`", self.is_pattern),
        ];
        agree::begin(
            ctx,
            &Call::new("MatrixMarket::triplets", &args),
            Ok(()),
            || read::triplets(ctx, self, later_bytes),
        )
    }

    /// Writes `matrix`, with values that read back exactly, and with gzip if the name ends in
    /// `.gz`. The file is replaced as by [`Npy::write`](super::Npy::write). Collective.
    #[track_caller]
    pub fn write<T: MatrixValue>(&self, ctx: &Context, matrix: &SparseMatrix<T>) -> Result<()> {
        let name = self.name();
        let args = [
            agree::arg("file", &name),
            matrix.arg(),
            agree::flag("option `without_values`", self.is_pattern),
            agree::flag("option `symmetric`", self.is_symmetric),
            agree::flag("option `durable`", self.durable),
        ];
        let valid = ctx.expect_team(matrix.team(), matrix.id());
        agree::begin(ctx, &Call::new("MatrixMarket::write", &args), valid, || {
            write::matrix(ctx, self, matrix)
        })
    }

    fn name(&self) -> String {
        format!("{:?}", self.path)
    }
}
