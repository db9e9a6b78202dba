// SPDX-License-Identifier: GPL-2.0
#include <ctype.h>
#include <fnmatch.h>

#include "backup.h"
#include "guards.h"
#include "hosting.h"
#include "ota_store.h"

#define BACKUP_VERSION	1
#define FLAG_SEALED	0x01
#define PUBLIC_MODE	0644

struct backup_head {
	char magic[BACKUP_MAGIC_LEN];
	u8 version, flags;
	__be64 time;
} __packed;

/* The name and the content follow. */
struct file_head {
	u8 place, name_len;
	__be32 len;
} __packed;

/*
 * Only what is listed goes in or comes out. So neither the ceilings nor a stray copy
 * of the onion keys can, and no name in a backup leads out of its folder.
 */
static const struct kind {
	enum place place;
	const char *pattern;
	mode_t mode;
	bool json;
} kinds[] = {
	{ PLACE_CONFIG, LAYOUT_CONFIG_NAME, PUBLIC_MODE, false },
	{ PLACE_STATE, IDENTITY_FILE, PUBLIC_MODE, true },
	{ PLACE_STATE, IDENTITY_SECRET_FILE, SECRET_MODE, true },
	{ PLACE_STATE, NETWORK_SECRET_FILE, SECRET_MODE, true },
	{ PLACE_STATE, CHARTER_FILE, PUBLIC_MODE, false },
	{ PLACE_STATE, TRUST_FILE, PUBLIC_MODE, false },
	{ PLACE_STATE, OTA_ANCHOR_FILE, SECRET_MODE, true },
	{ PLACE_STATE, OTA_SIGNER_FILE, SECRET_MODE, true },
	{ PLACE_DAEMON, SIGNER_FILE, SECRET_MODE, true },
	{ PLACE_DAEMON, KEYS_FILE, SECRET_MODE, true },
	{ PLACE_DAEMON, IKE_KEY_FILE, SECRET_MODE, true },
	{ PLACE_DAEMON, OWN_DESCRIPTOR_FILE, PUBLIC_MODE, false },
	{ PLACE_DAEMON, GUARDS_FILE, SECRET_MODE, true },
	{ PLACE_DAEMON, SECONDS_FILE, SECRET_MODE, true },
	{ PLACE_DAEMON, CHARTER_FILE, PUBLIC_MODE, false },
	{ PLACE_DAEMON, CONSENSUS_FILE, PUBLIC_MODE, false },
	{ PLACE_DAEMON, ADMISSION_FILE, PUBLIC_MODE, true },
	{ PLACE_DAEMON, "*" SERVICE_SUFFIX, SECRET_MODE, true },
	{ PLACE_DAEMON, NAMES_FILE, SECRET_MODE, true },
	{ PLACE_DAEMON, OTA_AS_FILE, SECRET_MODE, true },
	{ PLACE_DAEMON, OTA_COVERS_FILE, SECRET_MODE, true },
	{ PLACE_DAEMON, OTA_HOSTS_FILE, SECRET_MODE, true },
	{ PLACE_DAEMON, OTA_IKE_KEY_FILE, SECRET_MODE, true },
	{ PLACE_DAEMON, OTA_SIGNER_FILE, SECRET_MODE, true },
	{ PLACE_AUTHORITY, AUTHORITY_KEY_FILE, SECRET_MODE, true },
	{ PLACE_AUTHORITY, CHARTER_FILE, PUBLIC_MODE, false },
	{ PLACE_AUTHORITY, CONSENSUS_FILE, PUBLIC_MODE, false },
	{ PLACE_AUTHORITY, DATABASE_FILE, PUBLIC_MODE, false },
	{ PLACE_AUTHORITY, DATABASE_LOG_FILE, PUBLIC_MODE, false },
	{ PLACE_DESCRIPTORS, "*" DESCRIPTOR_SUFFIX, PUBLIC_MODE, false },
	{ PLACE_DESCRIPTORS, "*.ota", PUBLIC_MODE, false },
};

static const struct kind *find_kind(enum place place, const char *name)
{
	int flags = FNM_PATHNAME | FNM_PERIOD;

	/* Names appear in messages. */
	for (const char *c = name; *c; c++)
		if (iscntrl((unsigned char)*c))
			return NULL;
	/* An ending may be in any case, as for folder_walk(). */
	for (const struct kind *kind = kinds; kind < kinds + ARRAY_SIZE(kinds); kind++)
		if (kind->place == place &&
		    !fnmatch(kind->pattern, name, flags | (*kind->pattern == '*' ? FNM_CASEFOLD : 0)))
			return kind;
	return NULL;
}

mode_t backup_mode(enum place place, const char *name)
{
	const struct kind *kind = find_kind(place, name);

	return kind ? kind->mode : 0;
}

void backup_begin(struct bytes *out, s64 time, bool sealed)
{
	struct backup_head head = {
		.version = BACKUP_VERSION, .flags = sealed ? FLAG_SEALED : 0, .time = htobe64(time),
	};

	memcpy(head.magic, BACKUP_MAGIC, sizeof(head.magic));
	bytes_add(out, &head, sizeof(head));
}

