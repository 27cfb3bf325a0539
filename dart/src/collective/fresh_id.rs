//! Names that a context makes up.

use super::call::Call;
use super::entry::EnterExt;
use super::stream::context::Context;
use crate::base::error::Result;
use crate::base::id::AllocId;

impl Context {
    /// Collective: an ID that is the same on all units, and differs from every other in the job.
    ///
    /// So a function can allocate without asking its caller for a name, on any number of threads.
    ///
    /// ```
    /// dart::run_in_process(2, |ctx| {
    ///     assert_ne!(ctx.fresh_id()?, ctx.fresh_id()?);
    ///     Ok(())
    /// })
    /// .unwrap();
    /// ```
    #[track_caller]
    pub fn fresh_id(&self) -> Result<AllocId> {
        let _entered = self.enter("fresh_id");
        let own = self.team().engine().fresh_token();
        let token = Call::new("fresh_id", &[]).reduce(self, Ok(own), |first, _| first)?;
        // No ID of the program's prints like this, as its strings are quoted.
        let printed = format!("scratch {token:x} of {}", self.id());
        Ok(AllocId::from_printed(&printed))
    }
}
