// SPDX-License-Identifier: MIT

package hornet

import (
	"io"
	"net"
	"time"

	"golang.org/x/sys/unix"
)

// What a zero in a net.KeepAliveConfig stands for.
const (
	defaultKeepAliveTime  = 15 * time.Second
	defaultKeepAliveCount = 9
)

// A Conn is a stream, with the methods of a [net.TCPConn]. Unlike one, it starts with keepalive
// off.
type Conn struct{ endpoint }

var _ net.Conn = (*Conn)(nil)

// Read returns [io.EOF] only if the other end closed the stream and all of it has arrived.
func (c *Conn) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, c.opError("read", c.control("read", func(int) error { return nil }))
	}
	n, err := c.read(p)
	if n == 0 && err == nil {
		return 0, io.EOF
	}
	return n, err
}

// Write writes all of p, or fails. Concurrent writes are not interleaved.
func (c *Conn) Write(p []byte) (int, error) {
	done := 0
	err := c.await(c.raw.Write, "write", func(fd int) error {
		for {
			n, err := send(fd, p[done:], nil)
			if done += n; err != nil || done == len(p) {
				return err
			}
		}
	})
	return done, c.opError("write", err)
}

func (c *Conn) shutdown(how int) error {
	return c.opError("close", c.control("shutdown", func(fd int) error { return unix.Shutdown(fd, how) }))
}

// CloseRead shuts down the reading side. The other end is not told.
func (c *Conn) CloseRead() error { return c.shutdown(unix.SHUT_RD) }

// CloseWrite sends the end of the stream. Reading goes on.
func (c *Conn) CloseWrite() error { return c.shutdown(unix.SHUT_WR) }

// SetLinger says what Close does with unsent data. If seconds is negative, the default, the data
// is sent in the background. With 0, Close resets the stream. Otherwise Close waits that long for
// the other end to have everything.
func (c *Conn) SetLinger(seconds int) error {
	var linger unix.Linger
	if seconds >= 0 {
		linger = unix.Linger{Onoff: 1, Linger: int32(min(seconds, 1<<31-1))}
	}
	return c.set(func(fd int) error { return unix.SetsockoptLinger(fd, unix.SOL_SOCKET, unix.SO_LINGER, &linger) })
}

func toInt(on bool) int {
	if on {
		return 1
	}
	return 0
}

// SetNoDelay sets TCP_NODELAY, which starts on.
func (c *Conn) SetNoDelay(noDelay bool) error {
	return c.setInt(unix.IPPROTO_TCP, unix.TCP_NODELAY, toInt(noDelay))
}

// SetKeepAlive turns end-to-end probes on or off. When they go unanswered, calls fail with
// ETIMEDOUT and [ReasonKeepAlive].
func (c *Conn) SetKeepAlive(keepAlive bool) error {
	return c.setInt(unix.SOL_SOCKET, unix.SO_KEEPALIVE, toInt(keepAlive))
}

func (c *Conn) setKeepAliveTime(option int, d time.Duration) error {
	if d < 0 {
		return nil
	}
	if d == 0 {
		d = defaultKeepAliveTime
	}
	return c.setInt(unix.IPPROTO_TCP, option, int(min((d-1)/time.Second+1, 1<<31-1)))
}

// SetKeepAlivePeriod sets the idle time before the first probe, rounded up to seconds.
func (c *Conn) SetKeepAlivePeriod(d time.Duration) error {
	return c.setKeepAliveTime(unix.TCP_KEEPIDLE, d)
}

// SetKeepAliveConfig sets all of keepalive. Zero and negative values mean what they do for TCP.
func (c *Conn) SetKeepAliveConfig(config net.KeepAliveConfig) error {
	if err := c.SetKeepAlivePeriod(config.Idle); err != nil {
		return err
	}
	if err := c.setKeepAliveTime(unix.TCP_KEEPINTVL, config.Interval); err != nil {
		return err
	}
	if config.Count == 0 {
		config.Count = defaultKeepAliveCount
	}
	if config.Count > 0 {
		if err := c.setInt(unix.IPPROTO_TCP, unix.TCP_KEEPCNT, config.Count); err != nil {
			return err
		}
	}
	return c.SetKeepAlive(config.Enable)
}
