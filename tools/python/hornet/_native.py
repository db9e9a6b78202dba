# SPDX-License-Identifier: MIT
"""What the package calls in libc and libhornet."""

import ctypes
import os
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_ssize_t, c_uint32, c_void_p


class iovec(ctypes.Structure):
    _fields_ = (("base", c_void_p), ("len", c_size_t))


class msghdr(ctypes.Structure):
    _fields_ = (
        ("name", c_void_p),
        ("namelen", c_uint32),
        ("iov", POINTER(iovec)),
        ("iovlen", c_size_t),
        ("control", c_void_p),
        ("controllen", c_size_t),
        ("flags", c_int),
    )


libc = ctypes.CDLL(None, use_errno=True)
libc.bind.argtypes = libc.connect.argtypes = (c_int, c_char_p, c_uint32)
libc.getsockname.argtypes = libc.getpeername.argtypes = (c_int, c_char_p, POINTER(c_uint32))
libc.accept4.argtypes = (c_int, c_char_p, POINTER(c_uint32), c_int)
libc.sendmsg.argtypes = libc.recvmsg.argtypes = (c_int, POINTER(msghdr), c_int)
libc.sendmsg.restype = libc.recvmsg.restype = c_ssize_t

libhornet = ctypes.CDLL("libhornet.so.1")
libhornet.hornet_family.argtypes = ()
libhornet.hornet_identity_parse.argtypes = libhornet.hornet_identity_format.argtypes = (c_char_p, c_char_p)
libhornet.hornet_resolve.argtypes = (c_char_p, c_char_p)
libhornet.hornet_identity_format.restype = None
libhornet.hornet_reason_text.argtypes = (c_int,)
libhornet.hornet_reason_text.restype = c_char_p


def check(result: int) -> int:
    """Pass on the result of a libc call, or raise its errno."""
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code))
    return result
