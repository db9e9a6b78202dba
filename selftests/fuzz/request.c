// SPDX-License-Identifier: GPL-2.0
/*
 * HTTP requests to an authority, through its real server and database. Most have a
 * member's proof, and a body that the input makes of a real document.
 */
#include <dirent.h>
#include <event2/event.h>
#include <signal.h>
#include <unistd.h>

#include "documents.h"
#include "hornet-dir/dir.h"

static const char *const paths[] = {
	"/", PATH_CHALLENGE, PATH_CHARTER, PATH_CONSENSUS, PATH_DESCRIPTOR, PATH_EVIDENCE,
	PATH_LISTENER, PATH_MEMBER, PATH_NAME, PATH_NODE, PATH_RECORD, PATH_REVOCATION, PATH_STATUS,
	PATH_TRUST, PATH_VOTE, PATH_VOTES, PATH_SIGNATURE,
};

static struct dir dir;
static struct caller caller = { .dir = &dir };
static char folder[32] = "/tmp/hornet-fuzz.XXXXXX";
static struct descriptor_blob relay;

static void remove_folder(void)
{
	DIR *list = opendir(folder);
	struct dirent *entry;

	while (list && (entry = readdir(list)))
		unlinkat(dir.state.fd, entry->d_name, 0);
	if (list)
		closedir(list);
	rmdir(folder);
}

static void on_deadline(evutil_socket_t fd __always_unused, short what __always_unused,
			void *data __always_unused)
{
	abort();
}

int LLVMFuzzerInitialize(int *argc __always_unused, char ***argv __always_unused)
{
	struct sockaddr_un *server = &dir.porter.server;
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
	struct error err;

	forge_start();
	signal(SIGPIPE, SIG_IGN);
	forge_charter(&dir.charter, 2);
	dir.key = forge_key(FORGE_AUTHORITY, 0);
	access_keypair(&dir.exchange, &dir.key);
	forge_relay(&relay, 1, dir_time(&dir));
	verifier_init(&dir.verifier);
	dir.base = event_base_new();
	require(dir.base && mkdtemp(folder) && !atexit(remove_folder));
	forge_check(folder_open(&dir.state, folder, &err) ?: db_open(&dir.db, folder, &err), &err);

	server->sun_family = AF_UNIX;
	snprintf(server->sun_path, sizeof(server->sun_path), "%s/http", folder);
	require(fd >= 0 && !bind(fd, (struct sockaddr *)server, sizeof(*server)) && !listen(fd, 1));
	forge_check(http_start(&dir, fd, &err), &err);
	caller.deadline = evtimer_new(dir.base, on_deadline, NULL);
	TAILQ_INIT(&dir.porter.callers);
	TAILQ_INSERT_TAIL(&dir.porter.callers, &caller, entry);
	return 0;
}

static void add_text(struct bytes *out, const char *text)
{
	bytes_add(out, text, strlen(text));
}

static void add_header(struct bytes *out, const char *name, const void *value, size_t len)
{
	char hex[2 * sizeof(struct member_proof) + 1];

	add_text(out, name);
	add_text(out, ": ");
	add_text(out, sodium_bin2hex(hex, sizeof(hex), value, len));
	add_text(out, "\r\n");
}

static void take_body(struct input *input, struct bytes *body)
{
	size_t len = take_below(input, 2048);

	switch (take_below(input, 4)) {
	case 1:
		bytes_add(body, dir.charter.bytes, dir.charter.len);
		break;
	case 2:
		bytes_add(body, relay.bytes, relay.len);
		break;
	case 3:
		take(input, bytes_grow(body, len + 1), len + 1);
		break;
	default:
		break;
	}
	edit(input, body);
}

static void take_request(struct input *input, struct bytes *request)
{
	const char *path = paths[take_below(input, ARRAY_SIZE(paths))];
	size_t key_len = sizeof(__be64) * take_below(input, 6);
	u8 key[sizeof(__be64) + KEY_LEN], digest[DIGEST_LEN];
	struct question question = {};
	struct bytes body = {};
	struct member_proof proof;
	struct answer_key answer;
	struct work_stamp stamp;
	struct keypair member;
	char line[256];

	/* The second authority, or a stranger. */
	access_keypair(&member, forged(FORGE_AUTHORITY, 1 + take_below(input, 2)));
	take_body(input, &body);
	take(input, key, key_len);
	question_set_path(&question, path, key_len ? key : NULL, key_len);
	access_digest(digest, dir.key.public, question.path, body.data ?: key, body.len);
	require(access_prove(&proof, &answer, &member, dir.key.public, digest));
	work_begin(&stamp, dir_time(&dir));
	if (caller.anonymous)
		work_continue(&stamp, digest, WORK_BITS_READ);

	snprintf(line, sizeof(line), "%s %s HTTP/1.1\r\nContent-Length: %zu\r\n",
		 body.len ? "POST" : "GET", question.path, body.len);
	add_text(request, line);
	add_header(request, HEADER_MEMBER, &proof, sizeof(proof));
	add_header(request, HEADER_WORK, &stamp, sizeof(stamp));
	add_text(request, "\r\n");
	if (body.len)
		bytes_add(request, body.data, body.len);
	bytes_free(&body);
}

/* Returns the status of the answer, or 0 if there is none. */
static int converse(const struct bytes *request)
{
	const struct sockaddr_un *server = &dir.porter.server;
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
	struct sockaddr *name = (struct sockaddr *)&caller.name;
	socklen_t size = sizeof(caller.name);
	char start[sizeof("HTTP/1.1 200")] = "";

	caller.name = (struct sockaddr_un) { .sun_family = AF_UNIX };
	require(fd >= 0 && !bind(fd, name, sizeof(sa_family_t)) && !getsockname(fd, name, &size) &&
		!connect(fd, (const struct sockaddr *)server, sizeof(*server)) &&
		send(fd, request->data, request->len, 0) == (ssize_t)request->len);
	/* Without EVLOOP_ONCE, each of these goes on until nothing is ready. */
	event_base_loop(dir.base, EVLOOP_NONBLOCK);
	recv(fd, start, sizeof(start) - 1, 0);
	close(fd);
	event_base_loop(dir.base, EVLOOP_NONBLOCK);
	event_del(caller.deadline);
	return (int)strtol(start + strlen("HTTP/1.1"), NULL, 10);
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	struct input input = { data, size };
	unsigned int form = take_below(&input, 4);
	struct bytes request = {};
	int status;

	caller.anonymous = take_below(&input, 2);
	endpoint_parse(take_below(&input, 2) ? "127.0.0.1:1" : "10.9.0.2:1", &caller.address);
	if (form == 3 && input.size)
		bytes_add(&request, input.data, input.size);
	else
		take_request(&input, &request);
	if (form == 2)
		edit(&input, &request);
	status = converse(&request);
	bytes_free(&request);

	/* Whatever is HTTP gets an answer, nothing breaks the database, and nothing forged is taken. */
	require((form >= 2 || status >= STATUS_OK) && status != STATUS_BROKEN && !dir.db.failed);
	require(dir.charter.seat_count == 2 && !dir.trust.len);
	return 0;
}
