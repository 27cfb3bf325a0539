"""`write` stores a cube whose element i is i in every way; `check` reads the views that DASH wrote."""
import sys

import h5py
import numpy as np

cube = np.arange(9 * 11 * 700, dtype="i4").reshape(9, 11, 700)
if sys.argv[1] == "write":
    np.save("C", cube)
    np.save("F", np.asfortranarray(cube.astype(">i4")))
    np.savez("plain", C=cube)
    np.savez_compressed("packed", C=cube, F=np.asfortranarray(cube))
    with h5py.File("a.h5", "w") as file:
        file["contiguous"] = cube
        file["big-endian"] = cube.astype(">i4")
        file.create_dataset("chunked", data=cube, chunks=(2, 3, 100), compression="gzip")
    # Three arrays of 128 GiB, of which one plane is stored.
    shape, plane = (1 << 20, 128, 128), np.arange(128.0 * 128).reshape(128, 128)
    np.lib.format.open_memmap("vast.npy", "w+", "f8", shape)[1_000_000] = plane
    for name, chunks in [("contiguous", None), ("chunked", (4, 64, 64))]:
        with h5py.File(f"vast-{name}.h5", "w") as file:
            file.create_dataset("a", shape, "f8", chunks=chunks)[1_000_000] = plane
else:
    with h5py.File("a.h5") as file:
        for found in np.load("plane.npy"), file["plane"], file["packed plane"]:
            assert np.array_equal(found, cube[:, 4:5, :])
    assert np.array_equal(np.load("thinned.npy"), cube[1::3, ::2, 5:600:7])
    assert np.array_equal(np.load("list.npy"), [1, 2, 2])
