// SPDX-License-Identifier: MIT

package hornet

import (
	"encoding/json"
	"errors"
	"net"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

// libhornet's name for the key 00 01 02 ... 1f.
const knownName = "aaaqeayeaudaocajbifqydiob4ibceqtcqkrmfyydenbwha5dypv7zyb.anon"

func knownKey() (key Identity) {
	for i := range key {
		key[i] = byte(i)
	}
	return key
}

func nameOfVersion(version byte) string {
	key := knownKey()
	sum := key.checksum(version)
	return nameEncoding.EncodeToString(append(key[:], sum[0], sum[1], version)) + nameSuffix
}

func TestAddrText(t *testing.T) {
	handle := "peer-000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f"
	for _, c := range []struct {
		text, canonical string
		want            Addr
	}{
		{knownName + ":7", knownName + ":7", Addr{KindIdentity, knownKey(), 7}},
		{strings.ToUpper(knownName) + ".:065535", knownName + ":65535", Addr{KindIdentity, knownKey(), 65535}},
		{"*:0", "*:0", Addr{}},
		{":80", "*:80", Addr{Port: 80}},
		{handle, handle, Addr{KindPeer, knownKey(), 0}},
	} {
		got, err := ParseAddr(c.text)
		if err != nil || *got != c.want || got.String() != c.canonical {
			t.Errorf("%q: got %v, %v", c.text, got, err)
		}
	}
	if size := unsafe.Sizeof(sockaddr{}); size != 40 {
		t.Errorf("struct sockaddr_hornet has %d bytes", size)
	}
}

func TestAddrFaults(t *testing.T) {
	for text, want := range map[string]string{
		"":                   "missing port",
		knownName:            "missing port",
		knownName + ":":      "port is not",
		knownName + ":65536": "port is not",
		knownName + ":+7":    "port is not",
		knownName + ":7 ":    "port is not",
		"localhost:7":        "not a .anon name",
		"10.0.0.1:7":         "not a .anon name",
		knownName + "..:7":   "not a .anon name",
		knownName[1:] + ":7": "not a .anon name",
		"peer-00":            "not a peer's handle",

		knownName[:56] + ":7":                               "not a .anon name",
		knownName[:55] + "=.anon:7":                         "not a .anon name",
		knownName[:8] + "\n" + knownName[8:] + ":7":         "not a .anon name",
		strings.Replace(knownName, "k", "\u212a", 1) + ":7": "not a .anon name",
		"b" + knownName[1:] + ":7":                          "checksum",
		nameOfVersion(0) + ":7":                             "not a .anon name",
		nameOfVersion(2) + ":7":                             "later version",
		"peer-" + strings.Repeat("0", 64) + ":7":            "not a peer's handle",
	} {
		var fault *net.AddrError
		if _, err := ParseAddr(text); !errors.As(err, &fault) || !strings.Contains(fault.Err, want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func FuzzParseAddr(f *testing.F) {
	for _, seed := range []string{knownName + ":7", "*:0", "peer-" + strings.Repeat("5a", 32)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if addr, err := ParseAddr(text); err == nil && *must(ParseAddr(addr.String())) != *addr {
			t.Errorf("%q changes when it is written and read again", text)
		}
	})
}

func TestReasonsAreLibhornets(t *testing.T) {
	if *reasonTable == "" {
		t.Skip("needs -reasons")
	}
	var table []struct {
		Errno unix.Errno
		Text  string
	}
	check(t, json.Unmarshal([]byte(*reasonTable), &table))
	if len(table) != len(reasons) {
		t.Fatalf("%d reasons here, and %d there", len(reasons), len(table))
	}
	for number, want := range table {
		if reason := Reason(number); reason.String() != want.Text || reasons[reason].errno != want.Errno {
			t.Errorf("reason %d is %v here, and %v there", number, reasons[reason], want)
		}
	}
}

func TestFamily(t *testing.T) {
	if *wantFamily == 0 {
		t.Skip("needs -family")
	}
	family, err := Family()
	if *wantFamily > 0 && (err != nil || family != *wantFamily) {
		t.Fatalf("got %d, %v", family, err)
	}
	if *wantFamily < 0 {
		_, err := Dial("hornet", "*:7")
		wantError(t, err, "dial", unix.EAFNOSUPPORT, ReasonNone)
	}
}
