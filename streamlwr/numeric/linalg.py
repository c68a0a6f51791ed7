"""Solvers for the small systems in compiled code. Cholesky ignores the rows before `first`."""

import math

from .jit import Floats, compiled, entry_point, vectorised


@vectorised
def factorise(matrix: Floats, first: int, n: int) -> None:
    """Overwrite a lower triangle with its Cholesky factor, the diagonal as reciprocals."""
    for a in range(n - first):
        row = matrix[first + a, first:]
        for b in range(a):
            other = matrix[first + b, first:]
            total = row[b]
            for k in range(b):
                total -= row[k] * other[k]
            row[b] = total * other[b]
        total = row[a]
        for k in range(a):
            total -= row[k] * row[k]
        # A direction that is lost in rounding is dropped.
        row[a] = 1.0 / math.sqrt(total) if total > max(4e-15 * row[a], 1e-300) else 0.0


@vectorised
def forward(factor: Floats, vector: Floats, first: int, n: int) -> float:
    """Overwrite v with L⁻¹v, and return its squared length, vᵀ(LLᵀ)⁻¹v."""
    length, v = 0.0, vector[first:]
    for a in range(n - first):
        row = factor[first + a, first:]
        total = v[a]
        for k in range(a):
            total -= row[k] * v[k]
        v[a] = total * row[a]
        length += v[a] * v[a]
    return length


@vectorised
def backward(factor: Floats, vector: Floats, first: int, n: int) -> None:
    """Overwrite v with L⁻ᵀv."""
    v = vector[first:]
    for a in range(n - first - 1, -1, -1):
        row = factor[first + a, first:]
        solved = v[a] = v[a] * row[a]
        for k in range(a):
            v[k] -= row[k] * solved


@compiled
def rotate_in(root: Floats, row: Floats) -> None:
    """Update an upper triangle R so that RᵀR gains row·rowᵀ. Overwrites the row.

    Working on square roots keeps twice the digits that the normal equations would.
    """
    for a in range(len(root)):
        if row[a] != 0.0:
            length = math.hypot(root[a, a], row[a])
            cosine, sine = root[a, a] / length, row[a] / length
            for b in range(a, len(root)):
                above = root[a, b]
                root[a, b], row[b] = cosine * above + sine * row[b], cosine * row[b] - sine * above


@entry_point
def rotate_rows_in(root: Floats, rows: Floats) -> None:
    for row in rows:
        rotate_in(root, row)
