"""`write` makes a file with h5py; `check` has h5py read what DASH added to it. Element i is i % 100."""
import sys

import h5py
import numpy as np

cube = (np.arange(5 * 7 * 9) % 100).astype("f8").reshape(5, 7, 9)

if sys.argv[1] == "write":
    with h5py.File("other.h5", "w", libver="latest") as file:
        file["cube"] = cube
    with h5py.File("a.h5", "w", userblock_size=512) as file:
        file.attrs["title"] = "kept"
        group = file.create_group("run/fields")
        group["contiguous"] = cube
        group["big-endian"] = cube.astype(">f8")
        group["external"] = h5py.ExternalLink("other.h5", "cube")
        group.create_dataset("chunked", data=cube, chunks=(2, 3, 4))
        group.create_dataset("gzip", data=cube, chunks=(3, 7, 2), compression="gzip", shuffle=True, fletcher32=True)
        group.create_dataset("lzf", data=cube, compression="lzf")
        file.create_dataset("unwritten", (11,), "i2", fillvalue=7)
        file.create_dataset("vast", (10**7, 10**7), "f8", chunks=(10, 10))
        file["empty"] = np.zeros((4, 0), "f4")
        file["scalar"] = np.uint8(9)
        file["words"] = np.array([b"ab", b"cd"])
        for name, number in ("zstd", 32015), ("blosc", 32001):
            packed = file.create_dataset(name, (4,), "u1", chunks=(4,), compression=number, allow_unknown_filter=True)
            packed.id.write_direct_chunk((0,), b"packed")
        chunk = file.create_dataset("damaged", data=cube, chunks=(1, 7, 9), compression="gzip")
        chunk.id.write_direct_chunk((4, 0, 0), b"not deflated")
else:
    with h5py.File("a.h5") as file:
        assert file.attrs["title"] == "kept" and np.array_equal(file["run/fields/gzip"], cube)
        for name in ("ours/nested/cube", "run/fields/chunked"):
            assert file[name].dtype == "f8" and np.array_equal(file[name], -cube), name
        for name, chunks, level in ("packed", (5, 7, 9), 9), ("cut", (2, 7, 4), None), ("both", (1, 2, 3), 1):
            ours = file["ours"][name]
            assert (ours.chunks, ours.compression_opts) == (chunks, level) and np.array_equal(ours, -cube), name
        large = file["ours/large"]
        assert large.chunks == (250, 350) and large.id.get_storage_size() < large.nbytes / 20
        assert np.array_equal(large, np.arange(500.0 * 700).reshape(500, 700))
        assert file["ours/empty"].shape == (4, 0)
    with h5py.File("new.h5") as file:
        assert file["line"].dtype == "i2" and np.array_equal(file["line"], [7] * 11)
