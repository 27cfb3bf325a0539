"""`write FORMAT` makes arrays of every type; `check FORMAT` reads those that DASH made. Element i derives from i % 100."""
import sys

import numpy as np

action, form = sys.argv[1:]
i = np.arange(6 * 7).reshape(6, 7) % 100
cell = np.dtype([("open", "?"), ("type", "i1")])
fields = {"names": ["position", "stress", "wave", "cell", "name", "μ"], "offsets": [0, 24, 40, 48, 50, 54],
          "formats": [("f8", 3), ("f4", (2, 2)), "c8", cell, ("u1", 4), "f2"], "itemsize": 64}


def particles(dtype):
    array = np.zeros(i.shape, dtype)
    array["position"] = i[..., None] + [0, 0.25, 0.5]
    array["stress"] = i[..., None, None] * [[1, 2], [3, 4]]
    array["wave"], array["μ"] = i - 1j * i, i / 2
    array["cell"]["open"], array["cell"]["type"] = i % 2, -i
    array["name"] = b"dash" if array["name"].dtype.kind == "S" else list(b"dash")
    return array


ours = {"bool": i % 3 == 0, "f2": (i / 4).astype("f2"), "c8": (i - 2j * i).astype("c8"), "c16": i - 2j * i,
        "particles": particles(fields)}
shuffled = [("μ", ">f2"), ("name", "S4"), ("cell", cell), ("wave", ">c8"), ("stress", ">f4", (2, 2)), ("position", "f8", 3)]
theirs = dict(ours, **{
    "big-f2": ours["f2"].astype(">f2"), "big-c16": ours["c16"].astype(">c16"), "shuffled": particles(shuffled),
    "wider": particles([("note", "S9")] + shuffled), "f4": i.astype("f4"), "i4": i.astype(">i4"),
    "late": np.where(i == 40, 300.0, i), "long": i.astype("g"), "words": np.array([b"ab"]),
})

if form == "hdf5":
    import h5py

    with h5py.File("a.h5", "w" if action == "write" else "r") as file:
        if action == "write":
            file.update(theirs)
        loaded = {name: file[name][...] for name in file if name.startswith("ours")}
else:
    if action == "write":
        for name, array in theirs.items():
            np.save(name, array)
        np.savez("plain.npz", **theirs)
        np.savez_compressed("packed.npz", **theirs)
        np.save("objects", np.array([{}]))
        with open("python2.npy", "wb") as file:
            text = b"{'descr': '<i8', 'fortran_order': False, 'shape': (6L, 7L), }\n"
            file.write(b"\x93NUMPY\x01\x00" + bytes([len(text), 0]) + text + i.astype("<i8").tobytes())
        assert np.array_equal(np.load("python2.npy"), i)
    else:
        loaded = {f"ours-{name}": np.load(f"ours-{name}.npy") for name in [*ours, "narrow"]}

if action == "check":
    for name, array in dict(ours, narrow=i.astype("f2")).items():
        found = loaded["ours-" + name]
        assert found.dtype == array.dtype and np.array_equal(found, array), (name, found.dtype)
