/* SPDX-License-Identifier: GPL-2.0 */
/* Flows and their sessions: what a source and a destination keep. */
#ifndef HORNET_FLOW_H
#define HORNET_FLOW_H

#include "link/link.h"
#include "order.h"
#include "spray.h"
#include "wire/rendezvous.h"

#define HORNET_MAX_SESSIONS		4	/* of one flow, unless it is sprayed */
#define HORNET_RENEW_SECONDS		45	/* before a session's expiry */

/* Bodies that a listener may queue for one-time addresses before its sender must wait. */
#define HORNET_BACKLOG			256

/* Unanswered path bodies after which a session counts as dead. */
#define HORNET_MAX_UNANSWERED		4

struct hornet_flow;
struct hornet_sink;

struct hornet_sink_ops {
	/* Its flows get circuits, and no sessions or messages. */
	bool stream;
	/* Its flows carry IP packets. */
	bool packets;
	/* A whole message. With softirqs off and under RCU; it takes the skb. */
	void (*deliver)(struct hornet_sink *sink, struct hornet_flow *flow, struct sk_buff *skb);
	/* An outgoing flow has failed, or the node has stopped. With hornet_flows.lock held. */
	void (*fail)(struct hornet_sink *sink, enum hornet_reason reason);

	/* Optional, and with hornet_flows.lock held. A new incoming flow; an error ends it. */
	int (*join)(struct hornet_sink *sink, struct hornet_flow *flow);
	/* A flow is no longer the sink's. It has a failure if that is why. */
	void (*leave)(struct hornet_sink *sink, struct hornet_flow *flow);
	/* An outgoing flow can send. */
	void (*ready)(struct hornet_sink *sink, struct hornet_flow *flow);

	/* Optional, with softirqs off and under RCU. An error that does not end the flow. */
	void (*warn)(struct hornet_sink *sink, enum hornet_reason reason);
};

/* Where flows deliver. Protected by hornet_flows.lock, and freed by RCU. */
struct hornet_sink {
	const struct hornet_sink_ops *ops;
	u64 id;
	kuid_t uid;
	kuid_t payer;		/* whose limits its flows count toward */
	struct list_head flows;
	unsigned int outgoing, incoming, max_incoming;
};

/* Relays, by identity. */
struct hornet_relays {
	unsigned int count;
	u8 identities[HORNET_MAX_RELAYS][HORNET_ADDR_LEN];
};

/* What a socket asks of its paths. */
struct hornet_wishes {
	u8 length;		/* zero for the default */
	u8 paths;		/* HORNET_PATHS_* */
	struct hornet_relays path;
	bool ota;		/* HORNET_PROTO_OTA, which takes the rest instead */
	bool per_flow, padded, certified;
};

/* What names an incoming flow, and must be the same whenever it is named. */
struct hornet_caller {
	const u8 *token, *identity;
	u16 port;
	bool hidden, packets, sprayed, core, local, ota, certified;
};

/* What only the maker of a path has: a source, or either end of a hidden session. */
struct hornet_source {
	struct hornet_ahdr backward_ahdr;	/* if hidden, the other end's inner AHDR */
	struct hornet_layers forward, backward;
	struct hornet_relays forward_path, backward_path;
	u8 point[HORNET_ADDR_LEN];		/* at a hidden session's source */
};

/* Constant, but for what says otherwise. Freed by RCU. */
struct hornet_session {
	u32 id, link_id, expiry;
	unsigned int payload_len;
	time64_t ends;		/* an uptime, in case the clock steps back */
	struct hornet_flow *flow;
	struct list_head list;	/* as the flow's sessions */
	u8 tx_key[HORNET_KEY_LEN], rx_key[HORNET_KEY_LEN];
	struct hornet_ahdr ahdr;	/* a destination's is set when it is confirmed */
	/* A source's layers, if it has them prepared. */
	struct hornet_hctr2_key *forward_keys, *backward_keys;

	/* It passes through a rendezvous point, and receives through a tunnel. */
	bool hidden;
	u32 tunnel_id;
	u8 tx_handle[HORNET_HANDLE_LEN], rx_handle[HORNET_HANDLE_LEN];
	struct rhash_head by_handle;

	/* The flow's lock */
	bool removed;
	bool confirmed;		/* the destination has the way back */
	bool sent_data;		/* since the last path body */
	unsigned int unanswered;
	unsigned long asked_at;
	u32 damaged, far_damaged;
	u64 rx_cells, tx_cells;
	struct hornet_spray spray;

