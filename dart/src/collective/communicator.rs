//! Lending a team's communicator to a library that calls MPI.

use super::call::Call;
use super::entry::EnterExt;
use super::mpi_turn::MpiTurn;
use crate::base::error::{Error, Result, error};
use crate::base::settings::ThreadLevel;
use crate::collective::stream::context::Context;
use crate::engine::Engine;
use crate::transport::mpi::network::Network;
use crate::transport::mpi::table::Handle;
use crate::transport::mpi::team_comms::fortran_handle;

/// An MPI communicator whose ranks are a team's units, in their order.
/// [`Context::with_communicator`] lends it.
///
/// ```no_run
/// dart::run(|ctx| {
///     ctx.with_communicator(|communicator| {
///         println!("Fortran knows it as {}", communicator.handle());
///         dart::Result::Ok(())
///     })
/// })
/// .unwrap();
/// ```
#[derive(Debug)]
pub struct TeamCommunicator {
    #[cfg(feature = "mpi")]
    raw: Handle,
    handle: i32,
}

impl TeamCommunicator {
    /// Local: its integer in Fortran. C converts that with `MPI_Comm_f2c`, and mpi4py with
    /// `Comm.f2py`.
    pub fn handle(&self) -> i32 {
        self.handle
    }

    /// Local: its `MPI_Comm`, for a C library.
    #[cfg(feature = "mpi")]
    pub fn as_raw(&self) -> crate::mpi::ffi::MPI_Comm {
        crate::transport::mpi::table::linked::to_bindings(self.raw)
    }
}

impl Context {
    /// Collective: runs `work` with an MPI communicator of this context's team, for a library such
    /// as PETSc or hypre.
    ///
    /// Any threads may call it at once, for any teams. They take turns, in an order on which all
    /// units agree, and only one thread of a process is in `work` at a time. So `work` may make
    /// MPI's collectives and further communicators. It may call DASH too, but must not wait for a
    /// thread that calls `with_communicator`.
    ///
    /// Each call on a team lends the same communicator, so a library's objects may be kept from one
    /// call to the next. It lives until the team is gone or `run` ends. Do not free it.
    ///
    /// It fails below [`ThreadLevel::Multiple`], in a fault-tolerant job, for units that are threads
    /// of one process, and inside another `with_communicator`. [`TeamCommunicator`] has an example.
    #[track_caller]
    pub fn with_communicator<R, E: From<Error>>(
        &self,
        work: impl FnOnce(&TeamCommunicator) -> std::result::Result<R, E>,
    ) -> std::result::Result<R, E> {
        let entered = self.enter("with_communicator");
        let call = Call::new("with_communicator", &[]);
        let network = network_of(self.team().engine());
        let _turn = MpiTurn::take(self, &call, network.clone().map(drop))?;
        let raw = self.find_or_make(&call, network?)?;
        // Reports and the profile are to name the calls in `work` by their own lines.
        drop(entered);
        work(&TeamCommunicator {
            #[cfg(feature = "mpi")]
            raw,
            handle: fortran_handle(raw),
        })
    }

    /// Collective, in the team's turn. Either all units keep a new communicator or none does, so
    /// they always agree on whether there is one.
    fn find_or_make(&self, call: &Call<'_>, network: &Network) -> Result<Handle> {
        let team = self.team().members();
        if let Some(known) = network.with_team_comms(|comms| Ok(comms.find(team)))? {
            return Ok(known);
        }
        let made = network.with_team_comms(|comms| comms.make(team));
        if let Err(error) = call.check(self, made.clone().map(drop)) {
            network.with_team_comms(|comms| {
                comms.free(team);
                Ok(())
            })?;
            return Err(error);
        }
        made
    }
}

fn network_of(engine: &Engine) -> Result<&Network> {
    let Some(network) = engine.transport().network() else {
        return Err(error!(
            InvalidArgument,
            "these units are threads of one process, so they have no MPI communicator. Start them \
             with `run`."
        ));
    };
    // While this thread blocks in MPI, another must send what the other units still wait for.
    if engine.site().thread_level != ThreadLevel::Multiple {
        return Err(error!(
            Setting,
            "a team's communicator needs the `multiple` thread level. Leave DASH_THREAD_LEVEL \
             unset, and in a program that starts MPI itself ask for MPI_THREAD_MULTIPLE."
        ));
    }
    if engine.site().survives_failures {
        return Err(error!(
            Setting,
            "in a fault-tolerant job, MPI's collectives could wait for ever for a dead rank, so a \
             team has no communicator. Start the job without `--with-ft`."
        ));
    }
    Ok(network)
}
