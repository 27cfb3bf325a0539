//! Telling from a file's first bytes what it is, when it is not what the program asked for.

pub(super) const NPY: &[u8] = b"\x93NUMPY";
pub(super) const HDF5: &[u8] = b"\x89HDF\r\n\x1a\n";
pub(super) const GZIP: &[u8] = b"\x1f\x8b";
pub(super) const ZIP: &[u8] = b"PK";

/// What a file that begins with `start` is and how to read it, continuing "it is ".
pub(super) fn identify(start: &[u8]) -> Option<&'static str> {
    const NETCDF_3: &str =
        "a netCDF-3 file. Convert it with `nccopy -k nc4`, and read that with `Hdf5`";
    const KNOWN: &[(&[u8], &str)] = &[
        (NPY, "a .npy file. Read it with `Npy`"),
        (
            ZIP,
            "a zip or .npz archive. Choose an array in it with `Npy::member` (feature `npz`)",
        ),
        (HDF5, "an HDF5 file. Read it with `Hdf5`"),
        (b"CDF\x01", NETCDF_3),
        (b"CDF\x02", NETCDF_3),
        (b"CDF\x05", NETCDF_3),
        (
            b"\x0e\x03\x13\x01",
            "an HDF4 file. Convert it with `h4toh5`",
        ),
        (GZIP, "compressed with gzip. Unpack it with `gunzip`"),
        (
            b"\x28\xb5\x2f\xfd",
            "compressed with zstd. Unpack it with `unzstd`",
        ),
        (b"BZh", "compressed with bzip2. Unpack it with `bunzip2`"),
        (b"\xfd7zXZ", "compressed with xz. Unpack it with `unxz`"),
        (
            b"version http",
            "a pointer of Git LFS. Fetch the data with `git lfs pull`",
        ),
    ];
    KNOWN
        .iter()
        .find_map(|&(signature, words)| start.starts_with(signature).then_some(words))
}

/// Enough of the first bytes to identify the file.
pub(super) fn start_of(file: &std::fs::File) -> std::io::Result<Vec<u8>> {
    let mut start = [0; 12];
    std::os::unix::fs::FileExt::read_at(file, &mut start, 0).map(|len| start[..len].to_vec())
}
