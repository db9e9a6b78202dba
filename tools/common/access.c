// SPDX-License-Identifier: GPL-2.0
#include "access.h"

#define REQUEST_LABEL	"hornet-v1 request"
#define MEMBER_LABEL	"hornet-v1 member"
#define WORK_SLICE	8192

void access_digest(u8 digest[DIGEST_LEN], const u8 *authority, const char *path, const u8 *body,
		   size_t len)
{
	crypto_hash_sha256_state state;

	crypto_hash_sha256_init(&state);
	crypto_hash_sha256_update(&state, (const u8 *)REQUEST_LABEL, strlen(REQUEST_LABEL));
	crypto_hash_sha256_update(&state, authority, KEY_LEN);
	crypto_hash_sha256_update(&state, (const u8 *)path, strlen(path) + 1);
	crypto_hash_sha256_update(&state, body, len);
	crypto_hash_sha256_final(&state, digest);
}

void access_keypair(struct keypair *pair, const struct signing_key *key)
{
	crypto_sign_ed25519_sk_to_curve25519(pair->secret, key->secret);
	keypair_complete(pair);
}

/* The digest names the authority, so a proof that it makes itself is good for no other. */
static bool derive(struct member_proof *proof, struct answer_key *answer, const u8 *secret,
		   const u8 *public, const u8 *digest)
{
	u8 shared[KEY_LEN], info[KEY_LEN + DIGEST_LEN], out[sizeof(proof->mac) + sizeof(*answer)];
	bool ok;

	memcpy(mempcpy(info, proof->key, KEY_LEN), digest, DIGEST_LEN);
	ok = !crypto_scalarmult(shared, secret, public) &&
	     !hornet_hkdf(out, sizeof(out), MEMBER_LABEL, shared, sizeof(shared), info,
			  sizeof(info));
	if (ok) {
		memcpy(proof->mac, out, sizeof(proof->mac));
		memcpy(answer, out + sizeof(proof->mac), sizeof(*answer));
	}
	explicit_bzero(shared, sizeof(shared));
	explicit_bzero(out, sizeof(out));
	return ok;
}

bool access_prove(struct member_proof *proof, struct answer_key *answer,
		  const struct keypair *member, const u8 *authority, const u8 *digest)
{
	u8 public[KEY_LEN];

	memcpy(proof->key, member->public, KEY_LEN);
	return !crypto_sign_ed25519_pk_to_curve25519(public, authority) &&
	       derive(proof, answer, member->secret, public, digest);
}

bool access_check(const struct member_proof *proof, struct answer_key *answer,
		  const struct keypair *authority, const u8 *digest)
{
	struct member_proof expected = *proof;

	return derive(&expected, answer, authority->secret, proof->key, digest) &&
	       !sodium_memcmp(expected.mac, proof->mac, sizeof(proof->mac));
}

void answer_seal(struct bytes *out, const struct answer_key *key, const u8 *data, size_t len)
{
	u8 *nonce = bytes_grow(out, len + ANSWER_OVERHEAD);

	if (!nonce)
		return;
	randombytes_buf(nonce, crypto_secretbox_NONCEBYTES);
	crypto_secretbox_easy(nonce + crypto_secretbox_NONCEBYTES, data, len, nonce, key->key);
}

bool answer_open(u8 **answer, size_t *len, const struct answer_key *key)
{
	const u8 *nonce = *answer;

	if (*len < ANSWER_OVERHEAD)
		return false;
	*answer += ANSWER_OVERHEAD;
	*len -= ANSWER_OVERHEAD;
	return !crypto_secretbox_open_detached(*answer, *answer,
					       nonce + crypto_secretbox_NONCEBYTES, *len, nonce,
					       key->key);
}

void work_begin(struct work_stamp *stamp, s64 now)
{
	/* The counter too, or it would show how long the search took. */
	randombytes_buf(stamp, sizeof(*stamp));
	stamp->time = htobe64(now - now % MINUTE);
}

bool work_is_enough(const struct work_stamp *stamp, const u8 *digest, unsigned int bits)
{
	u8 input[DIGEST_LEN + sizeof(*stamp)];
	__be32 hash[DIGEST_LEN / sizeof(__be32)];

	memcpy(mempcpy(input, digest, DIGEST_LEN), stamp, sizeof(*stamp));
	crypto_hash_sha256((u8 *)hash, input, sizeof(input));
	return !bits || !(be32toh(hash[0]) >> (32 - bits));
}

bool work_continue(struct work_stamp *stamp, const u8 *digest, unsigned int bits)
{
	for (int i = 0; i < WORK_SLICE; i++) {
		if (work_is_enough(stamp, digest, bits))
			return true;
		stamp->counter = htobe64(be64toh(stamp->counter) + 1);
	}
	return false;
}
