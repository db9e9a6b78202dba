// SPDX-License-Identifier: GPL-2.0
/* Commands on the node as a whole: its settings, clock and counters. */
#include "circuit/circuit.h"
#include "netlink.h"
#include "socket/socket.h"

/* The most that skew and advance can add up to: about 30 years each. */
#define MAX_OFFSET	1000000000
/* How far a locked client may follow its guard's clock. */
#define MAX_CORRECTION	3600

const struct nla_policy hornet_node_policy[HORNET_A_NODE_MAX + 1] = {
	[HORNET_A_NODE_PAD] = NLA_POLICY_EXACT_LEN(0),
	[HORNET_A_NODE_PORT] = { .type = NLA_U16 },
	[HORNET_A_NODE_LISTEN4] = { .type = NLA_U32 },
	[HORNET_A_NODE_LISTEN6] = NLA_POLICY_EXACT_LEN(sizeof(struct in6_addr)),
	[HORNET_A_NODE_RELAY] = NLA_POLICY_MAX(NLA_U8, 1),
	[HORNET_A_NODE_SERVER] = NLA_POLICY_MAX(NLA_U8, 1),
	[HORNET_A_NODE_NODE_ID] = NLA_POLICY_EXACT_LEN(HORNET_NODE_ID_LEN),
	[HORNET_A_NODE_IDENTITY] = NLA_POLICY_EXACT_LEN(HORNET_ADDR_LEN),
	[HORNET_A_NODE_SERVE_UIDS] = { .type = NLA_BINARY, .len = HORNET_MAX_SERVE_IDS * 4 },
	[HORNET_A_NODE_SERVE_GIDS] = { .type = NLA_BINARY, .len = HORNET_MAX_SERVE_IDS * 4 },
	[HORNET_A_NODE_CELL_RATE] = { .type = NLA_U32 },
	[HORNET_A_NODE_SETUP_RATE] = { .type = NLA_U32 },
	[HORNET_A_NODE_MAX_LINKS] = { .type = NLA_U32 },
	[HORNET_A_NODE_LANES] = NLA_POLICY_RANGE(NLA_U8, 1, HORNET_LANES),
	[HORNET_A_NODE_CORRECTION] = { .type = NLA_S32 },
	[HORNET_A_NODE_STEP] = { .type = NLA_S64 },
	[HORNET_A_NODE_ADVANCE] = { .type = NLA_U32 },
	[HORNET_A_NODE_EVENTS] = NLA_POLICY_MASK(NLA_U32, HORNET_EVENTS_HANDSHAKES |
						 HORNET_EVENTS_REQUESTS | HORNET_EVENTS_NOTICES),
	[HORNET_A_NODE_STREAMS] = NLA_POLICY_MAX(NLA_U8, 1),
	[HORNET_A_NODE_CIRCUIT_PORT] = { .type = NLA_U16 },
	[HORNET_A_NODE_MAX_CIRCUITS] = { .type = NLA_U32 },
	[HORNET_A_NODE_NEIGHBOUR_CIRCUITS] = { .type = NLA_U32 },
	[HORNET_A_NODE_DEDICATED_CIRCUITS] = { .type = NLA_U32 },
	[HORNET_A_NODE_CIRCUIT_MEMORY] = { .type = NLA_U32 },
	[HORNET_A_NODE_NEIGHBOUR_MEMORY] = { .type = NLA_U32 },
	[HORNET_A_NODE_CORE_RATE] = { .type = NLA_U32 },
	[HORNET_A_NODE_LISTENER] = { .type = NLA_U32 },
	[HORNET_A_NODE_BANDWIDTH] = { .type = NLA_U32 },
};

struct node_view {
	struct hornet_node *node;	/* or NULL */
	bool privileged, locked;
};

