"""`write` saves matrices with SciPy. `check` compares the copies that DASH has made of them."""

import gzip
import sys

import numpy as np
from scipy import io, sparse

square = sparse.random(40, 40, density=0.1, random_state=1, format="csr") * 1e-7
wide = sparse.random(9, 31, density=0.3, random_state=2, format="csr")
waves = square + 1j * sparse.random(40, 40, density=0.1, random_state=3, format="csr")
MATRICES = {
    "general": (wide * 1e200, {}),
    "symmetric": (square + square.T, {"symmetry": "symmetric"}),
    "skew": (square - square.T, {"symmetry": "skew-symmetric"}),
    "integer": ((wide * 1000).astype(np.int64), {}),
    "pattern": (square + square.T, {"field": "pattern", "symmetry": "symmetric"}),
    "empty": (sparse.csr_matrix((3, 5)), {}),
    "complex": (waves, {}),
    "hermitian": (waves + waves.conj().T, {"symmetry": "hermitian"}),
    "complex-symmetric": (waves + waves.T, {"symmetry": "symmetric"}),
    "complex-skew": (waves - waves.T, {"symmetry": "skew-symmetric"}),
    "long": (sparse.random(300, 300, density=0.5, random_state=4), {}),
}
for name in "general", "symmetric", "skew", "integer", "hermitian", "long":
    matrix, options = MATRICES[name]
    MATRICES["array-" + name] = matrix.toarray(), options


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


for name, (matrix, options) in MATRICES.items():
    if sys.argv[1] == "write":
        io.mmwrite(f"{name}.mtx", matrix, comment="from SciPy\nin two lines", **options)
        with open(f"{name}.mtx", "rb") as plain, gzip.open(f"{name}.mtx.gz", "wb", 1) as packed:
            packed.write(plain.read())
        continue
    theirs = io.mmread(f"{name}.mtx")
    for copy in f"ours-{name}.mtx", f"ours-{name}.mtx.gz":
        ours = io.mmread(copy)
        assert ours.dtype == theirs.dtype and np.array_equal(dense(ours), dense(theirs)), copy
        if name in ("general", "symmetric", "integer", "pattern", "empty", "complex", "complex-symmetric"):
            assert io.mminfo(copy) == io.mminfo(f"{name}.mtx"), copy
