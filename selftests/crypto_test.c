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

static const struct hornet_backend *const backends[] = {
	&hornet_portable,
#ifdef __x86_64__
	&hornet_aesni, &hornet_vaes256, &hornet_vaes512, &lanes256, &lanes512,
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

static bool runs_here(const struct hornet_backend *backend, const char *what)
{
	if (!backend || !(backend->needs & ~hornet_cpu_features()))
		return true;
	ksft_test_result_skip("%s: %s: this CPU lacks the instructions\n", backend->ops.name, what);
	return false;
}

static void every_length(const struct hornet_backend *backend, const char *what,
			 bool (*agrees)(const struct hornet_backend *backend, size_t len))
{
	size_t len = 0;

	if (!runs_here(backend, what))
		return;
	while (len <= MAX_LEN && agrees(backend, len))
		len++;
	if (len <= MAX_LEN)
		ksft_print_msg("wrong at length %zu\n", len);
	ksft_test_result(len > MAX_LEN, "%s: %s\n", backend->ops.name, what);
}

/* What an operation leaves on the stack */

#define STACK_LEN	4096
#define OPERATIONS	6

static u8 secret[32];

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
	else
		ops->hctr2_encrypt_once(secret, NULL, 0, buf, 1024);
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
	const char *folder = getenv("HORNET_VECTORS") ?: "../shared/vectors";
	const char *name = backend ? backend->ops.name : "reference";
	char path[PATH_MAX];
	size_t passed = 0;
	json_t *vectors;

	if (!runs_here(backend, file))
		return;
	if (access(folder, F_OK)) {
		ksft_test_result_skip("%s: %s: no folder %s; set HORNET_VECTORS\n", name, file,
				      folder);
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

static bool faults_refused(void)
{
	struct hornet_backend faulty[] = { hornet_portable, hornet_portable, hornet_portable };
	const struct hornet_backend *list[] = { NULL, &hornet_portable, NULL };

	faulty[0].ops.gcm_open = open_anything;
	faulty[1].ops.hctr2_decrypt = hornet_portable.ops.hctr2_encrypt;
	/* Wrong, although each still undoes the other. */
	faulty[2].ops.hctr2_encrypt_once = hornet_portable.ops.hctr2_decrypt_once;
	faulty[2].ops.hctr2_decrypt_once = hornet_portable.ops.hctr2_encrypt_once;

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
	ksft_set_plan(9 + 5 * ARRAY_SIZE(backends) + vector_backends);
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
		every_length(backends[i], "GCM agrees with OpenSSL", gcm_agrees);
		every_length(backends[i], "one-time GCM agrees with OpenSSL", gcm_once_agrees);
		every_length(backends[i], "HCTR2 agrees with the reference", hctr2_agrees);
	}
	for (unsigned int i = 0; i < vector_backends; i++)
		leaves_nothing(hornet_backends[i]);
	ksft_finished();
}
