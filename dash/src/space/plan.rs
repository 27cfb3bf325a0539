//! Which images each unit keeps, worked out by the particles' owners.
//!
//! A particle travels to a unit once, as a *ghost* of an index plan, however many images it has
//! there. The receiver makes the images from its ghosts and from its own particles.

use std::array::from_fn;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::OnceLock;

use bytemuck::{Pod, Zeroable};
use dart::internal::{CallExt, EnterExt, IndexPlan};
use dart::{Arg, Call, Context, Error, ErrorKind, Result, fingerprint};
use dash_algorithms::Element;

use super::bisection::name_of;
use super::cuts::Corners;
use super::{Bisection, Images, Neighbours, Particle, distance_squared, is_deep_in};
use crate::List;
use crate::ghosts::too_many_to_number;

/// Which of the images within reach a unit gets. [`ImagePlan`] has an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Shell {
    /// All of them. A unit sees every partner of its particles, and need send nothing back.
    Full,
    /// About half, so that each pair is seen by one unit only. That unit works out the force on both
    /// particles, and sends the image's back.
    Half,
}

type NoWork<const N: usize> = fn(&[[f64; N]], &Neighbours);

/// An image, as its particle's owner announces it.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct Announced<const N: usize> {
    offset: u32,
    /// In periods.
    shift: [i32; N],
}

/// An image, as the unit that keeps it knows it.
#[derive(Clone, Copy)]
pub(super) struct Image<const N: usize> {
    /// The offset of an own particle, or the number of a ghost.
    pub source: usize,
    shift: [f64; N],
}

/// Ghost particles: each unit keeps *images* of the particles within a reach of its box, those of
/// other units and periodic ones alike.
///
/// The plan borrows the list, so no particle can come, go or migrate while it lives. The particles
/// may move, and each [`exchange`](Self::exchange) brings the images after them. Make a new plan
/// before two that were out of reach come near enough to matter.
///
/// ```
/// use dash::{Bisection, Domain, ImagePlan, List, Shell};
///
/// dash::run_in_process(2, |ctx| {
///     let boxes = Bisection::even(ctx.team(), Domain::new([0.0], [10.0], [true])?);
///     let mut particles = List::<[f64; 1]>::new(ctx.team(), "particles")?;
///     particles.local_mut().push([[0.5], [9.0]][ctx.team().unit()]);
///     let mut plan = ImagePlan::new(ctx, &boxes, &mut particles, 2.0, Shell::Half)?;
///     plan.particles_mut()[0][0] += 0.25;
///
///     // A spring pulls on each pair, here across the periodic face.
///     let images = plan.exchange(ctx)?;
///     let positions = images.positions();
///     let mut forces = vec![0.0; positions.len()];
///     for (i, neighbours) in images.neighbours().iter().enumerate() {
///         for &j in neighbours {
///             let force = positions[j as usize][0] - positions[i][0];
///             forces[i] += force;
///             forces[j as usize] -= force;
///         }
///     }
///     let (own, on_images) = forces.split_at_mut(images.own_len());
///     images.send_back(ctx, own, on_images, |a, b| a + b)?;
///     assert_eq!(own, [[-1.5], [1.5]][ctx.team().unit()]);
///     Ok(())
/// })?;
/// # dash::Result::Ok(())
/// ```
///
/// A plan that a migration has made stale does not compile:
///
/// ```compile_fail,E0499
/// # use dash::{Bisection, Context, ImagePlan, List, Result, Shell};
/// fn step(ctx: &Context, boxes: &Bisection<3>, atoms: &mut List<[f64; 3]>) -> Result<()> {
///     let mut plan = ImagePlan::new(ctx, boxes, atoms, 2.8, Shell::Half)?;
///     boxes.migrate(ctx, atoms)?;
///     plan.exchange(ctx).map(drop)
/// }
/// ```
pub struct ImagePlan<'a, T, const N: usize> {
    particles: &'a mut List<T>,
    /// Of this unit's box.
    corners: Corners<N>,
    reach: f64,
    shell: Shell,
    pub(super) ghosts: IndexPlan,
    pub(super) ghost_len: usize,
    /// The images of own particles, which come first, and those of the ghosts, by rising source.
    pub(super) images: [Vec<Image<N>>; 2],
    /// Of the own particles and then the images: when the plan was made, and at the last exchange.
    first_positions: Vec<[f64; N]>,
    pub(super) positions: Vec<[f64; N]>,
    ghost_positions: Vec<[f64; N]>,
    neighbours: OnceLock<Neighbours>,
}

