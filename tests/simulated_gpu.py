"""A second device that calls itself `cuda`, computes on the CPU, and refuses what CUDA refuses.

A tensor is on it if its storage carries a mark. Every call from Python into PyTorch is checked, and its results are
marked. The backward pass runs inside PyTorch, so there only the waits are seen. CUDA's own kernels, their rounding and
their limits are not simulated.
"""

import contextlib
import traceback
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

CUDA, CPU = torch.device("cuda", 0), torch.device("cpu")
_Generator, _autocast = torch.Generator, torch.autocast
_OTHER_STREAM = 0x5EED  # one seed gives other numbers on a GPU

_READS = {"item", "tolist", "__bool__", "__int__", "__float__", "__index__", "__contains__", "__format__", "__repr__"}
_READS |= {"equal", "allclose", "is_nonzero"}
_SHAPE_FROM_VALUES = {"nonzero", "argwhere", "masked_select", "unique", "unique_consecutive", "bincount"}
_CHECKED = {f"linalg_{name}" for name in ("cholesky", "inv", "solve", "eigh", "svd", "lstsq", "pinv", "lu_factor")}
_WAITING = _READS | _SHAPE_FROM_VALUES | _CHECKED | {"cholesky", "inverse", "cholesky_solve"}
_FROM_DATA = {"tensor", "as_tensor", "asarray", "new_tensor"}
_FIRST_DECIDES = {"view_as", "expand_as", "reshape_as", "_has_compatible_shallow_copy_type"}
_PRODUCTS = {"matmul", "__matmul__", "mm", "bmm", "mv", "dot", "addmm", "baddbmm", "einsum", "tensordot", "linear"}
_NO_HOST_SCALARS = {"cat", "stack", "index_select", "gather", "index_add", "scatter", "scatter_add", "addcmul"}
_RANDOM = {"rand", "randn", "randint", "randperm", "multinomial", "bernoulli", "normal", "poisson", "dropout"}
_RANDOM |= {"rand_like", "randn_like", "dropout2d", "uniform_", "normal_", "bernoulli_", "exponential_", "random_"}
# Which argument and which result stay on the host.
_PACKED = {"_pack_padded_sequence": (1, 1), "_pad_packed_sequence": (1, 1), "lstm": (1, None)}


def _on_gpu(tensor):
    return hasattr(tensor.untyped_storage(), "on_gpu")


def _marked(result):
    for tensor in _tensors([result]):
        tensor.untyped_storage().on_gpu = True
    return result


def _tensors(values):
    found = []
    for value in values:
        if isinstance(value, Tensor):
            found.append(value)
        elif isinstance(value, (list, tuple)):
            found += _tensors(value)
    return found


class _AnyGenerator(type(_Generator)):
    def __instancecheck__(cls, instance):
        return isinstance(instance, _Generator)


class Generator(_Generator, metaclass=_AnyGenerator):
    def __new__(cls, device="cpu"):
        generator = super().__new__(cls)
        generator.on_gpu = torch.device(device).type == "cuda"
        return generator

    @property
    def device(self):
        return CUDA if self.on_gpu else CPU

    def manual_seed(self, seed):
        return super().manual_seed(seed ^ _OTHER_STREAM if self.on_gpu else seed)


class _Autocast(_autocast):
    def __init__(self, device_type, *args, **kwargs):
        super().__init__("cpu", *args, **kwargs)


