// SPDX-License-Identifier: GPL-2.0 OR MIT
/* The choice of a back end, and the sections in which it runs. */
#include "backend.h"
#include "cpu.h"

const struct hornet_backend *const hornet_backends[] = {
#ifdef __x86_64__
	&hornet_vaes512,
	&hornet_vaes256,
	&hornet_aesni,
#endif
#ifdef HORNET_ARM64
	&hornet_armv8,
#endif
	&hornet_portable,
	NULL
};

/* Written only before the first key is prepared. */
static const struct hornet_backend *chosen = &hornet_portable;

static const struct hornet_backend *enter(const struct hornet_backend *backend)
{
	return backend != &hornet_portable && hornet_fpu_begin() ? backend : &hornet_portable;
}

const struct hornet_crypto *hornet_crypto_begin(void)
{
	return &enter(chosen)->ops;
}

void hornet_crypto_end(const struct hornet_crypto *crypto)
{
	if (crypto != &hornet_portable.ops)
		hornet_fpu_end();
}

static int check(const struct hornet_backend *backend)
{
	const struct hornet_backend *entered;
	bool right;

	if (backend->needs & ~hornet_cpu_features())
		return -ENODEV;

	entered = enter(backend);
	right = entered == backend && hornet_known_answers(backend);
	hornet_crypto_end(&entered->ops);
	if (right)
		return 0;
#ifdef __KERNEL__
	pr_err(KBUILD_MODNAME ": the %s back end failed its known-answer test\n",
	       backend->ops.name);
#endif
	return -EBADMSG;
}

int hornet_crypto_choose(const struct hornet_backend *const *backends, const char *name)
{
	int err = -ENOENT;

	for (; *backends; backends++) {
		if (name && strcmp(name, (*backends)->ops.name) != 0)
			continue;
		err = check(*backends);
		if (!err) {
			chosen = *backends;
			break;
		}
	}
	return err;
}

int hornet_crypto_init(const char *name)
{
	int err = check(&hornet_portable);

	if (!err)
		err = hornet_crypto_choose(hornet_backends, name);
	return err ?: hornet_hkdf_init();
}

void hornet_crypto_exit(void)
{
	hornet_hkdf_exit();
}

const char *hornet_crypto_name(void)
{
	return chosen->ops.name;
}

/* Outside any section, process context always gets the FPU, so both parts of a key are set. */
void hornet_gcm_setkey(struct hornet_gcm_key *key, const u8 raw[HORNET_KEY_LEN])
{
	const struct hornet_backend *backend;

	hornet_portable.gcm_setkey(key, raw);
	backend = enter(chosen);
	if (backend != &hornet_portable)
		backend->gcm_setkey(key, raw);
	hornet_crypto_end(&backend->ops);
}

void hornet_hctr2_setkey(struct hornet_hctr2_key *key, const u8 *raw, size_t len)
{
	const struct hornet_backend *backend;

	hornet_portable.hctr2_setkey(key, raw, len);
	backend = enter(chosen);
	if (backend != &hornet_portable)
		backend->hctr2_setkey(key, raw, len);
	hornet_crypto_end(&backend->ops);
}
