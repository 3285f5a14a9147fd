"""Make each kernel run its own copies of the functions that it calls.

Numba gives a kernel such copies, and optimises them again, which may reorder their sums. It then lets whichever copy
was loaded first stand for all, so the last bits of a result would depend on what had been compiled or loaded before.
"""

from typing import Any

from llvmlite.binding import Linkage
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

_COMPILED_PREFIX = "_ZN"  # The others are Numba's runtime.


class _SealedLibrary(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == Linkage.linkonce_odr and function.name.startswith(_COMPILED_PREFIX):
                function.linkage = Linkage.internal
        super()._optimize_final_module()


class SealingCompiler(Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _SealedLibrary(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)
