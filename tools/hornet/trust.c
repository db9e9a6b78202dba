// SPDX-License-Identifier: GPL-2.0
/* Showing and changing the network's trust list. */
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "authorities.h"

static const struct {
	const char *name;
	u8 bit;
} demands[] = {
	{ "relays", TRUST_RELAYS }, { "authorities", TRUST_AUTHORITIES },
	{ "clients", TRUST_CLIENTS },
};

static const char *const kinds[] = {
	[TRUST_MAKER] = "maker", [TRUST_IMAGE] = "image", [TRUST_FIRMWARE] = "firmware",
	[TRUST_REVOKED] = "revoked",
};

static void keep_newer(struct trust *trust, const struct bytes *bytes)
{
	static struct trust other;

	if (!trust_parse(&other, bytes->data, bytes->len, &cli.err) &&
	    same_key(other.network, need_network()->charter.network) && other.serial > trust->serial)
		*trust = other;
}

static void fetch_newer(struct trust *trust, const struct charter *charter)
{
	struct question question = { .path = PATH_TRUST, .limit = TRUST_MAX };
	unsigned int answered = 0;

	for (unsigned int i = 0; i < charter->seat_count; i++) {
		struct bytes bytes = {};
		int status = authority_ask(&charter->seats[i], &question, &bytes);

		answered += status == STATUS_OK || status == STATUS_NOT_FOUND;
		if (status == STATUS_OK)
			keep_newer(trust, &bytes);
		bytes_free(&bytes);
	}
	if (!answered)
		die("%s", cli.err.text);
}

void trust_load(struct trust *trust, bool fetch)
{
	const struct network *network = need_network();
	struct bytes stored = {};
	char path[PATH_MAX];

	network_trust(network, trust);
	/* No serial may be signed twice, even if no authority that has it answers now. */
	snprintf(path, sizeof(path), "%s/" TRUST_FILE, cli.layout.state);
	if (!file_load(NULL, path, TRUST_MAX, &stored, &cli.err))
		keep_newer(trust, &stored);
	bytes_free(&stored);
	if (fetch) {
		authorities_prepare(network->charter.closed);
		fetch_newer(trust, &network->charter);
	}
}

/* A maker goes by its certificate's SHA-256 fingerprint. */
static void digest_of(const struct trust_item *item, u8 digest[DIGEST_LEN])
{
	if (item->kind == TRUST_MAKER)
		crypto_hash_sha256(digest, item->value, item->len);
	else
		memcpy(digest, item->value, DIGEST_LEN);
}

static bool is_known(const struct trust_item *item)
{
	return item->kind >= TRUST_MAKER && item->kind <= TRUST_REVOKED;
}

static struct text maker_name(const struct trust_item *item)
{
	const u8 *der = item->value;
	X509 *certificate = d2i_X509(NULL, &der, (long)item->len);
	struct text name = {};

	if (certificate)
		X509_NAME_oneline(X509_get_subject_name(certificate), name.s, sizeof(name.s));
	X509_free(certificate);
	return name;
}

static void print(const struct trust *trust)
{
	struct trust_item item;
	u8 digest[DIGEST_LEN];

	out_object(NULL);
	out_number("serial", "trust list   %s\nrequired of ", trust->serial);
	out_array("require");
	for (size_t i = 0; i < ARRAY_SIZE(demands); i++)
		if (trust->demands & demands[i].bit)
			out_string(NULL, " %s", demands[i].name);
	out_end();
	out_text(trust->demands ? "\n" : " nobody\n");
	out_array("items");
	for_each_trusted(&item, trust) {
		if (!is_known(&item))
			continue;
		digest_of(&item, digest);
		out_object(NULL);
		out_string("kind", "%-13s", kinds[item.kind]);
		out_string("digest", "%s", hex_text(digest, DIGEST_LEN).s);
		out_string("name", " %s\n",
			   (item.kind == TRUST_MAKER ? maker_name(&item) : trust_name(&item)).s);
		out_end();
	}
	out_end();
	out_end();
}

/* A digest, and after it a name. */
struct named {
	u8 digest[DIGEST_LEN];
	char name[TRUST_NAME_MAX + 1];
};

