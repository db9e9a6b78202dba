// SPDX-License-Identifier: GPL-2.0
/* The trust list, who has proved what it runs, and what follows for those who have not. */
#include "dir.h"

/* A relay's weight is at most this many times what it has carried, but a new one gets a start. */
#define CARRIED_FACTOR	4
#define CARRIED_MIN	25

int attest_load(struct dir *dir, struct error *err)
{
	sqlite3_stmt *row = db_query(&dir->db, "SELECT trust FROM trust", "");
	int ret = 0;

	/* Going on without it could publish a private network's relays. */
	while (db_next(&dir->db, row)) {
		const u8 *bytes = sqlite3_column_blob(row, 0);

		ret = trust_parse(&dir->trust, bytes, sqlite3_column_bytes(row, 0), err);
	}
	return dir->db.failed ? error_set(err, -EIO, "%s", dir->db.err.text) : ret;
}

int attest_set_trust(struct dir *dir, const u8 *bytes, size_t len, struct error *err)
{
	struct trust trust;
	int ret;

	if (len == dir->trust.len && !memcmp(bytes, dir->trust.bytes, len))
		return STATUS_OK;
	ret = trust_parse(&trust, bytes, len, err);
	if (ret)
		return ret == -EBADMSG ? STATUS_FORBIDDEN : STATUS_MALFORMED;
	if (!same_key(trust.network, dir->charter.network))
		return error_set(err, STATUS_FORBIDDEN, "that is another network's trust list");
	if (trust.serial <= dir->trust.serial)
		return error_set(err, STATUS_CONFLICT, "trust list %u is already here",
				 dir->trust.serial);
	if (!db_run(&dir->db, "INSERT OR REPLACE INTO trust VALUES (1, ?) RETURNING 1", "b", bytes,
		    len))
		return error_set(err, STATUS_BROKEN, "%s", dir->db.err.text);
	dir->trust = trust;
	log_line(LOG_INFO, "took trust list %u", trust.serial);
	return STATUS_OK;
}

void attest_learn(struct dir *dir, const struct listing *listing)
{
	struct entry entry;
	struct error err;

	if (listing_find(listing, ENTRY_TRUST, &entry))
		attest_set_trust(dir, entry.value, entry.len, &err);
}

void post_trust(struct request *request)
{
	struct error words = { "stored" };
	int status = attest_set_trust(request->dir, request->body, request->len, &words);

	answer_text(request, status, "%s", words.text);
}

static bool has_trust(struct request *request)
{
	if (!request->dir->trust.len)
		answer_text(request, STATUS_NOT_FOUND,
			    "this network has no trust list; see \"hornet attest help\"");
	return request->dir->trust.len;
}

void get_trust(struct request *request)
{
	if (has_trust(request))
		answer(request, STATUS_OK, NULL, request->dir->trust.bytes,
		       request->dir->trust.len);
}

/* It is judged anew each time, so that a revocation takes effect at once. */
static bool find(struct dir *dir, const u8 *identity, struct findings *findings, struct error *why)
{
	sqlite3_stmt *row = db_query(&dir->db, "SELECT findings FROM attestations\n"
					       "WHERE identity = ? AND expires > ?",
				     "ki", identity, dir_time(dir));
	bool found = false;

	while (db_next(&dir->db, row)) {
		const void *bytes = db_bytes(row, 0, sizeof(*findings));

		if (bytes)
			memcpy(findings, bytes, sizeof(*findings));
		found = bytes;
	}
	return found && !findings_judge(findings, &dir->trust, why);
}

bool attest_find_node(struct dir *dir, const struct descriptor *node, struct findings *findings,
		      struct error *why)
{
	const struct claims *claims = &findings->claims;

	return dir->trust.len && find(dir, descriptor_identity(node), findings, why) &&
	       same_key(claims->signing_key, node->certificate.signing_key) &&
	       same_key(claims->link_key, node->link_key) &&
	       same_key(claims->noise_key, node->noise_key);
}

bool attest_admits_node(struct dir *dir, const struct descriptor *node)
{
	const struct seat *seat = charter_seat(&dir->charter, descriptor_identity(node));
	struct findings findings;
	struct error why;

	if (!(dir->trust.demands & TRUST_CLIENTS))
		return true;
	return seat ? attest_admits_seat(dir, seat) : attest_find_node(dir, node, &findings, &why);
}

u32 attest_cap_weight(const struct findings *findings, u32 weight)
{
	u64 carried = MAX(be32toh(findings->claims.carried), CARRIED_MIN);

	return MIN(weight, CARRIED_FACTOR * carried);
}

bool attest_has_seat(struct dir *dir, const struct seat *seat)
{
	struct findings findings;
	struct error why;

	return find(dir, seat->identity, &findings, &why) &&
	       same_key(findings.claims.authority_key, seat->key);
}

bool attest_admits_seat(struct dir *dir, const struct seat *seat)
{
	return !(dir->trust.demands & TRUST_AUTHORITIES) || same_key(seat->key, dir->key.public) ||
	       attest_has_seat(dir, seat);
}

