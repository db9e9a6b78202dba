// SPDX-License-Identifier: MIT

package hornet

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// Package unix takes only addresses of the families that it knows, so these calls are made here.

// From <linux/hornet.h>.
const (
	solHornet     = 4676
	optPathLength = 1
	optPath       = 2
	optReason     = 3
	optReusePort  = 5
	optPaths      = 6

	protoOTA        = 2
	optOTAPerFlow   = 7
	optOTAPad       = 8
	optOTACertified = 9
	optOTAErrors    = 10
)

const sockaddrSize = unsafe.Sizeof(sockaddr{})

func result(value, _ uintptr, errno unix.Errno) (int, error) {
	if errno != 0 {
		return 0, errno
	}
	return int(value), nil
}

// setName is bind or connect.
func setName(trap uintptr, fd int, raw *sockaddr) error {
	_, err := result(unix.Syscall(trap, uintptr(fd), uintptr(unsafe.Pointer(raw)), sockaddrSize))
	return err
}

// getName is getsockname or getpeername.
func getName(trap uintptr, fd int) (*Addr, error) {
	raw, size := sockaddr{}, uint32(sockaddrSize)
	_, err := result(unix.Syscall(trap, uintptr(fd), uintptr(unsafe.Pointer(&raw)), uintptr(unsafe.Pointer(&size))))
	return raw.addr(), err
}

func accept(fd int) (int, *Addr, error) {
	raw, size := sockaddr{}, uint32(sockaddrSize)
	accepted, err := result(unix.Syscall6(unix.SYS_ACCEPT4, uintptr(fd), uintptr(unsafe.Pointer(&raw)),
		uintptr(unsafe.Pointer(&size)), unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0, 0))
	return accepted, raw.addr(), err
}

func recvfrom(fd int, p []byte) (int, *Addr, error) {
	raw, size := sockaddr{}, uint32(sockaddrSize)
	n, err := result(unix.Syscall6(unix.SYS_RECVFROM, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(p))),
		uintptr(len(p)), 0, uintptr(unsafe.Pointer(&raw)), uintptr(unsafe.Pointer(&size))))
	return n, raw.addr(), err
}

// send takes a nil address on a connected socket. It raises no SIGPIPE.
func send(fd int, p []byte, to *sockaddr) (int, error) {
	var size uintptr
	if to != nil {
		size = sockaddrSize
	}
	return result(unix.Syscall6(unix.SYS_SENDTO, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(p))),
		uintptr(len(p)), unix.MSG_NOSIGNAL, uintptr(unsafe.Pointer(to)), size))
}

// pendingError takes what SO_ERROR holds.
func pendingError(fd int) error {
	code, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_ERROR)
	if err == nil && code != 0 {
		return unix.Errno(code)
	}
	return err
}

func setPath(fd int, relays []Identity) error {
	var keys []byte
	for _, relay := range relays {
		keys = append(keys, relay[:]...)
	}
	return unix.SetsockoptString(fd, solHornet, optPath, string(keys))
}

// setInt refuses what would be cut down to a C int.
func setInt(fd, level, option, value int) error {
	if int(int32(value)) != value {
		return unix.EINVAL
	}
	return unix.SetsockoptInt(fd, level, option, value)
}
