// SPDX-License-Identifier: GPL-2.0
/* Dumps and events on flows, sessions and setups. */
#include "netlink.h"

int hornet_nl_put_relays(struct sk_buff *skb, int type, const struct hornet_relays *relays)
{
	if (!relays->count)
		return 0;
	return nla_put(skb, type, relays->count * HORNET_ADDR_LEN, relays->identities);
}

static int put_flow(struct sk_buff *skb, const struct hornet_flow *flow)
{
	return nla_put_u32(skb, HORNET_A_SESSION_FLOW, flow->id) ||
	       nla_put(skb, HORNET_A_SESSION_IDENTITY, HORNET_ADDR_LEN, flow->identity) ||
	       nla_put_u16(skb, HORNET_A_SESSION_PORT, flow->port) ||
	       nla_put_u32(skb, HORNET_A_SESSION_UID, from_kuid(&init_user_ns, flow->payer));
}

/* With the flow's lock held. */
static int put_health(struct sk_buff *skb, const struct hornet_session *session)
{
	const struct hornet_source *source = session->source;

	if (nla_put_u32(skb, HORNET_A_SESSION_DAMAGED,
			min_t(u64, (u64)session->damaged + session->far_damaged, U32_MAX)))
		return -EMSGSIZE;
	return session->flow->source &&
	       (hornet_nl_put_relays(skb, HORNET_A_SESSION_FORWARD_PATH, &source->forward_path) ||
		hornet_nl_put_relays(skb, HORNET_A_SESSION_BACKWARD_PATH, &source->backward_path));
}

/* With the flow's lock held. */
static bool is_current(const struct hornet_session *session)
{
	const struct hornet_flow *flow = session->flow;

	return flow->sprayed ? hornet_spray_usable(session) : session == flow->active;
}

static int put_point(struct sk_buff *skb, int type, const struct hornet_session *session)
{
	if (!session->hidden || !session->flow->source)
		return 0;
	return nla_put(skb, type, HORNET_ADDR_LEN, session->source->point);
}

static int fill_session(struct sk_buff *skb, void *object)
{
	const struct hornet_session *session = object;
	struct hornet_flow *flow = session->flow;
	const int pad = HORNET_A_SESSION_PAD;
	int full;

	spin_lock_bh(&flow->lock);
	full = nla_put_u32(skb, HORNET_A_SESSION_ID, session->id) || put_flow(skb, flow) ||
	       (flow->source && nla_put_flag(skb, HORNET_A_SESSION_SOURCE)) ||
	       (session->hidden && nla_put_u32(skb, HORNET_A_SESSION_TUNNEL, session->tunnel_id)) ||
	       nla_put_u32(skb, HORNET_A_SESSION_EXPIRY, session->expiry) ||
	       put_health(skb, session) ||
	       (session->confirmed && nla_put_flag(skb, HORNET_A_SESSION_CONFIRMED)) ||
	       (is_current(session) && nla_put_flag(skb, HORNET_A_SESSION_CURRENT)) ||
	       (flow->sprayed &&
		nla_put_u32(skb, HORNET_A_SESSION_WEIGHT, session->spray.weight)) ||
	       put_point(skb, HORNET_A_SESSION_POINT_IDENTITY, session) ||
	       nla_put_u64_64bit(skb, HORNET_A_SESSION_RX_CELLS, session->rx_cells, pad) ||
	       nla_put_u64_64bit(skb, HORNET_A_SESSION_TX_CELLS, session->tx_cells, pad);
	spin_unlock_bh(&flow->lock);
	return full;
}

int hornet_nl_session_dump(struct hornet_node *node, struct sk_buff *skb,
			   struct netlink_callback *cb)
{
	struct hornet_session *session;
	unsigned long id;
	int err = 0;

	/* Ids take all 32 bits, so the one after the last may not fit in a long. */
	if (cb->args[1])
		return 0;
	mutex_lock(&node->flows->lock);
	xa_for_each_start(&node->flows->sessions, id, session, cb->args[0]) {
		cb->args[0] = id;
		err = hornet_nl_dump_one(skb, cb, fill_session, session);
		if (err)
			break;
	}
	mutex_unlock(&node->flows->lock);
	cb->args[1] = !err;
	return err;
}

void hornet_notify_session(struct hornet_node *node, struct hornet_session *session)
{
	hornet_event(node, HORNET_EVENTS_NOTICES, HORNET_CMD_SESSION_NTF, fill_session, session);
}

struct flow_view {
	struct hornet_flow *flow;
	u32 why;	/* a cause or a reason */
};

static size_t member_size(void)
{
	return nla_total_size(2 * nla_total_size(HORNET_MAX_RELAYS * HORNET_ADDR_LEN) +
			      nla_total_size(HORNET_ADDR_LEN) + nla_total_size(0));
}

/* With the flow's lock held. What a new session of the pool should keep away from. */
static int put_members(struct sk_buff *skb, const struct hornet_flow *flow)
{
	u32 now = hornet_time(&flow->flows->node->clock);
	const struct hornet_session *session;

	list_for_each_entry(session, &flow->sessions, list) {
		bool failing = !hornet_session_answers(session) || session->damaged ||
			       session->far_damaged;
		const struct hornet_source *source = session->source;
		struct nlattr *nest;

		if (!failing && hornet_session_is_due(session, now))
			continue;
		nest = nla_nest_start(skb, HORNET_A_SESSION_MEMBER);
		if (!nest ||
		    hornet_nl_put_relays(skb, HORNET_A_MEMBER_FORWARD_PATH,
					 &source->forward_path) ||
		    hornet_nl_put_relays(skb, HORNET_A_MEMBER_BACKWARD_PATH,
					 &source->backward_path) ||
		    put_point(skb, HORNET_A_MEMBER_POINT_IDENTITY, session) ||
		    (failing && nla_put_flag(skb, HORNET_A_MEMBER_FAILING)))
			return -EMSGSIZE;
		nla_nest_end(skb, nest);
	}
	return 0;
}

