"""`write` makes files with NumPy; `check` has NumPy read the ones that DASH made. Element i is i % 100."""
import sys

import numpy as np


def counting(shape, dtype):
    return (np.arange(np.prod(shape, dtype=int)) % 100).astype(dtype).reshape(shape)


def save(name, array, version=None):
    with open(name + ".npy", "wb") as file:
        np.lib.format.write_array(file, array, version)


TYPES = ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8"]

if sys.argv[1] == "write":
    for version in (1, 2, 3):
        for endian, sign in (("little", "<"), ("big", ">")):
            for order in "CF":
                cube = np.array(counting((5, 7, 9), sign + "f8"), order=order)
                save(f"v{version}-{endian}-{order}", cube, (version, 0))
    for dtype in TYPES:
        save(dtype, counting((131,), ">" + dtype))
    save("wide", np.asfortranarray(counting((67, 301), "i4")))
    save("empty", counting((4, 0), "f4"))
    save("scalar", np.array(7.5))
    save("complex", counting((3,), "c16"))
    save("records", np.zeros(3, [("\u03b1", "f8"), ("b", "i4")]), (3, 0))
    np.savez("archive.npz", a=np.zeros(3))
else:
    expected = {dtype: counting((131,), dtype) for dtype in TYPES}
    expected.update(cube=counting((5, 7, 9), "f8"), empty=counting((4, 0), "f4"))
    for name, array in expected.items():
        ours = np.load(f"ours-{name}.npy")
        assert ours.dtype == array.dtype and np.array_equal(ours, array), name
    assert np.array_equal(np.load("ours-triples.npy"), np.repeat(counting((10, 1), "u2"), 3, axis=1))
