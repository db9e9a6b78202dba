// SPDX-License-Identifier: GPL-2.0
#include "listing.h"

#define FORMAT		1
#define LISTING_LABEL	"hornet-v1 listing"

/* Lengths that only a difference has. Neither comes with a value. */
#define LEN_REWEIGHED	0xfffe
#define LEN_REMOVED	0xffff

struct entry_head {
	u8 kind;
	u8 key[KEY_LEN];
	__be32 weight;
	__be16 len;
} __packed;

static size_t value_len(size_t len)
{
	return len < LEN_REWEIGHED ? len : 0;
}

bool listing_next(struct reader *entries, struct entry *entry)
{
	struct reader rest = *entries;
	const struct entry_head *head = reader_take(&rest, sizeof(*head));

	if (!head)
		return false;
	*entry = (struct entry) {
		.kind = head->kind,
		.key = head->key,
		.weight = be32toh(head->weight),
		.len = be16toh(head->len),
		.value = reader_take(&rest, value_len(be16toh(head->len))),
	};
	if (entry->value)
		*entries = rest;
	return entry->value;
}

int entry_order(const struct entry *a, const struct entry *b)
{
	return a->kind - b->kind ?: order_keys(a->key, b->key);
}

static void put_entry(struct bytes *out, const struct entry *entry, size_t len)
{
	struct entry_head head = {
		.kind = entry->kind, .weight = htobe32(entry->weight), .len = htobe16(len),
	};

	memcpy(head.key, entry->key, KEY_LEN);
	bytes_add(out, &head, sizeof(head));
	bytes_add(out, entry->value, value_len(len));
}

void listing_add(struct listing *listing, const struct entry *entry)
{
	put_entry(&listing->entries, entry, entry->len);
}

static int digest_entries(const struct listing *listing, u8 *digest, struct error *err)
{
	if (bytes_check(&listing->entries, err))
		return -ENOMEM;
	if (!listing->entries.len || listing->entries.len > LISTING_MAX - 1024)
		return error_set(err, -EFBIG, "the list is empty, or over %d MiB",
				 LISTING_MAX >> 20);
	return crypto_hash_sha256(digest, listing->entries.data, listing->entries.len);
}

int listing_close(struct listing *listing, enum listing_kind kind, const u8 *network, s64 time,
		  struct error *err)
{
	listing->head = (struct listing_head) {
		.format = FORMAT,
		.kind = kind,
		.time = htobe64(time),
		.expires = htobe64(time + LISTING_LIFETIME),
	};
	memcpy(listing->head.network, network, KEY_LEN);
	return digest_entries(listing, listing->head.digest, err);
}

void listing_free(struct listing *listing)
{
	bytes_free(&listing->entries);
	memset(listing, 0, sizeof(*listing));
}

void listing_sign(const struct listing *listing, const struct signing_key *key,
		  struct endorsement *endorsement)
{
	memcpy(endorsement->key, key->public, KEY_LEN);
	signature_make(endorsement->signature, LISTING_LABEL, &listing->head, sizeof(listing->head),
		       key->secret);
}

bool listing_endorsed_by(const struct listing *listing, const u8 *key)
{
	for (unsigned int i = 0; i < listing->endorsement_count; i++)
		if (same_key(listing->endorsements[i].key, key))
			return true;
	return false;
}

bool listing_endorse(struct listing *listing, const struct endorsement *endorsement)
{
	if (listing->endorsement_count == SEATS_MAX ||
	    listing_endorsed_by(listing, endorsement->key) ||
	    !signature_valid(endorsement->signature, LISTING_LABEL, &listing->head,
			     sizeof(listing->head), endorsement->key))
		return false;
	listing->endorsements[listing->endorsement_count++] = *endorsement;
	return true;
}

/* The entries of two sorted lists, side by side. */
struct pairing {
	struct reader readers[2];
	struct entry heads[2];
	bool waiting[2];
};

/* The next key's entry in each list, or NULL where one lacks it. */
static bool next_pair(struct pairing *pairing, const struct entry **old, const struct entry **new)
{
	int order;

	for (int i = 0; i < 2; i++)
		if (!pairing->waiting[i])
			pairing->waiting[i] = listing_next(&pairing->readers[i],
							   &pairing->heads[i]);
	if (!pairing->waiting[0] && !pairing->waiting[1])
		return false;
	if (pairing->waiting[0] && pairing->waiting[1])
		order = entry_order(&pairing->heads[0], &pairing->heads[1]);
	else
		order = pairing->waiting[0] ? -1 : 1;
	*old = order <= 0 ? &pairing->heads[0] : NULL;
	*new = order >= 0 ? &pairing->heads[1] : NULL;
	pairing->waiting[0] &= !*old;
	pairing->waiting[1] &= !*new;
	return true;
}

static bool same_value(const struct entry *a, const struct entry *b)
{
	return a->len == b->len && !memcmp(a->value, b->value, a->len);
}

int listing_write(const struct listing *listing, const struct listing *base, struct bytes *out,
		  struct error *err)
{
	struct pairing pairing = { .readers[1] = listing_entries(listing) };
	u8 count = listing->endorsement_count;
	const struct entry *old, *new;

