// SPDX-License-Identifier: GPL-2.0
/*
 * Fetches descriptors that the consensus lacks, and hidden services' records. A source
 * asks anonymously, by a blinded key. A relay asks over TCP, by the node id in a cell.
 */
#include "common/blind.h"
#include "daemon.h"

#define LOOKUPS_MAX		256
#define LOOKUPS_PER_USER	32
/* Anyone can make a relay ask, so each of these stays for a while, which limits their rate. */
#define NEIGHBOUR_LOOKUPS_MAX	64
#define NEIGHBOUR_MEMORY_MS	10000
/* In seconds. An older one is still used while it is fetched again. */
#define REFRESH			HOUR
#define DOUBTED			0
/* A service's record with less left is of no use; with less than the second, it is not the last. */
#define NOTE_LIFE_MIN		10
#define NOTE_LIFE_FRESH		55

/* In place of a user. */
#define FOR_NEIGHBOUR		((uid_t)-1)

struct lookup {
	LIST_ENTRY(lookup) entry;
	struct daemon *daemon;
	struct inquiry inquiry;
	struct event *timer;
	uid_t uid;
	u8 key[KEY_LEN];	/* an identity, or a node id and zeros */
	u8 blinded[KEY_LEN];
	enum hornet_reason reason;	/* the best news so far */
};

const struct descriptor *lookup_find(const struct daemon *daemon, const u8 *identity)
{
	const struct acquaintance *other = directory_acquaintance(&daemon->directory, identity);
	const struct descriptor *node = directory_find(&daemon->directory, identity);
	u8 loop[IDENTITY_LEN];

	identity_loop(loop, daemon->identity);
	if (daemon->own.blob.len &&
	    (same_key(identity, daemon->identity) || same_key(identity, loop)))
		return &daemon->own.descriptor;
	return other && other->node.published > node->published ? &other->node : node;
}

static s64 notes_expiry(const struct note notes[SERVICE_POINTS])
{
	s64 expiry = 0;

	for (int i = 0; i < SERVICE_POINTS; i++)
		expiry = MAX(expiry, be32toh(notes[i].expiry));
	return expiry;
}

/* The service's own place, or else that of the one that runs out first. */
static size_t service_place(const struct daemon *daemon, const u8 *identity)
{
	const struct known_service *known = daemon->known_services;
	size_t oldest = 0;

	for (size_t i = 0; i < KNOWN_SERVICES_MAX; i++) {
		if (same_key(known[i].identity, identity))
			return i;
		if (notes_expiry(known[i].notes) < notes_expiry(known[oldest].notes))
			oldest = i;
	}
	return oldest;
}

const struct note *lookup_notes(const struct daemon *daemon, const u8 *identity)
{
	const struct known_service *known;
	s64 life;

	if (!network_joined(&daemon->network))
		return NULL;
	known = &daemon->known_services[service_place(daemon, identity)];
	life = notes_expiry(known->notes) - node_time(daemon);
	return same_key(known->identity, identity) && life >= NOTE_LIFE_MIN &&
	       life <= HORNET_EXPIRY_MAX ? known->notes : NULL;
}

static enum verdict take_record(struct lookup *lookup, const struct reply *reply)
{
	struct daemon *daemon = lookup->daemon;
	struct known_service *known = &daemon->known_services[service_place(daemon, lookup->key)];
	struct note notes[SERVICE_POINTS];
	struct keypair client;
	struct record record;
	s64 life, revision;
	int ret;

	if (record_parse(&record, reply->body, reply->len, &lookup->inquiry.trouble))
		return VERDICT_USELESS;
	service_client_key(&client, &daemon->own.keys, lookup->key);
	ret = service_record_open(&record, lookup->key, lookup->blinded, &client, notes);
	explicit_bzero(&client, sizeof(client));
	revision = wire_time(record.head->revision);
	if (lookup_notes(daemon, lookup->key) && revision < known->revision && ret != -EBADMSG) {
		lookup->reason = HORNET_REASON_NONE;
		return VERDICT_USELESS;
	}
	if (ret == -EACCES) {
		lookup->reason = HORNET_REASON_NOT_ALLOWED;
		if (same_key(known->identity, lookup->key))
			memset(known, 0, sizeof(*known));
	}
	life = ret ? 0 : notes_expiry(notes) - node_time(daemon);
	if (life < NOTE_LIFE_MIN || life > HORNET_EXPIRY_MAX)
		return VERDICT_USELESS;

