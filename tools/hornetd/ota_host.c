// SPDX-License-Identifier: GPL-2.0
/* A host's talk with its access router, and its certificate as a listener. */
#include "ota.h"

/* In seconds. A certificate lasts a day, but its AS may have had to change keys. */
#define RENEW_EVERY	HOUR
#define PATIENCE	30

static bool tell_router(struct daemon *daemon, const void *message, size_t len)
{
	mnl_attr_put(nl_begin(&daemon->commands, HORNET_CMD_OTA_SEND), HORNET_A_OTA_MESSAGE, len,
		     message);
	return !nl_call(&daemon->commands);
}

bool ota_ask_addresses(struct daemon *daemon, u32 fid, u32 number, u8 count)
{
	struct hornet_access_addresses request = {
		.head = hornet_access_head(HORNET_ACCESS_ADDRESSES, fid),
		.purpose = htobe32(HORNET_PURPOSE_DAEMON),
		.number = htobe32(number),
		.count = count,
	};

	return tell_router(daemon, &request, sizeof(request));
}

bool ota_ask_certificate(struct daemon *daemon, u32 fid, const u8 *key)
{
	struct hornet_access_certify request = {
		.head = hornet_access_head(HORNET_ACCESS_CERTIFICATE, fid),
	};

	memcpy(request.key, key, sizeof(request.key));
	return tell_router(daemon, &request, sizeof(request));
}

bool ota_send_handshake(struct daemon *daemon, u32 fid, struct ota_handshake *message)
{
	message->packet.head = hornet_access_head(HORNET_ACCESS_PACKET, fid);
	memset(&message->packet.ends.source, 0, sizeof(message->packet.ends.source));
	return tell_router(daemon, message, sizeof(*message));
}

struct nlmsghdr *ota_begin_offer(struct daemon *daemon, u8 command, const struct noise *noise,
				 const struct hornet_ota_address *addresses, unsigned int count)
{
	struct nlmsghdr *request = nl_begin(&daemon->commands, command);
	bool source = command == HORNET_CMD_OTA_CONNECT;
	struct noise_keys keys;

	noise_split(noise, &keys);
	mnl_attr_put(request, HORNET_A_OTA_TX_KEY, HORNET_KEY_LEN,
		     source ? keys.initiator : keys.responder);
	mnl_attr_put(request, HORNET_A_OTA_RX_KEY, HORNET_KEY_LEN,
		     source ? keys.responder : keys.initiator);
	mnl_attr_put(request, HORNET_A_OTA_ADDRESSES, count * sizeof(*addresses), addresses);
	explicit_bzero(&keys, sizeof(keys));
	return request;
}

static bool listens(const struct daemon *daemon)
{
	return daemon->config.ota.roles == HORNET_OTA_ROLE_HOST && daemon->config.ota.listen;
}

static void take_own_certificate(struct daemon *daemon, const struct ota_certificate *certificate)
{
	s64 left = ota_certificate_end(certificate) - node_time(daemon);
	struct ota_host *host = &daemon->ota_host;

	if (!listens(daemon) || !host->wanted_since || left <= 0 ||
	    left > HORNET_OTA_DAY + HORNET_OTA_SKEW ||
	    !same_key(certificate->key, daemon->own.keys.noise.public))
		return;
	host->ends = ota_certificate_end(certificate);
	host->due = node_uptime(daemon) + MIN(RENEW_EVERY, left / 2 + 1);
	host->wanted_since = 0;
	ota_listener_publish(daemon, certificate);
}

void ota_host_handle_message(struct daemon *daemon, const struct nl_message *event)
{
	const struct nlattr *attr = event->attrs[HORNET_A_OTA_MESSAGE];
	const struct hornet_access_head *head = attr ? mnl_attr_get_payload(attr) : NULL;
	size_t len = attr ? mnl_attr_get_payload_len(attr) : 0;
	const void *message = head;
	u32 fid;

	if (!head || !hornet_access_valid(message, len, false))
		return;
	fid = be32toh(head->fid);
	switch (head->type) {
	case HORNET_ACCESS_PACKET:
		if (len != sizeof(struct ota_handshake))
			break;
		if (fid != HORNET_OTA_LISTENER)
			ota_call_take_answer(daemon, message);
		else if (listens(daemon))
			ota_reply_take_hello(daemon, message);
		break;
	case HORNET_ACCESS_ADDRESSES:
		if (!ota_call_take_addresses(daemon, message))
			ota_reply_take_addresses(daemon, message);
		break;
	default:
		if (len != sizeof(*head) + sizeof(struct ota_certificate))
			break;
		if (fid != HORNET_OTA_LISTENER)
			ota_call_take_certificate(daemon, fid, (const void *)(head + 1));
		else
			take_own_certificate(daemon, (const void *)(head + 1));
	}
}

bool ota_host_is_uncertified(const struct daemon *daemon)
{
	const struct ota_host *host = &daemon->ota_host;

	return host->wanted_since && node_uptime(daemon) >= host->wanted_since + PATIENCE;
}

void ota_host_tick(struct daemon *daemon)
{
	struct in_addr certifier = listens(daemon) ? daemon->config.ota.router : (struct in_addr) {};
	s64 uptime = node_uptime(daemon), left = daemon->ota_host.ends - node_time(daemon);
	struct ota_host *host = &daemon->ota_host;

	ota_replies_expire(daemon);
	if (certifier.s_addr != host->certifier.s_addr) {
		host->certifier = certifier;
		host->due = 0;
		host->wanted_since = 0;
		if (!certifier.s_addr)
			ota_listener_publish(daemon, NULL);
	}
	if (!certifier.s_addr ||
	    (uptime < host->due && left > 0 && left <= HORNET_OTA_DAY + HORNET_OTA_SKEW))
		return;
	host->wanted_since = host->wanted_since ?: MAX(uptime, 1);
	ota_ask_certificate(daemon, HORNET_OTA_LISTENER, daemon->own.keys.noise.public);
}
