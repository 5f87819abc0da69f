"""NumPy dressed as CuPy, so that the CuPy backend's own code runs without a GPU.

It offers only calls that have been checked against the source of CuPy 14.2, and refuses what
they refuse there. Read a new call's source before you add it.
"""

from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from scipy import linalg, sparse

_UFUNCS = """absolute add bitwise_and bitwise_or bitwise_xor divide expm1 floor_divide greater
    invert left_shift less less_equal logaddexp maximum minimum multiply negative power remainder
    right_shift sqrt subtract matmul"""
_FUNCTIONS = """arange argsort ascontiguousarray concatenate cumsum expm1 eye full log1p
    logaddexp maximum minimum ones ones_like pad searchsorted sort sqrt stack swapaxes
    take_along_axis tile tri where zeros zeros_like"""
_METHODS = "argmax astype clip copy cumsum diagonal max min reshape sum view"
_PROPERTIES = "dtype flags nbytes ndim shape size"


def _unwrapped(value):
    if isinstance(value, tuple | list):
        return type(value)(map(_unwrapped, value))
    if isinstance(value, np.ndarray):
        raise TypeError("A host array met a device array.")
    return value.numbers if isinstance(value, DeviceArray) else value


def perform(name, function, *arguments, **options):
    """All work of the device goes through here, so that it can be counted."""
    return function(*arguments, **options)


def _on_device(function, name=None):
    def call(*arguments, **options):
        options = {name: _unwrapped(one) for name, one in options.items()}
        with np.errstate(all="ignore"):  # A GPU does not warn of overflow.
            try:
                found = perform(
                    name or function.__name__, function, *_unwrapped(arguments), **options
                )
            except MemoryError:
                raise MemoryError("Out of memory allocating too many bytes.") from None
        return DeviceArray(found)

    return call


class DeviceArray(NDArrayOperatorsMixin):
    def __init__(self, numbers):
        self.numbers = np.asarray(numbers)

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        assert method == "__call__"
        assert ufunc.__name__ in _UFUNCS.split(), ufunc
        return _on_device(ufunc)(*inputs, **options)

    def __getattr__(self, name):
        if name in _PROPERTIES.split():
            return getattr(self.numbers, name)
        if name in _METHODS.split():
            return lambda *given, **options: _on_device(getattr(np.ndarray, name))(
                self, *given, **options
            )
        raise AttributeError(name)

    def __bool__(self):
        raise TypeError("This would wait for the device.")

    def __len__(self):
        return len(self.numbers)

    def __getitem__(self, places):
        return _on_device(np.ndarray.__getitem__)(self, places)

    def __setitem__(self, places, values):
        _on_device(np.ndarray.__setitem__)(self, places, values)

    @property
    def T(self):
        return DeviceArray(self.numbers.T)

    @property
    def data(self):
        return SimpleNamespace(ptr=self.numbers.ctypes.data, device_id=0)

    def set(self, array):
        assert isinstance(array, np.ndarray)
        assert (array.dtype, array.shape) == (self.dtype, self.shape)
        perform("upload", np.copyto, self.numbers, array)

    def partition(self, kth, axis):
        assert type(kth) is int  # CuPy would iterate over one of NumPy's integers.
        assert self.flags.c_contiguous
        _on_device(np.ndarray.partition)(self, kth, axis)


class _CsrMatrix:
    def __init__(self, arrays, shape):
        self.matrix = perform("csr_matrix", sparse.csr_array, _unwrapped(arrays), shape)
        assert self.matrix.dtype in (np.float32, np.float64)

    def sum_duplicates(self):
        perform("sum_duplicates", self.matrix.sum_duplicates)


def empty(shape, dtype):
    """Fill it with what a result that was never written cannot be mistaken for."""
    kind = np.dtype(dtype).kind
    return np.full(shape, np.nan if kind in "fb" else np.iinfo(dtype).max, dtype)


def asnumpy(array, out=None):
    found = perform("download", np.array, array.numbers, order="C")
    if out is None:
        return found
    assert (out.dtype, out.shape, out.flags.c_contiguous) == (array.dtype, array.shape, True)
    out[...] = found
    return out


def spmm(left, right, transb=False):
    assert left.matrix.has_canonical_format
    assert right.flags.f_contiguous
    assert right.dtype == left.matrix.dtype  # CuPy would convert a copy.
    return np.asfortranarray(left.matrix @ (right.T if transb else right))


def syrk(trans, left, out, alpha, beta, lower):
    assert (trans, lower, left.dtype) == ("N", True, out.dtype)
    assert left.flags.c_contiguous
    assert out.flags.c_contiguous
    np.copyto(out, alpha * (left @ left.T) + beta * out, where=np.tri(len(out), dtype=bool))
    return out


pool = SimpleNamespace(free_bytes=lambda: 0, used_bytes=lambda: 0, get_limit=lambda: 0)
cupy = SimpleNamespace(
    __version__="stand-in",
    ndarray=DeviceArray,
    empty=_on_device(empty),
    asnumpy=asnumpy,
    add=SimpleNamespace(at=_on_device(np.add.at, "add.at")),
    cublas=SimpleNamespace(syrk=_on_device(syrk)),
    linalg=SimpleNamespace(
        **{name: _on_device(getattr(np.linalg, name)) for name in ("cholesky", "solve")}
    ),
    get_default_memory_pool=lambda: pool,
    cuda=SimpleNamespace(
        get_current_stream=lambda: SimpleNamespace(synchronize=lambda: None),
        runtime=SimpleNamespace(
            memGetInfo=lambda: (8 * 10**9, 8 * 10**9),
            getDevice=lambda: 0,
            getDeviceProperties=lambda _: {"name": b"NumPy", "major": 9, "minor": 0},
        ),
    ),
    **{name: _on_device(getattr(np, name), name) for name in _FUNCTIONS.split()},
)
cupyx = SimpleNamespace(
    errstate=lambda linalg: nullcontext(),
    cusparse=SimpleNamespace(spmm=_on_device(spmm)),
    scipy=SimpleNamespace(
        linalg=SimpleNamespace(solve_triangular=_on_device(linalg.solve_triangular)),
        sparse=SimpleNamespace(csr_matrix=_CsrMatrix),
    ),
)
MODULES = {"cupy": cupy, "cupyx": cupyx}