	struct rcu_head rcu;
	struct hornet_source source[];	/* one, at a source or if hidden */
};

/* Constant, but for what says otherwise. Freed by RCU. */
struct hornet_tunnel {
	u32 expiry;
	time64_t ends;		/* an uptime, in case the clock steps back */
	struct hornet_layers backward;
	u8 gamma[HORNET_TAG_LEN];	/* of its inner AHDR, if that is published */
	u8 echo[HORNET_HANDLE_LEN];	/* the handle of what its owner sends to itself */
	u8 work_bits;			/* no lock */
	struct hornet_share shares[2];	/* for introductions, and for echoes */
	struct rcu_head rcu;
};

/* Changes need hornet_flows.lock. */
struct hornet_tunnels {
	struct xarray by_id;
	unsigned int count;
	struct rhashtable handles;	/* hidden sessions, by the one that they receive */
	struct hornet_budget introductions;
};

/* Protected by hornet_flows.lock. Freed by RCU, after its flows have ended. */
struct hornet_service {
	u32 id;
	u8 identity[HORNET_ADDR_LEN];
	kuid_t uid;		/* who may serve it, besides those who may serve the node's */
	/* Its own, or pinging one identity would evict another's flows, and so link the two. */
	struct hornet_sink echo;
	struct rcu_head rcu;

	spinlock_t lock;	/* protects the rest; nests inside a flow's lock */
	unsigned int note_count;
	u8 notes[HORNET_MAX_NOTES][HORNET_NOTE_LEN];
};

/* An outgoing flow is found by its sink and destination, an incoming one by its handle alone. */
struct hornet_flow_key {
	u64 sink_id;
	struct sockaddr_hornet peer;
};

/* Constant, but for what says otherwise. Freed by RCU. */
struct hornet_flow {
	struct hornet_flows *flows;
	struct rhash_head by_key;
	struct hornet_flow_key key;
	u32 id;
	bool source, stream, packets;
	bool sprayed;		/* its cells take many paths, and are put back in order */
	bool ota;
	void *carried;		/* then, unless it is local, the carrier's own state */
	bool local;		/* it never leaves this node, and has a twin instead of sessions */
	kuid_t uid, payer;
	u16 port;
	u8 identity[HORNET_ADDR_LEN];	/* the destination's, as is the port */
	u8 token[HORNET_TOKEN_LEN];
	struct hornet_service *service;	/* at a hidden service */
	struct hornet_wishes wishes;	/* at a destination, only those for HORNET_PROTO_OTA */
	unsigned long used;		/* jiffies, of its last message; no lock */

	/* hornet_flows.lock */
	struct hornet_sink __rcu *sink;	/* none once its socket has closed */
	struct hornet_flow __rcu *twin;
	void __rcu *owner;		/* for the sink's own use */
	enum hornet_reason failure;
	struct list_head of_sink, of_widows;
	struct list_head sessions;	/* oldest first; changes need the flow's lock too */
	unsigned int session_count;
	bool pinned;			/* its socket is connected, so it is never idle */
	bool stalled;
	bool slow;			/* its carrier has long been stalled; no lock to read */
	bool hidden;			/* its sessions are */
	bool opening;			/* a stream's circuit is on its way */
	struct hornet_relays tried;	/* by the last such */
	bool growing;			/* its pool's next session has been asked for */
	unsigned long stalled_at, daemon_seen, ask_after, used_seen;
	time64_t needed;		/* the uptime until which it was, or will be, in use */

	struct list_head pending;	/* hornet_flows.pending_lock */

	spinlock_t lock;		/* protects the rest */
	struct hornet_core *core;	/* instead of sessions; set once, under both locks */
	struct hornet_session *active;	/* a source's changes only under both locks */
	struct sk_buff_head queue;	/* messages that wait for a session */
	bool ended, flushing;
	bool closed;			/* by the destination */
	bool lost_data;			/* which had not received all that was sent */
	u8 warnings;			/* errors from the network, since the peer was last heard */
	enum hornet_reason warning;	/* the latest */
	u64 tx_next, tx_data_next;
	unsigned int cuts;		/* bodies taken from the queue since the last tick */
	struct list_head partials;	/* oldest first */
	unsigned int partial_count;
	u64 rx_next;
	u64 rx_ring[128];
	struct hornet_order order;
	u8 (*notes)[HORNET_NOTE_LEN];	/* the latest that a hidden service has sent */
	unsigned int note_turn;		/* how many have been sent, or received */

