// SPDX-License-Identifier: MIT

package hornet

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"os"
	"regexp"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	netnsFolder    = "/run/netns/"
	controlVersion = 1
	lookupPatience = time.Minute
)

// At most 40 characters, so that a mistyped identity is never taken for one.
var registeredName = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,38}[a-z0-9])?\.anon$`)

// canonical returns name as hornetd takes it, and whether it is one that can be registered.
func canonical(name string) (string, bool) {
	name = strings.TrimSuffix(strings.Map(lowerASCII, name), ".")
	return name, registeredName.MatchString(name)
}

// controlPath is where the hornetd of this thread's network namespace listens.
func controlPath() string {
	if own, err := os.Stat("/proc/thread-self/ns/net"); err == nil {
		entries, _ := os.ReadDir(netnsFolder)
		for _, entry := range entries {
			if other, err := os.Stat(netnsFolder + entry.Name()); err == nil && os.SameFile(own, other) {
				return "/run/hornet/netns/" + entry.Name() + "/control"
			}
		}
	}
	return "/run/hornet/control"
}

var (
	errNotRegistered = errors.New("the name is not registered")
	errNoDaemon      = errors.New("hornetd is not running")
	errNoAnswer      = errors.New("too few authorities answer, or hornetd is busy")
)

func lookUp(ctx context.Context, name string) (Identity, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unixpacket", controlPath())
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ECONNREFUSED) {
		return Identity{}, errNoDaemon
	} else if err != nil {
		return Identity{}, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.SetDeadline(time.Unix(1, 0)) })()

	request := map[string]any{"version": controlVersion, "command": "resolve", "argument": name}
	if json.NewEncoder(conn).Encode(request) != nil {
		return Identity{}, errNoAnswer
	}
	buffer := make([]byte, 1024)
	n, err := conn.Read(buffer)
	var reply struct{ Result map[string]any }
	if err != nil || json.Unmarshal(buffer[:n], &reply) != nil {
		return Identity{}, errNoAnswer
	}
	found, answered := reply.Result["identity"]
	if text, ok := found.(string); ok {
		return ParseIdentity(text)
	} else if answered && found == nil {
		return Identity{}, errNotRegistered
	}
	return Identity{}, errNoAnswer
}

// Resolve is [ParseIdentity], but it also takes a registered name such as "shop.anon", and waits
// while hornetd looks that up anonymously. If the lookup fails, the error is a [*net.DNSError],
// although DNS is never asked. That has IsNotFound if nobody has the name, and else IsTemporary.
func Resolve(ctx context.Context, name string) (Identity, error) {
	plain, ok := canonical(name)
	if !ok {
		return ParseIdentity(name)
	}
	ctx, cancel := context.WithTimeout(ctx, lookupPatience)
	defer cancel()
	id, err := lookUp(ctx, plain)
	if err == nil {
		return id, nil
	}
	if ctx.Err() != nil {
		err = ctx.Err()
	}
	return Identity{}, &net.DNSError{
		UnwrapErr:   err,
		Err:         err.Error(),
		Name:        name,
		IsNotFound:  err == errNotRegistered,
		IsTemporary: err != errNotRegistered,
		IsTimeout:   err == context.DeadlineExceeded,
	}
}

// ResolveAddr is [ParseAddr], but it gives a registered name to [Resolve].
func ResolveAddr(ctx context.Context, address string) (*Addr, error) {
	host, port, found := strings.Cut(address, ":")
	if _, ok := canonical(host); !ok {
		return ParseAddr(address)
	}
	if !found {
		return nil, &net.AddrError{Err: "missing port in address", Addr: address}
	}
	addr, err := ParseAddr(":" + port)
	if err != nil {
		err.(*net.AddrError).Addr = address
		return nil, err
	}
	addr.Kind = KindIdentity
	if addr.Key, err = Resolve(ctx, host); err != nil {
		return nil, err
	}
	return addr, nil
}
