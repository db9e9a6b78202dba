// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>

#include "pairs.h"

#define CLAIMS_PER_NODE	(1 + DESCRIPTOR_MAX_ENDPOINTS + 2 * 2)

/*
 * A signature does not show that an address or a link key is the signer's. Of
 * two that claim one, neither can be believed: the false one would get the
 * other's circuits, or block its port.
 */
struct claim {
	struct {
		u8 len;		/* a node id, a packed IPv4 or IPv6 endpoint: each has its own */
		u8 bytes[ENDPOINT_PACKED_MAX];
	} what;
	bool *conflict;		/* to be set if there is another, or NULL if that does no harm */
};

static const int families[] = { AF_INET, AF_INET6 };

static bool offers_ipsec(const struct descriptor *node)
{
	return node->circuits.taken && node->circuits.port;
}

static bool circuit_endpoint(const struct descriptor *node, int family, union endpoint *endpoint)
{
	for (unsigned int i = 0; i < node->endpoint_count; i++) {
		if (node->endpoints[i].any.sa_family != family)
			continue;
		*endpoint = node->endpoints[i];
		endpoint_set_port(endpoint, node->circuits.port);
		return true;
	}
	return false;
}

static void claim_endpoint(struct claim *claim, const union endpoint *endpoint, bool *conflict)
{
	claim->what.len = endpoint_pack(endpoint, claim->what.bytes);
	claim->conflict = conflict;
}

static struct claim *add_claims(struct claim *next, const struct descriptor *node, bool *conflict)
{
	union endpoint endpoint;

	next->what.len = sizeof(node->node_id);
	memcpy(next->what.bytes, node->node_id, sizeof(node->node_id));
	next++->conflict = conflict;
	for (unsigned int i = 0; i < node->endpoint_count; i++)
		if (endpoint_port(&node->endpoints[i]))
			claim_endpoint(next++, &node->endpoints[i], NULL);

	for (size_t i = 0; i < ARRAY_SIZE(families); i++) {
		if (!offers_ipsec(node) || !circuit_endpoint(node, families[i], &endpoint))
			continue;
		claim_endpoint(next++, &endpoint, conflict);
		/* An address has room for one IKE daemon. Port 0 stands for that. */
		endpoint_set_port(&endpoint, 0);
		claim_endpoint(next++, &endpoint, conflict);
	}
	return next;
}

static int order_claims(const void *left, const void *right)
{
	const struct claim *a = left, *b = right;

	return memcmp(&a->what, &b->what, sizeof(a->what));
}

static bool counts(const struct descriptor *node, const struct descriptor *own, s64 now)
{
	return descriptor_state(node, now) == DESCRIPTOR_VALID &&
	       !descriptor_is(node, descriptor_identity(own));
}

/* A flag for each node of the directory, and a last one for @own. */
static bool *find_conflicts(const struct directory *directory, const struct descriptor *own,
			    s64 now)
{
	struct claim *claims = calloc(directory->count + 1, CLAIMS_PER_NODE * sizeof(*claims));
	bool *conflicts = claims ? calloc(directory->count + 1, sizeof(*conflicts)) : NULL;
	struct claim *end;

	if (!conflicts) {
		free(claims);
		return NULL;
	}
	end = add_claims(claims, own, &conflicts[directory->count]);
	for (size_t i = 0; i < directory->count; i++)
		if (counts(&directory->nodes[i], own, now))
			end = add_claims(end, &directory->nodes[i], &conflicts[i]);

	qsort(claims, end - claims, sizeof(*claims), order_claims);
	for (const struct claim *claim = claims; claim < end; claim++)
		if (claim->conflict && ((claim > claims && !order_claims(claim - 1, claim)) ||
					(claim + 1 < end && !order_claims(claim, claim + 1))))
			*claim->conflict = true;
	free(claims);
	return conflicts;
}

/* This host's own TCP to a peer's endpoint is blocked, so a descriptor may not name just any. */
static bool is_fit(const union endpoint *endpoint)
{
	return endpoint_is_unicast(endpoint) && !endpoint_is_loopback(endpoint) &&
	       endpoint_port(endpoint) >= CIRCUIT_PORT_MIN;
}

static enum pair_verdict choose_endpoint(const struct descriptor *own, struct pair *pair)
{
	union endpoint local;

	for (size_t i = 0; i < ARRAY_SIZE(families); i++)
		if (circuit_endpoint(own, families[i], &local) &&
		    circuit_endpoint(pair->node, families[i], &pair->endpoint))
			return is_fit(&local) && is_fit(&pair->endpoint) ? PAIR_DEDICATED :
									   PAIR_UNFIT;
	return PAIR_NO_FAMILY;
}

ssize_t pairs_find(const struct directory *directory, const struct descriptor *own, s64 now,
		   struct pair **pairs)
{
	const struct descriptor *self = directory_find(directory, descriptor_identity(own));
	ssize_t count = 0;
	bool *conflicts;

	*pairs = NULL;
	if (!offers_ipsec(own) || !directory->count)
		return 0;
	conflicts = find_conflicts(directory, own, now);
	*pairs = conflicts ? calloc(directory->count, sizeof(**pairs)) : NULL;

	for (size_t i = 0; *pairs && i < directory->count; i++) {
		const struct descriptor *node = directory->by_node_id[i];
		struct pair *pair = &(*pairs)[count];

		/* Two servers are never neighbours. */
		if (!counts(node, own, now) || !offers_ipsec(node) ||
		    !((node->roles | own->roles) & ROLE_RELAY))
			continue;
		/* A node that is known only from the consensus knows this one only from there. */
		if (node->listed && !node->filed && !(self && self->listed))
			continue;
		count++;
		pair->node = node;
		pair->verdict = choose_endpoint(own, pair);
		if (pair->verdict != PAIR_DEDICATED)
			continue;
		if (conflicts[node - directory->nodes])
			pair->verdict = PAIR_CONFLICT;
		else if (conflicts[directory->count])
			pair->verdict = PAIR_OWN_CONFLICT;
	}
	free(conflicts);
	return *pairs ? count : -ENOMEM;
}
