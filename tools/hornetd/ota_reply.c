// SPDX-License-Identifier: GPL-2.0
/* A listener's handshakes. Noise 2 waits for addresses, which need the new flow's FID. */
#include "ota.h"

#define REPLIES_MAX	1024
#define WAIT_MS		5000
/* What the kernel passes on in a second, at most. */
#define KERNEL_RATE	2000
/* In seconds. By then a hello's time refuses it. */
#define MEMORY		(2 * HORNET_OTA_SKEW + 1)
/* For a refusal's source address. No flow has it. */
#define NO_FLOW		UINT32_MAX

struct ota_reply {
	TAILQ_ENTRY(ota_reply) entry;
	u32 flow, number;
	s64 began_ms;
	u8 flags;
	struct hornet_ota_address destination;
	struct noise noise;
};

static void wipe(struct ota_reply *reply)
{
	explicit_bzero(reply, sizeof(*reply));
	free(reply);
}

static void forget(struct ota_host *host, struct ota_reply *reply)
{
	TAILQ_REMOVE(&host->replies, reply, entry);
	host->reply_count--;
	wipe(reply);
}

void ota_replies_expire(struct daemon *daemon)
{
	struct ota_host *host = &daemon->ota_host;
	struct ota_reply *reply, *next;

	for (reply = TAILQ_FIRST(&host->replies); reply; reply = next) {
		next = TAILQ_NEXT(reply, entry);
		if (host->reply_count < REPLIES_MAX && monotonic_ms() < reply->began_ms + WAIT_MS)
			return;
		forget(host, reply);
	}
}

static void send_answer(struct daemon *daemon, struct ota_reply *reply,
			const struct ota_answer *answer)
{
	struct ota_handshake message = { .packet.ends.destination = reply->destination };

	noise_write_second(&reply->noise, answer, sizeof(*answer), message.noise);
	ota_send_handshake(daemon, reply->flow, &message);
}

static enum ota_status accept_flow(struct daemon *daemon, struct ota_reply *reply,
				   const struct ota_hello *hello)
{
	struct nl *nl = &daemon->commands;
	s64 now = node_time(daemon);
	struct nlmsghdr *request;

	if (llabs(wire_time(hello->time) - now) > HORNET_OTA_SKEW)
		return OTA_WRONG_TIME;
	/* Noise 2 proves only that the source is at this locator. */
	if (hello->addresses[1].locator != reply->destination.locator)
		return OTA_REFUSED;
	request = ota_begin_offer(daemon, HORNET_CMD_OTA_ACCEPT, &reply->noise, hello->addresses + 1,
				  OTA_HELLO_ADDRESSES - 1);
	mnl_attr_put(request, HORNET_A_OTA_TOKEN, sizeof(hello->token), hello->token);
	mnl_attr_put(request, HORNET_A_OTA_IDENTITY, IDENTITY_LEN, daemon->identity);
	mnl_attr_put_u16(request, HORNET_A_OTA_PORT, be16toh(hello->port));
	nl_put_flag(request, HORNET_A_OTA_PADDED, hello->flags & OTA_FLAG_PADDED);
	nl_put_flag(request, HORNET_A_OTA_CERTIFIED,
		    ota_hello_is_certified(hello, &reply->noise, &daemon->config.ota.trust, now));

	switch (nl_call(nl)) {
	case 0:
		reply->flow = nl_number(&nl->reply, HORNET_A_OTA_FLOW);
		reply->flags = (nl_has(&nl->reply, HORNET_A_OTA_KNOWN) ? OTA_FLAG_KNOWN : 0) |
			       (nl_has(&nl->reply, HORNET_A_OTA_PADDED) ? OTA_FLAG_PADDED : 0);
		return OTA_ACCEPTED;
	case -ECONNREFUSED:
	case -EINVAL:
		return OTA_REFUSED;
	case -EACCES:
		return OTA_UNCERTIFIED;
	default:
		return OTA_BUSY;
	}
}

/* True if @reply is to wait for its addresses. */
static bool answer_hello(struct daemon *daemon, struct ota_reply *reply,
			 const struct ota_handshake *message, struct ota_hello *hello)
{
	struct ota_host *host = &daemon->ota_host;
	enum ota_status status;

	if (seen_has(&host->ephemerals, message->noise) ||
	    !ota_respond(&reply->noise, daemon->identity, &daemon->own.keys.noise, message, hello) ||
	    !seen_add(&host->ephemerals, message->noise, node_uptime(daemon), MEMORY,
		      (size_t)KERNEL_RATE * MEMORY))
		return false;
	reply->flow = NO_FLOW;
	reply->destination = hello->addresses[0];
	status = accept_flow(daemon, reply, hello);
	if (status != OTA_ACCEPTED) {
		send_answer(daemon, reply, &(struct ota_answer) { .status = status });
		return false;
	}
	reply->number = ++host->last_reply;
	reply->began_ms = monotonic_ms();
	return ota_ask_addresses(daemon, reply->flow, reply->number, HORNET_OTA_BUNDLE);
}

void ota_reply_take_hello(struct daemon *daemon, const struct ota_handshake *message)
{
	struct ota_reply *reply = calloc(1, sizeof(*reply));
	struct ota_host *host = &daemon->ota_host;
	struct ota_hello hello;

	if (!reply)
		return;
	if (answer_hello(daemon, reply, message, &hello)) {
		ota_replies_expire(daemon);
		if (!host->reply_count++)
			TAILQ_INIT(&host->replies);
		TAILQ_INSERT_TAIL(&host->replies, reply, entry);
	} else {
		wipe(reply);
	}
	explicit_bzero(&hello, sizeof(hello));
}

void ota_reply_take_addresses(struct daemon *daemon, const struct hornet_access_addresses *given)
{
	struct ota_answer answer = {};
	struct ota_reply *reply;

	TAILQ_FOREACH(reply, &daemon->ota_host.replies, entry)
		if (reply->number == be32toh(given->number) && reply->flow == be32toh(given->head.fid))
			break;
	if (!reply || given->count != ARRAY_SIZE(answer.addresses))
		return;
	answer.flags = reply->flags;
	memcpy(answer.addresses, given->addresses, sizeof(answer.addresses));
	send_answer(daemon, reply, &answer);
	forget(&daemon->ota_host, reply);
	explicit_bzero(&answer, sizeof(answer));
}
