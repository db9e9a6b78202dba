// SPDX-License-Identifier: GPL-2.0
/* Whether a node answers a link handshake, with its link key, at every address that it lists. */
#include <unistd.h>

#include "common/handshake.h"
#include "dir.h"

#define CHECKS_MAX		64
#define TRIES			4
#define RETRY_MS		1000
/* Checks in a row, before a node that was reachable no longer is. */
#define FAILURES_MAX		2
/* Servers, and relays that have long been down, are checked this often at most. */
#define LEISURE			(10 * MINUTE)
#define FAILURES_OF_LATE	20
#define SMALL_MTU		1280

struct check {
	struct dir *dir;
	struct descriptor node;
	struct event *event;
	int fd;
	unsigned int endpoint, tries, answered;
	s64 deadline_ms;
	struct noise noise[TRIES];
	struct handshake packets[TRIES];
};

enum result { RESULT_REACHED, RESULT_FAILED, RESULT_UNKNOWN };

static void record_success(struct dir *dir, const struct descriptor *node)
{
	const u8 *identity = descriptor_identity(node);

	/* One that is back may have changed, and is measured again first. */
	db_run(&dir->db, "UPDATE nodes SET reachable = 1, reached = ?, check_failures = 0,\n"
			 "measure_due = measure_due * reachable,\n"
			 "trouble = iif(reachable, trouble, NULL) WHERE identity = ?",
	       "ik", dir_time(dir), identity);
	for (unsigned int i = 0; i < node->endpoint_count; i++) {
		struct block block = block_of(&node->endpoints[i]);

		db_run(&dir->db, "INSERT OR IGNORE INTO blocks VALUES (?, ?, ?)", "kbi", identity,
		       &block, sizeof(block), (s64)(node->roles & ROLE_RELAY));
	}
}

/* One that has never answered may be a third party, and is tried again only if it asks. */
static void record_failure(struct dir *dir, const u8 *identity, const char *why)
{
	if (!db_run(&dir->db, "UPDATE nodes SET check_failures = check_failures + 1\n"
			      "WHERE identity = ? RETURNING NOT reachable OR check_failures >= ?",
		    "ki", identity, (s64)FAILURES_MAX)) {
		db_run(&dir->db, "UPDATE nodes SET check_due = 0 WHERE identity = ?", "k",
		       identity);
		return;
	}
	db_run(&dir->db, "UPDATE nodes SET reachable = 0, trouble = ?,\n"
			 "check_due = iif(reached, check_due, NULL) WHERE identity = ?",
	       "sk", why, identity);
	db_run(&dir->db, "DELETE FROM blocks WHERE identity = ?", "k", identity);
}

static void finish(struct check *check, enum result result, const char *why)
{
	const struct descriptor *node = &check->node;
	const u8 *identity = descriptor_identity(node);
	struct dir *dir = check->dir;
	s64 period = dir->charter.period;
	struct descriptor current;
	struct error err;

	db_begin(&dir->db);
	/* The node may have moved meanwhile, which makes it due again. */
	if (registry_find_node(dir, identity, &current) && registry_same_place(node, &current)) {
		db_run(&dir->db, "UPDATE nodes SET check_due =\n"
				 "? + iif(relay AND check_failures < ?, ?, ?) WHERE identity = ?",
		       "iiiik", dir_time(dir), (s64)FAILURES_OF_LATE, period, MAX(period, LEISURE),
		       identity);
		if (result == RESULT_FAILED)
			record_failure(dir, identity, why);
		else if (result == RESULT_REACHED && registry_block_is_full(dir, node, &err))
			record_failure(dir, identity, err.text);
		else if (result == RESULT_REACHED)
			record_success(dir, node);
	}
	db_commit(&dir->db, &err);

	dir->checks--;
	event_free(check->event);
	if (check->fd >= 0)
		close(check->fd);
	explicit_bzero(check, sizeof(*check));
	free(check);
}

static void on_event(evutil_socket_t fd, short what, void *data);

/* Every other one is small, as a link's would be, in case the path drops large packets. */
static void send_initiation(struct check *check)
{
	struct handshake *packet = &check->packets[check->tries];
	bool small = check->tries % 2;
	u8 bytes[HORNET_PACKET_LEN] = {};

	if (handshake_initiate(&check->noise[check->tries++], &check->dir->exchange,
			       check->node.link_key, packet)) {
		packet->flags = small ? HORNET_FLAG_SMALL : 0;
		handshake_mac(packet, check->node.link_key, packet->initiation.mac);
		memcpy(bytes, packet, sizeof(*packet));
		setsockopt(check->fd, IPPROTO_IP, IP_MTU_DISCOVER, &(int){ IP_PMTUDISC_DONT },
			   sizeof(int));
		setsockopt(check->fd, IPPROTO_IPV6, IPV6_MTU, &(int){ small ? SMALL_MTU : 0 },
			   sizeof(int));
		send(check->fd, bytes, sizeof(bytes), 0);
	}
	check->deadline_ms = monotonic_ms() + RETRY_MS;
	timer_start(check->event, RETRY_MS);
}

