// SPDX-License-Identifier: GPL-2.0
/* The identities of hidden services, which sockets may serve beside the node's own. */
#include "flow.h"

#define MAX_SERVICES	256
#define MAX_ECHO_FLOWS	16	/* of each */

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

static struct hornet_service *service_create(struct hornet_flows *flows, const u8 *identity)
{
	struct hornet_service *service = kzalloc(sizeof(*service), GFP_KERNEL);
	int err;

	if (!service)
		return ERR_PTR(-ENOMEM);
	memcpy(service->identity, identity, HORNET_ADDR_LEN);
	hornet_echo_init(flows, &service->echo, MAX_ECHO_FLOWS);
	spin_lock_init(&service->lock);
	err = xa_alloc(&flows->services, &service->id, service, XA_LIMIT(1, MAX_SERVICES),
		       GFP_KERNEL);
	if (!err)
		return service;
	kfree(service);
	return ERR_PTR(err == -EBUSY ? -ENOBUFS : err);
}

int hornet_service_set(struct hornet_flows *flows, const u8 *identity, kuid_t uid,
		       const void *notes, unsigned int note_count)
{
	struct hornet_service *service;

	service = hornet_service_find(flows, identity) ?: service_create(flows, identity);
	if (IS_ERR(service))
		return PTR_ERR(service);
	service->uid = uid;
	spin_lock_bh(&service->lock);
	service->note_count = note_count;
	if (note_count)
		memcpy(service->notes, notes, note_count * HORNET_NOTE_LEN);
	spin_unlock_bh(&service->lock);
	return 0;
}

void hornet_service_remove(struct hornet_flows *flows, struct hornet_service *service)
{
	struct hornet_flow *flow;
	unsigned long id;

	xa_for_each(&flows->by_id, id, flow) {
		if (flow->service == service)
			hornet_flow_end(flow);
		cond_resched();
	}
	xa_erase(&flows->services, service->id);
	kfree_rcu(service, rcu);
}

/* Each ack carries the next in turn, so a lost one needs no recovery. */
unsigned int hornet_service_note(struct hornet_flow *flow, u8 note[HORNET_NOTE_LEN])
{
	struct hornet_service *service = flow->service;
	unsigned int count;

	spin_lock(&service->lock);
	count = service->note_count;
	if (count)
		memcpy(note, service->notes[flow->note_turn++ % count], HORNET_NOTE_LEN);
	spin_unlock(&service->lock);
	return count ? HORNET_NOTE_LEN : 0;
}
