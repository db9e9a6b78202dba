// SPDX-License-Identifier: MIT

package hornet

import (
	"errors"
	"fmt"
	"net"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A socket is a non-blocking descriptor in the runtime's poller. The file orders calls against
// Close, and the other fields do not change once a caller has the socket.
type socket struct {
	file          *os.File
	raw           syscall.RawConn
	closed        atomic.Bool
	family        int
	network       string
	local, remote *Addr
}

func socketType(network string) (int, error) {
	switch network {
	case "hornet", "tcp":
		return unix.SOCK_STREAM, nil
	case "hornetgram", "udp", networkOTA:
		return unix.SOCK_DGRAM, nil
	}
	return 0, net.UnknownNetworkError(network)
}

// open makes a socket, and lets prepare work on it before the poller sees it.
func open(network string, kind int, ota OTA, prepare func(fd, family int) error) (*socket, error) {
	family, err := Family()
	if err != nil {
		return nil, err
	}
	protocol := 0
	if network == networkOTA {
		protocol = protoOTA
	} else if ota != (OTA{}) {
		return nil, errNotOTA
	}
	fd, err := unix.Socket(family, kind|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, protocol)
	if err == unix.ENETDOWN {
		err = fmt.Errorf("%w: this network namespace has no node", err)
	}
	if err != nil {
		return nil, os.NewSyscallError("socket", err)
	}
	if kind == unix.SOCK_STREAM {
		// As package net does. Accepted sockets inherit it.
		err = os.NewSyscallError("setsockopt", setInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1))
	} else if protocol == protoOTA {
		err = ota.set(fd)
	}
	if err == nil {
		err = prepare(fd, family)
	}
	if err != nil {
		unix.Close(fd)
		return nil, err
	}
	return adopt(fd, family, network)
}

// adopt takes over fd, even if it fails.
func adopt(fd, family int, network string) (*socket, error) {
	s := &socket{file: os.NewFile(uintptr(fd), network), family: family, network: network}
	var err error
	if s.local, err = getName(unix.SYS_GETSOCKNAME, fd); err != nil {
		err = explain(fd, "getsockname", err)
	} else if s.raw, err = s.file.SyscallConn(); err == nil {
		// This fails if the poller did not take the descriptor.
		err = s.file.SetDeadline(time.Time{})
	}
	if err != nil {
		s.file.Close()
		return nil, err
	}
	return s, nil
}

// fileError turns package os's error for a closed file into package net's.
func (s *socket) fileError(err error) error {
	if err != nil && s.closed.Load() {
		return net.ErrClosed
	}
	return err
}

// control makes a call that never waits.
func (s *socket) control(name string, call func(fd int) error) error {
	var failed error
	if err := s.raw.Control(func(fd uintptr) { failed = explain(int(fd), name, call(int(fd))) }); err != nil {
		return s.fileError(err)
	}
	return failed
}

// await repeats call for as long as it gives EAGAIN. wait is s.raw.Read or s.raw.Write.
func (s *socket) await(wait func(func(uintptr) bool) error, name string, call func(fd int) error) error {
	var failed error
	err := wait(func(fd uintptr) bool {
		for failed = unix.EINTR; failed == unix.EINTR; {
			failed = call(int(fd))
		}
		if failed == unix.EAGAIN {
			return false
		}
		failed = explain(int(fd), name, failed)
		return true
	})
	if err == nil {
		return failed
	}
	if s.closed.Load() || errors.Is(err, os.ErrDeadlineExceeded) {
		return s.fileError(err)
	}
	// After an event of POLLERR alone, the poller refuses to read. The call has the real error.
	return s.control(name, call)
}

func (s *socket) opError(op string, err error) error {
	if err == nil {
		return nil
	}
	if s.remote == nil {
		return &net.OpError{Op: op, Net: s.network, Addr: s.local.orNil(), Err: err}
	}
	return &net.OpError{Op: op, Net: s.network, Source: s.local.orNil(), Addr: s.remote, Err: err}
}

func (s *socket) set(call func(fd int) error) error {
	return s.opError("set", s.control("setsockopt", call))
}

func (s *socket) setInt(level, option, value int) error {
	return s.set(func(fd int) error { return setInt(fd, level, option, value) })
}

// Close closes the socket. Calls that are blocked return [net.ErrClosed].
func (s *socket) Close() error {
	if s.closed.Swap(true) {
		return s.opError("close", net.ErrClosed)
	}
	return s.opError("close", s.file.Close())
}

// SetDeadline sets the time at which calls fail with [os.ErrDeadlineExceeded].
func (s *socket) SetDeadline(t time.Time) error {
	return s.opError("set", s.fileError(s.file.SetDeadline(t)))
}

// SyscallConn gives access to the descriptor, for options that have no method.
func (s *socket) SyscallConn() (syscall.RawConn, error) { return s.raw, nil }

// An endpoint is a socket that carries data.
type endpoint struct{ *socket }

// LocalAddr returns an [*Addr].
func (e endpoint) LocalAddr() net.Addr { return e.local.orNil() }

// RemoteAddr returns an [*Addr], or nil if the socket is not connected.
func (e endpoint) RemoteAddr() net.Addr { return e.remote.orNil() }

// SetReadDeadline is SetDeadline for reads alone.
func (e endpoint) SetReadDeadline(t time.Time) error {
	return e.opError("set", e.fileError(e.file.SetReadDeadline(t)))
}

// SetWriteDeadline is SetDeadline for writes alone.
func (e endpoint) SetWriteDeadline(t time.Time) error {
	return e.opError("set", e.fileError(e.file.SetWriteDeadline(t)))
}

// SetReadBuffer sets SO_RCVBUF.
func (e endpoint) SetReadBuffer(bytes int) error {
	return e.setInt(unix.SOL_SOCKET, unix.SO_RCVBUF, bytes)
}

// SetWriteBuffer sets SO_SNDBUF.
func (e endpoint) SetWriteBuffer(bytes int) error {
	return e.setInt(unix.SOL_SOCKET, unix.SO_SNDBUF, bytes)
}

func (e endpoint) read(p []byte) (n int, err error) {
	err = e.await(e.raw.Read, "read", func(fd int) (err error) {
		n, err = unix.Read(fd, p)
		return err
	})
	return max(n, 0), e.opError("read", err)
}
