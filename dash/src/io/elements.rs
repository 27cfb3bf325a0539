//! An array or a view on its way to a file, whatever its element type and rank.

use std::fmt::{self, Display};
use std::ops::Range;

use dart::{AllocId, Arg, Context, Error, ErrorKind, Result, Team};
use dash_algorithms::internal::DescriptorExt;
use dash_algorithms::internal::Layout;
use dash_algorithms::{Descriptor, GlobalRange};

use super::info::ArrayInfo;
use super::transfer::Share;
use super::types::{Conversion, ElementType, Storable};

#[derive(Clone)]
pub(super) struct Elements<'a> {
    pub about: Descriptor<'a>,
    pub storage: &'a [u8],
    /// The storage holds the range's elements and nothing else.
    is_dense: bool,
    /// If the elements are one field of the range's records: the type of those, and the field's
    /// offset in them.
    record: Option<(ElementType, usize)>,
    pub element: ElementType,
    /// The type that the file gets. Its axes are those of `element`, or none are given.
    pub stored: ElementType,
}

impl<'a> Elements<'a> {
    pub fn of<R: GlobalRange<Item: Storable>>(range: &'a R) -> Self {
        let ((about, storage), element) = (range.parts(), ElementType::of::<R::Item>());
        let storage = bytemuck::cast_slice(storage);
        Self {
            about,
            storage,
            is_dense: false,
            record: None,
            stored: element.clone(),
            element,
        }
    }

    /// Each field of the elements with its name, or `None` unless they are records.
    /// [`Self::freeze`] a field to write it.
    #[cfg(feature = "hdf5")]
    pub fn members(&self) -> Option<Vec<(String, Self)>> {
        let super::types::Dtype::Record { fields, .. } = &self.element.dtype else {
            return None;
        };
        let member = |field: &super::types::Field| {
            let (scalar, axes) = field.dtype.innermost();
            let bytes = scalar.bytes().expect("a Rust type has a size");
            let element = ElementType {
                dtype: scalar.clone(),
                bytes,
                axes,
                ..self.element
            };
            let record = Some((self.element.clone(), field.offset));
            (
                field.name.clone(),
                Self {
                    record,
                    stored: element.clone(),
                    element,
                    ..self.clone()
                },
            )
        };
        self.element
            .axes
            .is_empty()
            .then(|| fields.iter().map(member).collect())
    }

    #[cfg(feature = "hdf5")]
    pub fn is_member(&self) -> bool {
        self.record.is_some()
    }

    pub fn stored_as(self, stored: Option<&ElementType>) -> Self {
        Self {
            stored: stored.cloned().unwrap_or(self.stored),
            ..self
        }
    }

    /// What the file will hold.
    pub fn info(&self) -> ArrayInfo {
        ArrayInfo {
            dtype: self.stored.dtype.clone(),
            shape: self.shape(),
        }
    }

    /// The shape in the file, which includes the axes of an element.
    pub fn shape(&self) -> Vec<usize> {
        self.element.shape_in_file(self.about.layout().shape())
    }

    /// The size of one element in memory.
    pub fn element_bytes(&self) -> usize {
        self.element.width() * self.element.bytes
    }

    /// The size of this unit's elements in memory.
    pub fn local_bytes(&self) -> usize {
        self.about.layout().local_len() * self.element_bytes()
    }

    pub fn stored_bytes(&self) -> u64 {
        (self.about.layout().len() * self.element.width() * self.stored.bytes) as u64
    }

    /// Equal on units that pass the same range and the same stored type.
    pub fn fingerprint(&self) -> u64 {
        dart::fingerprint(&(self.about.fingerprint(), &self.stored.dtype))
    }