static bool named_from_json(json_t *root, void *object)
{
	struct named *named = object;

	snprintf(named->name, sizeof(named->name), "%s",
		 json_string_value(json_object_get(root, "name")) ?: "");
	return store_get_hex(root, "measurement", named->digest, DIGEST_LEN);
}

static struct named take_named(char ***args)
{
	const char *word = **args, *name;
	struct named named = {};

	if (!word)
		die_usage("give 64 hexadecimal digits, or an image's file of measurements");
	++*args;
	if (strlen(word) != 2 * DIGEST_LEN ||
	    sodium_hex2bin(named.digest, DIGEST_LEN, word, 2 * DIGEST_LEN, NULL, NULL, NULL)) {
		int ret = store_load(NULL, word, named_from_json, &named, &cli.err);

		if (ret == -ENOENT || ret == -EINVAL)
			die("\"%s\" is neither 64 hexadecimal digits nor an image's file of measurements",
			    word);
		check(ret);
	}
	name = take(args, "name");
	if (name && strlen(name) > TRUST_NAME_MAX)
		die_usage("a name has at most %d characters", TRUST_NAME_MAX);
	if (name)
		snprintf(named.name, sizeof(named.name), "%s", name);
	return named;
}

/* A list that is being changed. */
struct draft {
	struct charter charter;
	struct signing_key key;
	struct trust trust;
	struct bytes items;
};

static void begin(struct draft *draft, char **args)
{
	const char *secret = take(&args, "secret");
	struct reader items;

	no_more(args);
	need_root();
	charter_fetch(&draft->charter);
	network_key_load(&draft->key, secret, &draft->charter);
	trust_load(&draft->trust, false);
	fetch_newer(&draft->trust, &draft->charter);
	items = trust_items(&draft->trust);
	bytes_add(&draft->items, items.at, items.left);
}

/* Returns the kind of the item that had @digest, or 0, and leaves its name in @name. */
static u8 take_out(struct draft *draft, const u8 *digest, struct text *name)
{
	struct reader items = { draft->items.data, draft->items.len };
	struct bytes kept = {};
	struct trust_item item;
	u8 own[DIGEST_LEN], kind = 0;

	while (trust_next(&items, &item)) {
		if (is_known(&item))
			digest_of(&item, own);
		if (is_known(&item) && same_key(own, digest)) {
			kind = item.kind;
			*name = trust_name(&item);
		} else {
			trust_put(&kept, &item);
		}
	}
	kept.failed |= draft->items.failed;
	bytes_free(&draft->items);
	draft->items = kept;
	return kind;
}

static bool has_firmware(const struct draft *draft)
{
	struct reader items = { draft->items.data, draft->items.len };
	struct trust_item item;

	while (trust_next(&items, &item))
		if (item.kind == TRUST_FIRMWARE)
			return true;
	return false;
}

static void put_named(struct draft *draft, enum trust_kind kind, struct named *named)
{
	struct text old_name = {};
	u8 old = take_out(draft, named->digest, &old_name);

	if (old == TRUST_REVOKED && kind != TRUST_REVOKED)
		die("that is revoked; if that was a mistake, remove it first");
	if (old == TRUST_MAKER)
		die("that is a maker, which can only be removed");
	/* Or the list would take any firmware from now on. */
	if (old == TRUST_FIRMWARE && kind != old && !has_firmware(draft))
		die("that is the only firmware in the list; add another first");
	if (!*named->name)
		snprintf(named->name, sizeof(named->name), "%.*s", TRUST_NAME_MAX, old_name.s);
	trust_put(&draft->items, &(struct trust_item) {
		kind, named->digest, DIGEST_LEN + strlen(named->name)
	});
}