static int put_settings(struct sk_buff *skb, const struct hornet_settings *s, bool privileged)
{
	return nla_put_in_addr(skb, HORNET_A_NODE_LISTEN4, s->listen.v4) ||
	       nla_put_in6_addr(skb, HORNET_A_NODE_LISTEN6, &s->listen.v6) ||
	       nla_put_u8(skb, HORNET_A_NODE_RELAY, s->relay) ||
	       nla_put_u8(skb, HORNET_A_NODE_SERVER, s->server) ||
	       nla_put_u32(skb, HORNET_A_NODE_CELL_RATE, s->cell_rate) ||
	       nla_put_u32(skb, HORNET_A_NODE_SETUP_RATE, s->setup_rate) ||
	       nla_put_u32(skb, HORNET_A_NODE_CORE_RATE, s->core_rate) ||
	       nla_put_u32(skb, HORNET_A_NODE_BANDWIDTH, s->bandwidth) ||
	       nla_put_u32(skb, HORNET_A_NODE_MAX_LINKS, s->max_links) ||
	       nla_put_u8(skb, HORNET_A_NODE_LANES, s->lanes) ||
	       nla_put_u8(skb, HORNET_A_NODE_STREAMS, s->streams) ||
	       nla_put_u16(skb, HORNET_A_NODE_CIRCUIT_PORT, s->circuit_port) ||
	       nla_put_u32(skb, HORNET_A_NODE_MAX_CIRCUITS, s->max_circuits) ||
	       nla_put_u32(skb, HORNET_A_NODE_NEIGHBOUR_CIRCUITS, s->neighbour_circuits) ||
	       nla_put_u32(skb, HORNET_A_NODE_DEDICATED_CIRCUITS, s->dedicated_circuits) ||
	       nla_put_u32(skb, HORNET_A_NODE_CIRCUIT_MEMORY, s->circuit_memory) ||
	       nla_put_u32(skb, HORNET_A_NODE_NEIGHBOUR_MEMORY, s->neighbour_memory) ||
	       (s->has_identity &&
		nla_put(skb, HORNET_A_NODE_IDENTITY, HORNET_ADDR_LEN, s->identity)) ||
	       (privileged && s->has_node_id &&
		nla_put(skb, HORNET_A_NODE_NODE_ID, HORNET_NODE_ID_LEN, s->node_id));
}

static int put_clock(struct sk_buff *skb, const struct hornet_clock *clock)
{
	const int pad = HORNET_A_NODE_PAD;

	return nla_put_u64_64bit(skb, HORNET_A_NODE_TIME, hornet_time(clock), pad) ||
	       nla_put_u64_64bit(skb, HORNET_A_NODE_UPTIME, hornet_uptime(clock), pad) ||
	       nla_put_s64(skb, HORNET_A_NODE_TIME_OFFSET, hornet_time_offset(clock), pad) ||
	       nla_put_u64_64bit(skb, HORNET_A_NODE_UPTIME_OFFSET, clock->advance, pad) ||
	       nla_put_s32(skb, HORNET_A_NODE_CORRECTION, clock->correction);
}

static int put_counts(struct sk_buff *skb, struct hornet_node *node)
{
	u64 rows = hornet_bloom_rows(hornet_setting(node, cell_rate));
	const struct hornet_circuits *circuits = node->circuits;

	return nla_put_u32(skb, HORNET_A_NODE_LINKS, READ_ONCE(node->links->count)) ||
	       nla_put_u32(skb, HORNET_A_NODE_FLOWS, READ_ONCE(node->flows->count)) ||
	       nla_put_u32(skb, HORNET_A_NODE_SESSIONS, READ_ONCE(node->flows->session_count)) ||
	       nla_put_u64_64bit(skb, HORNET_A_NODE_FILTER_BYTES,
				 rows * sizeof(struct hornet_bloom_row), HORNET_A_NODE_PAD) ||
	       nla_put_u32(skb, HORNET_A_NODE_CIRCUITS, READ_ONCE(circuits->count)) ||
	       nla_put_u64_64bit(skb, HORNET_A_NODE_CIRCUIT_BYTES,
				 max(atomic_long_read(&circuits->memory), 0L), HORNET_A_NODE_PAD) ||
	       nla_put_u64_64bit(skb, HORNET_A_NODE_CIRCUIT_PEAK, atomic_long_read(&circuits->peak),
				 HORNET_A_NODE_PAD);
}

