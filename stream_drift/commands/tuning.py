"""Sets the whole process up for a long job. The Python API shares its process, and so does none of this."""

import ctypes
import gc
import platform
import sys
from importlib import import_module
from importlib.util import find_spec, module_from_spec
from typing import Any

# They come along with scikit-learn's tree, which never calls them, and would take half a second and 60 MB to load.
_DEFERRED = ("numpy.f2py", "numpy.testing", "scipy.stats", "sklearn.neighbors")
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def tune_process() -> None:
    if platform.libc_ver()[0] == "glibc":
        # By default each freed table goes back to the kernel, and the next one is faulted in page by page.
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 256 * 2**20)
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
    sys.modules.setdefault("pandas", None)  # type: ignore[arg-type]  # to `import`, None means not installed
    for name in _DEFERRED:
        _defer(name)
    import_module("sklearn.tree")
    if sys.modules["pandas"] is None:
        del sys.modules["pandas"]
    gc.freeze()  # what is loaded by now stays, so no collection need look at it again


def _defer(name: str) -> None:
    """Run a subpackage when a name in it is first wanted. importlib's LazyLoader would run it at any `import`."""
    spec = None if name in sys.modules else find_spec(name)
    if name in sys.modules or not (spec and (loader := spec.loader)):
        return
    module = sys.modules[name] = module_from_spec(spec)

    def load(attribute: str) -> Any:
        del vars(module)["__getattr__"]
        loader.exec_module(module)
        return getattr(module, attribute)

    vars(module)["__getattr__"] = load
    parent, _, child = name.rpartition(".")
    setattr(sys.modules[parent], child, module)
