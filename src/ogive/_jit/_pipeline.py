"""Numba's compiler, less the work that plain loops over arrays do not need.

It skips passes and repeated searches, and writes no code of its own. It builds on Numba's
internals: if they change so that it fails, Numba's own compiler takes over.
"""

import copy
import gc
import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite.binding import create_pass_builder, create_pipeline_tuning_options, llvm_version_info
from numba.core import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import register_pass
from numba.core.typed_passes import NativeLowering, NopythonRewrites
from numba.core.untyped_passes import InlineClosureLikes

_READS = {"getitem", "static_getitem", "getiter", "iternext", "exhaust_iter"}
_signatures: dict[Any, Any] = {}


class QuickCompiler(CompilerBase):
    """Gives Numba's results in about two thirds of its time."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._arguments = arguments

    def compile_extra(self, function: Any) -> Any:
        with _no_garbage_collection():
            try:
                return super().compile_extra(function)
            except Exception:
                return Compiler(*self._arguments).compile_extra(function)

    def define_pipelines(self) -> list[Any]:
        state = self.state
        state.typingctx = _remembering(state.typingctx)
        kind = _LinkedLibrary if state.flags.no_cpython_wrapper else _Library
        state.library = kind(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        has_closures = any(map(inspect.iscode, state.func_id.code.co_consts))
        manager = DefaultPassBuilder.define_nopython_pipeline(state)
        ours = {NopythonRewrites: _FusingPass, NativeLowering: _LoweringPass}
        manager.passes = [
            (ours.get(step, step), description)
            for step, description in manager.passes
            if has_closures or step is not InlineClosureLikes
        ]
        manager.finalize()
        return [manager]


@register_pass(mutates_CFG=True, analysis_only=False)
class _FusingPass(NopythonRewrites):
    """Fuses array expressions, but searches only a function that does arithmetic on arrays."""

    _name = "ogive_fusing"

    def run_pass(self, state: Any) -> bool:
        operations = (c for e, c in state.calltypes.items() if getattr(e, "op", "") == "binop")
        has_arrays = any(isinstance(call.return_type, types.Array) for call in operations)
        return has_arrays and super().run_pass(state)


@register_pass(mutates_CFG=True, analysis_only=False)
class _LoweringPass(NativeLowering):
    """Counts no references in a function that only looks into the arrays that it was given."""

    _name = "ogive_lowering"

    def run_pass(self, state: Any) -> bool:
        def holds_array(kind: Any) -> bool:
            return state.targetctx.data_model_manager[kind].contains_nrt_meminfo()

        def may_allocate(operation: Any, call: Any) -> bool:
            if getattr(operation, "op", "") in _READS:  # a view, unless an array is the index
                return any(map(holds_array, call.args[1:]))
            return holds_array(call.return_type)

        made = (
            may_allocate(operation, call) for operation, call in state.calltypes.items() if call
        )
        if not holds_array(state.return_type) and not any(made):
            state.targetctx = state.targetctx.subtarget(enable_nrt=False)
            state.library.counts_references = False
        return super().run_pass(state)


class _Library(JITCodeLibrary):
    """Optimised once as a whole, and not function by function first."""

    counts_references = True

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        if llvm_version_info < (20,):  # llvmlite gave these attributes to the return value
            return
        for function in module.functions:
            if function.name.startswith("_ZN7cpython"):  # long, and only unpacks the arguments
                function.add_function_attribute("noinline")
                function.add_function_attribute("optnone")

    def _optimize_final_module(self) -> None:
        # Or the first copy of a callee to be loaded would serve every kernel.
        _relink(self._final_module, "internal", "linkonce_odr")
        if self.counts_references:  # Numba has passes of its own to prune the counting
            super()._optimize_final_module()
            return
        tuning = create_pipeline_tuning_options(speed_level=2)
        builder = create_pass_builder(self._codegen._tm, tuning)
        builder.getModulePassManager().run(self._final_module, builder)


class _LinkedLibrary(_Library):
    """Left as it is for its callers to optimise, with no machine code of its own."""

    def _optimize_final_module(self) -> None:
        self._shared_module = self._final_module.clone()
        _relink(self._shared_module, "linkonce_odr", "external")
        _relink(self._final_module, "available_externally", "external", "linkonce_odr")


def _relink(module: Any, new: str, *old: str) -> None:
    for function in module.functions:
        if not function.is_declaration and function.linkage.name in old:
            function.linkage = new


def _remembering(context: Any) -> Any:
    """A typing context that searches the overloads of an operation only once for given types."""

    def resolve(function: Any, arguments: Any, keywords: Any) -> Any:
        is_kernel = isinstance(function, types.Dispatcher)
        if keywords or is_kernel or not all(isinstance(each, types.Type) for each in arguments):
            return context.resolve_function_type(function, arguments, keywords)
        if (key := (function, *arguments)) not in _signatures:
            _signatures[key] = context.resolve_function_type(function, arguments, keywords)
        return _signatures[key]

    remembering = copy.copy(context)
    remembering.resolve_function_type = resolve
    return remembering


@contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """Compiling makes millions of objects, and each collection would go through them again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
