//! A progress bar on stderr, drawn by unit 0 if the user is at a terminal.

use std::fs;
use std::io::{IsTerminal, Write};
use std::sync::atomic::{AtomicU64, Ordering};

const WIDTH: usize = 40;
const NOT_SHOWN: u64 = u64::MAX;

pub struct Bar {
    label: &'static str,
    visible: bool,
    percent: AtomicU64,
}

impl Bar {
    pub fn new(team: &dash::Team, label: &'static str) -> Self {
        Self {
            label,
            visible: team.unit() == 0 && at_a_terminal(),
            percent: AtomicU64::new(NOT_SHOWN),
        }
    }

    pub fn show(&self, done: u64, total: u64) {
        let percent = (100 * done).checked_div(total).unwrap_or(100);
        if self.visible && self.percent.swap(percent, Ordering::Relaxed) != percent {
            let filled = "#".repeat(WIDTH * percent as usize / 100);
            draw(&format!("\r{} [{filled:WIDTH$}] {percent:3}%", self.label));
        }
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        if *self.percent.get_mut() != NOT_SHOWN {
            draw("\n");
        }
    }
}

fn draw(text: &str) {
    let _ = std::io::stderr().write_all(text.as_bytes());
}

/// Under mpirun a rank's stderr is a pipe, so ask where the launcher's goes.
fn at_a_terminal() -> bool {
    const LAUNCHERS: [&str; 5] = ["mpirun", "mpiexec", "orterun", "prte", "hydra_pmi_proxy"];
    let mut terminal = std::io::stderr().is_terminal();
    let mut process = std::os::unix::process::parent_id().to_string();
    while let Ok(status) = fs::read_to_string(format!("/proc/{process}/status")) {
        let field = |name| {
            status
                .lines()
                .find_map(|line| line.strip_prefix(name))
                .unwrap_or("")
                .trim()
        };
        if !LAUNCHERS
            .iter()
            .any(|launcher| field("Name:").starts_with(launcher))
        {
            break;
        }
        terminal = fs::read_link(format!("/proc/{process}/fd/2")).is_ok_and(|target| {
            target.starts_with("/dev/pts") || target.to_string_lossy().starts_with("/dev/tty")
        });
        process = field("PPid:").to_owned();
    }
    terminal
}