static void put_makers(struct draft *draft, FILE *file, const char *path)
{
	unsigned int count = 0;
	X509 *certificate;

	for (; (certificate = PEM_read_X509(file, NULL, NULL, NULL)); count++) {
		u8 *der = NULL, digest[DIGEST_LEN];
		int len = i2d_X509(certificate, &der);
		struct text name;

		if (len <= 0 || len > TRUST_MAX || !X509_check_ca(certificate))
			die("%s: certificate %u is not that of a certificate authority", path,
			    count + 1);
		crypto_hash_sha256(digest, der, len);
		take_out(draft, digest, &name);
		trust_put(&draft->items, &(struct trust_item) { TRUST_MAKER, der, len });
		OPENSSL_free(der);
		X509_free(certificate);
	}
	if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE)
		die("%s: certificate %u is damaged", path, count + 1);
	if (!count)
		die("%s has no PEM certificate; convert DER with \"openssl x509 -inform der\"", path);
}

static void add(struct draft *draft, char **args)
{
	const char *path = take(&args, "maker");
	enum trust_kind kind = TRUST_IMAGE;
	struct named named;

	if (path) {
		FILE *file = fopen(path, "re");

		if (!file)
			die("%s: %s", path, strerror(errno));
		begin(draft, args);
		put_makers(draft, file, path);
		fclose(file);
		return;
	}
	if (take_flag(&args, "firmware"))
		kind = TRUST_FIRMWARE;
	else if (!take_flag(&args, "image"))
		die_usage("say what it is: a maker, an image or firmware");
	named = take_named(&args);
	begin(draft, args);
	put_named(draft, kind, &named);
}

static u8 take_demands(char ***args)
{
	u8 bits = 0;

	if (take_flag(args, "none"))
		return 0;
	for (size_t i = 0; i < ARRAY_SIZE(demands);) {
		bool found = take_flag(args, demands[i].name);

		bits |= found ? demands[i].bit : 0;
		i = found ? 0 : i + 1;
	}
	if (!bits)
		die_usage("say of whom: none, or some of relays, authorities and clients");
	/* Any relay holds the list of relays. */
	return bits | (bits & TRUST_CLIENTS ? TRUST_RELAYS : 0);
}

static void require(struct draft *draft, char **args)
{
	const struct charter *charter = &draft->charter;
	u8 bits = take_demands(&args);
	unsigned int attested = 0;

	begin(draft, args);
	if (bits & TRUST_CLIENTS && !charter->closed)
		die("only a closed network can keep its relays from unattested clients");
	for (unsigned int i = 0; i < charter->seat_count; i++) {
		const struct descriptor *node = directory_find(cli_directory(),
							       charter->seats[i].identity);

		attested += node && node->attested;
	}
	if (bits & ~draft->trust.demands & TRUST_AUTHORITIES && attested < charter_majority(charter))
		die("%u of %u authorities are attested, which is too few for a consensus", attested,
		    charter->seat_count);
	draft->trust.demands = bits;
}

static void publish(struct draft *draft)
{
	const struct charter *charter = &draft->charter;
	struct trust *trust = &draft->trust;
	struct folder state;

	check(trust_sign(trust, &draft->items, &draft->key, &cli.err));
	explicit_bzero(&draft->key, sizeof(draft->key));
	bytes_free(&draft->items);
	check(folder_open(&state, cli.layout.state, &cli.err));
	check(file_write(&state, TRUST_FILE, trust->bytes, trust->len, 0644, &cli.err));
	folder_close(&state);
	authorities_publish(charter, PATH_TRUST, "trust list", trust->bytes, trust->len);
}

void attest_trust(char **args)
{
	static struct draft draft;
	struct named named;
	struct text name;

	if (take_flag(&args, "add")) {
		add(&draft, args);
	} else if (take_flag(&args, "require")) {
		require(&draft, args);
	} else if (take_flag(&args, "revoke")) {
		named = take_named(&args);
		begin(&draft, args);
		put_named(&draft, TRUST_REVOKED, &named);
	} else if (take_flag(&args, "remove")) {
		named = take_named(&args);
		begin(&draft, args);
		if (!take_out(&draft, named.digest, &name))
			die("the trust list has no such item");
	} else {
		take_flag(&args, "show");
		no_more(args);
		trust_load(&draft.trust, false);
		if (!draft.trust.len)
			die("this node knows of no trust list; see \"hornet attest help\"");
		print(&draft.trust);
		return;
	}
	publish(&draft);
	print(&draft.trust);
}
