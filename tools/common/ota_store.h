/* SPDX-License-Identifier: GPL-2.0 */
/* What routers and hosts store for one-time addresses, and the tokens that carry it. */
#ifndef HORNET_COMMON_OTA_STORE_H
#define HORNET_COMMON_OTA_STORE_H

#include "keys.h"
#include "token.h"

/* In the state folder */
#define OTA_ANCHOR_FILE		"ota-anchor-secret.json"
/* In the daemon's */
#define OTA_AS_FILE		"ota-as.json"
#define OTA_COVERS_FILE		"ota-covers.json"
#define OTA_HOSTS_FILE		"ota-hosts.json"
#define OTA_IKE_KEY_FILE	"ota-ike-key.json"
/* In the daemon's on an access router, and elsewhere out of its reach */
#define OTA_SIGNER_FILE		"ota-signing-key.json"

#define OTA_COVERS_MAX		64
#define OTA_HOSTS_MAX		4096

/* From it follow the AS keys of its day and all later ones. */
struct ota_chain {
	u32 day;
	u8 secret[HORNET_OTA_KEY_LEN];
};

struct ota_as {
	struct ota_anchor anchor;
	struct ota_chain chain;
};

static inline u32 ota_day(s64 time)
{
	return MIN(MAX(time, 0), UINT32_MAX) / HORNET_OTA_DAY;
}

/* It starts yesterday, so that routers whose clocks are a little behind have a key too. */
void ota_chain_create(struct ota_chain *chain, s64 now);
/* These two fail only for lack of memory. */
int ota_chain_key(const struct ota_chain *chain, u8 key[HORNET_OTA_KEY_LEN]);
int ota_chain_step(struct ota_chain *chain);

/* The second fills 32 bytes. */
store_parser ota_as_from_json, ota_anchor_seed_from_json;
int ota_as_save(const struct ota_as *as, const struct folder *folder, struct error *err);

/* Keys by address, in its order: the secret ones of covers, or the public ones of hosts. */
struct ota_table {
	const char *file;
	unsigned int max, count;
	struct ota_entry {
		struct in_addr address;
		u8 key[KEY_LEN];
	} *list;
};

#define OTA_COVERS	((struct ota_table) { .file = OTA_COVERS_FILE, .max = OTA_COVERS_MAX })
#define OTA_HOSTS	((struct ota_table) { .file = OTA_HOSTS_FILE, .max = OTA_HOSTS_MAX })

store_parser ota_table_from_json;
/* Without a file it is empty. It must be freed even after a failure. */
int ota_table_load(struct ota_table *table, const struct folder *folder, struct error *err);
int ota_table_save(const struct ota_table *table, const struct folder *folder, struct error *err);
void ota_table_free(struct ota_table *table);
struct ota_entry *ota_table_find(const struct ota_table *table, struct in_addr address);
/* Add or replace. -ENOSPC if it is full, or -ENOMEM. */
int ota_table_set(struct ota_table *table, struct in_addr address, const u8 *key);
void ota_table_remove(struct ota_table *table, struct ota_entry *entry);

/* Each kind has all that the one before it has. */
enum { OTA_TOKEN_COVER = 1, OTA_TOKEN_ROUTER, OTA_TOKEN_ACCESS };

struct ota_token {
	unsigned int kind;
	struct ota_entry cover;		/* zeros for an AS without one */
	struct ota_as as;		/* a cover's token has only the locator */
	struct signer signer;
};

void ota_token_format(const struct ota_token *token, char text[TOKEN_TEXT_MAX]);
int ota_token_parse(struct ota_token *token, const char *text, struct error *err);

#endif
