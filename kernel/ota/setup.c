// SPDX-License-Identifier: GPL-2.0
/* Taking up a role, and giving it up: the ports, the hook and the limits. */
#include <linux/hash.h>
#include <linux/netfilter_ipv4.h>
#include <net/udp_tunnel.h>

#include "keys.h"
#include "ota.h"

/* In a second */
#define ERROR_RATE	1000
#define REQUEST_RATE	2000	/* of handshakes at a listener, or certificates at a router */
#define ANSWER_RATE	2000	/* of packets that may be Noise 2 */

/* So that the CPUs' counters never meet. */
#define CPU_SHIFT	48

bool hornet_ota_allow(struct hornet_ota *ota, struct hornet_ota_limit *limit, __be32 who)
{
	u32 share = hash_32(be32_to_cpu(who), ilog2(ARRAY_SIZE(limit->shares)));

	if (hornet_budget_take(&limit->budget, &limit->shares[share]))
		return true;
	hornet_count(ota->node, HORNET_STAT_drop_ota_rate);
	return false;
}

/* A router's hook has taken all that is good, so only a host finds a use for what comes here. */
static int encap_receive(struct sock *sk, struct sk_buff *skb)
{
	bool message = udp_hdr(skb)->dest == htons(HORNET_ACCESS_PORT);
	struct hornet_ota *ota;

	hornet_packet_path_enter();
	ota = rcu_dereference_sk_user_data(sk);
	if (!ota) {
		kfree_skb(skb);
	} else if (message && !hornet_ota_is_authentic(skb)) {
		hornet_drop(ota->node, skb, HORNET_STAT_drop_ota_clear);
	} else if (message && ip_hdr(skb)->saddr == hornet_ota_settings(ota)->router) {
		__skb_pull(skb, sizeof(struct udphdr));
		hornet_host_input(ota, skb);
	} else {
		hornet_drop(ota->node, skb, message ? HORNET_STAT_drop_ota_foreign :
						      HORNET_STAT_drop_ota_malformed);
	}
	hornet_packet_path_leave();
	return 0;
}

/* Owning the port also keeps a host's other users from speaking through its SA. */
static int open_port(struct hornet_ota *ota, u16 number, struct socket **result)
{
	struct udp_port_cfg port = { .family = AF_INET, .local_udp_port = htons(number) };
	struct udp_tunnel_sock_cfg tunnel = {
		.sk_user_data = ota,
		.encap_type = 1,
		.encap_rcv = encap_receive,
	};
	struct socket *sock;
	int err;

	err = udp_sock_create(ota->node->net, &port, &sock);
	if (err)
		return err;
	*result = sock;
	/* Or one forged ICMP message would stop all full packets to a locator. */
	if (number == HORNET_OTA_PORT)
		ip_sock_set_mtu_discover(sock->sk, IP_PMTUDISC_INTERFACE);
	setup_udp_tunnel_sock(ota->node->net, hornet_tunnel_arg(sock), &tunnel);
	return 0;
}

static int set_hook(struct hornet_ota *ota, bool wanted)
{
	int err = 0;

	if (wanted && !ota->hooked)
		err = nf_register_net_hook(ota->node->net, &ota->hook);
	else if (!wanted && ota->hooked)
		nf_unregister_net_hook(ota->node->net, &ota->hook);
	if (!err)
		ota->hooked = wanted;
	return err;
}

/* It leaves the settings to the caller. */
static void destroy(struct hornet_ota *ota)
{
	set_hook(ota, false);
	/* Whatever still receives must not send through a socket that is gone. */
	if (ota->packets)
		rcu_assign_sk_user_data(ota->packets->sk, NULL);
	if (ota->messages)
		rcu_assign_sk_user_data(ota->messages->sk, NULL);
	synchronize_net();
	if (ota->packets)
		udp_tunnel_sock_release(hornet_tunnel_arg(ota->packets));
	if (ota->messages)
		udp_tunnel_sock_release(hornet_tunnel_arg(ota->messages));

	mutex_lock(&ota->node->keys->lock);
	hornet_ota_keys_clear(ota);
	mutex_unlock(&ota->node->keys->lock);
	dst_cache_destroy(&ota->upstream);
	free_percpu(ota->counter);
	kfree(ota);
}

/*
 * An address repeats only if its counter does within the second of its expiry. A
 * random start rules that out across boots, whatever the clock and the disk do.
 */
static int start_counters(struct hornet_ota *ota)
{
	unsigned int cpu;
	u64 start;
	int err;

	ota->counter = alloc_percpu(u64);
	if (!ota->counter)
		return -ENOMEM;
	err = get_random_bytes_wait(&start, sizeof(start));
	if (err)
		return err;
	for_each_possible_cpu(cpu) {
		u64 *counter = per_cpu_ptr(ota->counter, cpu);

		*counter = start + ((u64)cpu << CPU_SHIFT);
	}
	return 0;
}

static int create(struct hornet_node *node, struct hornet_ota_settings *settings,
		  const struct hornet_ota_ops *ops)
{
	struct hornet_ota *ota = kzalloc(sizeof(*ota), GFP_KERNEL);
	int err;

	if (!ota)
		return -ENOMEM;
	ota->node = node;
	ota->ops = ops;
	RCU_INIT_POINTER(ota->settings, settings);
	/* It steals packets, so it comes after every other. */
	ota->hook = (struct nf_hook_ops) {
		.hook = hornet_ota_hook,
		.priv = ota,
		.pf = NFPROTO_IPV4,
		.hooknum = NF_INET_PRE_ROUTING,
		.priority = NF_IP_PRI_LAST - 1,
	};
	hornet_budget_init(&ota->errors.budget, ERROR_RATE);
	hornet_budget_init(&ota->requests.budget, REQUEST_RATE);
	hornet_budget_init(&ota->answers.budget, ANSWER_RATE);

	err = start_counters(ota) ?: dst_cache_init(&ota->upstream, GFP_KERNEL) ?:
	      open_port(ota, HORNET_OTA_PORT, &ota->packets) ?:
	      open_port(ota, HORNET_ACCESS_PORT, &ota->messages) ?:
	      set_hook(ota, settings->roles != HORNET_OTA_ROLE_HOST);
	if (err)
		destroy(ota);
	else
		rcu_assign_pointer(node->ota, ota);
	return err;
}

int hornet_ota_set(struct hornet_node *node, struct hornet_ota_settings *settings,
		   const struct hornet_ota_ops *ops)
{
	struct hornet_ota *ota = hornet_ota_locked(node);
	struct hornet_ota_settings *old;
	int err;

	if (!ota)
		return create(node, settings, ops);
	err = set_hook(ota, settings->roles != HORNET_OTA_ROLE_HOST);
	if (err)
		return err;
	old = rcu_replace_pointer(ota->settings, settings,
				  lockdep_is_held(&hornet_net(node->net)->lock));
	/* After this, nothing can cache a route that the old settings chose. */
	synchronize_net();
	dst_cache_reset(&ota->upstream);
	kfree(old);
	return 0;
}

void hornet_ota_stop(struct hornet_node *node)
{
	struct hornet_ota *ota = hornet_ota_locked(node);
	const struct hornet_ota_settings *settings;

	if (!ota)
		return;
	settings = hornet_ota_settings(ota);
	/* The tick finds it under this lock. */
	mutex_lock(&node->keys->lock);
	RCU_INIT_POINTER(node->ota, NULL);
	mutex_unlock(&node->keys->lock);
	destroy(ota);
	kfree(settings);
}
