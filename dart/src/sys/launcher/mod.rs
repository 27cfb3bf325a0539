//! What started this rank, as its environment tells, and the advice that fits that launcher and the
//! MPI.

#[cfg(all(feature = "any-mpi", not(feature = "mpi")))]
pub(crate) mod clues;

use super::ancestors::{self, Ancestor};
use crate::base::error::{Result, error};
use crate::base::settings::Settings;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Launcher {
    Mpirun,
    Srun,
}

#[derive(Debug, PartialEq)]
struct Launch {
    launcher: Launcher,
    /// `None` if the launcher does not tell.
    ranks: Option<usize>,
    rank: usize,
}

impl Launch {
    fn find() -> Option<Self> {
        Self::from_variables(own_number)
    }

    fn of(process: &Ancestor) -> Option<Self> {
        Self::from_variables(|name| process.variable(name)?.parse().ok())
    }

    fn from_variables(number: impl Fn(&str) -> Option<usize>) -> Option<Self> {
        let read = |launcher, ranks, rank| {
            Some(Launch {
                launcher,
                ranks: Some(number(ranks)?),
                rank: number(rank)?,
            })
        };
        let srun = read(Launcher::Srun, "SLURM_STEP_NUM_TASKS", "SLURM_PROCID");
        // An mpirun starts its daemons with srun, so its ranks inherit Slurm's variables.
        // `srun --mpi=pmi2` in turn sets PMI's, but only MPICH's mpirun sets `MPI_LOCALNRANKS`.
        let is_mpirun = srun.is_none() || number("MPI_LOCALNRANKS").is_some();
        // With `-pmi-port` it tells the job's size only to an MPI that asks.
        let by_port = number("MPI_LOCALNRANKS").and(number("PMI_ID"));
        read(
            Launcher::Mpirun,
            "OMPI_COMM_WORLD_SIZE",
            "OMPI_COMM_WORLD_RANK",
        )
        .or(by_port.map(|rank| Launch {
            launcher: Launcher::Mpirun,
            ranks: None,
            rank,
        }))
        .or(read(Launcher::Mpirun, "PMI_SIZE", "PMI_RANK").filter(|_| is_mpirun))
        .or(srun)
    }

    /// Whether there are other ranks, or may be, although `library` has found none.
    fn has_others(&self, library: Option<&str>) -> bool {
        match self.ranks {
            Some(ranks) => ranks > 1,
            // MPICH and its kin have asked, so for them the job has one rank indeed.
            None => library.is_none_or(|library| library.starts_with("Open MPI")),
        }
    }

    /// Whether this process has merely inherited the launcher's variables. A script or a debugger
    /// between the launcher and the program does not make it so.
    fn is_inherited(&self) -> bool {
        // The shell of `srun --pty` is the first task of a step, but runs each command once.
        let is_task = own_number("SLURM_TASK_PID") == Some(std::process::id() as usize);
        if self.launcher == Launcher::Srun
            && self.rank == 0
            && own_number("SLURM_PTY_PORT").is_some()
            && !is_task
        {
            return true;
        }
        let mut heirs =
            ancestors::all().take_while(|process| Launch::of(process).as_ref() == Some(self));
        // `sbatch` passes on the variables of a step from which it is called.
        heirs.any(|process| process.is_rank() || process.is_batch_script())
    }
}

fn own_number(variable: &str) -> Option<usize> {
    std::env::var(variable).ok()?.parse().ok()
}

/// For a world of one unit: fails if a launcher has started more ranks, as each would do the whole
/// work and write the same files. `library` names the MPI, if there is one.
pub(crate) fn check_lone_unit(settings: &Settings, library: Option<&str>) -> Result<()> {
    let Some(launch) = Launch::find() else {
        return Ok(());
    };
    if settings.allow_lone_ranks == Some(true)
        || !launch.has_others(library)
        || launch.is_inherited()
    {
        return Ok(());
    }
    let ranks = match launch.ranks {
        Some(ranks) => format!("{ranks} ranks were started"),
        None => "the ranks were started by MPICH's mpirun".to_owned(),
    };
    let cause = match library {
        Some(library) if !cfg!(feature = "mpi") => format!(
            "it has loaded {library}. {}. To load another MPI, set DASH_MPI_LIBRARY to its \
             library; one that the program links or preloads comes first",
            how_to_start(launch.launcher, library)
        ),
        Some(library) => format!(
            "it was built for {library}. {}. To build for another MPI, set MPICC and run `cargo \
             clean`",
            how_to_start(launch.launcher, library)
        ),
        None => "it was built without the `mpi` feature. Build it with that, or with `any-mpi`"
            .to_owned(),
    };
    Err(error!(
        Setting,
        "{ranks}, but rank {} would run the program alone: {cause}. If each is meant to run \
         alone, set DASH_ALLOW_LONE_RANKS=on.",
        launch.rank
    ))
}

