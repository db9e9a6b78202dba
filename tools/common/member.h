/* SPDX-License-Identifier: GPL-2.0 */
/* How a node gets into a network, and how its keys are taken out of use. */
#ifndef HORNET_COMMON_MEMBER_H
#define HORNET_COMMON_MEMBER_H

#include "charter.h"
#include "token.h"

/* With ROLE_RELAY and ROLE_SERVER, in an invitation. */
#define ROLE_AUTHORITY		0x80

/* By the network's key. It admits one node, with at most these roles. */
struct invitation {
	u8 key[KEY_LEN];
	u8 roles;
	__be64 expires;
	u8 signature[SIGNATURE_LEN];
} __packed;

/* By the invitation's key. */
struct admission {
	struct invitation invitation;
	u8 identity[IDENTITY_LEN];
	u8 link_key[KEY_LEN];
	u8 signature[SIGNATURE_LEN];
} __packed;

/* By the identity, of itself or of one of its signing keys. */
struct revocation {
	u8 identity[IDENTITY_LEN];
	u8 key[KEY_LEN];
	u8 signature[SIGNATURE_LEN];
} __packed;

/* What "hornet network invite" prints. */
struct token {
	u8 network[KEY_LEN];
	u32 serial;		/* the oldest charter that will do */
	u8 roles;
	bool closed;
	unsigned int seat_count;
	struct seat seats[SEATS_MAX];
	/* Only for a closed network or an authority */
	struct invitation invitation;
	struct signing_key secret;
};

static inline bool token_is_secret(const struct token *token)
{
	return token->closed || token->roles & ROLE_AUTHORITY;
}

/* Make an invitation in token->invitation, for token->roles. */
void token_invite(struct token *token, const struct signing_key *network, s64 expires);
/* Take the rest from @charter. */
void token_describe(struct token *token, const struct charter *charter);
void token_format(const struct token *token, char text[TOKEN_TEXT_MAX]);
int token_parse(struct token *token, const char *text, struct error *err);

void admission_sign(struct admission *admission, const struct token *token, const u8 *identity,
		    const u8 *link_key);
bool admission_valid(const struct admission *admission, const u8 *network);
bool admission_revoked(const struct admission *admission, const struct charter *charter);

void revocation_sign(struct revocation *revocation, const struct signing_key *identity,
		     const u8 *key);
bool revocation_valid(const struct revocation *revocation);
/* How a consensus lists it. The identity is part of it, so nobody can revoke another's key. */
void revocation_mark(u8 mark[KEY_LEN], const u8 *identity, const u8 *key);

#endif
