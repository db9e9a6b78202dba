// SPDX-License-Identifier: GPL-2.0
/* Finds each request's handler, decides who may make it, and sends the answer. */
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <stdio.h>

#include "common/record.h"
#include "dir.h"

#define HEADERS_MAX		8192
#define IDLE_SECONDS		30
/* In requests, against an address block's rate */
#define UPLOAD_COST		9
#define BYTES_PER_REQUEST	65536

#define BINARY			"application/octet-stream"
#define TEXT			"text/plain; charset=utf-8"

enum audience {
	FOR_MEMBERS,		/* anyone, unless the network is closed */
	FOR_READERS,		/* those, but in a private network only once attested */
	FOR_PATH_MAKERS,	/* likewise, and there never anonymous */
	FOR_OPERATORS,		/* likewise, or callers on this host */
	FOR_ANONYMOUS,		/* through HORNET, so that each pays in work */
	FOR_KEY_HOLDERS,	/* those who prove a key, which the handler checks */
	FOR_AUTHORITIES,
};

#define TIME_LEN	sizeof(__be64)

static const struct route {
	const char *path;
	size_t key_len;		/* the bytes that follow it, in hexadecimal */
	size_t body_max;	/* 0 for a GET */
	enum audience audience;
	void (*handle)(struct request *request);
} routes[] = {
	{ "/", 0, 0, FOR_OPERATORS, get_page },
	{ PATH_STATUS, 0, 0, FOR_OPERATORS, get_status },
	{ PATH_CHARTER, 0, 0, FOR_MEMBERS, get_charter },
	{ PATH_CONSENSUS, 0, 0, FOR_PATH_MAKERS, get_consensus },
	{ PATH_CONSENSUS, DIGEST_LEN, 0, FOR_PATH_MAKERS, get_differences },
	{ PATH_NODE, HORNET_NODE_ID_LEN, 0, FOR_PATH_MAKERS, get_node },
	{ PATH_RECORD, KEY_LEN, 0, FOR_READERS, get_record },
	{ PATH_NAME, KEY_LEN, 0, FOR_READERS, get_name },
	{ PATH_LISTENER, KEY_LEN, 0, FOR_READERS, get_listener },
	{ PATH_RECORD, 0, RECORD_MAX, FOR_ANONYMOUS, post_record },
	{ PATH_NAME, 0, RECORD_MAX, FOR_ANONYMOUS, post_name },
	{ PATH_LISTENER, 0, LISTENER_RECORD_LEN, FOR_ANONYMOUS, post_listener },
	{ PATH_CHARTER, 0, CHARTER_MAX, FOR_MEMBERS, post_charter },
	{ PATH_REVOCATION, 0, sizeof(struct revocation), FOR_MEMBERS, post_revocation },
	{ PATH_DESCRIPTOR, 0, LISTED_DESCRIPTOR_MAX, FOR_KEY_HOLDERS, post_descriptor },
	{ PATH_MEMBER, 0, sizeof(struct admission), FOR_KEY_HOLDERS, post_member },
	{ PATH_TRUST, 0, 0, FOR_MEMBERS, get_trust },
	{ PATH_TRUST, 0, TRUST_MAX, FOR_MEMBERS, post_trust },
	{ PATH_CHALLENGE, 0, OFFER_MAX, FOR_KEY_HOLDERS, post_challenge },
	{ PATH_EVIDENCE, 0, EVIDENCE_MAX, FOR_KEY_HOLDERS, post_evidence },
	{ PATH_OFFER, 0, 0, FOR_MEMBERS, get_offer },
	{ PATH_PROOF, 0, CHALLENGE_MAX, FOR_MEMBERS, post_proof },
	{ PATH_VOTE, TIME_LEN + KEY_LEN, 0, FOR_AUTHORITIES, get_vote },
	{ PATH_VOTES, TIME_LEN, 0, FOR_AUTHORITIES, get_votes },
	{ PATH_SIGNATURE, TIME_LEN, 0, FOR_AUTHORITIES, get_signature },
};

static_assert(TRUST_MAX <= CHARTER_MAX && EVIDENCE_MAX <= CHARTER_MAX);

struct document *document_new(struct bytes *bytes)
{
	struct document *document = bytes->failed ? NULL : malloc(sizeof(*document));

	if (document)
		*document = (struct document) { 1, *bytes };
	else
		bytes_free(bytes);
	return document;
}

struct document *document_of(const struct listing *listing, const struct listing *base)
{
	struct bytes bytes = {};
	struct error err;

	listing_write(listing, base, &bytes, &err);
	return document_new(&bytes);
}

void document_put(struct document *document)
{
	if (!document || --document->users)
		return;
	bytes_free(&document->bytes);
	free(document);
}

