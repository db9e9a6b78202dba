// SPDX-License-Identifier: GPL-2.0
/* The kernel's node: its settings, and the upkeep that runs each second. */
#include <unistd.h>

#include "ota.h"

#define RESCAN_INTERVAL		5
/* Looking at the folder takes at most one part in this many of the daemon's time. */
#define RESCAN_THRIFT		20
#define CELL_RATE_MIN		100

bool node_wants_gateway(const struct daemon *daemon, const struct config *config)
{
	return config->gateway_given ? config->gateway :
				       config->exit || network_joined(&daemon->network);
}

static struct nlmsghdr *begin_settings(struct daemon *daemon, const struct config *config,
				       bool running)
{
	struct nl *nl = &daemon->commands;
	struct id_list users = config->users;
	u8 node_id[HORNET_NODE_ID_LEN];
	struct nlmsghdr *request;

	/* The forwarder serves an exit's port. */
	if (config->exit && users.count < CONFIG_MAX_IDS)
		users.ids[users.count++] = geteuid();
	node_id_of(node_id, daemon->own.keys.link.public);

	request = nl_begin(nl, HORNET_CMD_NODE_SET);
	/* A client keeps the free port that it was given. */
	if (config->port || !running)
		mnl_attr_put_u16(request, HORNET_A_NODE_PORT, config->port);
	mnl_attr_put_u32(request, HORNET_A_NODE_LISTEN4, config->listen4.s_addr);
	mnl_attr_put(request, HORNET_A_NODE_LISTEN6, sizeof(config->listen6), &config->listen6);
	mnl_attr_put_u8(request, HORNET_A_NODE_RELAY, !!(config->roles & ROLE_RELAY));
	mnl_attr_put_u8(request, HORNET_A_NODE_SERVER, !!(config->roles & ROLE_SERVER));
	if (config->roles)
		mnl_attr_put(request, HORNET_A_NODE_NODE_ID, sizeof(node_id), node_id);
	mnl_attr_put(request, HORNET_A_NODE_IDENTITY, IDENTITY_LEN, daemon->identity);
	mnl_attr_put(request, HORNET_A_NODE_SERVE_UIDS, users.count * sizeof(u32), users.ids);
	mnl_attr_put(request, HORNET_A_NODE_SERVE_GIDS, config->groups.count * sizeof(u32),
		     config->groups.ids);
	mnl_attr_put_u32(request, HORNET_A_NODE_CELL_RATE, config->cell_rate);
	mnl_attr_put_u32(request, HORNET_A_NODE_SETUP_RATE, config->setup_rate);
	mnl_attr_put_u32(request, HORNET_A_NODE_CORE_RATE, config->core_rate);
	mnl_attr_put_u32(request, HORNET_A_NODE_MAX_LINKS, config->max_links);
	mnl_attr_put_u8(request, HORNET_A_NODE_LANES, config->lanes);
	return request;
}

static const char *port_advice(const struct config *config, int code)
{
	if (code == -EACCES && config->port && config->port < IPPORT_RESERVED)
		return "; so low a port needs the sysctl net.ipv4.ip_unprivileged_port_start";
	return code == -EADDRINUSE ? "; choose another \"port\"" : "";
}

static int configure(struct daemon *daemon, const struct config *config, struct error *err)
{
	struct nl *nl = &daemon->commands;
	bool running = !nl_get_node(nl) && nl_has(&nl->reply, HORNET_A_NODE_RUNNING);
	bool streams = nl_number(&nl->reply, HORNET_A_NODE_STREAMS);
	int ret;

	begin_settings(daemon, config, running);
	ret = nl_call(nl);
	/* The node moves to a free UDP port even if the TCP port of that number is taken. */
	if (ret == -EADDRINUSE && streams) {
		mnl_attr_put_u8(begin_settings(daemon, config, running), HORNET_A_NODE_STREAMS, 0);
		ret = nl_call(nl);
	}

	/* A correction from its time as a client would never be revised. */
	if (!ret && config->roles && running) {
		mnl_attr_put_u32(nl_begin(nl, HORNET_CMD_CLOCK_SET), HORNET_A_NODE_CORRECTION, 0);
		ret = nl_call(nl);
	}
	if (ret || nl_get_node(nl))
		return error_set(err, ret ?: -EIO, "the kernel refused the settings of %s: %s%s",
				 daemon->layout.config, nl->err.text, port_advice(config, ret));
	clock_update(daemon, &nl->reply);
	daemon->asker.family = (int)nl_number(&nl->reply, HORNET_A_NODE_FAMILY);
	return 0;
}

