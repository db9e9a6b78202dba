// SPDX-License-Identifier: GPL-2.0
/*
 * Packets are cut into pieces that fill one message after another, each a cell.
 * A piece says where it belongs, so a late cell costs nothing and a lost one only
 * its own packets.
 */
#include "netdev.h"

/* A flow sends at most one message in this time that is not full, and holds the next. */
#define HOLD_NS		(4 * NSEC_PER_MSEC)
/* Older than this, an incomplete packet might meet another with its number. */
#define PIECED_TIME	(2 * HZ)

/* Its bytes follow, up to the end of the packet or of the message. */
struct piece {
	__be16 number, total, offset;
} __packed;

struct pieced_cb {
	u16 number, missing;
	unsigned long began;
};

static struct pieced_cb *pieced_cb(struct sk_buff *skb)
{
	return (struct pieced_cb *)skb->cb;
}

static void send_message(struct hornet_flow *flow, struct sk_buff *message)
{
	if (!flow)
		kfree_skb(message);
	else if (!hornet_flow_send(flow, message))
		hornet_drop(flow->flows->node, message, HORNET_STAT_drop_unsent);
}

/* With the peer's tx_lock held. */
static bool add_pieces(struct hornet_ip_peer *peer, unsigned int room, const struct sk_buff *skb,
		       struct sk_buff_head *full)
{
	struct piece piece = { htons(peer->tx_number++), htons(skb->len) };

	for (unsigned int offset = 0, len; offset < skb->len; offset += len) {
		if (!peer->message) {
			peer->message = alloc_skb(room, GFP_ATOMIC);
			peer->room = room;
		}
		if (!peer->message)
			return false;
		len = min_t(u32, skb->len - offset,
			    peer->room - peer->message->len - sizeof(piece));
		piece.offset = htons(offset);
		skb_put_data(peer->message, &piece, sizeof(piece));
		skb_put_data(peer->message, skb->data + offset, len);
		if (peer->message->len + sizeof(piece) >= peer->room) {
			__skb_queue_tail(full, peer->message);
			peer->message = NULL;
		}
	}
	return true;
}

/* With the peer's tx_lock held. */
static struct sk_buff *take_message(struct hornet_ip_peer *peer)
{
	struct sk_buff *message = peer->message;

	if (message)
		peer->flushed = ktime_get();
	peer->message = NULL;
	return message;
}

/* With the peer's tx_lock held. */
static void hold(struct hornet_ip_peer *peer)
{
	struct hornet_device *device = peer->device;

	spin_lock(&device->held_lock);
	if (list_empty(&device->held))
		hrtimer_start(&device->timer, ns_to_ktime(HOLD_NS), HRTIMER_MODE_REL_SOFT);
	if (list_empty(&peer->held))
		list_add_tail(&peer->held, &device->held);
	spin_unlock(&device->held_lock);
}

void hornet_pack(struct hornet_ip_peer *peer, struct hornet_flow *flow, unsigned int room,
		 struct sk_buff *skb, bool more)
{
	struct sk_buff_head messages;
	bool packed;

	__skb_queue_head_init(&messages);
	spin_lock(&peer->tx_lock);
	packed = !peer->dead && add_pieces(peer, room, skb, &messages);
	if (peer->message &&
	    (more || ktime_before(ktime_get(), ktime_add_ns(peer->flushed, HOLD_NS))))
		hold(peer);
	else if (peer->message)
		__skb_queue_tail(&messages, take_message(peer));
	spin_unlock(&peer->tx_lock);

	if (packed) {
		dev_sw_netstats_tx_add(peer->device->dev, 1, skb->len);
		consume_skb(skb);
	} else {
		hornet_drop(flow->flows->node, skb, HORNET_STAT_drop_no_memory);
	}
	while ((skb = __skb_dequeue(&messages)))
		send_message(flow, skb);
}

enum hrtimer_restart hornet_pack_timeout(struct hrtimer *timer)
{
	struct hornet_device *device = container_of(timer, struct hornet_device, timer);
	struct hornet_ip_peer *peer;
	struct sk_buff *message;
	LIST_HEAD(due);

