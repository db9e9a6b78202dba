// SPDX-License-Identifier: GPL-2.0
/* Publishes this node's record as a listener, and finds others': in the folder, and anonymously. */
#include <unistd.h>

#include "ota.h"

#define FILE_SUFFIX		".ota"
#define FILE_CHECK_MS		5000
/* In seconds. An authority may be new, or have lost its database. */
#define UPLOAD_INTERVAL		HOUR
#define UPLOAD_RETRY		4
#define UPLOAD_RETRY_MAX	(10 * MINUTE)

/* Each user has their own, so none can tell by the time taken whom another has called. */
#define SEARCHES_MAX		1024
#define SEARCHES_PER_USER	128
#define RUNNING_PER_USER	8
/* In seconds. An older record is still given while it is fetched again. */
#define REFRESH			HOUR
/* The least time between two searches, and the most for which a failure waits to be told. */
#define GAP_MS			2000
#define UNTOLD_MS		30000

struct search {
	LIST_ENTRY(search) entry;
	struct daemon *daemon;
	uid_t uid;
	u8 identity[IDENTITY_LEN];
	struct inquiry inquiry;
	unsigned int answers;
	struct listener_record found;		/* the newest so far, or zeros */
	enum hornet_reason reason;	/* the best news, in case that is of no use */
	s64 began;			/* an uptime */
	s64 rest_ms;			/* it does not start again before then */
};

static struct text file_name(const u8 *identity)
{
	struct text name = identity_text(identity);

	memcpy(strchr(name.s, '\0'), FILE_SUFFIX, sizeof(FILE_SUFFIX));
	return name;
}

static bool listener_from_json(json_t *root, void *listener)
{
	u8 bytes[LISTENER_RECORD_LEN];
	struct record record;
	struct error err;

	return store_get_hex(root, "record", bytes, sizeof(bytes)) &&
	       !record_parse(&record, bytes, sizeof(bytes), &err) &&
	       !listener_record_open(&record, listener, &err);
}

static int read_file(const struct daemon *daemon, const u8 *identity,
		     struct listener_record *listener,
		     struct error *err)
{
	struct text name = file_name(identity);
	int ret = store_load(&daemon->descriptors, name.s, listener_from_json, listener, err);

	if (!ret && !same_key(listener->signer.identity, identity))
		return error_set(err, -EINVAL, "%s/%s is another identity's record",
				 daemon->descriptors.path, name.s);
	return ret;
}

/* The folder can be changed or replaced at any time. */
static int keep_file(struct daemon *daemon, struct error *err)
{
	const struct ota_listeners *listeners = &daemon->ota_listeners;
	const struct bytes *record = &listeners->record;
	struct text name = file_name(daemon->identity);
	struct listener_record filed;

	if (listeners->own.withdrawn)
		return unlinkat(daemon->descriptors.fd, name.s, 0) && errno != ENOENT ?
		       error_errno(err, daemon->descriptors.path) : 0;
	if (!read_file(daemon, daemon->identity, &filed, err) &&
	    filed.revision == listeners->own.revision &&
	    same_key(filed.signer.signing_key, listeners->own.signer.signing_key))
		return 0;
	return store_save(&daemon->descriptors, name.s,
			  json_pack("{so}", "record", store_hex(record->data, record->len)), 0644,
			  err);
}

static enum verdict judge_upload(struct inquiry *inquiry, const struct seat *seat __always_unused,
				 const struct reply *reply)
{
	struct daemon *daemon = inquiry->data;

	daemon->ota_listeners.accepted += reply_ok(reply);
	return reply_ok(reply) ? VERDICT_COUNTED : VERDICT_USELESS;
}

/* A caller asks one authority after another, so it is trouble only if none has the record. */
static void upload_ended(struct inquiry *inquiry, bool enough __always_unused)
{
	struct daemon *daemon = inquiry->data;
	struct ota_listeners *listeners = &daemon->ota_listeners;
	s64 pause;

	if (listeners->accepted == daemon->network.charter.seat_count)
		listeners->pause = 0;
	else
		listeners->pause = MIN(2 * listeners->pause ?: UPLOAD_RETRY, UPLOAD_RETRY_MAX);
	pause = listeners->pause ?: UPLOAD_INTERVAL;
	listeners->due = node_uptime(daemon) + pause / 2 + (s64)random_below(pause);
	if (listeners->accepted)
		*listeners->upload_trouble.text = '\0';
	else
		listeners->upload_trouble = inquiry->trouble;
}

