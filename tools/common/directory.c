// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>
#include <sys/stat.h>

#include "directory.h"

int directory_add(struct directory *directory, const struct descriptor *descriptor)
{
	if (directory->count == DIRECTORY_MAX)
		return -ENOSPC;
	if (directory->count == directory->capacity) {
		size_t capacity = directory->capacity ? 2 * directory->capacity : 16;
		struct descriptor *nodes = reallocarray(directory->nodes, capacity, sizeof(*nodes));

		if (!nodes)
			return -ENOMEM;
		directory->nodes = nodes;
		directory->capacity = capacity;
	}
	directory->nodes[directory->count++] = *descriptor;
	return 0;
}

static int match_identity(const void *identity, const void *node)
{
	return memcmp(identity, descriptor_identity(node), IDENTITY_LEN);
}

static int match_node_id(const void *node_id, const void *entry)
{
	const struct descriptor *const *node = entry;

	return memcmp(node_id, (*node)->node_id, HORNET_NODE_ID_LEN);
}

/* The newest of an identity's descriptors comes first. */
static int order_identities(const void *left, const void *right)
{
	const struct descriptor *a = left, *b = right;

	return match_identity(descriptor_identity(a), b) ?:
	       (a->published < b->published) - (a->published > b->published) ?:
	       b->filed - a->filed;
}

static int order_node_ids(const void *left, const void *right)
{
	const struct descriptor *const *a = left;

	return match_node_id((*a)->node_id, right);
}

static u32 mean_weight(const struct directory *directory)
{
	u64 sum = 0, count = 0;

	for (size_t i = 0; i < directory->count; i++) {
		sum += directory->nodes[i].weight;
		count += !!directory->nodes[i].weight;
	}
	return count ? sum / count : 1;
}

int directory_seal(struct directory *directory)
{
	struct descriptor *nodes = directory->nodes;
	size_t kept = 1;

	if (!directory->count)
		return 0;
	qsort(nodes, directory->count, sizeof(*nodes), order_identities);
	for (size_t i = 1; i < directory->count; i++) {
		struct descriptor *last = &nodes[kept - 1];

		if (!descriptor_is(&nodes[i], descriptor_identity(last))) {
			nodes[kept++] = nodes[i];
			continue;
		}
		last->listed |= nodes[i].listed;
		last->filed |= nodes[i].filed;
		last->weight = MAX(last->weight, nodes[i].weight);
	}
	directory->count = kept;
	directory->usual_weight = mean_weight(directory);

	free(directory->by_node_id);
	directory->by_node_id = calloc(kept, sizeof(struct descriptor *));
	if (!directory->by_node_id)
		return -ENOMEM;
	for (size_t i = 0; i < kept; i++)
		directory->by_node_id[i] = &nodes[i];
	qsort(directory->by_node_id, kept, sizeof(struct descriptor *), order_node_ids);
	return 0;
}

void directory_free(struct directory *directory)
{
	free(directory->nodes);
	free(directory->by_node_id);
	free(directory->acquaintances.list);
	bytes_free(&directory->revoked);
	bytes_free(&directory->members);
	memset(directory, 0, sizeof(*directory));
}

struct load {
	const struct folder *folder;
	const struct directory *old;
	struct directory new;
	void (*skip)(const char *why);
};

static int load_descriptor(struct load *load, const struct descriptor_blob *blob,
			   const struct descriptor *node, struct error *err)
{
	const struct descriptor *known = directory_find(load->old, descriptor_identity(node));
	int ret = 0;

	if (directory_revokes_node(&load->new, node))
		return error_set(err, -EKEYREVOKED, "one of its keys is revoked");
	/* Signatures are most of the cost, so check only those that are new. */
	if (!known || memcmp(known->digest, node->digest, sizeof(known->digest)) != 0)
		ret = descriptor_verify(blob, err);
	if (!ret && directory_add(&load->new, node))
		ret = error_set(err, -ENOSPC, "the limit is %d descriptors", DIRECTORY_MAX);
	return ret;
}

static int load_one(struct load *load, const char *name, struct error *err)
{
	struct descriptor_blob blob;
	struct descriptor node;
	int ret;

	ret = descriptor_read(load->folder, name, &blob, &node, err);
	if (ret)
		return ret;
	node.filed = true;
	ret = load_descriptor(load, &blob, &node, err);
	if (ret)
		error_prefix(err, "%s/%s", load->folder->path, name);
	return ret;
}

static void load_file(const char *name, void *data)
{
	struct load *load = data;
	struct error err;

	if (!load_one(load, name, &err))
		return;
	load->new.skipped++;
	if (load->skip)
		load->skip(err.text);
}

static int order_members(const void *a, const void *b)
{
	return memcmp(a, b, HORNET_NODE_ID_LEN);
}

static void add_member(struct directory *directory, const u8 *link_key)
{
	u8 node_id[HORNET_NODE_ID_LEN];

	node_id_of(node_id, link_key);
	bytes_add(&directory->members, node_id, sizeof(node_id));
}

