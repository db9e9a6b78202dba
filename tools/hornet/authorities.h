/* SPDX-License-Identifier: GPL-2.0 */
/* For the commands that talk to authorities themselves. They exit if they fail. */
#ifndef HORNET_AUTHORITIES_H
#define HORNET_AUTHORITIES_H

#include "cli.h"
#include "common/inquiry.h"

struct answers {
	unsigned int accepted;
	int refusal;		/* the HTTP status of the last one */
	struct error trouble;
};

/* Call it before any use of TCP. In a closed network it reads the link key, which needs root. */
void authorities_prepare(bool closed);
struct answers authorities_post(const struct seat *seats, unsigned int count, const char *path,
				const void *body, size_t len);
struct answers authorities_ask_anonymously(const struct charter *charter,
					   struct question *question);
/* Returns the HTTP status or a negative errno, and does not exit. cli.err says why it failed. */
int authority_ask(const struct seat *seat, const struct question *question, struct bytes *answer);
/* Give them a newly signed document, which they pass on among themselves. */
void authorities_publish(const struct charter *charter, const char *path, const char *what,
			 const void *body, size_t len);
/* Make *@charter the newest that they have for @network. It may start empty. */
void authorities_charter(const struct seat *seats, unsigned int count, const u8 *network,
			 struct charter *charter);

/* The network's present charter, from this node's authorities. */
void charter_fetch(struct charter *charter);
/* Without @path it is in the state folder. */
void network_key_load(struct signing_key *key, const char *path, const struct charter *charter);
/* Sign a charter that has been changed, and give it to its authorities. */
void charter_amend(struct charter *charter, const struct signing_key *key);

/* trust.c. The newest that this node has or, with @fetch, that an authority gives. It may be empty. */
void trust_load(struct trust *trust, bool fetch);
void attest_trust(char **args);

#endif
