// SPDX-License-Identifier: MIT

package hornet

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"io"
	"net"
	"os"
	"runtime"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// selftests/go_test.py sets these. Without them, the tests use this namespace's node, if any.
var (
	clientNetns = flag.String("client", "", "the file of the client's network namespace")
	serverNetns = flag.String("server", "", "the file of the server's network namespace")
	serverName  = flag.String("identity", "*", "the server's name")
	relayNames  = flag.String("relays", "", "the names of the relays, with commas between")
	clientPID   = flag.Int("client-daemon", 0, "the process of the client's hornetd, which tests may pause")
	reasonTable = flag.String("reasons", "", "libhornet's errno and text for each reason, as JSON")
	registered  = flag.String("registered", "", "a name, without .anon, that the server's identity has")
	wantFamily  = flag.Int("family", 0, "the family that the module was given, or -1 if it is not loaded")
	stopsNode   = flag.Bool("stops-node", false, "the runner stops the node when it reads the line \"ready\"")
)

// How long to wait for something that should happen at once.
const patience = time.Minute

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// inside runs f in a network namespace. The sockets that it makes stay there.
func inside[T any](netns string, f func() (T, error)) (T, error) {
	if netns == "" {
		return f()
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	enter := func(file *os.File) {
		defer file.Close()
		must(0, unix.Setns(int(file.Fd()), unix.CLONE_NEWNET))
	}
	home := must(os.Open("/proc/thread-self/ns/net"))
	enter(must(os.Open(netns)))
	defer enter(home)
	return f()
}

func needNode(t *testing.T) {
	t.Helper()
	if *serverNetns != "" {
		return
	}
	listener, err := Listen("hornet", ":0")
	if err != nil {
		t.Skip("no node to serve on: ", err)
	}
	listener.Close()
}

func needRelays(t *testing.T) {
	t.Helper()
	if *relayNames == "" {
		t.Skip("needs a path through relays")
	}
}

func dialWith(ctx context.Context, d *Dialer, network, address string) (net.Conn, error) {
	return inside(*clientNetns, func() (net.Conn, error) { return d.DialContext(ctx, network, address) })
}

func dial(ctx context.Context, network, address string) (net.Conn, error) {
	return dialWith(ctx, new(Dialer), network, address)
}

// public is how a client names the server's port.
func public(local net.Addr) string {
	_, port, _ := net.SplitHostPort(local.String())
	return net.JoinHostPort(*serverName, port)
}

func listen(t *testing.T) *Listener {
	t.Helper()
	needNode(t)
	listener, err := inside(*serverNetns, func() (net.Listener, error) { return Listen("hornet", ":0") })
	check(t, err)
	t.Cleanup(func() { listener.Close() })
	check(t, listener.(*Listener).SetDeadline(time.Now().Add(5*patience)))
	return listener.(*Listener)
}

// keep closes conn when the test ends, and keeps it from waiting for ever.
func keep(t *testing.T, conn net.Conn) net.Conn {
	t.Cleanup(func() { conn.Close() })
	check(t, conn.SetDeadline(time.Now().Add(patience)))
	return conn
}

func pair(t *testing.T) (client, server *Conn) {
	t.Helper()
	listener := listen(t)
	near, err := dial(context.Background(), "hornet", public(listener.Addr()))
	check(t, err)
	far, err := listener.Accept()
	check(t, err)
	return keep(t, near).(*Conn), keep(t, far).(*Conn)
}

func random(size int) []byte {
	data := make([]byte, size)
	must(rand.Read(data))
	return data
}

// carry checks that what one end writes, the other reads.
func carry(t *testing.T, from io.Writer, to io.Reader) {
	t.Helper()
	sent, got := random(3000), make([]byte, 3000)
	_, err := from.Write(sent)
	check(t, err)
	_, err = io.ReadFull(to, got)
	check(t, err)
	if !bytes.Equal(got, sent) {
		t.Fatal("the data changed on its way")
	}
}

func wantError(t *testing.T, err error, op string, cause error, reason Reason) {
	t.Helper()
	opError, ok := err.(*net.OpError)
	if !ok || opError.Op != op || !errors.Is(err, cause) || ReasonOf(err) != reason {
		t.Fatalf("got %T %q with reason %d; want %s: %q with reason %d", err, err, ReasonOf(err), op, cause, reason)
	}
}

func option(t *testing.T, s *socket, level, name int) (value int) {
	t.Helper()
	check(t, s.control("getsockopt", func(fd int) (err error) {
		value, err = unix.GetsockoptInt(fd, level, name)
		return err
	}))
	return value
}

func openFiles() int { return len(must(os.ReadDir("/proc/self/fd"))) }
