// SPDX-License-Identifier: GPL-2.0
/* Commands on the key store. Secrets go in and never come out. */
#include "keys.h"
#include "netlink.h"
#include "ota/ota.h"

const struct nla_policy hornet_key_policy[HORNET_A_KEY_MAX + 1] = {
	[HORNET_A_KEY_TYPE] = NLA_POLICY_MAX(NLA_U32, HORNET_KEY_TYPE_COVER),
	[HORNET_A_KEY_ID] = NLA_POLICY_MIN(NLA_U32, 1),
	[HORNET_A_KEY_SECRET] = NLA_POLICY_EXACT_LEN(32),
	[HORNET_A_KEY_LIFETIME] = NLA_POLICY_MIN(NLA_U32, 1),
	[HORNET_A_KEY_FLOOR] = { .type = NLA_U32 },
	[HORNET_A_KEY_CEILING] = { .type = NLA_U32 },
};

static int set_sv(struct hornet_node *node, struct genl_info *info, const u8 *secret)
{
	struct nlattr **attrs = info->attrs;

	if (attrs[HORNET_A_KEY_ID] || attrs[HORNET_A_KEY_LIFETIME] || attrs[HORNET_A_KEY_FLOOR] ||
	    attrs[HORNET_A_KEY_CEILING])
		return hornet_nl_refuse(info, -EINVAL, "an SV takes only a secret");
	if (secret && node->locked)
		return hornet_nl_refuse_locked(info, "makes its own SVs");
	return hornet_sv_rotate(node, secret, true);
}

static int set_onion(struct hornet_node *node, struct genl_info *info, const u8 *secret)
{
	struct nlattr **attrs = info->attrs;
	struct hornet_onion *onion;
	u32 id, ceiling;
	int err;

	err = hornet_nl_require(info, KEY(ID) | KEY(CEILING) | (secret ? KEY(LIFETIME) : 0));
	if (err)
		return err;
	id = nla_get_u32(attrs[HORNET_A_KEY_ID]);
	ceiling = nla_get_u32(attrs[HORNET_A_KEY_CEILING]);
	if (ceiling > (u64)hornet_time(&node->clock) + HORNET_CEILING_MAX)
		return hornet_nl_refuse(info, -ERANGE,
					"the ceiling is over 360 s ahead of the node's clock");

	onion = hornet_onion_find(node->keys, id);
	if (onion && secret)
		return hornet_nl_refuse(info, -EEXIST, "an onion key has this id already");
	if (!onion && !secret)
		return hornet_nl_refuse(info, -ENOENT, "no onion key has this id");
	onion = onion ?: hornet_onion_add(node->keys, id, secret);
	if (onion == ERR_PTR(-ENOSPC))
		return hornet_nl_refuse(info, -ENOSPC, "the node has 8 onion keys already");
	if (IS_ERR(onion))
		return hornet_nl_refuse(info, PTR_ERR(onion), "the secret is no X25519 key");

	onion->ceiling = max(onion->ceiling, ceiling);
	if (attrs[HORNET_A_KEY_FLOOR])
		onion->floor = max(onion->floor, nla_get_u32(attrs[HORNET_A_KEY_FLOOR]));
	if (attrs[HORNET_A_KEY_LIFETIME])
		onion->ends = hornet_uptime(&node->clock) +
			      nla_get_u32(attrs[HORNET_A_KEY_LIFETIME]);
	return 0;
}

static int set_ota(struct hornet_node *node, struct genl_info *info, enum hornet_key_type type,
		   const u8 *secret)
{
	struct hornet_ota *ota = hornet_ota_locked(node);
	struct nlattr **attrs = info->attrs;
	int err;

	if (attrs[HORNET_A_KEY_LIFETIME] || attrs[HORNET_A_KEY_FLOOR] ||
	    attrs[HORNET_A_KEY_CEILING])
		return hornet_nl_refuse(info, -EINVAL, "this key takes only an id and a secret");
	err = hornet_nl_require(info, KEY(ID) | KEY(SECRET));
	if (err)
		return err;
	if (!ota || !hornet_ota_settings(ota)->locator)
		return hornet_nl_refuse(info, -ENODEV, "the node is no router of an AS or a cover");

	err = hornet_ota_key_set(ota, type, nla_get_u32(attrs[HORNET_A_KEY_ID]), secret);
	if (err == -ERANGE)
		NL_SET_ERR_MSG(info->extack, "by the node's clock this key is over a day away");
	else if (err == -ENOSPC)
		NL_SET_ERR_MSG(info->extack, "the node has 64 cover keys already");
	return err;
}

int hornet_nl_key_set(struct hornet_node *node, struct genl_info *info)
{
	enum hornet_key_type type = nla_get_u32(info->attrs[HORNET_A_KEY_TYPE]);
	struct nlattr *attr = info->attrs[HORNET_A_KEY_SECRET];
	const u8 *secret = attr ? nla_data(attr) : NULL;
	int err;

	mutex_lock(&node->keys->lock);
	if (type == HORNET_KEY_TYPE_SV)
		err = set_sv(node, info, secret);
	else if (type == HORNET_KEY_TYPE_ONION)
		err = set_onion(node, info, secret);
	else
		err = set_ota(node, info, type, secret);
	mutex_unlock(&node->keys->lock);
	return err;
}