static void on_sent(const void *data __always_unused, size_t len __always_unused, void *document)
{
	document_put(document);
}

/* It takes one reference to @document. */
static void send_answer(struct request *request, int status, const char *type,
			struct document *document)
{
	struct evkeyvalq *headers = evhttp_request_get_output_headers(request->http);
	struct evbuffer *body = evhttp_request_get_output_buffer(request->http);
	size_t len = document ? document->bytes.len : 0;

	if (!document ||
	    evbuffer_add_reference(body, document->bytes.data, len, on_sent, document)) {
		document_put(document);
		evhttp_send_error(request->http, STATUS_BROKEN, NULL);
		return;
	}
	porter_charge(request->caller, len / BYTES_PER_REQUEST);
	porter_await_reading(request->caller, len);
	evhttp_add_header(headers, "Connection", "close");
	evhttp_add_header(headers, "Content-Type", type);
	evhttp_add_header(headers, "Cache-Control", "no-store");
	evhttp_add_header(headers, "X-Content-Type-Options", "nosniff");
	evhttp_send_reply(request->http, status, status < STATUS_MALFORMED ? "OK" : "Refused",
			  NULL);
}

static bool is_sealed(const struct request *request, int status)
{
	return request->dir->charter.closed && request->identified && status < STATUS_MALFORMED;
}

void answer(struct request *request, int status, const char *type, const void *data, size_t len)
{
	struct bytes bytes = {};

	if (is_sealed(request, status))
		answer_seal(&bytes, &request->answer_key, data, len);
	else
		bytes_add(&bytes, data, len);
	send_answer(request, status, type && !is_sealed(request, status) ? type : BINARY,
		    document_new(&bytes));
}

void answer_document(struct request *request, int status, struct document *document)
{
	if (document && is_sealed(request, status)) {
		answer(request, status, NULL, document->bytes.data, document->bytes.len);
		return;
	}
	if (document)
		document->users++;
	send_answer(request, status, BINARY, document);
}

void answer_text(struct request *request, int status, const char *format, ...)
{
	struct error words;
	va_list args;
	size_t len;

	va_start(args, format);
	vsnprintf(words.text, sizeof(words.text), format, args);
	va_end(args);
	len = strlen(words.text);
	words.text[len++] = '\n';
	answer(request, status, TEXT, words.text, len);
}

static bool from_hex(const char *text, void *bytes, size_t len)
{
	return text && strlen(text) == 2 * len &&
	       !sodium_hex2bin(bytes, len, text, 2 * len, NULL, NULL, NULL);
}

static bool read_header(const struct request *request, const char *name, void *bytes, size_t len)
{
	return from_hex(evhttp_find_header(evhttp_request_get_input_headers(request->http), name),
			bytes, len);
}

static const struct route *find_route(struct request *request, const char *path)
{
	enum evhttp_cmd_type method = evhttp_request_get_command(request->http);
	bool known = false;

	for (const struct route *route = routes; route < routes + ARRAY_SIZE(routes); route++) {
		const char *rest;

		if (strncmp(path, route->path, strlen(route->path)) != 0)
			continue;
		rest = path + strlen(route->path);
		if (route->key_len ?
		    *rest != '/' || !from_hex(rest + 1, request->key, route->key_len) : *rest)
			continue;
		if (method == (route->body_max ? EVHTTP_REQ_POST : EVHTTP_REQ_GET))
			return route;
		known = true;
	}
	if (known)
		answer_text(request, STATUS_WRONG_METHOD, "that path takes another method");
	else
		answer_text(request, STATUS_NOT_FOUND, "an authority serves no such path");
	return NULL;
}

static unsigned int work_bits_of(const struct route *route)
{
	if (route->handle == post_name)
		return WORK_BITS_NAME;
	return route->body_max ? WORK_BITS_WRITE : WORK_BITS_READ;
}

static bool pays_toll(struct request *request, const struct route *route, const u8 *digest)
{
	struct dir *dir = request->dir;
	struct work_stamp stamp;
	bool stamped = read_header(request, HEADER_WORK, &stamp, sizeof(stamp));
	unsigned int bits = toll_check(&dir->toll, stamped ? &stamp : NULL, digest,
				       work_bits_of(route), dir_time(dir));
	char number[16];

	if (!bits)
		return true;
	snprintf(number, sizeof(number), "%u", bits);
	evhttp_add_header(evhttp_request_get_output_headers(request->http), HEADER_WORK_BITS,
			  number);
	answer_text(request, STATUS_TOO_MANY, "this needs a fresh proof of work, of %u bits", bits);
	return false;
}

static bool is_member(struct request *request)
{
	struct admission admission;

	/* In a closed network, only members have links. */
	return !request->dir->charter.closed || request->caller->anonymous ||
	       (request->identified &&
		(charter_seat_of_member(&request->dir->charter, request->member) ||
		 registry_member(request->dir, request->member, &admission)));
}

