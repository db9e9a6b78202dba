// SPDX-License-Identifier: GPL-2.0
#include <unistd.h>

#include "slots.h"

#define MAGIC		"HORNETSL"
#define MAGIC_LEN	8
#define VERSION		1
#define NAME_LEN	6

struct head {
	u8 magic[MAGIC_LEN];	/* written last: without it, a slot is empty */
	__be32 version;
	__be32 len;
	__be64 serial;
	/* What comes before is the associated data. */
	u8 nonce[crypto_aead_xchacha20poly1305_ietf_NPUBBYTES];
	u8 tag[crypto_aead_xchacha20poly1305_ietf_ABYTES];
} __packed;

static off_t slot_size(const struct slots *slots)
{
	return slots->size / 2 / SLOT_HEAD_SIZE * SLOT_HEAD_SIZE;
}

size_t slots_capacity(const struct slots *slots)
{
	return MIN(MAX(slot_size(slots) - SLOT_HEAD_SIZE, 0), SLOT_VALUE_MAX);
}

static int transfer(const struct slots *slots, bool write, unsigned int slot, off_t at, void *data,
		    size_t len, struct error *err)
{
	if (!slots_capacity(slots))
		return error_set(err, -ENOSPC, "the partition is too small");
	at += slots->start + slot * slot_size(slots);
	for (size_t done = 0; done < len;) {
		ssize_t step = write ? pwrite(slots->fd, (u8 *)data + done, len - done, at + done) :
				       pread(slots->fd, (u8 *)data + done, len - done, at + done);

		if (step <= 0)
			return error_set(err, -EIO, "cannot %s the disk: %s", write ? "write" : "read",
					 step ? strerror(errno) : "it ends too soon");
		done += step;
	}
	return 0;
}

static int flush(const struct slots *slots, struct error *err)
{
	return fdatasync(slots->fd) ? error_errno(err, "cannot write the disk") : 0;
}

static int read_heads(const struct slots *slots, struct head heads[2], struct error *err)
{
	return transfer(slots, false, 0, 0, &heads[0], sizeof(*heads), err) ?:
	       transfer(slots, false, 1, 0, &heads[1], sizeof(*heads), err);
}

static bool is_used(const struct head *head)
{
	return !memcmp(head->magic, MAGIC, MAGIC_LEN);
}

static int open_slot(const struct slots *slots, unsigned int slot, const struct head *head,
		     const u8 *key, struct bytes *value, struct error *err)
{
	size_t len = be32toh(head->len);
	u8 *data;
	int ret;

	if (len > slots_capacity(slots))
		return -EBADMSG;
	value->len = 0;
	data = bytes_grow(value, len);
	if (!data)
		return bytes_check(value, err);
	ret = transfer(slots, false, slot, SLOT_HEAD_SIZE, data, len, err);
	if (!ret && crypto_aead_xchacha20poly1305_ietf_decrypt_detached(data, NULL, data, len,
			head->tag, (const u8 *)head, offsetof(struct head, nonce), head->nonce, key))
		return -EBADMSG;
	return ret;
}

int slots_read(struct slots *slots, const u8 key[SLOTS_KEY_LEN], struct bytes *value,
	       struct error *err)
{
	struct head heads[2];
	unsigned int newer;
	int ret = read_heads(slots, heads, err);

	if (ret)
		return ret;
	slots->serial = 0;
	slots->next = 0;
	slots->damaged = false;
	for (int i = 0; i < 2; i++)
		if (is_used(&heads[i]) && be32toh(heads[i].version) > VERSION)
			return error_set(err, -EPROTO, "format %u needs a later version of HORNET",
					 be32toh(heads[i].version));
	newer = be64toh(heads[1].serial) > be64toh(heads[0].serial);
	for (unsigned int i = 0; i < 2; i++) {
		unsigned int slot = newer ^ i;

		if (!is_used(&heads[slot]))
			continue;
		ret = open_slot(slots, slot, &heads[slot], key, value, err);
		if (!ret) {
			slots->serial = be64toh(heads[slot].serial);
			slots->next = !slot;
		}
		if (ret != -EBADMSG)
			return ret;
		slots->damaged = true;
	}
	value->len = 0;
	return slots->damaged ? error_set(err, -EBADMSG, "it is damaged, or has another key") :
				error_set(err, -ENOENT, "it is empty");
}

static int write_slot(struct slots *slots, struct head head, const struct bytes *value,
		      struct error *err)
{
	unsigned int slot = slots->next;
	int ret;

	memset(head.magic, 0, MAGIC_LEN);
	ret = transfer(slots, true, slot, 0, &head, sizeof(head), err) ?:
	      transfer(slots, true, slot, SLOT_HEAD_SIZE, value->data, value->len, err) ?:
	      flush(slots, err) ?: transfer(slots, true, slot, 0, MAGIC, MAGIC_LEN, err) ?:
	      flush(slots, err);
	if (ret)
		return ret;
	slots->serial = be64toh(head.serial);
	slots->next = !slot;
	return 0;
}

int slots_write(struct slots *slots, const u8 key[SLOTS_KEY_LEN], struct bytes *value,
		struct error *err)
{
	struct head head = {
		.version = htobe32(VERSION), .len = htobe32(value->len),
		.serial = htobe64(slots->serial + 1),
	};
	bool first = !slots->serial;
	int ret = bytes_check(value, err);

	if (ret)
		return ret;
	if (value->len > slots_capacity(slots))
		return error_set(err, -ENOSPC, "%zu bytes do not fit in half of the partition",
				 value->len);
	memcpy(head.magic, MAGIC, MAGIC_LEN);
	randombytes_buf(head.nonce, sizeof(head.nonce));
	crypto_aead_xchacha20poly1305_ietf_encrypt_detached(value->data, head.tag, NULL, value->data,
		value->len, (const u8 *)&head, offsetof(struct head, nonce), NULL, head.nonce, key);
	ret = write_slot(slots, head, value, err);
	/* With only one copy, a damaged magic would pass for an empty partition. */
	return ret || !first ? ret : write_slot(slots, head, value, err);
}

int slots_erase(struct slots *slots, struct error *err)
{
	struct head none = {};

	slots->serial = 0;
	slots->next = 0;
	return transfer(slots, true, 0, 0, &none, sizeof(none), err) ?:
	       transfer(slots, true, 1, 0, &none, sizeof(none), err) ?: flush(slots, err);
}

int slots_name(const struct slots *slots, struct text *name, struct error *err)
{
	u8 digest[crypto_hash_sha256_BYTES];
	struct head heads[2];
	int ret = read_heads(slots, heads, err);

	if (ret)
		return ret;
	crypto_hash_sha256(digest, (const u8 *)heads, sizeof(heads));
	*name = hex_text(digest, NAME_LEN);
	return is_used(&heads[0]) || is_used(&heads[1]);
}