int backup_add(struct bytes *out, const struct backup_file *file, struct error *err)
{
	struct file_head head = { file->place, strlen(file->name), htobe32(file->len) };

	if (out->len + sizeof(head) + head.name_len + file->len + DIGEST_LEN > BACKUP_MAX)
		return error_set(err, -EFBIG, "a backup holds at most %zu MiB", BACKUP_MAX >> 20);
	bytes_add(out, &head, sizeof(head));
	bytes_add(out, file->name, head.name_len);
	bytes_add(out, file->data, file->len);
	return bytes_check(out, err);
}

void backup_end(struct bytes *out)
{
	u8 *digest = bytes_grow(out, DIGEST_LEN);

	if (digest)
		crypto_hash_sha256(digest, out->data, out->len - DIGEST_LEN);
}

bool backup_next(struct reader *files, struct backup_file *file)
{
	struct file_head head;

	if (!reader_copy(files, &head, sizeof(head)) ||
	    !reader_copy(files, file->name, head.name_len))
		return false;
	file->name[head.name_len] = '\0';
	if (head.place >= PLACES || strlen(file->name) != head.name_len)
		return false;
	file->place = head.place;
	file->len = be32toh(head.len);
	file->data = reader_take(files, file->len);
	return file->data;
}

bool backup_find(const struct backup *backup, enum place place, const char *name,
		 struct backup_file *file)
{
	struct reader files = backup->files;

	while (backup_next(&files, file))
		if (file->place == place && !strcmp(file->name, name))
			return true;
	return false;
}

static int parse_json(const struct backup_file *file, store_parser *parse, void *object,
		      struct error *err)
{
	int ret = store_parse((const char *)file->data, file->len, parse, object, err);

	if (ret == -EPROTO)
		error_prefix(err, "%s", file->name);
	else if (ret)
		error_format(err, "%s is damaged", file->name);
	return ret;
}

static bool take_any(json_t *root __always_unused, void *object __always_unused)
{
	return true;
}

static int check_files(struct backup *backup, struct error *err)
{
	struct reader files = backup->files;
	struct backup_file file, last = {};
	int ret = 0;

	for (; !ret && files.left; last = file) {
		const struct kind *kind;

		if (!backup_next(&files, &file) || file.place < last.place ||
		    (file.place == last.place && strcmp(file.name, last.name) <= 0))
			return error_set(err, -EBADMSG, "the list of files is malformed");
		if (++backup->count > BACKUP_FILES_MAX)
			return error_set(err, -EFBIG, "a backup holds at most %d files",
					 BACKUP_FILES_MAX);
		kind = find_kind(file.place, file.name);
		if (!kind)
			return error_set(err, -EBADMSG,
					 "file %u is none that this version of HORNET keeps",
					 backup->count);
		if (kind->json)
			ret = parse_json(&file, take_any, NULL, err);
	}
	return ret;
}

/* Without @parse, it need only be there. */
static int require(const struct backup *backup, enum place place, const char *name,
		   store_parser *parse, void *object, struct error *err)
{
	struct backup_file file;

	if (!backup_find(backup, place, name, &file))
		return error_set(err, -EBADMSG, "%s is missing", name);
	return parse ? parse_json(&file, parse, object, err) : 0;
}

static int check_node(struct backup *backup, struct error *err)
{
	struct signer signer = {};
	struct keys keys = {};
	int ret;

	ret = require(backup, PLACE_CONFIG, LAYOUT_CONFIG_NAME, NULL, NULL, err) ?:
	      require(backup, PLACE_STATE, IDENTITY_FILE, identity_from_json, backup->identity,
		      err) ?:
	      require(backup, PLACE_DAEMON, SIGNER_FILE, signer_from_json, &signer, err) ?:
	      require(backup, PLACE_DAEMON, KEYS_FILE, keys_from_json, &keys, err);
	if (!ret && !same_key(signer.certificate.identity, backup->identity))
		ret = error_set(err, -EBADMSG, "the signing key belongs to another identity");
	/* Nothing says which setups they have accepted. */
	if (!ret && keys.onion_count)
		ret = error_set(err, -EBADMSG, "it holds onion keys, which no backup may");
	explicit_bzero(&signer, sizeof(signer));
	explicit_bzero(&keys, sizeof(keys));
	return ret;
}

int backup_parse(struct backup *backup, const u8 *bytes, size_t len, struct error *err)
{
	struct reader reader = { bytes, len };
	struct backup_head head;
	u8 digest[DIGEST_LEN];

	if (!reader_copy(&reader, &head, sizeof(head)) ||
	    memcmp(head.magic, BACKUP_MAGIC, sizeof(head.magic)) != 0)
		return error_set(err, -EBADMSG, "this is not a backup of a HORNET node");
	if (head.version > BACKUP_VERSION)
		return error_set(err, -EPROTO, "format %u needs a later version of HORNET",
				 head.version);
	if (reader.left < DIGEST_LEN || crypto_hash_sha256(digest, bytes, len - DIGEST_LEN) ||
	    memcmp(digest, bytes + len - DIGEST_LEN, DIGEST_LEN) != 0)
		return error_set(err, -EBADMSG, "it is damaged or cut short; copy it again");
	if (!head.version || head.flags & ~FLAG_SEALED)
		return error_set(err, -EBADMSG, "its header is malformed");

	*backup = (struct backup) {
		.time = wire_time(head.time),
		.sealed = head.flags & FLAG_SEALED,
		.files = { reader.at, reader.left - DIGEST_LEN },
	};
	return check_files(backup, err) ?: check_node(backup, err);
}