	struct rcu_head rcu;
};

enum hornet_carriage {
	HORNET_CARRIAGE_NEW,
	HORNET_CARRIAGE_UP,
	HORNET_CARRIAGE_SILENT,
};

/* What carries a flow that has no sessions, and takes its queue a body at a time. */
struct hornet_carrier_ops {
	/* With hornet_flows.lock held. The first sets flow->carried, which the flow frees. */
	int (*start)(struct hornet_flow *flow);
	void (*stop)(struct hornet_flow *flow);
	void (*tick)(struct hornet_flow *flow);
	/* Under RCU or that lock. */
	void (*flush)(struct hornet_flow *flow);
	/* With the flow's lock held. */
	enum hornet_carriage (*state)(const struct hornet_flow *flow);
};

struct hornet_flow_ops {
	/* Ask for a session. False if there is no daemon. */
	bool (*request)(struct hornet_node *node, struct hornet_flow *flow,
			enum hornet_cause cause);
	void (*failed)(struct hornet_node *node, struct hornet_flow *flow,
		       enum hornet_reason reason);
	void (*session)(struct hornet_node *node, struct hornet_session *session);
	bool (*reply)(struct hornet_node *node, u32 id, const struct hornet_setup_cell *cell);
	/* With softirqs off. A message for the daemon has come through a tunnel. */
	bool (*introduction)(struct hornet_node *node, u32 tunnel,
			     const struct hornet_inner *inner);
	/* The sink that serves @port, or NULL. @hash chooses among equals. */
	struct hornet_sink *(*listener)(struct hornet_node *node, const u8 *service, u16 port,
					bool ota, u32 hash);
	/* Likewise, for IP packets to an identity of either kind. */
	struct hornet_sink *(*device)(struct hornet_node *node, const u8 *identity, u16 port);
	const struct hornet_carrier_ops *ota;
};

/* The replies that this node's setups wait for. */
struct hornet_replies {
	struct mutex lock;	/* protects the rest */
	struct rhashtable by_prefix;
	struct list_head by_age;
	unsigned int count;
};

struct hornet_flows {
	struct hornet_node *node;
	const struct hornet_flow_ops *ops;
	u8 handle_secret[32];

	struct mutex lock;	/* protects changes to the tables, and their counts */
	struct xarray by_id, sessions, services;
	struct rhashtable by_key;
	struct xarray per_user;	/* outgoing flows, by uid */
	struct list_head widows;	/* local flows whose source has ended, oldest first */
	unsigned int count, incoming_count, widow_count, session_count;
	unsigned int prepared_count;	/* sessions with forward_keys */
	u32 next_id;
	struct hornet_sink echo;

	spinlock_t pending_lock;	/* protects pending; nests inside a flow's lock */
	struct list_head pending;	/* flows that have work for process context */
	struct work_struct work;

	atomic_t last_session_id;
	atomic64_t last_sink_id;
	atomic_t loose_bytes;	/* queued, and charged to no socket */
	atomic_t partial_bytes;	/* in messages that are not yet whole */
	atomic_t order_bytes;	/* in cells that wait for those before them */
	struct delayed_work squeeze;
	struct hornet_budget requests;
	struct hornet_share request_shares[32];	/* by a hash of the payer */
	struct hornet_replies replies;
	struct hornet_tunnels tunnels;

	struct rhashtable awaited;	/* Core replies; each changes under its flow's lock */
	atomic_t source_items, destination_items;
	atomic_t pooled;		/* one-time addresses */
	wait_queue_head_t room;		/* for senders whose flow is backed up */
};

/* With the flow's lock held. */
static inline bool hornet_session_answers(const struct hornet_session *session)
{
	return session->unanswered <= HORNET_MAX_UNANSWERED;
}

static inline bool hornet_session_is_due(const struct hornet_session *session, u32 now)
{
	return session->expiry - now <= HORNET_RENEW_SECONDS;
}

/* With the flow's lock held. A session that messages can go on now, or NULL. */
static inline struct hornet_session *hornet_flow_usable(const struct hornet_flow *flow)
{
	struct hornet_session *session = flow->active;

	if (flow->sprayed)
		return hornet_spray_any(flow);
	return session && hornet_session_answers(session) ? session : NULL;
}

/* With the flow's lock held. For one that is carried. */
static inline enum hornet_carriage hornet_flow_carriage(const struct hornet_flow *flow)
{
	return flow->flows->ops->ota->state(flow);
}

