// SPDX-License-Identifier: GPL-2.0
/* The commands by which hornetd keeps a Core flow in headers and reply blocks. */
#include "netlink.h"
#include "socket/core.h"

#define ATTR(name)	(info->attrs[HORNET_A_SESSION_##name])

int hornet_nl_put_wanted(struct sk_buff *skb, const struct hornet_flow *flow)
{
	u32 headers, blocks;

	hornet_core_wanted(flow, &headers, &blocks);
	return nla_put_u32(skb, HORNET_A_SESSION_HEADERS, headers) ||
	       nla_put_u32(skb, HORNET_A_SESSION_BLOCKS, blocks);
}

static int fill_wanted(struct sk_buff *skb, void *object)
{
	struct hornet_flow *flow = object;
	int full;

	spin_lock_bh(&flow->lock);
	full = hornet_nl_put_wanted(skb, flow);
	spin_unlock_bh(&flow->lock);
	return full;
}

/* Give the flow @header or else @block. */
static int add(struct hornet_node *node, struct genl_info *info,
	       const struct hornet_core_header *header, const struct hornet_core_block *block)
{
	u32 expiry = nla_get_u32(ATTR(EXPIRY));
	struct hornet_flow *flow;
	int err;

	mutex_lock(&node->flows->lock);
	flow = hornet_nl_requesting_flow(node, info);
	if (IS_ERR(flow))
		err = PTR_ERR(flow);
	else if (flow->wishes.paths != HORNET_PATHS_PACKET || flow->hidden)
		err = hornet_nl_refuse(info, -EINVAL, "this flow takes sessions");
	else if (header)
		err = hornet_core_add_header(flow, header, nla_data(ATTR(FIRST_HOP)), expiry);
	else
		err = hornet_core_add_block(flow, block, expiry);
	if (err == -ENOBUFS)
		NL_SET_ERR_MSG(info->extack, "the node has max-links links already");
	err = err ?: hornet_nl_reply(info, fill_wanted, flow);
	mutex_unlock(&node->flows->lock);
	return err;
}

static int check(struct hornet_node *node, struct genl_info *info, const struct hornet_chdr *chdr)
{
	if (!hornet_core_chdr_valid(chdr))
		return hornet_nl_refuse(info, -EINVAL, "this is not for a Core cell");
	return hornet_nl_check_expiry(node, info);
}

int hornet_nl_header_add(struct hornet_node *node, struct genl_info *info)
{
	struct hornet_core_header header = {};
	int err;

	nla_memcpy(&header.prefix, ATTR(PREFIX), sizeof(header.prefix));
	err = check(node, info, &header.prefix.chdr) ?:
	      hornet_nl_read_layers(info, ATTR(PAYLOAD_KEYS), &header.layers) ?:
	      add(node, info, &header, NULL);
	memzero_explicit(&header, sizeof(header));
	return err;
}

int hornet_nl_block_add(struct hornet_node *node, struct genl_info *info)
{
	struct hornet_core_block *block = kzalloc(sizeof(*block), GFP_KERNEL);
	int err;

	if (!block)
		return -ENOMEM;
	nla_memcpy(&block->reply, ATTR(REPLY_BLOCK), sizeof(block->reply));
	nla_memcpy(&block->expected, ATTR(EXPECTED), sizeof(block->expected));
	err = check(node, info, &block->reply.prefix.chdr) ?:
	      hornet_nl_read_layers(info, ATTR(PAYLOAD_KEYS), &block->layers) ?:
	      add(node, info, NULL, block);
	kfree_sensitive(block);
	return err;
}
