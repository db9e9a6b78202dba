// SPDX-License-Identifier: GPL-2.0
/* The back end as hctr2(aes). It lacks AES-192, which goes to the kernel's driver. */
#include <crypto/scatterwalk.h>
#include <linux/module.h>
#include <linux/slab.h>

#include "test.h"

struct hctr2_context {
	struct hornet_hctr2_key key;
	struct crypto_skcipher *fallback;	/* only while the key is of 192 bits */
};

static void hctr2_exit(struct crypto_skcipher *tfm)
{
	struct hctr2_context *ctx = crypto_skcipher_ctx(tfm);

	crypto_free_skcipher(ctx->fallback);
	ctx->fallback = NULL;
}

static int hctr2_setkey(struct crypto_skcipher *tfm, const u8 *key, unsigned int len)
{
	struct hctr2_context *ctx = crypto_skcipher_ctx(tfm);
	struct crypto_skcipher *fallback;

	hctr2_exit(tfm);
	if (len == AES_KEYSIZE_128 || len == AES_KEYSIZE_256) {
		hornet_hctr2_setkey(&ctx->key, key, len);
		return 0;
	}
	fallback = crypto_alloc_skcipher(KERNEL_HCTR2, 0, CRYPTO_ALG_ASYNC);
	if (IS_ERR(fallback))
		return PTR_ERR(fallback);
	ctx->fallback = fallback;
	return crypto_skcipher_setkey(fallback, key, len);
}

static int delegate(struct skcipher_request *req, struct crypto_skcipher *fallback, bool encrypt)
{
	struct skcipher_request *inner = skcipher_request_alloc(fallback, GFP_ATOMIC);
	int err;

	if (!inner)
		return -ENOMEM;
	skcipher_request_set_callback(inner, 0, NULL, NULL);
	skcipher_request_set_crypt(inner, req->src, req->dst, req->cryptlen, req->iv);
	err = encrypt ? crypto_skcipher_encrypt(inner) : crypto_skcipher_decrypt(inner);
	skcipher_request_free(inner);
	return err;
}

static int hctr2_crypt(struct skcipher_request *req, bool encrypt)
{
	struct hctr2_context *ctx = crypto_skcipher_ctx(crypto_skcipher_reqtfm(req));
	const struct hornet_crypto *crypto;
	u8 *copy;

	if (req->cryptlen < AES_BLOCK_SIZE)
		return -EINVAL;
	if (ctx->fallback)
		return delegate(req, ctx->fallback, encrypt);

	copy = kmalloc(req->cryptlen, GFP_ATOMIC);
	if (!copy)
		return -ENOMEM;
	scatterwalk_map_and_copy(copy, req->src, 0, req->cryptlen, 0);
	crypto = hornet_crypto_begin();
	if (encrypt)
		crypto->hctr2_encrypt(&ctx->key, req->iv, KERNEL_TWEAK_LEN, copy, req->cryptlen);
	else
		crypto->hctr2_decrypt(&ctx->key, req->iv, KERNEL_TWEAK_LEN, copy, req->cryptlen);
	hornet_crypto_end(crypto);
	scatterwalk_map_and_copy(copy, req->dst, 0, req->cryptlen, 1);
	kfree_sensitive(copy);
	return 0;
}

static int hctr2_encrypt(struct skcipher_request *req)
{
	return hctr2_crypt(req, true);
}

static int hctr2_decrypt(struct skcipher_request *req)
{
	return hctr2_crypt(req, false);
}

struct skcipher_alg test_hctr2_alg = {
	.base = {
		.cra_name		= "hctr2(aes)",
		.cra_driver_name	= "hctr2-aes-hornet",
		.cra_priority		= TEST_PRIORITY,
		.cra_flags		= CRYPTO_ALG_NEED_FALLBACK | CRYPTO_ALG_ALLOCATES_MEMORY,
		.cra_blocksize		= AES_BLOCK_SIZE,
		.cra_ctxsize		= sizeof(struct hctr2_context),
		.cra_module		= THIS_MODULE,
	},
	.min_keysize	= AES_MIN_KEY_SIZE,
	.max_keysize	= AES_MAX_KEY_SIZE,
	.ivsize		= KERNEL_TWEAK_LEN,
	.exit		= hctr2_exit,
	.setkey		= hctr2_setkey,
	.encrypt	= hctr2_encrypt,
	.decrypt	= hctr2_decrypt,
};