static bool load_lists(struct directory *directory, const struct network *network)
{
	const struct charter *charter = &network->charter;
	struct bytes *revoked = &directory->revoked, *members = &directory->members;
	struct entry entry;
	u8 key[KEY_LEN];

	directory->closed = charter->closed;
	bytes_add(revoked, charter->revoked, charter->revoked_count * KEY_LEN);
	bytes_grow(members, 0);
	/* Authorities show these keys when they check that a node can be reached. */
	for (unsigned int i = 0; i < charter->seat_count; i++)
		if (!crypto_sign_ed25519_pk_to_curve25519(key, charter->seats[i].key))
			add_member(directory, key);
	for_each_entry(&entry, &network->consensus) {
		if (entry.kind == ENTRY_REVOKED)
			bytes_add(revoked, entry.key, KEY_LEN);
		else if (entry.kind == ENTRY_MEMBER)
			add_member(directory, entry.key);
	}
	if (revoked->failed || members->failed)
		return false;
	qsort(revoked->data, revoked->len / KEY_LEN, KEY_LEN, order_keys);
	qsort(members->data, members->len / HORNET_NODE_ID_LEN, HORNET_NODE_ID_LEN, order_members);
	return true;
}

/* A descriptor that this version cannot read is no fault of this node's, and is passed over. */
static void load_consensus(struct load *load, const struct listing *consensus)
{
	struct descriptor_blob blob;
	struct descriptor node;
	struct entry entry;
	struct error err;

	for_each_entry(&entry, consensus) {
		if (entry.kind != ENTRY_NODE ||
		    descriptor_take(entry.value, entry.len, &blob, &node, &err) ||
		    !descriptor_is(&node, entry.key))
			continue;
		node.listed = true;
		node.weight = entry.weight;
		node.expires = MIN(node.expires, listing_expires(consensus) + CONSENSUS_GRACE);
		load_descriptor(load, &blob, &node, &err);
	}
}

/* The mark is for one link key, and the folder may have a descriptor with another. */
static void load_marks(struct directory *directory, const struct listing *consensus)
{
	struct entry entry;

	for_each_entry(&entry, consensus) {
		const struct attested_mark *mark = (const void *)entry.value;
		const struct descriptor *node;

		if (entry.kind != ENTRY_ATTESTED || entry.len < sizeof(*mark))
			continue;
		node = directory_find(directory, entry.key);
		if (node && same_key(node->link_key, mark->link_key))
			directory->nodes[node - directory->nodes].attested = true;
	}
}

int directory_load(struct directory *directory, const struct folder *folder,
		   const struct network *network, void (*skip)(const char *why), struct error *err)
{
	struct load load = { .folder = folder, .old = directory, .skip = skip };
	int ret = 0;

	if (network && !load_lists(&load.new, network))
		ret = error_set(err, -ENOMEM, "out of memory");
	if (!ret && folder)
		ret = folder_walk(folder, DESCRIPTOR_SUFFIX, load_file, &load, err);
	if (!ret && network)
		load_consensus(&load, &network->consensus);
	if (!ret && directory_seal(&load.new))
		ret = error_set(err, -ENOMEM, "out of memory");
	if (ret) {
		directory_free(&load.new);
		return ret;
	}
	if (network)
		load_marks(&load.new, &network->consensus);
	load.new.attested = directory->attested;
	for (size_t i = 0; directory->attested == ATTESTED_REQUIRE && i < load.new.count; i++)
		load.new.nodes[i].shunned = !load.new.nodes[i].attested;
	load.new.acquaintances = directory->acquaintances;
	directory->acquaintances.list = NULL;
	directory_free(directory);
	*directory = load.new;
	return 0;
}

struct fingerprint {
	const struct folder *folder;
	u64 sum;
};

static void fingerprint_file(const char *name, void *data)
{
	static const u8 key[crypto_shorthash_KEYBYTES];
	struct fingerprint *fingerprint = data;
	struct stat info;
	u64 facts[4], hash;

	if (fstatat(fingerprint->folder->fd, name, &info, 0))
		return;
	facts[0] = info.st_ino;
	facts[1] = info.st_size;
	facts[2] = info.st_ctim.tv_sec;
	facts[3] = info.st_ctim.tv_nsec;
	crypto_shorthash((u8 *)&hash, (const u8 *)facts, sizeof(facts), key);
	fingerprint->sum += hash;
}

u64 directory_fingerprint(const struct folder *folder)
{
	struct fingerprint fingerprint = { .folder = folder };
	struct error err;

	folder_walk(folder, DESCRIPTOR_SUFFIX, fingerprint_file, &fingerprint, &err);
	return fingerprint.sum;
}

static bool has_revoked(const struct directory *directory, const u8 *key)
{
	return bsearch(key, directory->revoked.data, directory->revoked.len / KEY_LEN, KEY_LEN,
		       order_keys);
}

