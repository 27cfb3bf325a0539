"""`write` saves matrices with SciPy. `check` compares the copies that DASH has made of them."""

import sys

import numpy as np
from scipy import io, sparse

square = sparse.random(40, 40, density=0.1, random_state=1, format="csr") * 1e-7
wide = sparse.random(9, 31, density=0.3, random_state=2, format="csr")
MATRICES = {
    "general": (wide * 1e200, {}),
    "symmetric": (square + square.T, {"symmetry": "symmetric"}),
    "skew": (square - square.T, {"symmetry": "skew-symmetric"}),
    "integer": ((wide * 1000).astype(np.int64), {}),
    "pattern": (square + square.T, {"field": "pattern", "symmetry": "symmetric"}),
    "empty": (sparse.csr_matrix((3, 5)), {}),
}

for name, (matrix, options) in MATRICES.items():
    if sys.argv[1] == "write":
        io.mmwrite(f"{name}.mtx", matrix, comment="from SciPy\nin two lines", **options)
    else:
        theirs, ours = io.mmread(f"{name}.mtx"), io.mmread(f"ours-{name}.mtx")
        assert ours.dtype == theirs.dtype and np.array_equal(ours.toarray(), theirs.toarray()), name
        assert name == "skew" or io.mminfo(f"ours-{name}.mtx") == io.mminfo(f"{name}.mtx"), name