/* An address of an IP version that this host lacks is taken on trust, if another answers. */
static void next_endpoint(struct check *check)
{
	const struct descriptor *node = &check->node;

	for (; check->endpoint < node->endpoint_count; check->endpoint++) {
		const union endpoint *to = &node->endpoints[check->endpoint];

		if (check->fd >= 0)
			close(check->fd);
		check->fd = socket(to->any.sa_family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
		if (check->fd < 0 && errno != EAFNOSUPPORT) {
			finish(check, RESULT_UNKNOWN, NULL);
			return;
		}
		if (check->fd < 0 || connect(check->fd, &to->any, endpoint_size(to)))
			continue;
		check->tries = 0;
		event_assign(check->event, check->dir->base, check->fd, EV_READ, on_event, check);
		send_initiation(check);
		return;
	}
	finish(check, check->answered ? RESULT_REACHED : RESULT_FAILED,
	       "this authority has no route to any of its addresses");
}

static enum result read_answer(struct check *check)
{
	struct link_welcome welcome;
	struct handshake packet;

	if (recv(check->fd, &packet, sizeof(packet), 0) != sizeof(packet))
		return RESULT_FAILED;
	for (unsigned int i = 0; i < check->tries; i++) {
		const struct handshake *sent = &check->packets[i];

		if (packet.index != sent->index)
			continue;
		if (packet.type == HORNET_PACKET_RESPONSE &&
		    noise_read_second(&check->noise[i], packet.response, &welcome, sizeof(welcome)))
			return RESULT_REACHED;
		/* It is under load, which is neither proof of its key nor a reason to drop it. */
		if (packet.type == HORNET_PACKET_COOKIE &&
		    !memcmp(packet.challenge.echo, sent->initiation.mac, MAC_LEN))
			return RESULT_UNKNOWN;
	}
	return RESULT_FAILED;
}

static void on_event(evutil_socket_t fd __always_unused, short what, void *data)
{
	struct check *check = data;
	enum result result = what & EV_READ ? read_answer(check) : RESULT_FAILED;
	s64 left_ms = check->deadline_ms - monotonic_ms();
	struct error why;

	if (result == RESULT_REACHED) {
		check->answered++;
		check->endpoint++;
		next_endpoint(check);
	} else if (result == RESULT_UNKNOWN) {
		finish(check, result, NULL);
	} else if (left_ms > 0) {
		timer_start(check->event, left_ms);
	} else if (check->tries < TRIES) {
		send_initiation(check);
	} else {
		error_format(&why, "no answer at %s; open that UDP port, or correct \"address\"",
			     endpoint_text(&check->node.endpoints[check->endpoint]).s);
		finish(check, result, why.text);
	}
}

static bool start_one(struct dir *dir)
{
	struct check *check = calloc(1, sizeof(*check));
	struct descriptor_blob blob;
	bool found = false;
	sqlite3_stmt *row;

	if (check)
		check->event = evtimer_new(dir->base, on_event, check);
	if (!check || !check->event) {
		free(check);
		return false;
	}
	/* It stays out of the queue for longer than a check can take. */
	row = db_query(&dir->db, "UPDATE nodes SET check_due = ?1 + 60 WHERE identity =\n"
				 "(SELECT identity FROM nodes WHERE check_due <= ?1\n"
				 "ORDER BY check_due LIMIT 1) RETURNING descriptor",
		       "i", dir_time(dir));
	while (db_next(&dir->db, row))
		found = registry_read_node(row, &blob, &check->node);
	if (!found) {
		event_free(check->event);
		free(check);
		return false;
	}
	check->dir = dir;
	check->fd = -1;
	dir->checks++;
	/* From behind NAT, a host may not reach its own outer address. */
	if (descriptor_is(&check->node, dir->identity))
		finish(check, RESULT_REACHED, NULL);
	else
		next_endpoint(check);
	return true;
}

void check_tick(struct dir *dir)
{
	for (int i = 0; i < CHECKS_MAX && dir->checks < CHECKS_MAX && start_one(dir); i++)
		;
}
