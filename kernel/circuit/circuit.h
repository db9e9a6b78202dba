/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Circuits. Each joins two legs, and has a work item that moves bodies from one
 * to the other as far as that has room. A leg is a dedicated TCP connection, a
 * channel of a shared one, a stream socket, or the joint to another circuit. So
 * the engine queues nothing, and a reader that stops fills one leg after another,
 * back to the writer.
 *
 * Locks, outermost first:
 *
 *   hornet_circuit.lock   its legs; only its own work waits for it
 *   hornet_flows.lock	   connecting, listening and accepting
 *   hornet_circuits.lock  the existence of circuits, neighbours and connections
 *   hornet_shared.lock	   the channels of a connection
 *   junction.lock	   what passes between two circuits; nothing nests in it
 *   hornet_stream.lock	   a stream; never held while user memory is touched
 */
#ifndef HORNET_CIRCUIT_H
#define HORNET_CIRCUIT_H

#include <linux/mempool.h>
#include <linux/sizes.h>

#include "relay/relay.h"
#include "socket/flow.h"
#include "wire/circuit.h"

#define HORNET_BODY_LEN		((unsigned int)sizeof(struct hornet_body))

/* What a work item handles at a time, and how often it does so before others get a turn. */
#define HORNET_SCRATCH_LEN	SZ_32K
#define HORNET_ROUNDS		4

/* That a connection has to be made, and to say whose it is. */
#define HORNET_CALL_TIME	(10 * HZ)

struct hornet_leg;
struct hornet_listener;
struct hornet_tcp;

/* What a leg holds, in bytes. */
struct hornet_load {
	unsigned int unread;	/* on the way to the circuit */
	unsigned int unsent;	/* from the circuit, and not yet known to have left */
	unsigned int memory;
	bool complete;		/* nothing will be added to what is unread */
};

/* All run under the circuit's lock, and all but measure may sleep. */
struct hornet_leg_ops {
	enum hornet_transport transport;
	/* Do what is due. An error aborts the circuit, here and below. */
	int (*check)(struct hornet_leg *leg);
	/* Up to @count bodies, which may be none, or -ESHUTDOWN after an orderly close. */
	int (*read)(struct hornet_leg *leg, struct hornet_body *bodies, unsigned int count);
	/* How many bodies it takes now. After zero, it kicks the circuit when that changes. */
	unsigned int (*room)(struct hornet_leg *leg);
	int (*write)(struct hornet_leg *leg, struct hornet_body *bodies, unsigned int count);
	/* It takes no lock. */
	void (*measure)(struct hornet_leg *leg, struct hornet_load *load);
	/* Close in order. It is called until it returns true, and kicks the circuit for that. */
	bool (*shutdown)(struct hornet_leg *leg);
	/* Abort, unless it is shut down. Afterwards it does not touch the circuit. */
	void (*release)(struct hornet_leg *leg);
};

struct hornet_leg {
	const struct hornet_leg_ops *ops;
	struct hornet_circuit *circuit;
	enum hornet_direction direction;	/* of the bodies that are read from it */
};

/* When the bytes that wait in one direction came: those up to each end, at about its time. */
struct hornet_backlog {
	unsigned int count;
	struct {
		s64 end;
		unsigned long at;
	} marks[8];
};

/* What a neighbour answers for, or a local user who connects. */
struct hornet_account {
	atomic_long_t memory;		/* of its circuits, on both their sides */
	atomic_t lingering;		/* channels that have outlived their circuits */

	/* hornet_circuits.lock */
	unsigned int counts[2];		/* of the circuits that have it on each side */
	long excess;			/* of memory, while circuits are being evicted */
};

/* One side of a circuit, and the direction that starts there. */
struct hornet_side {
	struct hornet_leg *leg;		/* none once it has closed */
	struct hornet_neighbour *neighbour;	/* none for a socket; constant */
	struct hornet_account *account;	/* none for a destination's socket; constant */
	enum hornet_transport transport;	/* constant */
	atomic_t memory;
	bool lost;			/* its neighbour is */
	u64 bodies;			/* passed on */
	s64 departed;			/* bytes that have left the other side */
	time64_t progress;		/* the uptime at which a close was last not stuck */
	struct hornet_backlog backlog;
};

/* What the ends of a circuit know of it. */
struct hornet_ending {
	kuid_t payer;
	bool serving;
	u16 port;
	u8 identity[HORNET_ADDR_LEN];
	struct hornet_relays path;
};

/* How a circuit keeps to the node's bandwidth. */
struct hornet_pace {
	struct delayed_work timer;
	unsigned int pause;		/* jiffies, that the timer was last set for */
	bool moved;			/* bodies have passed since then */
	struct hornet_usage usage[2];	/* by enum hornet_direction; hornet_bandwidth.lock */
};

