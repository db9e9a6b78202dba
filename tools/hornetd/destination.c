// SPDX-License-Identifier: GPL-2.0
/* Answers the setups that end at this node. */
#include "attempt.h"

struct nlmsghdr *destination_begin(struct daemon *daemon, u32 id, u32 expiry, const u8 *identity,
				   const struct session_hello *hello)
{
	struct nlmsghdr *request = nl_begin(&daemon->commands, HORNET_CMD_SESSION_ACCEPT);

	mnl_attr_put_u32(request, HORNET_A_SESSION_ID, id);
	mnl_attr_put_u32(request, HORNET_A_SESSION_EXPIRY, expiry);
	mnl_attr_put(request, HORNET_A_SESSION_TOKEN, sizeof(hello->token), hello->token);
	mnl_attr_put(request, HORNET_A_SESSION_IDENTITY, IDENTITY_LEN, identity);
	mnl_attr_put_u16(request, HORNET_A_SESSION_PORT, be16toh(hello->port));
	mnl_attr_put_u8(request, HORNET_A_SESSION_PROTOCOL, hello->protocol);
	mnl_attr_put_u8(request, HORNET_A_SESSION_SOCKET_TYPE, hello->socket_type);
	return request;
}

struct session_answer destination_accept(struct daemon *daemon)
{
	struct nl *nl = &daemon->commands;
	struct session_answer answer = {};

	switch (nl_call(nl)) {
	case 0:
		answer.flags = nl_has(&nl->reply, HORNET_A_SESSION_KNOWN) ? SESSION_FLAG_KNOWN : 0;
		break;
	case -ECONNREFUSED:
		answer.status = SESSION_REFUSED;
		break;
	case -EPROTONOSUPPORT:
		answer.status = SESSION_UNSUPPORTED;
		break;
	default:
		answer.status = SESSION_BUSY;
	}
	return answer;
}

static struct session_answer accept_session(struct daemon *daemon, const struct nl_message *event,
					    const struct session_hello *hello,
					    const struct noise *noise, const u8 *first_hop)
{
	struct nlmsghdr *request = destination_begin(daemon, nl_number(event, HORNET_A_SESSION_ID),
						     nl_number(event, HORNET_A_SESSION_EXPIRY),
						     daemon->identity, hello);
	struct noise_keys keys;

	noise_split(noise, &keys);
	mnl_attr_put(request, HORNET_A_SESSION_FIRST_HOP, HORNET_NODE_ID_LEN, first_hop);
	mnl_attr_put(request, HORNET_A_SESSION_TX_KEY, HORNET_KEY_LEN, keys.responder);
	mnl_attr_put(request, HORNET_A_SESSION_RX_KEY, HORNET_KEY_LEN, keys.initiator);
	explicit_bzero(&keys, sizeof(keys));
	return destination_accept(daemon);
}

static void send_reply(struct daemon *daemon, const struct hornet_setup_cell *cell,
		       const u8 *noise2)
{
	const struct hornet_reply_block *block = &cell->payload.out.reply;
	struct hornet_setup_cell reply;

	if (!hornet_setup_reply(block, &cell->fs_payload, noise2, &reply))
		setup_send(daemon, block->first_hop, &reply);
}

void destination_handle_setup(struct daemon *daemon, const struct nl_message *event)
{
	const struct hornet_setup_cell *cell = nl_bytes(event, HORNET_A_SESSION_CELL,
							sizeof(*cell));
	struct session_binding binding = {
		.identity = daemon->identity,
		.tag = nl_bytes(event, HORNET_A_SESSION_TAG, HORNET_TAG_LEN),
		.expiry = nl_number(event, HORNET_A_SESSION_EXPIRY),
	};
	const struct hornet_reply_block *block;
	struct session_answer answer;
	u8 noise2[HORNET_NOISE2_LEN];
	struct session_hello hello;
	struct noise noise;
	const u8 *noise1;

	if (!cell || !binding.tag)
		return;
	/* A point keeps nothing: all that it needs is in the FS that it has added. */
	if (nl_has(event, HORNET_A_SESSION_POINT)) {
		randombytes_buf(noise2, sizeof(noise2));
		send_reply(daemon, cell, noise2);
		return;
	}
	block = &cell->payload.out.reply;
	noise1 = cell->payload.out.noise1;
	if (seen_has(&daemon->session_ephemerals, noise1))
		return;

	/* The set holds all that the kernel can admit before any of it expires. */
	if (session_respond(&noise, &binding, &daemon->own.keys.noise, noise1, &hello) &&
	    seen_add(&daemon->session_ephemerals, noise1, node_uptime(daemon), HORNET_CEILING_MAX,
		     (size_t)daemon->config.setup_rate * HORNET_CEILING_MAX)) {
		answer = accept_session(daemon, event, &hello, &noise, block->first_hop);
		noise_write_second(&noise, &answer, sizeof(answer), noise2);
		send_reply(daemon, cell, noise2);
	}
	explicit_bzero(&noise, sizeof(noise));
	explicit_bzero(&hello, sizeof(hello));
}
