// SPDX-License-Identifier: MIT

package hornet

import (
	"net"

	"golang.org/x/sys/unix"
)

// MaxMessage is the size of the largest datagram.
const MaxMessage = 65507

// A PacketConn is a datagram socket, with the methods of a [net.UDPConn]. When a flow fails, the
// next read or write reports it once, even if the socket is not connected.
type PacketConn struct{ endpoint }

var (
	_ net.PacketConn = (*PacketConn)(nil)
	_ net.Conn       = (*PacketConn)(nil)
)

// Read takes one message. What does not fit in p is lost.
func (c *PacketConn) Read(p []byte) (int, error) { return c.read(p) }

// ReadFrom is Read, and also returns the sender: a peer's handle, if this is the server.
func (c *PacketConn) ReadFrom(p []byte) (int, net.Addr, error) {
	var n int
	var from *Addr
	err := c.await(c.raw.Read, "recvfrom", func(fd int) (err error) {
		n, from, err = recvfrom(fd, p)
		return err
	})
	return n, from.orNil(), c.opError("read", err)
}

func (c *PacketConn) send(p []byte, to *sockaddr) (n int, err error) {
	err = c.await(c.raw.Write, "sendto", func(fd int) (err error) {
		n, err = send(fd, p, to)
		return err
	})
	return n, err
}

// Write sends one message to the address that was dialed.
func (c *PacketConn) Write(p []byte) (int, error) {
	n, err := c.send(p, nil)
	return n, c.opError("write", err)
}

// WriteTo sends one message to addr, which must be an [*Addr].
func (c *PacketConn) WriteTo(p []byte, addr net.Addr) (n int, err error) {
	if to, _ := addr.(*Addr); to == nil {
		err = &net.AddrError{Err: "not a HORNET address"}
	} else if c.remote != nil {
		err = net.ErrWriteToConnected
	} else if n, err = c.send(p, to.sockaddr(c.family)); err == nil {
		return n, nil
	}
	return 0, &net.OpError{Op: "write", Net: c.network, Source: c.LocalAddr(), Addr: addr, Err: err}
}

// SetPathLength is [Dialer.PathLength] for a socket that has not sent yet.
func (c *PacketConn) SetPathLength(relays int) error {
	return c.setInt(solHornet, optPathLength, relays)
}

// SetPaths is [Dialer.Paths] for a socket that has not sent yet.
func (c *PacketConn) SetPaths(paths Paths) error {
	return c.setInt(solHornet, optPaths, int(paths))
}

// SetPath is [Dialer.Path] for a socket that has not sent yet.
func (c *PacketConn) SetPath(relays []Identity) error {
	return c.set(func(fd int) error { return setPath(fd, relays) })
}

// ListenPacket opens a datagram socket at address. With ":0" it serves nothing, and is a client
// that can talk to many servers. The result is a [*PacketConn].
func ListenPacket(network, address string) (net.PacketConn, error) {
	return new(ListenConfig).ListenPacket(network, address)
}

// ListenPacket is the function [ListenPacket], with options.
func (config *ListenConfig) ListenPacket(network, address string) (net.PacketConn, error) {
	s, err := config.bind(network, address, unix.SOCK_DGRAM)
	if err != nil {
		return nil, err
	}
	return &PacketConn{endpoint{s}}, nil
}
