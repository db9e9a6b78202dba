// SPDX-License-Identifier: GPL-2.0
/* A frame opens only if it is untouched and its zeros are zero, and then as it was sealed. */
#include "wire.h"

static struct hornet_gcm_key key;

int LLVMFuzzerInitialize(int *argc __attribute__((unused)), char ***argv __attribute__((unused)))
{
	static const u8 secret[HORNET_KEY_LEN] = { 1 };

	fuzz_start();
	hornet_gcm_setkey(&key, secret);
	return 0;
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	const struct hornet_crypto *crypto = hornet_crypto_begin();
	struct input input = { data, size }, damages;
	bool tidy = take_below(&input, 4) != 1, good;
	struct hornet_frame frame, plain;
	u8 *content = (u8 *)&plain.content, choices[4];

	take(&input, choices, sizeof(choices));
	damages = (struct input) { choices, sizeof(choices) };
	take(&input, &plain, sizeof(plain));
	if (tidy) {
		memset(content + 2, 0, 2);
		memset(content + 12, 0, 4);
	}
	good = hornet_is_zero(content + 2, 2) && hornet_is_zero(content + 12, 4);

	frame = plain;
	hornet_frame_seal(crypto, &key, &frame);
	good &= damage(&damages, &frame, sizeof(frame)) == sizeof(frame);
	require(hornet_frame_open(crypto, &key, &frame) == good);
	require(!good || !memcmp(&frame, &plain, offsetof(struct hornet_frame, tag)));

	/* And bytes that nobody sealed. */
	require(!hornet_frame_open(crypto, &key, &plain));
	hornet_crypto_end(crypto);
	return 0;
}
