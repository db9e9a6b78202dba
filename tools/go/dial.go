// SPDX-License-Identifier: MIT

package hornet

import (
	"context"
	"net"
	"time"

	"golang.org/x/sys/unix"
)

// A Dialer holds options for connecting. The zero value is ready for use.
type Dialer struct {
	// Timeout limits a dial, with its lookup of a name. The kernel itself gives up after 30 s.
	Timeout time.Duration

	// PathLength is the number of relays, from 1 to 6. With 0 the node's setting applies.
	// A single relay sees both ends.
	PathLength int

	// Path names the relays to use, in order. It replaces the node's guard.
	Path []Identity

	// Paths says how many paths datagrams take. A stream has one, and refuses any other value.
	Paths Paths

	// OTA is for the network "hornetota", which refuses the three options on paths.
	OTA OTA
}

// Paths is a value of the socket option HORNET_PATHS.
type Paths int

const (
	PathsSingle Paths = iota // one path at a time
	PathsPool                // several at once
	PathsPacket              // a new one for each packet
)

// Dial connects to address, whose host may be a registered name. For a stream it waits until the
// destination has accepted, and returns a [*Conn]. For datagrams it only starts the setup, and
// returns a [*PacketConn].
func Dial(network, address string) (net.Conn, error) {
	return new(Dialer).Dial(network, address)
}

// DialContext is [Dial], until ctx is done. Once it has returned, ctx has no effect.
func DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	return new(Dialer).DialContext(ctx, network, address)
}

// Dial is the function [Dial], with options.
func (d *Dialer) Dial(network, address string) (net.Conn, error) {
	return d.DialContext(context.Background(), network, address)
}

// DialContext is the function [DialContext], with options.
func (d *Dialer) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	if d.Timeout != 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, d.Timeout)
		defer cancel()
	}
	remote, err := ResolveAddr(ctx, address)
	if err == nil {
		var conn net.Conn
		if conn, err = d.dial(ctx, network, remote); err == nil {
			return conn, nil
		}
	}
	return nil, &net.OpError{Op: "dial", Net: network, Addr: remote.orNil(), Err: err}
}

func (d *Dialer) dial(ctx context.Context, network string, remote *Addr) (net.Conn, error) {
	kind, err := socketType(network)
	if err != nil {
		return nil, err
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	s, err := open(network, kind, d.OTA, func(fd, family int) error {
		if d.PathLength != 0 {
			if err := setInt(fd, solHornet, optPathLength, d.PathLength); err != nil {
				return explain(fd, "setsockopt HORNET_PATH_LENGTH", err)
			}
		}
		if len(d.Path) != 0 {
			if err := setPath(fd, d.Path); err != nil {
				return explain(fd, "setsockopt HORNET_PATH", err)
			}
		}
		if d.Paths != PathsSingle {
			if err := setInt(fd, solHornet, optPaths, int(d.Paths)); err != nil {
				return explain(fd, "setsockopt HORNET_PATHS", err)
			}
		}
		if err := setName(unix.SYS_CONNECT, fd, remote.sockaddr(family)); err != unix.EINPROGRESS {
			return explain(fd, "connect", err)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	s.remote = remote
	if kind == unix.SOCK_DGRAM {
		return &PacketConn{endpoint{s}}, nil
	}
	if err := s.awaitConnection(ctx); err != nil {
		s.Close()
		return nil, err
	}
	return &Conn{endpoint{s}}, nil
}

func (s *socket) awaitConnection(ctx context.Context) error {
	stop := context.AfterFunc(ctx, func() { s.file.SetWriteDeadline(time.Unix(1, 0)) })
	err := s.await(s.raw.Write, "connect", func(fd int) error {
		if err := pendingError(fd); err != nil {
			return err
		}
		if _, err := getName(unix.SYS_GETPEERNAME, fd); err != unix.ENOTCONN {
			return err
		}
		return unix.EAGAIN
	})
	// If the function has started, its deadline could spoil a connection that was just made.
	if !stop() {
		return ctx.Err()
	}
	return err
}