/* Add @skb to a count of bytes, unless that would pass @limit. */
static inline bool hornet_charge(atomic_t *bytes, const struct sk_buff *skb, int limit)
{
	if (atomic_add_return(skb->truesize, bytes) <= limit)
		return true;
	atomic_sub(skb->truesize, bytes);
	return false;
}

/* Before a cell joins a count of bytes. Only while that is small may it be spared the copy. */
static inline void hornet_cell_keep(const atomic_t *bytes, struct sk_buff *skb)
{
	if (unlikely(atomic_read(bytes) > SZ_512K))
		hornet_cell_unpin(skb);
}

/* flow.c */
int hornet_flows_create(struct hornet_node *node, const struct hornet_flow_ops *ops);
void hornet_flows_stop(struct hornet_node *node);
void hornet_flows_destroy(struct hornet_node *node);
bool hornet_is_own(struct hornet_node *node, const u8 *identity);
/* For the calling user. */
void hornet_sink_init(struct hornet_flows *flows, struct hornet_sink *sink,
		      const struct hornet_sink_ops *ops);
/* One that answers on port 0. */
void hornet_echo_init(struct hornet_flows *flows, struct hornet_sink *sink, unsigned int max_flows);
/* Under RCU or hornet_flows.lock. */
struct hornet_flow *hornet_flow_find(struct hornet_flows *flows, const struct hornet_sink *sink,
				     const struct sockaddr_hornet *peer);
/* The rest need hornet_flows.lock. */
struct hornet_flow *hornet_flow_open(struct hornet_flows *flows, struct hornet_sink *sink,
				     const struct sockaddr_hornet *peer,
				     const struct hornet_wishes *wishes);
/* The incoming flow that @caller names, which is made if need be. */
struct hornet_flow *hornet_flow_accept(struct hornet_flows *flows,
				       const struct hornet_caller *caller);
/* Tell the sink that an outgoing flow can send. */
void hornet_flow_ready(struct hornet_flow *flow);
/* Take a flow from its sink. It ends once its queue has been sent. */
void hornet_flow_detach(struct hornet_flow *flow);
void hornet_flow_end(struct hornet_flow *flow);
void hornet_flow_fail(struct hornet_flow *flow, enum hornet_reason reason);

/* session.c */
struct hornet_session *hornet_session_alloc(bool source, bool hidden);
u32 hornet_session_id(struct hornet_node *node);
/* With hornet_flows.lock held. It takes @session on success. */
int hornet_session_add(struct hornet_flow *flow, struct hornet_session *session,
		       const u8 *first_hop, bool known);
void hornet_session_remove(struct hornet_session *session);

/* layers.c */
/* With hornet_flows.lock held, before a cell can find @session. It works without, too. */
void hornet_layers_prepare(struct hornet_session *session);
/* As hornet_body_unlayer(), and faster if @prepared is not NULL. */
void hornet_layers_undo(const struct hornet_crypto *crypto, const struct hornet_layers *layers,
			const struct hornet_hctr2_key *prepared, struct hornet_body *body);

/* upkeep.c */
void hornet_flows_tick(struct hornet_node *node);
void hornet_flows_work(struct work_struct *work);
/* Jiffies from one path body to the next. */
unsigned long hornet_path_interval(unsigned int unanswered, bool busy);
/* With the flow's lock held. */
void hornet_flow_defer(struct hornet_flow *flow);
/* With hornet_flows.lock held: do now what was deferred. This may end @flow. */
void hornet_flow_settle(struct hornet_flow *flow);
/* With hornet_flows.lock held: ask for a pool's next session, if it needs one. */
void hornet_flow_grow(struct hornet_flow *flow);
/* With hornet_flows.lock held: hornetd has no session for @flow. */
void hornet_flow_refuse(struct hornet_flow *flow, enum hornet_reason reason);

/* transmit.c */
/* Under RCU or hornet_flows.lock. It takes the skb, unless the flow has ended or is closed. */
bool hornet_flow_send(struct hornet_flow *flow, struct sk_buff *skb);
/* Likewise. The longest message that takes one cell, or zero while a source cannot send. */
unsigned int hornet_flow_room(struct hornet_flow *flow);
/* Likewise. A body that is no data. */
void hornet_session_send(struct hornet_session *session, enum hornet_body_type type,
			 const void *data, unsigned int len);
