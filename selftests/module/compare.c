// SPDX-License-Identifier: GPL-2.0
/* The back end against the kernel's own drivers and against its fallback, on random inputs. */
#include <linux/irq_work.h>
#include <linux/scatterlist.h>
#include <linux/sched.h>
#include <linux/slab.h>

#include "test.h"

#define CASES		300
#define MAX_LEN		2100
#define MAX_AD		300

/* One case. It is allocated, since a scatterlist cannot point into a module or a stack. */
struct trial {
	struct hornet_gcm_key gcm;
	struct hornet_hctr2_key hctr2;
	u8 raw[AES_KEYSIZE_256];
	u8 iv[KERNEL_TWEAK_LEN];
	u8 plain[MAX_AD + MAX_LEN];
	u8 theirs[MAX_AD + MAX_LEN + HORNET_TAG_LEN];
	u8 ours[MAX_AD + MAX_LEN + HORNET_TAG_LEN];
	struct irq_work interrupt;
	const char *used;		/* the back end that the interrupt got */
};

static unsigned int below(unsigned int limit)
{
	return get_random_u32() % limit;
}

static void randomize(struct trial *trial)
{
	get_random_bytes(trial->raw, sizeof(trial->raw));
	get_random_bytes(trial->iv, sizeof(trial->iv));
	get_random_bytes(trial->plain, sizeof(trial->plain));
	memcpy(trial->theirs, trial->plain, sizeof(trial->plain));
	memcpy(trial->ours, trial->plain, sizeof(trial->plain));
	cond_resched();
}

static int gcm_case(struct trial *t, struct aead_request *req, bool once)
{
	unsigned int ad_len = below(MAX_AD), len = round_down(below(MAX_LEN), once ? 16 : 1);
	u8 *text = t->ours + ad_len, *tag = text + len;
	const struct hornet_crypto *crypto;
	struct scatterlist sg;
	bool right;
	int err;

	randomize(t);
	if (once)
		memset(t->iv, 0, sizeof(t->iv));
	sg_init_one(&sg, t->theirs, sizeof(t->theirs));
	aead_request_set_callback(req, 0, NULL, NULL);
	aead_request_set_crypt(req, &sg, &sg, len, t->iv);
	aead_request_set_ad(req, ad_len);
	err = crypto_aead_setkey(crypto_aead_reqtfm(req), t->raw, HORNET_KEY_LEN) ?:
	      crypto_aead_encrypt(req);
	if (err)
		return err;

	hornet_gcm_setkey(&t->gcm, t->raw);
	crypto = hornet_crypto_begin();
	if (once)
		crypto->gcm_seal_once(t->raw, t->ours, ad_len, text, len, tag, NULL, 0);
	else
		crypto->gcm_seal(&t->gcm, t->iv, t->ours, ad_len, text, len, tag);
	right = !memcmp(t->ours, t->theirs, ad_len + len + HORNET_TAG_LEN);
	if (once)
		right &= crypto->gcm_open_once(t->raw, t->ours, ad_len, text, len, tag, NULL, 0);
	else
		right &= crypto->gcm_open(&t->gcm, t->iv, t->ours, ad_len, text, len, tag);
	hornet_crypto_end(crypto);
	return right && !memcmp(t->ours, t->plain, ad_len + len) ? 0 : -EBADMSG;
}

int test_compare_gcm(void)
{
	struct crypto_aead *tfm = crypto_alloc_aead(KERNEL_GCM, 0, CRYPTO_ALG_ASYNC);
	struct aead_request *req;
	struct trial *trial;
	int err;

	if (IS_ERR(tfm))
		tfm = crypto_alloc_aead(KERNEL_GCM_LIBRARY, 0, CRYPTO_ALG_ASYNC);
	/* This module's own driver is not registered during a run, so any other will do. */
	if (IS_ERR(tfm))
		tfm = crypto_alloc_aead("gcm(aes)", 0, CRYPTO_ALG_ASYNC);
	if (IS_ERR(tfm))
		return PTR_ERR(tfm) == -ENOENT ? -ENOPKG : PTR_ERR(tfm);
	req = aead_request_alloc(tfm, GFP_KERNEL);
	trial = kzalloc(sizeof(*trial), GFP_KERNEL);
	err = req && trial ? 0 : -ENOMEM;
	for (int i = 0; i < CASES && !err; i++)
		err = gcm_case(trial, req, i % 2);
	kfree(trial);
	aead_request_free(req);
	crypto_free_aead(tfm);
	return err;
}