impl<'a, T: Particle<N>, const N: usize> ImagePlan<'a, T, N> {
    /// [Migrates](Bisection::migrate) the particles, and plans the images within `reach` of each
    /// box. The reach may exceed a box, and a period. Collective.
    ///
    /// A unit's particles and images must be fewer than 2^32.
    #[track_caller]
    pub fn new(
        ctx: &Context,
        boxes: &Bisection<N>,
        particles: &'a mut List<T>,
        reach: f64,
        shell: Shell,
    ) -> Result<Self> {
        const NAME: &str = "ImagePlan::new";
        let _entered = ctx.enter(NAME);
        let shown = format!("{reach} with a {shell:?} shell");
        let args = [Arg::shown("reach", fingerprint(&shown), &shown)];
        boxes.migrate_if(ctx, particles, (NAME, &args), boxes.check_distance(reach))?;

        let me = ctx.team().unit();
        let own_len = particles.local().len();
        let mut announced = announce(boxes, me, particles.local(), reach, shell);
        let image = |source, announced: &Announced<N>| Image {
            source,
            shift: boxes.offset_of(announced.shift),
        };
        let of_own = announced.remove(&me).unwrap_or_default();
        let of_own = Vec::from_iter(of_own.iter().map(|it| image(it.offset as usize, it)));
        let mut of_ghosts = Vec::new();
        let mut wanted = Vec::new();
        let mut ghost_len = 0;
        for (unit, arrived) in ctx.all_to_all_sparse::<Announced<N>>(&Vec::from_iter(announced))? {
            let mut offsets = Vec::new();
            for of_one in arrived.chunk_by(|a, b| a.offset == b.offset) {
                offsets.push(of_one[0].offset);
                of_ghosts.extend(of_one.iter().map(|it| image(ghost_len, it)));
                ghost_len += 1;
            }
            wanted.push((unit, offsets));
        }
        let len = own_len + of_own.len() + of_ghosts.len();
        let fits = u32::try_from(len)
            .map(drop)
            .map_err(|_| too_many_to_number(me));
        Call::new(NAME, &[]).check_with_next_step(ctx, fits)?;

        let mut positions = Vec::with_capacity(len);
        positions.extend(particles.local().iter().map(T::position));
        positions.resize(len, [0.0; N]);
        let mut plan = Self {
            particles,
            corners: boxes.bounds(me).expect("the team was checked"),
            reach,
            shell,
            ghosts: IndexPlan::new(ctx, own_len, &wanted)?,
            ghost_len,
            images: [of_own, of_ghosts],
            first_positions: Vec::new(),
            positions,
            ghost_positions: vec![[0.0; N]; ghost_len],
            neighbours: OnceLock::new(),
        };
        plan.move_images(ctx, Ok(()), None::<NoWork<N>>)?;
        plan.first_positions = plan.positions.clone();
        Ok(plan)
    }

