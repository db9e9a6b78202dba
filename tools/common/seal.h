/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The key that a sealed node's secret files are encrypted under. A process has one node, and
 * asks the TPM only when it first needs the key. Files reach it through store.c alone.
 */
#ifndef HORNET_COMMON_SEAL_H
#define HORNET_COMMON_SEAL_H

#include "envelope.h"
#include "layout.h"
#include "store.h"

/* In the state folder. While it is there, secrets are written in envelopes. */
#define SEAL_FILE	"seal.json"

/* Name this process's node. @layout must last. */
void seal_attach(const struct layout *layout);
/* Get the node's key if it has one, and never turn to the TPM again. For before a sandbox. */
int seal_settle(struct error *err);
/* Wipe the keys. The process can no longer read a sealed file, nor write a secret. */
void seal_forget(void);

/* @key is NULL if a secret in @folder is written in clear. */
int seal_key_for_writing(const struct folder *folder, const struct sealed_key **key,
			 struct error *err);
/* @key lasts until the next call. */
int seal_key_for_reading(const struct key_blob *blob, const struct sealed_key **key,
			 struct error *err);

/* Give the node a key, unless it has one for these @pcrs. Files are the caller's to convert. */
int seal_begin(const struct folder *state, u32 pcrs, struct error *err);

store_parser seal_from_json;

#endif
