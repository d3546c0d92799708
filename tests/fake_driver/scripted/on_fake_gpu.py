"""The fake driver's calls for a Python script, in any version from 3.10 on."""

import ctypes

driver = ctypes.CDLL("libcuda.so.1")
driver.fake_stream.restype = ctypes.c_void_p
context = ctypes.c_void_p()
driver.cuInit(0)
driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
driver.cuCtxSetCurrent(context)
_names = {}  # a kernel's handle points to its name, which must stay where it is


class Config(ctypes.Structure):
    _fields_ = (
        ("sizes", ctypes.c_uint * 7),
        ("stream", ctypes.c_void_p),
        ("rest", ctypes.c_void_p * 2),
    )


def launch(name, block=32, stream=None, grid=1, arguments=()):
    driver.cuCtxSetCurrent(context)
    kernel = _names.setdefault(name, ctypes.create_string_buffer(name.encode()))
    config = Config((grid, 1, 1, block, 1, 1, 0), stream)
    words = [ctypes.c_uint64(each) for each in arguments]
    pointers = (ctypes.c_void_p * len(words))(*map(ctypes.addressof, words)) if words else None
    return driver.cuLaunchKernelEx(ctypes.byref(config), kernel, pointers, None)


def new_stream(label):
    return driver.fake_stream(label, False)


def wait():
    return driver.cuCtxSynchronize()


def fault():
    driver.fake_fault()
    driver.cuStreamQuery(None)