static int fill_request(struct sk_buff *skb, void *object)
{
	const struct flow_view *view = object;
	struct hornet_flow *flow = view->flow;
	u8 length = flow->wishes.length;
	int full;

	spin_lock_bh(&flow->lock);
	full = put_flow(skb, flow) ||
	       nla_put(skb, HORNET_A_SESSION_TOKEN, HORNET_TOKEN_LEN, flow->token) ||
	       nla_put_u8(skb, HORNET_A_SESSION_PROTOCOL, flow->ota ? HORNET_PROTO_OTA :
			  flow->sprayed ? HORNET_PROTO_CORE : HORNET_PROTO_ONION) ||
	       (flow->wishes.padded && nla_put_flag(skb, HORNET_A_SESSION_PADDED)) ||
	       (flow->wishes.certified && nla_put_flag(skb, HORNET_A_SESSION_CERTIFIED)) ||
	       nla_put_u8(skb, HORNET_A_SESSION_PATHS, flow->wishes.paths) ||
	       (flow->wishes.paths == HORNET_PATHS_PACKET && hornet_nl_put_wanted(skb, flow)) ||
	       nla_put_u8(skb, HORNET_A_SESSION_SOCKET_TYPE,
			  flow->stream ? SOCK_STREAM : flow->packets ? SOCK_RAW : SOCK_DGRAM) ||
	       (length && nla_put_u8(skb, HORNET_A_SESSION_PATH_LENGTH, length)) ||
	       hornet_nl_put_relays(skb, HORNET_A_SESSION_PATH, &flow->wishes.path) ||
	       hornet_nl_put_relays(skb, HORNET_A_SESSION_FORWARD_PATH, &flow->tried) ||
	       nla_put_u32(skb, HORNET_A_SESSION_CAUSE, view->why) ||
	       (flow->notes &&
		nla_put(skb, HORNET_A_SESSION_NOTES, HORNET_NOTES_LEN, flow->notes)) ||
	       (flow->sprayed ? put_members(skb, flow) :
				flow->active && put_health(skb, flow->active));
	spin_unlock_bh(&flow->lock);
	return full;
}

/* A daemon that loses the event is still there, and will be asked again. */
bool hornet_notify_flow_request(struct hornet_node *node, struct hornet_flow *flow,
				enum hornet_cause cause)
{
	size_t extra = flow->notes ? HORNET_NOTES_LEN : 0;
	struct flow_view view = { flow, cause };

	if (flow->sprayed)
		extra += flow->session_count * member_size();
	return hornet_event_large(node, HORNET_EVENTS_REQUESTS, HORNET_CMD_FLOW_REQUEST_NTF,
				  extra, fill_request, &view) ||
	       hornet_events_wanted(node, HORNET_EVENTS_REQUESTS);
}

static int fill_failure(struct sk_buff *skb, void *object)
{
	const struct flow_view *view = object;

	return put_flow(skb, view->flow) || nla_put_u32(skb, HORNET_A_SESSION_REASON, view->why);
}

void hornet_notify_flow_failed(struct hornet_node *node, struct hornet_flow *flow,
			       enum hornet_reason reason)
{
	struct flow_view view = { flow, reason };

	hornet_event(node, HORNET_EVENTS_NOTICES, HORNET_CMD_FLOW_FAIL_NTF, fill_failure, &view);
}

struct cell_view {
	u32 id;
	const struct hornet_setup_cell *cell;
	const struct hornet_setup_step *step;	/* at a destination */
};

static int fill_cell(struct sk_buff *skb, void *object)
{
	const struct cell_view *view = object;
	const struct hornet_setup_step *step = view->step;

	if (nla_put_u32(skb, HORNET_A_SESSION_ID, view->id) ||
	    nla_put(skb, HORNET_A_SESSION_CELL, sizeof(*view->cell), view->cell))
		return -EMSGSIZE;
	return step && (nla_put_u32(skb, HORNET_A_SESSION_EXPIRY, be32_to_cpu(step->slot.expiry)) ||
			nla_put(skb, HORNET_A_SESSION_TAG, HORNET_TAG_LEN, step->keys.tag) ||
			(step->slot.action.role == HORNET_ROLE_RENDEZVOUS &&
			 nla_put_flag(skb, HORNET_A_SESSION_POINT)));
}

bool hornet_notify_reply(struct hornet_node *node, u32 id, const struct hornet_setup_cell *cell)
{
	struct cell_view view = { id, cell };

	return hornet_event(node, HORNET_EVENTS_REQUESTS, HORNET_CMD_REPLY_NTF, fill_cell, &view);
}

bool hornet_notify_setup(struct hornet_node *node, u32 id, const struct hornet_setup_step *step,
			 const struct hornet_setup_cell *cell)
{
	struct cell_view view = { id, cell, step };

	return hornet_event(node, HORNET_EVENTS_REQUESTS, HORNET_CMD_SETUP_NTF, fill_cell, &view);
}
