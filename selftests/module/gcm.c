// SPDX-License-Identifier: GPL-2.0
/* The back end as gcm(aes). It has AES-128 only, so other keys go to the kernel's driver. */
#include <crypto/algapi.h>
#include <crypto/scatterwalk.h>
#include <linux/module.h>
#include <linux/slab.h>

#include "crypto/backend.h"
#include "test.h"

/* ESP's associated data is at most 12 bytes. */
#define SHORT_AD	32

struct gcm_context {
	struct hornet_gcm_key key;
	struct crypto_aead *fallback;
	bool use_fallback;
};

static int gcm_init(struct crypto_aead *tfm)
{
	struct gcm_context *ctx = crypto_aead_ctx(tfm);

	ctx->fallback = crypto_alloc_aead("gcm(aes)", 0,
					  CRYPTO_ALG_NEED_FALLBACK | CRYPTO_ALG_ASYNC);
	if (IS_ERR(ctx->fallback))
		return PTR_ERR(ctx->fallback);
	crypto_aead_set_reqsize(tfm,
				sizeof(struct aead_request) + crypto_aead_reqsize(ctx->fallback));
	return 0;
}

static void gcm_exit(struct crypto_aead *tfm)
{
	struct gcm_context *ctx = crypto_aead_ctx(tfm);

	crypto_free_aead(ctx->fallback);
}

static int gcm_setkey(struct crypto_aead *tfm, const u8 *key, unsigned int len)
{
	struct gcm_context *ctx = crypto_aead_ctx(tfm);

	ctx->use_fallback = len != HORNET_KEY_LEN;
	if (!ctx->use_fallback)
		hornet_gcm_setkey(&ctx->key, key);
	return crypto_aead_setkey(ctx->fallback, key, len);
}

static int gcm_setauthsize(struct crypto_aead *tfm, unsigned int size)
{
	struct gcm_context *ctx = crypto_aead_ctx(tfm);

	return crypto_aead_setauthsize(ctx->fallback, size);
}

static int delegate(struct aead_request *req, struct crypto_aead *fallback, bool seal)
{
	struct aead_request *inner = aead_request_ctx(req);

	aead_request_set_tfm(inner, fallback);
	aead_request_set_callback(inner, aead_request_flags(req), NULL, NULL);
	aead_request_set_crypt(inner, req->src, req->dst, req->cryptlen, req->iv);
	aead_request_set_ad(inner, req->assoclen);
	return seal ? crypto_aead_encrypt(inner) : crypto_aead_decrypt(inner);
}

/* The address of @len bytes at @offset, if they lie in one piece. */
static u8 *contiguous(struct scatterlist *sg, unsigned int offset, unsigned int len)
{
	for (; sg && offset >= sg->length; sg = sg_next(sg))
		offset -= sg->length;
	if (IS_ENABLED(CONFIG_HIGHMEM) || !sg || sg->length - offset < len)
		return NULL;
	return sg_virt(sg) + offset;
}

static test_pieces_fn *pieces_of(const struct hornet_crypto *crypto)
{
#ifdef CONFIG_X86_64
	if (crypto == &hornet_vaes512.ops)
		return test_pieces_vaes512;
	if (crypto == &hornet_vaes256.ops)
		return test_pieces_vaes256;
	if (crypto == &hornet_aesni.ops)
		return test_pieces_aesni;
#endif
	return NULL;
}

/* One request, inside a section. */
struct job {
	struct aead_request *req;
	const struct hornet_crypto *crypto;
	const struct hornet_gcm_key *key;
	bool seal;
	unsigned int len;		/* of the text */
	u8 tag[HORNET_TAG_LEN];		/* the result of sealing, or what opening expects */
};

static int crypt_flat(struct job *job, const u8 *ad, u8 *text)
{
	const struct hornet_crypto *crypto = job->crypto;
	struct aead_request *req = job->req;

	if (job->seal)
		crypto->gcm_seal(job->key, req->iv, ad, req->assoclen, text, job->len, job->tag);
	else if (!crypto->gcm_open(job->key, req->iv, ad, req->assoclen, text, job->len, job->tag))
		return -EBADMSG;
	return 0;
}

