/* SPDX-License-Identifier: GPL-2.0 */
/* The section [ota] of hornet.conf. docs/ota.md describes each setting. */
#ifndef HORNET_COMMON_OTA_CONFIG_H
#define HORNET_COMMON_OTA_CONFIG_H

#include <linux/hornet_netlink.h>
#include <net/if.h>

#include "ota_certificate.h"

#define OTA_PREFIXES_MAX	16
#define OTA_OUTSIDE_MAX		8

/* Those who hold an AS's keys. */
#define OTA_ROUTERS	(HORNET_OTA_ROLE_ACCESS | HORNET_OTA_ROLE_CORE | HORNET_OTA_ROLE_BORDER)

struct ota_prefix {
	struct in_addr address, mask;
};

/* What is not set is zeros. */
struct ota_config {
	u32 roles;		/* HORNET_OTA_ROLE_* */

	struct in_addr locator, cover;
	u32 issuer;
	bool tunnel;
	unsigned int prefix_count, outside_count;
	struct ota_prefix hosts[OTA_PREFIXES_MAX];
	char outside[OTA_OUTSIDE_MAX][IF_NAMESIZE];

	struct in_addr router;
	u8 router_key[KEY_LEN];
	bool listen;
	struct ota_anchors trust;
};

/* Whether the settings fit together. Returns the name of the one at fault, or NULL. */
const char *ota_config_check(const struct ota_config *ota, struct error *err);
/* Whether @hid lies in one of an access router's prefixes. */
bool ota_config_has_host(const struct ota_config *ota, struct in_addr hid);

/* The address of one host, other than a loopback address. */
int ota_parse_address(const char *text, struct in_addr *address, struct error *err);
int ota_parse_anchor(const char *text, struct ota_anchor *anchor, struct error *err);

struct text ota_address_text(struct in_addr address);
struct text ota_prefix_text(const struct ota_prefix *prefix);
struct text ota_anchor_text(const struct ota_anchor *anchor);
struct text ota_roles_text(u32 roles);

#endif
