// SPDX-License-Identifier: GPL-2.0
#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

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
	       (a->published < b->published) - (a->published > b->published);
}

static int order_node_ids(const void *left, const void *right)
{
	const struct descriptor *const *a = left;

	return match_node_id((*a)->node_id, right);
}

int directory_seal(struct directory *directory)
{
	struct descriptor *nodes = directory->nodes;
	size_t kept = 1;

	if (!directory->count)
		return 0;
	qsort(nodes, directory->count, sizeof(*nodes), order_identities);
	for (size_t i = 1; i < directory->count; i++)
		if (!descriptor_is(&nodes[i], descriptor_identity(&nodes[kept - 1])))
			nodes[kept++] = nodes[i];
	directory->count = kept;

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
	memset(directory, 0, sizeof(*directory));
}

int directory_walk(const struct folder *folder, void (*visit)(const char *name, void *data),
		   void *data, struct error *err)
{
	int fd = openat(folder->fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *dir = fd < 0 ? NULL : fdopendir(fd);
	struct dirent *entry;

	if (!dir) {
		int ret = error_errno(err, folder->path);

		if (fd >= 0)
			close(fd);
		return ret;
	}
	while ((entry = readdir(dir))) {
		const char *suffix = strrchr(entry->d_name, '.');

		if (entry->d_name[0] != '.' && suffix && !strcasecmp(suffix, DESCRIPTOR_SUFFIX))
			visit(entry->d_name, data);
	}
	closedir(dir);
	return 0;
}

struct load {
	const struct folder *folder;
	const struct directory *old;
	struct directory new;
	void (*skip)(const char *why);
};

static int load_one(struct load *load, const char *name, struct error *err)
{
	const struct descriptor *known;
	struct descriptor descriptor;
	struct descriptor_blob blob;
	int ret;

	ret = descriptor_read(load->folder, name, &blob, &descriptor, err);
	if (ret)
		return ret;

	/* Signatures are most of the cost, so check only those that are new. */
	known = directory_find(load->old, descriptor_identity(&descriptor));
	if (!known || memcmp(known->digest, descriptor.digest, sizeof(known->digest)) != 0)
		ret = descriptor_verify(&blob, err);
	if (!ret && directory_add(&load->new, &descriptor))
		ret = error_set(err, -ENOSPC, "the limit is %d descriptors", DIRECTORY_MAX);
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

int directory_load(struct directory *directory, const struct folder *folder,
		   void (*skip)(const char *why), struct error *err)
{
	struct load load = { .folder = folder, .old = directory, .skip = skip };
	int ret = directory_walk(folder, load_file, &load, err);

	if (!ret && directory_seal(&load.new))
		ret = error_set(err, -ENOMEM, "%s: out of memory", folder->path);
	if (ret) {
		directory_free(&load.new);
		return ret;
	}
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

	directory_walk(folder, fingerprint_file, &fingerprint, &err);
	return fingerprint.sum;
}

const struct descriptor *directory_find(const struct directory *directory, const u8 *identity)
{
	if (!directory->count)
		return NULL;
	return bsearch(identity, directory->nodes, directory->count, sizeof(*directory->nodes),
		       match_identity);
}

const struct descriptor *directory_find_node_id(const struct directory *directory,
						const u8 *node_id)
{
	const struct descriptor **entry;

	if (!directory->count)
		return NULL;
	entry = bsearch(node_id, directory->by_node_id, directory->count,
			sizeof(struct descriptor *), match_node_id);
	return entry ? *entry : NULL;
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
