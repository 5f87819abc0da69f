"""NumPy dressed as CuPy, so that the CuPy backend's own code runs without a GPU.

Like CuPy's, its arrays refuse to mix with the host's, which catches a missing transfer.
"""

from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
from scipy import sparse


def _on_host(value):
    if type(value) is np.ndarray and value.ndim:
        raise TypeError("A host array met a device array.")
    return value.view(np.ndarray) if isinstance(value, DeviceArray) else value


def _on_device(function):
    def call(*arguments, **options):
        with np.errstate(all="ignore"):  # A GPU does not warn of overflow.
            return np.asarray(function(*map(_on_host, arguments), **options)).view(DeviceArray)

    return call


class DeviceArray(np.ndarray):
    def __array_ufunc__(self, ufunc, method, *inputs, out=None, **options):
        if out is not None:
            options["out"] = tuple(map(_on_host, out))
        return _on_device(getattr(ufunc, method))(*inputs, **options)


def _asnumpy(array):
    assert isinstance(array, DeviceArray)
    return np.array(array)


_FUNCTIONS = """arange ascontiguousarray expm1 eye logaddexp maximum minimum ones sort sqrt
    swapaxes take_along_axis tril where zeros zeros_like"""

cupy = SimpleNamespace(
    __version__="stand-in",
    asarray=lambda array: (
        array if isinstance(array, DeviceArray) else np.array(array).view(DeviceArray)
    ),
    asnumpy=_asnumpy,
    add=SimpleNamespace(at=_on_device(np.add.at)),
    concatenate=lambda arrays: np.concatenate(list(map(_on_host, arrays))).view(DeviceArray),
    stack=lambda arrays: np.stack(list(map(_on_host, arrays))).view(DeviceArray),
    linalg=SimpleNamespace(
        **{name: _on_device(getattr(np.linalg, name)) for name in ("cholesky", "inv", "solve")}
    ),
    random=SimpleNamespace(
        default_rng=lambda seed: SimpleNamespace(
            integers=_on_device(np.random.default_rng([seed, 1]).integers)
        )
    ),
    get_default_memory_pool=lambda: SimpleNamespace(free_bytes=lambda: 0),
    cuda=SimpleNamespace(
        get_current_stream=lambda: SimpleNamespace(synchronize=lambda: None),
        runtime=SimpleNamespace(
            memGetInfo=lambda: (8 * 10**9, 8 * 10**9),
            getDevice=lambda: 0,
            getDeviceProperties=lambda _: {"name": b"NumPy"},
        ),
    ),
    **{name: _on_device(getattr(np, name)) for name in _FUNCTIONS.split()},
)


class _CsrMatrix:
    def __init__(self, arrays, shape):
        self._matrix = sparse.csr_array(tuple(map(_on_host, arrays)), shape)

    def __matmul__(self, dense):
        assert dense.dtype == self._matrix.dtype
        return np.asfortranarray(self._matrix @ _on_host(dense)).view(DeviceArray)


cupyx = SimpleNamespace(
    errstate=lambda linalg: nullcontext(),
    scipy=SimpleNamespace(sparse=SimpleNamespace(csr_matrix=_CsrMatrix)),
)
MODULES = {"cupy": cupy, "cupyx": cupyx, "cupyx.scipy.sparse": cupyx.scipy.sparse}
