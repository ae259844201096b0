"""Compiling and caching a function that only other compiled functions call."""

from types import SimpleNamespace
from typing import Any

from llvmlite.binding import parse_bitcode
from numba.core.caching import CompileResultCacheImpl
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, compile_result

from gputree.kernels.numba.disk_cache import KernelCache


class _LinkOnlyLibrary(JITCodeLibrary):
    """The function's LLVM code.

    Numba would optimise it and make machine code of it, with all that it calls, and do both again
    in every caller. This class leaves both to the outermost kernel.
    """

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    @property
    def codegen(self) -> Any:
        """Without machine code, there is no variable in which to note the function's globals."""
        return SimpleNamespace(set_env=lambda name, env: None) if self._finalized else self._codegen


class LinkOnlyCompiler(Compiler):
    def __init__(self, typing: Any, target: Any, library: Any, *others: Any) -> None:
        super().__init__(typing, target, _LinkOnlyLibrary(target.codegen(), "routine"), *others)


class _AsBitcode(CompileResultCacheImpl):
    def check_cachable(self, compiled: Any) -> bool:
        compiled.library._finalize_dynamic_globals()  # These would be addresses in this process.
        return super().check_cachable(compiled)

    def reduce(self, compiled: Any) -> tuple[Any, ...]:
        compiled.fndesc.typemap = compiled.fndesc.calltypes = None  # They cannot be pickled.
        bitcode = compiled.library._final_module.as_bitcode()
        return bitcode, compiled.fndesc, compiled.environment, compiled.signature

    def rebuild(self, context: Any, reduced: tuple[Any, ...]) -> Any:
        bitcode, description, environment, signature = reduced
        library = _LinkOnlyLibrary(context.codegen(), "routine")
        library._final_module = parse_bitcode(bitcode)
        library._finalize_final_module()
        return compile_result(
            typing_context=context.typing_context,
            target_context=context,
            entry_point=context.get_executable(library, description, environment),
            library=library,
            signature=signature,
            objectmode=False,
            fndesc=description,
            environment=environment,
        )


class RoutineCache(KernelCache):
    """Keeps the function's LLVM code, which a caller then links as if it had just been compiled."""

    _impl_class = _AsBitcode