static int crypt_pieces(struct job *job, const u8 *ad, test_pieces_fn *pieces)
{
	u8 tag[HORNET_TAG_LEN];
	int err = pieces(job->key, job->req, job->seal, ad, job->seal ? job->tag : tag);

	if (!err && !job->seal && crypto_memneq(tag, job->tag, sizeof(tag)))
		return -EBADMSG;
	return err;
}

static int crypt_copy(struct job *job)
{
	unsigned int ad_len = job->req->assoclen;
	u8 *copy = kmalloc(ad_len + job->len, GFP_ATOMIC);
	int err;

	if (!copy)
		return -ENOMEM;
	scatterwalk_map_and_copy(copy, job->req->src, 0, ad_len + job->len, 0);
	err = crypt_flat(job, copy, copy + ad_len);
	if (!err)
		scatterwalk_map_and_copy(copy + ad_len, job->req->dst, ad_len, job->len, 1);
	kfree_sensitive(copy);
	return err;
}

/* With a vector back end, ESP's requests are done where they lie, as by the kernel's x86 driver. */
static int crypt(struct job *job)
{
	test_pieces_fn *pieces = pieces_of(job->crypto);
	struct aead_request *req = job->req;
	u8 ad[SHORT_AD], *text;

	if (req->assoclen > sizeof(ad))
		return crypt_copy(job);
	scatterwalk_map_and_copy(ad, req->src, 0, req->assoclen, 0);
	text = contiguous(req->dst, req->assoclen, job->len);
	if (text && text == contiguous(req->src, req->assoclen, job->len))
		return crypt_flat(job, ad, text);
	return pieces ? crypt_pieces(job, ad, pieces) : crypt_copy(job);
}

static int gcm_crypt(struct aead_request *req, bool seal)
{
	struct crypto_aead *tfm = crypto_aead_reqtfm(req);
	struct gcm_context *ctx = crypto_aead_ctx(tfm);
	struct job job = {
		.req = req,
		.key = &ctx->key,
		.seal = seal,
		.len = req->cryptlen - (seal ? 0 : HORNET_TAG_LEN),
	};
	unsigned int tag_at = req->assoclen + job.len;
	int err;

	if (ctx->use_fallback || crypto_aead_authsize(tfm) != HORNET_TAG_LEN)
		return delegate(req, ctx->fallback, seal);

	if (!seal)
		scatterwalk_map_and_copy(job.tag, req->src, tag_at, HORNET_TAG_LEN, 0);
	job.crypto = hornet_crypto_begin();
	err = crypt(&job);
	hornet_crypto_end(job.crypto);
	if (seal && !err)
		scatterwalk_map_and_copy(job.tag, req->dst, tag_at, HORNET_TAG_LEN, 1);
	return err;
}

static int gcm_encrypt(struct aead_request *req)
{
	return gcm_crypt(req, true);
}

static int gcm_decrypt(struct aead_request *req)
{
	return gcm_crypt(req, false);
}

struct aead_alg test_gcm_alg = {
	.base = {
		.cra_name		= "gcm(aes)",
		.cra_driver_name	= "gcm-aes-hornet",
		.cra_priority		= TEST_PRIORITY,
		.cra_flags		= CRYPTO_ALG_NEED_FALLBACK | CRYPTO_ALG_ALLOCATES_MEMORY,
		.cra_blocksize		= 1,
		.cra_ctxsize		= sizeof(struct gcm_context),
		.cra_module		= THIS_MODULE,
	},
	.ivsize		= HORNET_NONCE_LEN,
	.chunksize	= AES_BLOCK_SIZE,
	.maxauthsize	= HORNET_TAG_LEN,
	.init		= gcm_init,
	.exit		= gcm_exit,
	.setkey		= gcm_setkey,
	.setauthsize	= gcm_setauthsize,
	.encrypt	= gcm_encrypt,
	.decrypt	= gcm_decrypt,
};
