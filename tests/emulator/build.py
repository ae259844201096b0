"""Turn CUDA C++ into a library for this processor, with g++, cached on disk by its sources."""

import ctypes
import hashlib
import os
import re
import subprocess
import tempfile
from functools import cache
from pathlib import Path

_NATIVE = Path(__file__).parent / "native"
_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gputree-emulator"
_COMMON = ("-std=c++17", "-fPIC", "-fno-plt", "-fno-exceptions", "-fcf-protection=none", "-w")
_KERNEL = (
    *(
        "-O1",
        "-gdwarf-4",
        "-g1",
        "-fconcepts",
        "-fwrapv",
        "-ffp-contract=off",
        "-fno-strict-aliasing",
    ),
    *("-nostdinc", "-fno-gnu-unique", "-fno-semantic-interposition", "-fno-threadsafe-statics"),
    *("-Wno-narrowing", "-mpopcnt", "-msse4.1", f"-I{_NATIVE}"),
)
_SANITIZERS = (
    "-fsanitize=thread,alignment,bounds,integer-divide-by-zero,shift-exponent,float-cast-overflow",
    "-fno-sanitize-recover=all",
    "--param=tsan-instrument-func-entry-exit=0",
)
_PREDEFINED = ("-D__CUDACC__", "-D__CUDACC_RTC__", "-D__CUDA_ARCH__=900")

_SHARED = re.compile(r"(?:\b(extern|static|volatile)\s+)?\b__shared__\b([^;]*);")
_KERNEL_HEAD = re.compile(r"(?<=[;{}])([^;{}]*\b__global__\b[^;{}]*)\{")
_BOUNDS = re.compile(r"__launch_bounds__\s*(\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\))")


class CompileException(Exception):
    """g++ refused the source."""


def _gxx(*arguments, text=None):
    done = subprocess.run(["g++", *map(str, arguments)], input=text, capture_output=True, text=True)
    if done.returncode:
        raise CompileException(done.stderr)
    return done.stdout


@cache
def _toolchain():
    files = (Path(__file__), *sorted(_NATIVE.iterdir()))
    return _gxx("--version") + "".join(file.read_text() for file in files)


def _cached(key, make):
    """The library for ``key``. One process builds it, and renames the whole file."""
    path = _CACHE / f"{hashlib.sha256((_toolchain() + key).encode()).hexdigest()[:32]}.so"
    if not path.exists():
        _CACHE.mkdir(parents=True, exist_ok=True)
        with path.with_suffix(".lock").open("w") as lock:
            import fcntl  # Windows lacks it.

            fcntl.flock(lock, fcntl.LOCK_EX)  # so that the processes of pytest -n build it once
            if not path.exists():
                with tempfile.TemporaryDirectory(dir=_CACHE) as folder:
                    built = Path(folder, path.name)
                    make(built)
                    built.replace(path)
    return path


@cache
def engine():
    """The scheduler and checker. PyDLL keeps the GIL, so that launches never overlap."""
    flags = ("-O2", "-shared", "-fno-semantic-interposition", "-Wl,-Bsymbolic", *_COMMON)
    sources = sorted(_NATIVE.glob("*.cpp"))
    path = _cached("", lambda out: _gxx(*flags, f"-Wl,-soname,{out.name}", *sources, "-o", out))
    library = ctypes.PyDLL(path)
    library.emu_arena.restype = library.emu_states.restype = ctypes.c_void_p
    library.emu_allocate.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_bool
    library.emu_free.argtypes = ctypes.c_void_p, ctypes.c_size_t
    library.emu_launch.restype = ctypes.c_char_p
    return library


@cache
def kernels(source, templates, checked):
    """The library of a CUDA source, with entry points for its kernels and these instances."""

    def make(out):
        plain = _gxx("-E", "-nostdinc", *_COMMON, *_PREDEFINED, "-xc++", "-", text=source)
        text = "\n".join(
            ['#include "cuda.h"', '#include "cuda_math.h"', _SHARED.sub(_place_shared, plain)]
        )
        text += '\n#include "entry.h"\n' + _entries(plain, templates)
        objects = out.with_suffix(".o")
        flags = (*_COMMON, *_KERNEL, *(_SANITIZERS if checked else ()))
        _gxx(*flags, "-c", "-xc++", "-", "-o", objects, text=text)
        _gxx("-shared", "-Wl,-Bsymbolic,--no-undefined", objects, engine()._name, "-o", out)

    engine()
    return ctypes.PyDLL(_cached(repr((source, templates, checked)), make))


def entry_id(name):
    return name.encode().hex()


def _place_shared(match):
    """Rewrite a ``__shared__`` declaration as references into the engine's shared memory."""
    storage, declaration = match.groups()
    holder = f"EmuShared{match.start()}"
    if storage == "volatile":
        declaration = f"volatile {declaration}"
    bare = declaration
    nested = 1
    while nested:
        bare, nested = re.subn(r"\[[^\[\]]*\]|\([^()]*\)", " ", bare)
    nested = 1
    while nested:
        bare, nested = re.subn(r"<[^<>]*>", " ", bare)
    sized = re.sub(r"\[\s*\]", "[1]", declaration)
    text = f"struct {holder} {{ {sized}; }};"
    for name in re.findall(r"(\w+)\s*(?:,|$)", bare):
        member = f"{holder}::{name}"
        if storage == "extern":
            text += f" auto* const {name} = (decltype(+{member}))emu::dynamic_shared();"
        else:
            place = f"({{ static char id; emu::static_shared(&id, sizeof({member})); }})"
            text += f" auto& {name} = *(decltype({member})*){place};"
    return text


def _entries(plain, templates):
    """Entry points, and the most threads that ``__launch_bounds__`` allows each kernel."""
    lines = [f"EMU_ENTRY({entry_id(name)}, {name})" for name in templates]
    for head in _KERNEL_HEAD.findall(";" + re.sub(r"(?m)^#.*", "", plain)):
        if re.search(r"\btemplate\b", head):
            continue
        name = re.search(r"(\w+)\s*\(", _BOUNDS.sub("", head))[1]
        lines.append(f"EMU_ENTRY({entry_id(name)}, {name})")
        if bounds := _BOUNDS.search(head):
            first = f"[](int threads, auto...) {{ return threads; }}{bounds[1]}"
            lines.append(f'extern "C" int emu_bound_{entry_id(name)}() {{ return {first}; }}')
    return "\n".join(lines)


def source_lines(library, address):
    """Where an instruction comes from, innermost first, as ``file:line``."""
    info = (ctypes.c_void_p * 4)()  # Dl_info, whose second field is the library's base
    ctypes.CDLL(None).dladdr(ctypes.c_void_p(address), info)
    command = ["addr2line", "--inlines", "--basenames", "-e", library._name]
    found = subprocess.check_output([*command, hex(address - 1 - info[1])], text=True)
    return re.findall(r"\S+\.cuh?:\d+", found)
