// SPDX-License-Identifier: GPL-2.0
#include "handshake.h"

#define LINK_LABEL	"hornet-v1 link"
#define MAC_LABEL	"hornet-v1 link mac"
#define SESSION_LABEL	"hornet-v1 session"
#define MEETING_LABEL	"hornet-v1 rendezvous"
#define HIDDEN_LABEL	"hornet-v1 hidden"

/* Initiations in a second: beyond these, cookies are needed; then puzzles; then none gets in. */
#define LOAD_COOKIES	64
#define LOAD_PUZZLES	256
#define LOAD_MAX	1024
#define LOAD_MEMORY	10
#define COOKIE_PERIOD	64

struct link_prologue {
	char label[sizeof(LINK_LABEL) - 1];
	__be32 sender;
} __packed;

struct session_prologue {
	char label[sizeof(SESSION_LABEL) - 1];
	u8 identity[IDENTITY_LEN];
	__be32 expiry;
	u8 tag[HORNET_TAG_LEN];
} __packed;

struct meeting_prologue {
	char label[sizeof(MEETING_LABEL) - 1];
	u8 identity[IDENTITY_LEN];
	struct hornet_ahdr ahdr;
} __packed;

bool handshake_header_valid(const struct handshake *packet)
{
	return !(packet->flags & ~HORNET_FLAG_SMALL) && !packet->zero[0] && !packet->zero[1];
}

static struct link_prologue link_prologue(const struct handshake *packet)
{
	struct link_prologue prologue = { .sender = packet->index };

	memcpy(prologue.label, LINK_LABEL, sizeof(prologue.label));
	return prologue;
}

static bool write_first(struct noise *noise, const void *payload, size_t len, u8 *message)
{
	struct keypair ephemeral;
	bool ok;

	keypair_create(&ephemeral);
	ok = noise_write_first(noise, &ephemeral, payload, len, message);
	explicit_bzero(&ephemeral, sizeof(ephemeral));
	return ok;
}

bool handshake_initiate(struct noise *noise, const struct keypair *local, const u8 *remote,
			struct handshake *packet)
{
	struct link_prologue prologue;
	u8 pad[16] = {};

	memset(packet, 0, sizeof(*packet));
	packet->type = HORNET_PACKET_INITIATION;
	packet->index = randombytes_random();
	prologue = link_prologue(packet);
	noise_initiator(noise, NOISE_IK, &prologue, sizeof(prologue), local, remote);
	return write_first(noise, pad, sizeof(pad), packet->initiation.noise);
}

void handshake_mac(const struct handshake *packet, const u8 *responder, u8 mac[MAC_LEN])
{
	u8 input[sizeof(MAC_LABEL) - 1 + HORNET_X25519_LEN];
	u8 key[crypto_hash_sha256_BYTES], full[crypto_auth_hmacsha256_BYTES];

	memcpy(mempcpy(input, MAC_LABEL, sizeof(MAC_LABEL) - 1), responder, HORNET_X25519_LEN);
	crypto_hash_sha256(key, input, sizeof(input));
	crypto_auth_hmacsha256(full, (const u8 *)packet, offsetof(struct handshake, initiation.mac),
			       key);
	memcpy(mac, full, MAC_LEN);
}

bool handshake_solved(const struct handshake *packet, unsigned int bits)
{
	struct {
		u8 cookie[COOKIE_LEN], ephemeral[HORNET_X25519_LEN];
		__be64 solution;
	} __packed puzzle = { .solution = packet->initiation.solution };
	__be32 hash[crypto_hash_sha256_BYTES / sizeof(__be32)];

	memcpy(puzzle.cookie, packet->initiation.cookie, sizeof(puzzle.cookie));
	memcpy(puzzle.ephemeral, packet->initiation.noise, sizeof(puzzle.ephemeral));
	crypto_hash_sha256((u8 *)hash, (const u8 *)&puzzle, sizeof(puzzle));
	return !bits || !(be32toh(hash[0]) >> (32 - bits));
}

static void start_answer(struct handshake *answer, u8 type, const struct handshake *initiation)
{
	memset(answer, 0, sizeof(*answer));
	answer->type = type;
	answer->flags = initiation->flags;
	answer->index = initiation->index;
}

bool handshake_respond(struct noise *noise, const struct keypair *local,
		       const struct handshake *initiation, const struct link_welcome *welcome,
		       struct handshake *response)
{
	struct link_prologue prologue = link_prologue(initiation);
	u8 pad[16];

	noise_responder(noise, NOISE_IK, &prologue, sizeof(prologue), local);
	if (!noise_take_first(noise, initiation->initiation.noise, pad, sizeof(pad)))
		return false;
	start_answer(response, HORNET_PACKET_RESPONSE, initiation);
	noise_write_second(noise, welcome, sizeof(*welcome), response->response);
	return true;
}

static void make_cookie(const struct gate *gate, const union endpoint *from, s64 period,
			u8 cookie[COOKIE_LEN])
{
	u8 input[sizeof(period) + ENDPOINT_PACKED_MAX], full[crypto_auth_hmacsha256_BYTES];
	size_t len = endpoint_pack(from, mempcpy(input, &period, sizeof(period)));

	crypto_auth_hmacsha256(full, input, sizeof(period) + len, gate->secret);
	memcpy(cookie, full, COOKIE_LEN);
}

static bool has_cookie(const struct gate *gate, const struct handshake *packet,
		       const union endpoint *from, s64 now)
{
	u8 cookie[COOKIE_LEN];

	for (int age = 0; age < 2; age++) {
		make_cookie(gate, from, now / COOKIE_PERIOD - age, cookie);
		if (!sodium_memcmp(cookie, packet->initiation.cookie, COOKIE_LEN))
			return true;
	}
	return false;
}

