// SPDX-License-Identifier: GPL-2.0
/* The control socket. common/control.h describes its messages. */
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/control.h"
#include "daemon.h"

/* Connections in a second, or waiting to speak. Root is not counted. */
#define CALLERS_MAX		256
#define CALLERS_PER_USER	32
#define CALLER_MEMORY_MS	1000

struct caller {
	LIST_ENTRY(caller) entry;
	struct daemon *daemon;
	struct event *event;
	struct plea plea;
};

static json_t *run_status(struct daemon *daemon, json_t *argument __always_unused,
			  struct error *err __always_unused)
{
	const struct directory *directory = &daemon->directory;

	node_rescan(daemon);
	return json_pack("{si sI sI si so}", "pid", getpid(),
			 "descriptors", (json_int_t)directory->count,
			 "relays", (json_int_t)directory_relays(directory, daemon->identity,
								node_time(daemon)),
			 "path_length", daemon->config.path_length,
			 "warnings", health_warnings(daemon));
}

static json_t *run_guards(struct daemon *daemon, json_t *argument __always_unused,
			  struct error *err)
{
	const struct descriptor *in_use;
	s64 now = node_time(daemon);
	json_t *list;

	if (daemon->config.locked) {
		error_format(err, "the node is locked, and shows its guards to nobody");
		return NULL;
	}
	list = json_array();
	node_rescan(daemon);
	in_use = guard_in_use(daemon, now);
	for (unsigned int i = 0; i < daemon->guards.count; i++) {
		const struct guard *guard = &daemon->guards.list[i];
		const struct descriptor *node = directory_find(&daemon->directory, guard->identity);
		const char *state = node == in_use ? "current" : "spare";
		bool fixed = daemon->guards_fixed;

		if (!descriptor_is_relay(node, now))
			state = "unlisted";
		else if (guard->failures)
			state = "unreachable";
		json_array_append_new(list, json_pack("{ss ss* ss sb so* so*}",
			"identity", identity_text(guard->identity).s,
			"nickname", node && *node->nickname ? node->nickname : NULL,
			"state", state, "fixed", fixed,
			"added", fixed ? NULL : json_integer(guard->added),
			"retires", fixed ? NULL : json_integer(guard->retires)));
	}
	return list;
}

static json_t *run_reload(struct daemon *daemon, json_t *argument __always_unused,
			  struct error *err)
{
	return node_reload(daemon, err) ? NULL : json_object();
}

static json_t *run_directory(struct daemon *daemon, json_t *argument __always_unused,
			     struct error *err __always_unused)
{
	const struct updates *updates = &daemon->updates;

	return json_pack("{sIsIsI sbsb ss*}", "whole", (json_int_t)updates->whole,
			 "differences", (json_int_t)updates->differences,
			 "bytes", (json_int_t)updates->bytes,
			 "anonymous", updates->anonymous,
			 "running", inquiry_is_running(&updates->inquiry),
			 "trouble", *updates->trouble.text ? updates->trouble.text : NULL);
}

static json_t *run_update(struct daemon *daemon, json_t *argument, struct error *err)
{
	if (!network_joined(&daemon->network)) {
		error_format(err, "hornetd started before this node joined a network; restart it");
		return NULL;
	}
	update_start(daemon, json_is_true(json_object_get(argument, "direct")));
	return run_directory(daemon, NULL, err);
}

/* hornet-dir measures a relay before any consensus lists it. */
static json_t *run_introduce(struct daemon *daemon, json_t *argument, struct error *err)
{
	struct descriptor_blob blob = {
		.len = json_string_length(json_object_get(argument, "descriptor")) / 2,
	};
	struct descriptor node;

	if (blob.len > sizeof(blob.bytes) ||
	    !store_get_hex(argument, "descriptor", blob.bytes, blob.len) ||
	    descriptor_parse(&blob, &node, err) || descriptor_verify(&blob, err) ||
	    directory_meet(&daemon->directory, &node, node_uptime(daemon)))
		return NULL;
	return json_object();
}

static json_t *run_services(struct daemon *daemon, json_t *argument __always_unused,
			    struct error *err __always_unused)
{
	return services_describe(daemon);
}

static bool has_offer(const struct daemon *daemon, struct error *err)
{
	*err = daemon->attestation.witness.trouble;
	return witness_is_ready(&daemon->attestation.witness);
}

static json_t *run_attestation(struct daemon *daemon, json_t *argument __always_unused,
			       struct error *err)
{
	return has_offer(daemon, err) ? attest_describe(daemon) : NULL;
}

static json_t *run_offer(struct daemon *daemon, json_t *argument __always_unused,
			 struct error *err)
{
	const struct witness *witness = &daemon->attestation.witness;

