// SPDX-License-Identifier: MIT

package hornet

import (
	"crypto/sha256"
	"encoding/base32"
	"encoding/binary"
	"encoding/hex"
	"net"
	"strconv"
	"strings"
)

const (
	nameVersion = 1
	nameDigits  = 56
	nameSuffix  = ".anon"
	peerPrefix  = "peer-"
)

var nameEncoding = base32.NewEncoding("abcdefghijklmnopqrstuvwxyz234567")

// An Identity is a node's Ed25519 public key.
type Identity [32]byte

func (id Identity) checksum(version byte) [2]byte {
	sum := sha256.Sum256(append(append([]byte("hornet-v1 identity"), id[:]...), version))
	return [2]byte(sum[:2])
}

// String returns "NAME.anon".
func (id Identity) String() string {
	sum := id.checksum(nameVersion)
	return nameEncoding.EncodeToString(append(id[:], sum[0], sum[1], nameVersion)) + nameSuffix
}

// Unlike strings.ToLower, it makes no ASCII letter out of another script's.
func lowerASCII(r rune) rune {
	if 'A' <= r && r <= 'Z' {
		return r - 'A' + 'a'
	}
	return r
}

// ParseIdentity reads "NAME.anon", in any case and with or without a final dot. Its error is a
// [*net.AddrError].
func ParseIdentity(name string) (Identity, error) {
	fail := func(why string) (Identity, error) {
		return Identity{}, &net.AddrError{Err: why, Addr: name}
	}
	digits, found := strings.CutSuffix(strings.TrimSuffix(strings.Map(lowerASCII, name), "."), nameSuffix)
	raw, err := nameEncoding.DecodeString(digits)
	// The decoder skips line ends and takes padding, so both lengths count.
	if !found || err != nil || len(digits) != nameDigits || len(raw) != nameDigits*5/8 {
		return fail("not a .anon name")
	}
	id, sum, version := Identity(raw[:32]), [2]byte(raw[32:34]), raw[34]
	switch {
	// The checksum comes first, so that a typing error is not taken for a later version.
	case sum != id.checksum(version):
		return fail("wrong checksum; is the name mistyped?")
	case version > nameVersion:
		return fail("the name needs a later version of this package")
	case version < nameVersion:
		return fail("not a .anon name")
	}
	return id, nil
}

// A Kind says what an address names.
type Kind uint8

const (
	KindAny      Kind = iota // This node. The key is zero.
	KindIdentity             // The node whose Identity is the key.
	KindPeer                 // An anonymous client. The key is its handle, and the port is zero.
)

// An Addr is the address of a stream or datagram socket. It is comparable.
type Addr struct {
	Kind Kind
	Key  [32]byte
	Port uint16
}

// ParseAddr reads "NAME.anon:PORT", "peer-HEX", or for this node "*:PORT" or ":PORT". Its error
// is a [*net.AddrError].
func ParseAddr(address string) (*Addr, error) {
	if digits, found := strings.CutPrefix(address, peerPrefix); found {
		handle, err := hex.DecodeString(digits)
		if err != nil || len(handle) != len(Addr{}.Key) {
			return nil, &net.AddrError{Err: "not a peer's handle", Addr: address}
		}
		return &Addr{Kind: KindPeer, Key: [32]byte(handle)}, nil
	}
	host, digits, found := strings.Cut(address, ":")
	if !found {
		return nil, &net.AddrError{Err: "missing port in address", Addr: address}
	}
	port, err := strconv.ParseUint(digits, 10, 16)
	if err != nil {
		return nil, &net.AddrError{Err: "the port is not a number from 0 to 65535", Addr: address}
	}
	if host == "" || host == "*" {
		return &Addr{Port: uint16(port)}, nil
	}
	id, err := ParseIdentity(host)
	if err != nil {
		return nil, err
	}
	return &Addr{Kind: KindIdentity, Key: id, Port: uint16(port)}, nil
}

// Network returns "hornet".
func (a *Addr) Network() string { return "hornet" }

// String returns the text that [ParseAddr] reads.
func (a *Addr) String() string {
	switch {
	case a == nil:
		return "<nil>"
	case a.Kind == KindPeer:
		return peerPrefix + hex.EncodeToString(a.Key[:])
	case a.Kind == KindAny:
		return "*:" + strconv.Itoa(int(a.Port))
	}
	return Identity(a.Key).String() + ":" + strconv.Itoa(int(a.Port))
}

// orNil keeps a nil pointer from becoming an interface that is not nil.
func (a *Addr) orNil() net.Addr {
	if a == nil {
		return nil
	}
	return a
}

// sockaddr is struct sockaddr_hornet.
type sockaddr struct {
	family uint16
	port   [2]byte
	kind   Kind
	_      [3]byte
	key    [32]byte
}

func (a *Addr) sockaddr(family int) *sockaddr {
	raw := &sockaddr{family: uint16(family), kind: a.Kind, key: a.Key}
	binary.BigEndian.PutUint16(raw.port[:], a.Port)
	return raw
}

// addr returns nil if the kernel wrote no address.
func (raw *sockaddr) addr() *Addr {
	if raw.family == 0 {
		return nil
	}
	return &Addr{Kind: raw.kind, Key: raw.key, Port: binary.BigEndian.Uint16(raw.port[:])}
}
