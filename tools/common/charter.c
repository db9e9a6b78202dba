// SPDX-License-Identifier: GPL-2.0
#include "bytes.h"
#include "charter.h"

#define FORMAT		1
#define FLAG_CLOSED	0x01
#define CHARTER_LABEL	"hornet-v1 charter"
#define CLAIM_LABEL	"hornet-v1 seat"

struct head {
	u8 format, flags, seat_count, offer_count;
	__be16 period, revoked_count;
	__be32 serial;
	u8 network[KEY_LEN];
} __packed;

struct seat_claim {
	struct seat seat;
	u8 offer[KEY_LEN];
	u8 signature[SIGNATURE_LEN];
} __packed;

static_assert(sizeof(struct head) + CHARTER_REVOKED_MAX * KEY_LEN + SIGNATURE_LEN +
	      SEATS_MAX * (sizeof(struct seat_offer) + sizeof(struct seat_claim)) <= CHARTER_MAX);

const struct seat *charter_seat(const struct charter *charter, const u8 *key)
{
	for (unsigned int i = 0; i < charter->seat_count; i++)
		if (same_key(charter->seats[i].key, key) ||
		    same_key(charter->seats[i].identity, key))
			return &charter->seats[i];
	return NULL;
}

const struct seat *charter_seat_of_member(const struct charter *charter, const u8 *member)
{
	u8 converted[KEY_LEN];

	for (unsigned int i = 0; i < charter->seat_count; i++)
		if (!crypto_sign_ed25519_pk_to_curve25519(converted, charter->seats[i].key) &&
		    same_key(converted, member))
			return &charter->seats[i];
	return NULL;
}

const struct seat_offer *charter_offer(const struct charter *charter, const u8 *key)
{
	for (unsigned int i = 0; i < charter->offer_count; i++)
		if (same_key(charter->offers[i].key, key))
			return &charter->offers[i];
	return NULL;
}

bool charter_revokes(const struct charter *charter, const u8 *key)
{
	return charter->revoked_count &&
	       bsearch(key, charter->revoked, charter->revoked_count, KEY_LEN, order_keys);
}

static void remove_offer(struct charter *charter, const struct seat_offer *offer)
{
	size_t at = offer - charter->offers;

	memmove(&charter->offers[at], offer + 1, (--charter->offer_count - at) * sizeof(*offer));
}

/* One key in two seats would count twice toward a majority. */
static int add_seat(struct charter *charter, const struct seat *seat, struct error *err)
{
	union endpoint endpoints[2];

	if (charter_seat(charter, seat->key) || charter_seat(charter, seat->identity))
		return error_set(err, -EEXIST, "the charter would give one authority two seats");
	if (charter_revokes(charter, seat->key) || charter_revokes(charter, seat->identity))
		return error_set(err, -EKEYREVOKED, "the charter would seat a key that it revokes");
	if (!seat->port || !seat_endpoints(seat, endpoints))
		return error_set(err, -EINVAL, "an authority in the charter has no address");
	charter->seats[charter->seat_count++] = *seat;
	return 0;
}

static int add_claim(struct charter *charter, const struct seat_claim *claim, struct error *err)
{
	const struct seat_offer *offer = charter_offer(charter, claim->offer);
	int ret;

	if (!offer || !record_valid(claim, CLAIM_LABEL, offer->key))
		return error_set(err, -EBADMSG,
				 "the invitation's seat is already taken, or was withdrawn");
	ret = add_seat(charter, &claim->seat, err);
	if (!ret)
		remove_offer(charter, offer);
	return ret;
}

static bool read_lists(struct charter *charter, const struct head *head, struct reader *reader)
{
	charter->offer_count = head->offer_count;
	charter->revoked_count = be16toh(head->revoked_count);
	if (!head->seat_count || head->seat_count + head->offer_count > SEATS_MAX ||
	    charter->revoked_count > CHARTER_REVOKED_MAX ||
	    !reader_copy(reader, charter->offers, head->offer_count * sizeof(struct seat_offer)) ||
	    !reader_copy(reader, charter->revoked, charter->revoked_count * KEY_LEN))
		return false;
	for (unsigned int i = 1; i < charter->revoked_count; i++)
		if (order_keys(charter->revoked[i - 1], charter->revoked[i]) >= 0)
			return false;
	return true;
}

int charter_parse(struct charter *charter, const u8 *bytes, size_t len, struct error *err)
{
	struct reader reader = { bytes, len };
	const struct head *head = reader_take(&reader, sizeof(*head));
	const struct seat_claim *claim;
	const struct seat *seats = NULL;
	const u8 *signature = NULL;
	u8 digest[DIGEST_LEN];
	int ret = 0;

	memset(charter, 0, sizeof(*charter));
	if (head && (head->format != FORMAT || head->flags & ~FLAG_CLOSED))
		return error_set(err, -EPROTO, "the charter needs a later version of HORNET");
	if (head)
		seats = reader_take(&reader, head->seat_count * sizeof(*seats));
	if (seats && read_lists(charter, head, &reader))
		signature = reader_take(&reader, SIGNATURE_LEN);
	if (!signature || reader.left % sizeof(struct seat_claim) || len > CHARTER_MAX)
		return error_set(err, -EINVAL, "the charter is cut short or damaged");
	crypto_hash_sha256(digest, bytes, signature - bytes);
	if (!signature_valid(signature, CHARTER_LABEL, digest, sizeof(digest), head->network))
		return error_set(err, -EBADMSG, "the charter's signature is wrong");

	memcpy(charter->network, head->network, KEY_LEN);
	charter->serial = be32toh(head->serial);
	charter->period = be16toh(head->period);
	charter->closed = head->flags & FLAG_CLOSED;
	if (charter->period < PERIOD_MIN || charter->period > PERIOD_MAX)
		return error_set(err, -EINVAL, "the charter's period is not from %d to %d s",
				 PERIOD_MIN, PERIOD_MAX);
	for (unsigned int i = 0; !ret && i < head->seat_count; i++)
		ret = add_seat(charter, &seats[i], err);
	while (!ret && (claim = reader_take(&reader, sizeof(*claim))))
		ret = add_claim(charter, claim, err);
	memcpy(charter->bytes, bytes, len);
	charter->len = len;
	return ret;
}

