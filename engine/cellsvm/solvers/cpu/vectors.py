"""Writes inner tiles in LLVM's portable vector types, because numba would keep their sums in memory.

numba's cache does not notice a change to this file: delete the __pycache__ folders after making one.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config
from numba.extending import intrinsic

# Cached code has PANEL built in, so it follows the processor that numba compiles for.
_CHOSEN = vars(config)["CPU_FEATURES"]
_FEATURES = codegen.get_host_cpu_features() if _CHOSEN is None else _CHOSEN
PANEL = 64 if "+avx512f" in _FEATURES else 16  # columns of a tile: four registers, or two with AVX2
LINE = 16  # floats in a cache line
_INDEX, _INT = ir.IntType(64), ir.IntType(32)


class Writer:
    """Emits instructions. A place is an array followed by an index, or a sum of them, for each axis."""

    def __init__(self, builder: Any, lanes: int) -> None:
        self.builder, self.lanes = builder, lanes
        self.singles, self.wholes = ir.VectorType(ir.FloatType(), lanes), ir.VectorType(_INT, lanes)

    def length(self, array: Any, axis: int = 0) -> Any:
        return self.builder.extract_value(array.shape, axis)

    def sum(self, *terms: Any) -> Any:
        total = _INDEX(0)
        for term in terms:
            total = self.builder.add(total, _INDEX(term) if isinstance(term, int) else term)
        return total

    def least(self, first: Any, second: Any) -> Any:
        return self.builder.select(self.builder.icmp_signed("<", first, second), first, second)

    def _address(self, kind: Any, array: Any, *indices: Any) -> Any:
        """The last axis is contiguous."""
        *outer, last = (
            self.sum(*index) if isinstance(index, tuple) else self.sum(index) for index in indices
        )
        strides = cgutils.unpack_tuple(self.builder, array.strides)
        start = self.builder.bitcast(self.builder.gep(array.data, [last]), cgutils.voidptr_t)
        offset = self.sum(*map(self.builder.mul, outer, strides))
        return self.builder.bitcast(self.builder.gep(start, [offset]), kind.as_pointer())

    def item(self, array: Any, *indices: Any) -> Any:
        return self.builder.load(self._address(array.data.type.pointee, array, *indices))

    def spread(self, *place: Any) -> Any:
        """One float in every lane."""
        return self.in_every_lane(self.item(*place))

    def in_every_lane(self, value: Any) -> Any:
        first = self.builder.insert_element(self.singles(None), value, _INT(0))
        return self.builder.shuffle_vector(first, first, self.wholes(None))

    def whole_and_fraction(self, *place: Any) -> tuple[Any, Any]:
        """Of a float that is not negative: an index, and what is left in every lane."""
        value = self.item(*place)
        whole = self.builder.fptosi(value, _INDEX)
        return whole, self.in_every_lane(self.builder.fsub(value, self.builder.sitofp(whole, value.type)))

    def load(self, *place: Any) -> Any:
        return self.builder.load(self._address(self.singles, *place), align=4)

    def store(self, vector: Any, *place: Any) -> None:
        self.builder.store(vector, self._address(self.singles, *place), align=4)

    def add(self, vector: Any, *place: Any) -> None:
        self.store(self.builder.fadd(self.load(*place), vector), *place)

    def add_in_float64(self, vector: Any, *place: Any) -> None:
        doubles = ir.VectorType(ir.DoubleType(), self.lanes)
        address = self._address(doubles, *place)
        total = self.builder.fadd(self.builder.load(address, align=8), self.builder.fpext(vector, doubles))
        self.builder.store(total, address, align=8)

    def prefetch(self, *place: Any) -> None:
        takes = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(self.builder.module, takes, "llvm.prefetch.p0")
        for_reading_into_every_data_cache = _INT(0), _INT(3), _INT(1)
        self.builder.call(
            function, [self._address(ir.IntType(8), *place), *for_reading_into_every_data_cache]
        )

    def difference(self, left: Any, right: Any) -> Any:
        return self.builder.fsub(left, right)

    def product(self, left: Any, right: Any) -> Any:
        return self.builder.fmul(left, right)

    def call(self, name: str, *vectors: Any, is_single: bool = False) -> Any:
        """One of LLVM's intrinsics, which gives a vector like its first, or a single lane's value."""
        kind = vectors[0].type
        takes = ir.FunctionType(kind.element if is_single else kind, [kind] * len(vectors))
        name = f"llvm.{name}.v{self.lanes}{kind.element.intrinsic_name}"
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, takes, name), vectors)

    def size(self, vector: Any) -> Any:
        return self.call("fabs", vector)

    def less_product(self, vector: Any, left: Any, right: Any) -> Any:
        return self.call("fmuladd", self.negative(left), right, vector)

    def bounded(self, vector: Any, side: str, bound: Any) -> Any:
        """The vector where it is on that side of the bound, "<" or ">", and elsewhere the bound."""
        return self.builder.select(self.builder.fcmp_ordered(side, vector, bound), vector, bound)

    def rough_inverse(self, vector: Any) -> Any:
        """Within 5%, by negating the exponent's bits. Most processors divide many times more slowly."""
        bits = self.builder.sub(self.wholes(0x7EF311C7), self.builder.bitcast(vector, self.wholes))
        return self.builder.bitcast(bits, self.singles)

    def best(self, count: Any, mask: int, gains_from: Callable[[Any], Any]) -> Any:
        """The highest of `count` gains, as an integer with its index in the bits of `mask`."""
        build = self.builder
        best, index = self.variable(self.wholes(0)), self.variable(self.wholes(list(range(self.lanes))))
        with self.loop(0, count, self.lanes) as first:
            bits = build.and_(build.bitcast(gains_from(first), self.wholes), self.wholes(~mask))
            build.store(self.call("smax", self.value(best), build.or_(bits, self.value(index))), best)
            build.store(build.add(self.value(index), self.wholes(self.lanes)), index)
        return self.call("vector.reduce.smax", self.value(best), is_single=True)

    def where_unequal(self, left: Any, right: Any, vector: Any) -> Any:
        """0 in the other lanes."""
        return self.builder.select(self.builder.fcmp_unordered("!=", left, right), vector, self.singles(None))

    def negative(self, vector: Any) -> Any:
        return self.builder.fneg(vector)

    def variable(self, vector: Any) -> Any:
        """LLVM keeps it in registers."""
        variable = cgutils.alloca_once(self.builder, vector.type)
        self.builder.store(vector, variable)
        return variable

    def sums(self, count: int) -> list[Any]:
        return [self.variable(self.singles(None)) for _ in range(count)]

    def increase(self, variable: Any, vector: Any) -> None:
        self.builder.store(self.builder.fadd(self.value(variable), vector, flags=["contract"]), variable)

    def add_product(self, variable: Any, left: Any, right: Any) -> None:
        self.increase(variable, self.builder.fmul(left, right, flags=["contract"]))

    def value(self, variable: Any) -> Any:
        return self.builder.load(variable)

    @contextmanager
    def loop(self, start: Any, stop: Any, step: int = 1) -> Iterator[Any]:
        with cgutils.for_range_slice(self.builder, self.sum(start), stop, _INDEX(step)) as (index, _):
            yield index


def tile(write: Callable[..., Any], lanes: int = PANEL, returns: Any = types.void) -> Callable[..., Any]:
    """Turns a function of a Writer, arrays and numbers into one that jitted code calls with the latter."""

    def generate(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
        arguments = [
            context.make_array(kind)(context, builder, value)
            if isinstance(kind, types.Array)
            else context.cast(
                builder, value, kind, types.float32 if kind in types.real_domain else types.int64
            )
            for kind, value in zip(signature.args[0], cgutils.unpack_tuple(builder, values[0]), strict=True)
        ]
        return write(Writer(builder, lanes), *arguments)

    def declare(_: Any, *kinds: Any) -> Any:
        return returns(types.StarArgTuple.from_types(kinds)), generate

    compiled: Callable[..., Any] = intrinsic(declare)
    return compiled
