// SPDX-License-Identifier: MIT

package hornet

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/nettest"
	"golang.org/x/sys/unix"
)

func TestConn(t *testing.T) {
	listener := listen(t)
	nettest.TestConn(t, func() (client, server net.Conn, stop func(), err error) {
		if client, err = dial(context.Background(), "hornet", public(listener.Addr())); err != nil {
			return nil, nil, nil, err
		}
		if server, err = listener.Accept(); err != nil {
			client.Close()
			return nil, nil, nil, err
		}
		return client, server, func() { client.Close(); server.Close() }, nil
	})
}

func TestAddresses(t *testing.T) {
	client, server := pair(t)
	if got, want := client.RemoteAddr().String(), public(server.LocalAddr()); got != want {
		t.Errorf("the client's peer is %s, not %s", got, want)
	}
	if peer := server.RemoteAddr().(*Addr); peer.Kind != KindPeer || peer.Key == [32]byte{} {
		t.Errorf("the server's peer is %v", peer)
	}
	if got := client.LocalAddr().String(); got != "*:0" {
		t.Errorf("the client is %s", got)
	}
}

func TestCloseWrite(t *testing.T) {
	client, server := pair(t)
	sent := random(1 << 20)
	go func() {
		client.Write(sent)
		client.CloseWrite()
	}()
	got, err := io.ReadAll(server)
	if err != nil || !bytes.Equal(got, sent) {
		t.Fatalf("read %d bytes, and then %v", len(got), err)
	}
	carry(t, server, client)
	_, err = client.Write([]byte("x"))
	wantError(t, err, "write", unix.EPIPE, ReasonNone)
}

func TestCloseRead(t *testing.T) {
	client, server := pair(t)
	time.AfterFunc(50*time.Millisecond, func() { client.CloseRead() })
	if _, err := client.Read(make([]byte, 1)); err != io.EOF {
		t.Fatal(err)
	}
	carry(t, client, server)
}

func TestEmptyBuffers(t *testing.T) {
	client, server := pair(t)
	must(client.Write(nil))
	must(server.Read(nil))
	carry(t, client, server)
}

func TestClosed(t *testing.T) {
	client, _ := pair(t)
	time.AfterFunc(50*time.Millisecond, func() { client.Close() })
	_, err := client.Read(make([]byte, 1))
	wantError(t, err, "read", net.ErrClosed, ReasonNone)
	_, err = client.Write([]byte("x"))
	wantError(t, err, "write", net.ErrClosed, ReasonNone)
	wantError(t, client.SetDeadline(time.Now()), "set", net.ErrClosed, ReasonNone)
	wantError(t, client.SetKeepAlive(true), "set", net.ErrClosed, ReasonNone)
	wantError(t, client.CloseWrite(), "close", net.ErrClosed, ReasonNone)
	wantError(t, client.Close(), "close", net.ErrClosed, ReasonNone)
}

func TestLingerZeroResets(t *testing.T) {
	client, server := pair(t)
	carry(t, client, server)
	check(t, client.SetLinger(0))
	check(t, client.Close())
	for range 2 {
		_, err := server.Read(make([]byte, 1))
		wantError(t, err, "read", unix.ECONNRESET, ReasonReset)
	}
}

func TestOptions(t *testing.T) {
	client, server := pair(t)
	want := func(conn *Conn, level, name, value int) {
		t.Helper()
		if got := option(t, conn.socket, level, name); got != value {
			t.Errorf("option %d at level %d is %d, not %d", name, level, got, value)
		}
	}
	for _, conn := range []*Conn{client, server} {
		want(conn, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1)
		want(conn, unix.SOL_SOCKET, unix.SO_KEEPALIVE, 0)
	}
	check(t, client.SetNoDelay(false))
	want(client, unix.IPPROTO_TCP, unix.TCP_NODELAY, 0)

	check(t, client.SetKeepAliveConfig(net.KeepAliveConfig{Enable: true, Idle: 1500 * time.Millisecond, Count: 4}))
	check(t, client.SetKeepAliveConfig(net.KeepAliveConfig{Enable: true, Idle: -1, Interval: -1, Count: -1}))
	want(client, unix.SOL_SOCKET, unix.SO_KEEPALIVE, 1)
	want(client, unix.IPPROTO_TCP, unix.TCP_KEEPIDLE, 2)
	want(client, unix.IPPROTO_TCP, unix.TCP_KEEPINTVL, 15)
	want(client, unix.IPPROTO_TCP, unix.TCP_KEEPCNT, 4)
	wantError(t, client.SetKeepAlivePeriod(1000*time.Hour), "set", unix.EINVAL, ReasonNone)

	check(t, client.SetReadBuffer(50000))
	check(t, client.SetWriteBuffer(60000))
	want(client, unix.SOL_SOCKET, unix.SO_RCVBUF, 100000)
	want(client, unix.SOL_SOCKET, unix.SO_SNDBUF, 120000)

	for seconds, on := range map[int]int{-1: 0, 5: 1} {
		check(t, client.SetLinger(seconds))
		want(client, unix.SOL_SOCKET, unix.SO_LINGER, on)
	}
}

