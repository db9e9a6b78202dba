// SPDX-License-Identifier: GPL-2.0
/* An introduction, from a client through a point to a service, and the answer to it. */
#include "common/handshake.h"
#include "wire.h"

static struct keypair way = { .secret = { 8 } };
static const u8 service[IDENTITY_LEN] = { 1 };

int LLVMFuzzerInitialize(int *argc __always_unused, char ***argv __always_unused)
{
	fuzz_start();
	keypair_complete(&way);
	return 0;
}

/* What the point passes on is what it got, whatever that was. */
static bool pass_point(struct input *input, const struct note *note, struct hornet_inner *inner)
{
	struct hornet_data_cell cell = {};
	struct hornet_nested got;

	memcpy(&cell.body, inner->message, sizeof(inner->message));
	hornet_nest(&cell.body, &note->ahdr, inner->handle);
	damage(input, &cell.body, sizeof(cell.body));
	memcpy(&got, &cell.body, sizeof(got));
	require(hornet_unnest(&cell) == hornet_is_zero(got.zero, sizeof(got.zero)));
	if (!hornet_is_zero(got.zero, sizeof(got.zero)))
		return false;
	memcpy(inner, &cell.body, sizeof(*inner));
	require(!memcmp(&cell.ahdr, &got.ahdr, sizeof(got.ahdr)) &&
		!memcmp(inner, &got.inner, sizeof(*inner)));
	return true;
}

static void answer(struct input *input, struct noise *client, struct noise *server,
		   const u8 *cookie)
{
	struct introduction_answer sent = {}, read;
	struct hidden_keys ours, theirs;
	struct hornet_inner reply;
	bool whole;

	require(introduction_split(server, cookie, false, &theirs));
	take(input, &sent, 2);
	noise_write_second(server, &sent, sizeof(sent), reply.message);
	whole = damage(input, reply.message, HORNET_MESSAGE_LEN) == HORNET_MESSAGE_LEN;
	require(noise_read_second(client, reply.message, &read, sizeof(read)) == whole);
	if (!whole)
		return;
	require(introduction_split(client, cookie, true, &ours));
	require(!memcmp(&sent, &read, sizeof(sent)));
	require(!memcmp(ours.tx, theirs.rx, sizeof(ours.tx)) &&
		!memcmp(ours.handles[0], theirs.handles[1], HORNET_HANDLE_LEN) &&
		memcmp(ours.tx, ours.rx, sizeof(ours.tx)) != 0);
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	struct input input = { data, size }, raw = input;
	struct hornet_inner genuine, inner;
	struct introduction sent, read;
	struct noise client, server;
	struct note note = {};
	bool whole;

	memcpy(note.noise_key, way.public, sizeof(note.noise_key));
	take(&raw, &inner, sizeof(inner));
	hornet_introduction_paid(&inner, note.ahdr.gamma, size % (HORNET_WORK_BITS_MAX + 1));
	require(!introduction_respond(&server, service, &note, &way, &inner, &read));

	memcpy(&sent, &inner, sizeof(sent));
	require(introduction_initiate(&client, service, &note, &sent, &genuine));
	inner = genuine;
	if (!pass_point(&input, &note, &inner))
		return 0;
	whole = !memcmp(&inner, &genuine, offsetof(struct hornet_inner, introduction.solution));
	require(introduction_respond(&server, service, &note, &way, &inner, &read) == whole);
	if (whole) {
		require(!memcmp(&sent, &read, sizeof(sent)));
		answer(&input, &client, &server, sent.cookie);
	}
	return 0;
}
