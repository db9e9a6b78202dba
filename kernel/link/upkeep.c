// SPDX-License-Identifier: GPL-2.0
/* Keeping links alive: probes, key lifetimes, and requests for handshakes. */
#include "link.h"

#define PROBE_INTERVAL		(10 * HZ)
#define PROBE_RETRY		(HZ * 9 / 10)	/* so that it falls on the next tick */
#define PROBES_TO_FRAGMENT	3
#define PROBES_TO_SILENT	5

#define DIAL_TIME		(10 * HZ)
#define UNCONFIRMED_TIME	(10 * HZ)
#define SUPERSEDED_TIME		(30 * HZ)	/* after the last packet under such a key */
#define DEAD_SECONDS		60
#define IDLE_SECONDS		600		/* without cells, after which no rekey is due */

static void send_probe(struct hornet_links *links, struct hornet_link *link, u8 flags)
{
	struct sk_buff *skb = hornet_cell_alloc(GFP_ATOMIC);
	struct hornet_probe_cell *probe;

	if (!skb)
		return;
	probe = &hornet_cell(skb)->probe;
	probe->chdr = hornet_chdr(HORNET_CELL_PROBE, 0);
	probe->flags = flags;
	memset(probe->zero, 0, sizeof(probe->zero));
	hornet_link_send_one(links, link, skb);
}

static void probe_if_due(struct hornet_links *links, struct hornet_link *link)
{
	bool due, retry, small;

	spin_lock(&link->lock);
	due = rcu_access_pointer(link->active) && time_after_eq(jiffies, link->probe_at);
	retry = link->probes_out;
	small = link->small;
	if (due) {
		WRITE_ONCE(link->probes_out, link->probes_out + 1);
		link->probe_at = jiffies + PROBE_RETRY;
	}
	spin_unlock(&link->lock);
	if (!due)
		return;

	send_probe(links, link, 0);
	if (retry || small)
		send_probe(links, link, HORNET_FLAG_SMALL);
}

void hornet_link_probe_input(struct hornet_links *links, struct hornet_link *link,
			     struct sk_buff *skb)
{
	struct hornet_probe_cell *probe = &hornet_cell(skb)->probe;
	bool small = probe->flags;

	if ((probe->flags & ~HORNET_FLAG_SMALL) ||
	    memchr_inv(probe->zero, 0, sizeof(probe->zero))) {
		hornet_drop(links->node, skb, HORNET_STAT_drop_cell_header);
		return;
	}
	if (probe->chdr.type == HORNET_CELL_PROBE) {
		probe->chdr.type = HORNET_CELL_PROBE_ACK;
		hornet_link_send_one(links, link, skb);
		return;
	}

	spin_lock(&link->lock);
	if (!small || link->small || link->probes_out > PROBES_TO_FRAGMENT) {
		WRITE_ONCE(link->small, small);
		WRITE_ONCE(link->probes_out, 0);
		link->probe_at = jiffies + PROBE_INTERVAL;
	}
	spin_unlock(&link->lock);
	consume_skb(skb);
}

void hornet_link_activate(struct hornet_links *links, struct hornet_link_key *key)
{
	struct hornet_link *link = key->link;
	bool first;

	spin_lock(&link->lock);
	first = !key->confirmed;
	if (first) {
		WRITE_ONCE(key->confirmed, true);
		WRITE_ONCE(link->proven, true);
		WRITE_ONCE(link->small, key->small);
		WRITE_ONCE(link->probes_out, 0);
		link->probe_at = jiffies;
		rcu_assign_pointer(link->active, key);
	}
	spin_unlock(&link->lock);

	if (first) {
		probe_if_due(links, link);
		hornet_link_release_held(links, link);
	}
}

enum hornet_link_state hornet_link_state(const struct hornet_link *link)
{
	if (!rcu_access_pointer(link->active))
		return skb_queue_empty_lockless(&link->held) ? HORNET_LINK_STATE_DOWN :
							       HORNET_LINK_STATE_DIALING;
	return READ_ONCE(link->probes_out) > PROBES_TO_SILENT ? HORNET_LINK_STATE_SILENT :
								HORNET_LINK_STATE_UP;
}

void hornet_link_report(struct hornet_links *links, struct hornet_link *link)
{
	enum hornet_link_state state = hornet_link_state(link);

	if (link->reported != state) {
		link->reported = state;
		links->ops->changed(links->node, link);
	}
}