	rcu_read_lock();
	spin_lock(&device->held_lock);
	list_splice_init(&device->held, &due);
	while ((peer = list_first_entry_or_null(&due, struct hornet_ip_peer, held))) {
		list_del_init(&peer->held);
		spin_unlock(&device->held_lock);

		spin_lock(&peer->tx_lock);
		message = take_message(peer);
		spin_unlock(&peer->tx_lock);
		if (message)
			send_message(rcu_dereference(peer->flow), message);
		spin_lock(&device->held_lock);
	}
	spin_unlock(&device->held_lock);
	rcu_read_unlock();
	return HRTIMER_NORESTART;
}

void hornet_pack_stop(struct hornet_ip_peer *peer)
{
	spin_lock_bh(&peer->tx_lock);
	WRITE_ONCE(peer->dead, true);
	kfree_skb(take_message(peer));
	spin_lock(&peer->device->held_lock);
	list_del_init(&peer->held);
	spin_unlock(&peer->device->held_lock);
	spin_unlock_bh(&peer->tx_lock);

	spin_lock_bh(&peer->rx_lock);
	__skb_queue_purge(&peer->pieced);
	spin_unlock_bh(&peer->rx_lock);
}

/* With the peer's rx_lock held. The packet that @piece is of, off the list or new. */
static struct sk_buff *take_packet(struct hornet_ip_peer *peer, struct hornet_node *node,
				   const struct piece *piece)
{
	unsigned int total = ntohs(piece->total);
	struct sk_buff *skb;

	skb_queue_reverse_walk(&peer->pieced, skb) {
		if (pieced_cb(skb)->number == ntohs(piece->number) && skb->len == total &&
		    jiffies - pieced_cb(skb)->began < PIECED_TIME) {
			__skb_unlink(skb, &peer->pieced);
			return skb;
		}
	}
	skb = netdev_alloc_skb(peer->device->dev, total);
	if (!skb) {
		hornet_count(node, HORNET_STAT_drop_no_memory);
		return NULL;
	}
	/* Pieces that overlap would leave gaps. */
	skb_put_zero(skb, total);
	*pieced_cb(skb) = (struct pieced_cb) { ntohs(piece->number), total, jiffies };
	return skb;
}

/* With the peer's rx_lock held. False if the rest of @message makes no sense. */
static bool add_piece(struct hornet_ip_peer *peer, struct hornet_node *node,
		      const struct sk_buff *message, unsigned int *at, struct sk_buff_head *whole)
{
	unsigned int total, offset, len;
	struct piece piece;
	struct sk_buff *skb;

	if (message->len - *at <= sizeof(piece) ||
	    skb_copy_bits(message, *at, &piece, sizeof(piece)))
		return false;
	*at += sizeof(piece);
	total = ntohs(piece.total);
	offset = ntohs(piece.offset);
	if (total > HORNET_DEVICE_MTU || offset >= total)
		return false;
	len = min(total - offset, message->len - *at);
	*at += len;

	skb = take_packet(peer, node, &piece);
	if (!skb)
		return true;
	skb_copy_bits(message, *at - len, skb->data + offset, len);
	pieced_cb(skb)->missing -= min_t(u16, len, pieced_cb(skb)->missing);
	__skb_queue_tail(pieced_cb(skb)->missing ? &peer->pieced : whole, skb);
	if (skb_queue_len(&peer->pieced) > HORNET_MAX_PIECED)
		hornet_drop(node, __skb_dequeue(&peer->pieced), HORNET_STAT_drop_ip_pieces);
	return true;
}

void hornet_unpack(struct hornet_ip_peer *peer, struct hornet_node *node, struct sk_buff *message)
{
	/* One cell's worth, or a peer could have thousands of packets made at once. */
	bool valid = message->len <= HORNET_BODY_DATA_LEN;
	struct sk_buff_head whole;
	unsigned int at = 0;

	__skb_queue_head_init(&whole);
	spin_lock(&peer->rx_lock);
	while (valid && at < message->len && !READ_ONCE(peer->dead))
		valid = add_piece(peer, node, message, &at, &whole);
	spin_unlock(&peer->rx_lock);

	if (valid)
		consume_skb(message);
	else
		hornet_drop(node, message, HORNET_STAT_drop_ip_malformed);
	while ((message = __skb_dequeue(&whole)))
		hornet_device_receive(peer, node, message);
}
