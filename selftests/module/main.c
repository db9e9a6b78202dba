// SPDX-License-Identifier: GPL-2.0
/*
 * Tests of kernel/crypto that need a kernel.
 *
 * With run=NAME, loading runs that test and fails if it does. Otherwise the back
 * end is registered as gcm(aes) and hctr2(aes): the kernel's self-tests then
 * cover it, and ESP has a fast cipher on User-Mode Linux.
 */
#include <linux/module.h>

#include "test.h"

static char *backend;
module_param(backend, charp, 0444);
MODULE_PARM_DESC(backend, "portable, aesni, vaes256, vaes512 or armv8 (default: the fastest)");

static char *run;
module_param(run, charp, 0444);
MODULE_PARM_DESC(run, "gcm, hctr2, fallback or derivation (default: register the algorithms)");

static const struct {
	const char *name;
	int (*run)(void);
} tests[] = {
	{ "gcm", test_compare_gcm },
	{ "hctr2", test_compare_hctr2 },
	{ "fallback", test_fpu_fallback },
	{ "derivation", test_key_derivation },
};

static int __init run_test(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(tests); i++)
		if (!strcmp(run, tests[i].name))
			return tests[i].run();
	return -EINVAL;
}

static int __init register_algorithms(void)
{
	int err = crypto_register_aead(&test_gcm_alg);

	if (err)
		return err;
	err = crypto_register_skcipher(&test_hctr2_alg);
	if (err)
		crypto_unregister_aead(&test_gcm_alg);
	return err;
}

static int __init test_init(void)
{
	int err = hornet_crypto_init(backend);

	if (err)
		return err;
	err = run ? run_test() : register_algorithms();
	if (err)
		hornet_crypto_exit();
	return err;
}

static void __exit test_exit(void)
{
	if (!run) {
		crypto_unregister_skcipher(&test_hctr2_alg);
		crypto_unregister_aead(&test_gcm_alg);
	}
	hornet_crypto_exit();
}

module_init(test_init);
module_exit(test_exit);
MODULE_DESCRIPTION("Tests of HORNET's crypto back ends");
MODULE_LICENSE("GPL");