/* Seconds since the last packet or confirmed handshake, or U32_MAX with no key to tell by. */
u32 hornet_link_silence(const struct hornet_link *link)
{
	u32 silence = U32_MAX;

	for (unsigned int slot = 0; slot < HORNET_LINK_KEYS; slot++) {
		const struct hornet_link_key *key = link->keys[slot];

		if (key && READ_ONCE(key->confirmed)) {
			long ago = jiffies - READ_ONCE(key->heard);

			silence = min_t(unsigned long, silence, max(ago, 0L) / HZ);
		}
	}
	return silence;
}

void hornet_link_cells(const struct hornet_link *link, unsigned long *rx, unsigned long *tx)
{
	*rx = 0;
	*tx = 0;
	for (unsigned int lane = 0; lane < HORNET_LANES; lane++) {
		*rx += atomic_long_read(&link->cells[lane].rx);
		*tx += atomic_long_read(&link->cells[lane].tx);
	}
}

static bool key_ended(const struct hornet_link *link, const struct hornet_link_key *key,
		      time64_t uptime)
{
	unsigned long heard = READ_ONCE(key->heard);

	if (uptime >= key->ends)
		return true;
	if (!READ_ONCE(key->confirmed))
		return time_after(jiffies, heard + UNCONFIRMED_TIME);
	if (key == rcu_access_pointer(link->active))
		return hornet_link_silence(link) >= DEAD_SECONDS;
	/* After handshakes that crossed, each end sends under a different key, and both last. */
	return time_after(jiffies, heard + SUPERSEDED_TIME);
}

static bool rekey_due(const struct hornet_link *link, time64_t uptime)
{
	const struct hornet_link_key *key = rcu_dereference(link->active);

	if (!key || uptime - link->last_used > IDLE_SECONDS)
		return false;
	for (unsigned int lane = 0; lane < HORNET_LANES; lane++)
		if (atomic64_read(&key->lanes[lane].tx_counter) >= HORNET_LANE_PACKETS / 2)
			return true;
	return uptime >= key->rekey || atomic_read(&key->tcp_lanes_sent) >= HORNET_TCP_LANES / 2;
}

bool hornet_link_need(struct hornet_links *links, u32 id)
{
	time64_t uptime = hornet_uptime(&links->node->clock);
	enum hornet_link_state state = HORNET_LINK_STATE_DOWN;
	struct hornet_link *link;

	mutex_lock(&links->lock);
	link = xa_load(&links->by_id, id);
	if (link) {
		link->last_used = uptime;
		link->named_until = max(link->named_until, uptime + DEAD_SECONDS);
		state = hornet_link_state(link);
		if (state == HORNET_LINK_STATE_DOWN)
			links->ops->request(links->node, link, HORNET_CAUSE_NEW);
	}
	mutex_unlock(&links->lock);
	return state == HORNET_LINK_STATE_UP;
}

static void link_tick(struct hornet_links *links, struct hornet_link *link, time64_t uptime)
{
	struct hornet_node *node = links->node;
	unsigned long rx, tx;

	hornet_link_cells(link, &rx, &tx);
	if (rx + tx != link->last_cells) {
		link->last_cells = rx + tx;
		link->last_used = uptime;
	}
	for (unsigned int slot = 0; slot < HORNET_LINK_KEYS; slot++)
		if (link->keys[slot] && key_ended(link, link->keys[slot], uptime))
			hornet_link_erase_key(links, link, slot);

	hornet_packet_path_enter();
	probe_if_due(links, link);
	switch (hornet_link_state(link)) {
	case HORNET_LINK_STATE_DIALING:
		if (time_before(jiffies, READ_ONCE(link->held_since) + DIAL_TIME)) {
			links->ops->request(node, link, HORNET_CAUSE_NEW);
			break;
		}
		hornet_link_release_held(links, link);
		if (!READ_ONCE(link->proven))
			link->named_until = 0;
		break;
	case HORNET_LINK_STATE_SILENT:
		links->ops->request(node, link, HORNET_CAUSE_SILENT);
		break;
	case HORNET_LINK_STATE_UP:
		if (rekey_due(link, uptime))
			links->ops->request(node, link, HORNET_CAUSE_RENEW);
		break;
	case HORNET_LINK_STATE_DOWN:
		break;
	}
	hornet_packet_path_leave();

	hornet_link_report(links, link);
	hornet_link_reap(links, link);
}

void hornet_links_tick(struct hornet_node *node)
{
	time64_t uptime = hornet_uptime(&node->clock);
	struct hornet_links *links = node->links;
	struct hornet_link *link;

	/* One link at a time, since every setup needs the lock. */
	for (unsigned long id = 0;; id++) {
		mutex_lock(&links->lock);
		link = xa_find(&links->by_id, &id, ULONG_MAX, XA_PRESENT);
		if (link)
			link_tick(links, link, uptime);
		mutex_unlock(&links->lock);
		if (!link)
			break;
		cond_resched();
	}
}
