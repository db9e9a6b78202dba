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
	struct hornet_user *user, *new;

	if (uid_eq(hsk->sink.payer, GLOBAL_ROOT_UID))
		return 0;
	new = kzalloc(sizeof(*new), GFP_KERNEL);
	if (!new)
		return -ENOMEM;
	new->uid = hsk->sink.payer;

	spin_lock_bh(&users_lock);
	user = user_of(new->uid);
	if (!user) {
		hash_add(users, &new->of_host, __kuid_val(new->uid));
		swap(user, new);
	}
	user->sockets++;
	spin_unlock_bh(&users_lock);
	hsk->unread.user = user;
	kfree(new);
	return 0;
}

void hornet_user_leave(struct hornet_sock *hsk)
{
	struct hornet_user *user = hsk->unread.user;

	if (!user)
		return;
	hornet_unread_set(&hsk->unread, 0);
	spin_lock_bh(&users_lock);
	if (!--user->sockets) {
		hash_del(&user->of_host);
		kfree(user);
	}
	spin_unlock_bh(&users_lock);
}

void hornet_unread_set(struct hornet_unread *unread, unsigned int bytes)
{
	struct hornet_user *user = unread->user;

	if (user)
		atomic_long_add((long)bytes - atomic_xchg(&unread->bytes, bytes), &user->unread);
}

bool hornet_user_is_full(const struct hornet_sock *hsk)
{
	long limit = max_t(long, (totalram_pages() / 32) << PAGE_SHIFT, SZ_32M);
	const struct hornet_user *user = hsk->unread.user;

	return user && atomic_long_read(&user->unread) >= limit;
}
