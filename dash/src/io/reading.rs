//! The part of reading that all formats share: the options, the checks that the file fits the array, and the steps.

use std::fmt::{self, Display};
use std::ops::Range;

use dart::{AllocId, Arg, Call, Context, Error, ErrorKind, Result};
use dash_algorithms::{Element, GlobalRangeMut};

use super::agree;
use super::progress::Pacing;
use super::tiles::Tile;
use super::transfer::{Access, Share, Transfer};
use super::types::{Conversion, Dtype, ElementType};
use crate::{Coordinates, NArray};

/// The end of a range that was given without one.
pub(super) const OPEN_END: usize = usize::MAX;

#[derive(Clone, Debug, Default, Hash)]
pub(super) struct ReadOptions {
    pub part: Option<Vec<Range<usize>>>,
    pub converts: bool,
}

impl Display for ReadOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let part = self.part.as_ref().map_or("all".into(), |part| format!("{part:?}"));
        write!(f, "{}{}", part.replace(&OPEN_END.to_string(), ""), if self.converts { ", converted" } else { "" })
    }
}

/// The builder methods of a type with the fields `reading` and `stored`.
macro_rules! selection_options {
    () => {
        /// Reads only a box, such as `(7..=7, .., ..)`, at the cost of that box. The array need not have the box's axes
        /// of extent 1, so a plane fits a matrix. Writing is then refused. All units must choose the same. Local.
        pub fn part<const N: usize>(mut self, region: impl $crate::Region<N>) -> Self {
            self.reading.part = Some(region.ranges([$crate::io::reading::OPEN_END; N]).into());
            self
        }

        /// Lets a read convert numbers to the array's type, and leave out fields that its struct lacks. Floats are
        /// rounded; any other change of a value is an error, which leaves the array untouched. All units must choose the
        /// same. Local.
        pub fn converted(mut self) -> Self {
            self.reading.converts = true;
            self
        }

        /// Makes a write convert the elements to `S`, by the rules of [`converted`](Self::converted). All units must
        /// choose the same. Local.
        pub fn stored_as<S: $crate::Element>(mut self) -> Self {
            self.stored = Some($crate::io::types::ElementType::of::<S>());
            self
        }
    };
}
pub(super) use selection_options;

impl ReadOptions {
    /// Refuses a write if `part` is set: it would replace the whole array, where the program may have meant the part.
    pub fn check_whole(&self, name: &str) -> Result<()> {
        let cure = "To write a box of an array as a whole, pass a view to `write_range`.";
        match self.part {
            Some(_) => Err(Error::new(ErrorKind::InvalidArgument, format!("cannot write a part of {name}. {cure}"))),
            None => Ok(()),
        }
    }

    fn region(&self, name: &str, shape: &[usize]) -> Result<Tile> {
        let Some(part) = &self.part else { return Ok(Tile::whole(shape)) };
        let close =
            |(range, &len): (&Range<usize>, &usize)| range.start..if range.end == OPEN_END { len } else { range.end };
        let ranges = Vec::from_iter(part.iter().zip(shape).map(close));
        if part.len() == shape.len() && ranges.iter().zip(shape).all(|(it, &len)| it.start <= it.end && it.end <= len) {
            return Ok(Tile::of(ranges));
        }
        let cure = "Give one range for each axis, with start <= end <= extent.";
        let message = format!("{name} has shape {shape:?}, so the part {self} is out of bounds. {cure}");
        Err(Error::new(ErrorKind::OutOfBounds, message))
    }
}

/// An array in a file that all units have opened.
pub(super) struct Source<'a> {
    /// The type of the elements that `access` yields, with their byte order.
    pub dtype: Dtype,
    pub shape: Vec<usize>,
    pub access: Access<'a>,
}

/// One call that reads.
pub(super) struct Reading<'a> {
    pub op: &'static str,
    /// The file, as messages give it.
    pub name: String,
    pub options: &'a ReadOptions,
    pub pacing: &'a Pacing<'a>,
    /// What else the units must agree on.
    pub args: Vec<Arg<'a>>,
    /// Collective.
    pub open: Box<dyn Fn() -> Result<Source<'a>> + 'a>,
}

