// SPDX-License-Identifier: MIT

package hornet

import (
	"bytes"
	"context"
	"errors"
	"net"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func listenPacket(t *testing.T, netns, address string) *PacketConn {
	t.Helper()
	needNode(t)
	conn, err := inside(netns, func() (net.PacketConn, error) { return ListenPacket("hornetgram", address) })
	check(t, err)
	return keep(t, conn.(*PacketConn)).(*PacketConn)
}

// echo returns one message to its sender.
func echo(t *testing.T, server *PacketConn) {
	t.Helper()
	buffer := make([]byte, MaxMessage)
	n, peer, err := server.ReadFrom(buffer)
	check(t, err)
	if peer.(*Addr).Kind != KindPeer {
		t.Fatalf("the sender is %v", peer)
	}
	must(server.WriteTo(buffer[:n], peer))
}

func TestPacketsOfADialedSocket(t *testing.T) {
	server := listenPacket(t, *serverNetns, ":4001")
	client := keep(t, must(dial(context.Background(), "udp", public(server.LocalAddr()))))
	buffer := make([]byte, MaxMessage)
	for _, size := range []int{0, 1, 993, MaxMessage} {
		sent := random(size)
		must(client.Write(sent))
		echo(t, server)
		if got := buffer[:must(client.Read(buffer))]; !bytes.Equal(got, sent) {
			t.Fatalf("sent %d bytes, and got %d others", size, len(got))
		}
	}
	_, err := client.Write(make([]byte, MaxMessage+1))
	wantError(t, err, "write", unix.EMSGSIZE, ReasonNone)
	_, err = client.(*PacketConn).WriteTo(nil, client.RemoteAddr())
	wantError(t, err, "write", net.ErrWriteToConnected, ReasonNone)
}

func TestPacketsOverManyPaths(t *testing.T) {
	server := listenPacket(t, *serverNetns, ":4009")
	for _, paths := range []Paths{PathsPool, PathsPacket} {
		client := keep(t, must(dialWith(context.Background(), &Dialer{Paths: paths}, "udp", public(server.LocalAddr()))))
		check(t, must(client.(*PacketConn).SyscallConn()).Control(func(fd uintptr) {
			if got := must(unix.GetsockoptInt(int(fd), solHornet, optPaths)); Paths(got) != paths {
				t.Errorf("HORNET_PATHS is %d, and not %d", got, paths)
			}
		}))
		must(client.Write([]byte("hello")))
		echo(t, server)
		must(client.Read(make([]byte, 5)))
		wantError(t, client.(*PacketConn).SetPaths(PathsSingle), "set", unix.EISCONN, ReasonNone)
	}
}

func TestPacketsToSeveralServers(t *testing.T) {
	client := listenPacket(t, *clientNetns, ":0")
	check(t, client.SetPathLength(2))
	check(t, client.SetPath(nil))
	for _, port := range []string{":4002", ":4003"} {
		server := listenPacket(t, *serverNetns, port)
		to := must(ParseAddr(public(server.LocalAddr())))
		must(client.WriteTo([]byte("hello"), to))
		echo(t, server)
		buffer := make([]byte, 4)
		n, from, err := client.ReadFrom(buffer)
		if err != nil || string(buffer[:n]) != "hell" || from.(*Addr).Port != to.Port {
			t.Fatalf("got %q from %v, %v", buffer[:n], from, err)
		}
	}
}

func TestPacketErrors(t *testing.T) {
	client := listenPacket(t, *clientNetns, ":0")
	var fault *net.AddrError
	for _, to := range []net.Addr{nil, (*Addr)(nil), &net.UDPAddr{}} {
		if _, err := client.WriteTo(nil, to); !errors.As(err, &fault) {
			t.Errorf("to %v: %v", to, err)
		}
	}
	_, err := client.WriteTo([]byte("x"), must(ParseAddr(*serverName+":4004")))
	op := "write"
	if err == nil {
		_, _, err = client.ReadFrom(nil)
		op = "read"
	}
	wantError(t, err, op, unix.ECONNREFUSED, ReasonRefused)

	check(t, client.SetReadDeadline(time.Now().Add(20*time.Millisecond)))
	_, from, err := client.ReadFrom(nil)
	wantError(t, err, "read", os.ErrDeadlineExceeded, ReasonNone)
	if from != nil || client.RemoteAddr() != nil {
		t.Errorf("addresses out of nowhere: %v, %v", from, client.RemoteAddr())
	}
}