static void upload(struct daemon *daemon)
{
	struct ota_listeners *listeners = &daemon->ota_listeners;
	struct question question = {
		.path = PATH_LISTENER, .anonymous = true,
		.body = listeners->record.data, .len = listeners->record.len,
	};

	listeners->upload = (struct inquiry) {
		.judge = judge_upload, .ended = upload_ended, .data = daemon,
	};
	listeners->accepted = 0;
	if (update_ask(daemon, &listeners->upload, SEATS_MAX, &question))
		upload_ended(&listeners->upload, false);
}

static void drop_record(struct ota_listeners *listeners)
{
	inquiry_stop(&listeners->upload);
	bytes_free(&listeners->record);
	*listeners->file_trouble.text = '\0';
	*listeners->upload_trouble.text = '\0';
}

static void sign(struct daemon *daemon)
{
	struct ota_listeners *listeners = &daemon->ota_listeners;
	struct listener_record *own = &listeners->own;

	own->signer = daemon->own.signer.certificate;
	own->revision = MAX(own->revision + 1, node_time(daemon));
	drop_record(listeners);
	listener_record_make(&listeners->record, own, daemon->own.signer.secret);
	if (bytes_check(&listeners->record, &listeners->file_trouble))
		bytes_free(&listeners->record);
	listeners->file_ms = 0;
	listeners->due = 0;
	listeners->pause = 0;
}

static void prepare(struct daemon *daemon, const struct ota_certificate *certificate)
{
	struct listener_record *own = &daemon->ota_listeners.own, filed;
	struct error err;

	/* The file tells what an earlier daemon has published. */
	if (!own->revision && !read_file(daemon, daemon->identity, &filed, &err))
		*own = filed;
	if (!certificate && (!own->revision || own->withdrawn))
		return;
	/* A withdrawal lasts as long as what it undoes. */
	own->withdrawn = !certificate;
	if (certificate) {
		own->certificate = *certificate;
		own->expires = ota_certificate_end(certificate);
	}
	sign(daemon);
	/* Here, since a withdrawal that has run out is dropped before its file is looked at. */
	if (!certificate)
		keep_file(daemon, &err);
}

void ota_listener_tick(struct daemon *daemon)
{
	struct ota_listeners *listeners = &daemon->ota_listeners;
	const struct listener_record *own = &listeners->own;

	/* The setting may have changed while no daemon ran. */
	if (!listeners->started && !daemon->config.ota.listen)
		prepare(daemon, NULL);
	listeners->started = true;
	if (!listeners->record.len)
		return;
	if (own->withdrawn && node_time(daemon) >= own->expires) {
		drop_record(listeners);
		return;
	}
	if (memcmp(&own->signer, &daemon->own.signer.certificate, sizeof(own->signer)) != 0)
		sign(daemon);
	if (listeners->record.len && monotonic_ms() >= listeners->file_ms) {
		listeners->file_ms = monotonic_ms() + FILE_CHECK_MS;
		if (!keep_file(daemon, &listeners->file_trouble))
			*listeners->file_trouble.text = '\0';
	}
	if (listeners->record.len && network_has_consensus(&daemon->network) &&
	    !inquiry_is_running(&listeners->upload) && node_uptime(daemon) >= listeners->due)
		upload(daemon);
}

void ota_listener_publish(struct daemon *daemon, const struct ota_certificate *certificate)
{
	prepare(daemon, certificate);
	ota_listener_tick(daemon);
}

static bool is_current(const struct daemon *daemon, const struct listener_record *listener)
{
	return node_time(daemon) < listener_end(listener) &&
	       !directory_revokes_certificate(&daemon->directory, &listener->signer);
}

static void keep_newer(const struct daemon *daemon, struct listener_record *best,
		       const struct listener_record *other)
{
	if (is_current(daemon, other) &&
	    (!is_current(daemon, best) || !listener_is_newer(best, other)))
		*best = *other;
}

/* One authority could keep a newer record back, so a majority is heard. */
static enum verdict judge_answer(struct inquiry *inquiry, const struct seat *seat __always_unused,
				 const struct reply *reply)
{
	struct search *search = inquiry->data;
	const struct daemon *daemon = search->daemon;
	struct listener_record listener;
	struct record record;

	if (reply_ok(reply) || reply->status == STATUS_NOT_FOUND)
		search->reason = HORNET_REASON_NO_DESCRIPTOR;
	if (!reply_ok(reply) || record_parse(&record, reply->body, reply->len, &inquiry->trouble) ||
	    listener_record_open(&record, &listener, &inquiry->trouble) ||
	    !same_key(listener.signer.identity, search->identity) || !is_current(daemon, &listener))
		return VERDICT_USELESS;
	keep_newer(daemon, &search->found, &listener);
	return ++search->answers < charter_majority(&daemon->network.charter) ? VERDICT_COUNTED :
										VERDICT_ENOUGH;
}

