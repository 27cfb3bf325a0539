//! Loom models of whole units.
