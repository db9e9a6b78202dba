/* SPDX-License-Identifier: GPL-2.0 */
/*
 * An image's configuration. Its operator is not trusted, so only the settings that are listed
 * in settings.c reach hornet.conf. docs/image.md describes them.
 */
#ifndef HORNET_IMAGE_SETTINGS_H
#define HORNET_IMAGE_SETTINGS_H

#include <net/ethernet.h>

#include "common/config.h"
#include "common/hosting.h"
#include "common/token.h"

#define IMAGE_SETTINGS_MAX	16384
#define IMAGE_ADDRESSES_MAX	DESCRIPTOR_MAX_ENDPOINTS

enum image_role { IMAGE_RELAY, IMAGE_AUTHORITY, IMAGE_CLIENT, IMAGE_SERVICE };
enum { INTERFACE_MAIN, INTERFACE_LAN, INTERFACES };

struct interface {
	bool has_mac;
	struct ether_addr mac;
	unsigned int count;
	union endpoint addresses[IMAGE_ADDRESSES_MAX];
	u8 prefix_lens[IMAGE_ADDRESSES_MAX];
};

struct image_settings {
	struct interface interfaces[INTERFACES];
	union endpoint gateways[2], dns;	/* without a family, there is none */
	char token[TOKEN_TEXT_MAX];
	struct text discard;			/* from slots_name() */
	struct service_settings service;	/* but for its label and key */
	char name[HORNET_NAME_MAX + 1];

	/* hornet.conf, and what it says. */
	char node_text[2 * IMAGE_SETTINGS_MAX];
	struct config node;
};

/* Returns the role, or a negative errno. */
int image_role_parse(const char *text, struct error *err);
/* Messages call the file @name. After a failure, @settings means nothing. */
int image_settings_parse(struct image_settings *settings, enum image_role role, const char *name,
			 const char *text, size_t len, struct error *err);

#endif
