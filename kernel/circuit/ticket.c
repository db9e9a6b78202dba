// SPDX-License-Identifier: GPL-2.0
/* What a destination keeps of a stream between its setup and its circuit. */
#include "stream.h"

#define MAX_TICKETS	4096	/* then the oldest goes */
#define TICKET_TIME	(30 * HZ)

struct ticket {
	struct list_head list;
	u32 id;
	unsigned long ends;
	u16 port;
	struct hornet_stream_keys keys;
};

static void ticket_remove(struct hornet_circuits *circuits, struct ticket *ticket)
{
	xa_erase(&circuits->tickets, ticket->id);
	list_del(&ticket->list);
	circuits->ticket_count--;
}

void hornet_tickets_expire(struct hornet_circuits *circuits)
{
	struct ticket *ticket, *next;

	list_for_each_entry_safe(ticket, next, &circuits->ticket_list, list) {
		if (!circuits->stopped && circuits->ticket_count <= MAX_TICKETS &&
		    time_before(jiffies, ticket->ends))
			break;
		ticket_remove(circuits, ticket);
		kfree_sensitive(ticket);
	}
}

int hornet_ticket_add(struct hornet_circuits *circuits, const struct hornet_session *session,
		      u16 port)
{
	struct ticket *ticket = kzalloc(sizeof(*ticket), GFP_KERNEL);
	int err;

	if (!ticket)
		return -ENOMEM;
	ticket->id = session->id;
	ticket->ends = jiffies + TICKET_TIME;
	ticket->port = port;
	err = hornet_stream_keys_derive(&ticket->keys, session);

	mutex_lock(&circuits->lock);
	err = err ?: xa_insert(&circuits->tickets, ticket->id, ticket, GFP_KERNEL);
	if (!err) {
		list_add_tail(&ticket->list, &circuits->ticket_list);
		circuits->ticket_count++;
		hornet_tickets_expire(circuits);
	}
	mutex_unlock(&circuits->lock);

	if (err)
		kfree_sensitive(ticket);
	return err == -EBUSY ? -EEXIST : err;
}

void hornet_ticket_redeem(struct hornet_circuit *circuit, u32 id)
{
	struct hornet_circuits *circuits = circuit->circuits;
	struct ticket *ticket;

	mutex_lock(&circuits->lock);
	ticket = xa_load(&circuits->tickets, id);
	if (ticket)
		ticket_remove(circuits, ticket);
	mutex_unlock(&circuits->lock);
	if (!ticket) {
		hornet_count(circuits->node, HORNET_STAT_drop_no_session);
		return;
	}

	mutex_lock(&circuits->node->flows->lock);
	if (hornet_stream_arrive(circuit, HORNET_BACKWARD, ticket->port, &ticket->keys))
		hornet_count(circuits->node, HORNET_STAT_drop_socket);
	mutex_unlock(&circuits->node->flows->lock);
	kfree_sensitive(ticket);
}