	return has_offer(daemon, err) ? control_bytes(witness->offer, witness->offer_len) : NULL;
}

enum rank { RANK_USER, RANK_AUTHORITY, RANK_ROOT };

static const struct {
	const char *name;
	json_t *(*run)(struct daemon *daemon, json_t *argument, struct error *err);
	enum rank rank;
} commands[] = {
	{ "status", run_status, RANK_USER },
	{ "directory", run_directory, RANK_USER },
	{ "introduce", run_introduce, RANK_AUTHORITY },
	{ "offer", run_offer, RANK_AUTHORITY },
	{ "attestation", run_attestation, RANK_ROOT },
	{ "guards", run_guards, RANK_ROOT },
	{ "reload", run_reload, RANK_ROOT },
	{ "self", survey_self, RANK_ROOT },
	{ "services", run_services, RANK_ROOT },
	{ "survey", survey_run, RANK_ROOT },
	{ "update", run_update, RANK_ROOT },
};

static enum rank rank_of(const struct daemon *daemon, uid_t uid)
{
	if (!uid)
		return RANK_ROOT;
	return uid == daemon->authority_uid ? RANK_AUTHORITY : RANK_USER;
}

/* A name that nobody has is an answer too. */
static json_t *describe_name(int result, const u8 *identity, struct error *err)
{
	error_format(err, "too few authorities answer, or too many names are being looked up");
	if (result && result != -ENOENT)
		return NULL;
	return json_pack("{ss?}", "identity", result ? NULL : identity_text(identity).s);
}

static json_t *run_resolve(struct daemon *daemon, struct plea *plea, json_t *argument,
			   struct error *err)
{
	char name[HORNET_NAME_MAX + 1];
	u8 identity[IDENTITY_LEN];
	int ret;

	if (hornet_name_parse(json_string_value(argument) ?: "", name))
		return NULL;
	ret = resolve_name(daemon, plea->uid, name, identity);
	if (ret == -EINPROGRESS)
		memcpy(plea->name, name, sizeof(name));
	return describe_name(ret, identity, err);
}

static witness_done on_evidence;

/* The authorities' own challenges always find room. */
static void run_prove(struct daemon *daemon, struct plea *plea, json_t *argument,
		      struct error *err)
{
	struct attestation *attestation = &daemon->attestation;
	struct claims claims = attest_claims(daemon);
	struct bytes challenge = {};
	u32 tag = attest_next_tag(attestation);

	if (attestation->witness.job_count >= WITNESS_JOBS_MAX - SEATS_MAX)
		error_format(err, "the TPM is busy; try again");
	else if (!control_get_bytes(argument, &challenge, err) &&
		 !witness_ask(&attestation->witness, challenge.data, challenge.len, &claims,
			      on_evidence, tag, err))
		plea->tag = tag;
	bytes_free(&challenge);
}

static json_t *run(struct daemon *daemon, struct plea *plea, json_t *request, struct error *err)
{
	json_t *argument = json_object_get(request, "argument");
	const char *name;
	json_int_t version;

	error_format(err, "the request makes no sense");
	if (json_unpack(request, "{sI ss}", "version", &version, "command", &name))
		return NULL;
	if (version != CONTROL_VERSION) {
		error_format(err, "hornetd is of another version; restart it");
		return NULL;
	}
	if (!strcmp(name, "resolve"))
		return run_resolve(daemon, plea, argument, err);
	if (!strcmp(name, "device")) {
		const char *paths = json_string_value(json_object_get(argument, "paths"));

		plea->ticket = gateway_make_device(daemon, plea->fd, paths, err);
		return NULL;
	}
	if (!strcmp(name, "prove")) {
		error_format(err, "this needs root; try sudo");
		if (rank_of(daemon, plea->uid) >= RANK_AUTHORITY)
			run_prove(daemon, plea, argument, err);
		return NULL;
	}
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		if (strcmp(name, commands[i].name) != 0)
			continue;
		if (rank_of(daemon, plea->uid) >= commands[i].rank)
			return commands[i].run(daemon, argument, err);
		error_format(err, "this needs root; try sudo");
	}
	return NULL;
}

static json_t *wrap(json_t *result, const struct error *err)
{
	if (result)
		return json_pack("{si so}", "version", CONTROL_VERSION, "result", result);
	/* A message that quotes a file need not be UTF-8. */
	return json_pack("{si so}", "version", CONTROL_VERSION, "error",
			 json_string(err->text) ?: json_string("it failed; see hornetd's log"));
}

static bool waits(const struct plea *plea)
{
	return *plea->name || plea->ticket || plea->tag;
}

