"""The product of two small matrices, kept in vector registers.

LLVM does not find this from nested loops, and BLAS spends most of so short a call on setting up.
"""

from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

LANES, ROWS = 16, 4  # The size of the tile of the result that is summed at a time


@intrinsic  # type: ignore[untyped-decorator]
def multiply(_: Any, left: Any, right: Any, out: Any) -> Any:
    """out[i, j] = Σ_k left[i, k] · right[k, j], in the precision of `left` and `out`.

    The rows of `right` and `out` are contiguous, and a multiple of LANES long.
    """

    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        kinds, index = signature.args, cgutils.intp_t
        arrays = [context.make_array(k)(context, builder, a) for k, a in zip(kinds, arguments)]
        lanes = [ir.VectorType(context.get_value_type(kind.dtype), LANES) for kind in kinds]
        rows, depth = cgutils.unpack_tuple(builder, arrays[0].shape)
        width, last = builder.extract_value(arrays[2].shape, 1), builder.sub(rows, index(1))
        sums = [cgutils.alloca_once(builder, lanes[2]) for _ in range(ROWS)]
        first_lane = ir.VectorType(ir.IntType(32), LANES)(None)

        def place(which: int, *at: Any) -> Any:
            return cgutils.get_item_pointer(context, builder, kinds[which], arrays[which], at)

        with (
            cgutils.for_range_slice(builder, index(0), rows, index(ROWS)) as (top, _),
            cgutils.for_range_slice(builder, index(0), width, index(LANES)) as (j, _),
        ):
            tile = [builder.add(top, index(r)) for r in range(ROWS)]  # The last row may repeat.
            tile = [builder.select(builder.icmp_signed("<", i, rows), i, last) for i in tile]
            for total in sums:
                builder.store(lanes[2](None), total)
            with cgutils.for_range(builder, depth) as k:
                line = builder.load(place(1, k.index, j), align=1, typ=lanes[1])
                line = builder.fpext(line, lanes[2]) if lanes[1] != lanes[2] else line
                for i, total in zip(tile, sums):
                    factor = builder.load(place(0, i, k.index))
                    factor = builder.insert_element(lanes[2](None), factor, index(0))
                    factor = builder.shuffle_vector(factor, factor, first_lane)
                    product = builder.fmul(factor, line, flags=["contract"])
                    builder.store(
                        builder.fadd(builder.load(total), product, flags=["contract"]), total
                    )
            for i, total in zip(tile, sums):
                into = builder.bitcast(place(2, i, j), lanes[2].as_pointer())
                builder.store(builder.load(total), into, align=1)

    return numba.void(left, right, out), write


vars(multiply)["cache_key"] = lambda: (LANES, ROWS, multiply.__wrapped__.__code__.co_code)
