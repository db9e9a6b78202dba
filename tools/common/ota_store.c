// SPDX-License-Identifier: GPL-2.0
#include "ota_store.h"

#define KEY_LABEL	"hornet-v1 ota key"
#define CHAIN_LABEL	"hornet-v1 ota chain"

/* With room to spare for one that was laid out anew. */
#define ENTRY_TEXT_MAX	256

#define TOKEN_PREFIX	"hornet-ota:"
#define TOKEN_FORMAT	1

struct packed_token {
	u8 format, kind;
	__be32 locator, cover;
	u8 cover_key[HORNET_OTA_KEY_LEN];

	u8 anchor[KEY_LEN];
	__be32 day;
	u8 chain[HORNET_OTA_KEY_LEN];

	struct certificate certificate;
	u8 seed[crypto_sign_SEEDBYTES];

	u8 checksum[TOKEN_CHECKSUM_LEN];
} __packed;

void ota_chain_create(struct ota_chain *chain, s64 now)
{
	/* No key has the id 0. */
	chain->day = MAX(ota_day(now), 2) - 1;
	randombytes_buf(chain->secret, sizeof(chain->secret));
}

static int derive(const struct ota_chain *chain, const char *label, u8 out[HORNET_OTA_KEY_LEN])
{
	__be32 day = htobe32(chain->day);

	return hornet_hkdf(out, HORNET_OTA_KEY_LEN, label, chain->secret, sizeof(chain->secret),
			   &day, sizeof(day));
}

int ota_chain_key(const struct ota_chain *chain, u8 key[HORNET_OTA_KEY_LEN])
{
	return derive(chain, KEY_LABEL, key);
}

int ota_chain_step(struct ota_chain *chain)
{
	u8 next[HORNET_OTA_KEY_LEN];
	int ret = derive(chain, CHAIN_LABEL, next);

	if (!ret) {
		memcpy(chain->secret, next, sizeof(next));
		chain->day++;
	}
	explicit_bzero(next, sizeof(next));
	return ret;
}

static bool is_day(s64 day)
{
	return day > 0 && day <= ota_day(UINT32_MAX);
}

static bool read_address(const char *text, struct in_addr *address)
{
	struct error ignored;

	return text && !ota_parse_address(text, address, &ignored);
}

bool ota_as_from_json(json_t *root, void *object)
{
	struct ota_as *as = object;
	s64 day;

	if (!store_get_number(root, "day", UINT32_MAX, &day) || !is_day(day))
		return false;
	as->chain.day = day;
	return store_get_hex(root, "chain", as->chain.secret, sizeof(as->chain.secret)) &&
	       store_get_hex(root, "anchor", as->anchor.key, sizeof(as->anchor.key)) &&
	       read_address(json_string_value(json_object_get(root, "locator")),
			    &as->anchor.locator);
}

bool ota_anchor_seed_from_json(json_t *root, void *seed)
{
	return store_get_hex(root, "anchor_secret", seed, crypto_sign_SEEDBYTES);
}

int ota_as_save(const struct ota_as *as, const struct folder *folder, struct error *err)
{
	json_t *root = json_pack("{ss so sI so}",
				 "locator", ota_address_text(as->anchor.locator).s,
				 "anchor", store_hex(as->anchor.key, sizeof(as->anchor.key)),
				 "day", (json_int_t)as->chain.day,
				 "chain", store_hex(as->chain.secret, sizeof(as->chain.secret)));

	return store_save(folder, OTA_AS_FILE, root, 0600, err);
}

/* The first place whose address is not below @address. */
static struct ota_entry *place_of(const struct ota_table *table, struct in_addr address)
{
	unsigned int low = 0, high = table->count;

	while (low < high) {
		unsigned int middle = (low + high) / 2;

		if (ntohl(table->list[middle].address.s_addr) < ntohl(address.s_addr))
			low = middle + 1;
		else
			high = middle;
	}
	return &table->list[low];
}

struct ota_entry *ota_table_find(const struct ota_table *table, struct in_addr address)
{
	struct ota_entry *entry;

	if (!table->count)
		return NULL;
	entry = place_of(table, address);
	if (entry == table->list + table->count)
		return NULL;
	return entry->address.s_addr == address.s_addr ? entry : NULL;
}

int ota_table_set(struct ota_table *table, struct in_addr address, const u8 *key)
{
	struct ota_entry *entry = ota_table_find(table, address);

	if (!entry) {
		if (table->count == table->max)
			return -ENOSPC;
		/* All at once, since growing would leave copies of secrets behind. */
		table->list = table->list ?: calloc(table->max, sizeof(*table->list));
		if (!table->list)
			return -ENOMEM;
		entry = place_of(table, address);
		memmove(entry + 1, entry, (table->list + table->count++ - entry) * sizeof(*entry));
	}
	entry->address = address;
	memcpy(entry->key, key, sizeof(entry->key));
	return 0;
}

void ota_table_remove(struct ota_table *table, struct ota_entry *entry)
{
	struct ota_entry *last = &table->list[--table->count];

	memmove(entry, entry + 1, (last - entry) * sizeof(*entry));
	explicit_bzero(last, sizeof(*last));
}

void ota_table_free(struct ota_table *table)
{
	if (table->list)
		explicit_bzero(table->list, table->count * sizeof(*table->list));
	free(table->list);
	table->list = NULL;
	table->count = 0;
}

