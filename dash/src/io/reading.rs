//! The part of reading that all formats share: the options, the checks that the file fits the
//! array, and the steps.

use std::fmt::{self, Display};
use std::ops::Range;

use dart::{AllocId, Arg, Call, Context, Error, ErrorKind, Result};
use dash_algorithms::GlobalRangeMut;
use dash_algorithms::internal::DescriptorExt;
use dash_algorithms::internal::Private;

use super::agree;
use super::failure::bad_format;
use super::progress::Pacing;
use super::same_file::Copies;
use super::tiles::Tile;
use super::transfer::{FileAccess, FileTransfer, Share};
use super::types::{Conversion, Dtype, ElementType, Packing, Storable};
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
        let part = self
            .part
            .as_ref()
            .map_or("all".into(), |part| format!("{part:?}"));
        write!(
            f,
            "{}{}",
            part.replace(&OPEN_END.to_string(), ""),
            if self.converts { ", converted" } else { "" }
        )
    }
}

/// The builder methods of a type with the fields `reading` and `stored`.
macro_rules! selection_options {
    () => {
        /// Reads only a box, such as `(7..=7, .., ..)`, at the cost of that box. The array need not
        /// have the box's axes of extent 1, so a plane fits a matrix. Writing is then refused. All
        /// units must choose the same. Local.
        pub fn part<const N: usize>(mut self, region: impl $crate::Region<N>) -> Self {
            self.reading.part = Some(region.ranges([$crate::io::reading::OPEN_END; N]).into());
            self
        }

        /// Lets a read convert numbers to the array's type, and leave out fields that its struct
        /// lacks. Floats are rounded; any other change of a value is an error, which leaves the
        /// array untouched. All units must choose the same. Local.
        pub fn converted(mut self) -> Self {
            self.reading.converts = true;
            self
        }

        /// Makes a write convert the elements to `S`, by the rules of
        /// [`converted`](Self::converted). For elements such as `[f64; 3]` it may be `f32` or
        /// `[f32; 3]`. All units must choose the same. Local.
        pub fn stored_as<S: $crate::io::Storable>(mut self) -> Self {
            self.stored = Some($crate::io::types::ElementType::of::<S>());
            self
        }
    };
}
pub(super) use selection_options;

impl ReadOptions {
    /// Refuses a write if `part` is set: it would replace the whole array, where the program may
    /// have meant the part.
    pub fn check_whole(&self, name: &str) -> Result<()> {
        let cure = "To write a box of an array as a whole, pass a view to `write_range`.";
        match self.part {
            Some(_) => Err(Error::new(
                ErrorKind::InvalidArgument,
                format!("cannot write a part of {name}. {cure}"),
            )),
            None => Ok(()),
        }
    }

    /// The box to read. The part may leave out the last `element_axes`, which belong to an element.
    fn region(&self, name: &str, shape: &[usize], element_axes: usize) -> Result<Tile> {
        let Some(mut part) = self.part.clone() else {
            return Ok(Tile::whole(shape));
        };
        if part.len() + element_axes == shape.len() {
            part.resize(shape.len(), 0..OPEN_END);
        }
        let close = |(range, &len): (&Range<usize>, &usize)| {
            range.start..if range.end == OPEN_END {
                len
            } else {
                range.end
            }
        };
        let ranges = Vec::from_iter(part.iter().zip(shape).map(close));
        if part.len() == shape.len()
            && ranges
                .iter()
                .zip(shape)
                .all(|(it, &len)| it.start <= it.end && it.end <= len)
        {
            return Ok(Tile::of(ranges));
        }
        let cure = "Give one range for each axis, with start <= end <= extent.";
        let message =
            format!("{name} has shape {shape:?}, so the part {self} is out of bounds. {cure}");
        Err(Error::new(ErrorKind::OutOfBounds, message))
    }
}

/// An array in a file that all units have opened.
pub(super) struct Source<'a> {
    /// The type of the elements that `access` yields, with their byte order.
    pub dtype: Dtype,
    pub shape: Vec<usize>,
    pub access: FileAccess<'a>,
    pub copies: Option<Copies>,
    /// Set if the stored numbers are not the meant ones.
    pub packing: Option<Packing>,
}