static bool is_operator(const struct request *request, enum audience audience)
{
	return audience == FOR_OPERATORS && !request->caller->anonymous &&
	       endpoint_is_loopback(&request->caller->address);
}

/* NULL if the caller belongs to the audience. */
static const char *objection(struct request *request, enum audience audience)
{
	const struct caller *caller = request->caller;

	if (audience == FOR_ANONYMOUS)
		return caller->anonymous ? NULL : "this must be sent through HORNET";
	if (audience == FOR_KEY_HOLDERS)
		return request->identified ? NULL : "this needs proof of the sender's link key";
	if (audience == FOR_AUTHORITIES)
		return request->identified &&
		       charter_seat_of_member(&request->dir->charter, request->member) ?
		       NULL : "this is only for the charter's authorities";
	if (is_operator(request, audience) || is_member(request))
		return NULL;
	return "this network is closed, and answers only its members";
}

/* For one of the audience. */
static bool lacks_attestation(struct request *request, enum audience audience)
{
	struct dir *dir = request->dir;
	struct admission admission;
	const struct seat *seat;

	if (audience == FOR_MEMBERS || audience == FOR_KEY_HOLDERS || !dir->trust.demands ||
	    is_operator(request, audience))
		return false;
	/* An anonymous stream may come from any program that an attested client serves. */
	if (!request->identified)
		return dir->trust.demands & TRUST_CLIENTS && audience != FOR_READERS &&
		       audience != FOR_ANONYMOUS;
	seat = charter_seat_of_member(&dir->charter, request->member);
	if (seat)
		return !attest_admits_seat(dir, seat);
	return registry_member(dir, request->member, &admission) &&
	       !attest_admits_member(dir, &admission);
}

static void dispatch(struct request *request)
{
	const char *path = evhttp_request_get_uri(request->http), *why;
	const struct route *route = find_route(request, path);
	struct member_proof proof;
	u8 digest[DIGEST_LEN];

	if (!route)
		return;
	porter_charge(request->caller, route->body_max ? UPLOAD_COST : 0);
	if (request->len > route->body_max) {
		answer_text(request, STATUS_TOO_LARGE, "the limit is %zu bytes", route->body_max);
		return;
	}
	access_digest(digest, request->dir->key.public, path, request->body, request->len);
	if (request->caller->anonymous && !pays_toll(request, route, digest))
		return;
	if (read_header(request, HEADER_MEMBER, &proof, sizeof(proof)) &&
	    access_check(&proof, &request->answer_key, &request->dir->exchange, digest)) {
		request->identified = true;
		memcpy(request->member, proof.key, KEY_LEN);
	}
	why = objection(request, route->audience);
	if (why)
		answer_text(request, STATUS_FORBIDDEN, "%s", why);
	else if (lacks_attestation(request, route->audience))
		answer_text(request, STATUS_UNATTESTED,
			    "this network gives that only to nodes that prove what they run");
	else
		route->handle(request);
}

static struct caller *caller_of(struct dir *dir, struct evhttp_request *http)
{
	struct evhttp_connection *connection = evhttp_request_get_connection(http);

	if (!connection)
		return NULL;
	return porter_find(dir, bufferevent_getfd(evhttp_connection_get_bufferevent(connection)));
}

/* libevent keeps a request whose connection has closed, until it is given a reply. */
bool http_resume(struct request *request)
{
	request->caller = caller_of(request->dir, request->http);
	if (!request->caller)
		evhttp_send_reply(request->http, STATUS_BROKEN, NULL, NULL);
	return request->caller;
}

static void on_request(struct evhttp_request *http, void *data)
{
	struct evbuffer *body = evhttp_request_get_input_buffer(http);
	struct request request = {
		.dir = data, .http = http,
		.caller = caller_of(data, http),
		.len = evbuffer_get_length(body),
	};

	request.body = request.len ? evbuffer_pullup(body, -1) : (const u8 *)"";
	if (request.caller && request.body)
		dispatch(&request);
	else
		evhttp_send_error(http, STATUS_BROKEN, NULL);
	explicit_bzero(&request.answer_key, sizeof(request.answer_key));
}

int http_start(struct dir *dir, int listener, struct error *err)
{
	struct evhttp *http = evhttp_new(dir->base);

	if (!http || evhttp_accept_socket(http, listener))
		return error_errno(err, "cannot start the HTTP server");
	evhttp_set_max_headers_size(http, HEADERS_MAX);
	evhttp_set_max_body_size(http, CHARTER_MAX);
	evhttp_set_timeout(http, IDLE_SECONDS);
	evhttp_set_gencb(http, on_request, dir);
	return 0;
}