static int fill_node(struct sk_buff *skb, void *object)
{
	const struct node_view *view = object;
	struct hornet_node *node = view->node;

	if (nla_put_u16(skb, HORNET_A_NODE_FAMILY, hornet_family()) ||
	    nla_put_string(skb, HORNET_A_NODE_BACKEND, hornet_crypto_name()) ||
	    (view->locked && nla_put_flag(skb, HORNET_A_NODE_LOCKED)))
		return -EMSGSIZE;
	if (!node || node->stopped)
		return 0;

	return nla_put_flag(skb, HORNET_A_NODE_RUNNING) ||
	       (hornet_events_wanted(node, HORNET_EVENTS_REQUESTS) &&
		nla_put_flag(skb, HORNET_A_NODE_DAEMON)) ||
	       nla_put_u16(skb, HORNET_A_NODE_PORT, hornet_udp_port(node)) ||
	       put_settings(skb, hornet_settings_locked(node), view->privileged) ||
	       put_clock(skb, &node->clock) ||
	       (view->privileged && hornet_may_reveal(node) && put_counts(skb, node));
}

int hornet_nl_node_get(struct hornet_node *node, struct genl_info *info)
{
	struct node_view view = {
		.node = node,
		.privileged = hornet_nl_privileged(hornet_nl_request(info)),
		.locked = hornet_net(genl_info_net(info))->locked,
	};

	return hornet_nl_reply(info, fill_node, &view);
}

void hornet_notify_node(struct hornet_node *node)
{
	struct node_view view = { node, true, node->locked };

	hornet_event(node, HORNET_EVENTS_NOTICES, HORNET_CMD_NODE_NTF, fill_node, &view);
}

static bool read_range(const struct nlattr *attr, u32 low, u32 high, u32 *value)
{
	if (attr)
		*value = nla_get_u32(attr);
	return *value >= low && *value <= high;
}

/* The ids are the host's, since only its administrator gets here. */
static bool read_servers(struct nlattr **attrs, struct hornet_settings *s)
{
	const struct nlattr *uids = attrs[HORNET_A_NODE_SERVE_UIDS];
	const struct nlattr *gids = attrs[HORNET_A_NODE_SERVE_GIDS];

	if (uids) {
		s->uid_count = nla_len(uids) / sizeof(u32);
		for (unsigned int i = 0; i < s->uid_count; i++)
			s->uids[i] = KUIDT_INIT(((const u32 *)nla_data(uids))[i]);
	}
	if (gids) {
		s->gid_count = nla_len(gids) / sizeof(u32);
		for (unsigned int i = 0; i < s->gid_count; i++)
			s->gids[i] = KGIDT_INIT(((const u32 *)nla_data(gids))[i]);
	}
	return !(uids && nla_len(uids) % sizeof(u32)) && !(gids && nla_len(gids) % sizeof(u32));
}

static int read_circuit_settings(struct genl_info *info, struct hornet_settings *s)
{
	struct nlattr **attrs = info->attrs;

	if (attrs[HORNET_A_NODE_STREAMS])
		s->streams = nla_get_u8(attrs[HORNET_A_NODE_STREAMS]);
	if (attrs[HORNET_A_NODE_CIRCUIT_PORT])
		s->circuit_port = nla_get_u16(attrs[HORNET_A_NODE_CIRCUIT_PORT]);

	/* The host's tables of TCP connections would list each dedicated circuit. */
	if (s->circuit_port && hornet_net(genl_info_net(info))->locked)
		return hornet_nl_refuse_locked(info, "gives no circuit a connection of its own");
	if (s->circuit_port && s->circuit_port == s->listen.port)
		return hornet_nl_refuse(info, -EINVAL, "circuit-port must differ from port");
	if (!read_range(attrs[HORNET_A_NODE_MAX_CIRCUITS], 16, 1000000, &s->max_circuits))
		return hornet_nl_refuse(info, -ERANGE, "max-circuits must be 16 to 1000000");
	if (!read_range(attrs[HORNET_A_NODE_NEIGHBOUR_CIRCUITS], 1, 1000000,
			&s->neighbour_circuits))
		return hornet_nl_refuse(info, -ERANGE, "neighbour-circuits must be 1 to 1000000");
	if (!read_range(attrs[HORNET_A_NODE_DEDICATED_CIRCUITS], 0, 1000000,
			&s->dedicated_circuits))
		return hornet_nl_refuse(info, -ERANGE, "dedicated-circuits must be 0 to 1000000");
	if (!read_range(attrs[HORNET_A_NODE_CIRCUIT_MEMORY], 4, HORNET_MAX_CIRCUIT_MIB,
			&s->circuit_memory))
		return hornet_nl_refuse(info, -ERANGE, "circuit-memory must be 4 to 2047");
	if (!read_range(attrs[HORNET_A_NODE_NEIGHBOUR_MEMORY], 1, 100, &s->neighbour_memory))
		return hornet_nl_refuse(info, -ERANGE, "neighbour-memory must be 1 to 100");
	return 0;
}

