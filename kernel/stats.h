/* SPDX-License-Identifier: GPL-2.0 */
/* A node's counters. Their names are part of the netlink interface. */
#ifndef HORNET_STATS_H
#define HORNET_STATS_H

#include <linux/types.h>

#define HORNET_COUNTERS(X)							\
	X(rx_hook)		/* packets taken by the netfilter hook */	\
	X(rx_socket)		/* packets taken by the UDP socket */		\
	X(rx_handshakes)	/* handshakes passed to hornetd */		\
	X(rx_padding)		/* padding cells and bodies */			\
	X(tx_packets)								\
	X(tx_fragmented)	/* packets sent as IP fragments */		\
	X(cells_relayed)							\
	X(cells_delivered)	/* data cells whose last hop is this node */	\
	X(setups_relayed)							\
	X(setups_delivered)	/* setups and replies passed to hornetd */	\
	X(cells_unnested)	/* as a rendezvous point */			\
	X(rx_introductions)	/* passed to hornetd */				\
	X(messages_sent)							\
	X(messages_received)							\
	X(core_sent)		/* by a source or a destination */		\
	X(core_relayed)								\
	X(core_delivered)	/* to a flow, at its destination */		\
	X(core_replies)		/* to a flow, at its source */			\
	X(core_refusals)	/* replies that say that there is no flow */	\
	X(core_unused)		/* headers and reply blocks that were given up */ \
	X(order_gaps)		/* times that held cells went on without those before */ \
	X(order_late)		/* bodies that came after they were given up */	\
	X(drop_length)		/* not 1400 bytes */				\
	X(drop_packet_header)	/* unknown type or lane, or zeros set */	\
	X(drop_checksum)							\
	X(drop_xfrm)		/* refused by IPsec policy */			\
	X(drop_handshake_rate)							\
	X(drop_no_daemon)	/* hornetd is absent, or not keeping up */	\
	X(drop_lane_queue)	/* too many packets wait for another CPU */	\
	X(drop_link_key)	/* no key has this receiver index */		\
	X(drop_link_auth)							\
	X(drop_link_replay)							\
	X(drop_cell_header)	/* bad CHDR or probe */				\
	X(drop_fs)		/* no SV opens the FS */			\
	X(drop_action)		/* unknown flags or role, or zeros set */	\
	X(drop_role)		/* this node does not play that role */		\
	X(drop_expiry)		/* off the grid, or too far ahead */		\
	X(drop_expired)								\
	X(drop_floor)		/* its replay state is gone */			\
	X(drop_ceiling)								\
	X(drop_mac)		/* wrong gamma in a data cell */		\
	X(drop_replay)								\
	X(drop_rate)		/* over the cell rate, or the link's share */	\
	X(drop_bandwidth)	/* over the bandwidth, or a neighbour's share */ \
	X(drop_onion_key)	/* no onion key has this id */			\
	X(drop_setup_alpha)	/* X25519 gave zero, in a setup or a Core cell */ \
	X(drop_setup_mac)	/* wrong gamma in either */			\
	X(drop_setup_replay)							\
	X(drop_setup_rate)	/* over the setup rate, or a queue's limit */	\
	X(drop_setup_payload)	/* damaged, as the destination finds */		\
	X(drop_core_rate)	/* over the Core rate, or a queue's limit */	\
	X(drop_core_replay)							\
	X(drop_core_refused)	/* no flow could be had for it */		\
	X(drop_introduction_work) /* too little proof of work */		\
	X(drop_introduction_rate)						\
	X(drop_no_link)		/* the next hop is unknown or does not answer */ \
	X(drop_link_queue)	/* too many cells wait for a link */		\
	X(drop_no_route)							\
	X(drop_transmit)	/* refused by the firewall or the device */	\
	X(drop_no_session)							\
	X(drop_damaged)		/* a body was changed on its way */		\
	X(drop_body)		/* an intact body that makes no sense */	\
	X(drop_window)		/* a repeated or very old seq */		\
	X(drop_reassembly)	/* cells of a message that stayed incomplete */	\
	X(drop_socket)		/* receive buffer full, filtered or closed */	\
	X(drop_unsent)		/* messages queued on a flow that failed */	\
	X(drop_no_memory)							\
	X(circuits_opened)							\
	X(circuits_joined)	/* pairs, as a rendezvous point */		\
	X(circuits_evicted)	/* aborted for want of memory */		\
	X(circuits_lost)	/* aborted since a neighbour fell silent */	\
	X(bodies_relayed)	/* on circuits that do not end here */		\
	X(connections_shared)	/* made or taken */				\
	X(connections_dedicated)						\
	X(drop_clear)		/* a circuit's TCP packet outside ESP */	\
	X(drop_caller)		/* a connection that named no neighbour in time */ \
	X(drop_frame)		/* a bad frame, which ends its connection */	\
	X(drop_opening_replay)							\
	X(drop_opening_rate)	/* over the setup rate, or a neighbour's share */ \
	X(drop_unjoined)	/* a circuit that met no other in time */	\
	X(drop_circuit_limit)	/* an opening over a limit on circuits */	\
	X(drop_circuit_memory)	/* a TCP packet that came while memory was full */ \
	X(drop_ip_malformed)	/* a device's packet, or one of a kind it refuses */ \
	X(drop_ip_forged)	/* from or to an address that is not its flow's */ \
	X(drop_ip_unasked)	/* to a client, and no answer to anything */	\
	X(drop_ip_policy)	/* refused by this exit's policy */		\
	X(drop_ip_unreachable)	/* no peer or exit can take it */		\
	X(drop_ip_queue)	/* too many wait for a flow */			\
	X(drop_ip_pieces)	/* an IP packet that stayed incomplete */ \
	X(ota_issued)		/* one-time addresses */			\
	X(ota_forwarded)	/* packets, to another router */		\
	X(ota_delivered)	/* packets, to a host */			\
	X(ota_sent)		/* bodies, by a host */				\
	X(ota_received)								\
	X(ota_errors)		/* made by a router, or taken by a host */	\
	X(drop_ota_malformed)							\
	X(drop_ota_clear)	/* a message that would come or go outside ESP */ \
	X(drop_ota_address)	/* no key opens it */				\
	X(drop_ota_expired)							\
	X(drop_ota_foreign)	/* an address that is another AS's, or host's */ \
	X(drop_ota_no_key)	/* none to issue an address with */		\
	X(drop_ota_unreachable)							\
	X(drop_ota_rate)	/* over the limit on errors, or on work for hornetd */ \
	X(drop_ota_pool)	/* a supply with no address to send it to */

#define HORNET_COUNTER_ID(name)	HORNET_STAT_##name,

enum hornet_stat {
	HORNET_COUNTERS(HORNET_COUNTER_ID)
	HORNET_STAT_COUNT
};

#define HORNET_COUNTER_NAME_SIZE	32

extern const char *const hornet_counter_names[HORNET_STAT_COUNT];

/* One for each CPU. */
struct hornet_stats {
	unsigned long count[HORNET_STAT_COUNT];
};

#endif
