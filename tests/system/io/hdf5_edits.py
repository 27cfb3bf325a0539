"""Files of which a write must change one dataset only. `make` and `check` come before and after DASH's writes.

DASH writes 100, 101, ... as six i32; what is there before counts from 0.
"""
import hashlib
import sys

import h5py
import numpy as np

OLD, NEW = np.arange(6, dtype="i4"), np.arange(100, 106, dtype="i4")
# One that is overwritten where it lies, and three that need a new dataset.
FORMS = {"alike": dict(data=OLD), "typed": dict(data=OLD.astype("f8")), "packed": dict(data=OLD, compression="gzip"),
         "unwritten": dict(shape=(6,), dtype="i4")}
ATTRIBUTES = {"units": "m/s", "fixed": np.bytes_(b"abc"), "range": np.array([[1.5, 2.5]], ">f4"), "é": ["a", "ü"],
              "flag": True, "record": np.array((1, 2.0), "i2,f8"), "nothing": h5py.Empty("f4")}
PAIR = np.dtype([("n", "u1"), ("to", h5py.ref_dtype)])
LARGE = np.arange(20000.0)


def others():
    return hashlib.sha256(b"".join(open(name, "rb").read() for name in ("b.h5", "outside.bin"))).hexdigest()


def make():
    with h5py.File("b.h5", "w", libver="latest") as file:
        file["run/x"] = file["far"] = file["source"] = file["run/deep/x"] = OLD
        file["far"].attrs.update(units="far", itself=file["far"].ref)
    with h5py.File("large.h5", "w", libver="latest") as file:
        file.create_dataset("x", data=[1]).attrs["table"] = LARGE
    with h5py.File("a.h5", "w") as file:
        file["first"] = OLD
        file.attrs["title"] = "kept"
        file["run"] = h5py.ExternalLink("b.h5", "run")
        file["far"] = h5py.ExternalLink("b.h5", "far")
        file["lost"] = h5py.ExternalLink("absent.h5", "/")
        file["detour"] = h5py.SoftLink("/run/deep")
        file["dangling"] = h5py.SoftLink("/absent")
        group = file.create_group("group")
        group.attrs["note"] = "kept"
        group["cycle"] = file["/"]
        file["shortcut"] = h5py.SoftLink("/group")
        for name in ("target", "twin", "renamed"):
            file.create_dataset(name, data=OLD).attrs["units"] = name
        file["soft"], file["hard"] = h5py.SoftLink("/target"), file["twin"]
        file["alias"] = h5py.SoftLink("/renamed")
        file.attrs["twin"] = file["twin"].ref

        for name, source in ("virtual", ("b.h5", "source")), ("view", (".", "renamed")):
            layout = h5py.VirtualLayout((6,), "i4")
            layout[:] = h5py.VirtualSource(*source, shape=(6,))
            file.create_virtual_dataset(name, layout)
        open("outside.bin", "wb").close()
        file.create_dataset("outside", data=OLD, external=[("outside.bin", 0, 24)])

        for name, form in FORMS.items():
            data = file.create_dataset(name, track_order=name == "packed", **form)
            scale = file.create_dataset(name + "-scale", **form)
            data.attrs.update(ATTRIBUTES, itself=data.ref)
            scale.make_scale("x")
            data.dims[0].attach_scale(scale)
            group.attrs[name] = data.regionref[2:4]
            file.create_dataset(name + "-pairs", data=np.array([(1, data.ref), (2, file["first"].ref)], PAIR))
        file.create_dataset("longer", data=np.arange(9)).attrs["units"] = "kept"
        file.attrs["longer"] = file["longer"].ref
        file.create_dataset("tied", data=np.arange(9)).dims[0].attach_scale(file.create_dataset("axis", data=np.arange(9)))
    open("others.sha", "w").write(others())


def check():
    assert others() == open("others.sha").read(), "another file has changed"
    with h5py.File("large.h5") as file:
        assert np.array_equal(file["x"], NEW) and np.array_equal(file["x"].attrs["table"], LARGE)
    with h5py.File("a.h5") as file:
        for name in ("first", "target", "twin", "run/x"):
            assert np.array_equal(file[name], OLD), name
        for name in ("far", "soft", "hard", "alias", "view", "virtual", "outside", "group/x", "longer"):
            assert np.array_equal(file[name], NEW), name
        units = {name: file[name].attrs["units"] for name in ("far", "soft", "hard", "alias", "longer")}
        assert units == dict(far="far", soft="target", hard="twin", alias="renamed", longer="kept"), units
        assert "itself" not in file["far"].attrs
        assert file.attrs["title"] == file["group"].attrs["note"] == "kept"
        assert file[file.attrs["twin"]] == file["twin"] and file[file.attrs["longer"]] == file["longer"]

        for name in FORMS:
            data, scale, region = file[name], file[name + "-scale"], file["group"].attrs[name]
            assert data.dtype == "i4" and np.array_equal(data, NEW) and np.array_equal(scale, NEW), name
            for key, value in ATTRIBUTES.items():
                assert data.attrs[key] == value if key == "nothing" else np.array_equal(data.attrs[key], value), key
            assert data.attrs["range"].dtype == ">f4" and file[data.attrs["itself"]] == data
            assert data.dims[0]["x"] == scale and h5py.h5ds.is_attached(data.id, scale.id, 0), name
            assert file[region] == data and np.array_equal(data[region], NEW[2:4]), name
            assert [(n, file[to]) for n, to in file[name + "-pairs"][:]] == [(1, data), (2, file["first"])], name
        assert list(file["packed"].attrs)[: len(ATTRIBUTES)] == list(ATTRIBUTES)


def hold(how):
    """Keeps held.h5 open until stdin closes."""
    with h5py.File("held.h5", "r" if how == "reader" else "a", libver="latest") as file:
        if how != "reader":
            file[how] = OLD
        if how == "swmr":
            file.swmr_mode = True
        file.flush()
        print("open", flush=True)
        sys.stdin.read()


globals()[sys.argv[1]](*sys.argv[2:])
