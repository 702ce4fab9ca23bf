"""How numba compiles and caches our code, through its private parts. Its version is bounded.

Left to itself, numba optimises each function and makes machine code of it, and then does both again
in every caller. It also compiles every branch, taken or not. That would double the first wait.
"""

import functools
import gc
import pickle
import sysconfig
import typing
from collections.abc import Callable
from typing import Any

import llvmlite
import numba
from llvmlite.binding import Linkage
from numba import _dispatcher, types
from numba.core import (
    caching,
    cgutils,
    codegen,
    compiler,
    serialize,
    sigutils,
    typed_passes,
    untyped_passes,
)
from numba.core.registry import cpu_target
from numba.core.typing import templates
from numba.extending import lower_builtin

from skensemble._runtime.cache import read_file, source_digest, write_file

Function = Callable[..., Any]

_OPTIONS = {"nopython": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_NEEDLESS_PASSES = (
    untyped_passes.InlineClosureLikes,
    untyped_passes.WithLifting,
    typed_passes.NopythonRewrites,
)
_SCALARS = {None: types.none, bool: types.boolean, int: types.int64, float: types.float64}
_entry_points: dict[Any, Function] = {}


class _Flags(compiler.Flags):
    """numba keeps a version of each built-in function per set of flags. Ours can share them."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Flags)

    def __hash__(self) -> int:
        return 0


class _Library(codegen.JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        """Leave that to the kernel's own round, which would do it all again."""
        module.data_layout = self._codegen._data_layout


class _CalleeLibrary(_Library):
    """Code that is only linked into its callers, and optimised there."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _KernelLibrary(_Library):
    """One round of optimisation. numba's other is for reference counts, and we have none."""

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:  # Private ones can shed unused arguments.
            if function.linkage == Linkage.linkonce_odr:
                function.linkage = Linkage.internal
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _Compiler(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [own for own in pipeline.passes if own[0] not in _NEEDLESS_PASSES]
        return [pipeline]

    def compile_extra(self, function: Function) -> Any:
        state = self.state
        kind = _CalleeLibrary if state.flags.no_compile else _KernelLibrary
        state.flags, state.library = (
            _Flags(state.flags),
            kind(state.targetctx.codegen(), function.__name__),
        )
        state.library.enable_object_caching()
        collects = gc.isenabled()
        gc.disable()  # Compiling makes millions of objects, and little garbage.
        try:
            return super().compile_extra(function)
        finally:
            if collects:
                gc.enable()


class _Cache(caching.NullCache):
    """numba's own misses a change to a callee's file, and cannot be shared or read-only."""

    def __init__(self, function: Function, options: dict[str, Any]) -> None:
        self.options = options  # One function can be both a kernel and linked on demand.
        self.name = f"{function.__module__}.{function.__name__}".removeprefix("skensemble.")
        self.source = source_digest(function.__module__)  # Now, as the files may be replaced.

    def _key(self, signature: Any) -> str:
        args, _ = sigutils.normalize_signature(signature)
        versions = sysconfig.get_config_var("SOABI"), numba.__version__, llvmlite.__version__
        settings = self.options, numba.config.BOUNDSCHECK, int(numba.config.OPT)
        processor = cpu_target.target_context.codegen().magic_tuple()
        return repr((self.source, str(args), versions, settings, processor))

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        content = read_file(self.name, self._key(signature))
        return content and compiler.CompileResult._rebuild(context, *pickle.loads(content))

    def save_overload(self, signature: Any, result: Any) -> None:
        assert not result.library.has_dynamic_globals  # Those are addresses in this process.
        write_file(self.name, self._key(signature), serialize.dumps(result._reduce()))


def has_feature(name: str) -> bool:
    """Whether the processor that we compile for has some instructions, by LLVM's name for them."""
    return f"+{name}" in cpu_target.target_context.codegen().magic_tuple()[2].split(",")


@functools.cache
def dispatcher_of(function: Function, **options: Any) -> Any:
    """Return what compiles a function for each signature that it is asked for, or loads it."""
    dispatcher = numba.jit(function, pipeline_class=_Compiler, **_OPTIONS, **options)
    dispatcher._cache = _Cache(function, options)
    return dispatcher


def entry_point(dispatcher: Any, args: tuple[Any, ...]) -> Function:
    """Return the compiled function itself, which checks no types."""
    key = dispatcher, _dispatcher.compute_fingerprint(args)
    if key not in _entry_points:
        _entry_points[key] = dispatcher.compile(tuple(map(dispatcher.typeof_pyval, args)))
    return _entry_points[key]


def link_into_callers(function: Function, **options: Any) -> None:
    """Let compiled code call a function, which becomes a part of each caller."""

    @functools.cache
    def compiled(*args: Any) -> Any:
        flags = compiler.Flags()
        cpu_target.options.parse_as_flags(flags, _OPTIONS | options | {"no_cpython_wrapper": True})
        flags.no_compile = True
        contexts = cpu_target.typing_context, cpu_target.target_context
        return compiler.compile_extra(*contexts, function, args, None, flags, {}, None, _Compiler)

    def call(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = compiled(*signature.args)
        context.add_linking_libs([result.library])
        return context.call_internal(builder, result.fndesc, signature, args)

    _register(function, lambda *args: compiled(*args).signature, call)


def link_on_demand(function: Function) -> None:
    """Let compiled code call a function through a pointer, which the first call asks Python for."""

    def call(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        convention, kinds = context.call_conv, (signature.return_type, signature.args)
        slot = cgutils.add_global_variable(builder.module, cgutils.voidptr_t, "address")
        slot.linkage, slot.initializer = "internal", cgutils.voidptr_t(None)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, builder.load(slot))):
            python = context.get_python_api(builder)
            gil = python.gil_ensure()
            ask = functools.partial(_address_of, function, signature)
            address = python.call(python.unserialize(python.serialize_object(ask)))
            with cgutils.if_unlikely(builder, cgutils.is_null(builder, address)):
                python.gil_release(gil)
                convention.return_exc(builder)
            builder.store(python.long_as_voidptr(address), slot)
            python.gil_release(gil)
        callee = builder.bitcast(
            builder.load(slot), convention.get_function_type(*kinds).as_pointer()
        )
        status, result = convention.call_function(builder, callee, *kinds, args)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return result

    dispatcher_of(function, no_cpython_wrapper=True)
    return_type = _numba_type(function.__annotations__["return"])
    _register(function, return_type, call)


def compile_for(function: Function, *examples: Any) -> None:
    """Compile a function that is linked on demand, for arguments of the types of these."""
    dispatcher_of(function, no_cpython_wrapper=True).compile(tuple(map(numba.typeof, examples)))


def _numba_type(annotation: Any) -> Any:
    parts = typing.get_args(annotation)
    return types.Tuple([*map(_numba_type, parts)]) if parts else _SCALARS[annotation]


def _address_of(function: Function, signature: Any) -> int:
    result = dispatcher_of(function, no_cpython_wrapper=True).get_compile_result(signature)
    return result.library.get_pointer_to_function(result.fndesc.mangled_name)


def _register(function: Function, signature_for: Function, call: Function) -> None:
    class Template(templates.AbstractTemplate):
        key = function

        def generic(self, args: Any, keywords: Any) -> Any:
            return signature_for(*map(types.unliteral, args))

    templates.infer_global(function, types.Function(Template))
    lower_builtin(function, types.VarArg(types.Any))(call)
