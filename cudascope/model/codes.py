"""The CUDA error codes that cudascope itself reasons about."""

from cudascope.model.finding import CudaError

INVALID_VALUE = 1
OUT_OF_MEMORY = 2
INVALID_CONFIGURATION = 9
INSUFFICIENT_DRIVER = 35
DEVICE_UNAVAILABLE = 46
PENDING_EXCEEDED = 69
INVALID_DEVICE_FUNCTION = 98
NO_DEVICE = 100
INVALID_IMAGE = 200
NO_IMAGE = 209
UNSUPPORTED_LIMIT = 215
UNSUPPORTED_PTX = 222
NOT_FOUND = 500
NOT_READY = 600
OUT_OF_RESOURCES = 701
LAUNCH_TIMEOUT = 702
ASSERTION = 710
COOPERATIVE_TOO_LARGE = 720
NOT_SUPPORTED = 801
INVALID_CLUSTER_SIZE = 912

# The names that `check` and `doctor` need. Taking them from NVIDIA's bindings would double the
# time that `check` takes.
ERROR_NAMES = {
    INVALID_VALUE: "cudaErrorInvalidValue",
    OUT_OF_MEMORY: "cudaErrorMemoryAllocation",
    INVALID_CONFIGURATION: "cudaErrorInvalidConfiguration",
    INSUFFICIENT_DRIVER: "cudaErrorInsufficientDriver",
    DEVICE_UNAVAILABLE: "cudaErrorDevicesUnavailable",
    PENDING_EXCEEDED: "cudaErrorLaunchPendingCountExceeded",
    INVALID_DEVICE_FUNCTION: "cudaErrorInvalidDeviceFunction",
    INVALID_IMAGE: "cudaErrorInvalidKernelImage",
    NO_IMAGE: "cudaErrorNoKernelImageForDevice",
    UNSUPPORTED_PTX: "cudaErrorUnsupportedPtxVersion",
    NOT_FOUND: "cudaErrorSymbolNotFound",
    OUT_OF_RESOURCES: "cudaErrorLaunchOutOfResources",
    LAUNCH_TIMEOUT: "cudaErrorLaunchTimeout",
    COOPERATIVE_TOO_LARGE: "cudaErrorCooperativeLaunchTooLarge",
    NOT_SUPPORTED: "cudaErrorNotSupported",
    INVALID_CLUSTER_SIZE: "cudaErrorInvalidClusterSize",
}


def error_label(code: int) -> str:
    """Formats an error's name and number, without loading NVIDIA's bindings.

    A code that ERROR_NAMES lacks is called "an error".
    """
    return CudaError(code, ERROR_NAMES.get(code, "an error"), sticky=False).label
