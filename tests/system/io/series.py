"""Reads series as users do. In a frame, element i of a field is i plus the frame's attribute `base`."""
import glob
import sys

import h5py
import numpy as np


def check_fields(frame):
    for name, field in frame.items():
        assert np.array_equal(field, np.arange(field.size).reshape(field.shape) + frame.attrs["base"]), field.name


def with_h5py(path):
    with h5py.File(path) as file:
        assert file.attrs["title"] == "a <run> & more" and file["frames"].attrs["dash_series_format"] == 2
        frames = list(file["frames"].values())
        assert [(it.attrs["step"], it.attrs["time"], it.attrs["base"]) for it in frames] == [(5, 0.5, 3), (10, 1, 0), (20, 2.5, 4)]
        for frame in frames:
            check_fields(frame)
            assert frame["u"].attrs["units"] == "K" and frame["u"].dtype == "f8" and frame['<"ρ" & v>'].dtype == "f4"
        assert (frames[2]["u"].compression, frames[2]["u"].shuffle, frames[1]["u"].chunks) == ("gzip", True, None)


def after_kills():
    """Each copy is named after the last step that its job had announced."""
    for path in glob.glob("killed-*.h5"):
        with h5py.File(path) as file:
            steps = [frame.attrs["step"] for frame in file["frames"].values()]
            assert steps == list(range(len(steps))) and steps[-1] >= int(path.split("-")[2][:-3]), path
            for frame in list(file["frames"].values())[-12:]:
                assert list(frame) == ["u", "v"]
                check_fields(frame)


globals()[sys.argv[1]](*sys.argv[2:])
