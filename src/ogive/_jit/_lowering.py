"""Short LLVM code for what kernels mostly do: index arrays, count loops and compare numbers.

Numba's general code for these is several times as long, and for `min` or `np.empty` it compiles a
whole function. The optimiser ends with the same machine code, but writing and shrinking the long
form takes most of the time. Whatever is not recognised here is left to Numba.
"""

import operator
from collections import defaultdict
from typing import Any

import numpy as np
from numba.core import cgutils, ir, types
from numba.core.lowering import Lower
from numba.core.typing import npydecl, signature
from numba.np import arrayobj

_NUMBER = (types.Integer, types.Float)


def short_signature(context: Any, function: Any, arguments: Any) -> Any:
    """The signature of a call that `ShortLowering` writes out in place, or None."""
    called = getattr(function, "typing_key", None)
    are_numbers = all(isinstance(each, _NUMBER) for each in arguments)
    if called in (min, max) and len(arguments) > 1 and are_numbers:
        common = context.unify_types(*map(types.unliteral, arguments))
        return signature(common, *[common] * len(arguments))
    if called is int and len(arguments) == 1 and isinstance(arguments[0], types.Float):
        return signature(types.intp, *arguments)
    if called is len and isinstance(arguments[0], types.Array) and arguments[0].ndim:
        return signature(types.intp, *arguments)
    if called in (np.empty, np.zeros):
        ndim = npydecl.parse_shape(arguments[0])
        dtype = npydecl.parse_dtype(arguments[1]) if len(arguments) > 1 else types.float64
        if ndim and dtype:
            return signature(types.Array(dtype, ndim, "C"), *arguments)
    return None


