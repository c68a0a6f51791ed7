"""Solvers for the small systems in compiled code. Cholesky ignores the rows before `first`."""

import math

from .jit import Floats, compiled, entry_point, vectorised


@vectorised
def factorise(matrix: Floats, first: int, n: int) -> None:
    """Overwrite a lower triangle with its Cholesky factor, the diagonal as reciprocals."""
    last = n - first - 1
    for a in range(0, last + 1, 4):  # Four rows at a time share their loads; the last may repeat.
        a1, a2, a3 = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        r0, r1 = matrix[first + a, first:], matrix[first + a1, first:]
        r2, r3 = matrix[first + a2, first:], matrix[first + a3, first:]
        for b in range(0, a, 2):  # Left of the diagonal, two columns at a time
            p, q, c = matrix[first + b, first:], matrix[first + b + 1, first:], b + 1
            t0, t1, t2, t3, u0, u1, u2, u3 = r0[b], r1[b], r2[b], r3[b], r0[c], r1[c], r2[c], r3[c]
            for k in range(b):
                v, w, x0, x1, x2, x3 = p[k], q[k], r0[k], r1[k], r2[k], r3[k]
                t0, t1, t2, t3 = t0 - x0 * v, t1 - x1 * v, t2 - x2 * v, t3 - x3 * v
                u0, u1, u2, u3 = u0 - x0 * w, u1 - x1 * w, u2 - x2 * w, u3 - x3 * w
            t0, t1, t2, t3 = t0 * p[b], t1 * p[b], t2 * p[b], t3 * p[b]
            u0, u1, u2, u3 = u0 - t0 * q[b], u1 - t1 * q[b], u2 - t2 * q[b], u3 - t3 * q[b]
            r0[b], r1[b], r2[b], r3[b] = t0, t1, t2, t3
            r0[c], r1[c], r2[c], r3[c] = u0 * q[c], u1 * q[c], u2 * q[c], u3 * q[c]
        for b in range(a, a3 + 1):
            other = matrix[first + b, first:]
            t0, t1, t2, t3, scale = r0[b], r1[b], r2[b], r3[b], other[b]
            for k in range(b):
                v = other[k]
                t0, t1, t2, t3 = t0 - r0[k] * v, t1 - r1[k] * v, t2 - r2[k] * v, t3 - r3[k] * v
            pivot = t0 if b == a else t1 if b == a1 else t2 if b == a2 else t3
            # A direction that is lost in rounding is dropped.
            is_sound = pivot > max(4e-15 * scale, 1e-300)
            scale = math.sqrt(pivot) * (1.0 / pivot) if is_sound else 0.0  # Neither waits.
            if a1 > b:
                r1[b] = t1 * scale
            if a2 > b:
                r2[b] = t2 * scale
            if a3 > b:
                r3[b] = t3 * scale
            other[b] = scale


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


@vectorised
def add_rows(lower: Floats, weights: Floats, start: int, stop: int, n: int, out: Floats) -> None:
    """Add to the first n of `out` some rows of a matrix that is 0 above its diagonal, weighted."""
    last = stop - 1
    for k in range(start, stop, 4):  # Four at a time share a load and a store.
        k1, k2, k3 = min(k + 1, last), min(k + 2, last), min(k + 3, last)
        r0, r1, r2, r3 = lower[k], lower[k1], lower[k2], lower[k3]
        w0, w1 = weights[k], weights[k1] * (k1 > k)
        w2, w3 = weights[k2] * (k2 > k1), weights[k3] * (k3 > k2)
        for b in range(min(k + 4, n)):
            out[b] += w0 * r0[b] + w1 * r1[b] + w2 * r2[b] + w3 * r3[b]


@compiled
def invert(factor: Floats, n: int, inverse: Floats) -> None:
    """Set `inverse` to L⁻¹."""
    for a in range(n):
        row, scale = inverse[a], factor[a, a]
        for b in range(n):
            row[b] = 0.0
        add_rows(inverse, factor[a], 0, a, n, row)
        for b in range(a):
            row[b] *= -scale
        row[a] = scale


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
