// SPDX-License-Identifier: GPL-2.0
/* What a destination keeps of a stream between its setup and its circuit. */
#include "stream.h"

#define MAX_TICKETS	4096	/* then the oldest goes */
#define TICKET_TIME	(30 * HZ)

struct ticket {
	struct list_head list;
	u32 id;
	unsigned long ends;
	struct hornet_address address;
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
		      const struct hornet_address *address, const u8 *cookie)
{
	struct ticket *ticket = kzalloc(sizeof(*ticket), GFP_KERNEL);
	int err;

	if (!ticket)
		return -ENOMEM;
	ticket->id = session->id;
	ticket->ends = jiffies + TICKET_TIME;
	ticket->address = *address;
	err = hornet_stream_keys_derive(&ticket->keys, session, cookie);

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

static struct ticket *ticket_take(struct hornet_circuits *circuits, u32 id, bool hidden)
{
	struct ticket *ticket;

	mutex_lock(&circuits->lock);
	ticket = xa_load(&circuits->tickets, id);
	if (ticket && ticket->address.hidden == hidden)
		ticket_remove(circuits, ticket);
	else
		ticket = NULL;
	mutex_unlock(&circuits->lock);
	return ticket;
}

static int arrive(struct hornet_circuit *circuit, enum hornet_direction direction,
		  const struct ticket *ticket)
{
	struct hornet_node *node = circuit->circuits->node;
	int err;

	mutex_lock(&node->flows->lock);
	err = hornet_stream_arrive(circuit, direction, &ticket->address, &ticket->keys);
	mutex_unlock(&node->flows->lock);
	if (err)
		hornet_count(node, HORNET_STAT_drop_socket);
	return err;
}

void hornet_ticket_redeem(struct hornet_circuit *circuit, u32 id)
{
	struct ticket *ticket = ticket_take(circuit->circuits, id, false);

	if (ticket)
		arrive(circuit, HORNET_BACKWARD, ticket);
	else
		hornet_count(circuit->circuits->node, HORNET_STAT_drop_no_session);
	kfree_sensitive(ticket);
}

int hornet_ticket_join(struct hornet_circuits *circuits, const struct hornet_session *session,
		       const u8 *first_hop)
{
	struct ticket *ticket = ticket_take(circuits, session->id, true);
	struct hornet_circuit *circuit;
	int err;

	if (!ticket)
		return -ENOENT;
	/* Strangers cause these, so together they count as a user who is none of the real ones. */
	circuit = hornet_circuit_begin(circuits, INVALID_UID, session, first_hop);
	err = PTR_ERR_OR_ZERO(circuit) ?: arrive(circuit, HORNET_FORWARD, ticket);
	if (!err)
		hornet_circuit_launch(circuit, session);
	if (!IS_ERR(circuit))
		hornet_circuit_start(circuit);
	kfree_sensitive(ticket);
	return err;
}
