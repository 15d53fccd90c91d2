"""Load each CUDA library that hpcgal calls, which needs no driver. All must have come with the installed extra."""

import sys
from pathlib import Path

import cupy
from cuda import pathfinder
from cupy.cuda import cub, cublas, nvrtc, thrust  # noqa: F401  CuPy's sums, matrix products and sorts

# The runtime; CuPy's compiler; numba-cuda's compiler and linker; matrix products.
LIBRARIES = ("cudart", "nvrtc", "nvvm", "nvJitLink", "cublas", "cublasLt")
# What CuPy includes when it compiles an array operation or a reduction.
HEADERS = ("cupy/complex.cuh", "cupy/carray.cuh", "cupy/atomics.cuh", "cuda_fp16.h", "cub/block/block_reduce.cuh")

found = {name: pathfinder.load_nvidia_dynamic_lib(name).abs_path for name in LIBRARIES}
found |= {f"{name} headers": pathfinder.find_nvidia_header_directory(name) for name in ("cudart", "cccl")}
found["libdevice"] = pathfinder.find_bitcode_lib("device")
for name, path in found.items():
    if not (path and Path(path).is_relative_to(sys.prefix)):
        sys.exit(f"{name} did not come with the extra: found {path}")

own = Path(cupy.__file__).parent / "_core/include"
folders = [own, *(own / "cupy/_cccl").iterdir(), found["cudart headers"]]
program = nvrtc.createProgram("".join(f"#include <{header}>\n" for header in HEADERS), "headers.cu", [], [])
options = ["--std=c++17", "--device-as-default-execution-space", "-arch=sm_80"]
try:
    nvrtc.compileProgram(program, [*options, *(f"-I{folder}" for folder in folders)])
except nvrtc.NVRTCError:
    sys.exit(nvrtc.getProgramLog(program))
print("Loaded", ", ".join(found))
