// SPDX-License-Identifier: GPL-2.0
/*
 * The schedule of an AS's keys, and cover keys. The daemon holds none of them: it
 * reads the files whenever the kernel lacks a key, and wipes what it has read.
 */
#include "ota.h"

/* Yesterday, today and tomorrow. */
#define AS_KEYS		3
/* The stored chain moves one day in this time at most, since it cannot move back. */
#define STEP_PAUSE	HOUR

struct key_list {
	unsigned int count;
	struct listed_key {
		u32 type, id;
	} list[AS_KEYS + OTA_COVERS_MAX];
};

static void list_add(struct key_list *keys, u32 type, u32 id)
{
	if (keys->count < ARRAY_SIZE(keys->list))
		keys->list[keys->count++] = (struct listed_key) { type, id };
}

static bool list_has(const struct key_list *keys, u32 type, u32 id)
{
	for (unsigned int i = 0; i < keys->count; i++)
		if (keys->list[i].type == type && keys->list[i].id == id)
			return true;
	return false;
}

static void collect_key(const struct nl_message *key, void *data)
{
	u32 type = nl_number(key, HORNET_A_KEY_TYPE);

	if (type == HORNET_KEY_TYPE_AS || type == HORNET_KEY_TYPE_COVER)
		list_add(data, type, nl_number(key, HORNET_A_KEY_ID));
}

/* Without @secret, erase it. */
static int set_key(struct nl *nl, u32 type, u32 id, const u8 *secret)
{
	struct nlmsghdr *request = nl_begin(nl, secret ? HORNET_CMD_KEY_SET : HORNET_CMD_KEY_DEL);

	mnl_attr_put_u32(request, HORNET_A_KEY_TYPE, type);
	mnl_attr_put_u32(request, HORNET_A_KEY_ID, id);
	if (secret)
		mnl_attr_put(request, HORNET_A_KEY_SECRET, HORNET_OTA_KEY_LEN, secret);
	return nl_call(nl);
}

static int install(struct daemon *daemon, u32 type, u32 id, const u8 *secret,
		   struct key_list *installed, struct error *err)
{
	int ret = set_key(&daemon->commands, type, id, secret);

	/* The day has just changed. The next upkeep finds what is missing. */
	if (ret == -ERANGE)
		return 0;
	if (ret)
		return error_set(err, ret, "the kernel refused a key: %s",
				 daemon->commands.err.text);
	list_add(installed, type, id);
	return 0;
}

int ota_keys_load_as(const struct daemon *daemon, struct ota_as *as, struct error *err)
{
	struct in_addr locator = daemon->config.ota.locator;
	int ret = store_load(&daemon->state, OTA_AS_FILE, ota_as_from_json, as, err);

	if (ret == -ENOENT)
		return error_set(err, ret, "the AS's secret is missing; run \"hornet%s %s\"",
				 daemon->layout.option, "ota as import");
	if (!ret && as->anchor.locator.s_addr != locator.s_addr)
		return error_set(err, -EINVAL, "\"locator\" is %s, but the AS's secret is for %s",
				 ota_address_text(locator).s,
				 ota_address_text(as->anchor.locator).s);
	return ret;
}

static int install_as_keys(struct daemon *daemon, u32 today, struct key_list *installed,
			   struct error *err)
{
	u8 key[HORNET_OTA_KEY_LEN];
	struct ota_as as;
	int ret = ota_keys_load_as(daemon, &as, err);

	while (!ret && as.chain.day <= today + 1) {
		u32 day = as.chain.day;

		if ((day + 1 >= today && ota_chain_key(&as.chain, key)) ||
		    ota_chain_step(&as.chain))
			ret = error_set(err, -ENOMEM, "out of memory");
		else if (day + 1 >= today)
			ret = install(daemon, HORNET_KEY_TYPE_AS, day, key, installed, err);
	}
	explicit_bzero(key, sizeof(key));
	explicit_bzero(&as, sizeof(as));
	return ret;
}

/* A cover has a key for each customer, and a router one for its AS's cover. */
static int install_cover_keys(struct daemon *daemon, const struct key_list *kernel,
			      struct key_list *installed, struct error *err)
{
	struct in_addr cover = daemon->config.ota.cover;
	struct ota_table table = OTA_COVERS;
	int ret = ota_table_load(&table, &daemon->state, err);

