// SPDX-License-Identifier: GPL-2.0
#include <fcntl.h>
#include <libgen.h>
#include <openssl/pem.h>
#include <unistd.h>

#include "attest/approval.h"
#include "cli.h"

#define PEM_MAX		4096

static int write_pem(const struct folder *folder, const char *name, EVP_PKEY *pair, bool secret)
{
	BIO *pem = BIO_new(BIO_s_secmem());
	char *text;
	long len;
	int ret;

	if (!pem || !(secret ? PEM_write_bio_PrivateKey(pem, pair, NULL, NULL, 0, NULL, NULL) :
			       PEM_write_bio_PUBKEY(pem, pair))) {
		ret = error_set(&cli.err, -ENOMEM, "out of memory");
	} else {
		len = BIO_get_mem_data(pem, &text);
		ret = file_write(folder, name, text, len, secret ? 0600 : 0644, &cli.err);
	}
	BIO_free(pem);
	return ret;
}

static void create(char **args)
{
	char parent[PATH_MAX], public[PATH_MAX];
	const char *path = *args, *name;
	struct release_key key;
	struct folder folder;
	EVP_PKEY *pair;
	int fd, ret;

	if (!path)
		die_usage("name a file for the key");
	no_more(args + 1);
	name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
	snprintf(parent, sizeof(parent), "%s", path);
	snprintf(public, sizeof(public), "%s.pub", name);
	check(folder_open(&folder, dirname(parent), &cli.err));
	pair = EVP_EC_gen(SN_X9_62_prime256v1);
	check(release_key_from(&key, pair, &cli.err));

	/* The public half may be all that is here of a key that is kept offline. */
	if (file_exists(&folder, public))
		die("%s.pub exists, and a release key is never overwritten", path);
	fd = openat(folder.fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd < 0 && errno == EEXIST)
		die("%s exists, and a release key is never overwritten", path);
	if (fd < 0)
		check(error_errno(&cli.err, path));
	close(fd);
	ret = write_pem(&folder, name, pair, true) ?: write_pem(&folder, public, pair, false);
	EVP_PKEY_free(pair);
	if (ret)
		unlinkat(folder.fd, name, 0);
	check(ret);

	out_object(NULL);
	out_string("release_key", "Made release key %s.\n", hex_text(key.id, DIGEST_LEN).s);
	out_text("Build images with %s.pub. Keep %s offline: it can open their vaults.\n", path, path);
	out_end();
}

/* The registers are what a person compares with a build of their own, so they must agree. */
static bool measurements_from_json(json_t *root, void *object)
{
	static const char *const numbers[] = { "4", "11", "12", "13" };
	struct approval *approval = object;
	struct registers registers = {};

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		if (!store_get_hex(json_object_get(root, "registers"), numbers[i],
				   registers.image[i], DIGEST_LEN))
			return false;
	return approval_subject_from_json(root, approval) &&
	       !memcmp(measurement_of(&registers).image, approval->measurement, DIGEST_LEN);
}

static EVP_PKEY *load_secret(const char *path)
{
	char text[PEM_MAX];
	EVP_PKEY *secret;
	BIO *in;

	check((int)file_read(NULL, path, text, sizeof(text), &cli.err));
	in = BIO_new_mem_buf(text, -1);
	/* If the file has been given a passphrase, OpenSSL asks for it. */
	secret = in ? PEM_read_bio_PrivateKey(in, NULL, NULL, NULL) : NULL;
	BIO_free(in);
	explicit_bzero(text, sizeof(text));
	if (!secret)
		die("%s is not the secret of a release key", path);
	return secret;
}

static void approve(char **args)
{
	const char *measurements = *args, *path = NULL, *since = "1", *word;
	struct approval approval;
	struct release_key key;
	EVP_PKEY *secret;
	json_t *root;
	u32 first;
	int ret;

	if (!measurements)
		die_usage("name the image's file of measurements");
	for (args++; *args;) {
		word = take(&args, "secret");
		if (word)
			path = word;
		else
			since = take(&args, "since");
		if (!since)
			no_more(args);
	}
	if (!path)
		die_usage("add \"secret FILE\", the release key");
	ret = store_load(NULL, measurements, measurements_from_json, &approval, &cli.err);
	if (ret == -EINVAL)
		die("%s is not the measurements of an image", measurements);
	check(ret);
	first = number_arg("since", since, 1, approval.generation);

	secret = load_secret(path);
	check(release_key_from(&key, secret, &cli.err));
	if (memcmp(key.id, approval.release_key, DIGEST_LEN) != 0)
		die("%s is not this image's release key, which is %s", path,
		    hex_text(approval.release_key, DIGEST_LEN).s);
	check(approval_sign(&approval, secret, first, &cli.err));
	EVP_PKEY_free(secret);

	root = approval_to_json(&approval);
	if (!root || json_dumpf(root, stdout, JSON_INDENT(2)))
		die("cannot write the output");
	putchar('\n');
	json_decref(root);
}

static void choose(char **args __always_unused)
{
	die_usage("say \"create\" or \"approve\"");
}

const struct object release_object = {
	.name = "release",
	.summary = "make a release key, or approve an image with it",
	.usage = "Usage: hornet release create FILE\n"
		 "       hornet release approve MEASUREMENTS secret FILE [since GENERATION]\n"
		 "\n"
		 "create writes a new release key to FILE, and its public half to FILE.pub.\n"
		 "approve prints the approval that lets an image open its vault. MEASUREMENTS\n"
		 "comes from the image's build. The image may take over the vaults of the 15\n"
		 "generations before its own, or with \"since\" only of those from GENERATION on.\n",
	.commands = { { "show", choose }, { "create", create }, { "approve", approve } },
};
