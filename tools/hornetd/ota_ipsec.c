// SPDX-License-Identifier: GPL-2.0
/* Tells the parent who gets an SA in the access network: the router, or the enrolled hosts. */
#include "ota.h"

static u32 role_of(u64 roles)
{
	return roles & (HORNET_OTA_ROLE_HOST | HORNET_OTA_ROLE_ACCESS);
}

void ota_ipsec_prepare(struct daemon *daemon)
{
	struct ota_node *ota = &daemon->ota;
	struct nl *nl = &daemon->commands;

	ota->hosts = OTA_HOSTS;
	ota->ipsec.channel = -1;
	ota->ipsec_role = role_of(daemon->config.ota.roles);
	if (ota->ipsec_role)
		return;
	/* A node that had such a role until now must take its connections away. */
	nl_begin(nl, HORNET_CMD_OTA_GET);
	if (!nl_call(nl))
		ota->ipsec_role = role_of(nl_number(&nl->reply, HORNET_A_OTA_ROLES));
}

int ota_ipsec_check(const struct daemon *daemon, const struct config *config, struct error *err)
{
	u32 role = role_of(config->ota.roles);

	if (role && role != daemon->ota.ipsec_role)
		return error_set(err, -EINVAL, "the new role \"%s\" needs a restart",
				 ota_roles_text(role).s);
	if (role && strcmp(config->charon_socket, daemon->config.charon_socket) != 0)
		return error_set(err, -EINVAL, "a change of \"charon-socket\" needs a restart");
	return 0;
}

static void set_peer(struct ipsec_peer *peer, struct in_addr address, const u8 *key)
{
	peer->ike.endpoint.v4 = (struct sockaddr_in) {
		.sin_family = AF_INET, .sin_port = htons(HORNET_ACCESS_PORT), .sin_addr = address,
	};
	memcpy(peer->ike.key, key, sizeof(peer->ike.key));
}

/* After a failure the hosts stay as they were. */
static int load_hosts(struct daemon *daemon, struct error *err)
{
	const struct ota_config *config = &daemon->config.ota;
	struct ota_table hosts = OTA_HOSTS;
	int ret = 0;

	if (config->roles & HORNET_OTA_ROLE_ACCESS)
		ret = ota_table_load(&hosts, &daemon->state, err);
	if (ret) {
		ota_table_free(&hosts);
		return ret;
	}
	for (unsigned int i = hosts.count; i--;)
		if (!ota_config_has_host(config, hosts.list[i].address))
			ota_table_remove(&hosts, &hosts.list[i]);
	ota_table_free(&daemon->ota.hosts);
	daemon->ota.hosts = hosts;
	return 0;
}

static int tell_parent(struct daemon *daemon, u32 role, struct error *err)
{
	const struct ota_config *config = &daemon->config.ota;
	struct ike_self self = { .port = role ? HORNET_ACCESS_PORT : 0 };
	const struct ota_table *hosts = &daemon->ota.hosts;
	struct ipsec_peer *peers;
	struct ike_key key;
	u32 count = 0;
	int ret;

	peers = calloc(hosts->count + 1, sizeof(*peers));
	if (!peers)
		return error_set(err, -ENOMEM, "out of memory");
	if (role == HORNET_OTA_ROLE_HOST) {
		peers->link = PEER_DIALLED;
		set_peer(&peers[count++], config->router, config->router_key);
	}
	for (; role == HORNET_OTA_ROLE_ACCESS && count < hosts->count; count++)
		set_peer(&peers[count], hosts->list[count].address, hosts->list[count].key);

	ret = ike_key_load_as(&key, &daemon->state, OTA_IKE_KEY_FILE, err);
	if (ret) {
		free(peers);
	} else {
		memcpy(self.seed, key.seed, sizeof(self.seed));
		ipsec_replace(&daemon->ota.ipsec, &self, peers, count);
	}
	explicit_bzero(&key, sizeof(key));
	explicit_bzero(&self, sizeof(self));
	return ret;
}

void ota_ipsec_update(struct daemon *daemon)
{
	struct error *trouble = &daemon->ota.ipsec.peer_trouble;

	if (daemon->ota.ipsec_role && !load_hosts(daemon, trouble) &&
	    !tell_parent(daemon, role_of(daemon->config.ota.roles), trouble))
		*trouble->text = '\0';
}

void ota_ipsec_withdraw(struct daemon *daemon)
{
	struct error ignored;

	if (daemon->ota.ipsec_role)
		tell_parent(daemon, 0, &ignored);
}
