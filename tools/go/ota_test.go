// SPDX-License-Identifier: MIT

package hornet

import (
	"context"
	"net"
	"testing"

	"golang.org/x/sys/unix"
)

// A node's own identity is reached inside the kernel, so this needs no AS.
func TestOneTimeAddresses(t *testing.T) {
	// The same port, in the other space.
	listenPacket(t, *clientNetns, ":4010")
	config := ListenConfig{OTA: OTA{Pad: true}}
	conn, err := inside(*clientNetns, func() (net.PacketConn, error) { return config.ListenPacket("hornetota", ":4010") })
	check(t, err)
	server := keep(t, conn.(*PacketConn)).(*PacketConn)

	options := map[int]OTA{
		optOTAPerFlow:   {PerFlow: true},
		optOTAPad:       {Pad: true},
		optOTACertified: {Certified: true},
		optOTAErrors:    {Errors: true},
	}
	for wanted, ota := range options {
		client := keep(t, must(dialWith(context.Background(), &Dialer{OTA: ota}, "hornetota", ":4010")))
		check(t, must(client.(*PacketConn).SyscallConn()).Control(func(fd uintptr) {
			for option := range options {
				if got := must(unix.GetsockoptInt(int(fd), solHornet, option)); got != toInt(option == wanted) {
					t.Errorf("with %+v, option %d is %d", ota, option, got)
				}
			}
		}))
		must(client.Write([]byte("hello")))
		echo(t, server)
		must(client.Read(make([]byte, 5)))
	}

	_, err = dialWith(context.Background(), &Dialer{PathLength: 2}, "hornetota", ":4010")
	wantError(t, err, "dial", unix.ENOPROTOOPT, ReasonNone)
	_, err = dialWith(context.Background(), &Dialer{OTA: OTA{Pad: true}}, "hornetgram", ":4010")
	wantError(t, err, "dial", errNotOTA, ReasonNone)
}
