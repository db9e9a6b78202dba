// SPDX-License-Identifier: GPL-2.0
#include <arpa/inet.h>
#include <stdio.h>

#include "setting.h"

/* In the order of their flags. */
static const char *const role_names[] = { "host", "access", "core", "border", "cover" };

int ota_add_role(struct config *config, const struct setting *setting __always_unused,
		 const char *value, struct error *err)
{
	u32 roles = config->ota.roles;
	size_t i = 0;

	while (i < ARRAY_SIZE(role_names) && strcasecmp(value, role_names[i]) != 0)
		i++;
	if (i == ARRAY_SIZE(role_names))
		return error_set(err, -EINVAL, "\"%s\" is not host, access, core, border or cover",
				 value);
	roles |= 1U << i;
	if (roles & ~OTA_ROUTERS && roles != 1U << i)
		return error_set(err, -EINVAL, "a host or a cover can have no other role");
	config->ota.roles = roles;
	return 0;
}

int ota_parse_address(const char *text, struct in_addr *address, struct error *err)
{
	union endpoint endpoint = { .any.sa_family = AF_INET };

	if (inet_pton(AF_INET, text, &endpoint.v4.sin_addr) != 1)
		return error_set(err, -EINVAL, "\"%s\" is not an IPv4 address", text);
	if (!endpoint_is_unicast(&endpoint) || endpoint_is_loopback(&endpoint))
		return error_set(err, -EINVAL, "other nodes cannot reach \"%s\"", text);
	*address = endpoint.v4.sin_addr;
	return 0;
}

int ota_set_address(struct config *config, const struct setting *setting, const char *value,
		    struct error *err)
{
	return ota_parse_address(value, field(config, setting), err);
}

int ota_add_prefix(struct config *config, const struct setting *setting, const char *value,
		   struct error *err)
{
	const char *slash = strchrnul(value, '/');
	struct ota_config *ota = &config->ota;
	struct ota_prefix prefix;
	struct text address;
	s64 len = 32;

	snprintf(address.s, sizeof(address.s), "%.*s", (int)(slash - value), value);
	if (inet_pton(AF_INET, address.s, &prefix.address) != 1 ||
	    (*slash && !parse_number(slash + 1, 1, 32, &len)))
		return error_set(err, -EINVAL, "\"%s\" is not an IPv4 prefix such as 10.1.0.0/16",
				 value);
	prefix.mask.s_addr = htonl(UINT32_MAX << (32 - len));
	if (prefix.address.s_addr & ~prefix.mask.s_addr) {
		prefix.address.s_addr &= prefix.mask.s_addr;
		return error_set(err, -EINVAL, "\"%s\" has bits set past its length; is it %s?",
				 value, ota_prefix_text(&prefix).s);
	}
	if (ota->prefix_count == setting->max)
		return error_set(err, -EINVAL, "the limit is %u prefixes", setting->max);
	ota->hosts[ota->prefix_count++] = prefix;
	return 0;
}

int ota_add_interface(struct config *config, const struct setting *setting, const char *value,
		      struct error *err)
{
	struct ota_config *ota = &config->ota;
	bool valid = strlen(value) < IF_NAMESIZE;

	/* A name that fits no interface would leave the outside taken for the inside. */
	for (const char *c = value; *c; c++)
		valid &= *c > ' ' && *c <= '~' && !strchr("/:#;\"'*", *c);
	if (!valid)
		return error_set(err, -EINVAL, "\"%s\" is not the name of an interface", value);
	if (ota->outside_count == setting->max)
		return error_set(err, -EINVAL, "the limit is %u interfaces", setting->max);
	snprintf(ota->outside[ota->outside_count++], IF_NAMESIZE, "%s", value);
	return 0;
}

int ota_set_key(struct config *config, const struct setting *setting, const char *value,
		struct error *err)
{
	return parse_identity(value, field(config, setting), err);
}

int ota_parse_anchor(const char *text, struct ota_anchor *anchor, struct error *err)
{
	const char *at = strchr(text, '@');
	struct text key;

	if (!at)
		return error_set(err, -EINVAL, "\"%s\" is not ANCHOR@LOCATOR", text);
	snprintf(key.s, sizeof(key.s), "%.*s", (int)(at - text), text);
	return parse_identity(key.s, anchor->key, err) ?:
	       ota_parse_address(at + 1, &anchor->locator, err);
}

