"""Numba's compiler, without the work that it would repeat or that these kernels do not need."""

from collections.abc import Callable
from types import CodeType, SimpleNamespace
from typing import Any, ClassVar, TypeVar

import numba
from llvmlite import binding
from numba.core.codegen import JITCodeLibrary, JITCPUCodegen
from numba.core.compiler import Compiler
from numba.core.typed_passes import IRLegalization, NopythonRewrites
from numba.core.untyped_passes import InlineClosureLikes

from gputree.kernels.numba.shortcuts import replacing, taking_shortcuts

_HAS_NEW_PASS_MANAGER = numba.version_info.short >= (0, 62)
_Function = TypeVar("_Function", bound=Callable[..., Any])
_lightly_optimised: set[Callable[..., Any]] = set()


def lightly_optimised(function: _Function) -> _Function:
    """Put it under ``@kernel`` or ``@unit`` if vector instructions and unrolled loops gain nothing.

    LLVM then takes half as long over the function, and all that is linked into it.
    """
    _lightly_optimised.add(function)
    return function


class KernelCompiler(Compiler):
    """Only the outermost function becomes machine code. All that it calls is linked into it."""

    _is_nested: ClassVar[bool] = False

    def define_pipelines(self) -> list[Any]:
        (pipeline,) = super().define_pipelines()
        constants = self.state.func_id.code.co_consts
        is_needed = {
            InlineClosureLikes: any(isinstance(c, CodeType) for c in constants),  # nested functions
            IRLegalization: self.state.flags.nrt,  # It marks where a counted reference ends.
            NopythonRewrites: False,  # It fuses operations on whole arrays, and kernels are loops.
        }
        pipeline.passes = [step for step in pipeline.passes if is_needed.get(step[0], True)]
        return [pipeline]

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        if self._is_nested:
            return super().compile_extra(function)
        self.state.library = _Library(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        self.state.library.is_light = function in _lightly_optimised
        with (
            replacing(KernelCompiler, "_is_nested", True),
            replacing(JITCPUCodegen, "_library_class", _LinkOnlyLibrary),
            taking_shortcuts(),
        ):
            return super().compile_extra(function)


class _Library(JITCodeLibrary):
    """The LLVM code of one function."""

    is_light = False

    def _optimize_final_module(self) -> None:
        if not (self.is_light and _HAS_NEW_PASS_MANAGER):
            super()._optimize_final_module()
            return
        tuning = binding.create_pipeline_tuning_options(speed_level=min(numba.config.OPT, 2))
        tuning.loop_vectorization = tuning.loop_interleaving = tuning.loop_unrolling = False
        builder = binding.create_pass_builder(self._codegen._tm, tuning)
        passes = builder.getModulePassManager()
        passes.add_refprune_pass()
        passes.run(self._final_module, builder)

    def _optimize_functions(self, module: Any) -> None:
        """Only tidy it. Numba would run most of the final optimisation here as well."""
        if not _HAS_NEW_PASS_MANAGER:
            super()._optimize_functions(module)
            return
        module.data_layout = self._codegen._data_layout
        passes = binding.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_dead_code_elimination_pass()
        passes.add_simplify_cfg_pass()
        passes.run(module, self._codegen._pass_builder())


class _LinkOnlyLibrary(_Library):
    """The code of a function that another calls, be it a routine or Numba's ``np.empty``.

    Numba would link in all that it calls, optimise the whole and make machine code of it, and do
    all three again in every caller. This class leaves them to the outermost function.
    """

    def finalize(self) -> None:
        self._finalized = True

    def _get_module_for_linking(self) -> Any:
        callees_first: dict[Any, Any] = {}

        def visit(library: Any) -> None:
            if library not in callees_first:
                if isinstance(library, _LinkOnlyLibrary):
                    for callee in library._linking_libraries:
                        visit(callee)
                callees_first[library] = JITCodeLibrary._get_module_for_linking(library)

        visit(self)
        # The linker takes only the functions that are already called, so callers must come first.
        own, *others = reversed(callees_first.values())
        module = own.clone()
        for other in others:
            module.link_in(other, preserve=True)
        return module

    @property
    def codegen(self) -> Any:
        """Without machine code, there is no variable in which to note the function's globals."""
        return SimpleNamespace(set_env=lambda name, env: None) if self._finalized else self._codegen
