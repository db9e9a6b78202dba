// SPDX-License-Identifier: MIT

package hornet

import (
	"context"
	"errors"
	"net"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestNameSyntax(t *testing.T) {
	longest := strings.Repeat("a", 40)
	for name, want := range map[string]bool{
		"a.anon": true, "Shop-2.ANON.": true, "peer-1.anon": true, longest + ".anon": true,
		".anon": false, "-a.anon": false, "a-.anon": false, "a.b.anon": false, "a_b.anon": false,
		"shop": false, "shop.anon..": false, "shop.anon\n": false, "\u212a.anon": false,
		longest + "a.anon": false, knownName: false,
	} {
		if _, got := canonical(name); got != want {
			t.Errorf("%q: got %v", name, got)
		}
	}
}

func TestResolveWithoutLookup(t *testing.T) {
	ctx := context.Background()
	if id, err := Resolve(ctx, knownName); err != nil || id.String() != knownName {
		t.Errorf("got %v, %v", id, err)
	}
	for address, want := range map[string]string{
		"b" + knownName[1:] + ":7": "mistyped",
		"example.com:7":            "not a .anon name",
		"shop.anon":                "missing port",
		"shop.anon:http":           "not a number",
	} {
		var wrong *net.AddrError
		if _, err := ResolveAddr(ctx, address); !errors.As(err, &wrong) || !strings.Contains(wrong.Err, want) {
			t.Errorf("%q: got %v", address, err)
		}
	}
}

func TestRegistered(t *testing.T) {
	if *registered == "" {
		t.Skip("needs a network with a registered name")
	}
	ctx, name := context.Background(), strings.ToUpper(*registered)+".Anon."
	resolve := func(netns, name string) (Identity, error) {
		return inside(netns, func() (Identity, error) { return Resolve(ctx, name) })
	}
	failure := func(t *testing.T, err error) (lookup *net.DNSError) {
		t.Helper()
		if !errors.As(err, &lookup) {
			t.Fatalf("got %T %v", err, err)
		}
		return lookup
	}

	t.Run("Resolve", func(t *testing.T) {
		if id, err := resolve(*clientNetns, name); err != nil || id.String() != *serverName {
			t.Fatalf("got %v, %v", id, err)
		}
	})
	t.Run("Dial", func(t *testing.T) {
		listener, err := inside(*serverNetns, func() (net.Listener, error) { return Listen("hornet", *serverName+":81") })
		check(t, err)
		defer listener.Close()
		near, err := dial(ctx, "tcp", name+":81")
		check(t, err)
		far, err := listener.Accept()
		check(t, err)
		carry(t, keep(t, near), keep(t, far))
		if got := near.RemoteAddr().String(); got != *serverName+":81" {
			t.Fatal(got)
		}
	})
	t.Run("Unknown", func(t *testing.T) {
		_, err := dial(ctx, "tcp", "nobody.anon:81")
		if lookup := failure(t, err); !lookup.IsNotFound || lookup.Temporary() {
			t.Fatalf("got %#v", lookup)
		}
	})
	t.Run("NoDaemon", func(t *testing.T) {
		_, err := resolve("", name)
		if lookup := failure(t, err); lookup.IsNotFound || !errors.Is(err, errNoDaemon) {
			t.Fatalf("got %#v", lookup)
		}
	})
	t.Run("Context", func(t *testing.T) {
		if *clientPID == 0 {
			t.Skip("needs a daemon to pause")
		}
		check(t, unix.Kill(*clientPID, unix.SIGSTOP))
		defer unix.Kill(*clientPID, unix.SIGCONT)
		// Only the context can make this error: the lookup's own patience gives a timeout.
		canceled, cancel := context.WithCancel(ctx)
		time.AfterFunc(50*time.Millisecond, cancel)
		if _, err := dial(canceled, "tcp", "paused.anon:81"); !errors.Is(failure(t, err), context.Canceled) {
			t.Fatal(err)
		}
		_, err := dialWith(ctx, &Dialer{Timeout: time.Nanosecond}, "tcp", "paused.anon:81")
		if !failure(t, err).Timeout() {
			t.Fatal(err)
		}
	})
}
