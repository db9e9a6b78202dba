/* SPDX-License-Identifier: GPL-2.0 */
/* What an image is given from outside its measurement, in the partition "hornet-config". */
#ifndef HORNET_IMAGE_PROVISION_H
#define HORNET_IMAGE_PROVISION_H

#include "attest/vault.h"
#include "settings.h"
#include "slots.h"

/* Both end with a NUL. */
struct provision {
	size_t settings_len, approval_len;
	char settings[IMAGE_SETTINGS_MAX + 1];
	char approval[APPROVAL_MAX + 1];
};

int provision_parse(struct provision *provision, const u8 *bytes, size_t len, struct error *err);
/* It fails as slots_read() does. */
int provision_read(struct provision *provision, struct slots *slots, struct error *err);
int provision_write(const struct provision *provision, struct slots *slots, struct error *err);

#endif
