// SPDX-License-Identifier: GPL-2.0
/*
 * Gathering packets into batches. A device hands them over one at a time, but
 * a batch shares its waits for memory and its FPU sections. No packet waits for
 * one that has yet to arrive: a full batch goes at once, and the rest go when
 * the softirq has finished polling devices.
 */
#include <linux/interrupt.h>
#include <net/dst.h>

#include "link.h"

/* One for each CPU. */
struct hornet_inbox {
	spinlock_t lock;	/* protects count and skbs */
	unsigned int count;
	struct sk_buff *skbs[HORNET_BATCH];
	struct hornet_links *links;
	struct tasklet_struct tasklet;
};

/* The inbox is emptied first, since sending can bring a packet straight back to it. */
static void drain_and_unlock(struct hornet_inbox *inbox) __releases(&inbox->lock)
{
	struct sk_buff *skbs[HORNET_BATCH];
	unsigned int count = inbox->count;

	memcpy(skbs, inbox->skbs, sizeof(skbs));
	inbox->count = 0;
	spin_unlock(&inbox->lock);

	rcu_read_lock();
	hornet_link_open(inbox->links, skbs, count);
	rcu_read_unlock();
}

static void drain_rest(struct tasklet_struct *tasklet)
{
	struct hornet_inbox *inbox = container_of(tasklet, struct hornet_inbox, tasklet);

	spin_lock(&inbox->lock);
	drain_and_unlock(inbox);
}

void hornet_inbox_add(struct hornet_links *links, struct sk_buff *skb)
{
	struct hornet_inbox *inbox = this_cpu_ptr(links->inboxes);

	/* Only the caller's RCU section keeps these alive. */
	skb_orphan(skb);
	skb_dst_drop(skb);
	skb->dev = NULL;

	spin_lock(&inbox->lock);
	inbox->skbs[inbox->count++] = skb;
	if (inbox->count == HORNET_BATCH) {
		drain_and_unlock(inbox);
		return;
	}
	if (inbox->count == 1)
		tasklet_schedule(&inbox->tasklet);
	spin_unlock(&inbox->lock);
}

int hornet_inboxes_create(struct hornet_links *links)
{
	int cpu;

	links->inboxes = alloc_percpu(struct hornet_inbox);
	if (!links->inboxes)
		return -ENOMEM;
	for_each_possible_cpu(cpu) {
		struct hornet_inbox *inbox = per_cpu_ptr(links->inboxes, cpu);

		spin_lock_init(&inbox->lock);
		inbox->links = links;
		tasklet_setup(&inbox->tasklet, drain_rest);
	}
	return 0;
}

/* An inbox that holds anything has its tasklet scheduled, and tasklet_kill() lets that run. */
void hornet_inboxes_flush(struct hornet_links *links)
{
	int cpu;

	for_each_possible_cpu(cpu)
		tasklet_kill(&per_cpu_ptr(links->inboxes, cpu)->tasklet);
}

void hornet_inboxes_destroy(struct hornet_links *links)
{
	free_percpu(links->inboxes);
}
