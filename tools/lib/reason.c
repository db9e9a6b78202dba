// SPDX-License-Identifier: MIT
/* Why a flow or a stream failed, in words. */
#include "hornet.h"

static const char *const texts[] = {
	[HORNET_REASON_NONE]		= "nothing has failed",
	[HORNET_REASON_NO_NODE]		= "the node was stopped",
	[HORNET_REASON_NO_DAEMON]	= "hornetd is not running",
	[HORNET_REASON_NO_RELAYS]	= "too few relays are known for the path",
	[HORNET_REASON_NO_GUARD]	= "no first relay answers",
	[HORNET_REASON_BAD_PATH]	= "the chosen path cannot be used",
	[HORNET_REASON_CLOCK]		= "this node's clock is wrong",
	[HORNET_REASON_NO_DESCRIPTOR]	= "there is no descriptor for the destination",
	[HORNET_REASON_EXPIRED]		= "the destination's descriptor has expired",
	[HORNET_REASON_NO_ANSWER]	= "the destination does not answer",
	[HORNET_REASON_PEER_GONE]	= "the peer's flow has ended",
	[HORNET_REASON_REFUSED]		= "nothing serves that port at the destination",
	[HORNET_REASON_BUSY]		= "the destination is too busy for another flow",
	[HORNET_REASON_LIMIT]		= "this node has reached a limit on flows or sessions",
	[HORNET_REASON_RESET]		= "the circuit closed before the stream had ended",
	[HORNET_REASON_DAMAGED]		= "the stream was changed on its way",
	[HORNET_REASON_KEEPALIVE]	= "the other end has stopped answering",
	[HORNET_REASON_NO_STREAMS]	= "the destination takes no streams",
	[HORNET_REASON_NO_DIRECTORY]	= "no directory authority answers",
	[HORNET_REASON_REVOKED]		= "the destination's identity is revoked",
	[HORNET_REASON_NOT_ALLOWED]	= "the service is open only to other clients",
	[HORNET_REASON_NO_OTA]		= "this node is not set up for one-time addresses",
	[HORNET_REASON_NO_ROUTER]	= "the access router does not answer",
	[HORNET_REASON_UNTRUSTED]	= "no trusted AS vouches for the listener's address",
	[HORNET_REASON_UNREACHABLE]	= "a router has no way to the destination",
	[HORNET_REASON_TOO_BIG]		= "a link on the way has too small an MTU",
	[HORNET_REASON_UNCERTIFIED]	= "the listener wants a certificate from an AS it trusts",
};

const char *hornet_reason_text(int reason)
{
	if (reason < 0 || (size_t)reason >= sizeof(texts) / sizeof(*texts))
		return "the reason is unknown to this version of libhornet";
	return texts[reason];
}