	lookup->reason = HORNET_REASON_NONE;
	memcpy(known->identity, lookup->key, IDENTITY_LEN);
	memcpy(known->notes, notes, sizeof(notes));
	known->revision = revision;
	return life >= NOTE_LIFE_FRESH ? VERDICT_ENOUGH : VERDICT_USELESS;
}

static void lookup_free(struct lookup *lookup)
{
	LIST_REMOVE(lookup, entry);
	inquiry_stop(&lookup->inquiry);
	event_free(lookup->timer);
	free(lookup);
}

static void on_forgotten(evutil_socket_t fd __always_unused, short what __always_unused, void *data)
{
	lookup_free(data);
}

static bool take_descriptor(struct lookup *lookup, const u8 *bytes, size_t len)
{
	struct daemon *daemon = lookup->daemon;
	const struct acquaintance *old;
	struct descriptor_blob blob;
	struct descriptor node;
	struct error err;

	if (descriptor_take(bytes, len, &blob, &node, &err) ||
	    (lookup->uid == FOR_NEIGHBOUR ?
	     memcmp(node.node_id, lookup->key, sizeof(node.node_id)) != 0 :
	     !descriptor_is(&node, lookup->key)) ||
	    descriptor_state(&node, node_time(daemon)) != DESCRIPTOR_VALID ||
	    directory_revokes_node(&daemon->directory, &node) || descriptor_verify(&blob, &err))
		return false;
	old = directory_acquaintance(&daemon->directory, descriptor_identity(&node));
	if (old && old->node.published > node.published)
		return false;
	/* One authority's word does not make a relay. */
	if (!old || !(old->node.roles & ROLE_RELAY))
		node.roles &= ~ROLE_RELAY;
	if (directory_meet(&daemon->directory, &node, node_uptime(daemon)))
		return false;
	if (lookup->uid == FOR_NEIGHBOUR && !link_is_up(daemon, node.node_id))
		link_dial(daemon, &node);
	return true;
}

static enum verdict judge(struct inquiry *inquiry, const struct seat *seat __always_unused,
			  const struct reply *reply)
{
	struct lookup *lookup = inquiry->data;
	bool neighbour = lookup->uid == FOR_NEIGHBOUR;

	if (reply->status == STATUS_NOT_FOUND && lookup->reason == HORNET_REASON_NO_DIRECTORY)
		lookup->reason = HORNET_REASON_NO_DESCRIPTOR;
	if (!reply_ok(reply) || !reply->len)
		return VERDICT_USELESS;
	if (!neighbour && *reply->body != RECORD_DESCRIPTOR)
		return take_record(lookup, reply);
	return take_descriptor(lookup, reply->body + !neighbour, reply->len - !neighbour) ?
	       VERDICT_ENOUGH : VERDICT_USELESS;
}

static void ended(struct inquiry *inquiry, bool enough)
{
	struct lookup *lookup = inquiry->data;
	struct daemon *daemon = lookup->daemon;
	enum hornet_reason reason = lookup->reason;
	struct acquaintance *old = directory_acquaintance(&daemon->directory, lookup->key);
	u8 identity[IDENTITY_LEN];

	if (lookup->uid == FOR_NEIGHBOUR) {
		timer_start(lookup->timer, NEIGHBOUR_MEMORY_MS);
		return;
	}
	/* Or every flow would wait for authorities that are down. */
	if (old && old->learnt == DOUBTED)
		old->learnt++;
	memcpy(identity, lookup->key, sizeof(identity));
	lookup_free(lookup);
	source_lookup_done(daemon, identity, enough ? HORNET_REASON_NONE : reason);
}