	if (!ret && cover.s_addr && !ota_table_find(&table, cover))
		ret = error_set(err, -ENOENT, "there is no key for the cover %s; run \"hornet%s %s\"",
				ota_address_text(cover).s, daemon->layout.option, "ota cover use");
	/* Those that have gone make room first. */
	for (unsigned int i = 0; !ret && i < kernel->count; i++) {
		const struct listed_key *key = &kernel->list[i];

		if (key->type == HORNET_KEY_TYPE_COVER &&
		    !ota_table_find(&table, (struct in_addr) { htonl(key->id) }))
			set_key(&daemon->commands, key->type, key->id, NULL);
	}
	for (unsigned int i = 0; !ret && i < table.count; i++) {
		const struct ota_entry *entry = &table.list[i];

		if (!cover.s_addr || cover.s_addr == entry->address.s_addr)
			ret = install(daemon, HORNET_KEY_TYPE_COVER, ntohl(entry->address.s_addr),
				      entry->key, installed, err);
	}
	ota_table_free(&table);
	return ret;
}

static bool lacks_as_key(const struct ota_node *ota, const struct key_list *kernel, u32 today)
{
	for (u32 day = MAX(MAX(today, 1) - 1, ota->chain_day); day <= today + 1; day++)
		if (!list_has(kernel, HORNET_KEY_TYPE_AS, day))
			return true;
	return false;
}

static int keep_kernel(struct daemon *daemon, u32 today, struct error *err)
{
	const struct ota_config *config = &daemon->config.ota;
	struct key_list kernel = {}, installed = {};
	bool router = config->roles & OTA_ROUTERS;
	struct nl *nl = &daemon->commands;
	int ret;

	if (nl_dump(nl, HORNET_CMD_KEY_GET, collect_key, &kernel))
		return error_set(err, -EIO, "cannot list the keys: %s", nl->err.text);
	if (daemon->ota.keys_told && !(router && lacks_as_key(&daemon->ota, &kernel, today)))
		return 0;

	ret = router ? install_as_keys(daemon, today, &installed, err) : 0;
	if (!ret && (config->cover.s_addr || config->roles == HORNET_OTA_ROLE_COVER))
		ret = install_cover_keys(daemon, &kernel, &installed, err);
	/* A file that cannot be read is no reason to stop what works. */
	for (unsigned int i = 0; !ret && i < kernel.count; i++)
		if (!list_has(&installed, kernel.list[i].type, kernel.list[i].id))
			set_key(nl, kernel.list[i].type, kernel.list[i].id, NULL);
	return ret;
}

/* Even a node that is no router moves a chain that it has, so that past keys are erased. */
static int keep_chain(struct daemon *daemon, u32 today, struct error *err)
{
	struct ota_node *ota = &daemon->ota;
	s64 uptime = node_uptime(daemon);
	bool may_step = uptime - ota->stepped >= STEP_PAUSE;
	struct ota_as as;
	int ret;

	if (ota->keys_told && !(may_step && ota->chain_day && ota->chain_day + 1 < today))
		return 0;
	ota->chain_day = 0;
	/* If it is needed, the failure is reported with the keys. */
	if (store_load(&daemon->state, OTA_AS_FILE, ota_as_from_json, &as, err)) {
		explicit_bzero(&as, sizeof(as));
		return 0;
	}
	ota->chain_day = as.chain.day;
	ret = 0;
	if (may_step && as.chain.day + 1 < today) {
		ret = ota_chain_step(&as.chain) ? error_set(err, -ENOMEM, "out of memory") :
						  ota_as_save(&as, &daemon->state, err);
		if (!ret) {
			ota->chain_day = as.chain.day;
			ota->stepped = uptime;
		}
	}
	explicit_bzero(&as, sizeof(as));
	return ret;
}

void ota_keys_upkeep(struct daemon *daemon)
{
	u32 today = ota_day(node_time(daemon));
	struct ota_node *ota = &daemon->ota;

	if (!keep_chain(daemon, today, &ota->chain_trouble))
		*ota->chain_trouble.text = '\0';
	ota->keys_told = !daemon->config.ota.roles ||
			 !keep_kernel(daemon, today, &ota->key_trouble);
	if (ota->keys_told)
		*ota->key_trouble.text = '\0';
}
