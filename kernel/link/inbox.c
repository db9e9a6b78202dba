// SPDX-License-Identifier: GPL-2.0
/*
 * Gathering packets into batches. A device hands them over one at a time, but
 * a batch shares its waits for memory and its FPU sections. No packet waits for
 * one that has yet to arrive: a full batch goes at once, and the rest go when
 * the softirq has finished polling devices.
 *
 * A device gives all of a link's packets to one CPU. Those of lane k go on to the
 * k-th CPU after that, so a link with several lanes can use several.
 */
#include <linux/interrupt.h>

#include "link.h"

#define MAX_STEERED	1024

static struct workqueue_struct *lane_wq;

/* One for each CPU. */
struct hornet_inbox {
	spinlock_t lock;	/* protects count and skbs */
	unsigned int count;
	struct sk_buff *skbs[HORNET_BATCH];
	struct hornet_links *links;
	struct tasklet_struct tasklet;
	struct sk_buff_head steered;	/* from other CPUs */
	struct work_struct work;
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

static void drain_steered(struct work_struct *work)
{
	struct hornet_inbox *inbox = container_of(work, struct hornet_inbox, work);
	struct sk_buff *skbs[HORNET_BATCH];
	struct sk_buff_head steered;

	__skb_queue_head_init(&steered);
	spin_lock_bh(&inbox->steered.lock);
	skb_queue_splice_init(&inbox->steered, &steered);
	spin_unlock_bh(&inbox->steered.lock);

	while (!skb_queue_empty(&steered)) {
		unsigned int count = min_t(u32, skb_queue_len(&steered), HORNET_BATCH);

		for (unsigned int i = 0; i < count; i++)
			skbs[i] = __skb_dequeue(&steered);
		hornet_packet_path_enter();
		hornet_link_open(inbox->links, skbs, count);
		hornet_packet_path_leave();
		cond_resched();
	}
}

static void steer(struct hornet_links *links, struct sk_buff *skb, unsigned int steps)
{
	unsigned int cpu = smp_processor_id();
	struct hornet_inbox *inbox;
	bool room;

	/* Junk must not take the place of a neighbour's packets in the queue. */
	if (!hornet_link_key_by_index(links, be32_to_cpu(hornet_packet(skb)->header.receiver))) {
		hornet_drop(links->node, skb, HORNET_STAT_drop_link_key);
		return;
	}
	while (steps--) {
		cpu = cpumask_next(cpu, cpu_online_mask);
		if (cpu >= nr_cpu_ids)
			cpu = cpumask_first(cpu_online_mask);
	}
	inbox = per_cpu_ptr(links->inboxes, cpu);

	spin_lock(&inbox->steered.lock);
	room = skb_queue_len(&inbox->steered) < MAX_STEERED;
	if (room)
		__skb_queue_tail(&inbox->steered, skb);
	spin_unlock(&inbox->steered.lock);
	if (room)
		queue_work_on(cpu, lane_wq, &inbox->work);
	else
		hornet_drop(links->node, skb, HORNET_STAT_drop_lane_queue);
}

void hornet_inbox_add(struct hornet_links *links, struct sk_buff *skb)
{
	struct hornet_inbox *inbox = this_cpu_ptr(links->inboxes);
	unsigned int lane = hornet_packet(skb)->header.lane;
	unsigned int steps = lane ? lane % num_online_cpus() : 0;

	if (steps) {
		steer(links, skb, steps);
		return;
	}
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
		skb_queue_head_init(&inbox->steered);
		INIT_WORK(&inbox->work, drain_steered);
	}
	return 0;
}

/* An inbox that holds anything has its tasklet scheduled, and tasklet_kill() lets that run. */
void hornet_inboxes_flush(struct hornet_links *links)
{
	int cpu;

	for_each_possible_cpu(cpu) {
		tasklet_kill(&per_cpu_ptr(links->inboxes, cpu)->tasklet);
		flush_work(&per_cpu_ptr(links->inboxes, cpu)->work);
	}
}

void hornet_inboxes_destroy(struct hornet_links *links)
{
	free_percpu(links->inboxes);
}

int hornet_inboxes_init(void)
{
	lane_wq = alloc_workqueue("hornet_lane", HORNET_WQ_PERCPU | WQ_CPU_INTENSIVE, 0);
	return lane_wq ? 0 : -ENOMEM;
}

void hornet_inboxes_exit(void)
{
	destroy_workqueue(lane_wq);
}