bool attest_admits_member(struct dir *dir, const struct admission *admission)
{
	const struct seat *seat = charter_seat(&dir->charter, admission->identity);
	struct findings findings;
	struct descriptor node;
	struct error why;

	if (!(dir->trust.demands & TRUST_CLIENTS))
		return true;
	/* An admission may name any identity. Only a descriptor ties one to a link key. */
	if (seat && registry_find_node(dir, seat->identity, &node) &&
	    same_key(node.link_key, admission->link_key))
		return attest_admits_seat(dir, seat);
	return find(dir, admission->identity, &findings, &why) &&
	       same_key(findings.claims.link_key, admission->link_key);
}

/* Only nodes and members are heard, which bounds the table. */
static bool identify(struct request *request, u8 identity[IDENTITY_LEN])
{
	struct dir *dir = request->dir;
	u8 node_id[HORNET_NODE_ID_LEN];
	struct admission admission;
	sqlite3_stmt *row;
	bool known;

	if (!has_trust(request))
		return false;
	known = registry_member(dir, request->member, &admission);
	if (known)
		memcpy(identity, admission.identity, IDENTITY_LEN);
	node_id_of(node_id, request->member);
	row = db_query(&dir->db, "SELECT identity FROM nodes WHERE node_id = ?", "b", node_id,
		       sizeof(node_id));
	while (db_next(&dir->db, row)) {
		const u8 *key = db_bytes(row, 0, IDENTITY_LEN);

		if (key)
			memcpy(identity, key, IDENTITY_LEN);
		known |= !!key;
	}
	if (!known)
		answer_text(request, STATUS_NOT_FOUND, "this node's descriptor has yet to arrive");
	return known;
}

/* It takes no attestation away: anyone who saw a request can send it again. */
static void refuse(struct request *request, enum refusal refusal, const struct error *words)
{
	u8 node_id[HORNET_NODE_ID_LEN];

	node_id_of(node_id, request->member);
	db_run(&request->dir->db, "INSERT INTO refusals SELECT identity, ?1 FROM nodes\n"
				  "WHERE node_id = ?2 ON CONFLICT (identity)\n"
				  "DO UPDATE SET words = ?1 WHERE words != ?1",
	       "sb", words->text, node_id, sizeof(node_id));
	answer_text(request, refusal == REFUSAL_BUSY ? STATUS_NOT_YET : STATUS_FORBIDDEN, "%s",
		    words->text);
}

void post_challenge(struct request *request)
{
	struct dir *dir = request->dir;
	struct bytes challenge = {};
	u8 identity[IDENTITY_LEN];
	enum refusal refusal;
	struct error words;

	if (!identify(request, identity))
		return;
	refusal = verifier_challenge(&dir->verifier, &dir->trust, request->body, request->len,
				     dir_time(dir), &challenge, &words);
	if (refusal)
		refuse(request, refusal, &words);
	else
		answer(request, STATUS_OK, NULL, challenge.data, challenge.len);
	bytes_free(&challenge);
}

static enum refusal check_standing(struct dir *dir, const u8 *identity,
				   const struct findings *findings, struct error *err)
{
	s64 expires = db_run(&dir->db, "SELECT expires FROM attestations\n"
				       "WHERE tpm = ? AND identity != ?",
			     "kk", findings->tpm, identity);

	if (!same_key(findings->claims.identity, identity))
		return refuse_as(err, REFUSAL_OTHER_NODE, "the quote is for another identity");
	if (expires > dir_time(dir))
		return refuse_as(err, REFUSAL_TPM_IN_USE,
				 "this TPM vouches for another node, until %s unless that renews it",
				 date_text(expires).s);
	return REFUSAL_NONE;
}

void post_evidence(struct request *request)
{
	struct dir *dir = request->dir;
	struct findings findings, earlier;
	u8 identity[IDENTITY_LEN];
	enum refusal refusal;
	struct error words;

	if (!identify(request, identity))
		return;
	refusal = verifier_check(&dir->verifier, &dir->trust, request->body, request->len,
				 request->member, dir_time(dir), &findings, &words) ?:
		  check_standing(dir, identity, &findings, &words);
	if (refusal) {
		refuse(request, refusal, &words);
		return;
	}
	db_begin(&dir->db);
	/* A relay that has restarted has carried nothing. A measurement gives it something. */
	if (find(dir, identity, &earlier, &words) &&
	    be32toh(findings.claims.carried) < be32toh(earlier.claims.carried) / CARRIED_FACTOR)
		db_run(&dir->db, "UPDATE nodes SET measure_due = 0 WHERE identity = ?", "k",
		       identity);
	db_run(&dir->db, "INSERT OR REPLACE INTO attestations VALUES (?, ?, ?, ?)", "kkib",
	       identity, findings.tpm, dir_time(dir) + ATTESTATION_LIFETIME, &findings,
	       sizeof(findings));
	db_run(&dir->db, "DELETE FROM refusals WHERE identity = ?", "k", identity);
	error_format(&words, "attested");
	upload_conclude(request, STATUS_OK, &words);
}
