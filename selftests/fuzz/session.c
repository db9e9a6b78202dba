// SPDX-License-Identifier: GPL-2.0
/* The end-to-end handshake: any payloads inside real messages, and then any damage to those. */
#include <stdlib.h>

#include "common/handshake.h"

int LLVMFuzzerTestOneInput(const u8 *data, size_t size);

static void overlay(u8 *message, const u8 *damage, size_t len)
{
	for (size_t i = 0; i < len; i++)
		message[i] ^= damage[i];
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	struct {
		struct session_hello hello;
		struct session_answer answer;
		u8 damage1[HORNET_NOISE1_LEN], damage2[HORNET_NOISE2_LEN];
	} in = {};
	u8 name[IDENTITY_LEN] = {}, noise1[HORNET_NOISE1_LEN], noise2[HORNET_NOISE2_LEN];
	struct session_binding binding = { .identity = name, .tag = name };
	struct keypair key = { .secret = { 8 } };
	struct noise source, destination;
	struct session_answer answer;
	struct session_hello hello;
	bool ok;

	memcpy(&in, data, MIN(size, sizeof(in)));
	keypair_complete(&key);
	if (!session_initiate(&source, &binding, key.public, &in.hello, noise1))
		abort();
	overlay(noise1, in.damage1, sizeof(noise1));
	ok = session_respond(&destination, &binding, &key, noise1, &hello);
	if (ok != hornet_is_zero(in.damage1, sizeof(in.damage1)) ||
	    (ok && memcmp(&hello, &in.hello, sizeof(hello)) != 0))
		abort();
	if (!ok)
		return 0;

	noise_write_second(&destination, &in.answer, sizeof(in.answer), noise2);
	overlay(noise2, in.damage2, sizeof(noise2));
	ok = noise_read_second(&source, noise2, &answer, sizeof(answer));
	if (ok != hornet_is_zero(in.damage2, sizeof(in.damage2)) ||
	    (ok && memcmp(&answer, &in.answer, sizeof(answer)) != 0))
		abort();
	return 0;
}
