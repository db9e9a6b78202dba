/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A state folder as one run of bytes: its folders and regular files, with owners and modes.
 * It leaves out drafts, and the ceilings: whoever has the disk can bring an old snapshot back,
 * and without ceilings hornetd replaces its onion keys, so that no setup can be replayed.
 */
#ifndef HORNET_IMAGE_SNAPSHOT_H
#define HORNET_IMAGE_SNAPSHOT_H

#include "common/bytes.h"
#include "common/signature.h"

/* Its length is a multiple of this, since the disk shows that. */
#define SNAPSHOT_UNIT	65536

/* Nothing may change the folder meanwhile. */
int snapshot_take(const char *path, size_t limit, struct bytes *snapshot, struct error *err);
/* Into an empty folder. */
int snapshot_restore(const char *path, const u8 *snapshot, size_t len, struct error *err);
/* It changes when a snapshot would, and reads no file. */
int snapshot_stamp(const char *path, u8 stamp[DIGEST_LEN], struct error *err);

#endif