func TestAcceptEnds(t *testing.T) {
	listener := listen(t)
	check(t, listener.SetDeadline(time.Now().Add(20*time.Millisecond)))
	_, err := listener.Accept()
	wantError(t, err, "accept", os.ErrDeadlineExceeded, ReasonNone)

	check(t, listener.SetDeadline(time.Time{}))
	time.AfterFunc(20*time.Millisecond, func() { listener.Close() })
	_, err = listener.Accept()
	wantError(t, err, "accept", net.ErrClosed, ReasonNone)
}

func TestSharingAPort(t *testing.T) {
	needNode(t)
	serve := func(config ListenConfig, address string) (net.Listener, error) {
		return inside(*serverNetns, func() (net.Listener, error) { return config.Listen("tcp", address) })
	}
	first := must(serve(ListenConfig{ReusePort: true}, ":0"))
	defer first.Close()
	_, err := serve(ListenConfig{}, first.Addr().String())
	wantError(t, err, "listen", unix.EADDRINUSE, ReasonNone)
	must(serve(ListenConfig{ReusePort: true}, first.Addr().String())).Close()
}

func TestRefusal(t *testing.T) {
	listener := listen(t)
	listener.Close()
	before := openFiles()
	_, err := dial(context.Background(), "hornet", public(listener.Addr()))
	wantError(t, err, "dial", unix.ECONNREFUSED, ReasonRefused)
	want := "dial hornet " + public(listener.Addr()) + ": connect: connection refused: " + ReasonRefused.String()
	if err.Error() != want || openFiles() != before {
		t.Fatalf("%q, with %d more files open", err, openFiles()-before)
	}
}

func TestBadArguments(t *testing.T) {
	var network net.UnknownNetworkError
	var address *net.AddrError
	fails := func(_ any, err error) error { return err }
	for _, c := range []struct {
		err  error
		want any
	}{
		{fails(Dial("unix", "*:7")), &network},
		{fails(Listen("hornetgram", ":7")), &network},
		{fails(ListenPacket("hornet", ":7")), &network},
		{fails(Dial("tcp", "localhost:7")), &address},
		{fails(Listen("hornet", "7")), &address},
	} {
		if _, ok := c.err.(*net.OpError); !ok || !errors.As(c.err, c.want) {
			t.Errorf("got %T %v, want %T", c.err, c.err, c.want)
		}
	}
}

func TestDialEnds(t *testing.T) {
	needRelays(t)
	address, before := public(listen(t).Addr()), openFiles()
	// With no daemon at work, a dial waits.
	check(t, unix.Kill(*clientPID, unix.SIGSTOP))
	defer unix.Kill(*clientPID, unix.SIGCONT)

	ctx, cancel := context.WithCancel(context.Background())
	time.AfterFunc(50*time.Millisecond, cancel)
	for range 2 {
		_, err := dial(ctx, "hornet", address)
		wantError(t, err, "dial", context.Canceled, ReasonNone)
	}
	_, err := dialWith(context.Background(), &Dialer{Timeout: 50 * time.Millisecond}, "hornet", address)
	wantError(t, err, "dial", context.DeadlineExceeded, ReasonNone)
	if !err.(net.Error).Timeout() || openFiles() != before {
		t.Fatalf("%v is no timeout, or %d more files are open", err, openFiles()-before)
	}
}

func TestContextOutlivesDial(t *testing.T) {
	listener := listen(t)
	ctx, cancel := context.WithCancel(context.Background())
	client := must(dial(ctx, "hornet", public(listener.Addr())))
	defer client.Close()
	cancel()
	server := keep(t, must(listener.Accept()))
	carry(t, server, client)
	carry(t, client, server)
}

func TestPaths(t *testing.T) {
	needRelays(t)
	var relays []Identity
	for _, name := range strings.Split(*relayNames, ",") {
		relays = append(relays, must(ParseIdentity(name)))
	}
	listener := listen(t)
	try := func(d Dialer) (net.Conn, error) {
		return dialWith(context.Background(), &d, "hornet", public(listener.Addr()))
	}
	for _, d := range []Dialer{{PathLength: 1}, {Path: relays[1:]}} {
		carry(t, keep(t, must(try(d))), keep(t, must(listener.Accept())))
	}
	_, err := try(Dialer{PathLength: len(relays) + 1})
	wantError(t, err, "dial", unix.ENETUNREACH, ReasonNoRelays)
	_, err = try(Dialer{Path: []Identity{relays[0], knownKey()}})
	wantError(t, err, "dial", unix.ENETUNREACH, ReasonBadPath)
	_, err = try(Dialer{PathLength: 7})
	wantError(t, err, "dial", unix.EINVAL, ReasonNone)
}

func TestStoppedNode(t *testing.T) {
	if !*stopsNode {
		t.Skip("needs a runner that stops the node")
	}
	client, _ := pair(t)
	listener, packets := listen(t), listenPacket(t, *serverNetns, *serverName+":7")
	accepted := make(chan error)
	go func() {
		_, err := listener.Accept()
		accepted <- err
	}()
	must(os.Stdout.WriteString("ready\n"))
	_, err := client.Read(make([]byte, 1))
	wantError(t, err, "read", unix.ENETDOWN, ReasonNoNode)
	wantError(t, <-accepted, "accept", unix.ENETDOWN, ReasonNoNode)
	_, err = listener.Accept()
	wantError(t, err, "accept", unix.ENETDOWN, ReasonNoNode)
	_, _, err = packets.ReadFrom(nil)
	wantError(t, err, "read", unix.ENETDOWN, ReasonNoNode)
}
