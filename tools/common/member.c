// SPDX-License-Identifier: GPL-2.0
#include "bytes.h"
#include "member.h"

#define INVITATION_LABEL	"hornet-v1 invitation"
#define ADMISSION_LABEL		"hornet-v1 admission"
#define REVOCATION_LABEL	"hornet-v1 revocation"

#define TOKEN_PREFIX		"hornet:"
#define TOKEN_FORMAT		1
#define TOKEN_FLAG_CLOSED	0x01

struct token_head {
	u8 format, flags, roles, seat_count;
	__be32 serial;
	u8 network[KEY_LEN];
} __packed;

#define TOKEN_MAX	(sizeof(struct token_head) + SEATS_MAX * sizeof(struct seat) + \
			 sizeof(struct invitation) + crypto_sign_SEEDBYTES + TOKEN_CHECKSUM_LEN)

static_assert(sizeof(TOKEN_PREFIX) + sodium_base64_ENCODED_LEN(TOKEN_MAX, TOKEN_BASE64) <=
	      TOKEN_TEXT_MAX);

void token_invite(struct token *token, const struct signing_key *network, s64 expires)
{
	struct invitation *invitation = &token->invitation;

	signing_key_create(&token->secret);
	memcpy(invitation->key, token->secret.public, KEY_LEN);
	invitation->roles = token->roles;
	invitation->expires = htobe64(expires);
	record_sign(invitation, INVITATION_LABEL, network->secret);
}

void token_describe(struct token *token, const struct charter *charter)
{
	memcpy(token->network, charter->network, KEY_LEN);
	token->serial = charter->serial;
	token->closed = charter->closed;
	token->seat_count = charter->seat_count;
	memcpy(token->seats, charter->seats, sizeof(token->seats));
}

void token_format(const struct token *token, char text[TOKEN_TEXT_MAX])
{
	struct token_head head = {
		.format = TOKEN_FORMAT,
		.flags = token->closed ? TOKEN_FLAG_CLOSED : 0,
		.roles = token->roles,
		.seat_count = token->seat_count,
		.serial = htobe32(token->serial),
	};
	u8 bytes[TOKEN_MAX], *end;

	memcpy(head.network, token->network, KEY_LEN);
	end = mempcpy(bytes, &head, sizeof(head));
	end = mempcpy(end, token->seats, token->seat_count * sizeof(struct seat));
	if (token_is_secret(token)) {
		end = mempcpy(end, &token->invitation, sizeof(token->invitation));
		end = mempcpy(end, token->secret.secret, crypto_sign_SEEDBYTES);
	}
	token_wrap(text, TOKEN_PREFIX, bytes, end - bytes);
}

static bool read_token(struct token *token, struct reader *reader)
{
	const struct token_head *head = reader_take(reader, sizeof(*head));
	const u8 *seed;

	if (!head || head->format != TOKEN_FORMAT || head->flags & ~TOKEN_FLAG_CLOSED ||
	    !head->seat_count || head->seat_count > SEATS_MAX ||
	    !reader_copy(reader, token->seats, head->seat_count * sizeof(struct seat)))
		return false;
	memcpy(token->network, head->network, KEY_LEN);
	token->serial = be32toh(head->serial);
	token->roles = head->roles;
	token->closed = head->flags & TOKEN_FLAG_CLOSED;
	token->seat_count = head->seat_count;
	if (!token_is_secret(token))
		return !reader->left;

	if (!reader_copy(reader, &token->invitation, sizeof(token->invitation)))
		return false;
	seed = reader_take(reader, crypto_sign_SEEDBYTES);
	if (seed)
		signing_key_from_seed(&token->secret, seed);
	return seed && !reader->left;
}

int token_parse(struct token *token, const char *text, struct error *err)
{
	u8 bytes[TOKEN_MAX];
	ssize_t len = token_unwrap(bytes, sizeof(bytes), TOKEN_PREFIX, text, err);
	int ret = (int)MIN(len, 0);

	memset(token, 0, sizeof(*token));
	if (!ret && !read_token(token, &(struct reader) { bytes, len }))
		ret = error_set(err, -EPROTO, "the token needs a later version of HORNET");
	explicit_bzero(bytes, sizeof(bytes));
	return ret;
}

void admission_sign(struct admission *admission, const struct token *token, const u8 *identity,
		    const u8 *link_key)
{
	admission->invitation = token->invitation;
	memcpy(admission->identity, identity, IDENTITY_LEN);
	memcpy(admission->link_key, link_key, KEY_LEN);
	record_sign(admission, ADMISSION_LABEL, token->secret.secret);
}

bool admission_valid(const struct admission *admission, const u8 *network)
{
	return record_valid(&admission->invitation, INVITATION_LABEL, network) &&
	       record_valid(admission, ADMISSION_LABEL, admission->invitation.key);
}

bool admission_revoked(const struct admission *admission, const struct charter *charter)
{
	return charter_revokes(charter, admission->invitation.key) ||
	       charter_revokes(charter, admission->identity) ||
	       charter_revokes(charter, admission->link_key);
}

void revocation_sign(struct revocation *revocation, const struct signing_key *identity,
		     const u8 *key)
{
	memcpy(revocation->identity, identity->public, IDENTITY_LEN);
	memcpy(revocation->key, key, KEY_LEN);
	record_sign(revocation, REVOCATION_LABEL, identity->secret);
}

bool revocation_valid(const struct revocation *revocation)
{
	return record_valid(revocation, REVOCATION_LABEL, revocation->identity);
}

void revocation_mark(u8 mark[KEY_LEN], const u8 *identity, const u8 *key)
{
	u8 both[IDENTITY_LEN + KEY_LEN];

	memcpy(mempcpy(both, identity, IDENTITY_LEN), key, KEY_LEN);
	crypto_hash_sha256(mark, both, sizeof(both));
}