impl Reading<'_> {
    /// Collective.
    #[track_caller]
    pub fn new_array<T: Element, const N: usize, I: Coordinates<N>>(
        &self,
        ctx: &Context,
        id: AllocId,
    ) -> Result<NArray<T, N, I>> {
        agree::begin(ctx, &Call::new(self.op, &self.args(agree::new_array::<T, N>(&id))), Ok(()), || {
            let mut transfer = self.prepare(&ElementType::of::<T>())?;
            let shape = self.shape_with_rank(&transfer.region.extent, N, self.options.part.is_some())?;
            let mut array = NArray::new(ctx.team(), &id, I::from_array(std::array::from_fn(|axis| shape[axis])))?;
            self.fill(ctx, &mut transfer, &mut array).map(|()| array)
        })
    }

    /// Axes of extent 1 are ignored when shapes are compared, unless `is_strict` and the whole file
    /// is read. Collective.
    #[track_caller]
    pub fn fill_range<R: GlobalRangeMut>(&self, ctx: &Context, range: &mut R, is_strict: bool) -> Result<()> {
        let about = range.parts().0;
        let (usable, label, shape) = (about.check(ctx), about.to_string(), about.layout.shape().to_vec());
        let args = self.args([Arg::shown("array", about.fingerprint, &label)]);
        agree::begin(ctx, &Call::new(self.op, &args), usable, || {
            let mut transfer = self.prepare(&ElementType::of::<R::Item>())?;
            self.check_shape(&transfer.region.extent, &shape, is_strict && self.options.part.is_none())?;
            if transfer.conversion.can_fail() {
                transfer.check_values(ctx, &mut self.pacing.without_reports().meter(0))?;
            }
            self.fill(ctx, &mut transfer, range)
        })
    }

    fn args<'b>(&'b self, more: impl IntoIterator<Item = Arg<'b>>) -> Vec<Arg<'b>> {
        let options = [agree::arg("part to read", self.options), self.pacing.arg()];
        [agree::arg("file", &self.name)]
            .into_iter()
            .chain(more)
            .chain(self.args.iter().copied())
            .chain(options)
            .collect()
    }

    fn prepare(&self, wanted: &ElementType) -> Result<Transfer<'_>> {
        let (name, Source { dtype, shape, access }) = (&self.name, (self.open)()?);
        let conversion = Conversion::new(&dtype, wanted, self.options.converts).map_err(|cure| {
            unfit(format!("{name} holds elements of type {dtype}, but the array's are {wanted}. {cure}"))
        })?;
        Ok(Transfer { name, region: self.options.region(name, &shape)?, shape, conversion, access })
    }

    fn fill(&self, ctx: &Context, transfer: &mut Transfer<'_>, range: &mut impl GlobalRangeMut) -> Result<()> {
        let ((about, storage), bytes) = (range.parts_mut(), transfer.conversion.to_bytes);
        let mut meter = self.pacing.meter((about.layout.len() * bytes) as u64);
        transfer.fill(ctx, Share::new(about.layout, bytes, false), bytemuck::cast_slice_mut(storage), &mut meter)
    }

    /// Fits the file's shape `held` to `rank` axes. If `is_squeezable`, axes of extent 1 are dropped, first ones first.
    fn shape_with_rank(&self, held: &[usize], rank: usize, is_squeezable: bool) -> Result<Vec<usize>> {
        // A scalar has no axes; it is read as one element.
        let mut shape = if held.is_empty() { vec![1; rank] } else { held.to_vec() };
        while let Some(axis) = shape.iter().position(|&len| len == 1).filter(|_| is_squeezable && shape.len() > rank) {
            shape.remove(axis);
        }
        if shape.len() == rank {
            return Ok(shape);
        }
        let (name, cure) = (self.name_of_part(), format!("Use an array of rank {}.", held.len()));
        Err(unfit(format!("{name} has shape {held:?}, but the array has rank {rank}. {cure}")))
    }

    fn check_shape(&self, held: &[usize], shape: &[usize], is_strict: bool) -> Result<()> {
        let fits = match is_strict {
            true => self.shape_with_rank(held, shape.len(), false)? == shape,
            false => held.iter().filter(|&&len| len != 1).eq(shape.iter().filter(|&&len| len != 1)),
        };
        let (name, cure) = (self.name_of_part(), "Give the array that shape.");
        if fits {
            Ok(())
        } else {
            Err(unfit(format!("{name} has shape {held:?}, but the array has {shape:?}. {cure}")))
        }
    }

    fn name_of_part(&self) -> String {
        self.options.part.as_ref().map_or(self.name.clone(), |_| format!("the part {} of {}", self.options, self.name))
    }
}

fn unfit(message: String) -> Error {
    Error::new(ErrorKind::Format, message)
}
