//! DART.