static int read_settings(struct genl_info *info, struct hornet_settings *s)
{
	struct nlattr **attrs = info->attrs;

	if (attrs[HORNET_A_NODE_PORT])
		s->listen.port = nla_get_u16(attrs[HORNET_A_NODE_PORT]);
	if (attrs[HORNET_A_NODE_LISTEN4])
		s->listen.v4 = nla_get_in_addr(attrs[HORNET_A_NODE_LISTEN4]);
	if (attrs[HORNET_A_NODE_LISTEN6])
		s->listen.v6 = nla_get_in6_addr(attrs[HORNET_A_NODE_LISTEN6]);
	if (attrs[HORNET_A_NODE_RELAY])
		s->relay = nla_get_u8(attrs[HORNET_A_NODE_RELAY]);
	if (attrs[HORNET_A_NODE_SERVER])
		s->server = nla_get_u8(attrs[HORNET_A_NODE_SERVER]);
	if (attrs[HORNET_A_NODE_LANES])
		s->lanes = nla_get_u8(attrs[HORNET_A_NODE_LANES]);
	if (attrs[HORNET_A_NODE_NODE_ID])
		s->has_node_id = nla_memcpy(s->node_id, attrs[HORNET_A_NODE_NODE_ID],
					    sizeof(s->node_id));
	if (attrs[HORNET_A_NODE_IDENTITY])
		s->has_identity = nla_memcpy(s->identity, attrs[HORNET_A_NODE_IDENTITY],
					     sizeof(s->identity));

	if (!read_servers(attrs, s))
		return hornet_nl_refuse(info, -EINVAL, "users and groups take 4 bytes each");
	if (!read_range(attrs[HORNET_A_NODE_CELL_RATE], 100, 2000000, &s->cell_rate))
		return hornet_nl_refuse(info, -ERANGE, "cell-rate must be 100 to 2000000");
	if (!read_range(attrs[HORNET_A_NODE_SETUP_RATE], 10, 20000, &s->setup_rate))
		return hornet_nl_refuse(info, -ERANGE, "setup-rate must be 10 to 20000");
	if (!read_range(attrs[HORNET_A_NODE_CORE_RATE], 10, 20000, &s->core_rate))
		return hornet_nl_refuse(info, -ERANGE, "core-rate must be 10 to 20000");
	if (!read_range(attrs[HORNET_A_NODE_MAX_LINKS], 16, 1000000, &s->max_links))
		return hornet_nl_refuse(info, -ERANGE, "max-links must be 16 to 1000000");
	if (!read_range(attrs[HORNET_A_NODE_BANDWIDTH], 10, 100000000, &s->bandwidth) &&
	    s->bandwidth)
		return hornet_nl_refuse(info, -ERANGE, "bandwidth must be 10 to 100000000, or 0");
	return read_circuit_settings(info, s);
}

int hornet_nl_node_set(struct hornet_node *node, struct genl_info *info)
{
	struct hornet_settings *settings = hornet_settings_copy(node);
	int err;

	if (!settings)
		return -ENOMEM;
	err = read_settings(info, settings) ?:
	      hornet_node_set(genl_info_net(info), settings, info->extack);
	if (err)
		kfree(settings);
	return err;
}

