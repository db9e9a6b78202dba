// SPDX-License-Identifier: MIT

package hornet

import (
	"math"
	"net"

	"golang.org/x/sys/unix"
)

// A ListenConfig holds options for serving. The zero value is ready for use.
type ListenConfig struct {
	// ReusePort lets sockets of one user that all set it share a port.
	ReusePort bool

	// OTA is for the network "hornetota".
	OTA OTA
}

func (config *ListenConfig) bind(network, address string, kind int) (*socket, error) {
	if named, err := socketType(network); err != nil || named != kind {
		return nil, &net.OpError{Op: "listen", Net: network, Err: net.UnknownNetworkError(network)}
	}
	local, err := ParseAddr(address)
	if err != nil {
		return nil, &net.OpError{Op: "listen", Net: network, Err: err}
	}
	s, err := open(network, kind, config.OTA, func(fd, family int) error {
		if err := setInt(fd, solHornet, optReusePort, toInt(config.ReusePort)); err != nil {
			return explain(fd, "setsockopt", err)
		}
		if err := setName(unix.SYS_BIND, fd, local.sockaddr(family)); err != nil || kind != unix.SOCK_STREAM {
			return explain(fd, "bind", err)
		}
		// The kernel lowers this to net.core.somaxconn.
		return explain(fd, "listen", unix.Listen(fd, math.MaxInt32))
	})
	if err != nil {
		return nil, &net.OpError{Op: "listen", Net: network, Addr: local, Err: err}
	}
	return s, nil
}

// Listen serves streams at address, such as ":80". Port 0 picks a free one. The user must be one
// that the node's configuration lets serve. The result is a [*Listener].
func Listen(network, address string) (net.Listener, error) {
	return new(ListenConfig).Listen(network, address)
}

// Listen is the function [Listen], with options.
func (config *ListenConfig) Listen(network, address string) (net.Listener, error) {
	s, err := config.bind(network, address, unix.SOCK_STREAM)
	if err != nil {
		return nil, err
	}
	return &Listener{s}, nil
}

// A Listener accepts streams.
type Listener struct{ *socket }

var _ net.Listener = (*Listener)(nil)

// Addr returns an [*Addr], with the port filled in.
func (l *Listener) Addr() net.Addr { return l.local.orNil() }

// Accept returns a [*Conn], whose remote address is a peer's handle.
func (l *Listener) Accept() (net.Conn, error) {
	var accepted int
	var peer *Addr
	err := l.await(l.raw.Read, "accept4", func(fd int) (err error) {
		// A client that gave up while it waited is no fault of the listener's.
		for err = unix.ECONNABORTED; err == unix.ECONNABORTED; {
			accepted, peer, err = accept(fd)
		}
		return err
	})
	if err != nil {
		return nil, l.opError("accept", err)
	}
	s, err := adopt(accepted, l.family, l.network)
	if err != nil {
		return nil, l.opError("accept", err)
	}
	s.remote = peer
	return &Conn{endpoint{s}}, nil
}
