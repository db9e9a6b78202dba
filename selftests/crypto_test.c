// SPDX-License-Identifier: GPL-2.0
/* Every back end against published vectors and OpenSSL, and the choice among them. */
#include <jansson.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "crypto/backend.h"
#include "crypto/cpu.h"
#include "crypto/reference.h"

/* Last, since it defines ARRAY_SIZE only if nothing else has. */
#include <kselftest.h>

#define MAX_LEN		1600
#define MAX_EXTRA	600
#define MAX_STREAM	352
#define PACKET_LEN	(16 + HORNET_SEALED_LEN + HORNET_TAG_LEN)

static const struct hornet_backend *const backends[] = {
	&hornet_portable,
#ifdef __x86_64__
	&hornet_aesni, &hornet_vaes256, &hornet_vaes512, &lanes256, &lanes512,
#endif
#ifdef HORNET_ARM64
	&hornet_armv8,
#endif
};

static struct hornet_gcm_key gcm;
static struct hornet_hctr2_key hctr2;

/* Each is followed by a page that cannot be touched, so an overrun is fatal. */
static u8 *buf_end, *extra_end, *stream_end;

static u8 *guarded_end(void)
{
	size_t page = sysconf(_SC_PAGESIZE);
	u8 *pages = mmap(NULL, 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (pages == MAP_FAILED || mprotect(pages, page, PROT_READ | PROT_WRITE))
		ksft_exit_fail_msg("cannot map a buffer\n");
	return pages + page;
}

static size_t below(size_t limit)
{
	return (size_t)random() % limit;
}

static u8 *fill(u8 *bytes, size_t len)
{
	for (size_t i = 0; i < len; i++)
		bytes[i] = random();
	return bytes;
}

static bool same(const void *a, const void *b, size_t len)
{
	return !memcmp(a, b, len);
}

/* A message that ends at the guard page, or else has any alignment. */
static u8 *random_message(size_t len)
{
	return fill(buf_end - len - (below(2) ? below(64) : 0), len);
}

static size_t random_extra_len(void)
{
	return below(4) ? below(below(2) ? 50 : MAX_EXTRA) : 0;
}

static bool gcm_agrees(const struct hornet_backend *backend, size_t len)
{
	u8 raw[16], nonce[12], tag[16], expected_tag[16], plain[MAX_LEN], expected[MAX_LEN];
	size_t ad_len = random_extra_len(), flip = below(len + ad_len + sizeof(tag));
	u8 *buf = random_message(len), *ad = fill(extra_end - ad_len, ad_len);
	const struct hornet_crypto *ops = &backend->ops;

	memcpy(plain, buf, len);
	memcpy(expected, buf, len);
	backend->gcm_setkey(&gcm, fill(raw, sizeof(raw)));
	reference_gcm(raw, fill(nonce, sizeof(nonce)), ad, ad_len, expected, len, expected_tag);
	ops->gcm_seal(&gcm, nonce, ad, ad_len, buf, len, tag);
	if (!same(buf, expected, len) || !same(tag, expected_tag, sizeof(tag)) ||
	    !ops->gcm_open(&gcm, nonce, ad, ad_len, buf, len, tag) || !same(buf, plain, len))
		return false;

	memcpy(buf, expected, len);
	if (flip < len)
		buf[flip] ^= 1 << below(8);
	else if (flip < len + ad_len)
		ad[flip - len] ^= 1 << below(8);
	else
		tag[flip - len - ad_len] ^= 1 << below(8);
	return !ops->gcm_open(&gcm, nonce, ad, ad_len, buf, len, tag);
}

/* Byte @flip is damaged at the end. */
static bool packet_agrees(const struct hornet_backend *backend, size_t flip)
{
	u8 raw[16], nonce[12], plain[PACKET_LEN], expected[PACKET_LEN];
	const struct hornet_crypto *ops = &backend->ops;
	u8 *packet = random_message(PACKET_LEN);

	memcpy(plain, packet, PACKET_LEN);
	memcpy(expected, packet, PACKET_LEN);
	backend->gcm_setkey(&gcm, fill(raw, sizeof(raw)));
	reference_gcm(raw, fill(nonce, sizeof(nonce)), expected, 16, expected + 16,
		      HORNET_SEALED_LEN, expected + 16 + HORNET_SEALED_LEN);
	ops->gcm_seal_packet(&gcm, nonce, packet);
	if (!same(packet, expected, PACKET_LEN) || !ops->gcm_open_packet(&gcm, nonce, packet) ||
	    !same(packet, plain, 16 + HORNET_SEALED_LEN))
		return false;

	memcpy(packet, expected, PACKET_LEN);
	packet[flip] ^= 1 << below(8);
	return !ops->gcm_open_packet(&gcm, nonce, packet);
}

static bool gcm_once_agrees(const struct hornet_backend *backend, size_t about)
{
	size_t len = about & ~15UL, ad_len = random_extra_len(), more = below(MAX_STREAM) & ~15UL;
	u8 *buf = random_message(len), *ad = fill(extra_end - ad_len, ad_len);
	u8 raw[16], tag[16], expected_tag[16], plain[MAX_LEN], expected[MAX_LEN];
	u8 nonce[12] = {}, zeros[MAX_LEN + MAX_STREAM] = {}, *stream = stream_end - more;
	const struct hornet_crypto *ops = &backend->ops;

	memcpy(plain, buf, len);
	memcpy(expected, buf, len);
	reference_gcm(fill(raw, sizeof(raw)), nonce, ad, ad_len, zeros, len + more, tag);
	reference_gcm(raw, nonce, ad, ad_len, expected, len, expected_tag);
	ops->gcm_seal_once(raw, ad, ad_len, buf, len, tag, stream, more);
	if (!same(buf, expected, len) || !same(tag, expected_tag, sizeof(tag)) ||
	    !same(stream, zeros + len, more))
		return false;
	if (!ops->gcm_open_once(raw, ad, ad_len, buf, len, tag, fill(stream, more), more) ||
	    !same(buf, plain, len) || !same(stream, zeros + len, more))
		return false;

	memcpy(buf, expected, len);
	tag[below(sizeof(tag))] ^= 1 << below(8);
	return !ops->gcm_open_once(raw, ad, ad_len, buf, len, tag, NULL, 0);
}

/* Both directions, with a prepared key and, for AES-128, a raw one. */
static bool hctr2_gives(const struct hornet_backend *backend, const u8 *raw, size_t key_len,
			const u8 *tweak, size_t tweak_len, u8 *buf, const u8 *expected, size_t len)
{
	const struct hornet_crypto *ops = &backend->ops;
	u8 plain[MAX_LEN];
	bool right;

	memcpy(plain, buf, len);
	backend->hctr2_setkey(&hctr2, raw, key_len);
	ops->hctr2_encrypt(&hctr2, tweak, tweak_len, buf, len);
	right = same(buf, expected, len);
	ops->hctr2_decrypt(&hctr2, tweak, tweak_len, buf, len);
	if (key_len == HORNET_KEY_LEN) {
		ops->hctr2_encrypt_once(raw, tweak, tweak_len, buf, len);
		right &= same(buf, expected, len);
		ops->hctr2_decrypt_once(raw, tweak, tweak_len, buf, len);
	}
	return right && same(buf, plain, len);
}

static bool hctr2_agrees(const struct hornet_backend *backend, size_t about)
{
	size_t len = about < 16 ? 32 : about, key_len = 16 << below(2);
	size_t tweak_len = about < 16 ? 0 : random_extra_len();
	u8 *buf = random_message(len), *tweak = fill(extra_end - tweak_len, tweak_len);
	u8 raw[32], expected[MAX_LEN];

	memcpy(expected, buf, len);
	reference_hctr2(fill(raw, key_len), key_len, tweak, tweak_len, expected, len);
	return hctr2_gives(backend, raw, key_len, tweak, tweak_len, buf, expected, len);
}

/* Groups. The last message lies at the guard pages, and the others in these. */

#define GROUP_CASES	400

static struct {
	u8 raw[32], tag[16], ad[MAX_EXTRA], stream[MAX_STREAM], buf[64 + MAX_LEN];
	u8 expected[MAX_LEN + MAX_STREAM];
} members[HORNET_GROUP];

static u8 *member_message(unsigned int i, unsigned int count, size_t len)
{
	return i + 1 == count ? random_message(len) : fill(members[i].buf + below(64), len);
}

/* Some messages are damaged. The plaintext stays in place, or moves down over the tag. */
static bool gcm_group_agrees(const struct hornet_backend *backend, size_t turn)
{
	size_t len = turn / HORNET_GROUP % 40 * 16, ad_len = random_extra_len();
	size_t more = below(MAX_STREAM) & ~15UL, shift = below(4) * 16;
	unsigned int count = 1 + turn % HORNET_GROUP, authentic = 0;
	struct hornet_gcm_job jobs[HORNET_GROUP];
	const u8 nonce[12] = {};

	for (unsigned int i = 0; i < count; i++) {
		u8 *out = member_message(i, count, shift + len), *in = out + shift;
		u8 *ad = fill(i + 1 == count ? extra_end - ad_len : members[i].ad, ad_len);
		u8 *stream = fill(i + 1 == count ? stream_end - more : members[i].stream, more);
		u8 *raw = fill(members[i].raw, 16), *tag = shift ? out : members[i].tag;
		size_t flip = below(len + ad_len + 16);

		memset(members[i].expected, 0, len + more);
		reference_gcm(raw, nonce, ad, ad_len, members[i].expected, len + more, tag);
		memcpy(members[i].expected, in, len);
		reference_gcm(raw, nonce, ad, ad_len, in, len, tag);
		if (below(3))
			authentic |= 1U << i;
		else if (flip < len)
			in[flip] ^= 1 << below(8);
		else if (flip < len + ad_len)
			ad[flip - len] ^= 1 << below(8);
		else
			tag[flip - len - ad_len] ^= 1 << below(8);
		jobs[i] = (struct hornet_gcm_job){ raw, ad, tag, in, out, stream };
	}
	if (backend->ops.gcm_open_group(jobs, count, ad_len, len, more) != authentic)
		return false;
	for (unsigned int i = 0; i < count; i++)
		if (authentic >> i & 1 && (!same(jobs[i].out, members[i].expected, len) ||
					   !same(jobs[i].stream, members[i].expected + len, more)))
			return false;
	return true;
}

static bool hctr2_group_agrees(const struct hornet_backend *backend, size_t turn)
{
	size_t len = (1 + turn / HORNET_GROUP % (MAX_LEN / HORNET_GROUP_UNIT)) * HORNET_GROUP_UNIT;
	unsigned int count = 1 + turn % HORNET_GROUP;
	const u8 *keys[HORNET_GROUP];
	u8 *bufs[HORNET_GROUP];
	bool right = true;

	for (unsigned int i = 0; i < count; i++) {
		keys[i] = fill(members[i].raw, 16);
		bufs[i] = member_message(i, count, len);
		reference_hctr2(keys[i], 16, NULL, 0, memcpy(members[i].expected, bufs[i], len),
				len);
	}
	backend->ops.hctr2_encrypt_group(keys, bufs, count, len);
	for (unsigned int i = 0; i < count; i++)
		right &= same(bufs[i], members[i].expected, len);
	return right;
}

static bool pairs_agree(const struct hornet_backend *backend, size_t turn)
{
	unsigned int count = 1 + turn % HORNET_GROUP;
	size_t key_len = 16 << below(2);
	u8 raw[32], *out[HORNET_GROUP];
	const u8 *in[HORNET_GROUP];
	bool right = true;

	backend->hctr2_setkey(&hctr2, fill(raw, key_len), key_len);
	for (unsigned int i = 0; i < count; i++) {
		u8 *sealed = member_message(i, count, HORNET_PAIR_LEN);

		memcpy(members[i].expected, sealed, HORNET_PAIR_LEN);
		reference_hctr2(raw, key_len, NULL, 0, sealed, HORNET_PAIR_LEN);
		in[i] = sealed;
		out[i] = i + 1 == count ? stream_end - HORNET_PAIR_LEN : members[i].stream;
	}
	backend->ops.hctr2_decrypt_pairs(&hctr2, in, out, count);
	for (unsigned int i = 0; i < count; i++)
		right &= same(out[i], members[i].expected, HORNET_PAIR_LEN);
	return right;
}

static bool runs_here(const struct hornet_backend *backend, const char *what)
{
	if (!backend || !(backend->needs & ~hornet_cpu_features()))
		return true;
	ksft_test_result_skip("%s: %s: this CPU lacks the instructions\n", backend->ops.name, what);
	return false;
}

/* Try each number up to @last: a length, a place, or a turn that gives a group its shape. */
static void up_to(size_t last, const struct hornet_backend *backend, const char *what,
		  bool (*agrees)(const struct hornet_backend *backend, size_t number))
{
	size_t number = 0;

	if (!runs_here(backend, what))
		return;
	while (number <= last && agrees(backend, number))
		number++;
	if (number <= last)
		ksft_print_msg("wrong at %zu\n", number);
	ksft_test_result(number > last, "%s: %s\n", backend->ops.name, what);
}

/* What an operation leaves on the stack */

#define STACK_LEN	4096
#define OPERATIONS	11

static u8 secret[32];

static __attribute__((noinline)) void operate_on_group(const struct hornet_crypto *ops, int which)
{
	static struct hornet_gcm_job jobs[HORNET_GROUP];
	static const u8 *keys[HORNET_GROUP];
	static u8 *bufs[HORNET_GROUP];

	for (int i = 0; i < HORNET_GROUP; i++) {
		keys[i] = secret;
		bufs[i] = members[i].buf;
		jobs[i] = (struct hornet_gcm_job){ secret, members[i].ad, members[i].tag, bufs[i],
						   bufs[i], members[i].stream };
	}
	if (which == 0)
		ops->gcm_open_group(jobs, HORNET_GROUP, 40, 288, 64);
	else if (which == 1)
		ops->hctr2_decrypt_pairs(&hctr2, keys, bufs, HORNET_GROUP);
	else
		ops->hctr2_encrypt_group(keys, bufs, HORNET_GROUP, 1024);
}

static __attribute__((noinline)) void operate(const struct hornet_crypto *ops, int which)
{
	static u8 buf[MAX_LEN], ad[40], tag[16], stream[64];

	if (which == 0)
		ops->gcm_seal(&gcm, ad, ad, 16, buf, 1368, tag);
	else if (which == 1)
		ops->gcm_open(&gcm, ad, ad, 16, buf, 1368, tag);
	else if (which == 2)
		ops->gcm_seal_once(secret, ad, sizeof(ad), buf, 288, tag, stream, sizeof(stream));
	else if (which == 3)
		ops->gcm_open_once(secret, ad, sizeof(ad), buf, 288, tag, stream, sizeof(stream));
	else if (which == 4)
		ops->hctr2_decrypt(&hctr2, NULL, 0, buf, 32);
	else if (which == 5)
		ops->hctr2_encrypt_once(secret, NULL, 0, buf, 1024);
	else if (which == 6)
		ops->gcm_seal_packet(&gcm, ad, buf);
	else if (which == 7)
		ops->gcm_open_packet(&gcm, ad, buf);
	else
		operate_on_group(ops, which - 8);
}

/* Take what earlier calls left below the caller's frame, and clear it. */
static __attribute__((noinline)) void take_stack(u8 *copy)
{
	u8 stack[STACK_LEN];

	asm volatile("" : "=m"(stack));
	memcpy(copy, stack, sizeof(stack));
	memzero_explicit(stack, sizeof(stack));
}

/* Whatever depends on the key differs between two runs. Saved pointers differ in few bytes. */
static void leaves_nothing(const struct hornet_backend *backend)
{
	static u8 left[2][STACK_LEN];
	const char *what = "no secret stays on the stack";
	bool clean = true;

	if (!runs_here(backend, what))
		return;
	for (int which = 0; which < OPERATIONS; which++) {
		size_t streak = 0, longest = 0;

		for (int run = 0; run < 2; run++) {
			backend->gcm_setkey(&gcm, fill(secret, sizeof(secret)));
			backend->hctr2_setkey(&hctr2, secret, sizeof(secret));
			take_stack(left[run]);
			operate(&backend->ops, which);
			take_stack(left[run]);
		}
		for (size_t i = 0; i < STACK_LEN; i++) {
			streak = left[0][i] != left[1][i] ? streak + 1 : 0;
			longest = streak > longest ? streak : longest;
		}
		if (longest >= sizeof(u64)) {
			ksft_print_msg("operation %d left %zu bytes in a row\n", which, longest);
			clean = false;
		}
	}
	ksft_test_result(clean, "%s: %s\n", backend->ops.name, what);
}

/* Published vectors */

struct field {
	u8 bytes[MAX_LEN];
	size_t len;
};

static struct field field(const json_t *vector, const char *name)
{
	const json_t *input = json_object_get(json_object_get(vector, "input"), name);
	const char *hex = json_string_value(input ?: json_object_get(vector, name));
	struct field out;

	if (!hex || sodium_hex2bin(out.bytes, MAX_LEN, hex, strlen(hex), NULL, &out.len, NULL))
		ksft_exit_fail_msg("a vector has no usable %s\n", name);
	return out;
}

static bool hctr2_vector(const struct hornet_backend *backend, const json_t *vector)
{
	struct field key = field(vector, "key_hex"), tweak = field(vector, "tweak_hex");
	struct field in = field(vector, "plaintext_hex"), out = field(vector, "ciphertext_hex");

	if (backend)
		return hctr2_gives(backend, key.bytes, key.len, tweak.bytes, tweak.len, in.bytes,
				   out.bytes, in.len);
	reference_hctr2(key.bytes, key.len, tweak.bytes, tweak.len, in.bytes, in.len);
	return same(in.bytes, out.bytes, out.len);
}

static bool xctr_vector(const struct hornet_backend *backend, const json_t *vector)
{
	struct field key = field(vector, "key_hex"), iv = field(vector, "nonce_hex");
	struct field in = field(vector, "plaintext_hex"), out = field(vector, "ciphertext_hex");

	(void)backend;
	reference_xctr(key.bytes, key.len, iv.bytes, in.bytes, in.len);
	return same(in.bytes, out.bytes, out.len);
}

static bool polyval_vector(const struct hornet_backend *backend, const json_t *vector)
{
	struct field raw = field(vector, "key_hex"), in = field(vector, "message_hex");
	struct field out = field(vector, "hash_hex");
	struct polyval_key key;
	struct polyval_ctx ctx;
	u8 sum[16] = {};

	if (backend) {
		polyval_preparekey(&key, raw.bytes);
		polyval_init(&ctx, &key);
		polyval_update(&ctx, in.bytes, in.len);
		polyval_final(&ctx, sum);
	} else {
		reference_polyval(raw.bytes, in.bytes, in.len, sum);
	}
	return same(sum, out.bytes, sizeof(sum));
}

/* With no @backend, this tests the reference that the random cases rely on. */
static void published(const struct hornet_backend *backend, const char *file,
		      bool (*passes)(const struct hornet_backend *backend, const json_t *vector))
{
	const char *folder = getenv("HORNET_VECTORS");
	const char *name = backend ? backend->ops.name : "reference";
	char path[PATH_MAX];
	size_t passed = 0;
	json_t *vectors;

	if (!runs_here(backend, file))
		return;
	if (!folder || access(folder, F_OK)) {
		ksft_test_result_skip("%s: %s: set HORNET_VECTORS to its folder\n", name, file);
		return;
	}
	snprintf(path, sizeof(path), "%s/%s.json", folder, file);
	vectors = json_load_file(path, 0, NULL);
	for (size_t i = 0; i < json_array_size(vectors); i++)
		passed += passes(backend, json_array_get(vectors, i));
	ksft_test_result(passed && passed == json_array_size(vectors), "%s: %s (%zu vectors)\n",
			 name, file, passed);
	json_decref(vectors);
}

/* The choice of a back end */

static bool open_anything(const struct hornet_gcm_key *key, const u8 *nonce, const u8 *ad,
			  size_t ad_len, u8 *buf, size_t len, const u8 *tag)
{
	hornet_portable.ops.gcm_open(key, nonce, ad, ad_len, buf, len, tag);
	return true;
}

static bool open_any_packet(const struct hornet_gcm_key *key, const u8 *nonce, u8 *packet)
{
	hornet_portable.ops.gcm_open_packet(key, nonce, packet);
	return true;
}

static unsigned int open_any_group(const struct hornet_gcm_job *jobs, unsigned int count,
				   size_t ad_len, size_t len, size_t stream_len)
{
	hornet_portable.ops.gcm_open_group(jobs, count, ad_len, len, stream_len);
	return (1U << count) - 1;
}

static void decrypt_first_pair(const struct hornet_hctr2_key *key, const u8 *const *in,
			       u8 *const *out, unsigned int count)
{
	hornet_portable.ops.hctr2_decrypt_pairs(key, in, out, count > 0);
}

static void encrypt_first_body(const u8 *const *keys, u8 *const *bufs, unsigned int count,
			       size_t len)
{
	hornet_portable.ops.hctr2_encrypt_group(keys, bufs, count > 0, len);
}

static bool faults_refused(void)
{
	struct hornet_backend faulty[7];
	const struct hornet_backend *list[] = { NULL, &hornet_portable, NULL };

	for (size_t i = 0; i < ARRAY_SIZE(faulty); i++)
		faulty[i] = hornet_portable;
	faulty[0].ops.gcm_open = open_anything;
	faulty[1].ops.hctr2_decrypt = hornet_portable.ops.hctr2_encrypt;
	/* Wrong, although each still undoes the other. */
	faulty[2].ops.hctr2_encrypt_once = hornet_portable.ops.hctr2_decrypt_once;
	faulty[2].ops.hctr2_decrypt_once = hornet_portable.ops.hctr2_encrypt_once;
	faulty[3].ops.hctr2_encrypt_group = encrypt_first_body;
	faulty[4].ops.gcm_open_group = open_any_group;
	faulty[5].ops.hctr2_decrypt_pairs = decrypt_first_pair;
	faulty[6].ops.gcm_open_packet = open_any_packet;

	for (size_t i = 0; i < ARRAY_SIZE(faulty); i++) {
		faulty[i].ops.name = "faulty";
		list[0] = &faulty[i];
		if (hornet_crypto_choose(list, "faulty") != -EBADMSG ||
		    hornet_crypto_choose(list, NULL) ||
		    strcmp(hornet_crypto_name(), "portable") != 0)
			return false;
	}
	return hornet_crypto_choose(list, "unknown") == -ENOENT;
}

static bool hkdf_agrees(void)
{
	u8 secret[100], info[100], out[300], expected[300];

	for (size_t len = 1; len <= sizeof(out); len++) {
		size_t secret_len = 1 + below(sizeof(secret)), info_len = below(sizeof(info));

		reference_hkdf(expected, len, "label", fill(secret, secret_len), secret_len,
			       fill(info, info_len), info_len);
		if (hornet_hkdf(out, len, "label", secret, secret_len, info, info_len) ||
		    !same(out, expected, len))
			return false;
	}
	return true;
}

static bool x25519_agrees(void)
{
	u8 base[32] = { 9 }, low_order[32] = { 1 }, scalar[32], point[32], expected[32];

	reference_x25519(expected, fill(scalar, sizeof(scalar)), base);
	if (!hornet_x25519_public(point, scalar) || !same(point, expected, sizeof(point)))
		return false;
	reference_x25519(expected, fill(scalar, sizeof(scalar)), point);
	return hornet_x25519(point, scalar, point) && same(point, expected, sizeof(point)) &&
	       !hornet_x25519(point, scalar, low_order);
}

int main(void)
{
	const char *given = getenv("HORNET_SEED");
	unsigned int seed = given ? strtoul(given, NULL, 0) : randombytes_random();
	unsigned int vector_backends = 0;

	while (hornet_backends[vector_backends] != &hornet_portable)
		vector_backends++;

	ksft_print_header();
	ksft_set_plan(9 + 9 * ARRAY_SIZE(backends) + vector_backends);
	ksft_print_msg("HORNET_SEED=%u\n", seed);
	srandom(seed);
	buf_end = guarded_end();
	extra_end = guarded_end();
	stream_end = guarded_end();

	ksft_test_result(!hornet_crypto_init(NULL), "a back end is chosen\n");
	ksft_test_result(faults_refused(), "a back end with a wrong answer is refused\n");
	ksft_test_result(hkdf_agrees(), "HKDF agrees with OpenSSL\n");
	ksft_test_result(x25519_agrees(), "X25519 agrees with OpenSSL, and refuses zero\n");
	published(NULL, "XCTR_AES128", xctr_vector);
	published(NULL, "Polyval", polyval_vector);
	published(NULL, "HCTR2_AES128", hctr2_vector);
	published(NULL, "HCTR2_AES256", hctr2_vector);
	published(&hornet_portable, "Polyval", polyval_vector);

	for (size_t i = 0; i < ARRAY_SIZE(backends); i++) {
		published(backends[i], "HCTR2_AES128", hctr2_vector);
		published(backends[i], "HCTR2_AES256", hctr2_vector);
		up_to(MAX_LEN, backends[i], "GCM agrees with OpenSSL", gcm_agrees);
		up_to(MAX_LEN, backends[i], "one-time GCM agrees with OpenSSL", gcm_once_agrees);
		up_to(MAX_LEN, backends[i], "HCTR2 agrees with the reference", hctr2_agrees);
		up_to(PACKET_LEN - 1, backends[i], "packets agree with OpenSSL", packet_agrees);
		up_to(GROUP_CASES, backends[i], "groups agree with OpenSSL", gcm_group_agrees);
		up_to(GROUP_CASES / 4, backends[i], "groups agree with the reference HCTR2",
		      hctr2_group_agrees);
		up_to(GROUP_CASES, backends[i], "pairs agree with the reference", pairs_agree);
	}
	for (unsigned int i = 0; i < vector_backends; i++)
		leaves_nothing(hornet_backends[i]);
	ksft_finished();
}