int hornet_nl_key_del(struct hornet_node *node, struct genl_info *info)
{
	enum hornet_key_type type = nla_get_u32(info->attrs[HORNET_A_KEY_TYPE]);
	u32 id = nla_get_u32(info->attrs[HORNET_A_KEY_ID]);
	struct hornet_ota *ota = hornet_ota_locked(node);
	struct hornet_onion *onion;
	bool found;

	if (type == HORNET_KEY_TYPE_SV)
		return hornet_nl_refuse(info, -EINVAL, "SVs are replaced, not deleted");

	mutex_lock(&node->keys->lock);
	if (type == HORNET_KEY_TYPE_ONION) {
		onion = hornet_onion_find(node->keys, id);
		if (onion)
			hornet_onion_erase(onion);
		found = onion;
	} else {
		found = ota && hornet_ota_key_del(ota, type, id);
	}
	mutex_unlock(&node->keys->lock);
	return found ? 0 : hornet_nl_refuse(info, -ENOENT, "no key of this type has this id");
}

struct key_view {
	enum hornet_key_type type;
	u32 id, lifetime, floor;
	bool active;
	const struct hornet_onion *onion;
};

static int fill_key(struct sk_buff *skb, void *object)
{
	const struct key_view *view = object;
	const struct hornet_onion *onion = view->onion;

	return nla_put_u32(skb, HORNET_A_KEY_TYPE, view->type) ||
	       nla_put_u32(skb, HORNET_A_KEY_ID, view->id) ||
	       (view->type != HORNET_KEY_TYPE_COVER &&
		nla_put_u32(skb, HORNET_A_KEY_LIFETIME, view->lifetime)) ||
	       (view->type <= HORNET_KEY_TYPE_ONION &&
		nla_put_u32(skb, HORNET_A_KEY_FLOOR, view->floor)) ||
	       (view->active && nla_put_flag(skb, HORNET_A_KEY_CURRENT)) ||
	       (onion && (nla_put_u32(skb, HORNET_A_KEY_CEILING, onion->ceiling) ||
			  nla_put(skb, HORNET_A_KEY_PUBLIC, HORNET_X25519_LEN, onion->key.public)));
}

#define ONION_SLOTS	(HORNET_MAX_SVS + HORNET_MAX_ONION_KEYS)
#define ALL_SLOTS	(ONION_SLOTS + HORNET_OTA_DAYS + HORNET_OTA_MAX_COVERS)

static struct key_view view_ota(struct hornet_node *node, unsigned int slot)
{
	struct hornet_ota *ota = hornet_ota_locked(node);
	bool cover = slot >= HORNET_OTA_DAYS;
	const struct hornet_ota_key *key;

	if (!ota)
		return (struct key_view) {};
	key = rcu_dereference_protected(cover ? ota->covers[slot - HORNET_OTA_DAYS] :
						ota->days[slot],
					lockdep_is_held(&node->keys->lock));
	if (!key)
		return (struct key_view) {};
	return (struct key_view) {
		.type = cover ? HORNET_KEY_TYPE_COVER : HORNET_KEY_TYPE_AS,
		.id = key->id,
		.lifetime = hornet_time_left(&node->clock, key->ends),
		.active = !cover && key->id == hornet_time(&node->clock) / HORNET_OTA_DAY,
	};
}

/* In the order of their types. An empty slot has id zero. */
static struct key_view view_slot(struct hornet_node *node, unsigned int slot)
{
	const struct hornet_svs *svs = hornet_svs_locked(node->keys);
	const struct hornet_onion *onion;

	if (slot < svs->count)
		return (struct key_view) {
			.type = HORNET_KEY_TYPE_SV,
			.id = svs->sv[slot]->id,
			.lifetime = hornet_time_left(&node->clock, svs->sv[slot]->ends),
			.floor = svs->sv[slot]->floor,
			.active = !slot,
		};
	if (slot < HORNET_MAX_SVS)
		return (struct key_view) {};
	if (slot >= ONION_SLOTS)
		return view_ota(node, slot - ONION_SLOTS);

	onion = &node->keys->onions[slot - HORNET_MAX_SVS];
	return (struct key_view) {
		.type = HORNET_KEY_TYPE_ONION,
		.id = onion->id,
		.lifetime = hornet_time_left(&node->clock, onion->ends),
		.floor = onion->floor,
		.onion = onion,
	};
}

int hornet_nl_key_dump(struct hornet_node *node, struct sk_buff *skb, struct netlink_callback *cb)
{
	int err = 0;

	mutex_lock(&node->keys->lock);
	for (long *next = &cb->args[0]; *next < ALL_SLOTS; ++*next) {
		struct key_view view = view_slot(node, *next);

		err = view.id ? hornet_nl_dump_one(skb, cb, fill_key, &view) : 0;
		if (err)
			break;
	}
	mutex_unlock(&node->keys->lock);
	return err;
}