bool ota_table_from_json(json_t *root, void *table)
{
	json_t *keys = json_object_get(root, "keys"), *value;
	bool ok = json_is_object(keys);
	struct ota_entry entry;
	const char *name;

	json_object_foreach(keys, name, value)
		ok = ok && read_address(name, &entry.address) &&
		     store_get_hex(keys, name, entry.key, sizeof(entry.key)) &&
		     !ota_table_set(table, entry.address, entry.key);
	explicit_bzero(&entry, sizeof(entry));
	return ok;
}

/* A table can be too large for store_load() and store_save(). */
int ota_table_load(struct ota_table *table, const struct folder *folder, struct error *err)
{
	struct bytes text = {};
	int ret = secret_load(folder, table->file, (size_t)table->max * ENTRY_TEXT_MAX, &text, err);

	if (!ret) {
		ret = store_parse((const char *)text.data, text.len, ota_table_from_json, table,
				  err);
		if (ret)
			error_prefix(err, "%s/%s", folder->path, table->file);
	}
	secret_free(&text);
	return ret == -ENOENT ? 0 : ret;
}

int ota_table_save(const struct ota_table *table, const struct folder *folder, struct error *err)
{
	json_t *keys = json_object(), *root;
	char *text = NULL;
	size_t len;
	int ret = 0;

	for (unsigned int i = 0; !ret && i < table->count; i++)
		ret = json_object_set_new(keys, ota_address_text(table->list[i].address).s,
					  store_hex(table->list[i].key, KEY_LEN));
	root = json_pack("{so si}", "keys", keys, "version", STORE_VERSION);
	if (!ret)
		text = json_dumps(root, JSON_INDENT(2));
	json_decref(root);
	if (!text)
		return error_set(err, -ENOMEM, "out of memory");
	len = strlen(text);
	text[len++] = '\n';
	ret = secret_write(folder, table->file, text, len, err);
	explicit_bzero(text, len);
	free(text);
	return ret;
}

static size_t token_len(unsigned int kind)
{
	switch (kind) {
	case OTA_TOKEN_COVER:
		return offsetof(struct packed_token, anchor);
	case OTA_TOKEN_ROUTER:
		return offsetof(struct packed_token, certificate);
	case OTA_TOKEN_ACCESS:
		return offsetof(struct packed_token, checksum);
	default:
		return 0;
	}
}

void ota_token_format(const struct ota_token *token, char text[TOKEN_TEXT_MAX])
{
	struct packed_token packed = {
		.format = TOKEN_FORMAT,
		.kind = token->kind,
		.locator = token->as.anchor.locator.s_addr,
		.cover = token->cover.address.s_addr,
		.day = htobe32(token->as.chain.day),
		.certificate = token->signer.certificate,
	};

	memcpy(packed.cover_key, token->cover.key, sizeof(packed.cover_key));
	memcpy(packed.anchor, token->as.anchor.key, sizeof(packed.anchor));
	memcpy(packed.chain, token->as.chain.secret, sizeof(packed.chain));
	memcpy(packed.seed, token->signer.secret, sizeof(packed.seed));
	token_wrap(text, TOKEN_PREFIX, (u8 *)&packed, token_len(token->kind));
	explicit_bzero(&packed, sizeof(packed));
}

static bool is_address(struct in_addr address)
{
	return read_address(ota_address_text(address).s, &address);
}

/* What passes here must load again once it is stored. */
static bool unpack(struct ota_token *token, const struct packed_token *packed)
{
	token->kind = packed->kind;
	token->as.anchor.locator.s_addr = packed->locator;
	token->cover.address.s_addr = packed->cover;
	memcpy(token->cover.key, packed->cover_key, sizeof(token->cover.key));
	if (!is_address(token->as.anchor.locator) || packed->cover == packed->locator ||
	    ((packed->cover || token->kind == OTA_TOKEN_COVER) &&
	     !is_address(token->cover.address)))
		return false;
	if (token->kind == OTA_TOKEN_COVER)
		return true;

	memcpy(token->as.anchor.key, packed->anchor, sizeof(packed->anchor));
	token->as.chain.day = be32toh(packed->day);
	memcpy(token->as.chain.secret, packed->chain, sizeof(packed->chain));
	if (!is_day(token->as.chain.day))
		return false;
	if (token->kind == OTA_TOKEN_ROUTER)
		return true;

	token->signer.certificate = packed->certificate;
	return same_key(packed->certificate.identity, packed->anchor) &&
	       signer_complete(&token->signer, packed->seed);
}

int ota_token_parse(struct ota_token *token, const char *text, struct error *err)
{
	struct packed_token packed = {};
	ssize_t len = token_unwrap((u8 *)&packed, sizeof(packed), TOKEN_PREFIX, text, err);
	int ret = (int)MIN(len, 0);

	memset(token, 0, sizeof(*token));
	if (!ret && (packed.format != TOKEN_FORMAT || (size_t)len != token_len(packed.kind)))
		ret = error_set(err, -EPROTO, "the token needs a later version of HORNET");
	if (!ret && !unpack(token, &packed))
		ret = error_set(err, -EBADMSG, "the token makes no sense; get a new one");
	explicit_bzero(&packed, sizeof(packed));
	return ret;
}