class SimulatedGpu(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.waits = []
        """Each call at which the host would have waited for the device, as `name at file:line`."""
        self.generator = Generator("cuda").manual_seed(0)
        self._waiting_is_an_error = False

    def set_sync_debug_mode(self, mode):
        self._waiting_is_an_error = mode == "error"

    def wait(self, name):
        frames = ((frame.f_code.co_filename, line) for frame, line in traceback.walk_stack(None))
        file, line = next((file, line) for file, line in frames if file != __file__ and "/torch/" not in file)
        self.waits.append(f"{name} at {Path(file).name}:{line}")
        if self._waiting_is_an_error:
            raise RuntimeError(f"called a synchronizing CUDA operation: {self.waits[-1]}")

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name, kwargs = func.__name__, kwargs or {}
        if name == "__get__":
            return self._attribute(func, args[0])
        if name == "__set__" or name in _FIRST_DECIDES:
            return func(*args, **kwargs)
        if name in ("to", "cpu", "cuda", "type_as"):
            return self._moved(name, args, kwargs)
        tensors = _tensors((*args, *kwargs.values()))
        if kwargs.get("device") is not None or name == "new_tensor":
            return self._created(func, args, kwargs, tensors)
        if not any(map(_on_gpu, tensors)):
            return self._computed(func, args, kwargs, on_gpu=False)
        if name in ("numpy", "__array__"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu() first.")
        if name in ("backward", "grad"):
            with _BackwardWaits(self):
                return _marked(func(*args, **kwargs))
        if name == "copy_":
            if _on_gpu(args[0]) != _on_gpu(args[1]):
                self.wait(name)
            return func(*args, **kwargs)
        if name in ("__getitem__", "__setitem__"):
            self._check_indexing(name, *args)
        elif name in _PACKED and not (name == "lstm" and isinstance(args[1], (list, tuple))):
            return self._packed(func, args, kwargs, tensors)
        else:
            self._check(name, args, kwargs, tensors)
        return self._computed(func, args, kwargs, on_gpu=True)

    def _attribute(self, getter, tensor):
        if not _on_gpu(tensor):
            return getter(tensor)
        claims = {"device": CUDA, "is_cuda": True, "is_cpu": False}
        name = getattr(getter.__self__, "__name__", None)
        return claims[name] if name in claims else _marked(getter(tensor))

    def _moved(self, name, args, kwargs):
        tensor, *rest = args
        copy = kwargs.pop("copy", False)
        if name in ("cpu", "cuda"):
            device, dtype, non_blocking, layout = torch.device(name), None, False, None
        else:
            device, dtype, non_blocking, layout = torch._C._nn._parse_to(*rest, **kwargs)
            if rest and isinstance(rest[0], Tensor):
                device = CUDA if _on_gpu(rest[0]) else CPU
        on_gpu = _on_gpu(tensor) if device is None else device.type == "cuda"
        crosses = on_gpu != _on_gpu(tensor)
        if crosses and tensor.numel() and not non_blocking:
            self.wait("upload" if on_gpu else "download")
        target = CPU if on_gpu else device or tensor.device
        moved = tensor.to(target, dtype or tensor.dtype, copy=copy or crosses, memory_format=layout)
        return _marked(moved) if on_gpu else moved

    def _created(self, func, args, kwargs, tensors):
        on_gpu = torch.device(kwargs["device"]).type == "cuda" if kwargs.get("device") else _on_gpu(args[0])
        created = self._computed(func, args, kwargs | {"device": CPU} if on_gpu else kwargs, on_gpu, mark=False)
        if func.__name__ in _FROM_DATA:
            data = args[-1]
            if on_gpu != (isinstance(data, Tensor) and _on_gpu(data)):
                self.wait("upload" if on_gpu else "download")
                created = created.clone()  # it may share the memory of its source
        return _marked(created) if on_gpu else created

    def _computed(self, func, args, kwargs, on_gpu, mark=True):
        generator = kwargs.get("generator")
        if generator is not None and getattr(generator, "on_gpu", False) != on_gpu:
            wanted, found = ("cuda", "cpu") if on_gpu else ("cpu", "cuda")
            raise RuntimeError(f"Expected a '{wanted}' device type for generator but found '{found}'")
        if on_gpu and generator is None and func.__name__ in _RANDOM:
            with self._own_stream():
                result = func(*args, **kwargs)
        else:
            result = func(*args, **kwargs)
        return _marked(result) if on_gpu and mark else result

    @contextlib.contextmanager
    def _own_stream(self):
        host = torch.get_rng_state()
        torch.set_rng_state(self.generator.get_state())
        try:
            yield
        finally:
            self.generator.set_state(torch.get_rng_state())
            torch.set_rng_state(host)

    def _check(self, name, args, kwargs, tensors):
        """A tensor of the host may take part only as a scalar that is read."""
        in_place = (name.endswith("_") and not name.endswith("__")) or name in ("__iadd__", "__isub__", "__imul__")
        for position, tensor in enumerate(tensors):
            if not _on_gpu(tensor) and (tensor.dim() or name in _NO_HOST_SCALARS or (in_place and position == 0)):
                raise _mixed(name)
        if name in _PRODUCTS and not tensors[0].is_floating_point():
            raise RuntimeError(f"{name} is not implemented for {tensors[0].dtype} on CUDA")
        sized_by_values = (
            (name == "repeat_interleave" and len(tensors) == min(2, len(args)) and "output_size" not in kwargs)
            or (name == "where" and len(args) == 1)
            or (name == "one_hot" and len(args) + len(kwargs) == 1)
        )
        if name in _WAITING or sized_by_values:
            self.wait(name)

    def _check_indexing(self, name, tensor, index, value=None):
        """The host may index the device, and fill a slice of it, at the price of a wait."""
        parts = index if isinstance(index, tuple) else (index,)
        if not _on_gpu(tensor):
            if any(_on_gpu(part) and part.dim() for part in _tensors(parts)):
                raise RuntimeError("indices should be either on cpu or on the same device as the indexed tensor (cpu)")
            if any(_on_gpu(part) for part in _tensors(parts)) or name == "__setitem__":
                self.wait(name)
        arrays = [part for part in parts if isinstance(part, (list, np.ndarray)) or getattr(part, "ndim", 0)]
        if isinstance(value, Tensor) and value.dim() and _on_gpu(value) != _on_gpu(tensor):
            if arrays:
                raise _mixed(name)
            self.wait(name)
        resident = [part for part in arrays if isinstance(part, Tensor) and _on_gpu(part)]
        masks = [part for part in resident if part.dtype == torch.bool]
        scalar = name == "__setitem__" and not (isinstance(value, Tensor) and _on_gpu(value))
        if scalar and len(masks) == len(arrays) == 1:
            return  # PyTorch makes a masked_fill of it
        read = any(_on_gpu(part) and not part.dim() for part in _tensors(parts))
        if masks or read or len(resident) < len(arrays) or (scalar and arrays):
            self.wait(name)

    def _packed(self, func, args, kwargs, tensors):
        argument, result = _PACKED[func.__name__]
        if _on_gpu(args[argument]):
            raise RuntimeError("'lengths' argument should be a 1D CPU int64 tensor")
        self._check(func.__name__, args, kwargs, [tensor for tensor in tensors if tensor is not args[argument]])
        results = func(*args, **kwargs)
        return tuple(value if position == result else _marked(value) for position, value in enumerate(results))


def _mixed(name):
    return RuntimeError(f"Expected all tensors to be on the same device, but found cuda:0 and cpu in {name}")


class _BackwardWaits(TorchDispatchMode):
    def __init__(self, gpu):
        super().__init__()
        self._gpu = gpu

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        name = func.overloadpacket.__name__
        masked = name in ("index", "index_put", "index_put_") and any(i.dtype == torch.bool for i in _tensors(args[1]))
        if masked or name in _SHAPE_FROM_VALUES or name in ("_local_scalar_dense", "equal", "_linalg_check_errors"):
            self._gpu.wait(f"{name} in the backward pass")
        return func(*args, **(kwargs or {}))


@contextlib.contextmanager
def simulated_gpu():
    """Inside it, PyTorch finds one GPU."""
    gpu = SimulatedGpu()
    cuda = {
        "is_available": lambda: True,
        "get_arch_list": lambda: ["sm_75", "sm_90a", "sm_100", "compute_120"],
        "get_device_capability": lambda device=None: (9, 0),
        "get_device_name": lambda device=None: "Simulated",
        "is_current_stream_capturing": lambda: False,
        "manual_seed": gpu.generator.manual_seed,
        "manual_seed_all": gpu.generator.manual_seed,
        "get_rng_state": lambda device=None: gpu.generator.get_state(),
        "set_rng_state": lambda state, device=None: gpu.generator.set_state(state),
        "set_sync_debug_mode": gpu.set_sync_debug_mode,
        "synchronize": lambda device=None: gpu.wait("synchronize"),
    }
    # A saved tensor remembers its device, and is loaded onto it unless `map_location` says otherwise.
    stored = (0, lambda storage: "cuda:0" if hasattr(storage, "on_gpu") else None, _loaded)
    with pytest.MonkeyPatch.context() as patch:
        for name, function in cuda.items():
            patch.setattr(torch.cuda, name, function)
        patch.setattr(torch.accelerator, "is_available", lambda: False)  # or PyTorch asks the driver for its streams
        patch.setattr(torch.accelerator, "current_accelerator", lambda check_available=False: None)
        patch.setattr(torch, "Generator", Generator)
        patch.setattr(torch, "autocast", _Autocast)
        patch.setattr(torch.backends.cudnn, "is_acceptable", lambda tensor: False)
        patch.setattr(torch.serialization, "_package_registry", [stored, *torch.serialization._package_registry])
        with gpu:
            yield gpu


def _loaded(storage, location):
    if location.startswith("cuda"):
        storage.on_gpu = True
        return storage
    return None
