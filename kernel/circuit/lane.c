// SPDX-License-Identifier: GPL-2.0
/* Sealing and opening frames. No lane of a key is used twice, in either direction. */
#include "shared.h"

static void lane_set(struct hornet_tcp_lane *lane, const struct hornet_link_key *key, bool sending,
		     u8 number)
{
	lane->header = (struct hornet_packet_header) {
		.type = HORNET_PACKET_FRAME,
		.lane = number,
		.receiver = cpu_to_be32(sending ? key->remote_index : key->local_index),
	};
	lane->link_id = key->link->id;
	lane->local_index = key->local_index;
	lane->ends = key->ends;
	lane->key = sending ? key->tx : key->rx;
}

/* Under RCU. */
static struct hornet_link_key *current_key(struct hornet_links *links, u32 link_id)
{
	struct hornet_link *link = hornet_link_by_id(links, link_id);

	return link ? rcu_dereference(link->active) : NULL;
}

int hornet_lane_take(struct hornet_tcp_lane *lane, struct hornet_links *links, u32 link_id)
{
	struct hornet_link_key *key;
	int err = -ENOKEY, used;

	rcu_read_lock();
	key = current_key(links, link_id);
	if (key) {
		used = atomic_fetch_add_unless(&key->tcp_lanes_sent, 1, HORNET_TCP_LANES);
		err = used == HORNET_TCP_LANES ? -ENOSPC : 0;
	}
	if (!err)
		lane_set(lane, key, true, HORNET_FIRST_TCP_LANE + used);
	rcu_read_unlock();
	return err;
}

bool hornet_lane_stale(const struct hornet_tcp_lane *lane, struct hornet_links *links)
{
	const struct hornet_link_key *key;
	bool stale;

	rcu_read_lock();
	key = current_key(links, lane->link_id);
	stale = key && atomic_read(&key->tcp_lanes_sent) < HORNET_TCP_LANES &&
		(key->local_index != lane->local_index || key->ends != lane->ends ||
		 be64_to_cpu(lane->header.counter) >= HORNET_LANE_PACKETS / 2);
	rcu_read_unlock();
	return stale;
}

/* Under RCU. A lane that was seen before is a replayed connection. */
static bool claim(struct hornet_link_key *key, u8 number)
{
	return number >= HORNET_FIRST_TCP_LANE && !test_and_set_bit(number, key->tcp_lanes_seen);
}

bool hornet_lane_greet(struct hornet_tcp_lane *lane, struct hornet_links *links,
		       struct hornet_frame *hello)
{
	struct hornet_link_key *key;
	bool ok = false;

	rcu_read_lock();
	key = hornet_link_key_by_index(links, be32_to_cpu(hello->header.receiver));
	if (key) {
		lane_set(lane, key, false, hello->header.lane);
		ok = hornet_lane_open(lane, hello, 1) && claim(key, hello->header.lane);
	}
	rcu_read_unlock();
	return ok && hello->content.kind == HORNET_FRAME_HELLO;
}

bool hornet_lane_follow(struct hornet_tcp_lane *lane, struct hornet_links *links,
			const struct hornet_frame_content *rekey)
{
	struct hornet_link_key *key;
	bool ok;

	rcu_read_lock();
	key = hornet_link_key_by_index(links, be32_to_cpu(rekey->value));
	ok = key && key->link->id == lane->link_id && claim(key, rekey->lane);
	if (ok)
		lane_set(lane, key, false, rekey->lane);
	rcu_read_unlock();
	return ok;
}

void hornet_lane_seal(struct hornet_tcp_lane *lane, struct hornet_frame *frames, unsigned int count)
{
	const struct hornet_crypto *crypto = hornet_crypto_begin();

	for (unsigned int i = 0; i < count; i++) {
		frames[i].header = lane->header;
		hornet_frame_seal(crypto, &lane->key, &frames[i]);
		lane->header.counter = cpu_to_be64(be64_to_cpu(lane->header.counter) + 1);
	}
	hornet_crypto_end(crypto);
}

unsigned int hornet_lane_open(struct hornet_tcp_lane *lane, struct hornet_frame *frames,
			      unsigned int count)
{
	const struct hornet_crypto *crypto = hornet_crypto_begin();
	unsigned int done = 0;

	while (done < count && !memcmp(&frames[done].header, &lane->header, sizeof(lane->header)) &&
	       hornet_frame_open(crypto, &lane->key, &frames[done])) {
		lane->header.counter = cpu_to_be64(be64_to_cpu(lane->header.counter) + 1);
		if (frames[done++].content.kind == HORNET_FRAME_REKEY)
			break;
	}
	hornet_crypto_end(crypto);
	return done;
}
