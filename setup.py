"""Builds the one kernel source for each precision and instruction set."""

import os
import platform
import sys
import tempfile
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

NATIVE = Path("fastmeda/_native")
GENERATED = Path("build/generated")
AVX2 = ["-mavx2", "-mfma", "-mbmi"]
LEVELS: dict[str, list[str]] = {"baseline": []}
if platform.machine() in ("x86_64", "AMD64"):
    LEVELS["avx2"] = AVX2
    LEVELS["avx512"] = [*AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl", "-mprefer-vector-width=512"]
FLAGS = [
    "-O3",
    "-g0",
    "-ffp-contract=fast",
    "-fno-math-errno",
    "-fno-strict-aliasing",
    "-Wno-unused-function",
    # Register tiles exist only once their helpers are inlined with constant sizes.
    "-DCYTHON_INLINE=inline __attribute__((always_inline))",
]


def kernel_module(bits: int, level: str) -> Extension:
    name = f"float{bits}_{level}"
    stub = GENERATED / f"{name}.pyx"
    if not stub.exists():
        GENERATED.mkdir(parents=True, exist_ok=True)
        stub.write_text(f'include "float{bits}.pxi"\n')
    return Extension(
        f"fastmeda._native.{name}",
        [str(stub)],
        include_dirs=[str(NATIVE)],
        depends=[str(header) for header in sorted(NATIVE.glob("*.h"))],
        define_macros=[("FASTMEDA_BITS", str(bits))],
        extra_compile_args=FLAGS + LEVELS[level] + os.environ.get("FASTMEDA_CFLAGS", "").split(),
    )


class BuildWithOpenMP(build_ext):
    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = self.parallel or os.cpu_count()

    def build_extensions(self) -> None:
        compiling, linking = (
            (["-Xpreprocessor", "-fopenmp"], ["-lomp"]) if sys.platform == "darwin" else (["-fopenmp"],) * 2
        )
        if os.environ.get("FASTMEDA_OPENMP") != "0" and self.builds_with(compiling, linking):
            for extension in self.extensions:
                extension.extra_compile_args = extension.extra_compile_args + compiling
                extension.extra_link_args = extension.extra_link_args + linking
        else:
            self.warn("building without OpenMP: images are still encoded in parallel, but solvers use one core")
        super().build_extensions()

    def builds_with(self, compiling: list[str], linking: list[str]) -> bool:
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "check.c")
            source.write_text("#include <omp.h>\nint main(void) { return !omp_get_max_threads(); }\n")
            try:
                objects = self.compiler.compile([str(source)], folder, extra_postargs=compiling)
                self.compiler.link_executable(objects, "check", folder, extra_postargs=linking)
            except (CompileError, LinkError):
                return False
        return True


extensions = [kernel_module(bits, level) for bits in (32, 64) for level in LEVELS]
extensions.append(Extension("fastmeda._native.probe", [str(NATIVE / "probe.pyx")]))
setup(
    ext_modules=cythonize(
        extensions,
        include_path=[str(NATIVE)],
        compiler_directives={
            "language_level": 3,
            "boundscheck": False,
            "wraparound": False,
            "cdivision": True,
            "initializedcheck": False,
            "auto_pickle": False,
        },
    ),
    cmdclass={"build_ext": BuildWithOpenMP},
)
