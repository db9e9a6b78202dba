// SPDX-License-Identifier: GPL-2.0
/* Commands on circuits, and on the peers that get dedicated connections. */
#include "circuit/circuit.h"
#include "netlink.h"

const struct nla_policy hornet_peer_policy[HORNET_A_PEER_MAX + 1] = {
	[HORNET_A_PEER_NODE_ID] = NLA_POLICY_EXACT_LEN(HORNET_NODE_ID_LEN),
	[HORNET_A_PEER_ENDPOINT] = HORNET_ENDPOINT_POLICY,
};

const struct nla_policy hornet_circuit_policy[HORNET_A_CIRCUIT_MAX + 1] = {
	[HORNET_A_CIRCUIT_ID] = { .type = NLA_U32 },
};

int hornet_nl_peer_set(struct hornet_node *node, struct genl_info *info)
{
	union hornet_sockaddr endpoint;
	int err;

	err = hornet_nl_read_sockaddr(info, HORNET_A_PEER_ENDPOINT, &endpoint) ?:
	      hornet_peer_set(node->circuits, nla_data(info->attrs[HORNET_A_PEER_NODE_ID]),
			      &endpoint);
	if (err == -EEXIST)
		return hornet_nl_refuse(info, err, "another peer has this address");
	if (err == -ENOSPC)
		return hornet_nl_refuse(info, err, "the node has 65536 peers already");
	return err;
}

int hornet_nl_peer_del(struct hornet_node *node, struct genl_info *info)
{
	if (hornet_peer_delete(node->circuits, nla_data(info->attrs[HORNET_A_PEER_NODE_ID])))
		return hornet_nl_refuse(info, -ENOENT, "there is no such peer");
	return 0;
}

static int fill_peer(struct sk_buff *skb, void *object)
{
	const struct hornet_peer *peer = object;

	return nla_put(skb, HORNET_A_PEER_NODE_ID, HORNET_NODE_ID_LEN, peer->node_id) ||
	       hornet_nl_put_sockaddr(skb, HORNET_A_PEER_ENDPOINT, &peer->endpoint);
}

int hornet_nl_peer_dump(struct hornet_node *node, struct sk_buff *skb, struct netlink_callback *cb)
{
	return hornet_nl_dump_table(&node->circuits->peers.by_id, skb, cb, NULL, fill_peer);
}

static int put_side(struct sk_buff *skb, int type, const struct hornet_side *side)
{
	struct nlattr *nest;

	if (!READ_ONCE(side->leg))
		return 0;
	nest = nla_nest_start(skb, type);
	if (!nest || nla_put_u32(skb, HORNET_A_LEG_TRANSPORT, side->transport) ||
	    (side->neighbour &&
	     nla_put(skb, HORNET_A_LEG_NODE_ID, HORNET_NODE_ID_LEN, side->neighbour->node_id)) ||
	    nla_put_u64_64bit(skb, HORNET_A_LEG_RX_BODIES, READ_ONCE(side->bodies),
			      HORNET_A_LEG_PAD) ||
	    nla_put_u32(skb, HORNET_A_LEG_BYTES, atomic_read(&side->memory)))
		return -EMSGSIZE;
	nla_nest_end(skb, nest);
	return 0;
}

static int put_ending(struct sk_buff *skb, const struct hornet_ending *ending, bool source)
{
	return nla_put_u16(skb, HORNET_A_CIRCUIT_PORT, ending->port) ||
	       nla_put_u32(skb, HORNET_A_CIRCUIT_UID, from_kuid(&init_user_ns, ending->payer)) ||
	       (source && !ending->serving &&
		nla_put(skb, HORNET_A_CIRCUIT_IDENTITY, HORNET_ADDR_LEN, ending->identity)) ||
	       hornet_nl_put_relays(skb, HORNET_A_CIRCUIT_PATH, &ending->path);
}

static int fill_circuit(struct sk_buff *skb, void *object)
{
	const struct hornet_circuit *circuit = object;
	time64_t uptime = hornet_uptime(&circuit->circuits->node->clock);
	long wait = hornet_circuit_memory(circuit) ? jiffies - READ_ONCE(circuit->oldest) : 0;

	return nla_put_u32(skb, HORNET_A_CIRCUIT_ID, circuit->id) ||
	       nla_put_u32(skb, HORNET_A_CIRCUIT_AGE, uptime - circuit->born) ||
	       nla_put_u32(skb, HORNET_A_CIRCUIT_WAIT, jiffies_to_msecs(max(wait, 0L))) ||
	       (READ_ONCE(circuit->closing) && nla_put_flag(skb, HORNET_A_CIRCUIT_CLOSING)) ||
	       put_side(skb, HORNET_A_CIRCUIT_PREVIOUS, &circuit->sides[HORNET_FORWARD]) ||
	       put_side(skb, HORNET_A_CIRCUIT_NEXT, &circuit->sides[HORNET_BACKWARD]) ||
	       (circuit->ending && put_ending(skb, circuit->ending, circuit->source));
}

static bool circuit_shown(const void *circuit)
{
	return hornet_circuit_started(circuit);
}

int hornet_nl_circuit_dump(struct hornet_node *node, struct sk_buff *skb,
			   struct netlink_callback *cb)
{
	int err;

	mutex_lock(&node->circuits->lock);
	err = hornet_nl_dump_table(&node->circuits->by_id, skb, cb, circuit_shown, fill_circuit);
	mutex_unlock(&node->circuits->lock);
	return err;
}

int hornet_nl_circuit_del(struct hornet_node *node, struct genl_info *info)
{
	struct hornet_circuit *circuit;

	mutex_lock(&node->circuits->lock);
	circuit = xa_load(&node->circuits->by_id, nla_get_u32(info->attrs[HORNET_A_CIRCUIT_ID]));
	if (circuit)
		hornet_circuit_abort(circuit);
	mutex_unlock(&node->circuits->lock);
	return circuit ? 0 : hornet_nl_refuse(info, -ENOENT, "there is no such circuit");
}
