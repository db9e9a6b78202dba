// SPDX-License-Identifier: GPL-2.0
/* This node's onion keys and descriptor, as time passes. */
#include "daemon.h"

#define UPKEEP_MS	5000

/* A ceiling stays above every expiry that can be accepted, and is raised about every 30 s. */
#define CEILING_LOW	(HORNET_EXPIRY_MAX + 20)
#define CEILING_HIGH	(HORNET_CEILING_MAX - 10)

/* How far a descriptor's date may run ahead, so that each is later than the one before. */
#define PUBLISHED_LEAD	300

struct kernel_keys {
	unsigned int count;
	struct kernel_key {
		u32 id;
		s64 floor, ceiling;
	} list[DESCRIPTOR_MAX_ONION_KEYS];
};

int own_load(struct daemon *daemon, struct error *err)
{
	struct own *own = &daemon->own;
	struct error ignored;
	int ret;

	ret = store_load(&daemon->state, SIGNER_FILE, signer_from_json, &own->signer, err) ?:
	      store_load(&daemon->state, KEYS_FILE, keys_from_json, &own->keys, err);
	if (!ret && daemon->ipsec.channel >= 0)
		ret = ike_key_load(&own->ike, &daemon->state, err);
	if (ret == -EACCES)
		error_prefix(err, "the user \"%s\" must own %s and its files", daemon->config.user,
			     daemon->state.path);
	if (ret)
		return ret;
	if (memcmp(own->signer.certificate.identity, daemon->identity, IDENTITY_LEN) != 0)
		return error_set(err, -EINVAL,
				 "wrong signing key; run \"hornet%s key renew\"",
				 daemon->layout.option);
	own->keys_saved = true;

	/* Without its ceiling, nothing says which setups a key has accepted. */
	if (store_load(&daemon->state, CEILINGS_FILE, ceilings_from_json, &own->keys, err)) {
		log_line(LOG_WARNING, "%s; replacing the onion keys", err->text);
		for (unsigned int i = 0; i < own->keys.onion_count; i++)
			onion_key_replace(&own->keys.onion[i]);
		own->keys_saved = false;
	}
	if (descriptor_read(&daemon->state, OWN_DESCRIPTOR_FILE, &own->blob, &own->descriptor,
			    &ignored))
		own->blob.len = 0;
	return 0;
}

static void collect_key(const struct nl_message *message, void *data)
{
	struct kernel_keys *kernel = data;

	if (nl_number(message, HORNET_A_KEY_TYPE) != HORNET_KEY_TYPE_ONION ||
	    kernel->count == ARRAY_SIZE(kernel->list))
		return;
	kernel->list[kernel->count++] = (struct kernel_key) {
		.id = nl_number(message, HORNET_A_KEY_ID),
		.floor = (u32)nl_number(message, HORNET_A_KEY_FLOOR),
		.ceiling = (u32)nl_number(message, HORNET_A_KEY_CEILING),
	};
}

static const struct kernel_key *in_kernel(const struct kernel_keys *kernel,
					  const struct onion_key *key)
{
	for (unsigned int i = 0; i < kernel->count; i++)
		if (kernel->list[i].id == key->listed.id)
			return &kernel->list[i];
	return NULL;
}

static bool is_active(const struct daemon *daemon, const struct onion_key *key, s64 now)
{
	return daemon->config.roles && now >= key->listed.from - ONION_KEY_GRACE &&
	       now < key->listed.until + ONION_KEY_GRACE;
}

static struct nlmsghdr *begin_key(struct nl *nl, u8 command, u32 id)
{
	struct nlmsghdr *request = nl_begin(nl, command);

	mnl_attr_put_u32(request, HORNET_A_KEY_TYPE, HORNET_KEY_TYPE_ONION);
	mnl_attr_put_u32(request, HORNET_A_KEY_ID, id);
	return request;
}

static void erase_inactive(struct daemon *daemon, const struct kernel_keys *kernel, s64 now)
{
	const struct keys *keys = &daemon->own.keys;

	for (unsigned int i = 0; i < kernel->count; i++) {
		bool wanted = false;

		for (unsigned int j = 0; j < keys->onion_count; j++)
			wanted |= keys->onion[j].listed.id == kernel->list[i].id &&
				  is_active(daemon, &keys->onion[j], now);
		if (wanted)
			continue;
		/* A failure is harmless: the next upkeep tries again. */
		begin_key(&daemon->commands, HORNET_CMD_KEY_DEL, kernel->list[i].id);
		nl_call(&daemon->commands);
	}
}

/* The kernel lost a key's replay state with the key, so its stored ceiling becomes the floor. */
static s64 floor_of(const struct kernel_keys *kernel, const struct onion_key *key)
{
	const struct kernel_key *loaded = in_kernel(kernel, key);

	return loaded ? loaded->floor : key->ceiling;
}

