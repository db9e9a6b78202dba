// SPDX-License-Identifier: GPL-2.0
/* The kernel's settings for one-time addresses, and an access router's certificates. */
#include "ota.h"

#define UPKEEP_MS	5000

static void put_address(struct nlmsghdr *request, int type, struct in_addr address)
{
	if (address.s_addr)
		mnl_attr_put_u32(request, type, address.s_addr);
}

static int configure(struct daemon *daemon)
{
	const struct ota_config *ota = &daemon->config.ota;
	struct nl *nl = &daemon->commands;
	struct nlmsghdr *request = nl_begin(nl, HORNET_CMD_OTA_SET);
	int ret;

	mnl_attr_put_u32(request, HORNET_A_OTA_ROLES, ota->roles);
	put_address(request, HORNET_A_OTA_LOCATOR, ota->locator);
	put_address(request, HORNET_A_OTA_COVER, ota->cover);
	put_address(request, HORNET_A_OTA_ROUTER, ota->router);
	if (ota->issuer)
		mnl_attr_put_u16(request, HORNET_A_OTA_ISSUER, ota->issuer);
	if (ota->prefix_count)
		mnl_attr_put(request, HORNET_A_OTA_HOSTS, ota->prefix_count * sizeof(*ota->hosts),
			     ota->hosts);
	if (ota->outside_count)
		mnl_attr_put(request, HORNET_A_OTA_OUTSIDE,
			     ota->outside_count * sizeof(*ota->outside), ota->outside);
	nl_put_flag(request, HORNET_A_OTA_TUNNEL, ota->tunnel);
	ret = nl_call(nl);
	/* An older module has nothing to turn off. */
	return ret == -EOPNOTSUPP && !ota->roles ? 0 : ret;
}

static int load_signer(struct daemon *daemon, struct error *err)
{
	struct signer *signer = &daemon->ota.signer;
	struct ota_as as;
	int ret;

	ret = store_load(&daemon->state, OTA_SIGNER_FILE, signer_from_json, signer, err);
	if (ret == -ENOENT)
		return error_set(err, ret, "the AS's signing key is missing");
	ret = ret ?: ota_keys_load_as(daemon, &as, err);
	if (!ret && !same_key(signer->certificate.identity, as.anchor.key))
		ret = error_set(err, -EINVAL, "the signing key belongs to another AS");
	explicit_bzero(&as, sizeof(as));
	return ret;
}

static void update_signer(struct daemon *daemon)
{
	bool wanted = daemon->config.ota.roles & HORNET_OTA_ROLE_ACCESS;
	struct ota_node *ota = &daemon->ota;

	*ota->signer_trouble.text = '\0';
	ota->has_signer = wanted && !load_signer(daemon, &ota->signer_trouble);
	if (!ota->has_signer)
		explicit_bzero(&ota->signer, sizeof(ota->signer));
}

static void upkeep(struct daemon *daemon, bool all)
{
	struct ota_node *ota = &daemon->ota;

	ota->due_ms = monotonic_ms() + UPKEEP_MS;
	if (all)
		ota->keys_told = false;
	if (all || *ota->trouble.text) {
		*ota->trouble.text = '\0';
		if (configure(daemon))
			error_format(&ota->trouble, "%s", daemon->commands.err.text);
	}
	ota_keys_upkeep(daemon);
	if (all || *ota->signer_trouble.text)
		update_signer(daemon);
	/* Last, so that a host with an SA finds all else ready. */
	if (all || *ota->ipsec.peer_trouble.text)
		ota_ipsec_update(daemon);
}

void ota_router_start(struct daemon *daemon)
{
	daemon->ota.stepped = node_uptime(daemon);
	upkeep(daemon, true);
}

void ota_router_reload(struct daemon *daemon)
{
	upkeep(daemon, true);
}

void ota_router_tick(struct daemon *daemon, bool jumped)
{
	if (jumped || monotonic_ms() >= daemon->ota.due_ms)
		upkeep(daemon, false);
}

void ota_router_certify(struct daemon *daemon, const struct nl_message *event)
{
	struct in_addr hid = { nl_number(event, HORNET_A_OTA_HID) };
	const struct hornet_access_certify *asked;
	const struct hornet_ota_address *address;
	struct ota_node *ota = &daemon->ota;
	struct nlmsghdr *request;
	struct {
		struct hornet_access_head head;
		struct ota_certificate certificate;
	} __packed answer;

	asked = nl_bytes(event, HORNET_A_OTA_MESSAGE, sizeof(*asked));
	address = nl_bytes(event, HORNET_A_OTA_ADDRESS, sizeof(*address));
	/* A charon that was killed leaves its SAs behind, even those of hosts since removed. */
	if (!asked || !address || !ota_table_find(&ota->hosts, hid) || !ota->has_signer ||
	    certificate_expires(&ota->signer.certificate) <= node_time(daemon))
		return;
	answer.head = asked->head;
	ota_certificate_make(&answer.certificate, &ota->signer, address, asked->key,
			     (u32)nl_number(event, HORNET_A_OTA_EXPIRY));

	request = nl_begin(&daemon->commands, HORNET_CMD_OTA_SEND);
	mnl_attr_put(request, HORNET_A_OTA_MESSAGE, sizeof(answer), &answer);
	mnl_attr_put_u32(request, HORNET_A_OTA_HID, hid.s_addr);
	/* After a failure the host asks again. */
	nl_call(&daemon->commands);
}
