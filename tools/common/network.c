// SPDX-License-Identifier: GPL-2.0
#include "network.h"

bool network_trust(const struct network *network, struct trust *trust)
{
	struct entry entry;
	struct error err;

	if (listing_find(&network->consensus, ENTRY_TRUST, &entry) &&
	    !trust_parse(trust, entry.value, entry.len, &err) &&
	    same_key(trust->network, network->charter.network))
		return true;
	memset(trust, 0, sizeof(*trust));
	return false;
}

int charter_load(struct charter *charter, const struct folder *folder, struct error *err)
{
	struct bytes file = {};
	int ret = file_load(folder, CHARTER_FILE, CHARTER_MAX, &file, err);

	if (!ret) {
		ret = charter_parse(charter, file.data, file.len, err);
		if (ret)
			error_prefix(err, "%s/" CHARTER_FILE, folder->path);
	}
	bytes_free(&file);
	return ret;
}

int charter_save(const struct charter *charter, const struct folder *folder, struct error *err)
{
	return file_write(folder, CHARTER_FILE, charter->bytes, charter->len, 0644, err);
}

bool signing_key_from_json(json_t *root, void *key)
{
	u8 seed[crypto_sign_SEEDBYTES];
	bool ok = store_get_hex(root, "secret", seed, sizeof(seed));

	if (ok)
		signing_key_from_seed(key, seed);
	explicit_bzero(seed, sizeof(seed));
	return ok;
}

int signing_key_save(const struct signing_key *key, const struct folder *folder, const char *name,
		     struct error *err)
{
	json_t *root = json_pack("{so}", "secret", store_hex(key->secret, crypto_sign_SEEDBYTES));

	return store_save(folder, name, root, 0600, err);
}

bool admission_from_json(json_t *root, void *admission)
{
	return store_get_hex(root, "admission", admission, sizeof(struct admission));
}

int admission_save(const struct admission *admission, const struct folder *folder,
		   struct error *err)
{
	json_t *root = json_pack("{so}", "admission", store_hex(admission, sizeof(*admission)));

	return store_save(folder, ADMISSION_FILE, root, 0644, err);
}

int consensus_verify(const struct listing *consensus, const struct charter *known,
		     struct charter *own, struct error *err)
{
	unsigned int signers = 0;
	int ret;

	if (consensus->head.kind != LISTING_CONSENSUS ||
	    !same_key(consensus->head.network, known->network))
		return error_set(err, -EINVAL, "it is not a consensus of this network");
	ret = listing_charter(consensus, own, err);
	if (ret)
		return ret;
	for (unsigned int i = 0; i < own->seat_count; i++)
		signers += listing_endorsed_by(consensus, own->seats[i].key) &&
			   !charter_revokes(known, own->seats[i].key) &&
			   !charter_revokes(known, own->seats[i].identity);
	if (signers < charter_majority(own))
		return error_set(err, -EBADMSG,
				 "the consensus is signed by %u of %u authorities, and needs %u",
				 signers, own->seat_count, charter_majority(own));
	return 0;
}

static int check_order(const struct network *network, const struct listing *consensus,
		       const struct charter *charter, struct error *err)
{
	if (charter_age(charter, &network->charter) == CHARTER_OLDER)
		return error_set(err, -ESTALE, "the consensus was made under an older charter");
	if (listing_time(consensus) < listing_time(&network->consensus))
		return error_set(err, -ESTALE, "the consensus of %s is older than this node's",
				 date_text(listing_time(consensus)).s);
	return 0;
}

static int check_time(const struct listing *consensus, s64 now, struct error *err)
{
	if (listing_time(consensus) > now + CONSENSUS_TOLERANCE ||
	    listing_expires(consensus) <= now)
		return error_set(err, -ETIME,
				 "the consensus is for %s to %s, and this node's clock says %s",
				 date_text(listing_time(consensus)).s,
				 date_text(listing_expires(consensus)).s, date_text(now).s);
	return 0;
}

/* Without @now, its time is not checked. */
static int take(struct network *network, const struct listing *base, const u8 *bytes, size_t len,
		const s64 *now, struct error *err)
{
	struct listing consensus;
	struct charter charter;
	int ret;

	ret = listing_read(&consensus, base, bytes, len, err) ?:
	      consensus_verify(&consensus, &network->charter, &charter, err) ?:
	      check_order(network, &consensus, &charter, err);
	if (!ret && now)
		ret = check_time(&consensus, *now, err);
	if (ret || listing_time(&consensus) == listing_time(&network->consensus)) {
		listing_free(&consensus);
		return ret;
	}
	listing_free(&network->consensus);
	network->consensus = consensus;
	network->charter = charter;
	return 1;
}

int network_update(struct network *network, const u8 *bytes, size_t len, bool differences, s64 now,
		   struct error *err)
{
	return take(network, differences ? &network->consensus : NULL, bytes, len, &now, err);
}

int network_load(struct network *network, const struct folder *folder, struct error *err)
{
	struct bytes file = {};
	struct error ignored;
	int ret;

	network_free(network);
	ret = charter_load(&network->charter, folder, err);
	if (ret) {
		network_free(network);
		return ret == -ENOENT ? 0 : ret;
	}
	if (!file_load(folder, CONSENSUS_FILE, LISTING_MAX, &file, &ignored))
		take(network, NULL, file.data, file.len, NULL, &ignored);
	bytes_free(&file);
	return 0;
}

/* The consensus goes first: it has the charter in it, and is of no use beside a later one. */
int network_save(const struct network *network, const struct folder *folder, struct error *err)
{
	struct charter stored;
	struct bytes file = {};
	int ret;

	ret = listing_write(&network->consensus, NULL, &file, err) ?:
	      file_write(folder, CONSENSUS_FILE, file.data, file.len, 0644, err);
	bytes_free(&file);
	if (!ret && (charter_load(&stored, folder, err) ||
		     charter_age(&network->charter, &stored) == CHARTER_NEWER))
		ret = charter_save(&network->charter, folder, err);
	return ret;
}

void network_free(struct network *network)
{
	listing_free(&network->consensus);
	memset(network, 0, sizeof(*network));
}