/* Returns 1 if one for this key is over, and it is too soon for another. */
static int start(struct daemon *daemon, const u8 *key, const u8 *blinded, uid_t uid,
		 const struct question *question)
{
	unsigned int limit = uid == FOR_NEIGHBOUR ? NEIGHBOUR_LOOKUPS_MAX : LOOKUPS_PER_USER;
	unsigned int total = 0, same_user = 0;
	struct lookup *lookup;

	LIST_FOREACH(lookup, &daemon->lookups, entry) {
		if (same_key(lookup->key, key) &&
		    (lookup->uid == FOR_NEIGHBOUR) == (uid == FOR_NEIGHBOUR))
			return !inquiry_is_running(&lookup->inquiry);
		total++;
		same_user += lookup->uid == uid;
	}
	lookup = total < LOOKUPS_MAX && same_user < limit ? malloc(sizeof(*lookup)) : NULL;
	if (!lookup)
		return -ENOBUFS;
	*lookup = (struct lookup) {
		.daemon = daemon, .uid = uid, .reason = HORNET_REASON_NO_DIRECTORY,
		.inquiry = { .judge = judge, .ended = ended, .data = lookup },
		.timer = evtimer_new(daemon->base, on_forgotten, lookup),
	};
	if (!lookup->timer) {
		free(lookup);
		return -ENOBUFS;
	}
	memcpy(lookup->key, key, KEY_LEN);
	memcpy(lookup->blinded, blinded, KEY_LEN);
	LIST_INSERT_HEAD(&daemon->lookups, lookup, entry);
	if (!update_ask(daemon, &lookup->inquiry, 1, question))
		return 0;
	lookup_free(lookup);
	return -EHOSTUNREACH;
}

enum hornet_reason lookup_destination(struct daemon *daemon, const u8 *identity, uid_t uid)
{
	struct question question = { .limit = 1 + DESCRIPTOR_MAX, .anonymous = true };
	u8 blinded[KEY_LEN];
	int ret;

	if (!blind_key(blinded, identity, node_time(daemon)))
		return HORNET_REASON_NO_DESCRIPTOR;
	question_set_path(&question, PATH_RECORD, blinded, sizeof(blinded));
	ret = start(daemon, identity, blinded, uid, &question);
	if (ret == -ENOBUFS)
		return HORNET_REASON_LIMIT;
	return ret ? HORNET_REASON_NO_DIRECTORY : HORNET_REASON_NONE;
}

bool lookup_is_needed(struct daemon *daemon, const u8 *identity, uid_t uid)
{
	const struct acquaintance *other;
	const struct descriptor *node;

	/* An authority's descriptor comes with the consensus, or asking it would ask again. */
	if (!network_joined(&daemon->network) || charter_seat(&daemon->network.charter, identity))
		return false;
	node_rescan(daemon);
	node = lookup_find(daemon, identity);
	if (!node || descriptor_state(node, node_time(daemon)) == DESCRIPTOR_EXPIRED)
		return true;
	other = directory_acquaintance(&daemon->directory, identity);
	if (!other || node != &other->node)
		return false;
	if (other->learnt != DOUBTED && node_uptime(daemon) >= other->learnt + REFRESH)
		lookup_destination(daemon, identity, uid);
	return other->learnt == DOUBTED;
}

bool lookup_neighbour(struct daemon *daemon, const u8 *node_id, const struct descriptor *known)
{
	struct question question = { .limit = DESCRIPTOR_MAX };
	const struct acquaintance *other;
	u8 key[KEY_LEN] = {};

	if (!network_joined(&daemon->network) || !daemon->config.roles)
		return false;
	other = known ? directory_acquaintance(&daemon->directory, descriptor_identity(known)) :
			NULL;
	if (known && (!other || known != &other->node ||
		      (other->learnt != DOUBTED && node_uptime(daemon) < other->learnt + REFRESH)))
		return false;
	memcpy(key, node_id, HORNET_NODE_ID_LEN);
	question_set_path(&question, PATH_NODE, node_id, HORNET_NODE_ID_LEN);
	return !start(daemon, key, key, FOR_NEIGHBOUR, &question);
}

void lookup_doubt(struct daemon *daemon, const u8 *identity)
{
	struct acquaintance *other = directory_acquaintance(&daemon->directory, identity);

	if (other)
		other->learnt = DOUBTED;
}