json_t *server_answer(struct daemon *daemon, struct plea *plea, const char *text, size_t len)
{
	json_t *request = json_loadb(text, len, 0, NULL), *result;
	struct error err;

	result = run(daemon, plea, request, &err);
	json_decref(request);
	return waits(plea) ? NULL : wrap(result, &err);
}

static void forget_caller(evutil_socket_t fd __always_unused, short what __always_unused,
			  void *data)
{
	struct caller *caller = data;

	LIST_REMOVE(caller, entry);
	event_free(caller->event);
	free(caller);
}

/* It takes @reply, which may be NULL. */
static void dismiss(struct caller *caller, json_t *reply)
{
	int fd = event_get_fd(caller->event);
	char text[CONTROL_REPLY_MAX];
	size_t size = json_dumpb(reply, text, sizeof(text), JSON_COMPACT);

	if (size && size <= sizeof(text))
		send(fd, text, size, MSG_NOSIGNAL);
	json_decref(reply);
	event_del(caller->event);
	close(fd);
	caller->plea = (struct plea) { .uid = caller->plea.uid };

	/* Its place stays taken for a while, which makes the limit one of rate too. */
	evtimer_assign(caller->event, caller->daemon->base, forget_caller, caller);
	timer_start(caller->event, caller->plea.uid ? CALLER_MEMORY_MS : 0);
}

/* For one that waits, any event means that it has hung up. */
static void serve_caller(evutil_socket_t fd, short what, void *data)
{
	struct caller *caller = data;
	char request[CONTROL_REQUEST_MAX];
	struct plea *plea = &caller->plea;
	bool asks = what & EV_READ && !waits(plea);
	ssize_t len = asks ? recv(fd, request, sizeof(request), 0) : 0;
	json_t *reply = NULL;

	if (len > 0)
		reply = server_answer(caller->daemon, plea, request, len);
	if (len > 0 && waits(plea))
		event_add(caller->event, NULL);
	else
		dismiss(caller, reply);
}

void server_wake(struct daemon *daemon, uid_t uid, const char *name, int result, const u8 *identity)
{
	struct caller *caller;
	struct error err;

	LIST_FOREACH(caller, &daemon->callers, entry)
		if (caller->plea.uid == uid && !strcmp(caller->plea.name, name))
			dismiss(caller, wrap(describe_name(result, identity, &err), &err));
}

void server_finish(struct daemon *daemon, u32 ticket, const struct error *trouble)
{
	struct caller *caller;

	LIST_FOREACH(caller, &daemon->callers, entry)
		if (caller->plea.ticket == ticket)
			dismiss(caller, wrap(*trouble->text ? NULL : json_object(), trouble));
}

static void on_evidence(struct daemon *daemon, u32 tag, const u8 *evidence, size_t len,
			const struct error *err)
{
	struct caller *caller;

	LIST_FOREACH(caller, &daemon->callers, entry)
		if (caller->plea.tag == tag)
			dismiss(caller, wrap(evidence ? control_bytes(evidence, len) : NULL, err));
}

static bool has_room(const struct daemon *daemon, uid_t uid)
{
	unsigned int total = 0, same_user = 0;
	const struct caller *caller;

	LIST_FOREACH(caller, &daemon->callers, entry) {
		total++;
		same_user += caller->plea.uid == uid;
	}
	return !uid || (total < CALLERS_MAX && same_user < CALLERS_PER_USER);
}

void server_accept(evutil_socket_t listener, short what __always_unused, void *data)
{
	int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	struct daemon *daemon = data;
	struct caller *caller = NULL;
	struct ucred peer;
	socklen_t len = sizeof(peer);

	if (fd < 0)
		return;
	if (!getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &len) && has_room(daemon, peer.uid))
		caller = calloc(1, sizeof(*caller));
	if (caller)
		caller->event = event_new(daemon->base, fd, EV_READ, serve_caller, caller);
	if (!caller || !caller->event) {
		free(caller);
		close(fd);
		return;
	}
	caller->daemon = daemon;
	caller->plea = (struct plea) { .uid = peer.uid, .fd = fd };
	LIST_INSERT_HEAD(&daemon->callers, caller, entry);
	event_add(caller->event, &(struct timeval) { .tv_sec = CONTROL_TIMEOUT });
}

/* The caller holds the lock, so a socket that is already there is stale. */
int server_open(struct daemon *daemon, struct error *err)
{
	struct sockaddr_un address;
	int fd, ret;

	ret = control_address(&daemon->layout, &address, err);
	if (ret)
		return ret;
	fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return error_errno(err, "socket");
	unlink(address.sun_path);
	if (bind(fd, (struct sockaddr *)&address, sizeof(address)) ||
	    chmod(address.sun_path, 0666) || listen(fd, CALLERS_MAX)) {
		ret = error_errno(err, address.sun_path);
		close(fd);
		return ret;
	}
	return fd;
}
