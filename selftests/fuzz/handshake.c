// SPDX-License-Identifier: GPL-2.0
/* Link handshakes. The input is laid over real packets, whose mac is then made good. */
#include <stdlib.h>

#include "common/handshake.h"

int LLVMFuzzerTestOneInput(const u8 *data, size_t size);

static void overlay(struct handshake *packet, const u8 *data, size_t size, size_t start)
{
	for (size_t i = 0; i < sizeof(*packet) && start + i < size; i++)
		((u8 *)packet)[i] ^= data[start + i];
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	struct keypair client = { .secret = { 8 } }, relay = { .secret = { 16 } };
	union endpoint from = { .any.sa_family = size % 2 ? AF_INET : AF_INET6 };
	struct handshake genuine, packet, answer;
	struct link_welcome welcome = {};
	struct noise initiator, responder;
	struct noise_keys ours, theirs;
	static struct gate gate;
	static s64 calls;

	keypair_complete(&client);
	keypair_complete(&relay);
	if (!handshake_initiate(&initiator, &client, relay.public, &genuine))
		abort();
	packet = genuine;
	overlay(&packet, data, size, 0);
	handshake_mac(&packet, relay.public, packet.initiation.mac);
	if (!handshake_header_valid(&packet))
		return 0;

	/* Enough calls in each second to bring on cookies and puzzles. */
	if (gate_check(&gate, relay.public, &packet, &from, 1 + calls++ / 1000, &answer) ==
	    GATE_CHALLENGE) {
		memcpy(packet.initiation.cookie, answer.challenge.cookie, COOKIE_LEN);
		handshake_mac(&packet, relay.public, packet.initiation.mac);
		gate_check(&gate, relay.public, &packet, &from, gate.second, &answer);
	}
	if (!handshake_respond(&responder, &relay, &packet, &welcome, &answer))
		return 0;
	if (packet.index != genuine.index ||
	    memcmp(packet.initiation.noise, genuine.initiation.noise,
		   sizeof(packet.initiation.noise)) != 0)
		abort();

	overlay(&answer, data, size, sizeof(packet));
	if (!noise_read_second(&initiator, answer.response, &welcome, sizeof(welcome)))
		return 0;
	noise_split(&initiator, &ours);
	noise_split(&responder, &theirs);
	if (memcmp(&ours, &theirs, sizeof(ours)) != 0)
		abort();
	return 0;
}