int charter_sign(struct charter *charter, const struct signing_key *network, struct error *err)
{
	struct head head = {
		.format = FORMAT,
		.flags = charter->closed ? FLAG_CLOSED : 0,
		.seat_count = charter->seat_count,
		.offer_count = charter->offer_count,
		.period = htobe16(charter->period),
		.revoked_count = htobe16(charter->revoked_count),
		.serial = htobe32(charter->serial + 1),
	};
	u8 bytes[CHARTER_MAX], digest[DIGEST_LEN], *end;

	memcpy(head.network, network->public, KEY_LEN);
	end = mempcpy(bytes, &head, sizeof(head));
	end = mempcpy(end, charter->seats, charter->seat_count * sizeof(struct seat));
	end = mempcpy(end, charter->offers, charter->offer_count * sizeof(struct seat_offer));
	end = mempcpy(end, charter->revoked, charter->revoked_count * KEY_LEN);
	crypto_hash_sha256(digest, bytes, end - bytes);
	signature_make(end, CHARTER_LABEL, digest, sizeof(digest), network->secret);
	return charter_parse(charter, bytes, end + SIGNATURE_LEN - bytes, err);
}

int charter_claim(struct charter *charter, const struct seat *seat,
		  const struct signing_key *invitation, struct error *err)
{
	struct seat_claim claim = { .seat = *seat };
	int ret;

	memcpy(claim.offer, invitation->public, KEY_LEN);
	record_sign(&claim, CLAIM_LABEL, invitation->secret);
	ret = add_claim(charter, &claim, err);
	if (ret)
		return ret;
	memcpy(charter->bytes + charter->len, &claim, sizeof(claim));
	charter->len += sizeof(claim);
	return 0;
}

/* Within one serial, a charter only gains claims. */
enum charter_age charter_age(const struct charter *other, const struct charter *known)
{
	if (!same_key(other->network, known->network))
		return CHARTER_OLDER;
	if (other->serial != known->serial)
		return other->serial > known->serial ? CHARTER_NEWER : CHARTER_OLDER;
	if (other->len < known->len || memcmp(other->bytes, known->bytes, known->len) != 0)
		return CHARTER_OLDER;
	return other->len > known->len ? CHARTER_NEWER : CHARTER_SAME;
}

int charter_revoke(struct charter *charter, const u8 *key, struct error *err)
{
	const struct seat_offer *offer = charter_offer(charter, key);
	const struct seat *seat = charter_seat(charter, key);

	if (charter_revokes(charter, key))
		return 0;
	if (charter->revoked_count == CHARTER_REVOKED_MAX)
		return error_set(err, -ENOSPC, "the limit is %d revoked keys", CHARTER_REVOKED_MAX);
	if (seat && charter->seat_count == 1)
		return error_set(err, -EINVAL, "that is the only authority; add another first");
	if (seat) {
		size_t at = seat - charter->seats;

		memmove(&charter->seats[at], seat + 1,
			(--charter->seat_count - at) * sizeof(*seat));
	}
	if (offer)
		remove_offer(charter, offer);
	memcpy(charter->revoked[charter->revoked_count++], key, KEY_LEN);
	qsort(charter->revoked, charter->revoked_count, KEY_LEN, order_keys);
	return 0;
}

void seat_set_address(struct seat *seat, const union endpoint *endpoint)
{
	if (endpoint->any.sa_family == AF_INET)
		memcpy(seat->ipv4, &endpoint->v4.sin_addr, sizeof(seat->ipv4));
	else
		memcpy(seat->ipv6, &endpoint->v6.sin6_addr, sizeof(seat->ipv6));
}

unsigned int seat_endpoints(const struct seat *seat, union endpoint endpoints[2])
{
	union endpoint v4 = { .v4 = { .sin_family = AF_INET, .sin_port = seat->port } };
	union endpoint v6 = { .v6 = { .sin6_family = AF_INET6, .sin6_port = seat->port } };
	unsigned int count = 0;

	memcpy(&v4.v4.sin_addr, seat->ipv4, sizeof(seat->ipv4));
	memcpy(&v6.v6.sin6_addr, seat->ipv6, sizeof(seat->ipv6));
	if (endpoint_is_unicast(&v4))
		endpoints[count++] = v4;
	if (endpoint_is_unicast(&v6))
		endpoints[count++] = v6;
	return count;
}

struct text seat_text(const struct seat *seat)
{
	union endpoint endpoints[2];

	return seat_endpoints(seat, endpoints) ? endpoint_text(endpoints) : (struct text) { "?" };
}
