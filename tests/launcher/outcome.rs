//! What a job left, and assertions on it that show the whole output when they fail.

use std::process::ExitStatus;
use std::time::Duration;

#[derive(Clone, Debug)]
pub struct Outcome {
    /// `None` while the job runs.
    pub status: Option<ExitStatus>,
    pub stdout: String,
    pub stderr: String,
    pub elapsed: Duration,
    /// How many of the job's processes outlived it.
    pub left_running: usize,
}

impl Outcome {
    pub fn succeeded(&self) -> bool {
        self.status.is_some_and(|status| status.success())
    }

    #[track_caller]
    pub fn assert_success(&self) -> &Self {
        assert!(self.succeeded(), "the job failed\n{self}");
        self
    }

    #[track_caller]
    pub fn assert_failure(&self) -> &Self {
        assert!(!self.succeeded(), "the job should have failed\n{self}");
        self
    }

    #[track_caller]
    pub fn assert_stdout(&self, text: &str) -> &Self {
        assert!(self.stdout.contains(text), "stdout lacks {text:?}\n{self}");
        self
    }

    #[track_caller]
    pub fn assert_stderr(&self, text: &str) -> &Self {
        assert!(self.stderr.contains(text), "stderr lacks {text:?}\n{self}");
        self
    }
}

impl std::fmt::Display for Outcome {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let status = self
            .status
            .map_or("still running".into(), |status| status.to_string());
        let (stdout, stderr) = (self.stdout.trim_end(), self.stderr.trim_end());
        write!(
            f,
            "--- {status} after {:.1?}\n--- stdout\n{stdout}\n--- stderr\n{stderr}",
            self.elapsed
        )
    }
}
