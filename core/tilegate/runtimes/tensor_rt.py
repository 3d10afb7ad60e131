"""The `tensorrt` target in this process: a plan, run the way Triton's backend runs it."""

import ctypes
import weakref
from collections.abc import Mapping
from contextlib import ExitStack
from functools import cache
from typing import Any

import numpy as np
from cuda.bindings import driver

from tilegate.bundle import Bundle
from tilegate.contract import BACKBONE, Array, Step
from tilegate.errors import SetupError
from tilegate.runtimes.driver import DEVICE
from tilegate.runtimes.gpu import GpuEngine
from tilegate.runtimes.plans import (
    LATENCY,
    PLAN,
    PROFILES,
    RTX,
    THROUGHPUT,
    OptimizationProfile,
    Plan,
    import_library,
    installed_library,
)


@cache  # TensorRT keeps the first logger that it is given, for the life of the process
def logger() -> Any:
    library = import_library()

    class Logger(library.ILogger):  # type: ignore[name-defined]
        def __init__(self) -> None:
            library.ILogger.__init__(self)
            self._errors: list[str] = []

        def log(self, severity: Any, message: str) -> None:
            if int(severity) <= int(library.ILogger.Severity.ERROR):
                self._errors.append(" ".join(message.split()))

        def forget(self) -> None:
            self._errors.clear()

        def require(self, result: Any, task: str) -> Any:
            """TensorRT answers a failure with None or False, and tells only its logger why."""
            if result is None or result is False:
                cause = self._errors[0] if self._errors else "it gave no reason"
                self.forget()
                raise SetupError(f"TensorRT could not {task}: {cause}", "tensorrt")
            return result

    return Logger()


def load_tensorrt_engine(step: Step, bundle: Bundle) -> "TensorRtEngine":
    plan = Plan.cached(step, bundle)
    return TensorRtEngine(step, bundle.manifest.dimensions, (plan.folder / PLAN).read_bytes())


class TensorRtEngine(GpuEngine):
    def __init__(self, step: Step, sizes: Mapping[str, int], plan: bytes) -> None:
        precision = "FP16" if step is BACKBONE else "FP32"
        self.description = f"{installed_library()} {precision}"
        self._require = logger().require
        # TensorRT uses the device's primary context, and so must the buffers that it is given.
        _call(driver.cuInit, 0)
        self._cuda = _call(driver.cuDevicePrimaryCtxRetain, _call(driver.cuDeviceGet, DEVICE))
        _call(driver.cuCtxSetCurrent, self._cuda)
        self._owned = ExitStack()
        weakref.finalize(self, _release, self._cuda, self._owned).atexit = False
        self._stream = _call(driver.cuStreamCreate, driver.CUstream_flags.CU_STREAM_NON_BLOCKING)
        self._owned.callback(driver.cuStreamDestroy, self._stream)
        super().__init__(step, sizes, self._pinned)
        self._addresses = {name: self._on_gpu(array.nbytes) for name, array in self.buffers.items()}

        self._runtime = import_library().Runtime(logger())
        self._engine = self._require(self._runtime.deserialize_cuda_engine(plan), "load the plan")
        self._contexts = {profile: self._context(profile) for profile in PROFILES}
        # TensorRT-RTX changes its kernels as it runs, and a capture would keep the slow first ones.
        self._graph = None if installed_library() == RTX else self._capture_one_view()

    def run(self, views: int) -> None:
        _call(driver.cuCtxSetCurrent, self._cuda)  # the caller may be on another thread each time
        for tensor in self.step.inputs:
            rows, address = self.buffers[tensor.name][:views], self._addresses[tensor.name]
            _call(driver.cuMemcpyHtoDAsync, address, rows.ctypes.data, rows.nbytes, self._stream)
        if views == 1 and self._graph is not None:
            _call(driver.cuGraphLaunch, self._graph, self._stream)
        else:
            self._enqueue(self._shaped(views))
        for tensor in self.step.outputs:
            rows, address = self.buffers[tensor.name][:views], self._addresses[tensor.name]
            _call(driver.cuMemcpyDtoHAsync, rows.ctypes.data, address, rows.nbytes, self._stream)
        _call(driver.cuStreamSynchronize, self._stream)

    def _pinned(self, size: int) -> Array:
        address = _call(driver.cuMemAllocHost, size)
        self._owned.callback(driver.cuMemFreeHost, address)
        return np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(address))

    def _on_gpu(self, size: int) -> int:
        address = _call(driver.cuMemAlloc, size)
        self._owned.callback(driver.cuMemFree, address)
        return int(address)

    def _context(self, profile: OptimizationProfile) -> Any:
        context = self._require(self._engine.create_execution_context(), "make a context")
        chosen = context.set_optimization_profile_async(PROFILES.index(profile), int(self._stream))
        self._require(chosen, "choose a profile")
        for name, address in self._addresses.items():
            self._require(context.set_tensor_address(name, address), f"bind {name}")
        return context

    def _shaped(self, views: int) -> Any:
        context = self._contexts[LATENCY if views == 1 else THROUGHPUT]
        name = self.step.inputs[0].name
        shape = (views, *self.buffers[name].shape[1:])
        self._require(context.set_input_shape(name, shape), f"take {views} views")
        return context

    def _enqueue(self, context: Any) -> None:
        self._require(context.execute_async_v3(int(self._stream)), "run the plan")

    def _capture_one_view(self) -> Any:
        self._graph = None
        self.run(1)  # the first run at a shape does set-up work that cannot be captured
        mode = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        _call(driver.cuStreamBeginCapture, self._stream, mode)
        try:
            self._enqueue(self._contexts[LATENCY])
        finally:
            captured = _call(driver.cuStreamEndCapture, self._stream)
        self._owned.callback(driver.cuGraphDestroy, captured)
        graph = _call(driver.cuGraphInstantiate, captured, 0)
        self._owned.callback(driver.cuGraphExecDestroy, graph)
        return graph


def _call(function: Any, *arguments: object) -> Any:
    """The result, if any, of a function of `cuda.bindings.driver`. Its failure is raised."""
    status, *results = function(*arguments)
    if status:
        raise SetupError(f"the GPU failed in {function.__name__}: {status.name}", "gpu")
    return results[0] if results else None


def _release(context: Any, owned: ExitStack) -> None:
    driver.cuCtxSetCurrent(context)
    owned.close()