int hornet_nl_node_del(struct hornet_node *node, struct genl_info *info)
{
	hornet_node_stop(node->net);
	return 0;
}

static int check_locked_clock(struct hornet_node *node, struct genl_info *info)
{
	const struct nlattr *attr = info->attrs[HORNET_A_NODE_CORRECTION];
	const struct hornet_settings *s = hornet_settings_locked(node);
	s32 correction = attr ? nla_get_s32(attr) : 0;

	if (info->attrs[HORNET_A_NODE_STEP] || info->attrs[HORNET_A_NODE_ADVANCE])
		return hornet_nl_refuse_locked(info, "its clock cannot be skewed");
	if (correction && (s->relay || s->server))
		return hornet_nl_refuse_locked(info, "only a client's clock can be corrected");
	if (correction < -MAX_CORRECTION || correction > MAX_CORRECTION)
		return hornet_nl_refuse_locked(info, "takes no correction of over an hour");
	return 0;
}

int hornet_nl_clock_set(struct hornet_node *node, struct genl_info *info)
{
	const struct nlattr *correction = info->attrs[HORNET_A_NODE_CORRECTION];
	const struct nlattr *advance = info->attrs[HORNET_A_NODE_ADVANCE];
	const struct nlattr *step = info->attrs[HORNET_A_NODE_STEP];
	struct hornet_clock *clock = &node->clock;
	u64 advanced = (u64)clock->advance + (advance ? nla_get_u32(advance) : 0);
	s64 skew = step ? nla_get_s64(step) : 0;
	int err = node->locked ? check_locked_clock(node, info) : 0;

	if (err)
		return err;
	if (skew < -MAX_OFFSET - clock->skew || skew > MAX_OFFSET - clock->skew ||
	    advanced > MAX_OFFSET)
		return hornet_nl_refuse(info, -ERANGE, "the clock cannot be moved over 30 years");

	WRITE_ONCE(clock->skew, clock->skew + skew);
	WRITE_ONCE(clock->advance, advanced);
	if (correction)
		WRITE_ONCE(clock->correction, nla_get_s32(correction));
	/* The daemon must hear of the new time before the requests that it causes. */
	hornet_notify_node(node);
	hornet_node_tick_now(node);
	return 0;
}

/* What a locked node's owner needs: the load that it carries, and the signs of a wrong clock. */
static const bool owner_counters[HORNET_STAT_COUNT] = {
	[HORNET_STAT_cells_relayed] = true,
	[HORNET_STAT_bodies_relayed] = true,
	[HORNET_STAT_setups_relayed] = true,
	[HORNET_STAT_setups_delivered] = true,
	[HORNET_STAT_drop_expiry] = true,
	[HORNET_STAT_drop_expired] = true,
	[HORNET_STAT_drop_onion_key] = true,
};

struct counter_view {
	const char *name;
	u64 value;
};

static int fill_counter(struct sk_buff *skb, void *object)
{
	const struct counter_view *view = object;

	return nla_put_string(skb, HORNET_A_COUNTER_NAME, view->name) ||
	       nla_put_u64_64bit(skb, HORNET_A_COUNTER_VALUE, view->value, HORNET_A_COUNTER_PAD);
}

int hornet_nl_counter_dump(struct hornet_node *node, struct sk_buff *skb,
			   struct netlink_callback *cb)
{
	for (long *next = &cb->args[0]; *next < HORNET_STAT_COUNT; ++*next) {
		struct counter_view view = { hornet_counter_names[*next] };
		int cpu;

		if (!hornet_may_reveal(node) && !owner_counters[*next])
			continue;
		for_each_possible_cpu(cpu)
			view.value += READ_ONCE(per_cpu_ptr(node->stats, cpu)->count[*next]);
		if (hornet_nl_dump_one(skb, cb, fill_counter, &view))
			return -EMSGSIZE;
	}
	return 0;
}
