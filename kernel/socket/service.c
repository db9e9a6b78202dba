// SPDX-License-Identifier: GPL-2.0
/* The identities of hidden services, which sockets may serve beside the node's own. */
#include "flow.h"

#define MAX_SERVICES	256

struct hornet_service *hornet_service_find(struct hornet_flows *flows, const u8 *identity)
{
	struct hornet_service *service;
	unsigned long id;

	lockdep_assert_held(&flows->lock);
	xa_for_each(&flows->services, id, service)
		if (!memcmp(service->identity, identity, HORNET_ADDR_LEN))
			return service;
	return NULL;
}

int hornet_service_set(struct hornet_flows *flows, struct hornet_service *service)
{
	struct hornet_service *old = hornet_service_find(flows, service->identity);
	int err;

	if (!old) {
		err = xa_alloc(&flows->services, &service->id, service, XA_LIMIT(1, MAX_SERVICES),
			       GFP_KERNEL);
		return err == -EBUSY ? -ENOBUFS : err;
	}
	service->id = old->id;
	xa_store(&flows->services, service->id, service, GFP_KERNEL);
	kfree_rcu(old, rcu);
	return 0;
}

void hornet_service_remove(struct hornet_flows *flows, struct hornet_service *service)
{
	struct hornet_flow *flow;
	unsigned long id;

	xa_for_each(&flows->by_id, id, flow) {
		if (flow->service_id == service->id)
			hornet_flow_end(flow);
		cond_resched();
	}
	xa_erase(&flows->services, service->id);
	kfree_rcu(service, rcu);
}

/* Each acknowledgement carries the next in turn, so a lost one needs no recovery. */
unsigned int hornet_service_note(struct hornet_flow *flow, u8 note[HORNET_NOTE_LEN])
{
	const struct hornet_service *service = xa_load(&flow->flows->services, flow->service_id);

	/* The id is free again once the flow has ended, and a sender may still get here. */
	if (!service || !service->note_count ||
	    memcmp(service->identity, flow->identity, HORNET_ADDR_LEN))
		return 0;
	memcpy(note, service->notes[flow->note_turn++ % service->note_count], HORNET_NOTE_LEN);
	return HORNET_NOTE_LEN;
}