struct hornet_circuit {
	struct hornet_circuits *circuits;
	u32 id;
	struct list_head list;		/* hornet_circuits.lock */
	struct work_struct work;
	time64_t born;
	kuid_t user;			/* who connected, at a source */
	struct hornet_ending *ending;	/* or NULL */
	bool started;			/* until then, all of it belongs to its maker */
	bool abort;			/* a request, by anyone */
	unsigned long oldest;		/* jiffies, of its oldest queued body; no lock to read */
	unsigned long rank;		/* hornet_circuits.lock; a steady copy, to sort by */

	struct mutex lock;		/* protects the rest */
	bool closing;
	struct hornet_side sides[2];	/* by enum hornet_direction */
	struct hornet_pace pace;

	bool source;			/* it undoes every hop's layer, and adds none */
	unsigned int layer_count;
	struct hornet_hctr2_key layers[];	/* first hop first */
};

/* The other end of a link, while it has circuits or connections. */
struct hornet_neighbour {
	u32 link_id;
	u8 node_id[HORNET_NODE_ID_LEN];
	atomic_t users;			/* taken under hornet_circuits.lock; the tick frees it */
	atomic_t dedicated;
	struct hornet_account account;
	struct hornet_share openings;
	bool lost;			/* its link has been down for too long; no lock to read */

	/* hornet_circuits.lock */
	struct list_head connections;	/* shared ones, oldest first */
	unsigned long up_at;
};

/* A neighbour that gets dedicated connections. Constant, and freed by RCU. */
struct hornet_peer {
	struct rhash_head by_node_id, by_address;
	u32 id;
	u8 node_id[HORNET_NODE_ID_LEN];
	struct in6_addr address;	/* mapped, for IPv4 */
	union hornet_sockaddr endpoint;
	atomic_t users;			/* taken under hornet_circuits.lock */
	bool closed;			/* its connections must end; written under that lock */
	struct rcu_head rcu;
};

/* Changes need hornet_net.lock. */
struct hornet_peers {
	struct xarray by_id;
	struct rhashtable by_node_id, by_address;
};

/* It lasts as long as the node's memory does, since sockets may outlive a stop. */
struct hornet_circuits {
	struct hornet_node *node;
	struct hornet_peers peers;
	struct hornet_listener *shared_listener, *dedicated_listener;	/* hornet_net.lock */
	struct hornet_budget openings;
	struct hornet_seen seen;	/* hornet_keys.lock */

	atomic_long_t memory, peak;
	atomic_t lingering;		/* of all accounts */
	atomic_t relieved;		/* memory is no longer full, and nobody has been told */
	struct work_struct evict;

	struct mutex lock;		/* protects the rest */
	bool stopped;
	bool dedicating;		/* there is a circuit port, and so a guard */
	struct xarray by_id, neighbours;
	struct xarray users;		/* accounts, by uid */
	struct list_head list;
	unsigned int count, connection_count;
	u32 next_id;
	struct xarray tickets;		/* by session id */
	struct list_head ticket_list;	/* oldest first */
	unsigned int ticket_count;
	struct rhashtable junctions;	/* that wait for a second circuit, by cookie */
};

extern struct workqueue_struct *hornet_circuit_wq;
extern mempool_t *hornet_scratch;

/* In any context, while the caller keeps the circuit or one of its legs from going. */
static inline void hornet_circuit_kick(struct hornet_circuit *circuit)
{
	queue_work(hornet_circuit_wq, &circuit->work);
}

static inline void hornet_circuit_abort(struct hornet_circuit *circuit)
{
	WRITE_ONCE(circuit->abort, true);
	hornet_circuit_kick(circuit);
}

static inline bool hornet_circuit_started(const struct hornet_circuit *circuit)
{
	/* Pairs with hornet_circuit_start(). */
	return smp_load_acquire(&circuit->started);
}

/* table.c */
int hornet_circuits_init(void);
void hornet_circuits_exit(void);
int hornet_circuits_create(struct hornet_node *node);
/* Abort everything, and wait for it. */
void hornet_circuits_stop(struct hornet_node *node);
void hornet_circuits_destroy(struct hornet_node *node);
void hornet_circuits_tick(struct hornet_node *node);
/* With hornet_circuits.lock held. */
void hornet_circuits_kick(struct hornet_circuits *circuits);
/*
 * A circuit from @previous or, without that, from a socket of @user, to @next or
 * to a socket. It has a layer for each key. -ENOBUFS at a limit. It must then be
 * started, even without legs.
 */
struct hornet_circuit *hornet_circuit_create(struct hornet_circuits *circuits,
					     struct hornet_neighbour *previous, kuid_t user,
					     struct hornet_neighbour *next,
					     const struct hornet_layers *layers);
void hornet_circuit_destroy(struct hornet_circuit *circuit);

/* engine.c */
/* Under whatever lock keeps @leg's own events from using its circuit. */
void hornet_circuit_attach(struct hornet_circuit *circuit, enum hornet_direction direction,
			   struct hornet_leg *leg);
/* One that lacks a leg is aborted. */
void hornet_circuit_start(struct hornet_circuit *circuit);
void hornet_circuit_work(struct work_struct *work);