/* Puzzles harden while cookies alone let too many in, and soften by a bit each quiet second. */
static void next_second(struct gate *gate, s64 now)
{
	if (sodium_is_zero(gate->secret, sizeof(gate->secret)))
		randombytes_buf(gate->secret, sizeof(gate->secret));
	if (gate->admitted >= LOAD_PUZZLES)
		gate->bits = MIN(MAX(gate->bits + 2, 8), PUZZLE_BITS_MAX);
	else if (gate->admitted < LOAD_COOKIES)
		gate->bits -= MIN(gate->bits, 1);
	gate->bits -= MIN((s64)gate->bits, MAX(now - gate->second - 1, 0));
	gate->second = now;
	gate->admitted = 0;
}

enum gate_verdict gate_check(struct gate *gate, const u8 *link_key, const struct handshake *packet,
			     const union endpoint *from, s64 now, struct handshake *challenge)
{
	u8 mac[MAC_LEN];

	handshake_mac(packet, link_key, mac);
	if (sodium_memcmp(mac, packet->initiation.mac, MAC_LEN))
		return GATE_DROP;
	if (now != gate->second)
		next_second(gate, now);
	if (gate->admitted >= LOAD_COOKIES || gate->bits)
		gate->loaded_until = now + LOAD_MEMORY;

	if (now < gate->loaded_until &&
	    !(has_cookie(gate, packet, from, now) && handshake_solved(packet, gate->bits))) {
		start_answer(challenge, HORNET_PACKET_COOKIE, packet);
		memcpy(challenge->challenge.echo, mac, MAC_LEN);
		make_cookie(gate, from, now / COOKIE_PERIOD, challenge->challenge.cookie);
		challenge->challenge.bits = gate->bits;
		return GATE_CHALLENGE;
	}
	return ++gate->admitted <= LOAD_MAX ? GATE_ADMIT : GATE_DROP;
}

static struct session_prologue session_prologue(const struct session_binding *binding)
{
	struct session_prologue prologue = { .expiry = htobe32(binding->expiry) };

	memcpy(prologue.label, SESSION_LABEL, sizeof(prologue.label));
	memcpy(prologue.identity, binding->identity, sizeof(prologue.identity));
	memcpy(prologue.tag, binding->tag, sizeof(prologue.tag));
	return prologue;
}

bool session_initiate(struct noise *noise, const struct session_binding *binding,
		      const u8 *noise_key, const struct session_hello *hello, u8 *noise1)
{
	struct session_prologue prologue = session_prologue(binding);

	noise_initiator(noise, NOISE_NK, &prologue, sizeof(prologue), NULL, noise_key);
	return write_first(noise, hello, sizeof(*hello), noise1);
}

bool session_respond(struct noise *noise, const struct session_binding *binding,
		     const struct keypair *noise_key, const u8 *noise1, struct session_hello *hello)
{
	struct session_prologue prologue = session_prologue(binding);

	noise_responder(noise, NOISE_NK, &prologue, sizeof(prologue), noise_key);
	return noise_take_first(noise, noise1, hello, sizeof(*hello));
}

static struct meeting_prologue meeting_prologue(const u8 *service, const struct note *note)
{
	struct meeting_prologue prologue = { .ahdr = note->ahdr };

	memcpy(prologue.label, MEETING_LABEL, sizeof(prologue.label));
	memcpy(prologue.identity, service, sizeof(prologue.identity));
	return prologue;
}

bool introduction_initiate(struct noise *noise, const u8 *service, const struct note *note,
			   const struct introduction *introduction, struct hornet_inner *inner)
{
	struct meeting_prologue prologue = meeting_prologue(service, note);

	memset(inner, 0, sizeof(*inner));
	noise_initiator(noise, NOISE_NK, &prologue, sizeof(prologue), NULL, note->noise_key);
	return write_first(noise, introduction, sizeof(*introduction), inner->message);
}

bool introduction_respond(struct noise *noise, const u8 *service, const struct note *note,
			  const struct keypair *noise_key, const struct hornet_inner *inner,
			  struct introduction *introduction)
{
	struct meeting_prologue prologue = meeting_prologue(service, note);

	noise_responder(noise, NOISE_NK, &prologue, sizeof(prologue), noise_key);
	return noise_take_first(noise, inner->message, introduction, sizeof(*introduction));
}

static bool derive_direction(u8 *key, u8 *handle, const u8 *split, const u8 *cookie)
{
	u8 both[HORNET_KEY_LEN + HORNET_HANDLE_LEN];
	bool ok = !hornet_hkdf(both, sizeof(both), HIDDEN_LABEL, split, NOISE_HASH_LEN, cookie,
			       HORNET_COOKIE_LEN);

	memcpy(key, both, HORNET_KEY_LEN);
	memcpy(handle, both + HORNET_KEY_LEN, HORNET_HANDLE_LEN);
	explicit_bzero(both, sizeof(both));
	return ok;
}

bool introduction_split(const struct noise *noise, const u8 *cookie, bool client,
			struct hidden_keys *keys)
{
	struct noise_keys split;
	bool ok;

	noise_split(noise, &split);
	ok = derive_direction(keys->tx, keys->handles[0], client ? split.initiator : split.responder,
			      cookie) &&
	     derive_direction(keys->rx, keys->handles[1], client ? split.responder : split.initiator,
			      cookie);
	explicit_bzero(&split, sizeof(split));
	return ok;
}
