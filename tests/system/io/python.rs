//! NumPy, SciPy, h5py and VTK, which check what DASH reads and writes.

use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use dash_system_tests::Lane;

/// Where `scripts/test` has installed VTK.
static WITH_VTK: LazyLock<Option<String>> = LazyLock::new(|| std::env::var("TEST_PYTHON").ok());

/// The first `python3` on the path is often not the one that the system's packages serve.
pub fn python_with(module: &str) -> Result<&'static str, String> {
    let probe = format!("import importlib.util as u; exit(not u.find_spec('{module}'))");
    let has_module = |python: &&str| {
        Command::new(python)
            .args(["-c", &probe])
            .stderr(Stdio::null())
            .status()
            .is_ok_and(|status| status.success())
    };
    let found = ["/usr/bin/python3", "python3"]
        .into_iter()
        .chain(WITH_VTK.as_deref())
        .find(has_module);
    found.ok_or_else(|| {
        format!("no Python has {module}; on Debian or Ubuntu, install python3-{module}")
    })
}

pub fn numpy(_: &Lane) -> Result<(), String> {
    python_with("numpy").map(drop)
}

pub fn scipy(_: &Lane) -> Result<(), String> {
    python_with("scipy").map(drop)
}

#[cfg(feature = "hdf5")]
pub fn h5py(_: &Lane) -> Result<(), String> {
    python_with("h5py").map(drop)
}

#[cfg(feature = "hdf5")]
pub fn vtk(_: &Lane) -> Result<(), String> {
    python_with("vtkmodules").map(drop)
}

/// Runs a script that needs `module` in `dir`, and panics if it fails.
pub fn python(module: &str, script: &str, dir: &Path, args: &[&str]) -> std::io::Result<()> {
    let python = python_with(module).map_err(std::io::Error::other)?;
    let output = Command::new(python)
        .arg("-c")
        .arg(script)
        .args(args)
        .current_dir(dir)
        .output()?;
    assert!(
        output.status.success(),
        "Python failed:\n{}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(())
}