static void log_skipped(const char *why)
{
	log_line(LOG_WARNING, "skipped %s", why);
}

static void scan(struct daemon *daemon, bool always)
{
	struct folder fresh;
	struct error err;
	u64 fingerprint;

	/* Follow a folder that was replaced. If the path is closed to this user, keep the old. */
	if (!folder_open(&fresh, daemon->config.descriptors, &err)) {
		folder_close(&daemon->descriptors);
		daemon->descriptors = fresh;
	}
	fingerprint = directory_fingerprint(&daemon->descriptors);
	if (fingerprint == daemon->fingerprint && !always)
		return;
	daemon->fingerprint = fingerprint;
	daemon->directory.attested = daemon->config.attested;
	if (directory_load(&daemon->directory, &daemon->descriptors, &daemon->network, log_skipped,
			   &err))
		log_line(LOG_ERR, "%s", err.text);
	ipsec_update(daemon);
}

void node_scan(struct daemon *daemon)
{
	scan(daemon, true);
}

void node_rescan(struct daemon *daemon)
{
	s64 began = monotonic_ms(), ended;

	if (began < daemon->rescan_ms)
		return;
	scan(daemon, false);
	ended = monotonic_ms();
	daemon->rescan_ms = ended + MIN(RESCAN_THRIFT * MAX(ended - began - 2, 0), 5000);
}

/* A lock cannot be undone, so the settings are tried first, on a node with the smallest filters. */
static int try_and_lock(struct daemon *daemon, struct error *err)
{
	struct config trial = daemon->config;

	trial.cell_rate = CELL_RATE_MIN;
	return configure(daemon, &trial, err) ?: lock_node(daemon, err);
}

static int subscribe(struct daemon *daemon, struct nl *nl, u32 events, struct error *err)
{
	int ret;

	if (daemon->config.locked)
		return lock_subscribe(daemon, nl, events, err);
	ret = nl_subscribe(nl, events);
	/* The kernel may not yet have noticed that the last daemon's socket is closed. */
	for (int tries = 0; ret == -EBUSY && tries < 100; tries++) {
		nanosleep(&(struct timespec) { .tv_nsec = 10000000 }, NULL);
		ret = nl_subscribe(nl, events);
	}
	return ret ? error_set(err, ret, "cannot attach to the node: %s", nl->err.text) : 0;
}

int node_start(struct daemon *daemon, struct error *err)
{
	int ret;

	ret = own_load(daemon, err) ?: guard_load(daemon, err) ?: enrol_load(daemon, err) ?:
	      (daemon->config.locked ? try_and_lock(daemon, err) : 0) ?:
	      configure(daemon, &daemon->config, err) ?:
	      subscribe(daemon, &daemon->handshakes, HORNET_EVENTS_HANDSHAKES, err) ?:
	      subscribe(daemon, &daemon->requests, HORNET_EVENTS_REQUESTS | HORNET_EVENTS_NOTICES,
			err);
	if (ret)
		return ret;
	bandwidth_configure(daemon);
	streams_configure(daemon);
	exit_configure(daemon);
	own_upkeep(daemon);
	if (*daemon->own.key_trouble.text)
		return error_set(err, -EIO, "%s", daemon->own.key_trouble.text);
	scan(daemon, true);
	ota_router_start(daemon);
	attest_review(daemon);
	link_expel(daemon);
	enrol_review(daemon, true);
	update_tick(daemon);
	services_reload(daemon);
	renew_reload(daemon);
	return 0;
}

static struct text metrics_address(const struct config *config)
{
	return config->metrics.any.sa_family ? endpoint_text(&config->metrics) : (struct text) {};
}