	if (base)
		pairing.readers[0] = listing_entries(base);
	bytes_add(out, &listing->head, sizeof(listing->head));
	bytes_add(out, &count, sizeof(count));
	bytes_add(out, listing->endorsements, count * sizeof(struct endorsement));
	while (next_pair(&pairing, &old, &new)) {
		if (!new)
			put_entry(out, old, LEN_REMOVED);
		else if (!old || !same_value(old, new))
			put_entry(out, new, new->len);
		else if (old->weight != new->weight)
			put_entry(out, new, LEN_REWEIGHED);
	}
	return bytes_check(out, err);
}

static bool apply_changes(struct listing *listing, struct pairing *pairing)
{
	const struct entry *old, *change;
	struct entry last = {};

	while (next_pair(pairing, &old, &change)) {
		struct entry entry = change ? *change : *old;

		if (last.key && entry_order(&last, &entry) >= 0)
			return false;
		last = entry;
		if (entry.len >= LEN_REWEIGHED && !old)
			return false;
		if (entry.len == LEN_REWEIGHED) {
			entry.value = old->value;
			entry.len = old->len;
		}
		if (entry.len != LEN_REMOVED)
			listing_add(listing, &entry);
	}
	return !pairing->readers[1].left;
}

static int read_listing(struct listing *listing, struct pairing *pairing, struct error *err)
{
	const struct listing_head *head = &listing->head;
	struct reader *reader = &pairing->readers[1];
	const struct endorsement *endorsements = NULL;
	u8 digest[DIGEST_LEN], count = 0;
	int ret;

	if (reader_copy(reader, &listing->head, sizeof(*head)) &&
	    (head->format != FORMAT || head->zero[0] || head->zero[1]))
		return error_set(err, -EPROTO, "the list needs a later version of HORNET");
	if (head->format && reader_copy(reader, &count, sizeof(count)) && count <= SEATS_MAX)
		endorsements = reader_take(reader, count * sizeof(*endorsements));
	if (!endorsements || !apply_changes(listing, pairing))
		return error_set(err, -EINVAL, "the list is cut short or damaged");
	ret = digest_entries(listing, digest, err);
	if (ret)
		return ret;
	if (memcmp(digest, head->digest, sizeof(digest)) != 0)
		return error_set(err, -EBADMSG, "the list is not the one that was signed");
	for (unsigned int i = 0; i < count; i++)
		listing_endorse(listing, &endorsements[i]);
	return 0;
}

int listing_read(struct listing *listing, const struct listing *base, const u8 *bytes, size_t len,
		 struct error *err)
{
	struct pairing pairing = { .readers[1] = { bytes, len } };
	int ret;

	if (base)
		pairing.readers[0] = listing_entries(base);
	memset(listing, 0, sizeof(*listing));
	ret = read_listing(listing, &pairing, err);
	if (ret)
		listing_free(listing);
	return ret;
}

bool listing_find(const struct listing *listing, enum entry_kind kind, struct entry *entry)
{
	for_each_entry(entry, listing)
		if (entry->kind == kind)
			return true;
	return false;
}

int listing_charter(const struct listing *listing, struct charter *charter, struct error *err)
{
	struct reader entries = listing_entries(listing);
	struct entry entry;
	int ret;

	if (!listing_next(&entries, &entry) || entry.kind != ENTRY_CHARTER)
		return error_set(err, -EINVAL, "the list has no charter");
	ret = charter_parse(charter, entry.value, entry.len, err);
	if (!ret && !same_key(charter->network, listing->head.network))
		ret = error_set(err, -EINVAL, "the list has another network's charter");
	return ret;
}

static int order_weights(const void *left, const void *right)
{
	const u32 *a = left, *b = right;

	return (*a > *b) - (*a < *b);
}

/* Not the median: liars could be most of the votes that have the entry. */
static void count_key(struct listing *consensus, const struct entry *entries, unsigned int count,
		      unsigned int majority)
{
	for (unsigned int i = 0; i + majority <= count; i++) {
		struct entry entry = entries[i];
		unsigned int agreeing = 0;
		u32 weights[SEATS_MAX];

		for (unsigned int j = i; j < count; j++)
			if (same_value(&entry, &entries[j]))
				weights[agreeing++] = entries[j].weight;
		if (agreeing < majority)
			continue;
		qsort(weights, agreeing, sizeof(*weights), order_weights);
		entry.weight = weights[agreeing - majority];
		listing_add(consensus, &entry);
		return;
	}
}

int listing_tally(struct listing *consensus, const struct charter *charter, s64 time,
		  const struct listing *const *votes, unsigned int count, struct error *err)
{
	struct entry heads[SEATS_MAX], lowest[SEATS_MAX];
	struct reader readers[SEATS_MAX];
	bool waiting[SEATS_MAX];
	unsigned int found;

	for (unsigned int i = 0; i < count; i++) {
		readers[i] = listing_entries(votes[i]);
		waiting[i] = listing_next(&readers[i], &heads[i]);
	}
	do {
		found = 0;
		for (unsigned int i = 0; i < count; i++) {
			int order = waiting[i] && found ? entry_order(&heads[i], lowest) : 0;

			if (order < 0)
				found = 0;
			if (waiting[i] && order <= 0)
				lowest[found++] = heads[i];
		}
		count_key(consensus, lowest, found, charter_majority(charter));
		for (unsigned int i = 0; found && i < count; i++)
			if (waiting[i] && !entry_order(&heads[i], lowest))
				waiting[i] = listing_next(&readers[i], &heads[i]);
	} while (found);
	return listing_close(consensus, LISTING_CONSENSUS, charter->network, time, err);
}
