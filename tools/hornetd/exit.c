// SPDX-License-Identifier: GPL-2.0
/* Makes this node an exit. It offers to be one only while everything that takes is in place. */
#include <arpa/nameser.h>
#include <stdio.h>

#include "forwarder.h"

static bool is_forwarded(const char *path)
{
	struct error err;
	char value[16];

	return file_read(NULL, path, value, sizeof(value), &err) > 0 && *value != '0';
}

static u8 forwarded_versions(void)
{
	return (is_forwarded("/proc/sys/net/ipv4/ip_forward") ? HORNET_POLICY_IPV4 : 0) |
	       (is_forwarded("/proc/sys/net/ipv6/conf/all/forwarding") ? HORNET_POLICY_IPV6 : 0);
}

/* As libc does, it asks this host if the file names no server. */
static union endpoint name_server(void)
{
	char text[STORE_FILE_MAX] = "", *rest = text, *line, word[64];
	union endpoint server;
	struct error err;

	if (file_read(NULL, "/etc/resolv.conf", text, sizeof(text), &err) < 0)
		*text = '\0';
	while ((line = strsep(&rest, "\n")))
		if (sscanf(line, "nameserver %63s", word) == 1 && endpoint_parse(word, &server))
			break;
	if (!line)
		endpoint_parse("127.0.0.1", &server);
	endpoint_set_port(&server, NS_DEFAULTPORT);
	return server;
}

static bool is_exit_device(const struct nl_message *device)
{
	return nl_has(device, HORNET_A_DEVICE_HERE) &&
	       !strcmp(nl_string(device, HORNET_A_DEVICE_NAME), EXIT_DEVICE);
}

/* With NULL it lets nothing out, which also closes one that a killed hornetd has left. */
static int set_policy(struct daemon *daemon, const struct hornet_policy *policy, struct error *err)
{
	u32 id = gateway_find_device(daemon, is_exit_device);
	struct nl *nl = &daemon->commands;
	struct nlmsghdr *request;

	if (!id && !policy)
		return 0;
	request = nl_begin(nl, HORNET_CMD_DEVICE_SET);
	mnl_attr_put_u32(request, HORNET_A_DEVICE_ID, id);
	mnl_attr_put(request, HORNET_A_DEVICE_POLICY, policy ? hornet_policy_len(policy) : 0,
		     policy ?: (const void *)"");
	if (!nl_call(nl))
		return 0;
	daemon->gateway.exiting = false;
	return error_set(err, -EIO, EXIT_DEVICE ": %s", nl->err.text);
}

static int open_exit(struct daemon *daemon, struct hornet_policy *policy, struct error *err)
{
	struct warden_request request = {
		.kind = WARDEN_EXIT, .bandwidth = be32toh(policy->bandwidth),
	};
	struct gateway *gateway = &daemon->gateway;

	policy->flags |= forwarded_versions();
	if (!policy_is_offered(policy))
		return error_set(err, -ENETDOWN, "this host forwards no packets; run %s, and reload",
				 "\"sysctl net.ipv4.ip_forward=1\"");
	if ((!gateway->exiting || gateway->bandwidth != request.bandwidth) &&
	    gateway_ask_parent(daemon, &request, err))
		return -EIO;
	gateway->exiting = true;
	gateway->bandwidth = request.bandwidth;
	return set_policy(daemon, policy, err);
}

void exit_without_parent(struct daemon *daemon)
{
	struct error ignored;

	set_policy(daemon, NULL, &ignored);
	log_line(LOG_ERR, "the parent process has gone; exiting, but the node keeps running");
	daemon->failed = true;
	event_base_loopbreak(daemon->base);
}

void exit_configure(struct daemon *daemon)
{
	struct forwarder_settings settings = { .kind = MESSAGE_SETTINGS };
	struct hornet_policy *policy = &daemon->config.exit_policy;
	struct warden_request request = { .kind = WARDEN_NO_EXIT };
	struct gateway *gateway = &daemon->gateway;
	struct error ignored;

	*gateway->exit_trouble.text = '\0';
	policy->flags &= HORNET_POLICY_PRIVATE;
	if (!daemon->config.exit || open_exit(daemon, policy, &gateway->exit_trouble)) {
		policy->flags &= HORNET_POLICY_PRIVATE;
		set_policy(daemon, NULL, &ignored);
		if (gateway->exiting)
			gateway_ask_parent(daemon, &request, &ignored);
		gateway->exiting = false;
	}
	if (!gateway->on)
		return;
	settings.socks = daemon->config.socks;
	settings.exit = *policy;
	if (gateway->exiting)
		settings.name_server = name_server();
	if (!forwarder_tell(daemon, &settings, sizeof(settings)))
		error_format(&gateway->forwarder_trouble, "the forwarder does not answer; reload");
}