/* memory.c */
/* In any context. Set the memory that one side of a circuit holds. */
void hornet_circuit_charge(struct hornet_circuit *circuit, enum hornet_direction direction,
			   unsigned int memory);
/* With the circuit's lock held. Bring its memory and its ages up to date. */
void hornet_circuit_measure(struct hornet_circuit *circuit);
unsigned int hornet_circuit_memory(const struct hornet_circuit *circuit);
/* Windows should shrink. */
bool hornet_memory_tight(const struct hornet_circuits *circuits);
/* Nothing more may come in, until evictions have made room. */
bool hornet_memory_full(const struct hornet_circuits *circuits);
void hornet_evict_work(struct work_struct *work);

/* pace.c */
void hornet_pace_init(struct hornet_circuit *circuit);
/*
 * With the circuit's lock held, and a limit set. How many of @count bodies it may
 * read from one side. After zero, it is kicked when it should ask again.
 */
unsigned int hornet_pace_room(struct hornet_circuit *circuit, enum hornet_direction direction,
			      unsigned int count);
void hornet_pace_charge(struct hornet_circuit *circuit, enum hornet_direction direction,
			unsigned int count);

/* neighbour.c */
/* NULL if there is no such link, or no memory. */
struct hornet_neighbour *hornet_neighbour_get(struct hornet_circuits *circuits, u32 link_id);
struct hornet_neighbour *hornet_neighbour_named(struct hornet_circuits *circuits,
						const u8 *node_id);
void hornet_neighbour_put(struct hornet_neighbour *neighbour);
/* With hornet_circuits.lock held. */
void hornet_neighbours_tick(struct hornet_circuits *circuits);
/* Likewise. Kick every shared connection. */
void hornet_neighbours_kick(struct hornet_circuits *circuits);

/* open.c */
/*
 * Take a hop's step on an opening from @previous. Unless it is refused, and the
 * result NULL, the caller attaches its leg and starts the circuit.
 */
struct hornet_circuit *hornet_circuit_open(struct hornet_circuits *circuits,
					   struct hornet_neighbour *previous,
					   struct hornet_opening *opening);
/* Give a new circuit its leg toward the next neighbour, if that can be done. */
void hornet_circuit_extend(struct hornet_circuit *circuit, const struct hornet_opening *opening);

/* peer.c */
int hornet_peers_init(struct hornet_peers *peers);
void hornet_peers_destroy(struct hornet_peers *peers);
/* With hornet_net.lock held. These wait for the connections that they end. */
int hornet_peer_set(struct hornet_circuits *circuits, const u8 *node_id,
		    const union hornet_sockaddr *endpoint);
int hornet_peer_delete(struct hornet_circuits *circuits, const u8 *node_id);
void hornet_peers_disconnect(struct hornet_circuits *circuits);
/* By node id or, without one, by address. NULL if it may have no connection. */
struct hornet_peer *hornet_peer_get(struct hornet_circuits *circuits, const u8 *node_id,
				    const struct in6_addr *address);
void hornet_peer_put(struct hornet_peer *peer);
/* Under RCU. */
struct hornet_peer *hornet_peer_at(struct hornet_peers *peers, const struct in6_addr *address);

/* guard.c */
struct hornet_guard *hornet_guard_create(struct hornet_circuits *circuits, u16 port);
void hornet_guard_destroy(struct hornet_guard *guard);

/* listener.c. With hornet_net.lock held. */
/* Listen as @settings say, on the addresses of the node's UDP port. With NULL, stop. */
int hornet_listeners_set(struct hornet_node *node, const struct hornet_settings *settings,
			 struct netlink_ext_ack *extack);

/* dedicated.c */
/* It takes the reference to @peer. */
void hornet_dedicated_call(struct hornet_circuit *circuit, struct hornet_peer *peer,
			   const struct hornet_opening *opening);
/* It takes @tcp, whose first message is @opening. */
void hornet_dedicated_answer(struct hornet_circuits *circuits, struct hornet_tcp *tcp,
			     void *opening);

/* shared.c */
void hornet_shared_extend(struct hornet_circuit *circuit, const struct hornet_opening *opening);
/* It takes @tcp, whose first message is @hello. */
void hornet_shared_answer(struct hornet_circuits *circuits, struct hornet_tcp *tcp, void *hello);
/* With hornet_circuits.lock held. Have each of its connections see to what is due. */
void hornet_shared_kick_all(struct hornet_neighbour *neighbour);

/* joint.c */
int hornet_junctions_init(struct rhashtable *junctions);
/* Give a new circuit the leg by which it will meet another. */
void hornet_joint_attach(struct hornet_circuit *circuit);

/* ticket.c */
/* Give a new circuit its socket's leg, if a ticket has that id. */
void hornet_ticket_redeem(struct hornet_circuit *circuit, u32 id);
/* With hornet_circuits.lock held. */
void hornet_tickets_expire(struct hornet_circuits *circuits);

#endif