static void search_ended(struct inquiry *inquiry, bool enough __always_unused)
{
	struct search *search = inquiry->data;

	search->rest_ms = monotonic_ms() + UNTOLD_MS;
}

static struct search *search_of(const struct daemon *daemon, const u8 *identity, uid_t uid)
{
	struct search *search;

	LIST_FOREACH(search, &daemon->ota_listeners.searches, entry)
		if (search->uid == uid && same_key(search->identity, identity))
			break;
	return search;
}

/* For one more to run. A @fresh one may push out its user's oldest. */
static bool make_room(struct daemon *daemon, uid_t uid, bool fresh)
{
	unsigned int total = 0, own = 0, running = 0;
	struct search *search, *oldest = NULL, *stale = NULL;

	LIST_FOREACH(search, &daemon->ota_listeners.searches, entry) {
		bool over = !inquiry_is_running(&search->inquiry);

		total++;
		if (over && node_uptime(daemon) >= search->began + REFRESH)
			stale = search;
		if (search->uid != uid)
			continue;
		own++;
		running += !over;
		oldest = over ? search : oldest;
	}
	if (running >= RUNNING_PER_USER)
		return false;
	if (!fresh || (own < SEARCHES_PER_USER && total < SEARCHES_MAX))
		return true;
	search = own < SEARCHES_PER_USER && stale ? stale : oldest;
	if (!search)
		return false;
	LIST_REMOVE(search, entry);
	free(search);
	return true;
}

/* Ask, unless that is going on or has just been done. NULL if a limit stands in the way. */
static struct search *ask(struct daemon *daemon, const u8 *identity, uid_t uid)
{
	struct question question = { .limit = LISTENER_RECORD_LEN, .anonymous = true };
	struct search *search = search_of(daemon, identity, uid);

	if (search && (inquiry_is_running(&search->inquiry) || monotonic_ms() < search->rest_ms))
		return search;
	if (!make_room(daemon, uid, !search))
		return NULL;
	if (search)
		LIST_REMOVE(search, entry);
	else
		search = calloc(1, sizeof(*search));
	if (!search)
		return NULL;
	LIST_INSERT_HEAD(&daemon->ota_listeners.searches, search, entry);
	search->daemon = daemon;
	search->uid = uid;
	memcpy(search->identity, identity, IDENTITY_LEN);
	search->inquiry = (struct inquiry) {
		.judge = judge_answer, .ended = search_ended, .data = search,
	};
	search->answers = 0;
	search->reason = HORNET_REASON_NO_DIRECTORY;
	search->began = node_uptime(daemon);
	question_set_path(&question, PATH_LISTENER, identity, IDENTITY_LEN);
	if (update_ask(daemon, &search->inquiry, charter_majority(&daemon->network.charter),
		       &question))
		search_ended(&search->inquiry, false);
	return search;
}

/* Its outcome has been used, so another may soon begin. */
static void mark_told(struct search *search)
{
	if (search && !inquiry_is_running(&search->inquiry))
		search->rest_ms = MIN(search->rest_ms, monotonic_ms() + GAP_MS);
}

int ota_listener_find(struct daemon *daemon, const u8 *identity, uid_t uid,
		      struct ota_certificate *certificate)
{
	struct search *search = search_of(daemon, identity, uid);
	struct listener_record best = {}, filed;
	bool expired = false;
	struct error err;
	int ret;

	if (directory_revokes(&daemon->directory, identity))
		return HORNET_REASON_REVOKED;
	ret = read_file(daemon, identity, &filed, &err);
	if (!ret) {
		expired = node_time(daemon) >= listener_end(&filed);
		keep_newer(daemon, &best, &filed);
	} else if (ret != -ENOENT) {
		log_peer(daemon, "skipped %s", err.text);
	}
	if (search)
		keep_newer(daemon, &best, &search->found);
	if (same_key(identity, daemon->identity))
		keep_newer(daemon, &best, &daemon->ota_listeners.own);

	if (is_current(daemon, &best) && !best.withdrawn) {
		*certificate = best.certificate;
		mark_told(search);
		if (search && node_uptime(daemon) >= search->began + REFRESH)
			ask(daemon, identity, uid);
		return 0;
	}
	if (!network_joined(&daemon->network))
		return expired ? HORNET_REASON_EXPIRED : HORNET_REASON_NO_DESCRIPTOR;
	search = ask(daemon, identity, uid);
	if (!search)
		return HORNET_REASON_LIMIT;
	mark_told(search);
	return inquiry_is_running(&search->inquiry) ? -EINPROGRESS : (int)search->reason;
}

void ota_listener_doubt(struct daemon *daemon, const u8 *identity, uid_t uid)
{
	if (network_joined(&daemon->network))
		ask(daemon, identity, uid);
}