class ShortLowering(Lower):
    """Turns Numba's typed instructions into LLVM's. `variable`s are Numba's, `value`s LLVM's."""

    def init(self) -> None:
        super().init()
        self._borrowed = self._find_borrowed()

    def lower_assign(self, kind: Any, instruction: Any) -> Any:
        if instruction.target.name in self._borrowed:
            if isinstance(source := instruction.value, ir.Var):
                return self._cast_var(source, kind)
            if isinstance(source, ir.Arg):
                model = self.context.data_model_manager[kind]
                array, place = self.fnargs[source.index], model.get_field_position("meminfo")
                return self.builder.insert_value(array, array.type.elements[place](None), place)
        if isinstance(kind, types.Dispatcher):  # called by name: its address would bar caching
            return self.context.get_dummy_value()
        return super().lower_assign(kind, instruction)

    def lower_expr(self, kind: Any, expr: Any) -> Any:
        if expr.op in ("getitem", "static_getitem"):
            index = expr.index if expr.op == "getitem" else expr.index_var
            if self._is_plain_index(expr.value, index):
                if isinstance(kind, types.Array) and kind.layout == "C":
                    return self._view(kind, expr.value, index)
                if kind == self.typeof(expr.value.name).dtype:
                    return self.builder.load(self._locate(expr.value, index)[0])
        elif expr.op == "getiter" and self._counts_up(expr.value):
            return self._counter(kind, self.loadvar(expr.value.name))
        elif expr.op == "call" and not expr.kws and not expr.vararg:
            function, called = self.typeof(expr.func.name), self.fndesc.calltypes[expr]
            if short_signature(self.context.typing_context, function, called.args):
                value = self._call(function.typing_key, called, expr.args)
                return self.context.cast(self.builder, value, called.return_type, kind)
        return super().lower_expr(kind, expr)

    def lower_binop(self, kind: Any, expr: Any, operation: Any) -> Any:
        base, called = self.typeof(expr.lhs.name), self.fndesc.calltypes[expr]
        is_square = operation is operator.pow and self.typeof(expr.rhs.name) == types.literal(2)
        if is_square and base == called.return_type == kind == types.float64:
            return self.builder.fmul(self.loadvar(expr.lhs.name), self.loadvar(expr.lhs.name))
        return super().lower_binop(kind, expr, operation)

    def lower_setitem(self, array: Any, index: Any, variable: Any, called: Any) -> None:
        if self._is_plain_index(array, index):
            kind, parts = self.typeof(array.name), _parts(self.typeof(index.name))
            if len(parts) == kind.ndim and isinstance(parts[-1], types.Integer):
                value = self._cast_var(variable, called.args[2])
                value = self.context.cast(self.builder, value, called.args[2], kind.dtype)
                self.builder.store(value, self._locate(array, index)[0])
                return
        super().lower_setitem(array, index, variable, called)

    def storevar(self, value: Any, name: str, argidx: int | None = None) -> None:
        if name in self._singly_assigned_vars or self._holds_memory(name):
            super().storevar(value, name, argidx)
        else:
            self.builder.store(value, self.getvar(name))

    def delvar(self, name: str) -> None:
        if self._holds_memory(name):
            super().delvar(name)

    def _holds_memory(self, name: str) -> bool:
        model = self.context.data_model_manager[self.typeof(name)]
        return name not in self._borrowed and model.contains_nrt_meminfo()

    def _find_borrowed(self) -> set[str]:
        """The names of the arrays passed in, and of views of them, if none can outlive the call.

        The caller keeps their memory alive, so they get no owner and no references are counted.
        """
        given = [part for kind in self.fndesc.argtypes for part in _parts(kind)]
        exits = _parts(self.fndesc.restype) + [k for k in given if not isinstance(k, types.Array)]
        if not all(isinstance(kind, (*_NUMBER, types.Boolean, types.NoneType)) for kind in exits):
            return set()
        borrowed: set[str] = set()

        def borrows(name: str, source: Any) -> bool:
            if isinstance(source, ir.Arg):
                return self.typeof(name) == self.fndesc.argtypes[source.index]
            if getattr(source, "op", "") in ("getitem", "static_getitem"):
                index = source.index if source.op == "getitem" else source.index_var
                return source.value.name in borrowed and self._is_plain_index(source.value, index)
            return isinstance(source, ir.Var) and source.name in borrowed

        sources = defaultdict(list)
        for _, block in sorted(self.blocks.items()):
            for assignment in block.find_insts(ir.Assign):
                sources[assignment.target.name].append(assignment.value)
        for name, values in sources.items():
            if isinstance(self.typeof(name), types.Array) and all(borrows(name, v) for v in values):
                borrowed.add(name)
        return borrowed

    def _call(self, function: Any, called: Any, variables: Any) -> Any:
        context, builder, kind = self.context, self.builder, called.return_type
        if function is len:
            return self._field(variables[0], "shape", 0)
        if function in (np.empty, np.zeros):
            shape = [context.cast(builder, v, k, types.intp) for k, v in self._unpack(variables[0])]
            array = arrayobj._empty_nd_impl(context, builder, kind, shape)
            if function is np.zeros:
                cgutils.memset(builder, array.data, builder.mul(array.itemsize, array.nitems), 0)
            return array._getvalue()
        best, *others = (self._cast_var(variable, kind) for variable in variables)  # all of `int`
        comparison = operator.lt if function is min else operator.gt
        for value in others:
            beats = context.get_function(comparison, signature(types.boolean, kind, kind))
            best = builder.select(beats(builder, (value, best)), value, best)
        return best

    def _counts_up(self, variable: Any) -> bool:
        """Whether it is a `range` that was given no step."""
        made, *others = self.func_ir._definitions[variable.name]
        if others or getattr(made, "op", "") != "call" or made.vararg or len(made.args) > 2:
            return False
        return getattr(self.typeof(made.func.name), "typing_key", None) is range

    def _counter(self, kind: Any, span: Any) -> Any:
        builder = self.builder
        start, stop = builder.extract_value(span, 0), builder.extract_value(span, 1)
        counter = self.context.make_helper(builder, kind)
        counter.iter, counter.step = cgutils.alloca_once_value(builder, start), start.type(1)
        counter.count = cgutils.alloca_once_value(builder, builder.sub(stop, start))
        return counter._getvalue()

    def _is_plain_index(self, array: Any, index: Any) -> bool:
        """Whether contiguous numbers are indexed by integers, the last of which may be `a:b`."""
        kind = self.typeof(array.name)
        if index is None or self.context.enable_boundscheck or not isinstance(kind, types.Array):
            return False
        parts = _parts(self.typeof(index.name))
        integers = parts[:-1] if parts[-1:] == [types.slice2_type] else parts
        is_plain = kind.layout == "C" and kind.aligned and isinstance(kind.dtype, _NUMBER)
        return is_plain and bool(parts) and all(isinstance(i, types.Integer) for i in integers)

    def _locate(self, array: Any, index: Any) -> tuple[Any, list[Any]]:
        """The address and the shape of `array[index]`."""
        builder, parts, offset, shape = self.builder, self._unpack(index), None, []
        for axis in range(self.typeof(array.name).ndim):
            size = self._field(array, "shape", axis)
            if axis >= len(parts):
                first = size.type(0)
                shape.append(size)
            elif isinstance(kind := parts[axis][0], types.Integer):
                first = self.context.cast(builder, parts[axis][1], kind, types.intp)
                first = self._wrapped(first, size) if kind.signed else first
            else:
                start, stop = (builder.extract_value(parts[axis][1], end) for end in (0, 1))
                first = self._clipped(self._wrapped(start, size), size.type(0), size)
                last = self._clipped(self._wrapped(stop, size), first, size)
                shape.append(builder.sub(last, first))
            offset = builder.add(builder.mul(offset, size), first) if axis else first
        return builder.gep(self._field(array, "data"), [offset]), shape

    def _view(self, kind: Any, array: Any, index: Any) -> Any:
        builder, model = self.builder, self.context.data_model_manager[kind]
        data, shape = self._locate(array, index)
        dropped, count = self.typeof(array.name).ndim - kind.ndim, shape[0]
        for size in shape[1:]:
            count = builder.mul(count, size, flags=["nsw"])
        strides = [self._field(array, "strides", dropped + axis) for axis in range(kind.ndim)]
        fields = {name: self._field(array, name) for name in ("meminfo", "parent", "itemsize")}
        fields |= {"data": data, "nitems": count, "shape": cgutils.pack_array(builder, shape)}
        fields["strides"] = cgutils.pack_array(builder, strides)
        view = model.get_value_type()(None)
        for name, value in fields.items():
            view = builder.insert_value(view, value, model.get_field_position(name))
        if array.name not in self._borrowed:
            self.incref(kind, view)
        return view

    def _field(self, array: Any, name: str, *axis: int) -> Any:
        place = self.context.data_model_manager[self.typeof(array.name)].get_field_position(name)
        return self.builder.extract_value(self.loadvar(array.name), [place, *axis])

    def _unpack(self, variable: Any) -> list[tuple[Any, Any]]:
        """The type and value of each member of a tuple, or of the one thing that it is."""
        kind, value = self.typeof(variable.name), self.loadvar(variable.name)
        if isinstance(kind, types.BaseTuple):
            return list(zip(kind, cgutils.unpack_tuple(self.builder, value), strict=True))
        return [(kind, value)]

    def _wrapped(self, index: Any, size: Any) -> Any:
        is_negative = self.builder.icmp_signed("<", index, size.type(0))
        return self.builder.select(is_negative, self.builder.add(index, size), index)

    def _clipped(self, value: Any, least: Any, most: Any) -> Any:
        value = self.builder.select(self.builder.icmp_signed(">", value, most), most, value)
        return self.builder.select(self.builder.icmp_signed("<", value, least), least, value)


def _parts(kind: Any) -> list[Any]:
    return list(kind) if isinstance(kind, types.BaseTuple) else [kind]