/* With the flow's lock held. Take the next cell's worth of the first queued message. */
void hornet_flow_cut(struct hornet_flow *flow, struct hornet_head *head, u8 *data,
		     unsigned int payload_len);
/* Likewise. How many times that could be done, counted up to @limit. */
unsigned int hornet_flow_backlog(struct hornet_flow *flow, unsigned int payload_len,
				 unsigned int limit);
/* Under RCU. Whether a sender must wait for an incoming flow's addresses. */
bool hornet_flow_is_backed_up(struct hornet_flow *flow);
/* Likewise. Its carrier has sent what it could. */
void hornet_flow_drained(struct hornet_flow *flow);
/* With hornet_flows.lock held. */
void hornet_session_send_path(struct hornet_session *session);
void hornet_flow_flush(struct hornet_flow *flow);
void hornet_flow_purge(struct hornet_flow *flow);
void hornet_flow_loosen(struct hornet_flow *flow);

/* receive.c. With softirqs off and under RCU. */
void hornet_session_deliver(struct hornet_node *node, u32 id, struct sk_buff *skb);
void hornet_flow_deliver(struct hornet_flow *flow, struct sk_buff *skb);
/* The rest need the flow's lock. Act on a data or close body, and unlock. It takes the cell. */
void hornet_flow_consume(struct hornet_flow *flow, struct sk_buff *skb, unsigned int payload_len)
	__releases(&flow->lock);
/* Whether @seq is new. */
bool hornet_flow_window(struct hornet_flow *flow, u64 seq);
/* The other end counts from @first, and what it sent before is void. */
void hornet_flow_restart(struct hornet_flow *flow, u64 first);
/* The destination has closed the flow. */
void hornet_flow_closed(struct hornet_flow *flow, bool lost_data);

/* reassembly.c */
/* With the flow's lock held. It takes the cell, and moves those of a complete message to @cells. */
void hornet_reassemble(struct hornet_flow *flow, struct sk_buff *skb, struct sk_buff_head *cells);
/* Likewise. Give up the messages that have waited @age jiffies or more. */
void hornet_reassembly_expire(struct hornet_flow *flow, unsigned long age);
void hornet_reassembly_squeeze(struct work_struct *work);
/* One message from its cells, which are freed. */
struct sk_buff *hornet_message_build(struct sk_buff_head *cells, unsigned int payload_len);
/* How much of a message of @len bytes goes in pages. */
unsigned int hornet_message_paged(unsigned int len);

/* tunnel.c */
int hornet_tunnels_init(struct hornet_tunnels *tunnels);
void hornet_tunnels_destroy(struct hornet_tunnels *tunnels);
/*
 * With softirqs off and under RCU. Undo the layers of tunnel @id, whose session
 * is @own at a client. Returns the session that @skb is for, or takes it.
 */
struct hornet_session *hornet_tunnel_receive(struct hornet_flows *flows, u32 id,
					     struct hornet_session *own, struct sk_buff *skb);
/* The rest need hornet_flows.lock. It takes @tunnel on success. */
int hornet_tunnel_add(struct hornet_flows *flows, u32 id, struct hornet_tunnel *tunnel);
bool hornet_tunnel_remove(struct hornet_flows *flows, u32 id);
void hornet_tunnels_expire(struct hornet_flows *flows, bool all);
int hornet_handle_add(struct hornet_flows *flows, struct hornet_session *session);
void hornet_handle_remove(struct hornet_flows *flows, struct hornet_session *session);

/* service.c */
/* Under RCU and the flow's lock. Returns the length of the note for its source, or zero. */
unsigned int hornet_service_note(struct hornet_flow *flow, u8 note[HORNET_NOTE_LEN]);
/* The rest need hornet_flows.lock. */
struct hornet_service *hornet_service_find(struct hornet_flows *flows, const u8 *identity);
/* Add a service, or change it. */
int hornet_service_set(struct hornet_flows *flows, const u8 *identity, kuid_t uid,
		       const void *notes, unsigned int note_count);
/* Its flows end. Its sockets stay bound. */
void hornet_service_remove(struct hornet_flows *flows, struct hornet_service *service);

/* reply.c */
int hornet_replies_init(struct hornet_replies *replies);
void hornet_replies_destroy(struct hornet_replies *replies);
void hornet_replies_expire(struct hornet_replies *replies, bool all);
int hornet_reply_expect(struct hornet_replies *replies, const void *prefix, u32 id);
bool hornet_reply_claim(struct hornet_node *node, const struct hornet_setup_cell *cell);

#endif
