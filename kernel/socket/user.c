// SPDX-License-Identifier: GPL-2.0
/*
 * What each user's sockets hold unread, on the whole host. A socket outlives the
 * flows and circuits that filled it, so the limits on those do not bound this.
 */
#include <linux/hashtable.h>
#include <linux/mm.h>
#include <linux/sizes.h>

#include "socket.h"

struct hornet_user {
	struct hlist_node of_host;	/* users_lock */
	unsigned int sockets;		/* likewise */
	kuid_t uid;
	atomic_long_t unread;
};

static DEFINE_HASHTABLE(users, 6);
static DEFINE_SPINLOCK(users_lock);

static struct hornet_user *user_of(kuid_t uid)
{
	struct hornet_user *user;

	hash_for_each_possible(users, user, of_host, __kuid_val(uid))
		if (uid_eq(user->uid, uid))
			return user;
	return NULL;
}

int hornet_user_join(struct hornet_sock *hsk)
{
	struct hornet_user *new;

	if (uid_eq(hsk->sink.payer, GLOBAL_ROOT_UID))
		return 0;
	new = kzalloc(sizeof(*new), GFP_KERNEL);
	if (!new)
		return -ENOMEM;
	new->uid = hsk->sink.payer;

	spin_lock_bh(&users_lock);
	hsk->user = user_of(new->uid);
	if (!hsk->user) {
		hash_add(users, &new->of_host, __kuid_val(new->uid));
		swap(hsk->user, new);
	}
	hsk->user->sockets++;
	spin_unlock_bh(&users_lock);
	kfree(new);
	return 0;
}

void hornet_user_leave(struct hornet_sock *hsk)
{
	struct hornet_user *user = hsk->user;

	if (!user)
		return;
	hornet_user_hold(hsk, 0);
	spin_lock_bh(&users_lock);
	if (!--user->sockets) {
		hash_del(&user->of_host);
		kfree(user);
	}
	spin_unlock_bh(&users_lock);
}

void hornet_user_hold(struct hornet_sock *hsk, unsigned int bytes)
{
	if (hsk->user)
		atomic_long_add((long)bytes - atomic_xchg(&hsk->unread, bytes), &hsk->user->unread);
}

bool hornet_user_is_full(const struct hornet_sock *hsk)
{
	long limit = max_t(long, (totalram_pages() / 32) << PAGE_SHIFT, SZ_32M);

	return hsk->user && atomic_long_read(&hsk->user->unread) >= limit;
}
