//! The proof that a plan's images are where their particles are, and values that travel with them.

use std::fmt;
use std::ops::Deref;

use dart::internal::EnterExt;
use dart::{Context, Error, ErrorKind, Result};
use dash_algorithms::Element;

use super::ImagePlan;

/// An [`ImagePlan`] just after an exchange, which has an example.
///
/// It borrows the plan. So once a particle has been changed, the old positions do not compile:
///
/// ```compile_fail,E0499
/// fn step(ctx: &dash::Context, plan: &mut dash::ImagePlan<[f64; 1], 1>) -> dash::Result<f64> {
///     let images = plan.exchange(ctx)?;
///     plan.particles_mut()[0][0] += 1.0;
///     Ok(images.positions()[0][0])
/// }
/// ```
///
/// A unit hears only from its neighbours, so a mistake reaches the others in a later call.
pub struct Images<'a, T, const N: usize> {
    plan: &'a ImagePlan<'a, T, N>,
}

impl<'a, T: Element, const N: usize> Images<'a, T, N> {
    pub(super) fn new(plan: &'a ImagePlan<'a, T, N>) -> Self {
        Self { plan }
    }

    /// Those of this unit's particles, and then those of its images, shifted across periodic faces.
    /// Local.
    pub fn positions(&self) -> &'a [[f64; N]] {
        &self.plan.positions
    }

    /// Gives each image the value of its particle. `own` has one for each of this unit's particles,
    /// and may be those themselves. Collective among neighbours.
    #[track_caller]
    pub fn fetch<V: Element>(&self, ctx: &Context, own: &[V], images: &mut [V]) -> Result<()> {
        const NAME: &str = "Images::fetch";
        let _entered = ctx.enter(NAME);
        let valid = self.check_lens(own.len(), images.len());
        let mut ghosts = vec![V::zeroed(); self.ghost_len];
        self.ghosts
            .fetch((NAME, valid), ctx, (own, &mut ghosts), None::<fn()>)?;
        let [of_own, of_ghosts] = &self.images;
        let of_own = of_own.iter().map(|image| own[image.source]);
        let of_ghosts = of_ghosts.iter().map(|image| ghosts[image.source]);
        for (slot, value) in images.iter_mut().zip(of_own.chain(of_ghosts)) {
            *slot = value;
        }
        Ok(())
    }

    /// Combines the value of each image, such as a force, into that of its particle. Collective
    /// among neighbours.
    ///
    /// `combine` must be associative and commutative. The order is fixed, so a sum has the same bits
    /// in every run on as many units.
    #[track_caller]
    pub fn send_back<V: Element>(
        &self,
        ctx: &Context,
        own: &mut [V],
        images: &[V],
        combine: impl Fn(V, V) -> V,
    ) -> Result<()> {
        let _entered = ctx.enter("Images::send_back");
        self.fold_back(ctx, (own, images), combine, None::<fn(&mut [V])>)
            .map(drop)
    }

    /// As [`Self::send_back`], and runs `work` on `own` while the values travel. Collective among
    /// neighbours.
    #[track_caller]
    pub fn send_back_while<V: Element, R>(
        &self,
        ctx: &Context,
        own: &mut [V],
        images: &[V],
        combine: impl Fn(V, V) -> V,
        work: impl FnOnce(&mut [V]) -> R,
    ) -> Result<R> {
        let entered = ctx.enter("Images::send_back_while");
        let work = |own: &mut [V]| entered.lend(|| work(own));
        let value = self.fold_back(ctx, (own, images), combine, Some(work))?;
        Ok(value.expect("there was work"))
    }

    #[track_caller]
    fn fold_back<V: Element, R>(
        &self,
        ctx: &Context,
        (own, images): (&mut [V], &[V]),
        combine: impl Fn(V, V) -> V,
        work: Option<impl FnOnce(&mut [V]) -> R>,
    ) -> Result<Option<R>> {
        let valid = self.check_lens(own.len(), images.len());
        let [of_own, of_ghosts] = &self.images;
        let mut ghosts = Vec::with_capacity(self.ghost_len);
        for (image, &value) in of_ghosts.iter().zip(images.iter().skip(of_own.len())) {
            match ghosts.get_mut(image.source) {
                Some(ghost) => *ghost = combine(*ghost, value),
                None => ghosts.push(value),
            }
        }
        if valid.is_ok() {
            for (image, &value) in of_own.iter().zip(images) {
                own[image.source] = combine(own[image.source], value);
            }
        }
        self.ghosts.send_back(
            ("Images::send_back", valid),
            ctx,
            (own, &ghosts),
            combine,
            work,
        )
    }

    fn check_lens(&self, own: usize, images: usize) -> Result<()> {
        if own == self.own_len() && images == self.image_len() {
            return Ok(());
        }
        let message = format!(
            "list {}: unit {} passed {own} and {images} values, but has {} particles and {} images. \
             Size the slices anew for each plan.",
            self.list().id(),
            self.list().team().unit(),
            self.own_len(),
            self.image_len()
        );
        Err(Error::new(ErrorKind::InvalidArgument, message))
    }
}

impl<'a, T, const N: usize> Deref for Images<'a, T, N> {
    type Target = ImagePlan<'a, T, N>;

    fn deref(&self) -> &Self::Target {
        self.plan
    }
}

impl<T, const N: usize> fmt::Debug for Images<'_, T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Images").field(self.plan).finish()
    }
}