fn how_to_start(launcher: Launcher, library: &str) -> &'static str {
    match launcher {
        Launcher::Mpirun => "Use that MPI's mpirun",
        Launcher::Srun if library.starts_with("Open MPI") => {
            "Pass `--mpi=pmix` to srun, or use that MPI's mpirun"
        }
        Launcher::Srun if library.starts_with("Intel") => {
            "Pass `--mpi=pmi2` to srun, with I_MPI_PMI_LIBRARY set to the path of Slurm's \
             libpmi2.so, or use that MPI's mpirun"
        }
        Launcher::Srun => {
            "Pass `--mpi=pmi2` to srun (`srun --mpi=list` shows the others), or use that MPI's \
             mpirun"
        }
    }
}

/// A sentence on how to give a rank more cores.
pub(crate) fn binding_advice(library: &str) -> &'static str {
    how_to_unbind(
        Launch::find().map_or(Launcher::Mpirun, |launch| launch.launcher),
        library,
    )
}

fn how_to_unbind(launcher: Launcher, library: &str) -> &'static str {
    match (launcher, library.starts_with("Intel")) {
        (Launcher::Srun, true) => "Pass `--cpus-per-task=N` to srun itself, and set I_MPI_PIN=off.",
        (Launcher::Srun, false) => "Pass `--cpus-per-task=N` to srun itself, or `--cpu-bind=none`.",
        (Launcher::Mpirun, true) => {
            "Set I_MPI_PIN=off, or give each rank N cores with I_MPI_PIN_DOMAIN=N."
        }
        _ if library.starts_with("Open MPI") => {
            "Pass `--bind-to none` to mpirun, or give each rank N cores with `--map-by slot:PE=N`."
        }
        // MVAPICH binds its ranks itself, whatever its mpirun is told.
        _ if library.starts_with("MVAPICH") => {
            "Set MVP_ENABLE_AFFINITY=0 (MV2_ENABLE_AFFINITY=0 for MVAPICH2)."
        }
        _ => "Pass `--bind-to none` to mpirun, or give each rank N cores with `--bind-to core:N`.",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_innermost_launcher_counts() {
        let find = |lists: &[&[(&str, usize)]]| {
            let variables = lists.concat();
            let launch = Launch::from_variables(|name| {
                Some(variables.iter().find(|(known, _)| *known == name)?.1)
            });
            launch.map(|launch| (launch.launcher, launch.ranks.unwrap_or(0)))
        };
        let slurm = [("SLURM_STEP_NUM_TASKS", 3), ("SLURM_PROCID", 0)];
        assert_eq!(find(&[&slurm]), Some((Launcher::Srun, 3)));
        assert_eq!(
            find(&[&slurm, &[("PMI_SIZE", 3), ("PMI_RANK", 0)]]),
            Some((Launcher::Srun, 3))
        );
        let hydra = [("PMI_SIZE", 1), ("PMI_RANK", 0), ("MPI_LOCALNRANKS", 1)];
        let open_mpi = [("OMPI_COMM_WORLD_SIZE", 1), ("OMPI_COMM_WORLD_RANK", 0)];
        assert_eq!(
            [find(&[&slurm, &hydra]), find(&[&slurm, &open_mpi])],
            [Some((Launcher::Mpirun, 1)); 2]
        );
        let by_port = [("PMI_ID", 0), ("MPI_LOCALNRANKS", 1)];
        assert_eq!(
            find(&[&slurm, &[("PMI_SIZE", 3), ("PMI_RANK", 0)], &by_port]),
            Some((Launcher::Mpirun, 0))
        );
        // A batch script runs its commands once, however many tasks the job has.
        assert_eq!(find(&[&[("SLURM_NTASKS", 3), ("SLURM_PROCID", 0)]]), None);
    }

    #[test]
    fn intel_mpi_is_given_its_own_variables() {
        let intel = "Intel(R) MPI Library 2021.16 for Linux* OS";
        assert!(how_to_start(Launcher::Srun, intel).contains("I_MPI_PMI_LIBRARY"));
        for launcher in [Launcher::Mpirun, Launcher::Srun] {
            let advice = how_to_unbind(launcher, intel);
            assert!(advice.contains("I_MPI_PIN=off") && !advice.contains("--bind-to"));
        }
    }
}
