/* SPDX-License-Identifier: GPL-2.0 */
/* What the commands of "hornet ota" share. */
#ifndef HORNET_OTA_H
#define HORNET_OTA_H

#include "cli.h"
#include "common/ota_store.h"

/* The node that a command works on. Commands take turns, by a lock on its state folder. */
struct ota_site {
	bool exists;
	struct folder state, daemon;
	struct config config;		/* as it is in the file, or for a new node as wanted */
	struct ota_config ota;		/* as it is to be */
};

extern struct ota_site site;

/* ota_site.c */
/* There need be no node yet. */
void site_open(void);
/* Exit unless it has one of @roles. */
void site_open_as(u32 roles);
/* Take a setting for the node that site_create() makes. */
bool site_take_setting(char ***args);
/* Take a setting of [ota] that has one of these names, which end with NULL. */
bool site_take(char ***args, const char *const *keys);
void site_set(const char *key, const char *value);
/* Check the new settings, and make a node if there is none. */
void site_create(void);
/* Write the settings if they have changed, and have hornetd take up all that is new. */
void site_commit(void);

struct in_addr address_arg(const char *name, const char *text);
/* This host's address toward @peer. False if it has no route. */
bool source_toward(struct in_addr peer, struct in_addr *source);
void remove_file(const struct folder *folder, const char *name);

/* ota_as.c */
void ota_as(char **args);
void ota_router(char **args);
void ota_cover(char **args);
/* False if this node has none. The caller wipes them. */
bool as_load(struct ota_as *as);
bool as_load_signer(struct signer *signer);
/* What hosts must trust: the anchor, with the locator that the AS's addresses show. */
struct text as_trust_text(void);

/* ota_access.c */
void ota_host(char **args);
void ota_enrol(char **args);
void ota_trust(char **args);
/* This node's public IKE key, which is made if there is none. */
struct text access_key_text(void);
/* The state of each connection that charon has, by address. NULL, with cli.err, if it is away. */
json_t *access_states(void);
const char *access_state(const json_t *states, struct in_addr peer);

/* ota.c */
/* What this machine's own setup lacks for site.ota. */
json_t *ota_local_warnings(void);

#endif