int ota_add_anchor(struct config *config, const struct setting *setting, const char *value,
		   struct error *err)
{
	struct ota_anchors *trust = &config->ota.trust;
	struct ota_anchor anchor;
	int ret = ota_parse_anchor(value, &anchor, err);

	if (ret)
		return ret;
	for (unsigned int i = 0; i < trust->count; i++)
		if (!memcmp(&trust->list[i], &anchor, sizeof(anchor)))
			return 0;
	if (trust->count == setting->max)
		return error_set(err, -EINVAL, "the limit is %u anchors", setting->max);
	trust->list[trust->count++] = anchor;
	return 0;
}

const char *ota_config_check(const struct ota_config *ota, struct error *err)
{
	const u32 host = HORNET_OTA_ROLE_HOST, access = HORNET_OTA_ROLE_ACCESS;
	const u32 located = OTA_ROUTERS | HORNET_OTA_ROLE_COVER;
	const struct {
		const char *key;
		bool set;
		u32 allowed, needed;
	} rules[] = {
		{ "locator", ota->locator.s_addr, located, located },
		{ "issuer", ota->issuer, OTA_ROUTERS, access },
		{ "hosts", ota->prefix_count, access, access },
		{ "outside", ota->outside_count, HORNET_OTA_ROLE_BORDER, HORNET_OTA_ROLE_BORDER },
		{ "tunnel", ota->tunnel, OTA_ROUTERS, 0 },
		{ "cover", ota->cover.s_addr, OTA_ROUTERS, 0 },
		{ "router", ota->router.s_addr, host, host },
		{ "router-key", !sodium_is_zero(ota->router_key, KEY_LEN), host, host },
		{ "listen", ota->listen, host, 0 },
		{ "trust", ota->trust.count, host, 0 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(rules); i++) {
		if (rules[i].set && !(ota->roles & rules[i].allowed)) {
			error_format(err, "\"%s\" needs one of these in the \"roles\" of [ota]: %s",
				     rules[i].key, ota_roles_text(rules[i].allowed).s);
			return rules[i].key;
		}
		if (!rules[i].set && ota->roles & rules[i].needed) {
			error_format(err, "the role \"%s\" needs \"%s\"",
				     ota_roles_text(ota->roles & rules[i].needed).s, rules[i].key);
			return "roles";
		}
	}
	if (ota->cover.s_addr && ota->cover.s_addr == ota->locator.s_addr) {
		error_format(err, "cover: an AS cannot hide behind its own locator");
		return "cover";
	}
	return NULL;
}

bool ota_config_has_host(const struct ota_config *ota, struct in_addr hid)
{
	for (unsigned int i = 0; i < ota->prefix_count; i++)
		if ((hid.s_addr & ota->hosts[i].mask.s_addr) == ota->hosts[i].address.s_addr)
			return true;
	return false;
}

struct text ota_address_text(struct in_addr address)
{
	struct text text;

	inet_ntop(AF_INET, &address, text.s, sizeof(text.s));
	return text;
}

struct text ota_prefix_text(const struct ota_prefix *prefix)
{
	struct text text;

	snprintf(text.s, sizeof(text.s), "%.15s/%d", ota_address_text(prefix->address).s,
		 __builtin_popcount(prefix->mask.s_addr));
	return text;
}

struct text ota_anchor_text(const struct ota_anchor *anchor)
{
	struct text text;

	snprintf(text.s, sizeof(text.s), "%.*s@%.15s", HORNET_IDENTITY_STRLEN,
		 identity_text(anchor->key).s, ota_address_text(anchor->locator).s);
	return text;
}

struct text ota_roles_text(u32 roles)
{
	struct text text = {};
	char *end = text.s;

	for (size_t i = 0; i < ARRAY_SIZE(role_names); i++)
		if (roles & 1U << i)
			end = stpcpy(stpcpy(end, end == text.s ? "" : " "), role_names[i]);
	return text;
}
