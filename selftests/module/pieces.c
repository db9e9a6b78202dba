// SPDX-License-Identifier: GPL-2.0
/*
 * GCM on a text that lies in several pieces, as ESP's does: the TCP header is in
 * the skb's head and the data in a page. A back end takes only one piece, so
 * this runs its loops over each in turn. It is compiled once for each width.
 */
#include "crypto/backend.h"
#include "test.h"

/* sparse cannot parse the compiler's intrinsics. */
#ifndef __CHECKER__

#include "crypto/vector_ctr.h"

/* Each returns the hash so far. Every piece but the last is whole blocks. */
static noinline vec128 seal_piece(const struct hornet_vector_key *key, vec128 iv, u64 block,
				  vec128 sum, u8 *buf, size_t len)
{
	struct ctr ctr = ctr_start(key, CTR_SEAL, iv, block, sum);
	size_t rest = len % STRIDE_LEN;

	ctr_then_hash(&ctr, buf, len);
	return hash_tail(key, HASH_GCM, ctr.sum, buf + len - rest, rest);
}

static noinline vec128 open_piece(const struct hornet_vector_key *key, vec128 iv, u64 block,
				  vec128 sum, u8 *buf, size_t len)
{
	struct ctr ctr = ctr_start(key, CTR_OPEN, iv, block, sum);

	for (; len >= STRIDE_LEN; len -= STRIDE_LEN, buf += STRIDE_LEN)
		ctr_stride(&ctr, buf, true, buf);
	sum = hash_tail(key, HASH_GCM, ctr.sum, buf, len);
	if (len)
		ctr_tail(&ctr, buf, len, false, NULL);
	return sum;
}

int PIECES(const struct hornet_gcm_key *prepared, struct aead_request *req, bool seal, const u8 *ad,
	   u8 *tag)
{
	const struct hornet_vector_key *key = &prepared->vector;
	vec128 sum = hash_bytes(key, HASH_GCM, block_of(0, 0), ad, req->assoclen);
	vec128 iv = block_of(get_unaligned_le64(req->iv), get_unaligned_le32(req->iv + 8));
	u32 flags = req->base.flags;
	struct skcipher_walk walk;
	u64 done = 0;
	int err;

	/* Linux 6.12 takes the first step before it looks at "atomic". */
	req->base.flags &= ~CRYPTO_TFM_REQ_MAY_SLEEP;
	err = seal ? skcipher_walk_aead_encrypt(&walk, req, true) :
		     skcipher_walk_aead_decrypt(&walk, req, true);
	req->base.flags = flags;
	while (walk.nbytes) {
		unsigned int rest = walk.nbytes < walk.total ? walk.nbytes % BLOCK_LEN : 0;
		unsigned int len = walk.nbytes - rest;
		u8 *buf = walk.dst.virt.addr;
		/* Block 1 of the key stream masks the tag. */
		u64 block = 2 + done / BLOCK_LEN;

		if (buf != walk.src.virt.addr)
			memcpy(buf, walk.src.virt.addr, len);
		sum = (seal ? seal_piece : open_piece)(key, iv, block, sum, buf, len);
		done += len;
		err = skcipher_walk_done(&walk, rest);
	}

	sum = hash_block(key, sum, block_of(done * 8, (u64)req->assoclen * 8));
	iv ^= block_reverse(block_of(1, 0));
	block_store(tag, block_reverse(sum) ^ block_encrypt(key, AES128_ROUNDS, iv));
	return err;
}

#endif
