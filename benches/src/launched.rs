//! The driver's handle on a running job. Its ranks are stopped except while they answer, so that
//! not even an idle service thread takes time from the other side.

use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use dash::{Error, Result};
use rustix::process::{Pid, Signal, kill_process};

use crate::row::Place;
use crate::serve::Line;

pub(crate) struct Launched {
    launcher: Child,
    socket: PathBuf,
    listener: UnixListener,
    size: usize,
    ranks: Vec<(Pid, Line)>,
}

impl Launched {
    /// Starts `program ARGS SOCKET` through the `launch` beside it. A peer runs on Debian's Open
    /// MPI, whichever MPI DASH uses.
    pub fn start(place: Place, program: &Path, args: &[&str], is_peer: bool) -> Result<Self> {
        let socket = std::env::temp_dir().join(format!("dash-bench-{:x}", fastrand::u64(..)));
        let (lane, size) = match place {
            Place::OneHost(ranks) => ("one-host", ranks),
            Place::TwoHosts => ("two-hosts", 2),
        };
        let mut command = Command::new(program.with_file_name("launch"));
        command
            .args([lane, &size.to_string()])
            .arg(program)
            .args(args)
            .arg(&socket)
            .stdin(Stdio::null());
        // The ranks bind themselves.
        command
            .env("OMPI_MCA_hwloc_base_binding_policy", "none")
            .env("PRTE_MCA_hwloc_default_binding_policy", "none");
        command
            .env("MPIEXEC_TIMEOUT", "1800")
            .stdout(std::io::stderr());
        if is_peer {
            command
                .env("MPIRUN", "mpirun.openmpi")
                .env_remove("LD_LIBRARY_PATH");
            // Without these two, OpenSHMEM crashes at exit.
            command
                .env("OMPI_MCA_memory", "^patcher")
                .env("UCX_TLS", "sm,self");
        }
        let listener = UnixListener::bind(&socket)?;
        listener.set_nonblocking(true)?;
        Ok(Launched {
            launcher: command.spawn()?,
            socket,
            listener,
            size,
            ranks: Vec::new(),
        })
    }

    /// Sends `message` to every rank, and returns their common answer.
    pub fn ask(&mut self, message: impl std::fmt::Display) -> Result<String> {
        self.await_ranks()?;
        self.signal(Signal::CONT);
        self.ranks
            .iter_mut()
            .try_for_each(|(_, line)| line.send(&message))?;
        let mut answer = String::new();
        for (_, line) in &mut self.ranks {
            answer = line
                .receive()?
                .ok_or_else(|| Error::other("a rank has failed"))?;
        }
        self.signal(Signal::STOP);
        Ok(answer)
    }

    /// The time of so many operations.
    pub fn time(&mut self, count: u64) -> Result<Duration> {
        self.ask(count)?
            .parse()
            .map(Duration::from_nanos)
            .map_err(Error::other)
    }

    /// Lets the job end, and fails if it does not end well.
    pub fn finish(mut self) -> Result<()> {
        self.release();
        let status = self.launcher.wait()?;
        if status.success() {
            Ok(())
        } else {
            Err(Error::other(format!("a job ended with {status}")))
        }
    }

    pub fn await_ranks(&mut self) -> Result<()> {
        while self.ranks.len() < self.size {
            if let Ok((socket, _)) = self.listener.accept() {
                let mut line = Line::new(socket);
                let process = line
                    .receive_number()?
                    .try_into()
                    .ok()
                    .and_then(Pid::from_raw);
                self.ranks.push((
                    process.ok_or_else(|| Error::other("a rank sent no process ID"))?,
                    line,
                ));
            } else if let Some(status) = self.launcher.try_wait()? {
                return Err(Error::other(format!("a job did not start: {status}")));
            } else {
                std::thread::sleep(Duration::from_millis(2));
            }
        }
        Ok(())
    }

    fn signal(&self, signal: Signal) {
        // A rank that has died shows as a closed socket.
        self.ranks
            .iter()
            .for_each(|&(process, _)| _ = kill_process(process, signal));
    }

    fn release(&mut self) {
        self.signal(Signal::CONT);
        self.ranks.clear();
    }
}

impl Drop for Launched {
    fn drop(&mut self) {
        self.release();
        let _ = std::fs::remove_file(&self.socket);
    }
}