static int reload(struct daemon *daemon, struct error *err)
{
	struct folder descriptors = { .fd = -1 };
	struct signer signer;
	struct config config;
	int ret;

	ret = config_load(&config, &daemon->layout, err) ?:
	      store_load(&daemon->state, SIGNER_FILE, signer_from_json, &signer, err);
	if (!ret && memcmp(signer.certificate.identity, daemon->identity, IDENTITY_LEN) != 0)
		ret = error_set(err, -EINVAL, "the signing key belongs to another identity");
	if (!ret && strcmp(config.user, daemon->config.user) != 0)
		ret = error_set(err, -EINVAL, "a change of \"user\" needs a restart");
	if (!ret && config.locked != daemon->config.locked)
		ret = error_set(err, -EINVAL, "turning \"locked\" %s",
				config.locked ? "on needs a restart" : "off needs a reboot");
	if (!ret && strcmp(config.tpm, daemon->config.tpm) != 0)
		ret = error_set(err, -EINVAL, "a change of \"tpm\" needs a restart");
	if (!ret && strcmp(metrics_address(&config).s, metrics_address(&daemon->config).s) != 0)
		ret = error_set(err, -EINVAL, "a change of \"listen\" in [metrics] needs a restart");
	if (!ret && node_wants_gateway(daemon, &config) != daemon->gateway.on)
		ret = error_set(err, -EINVAL, "turning the gateway on or off needs a restart");
	if (!ret && config.ipsec && daemon->ipsec.channel < 0)
		ret = error_set(err, -EINVAL, "turning \"ipsec\" on needs a restart");
	if (!ret && config.ipsec && strcmp(config.charon_socket, daemon->config.charon_socket) != 0)
		ret = error_set(err, -EINVAL, "a change of \"charon-socket\" needs a restart");
	ret = ret ?: ota_ipsec_check(daemon, &config, err) ?: key_log_check(daemon, &config, err);
	if (!ret && strcmp(config.descriptors, daemon->config.descriptors) != 0)
		ret = folder_open(&descriptors, config.descriptors, err);
	if (!ret)
		ret = configure(daemon, &config, err);
	if (!ret) {
		daemon->config = config;
		daemon->own.signer = signer;
	}
	if (!ret && descriptors.fd >= 0) {
		folder_close(&daemon->descriptors);
		daemon->descriptors = descriptors;
		daemon->own.published = false;
	} else {
		folder_close(&descriptors);
	}
	explicit_bzero(&signer, sizeof(signer));
	return ret;
}

int node_reload(struct daemon *daemon, struct error *err)
{
	int ret = reload(daemon, err);

	if (ret)
		log_line(LOG_ERR, "%s; keeping the old settings", err->text);
	else
		streams_configure(daemon);
	bandwidth_configure(daemon);
	exit_configure(daemon);
	own_upkeep(daemon);
	key_log_reload(daemon);
	ota_router_reload(daemon);
	scan(daemon, true);
	services_reload(daemon);
	renew_reload(daemon);
	if (!ret)
		log_line(LOG_INFO, "reloaded; %zu descriptors", daemon->directory.count);
	return ret;
}

void node_tick(struct daemon *daemon)
{
	struct nl *nl = &daemon->commands;
	int ret = nl_get_node(nl);
	bool jumped;

	if (ret == -ENOENT || (!ret && !nl_has(&nl->reply, HORNET_A_NODE_RUNNING))) {
		log_line(LOG_INFO, ret ? "the module was unloaded" : "the node was stopped");
		ipsec_withdraw(daemon);
		ota_ipsec_withdraw(daemon);
		event_base_loopbreak(daemon->base);
		return;
	}
	jumped = !ret && clock_update(daemon, &nl->reply);
	if (jumped || monotonic_ms() >= daemon->own.due_ms) {
		if (*daemon->own.bandwidth_trouble.text)
			bandwidth_configure(daemon);
		if (*daemon->own.stream_trouble.text)
			streams_configure(daemon);
		if (*daemon->gateway.exit_trouble.text)
			exit_configure(daemon);
		own_upkeep(daemon);
		ipsec_update(daemon);
	}
	if (jumped || monotonic_ms() >= daemon->rescan_ms + RESCAN_INTERVAL * 1000L)
		node_rescan(daemon);
	ota_router_tick(daemon, jumped);
	clock_count_drops(daemon);
	update_tick(daemon);
	enrol_tick(daemon);
	services_tick(daemon);
	renew_tick(daemon);
	ota_host_tick(daemon);
	ota_listener_tick(daemon);
	guard_probe(daemon);
	health_log(daemon);
}