    pub fn arg(&self) -> Arg<'_> {
        Arg::shown("array", self.fingerprint(), self)
    }

    pub fn check(&self, ctx: &Context) -> Result<()> {
        self.about
            .check(ctx)
            .and_then(|()| self.conversion().map(drop))
    }

    pub fn conversion(&self) -> Result<Conversion> {
        let Self {
            about,
            element,
            stored,
            ..
        } = self;
        let has_its_axes = stored.axes.is_empty() || stored.axes == element.axes;
        Conversion::new(&element.dtype, stored, true)
            .ok()
            .filter(|_| has_its_axes)
            .ok_or_else(|| {
                let cure = "Only numbers convert to numbers, and records to records with the same \
                            or fewer fields.";
                Error::new(
                    ErrorKind::InvalidArgument,
                    format!("{about} of {element} cannot be stored as {stored}. {cure}"),
                )
            })
    }

    pub fn share(&self) -> Share<'a> {
        assert!(
            self.record.is_none(),
            "a field of records must be frozen first"
        );
        Share::new(self.about.layout(), &self.element, self.is_dense)
    }

    /// This unit's elements `ranks`: where they are stored, or a copy in `buffer` if they have gaps
    /// there.
    #[cfg(feature = "hdf5")]
    pub fn piece<'b>(&'b self, ranks: Range<usize>, buffer: &'b mut Vec<u8>) -> &'b [u8] {
        if self.record.is_none()
            && let Some(span) = self
                .share()
                .all()
                .span(self.scalars(ranks.clone()), self.element.bytes)
        {
            return &self.storage[span];
        }
        buffer.clear();
        self.pack(ranks, buffer);
        buffer
    }

    /// Appends this unit's elements `ranks` to `dense`.
    fn pack(&self, ranks: Range<usize>, dense: &mut Vec<u8>) {
        let Some((record, offset)) = &self.record else {
            return self.share().all().pack(
                self.scalars(ranks),
                self.element.bytes,
                self.storage,
                dense,
            );
        };
        let bytes = self.element_bytes();
        for place in Share::new(self.about.layout(), record, self.is_dense)
            .all()
            .runs(ranks)
            .flatten()
        {
            dense.extend_from_slice(&self.storage[place * record.bytes + offset..][..bytes]);
        }
    }

    fn scalars(&self, ranks: Range<usize>) -> Range<usize> {
        ranks.start * self.element.width()..ranks.end * self.element.width()
    }

    /// Copies this unit's elements into `buffer`.
    pub fn freeze(&self, mut buffer: Vec<u8>) -> Result<Frozen> {
        let about = self.about;
        let team = about.team();
        let id = about.id();
        let fingerprint = about.fingerprint();
        let layout = about.layout();
        let bytes = self.local_bytes();
        if buffer.capacity() < bytes {
            drop(buffer);
            buffer = dash_algorithms::internal::reserved(bytes, id)?;
        }
        buffer.clear();
        self.pack(0..layout.local_len(), &mut buffer);
        let element = self.element.clone();
        let stored = self.stored.clone();
        Ok(Frozen {
            team: team.clone(),
            id: id.clone(),
            fingerprint,
            layout: layout.boxed(),
            buffer,
            element,
            stored,
        })
    }
}

impl Display for Elements<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.about.fmt(f)?;
        if self.stored.dtype == self.element.dtype {
            Ok(())
        } else {
            write!(f, " as {}", self.stored)
        }
    }
}

/// An owned copy of one unit's elements, so that a background write does not borrow the array.
pub(super) struct Frozen {
    team: Team,
    id: AllocId,
    fingerprint: u64,
    layout: Box<dyn Layout + Send>,
    pub buffer: Vec<u8>,
    element: ElementType,
    stored: ElementType,
}

impl Frozen {
    pub fn elements(&self) -> Elements<'_> {
        let Self {
            team,
            id,
            fingerprint,
            layout,
            buffer,
            element,
            stored,
        } = self;
        let about = Descriptor::new(team, id, *fingerprint, &**layout);
        Elements {
            about,
            storage: buffer,
            is_dense: true,
            record: None,
            element: element.clone(),
            stored: stored.clone(),
        }
    }
}
