"""`write` makes datasets with netCDF's attributes, and some whose data is elsewhere. `check` looks at what DASH replaced."""
import os
import sys

import h5py
import numpy as np

PACKED = dict(scale_factor=np.float32(0.25), add_offset=np.float32(270), _FillValue=np.int16([-999]), units="K")
STORED = np.int16([100, -999, 0, -4])


def add(file, name, data, chunks=None, **attributes):
    file.create_dataset(name, data=data, chunks=chunks).attrs.update(attributes)


def add_virtual(file, name, *source):
    layout = h5py.VirtualLayout((4,), "i2")
    layout[:] = h5py.VirtualSource(*source, shape=(4,))
    file.create_virtual_dataset(name, layout)


if sys.argv[1] == "write":
    with h5py.File("a.nc", "w") as file:
        for name in "packed", "retyped", "kept", "rescaled":
            add(file, name, STORED, **PACKED)
        add(file, "chunked", STORED.astype(">i2"), (3,), **PACKED)
        add(file, "ranged", STORED, scale_factor="0.25", add_offset=270, valid_range=np.int16([-4, 100]))
        add(file, "ranged-unpacked", STORED, valid_range=np.float32([250, 300]), **PACKED)
        add(file, "odd", STORED, scale_factor=[1, 2])
        add(file, "marked", np.float32([1, -999.9, 3, 1e20]), missing_value=[-999.9, 1e20])
        add(file, "unwritten", np.float32([1, 9.96921e36, 3, -1]), _Netcdf4Dimid=0, valid_min=np.float32(0))
        add(file, "labelled", np.float32([1, 9.96921e36, 3, -1]), valid_min=np.float32(0), scale_factor=1.0)
        add(file, "counts", STORED, _FillValue=np.int16([-999]))
        add(file, "whole-counts", STORED, _FillValue=np.int16([-1]))
        add(file, "bytes", np.int8([1, -56, -1, 0]), _Unsigned="true", _FillValue=np.int8([-1]))
        file.create_dataset("x", (4,), "f4").make_scale("This is a netCDF dimension but not a netCDF variable.         4")

    for name, data in ("source.h5", STORED), ("other/source.h5", STORED + 1):
        os.makedirs("other", exist_ok=True)
        with h5py.File(name, "w") as file:
            file["data"] = data
    with h5py.File("ring.h5", "w") as file:
        add_virtual(file, "back", "virtual.h5", "ring")
    for name in "virtual.h5", "other/virtual.h5":
        with h5py.File(name, "w") as file:
            add_virtual(file, "whole", "source.h5", "data")
            add_virtual(file, "moved", "/no/such/place/source.h5", "data")
            add_virtual(file, "nested", ".", "whole")
            add_virtual(file, "no-file", "gone.h5", "data")
            add_virtual(file, "no-dataset", "source.h5", "gone")
            add_virtual(file, "no-inner", ".", "no-file")
            add_virtual(file, "itself", ".", "itself")
            add_virtual(file, "ring", "ring.h5", "back")
            file["linked"] = h5py.ExternalLink("source.h5", "data")
            file.create_dataset("short", (4,), "i2", external=[(os.path.abspath("short.bin"), 0, 8)])
            file.create_dataset("outside", (3,), "i2", external=[(os.path.abspath("short.bin"), 0, h5py.h5f.UNLIMITED)])
    STORED[:3].tofile("short.bin")
else:
    with h5py.File("a.nc") as file:
        assert dict(file["retyped"].attrs) == {"units": "K"} and list(file["retyped"]) == [7] * 4
        assert set(file["kept"].attrs) == set(PACKED) and list(file["kept"]) == [8] * 4
        assert set(file["rescaled"].attrs) == set(PACKED) - {"add_offset"}
        fill = file["counts"].attrs["_FillValue"]
        assert fill.dtype == "f4" and list(fill) == [-999]