/// One call that reads.
pub(super) struct Reading<'a> {
    pub op: &'static str,
    /// The file, as messages give it.
    pub name: String,
    pub options: &'a ReadOptions,
    /// The file counts as having one axis, besides those of an element.
    pub is_flattened: bool,
    pub pacing: &'a Pacing<'a>,
    /// What else the units must agree on.
    pub args: Vec<Arg<'a>>,
    /// Collective.
    pub open: Box<dyn Fn() -> Result<Source<'a>> + 'a>,
}

/// A read whose file is open and has elements that fit.
struct PreparedRead<'a> {
    transfer: FileTransfer<'a>,
    copies: Option<Copies>,
    element: ElementType,
    /// The shape of what is read, without the axes of an element.
    shape: Vec<usize>,
}

impl Reading<'_> {
    /// Collective.
    #[track_caller]
    pub fn new_array<T: Storable, const N: usize, I: Coordinates<N>>(
        &self,
        ctx: &Context,
        id: AllocId,
    ) -> Result<NArray<T, N, I>> {
        agree::begin(
            ctx,
            &Call::new(self.op, &self.args(agree::new_array::<T, N>(&id))),
            Ok(()),
            || {
                let mut prepared = self.prepare(&ElementType::of::<T>())?;
                let shape = self.shape_with_rank(&prepared, N, self.options.part.is_some())?;
                let mut array = NArray::new(
                    ctx.team(),
                    &id,
                    I::from_array(std::array::from_fn(|axis| shape[axis])),
                )?;
                self.check_data(ctx, &mut prepared, false)?;
                self.fill(ctx, prepared, &mut array).map(|()| array)
            },
        )
    }

    /// Axes of extent 1 are ignored when shapes are compared, unless `is_strict` and the whole file
    /// is read. A list takes the file's length. Collective.
    #[track_caller]
    pub fn fill_range<R: GlobalRangeMut<Item: Storable>>(
        &self,
        ctx: &Context,
        range: &mut R,
        is_strict: bool,
    ) -> Result<()> {
        let about = range.parts().0;
        let usable = about.check(ctx);
        let label = about.to_string();
        let old_shape = about.shape().to_vec();
        let args = self.args([Arg::shown("array", about.fingerprint(), &label)]);
        agree::begin(ctx, &Call::new(self.op, &args), usable, || {
            let mut prepared = self.prepare(&ElementType::of::<R::Item>())?;
            let shape = if range.is_resizable(Private) {
                self.shape_with_rank(&prepared, 1, true)?
            } else {
                old_shape.clone()
            };
            self.check_shape(&prepared, &shape, is_strict && self.options.part.is_none())?;
            self.check_data(ctx, &mut prepared, true)?;
            if shape != old_shape {
                range.resize(Private, ctx, shape[0])?;
            }
            self.fill(ctx, prepared, range)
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

    fn prepare(&self, wanted: &ElementType) -> Result<PreparedRead<'_>> {
        let name = &self.name;
        let Source {
            dtype,
            mut shape,
            access,
            copies,
            packing,
        } = (self.open)()?;
        let element = wanted.read_from(&dtype);
        if packing.as_ref().is_some_and(Packing::is_scaled) && !self.options.converts {
            let cure = "Call `converted()` for the values that it means, or `raw()` for the \
                        numbers that are stored.";
            return Err(bad_format(format!(
                "{name} is packed with `scale_factor` or `add_offset`. {cure}"
            )));
        }
        let conversion = Conversion::new(&dtype, &element, self.options.converts);
        let conversion = conversion
            .map(|conversion| conversion.unpacking(packing, &element))
            .map_err(|cure| {
                bad_format(format!(
                    "{name} holds elements of type {dtype}, but the array's are {wanted}. {cure}"
                ))
            })?;
        // A column-major file keeps its axes, since they say where each element is stored.
        let is_reshaped = self.is_flattened && access.is_column_major();
        if is_reshaped && self.options.part.is_some() {
            let cure = "Read all of it, or leave `flattened` out and give a range for each axis.";
            return Err(bad_format(format!(
                "{name} is in Fortran order, so no part of it can be read flattened. {cure}"
            )));
        }
        if self.is_flattened && !is_reshaped {
            shape = flattened(&shape, &element);
        }
        let region = self.options.region(name, &shape, element.axes.len())?;
        let extent = if is_reshaped {
            flattened(&shape, &element)
        } else {
            region.extent.clone()
        };
        let Some(outer) = extent.strip_suffix(&element.axes[..]) else {
            let name = self.name_of_part();
            let axes = &element.axes;
            let cure = format!("Use an array of {dtype}.");
            return Err(bad_format(format!(
                "{name} has shape {extent:?}, but for {wanted} it must end in {axes:?}. {cure}"
            )));
        };
        let transfer = FileTransfer {
            name,
            shape,
            region,
            is_reshaped,
            conversion,
            access,
        };
        Ok(PreparedRead {
            transfer,
            copies,
            shape: outer.to_vec(),
            element,
        })
    }

    /// Reads the data once without storing it, if the units have copies, or if a value might not
    /// fit an array that `has_values` to lose.
    fn check_data(
        &self,
        ctx: &Context,
        prepared: &mut PreparedRead<'_>,
        has_values: bool,
    ) -> Result<()> {
        let pacing = self.pacing.without_reports();
        let transfer = &mut prepared.transfer;
        match &prepared.copies {
            Some(copies) => transfer.compare_copies(ctx, copies, &mut pacing.meter(0)),
            None if has_values && transfer.conversion.can_fail() => {
                transfer.check_values(ctx, &mut pacing.meter(0))
            }
            None => Ok(()),
        }
    }

    fn fill(
        &self,
        ctx: &Context,
        mut prepared: PreparedRead<'_>,
        range: &mut impl GlobalRangeMut,
    ) -> Result<()> {
        let (about, storage) = range.parts_mut();
        let share = Share::new(about.layout(), &prepared.element, false);
        let mut meter = self
            .pacing
            .meter((share.layout.len() * share.element_bytes) as u64);
        prepared
            .transfer
            .fill(ctx, share, bytemuck::cast_slice_mut(storage), &mut meter)
    }

    /// Fits the shape that is read to `rank` axes. If `is_squeezable`, axes of extent 1 are
    /// dropped, first ones first.
    fn shape_with_rank(
        &self,
        prepared: &PreparedRead<'_>,
        rank: usize,
        is_squeezable: bool,
    ) -> Result<Vec<usize>> {
        let held = &prepared.shape;
        // A scalar has no axes; it is read as one element.
        let mut shape = if held.is_empty() {
            vec![1; rank]
        } else {
            held.to_vec()
        };
        while let Some(axis) = shape
            .iter()
            .position(|&len| len == 1)
            .filter(|_| is_squeezable && shape.len() > rank)
        {
            shape.remove(axis);
        }
        if shape.len() == rank {
            return Ok(shape);
        }
        let cure = format!("Use an array of rank {}.", held.len());
        Err(bad_format(format!(
            "{}, but the array has rank {rank}. {cure}",
            self.shape_in_words(prepared)
        )))
    }

    fn check_shape(
        &self,
        prepared: &PreparedRead<'_>,
        shape: &[usize],
        is_strict: bool,
    ) -> Result<()> {
        let fits = match is_strict {
            true => self.shape_with_rank(prepared, shape.len(), false)? == shape,
            false => prepared
                .shape
                .iter()
                .filter(|&&len| len != 1)
                .eq(shape.iter().filter(|&&len| len != 1)),
        };
        if fits {
            return Ok(());
        }
        let cure = "Give the array that shape.";
        Err(bad_format(format!(
            "{}, but the array has {shape:?}. {cure}",
            self.shape_in_words(prepared)
        )))
    }

    fn shape_in_words(&self, PreparedRead { element, shape, .. }: &PreparedRead<'_>) -> String {
        let counted = if element.axes.is_empty() {
            String::new()
        } else {
            format!(" in elements of {element}")
        };
        format!("{} has shape {shape:?}{counted}", self.name_of_part())
    }

    fn name_of_part(&self) -> String {
        self.options.part.as_ref().map_or(self.name.clone(), |_| {
            format!("the part {} of {}", self.options, self.name)
        })
    }
}

/// `shape` with one axis, and then those of an `element` if the scalars make whole ones.
fn flattened(shape: &[usize], element: &ElementType) -> Vec<usize> {
    let scalars = shape.iter().copied().fold(1, usize::saturating_mul);
    let width = element.width().max(1);
    if scalars.is_multiple_of(width) {
        element.shape_in_file(&[scalars / width])
    } else {
        vec![scalars]
    }
}