static int install(struct daemon *daemon, struct onion_key *key, const struct kernel_keys *kernel,
		   s64 now, struct error *err)
{
	const struct kernel_key *loaded = in_kernel(kernel, key);
	s64 floor = floor_of(kernel, key), stored = key->ceiling;
	struct nl *nl = &daemon->commands;
	struct nlmsghdr *request;

	if (key->listed.from <= now && now < key->listed.until)
		daemon->own.floor = floor;
	if (loaded && loaded->ceiling >= now + CEILING_LOW)
		return 0;

	/* The disk comes first, or a crash could forget what the kernel went on to accept. */
	key->ceiling = MAX(stored, now + CEILING_HIGH);
	if (ceilings_save(&daemon->own.keys, &daemon->state, err)) {
		key->ceiling = stored;
		return -EIO;
	}

	request = begin_key(nl, HORNET_CMD_KEY_SET, key->listed.id);
	mnl_attr_put_u32(request, HORNET_A_KEY_CEILING, MAX(floor, now + CEILING_HIGH));
	mnl_attr_put_u32(request, HORNET_A_KEY_LIFETIME, key->listed.until + ONION_KEY_GRACE - now);
	if (!loaded) {
		mnl_attr_put_u32(request, HORNET_A_KEY_FLOOR, floor);
		mnl_attr_put(request, HORNET_A_KEY_SECRET, sizeof(key->secret), key->secret);
	}
	if (nl_call(nl))
		return error_set(err, -EIO, "the kernel refused an onion key: %s", nl->err.text);
	return 0;
}

static int keep_onion_keys(struct daemon *daemon, s64 now, struct error *err)
{
	struct own *own = &daemon->own;
	struct kernel_keys kernel = {};
	struct keys *keys = &own->keys;
	int ret = 0;

	if (nl_dump(&daemon->commands, HORNET_CMD_KEY_GET, collect_key, &kernel))
		return error_set(err, -EIO, "cannot list the keys: %s", daemon->commands.err.text);

	/* A node that has become a client goes on rolling, so that its old secrets are erased. */
	if ((daemon->config.roles || keys->onion_count) && keys_roll(keys, now))
		own->keys_saved = false;
	for (unsigned int i = 0; i < keys->onion_count; i++) {
		struct onion_key *key = &keys->onion[i];

		if (is_active(daemon, key, now) &&
		    floor_of(&kernel, key) > now + HORNET_CEILING_MAX) {
			log_line(LOG_WARNING, "the clock went back; replacing an onion key");
			onion_key_replace(key);
			own->keys_saved = false;
		}
	}
	erase_inactive(daemon, &kernel, now);
	if (!own->keys_saved) {
		if (keys_save(keys, &daemon->state, err) ||
		    ceilings_save(keys, &daemon->state, err))
			return -EIO;
		own->keys_saved = true;
	}

	own->floor = 0;
	for (unsigned int i = 0; !ret && i < keys->onion_count; i++)
		if (is_active(daemon, &keys->onion[i], now))
			ret = install(daemon, &keys->onion[i], &kernel, now, err);
	return ret;
}

static bool descriptor_is_current(const struct daemon *daemon, s64 now)
{
	const struct own *own = &daemon->own;
	s64 published = own->descriptor.published;
	struct descriptor_blob blob;

	if (!own->blob.len || published > now + PUBLISHED_LEAD ||
	    now >= published + ONION_KEY_LIFETIME)
		return false;
	keys_describe(&own->keys, &own->signer, &daemon->config, &own->circuits, published, &blob);
	return blob.len == own->blob.len && !memcmp(blob.bytes, own->blob.bytes, blob.len);
}

static int publish(struct daemon *daemon, s64 now, struct error *err)
{
	struct own *own = &daemon->own;
	int ret;

	if (!descriptor_is_current(daemon, now)) {
		s64 next = own->descriptor.published + 1;

		keys_describe(&own->keys, &own->signer, &daemon->config, &own->circuits,
			      next > now && next <= now + PUBLISHED_LEAD ? next : now, &own->blob);
		if (descriptor_parse(&own->blob, &own->descriptor, err))
			return -EINVAL;
		own->published = false;
		log_line(LOG_INFO, "signed a new descriptor, good until %s",
			 date_text(descriptor_end(&own->descriptor)).s);
	}
	if (own->published)
		return 0;
	ret = descriptor_write(&daemon->state, OWN_DESCRIPTOR_FILE, &own->blob, err) ?:
	      descriptor_write(&daemon->descriptors, descriptor_file_name(&own->descriptor).s,
			       &own->blob, err);
	own->published = !ret;
	return ret;
}

void own_upkeep(struct daemon *daemon)
{
	struct own *own = &daemon->own;
	s64 now = node_time(daemon);

	own->due_ms = monotonic_ms() + UPKEEP_MS;
	if (now <= 0 || now > UINT32_MAX - 2 * DESCRIPTOR_LIFETIME) {
		error_format(&own->key_trouble, "the clock says %s; set it", date_text(now).s);
		return;
	}
	if (!keep_onion_keys(daemon, now, &own->key_trouble))
		*own->key_trouble.text = '\0';
	if (!daemon->config.roles)
		own->blob.len = 0;
	if (!daemon->config.roles || !own->keys_saved ||
	    !publish(daemon, now, &own->publish_trouble))
		*own->publish_trouble.text = '\0';
}
