// SPDX-License-Identifier: MIT

package hornet

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// A Reason says why a flow or a stream failed. A later kernel may give others than these.
type Reason int

// The values of HORNET_REASON.
const (
	ReasonNone Reason = iota
	ReasonNoNode
	ReasonNoDaemon
	ReasonNoRelays
	ReasonNoGuard
	ReasonBadPath
	ReasonClock
	ReasonNoDescriptor
	ReasonExpired
	ReasonNoAnswer
	ReasonPeerGone
	ReasonRefused
	ReasonBusy
	ReasonLimit
	ReasonReset
	ReasonDamaged
	ReasonKeepAlive
	ReasonNoStreams
	ReasonNoDirectory
	ReasonRevoked
	ReasonNotAllowed
	ReasonNoOTA
	ReasonNoRouter
	ReasonUntrusted
	ReasonUnreachable
	ReasonTooBig
	ReasonUncertified
)

var reasons = map[Reason]struct {
	errno unix.Errno
	text  string
}{
	ReasonNone:         {0, "nothing has failed"},
	ReasonNoNode:       {unix.ENETDOWN, "the node was stopped"},
	ReasonNoDaemon:     {unix.ENETDOWN, "hornetd is not running"},
	ReasonNoRelays:     {unix.ENETUNREACH, "too few relays are known for the path"},
	ReasonNoGuard:      {unix.ENETUNREACH, "no first relay answers"},
	ReasonBadPath:      {unix.ENETUNREACH, "the chosen path cannot be used"},
	ReasonClock:        {unix.ENETUNREACH, "this node's clock is wrong"},
	ReasonNoDescriptor: {unix.EHOSTUNREACH, "there is no descriptor for the destination"},
	ReasonExpired:      {unix.EHOSTUNREACH, "the destination's descriptor has expired"},
	ReasonNoAnswer:     {unix.EHOSTUNREACH, "the destination does not answer"},
	ReasonPeerGone:     {unix.EHOSTUNREACH, "the peer's flow has ended"},
	ReasonRefused:      {unix.ECONNREFUSED, "nothing serves that port at the destination"},
	ReasonBusy:         {unix.ECONNREFUSED, "the destination is too busy for another flow"},
	ReasonLimit:        {unix.ENOBUFS, "this node has reached a limit on flows or sessions"},
	ReasonReset:        {unix.ECONNRESET, "the circuit closed before the stream had ended"},
	ReasonDamaged:      {unix.ECONNRESET, "the stream was changed on its way"},
	ReasonKeepAlive:    {unix.ETIMEDOUT, "the other end has stopped answering"},
	ReasonNoStreams:    {unix.ECONNREFUSED, "the destination takes no streams"},
	ReasonNoDirectory:  {unix.EHOSTUNREACH, "no directory authority answers"},
	ReasonRevoked:      {unix.EHOSTUNREACH, "the destination's identity is revoked"},
	ReasonNotAllowed:   {unix.ECONNREFUSED, "the service is open only to other clients"},
	ReasonNoOTA:        {unix.ENETUNREACH, "this node is not set up for one-time addresses"},
	ReasonNoRouter:     {unix.ENETUNREACH, "the access router does not answer"},
	ReasonUntrusted:    {unix.EHOSTUNREACH, "no trusted AS vouches for the listener's address"},
	ReasonUnreachable:  {unix.EHOSTUNREACH, "a router has no way to the destination"},
	ReasonTooBig:       {unix.EMSGSIZE, "a link on the way has too small an MTU"},
	ReasonUncertified:  {unix.ECONNREFUSED, "the listener wants a certificate from an AS it trusts"},
}

// String puts the reason in words.
func (r Reason) String() string {
	if known, found := reasons[r]; found {
		return known.text
	}
	return "the reason is unknown to this version of the package"
}

// A Failure is an errno together with its reason.
type Failure struct {
	Errno  unix.Errno
	Reason Reason
}

func (f *Failure) Error() string { return f.Errno.Error() + ": " + f.Reason.String() }

// Unwrap returns the errno.
func (f *Failure) Unwrap() error { return f.Errno }

// Timeout is the errno's, so that a [net.OpError] answers as it would for TCP.
func (f *Failure) Timeout() bool { return f.Errno.Timeout() }

// ReasonOf returns the reason behind err, or [ReasonNone] if its errno says it all.
func ReasonOf(err error) Reason {
	var failure *Failure
	if errors.As(err, &failure) {
		return failure.Reason
	}
	return ReasonNone
}

// explain wraps the error of a call on fd. It passes nil through.
func explain(fd int, call string, err error) error {
	if errno, ok := err.(unix.Errno); ok {
		// The option keeps the last failure's reason, which may have nothing to do with this error.
		reason, failed := unix.GetsockoptInt(fd, solHornet, optReason)
		if failed == nil && reasons[Reason(reason)].errno == errno {
			err = &Failure{errno, Reason(reason)}
		}
	}
	return os.NewSyscallError(call, err)
}
