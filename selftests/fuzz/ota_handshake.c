// SPDX-License-Identifier: GPL-2.0
/* The handshake of one-time addresses: any hello and answer, and then at most one byte changed. */
#include "common/ota_handshake.h"
#include "wire.h"

int LLVMFuzzerInitialize(int *argc __always_unused, char ***argv __always_unused)
{
	return fuzz_start();
}

/* An answer that is accepted names no address outside the listener's AS. */
static void try_answer(struct input *input, const struct ota_certificate *listener)
{
	struct ota_answer answer;

	take(input, &answer, sizeof(answer));
	if (ota_answer_reason(&answer, listener))
		return;
	require(answer.status == OTA_ACCEPTED);
	for (int i = 0; i < HORNET_OTA_BUNDLE; i++)
		require(answer.addresses[i].locator == listener->address.locator);
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	struct keypair key = { .secret = { 8 } }, ephemeral = { .secret = { 16 } };
	struct ota_anchors anchors = { .count = 1 };
	struct ota_certificate listener = {};
	struct input input = { data, size };
	struct ota_handshake message = {};
	u8 identity[IDENTITY_LEN] = {};
	struct noise caller, callee;
	struct ota_hello sent, got;
	bool intact;

	keypair_complete(&key);
	keypair_complete(&ephemeral);
	memcpy(listener.key, key.public, sizeof(listener.key));
	take(&input, &sent, sizeof(sent));
	if (take_below(&input, 2)) {
		memcpy(sent.certificate.key, ephemeral.public, sizeof(sent.certificate.key));
		sent.certificate.address = sent.addresses[0];
	}
	require(ota_initiate(&caller, identity, &listener, &ephemeral, &sent, &message));

	intact = damage(&input, message.noise, sizeof(message.noise)) == sizeof(message.noise);
	intact &= damage(&input, &message.packet.ends.destination, sizeof(listener.address)) ==
		  sizeof(listener.address);
	require(ota_respond(&callee, identity, &key, &message, &got) == intact);
	if (intact) {
		/* The one AS that is trusted has signed nothing. */
		memcpy(anchors.list[0].key, key.public, KEY_LEN);
		require(!memcmp(&got, &sent, sizeof(got)) &&
			!ota_hello_is_certified(&got, &callee, &anchors, FUZZ_NOW));
	}
	try_answer(&input, &listener);
	return 0;
}