    /// Moves the images to where their particles now are. Collective among neighbours.
    ///
    /// Do not wrap the particles meanwhile: the next plan does that. A particle whose position is
    /// not finite, or that has moved further than the reach since the plan was made, is an error.
    #[track_caller]
    pub fn exchange(&mut self, ctx: &Context) -> Result<Images<'_, T, N>> {
        let _entered = ctx.enter("ImagePlan::exchange");
        let valid = self.read_positions();
        self.move_images(ctx, valid, None::<NoWork<N>>)?;
        Ok(Images::new(self))
    }

    /// As [`Self::exchange`], and runs `work` while the images travel. That gets the positions of
    /// this unit's own particles, and the [`neighbours`](Self::neighbours), of which it can use the
    /// [`inner`](Neighbours::inner) ones. Collective among neighbours.
    #[track_caller]
    pub fn exchange_while<R>(
        &mut self,
        ctx: &Context,
        work: impl FnOnce(&[[f64; N]], &Neighbours) -> R,
    ) -> Result<(Images<'_, T, N>, R)> {
        let entered = ctx.enter("ImagePlan::exchange_while");
        self.neighbours();
        let valid = self.read_positions();
        let work =
            |own: &[[f64; N]], neighbours: &Neighbours| entered.lend(|| work(own, neighbours));
        let value = self.move_images(ctx, valid, Some(work))?;
        Ok((Images::new(self), value.expect("there was work")))
    }

    fn read_positions(&mut self) -> Result<()> {
        let limit = self.reach * self.reach;
        let mut is_within_reach = true;
        let places = self.positions.iter_mut().zip(&self.first_positions);
        for (particle, (position, &first)) in self.particles.local().iter().zip(places) {
            *position = particle.position();
            is_within_reach &= distance_squared(*position, first) <= limit;
        }
        if is_within_reach {
            Ok(())
        } else {
            Err(self.refuse_runaway())
        }
    }

    #[cold]
    fn refuse_runaway(&self) -> Error {
        let has_stayed = |&offset: &usize| {
            distance_squared(self.positions[offset], self.first_positions[offset])
                <= self.reach * self.reach
        };
        let offset = (0..self.own_len())
            .find(|offset| !has_stayed(offset))
            .expect("one has not");
        let message = format!(
            "{} has gone from {:?} to {:?}, which is not within the reach of {}, so the images are \
             stale. Make a new plan sooner, or take shorter steps.",
            name_of(self.particles, offset),
            self.first_positions[offset],
            self.positions[offset],
            self.reach
        );
        Error::new(ErrorKind::InvalidArgument, message)
    }

    /// If there is `work`, the neighbours have been listed.
    #[track_caller]
    fn move_images<R>(
        &mut self,
        ctx: &Context,
        valid: Result<()>,
        work: Option<impl FnOnce(&[[f64; N]], &Neighbours) -> R>,
    ) -> Result<Option<R>> {
        let (own, images) = self.positions.split_at_mut(self.ghosts.own_len());
        let work = work.zip(self.neighbours.get());
        let work = work.map(|(work, neighbours)| || work(own, neighbours));
        let ends = (&*own, &mut self.ghost_positions[..]);
        let value = self
            .ghosts
            .fetch(("ImagePlan::exchange", valid), ctx, ends, work)?;
        let (of_own, of_ghosts) = images.split_at_mut(self.images[0].len());
        let kinds = [(&*own, of_own), (&self.ghost_positions[..], of_ghosts)];
        for (images, (sources, positions)) in self.images.iter().zip(kinds) {
            for (image, position) in images.iter().zip(positions) {
                let source = sources[image.source];
                *position = from_fn(|axis| source[axis] + image.shift[axis]);
            }
        }
        Ok(value)
    }

    /// The furthest that any particle has moved since the plan was made. No pair within a cutoff is
    /// missing while this is below half of the reach less the cutoff. Collective.
    #[track_caller]
    pub fn largest_move(&self, ctx: &Context) -> Result<f64> {
        let _entered = ctx.enter("ImagePlan::largest_move");
        let moves = self.particles().iter().zip(&self.first_positions);
        // The bits order the magnitudes, with NaNs last.
        let squares =
            moves.map(|(now, &first)| distance_squared(now.position(), first).abs().to_bits());
        let args = [Arg::number("plan", self.ghosts.identity())];
        let call = Call::new("ImagePlan::largest_move", &args);
        let largest = call.reduce(ctx, Ok(squares.max().unwrap_or(0)), u64::max)?;
        Ok(f64::from_bits(largest).sqrt())
    }
}

impl<T: Element, const N: usize> ImagePlan<'_, T, N> {
    /// The list, for algorithms and files. Local.
    pub fn list(&self) -> &List<T> {
        self.particles
    }

    /// This unit's particles. Local.
    pub fn particles(&self) -> &[T] {
        self.particles.local()
    }

    /// This unit's particles, to move or to change, but not to reorder. Local.
    pub fn particles_mut(&mut self) -> &mut [T] {
        self.particles.local_mut()
    }

    /// The number of this unit's particles, and so the number of its first image. Local.
    pub fn own_len(&self) -> usize {
        self.ghosts.own_len()
    }

    /// The number of this unit's images. Local.
    pub fn image_len(&self) -> usize {
        self.positions.len() - self.own_len()
    }

    /// The pairs that were within reach when the plan was made. The first call lists them. Local.
    pub fn neighbours(&self) -> &Neighbours {
        self.neighbours.get_or_init(|| {
            let (own, images) = self.first_positions.split_at(self.own_len());
            Neighbours::new([own, images], self.corners, self.reach, self.shell)
        })
    }
}

/// The images of this unit's particles, by the unit that needs them.
fn announce<T: Particle<N>, const N: usize>(
    boxes: &Bisection<N>,
    me: usize,
    particles: &[T],
    reach: f64,
    shell: Shell,
) -> BTreeMap<usize, Vec<Announced<N>>> {
    let corners = boxes.bounds(me).expect("the team was checked");
    let mut announced = BTreeMap::<usize, Vec<_>>::new();
    for (offset, particle) in particles.iter().enumerate() {
        let position = particle.position();
        if is_deep_in(corners, position, reach) {
            continue;
        }
        let is_wanted = |shift| shell == Shell::Full || shift >= [0; N];
        boxes.for_each_near(position, reach, is_wanted, &mut |unit, shift| {
            // The other unit of a pair sees the opposite shift, and so the opposite order.
            let order = (shift, me).cmp(&([0; N], unit));
            if order.is_gt() || order.is_lt() && shell == Shell::Full {
                let offset = offset as u32;
                announced
                    .entry(unit)
                    .or_default()
                    .push(Announced { offset, shift });
            }
        });
    }
    announced
}

impl<T, const N: usize> fmt::Debug for ImagePlan<'_, T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ImagePlan")
            .field("particles", &self.particles)
            .field("reach", &self.reach)
            .field("shell", &self.shell)
            .finish_non_exhaustive()
    }
}