static bool revokes_key(const struct directory *directory, const u8 *identity, const u8 *key)
{
	u8 mark[KEY_LEN];

	if (!directory->revoked.len)
		return false;
	revocation_mark(mark, identity, key);
	return has_revoked(directory, key) || has_revoked(directory, mark);
}

bool directory_revokes(const struct directory *directory, const u8 *identity)
{
	return revokes_key(directory, identity, identity);
}

bool directory_revokes_certificate(const struct directory *directory,
				   const struct certificate *certificate)
{
	return directory_revokes(directory, certificate->identity) ||
	       revokes_key(directory, certificate->identity, certificate->signing_key);
}

bool directory_revokes_node(const struct directory *directory, const struct descriptor *node)
{
	return directory_revokes_certificate(directory, &node->certificate) ||
	       revokes_key(directory, descriptor_identity(node), node->link_key);
}

struct acquaintance *directory_acquaintance(const struct directory *directory, const u8 *identity)
{
	const struct acquaintances *others = &directory->acquaintances;

	for (size_t i = 0; i < others->count; i++) {
		struct acquaintance *other = &others->list[i];

		if (descriptor_is(&other->node, identity))
			return directory_revokes_node(directory, &other->node) ? NULL : other;
	}
	return NULL;
}

int directory_meet(struct directory *directory, const struct descriptor *node, s64 now)
{
	struct acquaintances *others = &directory->acquaintances;
	size_t at, oldest = 0;

	if (!others->list)
		others->list = calloc(ACQUAINTANCES_MAX, sizeof(*others->list));
	if (!others->list)
		return -ENOMEM;
	for (at = 0; at < others->count; at++) {
		if (descriptor_is(&others->list[at].node, descriptor_identity(node)))
			break;
		if (others->list[at].learnt < others->list[oldest].learnt)
			oldest = at;
	}
	if (at == ACQUAINTANCES_MAX)
		at = oldest;
	others->count += at == others->count;
	others->list[at] = (struct acquaintance) { *node, now };
	return 0;
}

const struct descriptor *directory_find(const struct directory *directory, const u8 *identity)
{
	const struct descriptor *node = NULL;
	const struct acquaintance *other;

	if (directory->count)
		node = bsearch(identity, directory->nodes, directory->count, sizeof(*node),
			       match_identity);
	other = node ? NULL : directory_acquaintance(directory, identity);
	return other ? &other->node : node;
}

static const struct descriptor *find_listed_id(const struct directory *directory, const u8 *node_id)
{
	const struct descriptor **entry;

	if (!directory->count)
		return NULL;
	entry = bsearch(node_id, directory->by_node_id, directory->count,
			sizeof(struct descriptor *), match_node_id);
	return entry ? *entry : NULL;
}

const struct descriptor *directory_find_node_id(const struct directory *directory,
						const u8 *node_id)
{
	const struct descriptor *found = find_listed_id(directory, node_id);

	for (size_t i = 0; !found && i < directory->acquaintances.count; i++) {
		const struct descriptor *node = &directory->acquaintances.list[i].node;

		if (!memcmp(node->node_id, node_id, HORNET_NODE_ID_LEN) &&
		    !directory_revokes_node(directory, node))
			found = node;
	}
	return found;
}

bool directory_admits(const struct directory *directory, const u8 *node_id)
{
	const struct bytes *members = &directory->members;

	return !directory->closed || find_listed_id(directory, node_id) ||
	       bsearch(node_id, members->data, members->len / HORNET_NODE_ID_LEN,
		       HORNET_NODE_ID_LEN, order_members);
}

const struct descriptor *directory_find_name(const struct directory *directory, const char *name,
					     struct error *err)
{
	const struct descriptor *found = NULL;
	u8 identity[IDENTITY_LEN];

	if (descriptor_name_valid(name, strlen(name))) {
		for (size_t i = 0; i < directory->count; i++) {
			if (strcasecmp(directory->nodes[i].nickname, name) != 0)
				continue;
			if (found) {
				error_format(err, "several nodes are \"%s\"; use an identity",
					     name);
				return NULL;
			}
			found = &directory->nodes[i];
		}
	} else {
		if (parse_identity(name, identity, err))
			return NULL;
		found = directory_find(directory, identity);
	}
	if (!found)
		error_format(err, "no descriptor for \"%s\"; see \"hornet descriptor import\"",
			     name);
	return found;
}

size_t directory_relays(const struct directory *directory, const u8 *self, s64 now)
{
	size_t count = 0;

	for (size_t i = 0; i < directory->count; i++)
		count += descriptor_is_relay(&directory->nodes[i], now) &&
			 !descriptor_is(&directory->nodes[i], self);
	return count;
}

bool directory_out_of_time(const struct directory *directory, const u8 *self, s64 now)
{
	bool any = false;

	for (size_t i = 0; i < directory->count; i++) {
		const struct descriptor *node = &directory->nodes[i];

		if (descriptor_is(node, self) || !node->compatible)
			continue;
		if (descriptor_state(node, now) == DESCRIPTOR_VALID)
			return false;
		any = true;
	}
	return any;
}