static int hctr2_case(struct trial *t, struct skcipher_request *req, bool once)
{
	unsigned int len = AES_BLOCK_SIZE + below(MAX_LEN - AES_BLOCK_SIZE);
	unsigned int key_len = once || below(2) ? AES_KEYSIZE_128 : AES_KEYSIZE_256;
	const struct hornet_crypto *crypto;
	struct scatterlist sg;
	bool right;
	int err;

	randomize(t);
	sg_init_one(&sg, t->theirs, len);
	skcipher_request_set_callback(req, 0, NULL, NULL);
	skcipher_request_set_crypt(req, &sg, &sg, len, t->iv);
	err = crypto_skcipher_setkey(crypto_skcipher_reqtfm(req), t->raw, key_len) ?:
	      crypto_skcipher_encrypt(req);
	if (err)
		return err;

	hornet_hctr2_setkey(&t->hctr2, t->raw, key_len);
	crypto = hornet_crypto_begin();
	if (once)
		crypto->hctr2_encrypt_once(t->raw, t->iv, sizeof(t->iv), t->ours, len);
	else
		crypto->hctr2_encrypt(&t->hctr2, t->iv, sizeof(t->iv), t->ours, len);
	right = !memcmp(t->ours, t->theirs, len);
	if (once)
		crypto->hctr2_decrypt_once(t->raw, t->iv, sizeof(t->iv), t->ours, len);
	else
		crypto->hctr2_decrypt(&t->hctr2, t->iv, sizeof(t->iv), t->ours, len);
	hornet_crypto_end(crypto);
	return right && !memcmp(t->ours, t->plain, len) ? 0 : -EBADMSG;
}

int test_compare_hctr2(void)
{
	struct crypto_skcipher *tfm = crypto_alloc_skcipher(KERNEL_HCTR2, 0, CRYPTO_ALG_ASYNC);
	struct skcipher_request *req;
	struct trial *trial;
	int err;

	if (IS_ERR(tfm))
		return PTR_ERR(tfm) == -ENOENT ? -ENOPKG : PTR_ERR(tfm);
	req = skcipher_request_alloc(tfm, GFP_KERNEL);
	trial = kzalloc(sizeof(*trial), GFP_KERNEL);
	err = req && trial ? 0 : -ENOMEM;
	for (int i = 0; i < CASES && !err; i++)
		err = hctr2_case(trial, req, i % 2);
	kfree(trial);
	skcipher_request_free(req);
	crypto_free_skcipher(tfm);
	return err;
}

static void encrypt_with_prepared_keys(const struct hornet_crypto *crypto, struct trial *t, u8 *buf)
{
	crypto->hctr2_encrypt(&t->hctr2, NULL, 0, buf, MAX_LEN);
	crypto->gcm_seal(&t->gcm, t->iv, NULL, 0, buf, MAX_LEN, buf + MAX_LEN);
}

static void interrupt(struct irq_work *work)
{
	struct trial *trial = container_of(work, struct trial, interrupt);
	const struct hornet_crypto *crypto = hornet_crypto_begin();

	encrypt_with_prepared_keys(crypto, trial, trial->theirs);
	hornet_crypto_end(crypto);
	/* Pairs with the acquire in test_fpu_fallback(), which then reads the result. */
	smp_store_release(&trial->used, crypto->name);
}

/* Inside a section, another or an interrupt must get the portable back end, with equal results. */
int test_fpu_fallback(void)
{
	const struct hornet_crypto *crypto, *nested;
	struct trial *t;
	bool right;

	/* The FPU of User-Mode Linux is never busy. */
	if (IS_ENABLED(CONFIG_UML) || !strcmp(hornet_crypto_name(), "portable"))
		return -ENOPKG;
	t = kzalloc(sizeof(*t), GFP_KERNEL);
	if (!t)
		return -ENOMEM;
	randomize(t);
	hornet_gcm_setkey(&t->gcm, t->raw);
	hornet_hctr2_setkey(&t->hctr2, t->raw, sizeof(t->raw));
	t->interrupt = IRQ_WORK_INIT_HARD(interrupt);

	crypto = hornet_crypto_begin();
	nested = hornet_crypto_begin();
	hornet_crypto_end(nested);
	irq_work_queue(&t->interrupt);
	encrypt_with_prepared_keys(crypto, t, t->ours);
	/* Pairs with the release in interrupt(). */
	while (!smp_load_acquire(&t->used))
		cpu_relax();
	hornet_crypto_end(crypto);
	irq_work_sync(&t->interrupt);

	right = !strcmp(t->used, "portable") && !strcmp(crypto->name, hornet_crypto_name()) &&
		!strcmp(nested->name, "portable") &&
		!memcmp(t->ours, t->theirs, MAX_LEN + HORNET_TAG_LEN);
	kfree(t);
	return right ? 0 : -EBADMSG;
}

/* The kernel has an HMAC of its own. The answer, the start of each block, is from Python's. */
int test_key_derivation(void)
{
	u8 out[40];
	int err = hornet_hkdf(out, sizeof(out), "label", "secret", 6, "info", 4);

	if (err)
		return err;
	return get_unaligned_le64(out) == 0x262ee80902f34e49 &&
	       get_unaligned_le64(out + 32) == 0xf868f97b8ad4fe8a ? 0 : -EBADMSG;
}
