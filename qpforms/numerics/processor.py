"""What the processor that numba compiles for can do."""

import platform

from numba.core import config
from numba.core.codegen import get_host_cpu_features

_CHOSEN: str | None = getattr(config, "CPU_FEATURES", None)
_FEATURES = (get_host_cpu_features() if _CHOSEN is None else _CHOSEN).split(",")
_IS_X86 = platform.machine().lower() in ("x86_64", "amd64", "i386", "i686", "x86")

# Without the instruction, a fused multiply-add is a library call that is 100 times slower.
HAS_FMA = not _IS_X86 or "+fma" in _FEATURES
REGISTER_BYTES = 64 if "+avx512f" in _FEATURES else 32 if "+avx" in _FEATURES else 16
